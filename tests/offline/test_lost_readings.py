"""Losing a bad reading raises no level of flight-log."""

import numpy as np
import pytest

from streamer import Engine, Reading, load_model
from streamer.offline.reports.mission_summary import Mission
from support.flight_log_samples import encode_ulog, read_events

MODEL = load_model("flight-log")
BEST = {name: node.states[0] for name, node in MODEL.network.inputs.items()}
TRANSIENT = {"waypoints_reached", "landing_error", "landing_battery"}


def create_readings(name, stage):
    """Return readings in which the input `name` has its worst state once, and is then absent for a minute."""
    others = {other: state for other, state in BEST.items() if other != name}
    first = others | {name: MODEL.network.inputs[name].states[-1]}
    return [Reading("a", t, others if t else first, stage=stage) for t in (0, 5, 9, 11, 60)]


@pytest.mark.parametrize("stage", ["assisted", "automatic"])
def test_no_probability_changes_when_a_bad_reading_is_lost(stage):
    for name in BEST.keys() - TRANSIENT:
        first, *later = (belief["beliefs"] for belief in Engine(MODEL).step(create_readings(name, stage)))
        for beliefs in later:
            for output, result in beliefs.items():
                assert result["probability"] == pytest.approx(first[output]["probability"]), (name, output)
                assert result["state"] in (first[output]["state"], None)


def test_a_lost_reading_lowers_the_coverage_and_still_limits_the_level():
    readings = create_readings("battery", "assisted")
    power = Engine(MODEL).step(readings)[-1]["beliefs"]["power"]
    assert (power["state"], power["coverage"]) == ("poor", 0.5)
    mission = Mission(MODEL)
    mission.add_step(Engine(MODEL).step(readings, observed=True))
    battery = mission.build_summary()["tracks"][0]["indicators"]["health"][0]
    assert (battery["name"], battery["gain"]) == ("battery", pytest.approx(3, abs=0.01))
    assert np.asarray(battery["seconds"])[-1] > 0


def test_another_sensors_reading_replaces_a_lost_one():
    readings = [Reading("a", 0, {"battery": 5}, "old"), Reading("a", 20, {"battery": 90}, "new")]
    assert [belief["beliefs"]["power"]["state"] for belief in Engine(MODEL).step(readings)] == ["poor", "good"]


def test_a_remote_control_without_rssi_recovers_from_a_loss(tmp_path):
    messages = [(t, "input_rc", 0, [t == 3, 1, -1]) for t in range(1, 20)]
    (path := tmp_path / "a.ulg").write_bytes(
        encode_ulog({"input_rc": ["rc_lost", "timestamp_last_signal", "rssi"]}, messages)
    )
    signals = [reading.values["rc_signal"] for reading in read_events(path, MODEL)[0]]
    assert signals == [0] * 8 + [100] * 9
