# Drones near a site: what each one intends, how far it threatens a zone, and who flies it.
# The clouds, tables, indicators and weights are this project's own. docs/shipped-models.md gives their basis.
format: 1
name: uav
description: Intent, threat, control and autonomy level of UAVs near a site, from positions, RF and telemetry.

outputs:
  intent: {hysteresis: 0.1, memory: 4, min_probability: 0.5}
  threat: {hysteresis: 0.3, min_probability: 0.4}
  control: {hysteresis: 0.1, reliability: 0.9}
  autonomy: {hysteresis: 0.05}

ageing: {fresh: 3, stale: 12}

motion:
  features:
    hovering: {of: hovering, over: 60}
    steady_speed: {of: steady_speed, over: 60}
    cruising: {of: cruising, over: 60}
    steady_course: {of: steady_course, over: 60}
    manoeuvring: {of: manoeuvring, over: 60}
  use_height: true
  tracked:
    has_position: has_position
    path_age: path_age
    position_noise: position_noise
    progress: progress
    extent: extent
    straightness: leg_straightness
    alignment: leg_alignment
    turn_radius: turn_radius
    reversals: reversals
    leg_ratio: leg_ratio
    leg_length: leg_length
    has_zone: has_zone
    zone_distance: zone_distance
    miss_distance: miss_distance
    miss_angle: miss_angle
    arrival_time: arrival_time
    overshoot: overshoot
    entry_probability: entry_probability
    time_to_entry: time_to_entry

