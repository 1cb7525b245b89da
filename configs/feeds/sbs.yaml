description: SBS (BaseStation) lines
# A line holds only some of these; the engine merges them by address.
track: hex_ident
time: [generated, logged]
values:
  lat: {from: latitude, unit: deg}
  lon: {from: longitude, unit: deg}
  altitude: {from: altitude, unit: ft, unless: {is_on_ground: [-1, 1], altitude: 0}}
  speed: {from: ground_speed, unit: kn}
  course: {from: track, unit: deg}
  vertical_rate: {from: vertical_rate, unit: ft/min}
  # The format has no emitter category, so a drone with a transponder counts as crewed.
  crewed: {from: [latitude, ground_speed], map: {any: 1}}
