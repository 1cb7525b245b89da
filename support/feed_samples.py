"""Sample ADS-B and Remote ID messages."""

# One aircraft of an aircraft.json file, with the current field names.
ADSB_AIRCRAFT = {
    "hex": "~3c6444",
    "t": "A320",
    "lat": 51.5,
    "lon": -0.5,
    "alt_baro": 10000,
    "alt_geom": 10500,
    "gs": 360,
}
ADSB_AIRCRAFT |= {"track": 270, "baro_rate": -640, "seen_pos": 26.2, "seen": 0.5}


def create_remote_id_message(**fields):
    """Return a flat Remote ID message, with `fields` overriding the defaults."""
    message = {"BasicID": "1581F", "Latitude": 51.5, "Longitude": 0.0, "AltitudeGeo": 80.5, "SpeedHorizontal": 12.25}
    message |= {"SpeedVertical": -2, "Direction": 90, "OperatorLatitude": 48.123, "OperatorLongitude": 11.456}
    return message | {"data": {"timestamp": 1_700_000_000_000, "MAC address": "aa"}} | fields
