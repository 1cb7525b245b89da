"""Mapped values in sparse columns: the input of the downsampler."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import compress, repeat
from operator import is_not
from typing import Any

import numpy as np

from streamer.engine.events import Frame
from streamer.maths.array_types import Floats, Ints

TrackKey = tuple[str, str]
"""A track and a sensor."""
STAGE = "\0stage"
"""The name of the column of stages."""


@dataclass
class Samples:
    """A sequence of messages. `keys` has one entry for each, or is the key that they share."""

    keys: TrackKey | list[TrackKey]
    times: Floats
    columns: list[tuple[str, Ints, list[Any]]] = field(default_factory=list)
    """(name, increasing message indices, values without None). A name has one column for each type of message."""

    @classmethod
    def from_frame(cls, frame: Frame) -> Samples:
        """Convert a mapped `frame` that has times."""
        sensors = repeat(frame.sensor) if isinstance(frame.sensor, str) else frame.sensor
        samples = cls(list(zip(frame.track, sensors, strict=False)), np.array(frame.t or [], float))
        rows = np.arange(len(frame.track))
        for name, column in {**frame.values, STAGE: frame.stage or []}.items():
            samples.add_column(name, list(column), rows)
        return samples

    def add_column(self, name: str, values: list[Any], rows: Ints) -> None:
        """Add the `values` of the messages at `rows`, omitting each None."""
        if None in values:
            is_present = list(map(is_not, values, repeat(None)))
            values = list(compress(values, is_present))
            rows = rows[np.array(is_present)] if values else rows
        if values:
            self.columns.append((name, rows, values))
