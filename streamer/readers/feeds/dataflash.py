"""Reads an ArduPilot log (.bin) as records for the `dataflash` feed.

pymavlink's own reader memory-maps and indexes the whole file, so it reads neither gzip nor a pipe. This module uses
only its undocumented `DFFormat`, `FORMAT_TO_STRUCT` and `null_term`. tests/readers/test_flight_logs.py compares the
result with that reader's, and pyproject.toml caps the version.
"""

import struct
from collections.abc import Collection, Iterator
from typing import Any

from streamer.errors import create_missing_extra_error
from streamer.readers.feeds.ardupilot_state import STATE_MESSAGE_TYPES, STATE_PATHS, ArdupilotState
from streamer.readers.feeds.binary_framing import Record, group_paths_by_type, split_blocks
from streamer.readers.feeds.counter_splicer import CounterSplicer
from streamer.readers.input_file import InputFile

_FMT, _FMT_SIZE = 0x80, 89
_HEADER_BYTES = 3
"""Two sync bytes and the message type."""
_INSTANCE_FIELDS = ("I", "IMU", "Inst", "Instance", "C")
_CLOCK_TYPES = ("BARO", "GPS")
"""Periodic messages that are always decoded, so that time advances even if the mapping reads only the state."""
_MIN_RESTART_SECONDS = 5.0
_MAX_LOOKAHEAD_RECORDS = 50_000
"""The records that are buffered until the log shows whether it started armed: about ten minutes."""


def is_dataflash(head: bytes) -> bool:
    """Return whether `head` starts with the header of a FMT message."""
    return head.startswith(b"\xa3\x95\x80")


def read_dataflash(file: InputFile, paths: Collection[str], log_paths: set[str] | None = None) -> Iterator[Record]:
    """Yield records of the fields in `paths`, from the sensor instance in use, with `time` in seconds since boot.

    The paths that the log has are added to `log_paths`.
    """
    try:
        from pymavlink import DFReader
    except ImportError:
        raise create_missing_extra_error("reading an ArduPilot log", "logs") from None
    state = ArdupilotState()
    records = _read_records(file, _Formats(DFReader, paths), state, set() if log_paths is None else log_paths)
    buffered_records = []
    for record in records:
        buffered_records.append(record)
        if state.started_armed is not None or len(buffered_records) == _MAX_LOOKAHEAD_RECORDS:
            break
    # Unless it is configured otherwise, a vehicle starts a log when it is armed.
    started_armed = state.started_armed is not False
    state.assume_armed(started_armed)
    for record in buffered_records:
        if record.get("armed", False) is None:
            record["armed"] = started_armed
    yield from buffered_records
    del buffered_records
    yield from records


