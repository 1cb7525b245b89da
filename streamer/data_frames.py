"""Converts between Arrow and the data frames of pandas and polars. Neither library is required."""

import sys
from importlib import import_module
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from streamer.errors import InputError, format_value

Library = Literal["pandas", "polars", "pyarrow"]
_FRAME_CLASSES: dict[Library, str] = {"pandas": "DataFrame", "polars": "DataFrame", "pyarrow": "Table"}


def detect_library(value: object) -> Library | None:
    """Return the library of which `value` is a data frame, or None."""
    for library, class_name in _FRAME_CLASSES.items():
        if isinstance(value, getattr(sys.modules.get(library), class_name, ())):
            return library
    return None


def require_library(library: str) -> None:
    """Raise InputError unless `library` is a supported one that is installed."""
    if library not in _FRAME_CLASSES:
        raise InputError(f"library: expected one of {', '.join(_FRAME_CLASSES)}; got {format_value(library)}")
    try:
        import_module(library)
    except ImportError:
        raise InputError(f'library: {library} is not installed; install it, or pass library="pyarrow"') from None


def list_columns(frame: Any) -> list[tuple[str, Any]]:
    """Return each column's name, and its Arrow array or, if it mixes types such as numbers and states, its list."""
    if (library := detect_library(frame)) == "pandas":
        return [(str(name), _convert_pandas_series(series)) for name, series in frame.items()]
    table = frame.to_arrow() if library == "polars" else frame
    return [(name, column.combine_chunks()) for name, column in zip(table.column_names, table.columns, strict=True)]


def create_data_frame(table: pa.Table, library: Library) -> Any:
    """Return `table` as a data frame of `library`, with dictionary-encoded columns as plain text."""
    fields = [
        field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
        for field in table.schema
    ]
    table = table.cast(pa.schema(fields))
    if library == "pandas":
        return table.to_pandas(types_mapper={pa.bool_(): import_module("pandas").BooleanDtype()}.get)
    return import_module("polars").from_arrow(table) if library == "polars" else table


def _convert_pandas_series(series: Any) -> Any:
    try:
        array = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        cells = (cell.item() if isinstance(cell, np.generic) else cell for cell in series)
        return [None if is_missing else cell for cell, is_missing in zip(cells, series.isna(), strict=True)]
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
