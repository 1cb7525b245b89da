"""Builds the candidate features for `fit`, on time scales derived from the data, and computes them along tracks."""

from collections.abc import Iterable
from itertools import product
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from streamer.engine.motion_features import MotionFeatures
from streamer.engine.velocity_filter import MAX_STEP_SECONDS
from streamer.learning.column_roles import Columns
from streamer.learning.fitting.dataset import Examples, get_presence_mask, mask_values
from streamer.maths.array_types import Bools, Floats, Ints
from streamer.model.schema.model import AgeingSpec
from streamer.model.schema.motion import FIELDS, FeatureSpec, MotionSpec, SiteSpec, TimeFraction
from streamer.tracking.locations import COLUMN_COUNT
from streamer.tracking.sensor_noise import create_sensor_state
from streamer.tracking.state import create_track_state
from streamer.tracking.tracker import Tracker

_BATCH_ROWS = 4096
_STATISTICS = ("mean", "spread")
_EXTREMES = (*_STATISTICS, "peak", "low")
_PATH_SIZES = ("extent", "width", "offset")
"""These grow with a track until it fills their window, so a window that the tracks do not fill measures their age."""
_RELATIVE_SCALE_FACTOR = 4
"""A `relative` value's peak stands for the vehicle's top speed, so it decays this much slower than other features."""
_CONVERGENCE_WINDOWS = 2.5
"""After this many decay times, a window has 92% of its final weight."""


def round_significant(value: float, digits: int = 3) -> float:
    """Round `value` to `digits` significant digits."""
    return float(f"{value:.{digits}g}")


def estimate_ageing(examples: Examples, names: Iterable[str]) -> AgeingSpec:
    """Estimate the ageing of fields `names`: `fresh` is half the median interval, `stale` 6 times the 90% quantile."""
    median_interval = long_interval = 0.0
    for name in names:
        if len(intervals := _compute_intervals(examples, get_presence_mask(examples.values[name]))):
            median_interval, long_interval = np.maximum(
                (median_interval, long_interval), np.quantile(intervals, (0.5, 0.9))
            )
    return AgeingSpec(
        fresh=round_significant(max(median_interval / 2, 1.5), 2),
        stale=round_significant(max(6 * long_interval, 10), 2),
    )


def _compute_intervals(examples: Examples, rows: Bools) -> Floats:
    assert examples.t is not None
    intervals = np.diff(examples.t[rows])
    return intervals.compress((np.diff(examples.track[rows]) == 0) & (intervals > 0))


def compute_median_episode_seconds(examples: Examples) -> float:
    """Return the median, over labelled readings, of the duration of the reading's episode in seconds."""
    assert examples.t is not None
    t, episode = examples.t[examples.truth >= 0], examples.compute_episode_indices()
    return float(np.median(t[np.searchsorted(episode, episode, "right") - 1] - t[np.searchsorted(episode, episode)]))


def compute_min_track_seconds(examples: Examples) -> float:
    """Return the minimum over the states of the median, over a state's readings, of their track's duration."""
    assert examples.t is not None
    t, track, truth = examples.t, examples.track, examples.truth
    durations = t[np.searchsorted(track, track, "right") - 1] - t[np.searchsorted(track, track)]
    return min(float(np.median(durations[truth == state])) for state in np.unique(truth[truth >= 0]))


def has_converged(feature: FeatureSpec, track_seconds: float) -> bool:
    """Return whether a track of `track_seconds` fills the window of `feature`, so that a longer one gives the same."""
    return _CONVERGENCE_WINDOWS * (feature.over or 0) <= track_seconds


