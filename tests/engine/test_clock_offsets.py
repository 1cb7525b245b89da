import msgpack
import numpy as np
import pytest

from streamer import Engine, Reading, StageChange, load_model
from support.clock_trials import CLOCKS, RECEIVED, compare_verdicts, create_events, simulate_records

UAV = load_model("uav")
RECORDS = simulate_records(16, 120, seed=3)


def create_readings(offsets, seconds=30, delays=None, origin=0.0, track="a", received=RECEIVED):
    """Return a 15 m/s flight that each sensor sees once a second, in the order of arrival."""
    arrivals = [
        (t + (delays or {}).get(sensor, 0), Reading(track, origin + t + offset, {"x": 15.0 * t, "y": 900.0}, sensor))
        for index, (sensor, offset) in enumerate(offsets.items())
        for t in (np.arange(seconds) + index / len(offsets)).tolist()
    ]
    for arrival, reading in arrivals:
        reading.received = received + arrival
    return [reading for _, reading in sorted(arrivals, key=lambda entry: entry[0])]


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize(("offset", "start"), [(5, 0), (18, 0), (-18, 60), (3600, 60), (86_400, 0), (-86_400, 0)])
def test_one_wrong_clock_changes_few_verdicts(clock, offset, start):
    trial = compare_verdicts(UAV, RECORDS, clock, offset, start)
    assert np.mean(list(trial.agreement.values())) >= 0.95
    assert trial.offsets == pytest.approx({clock: offset}, abs=1) or (clock == "(stage)" and not trial.offsets)


def test_right_clocks_are_not_corrected_despite_gaps_and_delays():
    engine = Engine(UAV)
    step = engine.step(create_events(simulate_records(20, 300, seed=4)))
    assert (engine.clock_offsets, step.too_old) == ({}, 0)


@pytest.mark.parametrize(("clock", "offset", "start"), [("radar-1", -18, 0), ("radar-2", 18, 10), ("rf", 3600, 10)])
def test_corrections_do_not_depend_on_batches_or_restores(clock, offset, start):
    events = create_events(
        [record for record in RECORDS if record["track"] in ("uav-1", "uav-2", "uav-3")][:300], clock, offset, start
    )
    expected, engine, messages = list(Engine(UAV).step(events)), Engine(UAV), []
    for index in range(0, len(events), 7):
        messages += engine.step(events[index : index + 7])
        engine = Engine.restore(UAV, msgpack.unpackb(msgpack.packb(engine.snapshot())))
    assert messages == expected
    latest = {message["track"]: message for message in messages}
    assert list(engine.current()) == [latest[name] for name in engine.tracks]


@pytest.mark.parametrize("offsets", [{"gps": 18, "utc": 0}, {"utc": 0, "gps": 18}, {"boot": -1.8e9 + 52.3, "utc": 0}])
def test_published_times_are_on_the_right_clock_whichever_sensor_is_first(offsets):
    engine = Engine(UAV)
    belief = engine.step(create_readings(offsets, origin=1.8e9))[-1]
    assert (belief["t"], belief["position"]["t"]) == pytest.approx([1.8e9 + 29.5] * 2, abs=0.4, rel=0)
    assert belief["valid_until"] == pytest.approx(belief["t"] + 12, abs=0.01, rel=0)
    assert belief["position"]["speed"] == pytest.approx(15, abs=0.5)
    assert engine.clock_offsets == pytest.approx({k: v for k, v in offsets.items() if v}, abs=0.4, rel=0)


def test_of_two_sensors_the_one_that_agrees_with_the_wall_clock_is_right():
    engine = Engine(UAV)
    step = engine.step(create_readings({"a": 0, "b": -3600}, origin=RECEIVED))
    assert step.clock_corrections == engine.clock_offsets == {"b": -3600}
    assert step.too_old == 2


def test_of_two_sensors_the_one_that_agrees_with_other_tracks_is_right():
    readings = create_readings({"a": 0, "slow": -3600}) + create_readings({"b": 0, "c": 0}, track="other")
    engine = Engine(UAV)
    engine.step(sorted(readings, key=lambda reading: reading.received))
    assert engine.clock_offsets == {"slow": -3600}


@pytest.mark.parametrize("delay", [6, 30])
def test_a_constant_network_delay_is_no_offset(delay):
    engine = Engine(UAV)
    step = engine.step(create_readings({"near": 0, "far": 0}, seconds=90, delays={"far": delay}))
    assert engine.clock_offsets == {}
    assert (step.too_old > 0) == (delay > 12)


def test_uploads_in_blocks_are_no_offset():
    readings = [Reading("a", t + 0.0, {"warning": "N"}, sensor) for t in range(100) for sensor in "ab"]
    engine = Engine(UAV)
    engine.step(sorted(readings, key=lambda reading: (reading.t // 20, reading.sensor)))
    assert engine.clock_offsets == {}


def test_a_hand_over_after_a_gap_is_no_offset():
    readings = [Reading("a", t + 0.0, {"warning": "N"}, "a" if t < 50 else "b") for t in [*range(10), *range(50, 60)]]
    assert Engine(UAV).step(readings).t.tolist() == [reading.t for reading in readings]


def test_one_sensor_name_may_stand_for_another_clock_on_each_track():
    engine = Engine(UAV)
    for index, offset in enumerate([5000.0, 70_000.0, 9000.0]):
        step = engine.step(create_readings({"log": offset - 1.8e9, "radar": 0}, origin=1.8e9, track=f"uav-{index}"))
        assert step.t[-1] == 1.8e9 + 29.5
    assert engine.step([Reading("alone", 7.0, {"warning": "N"}, "log")]).t[0] == 7


def test_a_clock_that_is_set_right_is_no_longer_corrected():
    engine = Engine(UAV)
    wrong, right = (create_readings({"utc": 0, "gps": offset}, seconds=60) for offset in (18, 0))
    assert engine.step(wrong[:60]).clock_corrections == {"gps": 18}
    step = engine.step(right[60:])
    assert (step.clock_corrections, engine.clock_offsets, step.t[-1]) == ({"gps": 0}, {}, 59.5)


def test_stage_messages_that_run_ahead_do_not_age_the_readings():
    readings, engine = create_readings({"radar": 0}), Engine(UAV)
    engine.step([StageChange("a", 18.0, "S1"), *readings[:20]])
    step = engine.step([StageChange("a", 37.5, "S2"), *readings[20:]])
    assert (step[0]["stage"], step.t.tolist()) == ("S2", list(range(19, 30)))
