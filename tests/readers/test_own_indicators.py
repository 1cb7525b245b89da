"""The arithmetic and the aggregates of mappings, against NumPy and pymavlink."""

import gzip
import json
import re
from pathlib import Path

import numpy as np
import pytest
from pymavlink import DFReader
from pytest import approx

import streamer
from streamer.errors import InputError
from streamer.readers.file_reader import Reader
from streamer.readers.input_file import InputFile
from streamer.readers.mapping.source import InputSchema
from support.flight_log_samples import encode_heartbeat, encode_packet, encode_tlog, read_events
from support.simulated_flights import ENCODERS, generate_mission

OWN_MODEL = Path(__file__).parent / "telemetry_inputs" / "own_indicators.yaml"


@pytest.fixture
def create_model(tmp_path):
    def write_model(rule, unit="", **source):
        spec = {
            "format": 1,
            "name": "own",
            "outputs": ["value"],
            "inputs": {"value": {"unit": unit, "states": ["good", "poor"], "grades": {"cuts": [1], "en": 0.1}}},
            "sources": [{"values": {"value": rule}} | source],
        }
        (path := tmp_path / "model.yaml").write_text(json.dumps(spec))
        return streamer.load_model(path)

    return write_model


@pytest.fixture
def map_messages(tmp_path, create_model):
    def read_values(messages, rule, unit="", every=1):
        (path := tmp_path / "messages.jsonl").write_text("\n".join(map(json.dumps, messages)))
        events, errors = read_events(path, create_model(rule, unit, every=every))
        assert not errors
        return [event.values["value"] for event in events]

    return read_values


@pytest.mark.parametrize(
    ("rule", "compute_expected"),
    [
        ({"from": "a", "abs": True, "keep": "highest"}, lambda a, b: abs(a).max(axis=1)),
        ({"from": "a", "minus": "b", "keep": "rms"}, lambda a, b: np.sqrt(np.square(a - b).mean(axis=1))),
        ({"from": "a", "minus": {"from": "b", "scale": 2}, "keep": "mean"}, lambda a, b: (a - 2 * b).mean(axis=1)),
        ({"from": ["a", "b"], "combine": "norm", "keep": "lowest"}, lambda a, b: np.hypot(a, b).min(axis=1)),
        ({"from": ["a", "b"], "combine": "sum", "keep": "sum"}, lambda a, b: (a + b).sum(axis=1)),
        ({"from": "a", "minus": "b", "wrap": 360}, lambda a, b: ((a - b + 180) % 360 - 180)[:, -1]),
        ({"from": "a", "derive": "slope"}, lambda a, b: np.diff(a[:, -1])),
        (
            {"from": "a", "keep": "highest", "window": 3},
            lambda a, b: [a[max(row - 2, 0) : row + 1].max() for row in range(len(a))],
        ),
    ],
)
def test_arithmetic_equals_numpy(map_messages, rule, compute_expected):
    a, b = np.random.default_rng(0).uniform(-180, 180, (2, 140, 8))  # more messages than one batch
    messages = [{"t": index / 8, "a": x, "b": y} for index, (x, y) in enumerate(zip(a.flat, b.flat, strict=True))]
    assert map_messages(messages, rule) == approx(list(compute_expected(a, b)))


def test_a_difference_reads_the_latest_message_and_converts_both_units(map_messages):
    messages = [{"t": 0, "target": 1}, {"t": 0.5, "actual": 950}, {"t": 1.5, "actual": 900}, {"t": 9, "actual": 0}]
    rule = {"from": "actual", "unit": "m", "minus": {"from": "target", "unit": "km"}, "within": 2}
    assert map_messages(messages, rule, "cm") == approx([-5000, -10_000])


def test_changes_are_counted_over_the_window(map_messages):
    modes = [(0, "A"), (0.2, "B"), (0.4, "B"), (0.6, "A"), (1.5, "C"), (2.5, "C"), (3.5, "C")]
    messages = [{"t": t, "state": mode} for t, mode in modes]
    assert map_messages(messages, {"from": "state", "derive": "changes"}) == [2, 1, 0, 0]
    assert map_messages(messages, {"from": "state", "derive": "changes", "window": 2}) == [2, 3, 1, 0]


@pytest.mark.parametrize(
    ("rule", "source", "message"),
    [
        ({"from": ["a", "b"], "minus": "c"}, {}, "give one for each"),
        ({"from": "a", "window": 5}, {"every": 1}, "`window` needs `keep`"),
        ({"from": "a", "hold": True}, {}, "`hold` needs the source's `every`"),
        ({"from": "a", "minus": {"from": "b", "unit": "s"}}, {}, "different quantities"),
        ("flight.automatic_time", {"feed": "ulog"}, "different quantities"),
        ("flight.height", {}, "needs the feed"),
        ({"from": "flight.height", "abs": True}, {"feed": "ulog"}, "give it alone"),
    ],
)
def test_an_invalid_rule_is_rejected(create_model, rule, source, message):
    with pytest.raises(InputError, match=message):
        read_events(OWN_MODEL, create_model(rule, "m", **source))


