import json

import numpy as np
import pytest

from streamer import Engine, Reading, explain, load_model
from streamer.site.loader import parse_site
from tests.models import create_model, create_site_model
from tests.oracles import generate_bayesian_network


def test_an_effect_is_the_difference_that_the_input_makes():
    model, case = create_site_model(), {"range": 250.0, "warning": "quiet", "link": 90}
    explanation = explain(model, case)["intent"]
    assert (explanation.state, [effect.input for effect in explanation.effects]) == ("approach", ["range", "warning"])
    for effect in explanation.effects:
        without = model.infer({**case, effect.input: None})["intent"].probability[1]
        single_input_result = model.infer({effect.input: effect.value})["intent"].probability[1]
        assert effect.effect == pytest.approx(
            (explanation.probability["approach"] - without + single_input_result - 0.5) / 2
        )
    assert explanation.effects[1].effect < 0 < explanation.effects[0].effect


def test_the_smallest_change_is_the_nearest_that_works():
    model = create_site_model()
    (change,) = explain(model, {"range": 200.0})["intent"].changes
    assert (change.input, change.state) == ("range", "pass")
    values = np.arange(200, 700, 0.1)
    nearest = values[model.infer({"range": values})["intent"].state.index("pass")]
    assert nearest - 0.1 <= change.to <= nearest + 1.5
    assert model.infer({"range": change.to})["intent"].state == "pass"


def test_a_circular_input_changes_the_short_way_round():
    clouds = {"east": {"ex": 90, "en": 60}, "west": {"ex": 270, "en": 60}}
    model = create_model(outputs={"x": {"max_ignorance": 1}}, inputs={"x": {"period": 360, "clouds": clouds}})
    (change,) = explain(model, {"x": 10.0})["x"].changes
    assert change.state == "west" and 359 < change.to < 360


def test_the_worth_of_a_reading_is_the_mutual_information():
    document, _ = generate_bayesian_network(3, nodes=6)
    inputs = {name: {"states": node["states"]} for name, node in list(document["bayesian"].items())[:-1]}
    model = create_model(document, inputs=inputs)

    def compute_entropy(p):
        return -(p * np.log2(p + 1e-300)).sum(axis=-1)

    suggestions = explain(model, {})["n5"].measure_next
    for entry in suggestions:
        prior, after = model.infer({}), model.infer({entry.input: list(model.states[entry.input])})["n5"]
        expected = compute_entropy(prior["n5"].probability) - prior[entry.input].probability @ compute_entropy(
            after.probability
        )
        assert entry.bits == pytest.approx(expected, abs=1e-9)
    assert suggestions[0].bits == max(entry.bits for entry in suggestions) > 0


def test_what_holds_the_level_down_is_measured_and_in_the_stage():
    case = {f"B{k}": 97 for k in range(1, 19)} | {"B5": 60, "B4": 60}
    explanation = explain(load_model("autonomy-paper"), case, "S3")["autonomy"]
    assert [limit.name for limit in explanation.level.indicators] == ["B5"]
    assert [limit.name for limit in explanation.level.capabilities] == ["A2"]
    assert [entry.input for entry in explanation.measure_next] == ["B19"]
    assert (explanation.effects[0].input, explanation.effects[0].levels < 0) == ("B5", True)
    assert list(explanation.level.by_stage) == ["S0", "S1", "S2", "S3"]
    assert explanation.level.given_level["I"]["A1"]["Low"] > explanation.level.given_level["V"]["A1"]["Low"]


def test_two_causes_that_each_suffice_both_show():
    part = {"states": ["good", "bad"], "prior": [0.9, 0.1]}
    rows = {"good, good": [1, 0], "any, any": [0, 1]}
    nodes = {
        "a": part,
        "b": part,
        "both": {"states": ["good", "bad"], "best": "good", "parents": ["a", "b"], "rows": rows},
    }
    model = create_model(outputs=["both"], inputs={name: {"states": ["good", "bad"]} for name in "ab"}, bayesian=nodes)
    explanation = explain(model, {"a": "bad", "b": "bad"})["both"]
    assert [effect.effect for effect in explanation.effects] == pytest.approx([0.405, 0.405])
    assert [(limit.name, limit.gain) for limit in explanation.level.indicators] == [("a", 0.5), ("b", 0.5)]


