"""Serializes a step's belief messages to JSON Lines directly from its arrays.

Building a dict per message would take longer than inference. So all numbers are serialized in one call, and the text
between them, which is derived from one sample message, is inserted afterwards.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from streamer.engine.step_result import Step
from streamer.maths.array_types import Bools, Ints
from streamer.maths.jit import compiled
from streamer.model.result import Result
from streamer.tracking import locations as location_columns
from streamer.tracking.locations import Locations

ROWS = 1024
"""Lines per output chunk, chosen so that a chunk fits in the CPU cache."""
_FLOAT, _INTEGER, _OMITTED = -1, -2, -3
_COMMA = ord(",")
_FIRST_RESULT_COLUMN = 3
"""The numeric columns before it are `seq`, `t` and `valid_until`."""

Bytes = NDArray[np.uint8]
TextColumn = tuple[Sequence[str | bool | orjson.Fragment | None], Ints]
"""A dictionary-encoded column: its distinct values, and each row's index into them."""
Segment = bytes | TextColumn | int
"""Fixed text, a column of text, or the index of a column of numbers."""
Section = tuple[Bools | None, list[Segment]]
"""A mask of the rows that have the section (None for all rows), and its segments."""


def serialize_beliefs(step: Step) -> Iterator[bytes]:
    """Yield chunks of complete lines, byte-identical to the `orjson` serialization of the step's messages."""
    if not len(step):
        return
    columns = [step.seq, step.t, step.valid_until, *(result.matrix for result in step.results.values())]
    first_location_column = _FIRST_RESULT_COLUMN + sum(len(result.matrix) for result in step.results.values())
    # The message's closing brace follows the entries that only some rows have.
    sections: list[Section] = [
        (None, [*_iterate_segments(_build_sample_message(step), _encode_text_columns(step))][:-1])
    ]
    if step.locations:
        columns.append(step.locations.values.T)
        sections += _list_location_sections(step.locations, first_location_column)
    sections += [_build_annotation_section(key, column) for key, column in step.annotations.items()]
    sections.append((None, [b"}\n"]))
    numbers = np.vstack(columns)
    texts = [b""]
    column_order: list[int] = []
    segments = [(is_present, segment) for is_present, section in sections for segment in _merge_fixed_texts(section)]
    layout = np.empty((len(segments), len(step)), np.intp)
    for row, (is_present, segment) in zip(layout, segments, strict=True):
        if isinstance(segment, int):
            row[:] = _FLOAT if segment else _INTEGER
            column_order.append(segment)
        elif isinstance(segment, bytes):
            row[:] = len(texts)
            texts.append(segment)
        else:
            row[:] = len(texts) + segment[1] % len(segment[0])
            texts += map(orjson.dumps, segment[0])
        if is_present is not None:
            row[~is_present] = _OMITTED if isinstance(segment, int) else 0
    text, bounds = np.frombuffer(b"".join(texts), np.uint8), np.cumsum([0, *map(len, texts)])
    for start in range(0, len(step), ROWS):
        numbers_json = orjson.dumps(
            numbers[column_order, start : start + ROWS].T.ravel(), option=orjson.OPT_SERIALIZE_NUMPY
        )
        rows = layout[:, start : start + ROWS].T.ravel()
        yield _concatenate_segments(rows, text, bounds, np.frombuffer(numbers_json, np.uint8)).tobytes()


@compiled
def _concatenate_segments(layout: Ints, text: Bytes, bounds: Ints, numbers: Bytes) -> Bytes:
    """Concatenate one segment per entry of `layout`.

    An entry i >= 0 selects text[bounds[i]:bounds[i + 1]]. A negative entry consumes the next item of the JSON array
    `numbers`.
    """
    size = len(numbers)
    for segment in layout:
        if segment >= 0:
            size += bounds[segment + 1] - bounds[segment]
    output = np.empty(size, np.uint8)
    # Unsigned indices avoid Numba's negative-index check.
    write_offset, read_offset, one = np.uintp(0), np.uintp(1), np.uintp(1)
    for segment in layout:
        if segment >= 0:
            start, length = np.uintp(bounds[segment]), np.uintp(bounds[segment + 1] - bounds[segment])
            for k in range(length):
                output[write_offset + np.uintp(k)] = text[start + np.uintp(k)]
            write_offset += length
        else:
            number_start = write_offset
            while numbers[read_offset] != _COMMA and read_offset < len(numbers) - 1:
                output[write_offset] = numbers[read_offset]
                write_offset, read_offset = write_offset + one, read_offset + one
            read_offset += one
            if segment == _INTEGER:
                write_offset -= np.uintp(len(".0"))
            elif segment == _OMITTED:
                write_offset = number_start
    return output[:write_offset]


