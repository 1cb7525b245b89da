"""Printed values beside computed ones. `python -m tests.published` writes them into docs/paper-comparison.md."""

import re
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

from streamer.learning.mic import mic
from streamer.learning.priors import membership_prior
from streamer.learning.votes import Vote, belief_table
from streamer.learning.weights import combine_weights, entropy_weights, judgement_weights
from streamer.maths.focal_sets import get_power_set
from streamer.model.model import load_model, parse_model, resolve_model_path
from tests import published_inputs as inputs
from tests.models import fuse_sensor_masses

PAGE = Path(__file__).parents[1] / "docs" / "paper-comparison.md"


class Row(NamedTuple):
    label: str
    printed: list
    computed: list
    digits: int = 4
    agrees: bool = True
    """Whether every computed value rounds to the printed one."""


def compare_votes():
    for (node, case), (counts, printed) in inputs.VOTES.items():
        row = belief_table([Vote((), state, count=count) for state, count in counts.items()], list(counts))[()]
        masses = {frozenset(name.split("|")): mass for name, mass in row.masses.items()}
        label = f"{node} given {', '.join(case)}; votes {'-'.join(str(counts[s]) for s in printed if s in counts)}"
        yield Row(
            f"{label}; mass of {', '.join(printed)}", list(printed.values()), [masses[frozenset(s)] for s in printed]
        )


def compare_worked_example():
    masses = {
        "R": {"H": 0.1, "M": 0.2, "L": 0.7},
        "A": {"H": 0.6, "M": 0.2, "L": 0.2},
        "V": {"H": 0.5, "M": 0.3, "L": 0.2},
        "W": {"N": 0.2, "S": 0.3, "T": 0.5},
    }
    evidence = {name: {"mass": mass} for name, mass in masses.items()}
    worked, default = (load_model(name).infer(evidence) for name in ("intent-paper-worked", "intent-paper"))
    yield Row("EO: mass of H, L, HL", [0.6323, 0.1801, 0.1876], [*default["EO"].belief, default["EO"].ignorance])
    yield Row("EO: probability of H, L", [0.7261, 0.2739], worked["EO"].probability)
    yield Row(
        "PO: mass of F, Y, P",
        [0.2556, 0.0213, 0.0047],
        load_exact_model_with_swapped_rows().infer(evidence)["PO"].belief,
    )
    yield Row("PO: probability of F, Y, P", [0.8457, 0.1266, 0.0277], worked["PO"].probability, 4, agrees=False)
    parent_probabilities = zip(worked["PO"].probability, worked["EO"].probability[[0, 0, 1]], strict=True)
    retained_mass = sum(po * eo for po, eo in parent_probabilities)  # the three cases that Table 4 has rows for
    yield Row("TI: mass of A, C, L", [0.6648, 0.0137, 0.0042], worked["TI"].belief * retained_mass)
    yield Row("TI: probability of A, C, L", [0.9516, 0.0409, 0.0075], worked["TI"].probability)
    yield Row("TI by the default reasoning", [0.9516, 0.0409, 0.0075], default["TI"].probability, agrees=False)


def load_edited_model(name, edit_document):
    document = yaml.load(resolve_model_path(name).read_text(), yaml.CBaseLoader)
    edit_document(document)
    return parse_model(yaml.safe_dump(document))


def load_exact_model_with_swapped_rows():
    return load_edited_model("intent-paper-worked", lambda document: document.pop("procedure"))


def compare_priors():
    result, weights = membership_prior(inputs.SCORES), [0.3485, 0.2576, 0.2201, 0.1738]
    yield Row("Eq 27: task weights by Eq 20", weights, result.task_weights)
    yield Row("Eq 27 by the improved Eq 21", weights, entropy_weights(inputs.SCORES, "improved"), agrees=False)
    for task, printed in enumerate([[0.7, 0.3, 0], [0.5, 0.5, 0], [0.2, 0.5, 0.3], [0, 0.5, 0.5]]):
        yield Row(f"Table 5: task {task + 1}", printed, result.memberships[task], 1)
    yield Row("the prior of B1", inputs.PRIORS["B1"], result.prior, 3)
    shipped = load_model("autonomy-paper").infer({})
    for name in ("B10", "B12"):
        yield Row(f"Table 6: {name}, as shipped", inputs.PRIORS[name], shipped[name].probability, 3, agrees=False)


def compare_weights():
    for form, label in (("classic", "the linear system"), ("paper", "Eq 26")):
        combined = combine_weights(inputs.SUBJECTIVE, inputs.OBJECTIVE, form).weights
        for start in range(0, 19 if form == "classic" else 1, 4):
            part, name = slice(start, start + 4), f"B{start + 1} to B{min(start + 4, 19)} by {label}"
            yield Row(name, inputs.COMBINED[part], combined[part], agrees=form == "classic")


def compare_weighted_rows():
    table = load_model("autonomy-paper").stage_networks[0].nodes["A1"].table
    printed = {"HHHH": [0.97, 0.03, 0], "HHHM": [0.91, 0.07, 0.02], "HHHL": [0.85, 0.11, 0.04], "LLLL": [0, 0.01, 0.99]}
    for case, row in printed.items():
        yield Row(f"A1 given {', '.join(case)}", row, table[tuple(map("HML".index, case))], 2, agrees=case == "HHHH")


