"""Exact marginals of a product of factors, recorded by a `Tracer`.

Bayesian and evidence networks both use this. The first target's marginal comes from variable elimination. The others
come from one backward pass over the same tree: a tensor times the product of all other factors is the joint
distribution of its axes.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from string import ascii_letters
from typing import Any

import numpy as np

from streamer.maths.array_types import Floats
from streamer.maths.elimination import Axes, Tensor, VariableElimination, create_product
from streamer.maths.interpreter import Op
from streamer.maths.tracer import SymbolicArray, Tracer


class Contraction:
    """The marginals of a product of constant `tables` and of `vectors`, single-variable factors that vary by case.

    `marginals` has an unnormalised marginal for each of `targets`. `sizes` is needed only for variables that are in no
    factor.
    """

    def __init__(
        self,
        tracer: Tracer,
        tables: Sequence[tuple[Axes, Floats]],
        vectors: Sequence[tuple[Hashable, SymbolicArray]],
        targets: Sequence[Hashable],
        sizes: Mapping[Any, int] | None = None,
    ) -> None:
        self._sizes = dict(sizes or {}) | {axis: len(vector) for axis, vector in vectors}
        self._sizes |= {axis: size for axes, table in tables for axis, size in zip(axes, table.shape, strict=True)}
        self._values = {Tensor((axis,), batched=True): vector for axis, vector in vectors}
        self._inputs = list(self._values)
        self._results = self._plan_marginals(
            [Tensor(axes, False, table) for axes, table in tables] + self._inputs, targets
        )
        for result in self._results:
            self._record_steps(result)
        self.marginals = [
            self._values[t] if t.batched else tracer.create_constant(_get_table(t)) for t in self._results
        ]

    def compute_in_log_space(self, vectors: Sequence[Floats], case_count: int) -> list[Floats]:
        """Return the marginals for `vectors` of shape (state_count, case_count). This is slow, but cannot underflow.

        Each column is scaled to a maximum of 1, or is all 0.
        """
        steps = [tensor for tensor in self._values if tensor.operands]
        max_entries = max((self._count_entries(_merge_axes(*_get_operands(tensor))) for tensor in steps), default=1)
        if case_count > (chunk_size := max(1, (1 << 22) // max_entries)):
            chunks = [
                self.compute_in_log_space([v[:, k : k + chunk_size] for v in vectors], min(chunk_size, case_count - k))
                for k in range(0, case_count, chunk_size)
            ]
            return [np.hstack(columns) for columns in zip(*chunks, strict=True)]
        with np.errstate(divide="ignore"):
            logs = {tensor: np.log(vector) for tensor, vector in zip(self._inputs, vectors, strict=True)}

            def get_aligned_log(tensor: Tensor, axes: Axes) -> Floats:
                array = logs[tensor] if tensor.batched else np.log(_get_table(tensor))[..., None]
                order = [tensor.axes.index(axis) for axis in axes if axis in tensor.axes]
                return array.transpose(*order, -1)[tuple(slice(None) if x in tensor.axes else None for x in axes)]

            for tensor in steps:
                a, b = _get_operands(tensor)
                axes = _merge_axes(tensor, a, b)
                joint = (get_aligned_log(a, axes) + get_aligned_log(b, axes)).reshape(
                    *self._get_shape(tensor.axes), -1, case_count
                )
                logs[tensor] = np.logaddexp.reduce(joint, axis=-2)
            marginals = [get_aligned_log(result, result.axes) + np.zeros(case_count) for result in self._results]
        return [np.exp(marginal - np.maximum(marginal.max(axis=0), -1e300)) for marginal in marginals]

    def _get_shape(self, axes: Axes) -> tuple[int, ...]:
        return tuple(self._sizes[axis] for axis in axes)

    def _count_entries(self, axes: Axes) -> int:
        return math.prod(self._get_shape(axes))

    def _create_ones(self, axis: Hashable) -> Tensor:
        return Tensor((axis,), False, np.ones(self._sizes[axis]))

    def _plan_marginals(self, factors: list[Tensor], targets: Sequence[Hashable]) -> list[Tensor]:
        counts = dict.fromkeys(self._sizes, 0)
        for factor in factors:
            for axis in factor.axes:
                counts[axis] += 1
        factors += [self._create_ones(axis) for axis, count in counts.items() if count == 1 and axis != targets[0]]
        elimination = VariableElimination(factors, self._sizes, targets[0])
        root, self.entry_count = elimination.result, elimination.entry_count
        if len(targets) == 1:
            return [root]
        complements = {root: self._create_ones(targets[0])}
        smallest: dict[Hashable, Tensor] = {}
        queue = [root]
        for tensor in queue:
            for axis in tensor.axes:
                if axis not in smallest or self._count_entries(tensor.axes) < self._count_entries(smallest[axis].axes):
                    smallest[axis] = tensor
            if tensor.operands:
                a, b = tensor.operands
                complements[a], complements[b] = (
                    create_product(complements[tensor], b, a.axes),
                    create_product(complements[tensor], a, b.axes),
                )
                queue += tensor.operands
        return [root, *(create_product(smallest[axis], complements[smallest[axis]], (axis,)) for axis in targets[1:])]

    def _record_steps(self, result: Tensor) -> None:
        """Record the steps that `result` needs, and fold its constants. Iterative: a long chain would overflow the
        stack.
        """
        stack = [result]
        while stack:
            tensor = stack[-1]
            if tensor in self._values or tensor.table is not None:
                stack.pop()
                continue
            a, b = _get_operands(tensor)
            # In a chain, `a` is the product so far. Recording it first minimises the number of live temporaries.
            if unrecorded := [operand for operand in (b, a) if operand not in self._values and operand.table is None]:
                stack += unrecorded
            elif not tensor.batched:
                axes = _merge_axes(a, b)
                subscripts = ("".join(ascii_letters[axes.index(axis)] for axis in t.axes) for t in (a, b, tensor))
                tensor.table = np.einsum("{},{}->{}".format(*subscripts), _get_table(a), _get_table(b))
            elif a.batched and b.batched:
                axes = _merge_axes(tensor, a, b)
                self._values[tensor] = self._align_axes(a, axes).dot(
                    self._align_axes(b, axes), len(axes) - len(tensor.axes)
                )
            else:
                self._values[tensor] = self._record_table_product(*((b, a) if a.batched else (a, b)), tensor)

    def _align_axes(self, tensor: Tensor, axes: Axes) -> SymbolicArray:
        return self._values[tensor].permute_axes(tensor.axes.index(x) if x in tensor.axes else None for x in axes)

    def _record_table_product(self, table: Tensor, data: Tensor, result: Tensor) -> SymbolicArray:
        shared = tuple(axis for axis in data.axes if axis in table.axes and axis in result.axes)
        summed = tuple(axis for axis in data.axes if axis not in result.axes)
        table_only = tuple(axis for axis in table.axes if axis not in data.axes)
        data_only = tuple(axis for axis in data.axes if axis not in table.axes)
        matrix = _get_table(table).transpose([table.axes.index(axis) for axis in shared + table_only + summed])
        result.axes = shared + table_only + data_only
        return self._align_axes(data, shared + summed + data_only).reduce_by_matrix(
            Op.WEIGHTED_SUM, matrix, len(shared), len(summed)
        )


def _merge_axes(*tensors: Tensor) -> Axes:
    return tuple(dict.fromkeys(axis for tensor in tensors for axis in tensor.axes))


def _get_operands(tensor: Tensor) -> tuple[Tensor, Tensor]:
    assert tensor.operands
    return tensor.operands


def _get_table(tensor: Tensor) -> Floats:
    assert tensor.table is not None
    return np.asarray(tensor.table)
