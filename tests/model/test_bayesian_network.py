import itertools

import numpy as np
import pyagrum as gum
import pytest

from streamer import InputError, load_model
from tests.models import create_model, create_site_model
from tests.oracles import generate_bayesian_network

INDICATORS = [f"B{k}" for k in range(1, 20)]


@pytest.fixture(scope="module")
def paper():
    return load_model("autonomy-paper")


@pytest.mark.parametrize("seed", range(30))
def test_posteriors_match_pyagrum_on_networks_with_loops(seed):
    document, network = generate_bayesian_network(seed, nodes=5 + seed)
    model, rng = create_model(document), np.random.default_rng(seed)
    names = rng.permutation(list(model.states)).tolist()
    hard_evidence = {name: rng.choice(model.states[name], 4).tolist() for name in names[: seed % 4]}
    virtual = {name: rng.uniform(0.01, 3, (len(model.states[name]), 4)) for name in names[3:5]}
    likelihoods = {n: {"likelihood": dict(zip(model.states[n], values, strict=True))} for n, values in virtual.items()}
    results = model.infer(hard_evidence | likelihoods)
    for row in range(4):
        engine = gum.LazyPropagation(network)
        engine.setEvidence(
            {n: s[row] for n, s in hard_evidence.items()} | {n: v[:, row].tolist() for n, v in virtual.items()}
        )
        for name in [*model.outputs, *names]:
            if results[name].conflict[row] == 1:
                with pytest.raises(gum.GumException):
                    [engine.posterior(other) for other in names].append(1 / engine.evidenceProbability())
                break
            assert results[name].probability[row] == pytest.approx(engine.posterior(name).tolist(), abs=1e-9, rel=0)


@pytest.mark.parametrize("seed", range(5))
def test_posteriors_match_enumeration(seed):
    document, _ = generate_bayesian_network(seed, nodes=6, max_states=3)
    nodes = document["bayesian"]
    joint = np.zeros([len(node["states"]) for node in nodes.values()])
    for world in itertools.product(*map(range, joint.shape)):
        joint[world] = 1
        for k, node in enumerate(nodes.values()):
            parents = [int(parent[1:]) for parent in node.get("parents", ())]
            table = np.reshape(node.get("rows") or node["prior"], [joint.shape[p] for p in (*parents, k)])
            joint[world] *= table[tuple(world[p] for p in (*parents, k))]
    posterior = joint[..., 0].reshape(joint.shape[0], -1).sum(axis=1)
    assert create_model(document).infer({"n5": "s0"})["n0"].probability == pytest.approx(posterior / posterior.sum())


def test_hundreds_of_findings_do_not_underflow():
    child = {"states": ["yes", "no"], "parents": ["cause"], "rows": [[0.999, 0.001], [0.001, 0.999]]}
    nodes = {"cause": {"states": ["yes", "no"], "prior": [0.5, 0.5]}} | {f"c{k}": child for k in range(601)}
    results = create_model(outputs=["cause"], bayesian=nodes).infer(
        {f"c{k}": "yes" if k < 301 else "no" for k in range(601)}
    )
    assert results["cause"].probability == pytest.approx([0.999, 0.001], abs=1e-9)
    assert results["c600"].probability.tolist() == [0, 1]


def test_a_result_does_not_depend_on_which_other_nodes_are_asked_for():
    document, _ = generate_bayesian_network(4, nodes=25, max_parents=2)
    inputs = {name: {"states": node["states"]} for name, node in document["bayesian"].items()}
    model = create_model(document, inputs=inputs)
    for name in model.states:
        case, prior = model.parse_evidence({name: "s0"}), model.infer({})
        together = model.evaluate(case, 0, list(model.states))
        for node in ("n0", "n9", "n24"):
            assert model.evaluate(case, 0, [node])[node].matrix == pytest.approx(together[node].matrix)
            assert together[node].state is None or together[node].probability != pytest.approx(prior[node].probability)


def test_a_long_chain():
    step = {"states": ["a", "b"], "rows": [[0.999, 0.001], [0.001, 0.999]]}
    nodes = {"n0": {"states": ["a", "b"], "prior": [0.5, 0.5]}}
    nodes |= {f"n{k}": {**step, "parents": [f"n{k - 1}"]} for k in range(1, 1500)}
    result = create_model(outputs=["n0"], bayesian=nodes).infer({"n1499": "a"})["n0"]
    assert result.probability[0] == pytest.approx((1 + 0.998**1499) / 2)


def test_impossible_evidence_is_reported_and_spoils_no_other_row():
    nodes = {"a": {"states": ["x", "y"], "prior": [0.3, 0.7]}}
    nodes["b"] = {"states": ["x", "y"], "parents": ["a"], "rows": {"x": {"x": 1}, "y": [0.5, 0.5]}}
    model = create_model(outputs=["a"], bayesian=nodes)
    result = model.infer({"a": ["x", None], "b": ["y", "y"]})["a"]
    assert (result.conflict.tolist(), result.state) == ([1, 0], [None, "y"])
    assert result.probability == pytest.approx(np.array([[0.3, 0.7], [0, 1]]))
    with pytest.raises(InputError, match="impossible"):
        model.infer({"a": "x", "b": "y"}).require_possible()


