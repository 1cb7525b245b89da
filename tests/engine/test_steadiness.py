from typing import get_args

import numpy as np
import pymap3d
import pytest
from scipy import signal

from streamer import Engine, Frame
from streamer.engine import velocity_filter
from streamer.engine.motion_features import MotionFeatures
from streamer.maths.jit import compiled
from streamer.model.model import parse_model
from streamer.model.schema.motion import MotionSpec, TimeFraction

FEATURES = {name: {"of": name} for name in get_args(TimeFraction)}
STEADY = dict.fromkeys(FEATURES, 1) | {"hovering": 0, "manoeuvring": 0}
TIMES = np.arange(300.0)


def compute_features(t, columns, features=FEATURES, slots=None, batch_starts=()):
    spec = MotionSpec(features=features, use_height=True)
    fields = spec.get_field_units()
    motion = MotionFeatures(spec, range(len(fields) + len(features)))
    slots = np.zeros(len(t), np.intp) if slots is None else slots
    values = np.column_stack([np.broadcast_to(columns.get(name, np.nan), len(t)) for name in (*fields, *features)])
    state = np.tile(motion.initial_state, (slots.max() + 1, 1))
    for batch in map(slice, [0, *batch_starts], [*batch_starts, len(t)]):
        motion.update(state, slots[batch], t[batch], values[batch], np.zeros(values[batch].shape))
    return dict(zip(features, values.T[len(fields) :], strict=True))


def compute_final_features(t, columns, **options):
    return {name: values[-1] for name, values in compute_features(t, columns, **options).items()}


def create_line(t, speed=10.0):
    return {"x": 0.6 * speed * t, "y": 0.8 * speed * t, "altitude": 50 + 0 * t}


def create_orbit(t):
    return {"x": 80 * np.sin(t / 8), "y": 80 * np.cos(t / 8), "altitude": 50 + 2 * t}


def create_irregular_path(t):
    return {
        "x": 40 * np.sin(t / 5) + 14 * np.sin(t / 2.3),
        "y": 30 * np.sin(t / 3.7 + 1) + 9 * np.sin(t / 1.9),
        "altitude": 50 + 6 * np.sin(t / 2.9),
    }


def add_noise(columns, sigma):
    rng = np.random.default_rng(0)
    return {name: values + rng.normal(0, sigma, len(values)) for name, values in columns.items()}


@compiled
def filter_steps(distances, durations):
    state = np.zeros(velocity_filter.HEADER_SIZE + velocity_filter.AXIS_SIZE)
    history = np.empty((len(distances), 2))
    for index in range(len(distances)):
        state[velocity_filter.PENDING_SECONDS] = durations[index]
        state[velocity_filter.HEADER_SIZE + velocity_filter.PENDING_DISTANCE] = distances[index]
        velocity_filter.apply_pending_step(state, 0, 1)
        history[index, 0] = velocity_filter.get_stage(state, 0, 0, 2)
        history[index, 1] = state[velocity_filter.VELOCITY_NOISE]
    return history.T


def test_the_filter_matches_a_continuous_third_order_system():
    fine_times = np.arange(0, 100.01, 0.05)
    _, expected, _ = signal.lsim(([1], [1, 3, 3, 1]), 5 * np.sin(fine_times / 10), fine_times)
    velocity, _ = filter_steps(np.diff(-50 * np.cos(fine_times[::20] / 10)), np.ones(100))
    np.testing.assert_allclose(velocity[10:], expected[20::20][10:], atol=0.02)


@pytest.mark.parametrize("sigma", [0.5, 2, 8])
def test_the_estimated_velocity_noise_matches_the_observed_noise(sigma):
    rng = np.random.default_rng(0)
    durations = rng.choice([1.0, 1.0, 1.0, 2.0], 5000)
    velocity, noise = filter_steps(np.diff(rng.normal(0, sigma, 5001)), durations)
    assert noise[50:].mean() == pytest.approx(velocity[50:].std(), rel=0.3)


@pytest.mark.parametrize("columns", [create_line(TIMES, 3), create_line(TIMES, 30), create_orbit(TIMES)])
def test_lines_and_climbing_orbits_are_steady(columns):
    assert compute_final_features(TIMES, columns) == pytest.approx(STEADY, abs=0.03)


def test_an_irregular_path_is_not_steady():
    result = compute_final_features(TIMES, create_irregular_path(TIMES))
    assert max(result[name] for name in ("steady_speed", "cruising", "steady_course", "steady_height")) < 0.45
    assert result["manoeuvring"] > 0.5


def test_hovering_is_a_fraction_of_all_time_and_does_not_dilute_the_other_features():
    t = np.arange(1000.0)
    result = compute_final_features(t, create_line(np.minimum(t, 600)))
    assert result == pytest.approx(STEADY | {"hovering": 0.4}, abs=0.02)
    faded = compute_final_features(t, create_line(np.minimum(t, 900)), features={"f": {"of": "hovering", "over": 100}})
    assert faded["f"] == pytest.approx(1 - 1 / np.e, abs=0.03)


def test_a_vertical_climb_is_not_hovering_and_has_no_moving_time():
    result = compute_final_features(TIMES, {"x": 0.0, "y": 0.0, "altitude": 2 * TIMES})
    assert result.pop("hovering") < 0.01
    assert np.isnan(list(result.values())).all()


