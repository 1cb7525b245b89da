format: 1
name: site
outputs:
  intent: {hysteresis: 0.1, memory: 3}
  level: {}
ageing: {fresh: 2, stale: 10}
expire: 100
sensors: {weak: 0.5}
motion:
  features:
    pace: {of: speed, take: mean, over: 20}
inputs:
  pace: {states: [slow, fast], grades: {cuts: [10], en: 3}}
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
      - parents: [pace]
        plausibility: {slow: [1, 0.6], fast: [0.4, 1]}
bayesian:
  link: {prior: [0.5, 0.3, 0.2]}
  battery: {prior: [0.4, 0.4, 0.2]}
  level: {states: [high, medium, low], weights: {link: 0.6, battery: 0.4}}
stages:
  cruise:
  landing: {indicators: [battery]}
