import itertools
import math
from collections import defaultdict

import numpy as np
import pytest

from streamer.maths import focal_sets
from streamer.maths.vote_masses import compute_vote_masses
from tests.models import fuse_sensor_masses

SETS = focal_sets.get_power_set(3)


def combine_by_definition(rule, sources):
    fused, conflict = defaultdict(float), 0
    for choice in itertools.product(*(source.items() for source in sources)):
        masks, masses = zip(*choice, strict=True)
        product, common = math.prod(masses), np.bitwise_and.reduce(masks)
        conflict += product * (not common)
        if common or rule == "yager":
            fused[common or 7] += product
        elif rule == "dubois-prade":
            fused[np.bitwise_or.reduce(masks)] += product
        elif rule == "pcr6":
            for mask, mass in choice:
                fused[mask] += product * mass / sum(masses)
    return SETS.to_vector(fused) / sum(fused.values()), conflict


@pytest.mark.parametrize("rule", ["dempster", "yager", "dubois-prade", "pcr6"])
@pytest.mark.parametrize("sensors", [2, 3, 4])
def test_rules_match_their_definitions(rule, sensors):
    rng = np.random.default_rng(sensors)
    cases = [[focal_sets.compute_consonant_masses(rng.random(3)) for _ in range(sensors)] for _ in range(20)]
    fused, non_conflict_mass = fuse_sensor_masses(
        rule, SETS, np.array([[SETS.to_vector(m) for m in case] for case in cases]).transpose(1, 2, 0)
    )
    for k, case in enumerate(cases):
        masses, conflict = combine_by_definition(rule, case)
        assert [*fused[:, k], 1 - non_conflict_mass[k]] == pytest.approx([*masses, conflict], abs=1e-12)


@pytest.mark.parametrize("rule", ["dempster", "yager", "dubois-prade", "pcr6", "average"])
def test_sixteen_sensors_in_total_conflict_still_give_masses(rule):
    masses = np.array([SETS.to_vector({1 << k % 2: 1.0}) for k in range(16)])[..., None]
    fused, non_conflict_mass = fuse_sensor_masses(rule, SETS, masses)
    assert non_conflict_mass[0] == 0
    assert fused.sum() == pytest.approx(1) and fused.min() >= 0
    assert rule not in ("dempster", "yager") or fused[-1, 0] == 1


def test_the_average_is_weighted():
    masses = np.array([SETS.to_vector({1: 1.0}), SETS.to_vector({2: 1.0})])[..., None]
    assert fuse_sensor_masses("average", SETS, masses, np.array([[0.9], [0.3]]))[0][:2, 0] == pytest.approx(
        [0.75, 0.25]
    )


def test_votes_stay_masses_where_eq_26_does_not():
    assert compute_vote_masses([1, 0]) == {1: 1}
    assert compute_vote_masses([2 / 3, 2 / 3, 2 / 3]) == pytest.approx({7: 1})
