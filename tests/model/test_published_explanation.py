"""The explanation of a track's published verdict."""

import json
import re

import pytest

from streamer import Engine, Reading, explain, load_model
from streamer.cli.views.explanations import print_explanations
from streamer.model.explain.explanation import explain_published
from tests.models import create_site_model


def run_track(ranges, memory=0, **changes):
    engine = Engine(create_site_model(memory, **changes))
    step = engine.step([Reading("a", t, {"range": value}) for t, value in enumerate(ranges)])
    explanations = explain_published(engine.model, engine.current(["a"]).results, None, engine.observations("a"))
    return engine, step[-1]["beliefs"]["intent"], explanations["intent"]


def test_a_verdict_that_rests_on_memory_is_explained(capsys):
    engine, belief, explanation = run_track([100] * 20 + [900], memory=30)
    assert (explanation.state, explanation.leading, explanation.newest.state) == ("approach", "approach", "pass")
    assert explanation.probability == belief["probability"]
    assert explanation.effects[0].effect == pytest.approx(0.05 - 0.5, abs=1e-4)
    assert explanation.text[0].startswith("intent is approach")
    assert explanation.text[1].startswith("The newest readings alone give pass (95%)")
    assert "memory of 30 s" in explanation.text[1]
    print_explanations(engine)
    assert " ".join(explanation.text) in capsys.readouterr().out


def test_a_verdict_that_rests_on_hysteresis_is_explained():
    _, belief, explanation = run_track([100, 360], **{"0.1, m": "0.1, max_ignorance: 1, m"})
    assert (belief["state"], explanation.state, explanation.newest.state) == ("approach", "approach", "pass")
    assert explanation.text[1].startswith("pass now leads") and "hysteresis keeps approach" in explanation.text[1]


def test_a_null_verdict_is_explained_when_the_newest_readings_give_one():
    _, belief, explanation = run_track([100] * 5 + [900] * 4, 30, **{"0.1, m": "0.1, min_probability: 0.8, m"})
    assert (belief["state"], explanation.state, explanation.newest.state) == (None, None, "pass")
    assert explanation.text[0].startswith("intent is unknown: no state leads clearly")


def test_without_a_difference_the_text_is_that_of_the_readings():
    engine, _, explanation = run_track([100, 100], memory=30)
    assert explanation.text == explain(engine.model, {"range": 100.0})["intent"].text


def test_an_old_reading_is_not_offered_as_its_own_counterfactual():
    engine, sentences = Engine(load_model("uav")), []
    values = {"range": 99.6, "speed": 18.0, "range_rate": -15.0, "warning": "threat"}
    for name in values:
        for age in (8, 9, 10, 11, 11.9):
            engine.step([Reading(track := f"{name} {age}", 20, values, ages={name: age})])
            explanations = explain_published(
                engine.model, engine.current([track]).results, None, engine.observations(track), ["intent", "threat"]
            )
            sentences += [text for entry in explanations.values() for text in entry.text if " were " in text]
    assert not [text for text in sentences if re.search(r"were (.+), not \1\.$", text)]
    assert "It would be approach if range_rate were certain to be -15 m/s." in sentences


@pytest.mark.parametrize(("value", "expected"), [(99.6, "just above 99.6 m."), (99.6000002, "just below 99.6 m.")])
def test_a_change_that_rounds_to_the_reading_is_given_as_a_direction(tmp_path, value, expected):
    spec = {
        "format": 1,
        "name": "threshold",
        "outputs": ["altitude"],
        "inputs": {"altitude": {"unit": "m", "states": ["low", "high"], "grades": {"cuts": [99.6000001], "en": 1e-8}}},
    }
    (path := tmp_path / "model.yaml").write_text(json.dumps(spec))
    assert f"if altitude were {expected}" in " ".join(explain(load_model(path), {"altitude": value})["altitude"].text)


def test_equal_probabilities_lean_to_no_state():
    evidence = {"position_noise": 5.0, "steady_course": 0.96, "steady_speed": 0.63, "manoeuvring": 0.03}
    explanation = explain(load_model("uav"), evidence, nodes=["control"])["control"]
    assert explanation.effects[0].effect
    assert explanation.text[0] == "control is unknown: the readings leave 100% ignorance."
