"""A model with one numeric input, for the tests of scoring."""

PACE_TEXT = """
format: 1
name: pace
outputs: [pace]
inputs:
  speed: {unit: m/s, states: [slow, fast], grades: {cuts: [10], en: 0.1}}
evidence:
  pace:
    states: [slow, fast]
    tables: [{parents: [speed], rows: {slow: {slow: 0.6, any: 0.4}, fast: fast}}]
"""
