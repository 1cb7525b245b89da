"""Seeded UAV traffic with ground truth, independent of any model."""