def test_masses_and_findings_are_explained_too():
    case = {"R": {"mass": {"L": 0.7, "L|M": 0.3}}, "A": "H", "V": "H", "EO": "H"}
    model = load_model("intent-paper")
    explanation = explain(model, case)["TI"]
    effects = {effect.input: effect.effect for effect in explanation.effects}
    for name in ("R", "EO"):
        without = model.infer({key: value for key, value in case.items() if key != name})["TI"].probability[0]
        single_input_result, no_evidence_result = (
            model.infer(evidence)["TI"].probability[0] for evidence in ({name: case[name]}, {})
        )
        assert effects[name] == pytest.approx(
            (explanation.probability["A"] - without + single_input_result - no_evidence_result) / 2
        )


def test_a_live_track_is_explained_and_tried_without_being_touched():
    model = create_site_model()
    engine = Engine(model)
    step = engine.step([Reading("a", 0, {"range": 100}, "weak"), Reading("a", 6, {"range": 300, "link": 90})])
    observations = engine.observations("a")
    assert explain(model, {}, base=observations)["intent"].probability == step[1]["beliefs"]["intent"]["probability"]
    hypothetical = model.infer({"range": 900, "link": None}, base=observations)
    assert hypothetical["intent"].to_dict() == model.infer({"range": 900})["intent"].to_dict()
    assert hypothetical["level"].coverage == 0
    assert list(engine.current()) == step[1:]


def test_the_command(cli):
    case = "explain", "--model", "autonomy-paper", "--evidence", '{"B1": 50}'
    assert "autonomy is unknown: only 9% of its indicators' weight is measured" in cli(*case).stdout
    assert json.loads(cli(*case, "--json").stdout)["autonomy"]["level"]["indicators"][0]["name"] == "B1"


def explain_inbound_track(with_site):
    model = load_model("uav")
    zone = {"type": "Feature", "properties": {"name": "yard", "radius": 100}}
    zone["geometry"] = {"type": "Point", "coordinates": [8, 47]}
    engine = Engine(model, site=parse_site(zone) if with_site else None)
    values = {"lon": 8.0, "speed": 11.0, "range_rate": -11.0}
    engine.step([Reading("a", float(t), values | {"lat": 47.006 - t * 1e-4}) for t in range(30)])
    return explain(model, {}, base=engine.observations("a"))


def test_measure_next_never_lists_a_tracked_input():
    model = load_model("uav")
    explanations = explain(model, {"range_rate": -12.0})
    for explanation in explanations.values():
        assert {entry.input for entry in explanation.measure_next}.isdisjoint(model.spec.motion.tracked)
        assert "has_position" not in " ".join(explanation.text)
    assert "aspect" in [entry.input for entry in explanations["intent"].measure_next]
    assert explanations["threat"].text[-1].startswith("A track with positions would also have zone_distance")


def test_inputs_disabled_by_has_position_have_no_effect_and_are_not_recommended():
    explanation = explain_inbound_track(with_site=True)["intent"]
    effects = {effect.input: effect.effect for effect in explanation.effects}
    assert explanation.state == "approach" and "has_position" not in effects
    assert [effects["speed"], effects["range_rate"]] == pytest.approx([0, 0], abs=1e-9)
    assert not any("Measure next" in sentence or "--site" in sentence for sentence in explanation.text)


def test_a_geodetic_track_without_a_site_is_advised_to_use_one():
    assert "(--site), it would also have zone_distance" in explain_inbound_track(with_site=False)["threat"].text[-1]


def test_a_reading_of_the_default_state_has_no_effect():
    explanation = explain(load_model("uav"), {"zone_distance": 60.0, "warning": "normal"})["threat"]
    assert {effect.input: effect.effect for effect in explanation.effects}["warning"] == pytest.approx(0, abs=1e-9)
