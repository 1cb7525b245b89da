"""Small models for tests."""

import json

import numpy as np

from streamer.maths import fusion
from streamer.model.model import parse_model


def create_model(document=None, **sections):
    return parse_model(json.dumps({"format": 1, "name": "test", **(document or {}), **sections}))


SITE = """
format: 1
name: site
outputs:
  intent: {hysteresis: 0.1, memory: MEMORY}
  level: {}
ageing: {fresh: 2, stale: 10}
expire: 100
sensors: {weak: 0.5}
inputs:
  range:
    min: 0
    clouds:
      near: {ex: 100, en: 150, he: 15, open: below}
      far: {ex: 600, en: 150, he: 15, open: above}
  warning: {states: [quiet, loud], aliases: {N: quiet}}
  link: {states: [good, fair, poor], grades: {cuts: [80, 50], en: 5}}
  battery: {states: [good, fair, poor], grades: {cuts: [60, 30], en: 5}, ageing: {fresh: 5, stale: 20}}
evidence:
  intent:
    states: [pass, approach]
    tables:
      - parents: [range]
        rows: {near: {approach: 0.9, any: 0.1}, far: {pass: 0.9, any: 0.1}}
      - parents: [warning]
        rows: {quiet: {pass: 0.3, any: 0.7}, loud: {approach: 0.6, any: 0.4}}
bayesian:
  link: {prior: [0.5, 0.3, 0.2]}
  battery: {prior: [0.4, 0.4, 0.2]}
  level: {states: [high, medium, low], weights: {link: 0.6, battery: 0.4}}
stages:
  cruise:
  landing: {indicators: [battery]}
"""


def create_site_model(memory=0, **changes):
    text = SITE.replace("MEMORY", str(memory))
    for old, new in changes.items():
        text = text.replace(old, new)
    return parse_model(text, "site.yaml")


def fuse_sensor_masses(rule, sets, masses, reliability=None):
    """Fuse one input's masses, of shape (sensors, sets, n). Return the fused masses and the non-conflict mass."""
    masses, non_conflict_mass = masses[:, :, None].copy(), np.ones((1, masses.shape[-1]))
    fusion.combine_masses(
        rule,
        sets,
        masses,
        np.ones((len(masses), *non_conflict_mass.shape)) if reliability is None else reliability[:, None],
        non_conflict_mass,
    )
    return masses[0, :, 0], non_conflict_mass[0]
