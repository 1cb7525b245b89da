import numpy as np
import pytest

from streamer.incidents.authorization import Authorization, AuthorizedList
from support.site_tracks import START_TIME

INTRUSION = {0: 1000, 100: 0}
AUTHORIZED = AuthorizedList([Authorization("rid-a")])


def shift_waypoints(waypoints, offset):
    return {t: position + offset for t, position in waypoints.items()}


def list_track_groups(trial):
    return sorted(sorted(incident.tracks) for incident in trial.incidents)


def collect_links(trial, start_seconds=0):
    return {
        (track, *keys.get("same_as", ())) for track, t, keys in trial.annotations if t >= START_TIME + start_seconds
    }


@pytest.mark.parametrize("radar_options", [{}, {"interval": 4.0, "latency": 1.5}, {"clock_offset": -START_TIME}])
def test_two_sensors_give_one_incident(airspace, radar_options):
    trial = airspace.run(airspace.fly("rid-a", INTRUSION), airspace.fly("radar-a", INTRUSION, **radar_options))
    assert list_track_groups(trial) == [["radar-a", "rid-a"]]
    assert trial.incidents[0].paths.keys() == {"radar-a", "rid-a"}
    last_links = {track: keys.get("same_as") for track, _, keys in trial.annotations}
    assert last_links == {"rid-a": ["radar-a"], "radar-a": ["rid-a"]}


def test_three_tracks_that_start_inside_give_one_incident(airspace):
    trial = airspace.run(*(airspace.fly(track, {0: 0, 30: 100}) for track in ("radar-a", "rid-a", "camera-a")))
    assert list_track_groups(trial) == [["camera-a", "radar-a", "rid-a"]]
    assert ("rid-a", "camera-a", "radar-a") in collect_links(trial, 20)


@pytest.mark.parametrize(("offset", "height"), [(30, 50.0), (30j, 50.0), (0, 80.0)])
@pytest.mark.parametrize("tracks", [("rid-a", "radar-b"), ("rid-a", "radar-a", "rid-b", "radar-b")])
def test_drones_30_m_apart_stay_two(airspace, offset, height, tracks):
    options = {"a": {"waypoints": INTRUSION}, "b": {"waypoints": shift_waypoints(INTRUSION, offset), "height": height}}
    trial = airspace.run(*(airspace.fly(track, **options[track[-1]]) for track in tracks))
    assert list_track_groups(trial) == sorted(sorted(t for t in tracks if t.endswith(drone)) for drone in "ab")


@pytest.mark.parametrize("degrees", [20, 90, 180])
def test_crossing_drones_are_never_linked(airspace, degrees):
    direction = np.exp(1j * np.radians(degrees))
    crossing = airspace.fly("radar-b", {0: 2000 - 500 * direction, 100: 2000 + 500 * direction})
    assert collect_links(airspace.run(airspace.fly("rid-a", {0: 1500, 100: 2500}), crossing)) == {
        ("rid-a",),
        ("radar-b",),
    }


@pytest.mark.parametrize("sensor", ["rid", ""])
def test_tracks_of_one_sensor_are_two_objects(airspace, sensor):
    trial = airspace.run(*(airspace.fly(track, INTRUSION, sensor=sensor) for track in "ab"))
    assert list_track_groups(trial) == [["a"], ["b"]]


def test_track_that_parts_gets_its_own_incident(airspace):
    trial = airspace.run(airspace.fly("rid-a", {0: 0, 60: 0}), airspace.fly("radar-b", {0: 0, 30: 0, 60: 180}))
    assert [incident.tracks for incident in trial.incidents] == [("rid-a", "radar-b"), ("radar-b",)]
    assert trial.incidents[0].paths["radar-b"][-1].t < START_TIME + 45
    assert trial.incidents[1].opened_t > START_TIME + 30


def test_new_track_number_of_one_radar_continues_the_incident(airspace):
    trial = airspace.run(airspace.fly("radar-1", {0: 1000, 70: 300}), airspace.fly("radar-2", {71: 290, 100: 0}))
    assert list_track_groups(trial) == [["radar-1", "radar-2"]]


def test_new_track_beside_a_continuing_one_is_another_object(airspace):
    trial = airspace.run(airspace.fly("radar-1", INTRUSION), airspace.fly("radar-2", {70.5: 295 + 10j, 100: 10j}))
    assert list_track_groups(trial) == [["radar-1"], ["radar-2"]]


@pytest.mark.parametrize(("lat", "lon"), [(47.0, 8.0), (-78.0, 179.99), (0.0, -0.02)])
def test_links_in_a_crowd_equal_the_true_pairs(create_airspace, lat, lon):
    airspace, rng, flights, expected = create_airspace(lat, lon), np.random.default_rng(1), [], set()
    for index in range(60):
        start, velocity = rng.uniform(300, 1200, 2) @ [1, 1j], rng.uniform(-12, 12, 2) @ [1, 1j]
        tracks = f"rid-{index}", f"camera-{index}"
        flights += [airspace.fly(track, {0: start, 20: start + 20 * velocity}) for track in tracks]
        expected |= {tracks, tracks[::-1]}
    assert collect_links(airspace.run(*flights), 15) == expected


@pytest.mark.parametrize("clock_offset", [-5.5, -3, 2, 3, 4, 5, 6])
def test_radar_with_a_clock_error_of_seconds_is_linked(airspace, clock_offset):
    flights = airspace.fly("rid-a", INTRUSION), airspace.fly("radar-a", INTRUSION, clock_offset=clock_offset)
    assert airspace.run(*flights, authorized=AUTHORIZED).incidents == []
    assert list_track_groups(airspace.run(*flights)) == [["radar-a", "rid-a"]]


def test_radar_with_a_latency_of_seconds_is_linked(airspace):
    trial = airspace.run(airspace.fly("rid-a", INTRUSION), airspace.fly("radar-a", INTRUSION, latency=4.0))
    assert list_track_groups(trial) == [["radar-a", "rid-a"]]


@pytest.mark.parametrize(("offset", "expected"), [(0, []), (40, [["camera-b"]])])
def test_short_track_opens_an_incident_unless_it_matches_an_authorized_drone(airspace, offset, expected):
    flights = airspace.fly("rid-a", {0: 0, 60: 0}), airspace.fly("camera-b", {30: offset, 33: offset})
    assert list_track_groups(airspace.run(*flights, authorized=AUTHORIZED)) == expected


def test_short_track_beside_the_echo_of_an_authorized_drone_opens_an_incident(airspace):
    flights = [airspace.fly(track, {0: 0, 60: 0}) for track in ("rid-a", "camera-a")]
    trial = airspace.run(*flights, airspace.fly("camera-b", {30: 10, 33: 10}), authorized=AUTHORIZED)
    assert list_track_groups(trial) == [["camera-b"]]


def test_echo_stays_in_the_incident_of_a_duplicate_id(airspace):
    paths = {0: 0, 90: 50j}, {15.5: 640, 65: 100, 90: 100}
    flights = [airspace.fly("rid-a", path) for path in paths]
    flights += [airspace.fly(f"radar-{index}", path) for index, path in enumerate(paths)]
    first, *others = airspace.run(*flights, authorized=AUTHORIZED).incidents
    assert (first.cause, first.tracks[:2]) == ("duplicate_id", ("rid-a", "radar-0"))
    assert [incident.tracks for incident in others] == [("radar-1",)]
