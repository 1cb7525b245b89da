"""Builds mission and score reports."""