inputs:
  # What sensors report. A position is `lat` and `lon`, `x` and `y`, or `range` and `azimuth`.
  lon: {description: Longitude, unit: deg, min: -180, max: 180}
  azimuth: {description: Bearing from the site, unit: deg}
  height: {description: Height above the ground or the take-off point, unit: m}
  altitude: {description: Altitude in the datum of the zones' ground elevation, unit: m}
  crewed: {description: '1 for crewed traffic, which gets no verdict or incident; 0 for a drone', min: 0, max: 1}
  warning:
    description: How the RF sensor classes the UAV's emissions
    states: [normal, suspect, threat]
    aliases: {N: normal, S: suspect, T: threat}
    default: normal

  # These count only for a track without positions.
  range:
    description: Distance from the site
    unit: m
    min: 0
    states: [near, far]
    grades: {cuts: [300], en: 200}
  range_rate:
    description: How fast the range grows
    unit: m/s
    fusion: newest  # It changes faster than a slow radar scans.
    states: [closing, slowly_closing, passing]
    grades: {cuts: [-8.5, -3], en: 0.5}
  speed:
    description: Speed over the ground
    unit: m/s
    min: 0
    fusion: newest
    states: [still, slow, moderate, brisk, fast]
    grades: {cuts: [1.5, 5.5, 7, 11], en: 0.4}
  aspect:
    description: Angle between the course and the bearing to the site
    unit: deg
    states: [head_on, oblique, away]
    grades: {cuts: [13, 20], en: 2}
  circling:
    description: 1 where every turn is to the same side
    states: [neither_way, one_way]
    grades: {cuts: [0.65], en: 0.05}

  # The shape of the path, from the tracker.
  has_position:
    description: 1 for a track with positions
    states: [absent, present]
    grades: {cuts: [0.5], en: 0.05}
    default: absent
  path_age:
    description: How long the path has been followed
    unit: s
    states: [young, established]
    grades: {cuts: [10], en: 0.5}
    default: established
  progress:
    description: Distance made good each second, over the last 6 s
    unit: m/s
    states: [stationary, moving]
    grades: {cuts: [1.2], en: 0.15}
    default: moving
  extent:
    description: Spread of the last minute's positions
    unit: m
    states: [compact, wide]
    grades: {cuts: [25], en: 2}
    default: wide
  straightness:
    description: Distance made good over distance flown, on the last five legs
    states: [folded, winding, straight]
    grades: {cuts: [0.5, 0.88], en: 0.015}
  alignment:
    description: 1 for legs along one line, either way; 0 for all directions alike
    states: [scattered, aligned]
    grades: {cuts: [0.65], en: 0.04}
  turn_radius:
    description: Radius of the bend of the last three legs
    unit: m
    states: [tight, gentle, flat]
    grades: {cuts: [280, 700], en: 20}
  reversals:
    description: How many of the last five legs run back along an earlier one
    states: [none, some]
    grades: {cuts: [0.75], en: 0.05}
    default: some
  leg_ratio:
    description: Length of the current leg over the longest of the four before
    states: [within_pattern, leaving]
    grades: {cuts: [2], en: 0.1}
    default: within_pattern
  leg_length:
    description: Length of the current leg
    unit: m
    states: [short, long]
    grades: {cuts: [500], en: 10}
    default: short

  # The path's relation to the zones, from the tracker.
  has_zone:
    description: 1 for a track whose distance from the zones is known
    states: [absent, present]
    grades: {cuts: [0.5], en: 0.05}
    default: absent
  zone_distance:
    description: Distance from the most urgent zone; negative inside it
    unit: m
    clouds:
      inside: {ex: 0, en: 0.01, open: below}
      close: {ex: [0, 135], en: 0.01}
      near: {ex: [135, 250], en: 10}
      far: {ex: 250, en: 10, open: above}
  miss_distance:
    description: By how much the current leg, extended, misses the zones
    unit: m
    states: [grazing, small, large]
    grades: {cuts: [30, 90], en: 8}
  miss_angle:
    description: The same, as an angle
    unit: deg
    states: [small, moderate, large]
    grades: {cuts: [9, 40], en: 1}
  arrival_time:
    description: Time until the current leg reaches that zone
    unit: s
    states: [soon, later]
    grades: {cuts: [33], en: 4}
  overshoot:
    description: How much nearer to the zone it is than where it has turned back before
    unit: m
    states: [no_nearer, nearer]
    grades: {cuts: [10], en: 1}
    default: nearer
  entry_probability:
    description: Probability of entering the zone within its horizon
    states: [unlikely, likely]
    grades: {cuts: [0.5], en: 0.06}
    default: unlikely
  time_to_entry:
    description: Time until it enters the zone at its present velocity
    unit: s
    states: [imminent, later]
    grades: {cuts: [4.5], en: 0.3}
    default: later

  # How steadily it flies. `python -m benchmarks.control` learns the tables of `handling` from real flights.
  position_noise:
    description: Standard deviation of the positions' noise
    unit: m
    states: [low, high]
    grades: {cuts: [3], en: 0.3}
    default: low
  hovering:
    description: Fraction of the time spent still in the air
    states: [very_low, low, medium, high, very_high]
    grades: {cuts: [0.05, 0.15, 0.3, 0.5], en: 0.01}
  steady_speed:
    description: Fraction of the moving time at a constant speed
    states: [very_low, low, medium, high, very_high]
    grades: {cuts: [0.2, 0.4, 0.6, 0.8], en: 0.01}
  cruising:
    description: Fraction of the moving time at the track's cruise speed
    states: [very_low, low, medium, high, very_high]
    grades: {cuts: [0.2, 0.4, 0.6, 0.8], en: 0.01}
  steady_course:
    description: Fraction of the moving time on a straight line or in a constant turn
    states: [very_low, low, medium, high, very_high]
    grades: {cuts: [0.2, 0.4, 0.6, 0.8], en: 0.01}
  manoeuvring:
    description: Fraction of the moving time in which speed and course both change
    states: [very_low, low, medium, high, very_high]
    grades: {cuts: [0.1, 0.2, 0.35, 0.5], en: 0.01}

  # Indicators of autonomy, from telemetry. The cuts part good from fair, and fair from poor.
  position_error:
    description: Error of the navigation solution
    unit: m
    min: 0
    states: [good, fair, poor]
    grades: {cuts: [1.2, 3.5], en: 0.6}
  detection_range:
    description: Distance at which obstacles are seen
    unit: m
    min: 0
    states: [good, fair, poor]
    grades: {cuts: [220, 100], en: 35}
  obstacle_detection:
    description: Share of obstacles detected
    unit: '%'
    min: 0
    states: [good, fair, poor]
    grades: {cuts: [84, 72], en: 4}
  target_recognition:
    description: Share of objects classed rightly
    unit: '%'
    min: 0
    states: [good, fair, poor]
    grades: {cuts: [78, 64], en: 4}
  replan_time:
    description: Time to plan a new route
    unit: s
    min: 0
    states: [good, fair, poor]
    grades: {cuts: [1.2, 3.5], en: 0.6}
  decision_latency:
    description: Time from an event to a decision
    unit: ms
    min: 0
    states: [good, fair, poor]
    grades: {cuts: [110, 280], en: 45}
  route_efficiency:
    description: Shortest route over the route flown
    unit: '%'
    min: 0
    states: [good, fair, poor]
    grades: {cuts: [84, 72], en: 4}
  planning_horizon:
    description: How far ahead the plan reaches
    unit: s
    min: 0
    states: [good, fair, poor]
    grades: {cuts: [65, 25], en: 11}
  cross_track_error:
    description: Distance from the planned path
    unit: m
    min: 0
    states: [good, fair, poor]
    grades: {cuts: [1.3, 4], en: 0.7}
  speed_error:
    description: Departure from the planned speed
    unit: m/s
    min: 0
    states: [good, fair, poor]
    grades: {cuts: [0.35, 0.9], en: 0.15}
  landing_error:
    description: Expected miss of the landing point
    unit: m
    min: 0
    states: [good, fair, poor]
    grades: {cuts: [0.7, 2], en: 0.35}
  altitude_error:
    description: Departure from the planned height
    unit: m
    min: 0
    states: [good, fair, poor]
    grades: {cuts: [0.9, 2.5], en: 0.45}
  energy_reserve:
    description: Charge expected to be left on landing
    unit: '%'
    min: 0
    states: [good, fair, poor]
    grades: {cuts: [30, 17], en: 4}
  separation:
    description: Least distance kept from other traffic
    unit: m
    min: 0
    states: [good, fair, poor]
    grades: {cuts: [75, 30], en: 12}
  link_quality:
    description: Share of control packets received
    unit: '%'
    min: 0
    states: [good, fair, poor]
    grades: {cuts: [76, 60], en: 5}
  vibration:
    description: Peak vibration of the airframe
    unit: m/s²
    min: 0
    states: [good, fair, poor]
    grades: {cuts: [14, 28], en: 4}
  data_reuse:
    description: Share of flight data used to update onboard models
    unit: '%'
    min: 0
    states: [good, fair, poor]
    grades: {cuts: [52, 30], en: 7}
  adaptation_time:
    description: Time to retune after a disturbance
    unit: s
    min: 0
    states: [good, fair, poor]
    grades: {cuts: [5, 13], en: 2}
  prediction_error:
    description: Error of the UAV's model of its own motion
    unit: '%'
    min: 0
    states: [good, fair, poor]
    grades: {cuts: [5, 12], en: 2}

evidence:
  legs:
    description: The figure that the last legs make
    states: [circles, lanes, line]
    tables:
      - parents: [straightness, alignment, turn_radius, reversals]
        rows:
          straight, any, tight, any: {circles: 0.7, circles|line: 0.3}
          straight, any, gentle|flat, any: {line: 0.85, lanes|line: 0.15}
          folded|winding, aligned, any, some: {lanes: 0.9, circles|lanes: 0.1}
          folded|winding, aligned, tight, none: {circles: 0.4, any: 0.6}
          folded|winding, any, gentle|flat, none: {line: 0.7, any: 0.3}
          folded|winding, scattered, any, any: {circles: 0.9, circles|lanes: 0.1}
  station:
    description: Whether it stays in one spot
    states: [holding, travelling]
    tables:
      - parents: [progress, extent]
        rows:
          stationary, any: holding
          moving, wide: travelling
          moving, compact: any  # A slow track is compact at first.
  pattern:
    description: The shape of the recent path
    states: [circles, lanes, line]
    tables:
      - parents: [station, leg_ratio, legs]
        rows:
          holding, any, any: circles
          travelling, leaving, any: line
          travelling, within_pattern, circles: circles
          travelling, within_pattern, lanes: lanes
          travelling, within_pattern, line: line
  heading:
    description: Whether the current leg leads to a zone
    states: [inbound, passing]
    tables:
      - parents: [miss_distance, miss_angle]
        rows:
          grazing|small, small: inbound
          grazing, moderate: inbound
          any, any: passing
  reported_motion:
    description: What range rate, speed and aspect suggest without a path
    states: [stationary, inbound, passing]
    tables:
      - parents: [range_rate, speed]
        rows:
          closing, any: {inbound: 0.8, any: 0.2}
          any, still: {stationary: 0.8, any: 0.2}
          slowly_closing, slow|moderate: {inbound: 0.7, any: 0.3}
          any, any: {passing: 0.8, any: 0.2}
      - parents: [aspect]
        rows:
          head_on: {inbound: 0.8, any: 0.2}
          oblique: any
          away: {stationary|passing: 0.9, any: 0.1}
      - parents: [circling]
        rows:
          one_way: {stationary: 0.6, any: 0.4}
          neither_way: any

  intent:
    description: What the UAV is there for
    states: [transit, survey, loiter, approach]
    tables:
      - parents: [path_age, pattern]
        reliability: 0.97
        rows:
          young, any: any
          established, circles: loiter
          established, lanes: survey
          established, line: transit|approach
      - parents: [heading]
        reliability: 0.97
        rows:
          inbound: survey|loiter|approach
          passing: transit|survey|loiter
      - parents: [has_position, reported_motion]
        rows:
          present, any: any
          absent, stationary: loiter
          absent, inbound: {approach: 0.8, any: 0.2}
          absent, passing: {transit: 0.5, transit|survey|loiter: 0.5}

  forecast:
    description: Whether it is about to enter
    states: [entering, open]
    tables:
      - parents: [entry_probability, time_to_entry]
        rows:
          unlikely, later: open
          any, any: entering
  proximity:
    description: How near it is to a zone; a breach is inside it, or close and entering
    states: [breach, close, near, far]
    tables:
      - parents: [zone_distance, forecast]
        rows:
          inside, any: breach
          close, entering: breach
          close, open: close
          near, any: near
          far, any: far
      - parents: [has_zone, range]
        rows:
          present, any: any
          absent, near: {close: 0.9, any: 0.1}
          absent, far: {far: 0.9, any: 0.1}
  run:
    description: How committed its current leg is
    states: [repeated, brief, sustained]
    tables:
      - parents: [overshoot, leg_length, arrival_time]
        rows:
          any, long, soon: sustained
          no_nearer, any, any: repeated
          nearer, any, any: brief
  exposure:
    description: The threat that its motion alone poses
    states: [low, medium, high]
    tables:
      - parents: [proximity, run, intent]
        rows:
          breach, any, any: high
          close, brief|sustained, approach: high
          near|far, sustained, approach: high
          close, any, any: medium
          near, any, survey|loiter|approach: medium
          far, any, approach: medium
          near|far, any, any: low
  threat:
    description: How far it threatens a zone
    states: [low, medium, high]
    tables:
      - parents: [exposure, warning]
        reliability: 0.97
        rows:
          high, any: high
          medium, threat: {high: 0.8, medium|high: 0.2}
          medium, suspect: {medium: 0.5, medium|high: 0.5}
          medium, normal: medium
          low, threat: {medium: 0.8, low|medium: 0.2}
          low, suspect: {low: 0.5, low|medium: 0.5}
          low, normal: low

  handling:
    description: What its steadiness suggests
    states: [piloted, automatic]
    tables:
      - parents: [hovering]
        plausibility:
          very_low: [0.66, 1]
          low: [0.81, 1]
          medium: [1, 0.86]
          high: [1, 0.54]
          very_high: [1, 0.24]
      - parents: [steady_speed]
        plausibility:
          very_low: [1, 0.71]
          low: [1, 0.89]
          medium: [0.92, 1]
          high: [0.74, 1]
          very_high: [0.61, 1]
      - parents: [cruising]
        plausibility:
          very_low: [1, 0.61]
          low: [1, 0.75]
          medium: [1, 0.96]
          high: [0.83, 1]
          very_high: [0.66, 1]
      - parents: [steady_course]
        plausibility:
          very_low: [1, 0.45]
          low: [1, 0.61]
          medium: [1, 0.77]
          high: [0.96, 1]
          very_high: [0.71, 1]
      - parents: [manoeuvring]
        plausibility:
          very_low: [0.79, 1]
          low: [0.88, 1]
          medium: [1, 0.96]
          high: [1, 0.8]
          very_high: [1, 0.62]
  control:
    description: Who flies it
    states: [piloted, automatic]
    tables:
      - parents: [position_noise, handling]
        rows:
          low, piloted: piloted
          low, automatic: automatic
          high, any: any  # Noise looks like a pilot's corrections.

bayesian:
  position_error: {prior: [0.35, 0.4, 0.25]}
  detection_range: {prior: [0.35, 0.4, 0.25]}
  obstacle_detection: {prior: [0.35, 0.4, 0.25]}
  target_recognition: {prior: [0.35, 0.4, 0.25]}
  replan_time: {prior: [0.35, 0.4, 0.25]}
  decision_latency: {prior: [0.35, 0.4, 0.25]}
  route_efficiency: {prior: [0.35, 0.4, 0.25]}
  planning_horizon: {prior: [0.35, 0.4, 0.25]}
  cross_track_error: {prior: [0.35, 0.4, 0.25]}
  speed_error: {prior: [0.35, 0.4, 0.25]}
  landing_error: {prior: [0.35, 0.4, 0.25]}
  altitude_error: {prior: [0.35, 0.4, 0.25]}
  energy_reserve: {prior: [0.35, 0.4, 0.25]}
  separation: {prior: [0.35, 0.4, 0.25]}
  link_quality: {prior: [0.35, 0.4, 0.25]}
  vibration: {prior: [0.35, 0.4, 0.25]}
  data_reuse: {prior: [0.35, 0.4, 0.25]}
  adaptation_time: {prior: [0.35, 0.4, 0.25]}
  prediction_error: {prior: [0.35, 0.4, 0.25]}

  perception:
    description: Perception and detection
    states: [good, fair, poor]
    weights: {position_error: 8, detection_range: 5, obstacle_detection: 6, target_recognition: 4}
  planning:
    description: Planning and decision
    states: [good, fair, poor]
    weights: {replan_time: 7, decision_latency: 6, route_efficiency: 4, planning_horizon: 4}
  execution:
    description: Execution of the plan
    states: [good, fair, poor]
    weights: {cross_track_error: 7, speed_error: 4, landing_error: 6, altitude_error: 4}
  safety:
    description: Safety management
    states: [good, fair, poor]
    weights: {energy_reserve: 6, separation: 5, link_quality: 6, vibration: 4}
  learning:
    description: Learning and adaptation
    states: [good, fair, poor]
    weights: {data_reuse: 4, adaptation_time: 5, prediction_error: 5}

  autonomy:
    description: Level of autonomy; V is the highest
    states: [I, II, III, IV, V]
    best: V
    sharpness: 13.4
    weights: {perception: sum, planning: sum, execution: sum, safety: sum, learning: sum}

stages:
  S0:
    description: Whole mission; every indicator counts
  S1:
    description: Outbound
    indicators: [position_error, detection_range, obstacle_detection, decision_latency, route_efficiency,
                 planning_horizon, cross_track_error, speed_error, altitude_error, energy_reserve, link_quality,
                 vibration, adaptation_time, prediction_error]
  S2:
    description: On task
    indicators: [position_error, detection_range, obstacle_detection, target_recognition, replan_time,
                 decision_latency, cross_track_error, altitude_error, separation, link_quality, vibration,
                 adaptation_time, prediction_error]
  S3:
    description: Return and landing
    indicators: [position_error, obstacle_detection, replan_time, decision_latency, landing_error, energy_reserve,
                 link_quality, vibration, data_reuse, adaptation_time, prediction_error]
