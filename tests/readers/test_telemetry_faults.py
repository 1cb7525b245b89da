"""Kinds of telemetry that were once misread. The files are made up, after upstream message definitions."""

from pathlib import Path

import pytest
from pytest import approx

import streamer
from support.flight_log_samples import (
    encode_dataflash,
    encode_heartbeat,
    encode_packet,
    encode_tlog,
    encode_ulog,
    read_events,
)

INPUTS = Path(__file__).parent / "telemetry_inputs"


@pytest.fixture(scope="module")
def model():
    return streamer.load_model("flight-log")


@pytest.fixture
def read_log(tmp_path):
    def read_content(content, model=None):
        (path := tmp_path / "flight").write_bytes(content)
        events, errors = read_events(path, model)
        assert not errors
        return events

    return read_content


def list_verdicts(name, model, output):
    events, errors = read_events(INPUTS / name, model)
    assert not errors
    return [belief["beliefs"][output]["state"] for belief in streamer.Engine(model).step(events)]


def list_stages(name):
    return [event.stage for event in read_events(INPUTS / name)[0]]


@pytest.mark.parametrize(
    ("name", "output", "expected"),
    [
        ("adsb_heartbeat.tlog", "health", ["III"] * 20),
        ("rc_lost.tlog", "link", ["good"] * 10 + ["poor"] * 20),
        ("rc_lost.tlog", "health", ["V"] * 10 + ["III"] * 20),
        ("second_imu_clips.ulg", "health", ["V"] + ["III"] * 14),
        ("appended.ulg", "airframe", ["good"] + ["poor"] * 14),
        ("ekf_not_reporting.tlog", "navigation", ["good"] * 10),
        ("ekf_not_reporting.tlog", "estimator", [None] * 10),
        ("voltage_spike.tlog", "power", ["good"] * 30),
        ("px4_new_gnss_topic.ulg", "health", ["II"] * 5),
        ("px4_old_gps_topic.ulg", "health", ["II"] * 5),
    ],
)
def test_verdicts(model, name, output, expected):
    assert list_verdicts(name, model, output) == expected


def test_stages():
    assert set(list_stages("adsb_heartbeat.tlog")) == {"assisted"}
    assert list_stages("armed_later.bin") == ["disarmed"] * 11 + ["assisted"] * 10
    assert set(list_stages("px4_new_gnss_topic.ulg")) == {"automatic"}
    # Mission, precision land, VTOL take-off, external, termination, orbit, return, offboard.
    assert [stage == "recovery" for stage in list_stages("px4_modes.tlog")] == [0, 1, 0, 0, 1, 0, 1, 0]
    assert set(list_stages("px4_modes.tlog")) == {"automatic", "recovery"}


@pytest.mark.parametrize(
    ("release", "expected"),
    [(0x010900FF, ["recovery"] * 3), (0x011200FF, ["assisted", "automatic", "assisted"])],
)
def test_px4_mode_numbers_depend_on_the_version(read_log, release, expected):
    messages = [(nav_state, "vehicle_status", 0, [2, nav_state]) for nav_state in (6, 7, 8)]
    events = read_log(encode_ulog({"vehicle_status": ["arming_state", "nav_state"]}, messages, release))
    assert [event.stage for event in events] == expected


@pytest.mark.parametrize(
    ("vehicle_type", "mode", "expected"), [(1, 12, "automatic"), (22, 21, "recovery"), (2, 5, "assisted")]
)
def test_ardupilot_modes_depend_on_the_vehicle(read_log, vehicle_type, mode, expected):
    assert read_log(encode_tlog((0, encode_heartbeat(mode, type=vehicle_type))))[0].stage == expected


def test_other_components_give_neither_mode_nor_telemetry(read_log):
    packets = [
        encode_heartbeat(3),
        encode_packet("sys_status", voltage_battery=16_000, battery_remaining=80),
        encode_heartbeat(0, armed=False, component=191, autopilot=0),
        encode_packet("sys_status", component=191, voltage_battery=5000, battery_remaining=1),
    ]
    (reading,) = read_log(encode_tlog(*((0, packet) for packet in packets)))
    assert (reading.stage, reading.values["battery"]) == ("automatic", 80)


def test_an_rssi_that_is_always_zero_is_not_measured(read_log):
    packets = [(t, packet) for t in range(3) for packet in (encode_heartbeat(), encode_packet("rc_channels"))]
    assert not any("rc_signal" in reading.values for reading in read_log(encode_tlog(*packets)))


def test_a_voltage_spike_in_the_first_sample_does_not_last(read_log):
    volts = [25_000] + [16_000] * 4
    readings = read_log(
        encode_tlog(*((t, encode_packet("sys_status", voltage_battery=v)) for t, v in enumerate(volts)))
    )
    assert [reading.values["voltage"] for reading in readings] == [100] * 5


