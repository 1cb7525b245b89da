"""Builds parts of a model from data and from experts' judgements."""
