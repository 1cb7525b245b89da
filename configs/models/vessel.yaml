format: 1
name: vessel
description: 'What a small fishing vessel is doing, from its track. Data: 13 trips from ices-eg/WKSSFGEO and WKSSFGEO2 (MIT),
  labelled by CNR-IRBIM and by Mendo, Smout, Photopoulou and James (2019), doi:10.5061/dryad.k80bp46. Limits: four boats
  with static gear, at one fix a minute; a boat that drifts or lies in port can pass for hauling. Fitted to 3,996 rows in
  12 groups.'

outputs:
  label:
    max_ignorance: 0.5
    max_conflict: 0.216
    hysteresis: 0.2
    memory: 31
    reliability: 0.992
    conflict: per-table
    familiar:
      max_conflict: [0.214, 0.207, 0.206]
      tolerance: 2.5
      coverage: 1
      ranges:
        fix_speed: [[-0.1, 3.6], [-0.1, 7.9], [0, 6.1]]
        speed_low_120s: [[-0.2, 2.2], [-0.2, 8.1], [-0.2, 4]]
        speed_mean_120s: [[-0.2, 3.3], [-0.2, 8.3], [-0.1, 5.6]]
        speed_peak_120s: [[-0.2, 3.5], [-0.2, 8.5], [-0.1, 5.6]]
        fix_speed_mean_120s: [[0, 3.9], [0, 7.8], [0.1, 6.1]]
        speed_relative_7600s: [[-0.02, 0.7], [-0.02, 1.02], [-0.02, 1.02]]
        speed: [[-0.2, 2.7], [-0.2, 8.5], [-0.2, 4.6]]
        speed_low_480s: [[-0.1, 1.9], [-0.1, 7.6], [-0.1, 3.6]]
        fix_speed_relative_7600s: [[-0.02, 1], [-0.02, 1.02], [0.01, 1.02]]
        offset_120s: [[-10, 340], [-10, 720], [-10, 510]]
        speed_peak_480s: [[-0.2, 5.5], [-0.1, 8.8], [0.5, 7]]
        speed_mean_480s: [[-0.1, 4.5], [-0.1, 7.8], [0.2, 6.6]]
        fix_speed_low_1900s: [[-0.1, 1.6], [-0.1, 7.1], [0, 3.9]]
        speed_peak_1900s: [[-0.2, 6.7], [0.1, 9], [1, 7.6]]
        offset_480s: [[-50, 1960], [-60, 3290], [-50, 2440]]
        fix_speed_mean_1900s: [[0.3, 5.6], [0, 7.4], [0.3, 6.3]]
        extent_480s: [[-20, 2670], [-60, 3300], [50, 2580]]
        straightness_480s: [[-0.02, 1.02], [0.08, 1.02], [0, 1.02]]
        fix_speed_spread_120s: [[-0.04, 2.52], [-0.05, 2.7], [-0.01, 1.96]]
        speed_spread_480s: [[-0.07, 3.38], [-0.07, 3.35], [0.02, 2.74]]
        width_120s: [[-5, 102], [-5, 319], [-4, 153]]
        fix_speed_spread_1900s: [[0, 3.17], [-0.06, 3.06], [0.22, 2.47]]
        speed_spread_120s: [[-0.06, 2.78], [-0.06, 3.1], [-0.02, 2.23]]
        turn_rate_spread_1900s: [[0.02, 0.98], [-0.02, 0.93], [0.04, 0.98]]

ageing: {fresh: 30, stale: 360}
expire: 3600
fusion: newest

motion:
  features:
    speed: {of: speed}
    speed_mean_120s: {of: speed, take: mean, over: 120}
    speed_mean_480s: {of: speed, take: mean, over: 480}
    speed_spread_120s: {of: speed, take: spread, over: 120}
    speed_spread_480s: {of: speed, take: spread, over: 480}
    speed_peak_120s: {of: speed, take: peak, over: 120}
    speed_peak_480s: {of: speed, take: peak, over: 480}
    speed_peak_1900s: {of: speed, take: peak, over: 1900}
    speed_low_120s: {of: speed, take: low, over: 120}
    speed_low_480s: {of: speed, take: low, over: 480}
    speed_relative_7600s: {of: speed, take: relative, over: 7600}
    fix_speed: {of: fix_speed}
    fix_speed_mean_120s: {of: fix_speed, take: mean, over: 120}
    fix_speed_mean_1900s: {of: fix_speed, take: mean, over: 1900}
    fix_speed_spread_120s: {of: fix_speed, take: spread, over: 120}
    fix_speed_spread_1900s: {of: fix_speed, take: spread, over: 1900}
    fix_speed_low_1900s: {of: fix_speed, take: low, over: 1900}
    fix_speed_relative_7600s: {of: fix_speed, take: relative, over: 7600}
    turn_rate_spread_1900s: {of: turn_rate, take: spread, over: 1900}
    straightness_480s: {of: straightness, over: 480}
    extent_480s: {of: extent, over: 480}
    width_120s: {of: width, over: 120}
    offset_120s: {of: offset, over: 120}
    offset_480s: {of: offset, over: 480}
  smooth: 20
  gap: 360
  max_speed: 25
  max_acceleration: 5

