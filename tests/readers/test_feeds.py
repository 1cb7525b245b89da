"""Converted values against each format's documentation: 1 ft is 0.3048 m, and 1 kn is 1852 m an hour."""

import json
from functools import partial

import numpy as np
import pytest
from pytest import approx

from streamer.readers.file_reader import Reader
from streamer.readers.input_file import InputFile
from streamer.readers.mapping.source import InputSchema
from streamer.readers.tabular import table_reader
from support.feed_samples import ADSB_AIRCRAFT, create_remote_id_message
from support.flight_log_samples import read_events

CRUISE = {"lat": 51.5, "lon": -0.5, "altitude": 3048, "speed": 185.2, "course": 270, "vertical_rate": -3.2512}
CRUISE |= {"crewed": 1}


@pytest.fixture
def read_feed(tmp_path):
    def read_content(content, error_count=0):
        (path := tmp_path / "feed").write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
        events, errors = read_events(path)
        assert len(errors) == error_count, errors
        return (events, errors) if error_count else events

    return read_content


LEGACY_ADSB_AIRCRAFT = {
    "hex": "~3c6444",
    "lat": 51.5,
    "lon": -0.5,
    "altitude": 10000,
    "speed": 360,
    "track": 270,
    "vert_rate": -640,
}
LEGACY_ADSB_AIRCRAFT |= {"seen_pos": 26.2, "seen": 0.5}


@pytest.mark.parametrize(
    "snapshot",
    [
        {"now": 1.7e9, "aircraft": [ADSB_AIRCRAFT]},
        {"now": 1.7e9, "aircraft": [LEGACY_ADSB_AIRCRAFT]},
        {"ac": [ADSB_AIRCRAFT], "now": 1_700_000_000_000},
    ],
)
def test_aircraft_json(read_feed, snapshot):
    (reading,) = read_feed(snapshot)
    assert (reading.track, reading.t, reading.values) == ("~3c6444", 1.7e9, approx(CRUISE))
    assert reading.ages == dict.fromkeys(CRUISE, 0.5) | {"lat": 26.2, "lon": 26.2}


def test_aircraft_on_the_ground_lost_or_misreported(read_feed):
    aircraft = [
        {"hex": "a", "alt_baro": "ground", "gs": 0},
        {"hex": "b", "gs": "fast"},
        {"hex": "c", "lastPosition": {"lat": 1, "lon": 2, "seen_pos": 95}, "seen": 3},
        {"hex": "d", "squawk": "7000"},
        {"gs": 100},
    ]
    (ground, lost), errors = read_feed({"now": 5, "aircraft": aircraft}, error_count=2)
    assert ground.values == {"speed": 0}
    assert (lost.values, lost.ages) == ({"lat": 1, "lon": 2, "crewed": 1}, {"lat": 95, "lon": 95, "crewed": 3})
    assert "item 2, field 'gs': 'fast' is not a number" in errors[0]
    assert "item 5, field 'hex'" in errors[1]


@pytest.mark.parametrize("indent", [None, 1])
def test_snapshots_one_after_another_up_to_a_cut(read_feed, indent):
    text = "\n".join(
        json.dumps({"now": now, "aircraft": [ADSB_AIRCRAFT] * (now > 0)}, indent=indent) for now in range(4)
    )
    readings, (error,) = read_feed(text[:-30], error_count=1)
    assert [reading.t for reading in readings] == [1, 2]
    assert "cut short" in error


def test_readsb_trace(read_feed):
    points = [
        [0, 51.5, -0.5, "ground", 0, None, 1, None, None],
        [95.5, 51.5, -0.5, 10000, 360, 270, 0, -640, {"nic": 8}],
    ]
    ground, airborne = read_feed({"icao": "0d8300", "t": "LJ31", "timestamp": 1.7e9, "trace": points})
    assert ground.values == {"lat": 51.5, "lon": -0.5, "speed": 0, "crewed": 1}
    assert (airborne.track, airborne.t, airborne.values) == ("0d8300", 1.7e9 + 95.5, approx(CRUISE))


@pytest.mark.parametrize(("stamp", "times"), [("2023/11/14,22:13:20.500", [1.7e9 + 0.5] * 2), (",", [0, 1])])
def test_sbs_lines_merge_by_address(read_feed, stamp, times):
    position, velocity = read_feed(
        f"STA,,1,1,3C6444,1,{stamp},{stamp},RM\r\n"
        f"MSG,3,1,1,3C6444,1,{stamp},{stamp},,10000H,,,51.5,-0.5,,,0,0,0,0\r\n"
        f"MSG,8,1,1,3C6444,1,{stamp},{stamp},,,,,,,,,,,,0\r\n"
        f"MSG,4,1,1,3C6444,1,{stamp},{stamp},,,360,270,,,-640,,,,,0\r\n"
    )
    assert position.track == velocity.track == "3c6444"
    assert [position.t, velocity.t] == times
    assert position.values | velocity.values == approx(CRUISE)


