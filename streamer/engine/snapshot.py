"""Serialisation of an engine's state to plain data, and restoration from it.

Entries are matched by name, so a snapshot can be restored under a changed model: readings and stages are retained if
the model still has them in the same unit, and motion and smoothing state if their settings are unchanged.

The string keys and list orders in this module are the stored format. They do not follow attribute names.
"""

from collections.abc import Generator
from itertools import chain
from typing import Any

import numpy as np

from streamer.engine.clock_comparison import decode_comparison
from streamer.engine.clock_offsets import SensorOffset
from streamer.engine.duplicate_filter import create_digest_set, list_digests
from streamer.engine.event_validation import SAME_STAGE, hash_sensor_name
from streamer.engine.pipeline import Pipeline
from streamer.engine.slot_pool import SlotPool
from streamer.engine.track_registry import TrackRegistry, compute_track_id
from streamer.engine.track_storage import compute_salt
from streamer.engine.track_table import MAX_SENSORS, TrackTable
from streamer.errors import StateError, format_value
from streamer.maths.array_types import Floats, Ints
from streamer.model.field_encoding import encode_state
from streamer.model.model import Model
from streamer.tracking.state import STATE_VERSION

VERSION = 1

_RECORD_FIELDS = {
    **{key: key for key in ("serial", "received", "t", "seq", "stage_t", "stage", "late_stage")},
    "heard": "last_reading_t",
    "behind": "late_reading_count",
    "behind_t": "late_reading_t",
    # A snapshot may lack the following, which are then 0.
    **{key: key for key in ("shift", "stage_lead_count", "next_fallback_seq")},
}
"""The field of TRACK_RECORD for each stored column of `tracks`."""


def has_same_readings(first: Model, second: Model) -> bool:
    """Test whether the track table and the channels of one model's engine are valid for the other as they are."""

    def describe(model: Model) -> tuple[Any, ...]:
        ranges = [(field.low, field.high) for field in model.columns.all]
        return _list_fields(model), ranges, model.stages, model.spec.sensors, bool(model.spec.motion)

    return describe(first) == describe(second)


def convert_to_bytes(value: Any) -> Any:
    """Return a snapshot with bytes in place of each memoryview."""
    if isinstance(value, dict):
        return {key: convert_to_bytes(child) for key, child in value.items()}
    if isinstance(value, list) and value and isinstance(value[-1], memoryview):
        return list(map(convert_to_bytes, value))
    return bytes(value) if isinstance(value, memoryview) else value


def _list_fields(model: Model) -> list[Any]:
    return [[field.name, model.fields[field.name], list(field.states)] for field in model.columns.all]


def _pack_array(array: Any, dtype: str = "<f8") -> memoryview:
    return array.astype(dtype, copy=False).reshape(-1).view(np.uint8).data  # type: ignore[no-any-return]


def _unpack_rows(data: bytes, row_count: int) -> Floats:
    return np.frombuffer(data, "<f8").reshape(row_count, -1)


def _copy_table(table: TrackTable) -> dict[str, Any]:
    """Return the table's arrays for the live tracks, and after them a row with the same name for each fallback."""
    indices = table.list_live_indices()
    fallbacks, fallback_table = list(filter(None, table.pool.arrays["fallback"].take(indices).tolist())), TrackTable()
    fallback_indices = fallback_table.reserve_rows([fallback.name for fallback in fallbacks])
    for index, fallback in zip(fallback_indices.tolist(), fallbacks, strict=True):
        fallback_table.add_track(index, fallback)
        fallback_table.store_track(index, fallback)
    width = table.records["channel_count"].max()
    return {
        name: np.concatenate(
            [
                (array[:, :width] if name == "channels" else array)[rows]
                for array, rows in (
                    (table.pool.arrays[name], indices),
                    (fallback_table.pool.arrays[name], fallback_indices),
                )
            ]
        )
        for name in table.pool.arrays
    }


