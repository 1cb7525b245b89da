description: MAVLink telemetry
# A path is MESSAGE.field, in MAVLink's units. Each record also has the vehicle's `autopilot` (3 for ArduPilot, 12 for
# PX4), and the autopilot's heartbeat gives `mode`, `armed` and `vehicle`. A table with such columns is read too.
has: GPS_RAW_INT.fix_type|GLOBAL_POSITION_INT.lat|SYS_STATUS.voltage_battery|EKF_STATUS_REPORT.flags|VIBRATION.vibration_z
every: 1
track: track
time: [time, timestamp, t]
stage:
  - {value: disarmed, when: {armed: 0}}
  - {value: automatic, when: {mode: LOITER, armed: 1, autopilot: 12}}
  - {from: mode, when: {armed: 1, vehicle: plane, mode: [LOITER, AUTOTUNE]}, map: {LOITER: automatic, AUTOTUNE: manual}}
  - {value: automatic, when: {mode: {starts_with: EXTERNAL}, armed: 1}}
  - from: mode
    when: {armed: 1}
    map:
      STABILIZE|STABILIZED|MANUAL|ACRO|RATE_ACRO|RATTITUDE|TRAINING|FBWA|QSTABILIZE|QACRO|FLIP|TURTLE|SYSTEMID: manual
      AUTO|MISSION|GUIDED|GUIDED_NOGPS|GUIDED_COURSE|OFFBOARD|TAKEOFF|VTOL_TAKEOFF|FOLLOW|FOLLOWME: automatic
      CIRCLE|ORBIT|BRAKE|AVOID_ADSB|THERMAL: automatic
      RTL|SMART_RTL|AUTO_RTL|QRTL|RTGS|LAND|PRECLAND|QLAND|AUTOLAND|LOITERALTQLAND|AUTOROTATE|TERMINATION: recovery
      any: assisted
