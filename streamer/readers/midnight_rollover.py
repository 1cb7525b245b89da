"""Unwraps times of day that have no date, so that they continue past midnight."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from streamer.maths.array_types import Floats
from streamer.readers.tabular.cell_parsing import to_text

SECONDS_PER_DAY = 86_400
_HALF_DAY = SECONDS_PER_DAY / 2
_MAX_DISORDER_SECONDS = 3 * 3600
"""Seconds by which a row may be out of order across midnight."""
_MAX_CLOCK_LEAD_SECONDS = 13.4 * 3600
"""Seconds by which a sender's clock may lead UTC. No zone is near this, so a delay cannot change a message's day."""
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d")


def are_times_of_day(cells: Iterable[Any]) -> bool:
    """Return whether the first non-empty cell starts with a time of day, such as 9:30."""
    return bool(_TIME_OF_DAY.match(next(filter(None, map(to_text, cells)), "")))


def resolve_time_of_day(received: float, t: float) -> float:
    """Convert a live message's time of day `t` to an epoch time, on the day that `received` implies."""
    return t + SECONDS_PER_DAY * ((received + _MAX_CLOCK_LEAD_SECONDS - t) // SECONDS_PER_DAY)


class MidnightUnwrapper:
    """Tracks each track's day across the frames of one file. The first frame determines the file's time order."""

    def __init__(self) -> None:
        self._thresholds: tuple[float, float] | None = None
        self._last_by_track: dict[Any, tuple[float, int]] = {}
        self._previous_row: tuple[float, int] | None = None

    def unwrap_times(self, tracks: Any, times: Floats) -> Floats:
        """Return `times` as seconds since the midnight before the first frame's earliest row. NaN is preserved."""
        rows = np.flatnonzero(~np.isnan(times)).tolist()
        if not rows:
            return times
        is_first = self._thresholds is None
        fall, rise = self._thresholds = self._thresholds or _compute_thresholds(
            [str(tracks[row]) for row in rows], times[rows]
        )
        days = np.zeros(len(times))
        for row, t in zip(rows, times[rows].tolist(), strict=True):
            if (last := self._last_by_track.get(tracks[row])) is not None:
                day = last[1] + (last[0] - t > fall) - (t - last[0] > rise)
            else:  # a new track may continue from the previous row, or restart at the start time of that row's track
                previous_time, day = self._previous_row or (t, 0)
                day += (previous_time - t > rise) - (t - previous_time > fall and (day > 0 or fall >= rise))
            self._last_by_track[tracks[row]] = self._previous_row = t, day
            days[row] = day
        if is_first and (min_day := int(days.min())):
            self._last_by_track = {track: (t, day - min_day) for track, (t, day) in self._last_by_track.items()}
            self._previous_row = self._last_by_track[tracks[rows[-1]]]
            days -= min_day
        return times + SECONDS_PER_DAY * days


def _compute_thresholds(tracks: list[str], times: Floats) -> tuple[float, float]:
    """Return the decrease in seconds that indicates the next day, and the increase that indicates the previous day."""
    if np.ptp(times) >= SECONDS_PER_DAY:  # elapsed times, not times of day
        return np.inf, np.inf
    order = np.argsort(tracks, kind="stable")
    names = np.array(tracks)[order]
    steps = ((np.diff(times[order]) + _HALF_DAY) % SECONDS_PER_DAY - _HALF_DAY)[names[1:] == names[:-1]]
    falls, rises = (steps < 0).sum(), (steps > 0).sum()
    if 2 * falls <= rises:
        return _HALF_DAY, SECONDS_PER_DAY - _MAX_DISORDER_SECONDS
    if 2 * rises <= falls:
        return SECONDS_PER_DAY - _MAX_DISORDER_SECONDS, _HALF_DAY
    # For unordered rows, only a single night can be distinguished from a single day.
    return (_HALF_DAY, _HALF_DAY) if np.ptp((times + _HALF_DAY) % SECONDS_PER_DAY) < _HALF_DAY else (np.inf, np.inf)
