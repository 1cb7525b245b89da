"""Fits an evidence network to labelled data."""
