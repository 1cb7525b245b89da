description: an ArduPilot log (.bin)
# A path is MESSAGE.field, in the units that log viewers show. Of several sensors or estimators, it is the one in use.
# docs/mappings.md lists the computed paths, such as `mode`, `armed` and `failsafe`.
every: 1
time: time
stage:
  - {value: disarmed, when: {armed: 0}}
  - {from: mode, when: {armed: 1, vehicle: plane, mode: [LOITER, AUTOTUNE]}, map: {LOITER: automatic, AUTOTUNE: manual}}
  - from: mode
    when: {armed: 1}
    map:
      STABILIZE|MANUAL|ACRO|RATE_ACRO|TRAINING|FBWA|QSTABILIZE|QACRO|FLIP|TURTLE|SYSTEMID: manual
      AUTO|GUIDED|GUIDED_NOGPS|TAKEOFF|FOLLOW|CIRCLE|BRAKE|AVOID_ADSB|THERMAL: automatic
      RTL|SMART_RTL|AUTO_RTL|QRTL|LAND|QLAND|AUTOLAND|LOITERALTQLAND|AUTOROTATE: recovery
      any: assisted
values:
  lat: {from: GPS.Lat, unit: deg, when: {GPS.Status: {above: 1}}}
  lon: {from: GPS.Lng, unit: deg, when: {GPS.Status: {above: 1}}}
  altitude: {from: GPS.Alt, unit: m, when: {GPS.Status: {above: 2}}}
  speed: &speed {from: GPS.Spd, unit: m/s, when: {GPS.Status: {above: 1}}}
  course: {from: GPS.GCrs, unit: deg, when: {GPS.Status: {above: 1}}}
  vertical_rate: {from: GPS.VZ, scale: -1, unit: m/s, when: {GPS.Status: {above: 2}}}

  gps_fix: {from: GPS.Status, missing: 0, map: {1: none, 2: 2D, any: 3D}}
  satellites: {from: GPS.NSats, missing: 255, unless: {GPS.Status: 0}, <<: &lowest {keep: lowest, window: 8}}
  hdop: {from: GPS.HDop, min: 0.01, max: 99, <<: &highest {keep: highest, window: 8}}
  # The flags are those of mavlink.yaml.
  position_estimate:
    {from: [XKF4.SS, NKF4.SS, EKF4.SS], mask: 792, map: {0: none, 8|256|264: relative, any: absolute}}

  # Logged to two decimals, so 0 is a measurement here.
  velocity_innovation: {from: [XKF4.SV, NKF4.SV, EKF4.SV], <<: *highest}
  position_innovation: {from: [XKF4.SP, NKF4.SP, EKF4.SP], <<: *highest}
  height_innovation: {from: [XKF4.SH, NKF4.SH, EKF4.SH], <<: *highest}
  heading_innovation: {from: [XKF4.SM, NKF4.SM, EKF4.SMX, EKF4.SMY, EKF4.SMZ], <<: *highest}

  # The strength is always 0 where it is not wired up.
  rc_signal: {from: RSSI.RXRSSI, min: 0, max: 1, scale: 100, unit: "%", derive: once-nonzero, <<: *lowest}
  radio_signal: {from: [RAD.RSSI, RAD.RemRSSI], missing: [0, 255], <<: *lowest}

  # Without a current sensor the charge is not counted, and RemPct stays as it is.
  battery: &battery {from: BAT.RemPct, max: 100, unit: "%", when: {BAT.Volt: {above: 2}, BAT.CurrTot: {above: 0}}}
  voltage: {from: [BAT.Volt, CURR.Volt], min: 2, derive: share-of-highest, unit: "%", <<: *lowest}

  # In percent of ArduPilot's limit of 60 m/s².
  vibration: {from: [VIBE.VibeX, VIBE.VibeY, VIBE.VibeZ], scale: 1.66667, unit: "%", <<: *highest}
  clipping: {from: [VIBE.Clip, VIBE.Clip0], derive: rate, unit: Hz, <<: *highest}

  # Roll, pitch and yaw on their default channels, in percent of 500 µs from the centre.
  stick_input:
    {from: [RCIN.C1, RCIN.C2, RCIN.C4], min: 950, max: 2050, scale: 0.2, offset: -300, unit: "%", abs: true, keep: highest}
  # Copter logs PSCN and PSCE since 4.1, PSC since 3.6, and before that NTUN. Before 4.0, both are in centimetres. Plane's
  # NTUN is for wing-borne flight, and has had several names for its errors.
  path_error: &path_error
    - {from: [PSCE.TPE, PSCN.TPN], minus: [PSCE.PE, PSCN.PN], within: 1, combine: norm, unit: m, keep: rms}
    - {from: [PSC.TPX, PSC.TPY], minus: [PSC.PX, PSC.PY], combine: norm, unit: cm, when: &before_4 {version: {below: 400}}}
    - {from: [PSC.TPX, PSC.TPY], minus: [PSC.PX, PSC.PY], combine: norm, unit: m}
    - {from: [NTUN.DPosX, NTUN.DPosY], minus: [NTUN.PosX, NTUN.PosY], combine: norm, unit: cm}
    - {from: [NTUN.XT, NTUN.XTrack], abs: true, unit: m, unless: &hovering {mode: {starts_with: Q}}}
  altitude_error: &altitude_error
    - from: [CTUN.DAlt, QTUN.DAlt]
      minus: [CTUN.Alt, QTUN.Alt]
      unit: m
      keep: rms
      unless: {mode: [STABILIZE, ACRO, DRIFT, FLIP, QSTABILIZE, QACRO]}
    - {from: [NTUN.AltE, NTUN.AltErr], unit: m, unless: *hovering}
  speed_error:
    - {from: [PSCE.TVE, PSCN.TVN], minus: [PSCE.VE, PSCN.VN], within: 1, combine: norm, unit: m/s, keep: rms}
    - {from: [PSC.TVX, PSC.TVY], minus: [PSC.VX, PSC.VY], combine: norm, unit: cm/s, when: *before_4}
    - {from: [PSC.TVX, PSC.TVY], minus: [PSC.VX, PSC.VY], combine: norm, unit: m/s}
    - {from: [NTUN.DVelX, NTUN.DVelY], minus: [NTUN.VelX, NTUN.VelY], combine: norm, unit: cm/s}
    - {from: [NTUN.AsE, NTUN.AspdE, NTUN.ArspdErr], missing: 0, unit: m/s, unless: *hovering}
  attitude_error: &attitude_error
    from: [ATT.DesRoll, ATT.DesPitch]
    minus: [ATT.Roll, ATT.Pitch]
    wrap: 360
    combine: norm
    unit: deg
    keep: rms
    unless: {vehicle: plane, mode: [MANUAL, ACRO, TRAINING, STABILIZE]}
  fence_breach: {from: fence_breach, map: {0: "no", 1: "yes"}, hold: true}

