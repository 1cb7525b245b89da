"""Collects a Reader's events into one row per reading, with the engine's times, stages and clock restarts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, repeat
from typing import Any

import numpy as np

from streamer.engine.events import Frame, Reading, StageChange
from streamer.engine.track_clock import ClockStatus, TrackClock
from streamer.maths.array_types import Floats, Ints
from streamer.protocol.frame_splitting import column_to_list
from streamer.readers.located_events import LocatedEvent

Row = dict[str, Any]


class RunCounter:
    """Numbers the runs of each track. A run ends where the engine's clock rule detects a restart.

    The engine needs several readings to detect one. Here those readings are moved to the new run, since sorting the
    old run by time would otherwise put them before its first reading.
    """

    def __init__(self, horizon: float) -> None:
        self.run_indices: list[int] = []
        """For each added reading, the number of restarts of its track before it."""
        self._horizon = horizon
        self._tracks: dict[Any, _TrackRuns] = {}

    def get_clock(self, track: Any) -> TrackClock:
        return self._get_runs(track).clock

    def add_reading(self, track: Any, t: float | None, sensor: str = "", received: float = 0.0) -> float:
        """Append to `run_indices`. Return `t`, or the reading's stamp if `t` is None."""
        runs = self._get_runs(track)
        t, status = runs.clock.add_reading(t, sensor, received)
        if status is ClockStatus.FIRST_BEHIND:
            runs.behind_rows = []
        if status is ClockStatus.RESTARTED:
            runs.index += 1
            for row in runs.behind_rows:
                self.run_indices[row] = runs.index
            runs.behind_rows = []
        elif status is not ClockStatus.CURRENT:
            runs.behind_rows.append(len(self.run_indices))
        self.run_indices.append(runs.index)
        return t

    def _get_runs(self, track: Any) -> "_TrackRuns":
        if track not in self._tracks:
            self._tracks[track] = _TrackRuns(TrackClock(self._horizon))
        return self._tracks[track]


@dataclass
class _TrackRuns:
    clock: TrackClock
    index: int = 0
    behind_rows: list[int] = field(default_factory=list)


def find_run_indices(tracks: Ints, times: Floats, sensors: Any, horizon: float) -> Ints:
    """Return `RunCounter.run_indices` for the rows of a frame. `sensors` is a column, or one name for all rows."""
    order = np.argsort(tracks, kind="stable")
    if not ((np.diff(times[order]) < 0) & (np.diff(tracks[order]) == 0)).any():
        return np.zeros_like(tracks)
    counter = RunCounter(horizon)
    for reading in zip(tracks.tolist(), times.tolist(), _expand_column(sensors), strict=False):
        counter.add_reading(*reading)
    return np.array(counter.run_indices)


@dataclass
class CollectedReadings:
    frame: Frame
    """Its columns are lists, with None where a value is absent."""
    run_indices: Ints


def collect_readings(events: Iterable[LocatedEvent], horizon: float) -> CollectedReadings:
    """Join `events` into one frame in which every row has its time and its track's current stage."""
    counter = RunCounter(horizon)
    readings: list[Reading] = []
    stages: dict[str, str] = {}
    default_stage = None
    for event, _ in events:
        if isinstance(event, StageChange):
            if event.track is None:
                stages, default_stage = {}, event.stage
            elif counter.get_clock(str(event.track)).add_stage_change(_get_time(event.t), event.received):
                stages[str(event.track)] = event.stage
            continue
        for reading in _split_rows(event):
            track, sensor = str(reading.track), str(reading.sensor or "")
            t = counter.add_reading(track, _get_time(reading.t), sensor, event.received)
            if reading.stage:
                stages[track] = reading.stage
            reading.t, reading.stage = t if reading.t is None else reading.t, stages.get(track, default_stage)
            readings.append(reading)
    frame = Frame(
        [reading.track for reading in readings],
        [reading.t for reading in readings],
        _to_columns([reading.values for reading in readings]),
        [reading.sensor for reading in readings],
        _to_columns([reading.ages or {} for reading in readings]),
        [reading.stage for reading in readings],
    )
    return CollectedReadings(frame, np.array(counter.run_indices, np.intp))


def _get_time(t: Any) -> float | None:
    """A recording may hold any JSON value as `t`. One that is no number is reported when its column is parsed."""
    return t if isinstance(t, int | float) else None


def _split_rows(event: Reading | Frame) -> Iterator[Reading]:
    if isinstance(event, Reading):
        yield event
        return
    columns = map(_expand_column, (event.track, event.t, event.sensor, event.stage))
    for track, t, sensor, stage, values, ages in zip(
        *columns, _to_rows(event.values), _to_rows(event.ages or {}), strict=False
    ):
        yield Reading(track, t, values, sensor, ages, stage, event.received)


def _expand_column(column: Any) -> Iterable[Any]:
    return column_to_list(column) if isinstance(column, list | np.ndarray) else repeat(column)


def _to_rows(columns: Any) -> Iterable[Row]:
    if not columns:
        return repeat({})
    return (dict(zip(columns, row, strict=True)) for row in zip(*map(_expand_column, columns.values()), strict=False))


def _to_columns(rows: list[Any]) -> dict[str, list[Any]]:
    return {name: [row.get(name) for row in rows] for name in dict.fromkeys(chain.from_iterable(rows))}
