import numpy as np
import pandas as pd
import pytest

from streamer.learning.fitting import pipeline
from streamer.learning.fitting.dataset import read_examples
from streamer.learning.fitting.transfer import compute_transfer_ratio
from streamer.model.model import parse_model
from streamer.offline.evaluation import score_model


def create_sites(path, site_count, seed):
    """Each site has one label and its own `elevation`, unrelated to the label. `signal` is noisy but general."""
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(site_count), 100)
    elevation = rng.permutation(site_count)[site] + rng.normal(0, 0.05, len(site))
    columns = {"elevation": elevation, "signal": site % 2 + rng.normal(0, 0.8, len(site))}
    pd.DataFrame(columns | {"site": site, "label": np.where(site % 2, "a", "b")}).to_csv(path, index=False)
    return read_examples(path, "label", "site")


def fit_one_input(examples):
    return parse_model(pipeline.fit_model(examples, pipeline.Settings(inputs=1)).text)


def test_fit_selects_the_general_input_over_one_that_identifies_the_group(tmp_path, monkeypatch):
    train, test = create_sites(tmp_path / "train.csv", 8, seed=0), create_sites(tmp_path / "test.csv", 20, seed=1)
    model = fit_one_input(train)
    assert list(model.spec.inputs) == ["signal"]
    # The Bayes accuracy of `signal` is Φ(0.5 / 0.8).
    assert score_model(test, model).top_accuracy == pytest.approx(0.734, abs=0.04)

    monkeypatch.setattr(pipeline, "compute_transfer_weight", lambda *_: 1.0)
    assert list(fit_one_input(train).spec.inputs) == ["elevation"]


GROUP = np.repeat(np.arange(6), 10)
TRUTH = GROUP % 2


@pytest.mark.parametrize(
    ("codes", "expected_ratio"),
    [
        pytest.param(TRUTH, 1, id="equals the label"),
        pytest.param(np.where(GROUP < 2, -1, TRUTH), 1, id="missing in some groups"),
        pytest.param(GROUP, 0, id="equals the group"),
        pytest.param(np.zeros(60, int), 0, id="constant"),
        pytest.param(np.full(60, -1), 0, id="always missing"),
    ],
)
def test_the_transfer_ratio_of_extreme_inputs(codes, expected_ratio):
    assert compute_transfer_ratio(codes, TRUTH, GROUP, np.ones(60)) == pytest.approx(expected_ratio, abs=1e-9)
