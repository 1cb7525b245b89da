"""Estimates each sensor's clock offset, and subtracts it from the sensor's times.

A track's state is kept on one internal clock, so a correction loses no history:

    internal time = the sensor's time - Channel.offset
    published time = internal time - Track.shift

A sensor's offset is therefore the sum of the two. Which sensor is called wrong decides only `shift`, and no belief.

An offset belongs to one sensor on one track, because a name such as `telemetry` may stand for a different clock on
each. The last offset of each sensor name is also remembered, and is used at once on any other track whose evidence it
fits. After two tracks have confirmed it, it applies from the sensor's first reading on a track.
"""

import cmath
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamer.engine.clock_comparison import (
    MAX_DELAY_SECONDS,
    TOLERANCE_SECONDS,
    ClockComparison,
    Fix,
    SensorGroup,
    continue_comparison,
    start_comparison,
)
from streamer.engine.event_validation import hash_sensor_name
from streamer.engine.track_clock import MAX_REORDER_SECONDS, Track
from streamer.engine.track_table import TrackTable
from streamer.maths.array_types import Floats

STAGE_CLOCK = "(stage)"
"""The name under which the offset of stage messages is listed."""
MAX_REMEMBERED_OFFSETS = 1000
_CONFIRMED_COUNT = 2
_STAGE_LEAD_READING_COUNT = 3
_MIN_UNIX_TIME = 1e9
_TIME_ZONE_STEP_SECONDS, _GPS_LEAP_SECONDS = 900, 18
_METRES_PER_DEGREE = 111_200.0


class SensorOffset(NamedTuple):
    seconds: float
    """Positive if the sensor's clock is ahead."""
    confirmation_count: int


class Correction(NamedTuple):
    offsets: dict[str, SensorOffset]
    """The new offset of each sensor of the group that is wrong."""
    is_ahead: bool
    """Whether that group is the one that is ahead."""


class ClockOffsets:
    """The remembered offsets. `known` is replaced and never modified, so an old reference is a copy of the state."""

    def __init__(self, field_columns: Mapping[str, int]) -> None:
        self.known: dict[str, SensorOffset] = {}
        self._position_columns = [
            (first, field_columns[first], field_columns[second])
            for first, second in (("lat", "lon"), ("x", "y"), ("range", "azimuth"))
            if first in field_columns and second in field_columns
        ]

    def initialize_channel(self, track: Track, sensor: str, raw_t: float) -> None:
        """Set the offset of a new channel, before its first reading at `raw_t`."""
        seconds, count = self.known.get(sensor, (0.0, 0))
        lead = raw_t + track.shift - track.last_reading_t
        if seconds and abs(lead) <= TOLERANCE_SECONDS < abs(lead - seconds):
            self._remember(sensor, seconds, count - 1)
            count = 0
        track.channels[sensor].offset = (seconds if count >= _CONFIRMED_COUNT else 0.0) - track.shift

    def compare_clocks(self, track: Track, sensor: str, t: float, values: Floats) -> bool:
        """Update `track.comparison` by a reading at internal time `t`. Return True if the previous one continues.

        `values` is the reading's row, with shape (field_count,).
        """
        if track.comparison:
            track.comparison = continue_comparison(track.comparison, sensor, t, self._read_fix(values))
            if track.comparison:
                return True
        if len(track.channels) > 1 and TOLERANCE_SECONDS < abs(t - track.last_reading_t) < math.inf:
            sensor_times = {name: channel.t for name, channel in track.channels.items()}
            track.comparison = start_comparison(sensor_times, track.last_reading_t, sensor, t, self._read_fix(values))
        return False

    def find_correction(
        self, track: Track, comparison: ClockComparison, received: float, table: TrackTable
    ) -> Correction | None:
        """Return the correction that a remembered offset or the evidence supports."""
        for is_ahead, group in ((True, comparison.ahead), (False, comparison.behind)):
            present = _get_offsets(track, group)
            if present and all(
                name in self.known
                and comparison.is_explained_by((self.known[name].seconds - offset) * (1 if is_ahead else -1))
                for name, offset in present.items()
            ):
                known = {name: self.known[name] for name in present}
                return Correction({name: SensorOffset(s, count + 1) for name, (s, count) in known.items()}, is_ahead)
        return _estimate_correction(track, comparison, received, table) if comparison.is_conclusive else None

    def apply_correction(self, track: Track, correction: Correction, *, is_state_ahead: bool) -> None:
        """Set the offsets. `is_state_ahead` says on which group's clock the track's state is."""
        offsets = {name: channel.offset + track.shift for name, channel in track.channels.items()}
        if correction.is_ahead == is_state_ahead:
            name, offset = next(iter(correction.offsets.items()))
            track.shift += offset.seconds - offsets[name]
            if abs(self.known.get(STAGE_CLOCK, (math.inf,))[0] + offset.seconds - offsets[name]) <= TOLERANCE_SECONDS:
                self._remember(STAGE_CLOCK, 0.0, 0)
        for name, offset in correction.offsets.items():
            offsets[name] = offset.seconds
            self._remember(name, *offset)
        for name, channel in track.channels.items():
            channel.offset = offsets[name] - track.shift
        track.comparison, track.late_reading_count = None, 0

    def get_stage_time(self, track: Track, raw_t: float) -> float:
        """Return the internal time to which a stage message advances the track's clock."""
        if STAGE_CLOCK not in self.known:
            return raw_t + track.shift
        return raw_t - self.known[STAGE_CLOCK].seconds if track.t == -math.inf else track.t

    def correct_stage_lead(self, track: Track, t: float) -> None:
        """Set the clock back to a reading at `t`, if a stage message put it ahead of several readings in a row."""
        lead, stage_t = track.t - t, track.stage_t + track.shift
        if lead <= TOLERANCE_SECONDS or track.t > stage_t or track.last_reading_t >= track.t - TOLERANCE_SECONDS:
            track.stage_lead_count = 0
            return
        if any(channel.t > t for channel in track.channels.values()):
            return
        track.stage_lead_count += 1
        known, offset = self.known.get(STAGE_CLOCK), stage_t - t
        if known or lead > MAX_REORDER_SECONDS or track.stage_lead_count >= _STAGE_LEAD_READING_COUNT:
            if not known or abs(known.seconds - offset) > TOLERANCE_SECONDS:
                self._remember(STAGE_CLOCK, _round_offset(offset, offset, offset + TOLERANCE_SECONDS), 1)
            track.t, track.stage_lead_count = t, 0

    def _remember(self, sensor: str, seconds: float, confirmation_count: int) -> None:
        offset = SensorOffset(seconds, min(confirmation_count, _CONFIRMED_COUNT + 1))
        if self.known.get(sensor) == offset:
            return
        self.known = {name: other for name, other in self.known.items() if name != sensor}
        if confirmation_count:
            self.known[sensor] = offset
        if len(self.known) > MAX_REMEMBERED_OFFSETS:
            del self.known[next(iter(self.known))]

    def _read_fix(self, values: Floats) -> Fix | None:
        for frame, first_column, second_column in self._position_columns:
            first, second = values.item(first_column), values.item(second_column)
            if not math.isfinite(first + second):
                continue
            if frame == "lat":
                # The scale of the longitude is constant within a degree of latitude, so that fixes are comparable.
                first, second = (
                    second * math.cos(math.radians(round(first))) * _METRES_PER_DEGREE,
                    first * _METRES_PER_DEGREE,
                )
            elif frame == "range":
                point = cmath.rect(first, math.radians(second))
                first, second = point.imag, point.real
            return Fix(frame, first, second)
        return None


