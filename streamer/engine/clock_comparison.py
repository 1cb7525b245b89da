"""Measures, on one track, by how much the clocks of some sensors run ahead of the others'.

The evidence is the order of arrival, which a file has too. When the clocks differ by D, the sensors form two groups:

- a reading of the group that is behind, at `t`, arrived after the other group's latest, so D >= ahead_t - t;
- a reading of the group that is ahead, at `t`, likewise gives D <= t - behind_t.

A comparison starts when a reading is over TOLERANCE_SECONDS from the track's latest one. It ends without a result when
the bounds contradict each other, as they do after a true gap, a delayed message or a backlog. A constant network delay
gives the same order as an offset, so positions decide where both groups report them: after a delay they are apart.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

TOLERANCE_SECONDS = 3.0
"""Clocks that differ by no more than this are not corrected."""
MAX_DELAY_SECONDS = 1800.0
"""The longest constant network delay that is plausible."""
_LATE_READING_COUNT = 3
_BOUND_SLACK_SECONDS = 0.5
_TIMEOUT_SECONDS = 60.0
"""A comparison ends when one group has been silent for this long."""
_MIN_SPEED, _MIN_BASELINE_SECONDS = 2.0, 2.0
"""Below this speed in m/s, or over a shorter time, positions cannot tell an offset from a delay."""


class Fix(NamedTuple):
    """A position in metres. Only fixes with the same `frame` are comparable."""

    frame: str
    x: float
    y: float


class SensorGroup(NamedTuple):
    """Sensors whose clocks agree, with the time of their latest reading, and their first and last (t, *Fix)."""

    t: float
    sensors: tuple[str, ...] = ()
    first_fix: tuple[Any, ...] = ()
    last_fix: tuple[Any, ...] = ()

    def add_reading(self, sensor: str, t: float, fix: Fix | None) -> "SensorGroup":
        last_fix = (t, *fix) if fix else self.last_fix
        first_fix = self.first_fix if self.first_fix and self.first_fix[1] == last_fix[1] else last_fix
        return SensorGroup(t, self.sensors if sensor in self.sensors else (*self.sensors, sensor), first_fix, last_fix)

    def compute_velocity(self) -> complex | None:
        if not self.last_fix or (seconds := self.last_fix[0] - self.first_fix[0]) < _MIN_BASELINE_SECONDS:
            return None
        return complex((complex(*self.last_fix[2:]) - complex(*self.first_fix[2:])) / seconds)


class ClockComparison(NamedTuple):
    """The evidence so far. `lower` and `upper` bound D, in seconds."""

    ahead: SensorGroup
    behind: SensorGroup
    lower: float = -math.inf
    upper: float = math.inf
    late_count: int = 0

    @property
    def is_conclusive(self) -> bool:
        """Whether the order of arrival shows a constant difference of more than TOLERANCE_SECONDS."""
        return (
            self.late_count >= _LATE_READING_COUNT
            and min(self.lower, self.upper) > TOLERANCE_SECONDS
            and self.upper - self.lower <= max(TOLERANCE_SECONDS, self.lower / 2)
        )

    def is_explained_by(self, difference: float) -> bool:
        """Test whether an offset that is known from another track fits the evidence so far."""
        return (
            difference > TOLERANCE_SECONDS
            and self.lower - TOLERANCE_SECONDS <= difference <= self.upper + TOLERANCE_SECONDS
            and min(abs(difference - self.lower), abs(difference - self.upper)) <= TOLERANCE_SECONDS
        )

    @property
    def has_positions(self) -> bool:
        return bool(self.ahead.last_fix and self.behind.last_fix and self.ahead.last_fix[1] == self.behind.last_fix[1])

    def estimate_from_positions(self) -> float | None:
        """Return D if both groups show a moving object at the same point at the same arrival time, else None."""
        velocities = [v for group in (self.ahead, self.behind) if (v := group.compute_velocity()) is not None]
        if not self.has_positions or not velocities:
            return None
        velocity = sum(velocities) / len(velocities)
        separation = complex(*self.ahead.last_fix[2:]) - complex(*self.behind.last_fix[2:])
        seconds_apart = self.ahead.last_fix[0] - self.behind.last_fix[0]
        residual = separation - velocity * (seconds_apart - (self.lower + self.upper) / 2)
        if (
            abs(velocity) < _MIN_SPEED
            or abs(velocities[0] - velocities[-1]) > abs(velocity) / 2
            or abs(residual) > abs(velocity) * min(self.lower, _TIMEOUT_SECONDS) / 2
        ):
            return None
        return float(seconds_apart - (separation / velocity).real)

    def encode(self) -> list[Any]:
        """Return the stored form, which `decode_comparison` reads."""
        groups = [[group.t, *map(list, group[1:])] for group in (self.ahead, self.behind)]
        return [*groups, self.lower, self.upper, self.late_count]


def decode_comparison(stored: list[Any]) -> ClockComparison:
    ahead, behind = (SensorGroup(group[0], *map(tuple, group[1:])) for group in stored[:2])
    return ClockComparison(ahead, behind, *stored[2:])


def start_comparison(
    sensor_times: Mapping[str, float], latest_t: float, sensor: str, t: float, fix: Fix | None
) -> ClockComparison | None:
    """Start with a reading at `t` that is far from `latest_t`. Return None if no other sensor is reporting.

    `sensor_times` has the time of each sensor's latest reading, and `latest_t` is their maximum.
    """
    for max_age in (TOLERANCE_SECONDS, _TIMEOUT_SECONDS):
        if names := tuple(name for name, time in sensor_times.items() if name != sensor and time >= latest_t - max_age):
            others, own = SensorGroup(latest_t, names), SensorGroup(t).add_reading(sensor, t, fix)
            if t > latest_t:
                return ClockComparison(own, others, upper=t - latest_t)
            return ClockComparison(others, own, lower=latest_t - t, late_count=1)
    return None


def continue_comparison(comparison: ClockComparison, sensor: str, t: float, fix: Fix | None) -> ClockComparison | None:
    """Add a reading at `t` to the evidence. Return None if the comparison ends without a result."""
    ahead, behind, lower, upper, late_count = comparison
    is_behind = sensor in behind.sensors or (sensor not in ahead.sensors and t < (ahead.t + behind.t) / 2)
    group = behind if is_behind else ahead
    if t < group.t:
        return comparison if t >= group.t - TOLERANCE_SECONDS else None
    if is_behind:
        lower, late_count = max(lower, ahead.t - t), late_count + (t > behind.t)
        behind = behind.add_reading(sensor, t, fix)
    else:
        upper, ahead = min(upper, t - behind.t), ahead.add_reading(sensor, t, fix)
    if lower > upper + _BOUND_SLACK_SECONDS or not 0 < ahead.t - behind.t <= upper + _TIMEOUT_SECONDS:
        return None
    return ClockComparison(ahead, behind, lower, upper, late_count)
