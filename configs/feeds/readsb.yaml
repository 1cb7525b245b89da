description: aircraft.json of readsb, dump1090 or an aggregator
# Also an aircraft by itself, as readsb's JSON port and the first dump1090s' data.json give it.
has: [aircraft|ac|hex, now|ctime|validposition]
each: [aircraft, ac]
track: [hex, icao]
time: [now, ctime]
values:
  # `seen_pos` is the position's age, and `seen` that of the last message of any kind.
  lat:
    - {from: lat, unit: deg, age: [seen_pos, seen]}
    - {from: lastPosition.lat, unit: deg, age: [lastPosition.seen_pos, lastPosition.age]}
  lon:
    - {from: lon, unit: deg, age: [seen_pos, seen]}
    - {from: lastPosition.lon, unit: deg, age: [lastPosition.seen_pos, lastPosition.age]}
  # `altitude`, `speed` and `vert_rate` are the names of older versions.
  altitude: {from: [alt_baro, altitude, alt_geom], missing: ground, unit: ft, age: seen, unless: {alt_baro: ground}}
  speed: {from: [gs, speed], unit: kn, age: seen, unless: {validtrack: 0}}
  course: {from: track, unit: deg, age: seen, unless: {validtrack: 0}}
  vertical_rate: {from: [baro_rate, vert_rate, geom_rate], unit: ft/min, age: seen}
  # Emitter category B6 is an unmanned aircraft. Many crewed ones send no category.
  crewed:
    - {value: 0, when: {category: B6}}
    - {from: [lat, lastPosition.lat, gs, speed], missing: 0, map: {any: 1}, age: seen}
