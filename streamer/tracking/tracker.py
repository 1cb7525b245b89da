"""The tracker: readings in; tracked quantities for the model's inputs, and locations for its messages, out."""

import math
from collections.abc import Mapping
from typing import Any, get_args

import numpy as np

from streamer.maths.array_types import Floats, Ints, Records
from streamer.maths.jit import compiled, inlined
from streamer.maths.plane import norm
from streamer.maths.wgs84 import Vector3, convert_to_ecef, convert_to_geodetic
from streamer.model.schema.motion import MotionSpec
from streamer.model.schema.tracked_quantities import PathQuantity, TrackedQuantity, ZoneQuantity
from streamer.site.geometry import build_geometry, build_local_geometry, compute_tangent_plane
from streamer.site.zones import Site, Zone
from streamer.tracking import locations as columns
from streamer.tracking.entry_forecast import FEATURE_COUNT, HIDDEN_COUNT, load_weights
from streamer.tracking.imm import INITIAL_VELOCITY_VARIANCE
from streamer.tracking.measurements import Measurement, apply_heights, apply_measurement, get_coordinates
from streamer.tracking.path_shape import compute_shape, count_reversals
from streamer.tracking.sensor_noise import SENSOR
from streamer.tracking.state import DEAD_RECKONING, GEODETIC, LOCAL, NO_FRAME, TRACK
from streamer.tracking.zone_relation import (
    MAX_ARRIVAL_SECONDS,
    NO_ZONE,
    compute_aim,
    compute_overshoot,
    relate_to_zones,
)

DEFAULT_ZONE_RADIUS = 100.0
"""Metres. Without a site file, the point that `motion.site` gives stands for a circular zone of this radius."""

_FIELDS = "lat", "lon", "x", "y", "range", "azimuth", "speed", "course", "height", "altitude"
_LAT, _LON, _X, _Y, _RANGE, _AZIMUTH, _SPEED, _COURSE, _HEIGHT, _ALTITUDE = range(len(_FIELDS))
_PATH_QUANTITY_COUNT = len(get_args(PathQuantity))
_QUANTITY_COUNT = len(get_args(TrackedQuantity))
_ABSENT = -1

_SETTINGS = np.dtype(
    [
        # Columns in a row of readings, or _ABSENT.
        ("fields", np.intp, len(_FIELDS)),
        ("quantities", np.intp, _QUANTITY_COUNT),
        # The tangent plane in which `x` and `y` lie, where the zones are geodetic, and the site's x + 1j * y.
        *((name, float, 3) for name in ("origin", "east", "north")),
        ("site_offset", complex),
        *((name, float) for name in ("zone_frame", "max_gap", "max_speed", "publishes_zone", "fills_inputs")),
    ]
)


class Tracker:
    """It holds no track: the caller passes arrays of track and sensor states, with a row for each."""

    def __init__(self, spec: MotionSpec, field_columns: Mapping[str, int], site: Site | None) -> None:
        self.zone_names = [zone.name for zone in site.zones] if site else []
        self.weights = load_weights()
        self._settings = settings = np.zeros(1, _SETTINGS)
        settings["fields"] = [field_columns.get(name, _ABSENT) for name in _FIELDS]
        quantity_columns = {quantity: field_columns[name] for name, quantity in spec.tracked.items()}
        settings["quantities"] = [quantity_columns.get(name, _ABSENT) for name in get_args(TrackedQuantity)]
        settings["site_offset"], settings["publishes_zone"] = complex(spec.site.x, spec.site.y), site is not None
        settings["max_gap"], settings["max_speed"] = spec.gap, spec.max_speed
        settings["fills_inputs"] = bool(spec.tracked)
        uses_zones = not quantity_columns.keys().isdisjoint(get_args(ZoneQuantity))
        if site is None and spec.site.lat is not None and spec.site.lon is not None:
            site = Site((Zone("", spec.site.lat, spec.site.lon, DEFAULT_ZONE_RADIUS),), spec.site.lat, spec.site.lon)
        if site:
            settings["origin"], settings["east"], settings["north"] = compute_tangent_plane(site.lat, site.lon)
        settings["zone_frame"] = GEODETIC if site else LOCAL if uses_zones else NO_FRAME
        self.needs_site = uses_zones and site is None
        self._geometry = build_geometry(site.zones) if site else build_local_geometry(DEFAULT_ZONE_RADIUS)
        self.site_digest = self._geometry.compute_digest()

    def update(
        self,
        states: tuple[Floats, Floats],
        indices: tuple[Ints, Ints],
        t: Floats,
        values: Floats,
        ages: Floats,
        out: Floats,
        entry_features: Floats | None = None,
    ) -> None:
        """Apply each row in order, and fill in the tracked quantities that its `values` do not give.

        Args:
            states: The states of the tracks and of their sensors, which are changed in place.
            indices: Each row's track and sensor in those.
            out: (row_count, COLUMN_COUNT). It receives the values of `Locations`.
            entry_features: (row_count, FEATURE_COUNT). It receives the inputs of each row's last entry forecast.
        """
        features = np.empty((1, FEATURE_COUNT)) if entry_features is None else entry_features
        _update(*states, *indices, t, values, ages, self._settings, *self._geometry, self.weights, features, out)

    def get_locations(self, track_states: Floats, track_indices: Ints) -> Floats:
        out = np.empty((len(track_indices), columns.COLUMN_COUNT))
        _write_locations(track_states, track_indices, self._settings, self._geometry.zones, out)
        return out


