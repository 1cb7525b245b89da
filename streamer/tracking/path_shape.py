"""The shape of a track's filtered path, in terms that do not depend on its speed.

The path is resampled by radial distance into steps, and the steps are joined into legs: a leg ends where a step leaves
its direction by more than 45 degrees. A transit is one long leg, a survey is antiparallel legs, and an orbit is short,
bent legs in all directions. The arguments named `track` are records with the fields of FILTER_FIELDS and PATH_FIELDS.
"""

import math
from typing import Any, NamedTuple

from streamer.maths.jit import inlined
from streamer.maths.plane import cross, dot, norm, normalize

LEG_COUNT = 5
"""The current leg, at index 0, and the completed ones before it."""
HULL_POINT_COUNT = 12
_HULL_DIRECTIONS = tuple(complex(math.cos(k * math.pi / 6), math.sin(k * math.pi / 6)) for k in range(HULL_POINT_COUNT))
_MIN_STEP_METRES = 10.0
_STEP_NOISE_RATIO = 3.5
_MIN_LEG_COSINE = math.cos(math.radians(45))
_SHORT_WINDOW_SECONDS, _LONG_WINDOW_SECONDS = 6.0, 60.0
_COURSE_SECONDS = 10.0
MAX_TURN_RADIUS = 10_000.0
_NEWEST_LEG_COUNT = 3
_MIN_LANE_METRES, _LONG_LANE_METRES = 20.0, 650.0
_MAX_REVERSAL_COSINE = math.cos(math.radians(140))
_MAX_OLD_LEG_RATIO = 1.5

PATH_FIELDS: list[tuple[Any, ...]] = [
    # Each leg's chord, and the signed area between the chord and the path.
    ("legs", complex, LEG_COUNT),
    ("leg_areas", float, LEG_COUNT),
    # The step in progress starts at the end of the current leg.
    *((name, complex) for name in ("step_start", "path_end", "leg_velocity")),
    *((name, float) for name in ("step_area", "path_seconds", "leg_seconds")),
    # The farthest position so far in each of the directions: vertices of the path's convex hull.
    ("hull", complex, HULL_POINT_COUNT),
    # Exponentially weighted: the velocity over the short window, the others over the long one.
    *((name, complex) for name in ("mean_velocity", "mean_position")),
    *((name, float) for name in ("position_spread", "mean_speed")),
]


class Shape(NamedTuple):
    turn_radius: float
    alignment: float
    straightness: float
    leg_ratio: float
    leg_length: float


@inlined
def initialize_path(track: Any) -> None:
    for index in range(LEG_COUNT):
        track.legs[index], track.leg_areas[index] = 0j, 0.0
    for index in range(HULL_POINT_COUNT):
        track.hull[index] = track.position
    track.mean_velocity, track.mean_position, track.position_spread = 0j, track.position, 0.0
    track.mean_speed = 0.0
    track.step_start = track.path_end = track.position
    track.leg_velocity, track.step_area, track.path_seconds, track.leg_seconds = 0j, 0.0, 0.0, 0.0


