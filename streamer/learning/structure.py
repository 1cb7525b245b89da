"""Learns a network's edges from data by the corrected MIC (Eq 15) and the edge rule (Eq 16). Layers direct them.

Eq 16 retains a pair whose coefficient is at least alpha times the maximum of either of its nodes. As published, the
maximum is over all other nodes, so a strong parent masks a node's child. With layers, the default uses separate maxima
over parents and children, and removes an edge that skips a layer if a path of two stronger edges exists.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamer.errors import InputError, format_unknown_name, format_value
from streamer.learning.mic import mic, mic_matrix
from streamer.maths.array_types import Bools, Floats

Pair = tuple[str, str]
EdgeRule = Literal["layered", "paper"]

ALPHA = 0.7
DELTA = 0.1
DEFAULT_SAMPLE_SIZE = 2000
MAX_COLUMNS = 200
_PERMUTATION_COUNT = 30
_THRESHOLD_STANDARD_DEVIATIONS = 6


@dataclass(frozen=True)
class Edge:
    parent: str
    child: str
    mic: float
    corrected: float
    required: bool


@dataclass(frozen=True)
class Structure:
    nodes: list[str]
    edges: list[Edge]
    directed: bool
    """Without layers, an edge's `parent` is merely the earlier column."""
    isolated: list[str]
    mic: Floats
    corrected: Floats
    rows: int


def corrected_mic(matrix: Floats, delta: float = DELTA) -> Floats:
    """Apply Eq 15: subtract `delta` times the two nodes' mean MIC with all other nodes from each entry of `matrix`."""
    to_others = (matrix.sum(axis=1) - matrix.diagonal())[:, None] - matrix
    corrected: Floats = matrix - delta * (to_others + to_others.T) / max(len(matrix) - 2, 1)
    np.fill_diagonal(corrected, 0)
    return corrected


def learn_structure(
    columns: Mapping[str, ArrayLike],
    layers: Sequence[Sequence[str]] = (),
    *,
    required: Collection[Pair] = (),
    forbidden: Collection[Pair] = (),
    alpha: float = ALPHA,
    delta: float = DELTA,
    gamma: float | None = None,
    rule: EdgeRule = "layered",
    rows: int = DEFAULT_SAMPLE_SIZE,
) -> Structure:
    """Find edges from earlier layers to later ones, on a seeded sample of at most `rows` rows.

    With `gamma`, a node whose maximum corrected MIC is below it is isolated. Otherwise every edge must pass a
    permutation test on its own two columns, since the null MIC is far higher for numbers than for categories.
    """
    nodes = [name for layer in layers for name in layer] or list(columns)
    _check_names(nodes, columns)
    if sum(map(bool, layers)) == 1:
        raise InputError("edges lead from a layer to a later one; give two layers or more, or none")
    layer_indices = np.array([index for index, layer in enumerate(layers) for _ in layer] or range(len(nodes)))
    is_required, is_forbidden = (_build_edge_mask(pairs, nodes) for pairs in (required, forbidden))
    if not layers:
        is_required, is_forbidden = np.triu(is_required | is_required.T, 1), is_forbidden | is_forbidden.T
    allowed = (layer_indices[:, None] < layer_indices) & ~is_forbidden
    for i, j in np.argwhere(is_required & ~allowed):
        reason = "is also forbidden" if is_forbidden[i, j] else "does not lead to a later layer"
        raise InputError(
            f"the required edge from {format_value(nodes[i])} to {format_value(nodes[j])} {reason}; remove"
            " it or move a node"
        )

    data = [np.asarray(columns[name]) for name in nodes]
    if len(data[0]) > rows:
        sample = np.sort(np.random.default_rng(0).choice(len(data[0]), rows, replace=False))
        data = [column[sample] for column in data]
    matrix = mic_matrix(data)
    corrected = corrected_mic(matrix, delta)
    by_layer = bool(layers) and rule == "layered"

    def select_edges(excluded: Bools) -> Bools:
        candidates = allowed & ~excluded if by_layer else ~(excluded | excluded.T | np.eye(len(nodes), dtype=bool))
        return allowed & ~excluded & _apply_edge_rule(corrected, candidates, alpha)

    if gamma is None:
        selected = _select_significant_edges(
            select_edges, is_forbidden, cache(lambda i, j: _is_insignificant(data[i], data[j], matrix.item(i, j)))
        )
    else:
        is_isolated = corrected.max(axis=1, where=~np.eye(len(nodes), dtype=bool), initial=-np.inf) < gamma
        selected = select_edges(is_forbidden | is_isolated | is_isolated[:, None])
    selected |= is_required
    if by_layer:
        selected &= is_required | ~_find_indirect_edges(selected, matrix)
    edges = [
        Edge(nodes[i], nodes[j], float(matrix[i, j]), float(corrected[i, j]), bool(is_required[i, j]))
        for j, i in np.argwhere(selected.T)
    ]
    isolated = [name for name, neighbors in zip(nodes, selected | selected.T, strict=True) if not neighbors.any()]
    return Structure(nodes, edges, bool(layers), isolated, matrix, corrected, len(data[0]))


