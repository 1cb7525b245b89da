import gzip
import io
import math
import struct
import sys

import numpy as np
import pytest
from pymavlink import DFReader, mavutil
from pytest import approx
from pyulog import ULog

import streamer
from streamer.errors import InputError
from streamer.model.model import resolve_model_path
from streamer.readers.feeds import binary_framing
from streamer.readers.feeds.ulog_format import UlogDecoder
from streamer.readers.file_reader import EXTRA_PREFIX, Reader
from streamer.readers.input_file import InputFile
from streamer.readers.mapping.flight_rules import create_flight_rules
from streamer.readers.mapping.source import InputSchema
from support.flight_log_samples import (
    encode_dataflash,
    encode_heartbeat,
    encode_packet,
    encode_tlog,
    encode_ulog,
    read_events,
)

FLYING = {"lat": -35.3621475, "lon": 149.1657107, "altitude": 598.47, "speed": 6.5, "course": 90, "vertical_rate": 1.5}
FIX = {"gps_fix": "3D", "satellites": 12, "hdop": 0.9}


def select_telemetry(reading):
    """Return the values that come from one message, and not from the flight's history."""
    return {
        name: value for name, value in reading.values.items() if name not in {*create_flight_rules(), "fence_breach"}
    }


@pytest.fixture
def read_log(tmp_path):
    def read_content(content):
        (path := tmp_path / "flight").write_bytes(content)
        return read_events(path)

    return read_content


@pytest.mark.parametrize("version", [1, 2])
def test_mavlink_units(read_log, version):
    (reading,), errors = read_log(
        encode_tlog(
            (0, encode_heartbeat(mode=3, version=version)),
            (0, encode_packet("global_position_int", 1, version, lat=-353621475, lon=1491657107, alt=598470, vz=-150)),
            (0, encode_packet("gps_raw_int", 1, version, fix_type=4, eph=90, vel=650, cog=9000, satellites_visible=12)),
            (0, encode_packet("sys_status", 1, version, voltage_battery=12000, battery_remaining=55)),
            (0, encode_packet("radio_status", 51, version, rssi=150, remrssi=120)),
            (0, encode_heartbeat(system=255, type=6, autopilot=8, armed=False, version=version)),
        )
    )
    assert (reading.track, reading.t, reading.stage, errors) == ("flight-1", 1.7e9, "automatic", [])
    assert select_telemetry(reading) == approx(FLYING | FIX | {"battery": 55, "voltage": 100, "radio_signal": 120})


def test_mavlink_codes_for_unknown_are_missing(read_log):
    (reading,), _ = read_log(
        encode_tlog(
            (0, encode_heartbeat()),
            (0, encode_packet("global_position_int")),
            (0, encode_packet("gps_raw_int", fix_type=3, eph=65535, vel=65535, cog=65535, satellites_visible=255)),
            (0, encode_packet("sys_status", voltage_battery=65535, battery_remaining=-1)),
            (0, encode_packet("sys_status", voltage_battery=0, battery_remaining=0)),
            (0, encode_packet("radio_status", rssi=255, remrssi=255)),
            (0, encode_packet("rc_channels", rssi=255)),
            (0, encode_packet("estimator_status", flags=8, vel_ratio=math.nan)),
        )
    )
    assert select_telemetry(reading) == {"gps_fix": "3D", "vertical_rate": 0, "position_estimate": "relative"}


def test_a_mode_is_a_stage_only_while_armed_and_each_vehicle_is_a_track(read_log):
    heartbeats = [
        encode_heartbeat(3, armed=False),
        encode_heartbeat(0),
        encode_heartbeat(5),
        encode_heartbeat(6),
        encode_heartbeat(5, type=1, system=2),
    ]
    heartbeats += [encode_heartbeat(4 << 16 | 3 << 24, autopilot=12, system=3)]
    events, _ = read_log(encode_tlog(*enumerate(heartbeats)))
    assert [(event.track[-1], event.stage) for event in events] == [
        *(("1", stage) for stage in ("disarmed", "manual", "assisted", "recovery")),
        ("2", "manual"),
        ("3", "automatic"),
    ]


