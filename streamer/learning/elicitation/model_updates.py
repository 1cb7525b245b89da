"""Writes the result of each building command into a model file, and adds any missing inputs and nodes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamer.errors import InputError, format_value
from streamer.learning.column_roles import MAX_CATEGORY_COUNT, resolve_name
from streamer.learning.elicitation.decision_tables import Reductions
from streamer.learning.elicitation.vote_tables import VoteSet
from streamer.learning.priors import RootPrior
from streamer.learning.structure import Structure
from streamer.learning.votes import BeliefRow, Case
from streamer.model.schema.model import ModelSpec
from streamer.model_io.editor import ModelEditor
from streamer.names import find_name


def write_structure(editor: ModelEditor, structure: Structure, columns: Mapping[str, NDArray[Any]]) -> None:
    """Add a table over its parents to each child. A new table has no rows, so it is vacuous until experts vote."""
    if not structure.directed or not structure.edges:
        cause = (
            "no edge was found" if structure.directed else "the edges have no direction; give the layers with --layer"
        )
        raise InputError(f"{editor.path} was not written: {cause}")
    parents: dict[str, list[str]] = {}
    for edge in structure.edges:
        parents.setdefault(edge.child, []).append(edge.parent)
    for name in dict.fromkeys(edge.parent for edge in structure.edges if edge.parent not in parents):
        if _find_defined_name(editor, name) is None:
            editor.put(["inputs", name], _build_input_spec(name, columns[name]))
    for child, parent_names in parents.items():
        node = _ensure_evidence_node(editor, child, partial(_list_states, child, columns[child]))
        _set_parents(editor, node, [_find_defined_name(editor, name) or name for name in parent_names])
    _set_default_outputs(
        editor,
        [
            _find_defined_name(editor, child) or child
            for child in parents
            if all(child not in p for p in parents.values())
        ],
    )


def write_votes(editor: ModelEditor, vote_set: VoteSet, rows: Mapping[Case, BeliefRow]) -> None:
    """Write the votes to the node's table over `vote_set.parents`. Rows of cases without votes are unchanged."""
    for name in vote_set.parents:
        if _find_defined_name(editor, name) is None:
            editor.put(["inputs", name], {"states": vote_set.states[name]})
    node = _ensure_evidence_node(editor, vote_set.node, lambda: vote_set.states[vote_set.node])
    tables = editor.get("evidence", node, "tables") or []
    table_index = next(
        (i for i, table in enumerate(tables) if set(table["parents"]) == set(vote_set.parents)), len(tables)
    )
    key_path: list[str | int] = ["evidence", node, "tables", table_index]
    if table_index == len(tables):
        _add_table(editor, node, vote_set.parents)
    order = [vote_set.parents.index(name) for name in editor.get(*key_path, "parents")]
    for case, row in rows.items():
        key = ", ".join(case[column] for column in order)
        for kind in ("rows", "plausibility", "votes"):
            for old_key in [
                old_key
                for old_key in editor.get(*key_path, kind) or ()
                if _split_row_key(old_key) == _split_row_key(key)
            ]:
                if kind == "votes" and isinstance(editor.get(*key_path, kind, old_key), dict):
                    key = old_key
                    _retain_keys(editor, [*key_path, kind, old_key], row.votes)
                else:
                    editor.remove([*key_path, kind, old_key])
        editor.put([*key_path, "votes", key], row.votes)
    _set_default_outputs(editor, [node])


def write_priors(editor: ModelEditor, priors: Mapping[str, RootPrior]) -> None:
    """Set each root's prior. A new root gets an input that grades live scores at the same cuts."""
    for root_name, root in priors.items():
        name = _find_defined_name(editor, root_name) or root_name
        if editor.get("inputs", name) is None and editor.get("bayesian", name) is None:
            editor.put(["inputs", name], {"states": list(root.prior), "grades": _build_grades_spec(root.cuts)})
        editor.put(["bayesian", name, "prior"], root.prior)
    _set_default_outputs(editor, priors)


