"""What `gptc` leaves to Python's libraries: chat templates, the hub, tabular files and W&B."""
