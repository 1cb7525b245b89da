"""A track's state, and the state machine of its clock.

A track's clock, `Track.t`, is the latest time of its messages. A late reading is applied, but does not move the clock
back. A message without a time is stamped: it gets `Track.t` plus the wall-clock time since the track's last message.
The horizon is the age at which a reading counts for no input. The engine corrects times first: see `clock_offsets`.

The state machine detects a restart of the device's clock. It has two states:

- In sync: `late_reading_count` is 0.
- Suspected restart: `late_reading_count` readings in a row had rising times and were older than the horizon.
  `late_reading_t` is the time of the last one counted.

Each reading with its own time `t` causes the first transition that applies (`update_restart_detection`):

1. `t` is within the horizon of `Track.t`, or later: go to "in sync", and discard `late_stage`.
2. `t` is within the horizon of `last_reading_t`, or later, so only a stamp or a stage message put the clock ahead. If
   the excess is over MAX_REORDER_SECONDS, set the clock back; or restart, if all stored readings are stamped and some
   would then lie in the future.
3. The track is in sync, or `t` is over 1 s before `late_reading_t`: go to "suspected restart" with a count of 1.
4. This sensor's own clock has not gone back: restart only once `t` is a horizon past `late_reading_t`, which means
   that the other sensors have been silent for that long.
5. Otherwise count the reading if `t` has risen. Restart at a count of 3, or of 6 if network reordering could explain
   the delay.

A restart (`reset_clock`) discards the track's readings, applies `late_stage`, and continues in sync at `t`.
`late_stage` is set by `set_stage`, for a stage change that is older than the last one applied.

`TrackRegistry` drives the machine for the engine, and the kernel in `admitted_rows` has transition 1 for a track that
is in sync. Code that needs the same decisions without an engine uses `TrackClock`.
"""

import math
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np

from streamer.engine.clock_comparison import ClockComparison
from streamer.engine.event_validation import SAME_STAGE
from streamer.maths.array_types import Bools, Floats
from streamer.model.schema.model import AgeingSpec, ModelSpec

MAX_REORDER_SECONDS = 60.0
"""The longest time by which the network may delay one message relative to others."""
_RESTART_READING_COUNT, _AMBIGUOUS_RESTART_READING_COUNT = 3, 6
"""The late readings that confirm a restart: normally, and where network reordering could explain them."""


@dataclass(slots=True)
class Channel:
    """The state of one sensor on one track."""

    row: int
    """The row index in `LatestValues.channels`."""
    salt: int
    """XORed into reading digests, so that equal readings on different channels are not duplicates."""
    t: float = -math.inf
    offset: float = 0.0
    """The seconds that are subtracted from this sensor's times: see `clock_offsets`."""


@dataclass(slots=True)
class Track:
    """One track's identity, stage and clock. Its numeric state is in row `slot` of the engine's slot pool."""

    name: str
    id: str
    """Identifies this lifetime of the track among those of all engines. It is the same when a log is applied again."""
    # From here to `next_fallback_seq`, the order is that of TRACK_RECORD.
    slot: int
    serial: int
    """Unique among all tracks that the engine has created, even if a name is reused."""
    stage: int
    received: float
    """The wall-clock time of the last message."""
    t: float = -math.inf
    last_reading_t: float = -math.inf
    """The latest time of a reading that was not stamped."""
    stage_t: float = -math.inf
    late_reading_t: float = -math.inf
    """The time of the last reading that `late_reading_count` counts."""
    shift: float = 0.0
    """The seconds that are subtracted from `t` and all other times of the track when they are published."""
    seq: int = 0
    late_stage: int = SAME_STAGE
    """The index of a stage that arrived late. It is applied if a restart is confirmed."""
    late_reading_count: int = 0
    """The number of consecutive readings with rising times that were older than the horizon."""
    stage_lead_count: int = 0
    """The number of consecutive readings that were well before the last stage message."""
    next_fallback_seq: int = 0
    comparison: ClockComparison | None = None
    """Set while the clocks of the track's sensors seem to differ."""
    fallback: "Track | None" = None
    """During a comparison that began with a jump ahead: the state from before the jump. It is never modified."""
    channels: dict[str, Channel] = field(default_factory=dict)
    """By sensor name, in the order of their sensor indices."""

    @property
    def published_t(self) -> float:
        return round(self.t - self.shift, 6) if self.shift else self.t


def get_horizon(spec: ModelSpec | None) -> float:
    """Return the age in seconds at which a reading counts for no input. Without `spec`, it is the default `stale`."""
    if spec is None:
        return AgeingSpec().stale
    return max((spec.get_ageing(name).stale for name in spec.inputs), default=spec.ageing.stale)


def estimate_timestamp(track: Track, received: float) -> float:
    """Return the event time for a message without one, given its wall-clock time `received`."""
    return received if track.t == -math.inf else track.t + max(received - track.received, 0.0)


