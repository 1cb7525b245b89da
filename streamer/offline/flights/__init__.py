"""Evaluates flights: one result for each, requirements on them, and comparisons between them."""
