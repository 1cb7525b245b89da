"""Reads indicator weights from tables of pairwise judgements, scores or precomputed weights."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamer.errors import InputError, format_value
from streamer.learning.column_roles import resolve_name
from streamer.learning.elicitation.score_tables import read_samples
from streamer.learning.weights import (
    MAX_CONSISTENCY_RATIO,
    CombinationForm,
    EntropyForm,
    JudgementResult,
    combine_weights,
    entropy_weights,
    judgement_weights,
)
from streamer.maths.array_types import Floats
from streamer.names import find_name
from streamer.readers.input_file import ErrorCallback
from streamer.readers.tabular.cell_parsing import is_number
from streamer.readers.tabular.table import Table

# 0.33 for 1/3 and 0.13 for 1/8 are rounding; 0.3 for 1/3 may be another judgement.
_RECIPROCAL_TOLERANCE = 0.05


@dataclass(frozen=True)
class Weighting:
    columns: dict[str, dict[str, float]]
    """By indicator: the `subjective` or `objective` weights or both, and the `weights` that follow from them."""
    judged: JudgementResult | None
    alpha: Floats | None
    """The coefficients of the subjective and the objective weights, if both are present."""


def compute_indicator_weights(
    judgements: Table | None,
    scores: Table | None,
    precomputed: Table | None,
    *,
    ignore: Sequence[str],
    entropy: EntropyForm,
    shift: float | None,
    combine: CombinationForm,
    report: ErrorCallback,
) -> Weighting:
    """Compute weights from a subjective source, an objective source, or the combination of one of each."""
    names, weight_vectors = _read_weightings(precomputed) if precomputed else ([], {})
    has_duplicate_source = (judgements and "subjective" in weight_vectors) or (scores and "objective" in weight_vectors)
    if has_duplicate_source or not (judgements or scores or precomputed):
        raise InputError(
            "give subjective weights (--judgements or --given), objective ones (--scores or --given), or one of each"
        )
    if shift is not None and entropy != "improved":
        raise InputError("--shift applies only to the z-scores of the improved form; add --entropy improved")
    judged = alpha = None
    if judgements:
        names, matrix = _read_judgements(judgements, names)
        judged = judgement_weights(matrix)
        weight_vectors["subjective"] = judged.weights
        if judged.consistency_ratio > MAX_CONSISTENCY_RATIO:
            row, column = (names[index] for index in judged.worst)
            report(
                f"{judgements.source}: the judgements contradict each other (consistency ratio"
                f" {judged.consistency_ratio:.2f}, above {MAX_CONSISTENCY_RATIO}); look first at {row} against {column}"
            )
    if scores:
        names, samples = read_samples(scores, names, ignore, entropy == "improved", report)
        weight_vectors["objective"] = entropy_weights(samples, entropy, shift)
    if len(weight_vectors) == 2:
        combined = combine_weights(weight_vectors["subjective"], weight_vectors["objective"], combine)
        weight_vectors["weights"], alpha = combined.weights, combined.alpha
    else:
        (weights,) = weight_vectors.values()
        weight_vectors["weights"] = weights / weights.sum()
    kinds = [kind for kind in ("subjective", "objective", "weights") if kind in weight_vectors]
    return Weighting(
        {kind: dict(zip(names, weight_vectors[kind].tolist(), strict=True)) for kind in kinds}, judged, alpha
    )


def _read_judgements(table: Table, order: Sequence[str]) -> tuple[list[str], Floats]:
    """Read the matrix of ratios of row indicator to column indicator. An empty cell (i, j) is 1 / cell (j, i)."""
    names, table = _align_square_table(table, order)
    ratios = np.column_stack([table.parse_numbers(name) for name in names])

    def reject_cells(mask: NDArray[np.bool_], template: str) -> None:
        for i, j in np.argwhere(mask):
            detail = template.format(cell=ratios[i, j], mirror=ratios[j, i], row=table.rows[j])
            raise InputError(f"{table.format_location(i, names[j])}: {detail}")

    diagonal = np.eye(len(names), dtype=bool)
    reject_cells(ratios <= 0, "{cell:g} is no ratio; write a number above 0, such as 3 or 1/3")
    reject_cells(diagonal & (np.abs(ratios - 1) > 0), "an indicator against itself is 1, not {cell:g}")
    reject_cells(
        np.abs(ratios * ratios.T - 1) > _RECIPROCAL_TOLERANCE,
        "{cell:g} is not 1/{mirror:g}, the reciprocal of its transposed cell in row {row}; clear one of them",
    )
    reject_cells(
        ~diagonal & np.isnan(ratios) & np.isnan(ratios.T), "this pair has no judgement; fill this cell or its transpose"
    )
    # Of a cell and its transpose, the larger is exact: 3 rather than 0.33.
    matrix = np.where(np.isnan(ratios) | (ratios < ratios.T), 1 / ratios.T, ratios)
    return names, np.where(diagonal, 1.0, matrix)


def _align_square_table(table: Table, order: Sequence[str]) -> tuple[list[str], Table]:
    """Return the indicator names, and the table with its rows in that order. Row labels are optional."""
    if all(map(is_number, table.names)) and len(table) == len(table.names) - 1:
        raise InputError(f"{table.source}: the first row holds judgements; add a row of the indicators' names above it")
    header_matches = {
        name: {find_name(cell or "", table.names) for cell in set(table.get_text(name))} - {None}
        for name in table.names
    }
    label_column = max(header_matches, key=lambda name: len(header_matches[name]))
    if not header_matches[label_column] and not table.is_numeric(table.names[0]):
        label_column = table.names[0]
    elif not header_matches[label_column]:
        label_column = ""
    names = [
        name
        for name in table.names
        if name != label_column and (name in header_matches.get(label_column, ()) or table.is_numeric(name))
    ]
    if label_column:
        cells = enumerate(table.get_text(label_column))
        rows = [
            resolve_name(cell or "", names, "indicator", table.format_location(row, label_column))
            for row, cell in cells
        ]
    else:
        rows = names[: len(table)]
    if missing := [name for name in names if name not in rows]:
        raise InputError(
            f"{table.source}: there is no row for {format_value(missing[0])}; add one, or remove the column"
        )
    if len(table) > len(names):
        raise InputError(f"{table.source}: {len(table)} rows under {len(names)} indicators; give one row for each")
    if order and sorted(map(table.require_column, order)) != sorted(names):
        raise InputError(f"{table.source}: its indicators must be those of the given weights: {', '.join(order)}")
    names = list(map(table.require_column, order)) or rows
    return names, table.select_rows([rows.index(name) for name in names])


def _read_weightings(table: Table) -> tuple[list[str], dict[str, Floats]]:
    """Read precomputed weights: a row per indicator, and a column `subjective` or `objective`, or both."""
    text_columns = (name for name in table.names if not table.is_numeric(name))
    label_column = table.find_column("indicator") or next(text_columns, table.names[0])
    names = table.get_text(label_column)
    columns = {
        kind: table.find_column(kind) or table.find_column(f"{kind} weight") for kind in ("subjective", "objective")
    }
    weightings = {kind: table.parse_numbers(column) for kind, column in columns.items() if column}
    if not weightings:
        raise InputError(
            f"{table.source}: there is no column 'subjective' or 'objective'; give the weights these names"
        )
    for row, name in enumerate(names):
        if name is None or name in names[:row]:
            raise InputError(
                f"{table.format_location(row, label_column)}: the indicator is empty or duplicated; use a unique name"
            )
        for kind, weights in weightings.items():
            if not weights[row] >= 0 or not np.nansum(weights):
                raise InputError(
                    f"{table.format_location(row, columns[kind])}: give a weight of 0 or more, and not 0 to all"
                )
    return [name for name in names if name], weightings
