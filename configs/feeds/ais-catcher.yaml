description: AIS-catcher's JSON
# One fully decoded message, or the `msgs` of an HTTP post.
has: [mmsi|msgs, device, nmea|scaled|encodetime]
each: msgs
track: mmsi
time: [rxuxtime, rxtime, t, time, timestamp]
values:
  # Only these message types are a vessel's position. Base stations, aids to navigation and aircraft send others.
  # The codes for "not available" are those of ITU-R M.1371; the long-range type 27 has its own for speed.
  lat: {from: lat, unit: deg, min: -90, max: 90, when: {type: [1, 2, 3, 18, 19, 27]}}
  lon: {from: lon, unit: deg, min: -180, max: 180, when: {type: [1, 2, 3, 18, 19, 27]}}
  speed:
    - {from: speed, unit: kn, max: 102.25, when: {type: [1, 2, 3, 18, 19]}}
    - {from: speed, unit: kn, max: 62, when: {type: 27}}
  course: {from: course, unit: deg, max: 359.95, when: {type: [1, 2, 3, 18, 19, 27]}}
