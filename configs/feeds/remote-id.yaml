description: Remote ID messages
# streamer/readers/remote_id/messages.py converts each receiver's JSON to the OpenDroneID names here, sets `BasicID` to the
# track's name, and removes the operator's position. A table is read by these rules alone.
has: [BasicID|UASID|SpeedHorizontal|Basic ID|Location/Vector Message]
track:
  from: [BasicID, UASID, Basic ID.id, data.MAC address, MAC address, MAC, Basic ID.MAC]
  missing: [none, unknown]
# `fix_time` comes from the drone's own timestamp.
time: [fix_time, data.timestamp, timestamp, time]
sensor: {from: [data.sensor ID, seen_by, node_id, sensor]}
values:
  lat: {from: [Latitude, Location/Vector Message.latitude], missing: [unknown, undefined], unit: deg}
  lon: {from: [Longitude, Location/Vector Message.longitude], missing: [unknown, undefined], unit: deg}
  altitude:
    from:
      - AltitudeGeo
      - AltitudeBaro
      - Location/Vector Message.geodetic_altitude
      - Location/Vector Message.pressure_altitude
    missing: [-1000, unknown, undefined]
    unit: m
  height: {from: [Height, Location/Vector Message.height_agl], missing: [-1000, unknown, undefined], unit: m}
  speed: {from: [SpeedHorizontal, Location/Vector Message.speed], missing: [255, unknown, undefined], unit: m/s}
  course: {from: [Direction, Location/Vector Message.direction], missing: [unknown, undefined], max: 360, unit: deg}
  vertical_rate:
    from: [SpeedVertical, Location/Vector Message.vert_speed]
    missing: [63, unknown, undefined]
    unit: m/s
