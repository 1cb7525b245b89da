"""Reads a labelled file, with the Reader that `replay` uses, into one frame and a table of its other columns."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from streamer.engine.events import Frame
from streamer.engine.track_clock import get_horizon
from streamer.errors import InputError, format_unknown_name, format_value
from streamer.learning.column_roles import resolve_column_options
from streamer.learning.fitting.recording_table import CollectedReadings, collect_readings, find_run_indices
from streamer.maths.array_types import Floats, Ints
from streamer.model.model import Model
from streamer.model.schema.motion import FIELDS
from streamer.names import normalize_column_name
from streamer.readers.default_timestamps import NOMINAL_INTERVAL
from streamer.readers.file_reader import EXTRA_PREFIX, LINE_NUMBER_KEY, Reader, UnmappedTable
from streamer.readers.input_file import InputFile, get_file_stem, raise_input_error
from streamer.readers.located_events import is_unordered
from streamer.readers.mapping.source import InputSchema
from streamer.readers.tabular.column_detection import Layout
from streamer.readers.tabular.table import Table
from streamer.readers.tabular.table_reader import concatenate_tables

_NOMINAL_TIMES_NOTE = f"no times: readings are taken to be {NOMINAL_INTERVAL:g} s apart"
_MAX_HEAD_CELLS = 500_000


@dataclass
class LabelledFrame:
    frame: Frame
    table: Table
    """The label, the group and the other columns, with a row for each row of `frame`."""
    label: str
    group_names: Sequence[Any] | None
    """For each row. None if each run, or each plain case, is a group of its own."""
    run_indices: Ints | None
    """For each row, the number of its track's clock restarts so far. None if the rows are plain cases."""
    used_columns: list[str | None]
    """The columns of `table` that cannot be further features."""
    notes: list[str]


def find_position_fields(fields: Collection[str]) -> tuple[str, str] | None:
    """Return ("lat", "lon") or ("x", "y") if both are in `fields`, or else None."""
    return next((pair for pair in (("lat", "lon"), ("x", "y")) if set(pair) <= set(fields)), None)


def encode_names(names: Any) -> tuple[Ints, list[str]]:
    """Return an integer code for each of `names`, in order of first appearance, and the name of each code."""
    codes = {name: code for code, name in enumerate(dict.fromkeys(names))}
    return np.fromiter(map(codes.__getitem__, names), np.intp, len(names)), list(map(str, codes))


