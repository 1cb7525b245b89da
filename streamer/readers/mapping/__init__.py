"""Applies a source's mapping rules to records."""