def _check_names(nodes: list[str], columns: Collection[str]) -> None:
    if not 2 <= len(nodes) <= MAX_COLUMNS:
        raise InputError(f"a structure requires 2 to {MAX_COLUMNS} columns, not {len(nodes)}; select them by layers")
    for name in nodes:
        if name not in columns:
            raise InputError(format_unknown_name("column", name, columns))
        if nodes.count(name) > 1:
            raise InputError(f"{format_value(name)} is in the layers twice; give each column one layer")


def _build_edge_mask(pairs: Collection[Pair], nodes: list[str]) -> Bools:
    mask = np.zeros((len(nodes), len(nodes)), bool)
    for parent, child in pairs:
        for name in (parent, child):
            if name not in nodes:
                raise InputError(format_unknown_name("node", name, nodes))
        mask[nodes.index(parent), nodes.index(child)] = True
    return mask


def _apply_edge_rule(corrected: Floats, candidates: Bools, alpha: float) -> Bools:
    """Apply Eq 16. A pair that attains the maximum is selected even if its corrected MIC is negative."""
    selected = np.zeros_like(candidates)
    for axis in (0, 1):
        maximum = corrected.max(axis=axis, where=candidates, initial=-1e9, keepdims=True)
        selected |= corrected >= np.minimum(maximum, alpha * maximum)
    return selected


def _find_indirect_edges(edges: Bools, matrix: Floats) -> Bools:
    strength = np.where(edges, matrix, 0)
    return np.array([np.minimum(first[:, None], strength).max(axis=0) for first in strength]) > matrix


def _select_significant_edges(
    select_edges: Callable[[Bools], Bools], excluded: Bools, is_insignificant: Callable[[int, int], bool]
) -> Bools:
    """Test only the pairs that Eq 16 selects, since permutation tests are slow. Repeat until all of them pass."""
    excluded = excluded.copy()
    while failed := [(i, j) for i, j in np.argwhere(select_edges(excluded)) if is_insignificant(i, j)]:
        excluded[tuple(np.transpose(failed))] = True
    return select_edges(excluded)


def _is_insignificant(x: NDArray[Any], y: NDArray[Any], observed: float) -> bool:
    if x.dtype.kind in "fiu" and y.dtype.kind in "fiu":
        # Ties and more rows only lower the null distribution, so a strong edge needs no permutation test of its own.
        row_count = int(np.count_nonzero(~np.isnan(x) & ~np.isnan(y)))
        if observed > _compute_tie_free_threshold(int(1.25 ** int(math.log(max(row_count, 1), 1.25)))):
            return False
    return observed <= _compute_null_threshold(x, y, observed)


@cache
def _compute_tie_free_threshold(row_count: int) -> float:
    return _compute_null_threshold(np.arange(row_count), np.arange(row_count), math.inf) if row_count > 20 else math.inf


def _compute_null_threshold(x: NDArray[Any], y: NDArray[Any], stop_at: float) -> float:
    """Return the permutation test's MIC threshold, or the first permuted MIC that reaches `stop_at`."""
    rng, null_scores = np.random.default_rng(0), []
    for _ in range(_PERMUTATION_COUNT):
        null_scores.append(mic(x, rng.permutation(y)))
        if null_scores[-1] >= stop_at:
            return null_scores[-1]
    return max(*null_scores, float(np.mean(null_scores) + _THRESHOLD_STANDARD_DEVIATIONS * np.std(null_scores)))
