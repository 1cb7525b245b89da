# Grades a real UAV from its telemetry. `autonomy` is how far it flew by itself, and how well; `health` is how sound the
# things are that autonomous flight rests on. docs/flight-log-model.md defines the levels.
# Health cuts follow ArduPilot's and PX4's own guidance where they give any. The other cuts, the tables, and the
# judgements in configs/judgements from which `streamer weights` computed the weights are this project's.
format: 1
name: flight-log
description: A UAV's level of autonomy and its health, from a flight log or live telemetry

outputs:
  autonomy: {min_coverage: 0.4, hysteresis: 0.2}
  health: {min_coverage: 0.33, hysteresis: 0.2}
  independence: &capability {min_coverage: 0.2}
  execution: {min_coverage: 0.1}
  perception: *capability
  safety: *capability
  navigation: {min_coverage: 0.5}
  estimator: {min_coverage: 0.5}
  link: {min_coverage: 0.5}
  power: {min_coverage: 0.5}
  airframe: {min_coverage: 0.5}

inputs:
  gps_fix:
    description: The GNSS receiver's kind of fix
    states: [3D, 2D, none]
  satellites:
    description: Satellites in use
    states: [good, fair, poor]
    grades: {cuts: [9.5, 5.5], en: 0.6}
  hdop:
    description: Horizontal dilution of precision
    states: [good, fair, poor]
    grades: {cuts: [1.5, 2.5], en: 0.15}
  position_estimate:
    description: What the estimator knows of the horizontal position
    states: [absolute, relative, none]

  # An innovation test ratio sets a sensor's surprise against what the estimator allows; above 1 it rejects the sensor.
  velocity_innovation:
    description: The estimator's test ratio for velocity
    states: [good, fair, poor]
    grades: {cuts: [0.5, 1], en: 0.08}
  position_innovation:
    description: The estimator's test ratio for horizontal position
    states: [good, fair, poor]
    grades: {cuts: [0.5, 1], en: 0.08}
  height_innovation:
    description: The estimator's test ratio for height
    states: [good, fair, poor]
    grades: {cuts: [0.5, 1], en: 0.08}
  heading_innovation:
    description: The estimator's test ratio for the compass or heading
    states: [good, fair, poor]
    grades: {cuts: [0.5, 1], en: 0.08}

  rc_signal:
    description: Strength or quality of the remote control's signal; 0 when it is lost
    unit: "%"
    states: [good, fair, poor]
    grades: {cuts: [50, 25], en: 5}
  radio_signal:
    description: The telemetry radio's signal at its weaker end, from 0 to 254; the cuts suit SiK radios
    states: [good, fair, poor]
    grades: {cuts: [80, 55], en: 5}

  battery:
    description: Charge left, by the autopilot's estimate
    unit: "%"
    states: [good, fair, poor]
    grades: {cuts: [40, 20], en: 4}
  voltage:
    description: Battery voltage, as a share of the highest so far; from a full cell, 83% is 3.5 V and 76% is 3.2 V
    unit: "%"
    states: [good, fair, poor]
    grades: {cuts: [83, 76], en: 1.5}

  vibration:
    description: Peak vibration, as a share of the autopilot's limit
    unit: "%"
    states: [good, fair, poor]
    grades: {cuts: [50, 100], en: 8}
  clipping:
    description: How often an accelerometer hits the end of its range
    unit: Hz
    states: [good, fair, poor]
    grades: {cuts: [0.5, 5], en: 0.15}

  flight_control:
    description: Who flies - the autopilot, a pilot whom it assists, or the pilot alone
    states: [automatic, assisted, manual]
  measured_data:
    description: Whether the telemetry has tracking errors and the quality of the navigation, as the highest levels need
    states: [sufficient, partial, insufficient]
  automatic_time:
    description: Time in automatic modes, of the last minute in the air
    unit: "%"
    states: [good, fair, poor]
    grades: {cuts: [80, 40], en: 12}
  stick_input:
    description: The largest deflection of the roll, pitch and yaw sticks
    unit: "%"
    states: [good, fair, poor]
    grades: {cuts: [15, 40], en: 4}
  takeovers:
    description: How often a pilot has taken control from an automatic mode in this flight
    states: [good, fair, poor]
    grades: {cuts: [0.5, 2.5], en: 0.2}
  operator_commands:
    description: Commands that redirected the flight in the last minute
    states: [good, fair, poor]
    grades: {cuts: [2.5, 6.5], en: 0.8}

  path_error:
    description: Horizontal distance from the setpoint or the planned track, as RMS
    unit: m
    states: [good, fair, poor]
    grades: {cuts: [2, 6], en: 0.8}
  altitude_error:
    description: Departure from the altitude setpoint, as RMS
    unit: m
    states: [good, fair, poor]
    grades: {cuts: [1.5, 5], en: 0.6}
  speed_error:
    description: Departure from the velocity or airspeed setpoint, as RMS
    unit: m/s
    states: [good, fair, poor]
    grades: {cuts: [1, 3], en: 0.4}
  attitude_error:
    description: Departure from the roll and pitch setpoint, as RMS
    unit: deg
    states: [good, fair, poor]
    grades: {cuts: [5, 15], en: 2}
  waypoints_reached:
    description: Mission items reached, of those due; once the mission is left, all are due
    unit: "%"
    states: [good, fair, poor]
    grades: {cuts: [90, 50], en: 5}
    # This describes one mission, as `landing_error` and `landing_battery` do one landing.
    # They must not last into the next flight.
    ageing: &transient {fresh: 3, stale: 10}
  landing_error:
    description: Horizontal distance from the setpoint in the final descent of an automatic landing
    unit: m
    states: [good, fair, poor]
    grades: {cuts: [1, 3], en: 0.4}
    ageing: *transient

  failsafe:
    description: Whether a failsafe is in force
    states: ["no", "yes"]
  failsafe_outcome:
    description: Whether this flight has had a failsafe, and whether the autopilot handled it or a pilot flew
    states: [none, handled, piloted]
  fence_breach:
    description: Whether the vehicle is outside its geofence
    states: ["no", "yes"]
  landing_battery:
    description: Charge left in the final descent and at touchdown
    unit: "%"
    states: [good, fair, poor]
    grades: {cuts: [25, 12], en: 3}
    ageing: *transient
  crashed:
    description: Whether the vehicle has crashed since it was last armed
    states: ["no", "yes"]
    default: "no"

  airborne:
    description: Whether the vehicle is flying
    states: ["no", "yes"]
  takeover:
    description: Whether a pilot has just taken control from an automatic mode
    states: ["no", "yes"]
  lat: {description: Latitude, unit: deg}
  lon: {description: Longitude, unit: deg}
  x: {description: East of the local origin, unit: m}
  y: {description: North of the local origin, unit: m}
  height: {description: Height above the take-off point, unit: m}

