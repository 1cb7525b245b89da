"""The maximal information coefficient (MIC, Eq 13-14), by the ApproxMaxMI search of Reshef et al., Science 334 (2011).

For each row count, one axis is equipartitioned into rows, and dynamic programming finds the optimal columns on the
other. MIC is the maximum of I(X; Y) / log(min(rows, columns)) over such grids of at most n^0.6 cells.

A numeric column is ordered, and tied values are never split. Any other column is categorical: its categories are the
rows of the grid. NaN, None and empty text are missing, and a pair uses the rows where both values are present.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamer.maths.array_types import Bools, Floats, Ints

_CELLS_EXPONENT = 0.6
_CLUMPS_PER_COLUMN = 15
_CUT_BLOCK_SIZE = 64
# The search adds entropies in fixed point, which halves its memory traffic. Twice this still fits 32 bits.
_FIXED_POINT_MAX = 2**30 - 1


def mic(x: ArrayLike, y: ArrayLike) -> float:
    """Compute the MIC of two columns, in [0, 1]. Time is O(n^1.8): sample a few thousand rows of a long table.

    >>> round(mic([1, 2, 3, 4, 5, 6, 7, 8], [9, 4, 1, 0, 0, 1, 4, 9]), 4)
    0.3113
    """
    return _compute_pair_mic(_Axis.from_column(x), _Axis.from_column(y))


def mic_with(columns: Sequence[ArrayLike], target: ArrayLike) -> Floats:
    """Compute the MIC of each column with `target`. The result has shape (columns,)."""
    target_axis = _Axis.from_column(target)
    return np.array([_compute_pair_mic(_Axis.from_column(column), target_axis) for column in columns])


def mic_matrix(columns: Sequence[ArrayLike]) -> Floats:
    """Compute the MIC of every pair of columns. The result has shape (columns, columns) and a unit diagonal."""
    axes = [_Axis.from_column(column) for column in columns]
    matrix = np.eye(len(axes))
    for i, j in combinations(range(len(axes)), 2):
        matrix[i, j] = matrix[j, i] = _compute_pair_mic(axes[i], axes[j])
    return matrix


class _Axis:
    """A column, with the sort order and the row partitions that are reused for each of its pairs."""

    def __init__(self, values: NDArray[Any], present: Bools, ordered: bool) -> None:
        self.values, self.present, self.ordered = values, present, ordered
        _, self.first_indices, self.rank, self.counts = np.unique(
            values[present], return_index=True, return_inverse=True, return_counts=True
        )
        self.max_cells = max(len(self.rank) ** _CELLS_EXPONENT, 4)
        self.order = np.argsort(self.rank, kind="stable")
        self.edges = np.concatenate([[0], np.cumsum(self.counts)])

    @classmethod
    def from_column(cls, column: ArrayLike) -> "_Axis":
        values = np.asarray(column)
        if values.ndim != 1:
            raise ValueError(f"column must be one-dimensional for MIC, but has shape {values.shape}")
        if values.dtype.kind in "fiu":
            return cls(values, ~np.isnan(values), ordered=True)
        labels = np.array(["" if value is None or value != value else str(value) for value in values.tolist()])
        return cls(labels, labels != "", ordered=False)

    def select_rows(self, rows: Bools) -> "_Axis":
        return self if np.array_equal(rows, self.present) else _Axis(self.values, rows, self.ordered)

    @cached_property
    def partitions(self) -> list[tuple[Ints, int]]:
        """For each partition of the points into grid rows: the row of each point, and the maximum column count."""
        max_rows = int(self.max_cells / 2)
        if not self.ordered:
            # Beyond `max_rows`, the rarest categories share a row. Otherwise an identifier would have a MIC of 1.
            by_frequency = np.argsort(np.lexsort((self.first_indices, -self.counts)))
            return [
                (
                    np.minimum(by_frequency, max_rows - 1)[self.rank],
                    int(self.max_cells / min(max_rows, len(self.counts))),
                )
            ]
        edges = self.edges.tolist()
        return [
            (
                np.searchsorted(_equipartition(edges, row_count)[1:], self.edges[:-1], "right")[self.rank],
                int(self.max_cells / row_count),
            )
            for row_count in range(2, max_rows + 1)
        ]


def _compute_pair_mic(x: _Axis, y: _Axis) -> float:
    if len(x.values) != len(y.values):
        raise ValueError(f"x and y must have one length for MIC, but have {len(x.values)} and {len(y.values)}")
    both_present = x.present & y.present
    x, y = x.select_rows(both_present), y.select_rows(both_present)
    if min(len(x.counts), len(y.counts)) < 2:
        return 0.0
    if not x.ordered and not y.ordered:
        rows, columns = x.partitions[0][0], y.partitions[0][0]
        counts = np.zeros((rows.max() + 1, columns.max() + 1), np.intp)
        np.add.at(counts, (rows, columns), 1)
        return _compute_grid_score(counts)
    search = _GridSearch(len(x.rank))
    for cumulative_counts, max_columns in _generate_grids(x, y):
        search.optimize_columns(cumulative_counts, max_columns)
        if search.best_score > 1 - 1e-12:
            break
    return search.best_score


def _generate_grids(x: _Axis, y: _Axis) -> Iterator[tuple[Ints, int]]:
    """Yield, for each row partition, the point counts left of each cut, (rows, cuts), and the maximum column count."""
    for free, fixed in ((x, y), (y, x)):
        if free.ordered:
            for row_indices, max_columns in fixed.partitions:
                sorted_rows = row_indices[free.order]
                cuts = _find_clump_edges(sorted_rows, free.edges)
                if len(cuts) - 1 > _CLUMPS_PER_COLUMN * max_columns:
                    cuts = np.array(_equipartition(cuts.tolist(), _CLUMPS_PER_COLUMN * max_columns))
                next_cut_indices = np.repeat(np.arange(1, len(cuts)), cuts[1:] - cuts[:-1])
                counts = np.bincount(
                    sorted_rows * len(cuts) + next_cut_indices, minlength=(sorted_rows.max() + 1) * len(cuts)
                )
                yield counts.reshape(-1, len(cuts)).cumsum(axis=1), max_columns


def _equipartition(edges: list[int], part_count: int) -> list[int]:
    """Select the `edges`, including both ends, that form at most `part_count` parts of nearly equal size."""
    cuts, index, cut, total = [0], 0, 0, edges[-1]
    for remaining_parts in range(part_count, 0, -1):
        target = cut + (total - cut) / remaining_parts
        upper_index = bisect_left(edges, target, index + 1)
        index = (
            upper_index - 1
            if upper_index > index + 1 and target - edges[upper_index - 1] <= edges[upper_index] - target
            else upper_index
        )
        cuts.append(cut := edges[index])
        if cut == total:
            break
    return cuts


def _find_clump_edges(sorted_rows: Ints, edges: Ints) -> Ints:
    """Return the candidate cuts: the `edges` that are not inside a clump, a run of points in one grid row."""
    label = sorted_rows
    if len(edges) <= len(sorted_rows):
        label, highest = np.minimum.reduceat(sorted_rows, edges[:-1]), np.maximum.reduceat(sorted_rows, edges[:-1])
        label = np.where(label == highest, label, -edges[1:])
    return edges.compress(np.concatenate([[True], label[1:] != label[:-1], [True]]))


def _n_log_n(counts: ArrayLike) -> Floats:
    return np.asarray(counts * np.log(np.maximum(counts, 1)))


def _compute_grid_score(counts: Ints) -> float:
    """Compute Eq 13, the normalized mutual information, for one grid of `counts`."""
    total = counts.sum()
    margins = _n_log_n(counts.sum(axis=0)).sum() + _n_log_n(counts.sum(axis=1)).sum()
    information = (_n_log_n(counts).sum() - margins + _n_log_n(total)) / total
    return min(max(float(information) / math.log(min(counts.shape)), 0.0), 1.0)


class _GridSearch:
    """The OptimizeXAxis dynamic program. `best_score` is the maximum over the grids of one pair so far."""

    def __init__(self, point_count: int) -> None:
        self.best_score = 0.0
        table = _n_log_n(np.arange(point_count + 1))
        self._scale = _FIXED_POINT_MAX / table[-1]
        self._n_log_n_table = np.rint(table * self._scale).astype(np.int32)
        self._point_count = point_count

    def optimize_columns(self, cumulative_counts: Ints, max_columns: int) -> None:
        row_count, cut_count = cumulative_counts.shape
        max_columns = min(max_columns, cut_count - 1)
        if row_count < 2 or max_columns < 2:
            return
        min_entropy = self._compute_min_entropy(cumulative_counts, max_columns)
        gain = (min_entropy[0, -1] - min_entropy[1:, -1]) / (self._scale * self._point_count)
        scores = gain / np.log(np.minimum(np.arange(2, max_columns + 1), row_count))
        if scores.max() > self.best_score - 1e-6:
            chosen = cumulative_counts[:, self._backtrack_cuts(cumulative_counts, min_entropy[: scores.argmax() + 2])]
            if len(chosen[0]) > 2:
                self.best_score = max(self.best_score, _compute_grid_score(np.diff(chosen, axis=1)))

    def _compute_entropy(self, cumulative_counts: Ints, start: int, stop: int) -> NDArray[np.int32]:
        """Compute point count * entropy of the column from each earlier cut to each cut in `start:stop`.

        The result has shape (stop, stop - start).
        """
        cell_counts = cumulative_counts[:, None, start:stop] - cumulative_counts[:, :stop, None]
        size = cumulative_counts.sum(axis=0)
        entropy: NDArray[np.int32] = self._n_log_n_table.take(size[start:stop] - size[:stop, None], mode="clip")
        entropy -= self._n_log_n_table.take(cell_counts, mode="clip").sum(axis=0, dtype=np.int32)
        np.putmask(entropy[start:], np.tri(stop - start, k=-1, dtype=bool), _FIXED_POINT_MAX)
        return entropy

    def _compute_min_entropy(self, cumulative_counts: Ints, max_columns: int) -> NDArray[np.int32]:
        """Compute the minimum entropy up to each cut for 1 to `max_columns` columns. Shape: (max_columns, cuts).

        Each block of cuts is processed for every column count while its entropies are in the CPU cache.
        """
        cut_count = cumulative_counts.shape[1]
        min_entropy = np.empty((max_columns, cut_count), np.int32)
        for start in range(0, cut_count, _CUT_BLOCK_SIZE):
            stop = min(start + _CUT_BLOCK_SIZE, cut_count)
            entropy = np.ascontiguousarray(self._compute_entropy(cumulative_counts, start, stop).T)
            sums = np.empty_like(entropy)
            min_entropy[0, start:stop] = entropy[:, 0]
            for level in range(1, max_columns):
                np.add(entropy, min_entropy[level - 1, :stop], out=sums)
                np.minimum.reduce(sums, axis=1, out=min_entropy[level, start:stop])
        return min_entropy

    def _backtrack_cuts(self, cumulative_counts: Ints, min_entropy: NDArray[np.int32]) -> list[int]:
        cuts = [cumulative_counts.shape[1] - 1]
        for previous_level in min_entropy[-2::-1]:
            end = cuts[-1]
            cuts.append(
                int(np.argmin(previous_level[: end + 1] + self._compute_entropy(cumulative_counts, end, end + 1)[:, 0]))
            )
        return sorted({0, *cuts})
