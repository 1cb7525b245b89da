"""The `motion` section of a model file: inputs that the engine derives from a track's movement."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from streamer.model.schema.base import Name, NonNegative, Positive, Section
from streamer.model.schema.tracked_quantities import TrackedQuantity

FIELDS = {
    "lat": "deg",
    "lon": "deg",
    "x": "m",
    "y": "m",
    "altitude": "m",
    "speed": "m/s",
    "course": "deg",
    "vertical_rate": "m/s",
}

Level = Literal[
    "speed",
    "fix_speed",
    "acceleration",
    "altitude",
    "vertical_rate",
    "vertical_speed",
    "turn_rate",
    "range",
    "closing_speed",
    "aspect",
]
Angle = Literal["course", "azimuth"]
Shape = Literal["straightness", "alignment", "circling", "extent", "width", "offset"]
TimeFraction = Literal["hovering", "steady_speed", "cruising", "steady_course", "steady_height", "manoeuvring"]


class FeatureSpec(Section):
    of: Literal[Level, Angle, Shape, TimeFraction]
    """An instantaneous quantity, such as `speed`; a shape, such as `straightness`; or a fraction of time."""
    take: Literal["mean", "spread", "peak", "low", "relative"] | None = None
    """A statistic of the quantity; if omitted, its current value. `relative` is the value divided by its peak."""
    over: Positive | None = None
    """The exponential decay time in seconds of a statistic, shape or fraction; if omitted, there is no decay."""

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        if self.take and self.of not in get_args(Level):
            raise ValueError(f"{self.of} has no {self.take}; remove `take`")
        if self.over and not self.take and self.of not in (*get_args(Shape), *get_args(TimeFraction)):
            raise ValueError(f"`over` needs a statistic of {self.of}; add `take`, or remove `over`")
        return self


class SiteSpec(Section):
    """The position to which range, azimuth and closing speed are measured."""

    lat: Annotated[float, Field(ge=-90, le=90)] | None = None
    lon: Annotated[float, Field(ge=-180, le=360)] | None = None
    x: float = 0
    """The site's position in the coordinates of readings that give `x` and `y`."""
    y: float = 0

    @model_validator(mode="after")
    def _check_position(self) -> Self:
        if (self.lat is None) != (self.lon is None):
            raise ValueError("a site needs both lat and lon, or neither")
        return self


class MotionSpec(Section):
    features: dict[Name, FeatureSpec] = {}
    """Each fills the input of its name."""
    tracked: dict[Name, TrackedQuantity] = {}
    """For an input, the quantity of the tracker that fills it."""
    site: SiteSpec = SiteSpec()
    smooth: Positive = 2
    """Seconds over which rates of change are measured, so that faster sampling adds no noise."""
    gap: Positive = 60
    """The maximum interval in seconds across which a rate is measured, and for which one reading is weighted."""
    min_speed: NonNegative = 0
    """In m/s. A slower reading, as of a taxiing aircraft, neither updates nor fills the features."""
    max_speed: Positive = 1000
    """In m/s. A faster speed, or a jump in position that would need one, is an outlier and is ignored."""
    max_vertical_speed: Positive = 300
    """The same for vertical rate and altitude."""
    max_acceleration: Positive = 100
    """The same for jumps in speed, in m/s²."""
    use_height: bool = False
    """Whether the fractions of time use the field `height`, in m, for a track that reports no `altitude`."""

    def get_field_units(self) -> dict[str, str]:
        """Return the unit of each raw field that readings may carry for the features."""
        return FIELDS | ({"height": "m"} if self.use_height else {})

    def list_derived_inputs(self) -> list[str]:
        """Return the names of the inputs that the features and the tracker fill."""
        return [*self.features, *self.tracked]
