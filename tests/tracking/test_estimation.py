"""Published positions and velocities against the true paths."""

import msgpack
import numpy as np
import orjson
import pytest

import streamer
from streamer.protocol.belief_jsonl import serialize_beliefs
from streamer.tracking.locations import COURSE, SPEED
from tests.flight_paths import (
    LAT,
    LON,
    MODEL,
    add_noise,
    convert_to_geodetic,
    create_circle,
    create_site,
    list_verdicts,
    run_path,
    sample_polyline,
)

LINE = sample_polyline([1000, 1000 + 2400j], 12)
ORBIT = 800 + 100 * np.exp(0.1j * np.arange(200))


def compute_velocity_error(step, path):
    values = step.locations.values
    velocity = values[:, SPEED] * 1j * np.exp(-1j * np.radians(values[:, COURSE]))
    return np.sqrt(np.mean(abs(velocity - np.gradient(path)[step.t.astype(int)])[step.t > 30] ** 2))


def describe_velocity(velocity):
    return {"speed": abs(velocity), "course": np.degrees(np.arctan2(velocity.real, velocity.imag)) % 360}


@pytest.mark.parametrize("deviation", [0.3, 2, 8, 40])
def test_sensor_noise_is_learned(deviation):
    engine, t = streamer.Engine(MODEL), np.cumsum(np.random.default_rng(1).uniform(1, 4, 100))
    path = add_noise(1000 + 12j * t, deviation)
    engine.step([streamer.Frame(["a"] * len(t), t, {"x": path.real, "y": path.imag})])
    assert engine.get_latest_values(["a"], ["position_noise"]).item() == pytest.approx(deviation, rel=0.35)


@pytest.mark.parametrize(("path", "deviation", "limit"), [(LINE, 1, 0.7), (LINE, 8, 2), (ORBIT, 1, 1), (ORBIT, 8, 3.5)])
def test_velocity_from_positions_alone(path, deviation, limit):
    """Differences of successive positions would have an error of 2 * deviation."""
    assert compute_velocity_error(run_path(add_noise(path, deviation)), path) < limit


@pytest.mark.parametrize("path", [LINE, ORBIT])
def test_a_right_reported_velocity_helps(path):
    noisy, reported = add_noise(path, 4), describe_velocity(add_noise(np.gradient(path), 0.2, seed=1))
    assert compute_velocity_error(run_path(noisy, **reported), path) < compute_velocity_error(run_path(noisy), path) / 2


@pytest.mark.parametrize("error_factor", [1.944, 1j, 0], ids=["knots", "heading", "zero"])
def test_a_wrong_reported_velocity_does_not_hurt(error_factor):
    noisy = add_noise(LINE, 2)
    step = run_path(noisy, create_site(), **describe_velocity(np.gradient(LINE) * error_factor))
    assert compute_velocity_error(step, LINE) < 1.2 * compute_velocity_error(run_path(noisy), LINE)
    assert set(list_verdicts(step, "intent", 45)) == {"transit"}


def test_an_outlier_and_repeated_positions_change_little():
    path = add_noise(LINE, 1)
    path[60] += 5000
    path[101:160:2] = path[100:160:2]
    assert compute_velocity_error(run_path(path), LINE) < 1


def test_a_lasting_jump_is_followed():
    step = run_path(np.append(LINE[:50], np.zeros(5)), create_site())
    assert [belief["zone"]["inside"] for belief in step[49:53]] == [False, False, True, True]


def test_an_offset_between_two_sensors_is_not_motion():
    events = [
        streamer.Reading("a", t + delay, {"x": position.real, "y": position.imag}, sensor)
        for t, fixes in enumerate(zip(add_noise(LINE, 0.5), add_noise(LINE + 6j + 25, 3, seed=1), strict=True))
        for sensor, delay, position in zip(("gnss", "radar"), (0, 0.5), fixes, strict=True)
    ]
    step = streamer.Engine(MODEL).step(events)
    assert np.abs(step.locations.values[60:, SPEED] - 12).mean() < 0.4
    assert set(list_verdicts(step, "intent", 30)) == {"transit"}


