"""Collects the beliefs of a replay as rows, and weights each by the event time for which it holds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamer.engine.step_result import Step
from streamer.engine.track_clock import find_run_ends, format_run_name
from streamer.maths.array_types import Bools, Floats, Ints
from streamer.model.description import list_graded_outputs
from streamer.model.model import Model
from streamer.model.network import get_ancestral_set
from streamer.offline.reports.indicator_summary import IndicatorSummary, Rows

MAX_LEVELS = 4
"""The number of graded outputs whose indicators are assessed."""
SILENCE_INTERVALS = 10
"""A pause of this many median intervals is a silence, even if a slowly ageing input keeps the belief valid."""


def list_final_outputs(model: Model) -> list[str]:
    """Return the outputs that are not an ancestor of another output."""
    ancestors: set[str] = set()
    for nodes in (model.network.bayesian, model.network.belief_nodes):
        parents = [parent for name in model.outputs if name in nodes for parent in nodes[name].parents]
        ancestors.update(get_ancestral_set(nodes, parents))
    return [name for name in model.outputs if name not in ancestors]


def list_levels(model: Model) -> list[str]:
    """Return the graded outputs whose limiting indicators are reported: the final ones, or else any."""
    graded, final = list_graded_outputs(model), list_final_outputs(model)
    return ([name for name in graded if name in final] or graded)[:MAX_LEVELS]


@dataclass(frozen=True)
class Run:
    """The beliefs of one track, up to a restart of its clock."""

    name: str
    track: str
    rows: Rows
    seconds: Floats
    """The time for which each belief counts."""
    precedes_gap: Bools
    """Marks the last row before each silence."""


class BeliefHistory:
    """Accumulates the steps of a replay. The engine must be stepped with observations enabled."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.indicators = {level: IndicatorSummary(model, level) for level in list_levels(model)}
        self.tracks: dict[str, int] = {}
        self.rows: Rows = np.empty(0, np.void)
        """The rows of all runs, in order. `split_runs` sets it."""
        # A bytearray grows by reallocation, which needs no second copy of the rows.
        self._buffer = bytearray()

    def add_step(self, step: Step, **extra_columns: NDArray[Any]) -> None:
        """Append the rows of `step`, which must not be empty. Every call must give the same `extra_columns`."""
        columns: dict[str, NDArray[Any]] = {
            "track": np.array([self.tracks.setdefault(name, len(self.tracks)) for name in step.track], np.int32),
            "t": step.t,
            "valid_until": step.valid_until,
            "stage": step.stage.astype(np.int16),
            "fresh": np.hstack([np.asarray(observations.freshness) > 0 for observations in step.observations]).T,
            **extra_columns,
        }
        for name, result in step.results.items():
            columns[f"verdict {name}"] = result.verdict.astype(np.int16)
            columns[f"probability {name}"] = result.probability.astype(np.float16)
        for level, summary in self.indicators.items():
            columns[f"grade {level}"], columns[f"gain {level}"] = summary.assess_step(step)
        rows = np.empty(len(step), [(name, column.dtype, column.shape[1:]) for name, column in columns.items()])
        for name, column in columns.items():
            rows[name] = column
        self._buffer += rows.tobytes()
        self.rows = np.empty(0, rows.dtype)

    def split_runs(self) -> list[Run]:
        """Return the runs, in order of their tracks' first beliefs. No step may be added afterwards."""
        if not self._buffer:
            return []
        rows = np.frombuffer(self._buffer, self.rows.dtype)
        order = np.argsort(rows["track"], kind="stable")
        for name in rows.dtype.names or ():
            rows[name] = rows[name][order]
        self.rows = rows = _drop_future_empty_beliefs(rows)
        ends = np.flatnonzero((np.diff(rows["track"], append=-1) != 0) | find_run_ends(rows["t"])) + 1
        tracks, names = rows["track"][ends - 1], list(self.tracks)
        run_indices = np.arange(len(tracks)) - np.searchsorted(tracks, tracks)
        return [
            Run(format_run_name(names[track], run_index), names[track], run_rows, *self._compute_durations(run_rows))
            for track, run_index, run_rows in zip(tracks, run_indices, np.split(rows, ends[:-1]), strict=True)
        ]

    def _compute_durations(self, rows: Rows) -> tuple[Floats, Bools]:
        """A belief counts until the next one, or until it is stale. Before a silence it counts one median interval."""
        intervals = np.append(np.diff(rows["t"]), 0)
        seconds = np.minimum(intervals, np.maximum(rows["valid_until"] - rows["t"], 0))
        precedes_gap = intervals > self.model.spec.ageing.stale
        if precedes_gap.any():
            median_interval = np.median(intervals[intervals > 0])
            precedes_gap &= intervals > np.minimum(seconds, SILENCE_INTERVALS * median_interval)
            seconds[precedes_gap] = np.minimum(seconds[precedes_gap], median_interval)
        if not seconds.any():
            # A run of zero duration, such as a row in a table of cases, counts as one second.
            seconds[-1] = 1
        return seconds, precedes_gap


def select_timeline_rows(run: Run, is_change: Bools, max_points: int) -> Ints:
    """Return the indices of evenly spaced rows, and of the rows on both sides of each change and silence.

    `is_change`, shape (row_count - 1,), marks the rows that differ from their successors.
    """
    change_rows = downsample(np.flatnonzero(is_change | run.precedes_gap[:-1]), max_points)
    even_rows = downsample(np.arange(len(run.rows)), max_points // 2)
    return np.unique(np.concatenate((even_rows, change_rows, change_rows + 1)))


def downsample(values: Ints, max_count: int) -> Ints:
    """Return at most `max_count` evenly spaced `values`, including the first and the last."""
    return values if len(values) <= max_count else values[np.linspace(0, len(values) - 1, max_count).astype(np.intp)]


def _drop_future_empty_beliefs(rows: Rows) -> Rows:
    """Drop beliefs without fresh inputs that are dated after their track's next reading.

    A stage change that is stamped by the wall clock produces such a belief.
    """
    fresh_indices = np.where(rows["fresh"].any(axis=1), np.arange(len(rows)), len(rows) - 1)
    next_fresh = np.minimum.accumulate(fresh_indices[::-1])[::-1]
    is_future = (rows["track"][next_fresh] == rows["track"]) & (rows["t"][next_fresh] < rows["t"])
    return rows[~is_future] if is_future.any() else rows
