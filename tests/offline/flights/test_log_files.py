"""`streamer evaluate` on flight logs as they are found in directories."""

import os

import pytest

from streamer import load_model
from streamer.cli.views.flights import _describe_flight
from streamer.offline.flights.log_evaluation import LogOptions, evaluate_log
from streamer.offline.flights.log_paths import expand_paths
from support.simulated_flights import ENCODERS, Flight, create_crashes, encode_px4_log

MODEL = load_model("flight-log")
MISSION = Flight().take_off(10, "mission").add_phase(10).land()


def evaluate_content(path, content):
    path.write_bytes(content)
    return evaluate_log(path, MODEL, LogOptions())


@pytest.mark.parametrize("log_format", ENCODERS)
@pytest.mark.parametrize(
    "name", [os.fsdecode(b"Fl\xfcge"), "no\xa0break\n", "x" * 240], ids=["latin-1", "control", "long"]
)
def test_any_file_name_is_evaluated(tmp_path, log_format, name):
    (flight,) = evaluate_content(tmp_path / name, ENCODERS[log_format](MISSION))
    assert flight.overall.ratings["autonomy"].level == "V"


def test_a_fifo_in_a_directory_is_skipped_and_a_broken_link_is_not(tmp_path):
    os.mkfifo(tmp_path / "pipe.ulg")
    (tmp_path / "link.ulg").symlink_to("absent")
    assert expand_paths([tmp_path], [], print) == [tmp_path / "link.ulg"]


def test_an_empty_log_is_not_asked_for_a_header_row(tmp_path):
    assert evaluate_content(tmp_path / "a.ulg", b"").error.endswith("the file is empty; fetch the log again")


@pytest.mark.parametrize("log_format", ["ulog", "dataflash"])
def test_concatenated_logs_keep_the_events_of_both(tmp_path, log_format):
    crash, encode = create_crashes()["falls upright"][0], ENCODERS[log_format]
    (flight,) = evaluate_content(tmp_path / "both", encode(crash, ["vehicle_attitude_setpoint"]) + encode(MISSION))
    assert [event.kind for event in flight.events] == ["takeoff", "crash", "takeoff", "landing"]
    assert flight.warnings


def test_a_sparse_log_names_what_it_lacks(tmp_path):
    omitted_types = ["vehicle_local_position_setpoint", "vehicle_attitude_setpoint", "battery_status"]
    (flight,) = evaluate_content(tmp_path / "sparse.ulg", encode_px4_log(MISSION, omitted_types))
    autonomy = flight.overall.ratings["autonomy"]
    assert (autonomy.level, autonomy.limiting[0].indicator) == ("III", "measured_data")
    expected = "  not measured for most of the flight: execution, link, power, airframe"
    assert expected in _describe_flight(flight, ["autonomy", "health"])


def test_a_piloted_flight_is_not_limited_by_absent_setpoints(tmp_path):
    content = encode_px4_log(Flight().take_off().land(), ["vehicle_attitude_setpoint"])
    (flight,) = evaluate_content(tmp_path / "piloted.ulg", content)
    assert "measured_data" not in [limit.indicator for limit in flight.overall.ratings["autonomy"].limiting]
