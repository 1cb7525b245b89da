"""Explains a verdict by perturbing the evidence: input effects, counterfactuals and what to measure next."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

import numpy as np

from streamer.errors import InputError, format_unknown_name
from streamer.model.decision_rule import TIE_TOLERANCE, get_conflict_limits
from streamer.model.explain.counterfactuals import Counterfactual, find_counterfactuals
from streamer.model.explain.limiting_factors import Level, analyse_level
from streamer.model.explain.perturbation import Case
from streamer.model.field_encoding import encode_state
from streamer.model.inference.plan import Query
from streamer.model.model import Model
from streamer.model.network import get_ancestral_set
from streamer.model.observations import Observations
from streamer.model.result import Result
from streamer.model.schema.outputs import OutputSpec
from streamer.model.schema.tracked_quantities import TrackedQuantity, ZoneQuantity

MIN_REPORTED_EFFECT = 0.005
_FLAG_QUANTITIES = {"has_position", "has_zone"}
"""These select which inputs count, so they stay fixed while the other inputs are varied."""


@dataclass(frozen=True)
class Effect:
    input: str
    value: float | str | None
    """The reading; None for masses or a likelihood."""
    effect: float
    """The change in the leading state's probability: the mean of its effect with all other evidence, and alone."""
    levels: float | None = None
    """For a graded node, the same for its expected level."""


@dataclass(frozen=True)
class MissingInput:
    input: str
    bits: float
    """The expected information gain about the node from a reading of this input."""


@dataclass(frozen=True)
class NewestResult:
    """The result of a track's newest readings, without `memory` and `hysteresis`."""

    state: str | None
    probability: dict[str, float]


@dataclass
class Explanation:
    state: str | None
    leading: str
    """The state to which the effects refer: the verdict if there is one, or else the most probable state."""
    probability: dict[str, float]
    effects: list[Effect]
    changes: list[Counterfactual]
    measure_next: list[MissingInput]
    level: Level | None
    """For a graded node, its limiting factors."""
    text: list[str] = field(default_factory=list)
    """The explanation as sentences."""
    newest: NewestResult | None = None
    """Set for a published verdict. Effects, changes and `measure_next` are computed from the newest readings."""


def explain(
    model: Model,
    evidence: Mapping[str, Any],
    stage: str | None = None,
    base: Observations | None = None,
    nodes: Sequence[str] | None = None,
) -> dict[str, Explanation]:
    """Explain the outputs, or other `nodes`, for one case. The first arguments are those of `Model.infer`."""
    case = Case(model, model.parse_evidence(evidence, base), model.get_stage_index(stage))
    return {node: _explain_node(case, node) for node in _resolve_nodes(model, nodes)}


def explain_published(
    model: Model,
    published: Mapping[str, Result],
    stage: str | None,
    observations: Observations,
    nodes: Sequence[str] | None = None,
) -> dict[str, Explanation]:
    """Explain a track's published verdicts, and why its newest readings differ from them, if they do.

    Args:
        published: The track's results, as a batch of one row: `engine.current([track]).results`.
        observations: Its newest readings: `engine.observations(track)`.
        nodes: By default the outputs. Any other node is explained from `observations` alone.
    """
    case = Case(model, model.parse_evidence({}, observations), model.get_stage_index(stage))
    return {node: _explain_node(case, node, published.get(node)) for node in _resolve_nodes(model, nodes)}


def _resolve_nodes(model: Model, nodes: Sequence[str] | None) -> Sequence[str]:
    for node in nodes or ():
        if node not in model.states:
            raise InputError(format_unknown_name("node", node, model.states))
    return nodes or model.outputs