def test_a_peak_lasts_for_its_window_and_a_counter_becomes_a_rate(read_log):
    levels = [(0.1, 6, 0), (0.4, 90, 2), (0.9, 6, 3), (1.9, 6, 10), (9.9, 6, 0)]
    readings, _ = read_log(
        encode_tlog(*((t, encode_packet("vibration", vibration_y=y, clipping_0=count)) for t, y, count in levels))
    )
    assert [round(reading.values["vibration"]) for reading in readings] == [150, 150, 10]
    assert [reading.values.get("clipping") for reading in readings] == [None, approx(7), None]


def generate_ardupilot_flight(seconds=5):
    messages = [(9, "MODE", {"Mode": 5, "ModeNum": 5}), (9, "MSG", {"Message": b"ArduPlane V4.5.7 (2a3dc4b7)"})]
    messages += [(9, "PARM", {"Name": b"LOG_DISARMED"})]
    for t in range(10, 10 + seconds):
        position = {"Lat": -353621475, "Lng": 1491657107, "Alt": 59847, "Spd": 6.5, "GCrs": 90, "VZ": -1.5}
        messages += [
            (t, "GPS", {"I": 1, "U": 1, "Status": 3, "NSats": 12, "HDop": 90} | position),
            (t, "GPS", {"I": 0, "Status": 1}),
            (t, "XKF4", {"C": 1, "PI": 1, "SV": 12, "SP": 120, "SH": 3, "SM": 40, "SS": 831}),
            (t, "XKF4", {"C": 0, "PI": 1, "SV": 900}),
            (t, "BAT", {"Volt": 12.0, "CurrTot": 100, "RemPct": 80}),
            (t, "BAT", {"Inst": 1, "Volt": 5.0, "CurrTot": 1, "RemPct": 1}),
            (t, "VIBE", {"VibeZ": 30, "Clip": 2 * t}),
            (t, "RSSI", {"RXRSSI": 0.75}),
            (t, "IMU", {}),
        ]
    return [*messages, (t + 1, "MODE", {"Mode": 11, "ModeNum": 11}), (t + 2, "EV", {"Id": 11})]


def test_dataflash_gives_the_sensors_in_use_as_pymavlinks_reader_sees_them(read_log, tmp_path):
    events, errors = read_log(encode_dataflash(generate_ardupilot_flight()))
    assert [event.stage for event in events[-4:]] == ["manual", "manual", "recovery", "disarmed"] and not errors
    ratios = {
        "velocity_innovation": 0.12,
        "position_innovation": 1.2,
        "height_innovation": 0.03,
        "heading_innovation": 0.4,
    }
    others = {
        "position_estimate": "absolute",
        "battery": 80,
        "voltage": 100,
        "vibration": 50,
        "clipping": 2,
        "rc_signal": 75,
    }
    assert (events[-3].t, select_telemetry(events[-3])) == (14, approx(FLYING | FIX | ratios | others, abs=1e-3))
    with DFReader.DFReader_binary(str(tmp_path / "flight")) as reference:
        fix = reference.recv_match(type="GPS")
        assert [fix.Lat, fix.Alt, fix.HDop] == [events[-3].values[name] for name in ("lat", "altitude", "hdop")]
        assert reference.flightmode_list()[-1][0] == "RTL"


TOPICS = {
    "estimator_selector_status": ["primary_instance"],
    "estimator_status": ["vel_test_ratio", "pos_test_ratio"],
    "vehicle_gps_position": ["fix_type", "lat", "lon", "alt", "cog_rad"],
    "vehicle_imu_status": ["accel_vibration_metric"],
    "input_rc": ["rssi", "link_quality", "rc_lost", "timestamp_last_signal"],
}


