description: a readsb trace
has: [trace, icao, timestamp]
each: trace
track: icao
time: {from: timestamp, plus: 0}
values:
  lat: {from: 1, unit: deg}
  lon: {from: 2, unit: deg}
  altitude: {from: 3, missing: ground, unit: ft}
  speed: {from: 4, unit: kn}
  course: {from: 5, unit: deg}
  vertical_rate: {from: 7, unit: ft/min}
  # Some points have details, with the emitter category. B6 is an unmanned aircraft.
  crewed:
    - {value: 0, when: {8.category: B6}}
    - {from: 1, map: {any: 1}}
