"""Noise-free flights around the demo site, checked against its GeoJSON with Shapely and pymap3d."""

import json

import numpy as np
import pandas as pd
import pytest
import shapely
from pymap3d import geodetic2enu
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import balanced_accuracy_score

from simulators.airspace import DEFAULT_VOLUMES, Airspace
from simulators.flight import ACCELERATION_RANGE, CLIMB_RANGE, Flight
from simulators.manoeuvres import MANOEUVRES
from simulators.scenarios import SCENARIOS, Scenario
from simulators.traffic import Scan, simulate
from streamer.errors import InputError
from streamer.readers.feeds.simulator import build_airspace
from streamer.shipped import CONFIGS
from streamer.site.loader import load_site, parse_site

DEMO_SITE = CONFIGS / "sites" / "demo.geojson"


def project(lon, lat):
    return np.column_stack(geodetic2enu(np.asarray(lat), np.asarray(lon), 0, -30, -20, 0)[:2])


def load_demo_shapes():
    shapes = {}
    for feature in json.loads(DEMO_SITE.read_text())["features"]:
        shape = shapely.transform(shapely.geometry.shape(feature["geometry"]), lambda points: project(*points.T))
        shapes[feature["properties"]["name"]] = shape.buffer(feature["properties"].get("radius", 0))
    return shapes


def simulate_demo_site(scenario, sensor, **options):
    scans = [
        pd.DataFrame(
            {"track": scan.track, "t": scan.t, **scan.values}
            | {"intent": scan.intent, "control": scan.control, "manoeuvre": scan.manoeuvre}
        )
        for scan in simulate(scenario, airspace=build_airspace(load_site(DEMO_SITE)), **options)
        if isinstance(scan, Scan) and scan.sensor == sensor
    ]
    readings = pd.concat(scans).drop_duplicates(["track", "t"]).sort_values(["track", "t"], ignore_index=True)
    readings[["x", "y"]] = points = project(readings.lon, readings.lat)
    readings["distance"] = shapely.distance(
        shapely.union_all(list(load_demo_shapes().values())), shapely.points(points)
    )
    labels = readings[["track", "manoeuvre"]]
    return readings.assign(episode=(labels != labels.shift()).any(axis=1).cumsum())


@pytest.fixture(scope="module")
def readings():
    return simulate_demo_site(Scenario("", noise=0, losses=0), "radar-1", tracks=300, seconds=400, seed=1)


def select_episodes(readings, manoeuvre, min_seconds):
    selected = readings[readings.manoeuvre == manoeuvre]
    episodes = [episode for _, episode in selected.groupby("episode") if len(episode) > min_seconds]
    assert len(episodes) >= 5
    return episodes


def test_every_manoeuvre_occurs_with_its_intent(readings):
    assert readings.groupby("intent").manoeuvre.agg(set).to_dict() == {
        "transit": {"straight", "near_miss", "landing", "departure"},
        "survey": {"survey"},
        "loiter": {"hover", "orbit", "site_orbit", "probe", "intrusion", "landed"},
        "approach": {"direct_approach", "weaving_approach"},
    }
    assert set(readings.manoeuvre) == set(MANOEUVRES)


@pytest.mark.parametrize("label", ["intent", "control"])
def test_speed_and_height_predict_truth_near_chance(readings, label):
    moving = readings[(readings.speed > 2.5) & (readings.t % 5 == 0)]
    is_training = pd.factorize(moving.track)[0] % 2 == 0
    features, truth = moving[["speed", "height"]], moving[label]
    classifier = HistGradientBoostingClassifier(class_weight="balanced", max_iter=30, max_depth=3, random_state=0)
    predicted = classifier.fit(features[is_training], truth[is_training]).predict(features[~is_training])
    assert balanced_accuracy_score(truth[~is_training], predicted) < 1 / truth.nunique() + 0.08


def test_only_approaches_enter_a_zone(readings):
    inside = readings.distance == 0
    entries = readings[inside & ~inside.groupby(readings.track).shift(fill_value=False)]
    assert len(entries) > 50
    assert set(entries.intent) == {"approach"}
    assert set(readings[inside & (readings.intent != "approach")].manoeuvre) == {"intrusion", "departure"}


def test_approaches_end_inside_a_zone_and_below_its_ceiling(readings):
    last_readings = readings[readings.intent == "approach"].groupby("episode").last()
    arrivals = last_readings[last_readings.t < readings.t.max() - 5]
    assert (arrivals.distance == 0).all()
    inside = {name: shapely.contains_xy(shape, arrivals.x, arrivals.y) for name, shape in load_demo_shapes().items()}
    assert all(mask.sum() > 10 for mask in inside.values())
    assert arrivals.height[inside["helipad"]].max() < 90 < arrivals.height.max()


