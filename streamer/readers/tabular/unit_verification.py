"""Corrects the units that a table's layout assumes, where the positions show others."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from streamer.engine.events import Frame
from streamer.errors import InputError, format_value
from streamer.maths.array_types import Floats
from streamer.readers.tabular.column_aliases import split_column_unit
from streamer.readers.tabular.layout import ColumnBinding, Layout
from streamer.readers.tabular.table import Table
from streamer.readers.tabular.table_reader import concatenate_tables
from streamer.readers.tabular.unit_inference import SpeedUnitEstimate, TrackMovement
from streamer.readers.units import get_base_unit, get_conversion_factor

_LOOKAHEAD_CELLS = 500_000
_CORRECTIONS_KEY, _IS_FINAL_KEY = "unit corrections", "unit corrections are final"
_MIN_EPOCH_SECONDS = 1e8

Corrections = dict[str, ColumnBinding | None]
"""For each field, the binding that replaces the detected one; None removes it."""


def verify_units(table: Table, layout: Layout, fields: Mapping[str, str]) -> Layout:
    """Return `layout` with the units that the positions confirm. The chunks of one file share the first result."""
    formats = table.detected_formats
    if not formats.get(_IS_FINAL_KEY):
        formats[_CORRECTIONS_KEY], formats[_IS_FINAL_KEY] = _compute_corrections(table, layout, fields)
    bindings, columns = layout.values | formats[_CORRECTIONS_KEY], layout.columns
    return replace(
        layout, values={name: binding for name, binding in bindings.items() if binding and binding.column in columns}
    )


def read_ahead_for_units(chunks: Iterator[Table], detect_layout: Callable[[Table], Layout]) -> Iterator[Table]:
    """Return `chunks`, after `detect_layout` has seen enough of them to verify the units: a track may start at rest."""
    lookahead: list[Table] = []
    while further_chunks := list(islice(chunks, max(len(lookahead), 1))):
        lookahead += further_chunks
        sample = concatenate_tables(lookahead[0].source, lookahead) if len(lookahead) > 1 else lookahead[0]
        detect_layout(sample)
        if sample.detected_formats[_IS_FINAL_KEY] or len(sample) * len(sample.columns) >= _LOOKAHEAD_CELLS:
            break
    if lookahead:
        lookahead[0].detected_formats[_IS_FINAL_KEY] = True
    return chain(lookahead, chunks)


def _compute_corrections(table: Table, layout: Layout, fields: Mapping[str, str]) -> tuple[Corrections, bool]:
    """Return the corrections, and whether they are final, so that further rows need no check."""
    bindings = {name: binding for name, binding in layout.values.items() if not binding.is_text}
    in_degrees = {"lat", "lon"} <= bindings.keys()
    names, position_unit = (("lon", "lat"), "deg") if in_degrees else (("x", "y"), "m")
    if not all(name in bindings and get_base_unit(fields[name]) == position_unit for name in names):
        return {}, True
    speed = bindings.get("speed") if layout.time and get_base_unit(fields.get("speed", "")) == "m/s" else None
    assumed_speed = speed if speed and not _states_unit(table, speed) else None
    may_be_degrees = not in_degrees and _may_be_degrees(table, bindings["x"], bindings["y"], fields)
    if not assumed_speed and not may_be_degrees:
        return {}, True

    frame = replace(layout, values={}).build_frame(table, {})
    speeds = _read_numbers(table, speed) if speed else None
    east, north = (_read_numbers(table, bindings[name]) for name in names)
    east_factor, north_factor = (get_conversion_factor(bindings[name].unit, position_unit) for name in names)
    movement = TrackMovement(frame, east * east_factor, north * north_factor, speeds, in_degrees=in_degrees)
    estimate = movement.estimate_speed_unit()
    corrections: Corrections = {}
    if (
        may_be_degrees
        and (geographic := TrackMovement(frame, east, north, speeds, in_degrees=True)).moves_like_vehicle()
    ):
        geographic_estimate = geographic.estimate_speed_unit()
        if geographic_estimate.unit if geographic_estimate else _confirm_degrees(table, layout, frame, east, north):
            estimate, corrections = geographic_estimate, {"x": None, "y": None}
            for name, column in (("lat", bindings["y"].column), ("lon", bindings["x"].column)):
                corrections[name] = ColumnBinding(column, "deg", unit_note=", as the movement shows")
    if not assumed_speed:
        return corrections, bool(corrections) or movement.moves_like_vehicle()
    if estimate:
        corrections["speed"] = _correct_speed(assumed_speed, estimate, fields["speed"])
    return corrections, bool(estimate and estimate.unit)


def _correct_speed(speed: ColumnBinding, estimate: SpeedUnitEstimate, field_unit: str) -> ColumnBinding:
    if estimate.unit:
        factor = get_conversion_factor(estimate.unit, field_unit)
        return replace(speed, unit=estimate.unit, factor=factor, unit_note=", as the positions confirm")
    ratio = estimate.size / get_conversion_factor(speed.unit, "m/s")
    return replace(speed, unit_note=f" assumed, but the positions move {ratio:.3g} times as fast")


def _may_be_degrees(table: Table, x: ColumnBinding, y: ColumnBinding, fields: Mapping[str, str]) -> bool:
    """Return whether `x` and `y` have no unit, and are in the range of degrees but never near 0, 0: a local origin."""
    if not fields.get("lat") == fields.get("lon") == "deg" or _states_unit(table, x) or _states_unit(table, y):
        return False
    east, north = _read_numbers(table, x), _read_numbers(table, y)
    distances = np.hypot(east, north)
    # Exactly 0, 0 is also what a receiver sends without a fix.
    is_implausible = (abs(east) > 360) | (abs(north) > 90) | (distances < 1)
    return bool((distances > 0).any() and is_implausible[distances > 0].mean() < 0.01)


def _confirm_degrees(table: Table, layout: Layout, frame: Frame, east: Floats, north: Floats) -> bool:
    """Return whether `x` and `y`, which as metres would hardly move, are degrees. Raise InputError if undecidable."""
    has_fix = np.hypot(east, north) > 0
    is_small_area = max(np.ptp(east[has_fix]), np.ptp(north[has_fix])) < 1
    if is_small_area or not layout.time:
        return bool(is_small_area)
    is_epoch = np.nanmin(np.asarray(frame.t, float)) > _MIN_EPOCH_SECONDS
    if layout.time.unit or is_epoch or not table.is_numeric(layout.time.column):
        return True
    columns = " and ".join(format_value(layout.values[name].column) for name in ("x", "y"))
    raise InputError(
        f"{table.source}: columns {columns} may be degrees, or metres with times that are not seconds;"
        " rename them to lon and lat, or to x_m and y_m"
    )


def _states_unit(table: Table, binding: ColumnBinding) -> bool:
    return binding.column in table.units or split_column_unit(binding.column)[1] is not None


def _read_numbers(table: Table, binding: ColumnBinding) -> Floats:
    """Return the column in its own unit, with NaN for invalid cells."""
    return np.asarray(replace(binding, factor=1.0, states=frozenset()).read_values(table, {}))