def test_a_network_too_large_is_refused_at_load_with_its_node():
    nodes = {f"r{k}": {"states": ["a", "b"], "prior": [0.5, 0.5]} for k in range(28)}
    for first, second in itertools.combinations(list(nodes), 2):
        nodes[first + second] = {"states": ["a", "b"], "parents": [first, second], "rows": {"any, any": [0.5, 0.5]}}
    with pytest.raises(InputError, match=r"node r\d+: exact inference would join it with 27 other nodes"):
        create_model(outputs=["r0"], bayesian=nodes)


def test_a_weighted_table_is_eq_8():
    weights, ranks = np.array([0.6, 0.4]), np.array([0, 2])
    expected = np.prod(np.exp(-3.36 * np.abs(np.arange(3)[:, None] - ranks)) ** weights, axis=1)
    assert create_site_model().infer({"link": "good", "battery": "poor"})["level"].probability == pytest.approx(
        expected / expected.sum()
    )


def test_masses_are_split_by_the_prior(paper):
    assert paper.infer({})["B1"].probability == pytest.approx([0.417, 0.430, 0.153])
    assert paper.infer({"B1": 100})["B1"].probability.tolist() == [1, 0, 0]
    split = paper.infer({"B1": {"mass": {"Bad": 0.5, "Good|General": 0.5}}})["B1"].probability
    assert split == pytest.approx([0.417 / 0.847 / 2, 0.430 / 0.847 / 2, 0.5])


def test_an_evidence_node_feeds_a_root():
    model = create_site_model(**{"bayesian:": "bayesian:\n  threat: {fed_by: intent, prior: [0.8, 0.2]}"})
    result = model.infer({"warning": "loud", "range": None})
    intent = result["intent"]
    assert result["threat"].probability == pytest.approx(intent.belief + intent.ignorance * np.array([0.8, 0.2]))
    assert result["threat"].coverage == pytest.approx(1 - intent.ignorance)


def test_a_dropped_indicator_has_no_effect_and_weights_are_renormalised(paper):
    same = paper.infer({"B1": 95, "B4": [0, 100]}, "S1")["autonomy"]
    assert same.probability[0].tolist() == same.probability[1].tolist()
    assert create_site_model().infer({"battery": 90, "link": 0}, "landing")["level"].coverage == 1
    assert paper.infer({"B1": 95, "B4": 95}, "S3")["autonomy"].coverage == pytest.approx(0.0896 / 0.6619)


def test_a_capability_with_no_indicator_left_drops_out():
    root, states = {"states": ["good", "bad"], "prior": [0.5, 0.5]}, ["high", "low"]
    nodes = {
        "a": root,
        "b": root,
        "A": {"states": states, "weights": {"a": 1}},
        "B": {"states": states, "weights": {"b": 3}},
    }
    top = {"states": states, "weights": {"A": "sum", "B": "sum"}}
    staged = create_model(outputs=["top"], bayesian=nodes | {"top": top}, stages={"only": {"indicators": ["a"]}})
    standalone = create_model(outputs=["top"], bayesian=nodes | {"top": {"states": states, "weights": {"A": 1}}})
    expected = standalone.infer({"a": "good"})["top"].probability
    assert staged.infer({"a": "good", "b": "bad"})["top"].probability == pytest.approx(expected)


def test_every_level_can_win(paper):
    cases = np.random.default_rng(0).uniform(60, 100, (400, 1)) + np.random.default_rng(1).normal(0, 4, (400, 19))
    result = paper.infer(dict(zip(INDICATORS, cases.clip(0, 100).T, strict=True)))["autonomy"]
    assert set(result.state) >= {"I", "II", "III", "IV", "V"}
    assert paper.infer(dict.fromkeys(INDICATORS, "Good"))["autonomy"].state == "V"


@pytest.mark.parametrize("stage", ["S0", "S1", "S2", "S3"])
def test_a_better_score_never_lowers_the_level(paper, stage):
    others = dict(zip(INDICATORS, np.random.default_rng(2).uniform(70, 100, 19).tolist(), strict=True))
    for name in INDICATORS:
        at_most = paper.infer(others | {name: np.linspace(60, 100, 321)}, stage)["autonomy"].probability.cumsum(axis=1)
        assert np.diff(at_most, axis=0).max() < 1e-11


def test_low_coverage_gives_no_verdict(paper):
    result = paper.infer({"B1": 99, "B2": 99})["autonomy"]
    assert (result.state, round(result.coverage, 3)) == (None, 0.124)


def test_truncated_reasoning_fixes_a_capability_and_informs_both_sides(paper):
    prior, fixed = paper.infer({}), paper.infer({"A1": "High"})
    assert fixed["B1"].probability[0] > prior["B1"].probability[0]
    assert fixed["autonomy"].probability[4] > prior["autonomy"].probability[4]
    assert fixed["B5"].probability == pytest.approx(prior["B5"].probability)


def test_rounding_in_the_evidence_network_makes_nothing_possible():
    model = create_model(
        outputs=["b"],
        inputs={"i": {"states": list("abcd")}, "j": {"states": ["p", "q"]}},
        evidence={"e": {"states": ["y", "n"], "tables": [{"parents": ["j"], "rows": {"p": "y", "q": "n"}}]}},
        bayesian={"b": {"fed_by": "i", "prior": [0, 0.3, 0.3, 0.4]}},
    )
    masses = np.random.default_rng(0).dirichlet([1, 1, 1], 50).T
    result = model.infer({"i": {"mass": dict(zip(["a|b", "a|c", "a|b|d"], masses, strict=True))}, "e": "y", "b": "a"})
    assert result["b"].conflict.tolist() == [1] * 50