def test_dataflash_follows_the_imu_in_use_without_a_jump_in_its_counter(read_log):
    messages = []
    for t in range(1, 7):
        primary_core = int(t > 3)
        messages += [(t, "XKF4", {"C": primary_core, "PI": primary_core}), (t, "VIBE", {"VibeZ": 6})]
        messages.append((t, "VIBE", {"IMU": 1, "VibeZ": 60, "Clip": 5000 + 3 * t}))
    readings = read_log(encode_dataflash(messages))
    assert [reading.values["vibration"] for reading in readings] == approx([10] * 3 + [100] * 3, abs=0.01)
    assert [reading.values.get("clipping") for reading in readings] == [None, 0, 0, 0, 3, 3]


def test_plane_errors_failsafe_and_flight(read_log):
    messages = [(1, "MSG", {"Message": b"ArduPlane V4.5.7"}), (1, "MODE", {"ModeNum": 10})]
    messages += [(1, "STAT", {"Armed": 1, "isFlying": 1}), (1.5, "NTUN", {"XT": -50, "AltE": -300, "AsE": 2})]
    messages += [(2, "MODE", {"ModeNum": 11, "Rsn": 3}), (3, "MODE", {"ModeNum": 5, "Rsn": 1})]
    first, second, third = (reading.values for reading in read_log(encode_dataflash(messages)))
    assert [first[name] for name in ("path_error", "altitude_error", "speed_error", "airborne")] == [50, 3, 2, "yes"]
    assert [values["failsafe"] for values in (first, second, third)] == ["no", "yes", "no"]
    assert (third["takeover"], third["failsafe_outcome"]) == ("yes", "handled")


def test_a_short_fault_shows_at_once_and_the_level_does_not_flicker(read_log, model):
    packets = []
    for t in range(40):
        ratio = 1.5 if t in (10, 13, 16) else 0.1
        report = encode_packet("ekf_status_report", flags=831, velocity_variance=ratio, compass_variance=0.1)
        packets += [
            (t, encode_heartbeat(5)),
            (t, report),
            (t, encode_packet("sys_status", voltage_battery=16_000, battery_remaining=80)),
        ]
    beliefs = streamer.Engine(model).step(read_log(encode_tlog(*packets), model))
    assert [belief["beliefs"]["health"]["state"] for belief in beliefs] == ["V"] * 10 + ["II"] * 14 + ["V"] * 16


def test_a_feed_does_not_supply_an_input_of_another_quantity(read_log):
    content = encode_tlog((0, encode_packet("vibration", vibration_z=30)), (0, encode_packet("global_position_int")))
    assert read_log(content)[0].values["vibration"] == approx(50, abs=0.01)
    assert read_log(content, streamer.load_model("uav"))[0].values == {"vertical_rate": 0}


@pytest.mark.parametrize(("firmware", "scale"), [(b"ArduCopter V3.6.12 (cb570c06)", 100), (b"ArduCopter V4.0.7", 1)])
def test_the_unit_of_psc_depends_on_the_version(read_log, firmware, scale):
    errors = {"TPX": 0.3 * scale, "TPY": 0.4 * scale, "TVX": 0.2 * scale}
    messages = [(1, "MSG", {"Message": firmware}), (1, "MODE", {"ModeNum": 3}), (1.5, "PSC", errors)]
    (reading,) = read_log(encode_dataflash(messages))
    assert [reading.values["path_error"], reading.values["speed_error"]] == approx([0.5, 0.2])


@pytest.mark.parametrize(
    "tecs_status",
    [
        {"altitudeSp": 103, "airspeedSp": 17, "airspeed_filtered": 15},
        {"altitude_sp": 103, "airspeed_sp": 17, "airspeed_filtered": 15},
        {"altitude_sp": 200, "altitude_sp_filtered": 103, "true_airspeed_sp": 17, "true_airspeed_filtered": 15},
        {"altitude_sp": 200, "altitude_reference": 103, "true_airspeed_sp": 17, "true_airspeed_filtered": 15},
    ],
)
def test_each_upstream_layout_of_tecs_status_gives_the_same_errors(read_log, tecs_status):
    topics = {
        "vehicle_status": {"arming_state": 2, "nav_state": 3, "vehicle_type": 2},
        "vehicle_global_position": {"alt": 100},
        "position_controller_status": {"xtrack_error": -8},
        "tecs_status": tecs_status,
    }
    messages = [(1 + index / 10, name, 0, list(topics[name].values())) for index, name in enumerate(topics)]
    (reading,) = read_log(encode_ulog(topics, messages))
    assert [reading.values[f"{name}_error"] for name in ("path", "altitude", "speed")] == [8, 3, 2]


def test_errors_are_in_standard_units_without_a_model(read_log):
    packets = [encode_heartbeat(10, type=1), encode_packet("nav_controller_output", aspd_error=150)]
    packets.append(encode_packet("attitude", roll=0.1))
    (reading,) = read_log(encode_tlog(*((0, packet) for packet in packets)))
    assert [reading.values["speed_error"], reading.values["attitude_error"]] == approx([1.5, 5.73], abs=0.01)