def test_there_is_no_value_in_the_first_five_seconds():
    for values in compute_features(TIMES, create_line(TIMES)).values():
        np.testing.assert_array_equal(np.isnan(values), TIMES < 5)


@pytest.mark.parametrize("create_path", [create_orbit, create_irregular_path])
def test_the_sampling_rate_and_dropped_readings_change_little(create_path):
    expected = compute_final_features(TIMES, create_path(TIMES))
    fast_times, sparse_times = np.arange(0, 299.01, 0.1), TIMES[np.random.default_rng(0).random(len(TIMES)) > 0.3]
    assert compute_final_features(fast_times, create_path(fast_times)) == pytest.approx(expected, abs=0.03)
    assert compute_final_features(sparse_times, create_path(sparse_times)) == pytest.approx(expected, abs=0.12)


def test_two_metres_of_noise_leave_a_line_steady_and_a_hover_stationary():
    assert compute_final_features(TIMES, add_noise(create_line(TIMES), 2)) == pytest.approx(STEADY, abs=0.15)
    assert compute_final_features(TIMES, add_noise(create_line(TIMES, 0), 2))["hovering"] > 0.85


def test_a_reported_velocity_replaces_noisy_positions():
    columns = create_irregular_path(TIMES)
    east, north = ((create_irregular_path(TIMES + 1e-4)[name] - columns[name]) / 1e-4 for name in "xy")
    reported = {"speed": np.hypot(east, north), "course": np.degrees(np.arctan2(east, north))}
    result = compute_final_features(TIMES, add_noise(columns, 8) | reported | {"altitude": columns["altitude"]})
    assert result == pytest.approx(compute_final_features(TIMES, columns), abs=0.03)


def test_geodetic_positions_and_height_equal_local_positions_and_altitude():
    local = create_irregular_path(TIMES)
    lat, lon, _ = pymap3d.enu2geodetic(local["x"], local["y"], 0, 47, 8, 0)
    result = compute_final_features(TIMES, {"lat": lat, "lon": lon, "height": local["altitude"]})
    assert result == pytest.approx(compute_final_features(TIMES, local), abs=0.005)


@pytest.mark.parametrize("has_altitude", [TIMES % 2 == 0, TIMES < 100, TIMES > 100])
def test_altitude_and_height_are_never_subtracted(has_altitude):
    columns = create_line(TIMES) | {"altitude": np.where(has_altitude, 140.0, np.nan), "height": 50.0}
    assert compute_final_features(TIMES, columns)["steady_height"] == pytest.approx(1)


@pytest.mark.parametrize("row", [0, 150])
@pytest.mark.parametrize(("field", "value"), [("x", 9e4), ("altitude", 3e4), ("altitude", 1e300)])
def test_an_outlier_is_ignored(row, field, value):
    columns = create_line(TIMES)
    columns[field][row] = value
    assert compute_final_features(TIMES, columns) == pytest.approx(STEADY, abs=1e-3)


def test_a_manoeuvre_within_a_gap_is_not_counted():
    t = np.delete(TIMES, slice(100, 130))
    columns = create_line(np.where(t < 100, t, 150 - t))
    assert compute_final_features(t, columns) == pytest.approx(STEADY, abs=1e-3)


def test_any_split_into_batches_gives_the_same_features():
    rng = np.random.default_rng(0)
    t = np.cumsum(rng.exponential(0.3, 900)) + rng.normal(0, 0.3, 900)
    columns = create_irregular_path(t) | {"speed": rng.uniform(4, 6, 900), "course": rng.uniform(0, 30, 900)}
    for values in columns.values():
        values[rng.random(900) < 0.2] = np.nan
    slots = rng.integers(0, 3, 900)
    expected = compute_features(t, columns, slots=slots)
    for name, values in compute_features(t, columns, slots=slots, batch_starts=range(1, 900)).items():
        np.testing.assert_array_equal(values, expected[name])
        assert 0 <= np.nanmin(values) <= np.nanmax(values) <= 1


def test_the_engine_uses_height_and_continues_from_a_snapshot():
    model = parse_model("""
        format: 1
        name: steady
        outputs: [level]
        motion: {use_height: true, features: {steady_height: {of: steady_height, over: 60}}}
        inputs: {steady_height: {states: [low, high], grades: {cuts: [0.5], en: 0.1}}}
        evidence: {level: {states: [low, high], tables: [{parents: [steady_height], rows: {low: low, high: high}}]}}
    """)
    columns = create_irregular_path(TIMES)
    columns["height"] = columns.pop("altitude")
    engine = Engine(model)
    for rows in (slice(0, 280), slice(280, 300)):
        engine = Engine.restore(model, engine.snapshot())
        engine.step(
            [Frame(["a"] * len(TIMES[rows]), TIMES[rows], {name: column[rows] for name, column in columns.items()})]
        )
    expected = compute_final_features(TIMES, columns, features={"f": {"of": "steady_height", "over": 60}})["f"]
    assert engine.get_latest_values(["a"], ["steady_height"]).item() == pytest.approx(expected)
