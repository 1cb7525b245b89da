"""Ambiguous tables: times of day, an integer `track` column, and a last row that resembles a totals row."""

import json
from dataclasses import replace

import numpy as np
import pytest

from streamer.errors import InputError
from streamer.model.schema.sources import SourceSpec
from streamer.readers.file_reader import Reader
from streamer.readers.input_file import InputFile
from streamer.readers.mapping.source import InputSchema
from streamer.readers.tabular import table_reader
from streamer.readers.tabular.column_detection import detect_columns
from streamer.readers.tabular.table_reader import read_table
from support import flight_log_samples

DAY, HOUR = 86_400, 3600


@pytest.fixture
def save_table(tmp_path):
    def save(header, rows):
        (path := tmp_path / "trial.csv").write_text("".join(f"{','.join(map(str, r))}\n" for r in [[header], *rows]))
        return path

    return save


def read_readings(path):
    readings, errors = flight_log_samples.read_events(path)
    return [replace(reading, received=0) for reading in readings], errors


def format_time(t):
    return f"{t // HOUR % 24:02}:{t // 60 % 60:02}:{t % 60:02}"


def shuffle_rows(rows):
    return [rows[index] for index in np.random.default_rng(0).permutation(len(rows))]


NIGHT = range(DAY - 600, DAY + 600, 20)
TIMES = {
    "one track": [("a", t) for t in NIGHT],
    "tracks in turn": [(track, t) for t in NIGHT for track in "ab"],
    "track after track": [(track, t) for track in "abc" for t in range(22 * HOUR, 27 * HOUR, 600)],
    "a track that starts after midnight": [("ab"[t >= DAY], t) for t in NIGHT],
    "a late row": [("a", DAY + t) for t in (-30, -20, -10, 1, -1, 10, 20)],
    "newest first": [("a", t) for t in reversed(NIGHT)],
    "no order": shuffle_rows([("a", t) for t in NIGHT]),
    "no order, all day": shuffle_rows([("a", t) for t in range(0, DAY, 600)]),
    "three days": [("a", t) for t in range(HOUR, 3 * DAY, HOUR)],
    "a long pause": [("a", t) for t in (HOUR, HOUR + 1, HOUR + 2, 20 * HOUR, 20 * HOUR + 1)],
    "long tracks of one day": [(track, t) for track in "ab" for t in range(5 * HOUR, 21 * HOUR, HOUR)],
}


@pytest.mark.parametrize("case", TIMES)
def test_times_of_day_run_on_past_midnight(save_table, case):
    clean = read_readings(save_table("track,time,speed", [(track, t, 1) for track, t in TIMES[case]]))
    path = save_table("track,time,speed", [(track, format_time(t), 1) for track, t in TIMES[case]])
    assert read_readings(path) == clean
    table = read_table(path)
    assert list(detect_columns(table).build_frame(table).t) == [t for _, t in TIMES[case]]


def test_the_day_is_kept_from_chunk_to_chunk(save_table, monkeypatch):
    monkeypatch.setattr(table_reader, "CHUNK_CHARACTERS", 1000)
    times = range(HOUR, 3 * DAY, 300)
    assert [
        reading.t for reading in read_readings(save_table("time,speed", [(format_time(t), 1) for t in times]))[0]
    ] == list(times)


def test_a_mappings_times_of_day_run_on_too(tmp_path):
    (path := tmp_path / "own.jsonl").write_text(
        "".join(json.dumps({"at": format_time(t), "v": 1}) + "\n" for t in NIGHT)
    )
    source = SourceSpec.model_validate({"time": "at", "values": {"speed": "v"}})
    with InputFile(path) as file:
        ((frame, _),) = Reader(file, InputSchema({"speed": "m/s"}, sources=[source]))
    assert frame.t == list(NIGHT)


def generate_flight(courses, start=0, north=0.0):
    """Generate rows of time, lat, lon and course, at 100 m/s."""
    angles = np.radians(courses)
    lat, lon = 60 + north + np.cumsum(np.cos(angles)) * 0.009, 8 + np.cumsum(np.sin(angles)) * 0.018
    return [(start + 10 * n, lat[n].round(5), lon[n].round(5), int(c) % 360) for n, c in enumerate(courses)]


WANDER = 350 + np.cumsum(np.random.default_rng(1).integers(-4, 5, 80))
COURSES = {
    "wandering": generate_flight(WANDER),
    "straight": generate_flight([270] * 20),
    "legs": generate_flight([90] * 20 + [180] * 20),
    "a slow turn": generate_flight(range(101, 351)),
    "newest first": generate_flight(WANDER)[::-1],
    "no order": shuffle_rows(generate_flight(WANDER)),
}


@pytest.mark.parametrize("case", COURSES)
def test_a_track_of_whole_degrees_that_the_positions_follow_is_the_course(save_table, case):
    assert read_readings(save_table("t,lat,lon,track", COURSES[case])) == read_readings(
        save_table("t,lat,lon,course", COURSES[case])
    )


def test_beside_callsigns_or_with_a_unit_too(save_table):
    rows = sorted(
        (*row, sign) for sign, turn in (("A", 0), ("B", 99)) for row in generate_flight(WANDER + turn, north=turn / 99)
    )
    assert read_readings(save_table("t,lat,lon,track,callsign", rows)) == read_readings(
        save_table("t,lat,lon,course,callsign", rows)
    )
    assert read_readings(save_table("t,track", [("s", "deg"), (1, 90), (2, 91)]))[0][1].values == {"course": 91}


@pytest.mark.parametrize("courses", [WANDER % 360, range(90, 180, 3), [90, 89, 90, 91, 90, 89, 91, 90]])
def test_a_track_that_may_be_a_course_gets_a_message(save_table, courses):
    with pytest.raises(InputError, match="'track' may hold the course or numbers of tracks; rename it"):
        read_readings(save_table("t,speed,track", [(t, 100 + t, course) for t, course in enumerate(courses)]))


@pytest.mark.parametrize("numbers", [[1, 2, 3], [101], range(101, 351), [230, 101, 350, 117], [103, 101, 102]])
@pytest.mark.parametrize("apart", [0, 0.01, 1000])
@pytest.mark.parametrize("course", [0, 90])
@pytest.mark.parametrize("header", ["t,lat,lon,track", "t,altitude,other,track"])
def test_numbered_tracks_are_tracks(save_table, numbers, apart, course, header):
    rows = [(*row[:3], n) for k, n in enumerate(numbers) for row in generate_flight([course] * 5, k * apart, k / 20)]
    assert detect_columns(read_table(save_table(header, sorted(rows)))).track == "track"


@pytest.mark.parametrize("name", ["B7", "Total", "SUM", "Avg"])
@pytest.mark.parametrize("count", [10, 60, 30_000])
def test_a_last_reading_is_never_dropped_in_silence(save_table, name, count):
    rows = [("a", t, 45.1234, 1500, 120) for t in range(count)] + [(name, count, 45.1234, 1500, 120)]
    readings, errors = read_readings(save_table("track,t,lat,altitude,speed", rows))
    assert len(readings) + len(errors) == count + 1
    assert all(name != "B7" and f"row {count + 2}: this may be data" in error for error in errors)
