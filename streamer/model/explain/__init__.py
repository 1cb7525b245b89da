"""Explains a verdict: effects, counterfactuals and limiting factors."""
