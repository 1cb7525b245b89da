"""Downsamples high-rate telemetry to one reading per period, preserving the extremes."""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from itertools import chain, compress, count, repeat
from operator import ne
from typing import Any

import numpy as np

from streamer.engine.events import Frame, Reading, StageChange
from streamer.engine.track_clock import ClockStatus, TrackClock
from streamer.maths.array_types import Ints
from streamer.model.schema.sources import SourceSpec
from streamer.readers.mapping.aggregation import LAST, FieldOptions, FieldState
from streamer.readers.mapping.flight_rules import SIGNAL_PREFIX, FlightFields, is_flight_output
from streamer.readers.mapping.samples import STAGE, Samples, TrackKey

_HORIZON_PERIODS = 5
"""Periods by which a message may be late. Older ones are downsampled separately, and may indicate a clock restart."""


@dataclass(slots=True)
class _TrackState:
    period: int
    t: float
    field_states: list[tuple[str, FieldState]]
    flight_fields: FlightFields | None = None
    summaries: dict[str, Any] = field(default_factory=dict)
    """Each field's partial aggregate."""
    times: dict[str, float] = field(default_factory=dict)
    """The time of each field's latest message."""
    stage: str | None = None
    sent_stage: str | None = None
    is_open: bool = False
    """Whether a message has arrived since the last reading."""
    held_summaries: dict[str, Any] = field(default_factory=dict)

    def emit_readings(self, readings: list[Reading]) -> Iterator[Reading | StageChange]:
        """Yield `readings`. One without values is omitted, or replaced by a stage change if its stage is new."""
        for reading in readings:
            if reading.values:
                yield reading
            elif reading.stage and reading.stage != self.sent_stage:
                yield StageChange(reading.track, reading.t, reading.stage)
            self.sent_stage = reading.stage


