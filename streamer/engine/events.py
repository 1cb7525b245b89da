"""The engine's input events.

`t` is event time on the track's own clock, or None to have it stamped. `received` is the wall clock when the event
arrived; it defaults to the moment the event was made, so the engine itself needs no clock. Fields hold whatever the
sender gave: the engine validates them, and rejects an invalid event or row without affecting the others.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Column = Sequence[Any] | NDArray[Any]


@dataclass(slots=True)
class Reading:
    """Values of some inputs for one track. `ages` says how many seconds before `t` a value was measured."""

    track: str
    t: float | None
    values: Mapping[str, Any]
    sensor: str = ""
    ages: Mapping[str, Any] | None = None
    stage: str | None = None
    received: float = field(default_factory=time.time)


@dataclass(slots=True)
class Frame:
    """Many readings in columns. None or NaN is an absent value, and a track may appear more than once."""

    track: Column
    t: Column | float | None
    values: Mapping[str, Column]
    sensor: Column | str = ""
    ages: Mapping[str, Column | float] | None = None
    stage: Column | None = None
    received: float = field(default_factory=time.time)

    def select_rows(self, row_indices: Any) -> "Frame":
        """Return a frame of the rows at `row_indices`. A value that applies to all rows is kept."""

        def select_cells(column: Any) -> Any:
            if isinstance(column, np.ndarray):
                return column[row_indices]
            return [column[row] for row in row_indices] if isinstance(column, list | tuple) else column

        track, t, sensor, stage = map(select_cells, (self.track, self.t, self.sensor, self.stage))
        values = {name: select_cells(column) for name, column in self.values.items()}
        ages = self.ages and {name: select_cells(column) for name, column in self.ages.items()}
        return Frame(track, t, values, sensor, ages, stage, self.received)


@dataclass(slots=True)
class StageChange:
    """A new stage for one track or, where `track` is None, for all tracks present and to come."""

    track: str | None
    t: float | None
    stage: str
    received: float = field(default_factory=time.time)


@dataclass(slots=True)
class Tick:
    """The wall clock. Tracks that have been silent for the model's `expire` seconds are dropped."""

    received: float = field(default_factory=time.time)


Event = Reading | Frame | StageChange | Tick
