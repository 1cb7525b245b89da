"""A tracer that records array arithmetic once as bytecode, which then runs on any batch without Python overhead.

>>> from streamer.maths import interpreter
>>> tracer = Tracer()
>>> masses = tracer.create_pinned(2)
>>> fractions = (masses / masses.sum()).pin_rows()
>>> code, workspace = tracer.build_bytecode(), np.empty((tracer.row_count, 1))
>>> workspace[masses.rows, 0] = 1, 3
>>> interpreter.run_bytecode(code, workspace)
>>> workspace[fractions.rows, 0].tolist()
[0.25, 0.75]
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamer.maths.array_types import Floats, Ints
from streamer.maths.interpreter import AXIS, STEP, Bytecode, Op

Shape = tuple[int, ...]


@dataclass(eq=False, slots=True)
class _Block:
    """Consecutive rows of the workspace. Unless they are pinned, other blocks reuse them after step `last_use`."""

    size: int
    start: int = 0
    pinned: bool = False
    last_use: int = 0


class _Step(NamedTuple):
    op: Op
    out: SymbolicArray
    a: SymbolicArray
    b: SymbolicArray
    """`out`, `a` and `b` have the same shape."""
    pairs: tuple[int, int]


class Tracer:
    """Records the operations on its `SymbolicArray` objects as steps, and allocates their workspace rows."""

    def __init__(self) -> None:
        self.row_count = 0
        """The number of workspace rows. It is final only after `build_bytecode`."""
        self._steps: list[_Step] = []
        self._pairs: list[Ints] = [np.empty((0, 2), np.intp)]
        self._lengths: list[ArrayLike] = [[0]]
        self._offsets: list[NDArray[np.uint32]] = [np.empty(0, np.uint32)]
        self._weights: list[Floats] = [np.empty(0)]
        self._pair_count = 0
        self._matrix_rows = _Block(0, pinned=True)
        self._scalar_constants = {1.0: self.create_pinned()}

    def __len__(self) -> int:
        return len(self._steps)

    def create_temporary(self, *shape: int) -> SymbolicArray:
        """Return an uninitialised array whose rows are reused after its last use."""
        return SymbolicArray(self, _Block(math.prod(shape)), 0, shape, _compute_strides(shape))

    def create_pinned(self, *shape: int) -> SymbolicArray:
        """Return an array with fixed rows, which the caller can fill before a run or read after it."""
        return self.create_temporary(*shape).pin_rows()

    def create_constant(self, numbers: ArrayLike) -> SymbolicArray:
        """Return an array that has the values `numbers` in every case."""
        return self._scalar_constants[1.0].reduce_by_matrix(Op.WEIGHTED_SUM, np.asarray(numbers, float), summed=0)

    def to_operand(self, value: SymbolicArray | float) -> SymbolicArray:
        """Return `value` if it is an array, and otherwise a cached scalar constant."""
        if isinstance(value, SymbolicArray):
            return value
        if value not in self._scalar_constants:
            self._scalar_constants[value] = self.create_constant(value)
        return self._scalar_constants[value]

    def concatenate(self, parts: Sequence[SymbolicArray | float]) -> SymbolicArray:
        """Concatenate scalars and vectors into one vector."""
        vectors = [part if part.shape else part.permute_axes([None]) for part in map(self.to_operand, parts)]
        result, start = self.create_temporary(sum(map(len, vectors))), 0
        for vector in vectors:
            result[start : start + len(vector)] = vector
            start += len(vector)
        return result

    def record_step(
        self, op: Op, out: SymbolicArray, a: SymbolicArray, b: SymbolicArray, pairs: Ints | None = None
    ) -> SymbolicArray:
        """Append the step out = op(a, b), and return `out`. `pairs` has the operand offsets for Op.DOT."""
        first = self._pair_count
        if pairs is not None:
            self._pairs.append(pairs)
            self._pair_count += len(pairs)
        out.block.last_use = a.block.last_use = b.block.last_use = len(self._steps)
        self._steps.append(
            _Step(op, out, a.broadcast_to(out.shape), b.broadcast_to(out.shape), (first, self._pair_count))
        )
        return out

    def add_sparse_rows(self, shape: Shape, lengths: ArrayLike, offsets: Ints, weights: Floats) -> SymbolicArray:
        """Append rows of `lengths` entries to the sparse matrix. Return their indices, as a reduction's operand `b`."""
        self._lengths.append(lengths)
        self._offsets.append(offsets.astype(np.uint32))
        self._weights.append(weights)
        rows = SymbolicArray(self, self._matrix_rows, self._matrix_rows.size, shape, _compute_strides(shape))
        self._matrix_rows.size += math.prod(shape)
        return rows

    def build_bytecode(self) -> Bytecode:
        """Allocate the rows of all temporary blocks, and return the bytecode. No step can be recorded afterwards."""
        free_starts: dict[int, list[int]] = defaultdict(list)
        allocated: set[_Block] = set()
        steps, axes = [], list[tuple[int, int, int]]()
        for k, (op, out, a, b, pairs) in enumerate(self._steps):
            if not out.block.pinned and out.block not in allocated:
                allocated.add(out.block)
                out.block.start = (
                    free_starts[out.block.size].pop()
                    if free_starts[out.block.size]
                    else self.allocate_rows(out.block.size)
                )
            first = len(axes)
            axes += (axis for axis in zip(out.shape, a.strides, b.strides, strict=True) if axis[0] > 1)
            steps.append((op, out.first_row, math.prod(out.shape), a.first_row, b.first_row, first, len(axes), *pairs))
            for block in dict.fromkeys((out.block, a.block, b.block)):
                if block.last_use == k and not block.pinned:
                    free_starts[block.size].append(block.start)
        code = Bytecode(
            np.array(steps, STEP),
            np.array(axes, AXIS),
            np.concatenate(self._pairs).astype(np.uint32),
            np.concatenate(self._lengths).cumsum().astype(np.uint32),
            np.concatenate(self._offsets),
            np.concatenate(self._weights),
        )
        del self._steps, self._pairs, self._lengths, self._offsets, self._weights
        return code

    def allocate_rows(self, count: int) -> int:
        """Append `count` rows to the workspace, and return the index of the first."""
        self.row_count += count
        return self.row_count - count