def _get_offsets(track: Track, group: SensorGroup) -> dict[str, float]:
    return {name: track.channels[name].offset + track.shift for name in group.sensors if name in track.channels}


def _estimate_correction(
    track: Track, comparison: ClockComparison, received: float, table: TrackTable
) -> Correction | None:
    """Return the correction for a conclusive comparison, or None if one sensor's network delay could explain it."""
    ahead, behind = comparison.ahead, comparison.behind
    lower, upper = sorted((comparison.lower, comparison.upper))
    difference = comparison.estimate_from_positions()
    if difference is None and comparison.has_positions and len(behind.sensors) == 1 and upper < MAX_DELAY_SECONDS:
        return None
    difference = (lower + upper) / 2 if difference is None else min(max(difference, lower), upper)

    def rank_as_reference(group: SensorGroup, change: float) -> tuple[int, ...]:
        """`change` is what would be added to the group's offsets if it were the wrong one."""
        offsets = _get_offsets(track, group).values()
        undoes_correction = any(abs(offset + change) <= TOLERANCE_SECONDS for offset in offsets)
        agrees_with_wall_clock = abs(group.t - track.shift - received) <= TOLERANCE_SECONDS
        is_unix_time = group.t - track.shift >= _MIN_UNIX_TIME
        return agrees_with_wall_clock, not undoes_correction, not all(offsets), is_unix_time, len(offsets)

    ranks = [rank_as_reference(behind, -difference), rank_as_reference(ahead, difference)]
    if ranks[0] == ranks[1]:
        # Count the other tracks on each clock, except those that only a sensor under comparison reports.
        records, hashes = (
            table.records,
            np.array(list(map(hash_sensor_name, ahead.sensors + behind.sensors)), np.uint64),
        )
        is_independent = (records["channel_count"] > 1) | ~np.isin(
            table.pool.arrays["channels"]["sensor"][:, 0], hashes
        )
        witnesses = records[(records["serial"] > 0) & (records["is_in_sync"] > 0) & is_independent]
        times = witnesses["t"] - witnesses["shift"] + track.shift
        ranks = [(int(np.sum(abs(times - group.t) <= TOLERANCE_SECONDS)),) for group in (behind, ahead)]
    is_ahead = ranks[0] >= ranks[1]
    sign = 1 if is_ahead else -1
    offsets = {
        name: SensorOffset(
            _round_offset(offset + sign * difference, *sorted((offset + sign * lower, offset + sign * upper))), 1
        )
        for name, offset in _get_offsets(track, ahead if is_ahead else behind).items()
    }
    return Correction(offsets, is_ahead) if offsets else None


def _round_offset(estimate: float, lower: float, upper: float) -> float:
    """Return the likeliest offset within the bounds: a time zone, GPS time, a whole second, or else `estimate`."""
    zone = round(estimate / _TIME_ZONE_STEP_SECONDS) * _TIME_ZONE_STEP_SECONDS
    candidates = zone, zone + _GPS_LEAP_SECONDS, zone - _GPS_LEAP_SECONDS, round(estimate)
    return float(next((value for value in candidates if lower - 1e-3 <= value <= upper + 1e-3), round(estimate, 3)))
