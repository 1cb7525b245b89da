"""The sections of a model file, as pydantic classes."""