def _read_records(file: InputFile, formats: "_Formats", state: ArdupilotState, log_paths: set[str]) -> Iterator[Record]:
    decoders, gps_instance, primary_core, t = formats.decoders, 0, 0, 0.0
    clip_counter, follows_header = CounterSplicer(), False
    log_paths.update(STATE_PATHS)
    for data, offsets in split_blocks(file, formats.get_size, _HEADER_BYTES):
        for offset in offsets:
            if (decoder := decoders.get(data[offset + 2])) is None:
                if data[offset + 2] == _FMT:
                    formats.add_format(data, offset)
                    follows_header |= data[offset + _HEADER_BYTES] == _FMT
                continue
            name, message = decoder.name, decoder.decode_message(data, offset + _HEADER_BYTES)
            previous_time, t = t, _get_boot_time(message, t)
            if follows_header and t != previous_time:
                if t < previous_time - _MIN_RESTART_SECONDS:  # Another log was appended.
                    state.restart()
                follows_header = False
            has_changed = name in STATE_MESSAGE_TYPES and state.apply_message(name, message)
            # The state is repeated once a second, as a heartbeat is.
            if (has_changed or t // 1 > previous_time // 1) and state.record:
                yield state.record | {"time": t}
            instance = message.get(decoder.instance)
            if name == "GPS" and message.get("U"):
                gps_instance = instance or 0
            primary_core = max(message.get("PI", primary_core), 0) if name in ("XKF4", "NKF4") else primary_core
            # Estimator core N uses IMU N, if there is one.
            decoder.instances.add(instance)
            has_core = decoder.follows_estimator and (primary_core in decoder.instances or "PI" in message)
            active_instance = gps_instance if name == "GPS" else primary_core if has_core else 0
            if decoder.paths and (instance is None or instance == active_instance):
                if name == "VIBE" and "Clip" in message:
                    message["Clip"] = clip_counter.splice_count(active_instance, message["Clip"])
                record = {path: message[field_name] for field_name, path in decoder.paths}
                record["time"] = t
                yield record
        log_paths.update(*(formats.paths.pop(type_id, ()) for type_id in {data[offset + 2] for offset in offsets}))


class _Formats:
    """The message types that a log's FMT messages define, with decoders for those that are read."""

    def __init__(self, reader_module: Any, paths: Collection[str]) -> None:
        self._reader_module, self._fields_by_type = reader_module, group_paths_by_type(paths)
        self._sizes = [_FMT_SIZE if type_id == _FMT else 0 for type_id in range(256)]
        self.decoders: dict[int, _MessageDecoder] = {}
        self.paths: dict[int, list[str]] = {}

    def get_size(self, data: bytes, offset: int) -> int:
        """Return the size of the message at `offset`, or 0. An FMT message sets the size of the type it defines."""
        if data[offset] != 0xA3 or data[offset + 1] != 0x95:
            return 0
        type_id = data[offset + 2]
        if type_id == _FMT and offset + _FMT_SIZE <= len(data):
            defined_id, size = data[offset + 3 : offset + 5]
            if defined_id != _FMT and size >= _HEADER_BYTES:
                self._sizes[defined_id] = size
        return self._sizes[type_id]

    def add_format(self, data: bytes, offset: int) -> None:
        """Apply the FMT message at `offset`."""
        type_id, size, *texts = struct.unpack_from("<BB4s16s64s", data, offset + _HEADER_BYTES)
        if type_id == _FMT or size < _HEADER_BYTES:
            return
        name, types, columns = map(self._reader_module.null_term, texts)
        self.paths[type_id] = [f"{name}.{column}" for column in columns.split(",")]
        self.decoders.pop(type_id, None)
        is_read = name in self._fields_by_type or name in STATE_MESSAGE_TYPES or name in _CLOCK_TYPES
        if is_read and set(types) <= self._reader_module.FORMAT_TO_STRUCT.keys():
            layout = self._reader_module.DFFormat(type_id, name, size, types, columns)
            if struct.calcsize(layout.msg_struct) == size - _HEADER_BYTES:
                self.decoders[type_id] = _MessageDecoder(layout, self._fields_by_type.get(name, {}))


class _MessageDecoder:
    """The decoder of one message type, from pymavlink's DFFormat, with the `paths` that the mapping reads."""

    def __init__(self, layout: Any, paths: dict[str, str]) -> None:
        self.name: str = layout.name
        self._unpack = struct.Struct(layout.msg_struct).unpack_from
        self._fields = layout.columns
        scales = dict(zip(layout.columns, layout.msg_mults, strict=False))
        types = dict(zip(layout.columns, layout.msg_types, strict=False))
        self._divisors = [(name, round(1 / scale)) for name, scale in scales.items() if scale]
        self.paths = [(name, path) for name, path in paths.items() if name in scales]
        self.instance = next((name for name in _INSTANCE_FIELDS if types.get(name) is int), "")
        self.follows_estimator = self.name in ("VIBE", "IMU") or self.name.startswith(("XK", "NK"))
        self.instances: set[int | None] = set()
        """The instances that have been logged so far."""
        self._text_fields = [name for name, field_type in types.items() if field_type is str]

    def decode_message(self, data: bytes, offset: int) -> Record:
        message = dict(zip(self._fields, self._unpack(data, offset), strict=False))
        for name, divisor in self._divisors:
            message[name] /= divisor
        for name in self._text_fields:
            message[name] = message[name].partition(b"\0")[0].decode("latin-1")
        return message


def _get_boot_time(message: Record, previous_time: float) -> float:
    if "TimeUS" in message:
        return float(message["TimeUS"] / 1e6)
    # In old GPS messages, TimeMS is the time of the week, and T the time since boot.
    return float(message.get("T" if "Week" in message else "TimeMS", previous_time * 1e3) / 1e3)
