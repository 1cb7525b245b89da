description: OpenSky state vectors
# The historical files, then the names that the REST API documents, then the positions in its lists.
has: [states|lastposupdate|time_position]
each: states
track: [icao24, 0]
time: [time, last_contact, lastcontact, 4]
values:
  lat: {from: [lat, latitude, 6], unit: deg, measured: [lastposupdate, time_position, 3]}
  lon: {from: [lon, longitude, 5], unit: deg, measured: [lastposupdate, time_position, 3]}
  altitude:
    from: [baroaltitude, baro_altitude, 7, geoaltitude, geo_altitude, 13]
    unit: m
    measured: [lastcontact, last_contact, 4]
  speed: {from: [velocity, 9], unit: m/s, measured: [lastcontact, last_contact, 4]}
  course: {from: [heading, true_track, 10], unit: deg, measured: [lastcontact, last_contact, 4]}
  vertical_rate: {from: [vertrate, vertical_rate, 11], unit: m/s, measured: [lastcontact, last_contact, 4]}
  # Category 14 is an unmanned aircraft. The API sends the category only with `extended=1`.
  crewed:
    - {value: 0, when: {category: 14}}
    - {value: 0, when: {17: 14}}
    - {from: [lat, latitude, 6, velocity, 9], map: {any: 1}}
