"""Reduces the beliefs of one run to a flight's levels and scores."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from streamer.maths.array_types import Floats
from streamer.model.description import list_graded_outputs
from streamer.model.explain.limiting_factors import UNMEASURED
from streamer.model.model import Model
from streamer.model.network import get_ancestral_set
from streamer.model.result import NO_VERDICT
from streamer.offline.flights.events import Occurrence, find_events
from streamer.offline.flights.results import Flight, FlightEvent, LimitingIndicator, Period, Rating
from streamer.offline.reports.belief_history import BeliefHistory, Run
from streamer.offline.reports.indicator_summary import Rows

MIN_KNOWN_FRACTION = 0.5
MIN_LIMITING_POINTS = 0.1
MAX_LIMITING_INDICATORS = 5


def get_output_ranks(model: Model) -> dict[str, Floats]:
    """Return each state's distance from the best, for the graded outputs and the outputs that are their ancestors."""
    nodes = model.network.bayesian
    ordered = get_ancestral_set(nodes, list_graded_outputs(model))
    return {name: nodes[name].ranks for name in model.outputs if name in ordered}


def rate_flight(history: BeliefHistory, run: Run, file: str, track: str | None) -> Flight:
    """Rate the time in flight of `run`, whose rows have the column `conditions` of `classify_event_fields`."""
    model = history.model
    occurrences, in_flight = find_events(model, run.rows["conditions"])
    rows, seconds = run.rows[in_flight], run.seconds[in_flight]
    # An event that ends the flight belongs to the stage in which it was flown, not to the one that follows.
    last_flown_rows = np.maximum.accumulate(np.where(in_flight, np.arange(len(in_flight)), 0))
    stages = {}
    for index, name in enumerate(model.stages):
        if seconds[is_stage := rows["stage"] == index].any():
            stage_events = [event for event in occurrences if run.rows["stage"][last_flown_rows[event.row]] == index]
            stages[name] = _rate_period(history, rows[is_stage], seconds[is_stage], stage_events)
    events = [FlightEvent(round(float(run.rows["t"][row]), 3), kind) for row, kind in occurrences]
    headline = next(
        (str(event) for event in events if model.spec.events[event.kind].critical),
        None if in_flight.any() else "never in flight",
    )
    is_measured = (run.rows["conditions"] != UNMEASURED).any(axis=0)
    event_counts = {
        kind: sum(event.kind == kind for event in events) if is_measured[index] else None
        for index, kind in enumerate(model.spec.events)
    }
    overall = _rate_period(history, rows, seconds, occurrences)
    return Flight(file, track, overall, stages, events, event_counts, headline)


def _rate_period(history: BeliefHistory, rows: Rows, seconds: Floats, occurrences: Sequence[Occurrence]) -> Period:
    model, ratings = history.model, {}
    output_ranks = get_output_ranks(model)
    for name in model.outputs:
        states, ranks = model.states[name], output_ranks.get(name)
        rating = _rate_output(rows[f"verdict {name}"], rows[f"probability {name}"], seconds, states, ranks)
        if name in history.indicators:
            rating = replace(rating, limiting=_list_limiting_indicators(history, name, rows, seconds))
        for kind in dict.fromkeys(kind for _, kind in occurrences):
            if (cap := model.spec.events[kind].caps.get(name)) is not None:
                rating = _apply_cap(rating, cap, kind, states, output_ranks[name])
        ratings[name] = rating
    return Period(round(float(seconds.sum()), 1), ratings)


def _rate_output(
    verdict: NDArray[np.int16],
    probability: NDArray[np.float16],
    seconds: Floats,
    states: Sequence[str],
    ranks: Floats | None,
) -> Rating:
    """Rate one output. Without `ranks`, its level is the verdict that it had longest.

    The score is 100 (1 - mean expected rank / worst rank). The level is the one nearest to that mean, or the median
    verdict if that is worse: a minority of the time at a high level must not lift a flight.
    """
    is_known = verdict != NO_VERDICT
    state_seconds = np.bincount(verdict[is_known], seconds[is_known], len(states))
    known_seconds = state_seconds.sum()
    known = round(float(known_seconds / (seconds.sum() or 1)), 3)
    if known < MIN_KNOWN_FRACTION:
        return Rating(None, None, known)
    if ranks is None:
        return Rating(states[int(state_seconds.argmax())], None, known)
    state_weights = seconds[is_known] @ probability[is_known].astype(float)
    mean_rank = state_weights @ ranks / state_weights.sum()
    best_first = ranks.argsort()
    median_rank = np.searchsorted(np.cumsum(state_seconds[best_first]), known_seconds / 2, "right")
    level = states[best_first[max(int(mean_rank + 0.5), int(median_rank))]]
    return Rating(level, _convert_rank_to_score(mean_rank, ranks), known)


def _convert_rank_to_score(rank: float, ranks: Floats) -> float:
    return round(float(100 * (1 - rank / ranks.max())), 1)


def _apply_cap(rating: Rating, cap: str, kind: str, states: Sequence[str], ranks: Floats) -> Rating:
    """Lower `rating` to the level `cap` and to its score. Only the worst level can replace an unknown one."""
    cap_rank = ranks[states.index(cap)]
    cap_score = _convert_rank_to_score(cap_rank, ranks)
    if rating.level is None or rating.score is None:
        return replace(rating, level=cap, score=cap_score, capped_by=kind) if cap_rank == ranks.max() else rating
    if ranks[states.index(rating.level)] > cap_rank:
        return replace(rating, score=min(rating.score, cap_score))
    return replace(rating, level=cap, score=min(rating.score, cap_score), capped_by=kind)


def _list_limiting_indicators(
    history: BeliefHistory, level: str, rows: Rows, seconds: Floats
) -> list[LimitingIndicator]:
    summary = history.indicators[level]
    points = summary.compute_mean_gains(rows, seconds) * 100 / (len(history.model.states[level]) - 1)
    ranked = sorted(zip(summary.names, points.tolist(), strict=True), key=lambda entry: -entry[1])
    return [
        LimitingIndicator(name, summary.capabilities.get(name), round(gain, 1))
        for name, gain in ranked[:MAX_LIMITING_INDICATORS]
        if gain >= MIN_LIMITING_POINTS
    ]
