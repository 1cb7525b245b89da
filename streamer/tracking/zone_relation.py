"""A track's relation to the zones: the most urgent zone, the zone that its leg leads to, and its past visits.

The arguments named `track` are records of `state.TRACK`.
"""

import math
from typing import Any, NamedTuple

from streamer.maths.array_types import Floats, Records
from streamer.maths.jit import inlined
from streamer.maths.plane import dot, norm, normalize
from streamer.maths.wgs84 import Vector3
from streamer.site.geometry import compute_centre_distance, intersect_zone, is_ray_near, project_point
from streamer.tracking.entry_forecast import Visits, Weights, compute_features, predict_entry

NO_ZONE = -1.0
MAX_MISS_DISTANCE = 200.0
_NEAR_METRES = 300.0
"""This near to one zone, a leg that leads to another counts only if it arrives within two horizons.

Otherwise a model would combine the nearness of the one with the aim at the other, and take a fly-by for an intrusion.
"""
MAX_AIM_DISTANCE = 10_000.0
MAX_ARRIVAL_SECONDS = 1000.0
MAX_OVERSHOOT = 1000.0
_URGENT_PROBABILITY = 0.1
"""A zone with at least this entry probability is more urgent than a nearer one with less."""
_SPEED_MARGIN = 8.0
"""m/s. Entry is forecast within the distance that the track covers in the horizon, at its speed plus this."""
_HEIGHT_DEVIATION, _CLIMB_DEVIATION = 2.0, 0.3
_MIN_RETREAT_METRES = 15.0
_TURN_BACK_SECONDS = 300.0

ZONE_FIELDS: list[tuple[Any, ...]] = [
    # The most urgent zone. The distance is negative inside.
    *((name, float) for name in ("zone_index", "zone_distance", "entry_probability", "entry_seconds", "closing_speed")),
    # The past near the nearest zone. `extreme_distance` is the least while closing, and the greatest while opening.
    *((name, float) for name in ("visited_index", "turn_back_count", "turn_back_distance", "inside_t")),
    *((name, float) for name in ("extreme_distance", "is_closing")),
]


class Aim(NamedTuple):
    """Of the zone that the mean course of the current leg misses by the least."""

    miss_distance: float
    miss_angle: float
    arrival_seconds: float


@inlined
def clear_visits(track: Any, zone_index: float, distance: float) -> None:
    track.visited_index, track.extreme_distance, track.is_closing = zone_index, distance, 0.0
    track.turn_back_count, track.turn_back_distance, track.inside_t = 0.0, math.inf, -math.inf


@inlined
def _record_visit(track: Any, zone_index: int, distance: float, seconds: float, noise: float) -> None:
    """Count a turn-back at each minimum of the horizontal `distance` that lies outside the zone."""
    if zone_index != track.visited_index:
        clear_visits(track, zone_index, distance)
    track.turn_back_count *= _TURN_BACK_SECONDS / (_TURN_BACK_SECONDS + seconds)
    if distance <= 0:
        track.inside_t = track.fix_t
    change = (distance - track.extreme_distance) * (1 if track.is_closing else -1)
    if change < 0:
        track.extreme_distance = distance
    elif change > max(_MIN_RETREAT_METRES, 4 * noise):
        if track.is_closing and track.extreme_distance > 0:
            track.turn_back_count += 1
            track.turn_back_distance = min(track.turn_back_distance, track.extreme_distance)
        track.extreme_distance, track.is_closing = distance, 1 - track.is_closing


@inlined
def _compute_vertical_gap(track: Any, zone: Any, seconds: float) -> float:
    """Return the metres by which the track will be above (positive) or below (negative) the zone after `seconds`.

    It is 0 unless every known height says so: an unknown height excludes nothing.
    """
    climb = track.climb_rate * seconds if seconds else 0.0
    above_ground = track.altitude - zone.ground_elevation
    lowest = highest = above_ground if math.isnan(track.height) else track.height
    if not math.isnan(above_ground):
        lowest, highest = min(lowest, above_ground), max(highest, above_ground)
    if lowest + climb > zone.ceiling:
        return float(lowest + climb - zone.ceiling)
    if track.altitude + climb > zone.max_altitude:
        return float(track.altitude + climb - zone.max_altitude)
    return float(highest + climb - zone.floor) if highest + climb < zone.floor else 0.0


@inlined
def _compute_min_vertical_gap(track: Any, zone: Any, start: float, stop: float) -> float:
    """Return the least absolute vertical gap between two times, in seconds from now."""
    first, last = _compute_vertical_gap(track, zone, start), _compute_vertical_gap(track, zone, stop)
    return min(abs(first), abs(last)) if first * last > 0 else 0.0


@inlined
def _compute_entry_seconds(track: Any, zone: Any, start: float, stop: float) -> float:
    """Return when a track that is within the outline from `start` to `stop` is first within the heights, or NaN."""
    if start == math.inf:
        return math.nan
    gap = _compute_vertical_gap(track, zone, start)
    delay = -gap / track.climb_rate if gap else 0.0
    return start + delay if 0 <= delay <= min(stop - start, MAX_ARRIVAL_SECONDS) else math.nan


@inlined
def _put_first(order: int, first_index: int) -> int:
    """Return the index at position `order` of the sequence in which `first_index` is swapped with 0."""
    return first_index if order == 0 else 0 if order == first_index else order


