"""What `gptc` leaves to Python's libraries: chat templates, the hub and tabular files."""
