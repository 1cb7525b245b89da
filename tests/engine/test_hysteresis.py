"""A verdict may lag a lead for `max_lag` seconds at most."""

import numpy as np
import pytest

from streamer import Engine, Reading
from tests.models import create_model

PROBABILITIES = {"a70": 0.7, "tie": 0.5, "b51": 0.49, "b60": 0.4, "b75": 0.25}
"""The probability of state `a`, by reading."""


def create_engine(**output):
    rows = {name: {"a": probability, "b": 1 - probability} for name, probability in PROBABILITIES.items()}
    model = create_model(
        outputs={"kind": {"hysteresis": 0.4, **output}},
        inputs={"signal": {"states": list(PROBABILITIES)}},
        evidence={"kind": {"states": ["a", "b"], "tables": [{"parents": ["signal"], "rows": rows}]}},
    )
    return Engine(model)


def compute_verdicts(engine, signals, start=0.0, interval=1.0):
    readings = [Reading("x", start + index * interval, {"signal": signal}) for index, signal in enumerate(signals)]
    return "".join(engine.step(readings).results["kind"].state)


@pytest.mark.parametrize("start", [0, -5.3, 2**20 - 4, 1.7e9 + 0.1])
@pytest.mark.parametrize(("signal", "lag_count"), [("b51", 10), ("b75", 0), ("tie", 30)])
def test_a_lasting_lead_changes_the_verdict(start, signal, lag_count):
    verdicts = compute_verdicts(create_engine(), ["a70"] + [signal] * 30, start)
    assert verdicts == "a" * (1 + lag_count) + "b" * (30 - lag_count)


def test_a_larger_lead_changes_the_verdict_sooner():
    # 0.2 <= 0.4 * (1 - lag / 9) holds for lags of 0 to 4 s.
    assert compute_verdicts(create_engine(max_lag=9), ["a70"] + ["b60"] * 7) == "aaaaaabb"


@pytest.mark.parametrize("interval", [0.1, 1, 600])
def test_a_lead_on_one_reading_does_not_change_the_verdict(interval):
    assert compute_verdicts(create_engine(), ["a70", "b60"] * 20, interval=interval) == "a" * 40


def test_the_lag_continues_after_a_restore():
    engine = create_engine()
    assert compute_verdicts(engine, ["a70"] + ["b51"] * 6) == "a" * 7
    restored = Engine.restore(engine.model, engine.snapshot())
    assert restored.current().results["kind"].state == ["a"]
    assert compute_verdicts(restored, ["b51"] * 6, start=7) == "aaaabb"


@pytest.mark.parametrize("memory", [0, 20])
def test_no_verdict_trails_for_longer_than_max_lag(memory):
    rng = np.random.default_rng(0)
    signals = np.repeat(rng.choice(list(PROBABILITIES), 200), rng.integers(1, 15, 200)).tolist()
    times = np.cumsum(rng.exponential(1, len(signals))).tolist()
    readings = [Reading("x", t, {"signal": signal}) for t, signal in zip(times, signals, strict=True)]
    result = create_engine(memory=memory, max_lag=5).step(readings).results["kind"]
    lag_start, lags = None, []
    for t, probability, verdict in zip(times, result.probability, result.verdict, strict=True):
        is_trailing = verdict >= 0 and probability[verdict] < probability.max() - 1e-9
        lag_start = (lag_start or t) if is_trailing else None
        lags.append(t - (lag_start or t))
    assert 4 < max(lags) < 5
