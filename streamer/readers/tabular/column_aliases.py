"""The column names that indicate each role, in order of preference. A unit after a colon is implied by the name.

Names with a dot are those of DJI flight records, as PhantomHelp, TXTlogToCSV and dji-log-parser export them. `gspd`,
`galt` and `vspd` are EdgeTX's sensors, and `rxtime` and `rxuxtime` are AIS-catcher's times of reception.
"""

import unicodedata
from collections.abc import Mapping

from streamer.model.schema.motion import FIELDS
from streamer.readers.units import get_base_unit, split_unit

ADDRESS_ALIASES = "icao24 icao hex hex_ident"
TRACK_ALIASES = (
    "track_id track trajectory_id flight_id trip_id trip flight_number "
    f"{ADDRESS_ALIASES} mmsi vessel_id ship_id aircraft_id uav_id drone_id vehicle_id device_id target_id object_id "
    "callsign flight id"
)
TIME_ALIASES = (
    "t time timestamp date_time base_date_time time_utc timestamp_utc date_time_utc utc epoch unix_time ts elapsed "
    "rxuxtime rxtime custom.update_time_local custom.update_time custom.date_time osd.fly_time date seconds:s"
)
DATE_ALIASES = "date day custom.date_local"
STANDARD_UNITS = FIELDS | {"height": "m"}

_HEIGHT_ALIASES = (
    "height agl height_agl altitude_agl alt_agl agl_altitude height_above_ground height_above_takeoff "
    "relative_altitude relative_alt rel_alt altitude_relative alt_rel relative_height osd.height"
)
_FIELD_ALIASES = {
    "lat": "lat latitude osd.latitude gps_latitude",
    "lon": "lon longitude lng long osd.longitude gps_longitude",
    "x": "x east easting pos_x x_pos position_x",
    "y": "y north northing pos_y y_pos position_y",
    "altitude": (
        "altitude alt baro_altitude alt_baro:ft geo_altitude alt_geom:ft altitude_msl alt_msl "
        "altitude_above_sea_level osd.altitude galt"
    ),
    "height": _HEIGHT_ALIASES,
    "speed": "speed ground_speed sog:kn speed_over_ground:kn gs:kn velocity spd gspd osd.h_speed",
    "course": "course cog course_over_ground true_track track_angle track heading hdg direction",
    "vertical_rate": "vert_rate vertical_speed climb_rate rate_of_climb climb baro_rate:fpm geom_rate:fpm vspd",
}


def get_field_aliases(name: str, fields: Mapping[str, str]) -> str:
    """Return the usual column names of field `name`. Without a `height` field, a height column is the altitude."""
    unit = fields.get(name)
    if not unit or name not in _FIELD_ALIASES or STANDARD_UNITS.get(name) != get_base_unit(unit):
        return ""
    if name != "altitude":
        return _FIELD_ALIASES[name]
    fallbacks = "elevation" if get_field_aliases("height", fields) else f"height elevation {_HEIGHT_ALIASES}"
    return f"{_FIELD_ALIASES[name]} {fallbacks}"


def split_column_unit(column: str) -> tuple[str, str | None]:
    """Split `column` into its base name and its unit, which may be in full-width brackets."""
    return split_unit(unicodedata.normalize("NFKC", column))


def select_raw_fields(fields: Mapping[str, str]) -> list[str]:
    """Return the names to advise for columns: for a model of motion its raw fields, since it derives the others."""
    return [name for name in STANDARD_UNITS if name in fields] if FIELDS.keys() <= fields.keys() else list(fields)
