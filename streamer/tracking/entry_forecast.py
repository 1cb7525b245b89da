"""The probability that a track crosses a zone's outline within the horizon.

It is a small multilayer perceptron on the track's motion relative to the zone and on its past near the zone.
`benchmarks/entry_forecast.py` trains and tests it, and writes the weights to `configs/entry-forecast.json`.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from streamer.maths.jit import inlined
from streamer.maths.plane import cross, dot, norm, normalize
from streamer.shipped import CONFIGS
from streamer.site.geometry import Intersection
from streamer.tracking.path_shape import compute_hull_distance, compute_longest_completed_leg

FEATURE_COUNT = 26
HIDDEN_COUNT = 16
WEIGHTS_FILE = CONFIGS / "entry-forecast.json"
Weights = NDArray[np.float64]
"""(FEATURE_COUNT + 3, HIDDEN_COUNT): a row for each feature, the hidden biases, the output weights, the output bias."""


class Visits(NamedTuple):
    """A track's past near one zone."""

    turn_back_count: float
    turn_back_distance: float
    """The nearest distance at which it has turned back, in metres; infinite if it has not."""
    seconds_since_inside: float


@cache
def load_weights() -> Weights:
    return np.array(orjson.loads(WEIGHTS_FILE.read_bytes())["weights"], float).reshape(FEATURE_COUNT + 3, HIDDEN_COUNT)


@inlined
def _squash(value: float, scale: float) -> float:
    """Map the real line to (-1, 1), so that no feature leaves the range of the training data by far."""
    return math.copysign(1.0, value) if math.isinf(value) else value / (abs(value) + scale)


@inlined
def compute_features(track: Any, view: Intersection, visits: Visits, horizon: float, noise: float, out: Any) -> None:
    """Write the features of a track that is outside the zone to `out`, (FEATURE_COUNT,)."""
    distance, towards = norm(view.to_boundary) + 1e-6, normalize(view.to_boundary)
    speed, direction = norm(track.velocity), normalize(track.velocity)
    reach, along_acceleration = speed * horizon, dot(track.acceleration, direction)
    hull_distance, leg_length = compute_hull_distance(track, view.to_boundary), norm(track.legs[0])
    # Geometry and present motion.
    out[0] = _squash(horizon, 25)
    out[1] = _squash(distance, 60)
    out[2] = _squash(distance, 8)
    out[3] = _squash(noise, distance)
    out[4] = dot(direction, towards)
    out[5] = _squash(reach * dot(direction, towards), distance)
    out[6] = view.miss_distance / distance
    out[7] = _squash(along_acceleration, 0.5)
    out[8] = _squash(dot(track.acceleration, towards), 0.5)
    out[9] = _squash(track.turn_rate * cross(direction, towards), 0.05)
    out[10] = _squash(abs(track.turn_rate), 0.08)
    out[11] = _squash(norm(track.velocity - track.mean_velocity), 0.2 * speed + 0.1)
    # The past: how far the track usually goes, whether the zone is beyond all its positions, and its visits.
    out[12] = _squash(track.mean_speed * horizon, distance)
    out[13] = _squash(leg_length, distance)
    out[14] = _squash(hull_distance, 20)
    out[15] = _squash(hull_distance, distance)
    out[16] = _squash(compute_hull_distance(track, direction * 1e-3), 20)
    out[17] = _squash(visits.turn_back_count, 1.5)
    out[18] = _squash(visits.turn_back_distance - distance, 15)
    out[19] = 1 - _squash(visits.seconds_since_inside, 120)
    # Where a straight line crosses the outline.
    crossing, course_error = view.first_crossing, 0.05 * distance + 1
    if crossing == math.inf:
        out[20], out[21], out[22] = _squash(view.miss_distance, course_error), -1.0, 0.0
        out[23] = out[24] = out[25] = 0.0
        return
    longest_leg = compute_longest_completed_leg(track)
    # A chord of length c lies c² / 8r deep in a circle; r is taken as 50 m.
    out[20] = -_squash((view.second_crossing - crossing) ** 2 / 400, course_error)
    out[21] = _squash(reach - crossing, 0.15 * reach + 1)
    out[22] = _squash(reach, crossing + 1e-6)
    out[23] = _squash(compute_hull_distance(track, direction * crossing), 10)
    # Past 0.5, its present deceleration stops it short of the crossing.
    out[24] = _squash(2 * max(-along_acceleration, 0.0) * crossing, speed**2 + 0.1)
    out[25] = _squash(leg_length + crossing - longest_leg, 20) if longest_leg else 0.0


@inlined
def predict_entry(weights: Weights, features: Any, hidden: Any) -> float:
    """Return sigmoid(w2 · relu(W1 x + b1) + b2). `hidden`, (HIDDEN_COUNT,), is a workspace."""
    for unit in range(HIDDEN_COUNT):
        hidden[unit] = weights[FEATURE_COUNT, unit]
    for index in range(FEATURE_COUNT):
        feature = features[index]
        for unit in range(HIDDEN_COUNT):
            hidden[unit] += feature * weights[index, unit]
    logit = weights[FEATURE_COUNT + 2, 0]
    for unit in range(HIDDEN_COUNT):
        logit += max(hidden[unit], 0.0) * weights[FEATURE_COUNT + 1, unit]
    return 1 / (1 + math.exp(-logit))
