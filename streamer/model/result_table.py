"""Results as flat Arrow columns, and inference on the rows of a data frame."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamer.arrow_arrays import encode_dictionary, from_numpy, to_numpy
from streamer.data_frames import create_data_frame, detect_library, list_columns
from streamer.errors import InputError, format_value
from streamer.model.result import Result


def build_result_columns(prefix: str, result: Result) -> dict[str, pa.Array]:
    """Return a column for each value of the result's entry in a belief message, named `prefix` and its key path."""
    row_indices = Result(result.states, np.arange(len(result.matrix), dtype=float)[:, None], single=True).to_dict()
    columns = {f"{prefix}.state": encode_dictionary(result.verdict, result.states)}
    for key, value in row_indices.items():
        if isinstance(value, dict):
            columns |= {f"{prefix}.{key}.{state}": from_numpy(result.matrix[int(row)]) for state, row in value.items()}
        elif key != "state":
            columns[f"{prefix}.{key}"] = from_numpy(result.matrix[int(value)])
    return columns


def infer_data_frame(frame: Any, infer: Callable[[dict[str, Any]], Mapping[str, Result]], nodes: Sequence[str]) -> Any:
    """Pass the columns of `frame` to `infer`, and return the results of `nodes` as a frame of the same library."""
    if (library := detect_library(frame)) is None:
        raise InputError(f"evidence: expected a pandas or polars DataFrame; got a {type(frame).__name__}")
    evidence: dict[str, Any] = {}
    for name, column in list_columns(frame):
        if name in evidence:
            raise InputError(f"evidence: several columns are named {format_value(name)}; rename all but one")
        evidence[name] = _convert_column(column)
    if not evidence:
        raise InputError("evidence: the data frame has no columns; give one for each input that was measured")
    results = infer(evidence)
    columns: dict[str, pa.Array] = {}
    for node in nodes:
        columns |= build_result_columns(node, results[node])
    output = create_data_frame(pa.Table.from_arrays(list(columns.values()), list(columns)), library)
    return output.set_axis(frame.index) if library == "pandas" else output


def _convert_column(column: Any) -> Any:
    if isinstance(column, list):
        return column
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
        return to_numpy(column.cast(pa.float64(), safe=False), np.float64, np.nan)
    return column.to_pylist()
