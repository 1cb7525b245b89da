"""The flight-log model on real flights. What each log shows is read here by pandas or pyulog."""

import json

import pandas as pd
import pytest
from pyulog import ULog

import streamer
from streamer.offline.replay import replay_events
from streamer.readers.file_reader import Reader
from streamer.readers.input_file import InputFile
from streamer.readers.mapping.source import InputSchema
from support.brokers import Client, mosquitto  # noqa: F401
from support.service_harness import ServiceProcess, approximate_floats, remove_ids

LEVELS = ["I", "II", "III", "IV", "V"]


def replay_log(path, name="flight-log"):
    model, errors = streamer.load_model(name), []
    with InputFile(path, errors.append) as file:
        steps = replay_events(Reader(file, InputSchema.from_model(model)), streamer.Engine(model), errors.append)
        beliefs = [belief for step in steps for belief in step]
    assert all("cut short" in error for error in errors), errors
    return beliefs


def collect_verdicts(beliefs, output, times):
    return {belief["beliefs"][output]["state"] for belief in beliefs if int(belief["t"]) in times}


def test_a_real_flight_through_mosquitto_and_the_service(cli, data, tmp_path, mosquitto):  # noqa: F811
    path = data / "uav" / "ardupilot_flight_1hz.csv.gz"
    offline = replay_log(path)
    with (
        ServiceProcess(tmp_path, mosquitto, model="flight-log") as service,
        Client(mosquitto, "streamer/belief/#") as client,
    ):
        service.wait_until_ready()
        cli("replay", path, "--model", "flight-log", "--broker", mosquitto.url, "--speed", 2000)
        live = client.wait_for_messages("streamer/belief/", len(offline))
    assert remove_ids(live) == approximate_floats(remove_ids(offline))

    log = pd.read_csv(path, index_col="time")
    stages = {belief["t"]: belief["stage"] for belief in live}
    names = {"STABILIZE": "manual", "LOITER": "assisted", "RTL": "recovery"}
    for t, row in log.dropna(subset="mode").iterrows():
        assert stages[t] == (names[row["mode"]] if row["armed"] else "disarmed")

    def select_times(condition):
        assert condition.sum() > 3
        return set(log.index[condition])

    armed, volts = log["armed"] == 1, log["SYS_STATUS.voltage_battery"] / 1000
    shaking = log.filter(like="vibration_").max(axis=1)
    assert collect_verdicts(live, "navigation", select_times(log["GPS_RAW_INT.fix_type"] == 1)) == {"poor"}
    assert collect_verdicts(
        live, "navigation", select_times(~armed & (log["GPS_RAW_INT.satellites_visible"] == 8) & (log.index > 260))
    ) <= {"fair", "good"}
    assert collect_verdicts(live, "power", select_times(volts < 8.8)) == {"poor"}
    assert collect_verdicts(live, "power", select_times(volts > 12)) == {"good"}
    assert collect_verdicts(live, "airframe", select_times(armed & (shaking > 66))) == {"poor"}
    assert collect_verdicts(
        live, "health", select_times((volts < 8.8) | (log["GPS_RAW_INT.fix_type"] == 1) & (log.index > 3))
    ) <= {
        "I",
        "II",
    }
    assert "V" in collect_verdicts(live, "health", select_times(armed & (volts > 10.5)))
    # The vehicle is switched off while the ground radio goes on reporting.
    assert collect_verdicts(live, "health", select_times(log.index > volts.last_valid_index() + 10)) == {None}


def test_an_estimator_fault_shows_when_it_happens_and_is_named(cli, data):
    path = data / "uav" / "px4_ekf_failure.ulg"
    status = ULog(str(path)).get_dataset("estimator_status").data
    start = int(status["timestamp"][status["vel_test_ratio"] > 1][0] / 1e6)
    beliefs = replay_log(path)
    assert next(int(b["t"]) for b in beliefs if b["beliefs"]["estimator"]["state"] == "poor") == start == 117
    assert collect_verdicts(beliefs, "health", range(start, 127)) == {"II"}
    assert collect_verdicts(beliefs, "health", range(48, start)) <= {"III", "IV", "V"}
    assert collect_verdicts(beliefs, "link", range(127)) == {None}  # RSSI 255

    stdout = cli("replay", path, "--model", "flight-log", "--explain", start + 2).stdout
    assert "Lowering it: velocity_innovation 2 " in stdout
    reading = json.loads(cli("replay", path, "--model", "flight-log", "--readings").stdout.splitlines()[73])
    options = "--model", "flight-log", "--stage", reading["stage"], "--evidence", json.dumps(reading["values"])
    effects = json.loads(cli("explain", *options, "--json").stdout)["health"]["effects"]
    assert {effect["input"] for effect in effects[:2]} == {"velocity_innovation", "position_innovation"}


def test_a_dead_battery_sensor_is_not_measured(data):
    beliefs = replay_log(data / "uav" / "px4_battery_brownout.ulg")
    assert {(b["beliefs"]["power"]["state"], b["beliefs"]["power"]["coverage"]) for b in beliefs} == {(None, 0)}
    assert collect_verdicts(beliefs, "health", range(165, 230)) <= {"III", "IV"}


HEALTHY = {"gps_fix": "3D", "satellites": 15, "hdop": 0.8, "position_estimate": "absolute", "rc_signal": 95}
HEALTHY |= dict.fromkeys([f"{quantity}_innovation" for quantity in ("velocity", "position", "height", "heading")], 0.1)
HEALTHY |= {"radio_signal": 150, "battery": 90, "voltage": 95, "vibration": 10, "clipping": 0}


def test_what_is_not_measured_lowers_coverage_and_never_the_verdict():
    model, known, coverage = streamer.load_model("flight-log"), dict(HEALTHY), 1.01
    for name in HEALTHY:
        result = model.infer(known, "assisted")["health"]
        assert result.coverage < coverage
        assert result.state == ("V" if result.coverage >= 0.33 else None)
        coverage = result.coverage
        del known[name]


@pytest.mark.parametrize(
    ("name", "model", "tracks"),
    [
        ("feeds/readsb_aircraft.json", "aircraft", 152),
        ("feeds/sbs_basestation.txt", "aircraft", 9),
        ("feeds/opensky_states.csv", "aircraft", 14),
        ("feeds/opendroneid_decoded.json", "aircraft", 1),
        ("feeds/mavlink_messages.jsonl.gz", "flight-log", 1),
        ("uav/ardupilot_flight.tlog", "flight-log", 1),
        ("uav/ardupilot_flight.tlog", "aircraft", 1),
        ("uav/px4_battery_brownout.ulg", "uav", 1),
    ],
)
def test_every_sample_replays(data, name, model, tracks):
    assert len({belief["track"] for belief in replay_log(data / name, model)}) == tracks
