"""Converts between NumPy and Arrow arrays through their buffers.

`pyarrow.array`, `pyarrow.scalar` and `Array.to_numpy` import pandas if it is installed, which takes 0.3 s.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamer.maths.array_types import Bools


def from_numpy(values: NDArray[Any], is_valid: Bools | None = None) -> pa.Array:
    """Convert a vector of numbers or booleans. Rows where `is_valid` is False are null."""
    data = _pack_bits(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    validity = None if is_valid is None or is_valid.all() else _pack_bits(is_valid)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, data])


def from_strings(strings: Sequence[str], *, is_empty_null: bool = False) -> pa.Array:
    """Convert `strings` to a `large_string` array."""
    encoded = [string.encode(errors="replace") for string in strings]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [
        _pack_bits(np.diff(offsets) > 0) if is_empty_null else None,
        pa.py_buffer(offsets),
        pa.py_buffer(b"".join(encoded)),
    ]
    return pa.Array.from_buffers(pa.large_string(), len(encoded), buffers)


def encode_dictionary(indices: NDArray[Any], strings: Sequence[str]) -> pa.Array:
    """Return a dictionary-encoded array of `strings[indices]`, in which a negative index is null."""
    index_array = from_numpy(indices.astype(np.int32), indices >= 0)
    return pa.DictionaryArray.from_arrays(index_array, from_strings(strings).cast(pa.string()), safe=False)


def to_numpy(array: pa.Array, dtype: type, fill_value: Any) -> NDArray[Any]:
    """Return a writable copy of `array`, whose items have the layout of `dtype`, with `fill_value` for nulls."""
    if not len(array):
        return np.empty(0, dtype)
    validity, data = array.buffers()
    rows = slice(array.offset, array.offset + len(array))
    values: NDArray[Any] = (_unpack_bits(data) if dtype is bool else np.frombuffer(data, dtype, rows.stop))[rows].copy()
    if array.null_count:
        values[~_unpack_bits(validity)[rows]] = fill_value
    return values


def _pack_bits(flags: Bools) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _unpack_bits(buffer: pa.Buffer) -> Bools:
    return np.unpackbits(np.frombuffer(buffer, np.uint8), bitorder="little").view(bool)
