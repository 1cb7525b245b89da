"""Readings below `motion.min_speed` are no evidence."""

import math

import pytest

from streamer import Engine, Reading
from tests.models import create_model


def compute_result(speeds, **output):
    model = create_model(
        outputs={"kind": {"memory": 100, "max_ignorance": 0.5, **output}},
        ageing={"fresh": 0, "stale": 1},
        motion={"min_speed": 15, "features": {"lowest": {"of": "speed", "take": "low"}}},
        inputs={"lowest": {"states": ["slow", "fast"], "grades": {"cuts": [50], "en": 1}}},
        evidence={
            "kind": {
                "states": ["jet", "car"],
                "tables": [{"parents": ["lowest"], "rows": {"fast": "jet", "slow": "car"}}],
            }
        },
    )
    return Engine(model).step([Reading("a", t, {"speed": speed}) for t, speed in enumerate(speeds)]).results["kind"]


def test_slow_readings_enter_no_feature_and_delay_the_first_verdict_only_briefly():
    # 200 vacuous seconds have the weight 0.1 * (1 - exp(-2)), which the evidence exceeds after 9 s.
    result = compute_result([8] * 200 + [80] * 20)
    assert result.state == [None] * 209 + ["jet"] * 11
    assert result.belief[:, 1].max() == pytest.approx(0)


def test_with_min_coverage_0_a_verdict_lasts_until_its_mean_has_faded():
    speeds, half_life = [80] * 1000 + [8] * 100, int(100 * math.log(2))
    assert compute_result(speeds).state[1000:] == [None] * 100
    assert compute_result(speeds, min_coverage=0).state[1000:] == ["jet"] * half_life + [None] * (100 - half_life)