@dataclass
class LabelledReader:
    """Reads the fields of `model` or, for fitting, the motion fields and those of the `start` model.

    With `model`, its `sources` apply and an invalid row is left out and counted, as in `replay`. Without, every column
    may be a feature, so no mapping applies, and an invalid row raises InputError.
    """

    label: str
    group: str | None
    ignore: Sequence[str]
    model: Model | None
    start: Model | None

    def read_file(self, path: str | Path, *, day_first: bool | None = None) -> LabelledFrame:
        """Read the file at `path`. Raise InputError if it has no valid row."""
        row_errors: list[str] = []
        notes: list[str] = []
        with InputFile(path, row_errors.append if self.model else raise_input_error, day_first=day_first) as file:
            reader = Reader(
                file,
                self._create_input_schema(),
                log_info=notes.append,
                extra_columns=[self.label, self.group] if self.group else [self.label],
                apply_mappings=self.model is not None,
            )
            content = reader.open_content()
            if isinstance(content, UnmappedTable):
                head = concatenate_tables(file.name, self._take_head_chunks(content.chunks))
                result = self._read_table(reader, head, further_chunks=content.chunks)
            else:
                readings = collect_readings(content, self._get_horizon())
                if not len(readings.frame.track):
                    raise InputError(row_errors[0] if row_errors else f"{file.name}: the file has no readings")
                result = (self._read_mapped if reader.source else self._read_recording)(reader, readings)
        if not len(result.table):
            raise InputError(row_errors[0])
        result.notes[:0] = [f"label from {format_value(result.label)}", *notes]
        if row_errors:
            result.notes.append(f"invalid rows left out: {len(row_errors):,}; the first is {row_errors[0]}")
        return result

    def _create_input_schema(self) -> InputSchema:
        if self.model:
            return InputSchema.from_model(self.model)
        return (
            InputSchema(FIELDS | self.start.fields, InputSchema.from_model(self.start).text)
            if self.start
            else InputSchema(FIELDS)
        )

    def _get_horizon(self) -> float:
        return get_horizon(self.model.spec if self.model else None)

    def _find_label_and_group(self, table: Table) -> tuple[str, str | None]:
        label, group = table.require_column(self.label), table.require_column(self.group) if self.group else None
        if group == label:
            raise InputError(
                f"{table.source}: {format_value(label)} is both label and group; group by what is not independent"
            )
        return label, group

    def _take_head_chunks(self, chunks: Iterator[Table]) -> Iterator[Table]:
        """Yield the chunks from which the layout is detected. Those that remain in `chunks` are converted one by one.

        Fitting needs the cells of all rows, and only delimited text has the same columns in every chunk.
        """
        cell_count = 0
        for chunk in chunks:
            yield chunk
            cell_count += len(chunk) * len(chunk.columns)
            if self.model and chunk.separator and cell_count >= _MAX_HEAD_CELLS:
                return

    def _read_table(
        self, reader: Reader, table: Table, run_indices: Ints | None = None, further_chunks: Iterable[Table] = ()
    ) -> LabelledFrame:
        """Read a table by its column names. A recording passes its `run_indices`."""
        label, group = self._find_label_and_group(table)
        age_columns = [name for name in table.names if name.startswith("ages.")]
        skipped = [label, *resolve_column_options(table, self.ignore), *age_columns]
        layout, has_tracks = self._select_layout(reader, table, skipped, group)
        notes = layout.describe_bindings() + ([_NOMINAL_TIMES_NOTE] if has_tracks and not layout.time else [])
        group_column = group or (layout.track if run_indices is None else None)
        is_grouped_by_track = has_tracks and group_column == layout.track
        kept_columns = {label, *age_columns, None if is_grouped_by_track else group_column}
        frames, tables = [], []
        for chunk in chain([table], further_chunks):
            frame, rows = reader.read_rows(chunk, layout if has_tracks else replace(layout, track=None))
            columns = {name: cells for name, cells in chunk.columns.items() if not self.model or name in kept_columns}
            kept_table = replace(chunk, columns=columns)
            frames.append(frame)
            tables.append(kept_table.select_rows(rows) if len(rows) < len(chunk) else kept_table)
        if len(frames) == 1:
            table = tables[0]
        else:
            frame, table = _concatenate_frames(frames), concatenate_tables(table.source, tables)
        if run_indices is not None:
            run_indices = run_indices[rows]
        elif has_tracks and is_unordered(frame):
            run_indices = np.zeros(len(table), np.intp)  # `replay` sorts such a table too.
        elif has_tracks:
            tracks, _ = encode_names(frame.track)
            run_indices = find_run_indices(tracks, np.asarray(frame.t, float), frame.sensor, self._get_horizon())
        group_names: Any = None
        if group_column:
            group_names = frame.track if is_grouped_by_track else table.get_text(group_column)
        return LabelledFrame(frame, table, label, group_names, run_indices, [*skipped, group, *layout.columns], notes)

    def _read_recording(self, reader: Reader, readings: CollectedReadings) -> LabelledFrame:
        """Any of a recording's values may be a feature, so they become the columns of a table."""
        frame = readings.frame
        values, truth = _split_extra_columns(frame.values)
        line_numbers = np.array(values.pop(LINE_NUMBER_KEY))
        ages = {f"ages.{name}": column for name, column in (frame.ages or {}).items()}
        roles: Any = {"track": frame.track, "t": frame.t, "sensor": frame.sensor, "stage": frame.stage}
        requested = {normalize_column_name(name) for name in reader.extra_columns}
        extras = {name: column for name, column in truth.items() if normalize_column_name(name) in requested}
        table = Table(reader.file.name, values | ages | roles | extras, line_numbers)
        if table.find_column(self.label) is None:
            names = ", ".join(map(format_value, sorted(truth)[:8]))
            remedy = f"it has {names}" if truth else f'add "truth": {{"{self.label}": ...}}'
            raise InputError(f"{table.source}: no reading has {format_value(self.label)} in its truth; {remedy}")
        return self._read_table(reader, table, readings.run_indices)

    def _read_mapped(self, reader: Reader, readings: CollectedReadings) -> LabelledFrame:
        assert reader.source
        frame, spec = readings.frame, reader.source.spec
        values, extras = _split_extra_columns(frame.values)
        for name in reader.extra_columns:
            if name not in extras:
                raise InputError(f"{reader.file.name}: {format_unknown_name('column', name, reader.column_names)}")
        table = Table(reader.file.name, extras, np.arange(len(frame.track)) + 1)
        label, group = self._find_label_and_group(table)
        ignored = {normalize_column_name(name) for option in self.ignore for name in (option, *option.split(","))}
        frame.values = {
            name: column if name in reader.schema.text else np.array(column, float)
            for name, column in values.items()
            if ignored.isdisjoint(
                map(normalize_column_name, [name, *(path for rule in spec.values[name] for path in rule.paths)])
            )
        }
        frame.ages = {name: np.array(column, float) for name, column in (frame.ages or {}).items()}
        names_tracks = set(frame.track) != {get_file_stem(table.source)}
        has_tracks = not reader.clock.used or self._needs_tracks() or (names_tracks and find_position_fields(values))
        group_names: Any = table.get_text(group) if group else frame.track if names_tracks else None
        notes = [_NOMINAL_TIMES_NOTE] if has_tracks and reader.clock.used else []
        return LabelledFrame(frame, table, label, group_names, readings.run_indices if has_tracks else None, [], notes)

    def _needs_tracks(self) -> bool:
        return self.model is not None and self.model.spec.motion is not None

    def _select_layout(
        self, reader: Reader, table: Table, skipped: list[str], group: str | None
    ) -> tuple[Layout, bool]:
        """Return the columns' roles, and whether the rows are readings of tracks rather than plain cases."""
        layout = reader.detect_layout(table, skip=skipped)
        has_position = find_position_fields(layout.values) is not None
        if layout.time and not layout.track and has_position:
            if group is None:
                _check_single_track(table, layout, reader.log_info if self.model else raise_input_error)
            layout = replace(layout, track=group)
        # Any two of tracks, times and positions show tracks. So does one vehicle's log, in the order of its times.
        if (
            self._needs_tracks()
            or bool(layout.track) + bool(layout.time) + has_position > 1
            or (layout.time and (_compute_time_steps(table, layout) > 0).all())
        ):
            return layout, True
        known_model = self.model or self.start
        values = {name: column for name, column in layout.values.items() if known_model and name in known_model.fields}
        stage = layout.stage if self.model and self.model.stages else None
        return Layout(layout.track, stage=stage, values=values), False


