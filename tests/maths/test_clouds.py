import numpy as np
import pytest

from streamer.maths import focal_sets
from streamer.maths.clouds import Cloud, compute_memberships, estimate_cloud_parameters, generate_droplets
from tests.models import create_model
from tests.oracles import compute_expected_membership


def test_membership_is_eq_18():
    assert compute_memberships([Cloud(0, 0, 2)], [2, -2, 0])[0] == pytest.approx(
        [0.606530659713, 0.606530659713, 1], abs=1e-5
    )


@pytest.mark.parametrize("he", [0.1, 0.4, 0.66])
def test_membership_is_the_expectation_over_the_random_entropy(he):
    values = np.linspace(90, 115, 41)
    expected = [compute_expected_membership(x, 100, 2, he) for x in values]
    assert compute_memberships([Cloud(100, 100, 2, he)], values)[0] == pytest.approx(
        expected, abs=2e-5 if he < 0.5 else 1e-3
    )


def test_open_spanning_and_circular_clouds():
    clouds = [Cloud(-np.inf, 10, 1), Cloud(20, 30, 1), Cloud(40, np.inf, 1)]
    assert compute_memberships(clouds, [-1e90, 25, 1e90, np.nan]).tolist() == np.eye(3, 4).tolist()
    north = compute_memberships([Cloud(350, 370, 10)], [0, 360, -720, 20, 340, 180], period=360)[0]
    assert north == pytest.approx([1, 1, 1, np.exp(-0.5), np.exp(-0.5), 0], abs=1e-5)


def test_the_backward_generator_recovers_the_forward_one():
    values, degrees = generate_droplets(25, 3, 0.6, 400_000, seed=1)
    assert estimate_cloud_parameters(values) == pytest.approx((25, 3, 0.6), abs=0.03)
    assert degrees.mean() == pytest.approx(2**-0.5, abs=0.005)
    assert generate_droplets(0, 1, 0.1, 5, seed=2)[0].tolist() == generate_droplets(0, 1, 0.1, 5, seed=2)[0].tolist()


def create_cloud_model(degrees, **options):
    """Return the result for the value 0 of an input whose clouds have the given memberships at 0."""
    clouds = {state: {"ex": float(np.sqrt(-2 * np.log(mu))), "en": 1} for state, mu in degrees.items()}
    return create_model(outputs=["x"], inputs={"x": {"clouds": clouds, **options}}).infer({"x": 0})["x"]


def test_both_rules_from_memberships_to_masses():
    degrees = {"H": 0.2, "M": 0.9, "L": 0.5}
    nested = create_cloud_model(degrees)
    assert [*nested.belief, *nested.plausibility, nested.ignorance] == pytest.approx(
        [0, 0.4, 0, 0.3, 1, 0.6, 0.3], abs=1e-5
    )
    normalised = create_cloud_model(degrees, masses="normalised")
    assert [*normalised.belief, normalised.ignorance] == pytest.approx(np.array([0.2, 0.9, 0.5, 0.2]) / 2.7, abs=1e-5)


def test_a_reading_between_the_clouds_is_ignorance_by_both_rules():
    for rule in ("nested", "normalised"):
        result = create_cloud_model({"a": 1e-30, "b": 1e-136}, masses=rule)
        assert (result.ignorance, result.coverage, result.state) == (1, 0, None)


@pytest.mark.parametrize("seed", range(8))
def test_any_clouds_give_exactly_their_nested_sets(seed):
    """Only reachable focal sets are compiled, so none may be missed, even if a wide cloud spans its neighbours."""
    rng = np.random.default_rng(seed)
    period = 100 if seed % 2 else None
    clouds = [Cloud(ex, ex, en, en / 10) for ex, en in zip(rng.uniform(0, 100, 7), rng.uniform(2, 25, 7), strict=True)]
    spec = {f"s{k}": {"ex": c.low, "en": c.en, "he": c.he} for k, c in enumerate(clouds)}
    values = rng.uniform(-100, 200, 1500)
    result = create_model(outputs=["x"], inputs={"x": {"clouds": spec, "period": period}}).infer({"x": values})["x"]
    for degrees, actual in zip(compute_memberships(clouds, values, period).T, result.probability, strict=True):
        masses = focal_sets.compute_consonant_masses(degrees)
        expected = [sum(mass / mask.bit_count() for mask, mass in masses.items() if mask >> s & 1) for s in range(7)]
        assert np.abs(actual - expected).max() < 1e-9
