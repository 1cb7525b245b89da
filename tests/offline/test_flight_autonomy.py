"""The autonomy level of flight-log, on scripted flights in every format and on real logs."""

import json
from itertools import groupby, pairwise

import numpy as np
import pytest
from pytest import approx

import streamer
from streamer.readers.feeds.stream_decoders import MavlinkLink
from streamer.readers.input_file import raise_input_error
from streamer.readers.mapping.source import InputSchema
from streamer.shipped import CONFIGS
from support.flight_log_samples import encode_packet, encode_tlog, read_events
from support.simulated_flights import (
    ENCODERS,
    START_SECONDS,
    Flight,
    create_crashes,
    create_sound_flights,
    generate_mission,
    list_packets,
)

LEVELS = ["I", "II", "III", "IV", "V"]
SOUND_FLIGHTS, CRASHES = create_sound_flights(), create_crashes()


@pytest.fixture(scope="module")
def model():
    return streamer.load_model("flight-log")


@pytest.fixture
def read_log(tmp_path, model):
    def read_content(content):
        (path := tmp_path / "flight").write_bytes(content)
        readings, errors = read_events(path, model)
        assert not errors
        return readings

    return read_content


def list_results(model, readings, output="autonomy"):
    return [belief["beliefs"][output] for belief in streamer.Engine(model).step(readings)]


def compute_score(model, readings, stage=None):
    pairs = zip(readings, list_results(model, readings), strict=True)
    results = [result for row, result in pairs if row.values["airborne"] == "yes" and stage in (None, row.stage)]
    return np.mean([[result["probability"][level] for level in LEVELS] for result in results] @ np.linspace(0, 100, 5))


def list_states(readings, name):
    return [state for state, _ in groupby(reading.values.get(name) for reading in readings)]


def find_crash_time(readings):
    return next((reading.t for reading in readings if getattr(reading, "values", {}).get("crashed") == "yes"), None)


@pytest.mark.parametrize("log_format", ENCODERS)
def test_a_mission_has_its_events_and_levels(read_log, model, log_format):
    readings = read_log(ENCODERS[log_format](generate_mission(takeover_count=2)))
    assert list_states(readings, "airborne") == ["no", "yes", "no"]
    assert list_states(readings, "takeover") == ["no", "yes", "no", "yes", "no"]
    assert list_states(readings, "takeovers") == [None, 0, 1, 2, None]
    levels = {(row.stage, result["state"]) for row, result in zip(readings, list_results(model, readings), strict=True)}
    assert {level for stage, level in levels if stage in ("assisted", "disarmed")} == {"II", None}
    assert {("automatic", "V"), ("automatic", "IV")} <= levels


def test_all_formats_measure_the_same_errors(read_log):
    flight = Flight().take_off(10, "mission").add_phase(3, path_error=-4, altitude_error=-2, roll=20, roll_error=6)
    for encode in ENCODERS.values():
        values = read_log(encode(flight))[-2].values
        assert [values[f"{name}_error"] for name in ("path", "altitude", "attitude")] == approx([4, 2, 6], abs=0.01)


@pytest.mark.parametrize(
    "log_format", ["ulog", *(pytest.param(name, marks=pytest.mark.slow) for name in ("dataflash", "tlog"))]
)
def test_larger_errors_and_more_takeovers_lower_the_score(read_log, model, log_format):
    for settings in ([(scale, 1) for scale in (1, 4, 10, 30)], [(8, count) for count in (0, 1, 3, 5)]):
        scores = [compute_score(model, read_log(ENCODERS[log_format](generate_mission(*pair)))) for pair in settings]
        assert all(first > second for first, second in pairwise(scores))