def iterate_snapshot(pipeline: Pipeline, tracks: TrackRegistry) -> Generator[dict[str, Any] | None, None, None]:
    """See `Engine.iterate_snapshot`."""
    model, table = pipeline.model, _copy_table(tracks.live)
    records = table["record"]
    channels = table["channels"][np.arange(table["channels"].shape[1]) < records["channel_count"][:, None]]
    slot_copy, channel_copy = pipeline.slots.start_copy(records["slot"]), pipeline.channels.start_copy(channels["row"])
    state: dict[str, Any] = {
        "version": VERSION,
        "stages": list(model.stages),
        "fields": _list_fields(model),
        "fleet": [tracks.fleet_stage, tracks.fleet_t, tracks.fleet_received],
        "opened": tracks.created_count,
        # A digest set only grows, so a view of its present entries does not change.
        "digests": [_pack_array(list_digests(part), "<u8") for part in (tracks.digests.recent, tracks.digests.older)],
        "sensor_offsets": [[sensor, *offset] for sensor, offset in tracks.offsets.known.items()],
        "tracks": {},
    }
    yield None
    for key, column in (
        *((key, table[key]) for key in ("name", "id")),
        *((key, records[name]) for key, name in _RECORD_FIELDS.items()),
    ):
        state["tracks"][key] = column.tolist()
        yield None
    state["comparisons"] = [[row, entry.encode()] for row, entry in enumerate(table["comparison"].tolist()) if entry]
    state["sensors"] = list(chain.from_iterable(table["sensors"].tolist()))
    yield None
    state["sensor_counts"], state["channel_t"] = records["channel_count"].tolist(), channels["t"].tolist()
    state["channel_offsets"], state["channel_salts"] = (
        _pack_array(channels["offset"].copy()),
        _pack_array(channels["salt"].copy(), "<u8"),
    )
    yield from chain(slot_copy.copy_in_chunks(), channel_copy.copy_in_chunks())
    state["value"], state["time"] = _pack_array(channel_copy.arrays["value"]), _pack_array(channel_copy.arrays["time"])
    state["sensor_errors"] = _pack_array(channel_copy.arrays["tracker"]) if pipeline.tracker else b""
    state["slots"] = {
        name: [signature, _pack_array(slot_copy.arrays[name])] for name, signature in pipeline.signatures.items()
    }
    del slot_copy, channel_copy
    yield state | {"site": pipeline.site_digest} if pipeline.tracker else state


def restore_snapshot(state: dict[str, Any], pipeline: Pipeline, tracks: TrackRegistry) -> None:
    """Load `state` into the empty registry and pools of a new engine. Raise StateError for another format version."""
    if state.get("version") != VERSION:
        raise StateError(
            f"the saved tracks have format {format_value(state.get('version'))}, not {VERSION}; upgrade streamer"
        )
    model, track_count, channel_count = pipeline.model, len(state["sensor_counts"]), len(state["sensors"])
    # The last entry maps SAME_STAGE, which is -1, to itself.
    stage_indices = np.array(
        [*(model.stages.index(name) if name in model.stages else SAME_STAGE for name in state["stages"]), SAME_STAGE]
    )
    fleet_stage, tracks.fleet_t, tracks.fleet_received = state["fleet"]
    tracks.fleet_stage, tracks.created_count = max(stage_indices.item(fleet_stage), 0), state["opened"]
    tracks.digests.recent, tracks.digests.older = (
        create_digest_set(np.frombuffer(data, "<u8")) for data in state["digests"]
    )
    tracks.offsets.known = {sensor: SensorOffset(*offset) for sensor, *offset in state.get("sensor_offsets", ())}
    if track_count:
        slots, channels = pipeline.slots.append_rows(track_count), pipeline.channels.append_rows(channel_count)
        _restore_table(state, tracks.live, stage_indices, slots, channels)
        _restore_slots(state, pipeline, slots)
        if channel_count:
            reliabilities = {sensor: tracks.storage.get_reliability(sensor) for sensor in set(state["sensors"])}
            pipeline.channels.arrays["reliability"][channels] = list(map(reliabilities.get, state["sensors"]))
            if pipeline.tracker and state["slots"].get("tracker", [None])[0] == STATE_VERSION:
                pipeline.channels.arrays["tracker"][channels] = _unpack_rows(state["sensor_errors"], channel_count)
            _restore_readings(state, model, pipeline.channels, channels)
    if state.get("site") != pipeline.site_digest:
        pipeline.clear_zone_state()
    tracks.commit()


