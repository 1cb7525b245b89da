"""Planning of variable elimination: a product of factors becomes a tree of pairwise products.

No values are computed here. A tensor is either constant, or batched: it has an extra, last axis for the batch.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from streamer.maths.array_types import Floats
from streamer.maths.focal_sets import TooLargeError

MAX_CLIQUE_ENTRIES = 1 << 24
MAX_TOTAL_CLIQUE_ENTRIES = 1 << 26
_MAX_SCORED_NEIGHBOURS = 24
_MAX_PAIR_CANDIDATES = 6

Axes = tuple[Hashable, ...]


@dataclass(eq=False)
class Tensor:
    """A factor, or the product of two `operands` summed over the axes that are not in `axes`."""

    axes: Axes
    batched: bool
    table: Floats | None = None
    operands: tuple["Tensor", "Tensor"] | None = None


def create_product(a: Tensor, b: Tensor, output_axes: Sequence[Hashable] | set[Hashable]) -> Tensor:
    """Return the unevaluated product of `a` and `b`, summed over all axes but `output_axes`."""
    axes = tuple(axis for axis in dict.fromkeys(a.axes + b.axes) if axis in output_axes)
    return Tensor(axes, a.batched or b.batched, operands=(a, b))


class VariableElimination:
    """Eliminates every axis but `query_axis`. Each of the others must occur in at least two factors.

    `result` is the root of the tree of products.
    """

    def __init__(self, factors: Sequence[Tensor], sizes: Mapping[Hashable, int], query_axis: Hashable) -> None:
        self._sizes = sizes
        self._query_axis = query_axis
        self.entry_count = 0
        """The total size of all cliques."""
        self._remaining = dict.fromkeys(factors)
        self._tensors_by_axis: dict[Hashable, dict[Tensor, None]] = defaultdict(dict)
        for factor in factors:
            for axis in factor.axes:
                self._tensors_by_axis[axis][factor] = None
        for axis in list(self._order_by_weighted_min_fill()):
            self._multiply_all(list(self._tensors_by_axis[axis]))
        self._multiply_all(list(self._remaining))
        (self.result,) = self._remaining

    def _count_entries(self, axes: Axes | set[Hashable]) -> int:
        return math.prod(self._sizes[axis] for axis in axes)

    def _order_by_weighted_min_fill(self) -> Iterator[Hashable]:
        """Yield the axes in greedy weighted min-fill order. Raise TooLargeError if the cliques exceed the limits.

        The cost of an axis is the sum of size(a) * size(b) over the edges (a, b) that its elimination adds.
        """
        adjacency = {
            axis: {a for t in tensors for a in t.axes} - {axis} for axis, tensors in self._tensors_by_axis.items()
        }
        axis_index = {axis: k for k, axis in enumerate(adjacency)}

        def compute_score(axis: Hashable) -> tuple[float, int, int]:
            neighbours = adjacency[axis]
            if len(neighbours) > _MAX_SCORED_NEIGHBOURS:
                return math.inf, len(neighbours), axis_index[axis]
            fill = sum(self._sizes[a] * self._sizes[b] for a, b in combinations(neighbours, 2) if b not in adjacency[a])
            return fill, self._count_entries(neighbours), axis_index[axis]

        scores = {axis: compute_score(axis) for axis in adjacency if axis != self._query_axis}
        heap = [(value, axis) for axis, value in scores.items()]
        heapq.heapify(heap)
        while heap:
            value, axis = heapq.heappop(heap)
            if scores.get(axis) != value:
                continue
            del scores[axis]
            neighbours = adjacency.pop(axis)
            self.entry_count += (clique_entries := self._count_entries(neighbours) * self._sizes[axis])
            if clique_entries > MAX_CLIQUE_ENTRIES or self.entry_count > MAX_TOTAL_CLIQUE_ENTRIES:
                raise TooLargeError(
                    f"exact inference would join it with {len(neighbours)} other nodes "
                    f"in a table of {clique_entries:,} entries, and the limit is {MAX_CLIQUE_ENTRIES:,} "
                    f"for one such table and {MAX_TOTAL_CLIQUE_ENTRIES:,} for all; remove some edges around it",
                    axis,
                )
            for other in neighbours:
                adjacency[other] |= neighbours
                adjacency[other] -= {other, axis}
            for other in neighbours & scores.keys():
                if (new_score := compute_score(other)) != scores[other]:
                    scores[other] = new_score
                    heapq.heappush(heap, (new_score, other))
            yield axis

    def _multiply_all(self, tensors: list[Tensor]) -> None:
        """Multiply `tensors` into one: first those with equal axes, then repeatedly the cheapest pair of small ones."""
        by_axes: dict[tuple[frozenset[Hashable], bool], Tensor] = {}
        for tensor in tensors:
            key = frozenset(tensor.axes), tensor.batched
            by_axes[key] = self._replace_with_product(by_axes[key], tensor) if key in by_axes else tensor
        tensors = sorted(by_axes.values(), key=lambda tensor: self._count_entries(tensor.axes))
        while len(tensors) > 1:
            a, b = min(
                combinations(tensors[:_MAX_PAIR_CANDIDATES], 2),
                key=lambda pair: self._estimate_cost(self._plan_product(*pair)),
            )
            tensors = [
                self._replace_with_product(a, b),
                *(tensor for tensor in tensors if tensor is not a and tensor is not b),
            ]

    def _plan_product(self, a: Tensor, b: Tensor) -> Tensor:
        tensors_by_axis = self._tensors_by_axis
        return create_product(
            a,
            b,
            {
                x
                for x in a.axes + b.axes
                if x == self._query_axis or len(tensors_by_axis[x]) > (x in a.axes) + (x in b.axes)
            },
        )

    def _replace_with_product(self, a: Tensor, b: Tensor) -> Tensor:
        joined = self._plan_product(a, b)
        joined = self._reassociate(joined, a, b) or self._reassociate(joined, b, a) or joined
        for operand in (a, b):
            del self._remaining[operand]
            for axis in operand.axes:
                del self._tensors_by_axis[axis][operand]
        self._remaining[joined] = None
        for axis in joined.axes:
            self._tensors_by_axis[axis][joined] = None
        return joined

    def _reassociate(self, joined: Tensor, inner: Tensor, outer: Tensor) -> Tensor | None:
        """Rewrite (table * a) * b as table * (a * b) if that is cheaper. Otherwise return None."""
        if not (inner.operands and outer.batched and inner.operands[0].batched != inner.operands[1].batched):
            return None
        table, vector = sorted(inner.operands, key=lambda operand: operand.batched)
        batched_product = create_product(vector, outer, {*table.axes, *joined.axes})
        regrouped = create_product(table, batched_product, joined.axes)
        cheaper = self._estimate_cost(batched_product) + self._estimate_cost(regrouped) < self._estimate_cost(
            inner
        ) + self._estimate_cost(joined)
        return regrouped if cheaper else None

    def _estimate_cost(self, tensor: Tensor) -> float:
        """Estimate the memory accesses per case. Constant folding and products with a constant are far cheaper."""
        assert tensor.operands
        a, b = tensor.operands
        multiplication_count = self._count_entries({*a.axes, *b.axes})
        if not tensor.batched:
            return multiplication_count / 1000
        if a.batched and b.batched:
            return self._count_entries(tensor.axes) + multiplication_count
        return (
            self._count_entries(tensor.axes)
            + self._count_entries((a if a.batched else b).axes) / 2
            + multiplication_count / 10
        )
