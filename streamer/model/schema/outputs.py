"""An entry of a model file's `outputs`."""

from typing import Annotated, Literal

from pydantic import Field

from streamer.model.schema.base import Name, NonNegative, Positive, Section, UnitInterval


class FamiliarSpec(Section):
    """The known ranges of each state. Readings far outside the leading state's ranges turn belief into ignorance."""

    ranges: dict[Name, list[tuple[float, float]]] = Field(default_factory=dict)
    """For each input, the lowest and highest familiar reading of each of the output's states, in their order."""
    max_conflict: list[UnitInterval] = Field(default_factory=list)
    """For each state, the conflict above which it is no verdict. The output's own `max_conflict` also applies."""
    tolerance: Positive = 3
    """The novelty score that halves the belief. A reading one range width outside its range adds about 2."""
    coverage: UnitInterval = 0
    """The fraction of inputs that is usually fresh. Below it, belief is scaled by the square root of the ratio."""


class OutputSpec(Section):
    """How an output is discounted, and when it has a verdict."""

    min_probability: UnitInterval = 0
    max_ignorance: UnitInterval = 0.8
    max_conflict: UnitInterval = 0.95
    min_coverage: UnitInterval | None = None
    """By default 0.5 for a weighted node, and any for others. With `memory`, 0 lets an evidence node keep its verdict
    without fresh readings, until its mean passes `max_ignorance`."""
    hysteresis: UnitInterval = 0
    """The largest lead of another state against which a track keeps its verdict. It falls to 0 over `max_lag`."""
    max_lag: Annotated[float, Field(gt=0, le=3600)] = 10
    """The seconds after which any uninterrupted lead of another state changes the verdict."""
    memory: NonNegative = 0
    """The exponential decay time in seconds of a track's past beliefs; 0 disables smoothing."""
    reliability: UnitInterval = 1
    """An evidence node's discount factor: the remaining mass goes to ignorance."""
    familiar: FamiliarSpec | None = None
    conflict: Literal["total", "per-table"] = "total"
    """With many tables the total conflict is always near 1; `per-table` reports the mean conflict per table."""
