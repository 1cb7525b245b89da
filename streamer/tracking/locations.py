"""The `position` and `zone` entries of belief messages."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamer.maths.array_types import Bools, Floats, Ints

COLUMN_COUNT = 12
LAT, LON, X, Y, HEIGHT, SPEED, COURSE, FIX_T, ZONE_INDEX, DISTANCE, ENTRY_PROBABILITY, TIME_TO_ENTRY = range(
    COLUMN_COUNT
)
MOTION_COLUMNS = {"height": HEIGHT, "speed": SPEED, "course": COURSE, "t": FIX_T}
GEODETIC_COLUMNS = {"lat": LAT, "lon": LON}
LOCAL_COLUMNS = {"x": X, "y": Y}
ZONE_COLUMNS = {
    "name": ZONE_INDEX,
    "distance": DISTANCE,
    "inside": DISTANCE,
    "entry_probability": ENTRY_PROBABILITY,
    "time_to_entry": TIME_TO_ENTRY,
}


@dataclass(frozen=True, slots=True)
class Locations:
    """The position and most urgent zone of each row of a step."""

    values: Floats
    """(row_count, COLUMN_COUNT), NaN where unknown. A row has `lat` and `lon`, or `x` and `y`, or neither."""
    zone_names: Sequence[str]

    def has_column(self, column: int) -> Bools:
        return ~np.isnan(self.values[:, column])

    def add_to_messages(self, messages: list[dict[str, Any]], rows: slice | Ints) -> None:
        for message, row in zip(messages, self.values[rows].tolist(), strict=True):
            lat, lon, x, y, height, speed, course, t, zone_index, distance, probability, seconds = row
            if t != t:
                continue
            message["position"] = position = {"lat": lat, "lon": lon} if lat == lat else {"x": x, "y": y}
            position["height"] = height if height == height else None
            position["speed"], position["course"] = (speed, course) if speed == speed else (None, None)
            position["t"] = t
            if zone_index == zone_index:
                message["zone"] = {
                    "name": self.zone_names[int(zone_index)],
                    "distance": distance,
                    "inside": distance == 0,
                    "entry_probability": probability,
                    "time_to_entry": seconds if seconds == seconds else None,
                }

    def add_to_frame(self, frame: dict[str, Any], rows: slice | Ints) -> None:
        """Add the entries as columns, with None where a row has no value. An entry that no row has is left out."""
        values = self.values[rows].T
        is_unknown = np.isnan(values)

        def get_column(column: int) -> list[Any]:
            cells: list[Any] = values[column].tolist()
            for row in np.flatnonzero(is_unknown[column]).tolist():
                cells[row] = None
            return cells

        if is_unknown[FIX_T].all():
            return
        coordinates = {name: k for name, k in (GEODETIC_COLUMNS | LOCAL_COLUMNS).items() if not is_unknown[k].all()}
        frame["position"] = {name: get_column(column) for name, column in (coordinates | MOTION_COLUMNS).items()}
        if not is_unknown[ZONE_INDEX].all():
            frame["zone"] = zone = {name: get_column(column) for name, column in ZONE_COLUMNS.items()}
            zone["name"] = [None if index is None else self.zone_names[int(index)] for index in zone["name"]]
            zone["inside"] = [None if distance is None else distance == 0 for distance in zone["distance"]]
