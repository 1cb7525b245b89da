import numpy as np
import pytest

from streamer import Engine, InputError, Reading
from streamer.model.model import parse_model
from tests.models import create_model

MODEL = """
format: 1
name: two
outputs: {kind: %s}
inputs:
  a: {states: [low, high], grades: {cuts: [10], en: 0.1}}
  b: {states: [low, high], grades: {cuts: [10], en: 0.1}}
evidence:
  kind:
    states: [small, large]
    tables:
      - {parents: [a], rows: {low: {small: 0.8, any: 0.2}, high: {large: 0.8, any: 0.2}}}
      - {parents: [b], rows: {low: {small: 0.8, any: 0.2}, high: {large: 0.8, any: 0.2}}}
"""


def infer(rule, **evidence):
    return parse_model(MODEL % rule).infer(evidence)["kind"]


def test_reliability_is_shafers_discounting():
    result = infer("{reliability: 0.5}", a=1)
    assert result.belief == pytest.approx([0.4, 0]) and result.plausibility == pytest.approx([1, 0.6])
    assert result.probability == pytest.approx([0.7, 0.3]) and result.ignorance == pytest.approx(0.6)


def test_a_reading_outside_the_leading_states_range_loses_belief():
    rule = "{familiar: {tolerance: 2, ranges: {a: [[0, 6], [12, 1000]]}}}"
    for value, strangeness in ((5, 0), ("low", 0), (900, 0), (-6, np.log(7))):
        assert infer(rule, a=value, b=None).belief.max() == pytest.approx(0.8 / (1 + strangeness**2))


def test_less_than_the_usual_coverage_loses_belief():
    assert infer("{familiar: {coverage: 1}}", a=1).belief[0] == pytest.approx(0.8 * np.sqrt(0.5))
    assert infer("{familiar: {coverage: 0.5}}", a=1).belief[0] == pytest.approx(0.8)


def test_conflict_per_table():
    assert infer("{}", a=1, b=20).conflict == pytest.approx(0.64)
    assert infer("{conflict: per-table}", a=1, b=20).conflict == pytest.approx(0.4)


@pytest.mark.parametrize(
    ("ranges", "message"),
    [("{c: [[0, 1], [0, 1]]}", "unknown numeric input 'c'"), ("{a: [[1, 0], [0, 1]]}", "a rising")],
)
def test_wrong_ranges_are_refused_with_their_line(ranges, message):
    with pytest.raises(InputError, match=f"model:4: .*{message}"):
        infer(f"{{familiar: {{ranges: {ranges}}}}}")


@pytest.mark.parametrize("rate", [1, 10])
def test_a_long_memory_is_a_mean_over_time_and_not_ruled_by_the_first_reading(rate):
    engine = Engine(parse_model(MODEL % "{memory: 10000}"))
    step = engine.step([Reading("a", k / rate, {"a": 1 if k <= 10 * rate else 20}) for k in range(40 * rate + 1)])
    assert step.results["kind"].belief[-1] == pytest.approx([0.2, 0.6], abs=0.005)


def test_each_state_has_its_own_conflict_limit():
    tables = [{"parents": [name], "rows": {"x": {"a": 0.9, "any": 0.1}, "y": {"b": 0.5, "any": 0.5}}} for name in "pq"]
    tables[1]["rows"] = {"x": {"a": 0.2, "any": 0.8}, "y": {"b": 0.2, "any": 0.8}}
    sections = {
        "inputs": {name: {"states": ["x", "y"]} for name in "pq"},
        "evidence": {"kind": {"states": ["a", "b"], "tables": tables}},
    }
    model = create_model(outputs={"kind": {"familiar": {"max_conflict": [0.19, 0.09]}}}, **sections)
    result = model.infer({"p": ["x", "y", "y"], "q": ["y", "x", "y"]})["kind"]
    assert (result.conflict.tolist(), result.state) == (pytest.approx([0.18, 0.1, 0]), ["a", None, "b"])
    with pytest.raises(InputError, match="a limit for each state: a, b"):
        create_model(outputs={"kind": {"familiar": {"max_conflict": [0.5]}}}, **sections)
