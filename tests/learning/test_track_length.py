"""The verdict of a fitted model does not depend on a track's length, or on time spent taxiing."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from streamer import Engine, Frame, load_model
from streamer.learning.fitting.dataset import read_examples
from streamer.learning.fitting.pipeline import Settings, fit_model
from streamer.model.model import parse_model
from streamer.offline.evaluation import score_model
from tests.learning.tracks import generate_flight

SAMPLES = Path(__file__).parent / "samples"


def compute_result(model, t, values):
    return Engine(model).step([Frame(["a"] * len(t), t, values)]).results["label"]


def interpolate_track(phases, interval):
    """Return times and values along `phases`: (seconds, final speed, final altitude, degrees turned)."""
    seconds, speed, altitude, turn = np.array(phases, float).T
    t = np.arange(0, seconds.sum(), interval)
    speed, altitude, course = (np.interp(t, seconds.cumsum(), value) for value in (speed, altitude, turn.cumsum()))
    x, y = (np.cumsum(speed * part(np.radians(course))) * interval for part in (np.sin, np.cos))
    return t, {"x": x, "y": y, "speed": speed, "altitude": altitude, "course": course % 360}


def test_a_model_of_short_tracks_is_as_sure_of_long_ones(tmp_path):
    rng = np.random.default_rng(0)
    flights = [
        generate_flight(label, rng, seconds).assign(track=f"f{index}")
        for index, (label, seconds) in enumerate([("straight", 60), ("circling", 300)] * 6)
    ]
    pd.concat(flights).to_csv(path := tmp_path / "flights.csv", index=False)
    model = parse_model(fit_model(read_examples(path, "label"), Settings()).text)
    for label in ("straight", "circling"):
        flight = generate_flight(label, rng, seconds=6000, speed=20)
        result = compute_result(
            model, flight.t.to_numpy(), {name: flight[name] for name in ("x", "y", "speed", "course")}
        )
        assert set(result.state[30:]) == {label}
        assert result.ignorance[-1000:].mean() < result.ignorance[30:60].mean() + 0.05


@pytest.mark.parametrize("file_name", ["airliner.csv", "airliner_departure.csv"])
def test_an_airliner_is_null_while_it_taxis_and_then_airline(cli, file_name):
    lines = cli("replay", SAMPLES / file_name, "--model", "aircraft").stdout.splitlines()
    states = [json.loads(line)["beliefs"]["label"]["state"] for line in lines]
    assert set(states) == {None, "airline"} and set(states[25:]) == {"airline"}


@pytest.mark.parametrize(("leg_count", "cruise_seconds"), [(1, 50_000), (6, 2000)])
def test_an_airliner_stays_airline_all_day(leg_count, cruise_seconds):
    taxi, departure = [(600, 8, 100, 0)], [(45, 78, 100, 0), (240, 135, 2300, 120), (900, 230, 11_000, 15)]
    arrival = [(1000, 140, 2600, 20), (360, 90, 1000, 200), (240, 70, 100, 0), (40, 8, 100, 0), (600, 0, 100, 90)]
    t, values = interpolate_track([*taxi, *departure, (cruise_seconds, 235, 11_000, 10), *arrival] * leg_count, 20)
    states = np.array(compute_result(load_model("aircraft"), t, values).state)
    assert set(states[t < 600]) == {None} and set(states[t > 900]) == {"airline"}


def test_a_vessel_that_steams_for_two_days_is_not_fishing():
    t, values = interpolate_track([(3600, 6, 0, 30), (3600, 6.3, 0, -30)] * 24, 60)
    assert set(compute_result(load_model("vessel"), t, values).state[5:]) == {"not_fishing"}


def test_unseen_missions_have_more_null_verdicts_than_seen_ones(data):
    model = load_model("aircraft")
    seen, unseen = (
        score_model(read_examples(data / f"aircraft_{name}.csv.gz", "label", model=model), model)
        for name in ("mission", "unseen")
    )
    assert 1 - unseen.answered > 2 * (1 - seen.answered)
