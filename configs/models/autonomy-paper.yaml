# The weighted Bayesian network of Symmetry 2022, 14(10), 2058: priors from Table 6, combined weights from Table 7,
# and each stage's indicators from Table 2. The grouping of B5 to B19, the width of the grades and the table
# generator are this project's assumptions.
format: 1
name: autonomy-paper
description: A UAV's level of autonomy, from I to V, out of 19 scored indicators.

outputs: [autonomy]

inputs:
  # A score of 90 and up is Good, 80 to 90 General, and below 80 Bad.
  B1: &score {states: [Good, General, Bad], grades: {cuts: [90, 80], en: 1, he: 0.1}, min: 0, max: 100}
  B2: *score
  B3: *score
  B4: *score
  B5: *score
  B6: *score
  B7: *score
  B8: *score
  B9: *score
  B10: *score
  B11: *score
  B12: *score
  B13: *score
  B14: *score
  B15: *score
  B16: *score
  B17: *score
  B18: *score
  B19: *score

bayesian:
  B1: {prior: [0.417, 0.430, 0.153]}
  B2: {prior: [0.455, 0.326, 0.219]}
  B3: {prior: [0.408, 0.309, 0.283]}
  B4: {prior: [0.449, 0.308, 0.243]}
  B5: {prior: [0.401, 0.349, 0.250]}
  B6: {prior: [0.465, 0.298, 0.237]}
  B7: {prior: [0.398, 0.368, 0.234]}
  B8: {prior: [0.456, 0.321, 0.223]}
  B9: {prior: [0.417, 0.430, 0.153]}
  B10: {prior: [0.350, 0.360, 0.290]}  # printed as 0.630, which sums to 1.27
  B11: {prior: [0.400, 0.356, 0.244]}
  B12: {prior: [0.298, 0.356, 0.346]}  # printed as 0.646, which sums to 1.30
  B13: {prior: [0.329, 0.367, 0.304]}
  B14: {prior: [0.364, 0.302, 0.334]}
  B15: {prior: [0.468, 0.356, 0.176]}
  B16: {prior: [0.265, 0.296, 0.439]}
  B17: {prior: [0.389, 0.367, 0.244]}
  B18: {prior: [0.254, 0.216, 0.530]}
  B19: {prior: [0.302, 0.369, 0.329]}

  A1:
    description: Perception and detection.
    states: [High, Medium, Low]
    weights: {B1: 0.0896, B2: 0.0341, B3: 0.0572, B4: 0.0410}

  A2:
    description: Planning and decision.
    states: [High, Medium, Low]
    weights: {B5: 0.0730, B6: 0.0463, B7: 0.0314, B8: 0.0220}

  A3:
    description: Operational execution.
    states: [High, Medium, Low]
    weights: {B9: 0.0370, B10: 0.0738, B11: 0.0792, B12: 0.0336}

  A4:
    description: Safety management.
    states: [High, Medium, Low]
    weights: {B13: 0.0205, B14: 0.0651, B15: 0.0545, B16: 0.0638}

  A5:
    description: Learning and evolution.
    states: [High, Medium, Low]
    weights: {B17: 0.0879, B18: 0.0583, B19: 0.0316}

  autonomy:
    description: From simple planned tasks (I) to cooperation in a cluster (V).
    states: [I, II, III, IV, V]
    best: V
    weights: {A1: sum, A2: sum, A3: sum, A4: sum, A5: sum}

stages:
  S0:
    description: Before the mission; every indicator counts.
  S1:
    description: Penetration.
    indicators: [B1, B2, B3, B6, B7, B8, B9, B10, B12, B13, B15, B16, B18, B19]
  S2:
    description: Reconnaissance and search.
    indicators: [B1, B2, B3, B4, B5, B6, B9, B12, B14, B15, B16, B18, B19]
  S3:
    description: Attack.
    indicators: [B1, B3, B5, B6, B11, B13, B15, B16, B17, B18, B19]