def _explain_node(case: Case, node: str, published: Result | None = None) -> Explanation:
    model = case.model
    result = newest = case.compute_result(node)
    if published is not None:
        result = Result(published.states, published.matrix, single=True)
        result.verdict = published.verdict
    leading_index = int(result.probability.argmax() if result.state is None else result.verdict[0])
    dependencies = get_ancestral_set(
        model.network.belief_nodes, model.get_plan(case.stage, Query((node,))).coverage.sources[node]
    )
    bayesian_spec = model.spec.bayesian.get(node)
    is_graded = bayesian_spec and (bayesian_spec.weights or bayesian_spec.best)
    tracked = _get_tracked_inputs(model)
    varied = {name: value for name, value in case.values.items() if tracked.get(name) not in _FLAG_QUANTITIES}
    contributions = case.compute_contributions(node, [{name: np.nan} for name in varied])
    levels = (
        (-contributions @ model.network.bayesian[node].ranks).tolist() if is_graded else [None] * len(contributions)
    )
    effects = [
        Effect(name, case.decode_value(name, value), float(shift[leading_index]), level)
        for (name, value), shift, level in zip(varied.items(), contributions, levels, strict=True)
        if name in dependencies or np.abs(shift).max() > 1e-12
    ]
    effects.sort(key=lambda effect: -abs(effect.levels or effect.effect))
    missing = [
        name for name in dependencies if name in model.network.inputs and name not in case.values and name != node
    ]
    ranked = _rank_by_information_gain(case, node, newest, missing)
    explanation = Explanation(
        result.state,
        result.states[leading_index],
        result.to_dict()["probability"],
        effects,
        find_counterfactuals(
            case, node, [effect.input for effect in effects if effect.input != node or isinstance(effect.value, float)]
        ),
        [entry for entry in ranked if entry.input not in tracked],
        analyse_level(case, node) if is_graded else None,
        newest=None if published is None else NewestResult(newest.state, newest.to_dict()["probability"]),
    )
    explanation.text = [
        _describe_verdict(node, result, model.get_rule(node), explanation),
        *_describe_smoothing(result, newest, model.get_rule(node)),
        *_describe_effects(model, explanation),
        *_describe_missing_inputs(case, ranked),
    ]
    return explanation


def _get_tracked_inputs(model: Model) -> Mapping[str, TrackedQuantity]:
    return model.spec.motion.tracked if model.spec.motion else {}


def _rank_by_information_gain(case: Case, node: str, current_result: Result, missing: list[str]) -> list[MissingInput]:
    """Rank `missing` by expected information gain: the mean KL divergence of the posterior from `current_result`.

    The mean is over the input's states. In a Bayesian network this is the mutual information. An evidence network has
    no priors, so its states have equal weights.
    """
    model = case.model
    changes = [{name: encode_state(state)} for name in missing for state in range(len(model.states[name]))]
    posteriors = case.evaluate_changes(node, changes).probability
    divergence = (
        posteriors * np.log2(np.maximum(posteriors, 1e-300) / np.maximum(current_result.probability, 1e-300))
    ).sum(axis=1)
    observed = {
        bayesian_node.source: name
        for name, bayesian_node in model.network.bayesian.items()
        if bayesian_node.source in missing
    }
    expected = model.evaluate(case.evidence, case.stage, list(observed.values())) if observed else {}
    information_gains, start = [], 0
    for name in missing:
        state_count = len(model.states[name])
        state_probabilities = (
            expected[observed[name]].probability if name in observed else np.full(state_count, 1 / state_count)
        )
        information_gains.append(
            MissingInput(name, max(float(state_probabilities @ divergence[start : start + state_count]), 0.0))
        )
        start += state_count
    return sorted(information_gains, key=lambda entry: -entry.bits)


def format_reading(model: Model, name: str, value: float | str | None) -> str:
    """Format the value of input `name` for display: a number with its unit, or a state name."""
    if isinstance(value, float):
        return f"{float(f'{value:.5g}') + 0.0:.12g} {model.fields[name]}".strip()
    return "as given" if value is None else value


def _describe_no_verdict(result: Result, rule: OutputSpec) -> str:
    if result.conflict > get_conflict_limits(rule).take(result.probability.argmax(), mode="clip"):
        return f"the evidence conflicts ({result.conflict:.0%})"
    if not result.coverage:
        return "there is no fresh reading for it"
    if result.coverage < (rule.min_coverage or 0):
        return f"only {result.coverage:.0%} of its indicators' weight is measured, and it needs {rule.min_coverage:.0%}"
    if result.ignorance > rule.max_ignorance:
        return f"the readings leave {result.ignorance:.0%} ignorance"
    return "no state leads clearly"


def _describe_verdict(node: str, result: Result, rule: OutputSpec, explanation: Explanation) -> str:
    probability_text = f"{explanation.probability[explanation.leading]:.0%}"
    if explanation.state:
        return f"{node} is {explanation.state}, with a probability of {probability_text}."
    has_effect = explanation.effects and explanation.effects[0].effect
    has_lead = np.count_nonzero(result.probability > result.probability.max() - MIN_REPORTED_EFFECT) == 1
    leaning = f" It leans to {explanation.leading} ({probability_text})." if has_effect and has_lead else ""
    return f"{node} is unknown: {_describe_no_verdict(result, rule)}.{leaning}"


