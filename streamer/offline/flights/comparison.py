"""Statistics over flights: group means, and differences from a baseline. Each flight is one sample."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from streamer.offline.flights.results import Flight

CONFIDENCE = 0.95
MIN_STANDARD_DEVIATION = 1.0
"""In score points. A few flights with equal scores do not show that the next would have that score too."""
UNKNOWN_GROUP = "unknown"

GroupKey = Literal["vehicle", "firmware"]
Interval = tuple[float, float]


class Sample(NamedTuple):
    """The scores of one flight, by output and stage. The stage None is the whole flight."""

    group: str
    scores: Mapping[tuple[str, str | None], float]


@dataclass(frozen=True)
class Mean:
    flights: int
    """The number of flights that have a score."""
    score: float | None
    interval: Interval | None


@dataclass(frozen=True)
class Group:
    name: str
    flights: int
    means: dict[str, Mean]


@dataclass(frozen=True)
class Difference:
    output: str
    stage: str | None
    group: str | None
    baseline: Mean
    current: Mean
    difference: float | None
    interval: Interval | None
    """None unless both sides have a score, and one of them has two."""
    verdict: Literal["better", "worse", "no clear change", "too few flights"]

    @property
    def fails_gate(self) -> bool:
        """Whether `--fail-if-worse` fails: a difference that cannot be tested must not pass for a good one."""
        return self.verdict in ("worse", "too few flights")

    def format_difference(self) -> str:
        interval = f" ({self.interval[0]:+.1f} to {self.interval[1]:+.1f})" if self.interval else ""
        return "unknown" if self.difference is None else f"{self.difference:+.1f}{interval}"

    def __str__(self) -> str:
        return f"{self.output} against the baseline: {self.format_difference()}, {self.verdict}"


def create_sample(flight: Flight, group_by: GroupKey | None) -> Sample:
    """Return the scores that `flight` has."""
    periods = [(None, flight.overall), *flight.stages.items()]
    return Sample(
        (group_by and getattr(flight, group_by)) or UNKNOWN_GROUP,
        {
            (output, stage): rating.score
            for stage, period in periods
            for output, rating in period.ratings.items()
            if rating.score is not None
        },
    )


def compute_t_quantile(degrees_of_freedom: float) -> float:
    """Return the two-sided CONFIDENCE quantile of Student's t distribution, for at least one degree of freedom.

    With t = sqrt(v) tan(a), the density of the angle a on [0, pi/2] is proportional to cos(a)^(v - 1).
    """
    angles = np.linspace(0, min(math.pi / 2, 12 / math.sqrt(degrees_of_freedom)), 2001)
    density = np.cos((angles[1:] + angles[:-1]) / 2) ** (degrees_of_freedom - 1)
    cumulative = np.append(0, np.cumsum(density)) / density.sum()
    return math.sqrt(degrees_of_freedom) * math.tan(np.interp(CONFIDENCE, cumulative, angles))


def summarize_groups(samples: Sequence[Sample], outputs: Sequence[str]) -> list[Group]:
    """Return the mean scores of each group, in order of appearance."""
    return [
        Group(name, len(members), {output: _compute_mean(_list_scores(members, output, None)) for output in outputs})
        for name, members in _split_groups(samples).items()
    ]


def compare_samples(
    baseline: Sequence[Sample], current: Sequence[Sample], outputs: Sequence[str], stages: Sequence[str]
) -> list[Difference]:
    """Compare each output over whole flights, then in each stage and each known group that both sides have."""
    baseline_groups, current_groups = _split_groups(baseline), _split_groups(current)
    shared_groups = [name for name in current_groups if name in baseline_groups and name != UNKNOWN_GROUP]
    scopes = [(stage, None, baseline, current) for stage in (None, *stages)]
    differences = []
    for output in outputs:
        for stage, group, *sides in [
            *scopes,
            *((None, g, baseline_groups[g], current_groups[g]) for g in shared_groups),
        ]:
            before, after = (_list_scores(side, output, stage) for side in sides)
            if stage is None or (before and after):
                differences.append(_compare_scores(output, stage, group, before, after))
    return differences


def _compare_scores(
    output: str, stage: str | None, group: str | None, before: list[float], after: list[float]
) -> Difference:
    scope = output, stage, group, _compute_mean(before), _compute_mean(after)
    if not (before and after):
        return Difference(*scope, None, None, "too few flights")
    difference = float(np.mean(after) - np.mean(before))
    if len(before) == len(after) == 1:
        return Difference(*scope, round(difference, 1), None, "too few flights")
    if min(len(before), len(after)) == 1:
        # A prediction interval: the single flight is assumed to vary as the other side's flights do.
        scores = max(before, after, key=len)
        variance, degrees_of_freedom = _compute_variance(scores) * (1 + 1 / len(scores)), len(scores) - 1.0
    else:
        # Welch's interval, with the Welch-Satterthwaite degrees of freedom.
        counts = np.array([len(before), len(after)])
        variances = np.array([_compute_variance(before), _compute_variance(after)]) / counts
        variance = variances.sum()
        degrees_of_freedom = variance**2 / (variances**2 / (counts - 1)).sum()
    low, high = interval = _compute_interval(difference, variance, degrees_of_freedom)
    return Difference(
        *scope, round(difference, 1), interval, "better" if low > 0 else "worse" if high < 0 else "no clear change"
    )


def _compute_mean(scores: list[float]) -> Mean:
    if len(scores) < 2:
        return Mean(len(scores), scores[0] if scores else None, None)
    mean = float(np.mean(scores))
    low, high = _compute_interval(mean, _compute_variance(scores) / len(scores), len(scores) - 1)
    return Mean(len(scores), round(mean, 1), (max(low, 0.0), min(high, 100.0)))


def _compute_variance(scores: list[float]) -> float:
    return max(float(np.var(scores, ddof=1)), MIN_STANDARD_DEVIATION**2)


def _compute_interval(estimate: float, variance: float, degrees_of_freedom: float) -> Interval:
    margin = compute_t_quantile(degrees_of_freedom) * math.sqrt(variance)
    return round(max(estimate - margin, -100.0), 1), round(min(estimate + margin, 100.0), 1)


def _list_scores(samples: Iterable[Sample], output: str, stage: str | None) -> list[float]:
    return [sample.scores[output, stage] for sample in samples if (output, stage) in sample.scores]


def _split_groups(samples: Iterable[Sample]) -> dict[str, list[Sample]]:
    groups = defaultdict(list)
    for sample in samples:
        groups[sample.group].append(sample)
    return groups