def write_weights(editor: ModelEditor, weights: Mapping[str, float], node: str | None, stage: str | None) -> None:
    """Set `weights` in `node`, or else in every node that already weights these indicators.

    With `stage`, they apply in that stage only.
    """
    assert editor.model is not None
    spec = editor.model.spec
    resolved_weights = {
        resolve_name(name, spec.bayesian, "Bayesian node", str(editor.path)): weight for name, weight in weights.items()
    }
    if node is not None and find_name(node, spec.bayesian) is None:
        _add_weighted_node(editor, node, resolved_weights)
        return
    weights_by_node = {
        name: resolved_weights for name in spec.bayesian if name == find_name(node or "", spec.bayesian)
    } or {
        name: {parent: resolved_weights[parent] for parent in node_spec.weights or () if parent in resolved_weights}
        for name, node_spec in spec.bayesian.items()
    }
    if unassigned := [
        name for name in resolved_weights if not any(name in node_weights for node_weights in weights_by_node.values())
    ]:
        raise InputError(
            f"{editor.path}: no node weighs {format_value(unassigned[0])}; name the one that should with --node"
        )
    stage = stage and resolve_name(stage, spec.stages, "stage", str(editor.path))
    for child, node_weights in weights_by_node.items():
        if node_weights:
            scale = _compute_weight_scale(spec, child, resolved_weights, spec.stages[stage].weights if stage else {})
            key_path = ["stages", stage, "weights"] if stage else ["bayesian", child, "weights"]
            editor.put(key_path, {name: weight * scale for name, weight in node_weights.items()})


def _compute_weight_scale(
    spec: ModelSpec, node: str, new_weights: Mapping[str, float], stage_weights: Mapping[str, float]
) -> float:
    """Return the factor that scales `new_weights` to the total of the weights that they replace.

    This preserves their proportion to the weights that are not replaced.
    """

    def flatten_weights(child: str) -> dict[str, float]:
        old_weights: dict[str, float] = {}
        for name, base_weight in (spec.bayesian[child].weights or {}).items():
            if (weight := stage_weights.get(name, base_weight)) != "sum":
                old_weights[name] = weight
            else:
                old_weights |= (
                    {name: sum(flatten_weights(name).values())} if name in new_weights else flatten_weights(name)
                )
        return old_weights

    while summing_nodes := [
        name for name, node_spec in spec.bayesian.items() if (node_spec.weights or {}).get(node) == "sum"
    ]:
        node = summing_nodes[0]
    old_weights = flatten_weights(node)
    old_total, new_total = (
        sum(weights[name] for name in old_weights if name in new_weights) for weights in (old_weights, new_weights)
    )
    return old_total / new_total if old_total and new_total and not old_weights.keys() <= new_weights.keys() else 1


def _add_weighted_node(editor: ModelEditor, node: str, weights: Mapping[str, float]) -> None:
    """Add `node` with the states of its first parent. It replaces its roots in the outputs."""
    assert editor.model is not None
    nodes = editor.model.network.bayesian
    first_parent = nodes[next(iter(weights))]
    best = {"best": first_parent.spec.best} if first_parent.spec.best else {}
    editor.put(["bayesian", node], {"states": list(first_parent.states), **best, "weights": weights})
    if isinstance(outputs := editor.model.spec.outputs, dict):
        editor.put(["outputs", node], {})
    else:
        editor.put(["outputs"], [*(name for name in outputs if name not in weights or nodes[name].parents), node])


def write_indicators(editor: ModelEditor, reductions: Reductions) -> None:
    """Set each stage's indicators. A root that is absent from the decision table is unchanged."""
    assert editor.model is not None
    roots = [name for name, node in editor.model.spec.bayesian.items() if not node.weights and not node.parents]
    evaluated_roots = {
        name: resolve_name(name, roots, "Bayesian root", str(editor.path)) for name in reductions.attributes
    }
    if not editor.get("stages") and "S0" not in reductions.stages:
        editor.put(["stages", "S0"], {"description": "Every indicator counts"})
    for stage_name, reduction in reductions.stages.items():
        if not reduction.reduct:
            raise InputError(
                f"{editor.path} was not written: no indicator discerns the decisions of stage"
                f" {format_value(stage_name)},"
                " so none would count; add cases with other decisions"
            )
        stage = find_name(stage_name, editor.get("stages") or ()) or stage_name
        old_indicators = editor.get("stages", stage, "indicators") or roots
        retained = {evaluated_roots[name] for name in reduction.reduct} | (
            set(old_indicators) - set(evaluated_roots.values())
        )
        editor.put(["stages", stage, "indicators"], [name for name in roots if name in retained])