# The priors say that a fault is rare, so what a log does not measure lowers coverage, and does not count as bad.
bayesian:
  gps_fix: {prior: [0.96, 0.03, 0.01]}
  satellites: {prior: [0.96, 0.03, 0.01]}
  hdop: {prior: [0.96, 0.03, 0.01]}
  position_estimate: {prior: [0.96, 0.03, 0.01]}
  velocity_innovation: {prior: [0.96, 0.03, 0.01]}
  position_innovation: {prior: [0.96, 0.03, 0.01]}
  height_innovation: {prior: [0.96, 0.03, 0.01]}
  heading_innovation: {prior: [0.96, 0.03, 0.01]}
  rc_signal: {prior: [0.96, 0.03, 0.01]}
  radio_signal: {prior: [0.96, 0.03, 0.01]}
  battery: {prior: [0.96, 0.03, 0.01]}
  voltage: {prior: [0.96, 0.03, 0.01]}
  vibration: {prior: [0.96, 0.03, 0.01]}
  clipping: {prior: [0.96, 0.03, 0.01]}
  automatic_time: {prior: [0.96, 0.03, 0.01]}
  stick_input: {prior: [0.96, 0.03, 0.01]}
  takeovers: {prior: [0.96, 0.03, 0.01]}
  operator_commands: {prior: [0.96, 0.03, 0.01]}
  path_error: {prior: [0.96, 0.03, 0.01]}
  altitude_error: {prior: [0.96, 0.03, 0.01]}
  speed_error: {prior: [0.96, 0.03, 0.01]}
  attitude_error: {prior: [0.96, 0.03, 0.01]}
  waypoints_reached: {prior: [0.96, 0.03, 0.01]}
  landing_error: {prior: [0.96, 0.03, 0.01]}
  failsafe_outcome: {prior: [0.96, 0.03, 0.01]}
  landing_battery: {prior: [0.96, 0.03, 0.01]}
  failsafe: {prior: [0.98, 0.02]}
  fence_breach: {prior: [0.98, 0.02]}
  crashed: {prior: [0.999, 0.001]}
  # The same reading as `crashed`. As a separate root it drops out while disarmed, so that `autonomy` is null then.
  crash: {fed_by: crashed, prior: [0.999, 0.001]}
  # Automatic flight has to be shown: without a reading, the level is that of a piloted flight.
  flight_control: {prior: [0.02, 0.49, 0.49]}
  # The same for execution and perception: without a reading, the level is at most that of poor execution.
  measured_data: {prior: [0.01, 0.01, 0.98]}

  # A capability is as sound as its weakest indicator: a full battery does not make up for a collapsing voltage.
  # The first row that matches counts.
  navigation:
    description: Whether the vehicle knows where it is
    states: [good, fair, poor]
    parents: [position_estimate, gps_fix, satellites, hdop]
    rows:
      none, any, any, any: {poor: 1}
      any, none, any, any: {poor: 1}
      any, any, poor, any: {poor: 1}
      absolute, 3D, good, good: {good: 1}
      any, any, any, any: {fair: 1}
  estimator:
    description: Whether its sensors agree
    states: [good, fair, poor]
    parents: [velocity_innovation, position_innovation, height_innovation, heading_innovation]
    rows:
      good, good, good, good: {good: 1}
      good|fair, good|fair, good|fair, good|fair: {fair: 1}
      # One rejected sensor may be a glitch that the others carry it through.
      poor, good|fair, good|fair, good|fair: {poor: 0.8, fair: 0.2}
      good|fair, poor, good|fair, good|fair: {poor: 0.8, fair: 0.2}
      good|fair, good|fair, poor, good|fair: {poor: 0.8, fair: 0.2}
      good|fair, good|fair, good|fair, poor: {poor: 0.8, fair: 0.2}
      any, any, any, any: {poor: 1}
  power:
    description: Whether it can keep flying
    states: [good, fair, poor]
    parents: [battery, voltage]
    rows: &weaker
      good, good: {good: 1}
      good|fair, good|fair: {fair: 1}
      any, any: {poor: 1}
  airframe:
    description: Whether vibration lets its sensors work
    states: [good, fair, poor]
    parents: [vibration, clipping]
    rows: *weaker
  link:
    description: Whether a person can step in
    states: [good, fair, poor]
    parents: [rc_signal, radio_signal]
    rows: *weaker

  health:
    description: The level that the vehicle's condition supports; V is the highest
    states: [I, II, III, IV, V]
    best: V
    parents: [crashed, navigation, estimator, power, airframe, link]
    rows:
      yes, any, any, any, any, any: {I: 1}
      # Two of navigation, estimator and power have failed.
      no, poor, poor, any, any, any: {I: 1}
      no, poor, any, poor, any, any: {I: 1}
      no, any, poor, poor, any, any: {I: 1}
      # One of them has.
      no, poor, any, any, any, any: {II: 1}
      no, any, poor, any, any, any: {II: 1}
      no, any, any, poor, any, any: {II: 1}
      # They hold, but are threatened, or nobody could step in.
      no, any, any, any, poor, any: {III: 1}
      no, any, any, any, any, poor: {III: 1}
      no, fair, fair, fair, any, any: {III: 1}
      no, good, good, good, good, good: {V: 1}
      no, any, any, any, any, any: {IV: 1}

  # The weighted network. Its tables are generated for each stage, from the weights of the indicators that count in it.
  independence:
    description: How little the flight depends on a person
    <<: &weighted {states: [good, fair, poor], distance: squared, sharpness: 14}
    weights: {takeovers: 0.532, automatic_time: 0.186, stick_input: 0.186, operator_commands: 0.097}
  execution:
    description: How closely the vehicle does what it is set to do
    <<: *weighted
    weights: {path_error: 0.326, altitude_error: 0.188, speed_error: 0.099, attitude_error: 0.188,
              waypoints_reached: 0.099, landing_error: 0.099}
  perception:
    description: How well the vehicle knows its own state
    <<: *weighted
    weights: {navigation: 0.5, estimator: 0.5}
  safety:
    description: Whether the flight stays within its limits, and recovers by itself
    <<: *weighted
    weights: {failsafe: 0.286, failsafe_outcome: 0.286, fence_breach: 0.286, landing_battery: 0.143}
  performance:
    description: The weighted grade of the four capabilities, in percent; all good is 100, and all fair 50
    states: ["100", "88", "75", "63", "50", "38", "25", "13", "0"]
    sharpness: 200
    weights: {independence: 0.333, execution: 0.333, perception: 0.167, safety: 0.167}

  ceiling:
    description: The highest level that the flight mode, the measured data and a crash allow
    states: [V, IV, III, II, I]
    parents: [crash, flight_control, measured_data]
    rows:
      no, automatic, sufficient: {V: 1}
      no, automatic, partial: {IV: 1}
      no, automatic, insufficient: {III: 1}
      no, assisted, any: {II: 1}
      any, any, any: {I: 1}
  # Automatic flight is never below II, so that a take-over cannot raise the level.
  autonomy:
    description: How far the vehicle flies by itself, and how well; V is the highest
    states: [I, II, III, IV, V]
    best: V
    parents: [ceiling, performance]
    rows:
      V, 100: {V: 1}
      V|IV, 100|88: {IV: 1}
      V|IV|III, 100|88|75|63: {III: 1}
      V|IV|III, any: {II: 1}
      II, 100|88|75|63|50: {II: 1}
      any, any: {I: 1}