values:
  lat: {from: GLOBAL_POSITION_INT.lat, unit: degE7}
  lon: {from: GLOBAL_POSITION_INT.lon, unit: degE7}
  altitude: {from: GLOBAL_POSITION_INT.alt, unit: mm, unless: {GLOBAL_POSITION_INT.lat: 0, GLOBAL_POSITION_INT.lon: 0}}
  speed: &speed {from: GPS_RAW_INT.vel, missing: 65535, unit: cm/s, unless: {GPS_RAW_INT.fix_type: {below: 2}}}
  course: {from: GPS_RAW_INT.cog, missing: 65535, unit: cdeg, unless: {GPS_RAW_INT.fix_type: {below: 2}}}
  vertical_rate: {from: GLOBAL_POSITION_INT.vz, scale: -1, unit: cm/s}

  # Fix type 0 means that there is no receiver.
  gps_fix: {from: GPS_RAW_INT.fix_type, missing: 0, map: {1: none, 2: 2D, any: 3D}}
  satellites:
    from: GPS_RAW_INT.satellites_visible
    missing: 255
    unless: {GPS_RAW_INT.fix_type: 0}
    <<: &lowest {keep: lowest, window: 8}
  hdop: {from: GPS_RAW_INT.eph, missing: [0, 9999, 65535], scale: 0.01, <<: &highest {keep: highest, window: 8}}
  # Flag 8 is a relative horizontal position, and 16 an absolute one. Before arming, ArduPilot sets 256 and 512 instead.
  # A report of zeros comes from a vehicle that navigates without this estimator.
  position_estimate:
    - from: EKF_STATUS_REPORT.flags
      mask: 792
      map: {0: none, 8|256|264: relative, any: absolute}
      unless: {EKF_STATUS_REPORT.flags: 0, EKF_STATUS_REPORT.velocity_variance: 0, EKF_STATUS_REPORT.compass_variance: 0}
    - {from: ESTIMATOR_STATUS.flags, missing: 0, mask: 24, map: {0: none, 8: relative, any: absolute}}

  # A ratio of exactly 0 comes from a sensor that the estimator is not using.
  velocity_innovation:
    {from: [EKF_STATUS_REPORT.velocity_variance, ESTIMATOR_STATUS.vel_ratio], missing: 0, <<: *highest}
  position_innovation:
    {from: [EKF_STATUS_REPORT.pos_horiz_variance, ESTIMATOR_STATUS.pos_horiz_ratio], missing: 0, <<: *highest}
  height_innovation:
    {from: [EKF_STATUS_REPORT.pos_vert_variance, ESTIMATOR_STATUS.pos_vert_ratio], missing: 0, <<: *highest}
  heading_innovation:
    {from: [EKF_STATUS_REPORT.compass_variance, ESTIMATOR_STATUS.mag_ratio], missing: 0, <<: *highest}

  # PX4 sends a percentage, and ArduPilot 0 to 254. The strength is always 0 where it is not wired up.
  rc_signal:
    - {from: RC_CHANNELS.rssi, max: 100, unit: "%", derive: once-nonzero, when: {autopilot: 12}, <<: *lowest}
    - {from: [RC_CHANNELS.rssi, RC_CHANNELS_RAW.rssi], missing: 255, scale: 0.3937, unit: "%", unless: {autopilot: 12}}
  radio_signal: {from: [RADIO_STATUS.rssi, RADIO_STATUS.remrssi], missing: [0, 255], <<: *lowest}

  # No battery that flies has less than 2 V: that is a dead sensor.
  battery: &battery
    {from: SYS_STATUS.battery_remaining, min: 0, unit: "%", unless: {SYS_STATUS.voltage_battery: {below: 2000}}}
  voltage:
    {from: SYS_STATUS.voltage_battery, min: 2000, missing: 65535, derive: share-of-highest, unit: "%", <<: *lowest}

  # In percent of the autopilot's own limit: 9.81 m/s² on PX4's metric, and 60 m/s² on ArduPilot's.
  vibration:
    - {from: VIBRATION.vibration_z, scale: 10.194, unit: "%", when: {autopilot: 12}, <<: *highest}
    - {from: [VIBRATION.vibration_x, VIBRATION.vibration_y, VIBRATION.vibration_z], scale: 1.66667, unit: "%", keep: highest}
  clipping: {from: VIBRATION.clipping_0, derive: rate, unit: Hz, <<: *highest}

  # Roll, pitch and yaw on their default channels, in percent of 500 µs from the centre. PX4 has no default channels.
  stick_input:
    - from: [RC_CHANNELS.chan1_raw, RC_CHANNELS.chan2_raw, RC_CHANNELS.chan4_raw]
      min: 950
      max: 2050
      scale: 0.2
      offset: -300
      unit: "%"
      abs: true
      keep: highest
      unless: {autopilot: 12}
    - {from: [MANUAL_CONTROL.x, MANUAL_CONTROL.y, MANUAL_CONTROL.r], missing: 32767, scale: 0.1, unit: "%", abs: true, keep: highest}
  # An error of exactly 0 is not computed. ArduPilot's position target is the destination, so only PX4's is compared.
  # Messages come in bursts of any order, so each difference is listed in both directions.
  path_error: &path_error
    - {from: NAV_CONTROLLER_OUTPUT.xtrack_error, missing: 0, abs: true, unit: m, keep: rms}
    - from: &target_xy [POSITION_TARGET_LOCAL_NED.x, POSITION_TARGET_LOCAL_NED.y]
      minus: &xy [LOCAL_POSITION_NED.x, LOCAL_POSITION_NED.y]
      <<: &px4 {within: 0.15, combine: norm, unit: m, when: {autopilot: 12}, unless: {vehicle: plane}}
    - {from: *xy, minus: *target_xy, <<: *px4}
  altitude_error:
    - {from: NAV_CONTROLLER_OUTPUT.alt_error, missing: 0, unit: m, keep: rms, unless: {mode: [STABILIZE, ACRO, MANUAL]}}
    - {from: POSITION_TARGET_LOCAL_NED.z, minus: LOCAL_POSITION_NED.z, <<: *px4}
    - {from: LOCAL_POSITION_NED.z, minus: POSITION_TARGET_LOCAL_NED.z, <<: *px4}
  # ArduPilot sends the airspeed error in cm/s, although the message defines m/s.
  speed_error:
    - {from: NAV_CONTROLLER_OUTPUT.aspd_error, missing: 0, unit: cm/s, keep: rms, when: {autopilot: 3}}
    - {from: NAV_CONTROLLER_OUTPUT.aspd_error, missing: 0, unit: m/s}
    - from: &target_velocity [POSITION_TARGET_LOCAL_NED.vx, POSITION_TARGET_LOCAL_NED.vy]
      minus: &velocity [LOCAL_POSITION_NED.vx, LOCAL_POSITION_NED.vy]
      unit: m/s
      <<: *px4
    - {from: *velocity, minus: *target_velocity, unit: m/s, <<: *px4}
  attitude_error: &attitude_error
    - from: [NAV_CONTROLLER_OUTPUT.nav_roll, NAV_CONTROLLER_OUTPUT.nav_pitch]
      minus: [{from: ATTITUDE.roll, unit: rad}, {from: ATTITUDE.pitch, unit: rad}]
      unit: deg
      wrap: 360
      <<: &ardupilot
        within: 0.15
        combine: norm
        keep: rms
        when: {autopilot: 3}
        unless: {vehicle: plane, mode: [MANUAL, ACRO, TRAINING, STABILIZE]}
    - from: [ATTITUDE.roll, ATTITUDE.pitch]
      minus: [{from: NAV_CONTROLLER_OUTPUT.nav_roll, unit: deg}, {from: NAV_CONTROLLER_OUTPUT.nav_pitch, unit: deg}]
      unit: rad
      wrap: 6.283185307
      <<: *ardupilot
    - from: [ATTITUDE_TARGET.roll, ATTITUDE_TARGET.pitch]
      minus: [ATTITUDE.roll, ATTITUDE.pitch]
      within: 0.15
      combine: norm
      unit: rad
      wrap: 6.283185307
      when: {autopilot: 12}
  fence_breach: {from: FENCE_STATUS.breach_status, map: {0: "no", any: "yes"}}