def _describe_smoothing(published: Result, newest: Result, rule: OutputSpec) -> Iterator[str]:
    """Yield why the `published` verdict is not the most probable state, or not the verdict of the `newest` readings."""
    top_index = int(published.probability.argmax())
    top_state, top_probability = published.states[top_index], published.probability[top_index]
    is_lagging = published.state and top_probability > published.probability[published.verdict[0]] + TIE_TOLERANCE
    if is_lagging:
        yield (
            f"{top_state} now leads ({top_probability:.0%}); hysteresis keeps {published.state} until that lead grows"
            f" or lasts, for {rule.max_lag:,g} s at most."
        )
    if newest.state == published.state or (is_lagging and newest.state == top_state):
        return
    newest_text = (
        f"{newest.state} ({newest.probability.max():.0%})"
        if newest.state
        else f"no verdict ({_describe_no_verdict(newest, rule)})"
    )
    cause = (
        f"is a mean that includes earlier readings, with a memory of {rule.memory:,g} s"
        if rule.memory
        else "rests on an earlier reading"
    )
    yield f"The newest readings alone give {newest_text}; the published belief {cause}."


def _describe_effects(model: Model, explanation: Explanation) -> Iterator[str]:
    headings = (
        ("Raising the level", "Lowering it")
        if explanation.level
        else (f"For {explanation.leading}", f"Against {explanation.leading}")
    )
    for heading, sign in zip(headings, (1, -1), strict=True):
        if strongest := [e for e in explanation.effects if sign * (e.levels or e.effect) > MIN_REPORTED_EFFECT][:3]:
            sizes = (f"{e.levels:+.2f}" if e.levels else f"{e.effect:+.0%}" for e in strongest)
            labels = (f"{e.input} {format_reading(model, e.input, e.value)}" for e in strongest)
            yield f"{heading}: {', '.join(map('{} ({})'.format, labels, sizes))}."
    newest_agrees = explanation.newest is None or explanation.newest.state == explanation.state
    if explanation.changes:
        change = explanation.changes[0]
        subject = "It would be" if newest_agrees else "The newest readings alone would give"
        yield f"{subject} {change.state} if {change.input} were {_describe_new_value(model, change)}."
    elif explanation.state and explanation.effects and newest_agrees:
        yield "No change of a single reading gives another verdict."
    if explanation.level:
        for kind, limits in (
            ("capabilities", explanation.level.capabilities),
            ("indicators", explanation.level.indicators),
        ):
            if limits:
                items = (f"{limit.name} ({limit.gain:.2f})" for limit in limits[:3])
                yield f"The {kind} that hold it down, with the levels to gain: {', '.join(items)}."
        if len(explanation.level.by_stage) > 1 and any(entry["state"] for entry in explanation.level.by_stage.values()):
            items = (f"{stage} {entry['state'] or 'unknown'}" for stage, entry in explanation.level.by_stage.items())
            yield f"By stage: {', '.join(items)}."


def _describe_new_value(model: Model, change: Counterfactual) -> str:
    new_text, text = (format_reading(model, change.input, value) for value in (change.to, change.value))
    if change.value is None:
        return new_text
    if change.to == change.value:
        return f"certain to be {text}"
    if new_text == text and isinstance(change.to, float) and isinstance(change.value, float):
        return f"just {'above' if change.to > change.value else 'below'} {text}"
    return f"{new_text}, not {text}"


def _describe_missing_inputs(case: Case, ranked: list[MissingInput]) -> Iterator[str]:
    """Yield advice on the `ranked` inputs. No sensor measures a tracked input, so name what the tracker needs."""
    tracked = _get_tracked_inputs(case.model)
    known_quantities = {quantity for name, quantity in tracked.items() if name in case.values}
    zone_quantities = set(get_args(ZoneQuantity)) - _FLAG_QUANTITIES
    informative = [entry.input for entry in ranked if entry.bits > 1e-9]
    measurable = [name for name in informative if name not in tracked]
    if not (measurable or known_quantities):
        # Inputs that are uninformative singly may be informative together.
        measurable = [entry.input for entry in ranked if entry.input not in tracked]
    if measurable:
        yield f"Measure next: {', '.join(measurable[:3])}."
    derived = [name for name in informative if name in tracked and tracked[name] not in _FLAG_QUANTITIES]
    if derived and not known_quantities:
        yield f"A track with positions would also have {', '.join(derived[:3])}."
    elif known_quantities.isdisjoint(zone_quantities) and (
        zone_inputs := [name for name in derived if tracked[name] in zone_quantities]
    ):
        yield f"With a site (--site), it would also have {', '.join(zone_inputs[:3])}."
