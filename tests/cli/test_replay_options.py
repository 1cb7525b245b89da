"""The model that `replay` chooses, its date order, and what it prints about clocks."""

import json
import re

import pytest

from streamer.model.model import load_model


def test_flight_log_gets_the_flight_log_model(cli, data):
    process = cli("replay", data / "uav" / "px4_short_mission.ulg.gz")
    assert "using the model flight-log" in process.stderr
    assert json.loads(process.stdout.splitlines()[0])["model"] == load_model("flight-log").fingerprint


def test_other_files_get_the_default_model_and_a_suggestion(cli, tmp_path):
    (path := tmp_path / "ais.csv").write_text("mmsi,time,lat,lon\n7,02/01/1970 00:00,55,11\n")
    process = cli("replay", path, "--readings", "--date-order", "dmy")
    assert "using the model uav" in process.stderr
    assert "give --model vessel" in process.stderr
    assert json.loads(process.stdout)["t"] == 86_400


def test_corrected_clock_is_printed_with_its_offset(cli, tmp_path):
    rows = [f"{t + offset},{sensor},{15 * t},0" for t in range(40) for sensor, offset in (("radar", 0), ("gps", 18))]
    (path := tmp_path / "a.csv").write_text("\n".join(["t,sensor,x,y", *rows]))
    offset = re.search(r"the clock of 'gps' ran (\S+) s ahead", cli("replay", path).stderr)[1]
    assert float(offset) == pytest.approx(18, abs=1)
