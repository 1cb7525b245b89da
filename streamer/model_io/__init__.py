"""Edits and writes model files, and converts networks of other tools."""
