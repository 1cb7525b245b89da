"""Streams the events of any file that `replay` accepts. The format is detected from the content."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, islice
from typing import Any, cast

import numpy as np

from streamer.engine.events import Frame, StageChange
from streamer.errors import InputError
from streamer.model.schema.motion import FIELDS
from streamer.model.schema.sources import SourceSpec
from streamer.names import normalize_column_name
from streamer.protocol.frame_splitting import column_to_list, frame_to_events
from streamer.protocol.payloads import InputEvent
from streamer.readers.default_timestamps import NominalClock
from streamer.readers.feeds import dataflash, mavlink, sbs, ulog
from streamer.readers.feeds.flight_log import read_flight_log
from streamer.readers.input_file import InputFile, get_file_stem
from streamer.readers.json_stream import is_json, read_json
from streamer.readers.located_events import LocatedEvent, RowLocator, is_unordered, remap_locator, sort_by_time
from streamer.readers.mapping.downsampler import Downsampler
from streamer.readers.mapping.record_batch import Records, TableRecords
from streamer.readers.mapping.source import InputSchema, Source, create_path_rules, list_feed_names, load_shipped_feed
from streamer.readers.mapping.topic_mapper import compile_sources
from streamer.readers.mapping.unmatched_paths import PathChecker
from streamer.readers.midnight_rollover import MidnightUnwrapper
from streamer.readers.recordings import is_recording, read_recording
from streamer.readers.remote_id.framing import read_messages
from streamer.readers.remote_id.messages import FEED_NAME as REMOTE_ID
from streamer.readers.remote_id.messages import create_records, expand_items, find_first_broadcast
from streamer.readers.remote_id.normalizer import Normalizer
from streamer.readers.tabular.column_aliases import select_raw_fields
from streamer.readers.tabular.column_detection import Layout, detect_columns
from streamer.readers.tabular.table import RowErrors, Table
from streamer.readers.tabular.table_reader import is_parquet, read_chunks, read_json_chunks
from streamer.readers.tabular.unit_verification import read_ahead_for_units

__all__ = ["LocatedEvent", "Reader", "detect_flight_log"]

BATCH_RECORDS = 1024
_ON_GROUND_INDEX = 8
"""The index of `on_ground` in an OpenSky state vector."""
_AIS_CATCHER = "ais-catcher"
_EMPTY_MESSAGE_EXAMPLES = {
    REMOTE_ID: "status and Basic ID",
    _AIS_CATCHER: "static data, base stations, and any that AIS-catcher did not decode (use its `-o 5`)",
}
EXTRA_PREFIX = "\0extra:"
"""Marks an extra column among an event's values, where sorting and downsampling keep it with its rows."""
LINE_NUMBER_KEY = "\0line"
"""Gives the line of a recording's event, beside its `truth`."""


@dataclass
class UnmappedTable:
    """A table to which no mapping applies, so that its columns are detected by name."""

    chunks: Iterator[Table]
    may_sort: bool