def compare_levels():
    def infer_level(weights):
        def edit_document(document):
            for node in document["bayesian"].values():
                for name in node.get("weights", ()):
                    if name.startswith("B"):
                        node["weights"][name] = weights[int(name[1:]) - 1]

        return load_edited_model("autonomy-paper", edit_document).infer({})["autonomy"].probability

    yield Row("classic: equal weights", [0.0461, 0.4607, 0.4865, 0.0036, 0.0031], infer_level([1] * 19), agrees=False)
    yield Row("entropy weights", [0.0374, 0.4498, 0.5076, 0.0029, 0.0023], infer_level(inputs.OBJECTIVE), agrees=False)
    yield Row("combined weights", [0.0317, 0.4441, 0.5193, 0.0027, 0.0022], infer_level(inputs.COMBINED), agrees=False)


def fuse_masses(rule, frame, first, second, sets):
    family = get_power_set(len(frame))

    def get_bitmask(states):
        return sum(1 << frame.index(state) for state in states)

    masses = np.array([family.to_vector({get_bitmask(s): m for s, m in sensor.items()}) for sensor in (first, second)])
    result, non_conflict_mass = fuse_sensor_masses(rule, family, masses[..., None])
    return np.array([result[family.index[get_bitmask(states)], 0] for states in sets]), non_conflict_mass[0]


def compare_other_sources():
    x = np.linspace(0, 1, 1000)
    wave, noise = np.sin(10 * np.pi * x) + x, np.random.RandomState(0).uniform(-1, 1, 1000)
    yield Row(
        "MIC of sin(10πx) + x, clean and noisy (minepy's manual)",
        [1, 0.505716693417],
        [mic(x, wave), mic(x, wave + noise)],
        12,
    )
    yield Row(
        "MIC of x, 0 and sin(8πx) (minepy's tests)", [1, 0, 1], [mic(x, y) for y in (x, 0 * x, np.sin(8 * np.pi * x))]
    )

    drinks = np.ones((7, 7))
    ratios = "9 5 2 1 1 1/2 1/3 1/9 1/9 1/9 1/9 1/3 1/4 1/3 1/9 1/2 1 1/3 2 1/2 1/3"
    drinks[np.triu_indices(7, 1)] = [float(Fraction(ratio)) for ratio in ratios.split()]
    judgement_result = judgement_weights(drinks / drinks.T)
    yield Row("Saaty's drinks: consistency ratio (AHPy's README)", [0.022], [judgement_result.consistency_ratio], 3)
    eigenvector = [0.177, 0.019, 0.042, 0.116, 0.19, 0.129, 0.327]
    yield Row("the same: eigenvector beside IAHP", eigenvector, judgement_result.weights, 3, agrees=False)

    zadeh, _ = fuse_masses("dempster", "MCT", {"M": 0.99, "T": 0.01}, {"C": 0.99, "T": 0.01}, "MCT")
    yield Row("Zadeh's doctors, by Dempster (R package dst)", [0, 0, 1], zadeh)
    first, second = {"a": 0.4, "b": 0.2, "ad": 0.1, "abcd": 0.3}, {"b": 0.5, "c": 0.2, "ac": 0.3}
    masses, non_conflict_mass = fuse_masses("dempster", "abcd", first, second, ["a", "b", "c", "ac"])
    yield Row(
        "conjunctive mass of ∅, a, b, c, ac (pyds's tests)",
        [0.45, 0.15, 0.25, 0.06, 0.09],
        [1 - non_conflict_mass, *masses * non_conflict_mass],
    )
    for number, second, printed in (
        (1, {"B": 0.3, "AB": 0.7}, [0.54, 0.18, 0.28]),
        (2, {"A": 0.2, "B": 0.3, "AB": 0.5}, [0.62, 0.18, 0.2]),
    ):
        masses, _ = fuse_masses("pcr6", "AB", {"A": 0.6, "AB": 0.4}, second, ["A", "B", "AB"])
        yield Row(f"PCR5, example {number} of Dezert and Smarandache (evidencelib's tests)", printed, masses)

    cause = parse_model(GENERALISED_BAYES).infer({"seen": "yes"})["cause"]
    printed = np.divide([0.06, 0.56, 0.24], 0.86)
    yield Row(
        "generalised Bayes: mass of a, b, ab, normalised (pyds's tests)",
        printed,
        [*cause.belief[:2], 1 - cause.belief.sum()],
    )


GENERALISED_BAYES = """
format: 1
name: pyds
outputs: [seen]
inputs: {cause: {states: [a, b, c]}}
evidence:
  seen:
    states: [yes, no]
    tables: [{parents: [cause], rows: {a: {yes: 0.3, no: 0.7}, b: {yes: 0.8, no: 0.2}, c: no}}]
"""

TABLES = {
    "votes": compare_votes,
    "worked_example": compare_worked_example,
    "priors": compare_priors,
    "weights": compare_weights,
    "weighted_rows": compare_weighted_rows,
    "levels": compare_levels,
    "others": compare_other_sources,
}


def format_table(rows):
    def format_cell(values, digits):
        return ", ".join(f"{abs(value):.{digits}f}" for value in values)

    return "| | printed | computed | agrees |\n|---|---|---|---|\n" + "".join(
        f"| {row.label} | {format_cell(row.printed, row.digits)} | {format_cell(row.computed, row.digits)} | "
        f"{'yes' if row.agrees else 'no'} |\n"
        for row in rows
    )


def render_page():
    """Return the page with the table below each `<!-- name -->` recomputed."""
    return re.sub(
        r"<!-- (\w+) -->\n(\|.*\n)*",
        lambda match: f"<!-- {match[1]} -->\n{format_table(TABLES[match[1]]())}",
        PAGE.read_text("utf-8"),
    )


if __name__ == "__main__":
    PAGE.write_text(render_page(), "utf-8")
