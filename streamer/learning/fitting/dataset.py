"""Loads labelled readings from a table or a recording into the columns that fitting and scoring use."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamer.engine.track_clock import format_run_name
from streamer.errors import InputError, format_value
from streamer.learning.column_roles import Columns, is_numeric_column, list_remaining_columns, read_categories
from streamer.learning.fitting.labelled_reader import LabelledFrame, LabelledReader, encode_names, find_position_fields
from streamer.learning.fitting.leakage import find_exclusion_reason
from streamer.maths.array_types import Bools, Floats, Ints
from streamer.model.model import Model
from streamer.readers.tabular.column_aliases import select_raw_fields
from streamer.readers.tabular.table import Table

Progress = Callable[[float], None]
"""A callback that receives each additional completed fraction of a job."""

_MIN_DUPLICATE_VALUES = 20
"""Tracks with fewer distinct numbers than this can be equal by chance."""


def ignore_progress(fraction: float) -> None:
    pass


def get_presence_mask(column: NDArray[Any]) -> Bools:
    """Return a mask of the rows of `column` that have a value."""
    return ~np.isnan(column) if column.dtype.kind == "f" else column.astype(bool)


def mask_values(column: NDArray[Any], rows: Bools | list[int]) -> NDArray[Any]:
    """Return a copy of `column` in which `rows` are missing."""
    column = column.copy()
    column[rows] = None
    return column


@dataclass(frozen=True)
class Examples:
    """Rows in the order of their tracks and, within a track, of time."""

    source: str
    label: str
    states: list[str]
    truth: Ints
    """Each row's state index; -1 for an unlabelled row, which still updates its track."""
    track: Ints
    t: Floats | None
    """None for a plain table, in which every row is a case, and a track, of its own."""
    group: Ints
    """Each row's group index. Rows of a group are not independent, so no split separates them."""
    group_names: list[str]
    values: Columns
    """Numbers with NaN, or objects with None, where a value is absent."""
    ages: Columns = field(default_factory=dict)
    sensor: NDArray[Any] | None = None
    stage: NDArray[Any] | None = None
    notes: list[str] = field(default_factory=list)
    """Messages that describe the role assigned to each column."""

    def __len__(self) -> int:
        return len(self.truth)

    @property
    def position(self) -> tuple[str, str] | None:
        """The names of the two position fields, if present."""
        return None if self.t is None else find_position_fields(self.values)

    def select_rows(self, rows: NDArray[Any] | slice) -> "Examples":
        """Return the examples at `rows`."""

        def select(attribute: Any) -> Any:
            return (
                {name: column[rows] for name, column in attribute.items()}
                if isinstance(attribute, dict)
                else attribute[rows]
            )

        names = ("truth", "track", "t", "group", "values", "ages", "sensor", "stage")
        return replace(
            self, **{name: select(attribute) for name in names if (attribute := getattr(self, name)) is not None}
        )

    def drop_random_values(self, probability: float, rng: np.random.Generator) -> "Examples":
        """Return a copy in which each value is missing with `probability`."""
        values = {
            name: mask_values(column, rng.random(len(self)) < probability) for name, column in self.values.items()
        }
        return replace(self, values=values)

    def compute_episode_indices(self) -> Ints:
        """Return each labelled row's episode index. An episode is a run of rows of one track with one label."""
        labelled = self.truth >= 0
        track, truth = self.track[labelled], self.truth[labelled]
        return np.cumsum((np.diff(track, prepend=track[:1]) != 0) | (np.diff(truth, prepend=truth[:1]) != 0))


def read_examples(
    path: str | Path,
    label: str,
    group: str | None = None,
    ignore: Sequence[str] = (),
    model: Model | None = None,
    start: Model | None = None,
    *,
    day_first: bool | None = None,
) -> Examples:
    """Read the fields of a model or, without one, every column that may be a feature and the fields of `start`."""
    reader = LabelledReader(label, group, ignore, model, start)
    examples = _build_examples(reader.read_file(path, day_first=day_first), model)
    if examples.t is None:
        return examples
    order = np.lexsort((examples.t, examples.track))
    values = examples.values
    # Column by column, so that no second copy of all values exists.
    sorted_values = {name: values.pop(name)[order] for name in list(values)}
    examples = replace(examples.select_rows(order), values=sorted_values)
    return _merge_duplicate_tracks(_align_groups_to_tracks(examples))