@pytest.mark.parametrize("origin", [(LAT, LON), (-16.5, 179.999), (78.2, 15.6)])
def test_published_position_follows_the_fixes_anywhere(origin):
    path = sample_polyline([-900 + 300j, 900 + 300j], 15)
    site = create_site(create_circle(origin=origin, ground_elevation=90))
    belief = run_path(path, site, origin=origin, altitude=130)[-1]
    expected = {name: float(value) for name, value in convert_to_geodetic(path[-1], origin).items()}
    assert {name: belief["position"][name] for name in expected} == pytest.approx(expected, abs=1e-6)
    assert belief["position"] == pytest.approx(expected | {"height": 40, "speed": 15, "course": 90, "t": 119}, abs=0.1)
    assert belief["zone"]["distance"] == pytest.approx(abs(path[-1]) - 150, abs=0.2)


@pytest.mark.parametrize("values", [{"x": 3000.0, "y": -4000.0}, {"range": 5000.0, "azimuth": 143.1301}])
def test_local_positions_lie_around_the_sites_origin(values):
    (belief,) = streamer.Engine(MODEL, site=create_site()).step([streamer.Reading("a", 0.0, values)])
    expected = convert_to_geodetic(3000 - 4000j)
    assert {name: belief["position"][name] for name in expected} == pytest.approx(expected, abs=3e-7)
    assert (belief["zone"]["distance"], belief["position"]["speed"]) == (4850, None)


@pytest.mark.parametrize("values", [{"lat": 91, "lon": 8}, {"lat": 47, "lon": 181}, {"lat": -95, "lon": 8}])
def test_an_impossible_coordinate_is_rejected(values):
    step = streamer.Engine(MODEL).step(
        [streamer.Reading("a", 0.0, values), streamer.Reading("b", 0.0, {"x": 1, "y": 1})]
    )
    assert step.track == ["b"]
    assert "expected a number from" in step.refused[0].reason


def create_mixed_events(seed):
    """Readings of geodetic, local and unlocated tracks, from two sensors, some late and some absurd."""
    random, events = np.random.default_rng(seed), []
    for index, position in enumerate(add_noise(sample_polyline([700, -200, 500j], 12), 3, seed)):
        position *= 1e5 if random.random() < 0.02 else 1
        geodetic = convert_to_geodetic(position) | {"height": random.choice([30, np.nan])}
        for track, values in (("a", geodetic), ("b", {"x": position.real, "y": position.imag}), ("c", {"range": 9})):
            t = index - random.choice([0, 0, 0, 1.2, 5])
            events.append(streamer.Reading(track, t, values, random.choice(["s1", "s2"]).item()))
    return events


@pytest.mark.parametrize("site", [None, create_site()])
def test_any_split_and_restore_gives_the_same_messages(site):
    events, engine, messages = create_mixed_events(0), streamer.Engine(MODEL, site=site), []
    for start in range(0, len(events), 37):
        messages += engine.step(events[start : start + 37])
        state = msgpack.unpackb(msgpack.packb(engine.snapshot()), strict_map_key=False)
        engine = streamer.Engine.restore(MODEL, state, site=site)
    assert messages == list(streamer.Engine(MODEL, site=site).step(events))
    assert list(engine.current()) == list({message["track"]: message for message in messages}.values())


@pytest.mark.parametrize("site", [None, create_site(create_circle('a "b" ü'))])
def test_lines_and_frames_hold_the_same_locations_as_messages(site):
    step = streamer.Engine(MODEL, site=site).step(create_mixed_events(1))
    assert b"".join(serialize_beliefs(step)) == b"".join(orjson.dumps(message) + b"\n" for message in step)
    frame = step.to_frame()
    assert ("zone" in frame) == bool(site)
    for entry in {"position", "zone"} & frame.keys():
        assert frame[entry] == {key: [message.get(entry, {}).get(key) for message in step] for key in frame[entry]}


def test_a_new_site_applies_from_the_next_position():
    engine = streamer.Engine(MODEL, site=create_site())
    engine.step([streamer.Reading("a", 0.0, convert_to_geodetic(0j))])
    engine = streamer.Engine.restore(MODEL, engine.snapshot(), site=create_site(create_circle("gate", 1000)))
    assert "zone" not in engine.current()[0]
    (belief,) = engine.step([streamer.Reading("a", 1.0, convert_to_geodetic(0j))])
    assert (belief["zone"]["name"], belief["zone"]["distance"]) == ("gate", 850)
