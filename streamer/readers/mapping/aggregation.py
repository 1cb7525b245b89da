"""What a rule's `keep`, `derive`, `window` and `hold` make of one field's values in a period."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from itertools import pairwise
from operator import add, itemgetter
from typing import Any, NamedTuple

from streamer.model.schema.sources import RuleSpec

_HELD_PATHS = frozenset({"mode", "armed", "MODE.Mode", "MODE.ModeNum", "MODE.Rsn"})
"""A flight log may record these only when they change."""
_SUSTAINED_PERIOD_COUNT = 3
"""For `share-of-highest`, a value must last this many periods to be the highest, so that a spike is not."""


class Aggregate(NamedTuple):
    """A statistic that is computed in parts: `summarize` each part, `merge` the summaries, and `finish`."""

    summarize: Callable[[Sequence[Any]], Any]
    merge: Callable[[Any, Any], Any]
    finish: Callable[[Any], Any] | None = None


def _add_pairs(first: tuple[float, int], second: tuple[float, int]) -> tuple[float, int]:
    return first[0] + second[0], first[1] + second[1]


LAST = Aggregate(itemgetter(-1), lambda _, second: second)
_AGGREGATES = {
    None: LAST,
    "highest": Aggregate(max, max),
    "lowest": Aggregate(min, min),
    "sum": Aggregate(sum, add),
    "mean": Aggregate(lambda values: (sum(values), len(values)), _add_pairs, lambda total: total[0] / total[1]),
    "rms": Aggregate(
        lambda values: (math.hypot(*values), len(values)),
        lambda first, second: (math.hypot(first[0], second[0]), first[1] + second[1]),
        lambda norm: norm[0] / math.sqrt(norm[1]),
    ),
}
_CHANGES = Aggregate(
    # The summary is (first value, last value, number of changes).
    lambda values: (values[0], values[-1], sum(a != b for a, b in pairwise(values))),
    lambda first, second: (first[0], second[1], first[2] + second[2] + (first[1] != second[0])),
)


class FieldOptions:
    """The options of one field, from the first of its rules that has each."""

    def __init__(self, rules: Sequence[RuleSpec]) -> None:
        keep = next((rule.keep for rule in rules if rule.keep), None)
        self.derivation = next((rule.derive for rule in rules if rule.derive), None)
        self.window_seconds = next((rule.window for rule in rules if rule.window), None)
        self.aggregate = _CHANGES if self.derivation == "changes" else _AGGREGATES[keep]
        self.window_aggregate = _AGGREGATES["sum" if self.derivation == "changes" else keep]
        is_state = all(rule.paths and _HELD_PATHS.issuperset(rule.paths) for rule in rules)
        self.is_held = next((rule.hold for rule in rules if rule.hold is not None), is_state)
        self.full_share = 1.0 if any(rule.unit == "fraction" for rule in rules) else 100.0

    @property
    def has_state(self) -> bool:
        return bool(self.derivation or self.window_seconds)


class FieldState:
    """The state of one field's `derive` and `window` on one track."""

    def __init__(self, options: FieldOptions, period_seconds: float) -> None:
        self._options, self._period_seconds = options, period_seconds
        self._previous: tuple[Any, float] | None = None
        self._highest = -math.inf
        self._recent_values: deque[float] = deque(maxlen=_SUSTAINED_PERIOD_COUNT)
        self._window_times: deque[float] = deque()
        self._window_values: deque[Any] = deque()

    def add_period(self, value: Any, t: float) -> Any:
        """Add the aggregate `value` of a period whose last message is at `t`. Return the field's value, or None."""
        options = self._options
        if options.derivation:
            value = self._derive_value(value, t)
        if value is None or not options.window_seconds:
            return value
        times, values = self._window_times, self._window_values
        times.append(t - t % self._period_seconds)
        values.append(value)
        while times[-1] - times[0] >= options.window_seconds:
            times.popleft()
            values.popleft()
        summarize, _, finish = options.window_aggregate
        return finish(summarize(values)) if finish else summarize(values)

    def _derive_value(self, value: Any, t: float) -> float | None:
        derivation, previous = self._options.derivation, self._previous
        if derivation == "share-of-highest":
            self._recent_values.append(value)
            highest = max(self._highest, min(self._recent_values))
            if len(self._recent_values) == _SUSTAINED_PERIOD_COUNT:
                self._highest = highest
            return self._options.full_share * min(value / highest, 1.0) if highest > 0 else None
        if derivation == "once-nonzero" and not value and previous is None:
            return None
        self._previous = (value, t)
        if derivation == "once-nonzero":
            return float(value)
        if derivation == "changes":
            return float(value[2] + (previous is not None and previous[0][1] != value[0]))
        if previous is None:
            return None
        if derivation == "slope":
            return (value - previous[0]) / (t - previous[1]) if t > previous[1] else None
        # A counter that decreases has been reset.
        return (value - previous[0]) / max(t - previous[1], self._period_seconds) if value >= previous[0] else None