@inlined
def relate_to_zones(
    track: Any,
    zones: Records,
    edges: Floats,
    point: Vector3,
    seconds: float,
    weights: Weights,
    features: Any,
    hidden: Any,
) -> None:
    """Set the track's most urgent zone: one that it is in, else the likeliest to be entered, else the nearest."""
    speed, direction = norm(track.velocity), normalize(track.velocity)
    is_moving = speed**2 > 2 * track.velocity_variance
    reach_speed = max(speed, track.mean_speed) + _SPEED_MARGIN
    # The zone with the nearest bounding circle goes first, so that its distance prunes most others.
    first_index, min_bound = 0, math.inf
    for index in range(len(zones)):
        bound = compute_centre_distance(zones[index], point) - zones[index].radius
        if bound < min_bound:
            first_index, min_bound = index, bound
    max_urgency, nearest_index, nearest_distance, min_distance = -math.inf, 0, math.inf, math.inf
    for order in range(len(zones)):
        index = _put_first(order, first_index)
        zone = zones[index]
        reach = reach_speed * zone.horizon
        bound = compute_centre_distance(zone, point) - zone.radius
        if bound > max(min_distance, reach):
            continue
        local = project_point(zone, point)
        if bound > min_distance and not (is_moving and is_ray_near(zone, local, direction, 0.0)):
            continue
        view = intersect_zone(zone, edges, local, direction)
        outline_distance = -norm(view.to_boundary) if view.inside else norm(view.to_boundary)
        gap = _compute_vertical_gap(track, zone, 0.0)
        distance = math.sqrt(max(outline_distance, 0.0) ** 2 + gap**2) if gap else outline_distance
        # Only the nearest zone and those ahead can be the most urgent, which spares most forecasts.
        if distance > min_distance and not (is_moving and view.miss_distance == 0):
            continue
        min_distance = min(min_distance, max(distance, 0.0))
        if outline_distance < nearest_distance:
            nearest_index, nearest_distance = index, outline_distance

        first, second = (
            (view.first_crossing / speed, view.second_crossing / speed) if is_moving else (math.inf, math.inf)
        )
        start, stop = (0.0, first) if view.inside else (first, second)
        probability = 1.0 if view.inside else 0.0
        if not view.inside and outline_distance < reach:
            visits = Visits(0.0, math.inf, math.inf)
            if index == track.visited_index:
                visits = Visits(track.turn_back_count, track.turn_back_distance, track.fix_t - track.inside_t)
            compute_features(track, view, visits, zone.horizon, track.position_noise, features)
            probability = predict_entry(weights, features, hidden)
        forecast_gap = _compute_min_vertical_gap(track, zone, min(start, zone.horizon), zone.horizon)
        if forecast_gap:
            probability *= (
                math.erfc(forecast_gap / (_HEIGHT_DEVIATION + _CLIMB_DEVIATION * zone.horizon) / math.sqrt(2)) / 2
            )

        urgency = 2 - distance if distance <= 0 else probability if probability >= _URGENT_PROBABILITY else -distance
        if urgency > max_urgency:
            max_urgency, track.zone_index, track.zone_distance = urgency, index, distance
            track.entry_probability = 1.0 if distance <= 0 else probability
            track.entry_seconds = _compute_entry_seconds(track, zone, start, stop)
            track.closing_speed = dot(track.velocity, normalize(view.to_boundary)) * (-1 if view.inside else 1)
    _record_visit(track, nearest_index, nearest_distance, seconds, track.position_noise)


@inlined
def compute_aim(track: Any, zones: Records, edges: Floats, point: Vector3) -> Aim:
    if track.zone_distance <= 0:
        return Aim(0.0, 0.0, 0.0)
    speed, direction = norm(track.leg_velocity) + 1e-9, normalize(track.leg_velocity)
    miss_distance, distance = MAX_MISS_DISTANCE, math.inf
    for order in range(len(zones)):
        zone = zones[_put_first(order, int(track.zone_index))]
        bound = compute_centre_distance(zone, point) - zone.radius
        if bound > MAX_AIM_DISTANCE or (miss_distance == 0 and bound > distance):
            continue
        if track.zone_distance < _NEAR_METRES and bound > track.zone_distance + 2 * zone.horizon * speed:
            continue
        local = project_point(zone, point)
        if not is_ray_near(zone, local, direction, miss_distance):
            continue
        view = intersect_zone(zone, edges, local, direction)
        start = 0.0 if view.inside else view.first_crossing if view.miss_distance == 0 else norm(view.to_boundary)
        stop = view.first_crossing if view.inside else view.second_crossing if view.miss_distance == 0 else start
        # The climb rate is not extended past the horizon, where its noise would decide.
        if _compute_min_vertical_gap(track, zone, 0.0, min(stop / speed, zone.horizon)) > _HEIGHT_DEVIATION:
            continue
        if view.miss_distance < miss_distance or (view.miss_distance == miss_distance and start < distance):
            miss_distance, distance = view.miss_distance, start
    if distance == math.inf:
        return Aim(MAX_MISS_DISTANCE, 90.0, MAX_ARRIVAL_SECONDS)
    angle = math.degrees(math.asin(min(miss_distance / distance, 1.0))) if miss_distance else 0.0
    return Aim(miss_distance, angle, min(distance / speed, MAX_ARRIVAL_SECONDS))


@inlined
def compute_overshoot(track: Any) -> float:
    """Return the metres by which the track is nearer to the zone than it was at any earlier turn-back."""
    if track.zone_index != track.visited_index:
        return MAX_OVERSHOOT
    return float(max(min(track.turn_back_distance - track.zone_distance, MAX_OVERSHOOT), -MAX_OVERSHOOT))