@compiled
def _update(
    track_states: Floats,
    sensor_states: Floats,
    track_indices: Ints,
    sensor_indices: Ints,
    t: Floats,
    values: Floats,
    ages: Floats,
    settings_array: Records,
    zones: Records,
    edges: Floats,
    weights: Floats,
    features: Floats,
    out: Floats,
) -> None:
    tracks, sensors = track_states.reshape(-1).view(TRACK), sensor_states.reshape(-1).view(SENSOR)
    settings, hidden = settings_array[0], np.empty(HIDDEN_COUNT)
    for row in range(len(t)):
        track = tracks[track_indices[row]]
        height, altitude = _get_field(values, row, settings, _HEIGHT), _get_field(values, row, settings, _ALTITUDE)
        measurement = _read_measurement(values, ages, row, t[row], settings)
        if measurement.frame != NO_FRAME or not math.isnan(height) or not math.isnan(altitude):
            apply_heights(track, t[row], height, altitude)
        seconds = max(min(measurement.t - track.fix_t, settings.max_gap), 0.0)
        if measurement.frame != NO_FRAME and apply_measurement(
            track, sensors[sensor_indices[row]], measurement, settings.max_gap
        ):
            age = t[row] - measurement.t
            if settings.fills_inputs:
                for index, value in enumerate(_compute_path_quantities(track)):
                    _set_quantity(values, ages, row, settings.quantities[index], value, age)
            if track.frame == settings.zone_frame and measurement.frame != DEAD_RECKONING:
                point, row_features = _get_point(track, settings), features[min(row, len(features) - 1)]
                relate_to_zones(track, zones, edges, point, seconds, weights, row_features, hidden)
                if settings.fills_inputs:
                    for index, value in enumerate(_compute_zone_quantities(track, zones, edges, point)):
                        _set_quantity(values, ages, row, settings.quantities[_PATH_QUANTITY_COUNT + index], value, age)
        _write_location(track, settings, zones, out, row)


@compiled
def _write_locations(track_states: Floats, track_indices: Ints, settings: Records, zones: Records, out: Floats) -> None:
    tracks = track_states.reshape(-1).view(TRACK)
    for row, index in enumerate(track_indices):
        _write_location(tracks[index], settings[0], zones, out, row)


@inlined
def _get_field(values: Floats, row: int, settings: Any, field: int) -> float:
    """Return a field's number, or NaN if it is absent, a state's name, or beyond any real position."""
    value = values[row, settings.fields[field]] if settings.fields[field] != _ABSENT else math.nan
    return float(value) if abs(value) < 1e8 else math.nan


@inlined
def _convert_polar(length: float, bearing: float) -> complex:
    return complex(length * math.sin(math.radians(bearing)), length * math.cos(math.radians(bearing)))


@inlined
def _read_measurement(values: Floats, ages: Floats, row: int, t: float, settings: Any) -> Measurement:
    """Take the position from `lat` and `lon`, else `x` and `y`, else `range` and `azimuth`."""
    speed, course = _get_field(values, row, settings, _SPEED), _get_field(values, row, settings, _COURSE)
    velocity = complex(math.nan, 0)
    if 0 <= speed <= settings.max_speed and abs(course) <= 720:
        velocity = _convert_polar(speed, course)
    frame, field = GEODETIC, _LAT
    coordinates = complex(_get_field(values, row, settings, _LON), _get_field(values, row, settings, _LAT))
    # Receivers send 0, 0 while they have no position.
    if math.isnan(coordinates.real + coordinates.imag) or coordinates == 0:
        frame, field = LOCAL, _X
        coordinates = complex(_get_field(values, row, settings, _X), _get_field(values, row, settings, _Y))
    if math.isnan(coordinates.real + coordinates.imag):
        distance, azimuth = _get_field(values, row, settings, _RANGE), _get_field(values, row, settings, _AZIMUTH)
        field, coordinates = _RANGE, _convert_polar(distance, azimuth) + settings.site_offset
    if math.isnan(coordinates.real + coordinates.imag):
        if math.isnan(velocity.real):
            return Measurement(NO_FRAME, t, 0j, velocity)
        frame, field, coordinates = DEAD_RECKONING, _SPEED, 0j
    if frame == LOCAL and settings.zone_frame == GEODETIC:
        offset = coordinates - settings.site_offset
        lat, lon = convert_to_geodetic(
            settings.origin[0] + offset.real * settings.east[0] + offset.imag * settings.north[0],
            settings.origin[1] + offset.real * settings.east[1] + offset.imag * settings.north[1],
            settings.origin[2] + offset.real * settings.east[2] + offset.imag * settings.north[2],
        )
        frame, coordinates = GEODETIC, complex(lon, lat)
    return Measurement(frame, t - ages[row, settings.fields[field]], coordinates, velocity)


