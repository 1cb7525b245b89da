format: 1
name: aircraft
description: 'The mission of a crewed aircraft, from its track. Data: 88 flights from the samples of xoolive/traffic (MIT,
  Xavier Olive), labelled by that project''s folders and, for airline, by call sign. Limits: a label covers a whole flight,
  transit included; survey, glider and tv_relay rest on a few airframes each; no other mission is known to it. Fitted to
  60,559 rows in 63 groups.'

outputs:
  label:
    max_ignorance: 0.5
    max_conflict: 0.649
    hysteresis: 0.25
    memory: 4300
    reliability: 0.978
    conflict: per-table
    min_coverage: 0
    familiar:
      max_conflict: [0.642, 0.545, 0.563, 0.604, 0.511, 0.51]
      tolerance: 2.5
      coverage: 1
      ranges:
        speed_peak_68s: [[71, 259], [52, 222], [22, 127], [19, 61], [43, 159], [61, 133]]
        fix_speed_mean_310s: [[45, 253], [44, 211], [-5, 119], [3, 52], [42, 139], [-3, 106]]
        offset_68s: [[-300, 16100], [100, 13700], [-300, 4800], [-300, 3300], [-100, 7600], [-200, 7100]]
        altitude_low_310s: [[-300, 12400], [-200, 6700], [-300, 3400], [100, 3700], [200, 5400], [300, 8800]]
        altitude_spread_68s: [[-20, 910], [-20, 730], [-20, 320], [-10, 180], [-20, 310], [-20, 2040]]
        offset_310s: [[-1000, 66000], [-1000, 63000], [-1000, 23000], [-1000, 14000], [-1000, 34000], [-1000, 24000]]
        vertical_speed: [[-0.4, 19.9], [-0.4, 15.2], [-0.4, 11.7], [-0.4, 11.5], [-0.4, 8], [-0.4, 16.6]]
        vertical_speed_spread_68s: [[-0.1, 7.6], [-0.1, 5.9], [-0.1, 5.2], [0, 4.3], [-0.1, 3.9], [-0.1, 3.4]]
        width_68s: [[-70, 3630], [-60, 3470], [-70, 2290], [-60, 1030], [-50, 3150], [-70, 2420]]
        fix_speed_spread_68s: [[-1, 66], [1, 27], [-1, 30], [-1, 31], [1, 43], [-1, 35]]

ageing: {fresh: 5, stale: 130}
expire: 1300
fusion: newest

motion:
  features:
    speed_mean_1400s: {of: speed, take: mean, over: 1400}
    speed_spread_1400s: {of: speed, take: spread, over: 1400}
    speed_peak_68s: {of: speed, take: peak, over: 68}
    fix_speed_mean_310s: {of: fix_speed, take: mean, over: 310}
    fix_speed_spread_68s: {of: fix_speed, take: spread, over: 68}
    fix_speed_low_1400s: {of: fix_speed, take: low, over: 1400}
    acceleration_mean_1400s: {of: acceleration, take: mean, over: 1400}
    altitude_spread_68s: {of: altitude, take: spread, over: 68}
    altitude_spread_1400s: {of: altitude, take: spread, over: 1400}
    altitude_peak_1400s: {of: altitude, take: peak, over: 1400}
    altitude_low_310s: {of: altitude, take: low, over: 310}
    vertical_rate_mean_1400s: {of: vertical_rate, take: mean, over: 1400}
    vertical_rate_spread_1400s: {of: vertical_rate, take: spread, over: 1400}
    vertical_speed: {of: vertical_speed}
    vertical_speed_mean_1400s: {of: vertical_speed, take: mean, over: 1400}
    vertical_speed_spread_68s: {of: vertical_speed, take: spread, over: 68}
    turn_rate_mean_1400s: {of: turn_rate, take: mean, over: 1400}
    turn_rate_spread_1400s: {of: turn_rate, take: spread, over: 1400}
    circling_1400s: {of: circling, over: 1400}
    straightness_1400s: {of: straightness, over: 1400}
    alignment_1400s: {of: alignment, over: 1400}
    width_68s: {of: width, over: 68}
    offset_68s: {of: offset, over: 68}
    offset_310s: {of: offset, over: 310}
  smooth: 11
  gap: 130
  min_speed: 15
  max_speed: 690
  max_vertical_speed: 49
  max_acceleration: 5

