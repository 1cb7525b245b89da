"""Estimates when each track's last message was sent, which after an outage is earlier than when it was received.

A message of the broker's backlog was sent between the start of the outage and its arrival. Within those bounds, its
send time is its `t` plus the offset of the track's clock from the wall clock. That offset is, in order of preference:

1. the one that the track had before the outage;
2. zero, if the track's first `t` is a Unix time within the outage;
3. the one that puts the track's first message at the start of the outage, which gives an upper bound on the age.

Other messages count as sent on arrival, so a clock that is wrong or slow does not make a live track stale.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from streamer.engine.step_result import Step
from streamer.engine.track_clock import Track

MIN_OUTAGE_SECONDS = 2.0
MAX_BACKLOG_SECONDS = 60.0
"""The time after an outage within which the broker is assumed to have delivered its backlog."""
_UNIX_TOLERANCE_SECONDS = 5.0
_TRACKS_PER_PART = 1000


class LastMessage(NamedTuple):
    """The attributes of a `Track` that `get_send_time` needs."""

    name: str
    received: float
    published_t: float


class BacklogAges:
    """`get_tracks` returns the live tracks of the current engine. All times are Unix times."""

    def __init__(self, get_tracks: Callable[[], Mapping[str, Track]]) -> None:
        self.has_unsaved_delays = False
        self._get_tracks = get_tracks
        self._delays: dict[str, tuple[float, float]] = {}
        """By track name: the arrival time of a message of a backlog, and the seconds that it waited in the broker."""
        self._offsets: dict[int, float] = {}
        """By track serial, during a backlog: the wall clock minus the track's clock."""
        self._listening_time = math.inf
        self._received_count = 0
        self._outage_start: float | None = None
        self._resume_time = self._backlog_end = math.inf
        self._last_outage = math.inf, math.inf

    def get_send_time(self, track: Track | LastMessage) -> float:
        """Return the estimated time at which the last message of `track` was sent."""
        received, delay_seconds = self._delays.get(track.name, (0.0, 0.0))
        if received == track.received:
            return received - delay_seconds
        # A sensor that queued its own messages sends them after the broker's backlog.
        start_time, end_time = self._last_outage
        return min(track.published_t, track.received) if start_time <= track.published_t <= end_time else track.received

    def discard_superseded_delays(self) -> Iterator[None]:
        """Discard the delay of each message that is not its track's last, and yield after every `_TRACKS_PER_PART`."""
        for count, name in enumerate(list(self._delays), 1):
            if (track := self._get_tracks().get(name)) is None or track.received != self._delays[name][0]:
                del self._delays[name]
            if count % _TRACKS_PER_PART == 0:
                yield

    def create_snapshot(self) -> dict[str, tuple[float, float]]:
        return dict(self._delays)

    def restore_snapshot(self, snapshot: dict[str, tuple[float, float]]) -> None:
        self._delays = dict(snapshot)

    def begin_backlog(self, listening_time: float) -> None:
        """Expect messages that were sent since `listening_time`, the last time at which the socket was being read."""
        tracks = self._get_tracks().values()
        if self._outage_start is None:
            self._outage_start = listening_time
            self._offsets = {track.serial: self.get_send_time(track) - track.published_t for track in tracks}
        self._listening_time = self._resume_time = self._backlog_end = math.inf

    def detect_outage(self, now: float) -> None:
        """Begin a backlog if `record_listening` was last called more than `MIN_OUTAGE_SECONDS` before `now`."""
        if now - self._listening_time > MIN_OUTAGE_SECONDS:
            self.begin_backlog(self._listening_time)

    def record_subscription(self, now: float, received_count: int) -> None:
        """Record a SUBACK. The backlog starts before it, so there is none if `received_count` has not risen."""
        self.detect_outage(now)
        if received_count == self._received_count:
            self._backlog_end = min(self._backlog_end, now)

    def record_listening(self, now: float, received_count: int, *, is_idle: bool) -> None:
        """Record that the socket is being read. `is_idle` is whether all received messages have been processed."""
        self.detect_outage(now)
        if self._outage_start is not None:
            if self._resume_time == math.inf:
                self._resume_time, self._backlog_end = now, min(self._backlog_end, now + MAX_BACKLOG_SECONDS)
                self._last_outage = self._outage_start, now
            elif is_idle:
                self._outage_start, self._offsets = None, {}
                self.has_unsaved_delays = bool(self._delays)
        self._listening_time, self._received_count = now, received_count

    def record_step(self, step: Step) -> None:
        """Estimate the delay of each track of `step` whose last message belongs to a backlog."""
        if (outage_start := self._outage_start) is None:
            return
        tracks = self._get_tracks()
        first_times = dict(zip(step.track[::-1], step.t[::-1].tolist(), strict=True))
        for name, first_t in first_times.items():
            if (track := tracks.get(name)) is None or track.received > self._backlog_end:
                continue
            if track.received <= outage_start:
                self._offsets[track.serial] = track.received - track.published_t
                continue
            is_unix_time = outage_start - _UNIX_TOLERANCE_SECONDS < first_t < track.received + _UNIX_TOLERANCE_SECONDS
            offset = self._offsets.setdefault(track.serial, 0.0 if is_unix_time else outage_start - first_t)
            delay_seconds = track.received - max(track.published_t + offset, outage_start)
            self._delays[name] = track.received, max(delay_seconds, 0)
