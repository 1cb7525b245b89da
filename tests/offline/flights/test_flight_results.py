"""`evaluate` with the `flight-log` model on real logs, and on a simulated mission."""

from pathlib import Path

import pytest

from support.simulated_flights import encode_ardupilot_log, encode_px4_log, encode_telemetry_log, generate_mission
from tests.offline.flights.survey_model import evaluate_to_json

pytestmark = pytest.mark.slow
CRASH_LOG = "ardupilot_crash.bin.gz"


@pytest.fixture(scope="module")
def flights(data):
    return {
        Path(flight["file"]).name: flight for flight in evaluate_to_json(data / "uav", model="flight-log")["flights"]
    }


def test_only_the_crash_is_reported_as_one_and_it_caps_both_levels(flights):
    crashes = [(name, e["t"]) for name, flight in flights.items() for e in flight["events"] if e["kind"] == "crash"]
    assert crashes == [(CRASH_LOG, pytest.approx(239, abs=2))]
    flight = flights[CRASH_LOG]
    assert (flight["autonomy"]["level"], flight["health"]["level"], flight["headline"][:5]) == ("I", "I", "crash")


def test_automatic_stages_outrank_piloted_ones(flights):
    stages = flights["px4_mission.ulg.gz"]["stages"]
    assert {stages[name]["autonomy"]["level"] for name in ("manual", "assisted")} <= {"I", "II"}
    assert {stages[name]["autonomy"]["level"] for name in ("automatic", "recovery")} <= {"III", "IV", "V"}
    # The data set's description gives 6.5 airborne minutes.
    assert flights["px4_mission.ulg.gz"]["seconds"] == pytest.approx(390, abs=15)


@pytest.mark.parametrize("name", ["ardupilot_flight.tlog", "px4_battery_brownout.ulg", "px4_ekf_failure.ulg"])
def test_a_piloted_flight_is_at_most_ii(flights, name):
    assert flights[name]["autonomy"]["level"] in ("I", "II")


@pytest.mark.parametrize("encode_log", [encode_px4_log, encode_ardupilot_log, encode_telemetry_log])
@pytest.mark.parametrize(("parameter", "values"), [("error_scale", (1, 4, 16)), ("takeover_count", (0, 1, 3))])
def test_larger_errors_and_more_takeovers_lower_the_score(tmp_path, encode_log, parameter, values):
    paths = [tmp_path / str(value) for value in values]
    for path, value in zip(paths, values, strict=True):
        path.write_bytes(encode_log(generate_mission(**{parameter: value})))
    results = evaluate_to_json(*paths, model="flight-log")["flights"]
    scores = [flight["autonomy"]["score"] for flight in results]
    assert scores == sorted(scores, reverse=True) and scores[0] > scores[-1]
    if parameter == "takeover_count":
        assert tuple(flight["event_counts"]["takeover"] for flight in results) == values
