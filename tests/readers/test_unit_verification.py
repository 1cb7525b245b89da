"""Units that are checked against positions. pymap3d gives the positions, independently of the check."""

import numpy as np
import pymap3d
import pytest

from streamer.errors import InputError
from streamer.readers.file_reader import Reader
from streamer.readers.input_file import InputFile
from streamer.readers.mapping.source import InputSchema

UNIT_SIZES = {"m/s": 1, "kn": 1852 / 3600, "km/h": 1 / 3.6, "mph": 0.44704, "ft/s": 0.3048}


@pytest.fixture
def read_columns(tmp_path):
    """Return a function that writes columns as CSV, and returns the values that are read, and the notes."""

    def read(**columns):
        rows = zip(*columns.values(), strict=True)
        (path := tmp_path / "a.csv").write_text("\n".join(",".join(map(str, row)) for row in [columns, *rows]) + "\n")
        notes = []
        with InputFile(path) as file:
            frames = [event for event, _ in Reader(file, InputSchema(), log_info=notes.append)]
        return {name: np.concatenate([frame.values[name] for frame in frames]) for name in frames[0].values}, notes[0]

    return read


def simulate_track(speed, interval, *, row_count=200, noise=0.0, turn_rate=0.0, rest_rows=0):
    """Return the times, speeds, metres east and north, latitudes and longitudes of a track."""
    random = np.random.default_rng(1)
    times = np.arange(row_count) * interval
    speeds = speed * (1 + 0.2 * np.sin(np.arange(row_count) / 20)) * (np.arange(row_count) >= rest_rows)
    courses = np.radians(70 + turn_rate * times)
    east, north = (
        np.cumsum(speeds * interval * component) + random.normal(0, noise, row_count)
        for component in (np.sin(courses), np.cos(courses))
    )
    lat, lon, _ = pymap3d.enu2geodetic(east, north, 0, 55, 179.99, 0)
    return times, speeds, east, north, lat, lon


@pytest.mark.parametrize("unit", UNIT_SIZES)
@pytest.mark.parametrize(("speed", "interval", "noise"), [(3, 60, 5), (15, 0.2, 0.1), (200, 5, 10)])
def test_speed_takes_the_unit_that_the_positions_confirm(read_columns, unit, speed, interval, noise):
    times, speeds, _, _, lat, lon = simulate_track(speed, interval, noise=noise)
    values, note = read_columns(t=times, lat=lat, lon=lon, speed=speeds / UNIT_SIZES[unit])
    assert values["speed"] == pytest.approx(speeds)
    assert f"({unit}, as the positions confirm)" in note


def test_positions_override_the_unit_that_a_name_implies_but_not_one_that_it_states(read_columns):
    times, speeds, _, _, lat, lon = simulate_track(3, 60)
    assert read_columns(t=times, lat=lat, lon=lon, sog=speeds)[0]["speed"] == pytest.approx(speeds)
    assert read_columns(t=times, lat=lat, lon=lon, speed_kmh=speeds)[0]["speed"] == pytest.approx(speeds / 3.6)


@pytest.mark.parametrize(
    "options", [{"speed": 0.1, "interval": 1, "noise": 15}, {"speed": 20, "interval": 30, "turn_rate": 7.3}]
)
def test_noise_and_circles_confirm_no_unit(read_columns, options):
    times, speeds, _, _, lat, lon = simulate_track(**options, row_count=1000)
    values, note = read_columns(t=times, lat=lat, lon=lon, speed=speeds)
    assert values["speed"] == pytest.approx(speeds)
    assert "(m/s assumed)" in note


def test_speed_that_matches_no_unit_is_pointed_out(read_columns):
    times, speeds, _, _, lat, lon = simulate_track(3, 60)
    _, note = read_columns(t=times, lat=lat, lon=lon, speed=speeds * 10)
    assert float(note.partition("but the positions move ")[2].split()[0]) == pytest.approx(0.1, rel=0.01)


def test_track_that_rests_through_the_first_chunks_is_verified(read_columns):
    times, speeds, _, _, lat, lon = simulate_track(3, 10, row_count=15_000, rest_rows=14_800)
    assert read_columns(t=times, lat=lat, lon=lon, speed=speeds * 3.6)[0]["speed"] == pytest.approx(speeds)


def test_speed_beside_mmsi_is_in_knots_without_other_evidence(read_columns):
    assert read_columns(mmsi=[7], t=[0], speed=[1])[0]["speed"] == pytest.approx(UNIT_SIZES["kn"])


def test_x_and_y_in_degrees_are_positions(read_columns):
    times, speeds, _, _, lat, lon = simulate_track(3, 60)
    lon = (lon + 11) % 360
    values, note = read_columns(X=lon, Y=lat, t=times, speed=speeds * 3.6)
    assert values == {"lat": pytest.approx(lat), "lon": pytest.approx(lon), "speed": pytest.approx(speeds)}
    assert "lat from 'Y' (deg, as the movement shows)" in note
    assert read_columns(X=lon, Y=lat, t=times)[0].keys() == {"lat", "lon"}
    assert read_columns(x_m=lon, y_m=lat, t=times)[0].keys() == {"x", "y"}


@pytest.mark.parametrize(("speed", "noise"), [(0.05, 0), (0, 0.5), (0, 0.001)])
def test_slow_or_resting_track_in_metres_stays_in_metres(read_columns, speed, noise):
    times, _, east, north, _, _ = simulate_track(speed, 1, noise=noise)
    assert read_columns(x=east + 5, y=north + 5, t=times)[0].keys() == {"x", "y"}


def test_degrees_or_metres_with_milliseconds_is_rejected_as_ambiguous(read_columns):
    times, _, east, north, _, _ = simulate_track(1, 0.1)
    with pytest.raises(InputError, match="may be degrees, or metres"):
        read_columns(x=east + 5, y=north + 5, t=times * 1000)
