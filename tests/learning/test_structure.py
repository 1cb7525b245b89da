import numpy as np
import pytest

from streamer.errors import InputError
from streamer.learning.structure import corrected_mic, learn_structure

LAYERS = [["R", "A", "V", "W", "noise"], ["PO", "EO"], ["TI"]]
EDGES = {("R", "PO"), ("A", "PO"), ("V", "PO"), ("W", "EO"), ("PO", "TI"), ("EO", "TI")}


def simulate_columns(seed, rows=600):
    """Simulate the paper's three layers, with numbers, ties and categories. 10% of each child's values are random."""
    rng = np.random.default_rng(seed)

    def add_noise(codes, states):
        return np.where(rng.random(rows) < 0.1, rng.integers(states, size=rows), codes)

    r, a, v, noise = rng.random((4, rows))
    w = rng.integers(3, size=rows)
    po, eo = add_noise(np.digitize(r + abs(2 * a - 1) + v, [1.25, 1.75]), 3), add_noise(w > 0, 2)
    ti = add_noise(np.minimum(po + eo, 2), 3)
    categorical_columns = {"W": w, "PO": po, "EO": eo, "TI": ti}
    return {"R": r, "A": a, "V": v.round(1), "noise": noise} | {
        name: codes.astype(str) for name, codes in categorical_columns.items()
    }


def get_edge_pairs(structure):
    return {(edge.parent, edge.child) for edge in structure.edges}


@pytest.mark.parametrize("seed", range(4))
def test_the_layers_edges_are_recovered(seed):
    learned = learn_structure(simulate_columns(seed), LAYERS)
    assert get_edge_pairs(learned) == EDGES
    assert learned.isolated == ["noise"]


def test_independent_columns_have_no_edges():
    rng = np.random.default_rng(0)
    columns = {f"x{i}": rng.random(200) if i % 2 else rng.choice(list("abc"), 200) for i in range(10)}
    assert learn_structure(columns).edges == []


def test_numbers_that_depend_on_each_other_are_joined():
    x, noise, other = np.random.default_rng(0).random((3, 300))
    y = np.where(other < 0.2, np.nan, np.sin(12 * x) + noise)
    assert get_edge_pairs(learn_structure({"x": x, "y": y, "other": other})) == {("x", "y")}


def test_required_and_forbidden_edges_hold():
    learned = learn_structure(simulate_columns(0), LAYERS, required=[("noise", "TI")], forbidden=[("R", "PO")])
    assert get_edge_pairs(learned) >= EDGES - {("R", "PO")} | {("noise", "TI")}
    assert ("R", "PO") not in get_edge_pairs(learned)


def test_the_correction_is_eq_15():
    upper = np.triu(np.random.default_rng(0).random((5, 5)), 1)
    matrix = upper + upper.T + np.eye(5)
    others = sum(matrix[1, h] + matrix[3, h] for h in (0, 2, 4))
    assert corrected_mic(matrix, 0.1)[1, 3] == pytest.approx(matrix[1, 3] - 0.1 / 3 * others)


def test_the_printed_rule_is_eq_16():
    learned = learn_structure(simulate_columns(0), alpha=0.9, gamma=0.12, rule="paper")
    corrected, count = learned.corrected, len(learned.nodes)
    best = [max(corrected[i, j] for j in range(count) if j != i) for i in range(count)]
    assert get_edge_pairs(learned) == {
        (learned.nodes[i], learned.nodes[j])
        for j in range(count)
        for i in range(j)
        if min(best[i], best[j]) >= 0.12 and (corrected[i, j] >= 0.9 * best[i] or corrected[i, j] >= 0.9 * best[j])
    }
    assert learned.edges and not learned.directed


@pytest.mark.parametrize(
    ("layers", "options", "message"),
    [
        ([["R"], ["P0"]], {}, "unknown column 'P0'"),
        ([["R"] * 200, ["PO"]], {}, "2 to 200 columns"),
        ([["R"], ["R", "PO"]], {}, "twice"),
        (LAYERS, {"required": [("TI", "R")]}, "later layer"),
        (LAYERS, {"required": [("R", "TI")], "forbidden": [("R", "TI")]}, "also forbidden"),
    ],
)
def test_contradictions_are_refused(layers, options, message):
    with pytest.raises(InputError, match=message):
        learn_structure(simulate_columns(0, 20), layers, **options)