inputs:
  speed_mean_1400s:
    unit: m/s
    clouds:
      very_low: {ex: 41, en: 0.93, open: below}
      low: {ex: [41, 83.3], en: 0.74}
      medium: {ex: [83.3, 101.8], en: 0.74}
      high: {ex: [101.8, 167], en: 0.74}
      very_high: {ex: 167, en: 2.6, open: above}
  altitude_peak_1400s:
    unit: m
    clouds:
      very_low: {ex: 1090, en: 30, open: below}
      low: {ex: [1090, 1840], en: 30}
      medium: {ex: [1840, 3350], en: 30}
      high: {ex: [3350, 7300], en: 60}
      very_high: {ex: 7300, en: 160, open: above}
  turn_rate_spread_1400s:
    unit: deg/s
    clouds:
      very_low: {ex: 0.104, en: 0.0041, open: below}
      low: {ex: [0.104, 0.62], en: 0.0041}
      medium: {ex: [0.62, 1.22], en: 0.021}
      high: {ex: [1.22, 2.02], en: 0.024}
      very_high: {ex: 2.02, en: 0.032, open: above}
  vertical_speed_mean_1400s:
    unit: m/s
    clouds:
      very_low: {ex: 0.38, en: 0.015, open: below}
      low: {ex: [0.38, 1.55], en: 0.015}
      medium: {ex: [1.55, 2.64], en: 0.043}
      high: {ex: [2.64, 9.1], en: 0.043}
      very_high: {ex: 9.1, en: 0.26, open: above}
  offset_68s:
    unit: m
    clouds:
      very_low: {ex: 950, en: 38, open: below}
      low: {ex: [950, 2190], en: 38}
      medium: {ex: [2190, 4700], en: 50}
      high: {ex: [4700, 10100], en: 100}
      very_high: {ex: 10100, en: 220, open: above}
  circling_1400s:
    clouds:
      very_low: {ex: 0.104, en: 0.0042, open: below}
      low: {ex: [0.104, 0.32], en: 0.0042}
      medium: {ex: [0.32, 0.65], en: 0.0086}
      high: {ex: [0.65, 0.964], en: 0.0014}
      very_high: {ex: 0.964, en: 0.0014, open: above}
  fix_speed_low_1400s:
    unit: m/s
    clouds:
      very_low: {ex: 14.1, en: 0.56, open: below}
      low: {ex: [14.1, 49], en: 0.56}
      medium: {ex: [49, 70], en: 0.82}
      high: {ex: [70, 110], en: 0.82}
      very_high: {ex: 110, en: 1.6, open: above}
  altitude_low_310s:
    unit: m
    clouds:
      very_low: {ex: 520, en: 22, open: below}
      low: {ex: [520, 1310], en: 22}
      medium: {ex: [1310, 2670], en: 32}
      high: {ex: [2670, 6700], en: 55}
      very_high: {ex: 6700, en: 160, open: above}
  speed_peak_68s:
    unit: m/s
    clouds:
      very_low: {ex: 46, en: 0.97, open: below}
      low: {ex: [46, 83], en: 0.97}
      medium: {ex: [83, 108], en: 0.97}
      high: {ex: [108, 203], en: 0.97}
      very_high: {ex: 203, en: 2.1, open: above}
  straightness_1400s:
    clouds:
      very_low: {ex: 0.114, en: 0.0045, open: below}
      low: {ex: [0.114, 0.41], en: 0.0045}
      medium: {ex: [0.41, 0.72], en: 0.011}
      high: {ex: [0.72, 0.9944], en: 0.00022}
      very_high: {ex: 0.9944, en: 0.00022, open: above}
  alignment_1400s:
    clouds:
      very_low: {ex: 0.18, en: 0.0069, open: below}
      low: {ex: [0.18, 0.38], en: 0.0069}
      medium: {ex: [0.38, 0.7], en: 0.008}
      high: {ex: [0.7, 0.978], en: 0.00088}
      very_high: {ex: 0.978, en: 0.00088, open: above}
  vertical_rate_spread_1400s:
    unit: m/s
    clouds:
      very_low: {ex: 0.52, en: 0.021, open: below}
      low: {ex: [0.52, 1.97], en: 0.021}
      medium: {ex: [1.97, 2.87], en: 0.036}
      high: {ex: [2.87, 3.93], en: 0.036}
      very_high: {ex: 3.93, en: 0.043, open: above}
  acceleration_mean_1400s:
    unit: m/s²
    clouds:
      very_low: {ex: 0.064, en: 0.0019, open: below}
      low: {ex: [0.064, 0.112], en: 0.0019}
      medium: {ex: [0.112, 0.166], en: 0.0019}
      high: {ex: [0.166, 0.267], en: 0.0022}
      very_high: {ex: 0.267, en: 0.0041, open: above}
  fix_speed_spread_68s:
    unit: m/s
    clouds:
      very_low: {ex: 3.9, en: 0.16, open: below}
      low: {ex: [3.9, 7.8], en: 0.14}
      medium: {ex: [7.8, 11.4], en: 0.14}
      high: {ex: [11.4, 16.9], en: 0.14}
      very_high: {ex: 16.9, en: 0.22, open: above}
  altitude_spread_1400s:
    unit: m
    clouds:
      very_low: {ex: 23, en: 0.94, open: below}
      low: {ex: [23, 164], en: 0.94}
      medium: {ex: [164, 349], en: 5.6}
      high: {ex: [349, 920], en: 7.4}
      very_high: {ex: 920, en: 23, open: above}
  turn_rate_mean_1400s:
    unit: deg/s
    clouds:
      very_low: {ex: 0.06, en: 0.0024, open: below}
      low: {ex: [0.06, 0.39], en: 0.0024}
      medium: {ex: [0.39, 1.16], en: 0.013}
      high: {ex: [1.16, 1.96], en: 0.031}
      very_high: {ex: 1.96, en: 0.032, open: above}
  vertical_speed:
    unit: m/s
    clouds:
      very_low: {ex: 0.00025, en: 9.8e-06, open: below}
      low: {ex: [0.00025, 0.6477], en: 9.8e-06}
      medium: {ex: [0.6477, 2.9], en: 0.026}
      high: {ex: [2.9, 8.5], en: 0.089}
      very_high: {ex: 8.5, en: 0.23, open: above}
  width_68s:
    unit: m
    clouds:
      very_low: {ex: 65, en: 2.6, open: below}
      low: {ex: [65, 340], en: 2.6}
      medium: {ex: [340, 850], en: 11}
      high: {ex: [850, 1440], en: 21}
      very_high: {ex: 1440, en: 23, open: above}
  speed_spread_1400s:
    unit: m/s
    clouds:
      very_low: {ex: 3.8, en: 0.12, open: below}
      low: {ex: [3.8, 6.8], en: 0.12}
      medium: {ex: [6.8, 11.1], en: 0.12}
      high: {ex: [11.1, 20.1], en: 0.18}
      very_high: {ex: 20.1, en: 0.36, open: above}
  offset_310s:
    unit: m
    clouds:
      very_low: {ex: 1970, en: 79, open: below}
      low: {ex: [1970, 5200], en: 79}
      medium: {ex: [5200, 11000], en: 130}
      high: {ex: [11000, 26100], en: 230}
      very_high: {ex: 26100, en: 610, open: above}
  fix_speed_mean_310s:
    unit: m/s
    clouds:
      very_low: {ex: 37, en: 1.5, open: below}
      low: {ex: [37, 75], en: 0.98}
      medium: {ex: [75, 99], en: 0.98}
      high: {ex: [99, 173], en: 0.98}
      very_high: {ex: 173, en: 2.9, open: above}
  vertical_speed_spread_68s:
    unit: m/s
    clouds:
      very_low: {ex: 0.161, en: 0.0064, open: below}
      low: {ex: [0.161, 0.67], en: 0.0064}
      medium: {ex: [0.67, 1.48], en: 0.02}
      high: {ex: [1.48, 2.63], en: 0.032}
      very_high: {ex: 2.63, en: 0.046, open: above}
  vertical_rate_mean_1400s:
    unit: m/s
    clouds:
      very_low: {ex: -0.49, en: 0.019, open: below}
      low: {ex: [-0.49, -0.02], en: 0.011}
      medium: {ex: [-0.02, 0.25], en: 0.011}
      high: {ex: [0.25, 8.9], en: 0.011}
      very_high: {ex: 8.9, en: 0.34, open: above}
  altitude_spread_68s:
    unit: m
    clouds:
      very_low: {ex: 2.4, en: 0.096, open: below}
      low: {ex: [2.4, 22.2], en: 0.096}
      medium: {ex: [22.2, 97], en: 0.79}
      high: {ex: [97, 380], en: 3}
      very_high: {ex: 380, en: 11, open: above}

