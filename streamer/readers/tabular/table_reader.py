"""Reads tables: CSV, TSV, Parquet, spreadsheets, JSON Lines and track files, optionally gzipped, whole or in chunks.

The format is detected from the content. An invalid row is passed to the file's `report`.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from streamer.errors import InputError
from streamer.readers.input_file import InputFile
from streamer.readers.json_stream import flatten_record, is_json, read_json
from streamer.readers.tabular.exports import normalize_export
from streamer.readers.tabular.header_detection import (
    HEADER_SEARCH_ROWS,
    LONG_TABLE_ROWS,
    find_header,
    remove_totals,
)
from streamer.readers.tabular.table import DAY_FIRST_KEY, Table, concatenate_tables
from streamer.readers.tabular.table_builder import TableBuilder
from streamer.readers.tabular.workbook import read_workbook_rows
from streamer.readers.track_files.detection import ZIP_SIGNATURE, open_track_archive, open_track_text

__all__ = ["Table", "concatenate_tables", "read_chunks", "read_table"]

CHUNK_CHARACTERS = 1 << 20
CHUNK_ROWS = 16_384
_PARQUET_SIGNATURE = b"PAR1"
_THRIFT_INTEGER_FIELD = b"\x15"
"""The first byte of a Parquet page header, or of the footer in a file without pages."""
_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"


def read_table(path: str | Path) -> Table:
    """Read a whole table, which must have a data row. Raise InputError at the first error."""
    with InputFile(path) as file:
        chunks, may_have_totals = _open_raw_chunks(file)
        table = concatenate_tables(file.name, chunks)
        return normalize_export(remove_totals(table, file.report) if may_have_totals else table)


def read_chunks(file: InputFile) -> Iterator[Table]:
    """Read a table in chunks of several thousand rows. In JSON Lines, the chunks' columns may differ."""
    chunks, may_have_totals = _open_raw_chunks(file)
    return map(normalize_export, _remove_trailing_totals(file, chunks) if may_have_totals else chunks)


def read_data_frame(file: InputFile, frame: Any) -> Iterator[Table]:
    """Do as `read_chunks` for a data frame. `file` has no content, and gives the name and the date order."""
    from streamer.readers.tabular.arrow_tables import convert_data_frame

    return map(normalize_export, _require_rows(file, convert_data_frame(file, frame, CHUNK_ROWS)))


def is_parquet(file: InputFile) -> bool:
    """Return whether `file` starts with Parquet's signature and binary data: a CSV header may start with PAR1 too."""
    return file.head.startswith(_PARQUET_SIGNATURE) and file.head[4:5] == _THRIFT_INTEGER_FIELD


def _open_raw_chunks(file: InputFile) -> tuple[Iterator[Table], bool]:
    """Detect the format. Return the chunks, and whether they are of a sheet, which may end in totals."""
    if is_parquet(file):
        from streamer.readers.tabular.arrow_tables import read_parquet

        return _require_rows(file, read_parquet(file, CHUNK_ROWS)), False
    if file.head.startswith((ZIP_SIGNATURE, _XLS_SIGNATURE)):
        records, read_sheet = open_track_archive(file), _read_spreadsheet
    else:
        records, read_sheet = read_json(file) if is_json(file) else open_track_text(file), _read_delimited
    chunks = filter(len, read_sheet(file)) if records is None else read_json_chunks(file, records)
    return _require_rows(file, chunks), records is None


def _require_rows(file: InputFile, chunks: Iterator[Table]) -> Iterator[Table]:
    if (first := next(chunks, None)) is None:
        raise InputError(f"{file.name}: there are no rows of data below the header")
    yield from chain([first], chunks)


def read_json_chunks(file: InputFile, records: Iterator[tuple[int, Any]]) -> Iterator[Table]:
    """Convert JSON objects or a track file's fixes to table chunks. A nested value gets a name such as `gps.fix`."""
    detected_formats: dict[str, Any] = {DAY_FIRST_KEY: file.day_first}
    while batch := list(islice(records, CHUNK_ROWS)):
        lines, rows = [], []
        for line, record in batch:
            if isinstance(record, dict):
                lines.append(line)
                rows.append(flatten_record(record))
            else:
                file.report(f'{file.name}: line {line}: a row must be an object, such as {{"speed": 12.5}}')
        columns = {name: [row.get(name) for row in rows] for name in dict.fromkeys(chain.from_iterable(rows))}
        if rows:
            yield Table(file.name, columns, np.array(lines, np.intp), detected_formats=detected_formats)


def _remove_trailing_totals(file: InputFile, chunks: Iterable[Table]) -> Iterator[Table]:
    pending = None
    for chunk in chunks:
        if pending is not None and len(chunk) < LONG_TABLE_ROWS and pending.names == chunk.names:  # to verify totals
            chunk = concatenate_tables(file.name, [pending, chunk])
        elif pending is not None:
            yield pending
        pending = chunk
    if pending is not None:
        yield remove_totals(pending, file.report)


def _read_spreadsheet(file: InputFile) -> Iterator[Table]:
    rows = read_workbook_rows(file)
    head_rows = rows[:HEADER_SEARCH_ROWS]
    header = find_header(file.name, [row for _, row in head_rows], [number for number, _ in head_rows])
    builder = TableBuilder(file, header, "")
    for start in range(header.end, len(rows), CHUNK_ROWS):
        yield builder.create_table(*builder.select_valid_rows(rows[start : start + CHUNK_ROWS]))


def _read_delimited(file: InputFile) -> Iterator[Table]:
    from streamer.readers.tabular.delimited_text import read_delimited  # Only some formats need pyarrow.

    return read_delimited(file, CHUNK_CHARACTERS)