@pytest.mark.parametrize("stage", ["manual", "assisted", "automatic", "recovery"])
def test_a_worse_indicator_never_raises_the_level(model, stage):
    rng = np.random.default_rng(0)
    states = {name: node.states for name, node in model.network.inputs.items()}
    indices = {name: rng.integers(len(names), size=100) * (rng.random(100) < 0.4) for name, names in states.items()}

    def compute_ranks(indices):
        evidence = {name: np.array(states[name])[column] for name, column in indices.items()}
        return model.infer(evidence, stage)["autonomy"].probability @ np.arange(5)

    ranks = compute_ranks(indices)
    assert ranks[indices["flight_control"] > 0].max() <= 1 + 1e-9 and ranks[indices["crashed"] > 0].max() < 1e-9
    for name, column in indices.items():
        assert (compute_ranks(indices | {name: np.minimum(column + 1, len(states[name]) - 1)}) <= ranks + 1e-9).all()


@pytest.mark.parametrize(
    ("log_format", "omitted_types", "expected"),
    [
        (
            "ulog",
            ["vehicle_land_detected", "vehicle_local_position_setpoint", "vehicle_attitude", "estimator_status"],
            "III",
        ),
        ("ulog", ["vehicle_land_detected", "vehicle_local_position", "vehicle_gps_position"], "IV"),
        ("dataflash", ["EV", "PSCN", "PSCE", "ATT", "BARO", "XKF4"], "V"),
        ("dataflash", ["GPS", "XKF4"], "IV"),
        ("tlog", ["nav_controller_output", "global_position_int", "rc_channels"], "III"),
    ],
)
def test_a_sparse_log_has_no_higher_level_than_it_measures(read_log, model, log_format, omitted_types, expected):
    full, partial = (read_log(ENCODERS[log_format](generate_mission(), types)) for types in ((), omitted_types))
    assert list_states(partial, "airborne") == ["no", "yes", "no"]
    full_result, partial_result = (list_results(model, readings)[60] for readings in (full, partial))
    assert (partial_result["state"], full_result["state"]) == (expected, "V")
    assert partial_result["coverage"] < full_result["coverage"]


def test_errors_of_zero_count_as_measured(read_log, model):
    for encode in ENCODERS.values():
        assert list_results(model, read_log(encode(generate_mission(error_scale=0))))[60]["state"] == "V"


def test_setpoints_that_stop_lower_the_level_after_a_timeout(read_log, model):
    flight = generate_mission()
    packets = [entry for entry in list_packets(flight) if entry[0] < 140]
    packets += [entry for entry in list_packets(flight, ["nav_controller_output"]) if entry[0] >= 140]
    levels = [result["state"] for result in list_results(model, read_log(encode_tlog(*packets)))]
    assert (levels[35], levels[45], levels[55]) == ("V", "V", "III")


@pytest.mark.parametrize("name", SOUND_FLIGHTS)
def test_a_sound_flight_has_no_crash(read_log, name):
    assert [find_crash_time(read_log(encode(SOUND_FLIGHTS[name]))) for encode in ENCODERS.values()] == [None] * 3


@pytest.mark.parametrize("name", CRASHES)
def test_a_crash_is_dated_to_its_start_and_caps_both_levels(read_log, model, name):
    flight, seconds = CRASHES[name]
    for encode in ENCODERS.values():
        readings = read_log(encode(flight))
        assert find_crash_time(readings) % 1e6 - START_SECONDS == approx(seconds, abs=1)
        assert list_states(readings, "crashed") == ["no", "yes"]
        index = [reading.values["crashed"] for reading in readings].index("yes")
        assert {result["state"] for result in list_results(model, readings, "health")[index:]} == {"I"}
        assert {result["state"] for result in list_results(model, readings)[index:]} - {None} == {"I"}


def test_arming_or_a_reboot_clears_a_crash(read_log):
    flight = Flight().take_off().add_phase(2, sink_rate=10).stop()
    packets = list_packets(flight)
    after_reboot = [(t + flight.elapsed_seconds + 5, packet) for t, packet in list_packets(Flight())]
    for log in (packets + after_reboot, list_packets(flight.take_off())):
        assert list_states(read_log(encode_tlog(*log)), "crashed") == ["no", "yes", "no"]