def _find_defined_name(editor: ModelEditor, name: str) -> str | None:
    return find_name(
        name,
        {defined_name for section in ("inputs", "evidence", "bayesian") for defined_name in editor.get(section) or ()},
    )


def _set_default_outputs(editor: ModelEditor, nodes: Iterable[str]) -> None:
    """Set `outputs` in a new file. The outputs of an existing file are unchanged."""
    if editor.model is None:
        editor.put(["outputs"], list(nodes))


def _ensure_evidence_node(editor: ModelEditor, name: str, get_states: Callable[[], list[str]]) -> str:
    defined_name = _find_defined_name(editor, name)
    if defined_name is None:
        editor.put(["evidence", name], {"states": get_states()})
    elif editor.get("evidence", defined_name) is None:
        raise InputError(
            f"{editor.path}: {format_value(defined_name)} is not an evidence node, so it takes no belief table;"
            " rename one of them"
        )
    return defined_name or name


def _add_table(editor: ModelEditor, node: str, parents: Sequence[str]) -> None:
    if tables := editor.get("evidence", node, "tables"):
        editor.put(["evidence", node, "tables", len(tables)], {"parents": parents})
    else:
        editor.put(["evidence", node, "tables"], [{"parents": parents}])


def _set_parents(editor: ModelEditor, node: str, parents: list[str]) -> None:
    tables = editor.get("evidence", node, "tables") or []
    filled_tables = [table for table in tables if any(table.get(kind) for kind in ("rows", "votes", "plausibility"))]
    covered = [name for table in filled_tables for name in table["parents"]]
    if dropped := [name for name in covered if name not in parents]:
        raise InputError(
            f"{editor.path}: node {node} has rows over {format_value(dropped[0])}, which is not a learned parent;"
            " require that edge, or remove the table"
        )
    for index in reversed(range(len(tables))):
        if tables[index] not in filled_tables:
            editor.remove(["evidence", node, "tables", index])
    if new_parents := [name for name in parents if name not in covered]:
        _add_table(editor, node, new_parents)


def _retain_keys(editor: ModelEditor, key_path: list[str | int], keys: Iterable[str]) -> None:
    for key in set(editor.get(*key_path)) - set(keys):
        editor.remove([*key_path, key])


def _split_row_key(key: str) -> list[str]:
    return [cell.strip() for cell in key.split(",")]


def _list_states(name: str, column: NDArray[Any]) -> list[str]:
    values = np.unique(column).tolist()
    states = [value if isinstance(value, str) else f"{value:g}" for value in values if value != "" and value == value]
    if len(states) > MAX_CATEGORY_COUNT:
        raise InputError(
            f"column {format_value(name)} has {len(states)} values, too many for states; group them in the table"
        )
    return states


def _build_input_spec(name: str, column: NDArray[Any]) -> dict[str, object]:
    """Build an input whose states are the categories of `column`, or its terciles if it is numeric."""
    if column.dtype.kind != "f" or len(np.unique(column[~np.isnan(column)])) <= 3:
        return {"states": _list_states(name, column)}
    low, high = np.nanquantile(column, [1 / 3, 2 / 3])
    if low == high:
        low, high = np.quantile(np.unique(column[~np.isnan(column)]), [1 / 3, 2 / 3])
    digits = 1 - int(np.floor(np.log10(high - low)))
    return {
        "states": ["low", "medium", "high"],
        "grades": _build_grades_spec([round(low, digits), round(high, digits)]),
    }


def _build_grades_spec(cuts: Sequence[float]) -> dict[str, object]:
    min_width = min((abs(a - b) for a, b in pairwise(cuts)), default=abs(cuts[0]) / 10 or 1)
    return {"cuts": list(cuts), "en": min_width / 5}