evidence:
  by_speed:
    states: [airline, calibration, firefighting, glider, survey, tv_relay]
    tables:
    - parents: [speed_mean_1400s]
      plausibility:
        very_low: [0.007, 0.014, 0.058, 1, 0.066, 0.08]
        low: [0.1, 0.18, 0.49, 1, 0.48, 0.47]
        medium: [0.66, 0.77, 1, 0.42, 0.89, 0.79]
        high: [1, 0.67, 0.31, 0.062, 0.27, 0.25]
        very_high: [1, 0.36, 0.055, 0.013, 0.051, 0.054]
    - parents: [turn_rate_spread_1400s]
      plausibility:
        very_low: [1, 0.02, 0.5, 0.034, 0.26, 0.13]
        low: [1, 0.11, 0.81, 0.12, 0.73, 0.32]
        medium: [0.66, 0.6, 0.78, 0.48, 1, 0.64]
        high: [0.12, 1, 0.17, 0.69, 0.23, 0.34]
        very_high: [0.016, 1, 0.024, 0.72, 0.025, 0.12]
    - parents: [turn_rate_mean_1400s]
      plausibility:
        very_low: [1, 0.25, 0.025, 0.063, 0.31, 0.18]
        low: [1, 0.48, 0.12, 0.18, 0.74, 0.37]
        medium: [0.73, 0.73, 0.65, 0.59, 1, 0.69]
        high: [0.13, 0.27, 1, 0.54, 0.23, 0.32]
        very_high: [0.019, 0.074, 1, 0.37, 0.029, 0.11]
    - parents: [speed_peak_68s]
      plausibility:
        very_low: [0.014, 0.036, 0.096, 1, 0.073, 0.05]
        low: [0.13, 0.35, 0.49, 1, 0.5, 0.35]
        medium: [0.65, 1, 0.84, 0.46, 0.97, 0.83]
        high: [1, 0.58, 0.34, 0.09, 0.37, 0.46]
        very_high: [1, 0.16, 0.089, 0.022, 0.075, 0.15]
    - parents: [fix_speed_mean_310s]
      plausibility:
        very_low: [0.067, 0.14, 0.32, 0.8, 0.19, 1]
        low: [0.25, 0.45, 0.51, 0.67, 0.53, 1]
        medium: [0.85, 1, 0.73, 0.57, 0.99, 0.77]
        high: [1, 0.65, 0.43, 0.24, 0.52, 0.22]
        very_high: [1, 0.34, 0.28, 0.14, 0.22, 0.072]
    - parents: [fix_speed_low_1400s]
      plausibility:
        very_low: [0.17, 0.081, 0.49, 1, 0.47, 0.8]
        low: [0.45, 0.33, 0.85, 0.89, 0.9, 1]
        medium: [0.88, 0.95, 0.94, 0.64, 1, 0.82]
        high: [0.67, 1, 0.38, 0.24, 0.37, 0.28]
        very_high: [0.56, 1, 0.18, 0.14, 0.14, 0.12]
    - parents: [straightness_1400s]
      plausibility:
        very_low: [0.067, 0.034, 0.53, 0.082, 1, 0.22]
        low: [0.21, 0.16, 0.6, 0.24, 1, 0.37]
        medium: [0.91, 1, 0.85, 0.89, 0.97, 0.83]
        high: [0.7, 1, 0.23, 0.58, 0.15, 0.35]
        very_high: [0.62, 1, 0.092, 0.43, 0.032, 0.2]
    - parents: [offset_68s]
      plausibility:
        very_low: [0.18, 0.051, 1, 0.24, 0.069, 0.26]
        low: [0.34, 0.2, 1, 0.4, 0.27, 0.47]
        medium: [0.76, 0.88, 0.88, 0.74, 1, 0.85]
        high: [0.52, 1, 0.2, 0.4, 0.8, 0.4]
        very_high: [0.39, 1, 0.053, 0.24, 0.51, 0.19]
    - parents: [alignment_1400s]
      plausibility:
        very_low: [0.4, 1, 0.14, 0.2, 0.045, 0.4]
        low: [0.65, 1, 0.32, 0.46, 0.21, 0.58]
        medium: [0.95, 0.88, 0.82, 0.96, 1, 0.83]
        high: [0.32, 0.2, 0.58, 0.43, 1, 0.31]
        very_high: [0.14, 0.065, 0.54, 0.23, 1, 0.16]
    - parents: [offset_310s]
      plausibility:
        very_low: [0.69, 0.3, 0.38, 0.072, 0.19, 1]
        low: [0.85, 0.49, 0.49, 0.26, 0.44, 1]
        medium: [0.98, 0.88, 0.78, 1, 0.99, 0.92]
        high: [0.32, 0.5, 0.45, 1, 0.61, 0.25]
        very_high: [0.14, 0.38, 0.39, 1, 0.42, 0.093]
  by_altitude:
    states: [airline, calibration, firefighting, glider, survey, tv_relay]
    tables:
    - parents: [altitude_peak_1400s]
      plausibility:
        very_low: [0.053, 1, 0.076, 0.017, 0.14, 0.0064]
        low: [0.22, 1, 0.56, 0.16, 0.57, 0.069]
        medium: [0.48, 0.44, 1, 0.61, 0.72, 0.46]
        high: [0.33, 0.067, 0.26, 0.55, 0.18, 1]
        very_high: [0.13, 0.0081, 0.022, 0.19, 0.02, 1]
    - parents: [altitude_low_310s]
      plausibility:
        very_low: [1, 0.7, 0.1, 0.016, 0.058, 0.022]
        low: [0.94, 1, 0.62, 0.17, 0.46, 0.16]
        medium: [0.44, 0.56, 0.99, 0.74, 1, 0.57]
        high: [0.12, 0.14, 0.39, 1, 0.51, 0.88]
        very_high: [0.042, 0.036, 0.085, 0.76, 0.13, 1]
  by_vertical_speed:
    states: [airline, calibration, firefighting, glider, survey, tv_relay]
    tables:
    - parents: [vertical_speed_mean_1400s]
      plausibility:
        very_low: [0.092, 1, 0.025, 0.3, 0.9, 0.17]
        low: [0.22, 0.93, 0.22, 0.5, 1, 0.33]
        medium: [0.49, 0.56, 1, 0.56, 0.63, 0.52]
        high: [0.51, 0.14, 1, 0.24, 0.14, 0.34]
        very_high: [1, 0.071, 0.96, 0.19, 0.055, 0.42]
    - parents: [altitude_spread_68s]
      plausibility:
        very_low: [0.22, 0.43, 1, 0.093, 0.64, 0.22]
        low: [0.41, 0.51, 1, 0.28, 0.85, 0.35]
        medium: [0.88, 0.75, 0.95, 0.95, 1, 0.74]
        high: [0.68, 0.48, 0.3, 1, 0.36, 0.66]
        very_high: [0.61, 0.42, 0.12, 1, 0.14, 0.76]
    - parents: [vertical_rate_mean_1400s]
      plausibility:
        very_low: [0.56, 0.23, 0.62, 0.38, 0.26, 1]
        low: [0.62, 0.64, 0.86, 0.65, 0.55, 1]
        medium: [0.6, 1, 0.79, 0.75, 0.79, 0.69]
        high: [0.64, 1, 0.6, 0.71, 0.9, 0.44]
        very_high: [0.91, 0.8, 0.49, 0.68, 1, 0.34]
    - parents: [altitude_spread_1400s]
      plausibility:
        very_low: [0.64, 0.51, 1, 0.25, 0.46, 0.13]
        low: [0.72, 0.56, 1, 0.47, 0.53, 0.25]
        medium: [0.91, 0.81, 1, 0.96, 0.8, 0.77]
        high: [0.43, 0.49, 0.34, 0.66, 0.49, 1]
        very_high: [0.16, 0.25, 0.088, 0.3, 0.26, 1]
    - parents: [vertical_speed]
      plausibility:
        very_low: [0.25, 0.67, 0.2, 0.43, 1, 0.37]
        low: [0.44, 0.97, 0.72, 0.68, 1, 0.63]
        medium: [0.55, 0.71, 1, 0.61, 0.57, 0.63]
        high: [0.92, 0.53, 1, 0.62, 0.41, 0.7]
        very_high: [1, 0.22, 0.38, 0.37, 0.2, 0.45]
    - parents: [vertical_rate_spread_1400s]
      plausibility:
        very_low: [0.58, 0.1, 0.12, 0.16, 0.44, 1]
        low: [1, 0.27, 0.33, 0.43, 0.92, 1]
        medium: [0.95, 0.66, 0.75, 0.79, 1, 0.69]
        high: [0.38, 1, 0.92, 0.7, 0.42, 0.27]
        very_high: [0.088, 1, 0.69, 0.35, 0.092, 0.083]
    - parents: [vertical_speed_spread_68s]
      plausibility:
        very_low: [0.33, 0.23, 0.41, 0.17, 0.12, 1]
        low: [0.56, 0.47, 0.71, 0.42, 0.35, 1]
        medium: [0.9, 0.9, 1, 0.95, 0.97, 0.85]
        high: [0.6, 0.72, 0.53, 0.79, 1, 0.31]
        very_high: [0.47, 0.66, 0.32, 0.67, 1, 0.15]
  by_speed_spread_1400s:
    states: [airline, calibration, firefighting, glider, survey, tv_relay]
    tables:
    - parents: [speed_spread_1400s]
      plausibility:
        very_low: [0.41, 0.18, 0.08, 1, 0.85, 0.17]
        low: [0.6, 0.41, 0.31, 1, 0.84, 0.42]
        medium: [0.79, 0.84, 1, 0.79, 0.74, 0.89]
        high: [0.41, 0.63, 1, 0.23, 0.26, 0.63]
        very_high: [0.3, 0.59, 1, 0.098, 0.14, 0.51]
    - parents: [acceleration_mean_1400s]
      plausibility:
        very_low: [0.54, 1, 0.32, 0.19, 0.29, 0.12]
        low: [0.43, 1, 0.5, 0.33, 0.43, 0.22]
        medium: [0.6, 1, 0.94, 0.79, 0.83, 0.68]
        high: [0.48, 0.33, 0.63, 0.77, 0.62, 1]
        very_high: [0.34, 0.066, 0.24, 0.45, 0.29, 1]
    - parents: [circling_1400s]
      plausibility:
        very_low: [0.17, 1, 0.25, 0.73, 0.97, 0.23]
        low: [0.32, 1, 0.39, 0.65, 0.82, 0.38]
        medium: [0.84, 1, 0.84, 0.75, 0.82, 0.82]
        high: [1, 0.38, 0.83, 0.42, 0.37, 0.8]
        very_high: [1, 0.12, 0.72, 0.23, 0.16, 0.67]
    - parents: [width_68s]
      plausibility:
        very_low: [0.18, 0.2, 0.32, 1, 0.44, 0.36]
        low: [0.38, 0.43, 0.54, 1, 0.77, 0.51]
        medium: [0.82, 0.87, 0.85, 0.82, 1, 0.74]
        high: [1, 0.92, 0.73, 0.36, 0.57, 0.65]
        very_high: [1, 0.76, 0.53, 0.14, 0.24, 0.52]
    - parents: [fix_speed_spread_68s]
      plausibility:
        very_low: [0.26, 0.16, 1, 0.43, 0.084, 0.26]
        low: [0.57, 0.6, 1, 0.76, 0.35, 0.61]
        medium: [0.73, 1, 0.62, 0.72, 0.8, 0.76]
        high: [0.58, 0.73, 0.28, 0.4, 1, 0.54]
        very_high: [0.45, 0.39, 0.17, 0.23, 1, 0.36]
  label:
    states: [airline, calibration, firefighting, glider, survey, tv_relay]
    tables:
    - parents: [by_speed]
      rows: {airline: airline, calibration: calibration, firefighting: firefighting, glider: glider, survey: survey, tv_relay: tv_relay}
    - parents: [by_altitude]
      rows: {airline: airline, calibration: calibration, firefighting: firefighting, glider: glider, survey: survey, tv_relay: tv_relay}
    - parents: [by_vertical_speed]
      rows: {airline: airline, calibration: calibration, firefighting: firefighting, glider: glider, survey: survey, tv_relay: tv_relay}
    - parents: [by_speed_spread_1400s]
      rows: {airline: airline, calibration: calibration, firefighting: firefighting, glider: glider, survey: survey, tv_relay: tv_relay}