def _build_examples(data: LabelledFrame, model: Model | None) -> Examples:
    """Return the examples in the order of the file."""
    frame, table, notes = data.frame, data.table, data.notes
    values = {name: _to_array(column) for name, column in frame.values.items()}
    times = None if data.run_indices is None else np.asarray(frame.t, float)
    row_tracks: Any = table.rows if times is None else frame.track
    if data.run_indices is not None and data.run_indices.any():
        row_tracks = list(map(format_run_name, frame.track, data.run_indices.tolist()))
        restart_count = len(set(row_tracks)) - len(set(frame.track))
        notes.append(f"clock restarts: {restart_count:,}; each starts another track")
    track, track_names = encode_names(row_tracks)
    groups, group_names = track, track_names
    if data.group_names is not None and data.group_names is not row_tracks:
        groups, group_names = encode_names([name or "" for name in data.group_names])
    for name in () if model else list_remaining_columns(table, data.used_columns):
        is_numeric = is_numeric_column(table, name)
        column = (
            table.parse_numbers(name)
            if is_numeric
            else _to_array([category or None for category in read_categories(table, name)])
        )
        if reason := find_exclusion_reason(table, name, column, track, times):
            notes.append(f"{format_value(name)} left out: {reason}")
        else:
            values[name] = column
            notes.append(f"{format_value(name)} as a {'number' if is_numeric else 'category'}")
    if not values:
        raw_fields = ", ".join(select_raw_fields(model.fields)[:9]) if model else ""
        expected = f"an input of model {model.name} ({raw_fields})" if model else "a feature"
        raise InputError(f"{table.source}: no column can be {expected}; check the header")

    ages = {name: table.parse_numbers(f"ages.{name}") for name in values if f"ages.{name}" in table.columns}
    ages |= {name: np.asarray(column) for name, column in (frame.ages or {}).items() if name in values}
    states, truth = _encode_labels(table, data.label)
    return Examples(
        table.source,
        data.label,
        states,
        truth,
        track,
        times,
        groups,
        group_names,
        values,
        ages,
        None if isinstance(frame.sensor, str) else _to_array(frame.sensor),
        None if frame.stage is None else _to_array(frame.stage),
        notes,
    )


def _encode_labels(table: Table, label: str) -> tuple[list[str], Ints]:
    labels = read_categories(table, label)
    states = sorted(set(labels) - {""})
    if not states:
        raise InputError(f"{table.source}: column {format_value(label)} is empty; give the rows their labels")
    codes = {"": -1} | {state: code for code, state in enumerate(states)}
    return states, np.array([codes[cell] for cell in labels])


def _to_array(cells: Any) -> NDArray[Any]:
    return cells if isinstance(cells, np.ndarray) else np.array(cells, object)


def _align_groups_to_tracks(examples: Examples) -> Examples:
    """Assign each whole track to the group of its first row, since its features depend on its history."""
    return replace(examples, group=examples.group[np.searchsorted(examples.track, examples.track)])


def _merge_duplicate_tracks(examples: Examples) -> Examples:
    """Merge the groups of tracks that have the same numeric readings, so that no split tests on a training copy."""
    numeric_columns = [column for column in examples.values.values() if column.dtype.kind == "f"]
    if not numeric_columns:
        return examples
    starts = np.flatnonzero(np.diff(examples.track, prepend=-1))
    merged_groups, notes = np.arange(len(examples.group_names)), []
    first_groups: dict[bytes, int] = {}
    for group, start, end in zip(examples.group[starts], starts, [*starts[1:], len(examples)], strict=True):
        readings = np.concatenate([column[start:end] for column in numeric_columns])
        first_group = first_groups.setdefault(hashlib.sha256(readings.data).digest(), group)
        if merged_groups[first_group] != merged_groups[group] and len(np.unique(readings)) >= _MIN_DUPLICATE_VALUES:
            merged_groups[merged_groups == merged_groups[group]] = merged_groups[first_group]
            notes.append(" and ".join(format_value(examples.group_names[index]) for index in (first_group, group)))
    if not notes:
        return examples
    note = f"tracks with the same readings count as one group: {len(notes):,} merged, the first being {notes[0]}"
    return replace(examples, group=merged_groups[examples.group], notes=[*examples.notes, note])
