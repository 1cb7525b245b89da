"""The `zone` entry against shapely and pymap3d."""

import numpy as np
import pytest
import shapely

import streamer
from tests.flight_paths import (
    MODEL,
    add_noise,
    convert_to_geodetic,
    create_circle,
    create_site,
    list_verdicts,
    run_path,
    sample_polyline,
)

APPROACH = sample_polyline([1500, 0], 15)


def create_star(random, centre):
    """Return a concave polygon with a hole, as a shapely geometry and as a feature."""
    outer = centre + random.uniform(100, 300, 12) * np.exp(2j * np.pi * np.arange(12) / 12)
    rings = [np.append(ring, ring[0]) for ring in (outer, centre + 50 * np.array([1, 1j, -1, -1j]))]
    coordinates = [np.column_stack([point["lon"], point["lat"]]).tolist() for point in map(convert_to_geodetic, rings)]
    shell, hole = (np.column_stack([ring.real, ring.imag]) for ring in rings)
    geometry = {"type": "Polygon", "coordinates": coordinates}
    return shapely.Polygon(shell, [hole]), {
        "type": "Feature",
        "geometry": geometry,
        "properties": {"name": str(centre)},
    }


@pytest.mark.parametrize("seed", range(3))
def test_distance_and_time_to_entry_equal_shapelys(seed):
    random = np.random.default_rng(seed)
    polygons, features = zip(*(create_star(random, centre) for centre in (0j, 800 + 0j, 400 + 900j)), strict=True)
    by_name = {feature["properties"]["name"]: polygon for feature, polygon in zip(features, polygons, strict=True)}
    ends, velocities = random.uniform(-400, 1100, (400, 2)) @ [1, 1j], 10 * np.exp(2j * np.pi * random.random(400))
    engine, tracks = streamer.Engine(MODEL, site=create_site(*features)), [str(index) for index in range(400)]
    for t in range(-7, 1):
        step = engine.step([streamer.Frame(tracks, float(t), convert_to_geodetic(ends + velocities * t))])
    time_errors = []
    for belief, end, velocity in zip(step, ends, velocities, strict=True):
        zone, point, far = belief["zone"], shapely.Point(end.real, end.imag), end + 1000 * velocity
        distance = by_name[zone["name"]].distance(point)
        assert (zone["distance"], zone["inside"]) == (pytest.approx(distance, abs=0.2), distance == 0)
        assert zone["entry_probability"] >= 0.1 or distance == min(shapely.distance(polygons, point))
        crossing = by_name[zone["name"]].intersection(shapely.LineString([point, (far.real, far.imag)]))
        assert (zone["time_to_entry"] is None) == crossing.is_empty
        time_errors += [] if crossing.is_empty else [abs(zone["time_to_entry"] - crossing.distance(point) / 10)]
    assert len(time_errors) > 80 and np.quantile(time_errors, 0.97) < 0.2


@pytest.mark.parametrize(
    ("limits", "values", "enters"),
    [
        ({"ceiling": 60}, {"height": 40}, True),
        ({"ceiling": 60}, {"height": 110}, False),
        ({"ceiling": 60}, {"altitude": 130}, True),
        ({"ceiling": 60}, {}, True),
        ({"ceiling": 60, "ground_elevation": 90}, {"altitude": 130}, True),
        ({"ceiling": 60, "ground_elevation": 90}, {"altitude": 200}, False),
        ({"ceiling": 60, "ground_elevation": 90}, {"altitude": 200, "height": 40}, True),
        ({"floor": 80}, {"height": 30}, False),
        ({"floor": 80}, {"altitude": 30}, True),
    ],
)
def test_only_a_known_height_excludes_a_track(limits, values, enters):
    step = run_path(APPROACH, create_site(create_circle(**limits)), **values)
    assert step[-1]["zone"]["inside"] == enters
    assert (step[80]["zone"]["entry_probability"] > 0.5) == enters
    assert set(list_verdicts(step, "intent", 20)) == {"approach" if enters else "transit"}
    assert ("high" in list_verdicts(step, "threat")) == enters


def test_a_descent_through_the_ceiling_is_forecast():
    step = run_path(np.zeros(50), create_site(create_circle(ceiling=60)), height=200 - 3.0 * np.arange(50))
    zone = step[40]["zone"]
    assert (zone["distance"], zone["time_to_entry"]) == pytest.approx((20, 20 / 3), abs=0.1)
    assert zone["entry_probability"] > 0.9 and step[40]["beliefs"]["threat"]["state"] == "high"


def test_the_zone_about_to_be_entered_is_more_urgent_than_the_nearest():
    site = create_site(create_circle("beside", 350 + 130j, 50), create_circle("ahead"))
    assert run_path(APPROACH, site)[77]["zone"]["name"] == "ahead"


def test_entry_probability_rises_with_nearness_and_horizon():
    by_horizon = [run_path(APPROACH, create_site(create_circle(horizon=horizon))) for horizon in (10, 30, 120)]
    short, default, long = ([belief["zone"]["entry_probability"] for belief in step] for step in by_horizon)
    assert default[10] < 0.02 and default[50] < 0.4 < 0.7 < default[75] and default[-1] == 1
    assert short[70] < 0.3 < default[70] and default[30] < 0.3 < long[30]


def test_turning_back_short_of_the_fence_lowers_the_forecast_and_the_threat():
    first_run = run_path(add_noise(sample_polyline([500, 230], 8), 1), create_site())
    fourth_run = run_path(add_noise(sample_polyline([500, 210] * 3 + [500, 230], 8), 1), create_site())
    assert fourth_run[-1]["zone"]["entry_probability"] < first_run[-1]["zone"]["entry_probability"] - 0.25
    assert (list_verdicts(first_run, "threat")[-1], list_verdicts(fourth_run, "threat")[-1]) == ("high", "medium")


def test_other_models_with_motion_get_zones_too():
    step = run_path(APPROACH, create_site(), model=streamer.load_model("vessel"))
    assert step[50]["zone"]["time_to_entry"] == pytest.approx(40, abs=0.1)
    with pytest.raises(streamer.InputError, match="no `motion` section"):
        streamer.Engine(streamer.load_model("intent-paper"), site=create_site())