class Downsampler:
    """Aggregates the rows of each (track, sensor) pair over periods of `spec.every` seconds."""

    def __init__(self, spec: SourceSpec) -> None:
        self._spec, self._period_seconds = spec, spec.every or 1.0
        self._options = {name: FieldOptions(rules) for name, rules in spec.values.items()}
        self._aggregates = {name: options.aggregate for name, options in self._options.items()}
        self._held_fields = [
            (name, options.derivation == "changes") for name, options in self._options.items() if options.is_held
        ]
        self._signal_names = [
            (name, name.removeprefix(SIGNAL_PREFIX)) for name in spec.values if name.startswith(SIGNAL_PREFIX)
        ]
        self._finishers = [(name, finish) for name, (_, _, finish) in self._aggregates.items() if finish]
        self._has_flight_fields = any(map(is_flight_output, spec.values.values()))
        self._tracks: dict[TrackKey, _TrackState] = {}
        self._late_tracks: dict[TrackKey, _TrackState] = {}
        """The state of messages that are older than the horizon. It replaces the track's if its clock restarts."""
        self._clocks: dict[TrackKey, TrackClock] = {}

    def add_frame(self, frame: Frame) -> Iterator[Reading | StageChange]:
        """Add a mapped `frame` with times, and yield the readings of the periods that it ends."""
        return self.add_samples(Samples.from_frame(frame))

    def add_samples(self, samples: Samples) -> Iterator[Reading | StageChange]:
        """Add `samples`, and yield the readings of the periods that they end."""
        if not len(samples.times):
            return
        periods = np.floor(samples.times / self._period_seconds)
        starts = _find_run_starts(samples, periods)
        keys = [samples.keys[row] for row in starts] if isinstance(samples.keys, list) else repeat(samples.keys)
        runs = self._summarize_runs(samples, starts)
        for key, period, summaries, times in zip(keys, map(int, periods[starts]), *runs, strict=False):
            if not summaries:
                continue
            t, stage = max(times.values()), summaries.pop(STAGE, None)
            track = self._tracks.get(key)
            if track is None or period != track.period or key in self._late_tracks:
                track = yield from self._select_state(key, period, t)
            if period > track.period or (stage and track.stage and stage != track.stage):
                yield from self._close_period(key, track)
            track.period, track.t, track.stage = max(period, track.period), max(t, track.t), stage or track.stage
            track.is_open = True
            if not track.summaries:
                track.summaries, track.times = summaries, times
                continue
            for name in summaries.keys() & track.summaries.keys():
                summaries[name] = self._aggregates.get(name, LAST).merge(track.summaries[name], summaries[name])
            track.summaries.update(summaries)
            track.times.update(times)

    def flush(self, now: float = math.inf) -> Iterator[Reading | StageChange]:
        """Yield the readings of the periods that have ended by `now`. Without `now`, the input has ended."""
        for key, track in chain(self._tracks.items(), self._late_tracks.items()):
            if (track.period + 1) * self._period_seconds <= now:
                yield from self._close_period(key, track)
            if track.flight_fields:
                yield from track.emit_readings(track.flight_fields.flush(has_ended=now == math.inf))

    def _summarize_runs(self, samples: Samples, starts: Ints) -> tuple[list[dict[str, Any]], list[dict[str, float]]]:
        """Return the summaries of each run of messages, and their times. `starts` has each run's first index."""
        run_summaries: list[dict[str, Any]] = [{} for _ in range(len(starts))]
        run_times: list[dict[str, float]] = [{} for _ in range(len(starts))]
        boundaries, names = np.append(starts, len(samples.times)), set()
        for name, rows, values in samples.columns:
            aggregate = self._aggregates.get(name, LAST)
            offsets = np.searchsorted(rows, boundaries)
            runs = np.flatnonzero(offsets[1:] != offsets[:-1])
            ends = offsets[runs + 1]
            if aggregate is LAST:
                summaries = map(values.__getitem__, (ends - 1).tolist())
            else:
                slices = map(slice, offsets[runs].tolist(), ends.tolist())
                summaries = map(aggregate.summarize, map(values.__getitem__, slices))
            is_repeated = name in names
            names.add(name)
            for run, summary, t in zip(runs.tolist(), summaries, samples.times[rows[ends - 1]].tolist(), strict=True):
                if is_repeated and name in run_summaries[run]:  # from another type of message
                    other, other_time = run_summaries[run][name], run_times[run][name]
                    summary = aggregate.merge(other, summary) if t >= other_time else aggregate.merge(summary, other)
                    t = max(t, other_time)
                run_summaries[run][name] = summary
                run_times[run][name] = t
        return run_summaries, run_times

    def _select_state(
        self, key: TrackKey, period: int, t: float
    ) -> Generator[Reading | StageChange, None, _TrackState]:
        """Return the state that a message belongs to, by the engine's clock rule. Yield the readings that it ends."""
        if key not in self._tracks:
            self._start_track(key, self._create_state(period, t))
            self._clocks[key] = TrackClock(_HORIZON_PERIODS * self._period_seconds)
        _, status = self._clocks[key].add_reading(period * self._period_seconds)
        if status in (ClockStatus.CURRENT, ClockStatus.FIRST_BEHIND) and key in self._late_tracks:
            yield from self._close_period(key, self._late_tracks.pop(key))
        track = self._tracks[key]
        if status is ClockStatus.CURRENT:
            return track
        if key not in self._late_tracks:
            yield from self._close_period(key, track)
            if track.flight_fields:
                yield from track.emit_readings(track.flight_fields.flush(has_ended=False))
            self._late_tracks[key] = self._create_state(period, t)
        if status is ClockStatus.RESTARTED:
            self._start_track(key, self._late_tracks.pop(key))
            return self._tracks[key]
        return self._late_tracks[key]

    def _create_state(self, period: int, t: float) -> _TrackState:
        stateful_fields = [(name, options) for name, options in self._options.items() if options.has_state]
        return _TrackState(
            period, t, [(name, FieldState(options, self._period_seconds)) for name, options in stateful_fields]
        )

    def _start_track(self, key: TrackKey, track: _TrackState) -> None:
        track.flight_fields = FlightFields(self._spec) if self._has_flight_fields else None
        self._tracks[key] = track

    def _close_period(self, key: TrackKey, track: _TrackState) -> Iterator[Reading | StageChange]:
        if not track.is_open:
            return
        values, times, end_time = track.summaries, track.times, track.t
        for name, counts_changes in self._held_fields:
            if name in values:
                summary = values[name]
                track.held_summaries[name] = (summary[1], summary[1], 0) if counts_changes else summary
            elif name in track.held_summaries:
                values[name] = track.held_summaries[name]
            times[name] = end_time
        for name, finish in self._finishers:
            if name in values:
                values[name] = finish(values[name])
        for name, state in track.field_states:
            if name in values:
                values[name] = value = state.add_period(values[name], times[name])
                if value is None:
                    del values[name]
        signals = {signal: values.pop(name) for name, signal in self._signal_names if name in values}
        ages = {name: end_time - times[name] for name in values if times[name] < end_time}
        reading = Reading(key[0], end_time, values, key[1], ages or None, track.stage)
        track.summaries, track.times, track.is_open = {}, {}, False
        yield from track.emit_readings(
            track.flight_fields.add_reading(reading, signals) if track.flight_fields else [reading]
        )


def _find_run_starts(samples: Samples, periods: Any) -> Ints:
    """Return the index of the first message of each run: consecutive messages with one key, period and stage."""
    is_start = np.append(True, periods[1:] != periods[:-1])
    if isinstance(keys := samples.keys, list):
        is_start[list(compress(count(1), map(ne, keys, keys[1:])))] = True
    stage_columns = [(rows, stages) for name, rows, stages in samples.columns if name == STAGE]
    for rows, stages in stage_columns:
        is_start[rows if len(stage_columns) > 1 else rows[list(map(ne, stages, [None, *stages]))]] = True
    return np.flatnonzero(is_start)
