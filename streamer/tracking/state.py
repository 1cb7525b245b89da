"""The tracker's record of one track. Snapshots store it as float64 values under STATE_VERSION."""

from typing import Any

import numpy as np

from streamer.maths.array_types import Floats
from streamer.tracking.imm import FILTER_FIELDS
from streamer.tracking.path_shape import PATH_FIELDS
from streamer.tracking.zone_relation import NO_ZONE, ZONE_FIELDS

STATE_VERSION = "tracker 1"

NO_FRAME, DEAD_RECKONING, LOCAL, GEODETIC = 0.0, 1.0, 2.0, 3.0
"""What a track's positions rest on: nothing, reported velocities alone, `x` and `y`, or `lat` and `lon`."""

TRACK = np.dtype(
    [
        *FILTER_FIELDS,
        *PATH_FIELDS,
        *ZONE_FIELDS,
        # The filter works in a plane that is unrolled along the path: `anchor` there is (`anchor_lat`, `anchor_lon`).
        ("anchor", complex),
        *((name, float) for name in ("anchor_lat", "anchor_lon", "east_scale", "north_scale")),
        *((name, float) for name in ("frame", "path_number", "filter_t", "fix_t", "fix_count", "outlier_count")),
        # Of the most precise sensor that is reporting, in metres, and the time of that sensor's newest fix.
        *((name, float) for name in ("position_noise", "reference_t")),
        *((name, float) for name in ("height", "height_t", "altitude", "altitude_t", "climb_rate")),
    ]
)


def create_track_state() -> Any:
    track = np.zeros(1, TRACK)
    for name in ("filter_t", "fix_t", "reference_t", "height_t", "altitude_t"):
        track[name] = -np.inf
    track["height"] = track["altitude"] = np.nan
    track["zone_index"] = track["visited_index"] = NO_ZONE
    return track.view(float)


def clear_zone_relations(track_states: Floats) -> None:
    """Discard what refers to the zones of another site. Each track's next position relates it to the new ones."""
    tracks = track_states.view(TRACK)
    tracks["zone_index"] = tracks["visited_index"] = NO_ZONE