@pytest.mark.parametrize(
    "content",
    [
        "time,icao24,lat,lon,velocity,heading,vertrate,onground,baroaltitude,geoaltitude,lastposupdate,lastcontact\n"
        "1700000000,3c6444,51.5,-0.5,185.2,270,-3.2512,False,3048,3200,1699999880,1699999999\n",
        {
            "time": 1700000000,
            "states": [
                [
                    "3c6444",
                    "DLH1",
                    "DE",
                    1699999880,
                    1699999999,
                    -0.5,
                    51.5,
                    3048,
                    False,
                    185.2,
                    270,
                    -3.2512,
                    None,
                    3200,
                ]
            ],
        },
    ],
)
def test_opensky_positions_keep_their_true_age(read_feed, content):
    (reading,) = read_feed(content)
    assert (reading.track, reading.t, reading.values) == ("3c6444", 1.7e9, CRUISE)
    assert (reading.ages["lat"], reading.ages["speed"]) == (120, 1)


@pytest.mark.parametrize(
    "write", [json.dumps, partial(json.dumps, indent=1), lambda rows: "\n".join(map(json.dumps, rows))]
)
def test_opensky_state_vectors_outside_their_envelope(read_feed, write):
    vector = ["DLH1", "DE", 1699999880, 1.7e9, -0.5, 51.5, 3048, False, 185.2, 270, -3.2512, [7], 3200, None, False, 0]
    readings = read_feed(write([["3c6444", *vector], ["3c6445", *vector]]))
    assert [(reading.track, reading.t, reading.values) for reading in readings] == [
        (f"3c644{k}", 1.7e9, CRUISE) for k in (4, 5)
    ]
    assert readings[0].ages["lat"] == 120


def test_a_short_table_that_runs_newest_first_is_sorted(read_feed):
    assert [reading.t for reading in read_feed("t,speed\n30,1\n20,1\n10,1\n")] == [10, 20, 30]


@pytest.mark.parametrize("speed", ["speed", "GPS_RAW_INT.vel"])
def test_sorting_keeps_every_row_whole_and_its_place(tmp_path, monkeypatch, speed):
    monkeypatch.setattr(table_reader, "CHUNK_CHARACTERS", 1000)
    times = np.random.default_rng(0).permutation(400).tolist()
    rows = "".join(f"{t},{t * (1 if speed == 'speed' else 100)},3\n" for t in times)
    (path := tmp_path / "feed.csv").write_text(
        f"time,{speed},GPS_RAW_INT.{'x' if speed == 'speed' else 'fix_type'}\n{rows}"
    )
    assert [(reading.t, reading.values["speed"]) for reading in read_events(path)[0]] == [
        (t, approx(t)) for t in range(400)
    ]
    if speed == "speed":
        with InputFile(path) as file:
            locations = [row.row_locator(0) for located in Reader(file, InputSchema()) for row in located.split_rows()]
        assert locations == [f"{path}: row {times.index(t) + 2}" for t in range(400)]


DRONE = {"lat": 51.5, "lon": 0, "altitude": 80.5, "speed": 12.25, "course": 90, "vertical_rate": -2}


def test_remote_id_drops_the_operator_and_the_unknown_codes(read_feed):
    unknown = create_remote_id_message(
        Latitude=0, SpeedHorizontal=255, SpeedVertical=63, Direction=361, AltitudeGeo=-1000, AltitudeBaro=7
    )
    other_radio = create_remote_id_message(data={"timestamp": 1_700_000_001_000, "MAC address": "bb"})
    readings = read_feed([create_remote_id_message(), unknown, other_radio, create_remote_id_message(BasicID=None)])
    assert [reading.values for reading in readings] == [DRONE, {"altitude": 7}, DRONE, DRONE]
    assert {reading.track for reading in readings} == {"1581F"}
    assert readings[0].t == 1.7e9
    assert "48.123" not in repr(readings)


def test_remote_id_packs(read_feed):
    location = {"latitude": "51.5", "longitude": "0.0", "geodetic_altitude": "80.5 m", "pressure_altitude": "Undefined"}
    location |= {"speed": "12.25 m/s", "vert_speed": "-2.0 m/s", "direction": 90}
    packs = [
        [
            {"MAC": mac},
            {"Basic ID": {"id": name}},
            {"Location/Vector Message": location},
            {"System Message": {"latitude": 4}},
        ]
        for mac, name in (("aa", "one"), ("bb", "two"))
    ]
    readings = read_feed("\n".join(map(json.dumps, packs)))
    assert [(reading.track, reading.values) for reading in readings] == [("one", DRONE), ("two", DRONE)]


@pytest.mark.parametrize("cut", range(3, 30, 2))
def test_a_trace_that_is_cut_gives_its_whole_points(read_feed, cut):
    points = [[t, 51.5, -0.5, 10000, 360, 270, 0, -640, None] for t in range(3)]
    readings, (error,) = read_feed(json.dumps({"icao": "a", "timestamp": 5, "trace": points})[:-cut], error_count=1)
    assert [reading.values for reading in readings] == [approx(CRUISE)] * 2
    assert "cut short" in error


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(ADSB_AIRCRAFT | {"now": 1.7e9}) + "\n",
        [
            LEGACY_ADSB_AIRCRAFT | {"validposition": 1, "validtrack": 1},
            {"hex": "b", "lat": 0, "lon": 0, "speed": 0, "validtrack": 0},
        ],
        [LEGACY_ADSB_AIRCRAFT],
    ],
)
def test_aircraft_outside_a_snapshot_keep_their_units(read_feed, content):
    (reading,) = read_feed(content)
    assert (reading.track, {"crewed": 1} | reading.values) == ("~3c6444", approx(CRUISE))
