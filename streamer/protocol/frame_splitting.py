"""Splits a file's events into message-sized events."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from streamer.engine.events import Frame, Reading, StageChange
from streamer.protocol.payloads import InputEvent

FRAME_ROWS = 2000


def split_into_rows(event: InputEvent) -> Iterable[InputEvent]:
    """Split a well-formed frame into one event per row. Return any other event unchanged, in a list."""
    return (
        frame_to_events(_convert_columns_to_lists(event), single=True)
        if isinstance(event, Frame) and _is_well_formed(event)
        else [event]
    )


def split_for_publishing(events: Iterable[InputEvent], *, frames: bool, paced: bool) -> Iterator[InputEvent]:
    """Yield single readings, or with `frames`, frames of at most `FRAME_ROWS` rows.

    With `paced`, a frame spans at most one second.
    """
    for event in events:
        if not frames or not isinstance(event, Frame) or not _is_well_formed(event):
            yield from split_into_rows(event)
        else:
            starts = set(range(0, len(event.track), FRAME_ROWS))
            if paced and (times := np.asarray(event.t, object)).ndim and all(type(t) in (int, float) for t in times):
                starts.update((np.flatnonzero(np.diff(times // 1)) + 1).tolist())
            boundaries = [*sorted(starts), len(event.track)]
            yield from (event.select_rows(range(start, end)) for start, end in pairwise(boundaries))


def _is_well_formed(frame: Frame) -> bool:
    """Return whether all columns have one length.

    A recording may contain a malformed frame, which the service rejects.
    """
    if not isinstance(frame.ages, dict | None):
        return False
    columns = [frame.t, frame.sensor, frame.stage, *(frame.ages or {}).values()]
    lists = [column for column in columns if isinstance(column, list)]
    return all(
        isinstance(c, list | np.ndarray) and len(c) == len(frame.track) for c in [*frame.values.values(), *lists]
    )


def column_to_list(column: Any) -> Any:
    """Convert an array to a list, with None for NaN. Return any other column unchanged."""
    return np.where(np.isnan(column), None, column).tolist() if isinstance(column, np.ndarray) else column  # type: ignore[call-overload]


def _convert_columns_to_lists(frame: Frame) -> Frame:
    return replace(
        frame, t=column_to_list(frame.t), values={name: column_to_list(column) for name, column in frame.values.items()}
    )


def frame_to_events(frame: Frame, single: bool = False) -> Iterator[InputEvent]:
    """Yield a mapped frame whole, or with `single`, row by row.

    A row without a track is a stage change for all tracks, and splits the frame.
    """
    tracks = frame.track
    if not single and None not in tracks:
        yield from [frame] if len(tracks) else []
        return
    start = 0
    for row, track in enumerate(tracks):
        if single or track is None:
            if start < row:
                yield frame.select_rows(range(start, row))
            yield row_to_event(frame, row)
            start = row + 1
    if start < len(tracks):
        yield frame.select_rows(range(start, len(tracks)))


def row_to_event(frame: Frame, row: int) -> Reading | StageChange:
    """Return the event of one `row` of a frame whose columns are lists."""

    def get_cell(column: Any) -> Any:
        return column[row] if isinstance(column, list) else column

    values = {name: value for name, column in frame.values.items() if (value := column[row]) is not None}
    track, t, stage = frame.track[row], get_cell(frame.t), get_cell(frame.stage)
    if stage is not None and not values:
        return StageChange(track, t, stage, frame.received)
    ages = {name: age for name, column in (frame.ages or {}).items() if name in values and (age := get_cell(column))}
    return Reading(track, t, values, get_cell(frame.sensor), ages or None, stage, frame.received)
