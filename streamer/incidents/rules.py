"""Rules on a model's verdicts that open incidents, such as `threat>=high` or `health<=II`."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamer.errors import InputError, format_unknown_name, format_value
from streamer.maths.array_types import Ints
from streamer.model.model import Model
from streamer.names import find_ignoring_case

DEFAULT_RULE = "threat>=high"
COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
_SYNTAX = re.compile(f"([^<>=!]+)({'|'.join(COMPARISONS)})(.+)")


@dataclass(frozen=True, slots=True)
class Rule:
    text: str
    output: str
    states: frozenset[str]
    """The verdicts for which the rule holds. It never holds without a verdict."""


def parse_rules(texts: Sequence[str] | None, model: Model) -> list[Rule]:
    """Parse `texts`. For None, return the default rule if `model` has its output and state, or else no rule."""
    if texts is not None:
        return [parse_rule(text, model) for text in texts]
    try:
        return [parse_rule(DEFAULT_RULE, model)]
    except InputError:
        return []


def parse_rule(text: str, model: Model) -> Rule:
    """States compare in the order in which the model lists them."""
    location = f"incident rule {format_value(text)}"
    if not (match := _SYNTAX.fullmatch(text.strip())):
        raise InputError(f"{location}: write an output, one of {' '.join(COMPARISONS)}, and a state, as in health<=II")
    output_name, symbol, state_name = map(str.strip, match.groups())
    if (output := find_ignoring_case(output_name, model.outputs)) is None:
        raise InputError(f"{location}: {format_unknown_name('output', output_name, model.outputs)}")
    states = list(model.states[output])
    if (state := find_ignoring_case(state_name, states)) is None:
        raise InputError(f"{location}: {format_unknown_name('state', state_name, states)}")
    matching = frozenset(name for index, name in enumerate(states) if COMPARISONS[symbol](index, states.index(state)))
    if not matching:
        raise InputError(f"{location}: it holds for no state; the order of {output} is {' < '.join(states)}")
    return Rule(f"{output}{symbol}{state}", output, matching)


def find_matching_rules(rules: Sequence[Rule], states: Mapping[str, Sequence[str]], verdicts: Ints) -> Ints:
    """Return the index of the first rule that holds for each row of `verdicts`, or -1.

    `verdicts` has a column for each output in `states`. Those may be another model's, while a cluster is reloaded.
    """
    rule_indices = np.full(len(verdicts), -1)
    for index, rule in reversed(list(enumerate(rules))):
        if rule.output in states:
            holds = np.array([*(state in rule.states for state in states[rule.output]), False])
            rule_indices[holds[verdicts[:, list(states).index(rule.output)]]] = index
    return rule_indices