class Reader:
    """The events of a file. Row errors go to the file's `report`, and assumptions to `log_info`.

    `extra_columns` are the label, which is never detected as an input, and then others such as a group. They are added
    under `EXTRA_PREFIX` to the values of mapped events; so is a recording's `truth`, if there are any.
    Without `apply_mappings`, tables and JSON objects are never mapped.
    """

    def __init__(
        self,
        file: InputFile,
        schema: InputSchema,
        clock: NominalClock | None = None,
        log_info: Callable[[str], None] = lambda _: None,
        *,
        extra_columns: Sequence[str] = (),
        apply_mappings: bool = True,
    ) -> None:
        self.file, self.schema, self.log_info = file, schema, log_info
        self.clock = clock or NominalClock()
        self.extra_columns = extra_columns
        self.source: Source | None = None
        """The mapping in use, once reading has started."""
        self.column_names: list[str] = []
        """The header of a table, once it has been opened."""
        self._apply_mappings = apply_mappings
        self._days = MidnightUnwrapper()
        self._model_sources = [source for source in compile_sources(schema) if not source.spec.feed]

    def __iter__(self) -> Iterator[LocatedEvent]:
        return self.read_events(self.open_content())

    def read_events(self, content: Iterator[LocatedEvent] | UnmappedTable) -> Iterator[LocatedEvent]:
        """Return the events of `content`, which is the result of `open_content` or `open_tables`."""
        if not isinstance(content, UnmappedTable):
            return content
        frames = self._read_unmapped(read_ahead_for_units(content.chunks, self.detect_layout))
        return self._sort_if_unordered(frames) if content.may_sort else frames

    def open_content(self) -> Iterator[LocatedEvent] | UnmappedTable:
        """Detect the file's format. Return its events, or a table for `detect_layout` and `read_rows`."""
        file = self.file
        if is_parquet(file):
            return self.open_tables(read_chunks(file))
        if flight_log_feed := detect_flight_log(file):
            return self._read_flight_log(self.schema.compile_feed(flight_log_feed))
        if is_recording(file):
            return self._read_recording()
        if self._has_remote_id():
            source = self.schema.compile_feed(REMOTE_ID)
            return self._read_mapped(source, self._batch_remote_id(source, read_messages(file)))
        if is_json(file):
            return self._open_json(read_json(file))
        if sbs.is_sbs(file):
            source = self.schema.compile_feed("sbs")
            return self._read_mapped(source, self._batch_records(source, sbs.read_sbs(file)))
        return self.open_tables(read_chunks(file))

    def read_rows(self, table: Table, layout: Layout) -> tuple[Frame, Any]:
        """Return a frame of the valid rows of `table`, and their indices. Invalid rows go to the file's `report`."""
        row_errors: RowErrors = {}
        frame = layout.build_frame(table, row_errors, self.clock, self._days)
        if not row_errors:
            return frame, range(len(table))
        self._report_row_errors(row_errors)
        rows = np.setdiff1d(range(len(table)), list(row_errors))
        return frame.select_rows(rows), rows

    def _read_recording(self) -> Iterator[LocatedEvent]:
        for line, event, truth in read_recording(self.file, self.clock):
            if self.extra_columns and not isinstance(event, StageChange):
                extras = {EXTRA_PREFIX + name: truth[name] for name in truth} if isinstance(truth, dict) else {}
                event.values = {**event.values, **extras, LINE_NUMBER_KEY: line}
            yield LocatedEvent(event, lambda _, line=line: f"{self.file.name}: line {line}")  # type: ignore[misc]

    def _select_extra_columns(self, records: Records, rows: list[int], frame: Frame) -> dict[str, list[Any]]:
        """A row without a track is a stage change for all tracks, and must stay without values."""
        return {
            EXTRA_PREFIX + name: [
                None if track is None else cells[row] for row, track in zip(rows, frame.track, strict=True)
            ]
            for name in self.extra_columns
            if (cells := records.get_cells(name))
        }

    def _read_flight_log(self, source: Source) -> Iterator[LocatedEvent]:
        self._start_source(source)
        extra_paths = {path: EXTRA_PREFIX + path for path in self.extra_columns}
        yield from self._locate_by_time(read_flight_log(self.file, source, extra_paths))

    def _open_json(self, values: Iterator[tuple[int, Any]]) -> Iterator[LocatedEvent] | UnmappedTable:
        # One value may be a snapshot of all aircraft, so read ahead only until the source is identified.
        lookahead: list[tuple[int, Any]] = []
        source = None
        while source is None and len(lookahead) < 50 and (value := next(values, None)):
            lookahead.append(value)
            if mavlink.is_envelope(value[1]):
                source = self.schema.compile_feed("mavlink")
                telemetry = mavlink.Telemetry(source.paths, get_file_stem(self.file.name))
                return self._read_mapped(
                    source,
                    self._batch_records(source, mavlink.read_envelopes(self.file, chain(lookahead, values), telemetry)),
                )
            source = self._select_source(Records([value[1]]))
            if source is None and _is_state_vector(value[1]):
                source = self.schema.compile_feed("opensky")
        values = chain(lookahead, values)
        if source is None:
            return UnmappedTable(read_json_chunks(self.file, values), may_sort=False)
        if source.spec.feed == _AIS_CATCHER:
            source = self._add_named_fields(source)
        create_batches = self._batch_remote_id if source.spec.feed == REMOTE_ID else self._batch_records
        return self._read_mapped(source, create_batches(source, values))

    def _add_named_fields(self, source: Source) -> Source:
        """Let the model's further inputs take the keys of their names, such as `status`, as they do in `fit`."""
        spec = source.declared_spec
        rules = {name: create_path_rules(name) for name in self.schema.fields or () if name not in source.spec.values}
        return Source(spec.model_copy(update={"values": rules | spec.values}), self.schema)

    def _has_remote_id(self) -> bool:
        """Return whether the file starts with Remote ID messages that none of the model's own sources maps."""
        if (message := find_first_broadcast(self.file)) is None:
            return False
        source = self._select_source(Records(message if isinstance(message, list) else [message]))
        return source is None or bool(source.spec.feed)

    def _batch_remote_id(self, source: Source, messages: Iterable[tuple[int, Any]]) -> Iterator[Records]:
        normalizer, items = Normalizer(self.clock), expand_items(source, messages)
        while batch := list(islice(items, BATCH_RECORDS)):
            yield create_records(
                source, normalizer, batch, lambda line: f"{self.file.name}: line {line}", self.file.report
            )

    def _batch_records(self, source: Source, values: Iterable[tuple[int, Any]]) -> Iterator[Records]:
        name = self.file.name
        for is_list, group in groupby(values, lambda numbered: source.find_items(numbered[1]) is not None):
            if is_list:
                for line, message in group:
                    row_locator = lambda row, line=line: f"{name}: line {line}, item {row + 1}"  # noqa: E731
                    yield Records(source.find_items(message) or [], row_locator, message)
                continue
            while batch := list(islice(group, BATCH_RECORDS)):
                yield Records([value for _, value in batch], lambda row, batch=batch: f"{name}: line {batch[row][0]}")  # type: ignore[misc]

    def _select_source(self, records: Records) -> Source | None:
        """Return the model's best-matching source, or else a matching shipped feed, or None."""
        if not self._apply_mappings:
            return None

        def has_required_paths(spec: SourceSpec) -> bool:
            return all(any(records.get_cells(path) for path in paths.split("|")) for paths in spec.has)

        def score_source(source: Source) -> int:
            spec = source.declared_spec
            rules = chain(spec.track, spec.time, spec.stage, *spec.values.values())
            paths = {*spec.each, *(path for rule in rules for path in rule.paths)} - {"t", "time", "track"}
            return has_required_paths(spec) and len(spec.has) + sum(bool(records.get_cells(path)) for path in paths)

        if (best_source := max(self._model_sources, key=score_source, default=None)) and score_source(best_source):
            return best_source
        return next(
            (
                self.schema.compile_feed(n)
                for n in list_feed_names()
                if load_shipped_feed(n).has and has_required_paths(load_shipped_feed(n))
            ),
            None,
        )

    def open_tables(self, chunks: Iterator[Table]) -> Iterator[LocatedEvent] | UnmappedTable:
        """Do as `open_content` for the `chunks` of a table."""
        first = next(chunks)
        self.column_names = first.names
        chunks = chain([first], chunks)
        source = self._select_source(TableRecords(first))
        if source and not source.spec.feed:
            source = self._add_detected_columns(source, first)
        if source and source.spec.values:
            return self._convert_frames(
                source, self._sort_if_unordered(self._map_batches(source, map(TableRecords, chunks)))
            )
        return UnmappedTable(chunks, may_sort=True)

    def _sort_if_unordered(self, frames: Iterator[LocatedEvent]) -> Iterator[LocatedEvent]:
        """Sort a table that is in reverse or random time order. In any other table, a late row is a late reading."""
        if (first := next(frames, None)) is None:
            return
        frames = chain([first], frames)
        if is_unordered(cast(Frame, first.event)):
            self.log_info("the rows are not in order of time, so they are sorted")
            frames = sort_by_time(frames)
        yield from frames

    def detect_layout(self, table: Table, excluded_fields: Iterable[str] = (), skip: Sequence[str] = ()) -> Layout:
        """Detect the columns of all fields except `excluded_fields`, among the columns that are not in `skip`."""
        fields = FIELDS if self.schema.fields is None else self.schema.fields
        fields = {name: unit for name, unit in fields.items() if name not in excluded_fields}
        return detect_columns(table, fields, self.schema.text, skip, self.schema.states)

    def _add_detected_columns(self, source: Source, table: Table) -> Source:
        """Complete a user's `source` by column detection, for the roles and fields that it does not map."""
        spec = source.declared_spec
        mapped = [path for rules in spec.values.values() for rule in rules for path in rule.paths]
        mapped += [path for rule in spec.track for path in rule.paths if normalize_column_name(path) == "track"]
        layout = self.detect_layout(table, spec.values, [*mapped, *self.extra_columns[:1]])
        bindings = {"time": layout.time, **layout.values}
        rules = {
            name: create_path_rules(binding.column, scale=binding.factor, missing=list(binding.missing_codes))
            for name, binding in bindings.items()
            if binding
        }
        roles = {
            role: create_path_rules(column)
            for role in ("track", "sensor", "stage")
            if (column := getattr(layout, role))
        }
        roles |= {"time": [rules.pop("time")[0].model_copy(update={"plus": layout.date})]} if layout.time else {}
        unmapped_roles = {role: rule for role, rule in roles.items() if not getattr(spec, role)}
        return Source(spec.model_copy(update=unmapped_roles | {"values": rules | spec.values}), self.schema)

    def _read_unmapped(self, chunks: Iterator[Table]) -> Iterator[LocatedEvent]:
        """Read tables without a mapping, by column detection."""
        layout, names = Layout(), None
        for table in chunks:
            if table.names != names and (detected := self.detect_layout(table)) != layout:
                if not layout.values:
                    self.log_info(f"taking {', '.join(detected.describe_bindings()) or 'nothing'}")
                layout = detected
            if not layout.values and not layout.stage and names is None:
                raw_fields = select_raw_fields(self.schema.fields or FIELDS)
                raise InputError(
                    f"{self.file.name}: unknown format, or a table in which none of its columns"
                    f" ({_format_names(table.names)}) is an input of the model ({_format_names(raw_fields)});"
                    " rename them, or map them under the model's `sources`"
                )
            names = table.names
            frame, rows = self.read_rows(table, layout)
            yield LocatedEvent(frame, remap_locator(table.row_locator, rows))

    def _read_mapped(self, source: Source, batches: Iterable[Records]) -> Iterator[LocatedEvent]:
        return self._convert_frames(source, self._map_batches(source, batches))

    def _start_source(self, source: Source) -> None:
        spec, name = source.spec, self.file.name
        if spec.feed and not spec.values:
            raise InputError(
                f"{name}: {spec.description} gives {_format_names(load_shipped_feed(spec.feed).values)},"
                " but the model takes"
                f" {_format_names(select_raw_fields(self.schema.fields or {}))}; choose another --model"
            )
        self.log_info(f"reading {spec.description or 'by the mapping in the model'}")
        if incompatible_inputs := source.list_incompatible_inputs():
            self.log_info(
                f"not taking {_format_names(incompatible_inputs)}: the model and the feed differ in the quantity or the"
                " states; add a rule under the model's `sources`"
            )
        self.source = source

    def _map_batches(self, source: Source, batches: Iterable[Records]) -> Iterator[LocatedEvent]:
        spec, name = source.spec, self.file.name
        self._start_source(source)
        empty_count, path_checker = 0, PathChecker(source.list_declared_paths())
        for records in batches:
            path_checker.add_records(records)
            row_errors: RowErrors = {}
            frame, rows = source.read_frame(
                records, row_errors, None if spec.feed in ("readsb", REMOTE_ID) else get_file_stem(name)
            )
            empty_count += records.size - len(rows) - len(row_errors)
            self._report_row_errors(row_errors)
            if source.lacks_dates(records):
                frame.t = column_to_list(self._days.unwrap_times(frame.track, np.array(frame.t, float)))
            self.clock.stamp_event(frame)
            if self.extra_columns:
                frame.values = {**frame.values, **self._select_extra_columns(records, rows, frame)}
            if rows:
                yield LocatedEvent(frame, remap_locator(records.row_locator, rows))
        for message in path_checker.describe_paths():
            self.log_info(message)
        if empty_count and spec.feed in _EMPTY_MESSAGE_EXAMPLES:
            examples = _EMPTY_MESSAGE_EXAMPLES[spec.feed]
            self.log_info(f"messages without a measurement, such as {examples}: {empty_count:,}")

    def _convert_frames(self, source: Source, frames: Iterable[LocatedEvent]) -> Iterator[LocatedEvent]:
        """Downsample mapped frames if the source has `every`, and separate the stage changes for all tracks."""
        downsampler = Downsampler(source.spec) if source.spec.every else None
        for located in frames:
            frame = cast(Frame, located.event)
            if downsampler:
                yield from self._locate_by_time(downsampler.add_frame(frame))
            elif None in frame.track:
                yield from self._locate_by_time(frame_to_events(frame))
            else:
                yield located
        if downsampler:
            yield from self._locate_by_time(downsampler.flush())

    def _locate_by_time(self, events: Iterable[InputEvent]) -> Iterator[LocatedEvent]:
        def create_locator(event: Any) -> RowLocator:
            return lambda row: f"{self.file.name}: at {event.t[row] if isinstance(event.t, list) else event.t} s"

        return (LocatedEvent(event, create_locator(event)) for event in events)

    def _report_row_errors(self, row_errors: RowErrors) -> None:
        for row in sorted(row_errors):
            self.file.report(row_errors[row])


def detect_flight_log(file: InputFile) -> str | None:
    """Return the name of the feed that reads `file` if it is a ULog, a DataFlash log or a tlog, or else None."""
    if ulog.is_ulog(file.head):
        return "ulog"
    if dataflash.is_dataflash(file.head):
        return "dataflash"
    return "mavlink" if mavlink.is_tlog(file.head) or file.name.lower().endswith((".tlog", ".tlog.gz")) else None


def _is_state_vector(value: Any) -> bool:
    """Return whether `value` is an OpenSky state vector: a list that starts with an address and has `on_ground`."""
    return (
        isinstance(value, list)
        and len(value) > 13
        and isinstance(value[0], str)
        and isinstance(value[_ON_GROUND_INDEX], bool)
    )


def _format_names(names: Iterable[str]) -> str:
    quoted = [repr(name[:40]) for name in islice(names, 13)]
    return ", ".join(quoted[:12]) + (", ..." if len(quoted) > 12 else "")
