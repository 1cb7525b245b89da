"""Conversion of experts' votes to a mass function (Eq 26 of the evidence network paper)."""

import math
from collections.abc import Sequence

from streamer.maths.focal_sets import Masses


def compute_vote_masses(counts: Sequence[float]) -> Masses:
    """Return m({s}) = (1 - H) p(s) for each state s with votes, and the mass H on the set of all those states.

    p(s) is the state's fraction of the votes, and H is the entropy of p.
    `counts` has one entry per state and sums to the number of experts, so expert weights should have a mean of 1.
    The base of the logarithm is large enough to keep the entropy within 1.

    >>> {mask: round(mass, 4) for mask, mass in compute_vote_masses([4, 1, 0]).items()}
    {1: 0.5513, 2: 0.1378, 3: 0.3109}
    """
    expert_count = sum(counts)
    fractions = {1 << state: count / expert_count for state, count in enumerate(counts) if count > 0}
    base = max(expert_count, len(fractions), 2)
    entropy = min(-sum(fraction * math.log(fraction, base) for fraction in fractions.values()), 1.0)
    masses = {mask: (1 - entropy) * fraction for mask, fraction in fractions.items() if entropy < 1 - 1e-12}
    if len(fractions) > 1:
        masses[sum(fractions)] = entropy
    return masses
