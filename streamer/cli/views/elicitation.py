"""Prints the results of the model-building commands, as tables or as JSON."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from streamer.cli.options import format_for_terminal, print_json, print_table

if TYPE_CHECKING:
    from streamer.learning.elicitation.vote_tables import VoteSet
    from streamer.learning.elicitation.weight_tables import Weighting
    from streamer.learning.priors import RootPrior
    from streamer.learning.reducts import Reduction
    from streamer.learning.structure import Structure
    from streamer.learning.votes import BeliefRow, Case


def print_structure(structure: "Structure", row_count: int, json: bool) -> None:
    """Print the learned edges and the isolated nodes. `row_count` is the table's size before sampling."""
    if json:
        print_json(structure)
        return
    print_table(
        [*(("parent", "child") if structure.directed else ("node", "node")), "MIC", "corrected", ""],
        [
            (edge.parent, edge.child, edge.mic, edge.corrected, "required" if edge.required else "")
            for edge in structure.edges
        ],
        f"Edges, from {structure.rows:,} of {row_count:,} rows",
    )
    if structure.isolated:
        print(format_for_terminal(f"Isolated: {', '.join(structure.isolated)}"))


def print_votes(ballots: "VoteSet", rows: Mapping["Case", "BeliefRow"], json: bool) -> None:
    """Print the masses for each combination of parent states."""
    states = ballots.states[ballots.node]
    if json:
        json_rows = [
            {"case": dict(zip(ballots.parents, case, strict=True)), **asdict(row)} for case, row in rows.items()
        ]
        print_json({"node": ballots.node, "states": states, "rows": json_rows})
        return
    focal_sets = [*states, *sorted({name for row in rows.values() for name in row.masses if "|" in name})]
    print_table(
        [*ballots.parents, *(f"m({name})" for name in focal_sets)],
        [[*case, *map(row.masses.get, focal_sets)] for case, row in rows.items()],
        f"Beliefs about {ballots.node}",
    )


def print_priors(priors: Mapping[str, "RootPrior"], json: bool) -> None:
    """Print each root's task weights, memberships and prior."""
    if json:
        print_json(priors)
        return
    for name, root in priors.items():
        tasks = [[task, weight, *root.memberships[task]] for task, weight in root.task_weights.items()]
        print_table(
            ["task", "weight", *_format_grade_labels(root)], [*tasks, ["prior", None, *root.prior.values()]], name
        )


def _format_grade_labels(root: "RootPrior") -> list[str]:
    """Label each grade with its score range, such as "Good (from 90)"."""
    cuts = sorted(root.cuts)
    ranges = [f"under {cuts[0]:g}", *(f"from {cut:g}" for cut in cuts)]
    ordered = ranges if cuts == root.cuts else ranges[::-1]
    return [f"{grade} ({score_range})" for grade, score_range in zip(root.prior, ordered, strict=True)]


def print_weights(weighting: "Weighting", json: bool) -> None:
    """Print the indicator weights, with the consistency ratio and combination coefficients if present."""
    columns, judgement_result, alpha = weighting.columns, weighting.judged, weighting.alpha
    if json:
        statistics: dict[str, Any] = {} if alpha is None else {"alpha": alpha}
        if judgement_result:
            statistics |= {
                "consistency_ratio": judgement_result.consistency_ratio,
                "eigenvalue": judgement_result.eigenvalue,
            }
        print_json(columns | statistics)
        return
    rows = [[name, *(column[name] for column in columns.values())] for name in columns["weights"]]
    print_table(["indicator", *columns], rows)
    if judgement_result:
        print(f"Consistency ratio: {judgement_result.consistency_ratio:.4f}")
    if alpha is not None:
        print(f"Shares: {alpha[0]:.4f} subjective, {alpha[1]:.4f} objective")


def print_reducts(stages: Mapping[str, "Reduction"], by_stage: bool, json: bool) -> None:
    """Print the reduct and the core of each stage."""
    if json:
        print_json({"stages": stages} if by_stage else next(iter(stages.values())))
        return
    header = ["stage", "reduct", "core", "rows", "inconsistent"]
    rows = [
        [name, ", ".join(reduction.reduct), ", ".join(reduction.core), reduction.rows, reduction.inconsistent]
        for name, reduction in stages.items()
    ]
    first_column = 0 if any(stages) else 1
    print_table(header[first_column:], [row[first_column:] for row in rows])
