"""Computes the prior of a Bayesian root from experts' scores, by membership weighting."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from streamer.errors import InputError
from streamer.learning.weights import EntropyForm, entropy_weights
from streamer.maths.array_types import Floats, Ints
from streamer.model.model import Model
from streamer.names import find_name

DEFAULT_CUTS = (90.0, 80.0)
DEFAULT_GRADES = ("Good", "General", "Bad")


@dataclass(frozen=True)
class Prior:
    prior: Floats
    """(grades,)"""
    task_weights: Floats
    """(tasks,)"""
    memberships: Floats
    """The fraction of each task's scores in each grade: (tasks, grades)."""


@dataclass(frozen=True)
class RootPrior:
    """A `Prior` keyed by grade and task names."""

    prior: dict[str, float]
    cuts: list[float]
    task_weights: dict[str, float]
    memberships: dict[str, list[float]]


def grade_scores(scores: Floats, cuts: Sequence[float]) -> Ints:
    """Return each score's grade index in the order of `cuts`, or -1 for NaN. A score equal to a cut is above it.

    A single cut is treated as ascending, as in a model file.

    >>> grade_scores(np.array([90, 89.9, 80, 12]), [90, 80]).tolist()
    [0, 1, 1, 2]
    """
    steps = np.diff(cuts)
    if not len(cuts) or not np.isfinite(cuts).all() or not ((steps < 0).all() or (steps > 0).all()):
        raise InputError(f"the cuts {', '.join(f'{cut:g}' for cut in cuts)} must rise or fall, as 90,80 does")
    ascending_index = np.searchsorted(np.sort(cuts), scores, "right")
    return np.where(np.isnan(scores), -1, len(cuts) - ascending_index if cuts[0] > cuts[-1] else ascending_index)


def get_model_cuts(model: Model | None) -> dict[str, list[float]]:
    """Return the cuts of each graded input, and of each root whose source is such an input."""
    if model is None:
        return {}
    cuts = {name: spec.grades.cuts for name, spec in model.spec.inputs.items() if spec.grades}
    return cuts | {name: cuts[node.source] for name, node in model.network.bayesian.items() if node.source in cuts}


def _resolve_grading(
    root: str, cuts: Sequence[float], states: Sequence[str], model: Model | None
) -> tuple[Sequence[float], Sequence[str]]:
    """Return a root's cuts and grades: from the arguments, else from `model`, else the paper's defaults."""
    model_states = model.states if model else {}
    name = find_name(root, model_states) or root
    default_cuts = get_model_cuts(model).get(name, DEFAULT_CUTS)
    grades = states or model_states.get(name, DEFAULT_GRADES)
    if not states and name in model_states and name not in get_model_cuts(model) and tuple(grades) != DEFAULT_GRADES:
        raise InputError(f"{name}: the model defines no cuts for state {grades[0]}; give --cuts and --states")
    if not states:  # the states' order is fixed, so the cuts follow it
        cuts = sorted(cuts, reverse=default_cuts[0] > default_cuts[-1])
    cuts = cuts or default_cuts
    if len(set(grades)) != len(cuts) + 1:
        raise InputError(
            f"{name}: the cuts define {len(cuts) + 1} grades, but the states are {', '.join(grades)};"
            " give --cuts and --states that match"
        )
    return cuts, grades


def membership_prior(scores: ArrayLike, cuts: Sequence[float] = DEFAULT_CUTS, form: EntropyForm = "classic") -> Prior:
    """Compute prior = task weights @ memberships, with entropy weights. `scores` has shape (experts, tasks)."""
    values = np.asarray(scores, dtype=float)
    weights = entropy_weights(values, form)
    counts = (grade_scores(values, cuts)[..., None] == np.arange(len(cuts) + 1)).sum(axis=0)
    memberships = counts / counts.sum(axis=1, keepdims=True)
    return Prior(weights @ memberships, weights, memberships)


def compute_root_priors(
    roots: Mapping[str, tuple[list[str], Floats]],
    cuts: Sequence[float],
    states: Sequence[str],
    form: EntropyForm,
    model: Model | None,
) -> dict[str, RootPrior]:
    """Compute each root's prior. `roots` maps its name to its task names and its scores, (experts, tasks)."""
    priors = {}
    for root, (tasks, scores) in roots.items():
        root_cuts, grades = _resolve_grading(root, cuts, states, model)
        if not cuts and tuple(root_cuts) == DEFAULT_CUTS and not (scores > 10).any():
            raise InputError(
                f"{root}: no score is above 10, but the grades are cut at 90 and 80;"
                " give --cuts on the scores' own scale, such as 9,8"
            )
        result = membership_prior(scores, root_cuts, form)
        priors[root] = RootPrior(
            dict(zip(grades, result.prior.tolist(), strict=True)),
            list(root_cuts),
            dict(zip(tasks, result.task_weights.tolist(), strict=True)),
            dict(zip(tasks, result.memberships.tolist(), strict=True)),
        )
    return priors
