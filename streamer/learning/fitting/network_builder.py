"""Converts fitted tables to the evidence network of a model file."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamer.learning.fitting.discretization import Partition
from streamer.learning.fitting.features import round_significant
from streamer.learning.fitting.table_regression import Tables
from streamer.learning.mic import mic_matrix
from streamer.maths.array_types import Floats
from streamer.model.result import CONFLICT_ROW, IGNORANCE_ROW

MAX_JOINT_STATES = 7
"""A node of n states has 2^n focal sets. Above this count, its tables' rows have only singletons and the frame."""
STATES_PER_SUPPORT_TABLE = 4
"""A table of k singletons extends to 2^k unions. One table of 10 states infers 30 times as slowly."""
_MAX_GROUPS = 4
_MIN_PLAUSIBILITY = 1e-4


def make_unique_name(name: str, existing_names: Collection[str]) -> str:
    """Append underscores to `name` until it differs, ignoring case, from all `existing_names`."""
    while name.casefold() in map(str.casefold, existing_names):
        name += "_"
    return name


def group_inputs(columns: Mapping[str, Any]) -> list[list[str]]:
    """Cluster redundant inputs by Ward's linkage on the distance sqrt(1 - MIC). The input order is preserved."""
    from scipy.cluster.hierarchy import cut_tree, linkage

    names = list(columns)
    group_count = min(_MAX_GROUPS, len(names) // 3)
    if group_count < 2:
        return [names]
    distances = np.sqrt(1 - mic_matrix(list(columns.values()))[np.triu_indices(len(names), 1)])
    groups: dict[int, list[str]] = {}
    for name, group in zip(names, cut_tree(linkage(distances, "ward"), group_count)[:, 0], strict=True):
        groups.setdefault(group, []).append(name)
    return list(groups.values())


@dataclass(frozen=True)
class FittedNetwork:
    label: str
    states: list[str]
    partitions: Mapping[str, Partition]
    tables: Tables
    expert_sections: Mapping[str, Any]
    """The expert model's `inputs` and `evidence` sections, whose last node is its output; empty without one."""
    expert_reliability: float
    """The reliability of the expert model's output."""

    def build_sections(self, sharpness: float, groups: Sequence[Sequence[str]] = ()) -> dict[str, Any]:
        """Build the `inputs` and `evidence` sections, with every log plausibility multiplied by `sharpness`."""
        rows = {name: table * sharpness for name, table in self.tables.rows.items()}
        inputs = {name: self.partitions[name].input_spec for name in rows} | self.expert_sections.get("inputs", {})
        nodes = dict(self.expert_sections.get("evidence", {}))
        identity_rows = {state: state for state in self.states}
        output_tables: list[dict[str, Any]] = [
            {"parents": [name], "rows": identity_rows, "reliability": self.expert_reliability}
            for name in list(nodes)[-1:]
        ]

        if len(self.states) > MAX_JOINT_STATES:
            output_tables += [
                support for name, table in rows.items() for support in self._build_support_tables(name, table)
            ]
        elif len(groups) > 1:
            output_tables += [
                self._build_table(name, table) for name, table in rows.items() if all(name not in g for g in groups)
            ]
            for group in groups:
                base_name = re.sub(r"(_(mean|spread|peak|low|relative))?_[\d_]+s$", "", group[0])
                name = f"by_{group[0] if f'by_{base_name}' in nodes else base_name}"
                name = make_unique_name(name[:190], [*inputs, *nodes, self.label])
                nodes[name] = {
                    "states": self.states,
                    "tables": [self._build_table(member, rows[member]) for member in group],
                }
                output_tables.append({"parents": [name], "rows": identity_rows})
        else:
            output_tables += [self._build_table(name, table) for name, table in rows.items()]
        return {"inputs": inputs, "evidence": nodes | {self.label: {"states": self.states, "tables": output_tables}}}

    def _build_table(self, name: str, log_plausibilities: Floats) -> dict[str, Any]:
        rows = _to_plausibilities(log_plausibilities - log_plausibilities.max(axis=1, keepdims=True))
        return {"parents": [name], "plausibility": dict(zip(self.partitions[name].states, rows, strict=True))}

    def _build_support_tables(self, name: str, logs: Floats) -> list[dict[str, Any]]:
        """Build a table for each block of states. Their Dempster combination has the same odds as `logs`."""
        logs = np.maximum(logs - logs.max(axis=1, keepdims=True), np.log(_MIN_PLAUSIBILITY))
        # m({s}) / m(frame) = pl(s) / min(pl) - 1
        mass_ratios = np.expm1(logs - logs.min(axis=1, keepdims=True))
        tables = []
        for start in range(0, len(self.states), STATES_PER_SUPPORT_TABLE):
            block = slice(start, start + STATES_PER_SUPPORT_TABLE)
            rows = {
                key: _build_support_row(self.states[block], row_ratios)
                for key, row_ratios in zip(self.partitions[name].states, mass_ratios[:, block].tolist(), strict=True)
            }
            tables.append({"parents": [name], "rows": rows})
        return tables


def _build_support_row(states: Sequence[str], mass_ratios: Sequence[float]) -> dict[str, float]:
    """Return masses that sum to 1, from each state's ratio to the mass of the frame, `any`."""
    frame_mass = 1 / (1 + sum(mass_ratios))
    decimals = 2 - math.floor(math.log10(frame_mass))
    masses = {state: round(ratio * frame_mass, decimals) for state, ratio in zip(states, mass_ratios, strict=True)}
    return {state: mass for state, mass in masses.items() if mass} | {"any": round(1 - sum(masses.values()), decimals)}


def sharpen_support_results(result_matrix: Floats, sharpness: float) -> Floats:
    """Return the results of support tables at `sharpness`, from `result_matrix`, their results at sharpness 1.

    Commonalities multiply, so each is raised to the power `sharpness`. This is exact for readings within one cloud,
    except for rounding and _MIN_PLAUSIBILITY. The conflict row is copied unchanged.
    """
    sharpened, state_count = result_matrix.copy(), len(result_matrix) // 3 - 1
    ignorance = result_matrix[IGNORANCE_ROW] ** sharpness
    plausibility = result_matrix[2 * state_count : IGNORANCE_ROW] ** sharpness
    belief = np.maximum(plausibility - ignorance, 0)
    sharpened[:CONFLICT_ROW] = np.vstack((belief + ignorance / state_count, belief, plausibility, ignorance))
    sharpened[:CONFLICT_ROW] /= belief.sum(axis=0) + ignorance
    return sharpened


def _to_plausibilities(logs: Floats) -> list[list[float]]:
    return [
        [round_significant(value, 2) for value in row] for row in np.maximum(np.exp(logs), _MIN_PLAUSIBILITY).tolist()
    ]
