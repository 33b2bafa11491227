"""Fully connected networks: their settings, data and training."""
