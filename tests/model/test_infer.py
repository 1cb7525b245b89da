import json
import re

import numpy as np
import pandas as pd
import pytest

from streamer import InputError, load_model
from streamer.model.model import list_shipped_models
from support.model_samples import generate_input_columns
from tests.models import create_site_model


@pytest.mark.parametrize("name", list_shipped_models())
def test_invariants_of_every_shipped_model(name):
    model = load_model(name)
    columns = generate_input_columns(model, 2500, np.random.default_rng(0))
    for stage in model.stages[-2:] or [None]:
        batch = model.infer(columns, stage)
        one = model.infer({key: column[2400].item() for key, column in columns.items()}, stage)
        for node, result in batch.items():
            assert result.probability.shape == (2500, len(result.states))
            assert np.abs(result.probability.sum(axis=1) - 1).max() < 1e-9
            assert (result.belief <= result.probability).all() and (result.probability <= result.plausibility).all()
            assert result.matrix.min() >= 0 and result.matrix.max() <= 1
            assert one[node].matrix[:, 0] == pytest.approx(result.matrix[:, 2400], abs=1e-10)
    assert all(model.infer({})[output].state is None for output in model.outputs)


def test_arrays_of_every_kind_and_scalars_mix():
    model, table = create_site_model(), pd.DataFrame({"range": [100, 700], "warning": ["loud", None]})
    expected = [model.infer(case)["intent"].probability for case in ({"range": 100, "warning": "loud"}, {"range": 700})]
    for evidence in (dict(table), {"range": ("near", np.float32(700)), "warning": np.array(["LOUD", ""]), "link": 3}):
        assert model.infer(evidence)["intent"].probability == pytest.approx(np.array(expected), abs=0.01)
    assert model.infer({"range": []})["intent"].probability.shape == (0, 2)


def test_the_missing_values_of_pandas_and_masked_arrays_are_absent():
    model = create_site_model()
    evidence = {"range": np.ma.array([100.0, 200], mask=[0, 1]), "warning": pd.Series(["N", None], dtype="string")}
    evidence |= {"link": pd.Series([90, None], dtype="Int64"), "battery": np.ma.masked}
    assert [model.infer(evidence)[name].coverage.tolist() for name in model.outputs] == [[1, 0], [0.6, 0]]
    assert model.infer({"range": {"mass": {"NEAR": 1}}})["range"].state == "near"


@pytest.mark.parametrize(
    ("evidence", "message"),
    [
        ({"rnage": 1}, "did you mean 'range'?"),
        ({"range": -1}, "range: got -1; expected a number from 0 up"),
        ({"range": [1, float("inf")]}, "row 1: range"),
        ({"range": True}, "got True"),
        ({"warning": 3}, "unknown state 3"),
        ({"range": [1, 2], "link": [1]}, "range has 2 and link has 1"),
        ({"range": {"mass": {"near": 0.5}}}, "sum to 0.5"),
        ({"range": {"mass": {"near": -1, "far": 2}}}, "from 0 up"),
        ({"range": {"mass": {"close": 1}}}, "unknown state 'close'"),
        ({"intent": {"mass": {"pass": 1}}}, "those of a root"),
        ({"level": {"likelihood": {"high": 1}}}, "lacks medium, low"),
        ({"level": {"odds": 1}}, "expected"),
    ],
)
def test_bad_evidence_is_named(evidence, message):
    with pytest.raises(InputError, match=re.escape(message)):
        create_site_model().infer(evidence)


def test_the_command(cli):
    case = "--model", "autonomy-paper", "--evidence", '{"B1": 95, "B2": "Bad"}'
    results = json.loads(cli("infer", *case, "--stage", "S1", "--json").stdout)
    assert len(results) == 25
    assert results["B2"]["probability"] == {"Good": 0, "General": 0, "Bad": 1}
    assert "coverage 0.12" in cli("infer", *case).stdout
    assert "choose from S0, S1, S2, S3" in cli("infer", *case, "--stage", "landing", ok=False).stderr
    assert "not JSON" in cli("infer", "--evidence", "{range: 1}", ok=False).stderr