def test_probes_turn_back_repeatedly_short_of_a_zone(readings):
    for episode in select_episodes(readings[readings.control == "automatic"], "probe", 150):
        is_close = episode.distance < episode.distance.cummin().clip(lower=125)
        closing = episode.distance.diff(3).dropna() < 0
        assert is_close.any() and episode.distance.min() > 15
        assert (closing != closing.shift()).sum() >= 4


def test_near_misses_pass_close_to_a_zone(readings):
    miss_distances = [episode.distance.min() for episode in select_episodes(readings, "near_miss", 120)]
    assert min(miss_distances) > 15 and np.median(miss_distances) < 140


@pytest.mark.parametrize("manoeuvre", ["orbit", "site_orbit"])
def test_automatic_orbits_are_circles(readings, manoeuvre):
    radii, errors = [], []
    for episode in select_episodes(readings[readings.control == "automatic"], manoeuvre, 100):
        points = episode[["x", "y"]].to_numpy()[30:]
        # Least squares on |p|^2 = 2 c . p + k gives the centre c.
        centre = np.linalg.lstsq(np.column_stack([2 * points, np.ones(len(points))]), (points**2).sum(axis=1))[0][:2]
        distances = np.linalg.norm(points - centre, axis=1)
        radii.append(distances.mean())
        errors.append(distances.std() / distances.mean())
    assert np.median(errors) < 0.02
    if manoeuvre == "orbit":
        assert 15 < min(radii) < 50 and 200 < max(radii) < 270


def test_surveys_fly_parallel_legs_in_both_directions(readings):
    for episode in select_episodes(readings[readings.control == "automatic"], "survey", 200):
        headings = np.exp(1j * np.radians(episode.course))
        assert abs(headings.mean()) < 0.5 < abs((headings**2).mean())


def test_landings_rest_or_end_and_new_tracks_take_off(readings):
    first, last = readings.groupby("track").first(), readings.groupby("track").last()
    ended, started = last[last.t < readings.t.max() - 20], first[first.t > 20]
    assert len(ended) > 3 and set(ended.manoeuvre) == {"landing"} and ended.height.median() < 2
    assert len(started) > 3 and started.height.median() < 5
    resting = readings[readings.manoeuvre == "landed"]
    assert resting.height.max() == 0 and resting.speed.median() == 0


def test_automatic_transits_do_not_stall_at_other_zones(readings):
    transits = readings[readings.manoeuvre.isin(["straight", "near_miss"]) & (readings.control == "automatic")]
    assert ((transits.speed < 2) & (transits.distance < 40)).mean() < 0.001


def test_piloted_transits_are_uneven(readings):
    transits = readings[(readings.manoeuvre == "straight") & (readings.speed > 2)]
    changes = transits.groupby("episode")[["speed", "course", "height"]].diff().abs()
    upper_quartiles = changes.groupby(transits.control).quantile(0.75)
    assert (upper_quartiles.loc["piloted"] > 2 * upper_quartiles.loc["automatic"]).all()


def test_airframes_respect_acceleration_and_climb_limits():
    flight = Flight(Scenario("calm", gusts=0), Airspace(DEFAULT_VOLUMES), 100, np.random.default_rng(0))
    for step in range(1, 600):
        previous_velocity = flight.velocity
        new_rows = flight.advance(step / 4, 0.25)
        assert np.delete(abs(flight.velocity - previous_velocity), new_rows).max() <= ACCELERATION_RANGE[1] / 4
        assert abs(flight.climb).max() <= CLIMB_RANGE[1] and flight.altitude.min() >= 0


@pytest.mark.parametrize("seed", range(3))
def test_an_approach_is_close_to_a_zone_within_30_seconds(seed):
    readings = simulate_demo_site(SCENARIOS["mixed"], "remote-id", tracks=12, seconds=30, seed=seed)
    assert {"lat", "lon", "height", "speed", "course", "vertical_rate"} <= set(readings)
    assert readings[readings.intent == "approach"].distance.min() < 150


def test_a_site_beyond_the_maximum_radius_is_rejected():
    features = [
        {"properties": {"name": name, "radius": 50}, "geometry": {"type": "Point", "coordinates": [lon, 0]}}
        for name, lon in (("near", 10), ("far", 14))
    ]
    with pytest.raises(InputError, match="'far' extends 445 km"):
        build_airspace(parse_site(features))
