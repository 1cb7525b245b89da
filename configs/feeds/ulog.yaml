description: a PX4 log (ULog)
# A path is topic.field. Of several estimators and IMUs it is the one in use, and of other sensors the first.
# docs/mappings.md lists the computed paths, such as `mode`, `version` and `vehicle_attitude.tilt`.
# Since 1.18, vehicle_gnss replaces vehicle_gps_position.
every: 1
time: time
stage:
  - {value: disarmed, when: {armed: 0}}
  - from: mode
    when: {armed: 1}
    map:
      MANUAL|ACRO|STABILIZED|RATTITUDE: manual
      ALTCTL|POSCTL|POSITION_SLOW|ALTITUDE_CRUISE: assisted
      RTL|RTGS|LAND|PRECLAND|DESCEND|TERMINATION: recovery
      any: automatic
values:
  lat:
    - {from: vehicle_gps_position.latitude_deg, unit: deg, when: &fix {vehicle_gps_position.fix_type: {above: 1}}}
    - {from: vehicle_gps_position.lat, unit: degE7, when: *fix}
    - {from: vehicle_gnss.receiver.latitude, unit: deg, when: &gnss_fix {vehicle_gnss.receiver.fix_type: {above: 1}}}
  lon:
    - {from: vehicle_gps_position.longitude_deg, unit: deg, when: *fix}
    - {from: vehicle_gps_position.lon, unit: degE7, when: *fix}
    - {from: vehicle_gnss.receiver.longitude, unit: deg, when: *gnss_fix}
  altitude:
    - {from: vehicle_gps_position.altitude_msl_m, unit: m, when: {vehicle_gps_position.fix_type: {above: 2}}}
    - {from: vehicle_gps_position.alt, unit: mm, when: {vehicle_gps_position.fix_type: {above: 2}}}
    - {from: vehicle_gnss.receiver.altitude_msl, unit: m, when: {vehicle_gnss.receiver.fix_type: {above: 2}}}
  speed:
    - &gps_speed {from: vehicle_gps_position.vel_m_s, unit: m/s, when: *fix}
    - &gnss_speed {from: vehicle_gnss.receiver.ground_speed, unit: m/s, when: *gnss_fix}
  course:
    - {from: vehicle_gps_position.cog_rad, min: 0, unit: rad, when: *fix}
    - {from: vehicle_gps_position.cog_rad, offset: 6.283185307, unit: rad, when: *fix}
    - {from: vehicle_gnss.receiver.course, min: 0, unit: rad, when: *gnss_fix}
    - {from: vehicle_gnss.receiver.course, offset: 6.283185307, unit: rad, when: *gnss_fix}
  vertical_rate: {from: vehicle_local_position.vz, scale: -1, unit: m/s, when: {vehicle_local_position.v_z_valid: 1}}
  # Indoors there is only the local position, whose x points north.
  x:
    from: vehicle_local_position.y
    unit: m
    when: &indoors {vehicle_local_position.xy_global: 0, vehicle_local_position.xy_valid: 1}
  y: {from: vehicle_local_position.x, unit: m, when: *indoors}

  gps_fix: {from: [vehicle_gps_position.fix_type, vehicle_gnss.receiver.fix_type], map: {0|1: none, 2: 2D, any: 3D}}
  satellites:
    from: [vehicle_gps_position.satellites_used, vehicle_gnss.receiver.satellites_used]
    missing: 255
    <<: &lowest {keep: lowest, window: 8}
  hdop:
    from: [vehicle_gps_position.hdop, vehicle_gnss.receiver.hdop]
    min: 0.01
    max: 99
    <<: &highest {keep: highest, window: 8}
  # An estimator that sets no flag does not report them.
  position_estimate:
    {from: estimator_status.solution_status_flags, missing: 0, mask: 24, map: {0: none, 8: relative, any: absolute}}

  # NaN, or 0 in older firmware, comes from a sensor that the estimator is not using.
  velocity_innovation: {from: estimator_status.vel_test_ratio, missing: 0, <<: *highest}
  position_innovation: {from: estimator_status.pos_test_ratio, missing: 0, <<: *highest}
  height_innovation: {from: estimator_status.hgt_test_ratio, missing: 0, <<: *highest}
  heading_innovation:
    {from: [estimator_status.hdg_test_ratio, estimator_status.mag_test_ratio], missing: 0, <<: *highest}

  # -1 and 255 mean that the receiver does not tell. One that never had a signal has not lost it. After a loss,
  # `regained` replaces the reading of 0.
  rc_signal:
    - {value: 0, unit: "%", when: {input_rc.rc_lost: 1, input_rc.timestamp_last_signal: {above: 0}}}
    - {from: input_rc.link_quality, min: 1, max: 100, unit: "%", <<: *lowest}
    - {from: input_rc.rssi, min: 1, max: 100, unit: "%"}
    - {value: 100, unit: "%", when: {input_rc.regained: 1}}
  radio_signal: {from: [radio_status.rssi, radio_status.remote_rssi], missing: [0, 255], <<: *lowest}

  # No battery that flies has less than 2 V: that is a dead sensor.
  battery: &battery
    {from: battery_status.remaining, min: 0, scale: 100, unit: "%", when: {battery_status.voltage_v: {above: 2}}}
  voltage: {from: battery_status.voltage_v, min: 2, derive: share-of-highest, unit: "%", <<: *lowest}

  # In percent of the limit in PX4's Flight Review: 9.81 m/s², or 0.04 m/s on the metric before version 1.13.
  vibration:
    - from: vehicle_imu_status.accel_vibration_metric
      scale: 10.194
      unit: "%"
      unless: {version: {below: 113}}
      <<: *highest
    - {from: "estimator_status.vibe[2]", scale: 2500, unit: "%", when: {version: {below: 113}}}
  clipping:
    from:
      - vehicle_imu_status.accel_clipping[0]
      - vehicle_imu_status.accel_clipping[1]
      - vehicle_imu_status.accel_clipping[2]
    combine: sum
    derive: rate
    unit: Hz
    <<: *highest

  # The sticks were x, y and r before 1.14. A fixed-wing aircraft's local setpoint is its next waypoint.
  stick_input:
    - {value: 0, unit: "%", when: {manual_control_setpoint.valid: 0}}
    - from:
        - manual_control_setpoint.roll
        - manual_control_setpoint.pitch
        - manual_control_setpoint.yaw
        - manual_control_setpoint.x
        - manual_control_setpoint.y
        - manual_control_setpoint.r
      scale: 100
      unit: "%"
      abs: true
      keep: highest
  path_error: &path_error
    - from: [vehicle_local_position_setpoint.x, vehicle_local_position_setpoint.y]
      minus: [vehicle_local_position.x, vehicle_local_position.y]
      combine: norm
      unit: m
      keep: rms
      <<: &hovering
        within: 1
        unless: {fixed_wing: 1}
        # In a piloted mode, the setpoints that are not in use hold stale values.
        when: {mode: {starts_with: [MISSION, LOITER, RT, LAND, PRECLAND, TAKEOFF, VTOL, FOLLOW, ORBIT, OFFBOARD, EXTERNAL]}}
    - from:
        - position_controller_status.xtrack_error
        - fixed_wing_lateral_guidance_status.signed_track_error
        - fw_pos_ctrl_status.xtrack_error
      abs: true
      unit: m
      unless: {fixed_wing: 0}
  altitude_error: &altitude_error
    - {from: vehicle_local_position_setpoint.z, minus: vehicle_local_position.z, unit: m, keep: rms, <<: *hovering}
    # Where a log has a rate-limited setpoint, `altitude_sp` is the next waypoint's altitude.
    - from: [tecs_status.altitude_reference, tecs_status.altitude_sp_filtered, tecs_status.altitude_sp, tecs_status.altitudeSp]
      minus: [&altitude vehicle_global_position.alt, *altitude, *altitude, *altitude]
      unit: m
      <<: &cruising {within: 1, unless: {fixed_wing: 0}}
  speed_error: &speed_error
    - from: [vehicle_local_position_setpoint.vx, vehicle_local_position_setpoint.vy]
      minus: [vehicle_local_position.vx, vehicle_local_position.vy]
      combine: norm
      unit: m/s
      keep: rms
      <<: *hovering
    - from: [tecs_status.true_airspeed_sp, tecs_status.airspeed_sp, tecs_status.airspeedSp]
      minus: [tecs_status.true_airspeed_filtered, tecs_status.airspeed_filtered, tecs_status.airspeed_filtered]
      unit: m/s
      <<: *cruising
  # The chord between two unit vectors, which is within 5% of their angle up to 60 degrees.
  attitude_error: &attitude_error
    from: ["vehicle_attitude_setpoint.down[0]", "vehicle_attitude_setpoint.down[1]", "vehicle_attitude_setpoint.down[2]"]
    minus: ["vehicle_attitude.down[0]", "vehicle_attitude.down[1]", "vehicle_attitude.down[2]"]
    within: 1
    combine: norm
    unit: rad
    keep: rms
  fence_breach:
    from:
      - failsafe_flags.geofence_breached
      - failsafe_flags.primary_geofence_breached
      - geofence_result.primary_geofence_breached
      - geofence_result.geofence_violated
    map: {0: "no", any: "yes"}
    hold: true

