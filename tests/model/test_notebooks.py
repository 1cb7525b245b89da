"""Inference on data frames, and the HTML views."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streamer import InputError, load_model
from streamer.model.model import parse_model

EVIDENCE = {"speed": [14, None, 2], "range_rate": [-12.0, 3.0, None], "warning": ["S", None, "N"]}
MARKUP = "<script>alert(1)</script> & $x$"
MARKUP_MODEL = f"""
format: 1
name: "{MARKUP}"
description: "{MARKUP}"
stages: {{S0: {{description: "{MARKUP}"}}}}
bayesian:
  "<i>": {{states: ["<b>", "<u>"], prior: [0.75, 0.25]}}
outputs: ["<i>"]
"""


@pytest.fixture(scope="module")
def model():
    return load_model("uav")


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(EVIDENCE),
        pd.DataFrame(EVIDENCE).convert_dtypes().astype({"warning": "category"}),
        pl.DataFrame(EVIDENCE),
        pl.DataFrame(EVIDENCE).cast({"warning": pl.Categorical}),
    ],
)
def test_each_row_of_a_frame_gives_the_result_of_that_case(model, frame):
    results = model.infer(frame, stage="S1")
    assert type(results) is type(frame)
    for index, row in enumerate(pa.table(results).to_pylist()):
        case = model.infer({name: column[index] for name, column in EVIDENCE.items()}, stage="S1")
        (expected,) = pd.json_normalize({name: case[name].to_dict() for name in model.outputs}).to_dict("records")
        assert row == expected


def test_results_have_the_index_of_a_pandas_frame(model):
    cases = pd.DataFrame({"speed": [14.0, model.states["speed"][0], None]}, index=[9, 4, 4])
    assert model.infer(cases).index.tolist() == [9, 4, 4]
    assert model.infer(cases[:0]).columns.tolist() == model.infer(cases).columns.tolist()


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"sped": [1]}), "did you mean 'speed'"),
        (pl.DataFrame({"warning": ["N", "loud"]}), "row 1: warning"),
        (pd.DataFrame([[1, 2]], columns=["speed", "speed"]), "several columns are named 'speed'"),
        (pd.DataFrame(), "no columns"),
        (pl.LazyFrame({"speed": [1]}), "got a LazyFrame"),
    ],
)
def test_an_invalid_frame_raises_with_the_cause(model, frame, message):
    with pytest.raises(InputError, match=message):
        model.infer(frame)


def parse_view(value):
    return ElementTree.fromstring(f"<div>{value._repr_html_()}</div>")


def test_views_show_markup_as_text():
    model = parse_model(MARKUP_MODEL)
    assert [element.text for element in parse_view(model).iter()].count(MARKUP) == 3
    view = parse_view(model.infer({}))
    assert [cell.text for cell in view.iter("td")] == ["<b>", "0.750", "<u>", "0.250"]
    assert view.find("table/caption").text.startswith("<i>: ")


def test_the_view_of_a_batch_has_only_its_first_cases(model):
    view = parse_view(model.infer({"speed": np.arange(2000) / 100})["intent"])
    assert view.find("table/caption").text == "2,000 cases, the first 10"
    assert len(view.findall("table/tbody/tr")) == 10