signals:
  uptime: {from: ATTITUDE.time_boot_ms, unit: ms}
  # ArduPilot is in standby (3) on the ground and active (4) in the air, except in a failsafe.
  landed:
    - {from: EXTENDED_SYS_STATE.landed_state, missing: 0, map: {1: 1, any: 0}}
    - from: HEARTBEAT.system_status
      min: 3
      max: 4
      map: {3: 1, 4: 0}
      when: {autopilot: 3}
      unless: {EXTENDED_SYS_STATE.landed_state: {above: 0}}
  height:
    - {from: GLOBAL_POSITION_INT.relative_alt, unit: mm}
    - {from: LOCAL_POSITION_NED.z, scale: -1, unit: m, unless: &global {GLOBAL_POSITION_INT.relative_alt: {}}}
  speed: *speed
  sink_rate:
    - {from: GLOBAL_POSITION_INT.vz, unit: cm/s, keep: highest}
    - {from: LOCAL_POSITION_NED.vz, unit: m/s, unless: *global}
  max_tilt: &tilt {from: [ATTITUDE.roll, ATTITUDE.pitch], unit: rad, abs: true, combine: highest, keep: highest}
  min_tilt: {<<: *tilt, keep: lowest}
  attitude_error: *attitude_error
  path_error: *path_error
  # An error of 0 shows that the message is sent, so that a perfect track does not rate below an imperfect one.
  altitude_error: {from: NAV_CONTROLLER_OUTPUT.alt_error, unit: m}
  navigation: {from: [EKF_STATUS_REPORT.flags, ESTIMATOR_STATUS.flags, GPS_RAW_INT.fix_type], missing: 0}
  fixed_wing: {from: vehicle, map: {plane: 1, any: 0}, hold: true}
  battery: *battery
  crash_alarm: {value: 1, when: {STATUSTEXT.text: {starts_with: ["Crash: Disarming", Crash detected]}}}
  # MAV_STATE: critical, emergency or flight termination.
  failsafe: {from: HEARTBEAT.system_status, map: {5|6|8: 1, any: 0}, keep: highest}
  # The commands that redirect a flight, as the vehicle acknowledges them. Component 191 is a companion computer.
  command_count:
    from: COMMAND_ACK.command
    map: {11|16|17|18|19|20|21|22|34|84|85|113|115|176|178|186|192|193|224|300|3000: 1, any: 0}
    keep: sum
    unless: {COMMAND_ACK.target_component: 191}
  in_mission: {from: mode, map: {AUTO|MISSION: 1, any: 0}}
  mission_index: {from: MISSION_CURRENT.seq, hold: true}
  mission_length: {from: MISSION_CURRENT.total, missing: 65535, hold: true}
