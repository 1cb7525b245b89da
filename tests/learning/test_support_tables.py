"""The tables that `fit` writes for a label of many states, against the closed form of their combination."""

import numpy as np
import pytest

from streamer.learning.fitting.discretization import discretize_column
from streamer.learning.fitting.network_builder import FittedNetwork, sharpen_support_results
from streamer.learning.fitting.table_regression import Tables
from streamer.model.model import parse_model
from streamer.model.result import CONFLICT_ROW
from streamer.model_io.yaml_writer import format_model_yaml

CATEGORIES = np.array(["a", "b", "c"], object)


def create_log_plausibilities(state_count):
    rng = np.random.default_rng(state_count)
    return {name: rng.normal(0, 0.7, (len(CATEGORIES), state_count)) for name in ("first", "second")}


def infer_result(logs, sharpness):
    states = [f"s{index}" for index in range(logs["first"].shape[1])]
    partitions = dict.fromkeys(logs, discretize_column(CATEGORIES, np.ones(3), 3))
    sections = FittedNetwork("label", states, partitions, Tables(logs), {}, 0).build_sections(sharpness)
    model = parse_model(format_model_yaml({"format": 1, "name": "test", "outputs": ["label"]} | sections))
    return model.infer(dict.fromkeys(logs, CATEGORIES))["label"]


@pytest.mark.parametrize("state_count", [8, 9, 12, 32])
def test_combined_plausibilities_have_the_fitted_odds(state_count):
    logs = create_log_plausibilities(state_count)
    odds, plausibility = np.exp(sum(logs.values())), infer_result(logs, 1).plausibility
    expected = odds / odds.sum(axis=1, keepdims=True)
    assert plausibility / plausibility.sum(axis=1, keepdims=True) == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("sharpness", [0.25, 1, 2])
def test_sharpened_results_match_a_model_compiled_at_that_sharpness(sharpness):
    logs = create_log_plausibilities(12)
    estimate = sharpen_support_results(infer_result(logs, 1).matrix, sharpness)
    assert estimate[:CONFLICT_ROW] == pytest.approx(infer_result(logs, sharpness).matrix[:CONFLICT_ROW], abs=0.005)