def build_candidate_motion(examples: Examples, site: SiteSpec | None, min_speed: float = 0) -> MotionSpec | None:
    """Build every feature that the fields allow, over three time scales.

    None is over the whole track: it would depend on the track's length, and on a long track leave any fitted range.
    """
    available_fields = {
        name for name in FIELDS if name in examples.values and get_presence_mask(examples.values[name]).any()
    }
    if examples.t is None or not available_fields:
        return None
    has_position = {"lat", "lon"} <= available_fields or {"x", "y"} <= available_fields
    has_speed, has_course = has_position or "speed" in available_fields, has_position or "course" in available_fields
    has_vertical = bool({"altitude", "vertical_rate"} & available_fields)
    scalar_quantities = {
        "speed": (has_speed, (*_EXTREMES, "relative")),
        "fix_speed": (has_position and "speed" in available_fields, (*_EXTREMES, "relative")),
        "acceleration": (has_speed, _STATISTICS),
        "altitude": ("altitude" in available_fields, _EXTREMES),
        "vertical_rate": (has_vertical, _STATISTICS),
        "vertical_speed": (has_vertical, _STATISTICS),
        "turn_rate": (has_course, _STATISTICS),
        **dict.fromkeys(("range", "closing_speed", "aspect"), (has_position and site is not None, _STATISTICS)),
    }
    shape_quantities = ["circling"] * has_course + ["straightness", "alignment"] * (has_speed and has_course)
    shape_quantities += _PATH_SIZES * has_position

    ageing, episode_seconds = estimate_ageing(examples, available_fields), compute_median_episode_seconds(examples)
    # `fresh` is half the median interval. The fractions of time need steps that survive one dropped reading.
    has_fractions = has_position and 4 * ageing.fresh <= MAX_STEP_SECONDS
    shape_quantities += get_args(TimeFraction) * has_fractions
    height = examples.values.get("height")
    min_scale = max(4 * ageing.fresh, episode_seconds / 250)
    scales = [
        round_significant(scale, 2) for scale in np.geomspace(min_scale, max(episode_seconds / 12, 16 * min_scale), 3)
    ]
    features = {}
    for quantity, (is_available, statistics) in scalar_quantities.items():
        if is_available:
            features[quantity] = FeatureSpec.model_validate({"of": quantity})
            for statistic in statistics:
                for window in [_RELATIVE_SCALE_FACTOR * scales[-1]] if statistic == "relative" else scales:
                    features[_format_feature_name(f"{quantity}_{statistic}", window)] = FeatureSpec.model_validate(
                        {"of": quantity, "take": statistic, "over": window}
                    )
    min_track_seconds = compute_min_track_seconds(examples)
    for quantity, window in product(shape_quantities, scales):
        feature = FeatureSpec.model_validate({"of": quantity, "over": window})
        if quantity not in _PATH_SIZES or has_converged(feature, min_track_seconds):
            features[_format_feature_name(quantity, window)] = feature
    reserved_names = {name.casefold() for name in (examples.label, *examples.values) if name not in available_fields}
    if min_speed:
        # Readings fill an input that has the name of a field, at any speed.
        reserved_names |= FIELDS.keys()
    if not (features := {name: feature for name, feature in features.items() if name not in reserved_names}):
        return None
    motion = MotionSpec(
        features=features,
        site=site or SiteSpec(),
        smooth=round_significant(max(2, min_scale / 6), 2),
        gap=ageing.stale,
        use_height=has_fractions and height is not None and height.dtype.kind == "f",
    )
    return _estimate_outlier_limits(motion, examples).model_copy(update={"min_speed": min_speed})


def _format_feature_name(prefix: str, window: float) -> str:
    return f"{prefix}_{window:g}s".replace(".", "_")


def _estimate_outlier_limits(motion: MotionSpec, examples: Examples) -> MotionSpec:
    """Return `motion` with each outlier limit at 3 times the 99% quantile of its quantity, or at a fixed minimum."""
    sources = {"max_speed": "speed", "max_vertical_speed": "vertical_speed", "max_acceleration": "acceleration"}
    probes = {quantity: FeatureSpec.model_validate({"of": quantity}) for quantity in (*sources.values(), "fix_speed")}
    rows = np.arange(min(len(examples), 200_000))
    columns = _compute_motion_features(
        motion.model_copy(update={"features": probes}), examples.select_rows(rows), rows, 0
    )
    columns["speed"] = np.fmax(columns["speed"], columns["fix_speed"])
    limits = {}
    for (limit, quantity), min_limit in zip(sources.items(), (25, 15, 5), strict=True):
        if len(values := columns[quantity][get_presence_mask(columns[quantity])]):
            limits[limit] = round_significant(max(3 * np.quantile(values, 0.99), min_limit), 2)
    return motion.model_copy(update=limits)


def compute_input_columns(examples: Examples, motion: MotionSpec | None, rows: Ints) -> Columns:
    """Compute every candidate input at the sorted `rows`. A value is forward-filled until it loses half its weight."""
    if examples.t is None:
        return {name: column[rows] for name, column in examples.values.items()}
    columns = _compute_motion_features(motion, examples, rows, motion.gap / 2) if motion else {}
    if motion and motion.tracked:
        columns |= _compute_tracked(motion, examples, rows)
    for name, column in examples.values.items():
        if name not in FIELDS:
            columns[name] = _fill_forward(column, examples, rows, estimate_ageing(examples, [name]).stale / 2)
    return columns