signals:
  heartbeat: {from: armed}
  landed: {from: vehicle_land_detected.landed, hold: true}
  height: {from: vehicle_local_position.z, scale: -1, unit: m, unless: {vehicle_local_position.z_valid: 0}}
  # An estimator diverges after an impact, so its speed counts only where it has no global reference.
  speed:
    - *gps_speed
    - *gnss_speed
    - {from: [vehicle_local_position.vx, vehicle_local_position.vy], combine: norm, unit: m/s, when: *indoors}
  sink_rate: {from: vehicle_local_position.vz, unit: m/s, keep: highest}
  max_tilt: {from: vehicle_attitude.tilt, unit: rad, keep: highest}
  min_tilt: {from: vehicle_attitude.tilt, unit: rad, keep: lowest}
  attitude_error: *attitude_error
  path_error: *path_error
  altitude_error: *altitude_error
  speed_error: *speed_error
  navigation: {from: [estimator_status.vel_test_ratio, vehicle_gps_position.fix_type, vehicle_gnss.receiver.fix_type]}
  fixed_wing: {from: fixed_wing, hold: true}
  battery: *battery
  failsafe: {from: vehicle_status.failsafe, keep: highest}
  # The commands that redirect a flight. Component 191 is a companion computer.
  command_count:
    from: vehicle_command.command
    map: {16|17|18|19|20|21|22|34|84|85|113|115|176|178|186|192|193|224|300|3000: 1, any: 0}
    keep: sum
    when: {vehicle_command.from_external: 1}
    unless: {vehicle_command.source_component: 191}
  in_mission: {from: mode, map: {MISSION: 1, any: 0}}
  mission_index: {from: mission_result.seq_current, hold: true}
  mission_length: {from: mission_result.seq_total, hold: true}
