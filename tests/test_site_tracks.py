"""The held-out generator's guarantees, checked on the GeoJSON and the readings that the engine receives."""

import numpy as np
import pymap3d
import pytest
import shapely

from support.site_tracks import (
    INTENT_BY_MANOEUVRE,
    SENSORS,
    TIME_STEP_SECONDS,
    generate_scenarios,
    observe_flight,
)


@pytest.fixture(scope="module")
def flights():
    return [(site, flight) for site, site_flights in generate_scenarios(3, 96) for flight in site_flights]


def compute_zone_distances(site, flight):
    """Metres from each true position to the nearest GeoJSON zone, in a plane centred on that zone; 0 inside."""
    lat, lon = site.to_geodetic(flight.positions)
    distances = []
    for feature in site.to_geojson()["features"]:
        vertices = np.reshape(feature["geometry"]["coordinates"], (-1, 2))
        origin = vertices[0, 1], vertices[0, 0], 0
        east, north, _ = pymap3d.geodetic2enu(lat, lon, 0, *origin)
        if feature["geometry"]["type"] == "Point":
            distances.append(np.maximum(np.hypot(east, north) - feature["properties"]["radius"], 0))
        else:
            ring = np.column_stack(pymap3d.geodetic2enu(vertices[:, 1], vertices[:, 0], 0, *origin)[:2])
            distances.append(shapely.distance(shapely.Polygon(ring), shapely.points(east, north)))
    return np.min(distances, axis=0)


def test_harmless_flights_stay_150_metres_outside_and_many_are_close(flights):
    clearances = [compute_zone_distances(*pair).min() for pair in flights if pair[1].intent != "approach"]
    assert min(clearances) >= 150
    assert np.mean(np.less(clearances, 250)) > 0.3


def test_approaches_enter_at_entry_time_and_end_inside(flights):
    for site, flight in flights:
        assert (flight.entry_time is not None) == (flight.intent == "approach")
        if flight.entry_time is not None:
            is_inside = compute_zone_distances(site, flight) == 0
            assert is_inside[-1]
            assert flight.times[is_inside][0] == pytest.approx(flight.entry_time, abs=2.5 * TIME_STEP_SECONDS, rel=0)
            assert flight.entry_time - flight.times[0] > 45


def test_speeds_overlap_and_acceleration_and_height_are_bounded(flights):
    speeds = {manoeuvre: [] for manoeuvre in INTENT_BY_MANOEUVRE}
    for _, flight in flights:
        velocities = np.diff(flight.positions) / TIME_STEP_SECONDS
        speeds[flight.manoeuvre].append(np.median(np.abs(velocities)))
        assert np.abs(np.diff(velocities)).max() / TIME_STEP_SECONDS < 7
        assert 25 <= flight.height <= 120
    assert max(speeds.pop("hover")) < 1
    assert all(min(values) > 3.5 and max(values) < 24.5 for values in speeds.values())
    assert max(map(min, speeds.values())) < min(map(max, speeds.values()))


@pytest.mark.parametrize(("sensor", "min_error", "max_error"), [(SENSORS[0], 1, 2), (SENSORS[2], 7.7, 8.3)])
def test_position_errors_have_the_stated_deviation(flights, sensor, min_error, max_error):
    rng, errors = np.random.default_rng(0), []
    for site, flight in flights:
        columns = observe_flight(rng, site, flight)[sensor]
        east, north, _ = pymap3d.geodetic2enu(columns["lat"], columns["lon"], 0, site.lat, site.lon, 0)
        errors.extend(east + 1j * north - np.interp(columns["t"], flight.times, flight.positions))
        assert np.diff(columns["t"]).min() > 0.98
    assert min_error < np.std(errors) / np.sqrt(2) < max_error


def test_reported_speed_and_course_match_the_path(flights):
    site, flight = flights[0]
    columns = observe_flight(np.random.default_rng(0), site, flight)[SENSORS[1]]
    expected = np.interp(columns["t"], flight.times, np.gradient(flight.positions, TIME_STEP_SECONDS))
    course = np.radians(columns["course"])
    assert np.abs(columns["speed"] * (np.sin(course) + 1j * np.cos(course)) - expected).max() < 1.2
    assert not np.any(columns["speed"] % 0.25)
    assert not np.any(columns["course"] % 1)


def test_seed_determines_the_flights():
    first, repeated, other = (generate_scenarios(seed, 1)[0][1][0].positions for seed in (1, 1, 2))
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other)