stages:
  disarmed:
    description: The motors are off, so there is no level of autonomy, and vibration tells nothing
    indicators: [gps_fix, satellites, hdop, position_estimate, velocity_innovation, position_innovation,
                 height_innovation, heading_innovation, rc_signal, radio_signal, battery, voltage, crashed]
    weights: {perception: 0}
  manual:
    description: The pilot flies, and needs no GNSS for it
    indicators: [position_estimate, velocity_innovation, position_innovation, height_innovation, heading_innovation,
                 rc_signal, radio_signal, battery, voltage, vibration, clipping, crashed, crash, flight_control,
                 automatic_time, takeovers, attitude_error, failsafe, failsafe_outcome, fence_breach, landing_battery,
                 measured_data]
  assisted:
    description: The pilot steers, and the autopilot holds height or position
    indicators: [gps_fix, satellites, hdop, position_estimate, velocity_innovation, position_innovation,
                 height_innovation, heading_innovation, rc_signal, radio_signal, battery, voltage, vibration,
                 clipping, crashed, crash, flight_control, automatic_time, takeovers, attitude_error, failsafe,
                 failsafe_outcome, fence_breach, landing_battery, measured_data]
  automatic:
    description: The autopilot flies a mission or follows a computer, perhaps beyond the remote control's range
    indicators: [gps_fix, satellites, hdop, position_estimate, velocity_innovation, position_innovation,
                 height_innovation, heading_innovation, radio_signal, battery, voltage, vibration, clipping, crashed,
                 crash, flight_control, automatic_time, stick_input, takeovers, operator_commands, path_error,
                 altitude_error, speed_error, attitude_error, waypoints_reached, landing_error, failsafe,
                 failsafe_outcome, fence_breach, landing_battery, measured_data]
  recovery:
    description: The autopilot returns or lands, and needs no link for it
    indicators: [gps_fix, satellites, hdop, position_estimate, velocity_innovation, position_innovation,
                 height_innovation, heading_innovation, battery, voltage, vibration, clipping, crashed, crash,
                 flight_control, automatic_time, stick_input, takeovers, operator_commands, path_error,
                 altitude_error, speed_error, attitude_error, waypoints_reached, landing_error, failsafe,
                 failsafe_outcome, fence_breach, landing_battery, measured_data]

events:
  takeoff: {field: airborne, to: "yes", flight: starts}
  takeover: {field: takeover, to: "yes", description: The pilot took control from the autopilot}
  failsafe: {field: failsafe, to: "yes"}
  fence_breach: {field: fence_breach, to: "yes"}
  crash: {field: crashed, to: "yes", flight: ends, critical: true, caps: {autonomy: I, health: I}}
  landing: {field: airborne, to: "no", initial: false, flight: ends}

# With `hold`, losing a bad reading lowers the coverage and does not raise a level.
ageing: {fresh: 3, stale: 10, hold: true}

# The shipped mappings in configs/feeds give the inputs. To change one of their rules, write it here:
#
# sources:
#   - feed: mavlink
#     values:
#       radio_signal: {from: RADIO_STATUS.remrssi, missing: [0, 255], keep: lowest, window: 8}
