"""A pool allocator for rows of NumPy arrays, with transactions."""

from collections.abc import Collection, Iterator
from typing import Any
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from streamer.maths.array_types import Ints

_MAX_REPEATED_ROWS = 64
"""Up to this many rows are saved without removing repeats, which would cost more than copying them."""
_COPY_CHUNK_BYTES = 4 << 20


class RowCopy:
    """A copy-on-write copy of some rows of a pool: a row is copied in its turn, or just before it is modified."""

    def __init__(self, source: dict[str, NDArray[Any]], rows: Ints) -> None:
        self._source, self._rows = source, rows
        self.arrays = {name: np.empty((len(rows), *array.shape[1:]), array.dtype) for name, array in source.items()}
        self._pending_indices = np.full(len(next(iter(source.values()))), -1)
        """For each row of the pool, its index in `arrays` until it has been copied; otherwise -1."""
        self._pending_indices[rows] = np.arange(len(rows))

    def copy_rows(self, rows: Ints) -> None:
        rows = rows[rows < len(self._pending_indices)]
        rows = rows[self._pending_indices[rows] >= 0]
        for name, array in self.arrays.items():
            array[self._pending_indices[rows]] = self._source[name].take(rows, axis=0)
        self._pending_indices[rows] = -1

    def copy_in_chunks(self) -> Iterator[None]:
        """Complete the copy, and yield after each chunk."""
        chunk_size = max(_COPY_CHUNK_BYTES // sum(array[0].nbytes for array in self._source.values()), 1)
        for start in range(0, len(self._rows), chunk_size):
            self.copy_rows(self._rows[start : start + chunk_size])
            yield


class SlotPool:
    """Named arrays that share their first axis. Row 0 is never allocated, and keeps its initial value."""

    def __init__(self, **initial_rows: NDArray[Any] | float) -> None:
        self.initial_rows = {name: np.asarray(initial_row) for name, initial_row in initial_rows.items()}
        self.arrays = {name: initial_row[None].copy() for name, initial_row in self.initial_rows.items()}
        """Allocation may replace the array objects."""
        self.row_bytes = sum(row.nbytes for row in self.initial_rows.values())
        self._capacity = self._used_count = 1
        self._free_rows: list[int] = []
        self._allocated_rows: list[int] = []
        self._copies: WeakSet[RowCopy] = WeakSet()
        self._saved_rows: list[tuple[Ints, list[NDArray[Any]]]] = []

    def allocate_row(self) -> int:
        """Return the index of a row with its initial value."""
        row = self._free_rows.pop() if self._free_rows else self.append_rows(1).start
        self._allocated_rows.append(row)
        return row

    def append_rows(self, count: int) -> slice:
        """Allocate `count` consecutive rows, which `roll_back` does not release."""
        self._used_count += count
        if self._used_count > self._capacity:
            capacity = max(self._used_count, self._capacity * 5 // 4 + 16)
            arrays = {name: np.empty((capacity, *old.shape[1:]), old.dtype) for name, old in self.arrays.items()}
            for name, array in arrays.items():
                array[: self._capacity], array[self._capacity :] = self.arrays[name], self.initial_rows[name]
                self.arrays[name] = array
            self._capacity = capacity
        return slice(self._used_count - count, self._used_count)

    def release_rows(self, rows: list[int]) -> None:
        """Reset `rows` to their initial values and add them to the free list."""
        if rows:
            self._preserve_rows(indices := np.array(rows))
            for name, array in self.arrays.items():
                array[indices] = self.initial_rows[name]
            self._free_rows += rows

    def save_rows(self, rows: Ints) -> None:
        """Copy `rows` for `roll_back`, before they are modified. The caller must not change the array of indices."""
        if len(rows) > _MAX_REPEATED_ROWS:
            is_selected = np.zeros(self._used_count, bool)
            is_selected[rows] = True
            rows = is_selected.nonzero()[0]
        self._preserve_rows(rows)
        self._saved_rows.append((rows, [array.take(rows, axis=0) for array in self.arrays.values()]))

    @property
    def is_being_copied(self) -> bool:
        return bool(self._copies)

    def start_copy(self, rows: Ints) -> RowCopy:
        """Return a copy of `rows` as they are now. The pool serves it for as long as the caller holds it."""
        self._copies.add(copy := RowCopy(self.arrays, rows))
        return copy

    def _preserve_rows(self, rows: Ints) -> None:
        if self._copies:
            for copy in self._copies:
                copy.copy_rows(rows)

    def adopt_rows(self, other: "SlotPool", array_names: Collection[str]) -> None:
        """Take over the allocations of `other`, and its arrays `array_names`. Other arrays get initial values."""
        self._capacity, self._used_count, self._free_rows = other._capacity, other._used_count, other._free_rows
        for name, row in self.initial_rows.items():
            is_compatible = name in array_names and other.initial_rows[name].shape == row.shape
            self.arrays[name] = other.arrays[name] if is_compatible else row[None].repeat(self._capacity, axis=0)

    def commit(self) -> None:
        self._allocated_rows, self._saved_rows = [], []

    def roll_back(self) -> None:
        """Restore the rows saved since the last `commit`, and release those allocated since."""
        for rows, saved_arrays in reversed(self._saved_rows):
            for array, saved in zip(self.arrays.values(), saved_arrays, strict=True):
                array[rows] = saved
        self.release_rows(self._allocated_rows)
        self.commit()
