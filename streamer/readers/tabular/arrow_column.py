"""A table column that is stored as an Arrow array, so that most cells never become Python objects."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamer.arrow_arrays import from_numpy, from_strings, to_numpy
from streamer.maths.array_types import Floats, Ints
from streamer.readers.tabular.cell_parsing import to_text
from streamer.readers.tabular.table import VectorizedColumn

_SIMPLE_NUMBER = r"^[-+]?(\d+{0}?\d*|{0}\d+)([eE][-+]?\d+)?$"
_FIRST_ITERATION_ROWS = 16


class ArrowColumn(VectorizedColumn):
    """The cells of `array`, whose text has the type `large_string`. A null reads as `empty_cell`."""

    def __init__(self, array: pa.Array, empty_cell: str | None = None) -> None:
        self.array, self._empty_cell = array, empty_cell

    @classmethod
    def from_text(cls, cells: Sequence[str]) -> "ArrowColumn":
        """Return a column of delimited text, without a copy if `cells` is one."""
        return cells if isinstance(cells, ArrowColumn) else cls(from_strings(cells, is_empty_null=True), "")

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self._to_cells(self.array.take(from_numpy(np.arange(*index.indices(len(self))))))
        cell = self.array[index].as_py()
        return self._empty_cell if cell is None else cell

    def __iter__(self) -> Iterator[Any]:
        # Many callers need only the first cells.
        start, row_count = 0, _FIRST_ITERATION_ROWS
        while start < len(self):
            yield from self._to_cells(self.array.slice(start, row_count))
            start, row_count = start + row_count, 2 * row_count

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def select_rows(self, rows: Ints) -> "ArrowColumn":
        return ArrowColumn(self.array.take(from_numpy(rows)), self._empty_cell)

    def drop_empty_cells(self) -> "ArrowColumn":
        return ArrowColumn(self.array.drop_null())

    def concatenate(self, others: Iterable[Sequence[Any]]) -> "ArrowColumn":
        arrays = [self.array, *(self.from_text(other).array for other in others)]
        return ArrowColumn(pa.concat_arrays(arrays), self._empty_cell)

    def get_text(self) -> list[str | None]:
        encoded = self.array.dictionary_encode()
        texts = np.array([*map(to_text, encoded.dictionary.to_pylist()), None], object)
        return texts[to_numpy(encoded.indices, np.int32, -1)].tolist()  # type: ignore[no-any-return]

    def may_contain(self, characters: bytes) -> bool:
        if self.array.type != pa.large_string():
            return False
        text = bytes(self.array.buffers()[2] or b"")
        return any(character in text for character in characters)

    def parse_simple_numbers(self, decimal_separator: str | None) -> tuple[Floats, Ints]:
        if self.array.type == pa.large_string() and decimal_separator:
            numbers = self._cast_text(decimal_separator)
        elif any(is_type(self.array.type) for is_type in (pa.types.is_integer, pa.types.is_floating)):
            numbers = _cast_to_floats(self.array)
            return numbers, np.flatnonzero(np.isinf(numbers))
        else:
            numbers = np.full(len(self), np.nan)
        rows = np.flatnonzero(~np.isfinite(numbers))
        return numbers, rows[to_numpy(self.array.is_valid(), bool, False)[rows]] if len(rows) else rows

    def parse_iso_times(self) -> Floats | None:
        if self.array.type == pa.large_string() or pa.types.is_timestamp(self.array.type):
            for time_type in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
                with suppress(pa.ArrowInvalid):
                    self.array.slice(0, 1).cast(time_type)  # A failing cast takes time for each cell.
                    return _cast_to_floats(self.array.cast(time_type).view(pa.int64())) / 1e6
        return None

    def _cast_text(self, decimal_separator: str) -> Floats:
        """Return NaN for each cell that is not a simple number."""
        if decimal_separator == ".":
            with suppress(pa.ArrowInvalid):
                self.array.slice(0, 1).cast(pa.float64())
                return _cast_to_floats(self.array)
        cells = pc.ascii_trim_whitespace(self.array)
        is_simple = pc.match_substring_regex(cells, _SIMPLE_NUMBER.format(f"[{decimal_separator}]"))
        numbers = np.full(len(self), np.nan)
        numbers[to_numpy(is_simple, bool, False)] = _cast_to_floats(
            pc.replace_substring(cells.filter(is_simple), ",", ".")
        )
        return numbers

    def _to_cells(self, array: pa.Array) -> list[Any]:
        cells: list[Any] = array.to_pylist()
        return [self._empty_cell if cell is None else cell for cell in cells] if array.null_count else cells


def _cast_to_floats(array: pa.Array) -> Floats:
    return to_numpy(array.cast(pa.float64(), safe=False), np.float64, np.nan)
