"""An entry of a model file's `events`: what `streamer evaluate` lists for a flight. Events do not change beliefs."""

from typing import Annotated, Literal

from pydantic import Field

from streamer.model.schema.base import Name, Section
from streamer.model.schema.sources import Names


class EventSpec(Section):
    """An event occurs when the reading of `field` changes to one of the states `to`."""

    description: str = ""
    field: Name
    """An input that has states."""
    to: Annotated[Names, Field(min_length=1)]
    initial: bool = True
    """Whether a track's first reading of `field` is an event too, if it is already in one of those states."""
    flight: Literal["starts", "ends"] | None = None
    """Only the time from an event that `starts` the flight to one that `ends` it is evaluated."""
    caps: dict[Name, Name] = {}
    """For a graded output, the best level that a flight with this event can get."""
    critical: bool = False
    """Whether the event heads the flight's result."""
