"""Summarizes a replay: time in each verdict by stage, the indicators that lowered a level, timelines and gaps."""

import heapq
from dataclasses import asdict
from typing import Any

import numpy as np

from streamer.engine.step_result import Step
from streamer.maths.array_types import Bools, Floats
from streamer.model.description import describe_model
from streamer.model.model import Model
from streamer.offline.reports.belief_history import BeliefHistory, Run, downsample, select_timeline_rows
from streamer.offline.reports.data_gaps import Gap, find_gaps
from streamer.offline.reports.indicator_summary import Rows

MAX_DETAILED_TRACKS = 200
"""The number of tracks, longest first, that get a detail view. The overall statistics include all tracks."""
MAX_LISTED_GAPS = 50
_MAX_TOTAL_POINTS = 40_000


class Mission:
    """Accumulates the steps of a replay. The engine must be stepped with observations enabled."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._history = BeliefHistory(model)
        self._skipped_counts = {"refused": 0, "duplicates": 0}

    def add_step(self, step: Step) -> None:
        """Append the rows of `step`, and count its rejected and duplicate readings."""
        self._skipped_counts["refused"] += len(step.refused)
        self._skipped_counts["duplicates"] += step.duplicates
        if len(step):
            self._history.add_step(step)

    def build_summary(self) -> dict[str, Any]:
        """Return the report's data: statistics over all tracks, and statistics and time series for the longest runs."""
        runs = self._history.split_runs()
        inputs, min_gap_seconds = list(self._model.network.inputs), self._model.spec.ageing.fresh
        gaps = {
            run.name: find_gaps(run.rows["t"], run.precedes_gap, run.rows["fresh"], inputs, min_gap_seconds)
            for run in runs
        }
        detailed = sorted(heapq.nlargest(MAX_DETAILED_TRACKS, range(len(runs)), lambda index: len(runs[index].rows)))
        max_points = min(_MAX_TOTAL_POINTS // len(detailed), 1500)
        return {
            "model": describe_model(self._model),
            "track_count": len(self._history.tracks),
            "run_count": len(runs),
            **self._skipped_counts,
            "all": self._compute_statistics(self._history.rows, runs, gaps),
            "tracks": [
                {
                    "name": run.name,
                    **self._compute_statistics(run.rows, [run], gaps),
                    "series": build_series(self._history, run, max_points),
                }
                for run in (runs[index] for index in detailed)
            ],
        }

    def _compute_statistics(self, rows: Rows, runs: list[Run], gaps_by_run: dict[str, list[Gap]]) -> dict[str, Any]:
        """Summarize `runs`, whose rows in order are `rows`."""
        seconds = np.concatenate([run.seconds for run in runs])
        is_change = _find_verdict_changes(self._model, rows)
        is_change[:, np.cumsum([len(run.rows) for run in runs])[:-1] - 1] = False
        gaps = [(run.name, gap) for run in runs for gap in gaps_by_run[run.name]]
        longest = heapq.nlargest(MAX_LISTED_GAPS, gaps, key=lambda entry: entry[1].seconds)
        return {
            "start": rows["t"].min(),
            "beliefs": len(rows),
            "seconds": seconds.sum(),
            "changes": is_change.sum(axis=1),
            "by_stage": {name: self._sum_seconds_by_stage(name, rows, seconds) for name in self._model.outputs},
            "indicators": {
                level: summary.build_summary(rows, seconds) for level, summary in self._history.indicators.items()
            },
            "gap_count": len(gaps),
            "gaps": [{"track": track, **asdict(gap)} for track, gap in longest],
        }

    def _sum_seconds_by_stage(self, output: str, rows: Rows, seconds: Floats) -> Floats:
        """Return the seconds in each verdict, shape (stages, states + 1). The last column is no verdict."""
        shape = len(self._model.stage_networks), len(self._model.states[output]) + 1
        cells = np.ravel_multi_index((rows["stage"], rows[f"verdict {output}"]), shape, mode="wrap")
        return np.bincount(cells, seconds, shape[0] * shape[1]).astype(float).reshape(shape)


def build_series(history: BeliefHistory, run: Run, max_points: int) -> dict[str, Any]:
    """Downsample `run` for a timeline. An indicator has its worst grade between two samples."""
    rows, model = run.rows, history.model
    is_change = _find_verdict_changes(model, rows).any(axis=0) | (np.diff(rows["stage"]) != 0)
    indices = select_timeline_rows(run, is_change, max_points)
    sampled, gaps = rows[indices], downsample(np.flatnonzero(run.precedes_gap), max_points)
    return {
        "t": sampled["t"].copy(),
        "stage": sampled["stage"].copy(),
        "outputs": {
            name: {
                "verdict": sampled[f"verdict {name}"].copy(),
                "probability": np.ascontiguousarray(sampled[f"probability {name}"].T, float).round(2),
            }
            for name in model.outputs
        },
        "indicators": {
            name: states
            for level, summary in history.indicators.items()
            for name, states in summary.to_state_indices(np.maximum.reduceat(rows[f"grade {level}"], indices)).items()
        },
        "gaps": np.column_stack((rows["t"][gaps] + run.seconds[gaps], rows["t"][gaps + 1])),
    }


def _find_verdict_changes(model: Model, rows: Rows) -> Bools:
    """Mark the rows whose verdict differs from the next row's, shape (outputs, rows - 1)."""
    return np.array([np.diff(rows[f"verdict {name}"]) != 0 for name in model.outputs])