def set_stage(track: Track, t: float | None, stage: int) -> bool:
    """Set the stage and return True. If `t` is before the last change, set `late_stage` instead and return False."""
    if t is not None:
        if t < track.stage_t:
            track.late_stage = stage
            return False
        track.stage_t = t
    track.stage = stage
    return True


def update_restart_detection(track: Track, channel: Channel, t: float, horizon: float) -> bool:
    """Apply the transition for a reading at `t` (see the module docstring). Return True if the clock restarted.

    This modifies `track`. After True, the caller must call `reset_clock`. `horizon` is in seconds.
    """
    if t >= track.t - horizon:  # Transition 1
        track.late_reading_count, track.late_stage = 0, SAME_STAGE
        return False
    if t >= track.last_reading_t - horizon:  # Transition 2
        return _correct_stamped_clock(track, t, horizon)
    if not track.late_reading_count or t < track.late_reading_t - 1:  # Transition 3
        track.late_reading_count, track.late_reading_t = 1, t
    elif t >= channel.t - horizon:  # Transition 4
        return t > track.late_reading_t + horizon
    elif t > track.late_reading_t:  # Transition 5
        track.late_reading_count, track.late_reading_t = track.late_reading_count + 1, t
    exceeds_reordering = t < track.last_reading_t - horizon - MAX_REORDER_SECONDS
    return track.late_reading_count >= (
        _RESTART_READING_COUNT if exceeds_reordering else _AMBIGUOUS_RESTART_READING_COUNT
    )


def _correct_stamped_clock(track: Track, t: float, horizon: float) -> bool:
    """Apply transition 2: reading times take precedence over stamps and stage times. Return True for a restart."""
    if t >= track.t - horizon - MAX_REORDER_SECONDS:
        return False
    if track.last_reading_t == -math.inf and any(channel.t > t for channel in track.channels.values()):
        return True
    track.t, track.stage_t = max(t, track.last_reading_t), -math.inf
    return False


def reset_clock(track: Track, slot: int) -> None:
    """Reset the clock and channels after a restart, move the track to the new `slot`, and apply `late_stage`."""
    track.slot, track.channels, track.late_reading_count, track.comparison = slot, {}, 0, None
    track.t = track.last_reading_t = track.stage_t = -math.inf
    track.shift = 0.0
    if track.late_stage != SAME_STAGE:
        track.stage, track.late_stage = track.late_stage, SAME_STAGE


def find_run_ends(track_times: Floats) -> Bools:
    """Mark each of a track's successive `Step.t` after which the engine reset its clock. It never falls otherwise."""
    return np.diff(track_times, append=math.inf) < 0


def format_run_name(track_name: str, run_index: int) -> str:
    """Return the name under which reports show a track after `run_index` restarts."""
    return f"{track_name} (run {run_index + 1})" if run_index else track_name


class ClockStatus(Enum):
    CURRENT = auto()
    """The reading counts on the present clock."""
    FIRST_BEHIND = auto()
    """It is too old to count, and starts a series that may show a restart."""
    BEHIND = auto()
    """It continues that series."""
    RESTARTED = auto()
    """It completes the series, and the clock has been reset to its time."""


class TrackClock:
    """One track's clock outside an engine, for fitting and downsampling. It corrects no clock offsets.

    `horizon` is in seconds: see `get_horizon`.
    """

    def __init__(self, horizon: float) -> None:
        self._horizon = horizon
        self._track = Track("", "", slot=0, serial=0, stage=0, received=0.0)

    def add_reading(self, t: float | None, sensor: str = "", received: float = 0.0) -> tuple[float, ClockStatus]:
        """Advance the clock. Return `t`, or the stamp if `t` is None, and what the reading shows about the clock."""
        track, status = self._track, ClockStatus.CURRENT
        channel = track.channels.get(sensor) or Channel(row=0, salt=0)
        if t is None:
            t = estimate_timestamp(track, received)
        else:
            previous_series = track.late_reading_count, track.late_reading_t
            if update_restart_detection(track, channel, t, self._horizon):
                reset_clock(track, slot=0)
                channel, status = Channel(row=0, salt=0), ClockStatus.RESTARTED
            elif t < track.last_reading_t - self._horizon:
                starts_series = (
                    track.late_reading_count == 1
                    and (track.late_reading_count, track.late_reading_t) != previous_series
                )
                status = ClockStatus.FIRST_BEHIND if starts_series else ClockStatus.BEHIND
            track.last_reading_t = max(track.last_reading_t, t)
        track.channels[sensor] = channel
        track.t, channel.t, track.received = max(track.t, t), max(channel.t, t), received
        return t, status

    def add_stage_change(self, t: float | None, received: float) -> bool:
        """Advance the clock by a stage message. Return False if a newer stage message has come."""
        track = self._track
        if not set_stage(track, t, stage=0):
            return False
        track.t = estimate_timestamp(track, received) if t is None else max(track.t, t)
        track.received = received
        return True
