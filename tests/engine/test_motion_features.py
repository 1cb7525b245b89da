import numpy as np
import pymap3d
import pytest
from pydantic import ValidationError

from streamer.engine.motion_features import QUANTITIES, MotionFeatures
from streamer.model.schema.motion import FIELDS, MotionSpec

EVERYTHING = {name: {"of": name} for name in QUANTITIES} | {
    f"{of}_{take}_{over}": {"of": of, "take": take, "over": over}
    for of in ("speed", "altitude", "turn_rate")
    for take in ("mean", "spread", "peak", "low", "relative")
    for over in (60, None)
}


def compute_features(t, columns, feature_specs=EVERYTHING, keys=None, cuts=(), ages=None, **settings):
    motion = MotionFeatures(MotionSpec(features=feature_specs, **settings), range(len(FIELDS) + len(feature_specs)))
    keys = np.zeros(len(t), dtype=int) if keys is None else keys
    raw = np.column_stack([np.broadcast_to(columns.get(name, np.nan), len(t)) for name in FIELDS]).astype(float)
    state = np.tile(motion.initial_state, (keys.max() + 1, 1))
    values = np.hstack((raw, np.full((len(t), len(feature_specs)), np.nan)))
    ages = np.zeros(raw.shape) if ages is None else np.fmax(ages, 0)
    for part in map(slice, [0, *cuts], [*cuts, len(t)]):
        motion.update(state, keys[part], t[part].astype(float), values[part], ages[part])
    return dict(zip(feature_specs, values.T[len(FIELDS) :], strict=True))


def generate_orbit(t, radius=1000, speed=50):
    """Generate a clockwise orbit about (3000, 0) that climbs at 2 m/s."""
    angle = speed * t / radius
    return {"x": 3000 + radius * np.sin(angle), "y": radius * np.cos(angle), "altitude": 100 + 2 * t}


def test_an_orbit_has_the_features_of_a_circle():
    t = np.arange(0, 4 * np.pi * 20, 0.1)
    last = {name: values[-1] for name, values in compute_features(t, generate_orbit(t), smooth=0.5).items()}
    expected = {
        "speed": 50,
        "fix_speed": 50,
        "turn_rate": np.degrees(50 / 1000),
        "vertical_rate": 2,
        "circling": 1,
        "extent": 1000,
        "offset": 1000,
        "width": 1000 / np.sqrt(2),
        "range": np.hypot(3000, 1000),
        "azimuth": np.degrees(np.arctan2(3000, 1000)),
        "closing_speed": -50 * 3000 / np.hypot(3000, 1000),
        "aspect": 90 + np.degrees(np.arctan2(3000, 1000)),
        "altitude_mean_None": 100 + t[-1],
        "altitude_spread_None": 2 * t[-1] / np.sqrt(12),
        "altitude_peak_None": 100 + 2 * t[-1],
        "altitude_low_None": 100,
    }
    assert {name: last[name] for name in expected} == pytest.approx(expected, rel=0.01)
    assert last["straightness"] < 0.01 and last["alignment"] < 0.01


