"""Converts Parquet files, and pandas and polars data frames, to tables."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamer.data_frames import detect_library, list_columns
from streamer.errors import InputError, format_value
from streamer.readers.input_file import InputFile
from streamer.readers.tabular.arrow_column import ArrowColumn
from streamer.readers.tabular.table import DAY_FIRST_KEY, Table

_READ_BUFFER_BYTES = 1 << 18


def read_parquet(file: InputFile, chunk_rows: int) -> Iterator[Table]:
    """Yield tables of at most `chunk_rows` rows, which are numbered from 1."""
    detected_formats: dict[str, Any] = {DAY_FIRST_KEY: file.day_first}
    row_count = 0
    try:
        # With a buffer size, memory does not grow with the size of a row group.
        parquet_file = pq.ParquetFile(file.open_seekable(), buffer_size=_READ_BUFFER_BYTES, pre_buffer=False)
        for batch in parquet_file.iter_batches(chunk_rows, use_threads=False):
            columns = _convert_columns(file.name, list(zip(batch.schema.names, batch.columns, strict=True)))
            yield Table(file.name, columns, np.arange(len(batch)) + row_count + 1, detected_formats=detected_formats)
            row_count += len(batch)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        cause = " ".join(str(error).split())[:200]
        if not row_count:
            raise InputError(f"{file.name}: not a readable Parquet file ({cause}); copy or export it again") from None
        file.report(f"{file.name}: unreadable after row {row_count} ({cause}); copy or export the file again")


def convert_data_frame(file: InputFile, frame: Any, chunk_rows: int) -> Iterator[Table]:
    """Yield tables of at most `chunk_rows` rows, which are numbered from 0. `file` gives the name and date order."""
    arrays = list_columns(frame)
    if detect_library(frame) == "pandas":  # An index holds data if it has a name or times.
        levels = (frame.index.get_level_values(level) for level in range(frame.index.nlevels))
        for level in levels:
            if (name := level.name or ("time" if level.dtype.kind in "Mm" else None)) and name not in frame.columns:
                arrays += list_columns(level.to_frame(index=False, name=name))
    columns = _convert_columns(file.name, arrays)
    table = Table(file.name, columns, np.arange(len(frame)), detected_formats={DAY_FIRST_KEY: file.day_first})
    for start in range(0, len(table), chunk_rows):
        yield table.select_rows(table.rows[start : start + chunk_rows])


def _convert_columns(source: str, arrays: Sequence[tuple[str, Any]]) -> dict[str, Sequence[Any]]:
    columns = [column for name, array in arrays for column in _flatten_column(name, array)]
    for name, count in Counter(name for name, _ in columns).items():
        if count > 1:
            raise InputError(f"{source}: {count} columns are named {format_value(name)}; rename all but one")
    return dict(columns)


def _flatten_column(name: str, array: Any) -> Iterator[tuple[str, Sequence[Any]]]:
    """Yield the column, or one for each field of a struct, with a name such as `gps.fix`."""
    if isinstance(array, list):
        yield name, array
    elif pa.types.is_dictionary(array.type):
        yield from _flatten_column(
            name, array.cast(pa.dictionary(pa.int64(), array.type.value_type)).dictionary_decode()
        )
    elif pa.types.is_struct(array.type):
        for field, child in zip(array.type, array.flatten(), strict=True):
            yield from _flatten_column(f"{name}.{field.name}", child)
    elif pa.types.is_nested(array.type) or isinstance(array.type, pa.BaseExtensionType):
        yield name, array.to_pylist()
    else:
        yield name, _convert_scalars(array)


def _convert_scalars(array: pa.Array) -> ArrowColumn:
    """Cast `array` to a type whose cells `cell_parsing` reads. Times get Python's resolution, and are in UTC."""
    types = pa.types
    for is_type, target_type in (
        (types.is_string, pa.large_string()),
        (types.is_string_view, pa.large_string()),
        (types.is_null, pa.large_string()),
        (types.is_timestamp, pa.timestamp("us")),
        (types.is_duration, pa.duration("us")),
        (types.is_time64, pa.time64("us")),
        (types.is_float16, pa.float64()),
        (types.is_decimal, pa.large_string()),
    ):
        if is_type(array.type):
            return ArrowColumn(array.cast(target_type, safe=False))
    if types.is_binary(array.type) or types.is_large_binary(array.type):  # Some writers do not mark text as UTF-8.
        with suppress(pa.ArrowInvalid):
            return ArrowColumn(array.cast(pa.large_string()))
    return ArrowColumn(array)