@inlined
def extend_path(track: Any, seconds: float, position_noise: float) -> None:
    """Add the filter's position, `seconds` after the previous one. `position_noise` is in metres."""
    position, speed = track.position, norm(track.velocity)
    track.path_seconds += seconds
    track.leg_seconds += seconds
    short_gain = seconds / (min(_SHORT_WINDOW_SECONDS, track.path_seconds) + seconds + 1e-9)
    long_gain = seconds / (min(_LONG_WINDOW_SECONDS, track.path_seconds) + seconds + 1e-9)
    offset = position - track.mean_position
    track.mean_velocity += short_gain * (track.velocity - track.mean_velocity)
    track.mean_position += long_gain * offset
    track.position_spread = (1 - long_gain) * (track.position_spread + long_gain * dot(offset, offset))
    track.mean_speed += long_gain * (speed - track.mean_speed)
    for index in range(HULL_POINT_COUNT):
        if dot(position - track.hull[index], _HULL_DIRECTIONS[index]) > 0:
            track.hull[index] = position

    step = position - track.step_start
    track.step_area += cross(track.path_end - track.step_start, step) / 2
    track.path_end = position
    if norm(step) >= max(_MIN_STEP_METRES, _STEP_NOISE_RATIO * position_noise):
        if dot(step, track.legs[0]) < _MIN_LEG_COSINE * norm(step) * norm(track.legs[0]):
            for index in range(LEG_COUNT - 1, 0, -1):
                track.legs[index], track.leg_areas[index] = track.legs[index - 1], track.leg_areas[index - 1]
            track.legs[0], track.leg_areas[0], track.leg_seconds = 0j, 0.0, seconds
        track.leg_areas[0] += track.step_area + cross(track.legs[0], step) / 2
        track.legs[0] += step
        track.step_start, track.step_area = position, 0.0
    # The first half of a young leg holds the end of the turn, so the window is at most a quarter of the leg.
    gain = seconds / max(min(_COURSE_SECONDS, track.leg_seconds / 4) + seconds, 1e-9)
    track.leg_velocity += gain * (track.velocity - track.leg_velocity)


@inlined
def compute_longest_completed_leg(track: Any) -> float:
    length_squared = 0.0
    for index in range(1, LEG_COUNT):
        length_squared = max(length_squared, dot(track.legs[index], track.legs[index]))
    return math.sqrt(length_squared)


@inlined
def compute_shape(track: Any) -> Shape:
    """Measure the recent legs. An arc with chord L that encloses area A turns through about 12 A / L² radians."""
    total, doubled, length_sum, square_sum = 0j, 0j, 1e-9, 1e-9
    turn, turn_length, max_length = 0.0, 1e-6, 0.0
    for index in range(LEG_COUNT):
        leg = track.legs[index]
        length = norm(leg)
        if index < _NEWEST_LEG_COUNT:
            turn += 12 * track.leg_areas[index] / max(length**2, 1.0)
            turn_length, max_length = turn_length + length, max(max_length, length)
        elif length > _MAX_OLD_LEG_RATIO * max_length:
            # The long leg that led to a pattern must not outweigh the pattern.
            leg, length = leg * (_MAX_OLD_LEG_RATIO * max_length / length), _MAX_OLD_LEG_RATIO * max_length
        # Squaring doubles a leg's angle, so antiparallel legs add up.
        total, doubled = total + leg, doubled + leg * leg
        length_sum, square_sum = length_sum + length, square_sum + length**2
    leg_length, longest_leg = norm(track.legs[0]), compute_longest_completed_leg(track)
    return Shape(
        min(turn_length / max(abs(turn), 1e-12), MAX_TURN_RADIUS),
        norm(doubled) / square_sum,
        norm(total) / length_sum,
        leg_length / longest_leg if longest_leg else 1.0,
        leg_length,
    )


@inlined
def count_reversals(track: Any) -> float:
    """Count the recent legs that run back along one of the three before them.

    After a very long leg it counts half, because one such reversal is more often a return flight than a survey.
    """
    count = 0.0
    for later in range(LEG_COUNT - 1):
        length, weight = norm(track.legs[later]), 0.0
        for earlier in range(later + 1, min(later + 4, LEG_COUNT)):
            earlier_length = norm(track.legs[earlier])
            is_opposed = dot(track.legs[later], track.legs[earlier]) < _MAX_REVERSAL_COSINE * length * earlier_length
            if is_opposed and min(length, earlier_length) > _MIN_LANE_METRES:
                weight = max(weight, 1.0 if earlier_length < _LONG_LANE_METRES else 0.5)
        count += weight
    return count


@inlined
def compute_hull_distance(track: Any, offset: complex) -> float:
    """Return how far the point at `offset` from the track lies beyond all earlier positions, in that direction."""
    direction, reach = normalize(offset), 0.0
    for index in range(HULL_POINT_COUNT):
        reach = max(reach, dot(track.hull[index] - track.position, direction))
    return norm(offset) - reach