def _restore_table(
    state: dict[str, Any], table: TrackTable, stage_indices: Ints, slots: slice, channels: slice
) -> None:
    columns, sensors, counts = state["tracks"], state["sensors"], np.array(state["sensor_counts"])
    rows = table.pool.append_rows(len(counts))
    arrays = {name: array[rows] for name, array in table.pool.arrays.items()}
    records = arrays["record"]
    for key, name in _RECORD_FIELDS.items():
        records[name] = columns.get(key, 0)
    records["stage"], records["late_stage"] = (
        stage_indices[records["stage"]].clip(0),
        stage_indices[records["late_stage"]],
    )
    records["is_in_sync"] = (records["late_reading_count"] + records["stage_lead_count"] == 0) & (
        records["late_stage"] < 0
    )
    records["slot"], records["channel_count"] = np.arange(slots.start, slots.stop), counts
    arrays["name"][:] = columns["name"]
    arrays["id"][:] = columns.get("id") or list(
        map(compute_track_id, columns["name"], columns["serial"], columns["received"])
    )
    ends = counts.cumsum().tolist()
    arrays["sensors"][:] = np.fromiter(
        (tuple(sensors[a:b]) for a, b in zip([0, *ends], ends, strict=False)), object, len(ends)
    )
    for row, comparison in state.get("comparisons", ()):
        arrays["comparison"][row], records["is_in_sync"][row] = decode_comparison(comparison), 0
    stored = np.zeros(len(sensors), arrays["channels"].dtype)
    stored["row"], stored["t"] = np.arange(channels.start, channels.stop), state["channel_t"]
    stored["sensor"] = np.fromiter(map(hash_sensor_name, sensors), np.uint64, len(sensors))
    if "channel_salts" in state:
        stored["salt"], stored["offset"] = (
            np.frombuffer(state["channel_salts"], "<u8"),
            np.frombuffer(state["channel_offsets"], "<f8"),
        )
    else:
        stored["salt"] = np.fromiter(map(compute_salt, records["serial"].repeat(counts).tolist(), sensors), np.uint64)
    arrays["channels"][np.arange(MAX_SENSORS) < counts[:, None]] = stored
    fallback_rows = []
    for row, name in enumerate(columns["name"], rows.start):
        if (owner := table.indices.setdefault(name, row)) != row:
            table.pool.arrays["fallback"][owner] = table.load_track(row)
            fallback_rows.append(row)
    table.pool.release_rows(fallback_rows)
    table.live_count = len(table.indices)


def _restore_slots(state: dict[str, Any], pipeline: Pipeline, rows: slice) -> None:
    missing_names = set()
    for name, signature in pipeline.signatures.items():
        (stored_signature, data), array = state["slots"].get(name, (None, b"")), pipeline.slots.arrays[name][rows]
        if stored_signature == signature and len(data) == array.nbytes:
            array[:] = _unpack_rows(data, len(array))
        else:
            missing_names.add(name)
    if "evaluated" not in state["slots"] and not any(name.startswith("output ") for name in missing_names):
        # The released version stored no fingerprint, so equal outputs stand for an equal model.
        pipeline.slots.arrays["evaluated"][rows] = 1


def _restore_readings(state: dict[str, Any], model: Model, channels: SlotPool, rows: slice) -> None:
    values, times = (_unpack_rows(state[key], rows.stop - rows.start) for key in ("value", "time"))
    for stored_index, (name, unit, states) in enumerate(state["fields"]):
        if model.fields.get(name) != unit:
            continue
        column = model.columns.index[name]
        field, stored_values = model.columns.all[column], values[:, stored_index]
        value = np.where((stored_values >= field.low) & (stored_values <= field.high), stored_values, np.nan)
        for k, category in enumerate(states):
            if category in field.states:
                value[stored_values == encode_state(k)] = field.encode(category)
        channels.arrays["value"][rows, column] = value
        channels.arrays["time"][rows, column] = np.where(value == value, times[:, stored_index], -np.inf)
