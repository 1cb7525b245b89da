from collections import Counter

import numpy as np
import pandas as pd
import pytest

from simulators.flight import INTENTS
from simulators.scenarios import SCENARIOS, Scenario
from simulators.systems import INDICATORS, STAGES, Systems
from simulators.traffic import records, simulate


@pytest.fixture(scope="module")
def lines():
    return pd.json_normalize(list(records(tracks=60, seconds=240, seed=3))).rename(columns=lambda c: c.split(".")[-1])


@pytest.fixture(scope="module")
def radar(lines):
    return lines[lines.sensor == "radar-1"].drop_duplicates(["track", "t"]).sort_values(["track", "t"])


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_seed_decides_the_traffic(name):
    first, repeated_result, other = (
        list(records(SCENARIOS[name], tracks=4, seconds=20, seed=seed)) for seed in (1, 1, 2)
    )
    assert first == repeated_result != other


def test_deliveries_come_in_order_and_never_before_their_time():
    deliveries = list(simulate(tracks=50, seconds=30))
    assert [delivery.delivery_time for delivery in deliveries] == sorted(
        delivery.delivery_time for delivery in deliveries
    )
    assert all(0 <= delivery.t <= delivery.delivery_time and delivery.t < 30 for delivery in deliveries)


def test_readings_are_lost_late_and_repeated(lines, radar):
    sent = lines[lines.sensor == "radar-1"]
    scan_count = radar.groupby("track").t.agg(lambda t: t.max() - t.min() + 1).sum()
    assert 0.03 < 1 - len(radar) / scan_count < 0.07
    assert 0.005 < sent.duplicated(["track", "t"]).mean() < 0.02
    assert 0.01 < (sent.t < sent.groupby("track").t.cummax()).mean() < 0.04
    assert radar.groupby("track").t.diff().max() > 4


def test_radar_fields_agree_with_each_other(radar):
    assert np.allclose(radar.x, radar["range"] * np.sin(np.radians(radar.azimuth)), atol=4)
    assert np.allclose(radar.y, radar["range"] * np.cos(np.radians(radar.azimuth)), atol=4)
    along = radar.speed * np.cos(np.radians(radar.course - radar.azimuth))
    assert 0.4 < (along - radar.range_rate).std() < 0.8
    moved = radar.groupby("track")[["x", "t"]].diff(10)
    east = (radar.speed * np.sin(np.radians(radar.course))).rolling(10).mean()
    assert (moved.x / moved.t - east).abs().median() < 1


def test_all_intents_and_stages_occur(lines):
    assert set(lines.intent.dropna()) == set(INTENTS)
    assert set(lines.stage.dropna()) == set(STAGES)
    assert min(Counter(lines.stage.dropna()).values()) > 30


def test_a_fault_worsens_every_indicator():
    intent = np.zeros(1, int)
    systems = Systems(SCENARIOS["mixed"], intent, np.random.default_rng(0))
    healthy = systems.compute_indicators(np.zeros(1))[0]
    for step in range(1, 48):
        systems.advance(step / 4, 0.25, intent)
    better = np.array([indicator.best > indicator.worst for indicator in INDICATORS.values()])
    assert systems.severity[0] == 1
    assert ((systems.compute_indicators(np.zeros(1))[0] < healthy) == better).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("odds", "intent"), [((1, 0, 0, 0), "transit"), ((0, 0, 0, 1), "approach")])
def test_a_scenario_may_have_one_intent_and_no_losses(odds, intent):
    lines = records(Scenario("", intent_odds=odds, losses=0), tracks=3, seconds=30)
    scanned = [line["truth"]["intent"] for line in lines if line.get("sensor") == "radar-1"]
    assert scanned == [intent] * 90
