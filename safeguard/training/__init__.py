"""Trainers for the models that safeguard uses."""

# The longest sentence to train on. Memory grows with the square of the length.
MAX_CHARS = 1000
