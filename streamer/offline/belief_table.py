"""A step's beliefs as an Arrow table with a row for each belief. A column's name is its key path in a message."""

from typing import Any

import numpy as np
import pyarrow as pa

from streamer.arrow_arrays import encode_dictionary, from_numpy
from streamer.engine.step_result import Step
from streamer.incidents.annotations import AUTHORIZED, CREWED, SAME_AS
from streamer.model.result_table import build_result_columns
from streamer.tracking import locations as location_columns
from streamer.tracking.locations import Locations

_ANNOTATION_TYPES = {
    SAME_AS: pa.list_(pa.string()),
    AUTHORIZED: pa.struct({"id": pa.string(), "name": pa.string()}),
    CREWED: pa.bool_(),
}
"""A Parquet file's columns are fixed by its first rows, but an annotation may first appear in any step."""


def build_belief_table(step: Step) -> pa.Table:
    """Return the beliefs of `step`. The schema depends only on the model, and a value that a message lacks is null."""
    track_indices = {track: index for index, track in enumerate(dict.fromkeys(step.track))}
    columns = {
        "track": encode_dictionary(
            np.fromiter(map(track_indices.__getitem__, step.track), np.intp, len(step)), list(track_indices)
        ),
        "t": from_numpy(step.t),
        "valid_until": from_numpy(step.valid_until),
        "seq": from_numpy(step.seq.astype(np.int64, copy=False)),
        "stage": encode_dictionary(step.stage if step.model.stages else np.full(len(step), -1), step.model.stages),
        "model": encode_dictionary(np.zeros(len(step), np.intp), [step.model.fingerprint]),
    }
    for name, result in step.results.items():
        columns |= build_result_columns(f"beliefs.{name}", result)
    if step.locations:
        columns |= _build_location_columns(step.locations)
    for key in _ANNOTATION_TYPES | step.annotations:
        columns[key] = _build_annotation_column(step.annotations.get(key), _ANNOTATION_TYPES[key], len(step))
    return pa.Table.from_arrays(list(columns.values()), list(columns)).flatten()


def _build_location_columns(locations: Locations) -> dict[str, pa.Array]:
    values = np.ascontiguousarray(locations.values.T)
    is_known = ~np.isnan(values)
    has_position = is_known[location_columns.FIX_T]
    has_zone = has_position & is_known[location_columns.ZONE_INDEX]
    position = location_columns.GEODETIC_COLUMNS | location_columns.LOCAL_COLUMNS | location_columns.MOTION_COLUMNS
    columns = {
        f"{entry}.{key}": from_numpy(values[index], is_known[index] & has_entry)
        for entry, indices, has_entry in (
            ("position", position, has_position),
            ("zone", location_columns.ZONE_COLUMNS, has_zone),
        )
        for key, index in indices.items()
    }
    return columns | {
        "zone.name": encode_dictionary(
            np.where(has_zone, values[location_columns.ZONE_INDEX], -1), locations.zone_names
        ),
        "zone.inside": from_numpy(values[location_columns.DISTANCE] == 0, has_zone),
    }


def _build_annotation_column(values: list[Any] | None, value_type: pa.DataType, row_count: int) -> pa.Array:
    return pa.nulls(row_count, value_type) if values is None else pa.array(values, value_type)
