"""The shipped uav model, on exact paths with noise, on sample tracks, and on the simulator."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import streamer
from simulators.manoeuvres import INTENTS
from simulators.systems import INDICATORS, STAGES
from simulators.traffic import records
from streamer.protocol.payloads import from_record
from tests.flight_paths import MODEL, add_noise, create_site, list_verdicts, run_path, sample_polyline

SAMPLES = Path(__file__).parents[1] / "samples"
SITE = create_site()
SENSORS = pytest.mark.parametrize(("deviation", "interval"), [(1.5, 1), (8, 3)], ids=["gnss", "radar"])


def at_quality(quality):
    return {name: each.worst * (each.best / each.worst) ** quality for name, each in INDICATORS.items()}


def create_path(manoeuvre, speed):
    if manoeuvre == "orbit":
        return 600 + 90 * np.exp(1j * speed / 90 * np.arange(200))
    lanes = [500 + 40 * lane + 180j * ((lane + end) % 2) for lane in range(10) for end in range(2)]
    waypoints = {"approach": [150 + 90 * speed, 0], "transit": [-60 * speed + 320j, 60 * speed + 320j], "survey": lanes}
    return np.full(200, 500j) if manoeuvre == "hover" else sample_polyline(waypoints[manoeuvre], speed)


def test_it_has_no_gap_or_missing_row():
    assert MODEL.warnings == []


def test_it_has_the_simulators_intents_and_stages():
    assert (tuple(MODEL.states["intent"]), MODEL.stages) == (INTENTS, STAGES)


@SENSORS
@pytest.mark.parametrize("speed", [5, 9, 14])
@pytest.mark.parametrize("manoeuvre", ["approach", "transit", "hover", "orbit", "survey"])
def test_intent_follows_the_shape_at_any_speed(manoeuvre, speed, deviation, interval):
    step = run_path(add_noise(create_path(manoeuvre, speed), deviation), SITE, interval, altitude=200)
    verdicts = list_verdicts(step, "intent", 60)
    assert verdicts.count("loiter" if manoeuvre in ("hover", "orbit") else manoeuvre) > 0.85 * len(verdicts)
    assert set(list_verdicts(step, "intent")[: 8 // interval]) == {None}
    assert ("high" in list_verdicts(step, "threat")) == (manoeuvre == "approach")


def test_a_slow_approach_is_not_a_loiter_at_first():
    step = run_path(add_noise(create_path("approach", 4), 0.5), SITE)
    assert list(dict.fromkeys(list_verdicts(step, "intent"))) == [None, "approach"]


@SENSORS
@pytest.mark.parametrize(
    "waypoints",
    [[1500, 0], [330, 0], [900 + 200j, -400 + 200j, 0], [500, 170, 500, 170, 500, 170, 500, 0]],
    ids=["straight", "from nearby", "after passing", "after probing"],
)
def test_an_intruder_is_high_on_the_last_reading_before_the_fence(waypoints, deviation, interval):
    path = sample_polyline(waypoints, 11)
    step = run_path(add_noise(path, deviation), SITE, interval)
    assert set(list_verdicts(step, "threat")[np.argmax(abs(path[::interval]) <= 150) - 1 :]) == {"high"}


@pytest.mark.parametrize(
    ("distance", "expected"), [(0, ["high"] * 3), (230, ["medium", "medium", "high"]), (900, ["low", "low", "medium"])]
)
def test_threat_of_a_hover_follows_its_distance_and_the_warning(distance, expected):
    path = add_noise(np.full(40, distance), 1)
    steps = [run_path(path, SITE, **values) for values in ({}, {"warning": "N"}, {"warning": "T"})]
    assert [list_verdicts(step, "threat")[-1] for step in steps] == expected


@pytest.mark.parametrize("manoeuvre", ["approach", "transit", "orbit"])
def test_without_a_site_no_verdict_is_site_relative(manoeuvre):
    step = run_path(add_noise(create_path(manoeuvre, 12), 1), warning="T")
    assert set(list_verdicts(step, "intent", 30)) == {"loiter" if manoeuvre == "orbit" else None}
    assert set(list_verdicts(step, "threat")) == {None}
    assert step.lacks_site and "zone" not in step[-1]


@pytest.mark.parametrize(
    ("name", "intent", "threat"),
    [("approach_110m", "approach", "high"), ("approach_8ms", "approach", "high"), ("hover_900m", "loiter", "low")],
)
def test_sample_tracks(name, intent, threat):
    table = pd.read_csv(SAMPLES / f"{name}.csv")
    values = {column: table[column].to_numpy() for column in table.columns[2:]}
    frame = streamer.Frame(table.track_id.tolist(), (table.time - table.time[0]).to_numpy(), values)
    step = streamer.Engine(MODEL, site=SITE).step([frame])
    assert list(dict.fromkeys(list_verdicts(step, "intent"))) == [None, intent]
    assert list_verdicts(step, "threat")[-1] == threat


@pytest.mark.parametrize(
    "describe_position",
    [lambda p: {"x": p.real, "y": p.imag}, lambda p: {"range": abs(p), "azimuth": 90 - np.degrees(np.angle(p))}],
    ids=["x and y", "range and azimuth"],
)
@pytest.mark.parametrize("manoeuvre", ["approach", "transit"])
def test_local_positions_need_no_site(manoeuvre, describe_position):
    path = add_noise(create_path(manoeuvre, 12), 2)
    step = streamer.Engine(MODEL).step(
        [streamer.Frame(["a"] * len(path), np.arange(len(path)), describe_position(path))]
    )
    assert set(list_verdicts(step, "intent", 20)) == {manoeuvre}
    assert not step.lacks_site


def test_speed_and_course_alone_give_the_shape():
    values = {"speed": np.full(90, 9.0), "course": 6.0 * np.arange(90) % 360}
    step = streamer.Engine(MODEL).step([streamer.Frame(["a"] * 90, np.arange(90), values)])
    assert set(list_verdicts(step, "intent", 30)) == {"loiter"}
    assert "position" not in step[-1]


@pytest.mark.parametrize(
    ("evidence", "intent", "threat"),
    [
        ({"range": 1200}, None, None),
        ({"range": 200, "speed": 13, "range_rate": -12, "warning": "S"}, "approach", "high"),
        ({"range": 2000, "speed": 15, "range_rate": -15, "altitude": 40}, "approach", "medium"),
        ({"range": 2000, "speed": 18, "range_rate": 5, "altitude": 120, "warning": "N"}, "transit", "low"),
        ({"range": 2000, "speed": 1, "range_rate": 0}, "loiter", "low"),
    ],
)
def test_reports_without_a_position(evidence, intent, threat):
    result = MODEL.infer(evidence)
    assert (result["intent"].state, result["threat"].state) == (intent, threat)


def test_control_on_real_flights(data):
    """These flights trained the shipped tables, so this checks the model file, not the accuracy on other flights."""
    table = pd.read_csv(data / "drone_flights.csv.gz", low_memory=False).dropna(subset="control")
    values = {name: table[name].to_numpy() for name in ("x", "y", "altitude")}
    step = streamer.Engine(MODEL).step([streamer.Frame(table.track.tolist(), table.time.to_numpy(), values)])
    is_right = table.control == np.array(step.results["control"].state)
    assert is_right.groupby(table.control).mean().min() > 0.8


def test_noisy_positions_give_no_control_verdict():
    path = create_path("transit", 12)
    assert list_verdicts(run_path(add_noise(path, 0.3)), "control")[-1] == "automatic"
    assert set(list_verdicts(run_path(add_noise(path, 8)), "control", 15)) == {None}


def test_simulated_traffic_is_read_whole():
    step = streamer.Engine(MODEL).step(from_record(record, 2e9) for record in records(tracks=5, seconds=30))
    assert not step.refused and not step.ignored
    assert all(entry["state"] for entry in step[-1]["beliefs"].values() if "coverage" in entry)


@pytest.mark.parametrize("stage", STAGES)
def test_every_level_can_win(stage):
    levels = MODEL.infer(at_quality(np.linspace(0, 1, 101)), stage)["autonomy"].probability.argmax(axis=1)
    assert list(dict.fromkeys(levels)) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("name", INDICATORS)
def test_a_better_reading_never_lowers_the_level(name):
    others = dict(zip(INDICATORS, np.random.default_rng(0).random(len(INDICATORS)), strict=True))
    evidence = {each: at_quality(quality)[each] for each, quality in others.items()}
    evidence[name] = at_quality(np.linspace(-0.2, 1.2, 200))[name]
    at_most = MODEL.infer(evidence)["autonomy"].probability.cumsum(axis=1)
    assert np.diff(at_most, axis=0).max() < 1e-12
    assert (at_most[0] - at_most[-1]).max() > 0.01
