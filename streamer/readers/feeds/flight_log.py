"""Reads a ULog, DataFlash or tlog file as one reading per period, by a flight feed's mapping."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import chain, groupby, islice
from typing import Any, cast

from streamer.engine.event_validation import MAX_NAME_LENGTH
from streamer.engine.events import Frame, Reading, StageChange
from streamer.readers.feeds import dataflash, mavlink, ulog
from streamer.readers.feeds.binary_framing import Record
from streamer.readers.input_file import InputFile, get_file_stem
from streamer.readers.mapping.downsampler import Downsampler
from streamer.readers.mapping.message_batch import MessageBatch
from streamer.readers.mapping.source import Source
from streamer.readers.mapping.unmatched_paths import describe_unmatched_paths
from streamer.readers.tabular.table import RowErrors

_BATCH_RECORDS, _FRAME_ROWS = 8192, 1024
_MAX_STEM_LENGTH = MAX_NAME_LENGTH - len("-255")
"""A telemetry log's tracks end in the system id."""


def read_flight_log(file: InputFile, source: Source, extra_paths: Mapping[str, str]) -> Iterator[Frame | StageChange]:
    """Yield the events of `file`, whose format is the feed of `source`. Errors go to the file's `report`.

    `extra_paths` maps further paths, such as a label's, to the names of their values in the events.
    """
    for is_reading, events in groupby(
        _read_events(file, source, extra_paths), lambda event: isinstance(event, Reading)
    ):
        if is_reading:
            while readings := cast(list[Reading], list(islice(events, _FRAME_ROWS))):
                yield _create_frame(readings)
        else:
            yield from cast(Iterator[StageChange], events)


def _create_frame(readings: list[Reading]) -> Frame:
    """The engine validates a frame several times faster than its readings."""

    def create_columns(rows: list[Mapping[str, Any]]) -> dict[str, list[Any]]:
        return {name: [row.get(name) for row in rows] for name in dict.fromkeys(chain.from_iterable(rows))}

    return Frame(
        [reading.track for reading in readings],
        [reading.t for reading in readings],
        create_columns([reading.values for reading in readings]),
        [reading.sensor for reading in readings],
        create_columns([reading.ages or {} for reading in readings]) or None,
        [reading.stage for reading in readings],
    )


def _read_events(file: InputFile, source: Source, extra_paths: Mapping[str, str]) -> Iterator[Reading | StageChange]:
    downsampler = Downsampler(source.spec)
    batch_groups, list_log_paths = _open_log(file, source.spec.feed, {*source.paths, *extra_paths})
    for batches in batch_groups:
        row_errors: RowErrors = {}
        events = [
            list(downsampler.add_samples(source.read_samples(batch, row_errors, extra_paths))) for batch in batches
        ]
        for row in sorted(row_errors):
            file.report(f"{file.name}: {row_errors[row]}")
        yield from heapq.merge(*events, key=lambda event: event.t or 0.0)
    yield from downsampler.flush()
    if declared_paths := source.list_declared_paths():
        for message in describe_unmatched_paths(declared_paths, list_log_paths() | {"time", "track"}):
            file.report(f"{file.name}: {message}")


def _open_log(
    file: InputFile, feed: str | None, paths: set[str]
) -> tuple[Iterator[list[MessageBatch]], Callable[[], set[str]]]:
    """Return the concurrent batches of the log's vehicles, and a function that lists the paths read so far."""
    track = _create_track_name(file.name)
    if feed == "ulog":
        reader = ulog.UlogReader(file, paths, track)
        return ([batch] for batch in reader.read_batches()), reader.list_log_paths
    if feed == "dataflash":
        log_paths: set[str] = set()
        return _group_records(dataflash.read_dataflash(file, paths, log_paths), track), log_paths.copy
    telemetry = mavlink.Telemetry(paths, track)
    return _group_records(mavlink.read_tlog(file, telemetry), track), telemetry.list_log_paths


def _create_track_name(file_name: str) -> str:
    """Return the stem of `file_name` as a valid track name: printable, and within the length limit."""
    stem = get_file_stem(file_name)[:_MAX_STEM_LENGTH]
    return "".join(character if character.isprintable() else "_" for character in stem)


def _group_records(records: Iterator[Record], default_track: str) -> Iterator[list[MessageBatch]]:
    latest_values: dict[str, dict[str, Any]] = defaultdict(dict)
    while chunk := list(islice(records, _BATCH_RECORDS)):
        records_by_track = defaultdict(list)
        for record in chunk:
            records_by_track[record.pop("track", default_track)].append(record)
        yield [
            MessageBatch.from_records(track, group, latest_values[track]) for track, group in records_by_track.items()
        ]
