"""The `sources` section of a model file: how a user's own messages and columns become readings.

A path is a column's name, or the keys and list indices that lead to a value, joined by dots: `gps.cells.0`.
"""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from streamer.model.schema.base import Name, Positive, Section


def _wrap_in_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _expand_conditions(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {path: condition if isinstance(condition, dict) else {"is": condition} for path, condition in value.items()}


def _expand_rules(value: Any) -> Any:
    return [rule if isinstance(rule, dict) else {"from": rule} for rule in _wrap_in_list(value)]


Names = Annotated[list[Name], BeforeValidator(_wrap_in_list, json_schema_input_type=str | float | list[str | float])]


class Condition(Section):
    """What must hold for a value. No condition holds for a value that is absent."""

    one_of: Names = Field([], alias="is")
    above: float | None = None
    below: float | None = None
    starts_with: Names = []
    """Text that starts with one of these, in any letter case."""


Conditions = Annotated[
    dict[Name, Condition],
    BeforeValidator(
        _expand_conditions, json_schema_input_type=dict[str, Condition | str | float | bool | list[str | float]]
    ),
]


class OperandSpec(Section):
    """The subtrahend of `minus`. A key that is omitted has the value that it has in the rule."""

    path: Name = Field(alias="from")
    scale: float | None = None
    offset: float | None = None
    unit: str | None = None


Operands = Annotated[
    list[OperandSpec],
    BeforeValidator(_expand_rules, json_schema_input_type=str | OperandSpec | list[str | OperandSpec]),
]


class RuleSpec(Section):
    """One way to get a value. Its steps apply in the order in which they are listed here."""

    when: Conditions = {}
    """The rule applies only where all of these hold."""
    unless: Conditions = {}
    """The rule does not apply where all of these hold."""
    value: Name | None = None
    """A constant, in place of `from`."""
    paths: Names = Field([], alias="from")
    """The first path that has a measurement gives the value."""
    missing: Names = []
    """Values that mean "not measured"."""
    min: float | None = None
    """A value below this, as it was sent, is not a measurement."""
    max: float | None = None
    """A value above this, as it was sent, is not a measurement."""
    mask: Annotated[int, Field(gt=0)] | None = None
    """Keeps only these bits."""
    map: dict[Name, Name] = {}
    """Replaces values. `a|b` stands for either, and `any` for all others."""
    scale: float = 1
    offset: float = 0
    unit: str = ""
    """The unit after `scale` and `offset`; the value is converted to the input's unit."""
    minus: Operands = []
    """For each path of `from`, the path to subtract. With `every`, it may be in an earlier message."""
    within: Positive | None = None
    """The maximum age in seconds of a value that `minus` or `combine` reads from an earlier message."""
    wrap: Positive | None = None
    """The period of an angle, in `unit`: with 360, the result is from -180 to 180."""
    abs: bool = False
    """Drops the sign."""
    combine: Literal["highest", "lowest", "sum", "norm"] | None = None
    """Combines the values of all paths; `norm` is the Euclidean length."""
    keep: Literal["highest", "lowest", "mean", "rms", "sum"] | None = None
    """The aggregate of the values within the source's `every`. `highest` and `lowest` also select among the paths."""
    plus: Name | None = None
    """For a time: the path of seconds, or of a time of day, to add."""
    age: Names = []
    """The path of the value's age in seconds."""
    measured: Names = []
    """The path of the time at which the value was measured."""
    derive: Literal["rate", "slope", "changes", "share-of-highest", "once-nonzero"] | None = None
    """With `every`: a counter's increase per second; the signed change per second; the number of changes; the value in
    percent of the track's highest so far; or the value, but no measurement until one has differed from 0."""
    window: Annotated[float, Field(gt=0, le=3600)] | None = None
    """With `every`: `keep`, or the count of `changes`, covers the periods of this many seconds."""
    hold: bool | None = None
    """With `every`: each reading repeats the last value. The default is true for a flight mode and for `armed`."""

    @model_validator(mode="after")
    def _check_one_origin(self) -> Self:
        if bool(self.paths) == (self.value is not None):
            raise ValueError("give either `from`, the path of the value, or a constant `value`")
        if self.minus and len(self.minus) != len(self.paths):
            raise ValueError(f"`minus` has {len(self.minus)} paths and `from` has {len(self.paths)}; give one for each")
        if self.window and not self.keep and self.derive != "changes":
            raise ValueError("`window` needs `keep`, such as `keep: highest`, or `derive: changes`")
        return self

    @property
    def is_arithmetic(self) -> bool:
        """Whether the rule has a step that applies only to numbers."""
        return bool(self.minus or self.wrap or self.abs or self.combine or self.keep in ("mean", "rms", "sum"))

    def list_paths(self) -> list[str]:
        """Return every path that the rule reads."""
        operands = [*(operand.path for operand in self.minus), *filter(None, [self.plus])]
        return [*self.paths, *self.when, *self.unless, *self.age, *self.measured, *operands]


Rules = Annotated[
    list[RuleSpec], BeforeValidator(_expand_rules, json_schema_input_type=str | RuleSpec | list[str | RuleSpec])
]
"""A path, a rule, or several of which the first that gives a value applies."""


class SourceSpec(Section):
    description: str = ""
    topic: Name | None = None
    """An MQTT filter for the service. A level written `{name}` matches like `+`, and is the value of that path."""
    feed: Name | None = None
    """A shipped mapping, such as `readsb`, which this one inherits and overrides."""
    has: Names = []
    """The paths by which a file of this source is recognised; `a|b` stands for either."""
    each: Names = []
    """The path of a list whose items are the readings. Paths that no item has are looked up in the message."""
    when: Conditions = {}
    """Only messages or rows for which all of these hold are read."""
    every: Positive | None = None
    """In `replay` and `bridge`: merge a track's messages into one reading for each period of this many seconds."""
    track: Rules = []
    time: Rules = []
    sensor: Rules = []
    stage: Rules = []
    values: dict[Name, Rules] = {}
    """For each input. One that is not listed is looked up under its own name, except in a shipped feed."""
    signals: dict[Name, Rules] = {}
    """In a flight feed: the quantities from which the paths `flight.*`, such as `flight.crashed`, are computed."""

    @field_validator("topic")
    @classmethod
    def _check_topic_filter(cls, topic: str | None) -> str | None:
        if topic and topic.startswith(("$share/", "$queue/")):
            raise ValueError(
                "a shared subscription would split a track's messages; give the filter without $share/GROUP/ or $queue/"
            )
        level = r"(\+|\{\w+\}|[^/+#{}\0]*)"
        if topic and not re.fullmatch(rf"({level}/)*({level}|#)", topic):
            raise ValueError("`+`, `{name}` and a last `#` must each be a whole level, as in site/{track}/gps")
        return topic