def generate_px4_flight(seconds=5):
    for t in range(1, 1 + seconds):
        yield t, "estimator_selector_status", 0, [t > 2]
        yield t + 0.1, "estimator_status", 0, [0.25, math.nan]
        yield t + 0.1, "estimator_status", 1, [0.5, math.inf]
        yield t + 0.2, "vehicle_gps_position", 0, [3, 4.7e8, 8e7, 500_000, -math.pi / 2]
        yield t + 0.3, "vehicle_imu_status", 0, [4.905]
        yield t + 0.4, "input_rc", 0, [255, -1, t == 4, 1]


def test_ulog_follows_the_estimator_in_use(read_log):
    readings, errors = read_log(encode_ulog(TOPICS, generate_px4_flight()))
    assert [reading.values["velocity_innovation"] for reading in readings] == [0.25, 0.25, 0.5, 0.5, 0.5] and not errors
    assert [reading.values.get("rc_signal") for reading in readings] == [None, None, None, 0, 0]
    expected = {"lat": 47, "lon": 8, "altitude": 500, "course": 270, "gps_fix": "3D", "vibration": 50}
    assert readings[0].values == approx(expected | {"velocity_innovation": 0.25}, abs=1e-2)


def test_an_old_px4s_vibration_metric_is_not_read_on_the_new_scale(read_log):
    readings, _ = read_log(encode_ulog(TOPICS, generate_px4_flight(), release=0x010C03FF))
    assert "vibration" not in readings[0].values


LOGS = {
    "tlog": encode_tlog(*((t / 2, encode_packet("vibration", vibration_x=t)) for t in range(400))),
    "dataflash": encode_dataflash(generate_ardupilot_flight(200)),
    "ulog": encode_ulog(TOPICS, generate_px4_flight(200)),
}


def list_values(readings):
    return [(reading.t, getattr(reading, "values", None)) for reading in readings]