def test_a_condition_on_the_mode_holds_for_other_messages(tmp_path, create_model):
    packets = [(t + 0.5, encode_packet("nav_controller_output", xtrack_error=-50)) for t in range(4)]
    (path := tmp_path / "flight").write_bytes(
        encode_tlog(*sorted([(0, encode_heartbeat(0)), (2, encode_heartbeat(3)), *packets]))
    )
    rule = {"from": "NAV_CONTROLLER_OUTPUT.xtrack_error", "abs": True, "when": {"mode": "AUTO"}}
    events, _ = read_events(path, create_model(rule, feed="mavlink"))
    assert [(event.t % 10, event.values) for event in events] == [(2.5, {"value": 50}), (3.5, {"value": 50})]


def test_a_flight_output_is_converted_to_the_inputs_unit(tmp_path, create_model):
    (path := tmp_path / "flight").write_bytes(ENCODERS["ulog"](generate_mission()))
    events, _ = read_events(path, create_model("flight.height", "ft", feed="ulog"))
    assert max(event.values["value"] for event in events) == approx(10 / 0.3048)


def test_a_mode_holds_until_it_changes(data):
    events, errors = read_events(data / "uav" / "ardupilot_crash.bin.gz", streamer.load_model(OWN_MODEL))
    assert not errors and len(events) > 240
    assert all(event.values["pilot"] == ("steering" if event.t < 217.209 else "flying") for event in events)


def test_a_log_gives_a_reading_each_second_if_only_its_mode_is_mapped(tmp_path, create_model):
    (path := tmp_path / "flight").write_bytes(ENCODERS["dataflash"](generate_mission()))
    events, _ = read_events(path, create_model({"from": "mode", "map": {"AUTO": 1, "any": 0}}, feed="dataflash"))
    assert {int(event.t) for event in events if event.values["value"]} == set(range(102, 211))


def test_the_flight_indicators_in_the_manual(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "mappings.md").read_text()
    (model_path := tmp_path / "model.yaml").write_text(
        "format: 1\nname: own\noutputs: [pilot]\ninputs:\n  pilot: {states: [none, flying]}\n"
        "  roll_error: {unit: deg}\n  cross_track: {unit: m}\n  mode_changes: {}\n  interventions: {}\n"
        + re.findall(r"```yaml\n(.*?)```", manual, re.S)[-1]
    )
    (path := tmp_path / "flight").write_bytes(ENCODERS["dataflash"](generate_mission(0, takeover_count=1)))
    events, (error,) = read_events(path, streamer.load_model(model_path))
    maxima = {name: max(event.values[name] for event in events[5:-5]) for name in ("roll_error", "interventions")}
    assert maxima == {"roll_error": 0, "interventions": 1} and "'NTUN.XT'" in error
    assert {event.values["pilot"] for event in events} == {"none", "flying"}
    assert max(event.values["mode_changes"] for event in events) == 3


def test_a_real_tracking_error_equals_pymavlinks(data, tmp_path, create_model):
    (path := tmp_path / "flight.bin").write_bytes(
        gzip.decompress((data / "uav" / "ardupilot_crash.bin.gz").read_bytes())
    )
    errors_by_second = {}
    with DFReader.DFReader_binary(str(path)) as reference:
        while message := reference.recv_match(type="ATT"):
            errors_by_second.setdefault(message.TimeMS // 1000, []).append(message.DesRoll - message.Roll)
    events, _ = read_events(
        path, create_model({"from": "ATT.DesRoll", "minus": "ATT.Roll", "keep": "rms"}, feed="dataflash")
    )
    expected = {second: np.sqrt(np.square(errors).mean()) for second, errors in errors_by_second.items()}
    assert {int(event.t): event.values["value"] for event in events} == approx(expected)


@pytest.mark.parametrize(
    ("log_format", "feed", "path", "nearest"),
    [
        ("dataflash", "dataflash", "ATT.Rol", "ATT.Roll"),
        ("dataflash", "dataflash", "ATTT.Roll", "ATT.Roll"),
        ("tlog", "mavlink", "attitude.roll", "ATTITUDE.roll"),
        ("ulog", "ulog", "vehicle_local_position.zz", "vehicle_local_position.z"),
    ],
)
def test_a_path_that_matches_nothing_in_a_log_is_reported(tmp_path, create_model, log_format, feed, path, nearest):
    (log_path := tmp_path / "flight").write_bytes(ENCODERS[log_format](generate_mission()))
    _, (error,) = read_events(log_path, create_model({"from": nearest, "minus": path}, feed=feed))
    assert f"the path {path!r}" in error and f"the nearest names are {nearest!r}" in error


def test_a_path_that_matches_nothing_in_json_is_named(tmp_path, create_model):
    (path := tmp_path / "messages.jsonl").write_text('{"t": 1, "gps": {"speed": 3, "course": 4}}')
    notes, model = [], create_model(["gps.sped", "gps.course"])
    with InputFile(path) as file:
        list(Reader(file, InputSchema.from_model(model), log_info=notes.append))
    assert "'gps.sped'" in notes[-1] and "'gps.speed'" in notes[-1]


def test_a_condition_reads_a_tables_numbers_in_the_tables_format(tmp_path):
    rows = "".join(f'{t},"12,500.0",70\n' for t in range(3))
    (path := tmp_path / "log.csv").write_text("time,SYS_STATUS.voltage_battery,SYS_STATUS.battery_remaining\n" + rows)
    assert [event.values["battery"] for event in read_events(path)[0]] == [70] * 3