inputs:
  speed_mean_120s:
    unit: m/s
    clouds:
      level_1: {ex: 0.0061, en: 0.00025, open: below}
      level_2: {ex: [0.0061, 0.076], en: 0.00025}
      level_3: {ex: [0.076, 0.28], en: 0.0028}
      level_4: {ex: [0.28, 0.63], en: 0.0083}
      level_5: {ex: [0.63, 2.15], en: 0.014}
      level_6: {ex: [2.15, 3.09], en: 0.025}
      level_7: {ex: [3.09, 3.7], en: 0.025}
      level_8: {ex: [3.7, 5.82], en: 0.025}
      level_9: {ex: [5.82, 6.97], en: 0.046}
      level_10: {ex: 6.97, en: 0.046, open: above}
  speed_relative_7600s:
    clouds:
      level_1: {ex: 0.00081, en: 3.2e-05, open: below}
      level_2: {ex: [0.00081, 0.132], en: 3.2e-05}
      level_3: {ex: [0.132, 0.44], en: 0.0052}
      level_4: {ex: [0.44, 0.7], en: 0.01}
      level_5: {ex: [0.7, 0.96], en: 0.0015}
      level_6: {ex: [0.96, 0.998], en: 0.0015}
      level_7: {ex: [0.998, 1.125], en: 0.0015}
      level_8: {ex: 1.125, en: 0.005, open: above}
  fix_speed:
    unit: m/s
    clouds:
      level_1: {ex: 0.216, en: 0.006, open: below}
      level_2: {ex: [0.216, 0.366], en: 0.006}
      level_3: {ex: [0.366, 0.542], en: 0.0041}
      level_4: {ex: [0.542, 0.646], en: 0.0041}
      level_5: {ex: [0.646, 1.95], en: 0.0041}
      level_6: {ex: [1.95, 3.1], en: 0.023}
      level_7: {ex: [3.1, 3.68], en: 0.023}
      level_8: {ex: [3.68, 5.79], en: 0.023}
      level_9: {ex: [5.79, 6.91], en: 0.045}
      level_10: {ex: 6.91, en: 0.045, open: above}
  speed_spread_480s:
    unit: m/s
    clouds:
      level_1: {ex: 0.157, en: 0.0063, open: below}
      level_2: {ex: [0.157, 0.39], en: 0.0063}
      level_3: {ex: [0.39, 0.63], en: 0.0092}
      level_4: {ex: [0.63, 0.89], en: 0.0092}
      level_5: {ex: [0.89, 1.12], en: 0.0092}
      level_6: {ex: [1.12, 1.36], en: 0.0092}
      level_7: {ex: [1.36, 1.61], en: 0.0097}
      level_8: {ex: [1.61, 1.99], en: 0.0099}
      level_9: {ex: [1.99, 2.47], en: 0.015}
      level_10: {ex: 2.47, en: 0.019, open: above}
  speed:
    unit: m/s
    clouds:
      level_1: {ex: 0.0026, en: 0.0001, open: below}
      level_2: {ex: [0.0026, 0.43], en: 0.0001}
      level_3: {ex: [0.43, 2.4976], en: 0.017}
      level_4: {ex: [2.4976, 3.13], en: 0.024}
      level_5: {ex: [3.13, 3.74], en: 0.024}
      level_6: {ex: [3.74, 5.97], en: 0.024}
      level_7: {ex: [5.97, 7.08], en: 0.044}
      level_8: {ex: 7.08, en: 0.044, open: above}
  fix_speed_mean_1900s:
    unit: m/s
    clouds:
      level_1: {ex: 0.65, en: 0.0097, open: below}
      level_2: {ex: [0.65, 0.89], en: 0.0093}
      level_3: {ex: [0.89, 1.12], en: 0.0093}
      level_4: {ex: [1.12, 1.39], en: 0.0093}
      level_5: {ex: [1.39, 1.95], en: 0.011}
      level_6: {ex: [1.95, 2.59], en: 0.022}
      level_7: {ex: [2.59, 3.59], en: 0.026}
      level_8: {ex: [3.59, 4.49], en: 0.036}
      level_9: {ex: [4.49, 5.51], en: 0.036}
      level_10: {ex: 5.51, en: 0.041, open: above}
  straightness_480s:
    clouds:
      level_1: {ex: 0.201, en: 0.007, open: below}
      level_2: {ex: [0.201, 0.376], en: 0.006}
      level_3: {ex: [0.376, 0.526], en: 0.006}
      level_4: {ex: [0.526, 0.694], en: 0.0052}
      level_5: {ex: [0.694, 0.823], en: 0.0035}
      level_6: {ex: [0.823, 0.912], en: 0.0019}
      level_7: {ex: [0.912, 0.958], en: 0.0011}
      level_8: {ex: [0.958, 0.9861], en: 0.00044}
      level_9: {ex: [0.9861, 0.9971], en: 0.00012}
      level_10: {ex: 0.9971, en: 0.00012, open: above}
  fix_speed_mean_120s:
    unit: m/s
    clouds:
      level_1: {ex: 0.304, en: 0.0064, open: below}
      level_2: {ex: [0.304, 0.465], en: 0.0042}
      level_3: {ex: [0.465, 0.57], en: 0.0042}
      level_4: {ex: [0.57, 0.736], en: 0.0042}
      level_5: {ex: [0.736, 2.02], en: 0.0066}
      level_6: {ex: [2.02, 2.95], en: 0.026}
      level_7: {ex: [2.95, 3.61], en: 0.026}
      level_8: {ex: [3.61, 5.66], en: 0.026}
      level_9: {ex: [5.66, 6.81], en: 0.046}
      level_10: {ex: 6.81, en: 0.046, open: above}
  speed_spread_120s:
    unit: m/s
    clouds:
      level_1: {ex: 0.02, en: 0.0008, open: below}
      level_2: {ex: [0.02, 0.059], en: 0.0008}
      level_3: {ex: [0.059, 0.129], en: 0.0016}
      level_4: {ex: [0.129, 0.22], en: 0.0028}
      level_5: {ex: [0.22, 0.363], en: 0.0036}
      level_6: {ex: [0.363, 0.59], en: 0.0057}
      level_7: {ex: [0.59, 0.85], en: 0.0089}
      level_8: {ex: [0.85, 1.19], en: 0.01}
      level_9: {ex: [1.19, 1.67], en: 0.014}
      level_10: {ex: 1.67, en: 0.019, open: above}
  offset_120s:
    unit: m
    clouds:
      level_1: {ex: 15.3, en: 0.5, open: below}
      level_2: {ex: [15.3, 28], en: 0.5}
      level_3: {ex: [28, 41.2], en: 0.49}
      level_4: {ex: [41.2, 53.5], en: 0.49}
      level_5: {ex: [53.5, 99], en: 0.49}
      level_6: {ex: [99, 206], en: 1.8}
      level_7: {ex: [206, 291], en: 3.4}
      level_8: {ex: [291, 443], en: 3.4}
      level_9: {ex: [443, 598], en: 5.3}
      level_10: {ex: 598, en: 5.3, open: above}
  speed_low_480s:
    unit: m/s
    clouds:
      level_1: {ex: 0.0026, en: 0.0001, open: below}
      level_2: {ex: [0.0026, 0.27], en: 0.0001}
      level_3: {ex: [0.27, 0.81], en: 0.011}
      level_4: {ex: [0.81, 2.03], en: 0.022}
      level_5: {ex: [2.03, 3.1], en: 0.043}
      level_6: {ex: [3.1, 4.72], en: 0.043}
      level_7: {ex: [4.72, 6.18], en: 0.058}
      level_8: {ex: 6.18, en: 0.058, open: above}
  speed_peak_1900s:
    unit: m/s
    clouds:
      level_1: {ex: 1.44, en: 0.024, open: below}
      level_2: {ex: [1.44, 2.04], en: 0.024}
      level_3: {ex: [2.04, 2.64], en: 0.023}
      level_4: {ex: [2.64, 3.21], en: 0.022}
      level_5: {ex: [3.21, 3.75], en: 0.022}
      level_6: {ex: [3.75, 4.71], en: 0.022}
      level_7: {ex: [4.71, 5.67], en: 0.038}
      level_8: {ex: [5.67, 6.65], en: 0.032}
      level_9: {ex: [6.65, 7.46], en: 0.032}
      level_10: {ex: 7.46, en: 0.032, open: above}
  extent_480s:
    unit: m
    clouds:
      level_1: {ex: 153, en: 2.2, open: below}
      level_2: {ex: [153, 207], en: 2}
      level_3: {ex: [207, 258], en: 2}
      level_4: {ex: [258, 365], en: 2}
      level_5: {ex: [365, 580], en: 4.3}
      level_6: {ex: [580, 870], en: 8.8}
      level_7: {ex: [870, 1290], en: 12}
      level_8: {ex: [1290, 1830], en: 17}
      level_9: {ex: [1830, 2380], en: 22}
      level_10: {ex: 2380, en: 22, open: above}
  speed_mean_480s:
    unit: m/s
    clouds:
      level_1: {ex: 0.126, en: 0.005, open: below}
      level_2: {ex: [0.126, 0.303], en: 0.005}
      level_3: {ex: [0.303, 0.57], en: 0.0071}
      level_4: {ex: [0.57, 1.06], en: 0.011}
      level_5: {ex: [1.06, 1.86], en: 0.02}
      level_6: {ex: [1.86, 2.91], en: 0.032}
      level_7: {ex: [2.91, 3.71], en: 0.032}
      level_8: {ex: [3.71, 5.22], en: 0.032}
      level_9: {ex: [5.22, 6.54], en: 0.053}
      level_10: {ex: 6.54, en: 0.053, open: above}
  fix_speed_low_1900s:
    unit: m/s
    clouds:
      level_1: {ex: 0.118, en: 0.0029, open: below}
      level_2: {ex: [0.118, 0.19], en: 0.0028}
      level_3: {ex: [0.19, 0.261], en: 0.0028}
      level_4: {ex: [0.261, 0.361], en: 0.0028}
      level_5: {ex: [0.361, 0.509], en: 0.004}
      level_6: {ex: [0.509, 1.03], en: 0.0059}
      level_7: {ex: [1.03, 1.88], en: 0.021}
      level_8: {ex: [1.88, 3.08], en: 0.034}
      level_9: {ex: [3.08, 4.17], en: 0.044}
      level_10: {ex: 4.17, en: 0.044, open: above}
  fix_speed_relative_7600s:
    clouds:
      level_1: {ex: 0.061, en: 0.0013, open: below}
      level_2: {ex: [0.061, 0.093], en: 0.001}
      level_3: {ex: [0.093, 0.119], en: 0.001}
      level_4: {ex: [0.119, 0.17], en: 0.001}
      level_5: {ex: [0.17, 0.46], en: 0.0021}
      level_6: {ex: [0.46, 0.73], en: 0.0095}
      level_7: {ex: [0.73, 0.964], en: 0.0012}
      level_8: {ex: [0.964, 0.995], en: 0.00035}
      level_9: {ex: [0.995, 1.0037], en: 0.00035}
      level_10: {ex: 1.0037, en: 0.00035, open: above}
  speed_low_120s:
    unit: m/s
    clouds:
      level_1: {ex: 0.0026, en: 0.0001, open: below}
      level_2: {ex: [0.0026, 0.36], en: 0.0001}
      level_3: {ex: [0.36, 1.71], en: 0.014}
      level_4: {ex: [1.71, 2.88], en: 0.028}
      level_5: {ex: [2.88, 3.59], en: 0.028}
      level_6: {ex: [3.59, 5.64], en: 0.028}
      level_7: {ex: [5.64, 6.94], en: 0.052}
      level_8: {ex: 6.94, en: 0.052, open: above}
  offset_480s:
    unit: m
    clouds:
      level_1: {ex: 81, en: 1.9, open: below}
      level_2: {ex: [81, 129], en: 1.9}
      level_3: {ex: [129, 185], en: 1.9}
      level_4: {ex: [185, 240], en: 2.2}
      level_5: {ex: [240, 381], en: 2.2}
      level_6: {ex: [381, 690], en: 5.7}
      level_7: {ex: [690, 1140], en: 12}
      level_8: {ex: [1140, 1750], en: 18}
      level_9: {ex: [1750, 2380], en: 24}
      level_10: {ex: 2380, en: 25, open: above}
  speed_peak_480s:
    unit: m/s
    clouds:
      level_1: {ex: 0.31, en: 0.011, open: below}
      level_2: {ex: [0.31, 0.59], en: 0.011}
      level_3: {ex: [0.59, 1.08], en: 0.011}
      level_4: {ex: [1.08, 2.11], en: 0.02}
      level_5: {ex: [2.11, 3.13], en: 0.023}
      level_6: {ex: [3.13, 3.7], en: 0.023}
      level_7: {ex: [3.7, 4.74], en: 0.023}
      level_8: {ex: [4.74, 6.3926], en: 0.033}
      level_9: {ex: [6.3926, 7.2253], en: 0.033}
      level_10: {ex: 7.2253, en: 0.033, open: above}
  fix_speed_spread_120s:
    unit: m/s
    clouds:
      level_1: {ex: 0.026, en: 0.001, open: below}
      level_2: {ex: [0.026, 0.062], en: 0.001}
      level_3: {ex: [0.062, 0.102], en: 0.0014}
      level_4: {ex: [0.102, 0.174], en: 0.0016}
      level_5: {ex: [0.174, 0.291], en: 0.0029}
      level_6: {ex: [0.291, 0.49], en: 0.0047}
      level_7: {ex: [0.49, 0.73], en: 0.008}
      level_8: {ex: [0.73, 1], en: 0.0097}
      level_9: {ex: [1, 1.4], en: 0.011}
      level_10: {ex: 1.4, en: 0.016, open: above}
  turn_rate_spread_1900s:
    unit: deg/s
    clouds:
      level_1: {ex: 0.085, en: 0.0034, open: below}
      level_2: {ex: [0.085, 0.23], en: 0.0034}
      level_3: {ex: [0.23, 0.328], en: 0.0036}
      level_4: {ex: [0.328, 0.417], en: 0.0034}
      level_5: {ex: [0.417, 0.501], en: 0.0031}
      level_6: {ex: [0.501, 0.579], en: 0.0031}
      level_7: {ex: [0.579, 0.657], en: 0.0031}
      level_8: {ex: [0.657, 0.735], en: 0.003}
      level_9: {ex: [0.735, 0.811], en: 0.003}
      level_10: {ex: 0.811, en: 0.003, open: above}
  fix_speed_spread_1900s:
    unit: m/s
    clouds:
      level_1: {ex: 0.34, en: 0.014, open: below}
      level_2: {ex: [0.34, 0.866], en: 0.0079}
      level_3: {ex: [0.866, 1.062], en: 0.0068}
      level_4: {ex: [1.062, 1.233], en: 0.0068}
      level_5: {ex: [1.233, 1.48], en: 0.0068}
      level_6: {ex: [1.48, 1.75], en: 0.0099}
      level_7: {ex: [1.75, 2.01], en: 0.01}
      level_8: {ex: [2.01, 2.26], en: 0.01}
      level_9: {ex: [2.26, 2.62], en: 0.01}
      level_10: {ex: 2.62, en: 0.014, open: above}
  speed_peak_120s:
    unit: m/s
    clouds:
      level_1: {ex: 0.0112, en: 0.00045, open: below}
      level_2: {ex: [0.0112, 0.124], en: 0.00045}
      level_3: {ex: [0.124, 0.34], en: 0.0045}
      level_4: {ex: [0.34, 0.8], en: 0.0088}
      level_5: {ex: [0.8, 2.72], en: 0.018}
      level_6: {ex: [2.72, 3.331], en: 0.024}
      level_7: {ex: [3.331, 3.99], en: 0.024}
      level_8: {ex: [3.99, 6.16], en: 0.026}
      level_9: {ex: [6.16, 7.2203], en: 0.042}
      level_10: {ex: 7.2203, en: 0.042, open: above}
  width_120s:
    unit: m
    clouds:
      level_1: {ex: 1.22, en: 0.047, open: below}
      level_2: {ex: [1.22, 2.39], en: 0.047}
      level_3: {ex: [2.39, 4.36], en: 0.047}
      level_4: {ex: [4.36, 8], en: 0.079}
      level_5: {ex: [8, 13], en: 0.15}
      level_6: {ex: [13, 19.7], en: 0.2}
      level_7: {ex: [19.7, 30], en: 0.27}
      level_8: {ex: [30, 46.4], en: 0.41}
      level_9: {ex: [46.4, 86], en: 0.66}
      level_10: {ex: 86, en: 1.6, open: above}

