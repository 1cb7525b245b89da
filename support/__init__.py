"""Servers, harnesses and generated inputs that tests and benchmarks share."""
