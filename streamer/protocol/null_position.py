"""Treats latitude 0, longitude 0 as absent, in every reader: receivers send it until they have a fix."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def clear_null_position(values: dict[str, Any]) -> None:
    """Set `lat` and `lon` of one reading's `values` to None if both are 0."""
    if values.get("lat") == 0 and values.get("lon") == 0:
        values["lat"] = values["lon"] = None


def clear_null_positions(columns: Mapping[str, Any]) -> None:
    """Mark `lat` and `lon` as absent, in place, in each row of a frame's `columns` where both are 0."""
    lat, lon = columns.get("lat"), columns.get("lon")
    if isinstance(lat, list | np.ndarray) and isinstance(lon, list | np.ndarray) and 0.0 in lat:
        for row, position in enumerate(zip(lat, lon, strict=False)):
            if position == (0, 0):
                lat[row] = lon[row] = None  # An array of floats stores None as NaN.