def _fill_forward(column: NDArray[Any], examples: Examples, rows: Ints, max_age: float) -> NDArray[Any]:
    """Return the newest value of each row's track, if it is younger than `max_age` seconds."""
    assert examples.t is not None
    newest = np.maximum.accumulate(np.where(get_presence_mask(column), np.arange(len(column)), 0))[rows]
    is_valid = (examples.t[rows] - examples.t[newest] < max_age) & (examples.track[rows] == examples.track[newest])
    return mask_values(column[newest], ~is_valid)


def _compute_tracked(spec: MotionSpec, examples: Examples, rows: Ints) -> Columns:
    """Run the engine's tracker for the inputs in `spec.tracked`, which a starting model may have."""
    assert examples.t is not None
    fields = [name for name, column in examples.values.items() if column.dtype.kind == "f"]
    indices = {name: index for index, name in enumerate(dict.fromkeys([*fields, *spec.tracked]))}
    missing = np.full(len(examples), np.nan)
    values = np.column_stack([examples.values[name] if name in fields else missing for name in indices])
    ages = np.fmax(np.column_stack([examples.ages.get(name, missing) for name in indices]), 0)
    track = np.unique(examples.track, return_inverse=True)[1]
    sensor = track
    if examples.sensor is not None:
        sensor_names, sensor_codes = np.unique(examples.sensor.astype(str), return_inverse=True)
        sensor = np.unique(track * len(sensor_names) + sensor_codes, return_inverse=True)[1]
    states = np.tile(create_track_state(), (track.max() + 1, 1)), np.tile(create_sensor_state(), (sensor.max() + 1, 1))
    locations = np.empty((len(examples), COLUMN_COUNT))
    Tracker(spec, indices, None).update(states, (track, sensor), examples.t, values, ages, locations)
    return {name: _fill_forward(values[:, indices[name]], examples, rows, spec.gap / 2) for name in spec.tracked}


def _compute_motion_features(spec: MotionSpec, examples: Examples, rows: Ints, max_age: float) -> Columns:
    assert examples.t is not None
    feature_count, fields = len(spec.features), spec.get_field_units()
    motion = MotionFeatures(spec, range(len(fields) + feature_count))
    features = np.empty((len(rows), feature_count))
    raw, ages = (
        np.column_stack([columns.get(name, np.full(len(examples), np.nan)) for name in fields])
        for columns in (examples.values, examples.ages)
    )
    ages, state = np.fmax(ages, 0), motion.initial_state[None]
    carried_values, carried_times, last_track = np.full((1, feature_count), np.nan), np.zeros((1, feature_count)), -1
    for start in range(0, len(examples), _BATCH_ROWS):
        batch = slice(start, start + _BATCH_ROWS)
        track, t = examples.track[batch], examples.t[batch]
        # Only the last track of a batch continues in the next batch, where it has slot 0.
        slots = np.cumsum(np.diff(track, prepend=last_track) != 0)
        state = np.concatenate((state[-1:], np.tile(motion.initial_state, (slots[-1], 1))))
        filled = np.hstack((raw[batch], np.full((len(t), feature_count), np.nan)))
        motion.update(state, slots, t, filled, ages[batch])
        values = np.concatenate((carried_values, filled[:, len(fields) :]))
        times = np.concatenate((carried_times, np.broadcast_to(t[:, None], (len(t), feature_count))))

        output_rows = slice(*np.searchsorted(rows, (start, start + _BATCH_ROWS)))
        indices = np.append(rows[output_rows] - start, len(t) - 1)
        newest = np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(len(values))[:, None]))[indices + 1]
        latest_values, latest_times = np.take_along_axis(values, newest, 0), np.take_along_axis(times, newest, 0)
        latest_values[
            (t[indices, None] - latest_times > max_age) | (np.append(0, slots)[newest] != slots[indices, None])
        ] = np.nan
        features[output_rows], carried_values, carried_times, last_track = (
            latest_values[:-1],
            latest_values[-1:],
            latest_times[-1:],
            track[-1],
        )
    return dict(zip(spec.features, np.ascontiguousarray(features.T), strict=True))