def test_survey_lines_are_aligned_but_not_straight():
    t = np.arange(1201.0)
    actual = compute_features(t, {"speed": 30, "course": np.where(t // 100 % 2, 200, 20)})
    assert actual["alignment"][-1] == pytest.approx(1)
    assert actual["straightness"][-1] < 0.01


def test_the_past_fades_and_a_peak_sinks_at_the_stated_rate():
    t = np.arange(0, 1060.05, 0.1)
    actual = compute_features(t, {"speed": np.where(t <= 1000, 30, 10)})
    assert actual["speed_mean_60"][-1] == pytest.approx(10 + 20 / np.e, rel=1e-3)
    assert actual["speed_peak_60"][-1] == pytest.approx(10 + 20 / np.e, rel=1e-3)
    assert actual["speed_peak_None"][-1] == 30
    assert actual["speed_relative_None"][-1] == pytest.approx(1 / 3)
    assert actual["speed_spread_60"][9000] == 0


@pytest.mark.parametrize(("lat", "lon"), [(48, 2), (-70, 179.99)])
def test_geodetic_fixes_agree_with_local_ones(lat, lon):
    t = np.arange(300.0)
    local = generate_orbit(t)
    local["x"] -= 3000
    lats, lons, _ = pymap3d.enu2geodetic(local["x"], local["y"], 0, lat, lon, 0)
    geodetic = {"lat": lats, "lon": lons, "altitude": local["altitude"]}
    expected = compute_features(t, local)
    sited, free = compute_features(t, geodetic, site={"lat": lat, "lon": lon}), compute_features(t, geodetic)
    assert sited["range"] == pytest.approx(expected["range"], rel=1e-4)
    assert np.isnan(free["range"]).all()
    for name in ("speed", "turn_rate", "extent", "width"):
        assert sited[name][-1] == pytest.approx(expected[name][-1], rel=1e-4)
        assert free[name][-1] == pytest.approx(expected[name][-1], rel=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_any_split_into_batches_gives_the_same_features(seed):
    rng = np.random.default_rng(seed)
    n = 300
    t = np.round(np.cumsum(rng.exponential(1, n)) + rng.normal(0, 2, n)) + 100 * (np.arange(n) > 200)
    columns = generate_orbit(t) | {"speed": rng.uniform(40, 60, n), "course": rng.uniform(0, 360, n)}
    for values in columns.values():
        values[rng.random(n) < 0.3] = np.nan
        values[rng.random(n) < 0.02] = 1e5
    options = {"keys": rng.integers(0, 4, n), "ages": rng.choice([np.nan, 0, 1.5], (n, len(FIELDS)))}
    full_result = compute_features(t, columns, **options)
    for cuts in (np.arange(1, n), np.unique(rng.integers(1, n, 12))):
        for name, values in compute_features(t, columns, cuts=cuts, **options).items():
            np.testing.assert_allclose(values, full_result[name], rtol=1e-6, atol=1e-6, err_msg=name)


def test_noisy_fixes_give_the_same_means_at_1_and_10_hz():
    t = np.arange(0, 600, 0.1)
    rng = np.random.default_rng(0)
    columns = {name: values + rng.normal(0, 3, len(t)) for name, values in generate_orbit(t).items()}
    fast = compute_features(t, columns, smooth=5)
    slow = compute_features(t[::10], {name: values[::10] for name, values in columns.items()}, smooth=5)
    for name in ("speed_mean_60", "turn_rate_mean_60", "altitude_spread_60", "extent", "circling"):
        assert slow[name][-1] == pytest.approx(fast[name][-10], rel=0.03), name


@pytest.mark.parametrize("row", [0, 150])
@pytest.mark.parametrize(("field", "value"), [("x", 9e4), ("altitude", 3e4), ("altitude", 1e300), ("speed", 900)])
def test_a_wild_value_leaves_no_trace(row, field, value):
    t = np.arange(600.0)
    columns = generate_orbit(t) | {"speed": np.full(len(t), 50.0)}
    clean = compute_features(t, columns)
    columns[field][row] = value
    for name, values in compute_features(t, columns).items():
        assert values[-1] == pytest.approx(clean[name][-1], rel=0.1, abs=0.03), name


def test_partial_readings_merge_and_reported_speed_is_not_mixed_with_measured():
    t = np.arange(100.0)
    fix = t % 2 == 1
    columns = {"x": np.where(fix, 40 * t, np.nan), "y": 0, "speed": np.where(fix, np.nan, 50)}
    actual = compute_features(t, columns)
    assert actual["speed_mean_None"][-2] == pytest.approx(50)
    assert actual["fix_speed"][-1] == pytest.approx(40)
    assert np.isnan(actual["speed"][fix]).all()


def test_no_rate_crosses_a_gap_and_late_or_repeated_fixes_do_not_count():
    t = np.array([0, 10, 20, 5, 1000, 1010, 1020.0])
    ages = np.zeros((len(t), len(FIELDS)))
    ages[-1] = 10
    actual = compute_features(t, {"x": [0, 100, 200, 50, 300, 500, 500], "y": 0}, ages=ages)
    np.testing.assert_allclose(actual["speed"], [np.nan, 10, 10, np.nan, np.nan, 20, 20])


@pytest.mark.parametrize(
    ("feature", "message"),
    [({"of": "course", "take": "mean"}, "course has no mean"), ({"of": "speed", "over": 5}, "add `take`")],
)
def test_a_feature_that_makes_no_sense_is_refused(feature, message):
    with pytest.raises(ValidationError, match=message):
        MotionSpec(features={"f": feature})