evidence:
  by_fix_speed:
    states: [hauling, not_fishing, setting]
    tables:
    - parents: [fix_speed]
      plausibility:
        level_1: [0.7, 1, 0.88]
        level_2: [0.92, 1, 0.9]
        level_3: [1, 0.71, 0.56]
        level_4: [1, 0.6, 0.44]
        level_5: [1, 0.79, 0.77]
        level_6: [0.64, 0.72, 1]
        level_7: [0.6, 0.78, 1]
        level_8: [0.75, 1, 0.92]
        level_9: [0.74, 1, 0.8]
        level_10: [0.76, 1, 0.84]
    - parents: [speed_low_120s]
      plausibility:
        level_1: [1, 0.77, 0.63]
        level_2: [1, 0.77, 0.48]
        level_3: [1, 0.98, 0.82]
        level_4: [0.51, 0.51, 1]
        level_5: [0.57, 0.6, 1]
        level_6: [0.71, 1, 0.76]
        level_7: [0.67, 1, 0.65]
        level_8: [0.78, 1, 0.8]
    - parents: [speed_mean_120s]
      plausibility:
        level_1: [1, 0.71, 0.73]
        level_2: [1, 0.74, 0.75]
        level_3: [1, 0.74, 0.76]
        level_4: [1, 0.8, 0.83]
        level_5: [0.89, 1, 0.93]
        level_6: [0.72, 1, 0.88]
        level_7: [0.77, 1, 0.95]
        level_8: [0.75, 1, 0.93]
        level_9: [0.67, 1, 0.79]
        level_10: [0.69, 1, 0.74]
    - parents: [speed_peak_120s]
      plausibility:
        level_1: [1, 0.56, 0.64]
        level_2: [1, 0.51, 0.66]
        level_3: [1, 0.45, 0.67]
        level_4: [1, 0.53, 0.8]
        level_5: [0.85, 0.84, 1]
        level_6: [0.63, 0.98, 1]
        level_7: [0.56, 1, 0.91]
        level_8: [0.46, 1, 0.6]
        level_9: [0.42, 1, 0.43]
        level_10: [0.53, 1, 0.5]
    - parents: [fix_speed_mean_120s]
      plausibility:
        level_1: [0.72, 1, 0.79]
        level_2: [1, 0.89, 0.79]
        level_3: [1, 0.62, 0.57]
        level_4: [1, 0.69, 0.67]
        level_5: [0.8, 0.85, 1]
        level_6: [0.58, 0.82, 1]
        level_7: [0.75, 1, 0.96]
        level_8: [0.84, 1, 0.78]
        level_9: [0.85, 1, 0.8]
        level_10: [0.83, 1, 0.87]
    - parents: [speed_relative_7600s]
      plausibility:
        level_1: [1, 0.59, 0.64]
        level_2: [1, 0.39, 0.51]
        level_3: [1, 0.47, 0.85]
        level_4: [0.57, 0.57, 1]
        level_5: [0.5, 1, 0.84]
        level_6: [0.37, 1, 0.42]
        level_7: [0.45, 1, 0.44]
        level_8: [0.8, 1, 0.79]
    - parents: [speed]
      plausibility:
        level_1: [1, 0.49, 0.59]
        level_2: [1, 0.49, 0.44]
        level_3: [1, 0.69, 0.73]
        level_4: [0.49, 0.42, 1]
        level_5: [0.43, 0.51, 1]
        level_6: [0.45, 1, 0.55]
        level_7: [0.4, 1, 0.35]
        level_8: [0.59, 1, 0.54]
    - parents: [speed_low_480s]
      plausibility:
        level_1: [1, 0.85, 0.75]
        level_2: [1, 0.83, 0.57]
        level_3: [1, 0.99, 0.76]
        level_4: [0.63, 0.69, 1]
        level_5: [0.62, 0.7, 1]
        level_6: [0.83, 1, 0.92]
        level_7: [0.78, 1, 0.76]
        level_8: [0.83, 1, 0.83]
    - parents: [fix_speed_relative_7600s]
      plausibility:
        level_1: [0.96, 1, 0.99]
        level_2: [1, 0.76, 0.73]
        level_3: [1, 0.65, 0.59]
        level_4: [1, 0.77, 0.79]
        level_5: [0.75, 0.77, 1]
        level_6: [0.66, 0.84, 1]
        level_7: [0.69, 1, 0.81]
        level_8: [0.65, 1, 0.65]
        level_9: [0.72, 1, 0.72]
        level_10: [0.9, 1, 0.93]
    - parents: [offset_120s]
      plausibility:
        level_1: [0.67, 0.68, 1]
        level_2: [0.81, 0.58, 1]
        level_3: [1, 0.58, 0.85]
        level_4: [1, 0.67, 0.67]
        level_5: [0.95, 1, 0.78]
        level_6: [0.64, 1, 0.77]
        level_7: [0.61, 1, 0.75]
        level_8: [0.7, 1, 0.64]
        level_9: [0.75, 1, 0.61]
        level_10: [0.79, 1, 0.71]
    - parents: [speed_peak_480s]
      plausibility:
        level_1: [1, 0.62, 0.57]
        level_2: [1, 0.63, 0.57]
        level_3: [1, 0.85, 0.83]
        level_4: [0.7, 0.86, 1]
        level_5: [0.56, 0.77, 1]
        level_6: [0.67, 0.78, 1]
        level_7: [0.89, 0.92, 1]
        level_8: [0.82, 1, 0.76]
        level_9: [0.67, 1, 0.59]
        level_10: [0.69, 1, 0.63]
  by_speed:
    states: [hauling, not_fishing, setting]
    tables:
    - parents: [speed_mean_480s]
      plausibility:
        level_1: [0.63, 1, 0.61]
        level_2: [0.76, 1, 0.65]
        level_3: [1, 0.8, 0.82]
        level_4: [1, 0.54, 0.92]
        level_5: [0.93, 0.63, 1]
        level_6: [0.88, 1, 0.97]
        level_7: [0.74, 1, 0.78]
        level_8: [0.82, 1, 0.85]
        level_9: [0.81, 1, 0.84]
        level_10: [0.77, 1, 0.79]
    - parents: [fix_speed_low_1900s]
      plausibility:
        level_1: [0.6, 1, 0.55]
        level_2: [0.69, 1, 0.63]
        level_3: [0.92, 1, 0.85]
        level_4: [1, 0.79, 0.91]
        level_5: [1, 0.7, 0.87]
        level_6: [1, 0.76, 0.95]
        level_7: [0.87, 0.79, 1]
        level_8: [0.82, 0.91, 1]
        level_9: [0.79, 1, 0.85]
        level_10: [0.78, 1, 0.76]
    - parents: [speed_peak_1900s]
      plausibility:
        level_1: [0.82, 1, 0.82]
        level_2: [0.85, 1, 0.79]
        level_3: [0.94, 1, 0.7]
        level_4: [0.93, 1, 0.56]
        level_5: [0.84, 1, 0.6]
        level_6: [0.83, 0.92, 1]
        level_7: [0.62, 0.56, 1]
        level_8: [0.73, 0.61, 1]
        level_9: [0.93, 0.9, 1]
        level_10: [0.88, 1, 0.87]
    - parents: [offset_480s]
      plausibility:
        level_1: [0.65, 0.69, 1]
        level_2: [0.62, 0.71, 1]
        level_3: [0.69, 0.86, 1]
        level_4: [0.84, 1, 0.94]
        level_5: [0.95, 1, 0.79]
        level_6: [1, 0.99, 0.69]
        level_7: [1, 1, 0.68]
        level_8: [1, 1, 0.74]
        level_9: [1, 0.99, 0.83]
        level_10: [0.99, 1, 0.91]
    - parents: [fix_speed_mean_1900s]
      plausibility:
        level_1: [0.76, 1, 0.96]
        level_2: [0.79, 1, 0.89]
        level_3: [0.98, 1, 0.83]
        level_4: [1, 0.87, 0.66]
        level_5: [1, 0.91, 0.64]
        level_6: [0.95, 1, 0.74]
        level_7: [0.88, 1, 0.95]
        level_8: [0.76, 0.83, 1]
        level_9: [0.77, 0.79, 1]
        level_10: [0.87, 0.87, 1]
    - parents: [extent_480s]
      plausibility:
        level_1: [0.76, 0.91, 1]
        level_2: [0.77, 0.94, 1]
        level_3: [0.88, 1, 0.9]
        level_4: [0.96, 1, 0.71]
        level_5: [0.96, 1, 0.65]
        level_6: [0.92, 1, 0.76]
        level_7: [0.94, 1, 0.98]
        level_8: [0.91, 0.89, 1]
        level_9: [0.96, 0.9, 1]
        level_10: [1, 0.95, 1]
  by_straightness:
    states: [hauling, not_fishing, setting]
    tables:
    - parents: [straightness_480s]
      plausibility:
        level_1: [0.68, 0.73, 1]
        level_2: [0.65, 0.7, 1]
        level_3: [0.73, 0.77, 1]
        level_4: [0.88, 0.95, 1]
        level_5: [0.93, 1, 0.86]
        level_6: [0.98, 1, 0.76]
        level_7: [1, 1, 0.72]
        level_8: [0.95, 1, 0.7]
        level_9: [0.91, 1, 0.7]
        level_10: [0.91, 1, 0.76]
    - parents: [fix_speed_spread_1900s]
      plausibility:
        level_1: [0.88, 1, 0.86]
        level_2: [0.84, 1, 0.86]
        level_3: [0.84, 1, 0.8]
        level_4: [0.88, 1, 0.73]
        level_5: [0.93, 1, 0.78]
        level_6: [0.98, 1, 0.98]
        level_7: [0.85, 0.85, 1]
        level_8: [0.86, 0.85, 1]
        level_9: [0.98, 0.94, 1]
        level_10: [1, 0.94, 0.92]
    - parents: [turn_rate_spread_1900s]
      plausibility:
        level_1: [0.87, 1, 0.83]
        level_2: [0.84, 1, 0.88]
        level_3: [0.83, 1, 0.99]
        level_4: [0.8, 0.93, 1]
        level_5: [0.87, 0.92, 1]
        level_6: [1, 0.99, 0.97]
        level_7: [1, 0.97, 0.84]
        level_8: [1, 0.98, 0.81]
        level_9: [1, 0.98, 0.85]
        level_10: [1, 0.97, 0.9]
  by_fix_speed_spread_120s:
    states: [hauling, not_fishing, setting]
    tables:
    - parents: [fix_speed_spread_120s]
      plausibility:
        level_1: [0.86, 1, 0.73]
        level_2: [0.9, 1, 0.7]
        level_3: [0.94, 1, 0.73]
        level_4: [0.97, 1, 0.82]
        level_5: [0.96, 1, 0.96]
        level_6: [0.87, 0.9, 1]
        level_7: [0.8, 0.82, 1]
        level_8: [0.8, 0.83, 1]
        level_9: [0.89, 0.94, 1]
        level_10: [0.94, 1, 0.91]
    - parents: [speed_spread_480s]
      plausibility:
        level_1: [0.83, 1, 0.74]
        level_2: [0.81, 1, 0.72]
        level_3: [0.85, 1, 0.74]
        level_4: [0.94, 1, 0.79]
        level_5: [1, 0.97, 0.87]
        level_6: [0.96, 0.92, 1]
        level_7: [0.8, 0.8, 1]
        level_8: [0.78, 0.82, 1]
        level_9: [0.91, 0.94, 1]
        level_10: [1, 0.98, 0.93]
    - parents: [width_120s]
      plausibility:
        level_1: [0.87, 1, 0.82]
        level_2: [0.89, 1, 0.79]
        level_3: [0.95, 1, 0.8]
        level_4: [0.99, 1, 0.85]
        level_5: [0.99, 1, 0.95]
        level_6: [0.89, 0.91, 1]
        level_7: [0.82, 0.85, 1]
        level_8: [0.88, 0.94, 1]
        level_9: [0.93, 1, 0.93]
        level_10: [0.92, 1, 0.88]
    - parents: [speed_spread_120s]
      plausibility:
        level_1: [0.94, 1, 0.8]
        level_2: [0.97, 1, 0.77]
        level_3: [1, 1, 0.78]
        level_4: [1, 0.99, 0.83]
        level_5: [0.98, 1, 0.92]
        level_6: [0.91, 0.97, 1]
        level_7: [0.79, 0.87, 1]
        level_8: [0.77, 0.85, 1]
        level_9: [0.86, 0.97, 1]
        level_10: [0.88, 1, 0.88]
  label:
    states: [hauling, not_fishing, setting]
    tables:
    - parents: [by_fix_speed]
      rows: {hauling: hauling, not_fishing: not_fishing, setting: setting}
    - parents: [by_speed]
      rows: {hauling: hauling, not_fishing: not_fishing, setting: setting}
    - parents: [by_straightness]
      rows: {hauling: hauling, not_fishing: not_fishing, setting: setting}
    - parents: [by_fix_speed_spread_120s]
      rows: {hauling: hauling, not_fishing: not_fishing, setting: setting}