@inlined
def _get_point(track: Any, settings: Any) -> Vector3:
    coordinates = get_coordinates(track)
    if track.frame == GEODETIC:
        return convert_to_ecef(coordinates.imag, coordinates.real)
    return coordinates.real - settings.site_offset.real, coordinates.imag - settings.site_offset.imag, 0.0


@inlined
def _compute_path_quantities(track: Any) -> tuple[float, ...]:
    """Return the values in the order of PathQuantity."""
    shape = compute_shape(track)
    return (
        0.0 if track.frame == DEAD_RECKONING else 1.0,
        track.path_seconds,
        track.position_noise,
        norm(track.velocity),
        abs(math.degrees(track.turn_rate)),
        norm(track.mean_velocity),
        math.sqrt(track.position_spread),
        shape.turn_radius,
        shape.alignment,
        shape.straightness,
        count_reversals(track),
        shape.leg_ratio,
        shape.leg_length,
    )


@inlined
def _compute_zone_quantities(track: Any, zones: Records, edges: Floats, point: Vector3) -> tuple[float, ...]:
    """Return the values in the order of ZoneQuantity."""
    aim = compute_aim(track, zones, edges, point)
    return (
        1.0,
        track.zone_distance,
        track.closing_speed,
        track.entry_probability,
        track.entry_seconds if track.entry_seconds < MAX_ARRIVAL_SECONDS else MAX_ARRIVAL_SECONDS,
        aim.miss_distance,
        aim.miss_angle,
        aim.arrival_seconds,
        track.turn_back_count,
        compute_overshoot(track),
    )


@inlined
def _set_quantity(values: Floats, ages: Floats, row: int, column: int, value: float, age: float) -> None:
    if column != _ABSENT and math.isnan(values[row, column]):
        values[row, column], ages[row, column] = value, age


@inlined
def _round(value: float, steps_per_unit: float) -> float:
    return float(np.rint(value * steps_per_unit)) / steps_per_unit + 0.0


@inlined
def _write_location(track: Any, settings: Any, zones: Records, out: Floats, row: int) -> None:
    for column in range(columns.COLUMN_COUNT):
        out[row, column] = math.nan
    if track.frame < LOCAL:
        return
    coordinates, height = get_coordinates(track), track.height
    if track.frame == GEODETIC:
        out[row, columns.LAT], out[row, columns.LON] = _round(coordinates.imag, 1e7), _round(coordinates.real, 1e7)
    else:
        out[row, columns.X], out[row, columns.Y] = _round(coordinates.real, 100), _round(coordinates.imag, 100)
    if track.velocity_variance < INITIAL_VELOCITY_VARIANCE / 4:
        course = _round(math.degrees(math.atan2(track.velocity.real, track.velocity.imag)), 10)
        out[row, columns.SPEED] = _round(norm(track.velocity), 100)
        out[row, columns.COURSE] = _round(course + 360, 10) if course < 0 else course
    if settings.publishes_zone and track.zone_index != NO_ZONE:
        if math.isnan(height):
            height = track.altitude - zones[int(track.zone_index)].ground_elevation
        out[row, columns.ZONE_INDEX] = track.zone_index
        # A distance of 0 means inside, so rounding must not reach it.
        out[row, columns.DISTANCE] = max(_round(track.zone_distance, 10), 0.1) if track.zone_distance > 0 else 0.0
        out[row, columns.ENTRY_PROBABILITY] = _round(track.entry_probability, 1e4)
        out[row, columns.TIME_TO_ENTRY] = _round(track.entry_seconds, 10)
    out[row, columns.HEIGHT], out[row, columns.FIX_T] = _round(height, 100), track.filter_t
