"""Events with their location in a file, which is preserved when a table is sorted by time."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, chain, islice, repeat
from typing import Any, NamedTuple

import numpy as np

from streamer.engine.events import Frame
from streamer.protocol.frame_splitting import FRAME_ROWS, column_to_list, split_into_rows
from streamer.protocol.payloads import InputEvent

MIN_TIME_DECREASES = 5
_SAMPLE_ROWS = 4096

RowLocator = Callable[[int], str]


class LocatedEvent(NamedTuple):
    event: InputEvent
    row_locator: RowLocator
    """Formats the file location of a row of the event."""

    def split_rows(self) -> Iterator[LocatedEvent]:
        """Yield one located event per row."""
        for row, single in enumerate(split_into_rows(self.event)):
            yield LocatedEvent(single, remap_locator(self.row_locator, [row]))


def remap_locator(row_locator: RowLocator, rows: Sequence[int]) -> RowLocator:
    """Return a locator for a selection of rows: its row i is row `rows[i]` of `row_locator`."""
    return lambda row: row_locator(rows[row])


def is_unordered(frame: Frame) -> bool:
    """Return whether the times of a (track, sensor) pair decrease more often than transmission delays explain."""
    if not isinstance(frame.t, list | np.ndarray):
        return False
    sensors = repeat("") if isinstance(frame.sensor, str) else frame.sensor
    last_times: dict[Any, float] = {}
    change_count = decrease_count = 0
    for key, t in islice(zip(zip(frame.track, sensors, strict=False), frame.t, strict=True), _SAMPLE_ROWS):
        previous_time, last_times[key] = last_times.get(key, t), t
        change_count, decrease_count = change_count + (t != previous_time), decrease_count + (t < previous_time)
    return (
        decrease_count >= MIN_TIME_DECREASES and decrease_count > change_count / 3
    ) or decrease_count == change_count > 1


def sort_by_time(located_frames: Iterable[LocatedEvent]) -> Iterator[LocatedEvent]:
    """Concatenate all frames, sort their rows stably by time, and yield frames of at most `FRAME_ROWS` rows."""
    frames, locators = zip(*located_frames, strict=True)
    starts = [0, *accumulate(len(frame.track) for frame in frames)]

    def locate_row(row: int) -> str:
        frame_index = bisect_right(starts, row) - 1
        return str(locators[frame_index](row - starts[frame_index]))

    combined = _concatenate_frames(frames)
    order = np.argsort(np.asarray(combined.t), kind="stable")
    for start in range(0, len(order), FRAME_ROWS):
        rows = order[start : start + FRAME_ROWS].tolist()
        yield LocatedEvent(combined.select_rows(rows), remap_locator(locate_row, rows))


def _concatenate_frames(frames: Sequence[Frame]) -> Frame:
    def concatenate_column(parts: list[Any]) -> Any:
        """Concatenate one column. A part may be None, or a scalar that applies to its whole frame."""
        if all(isinstance(part, np.ndarray) for part in parts):
            return np.concatenate(parts)
        lists = (
            column_to_list(part) if isinstance(part, list | np.ndarray) else repeat(part, len(frame.track))
            for part, frame in zip(parts, frames, strict=True)
        )
        return list(chain.from_iterable(lists))

    def concatenate_columns(parts: Sequence[Any]) -> dict[str, Any]:
        return {
            name: concatenate_column([part.get(name) for part in parts])
            for name in dict.fromkeys(chain.from_iterable(parts))
        }

    return Frame(
        concatenate_column([frame.track for frame in frames]),
        concatenate_column([frame.t for frame in frames]),
        concatenate_columns([frame.values for frame in frames]),
        concatenate_column([frame.sensor for frame in frames]),
        concatenate_columns([frame.ages or {} for frame in frames]) or None,
        concatenate_column([frame.stage for frame in frames]) if any(frame.stage for frame in frames) else None,
    )
