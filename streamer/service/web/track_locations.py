"""The columns of the overview that the map needs: motion, the most urgent zone, and the monitor's annotations."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from streamer.engine.engine import Engine
from streamer.engine.step_result import Step
from streamer.incidents.annotations import CREWED
from streamer.maths.array_types import Bools
from streamer.model.result import NO_VERDICT
from streamer.tracking import locations as columns

_TRACKS_PER_CHUNK = 1024
_POSITION_LAG, _VALID_SECONDS = range(columns.COLUMN_COUNT, columns.COLUMN_COUNT + 2)
_UNKNOWN_ROW = -1
_COORDINATE_DECIMALS = 7
"""1 cm of latitude. Rounding shortens the JSON of a widened float32."""


class TrackLocations:
    """One sample of the tracks of `engine`. The last row stays unknown, for a track that appears later."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._names = engine, list(engine.tracks)
        self._values = np.full((len(self._names) + 1, _VALID_SECONDS + 1), np.nan)
        self._zone_names: Sequence[str] = ()
        self._annotations: dict[str, dict[str, Any]] = {}

    def sample_tracks(self, get_current_step: Callable[[list[str]], Step]) -> Iterator[None]:
        """Fill the columns. The engine may be stepped whenever this generator yields."""
        for start in range(0, len(self._names), _TRACKS_PER_CHUNK):
            chunk, tracks = self._names[start : start + _TRACKS_PER_CHUNK], self._engine.tracks
            if rows := [row for row, name in enumerate(chunk, start) if name in tracks]:
                self._store_step(rows, get_current_step([self._names[row] for row in rows]))
            yield

    def _store_step(self, rows: list[int], step: Step) -> None:
        indices = np.array(rows)
        self._values[indices, _VALID_SECONDS] = step.valid_until - step.t
        if locations := step.locations:
            self._values[indices, : columns.COLUMN_COUNT], self._zone_names = locations.values, locations.zone_names
            self._values[indices, _POSITION_LAG] = np.maximum(step.t - locations.values[:, columns.FIX_T], 0)
        for key, values in step.annotations.items():
            self._annotations.setdefault(key, {}).update(zip(step.track, values, strict=True))

    def extend_columns(self, tracks: dict[str, Any]) -> dict[str, Any]:
        """Return the history's columns `tracks` with this sample's. The tracker's position replaces the reading's."""
        names, rows = tracks["track"], {name: row for row, name in enumerate(self._names)}
        values = np.ascontiguousarray(self._values[[rows.get(name, _UNKNOWN_ROW) for name in names]].T)
        position, has_fix = dict(tracks["position"]), ~np.isnan(values[columns.FIX_T])
        for axis, column in (columns.GEODETIC_COLUMNS | columns.LOCAL_COLUMNS).items():
            if axis in position or not np.isnan(values[column]).all():
                coordinates = np.where(has_fix, values[column], position.get(axis, np.nan))
                position[axis] = coordinates.round(_COORDINATE_DECIMALS)
        zone_indices = np.nan_to_num(values[columns.ZONE_INDEX], nan=-1).astype(int).tolist()
        annotations = {key: list(map(by_track.get, names)) for key, by_track in self._annotations.items()}
        return {
            **tracks,
            **annotations,
            "outputs": _remove_verdicts(tracks["outputs"], np.array(annotations.get(CREWED, False), bool)),
            "valid_for": values[_VALID_SECONDS].round(1),
            "position": position,
            "motion": {
                "height": values[columns.HEIGHT].round(),
                "speed": values[columns.SPEED].round(1),
                "course": values[columns.COURSE],
                "age": (tracks["age"] + values[_POSITION_LAG]).round(1),
            },
            "zone": {
                "name": [self._zone_names[index] if index >= 0 else None for index in zone_indices],
                "distance": values[columns.DISTANCE],
                "entry_probability": values[columns.ENTRY_PROBABILITY].round(2),
                "time_to_entry": values[columns.TIME_TO_ENTRY],
            },
        }


def _remove_verdicts(outputs: dict[str, Any], is_crewed: Bools) -> dict[str, Any]:
    """Crewed traffic has no verdicts, as in its belief messages."""
    return {
        name: {
            "verdict": np.where(is_crewed, NO_VERDICT, output["verdict"]),
            "confidence": np.where(is_crewed, np.nan, output["confidence"]),
        }
        for name, output in outputs.items()
    }
