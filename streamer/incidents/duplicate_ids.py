"""Detects one id at two positions at once. The engine's filter hides that, so this uses the reported positions."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from streamer.maths.jit import compiled
from streamer.maths.wgs84 import convert_to_ecef

_POSITION_ERROR_METRES = 60.0
_MAX_SPEED = 50.0
_MAX_GAP_SECONDS = 15.0
_MIN_RETURN_COUNT = 3
"""One wrong position, or a run of them, is followed by one return to the true path."""


class Fix(NamedTuple):
    t: float
    """The reading's own time."""
    track_t: float
    lat: float
    lon: float


@compiled
def compute_chord(lat: float, lon: float, other_lat: float, other_lon: float) -> float:
    a, b = convert_to_ecef(lat, lon), convert_to_ecef(other_lat, other_lon)
    return math.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2)


def compute_distance(first: Fix, second: Fix) -> float:
    return compute_chord(first.lat, first.lon, second.lat, second.lon)


def _is_reachable(first: Fix, second: Fix) -> bool:
    """The time is capped, so that a wrong timestamp cannot put every position within reach."""
    seconds = min(abs(second.t - first.t), _MAX_GAP_SECONDS)
    return compute_distance(first, second) <= _POSITION_ERROR_METRES + _MAX_SPEED * seconds


@dataclass(slots=True)
class DuplicateDetector:
    """Follows two paths, and counts how often the id's positions return from one to the other."""

    current: Fix
    other: Fix | None = None
    return_count: int = 0

    @property
    def is_duplicate(self) -> bool:
        return self.return_count >= _MIN_RETURN_COUNT

    def add_fix(self, fix: Fix) -> None:
        if self.other and abs(fix.track_t - self.other.track_t) > _MAX_GAP_SECONDS:
            self.other, self.return_count = None, 0
        if not _is_reachable(self.current, fix):
            is_return = self.other is not None and _is_reachable(self.other, fix)
            self.return_count = self.return_count + 1 if is_return or self.is_duplicate else 0
            self.other = self.current
        elif self.other and compute_distance(self.other, fix) < compute_distance(self.current, fix) / 2:
            # The fix continues the other path, although the time since the last fix puts both within reach.
            self.other = self.current
        self.current = fix

    def create_snapshot(self) -> list[Any]:
        return [list(self.current), self.other and list(self.other), self.return_count]

    @classmethod
    def from_snapshot(cls, snapshot: list[Any]) -> "DuplicateDetector":
        current, other, return_count = snapshot
        return cls(Fix(*current), other and Fix(*other), return_count)
