"""The options that decide which incidents open, for `serve`, the cluster and `replay`."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, field_validator
from pydantic_settings import NoDecode

from streamer.errors import format_value
from streamer.incidents.authorization import AuthorizedList, load_authorized
from streamer.incidents.monitor import MAX_TRACKS, IncidentMonitor
from streamer.model.model import Model
from streamer.site.zones import Site

NO_RULE = "none"

_Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class IncidentSettings(BaseModel):
    """A mixin for a settings class."""

    authorized: Path | None = None
    rule: Annotated[tuple[str, ...], NoDecode] = ()
    """Empty selects the default rule, and `NO_RULE` alone selects none."""
    quiet_seconds: _Seconds | None = None
    sensor_timeout: Annotated[dict[str, _Seconds], NoDecode] = {}

    @field_validator("rule", mode="before")
    @classmethod
    def _split_rules(cls, value: object) -> object:
        """Split a string at commas only, because a rule may contain spaces."""
        return [text for text in value.split(",") if text.strip()] if isinstance(value, str) else value

    @field_validator("sensor_timeout", mode="before")
    @classmethod
    def _parse_timeouts(cls, value: object) -> object:
        """Parse SENSOR=SECONDS items from a list, or from a string that separates them with commas or spaces."""
        items = re.split(r"(?<=\d)[,\s]+(?=[^=]+=)", value.strip()) if isinstance(value, str) else value
        if not isinstance(items, list | tuple):
            return items
        timeouts = {}
        for item in items:
            sensor, _, seconds = map(str.strip, item.rpartition("="))
            if not sensor:
                raise ValueError(f"{format_value(item)}: give SENSOR=SECONDS, as in radar=60")
            timeouts[sensor] = seconds
        return timeouts

    def load_authorized_list(self, site: Site | None) -> AuthorizedList:
        """Read the file `authorized`, whose zones must be those of `site`. Without a file, nobody is authorized."""
        return load_authorized(self.authorized.expanduser(), site) if self.authorized else AuthorizedList()

    def create_monitor(self, model: Model, site: Site | None, max_tracks: int = MAX_TRACKS) -> IncidentMonitor:
        """Return a monitor without state. Raise InputError for an invalid rule or authorized list."""
        has_no_rule = [text.strip().lower() for text in self.rule] == [NO_RULE]
        return IncidentMonitor(
            model,
            [] if has_no_rule else self.rule or None,
            self.load_authorized_list(site),
            quiet_seconds=self.quiet_seconds,
            sensor_timeouts=self.sensor_timeout,
            max_tracks=max_tracks,
        )
