"""The data from which a report draws one flight: its timeline and its path."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymap3d

from streamer.engine.events import Frame, Reading
from streamer.engine.step_result import Step
from streamer.maths.array_types import Floats
from streamer.offline.flights.events import find_events
from streamer.offline.reports.belief_history import BeliefHistory, Run, list_final_outputs
from streamer.offline.reports.mission_summary import build_series
from streamer.readers.located_events import LocatedEvent

MAX_POINTS = 600
_POSITION_FIELDS = "lat", "lon", "x", "y"


def extract_positions(step: Step, batch: Sequence[LocatedEvent]) -> Floats:
    """Return lat, lon, x and y of the reading in `batch` behind each row of `step`, or NaN. Shape (rows, 4)."""
    positions, fields = np.full((len(step), len(_POSITION_FIELDS)), np.nan), step.model.columns
    for row, (event_index, frame_row) in enumerate(
        zip(step.event_index.tolist(), step.frame_row.tolist(), strict=True)
    ):
        event = batch[event_index].event
        for column, name in enumerate(_POSITION_FIELDS):
            if isinstance(event, Reading | Frame) and name in fields.index and name in event.values:
                value = event.values[name][frame_row] if isinstance(event, Frame) else event.values[name]
                positions[row, column] = fields.all[fields.index[name]].encode(value)
    return positions


def build_drawing(history: BeliefHistory, run: Run, boot_time: float | None) -> dict[str, Any]:
    """Return the timeline of the final outputs, and the path in metres east and north of its first point."""
    series = build_series(history, run, MAX_POINTS)
    times, (_, in_flight) = series["t"], find_events(history.model, run.rows["conditions"])
    rows = np.searchsorted(run.rows["t"], times, "right") - 1
    return {
        "boot_time": boot_time,
        "t": times.round(2),
        "stage": series["stage"],
        "gaps": series["gaps"].round(2),
        "verdicts": {name: series["outputs"][name]["verdict"] for name in list_final_outputs(history.model)},
        "in_flight": in_flight[rows].astype(np.int8),
        "path": _interpolate_path(run, times),
    }


def _interpolate_path(run: Run, times: Floats) -> Floats | None:
    """Return east and north at `times`, shape (2, len(times)), with NaN where no position is recent."""
    lat, lon, x, y = run.rows["position"].T
    has_gnss, has_local = (np.abs(lat) <= 90) & (np.abs(lon) <= 360), np.isfinite(x + y)
    if has_gnss.sum() >= max(has_local.sum(), 1):
        lat, lon, fix_times = lat[has_gnss], lon[has_gnss], run.rows["t"][has_gnss]
        east, north, _ = pymap3d.geodetic2enu(lat, lon, np.zeros_like(lat), lat[0], lon[0], 0)
    elif has_local.any():
        east, north, fix_times = (
            x[has_local] - x[has_local][0],
            y[has_local] - y[has_local][0],
            run.rows["t"][has_local],
        )
    else:
        return None
    path = np.array([np.interp(times, fix_times, np.atleast_1d(values)) for values in (east, north)]).round(2)
    previous_fixes = np.searchsorted(fix_times, times, "right") - 1
    max_age = 3 * np.median(np.diff(fix_times)) if len(fix_times) > 1 else 0
    path[:, (previous_fixes < 0) | (times - fix_times[previous_fixes] > max_age)] = np.nan
    return path
