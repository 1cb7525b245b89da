"""Reads experts' tables of votes, scores and weights."""