def _build_sample_message(step: Step) -> dict[str, Any]:
    """Return a message in which each number is the index of its own column."""
    results, start = {}, _FIRST_RESULT_COLUMN
    for name, result in step.results.items():
        results[name] = Result(result.states, np.arange(start, start + len(result.matrix), dtype=float)[:, None])
        results[name].verdict, start = result.verdict, start + len(result.matrix)
    sample = replace(
        step,
        seq=np.zeros(1, np.intp),
        t=np.ones(1),
        valid_until=np.full(1, 2.0),
        results=results,
        locations=None,
        annotations={},
    )
    return sample.to_messages(slice(1))[0]


def _list_location_sections(locations: Locations, first_column: int) -> list[Section]:
    """Return the sections of `position` and `zone`. Their numbers are the columns from `first_column` on."""

    def list_segments(entry: dict[str, Any], text_columns: dict[tuple[str, ...], TextColumn]) -> list[Segment]:
        return list(_iterate_segments({name: first_column + column for name, column in entry.items()}, text_columns))

    sections: list[Section] = []
    for coordinates in (location_columns.GEODETIC_COLUMNS, location_columns.LOCAL_COLUMNS):
        if (is_present := locations.has_column(min(coordinates.values()))).any():
            sections.append(
                (is_present, [b',"position":', *list_segments(coordinates | location_columns.MOTION_COLUMNS, {})])
            )
    if (is_present := locations.has_column(location_columns.ZONE_INDEX)).any():
        zone_indices = np.nan_to_num(locations.values[:, location_columns.ZONE_INDEX]).astype(np.intp)
        used_indices, name_indices = np.unique(zone_indices, return_inverse=True)
        text_columns: dict[tuple[str, ...], TextColumn] = {
            ("name",): ([locations.zone_names[index] for index in used_indices], name_indices),
            ("inside",): ([False, True], (locations.values[:, location_columns.DISTANCE] == 0).astype(np.intp)),
        }
        sections.append((is_present, [b',"zone":', *list_segments(location_columns.ZONE_COLUMNS, text_columns)]))
    return sections


def _build_annotation_section(key: str, column: list[Any]) -> Section:
    texts = list(map(orjson.dumps, column))
    indices = {text: index for index, text in enumerate(dict.fromkeys(texts))}
    row_indices = np.fromiter(map(indices.__getitem__, texts), np.intp, len(texts))
    values: TextColumn = list(map(orjson.Fragment, indices)), row_indices
    return row_indices != indices.get(b"null", -1), [b"," + orjson.dumps(key) + b":", values]


def _encode_text_columns(step: Step) -> dict[tuple[str, ...], TextColumn]:
    """Return the dictionary-encoded columns, by their key path in a message."""
    tracks = {track: index for index, track in enumerate(dict.fromkeys(step.track))}
    return {
        ("track",): (list(tracks), np.fromiter(map(tracks.__getitem__, step.track), np.intp, len(step))),
        ("stage",): (step.model.stages or [None], step.stage),
        **{
            ("beliefs", name, "state"): ([*result.states, None], result.verdict)
            for name, result in step.results.items()
        },
    }


def _iterate_segments(
    value: Any, text_columns: dict[tuple[str, ...], TextColumn], path: tuple[str, ...] = ()
) -> Iterator[Segment]:
    if isinstance(value, dict):
        for index, (key, child) in enumerate(value.items()):
            yield (b"," if index else b"{") + orjson.dumps(key) + b":"
            yield from _iterate_segments(child, text_columns, (*path, key))
        yield b"}"
    elif path in text_columns:
        yield text_columns[path]
    else:
        yield orjson.dumps(value) if isinstance(value, str) else int(value)


def _merge_fixed_texts(segments: list[Segment]) -> list[Segment]:
    """Concatenate adjacent fixed texts."""
    merged: list[Segment] = []
    for segment in segments:
        if merged and isinstance(segment, bytes) and isinstance(merged[-1], bytes):
            merged[-1] += segment
        else:
            merged.append(segment)
    return merged
