import numpy as np
import pytest

from streamer import InputError, load_model
from tests.models import create_model
from tests.oracles import EvidenceNetwork

WORKED = {
    "R": {"mass": {"H": 0.1, "M": 0.2, "L": 0.7}},
    "A": {"mass": {"H": 0.6, "M": 0.2, "L": 0.2}},
    "V": {"mass": {"H": 0.5, "M": 0.3, "L": 0.2}},
    "W": {"mass": {"N": 0.2, "S": 0.3, "T": 0.5}},
}


def assert_same(result, expected, keys=("probability", "belief", "plausibility", "ignorance", "conflict")):
    for key in keys:
        assert getattr(result, key) == pytest.approx(expected[key], abs=1e-9, rel=0), key


def test_the_worked_example():
    results = load_model("intent-paper-worked").infer(WORKED)
    assert results["TI"].probability.round(4).tolist() == [0.9516, 0.0409, 0.0075]
    assert results["PO"].probability == pytest.approx([0.8457390625, 0.1266484375, 0.0276125])
    assert results["TI"].state == "A"


def test_by_default_the_missing_rows_are_ignorance():
    result = load_model("intent-paper").infer(WORKED)["TI"]
    assert [*result.probability, result.ignorance] == pytest.approx(
        [0.452594491, 0.278459785, 0.268945724, 0.805060305]
    )


def test_the_papers_procedure_with_no_row_left_is_ignorance():
    result = load_model("intent-paper-worked").infer({"R": "H", "A": "H", "V": "L"})["PO"]
    assert (result.ignorance, result.state) == (1, None)


@pytest.mark.parametrize("seed", range(40))
def test_random_networks_match_enumeration(seed):
    network = EvidenceNetwork(seed, nodes=4)
    model = create_model(network.create_document())
    results = model.infer(network.create_evidence())
    for name in reversed(network.states):
        assert_same(results[name], network.infer_by_enumeration(name))


@pytest.mark.parametrize("seed", range(100, 112))
def test_random_networks_match_pyagrum(seed):
    network = EvidenceNetwork(seed, roots=3, nodes=5, max_states=3 if seed % 4 == 0 else 2)
    name = list(network.states)[-1]
    assert_same(
        create_model(network.create_document()).infer(network.create_evidence())[name],
        network.infer_with_pyagrum(name),
        ["probability"],
    )


def test_a_shared_ancestor_is_counted_once():
    copy = {"states": ["a", "b"], "tables": [{"parents": ["x"], "rows": {"a": "a", "b": "b"}}]}
    rows = {"a, a": "same", "b, b": "same", "any, any": "different"}
    both = {"states": ["same", "different"], "tables": [{"parents": ["left", "right"], "rows": rows}]}
    model = create_model(
        outputs=["both"], inputs={"x": {"states": ["a", "b"]}}, evidence={"left": copy, "right": copy, "both": both}
    )
    assert model.infer({"x": {"mass": {"a": 0.5, "b": 0.5}}})["both"].belief.tolist() == [1, 0]
    with pytest.raises(InputError, match="two paths"):
        model.infer({"both": "same"})["x"]


@pytest.mark.parametrize("seed", range(25))
def test_backward_reasoning_matches_dempsters_rule_on_the_product_space(seed):
    network = EvidenceNetwork(seed, roots=3, nodes=2, max_states=2 + seed % 2, tree=True)
    findings = {list(network.tables)[seed // 2 % 2]: "s0"}
    results = create_model(network.create_document()).infer(network.create_evidence() | findings)
    expected = network.infer_on_product_space(findings)
    for name in network.list_ancestors(*findings):
        assert_same(results[name], expected[name], ["probability", "belief", "plausibility", "ignorance"])


def test_backward_reasoning_on_the_papers_table():
    model = load_model("intent-paper")
    assert model.infer({"EO": "L"})["W"].belief == pytest.approx([0.316205390176, 0.094226897234, 0])
    prior = {"mass": {"N": 0.2, "S": 0.3, "N|S": 0.1, "any": 0.4}}
    assert model.infer({"EO": "L", "W": prior})["W"].belief == pytest.approx([0.382782346584, 0.284614490431, 0])
    virtual = model.infer({"W": {"likelihood": {"N": 0.3, "S": 0.8, "T": 0}}})["W"]
    assert virtual.belief == pytest.approx([0.06976744186, 0.651162790698, 0])


def create_twenty_table_model(row):
    tables = [{"parents": [f"x{k}"], "rows": {"a": row("a"), "b": row("b")}} for k in range(20)]
    inputs = {f"x{k}": {"states": ["a", "b"]} for k in range(20)}
    return create_model(outputs=["y"], inputs=inputs, evidence={"y": {"states": ["a", "b"], "tables": tables}})


def test_total_conflict_is_ignorance_and_is_reported():
    result = create_twenty_table_model(lambda state: state).infer({"x0": ["a", "a"], "x1": ["b", "a"]})["y"]
    assert (result.ignorance.tolist(), result.conflict.tolist(), result.state) == ([1, 0], [1, 0], [None, "a"])


def test_nearly_total_conflict_does_not_drift():
    model = create_twenty_table_model(lambda state: {state: 0.999, "any": 0.001})
    result = model.infer({f"x{k}": "a" if k < 10 else "b" if k < 19 else None for k in range(20)})["y"]
    assert result.belief == pytest.approx(np.array([1000, 1]) / 1001, abs=1e-9)


def create_wide_model(state_count, table_count, seed=0):
    """Return a model of one node whose rows use all single states and the whole frame, and each table's rows."""
    rng, states = np.random.default_rng(seed), [f"s{index}" for index in range(state_count)]
    masses = 0.001 / state_count + 0.899 * rng.dirichlet(np.full(state_count, 0.05), (table_count, 3))
    tables = [
        {
            "parents": [f"x{index}"],
            "rows": {
                name: dict(zip(states, row, strict=True)) | {"any": 0.1} for name, row in zip("abc", rows, strict=True)
            },
        }
        for index, rows in enumerate(masses.tolist())
    ]
    inputs = {f"x{index}": {"states": list("abc")} for index in range(table_count)}
    return create_model(
        {"inputs": inputs, "evidence": {"y": {"states": states, "tables": tables}}}, outputs={"y": {}}
    ), masses


def test_a_node_of_64_states_is_exact_for_single_parent_states():
    model, masses = create_wide_model(64, 8)
    commonalities, frame_mass = (masses[:, 1] + 0.1).prod(axis=0), 0.1**8
    expected = (commonalities - frame_mass) / ((commonalities - frame_mass).sum() + frame_mass)
    assert model.infer({f"x{index}": "b" for index in range(8)})["y"].belief == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("state_count", [12, 64])
def test_a_wide_node_bounds_the_disjunctive_rule_for_a_set_of_parent_states(state_count):
    model, masses = create_wide_model(state_count, 1)
    first, second = masses[0, :2]
    result = model.infer({"x0": {"mass": {"a|b": 1.0}}})["y"]
    exact_plausibility = 1 - (0.9 - first) * (0.9 - second)
    assert result.belief == pytest.approx(first * second, abs=1e-9)
    assert (result.plausibility >= exact_plausibility - 1e-9).all()
    pair_masses = np.triu(np.outer(first, second) + np.outer(second, first), 1)
    assert 1 - first @ second - pair_masses.sum() <= result.ignorance <= 1 - first @ second - pair_masses.max()