signals:
  heartbeat: {from: armed}
  landed: {from: landed, hold: true}
  # An estimator diverges after an impact, so the barometer and the GNSS receiver count first.
  height:
    - {from: BARO.Alt, unit: m}
    - {from: [CTUN.Alt, POS.RelHomeAlt], unit: m, unless: {BARO.Alt: {}}}
  speed: *speed
  sink_rate:
    - {from: GPS.VZ, unit: m/s, keep: highest, when: {GPS.Status: {above: 2}}}
    - {from: CTUN.CRt, scale: -1, unit: cm/s, unless: {GPS.Status: {above: 2}}}
  max_tilt: &tilt {from: [ATT.Roll, ATT.Pitch], unit: deg, wrap: 360, abs: true, combine: highest, keep: highest}
  min_tilt: {<<: *tilt, keep: lowest}
  attitude_error: *attitude_error
  path_error: *path_error
  altitude_error: *altitude_error
  navigation: {from: [XKF4.SV, NKF4.SV, EKF4.SV, GPS.Status]}
  fixed_wing: {from: vehicle, map: {plane: 1, any: 0}, hold: true}
  battery: *battery
  # Plane also sets STAT.Crash for a hard landing, so only its text is used.
  crash_alarm:
    - {value: 1, when: {ERR.Subsys: 12, ERR.ECode: 1}}
    - {value: 1, when: {MSG.Message: {starts_with: ["Crash: Disarming", Crash detected]}}}
  failsafe: failsafe
  # The commands that redirect a flight. Component 191 is a companion computer.
  command_count:
    from: MAVC.Cmd
    map: {16|17|18|19|20|21|22|34|84|85|113|115|176|178|186|192|193|224|300|3000: 1, any: 0}
    keep: sum
    unless: {MAVC.SC: 191}
  in_mission: {from: mode, map: {AUTO: 1, any: 0}}
  mission_index: {from: [MISE.CNum, CMD.CNum], hold: true, when: {mode: AUTO}}
  mission_length: {from: [MISE.CTot, CMD.CTot], hold: true}