def test_a_crash_that_ends_the_telemetry_is_found_while_the_radio_goes_on(read_log):
    flight, seconds = CRASHES["log ends at the impact"]
    radio = [(flight.states[-1].t + t, encode_packet("radio_status", 51, rssi=90)) for t in range(1, 20)]
    assert find_crash_time(read_log(encode_tlog(*list_packets(flight), *radio))) % 1e6 == approx(100 + seconds, abs=1)


@pytest.mark.parametrize(
    ("text", "is_crash"), [(b"Crash: Disarming: AngErr=40>30", True), (b"Hard landing detected", False)]
)
def test_the_autopilots_crash_report_counts(read_log, text, is_crash):
    flight = Flight().take_off()
    report = (flight.states[-1].t, encode_packet("statustext", text=text))
    assert (find_crash_time(read_log(encode_tlog(*list_packets(flight), report))) is not None) == is_crash


@pytest.mark.parametrize("log_format", ENCODERS)
def test_the_outcome_of_a_failsafe_lasts_for_the_flight(read_log, log_format):
    flight = Flight().take_off(10, "mission").add_phase(3, failsafe=True, mode="return").add_phase(3, mode="position")
    readings = read_log(ENCODERS[log_format](flight.add_phase(3, failsafe=False).land()))
    assert list_states(readings, "failsafe") == ["no", "yes", "no"]
    assert list_states(readings, "failsafe_outcome") == ["none", "handled", "piloted"]


def test_waypoints_and_commands(read_log):
    packets = list_packets(Flight().take_off(10, "mission").add_phase(3, mode="return"))
    packets += [(106, encode_packet("mission_current", seq=3, total=10))]
    packets += [(107, encode_packet("command_ack", command=command)) for command in (192, 178, 511)]
    readings = read_log(encode_tlog(*sorted(packets, key=lambda entry: entry[0])))
    assert list_states(readings, "waypoints_reached") == [None, 100, 40]
    assert list_states(readings, "operator_commands") == [None, 0, 2]


def test_a_live_link_gives_the_readings_of_its_log_without_delay(read_log, model):
    packets = list_packets(CRASHES["tumbles and lies inverted"][0])
    link, live = MavlinkLink(InputSchema.from_model(model), raise_input_error), []
    for second, entries in groupby(packets, lambda entry: int(entry[0])):
        for t, packet in entries:
            link.feed(packet, t)
        live += link.pop_events(second + 1)
        assert int(live[-1].t) == second
    offline = read_log(encode_tlog(*packets))
    assert [reading.values for reading in live[:20]] == [approx(reading.values) for reading in offline[:20]]
    assert 0 < find_crash_time(live) - find_crash_time(offline) % 1e6 <= 5


@pytest.mark.slow
def test_the_weights_are_those_of_the_judgement_tables(cli, model):
    for name, node in model.spec.bayesian.items():
        if node.weights:
            path = CONFIGS / "judgements" / f"flight-log-{name}.csv"
            result = json.loads(cli("weights", "--judgements", path, "--json").stdout)
            assert node.weights == approx(result["weights"], abs=6e-4) and result["consistency_ratio"] < 0.1


def test_a_real_mission_and_return_outrank_the_piloted_stages(data, model):
    readings, _ = read_events(data / "uav" / "px4_mission.ulg.gz", model)
    scores = {stage: compute_score(model, readings, stage) for stage in model.stages[1:]}
    assert min(scores["automatic"], scores["recovery"]) > 62.5 and 25 >= scores["assisted"] > scores["manual"]
    assert find_crash_time(readings) is None


def test_a_real_crash_is_found_within_two_seconds(data, model):
    assert find_crash_time(read_events(data / "uav" / "ardupilot_crash.bin.gz", model)[0]) == approx(239, abs=2)


@pytest.mark.parametrize("name", ["ardupilot_flight.tlog", "px4_short_mission.ulg.gz", "px4_battery_brownout.ulg"])
def test_a_real_sound_flight_has_no_crash_and_a_steady_level(data, model, name):
    readings, _ = read_events(data / "uav" / name, model)
    assert find_crash_time(readings) is None
    assert len(list(groupby(result["state"] for result in list_results(model, readings, "health")))) < 45
