"""Reads and validates a model file, and resolves it to a network."""
