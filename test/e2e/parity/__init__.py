"""Comparing gptc with transformers."""
