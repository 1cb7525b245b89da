"""Assigns timestamps to readings that have none."""

from collections.abc import Iterable
from itertools import repeat
from typing import Any

from streamer.engine.events import Frame, Reading

NOMINAL_INTERVAL = 1.0
MIN_INCREMENT_SECONDS = 1e-6


class NominalClock:
    """Assigns a missing time as the track's last time plus `interval`, or `start` for its first reading.

    On a track that has had explicit times, the increment is only `MIN_INCREMENT_SECONDS`: whole intervals would run
    ahead of the track's own clock.
    """

    def __init__(self, interval: float = NOMINAL_INTERVAL, start: float = 0) -> None:
        self.interval, self._start = interval, start
        self.used = False
        self._last_times: dict[str, float] = {}
        self._timestamped_tracks: set[str] = set()

    def fill_times(self, tracks: Iterable[Any], explicit_times: Iterable[Any] = repeat(None)) -> list[Any]:
        """Return `explicit_times`, one per item of `tracks`, with each None replaced by an assigned time."""
        return list(map(self._resolve_time, tracks, explicit_times))

    def stamp_event(self, event: Reading | Frame) -> None:
        """Assign the missing times of `event`, in place."""
        if isinstance(event, Reading):
            event.t = self._resolve_time(event.track, event.t)
        elif not isinstance(event.t, list):
            times = self.fill_times(event.track, repeat(event.t))
            event.t = times if event.t is None else event.t
        elif len(event.t) == len(event.track):
            event.t = self.fill_times(event.track, event.t)

    def _resolve_time(self, track: Any, t: Any) -> Any:
        name = str(track)
        if t is not None:
            if type(t) in (float, int):
                self._timestamped_tracks.add(name)
        elif name in self._timestamped_tracks:
            t = self._last_times[name] + MIN_INCREMENT_SECONDS
        else:
            self.used = True
            t = self._last_times.get(name, self._start - self.interval) + self.interval
        if type(t) in (float, int):
            self._last_times[name] = t
        return t
