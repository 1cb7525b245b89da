"""Computes a conditional belief table from experts' votes (Eq 26)."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from streamer.errors import InputError, format_unknown_name, format_value
from streamer.maths.vote_masses import compute_vote_masses

Case = tuple[str, ...]
"""One state of each parent."""


@dataclass(frozen=True)
class Vote:
    case: Case
    state: str
    expert: str = ""
    count: float = 1
    """How many experts cast this vote."""
    weight: float = 1


@dataclass(frozen=True)
class BeliefRow:
    votes: dict[str, float]
    """Weighted counts, which sum to the number of experts."""
    masses: dict[str, float]
    """On single states, and on the set of all that were voted for, such as `a|b`."""


def belief_table(
    votes: Iterable[Vote], states: Sequence[str], weights: Mapping[str, float] | None = None
) -> dict[Case, BeliefRow]:
    """Compute each case's masses. Only the ratios of `weights` matter, and an expert of weight 0 is ignored.

    >>> votes = [Vote(("near",), "attack", count=3), Vote(("near",), "pass", count=2)]
    >>> round(belief_table(votes, ["attack", "pass"])["near",].masses["attack|pass"], 4)
    0.4182
    """
    votes_by_case: dict[Case, list[tuple[Vote, float]]] = {}
    for vote in votes:
        weight = (weights or {}).get(vote.expert, vote.weight)
        if vote.state not in states:
            raise InputError(format_unknown_name("state", vote.state, states))
        if not (0 <= weight < math.inf and 0 <= vote.count < math.inf):
            raise InputError(
                f"the vote on {format_value(', '.join(vote.case))} needs a weight and a count of 0 or more"
            )
        if weight and vote.count:
            votes_by_case.setdefault(vote.case, []).append((vote, weight))
    if not votes_by_case:
        raise InputError("votes: no vote has both a count and a weight above 0; add at least one")
    return {case: _compute_belief_row(weighted_votes, states) for case, weighted_votes in votes_by_case.items()}


def _compute_belief_row(weighted_votes: list[tuple[Vote, float]], states: Sequence[str]) -> BeliefRow:
    scale = sum(vote.count for vote, _ in weighted_votes) / sum(vote.count * weight for vote, weight in weighted_votes)
    counts = dict.fromkeys(states, 0.0)
    for vote, weight in weighted_votes:
        counts[vote.state] += vote.count * weight * scale
    masses = {
        "|".join(state for bit, state in enumerate(states) if members >> bit & 1): float(mass)
        for members, mass in sorted(
            compute_vote_masses(list(counts.values())).items(), key=lambda entry: entry[0].bit_count()
        )
    }
    return BeliefRow({state: count for state, count in counts.items() if count}, masses)