def _concatenate_frames(frames: list[Frame]) -> Frame:
    """Join frames of one layout. Their `values` are emptied column by column, which bounds the peak memory."""

    def concatenate_columns(parts: list[Any]) -> Any:
        if parts[0] is None or isinstance(parts[0], str):
            return parts[0]
        if all(isinstance(part, np.ndarray) for part in parts):
            return np.concatenate(parts)
        return list(chain.from_iterable(part.tolist() if isinstance(part, np.ndarray) else part for part in parts))

    value_parts: list[Any] = [frame.values for frame in frames]
    values = {name: concatenate_columns([part.pop(name) for part in value_parts]) for name in list(value_parts[0])}
    track, t, sensor, stage = (
        concatenate_columns([getattr(frame, name) for frame in frames]) for name in ("track", "t", "sensor", "stage")
    )
    return Frame(track, t, values, sensor, stage=stage)


def _split_extra_columns(columns: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    values = {name: column for name, column in columns.items() if not name.startswith(EXTRA_PREFIX)}
    return values, {name.removeprefix(EXTRA_PREFIX): column for name, column in columns.items() if name not in values}


def _compute_time_steps(table: Table, layout: Layout) -> Floats:
    return np.diff(np.asarray(replace(layout, values={}).build_frame(table, {}).t, float))


def _check_single_track(table: Table, layout: Layout, report: Callable[[str], None]) -> None:
    """Without a track column, the rows of several vehicles would be joined into one path."""
    assert layout.time
    steps = _compute_time_steps(table, layout)
    if ((steps < 0).any() and (steps > 0).any()) or (not layout.sensor and (steps == 0).sum() > len(steps) / 4):
        report(
            f"{table.source}: the times in {format_value(layout.time.column)} repeat or go back, but no"
            " column names the"
            " tracks; give that column as --group, or sort the rows of a single track by time"
        )