@dataclass(eq=False, slots=True)
class SymbolicArray:
    """A strided view of workspace rows, with one value per case. It broadcasts as in NumPy. Indexing is on axis 0."""

    tracer: Tracer
    block: _Block
    offset: int
    shape: Shape
    strides: Shape

    __array_ufunc__ = None

    @property
    def first_row(self) -> int:
        return self.block.start + self.offset

    @property
    def rows(self) -> slice:
        """The workspace rows of a pinned vector, or of a pinned contiguous array."""
        step = self.strides[0] if len(self.shape) == 1 else 1
        return slice(self.first_row, self.first_row + step * math.prod(self.shape), step)

    def pin_rows(self) -> Self:
        """Give this array's block fixed rows that are never reused, and return the array."""
        if not self.block.pinned:
            self.block.start, self.block.pinned = self.tracer.allocate_rows(self.block.size), True
        return self

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: int | slice) -> SymbolicArray:
        selected = range(len(self))[index]
        if isinstance(selected, int):
            return self._create_view(selected * self.strides[0], self.shape[1:], self.strides[1:])
        strides = selected.step * self.strides[0], *self.strides[1:]
        return self._create_view(selected.start * self.strides[0], (len(selected), *self.shape[1:]), strides)

    def __setitem__(self, index: int | slice, value: SymbolicArray | float) -> None:
        self.tracer.record_step(
            Op.DOT, self[index], self.tracer.to_operand(value), self.tracer.to_operand(1.0), _ONE_PAIR
        )

    def reshape(self, *shape: int) -> SymbolicArray:
        """Return a view with `shape`. The array must be contiguous."""
        return self._create_view(0, shape, _compute_strides(shape))

    def permute_axes(self, axes: Iterable[int | None]) -> SymbolicArray:
        """Return a view with the axes in the order `axes`, and a new axis of size 1 for each None."""
        sizes_and_strides = [(1, 0) if axis is None else (self.shape[axis], self.strides[axis]) for axis in axes]
        return self._create_view(
            0, tuple(size for size, _ in sizes_and_strides), tuple(stride for _, stride in sizes_and_strides)
        )

    def get_column(self, index: int) -> SymbolicArray:
        """Return the view [:, index] of a matrix."""
        return self._create_view(index * self.strides[1], self.shape[:1], self.strides[:1])

    def broadcast_to(self, shape: Shape) -> SymbolicArray:
        """Return a view with `shape`, in which repeated axes have stride 0."""
        if shape == self.shape:
            return self
        strides = (stride * (size > 1) for size, stride in zip(self.shape, self.strides, strict=True))
        return self._create_view(0, shape, (*(0,) * (len(shape) - len(self.shape)), *strides))

    def _create_view(self, offset: int, shape: Shape, strides: Shape) -> SymbolicArray:
        return SymbolicArray(self.tracer, self.block, self.offset + offset, shape, strides)

    def apply_elementwise(self, op: Op, other: SymbolicArray | float) -> SymbolicArray:
        """Record op(self, other) for each element, with broadcasting."""
        other = self.tracer.to_operand(other)
        return self.tracer.record_step(
            op, self.tracer.create_temporary(*_broadcast_shapes(self.shape, other.shape)), self, other
        )

    def __add__(self, other: SymbolicArray | float) -> SymbolicArray:
        return self.apply_elementwise(Op.ADD, other)

    def __sub__(self, other: SymbolicArray | float) -> SymbolicArray:
        return self.apply_elementwise(Op.SUBTRACT, other)

    def __rsub__(self, other: float) -> SymbolicArray:
        return self.tracer.to_operand(other) - self

    def __truediv__(self, other: SymbolicArray | float) -> SymbolicArray:
        return self.apply_elementwise(Op.DIVIDE, other)

    def __mul__(self, other: SymbolicArray) -> SymbolicArray:
        return self.dot(other, summed=0)

    def __rmatmul__(self, matrix: NDArray[np.generic]) -> SymbolicArray:
        return self.reduce_by_matrix(Op.WEIGHTED_SUM, matrix)

    def sum(self) -> SymbolicArray:
        """Sum over the first axis."""
        return np.ones(len(self)) @ self

    def dot(self, other: SymbolicArray, summed: int) -> SymbolicArray:
        """Multiply by `other` with broadcasting, and sum over the last `summed` axes."""
        shape = _broadcast_shapes(self.shape, other.shape)
        output_ndim = len(shape) - summed
        a, b = self.broadcast_to(shape), other.broadcast_to(shape)
        pairs = (
            np.column_stack([_compute_offsets(shape[output_ndim:], x.strides[output_ndim:]) for x in (a, b)])
            if summed
            else _ONE_PAIR
        )
        a, b = (x._create_view(0, shape[:output_ndim], x.strides[:output_ndim]) for x in (a, b))
        return self.tracer.record_step(Op.DOT, self.tracer.create_temporary(*shape[:output_ndim]), a, b, pairs)

    def reduce_by_matrix(self, op: Op, matrix: NDArray[np.generic], shared: int = 0, summed: int = 1) -> SymbolicArray:
        """Reduce with `op` over the non-zero entries of `matrix`. With Op.WEIGHTED_SUM this is a matrix product.

        `shared` and `summed` are numbers of axes. A `matrix` with the axes (shared, matrix only, summed) and an array
        with the axes (shared, summed, array only) give (shared, matrix only, array only).
        """
        rows, end = matrix.shape[: matrix.ndim - summed], shared + summed
        flat = matrix.reshape(math.prod(rows), math.prod(self.shape[shared:end]))
        row, column = flat.nonzero()
        offsets = _compute_offsets(self.shape[shared:end], self.strides[shared:end])[column]
        b = self.tracer.add_sparse_rows(
            rows, np.bincount(row, minlength=len(flat)), offsets, flat[row, column].astype(float)
        )
        shape = rows + self.shape[end:]
        a = self._create_view(0, shape, self.strides[:shared] + (0,) * (len(rows) - shared) + self.strides[end:])
        b = b._create_view(0, shape, b.strides + (0,) * (len(shape) - len(rows)))
        return self.tracer.record_step(op, self.tracer.create_temporary(*shape), a, b)

    def reduce_by_sparse_rows(self, op: Op, rows: Sequence[Mapping[int, float]]) -> SymbolicArray:
        """Apply `reduce_by_matrix` to a vector, with each matrix row given as {column index: weight}."""
        offsets = np.array([column for row in rows for column in row], np.intp) * self.strides[0]
        weights = np.array([weight for row in rows for weight in row.values()], float)
        b = self.tracer.add_sparse_rows((len(rows),), np.array([len(row) for row in rows], np.intp), offsets, weights)
        return self.tracer.record_step(op, self.tracer.create_temporary(len(rows)), self._create_view(0, (), ()), b)


_ONE_PAIR = np.zeros((1, 2), np.intp)


@lru_cache(maxsize=1024)
def _broadcast_shapes(first: Shape, second: Shape) -> Shape:
    return np.broadcast_shapes(first, second)


@lru_cache(maxsize=1024)
def _compute_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _compute_offsets(shape: Shape, strides: Shape) -> Ints:
    """Return the offset of every element from the first, in C order."""
    axis_offsets = [np.arange(size) * stride for size, stride in zip(shape, strides, strict=True)]
    return reduce(np.add.outer, axis_offsets).ravel() if axis_offsets else np.zeros(1, np.intp)