@pytest.mark.parametrize("kind", LOGS)
def test_a_log_is_the_same_in_any_blocks_gzipped_and_up_to_a_cut(read_log, kind, monkeypatch):
    content = LOGS[kind]
    full_result = list_values(read_log(content)[0])
    monkeypatch.setattr(binary_framing, "_BLOCK", 1001)
    assert read_log(gzip.compress(content))[1] == [] and list_values(read_log(gzip.compress(content))[0]) == full_result
    readings, (error,) = read_log(content[: len(content) // 2 + 1])
    assert len(readings) > 90 and list_values(readings)[:-1] == full_result[: len(readings) - 1]
    assert "cut short" in error


@pytest.mark.parametrize("kind", LOGS)
def test_a_log_goes_on_after_damage(read_log, kind):
    content, middle = LOGS[kind], len(LOGS[kind]) // 2
    readings, errors = read_log(content[:middle] + b"\xff" * 300 + content[middle + 100 :])
    assert list_values(readings)[-90:] == list_values(read_log(content)[0])[-90:]
    assert "damaged" in errors[0]


@pytest.mark.parametrize("kind", ["tlog", "dataflash"])
def test_without_the_extra_the_message_gives_the_install_command(read_log, kind, monkeypatch):
    monkeypatch.setitem(sys.modules, "pymavlink", None)
    monkeypatch.setitem(sys.modules, "pymavlink.dialects.v20", None)
    with pytest.raises(InputError, match=r'pip install "\.\[logs\]"'):
        read_log(LOGS[kind])


def load_model_without_window(tmp_path, feed, name, rule):
    (path := tmp_path / "model.yaml").write_text(
        resolve_model_path("flight-log").read_text() + f"sources: [{{feed: {feed}, values: {{{name}: {rule}}}}}]"
    )
    return streamer.load_model(path)


def test_a_real_tlog_has_the_peaks_that_pymavlink_finds(data, tmp_path):
    paths = ", ".join(f"VIBRATION.vibration_{axis}" for axis in "xyz")
    model = load_model_without_window(tmp_path, "mavlink", "vibration", f"{{from: [{paths}], keep: highest}}")
    path, peaks = data / "uav" / "ardupilot_flight.tlog", {}
    reference = mavutil.mavlink_connection(str(path))
    while message := reference.recv_match(type="VIBRATION"):
        levels = message.vibration_x, message.vibration_y, message.vibration_z
        peaks[int(message._timestamp)] = max(*levels, peaks.get(int(message._timestamp), 0))
    reference.close()
    actual = {}
    for reading in read_events(path, model)[0]:
        if level := getattr(reading, "values", {}).get("vibration"):
            actual[int(reading.t)] = max(level, actual.get(int(reading.t), 0))
    assert actual == approx({second: peak for second, peak in peaks.items() if peak}, rel=1e-5)


def test_a_real_ulog_has_the_peaks_that_pyulog_finds(data, tmp_path):
    rule = "{from: estimator_status.pos_test_ratio, keep: highest}"
    model = load_model_without_window(tmp_path, "ulog", "position_innovation", rule)
    path = data / "uav" / "px4_ekf_failure.ulg"
    reference = ULog(str(path)).get_dataset("estimator_status").data
    actual = {int(reading.t): reading.values.get("position_innovation") for reading in read_events(path, model)[0]}
    for second in range(110, 125):
        assert actual[second] == reference["pos_test_ratio"][reference["timestamp"] // 1e6 == second].max()


def test_dataflash_that_never_tells_of_arming_began_armed(read_log):
    events, _ = read_log(encode_dataflash([(1, "MODE", {"Mode": 3, "ModeNum": 3}), (2, "VIBE", {"VibeZ": 70})]))
    assert events[-1].stage == "automatic"


@pytest.mark.parametrize("name", ["px4_short_mission.ulg.gz", "px4_ekf_failure.ulg"])
def test_every_field_of_a_real_ulog_equals_pyulogs(data, name, monkeypatch):
    monkeypatch.setattr(binary_framing, "_BLOCK", 300_000)
    with InputFile(data / "uav" / name) as file:
        topics = ULog(io.BytesIO(file.stream.read())).data_list
    with InputFile(data / "uav" / name) as file:
        blocks = list(UlogDecoder(file, {topic.name: set(topic.data) for topic in topics}).read_blocks())
    for topic in topics:
        parts = [columns for block in blocks if (columns := block.get(topic.name, {}).get(topic.multi_id))]
        for field, expected in topic.data.items():
            np.testing.assert_array_equal(np.concatenate([columns[field] for columns in parts]), expected)


@pytest.mark.parametrize("declaration", ["nothing", "loop", "float[99999999999]", "float[-1]", "float[60000]"])
def test_an_invalid_ulog_format_is_named(read_log, declaration):
    content = encode_ulog({"loop": ["inner"], "input_rc": ["rssi"]}, [(1, "input_rc", 0, [50])])
    for name, field in (("input_rc", "rssi"), ("loop", "inner")):
        old, new = (f"{name}:uint64_t timestamp;{kind} {field};".encode() for kind in ("float", declaration))
        content = content.replace(struct.pack("<H", len(old)) + b"F" + old, struct.pack("<H", len(new)) + b"F" + new)
    with pytest.raises(InputError, match="its definitions cannot be read"):
        read_log(content)


@pytest.mark.parametrize(("start_seconds", "expected"), [(100, [100, 101, 102]), (1.7e9, [5, 100, 101, 102])])
def test_a_ulog_starts_at_its_headers_time_if_that_is_on_its_clock(read_log, start_seconds, expected):
    content = encode_ulog(TOPICS, [(t, "vehicle_imu_status", 0, [1]) for t in (5, 100, 101, 102)])
    readings, _ = read_log(content[:8] + struct.pack("<Q", int(start_seconds * 1e6)) + content[16:])
    assert [reading.t for reading in readings] == expected


def test_a_path_of_a_log_can_be_the_label(tmp_path):
    (path := tmp_path / "flight").write_bytes(LOGS["dataflash"])
    with InputFile(path) as file:
        frame = next(iter(Reader(file, InputSchema(), extra_columns=["mode"]))).event
    assert frame.values[EXTRA_PREFIX + "mode"][-4:] == ["FBWA", "FBWA", "RTL", "RTL"]
