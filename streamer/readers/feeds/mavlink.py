"""Converts MAVLink messages from a tlog, JSON or a live link to records for the `mavlink` feed."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from streamer.errors import create_missing_extra_error
from streamer.readers.feeds.attitude import compute_attitude_fields
from streamer.readers.feeds.binary_framing import Record, group_paths_by_type, split_blocks
from streamer.readers.feeds.flight_modes import get_ardupilot_mode, get_px4_custom_mode, get_vehicle_class
from streamer.readers.input_file import InputFile

_V1, _V2 = 0xFE, 0xFD
_TIMESTAMP_BYTES = 8
"""The size of the timestamp, in microseconds since 1970, that precedes each packet of a tlog."""
_NO_AUTOPILOT, _PX4 = 8, 12
_ARMED, _CUSTOM_MODE_ENABLED = 128, 1
_AUTOPILOT_COMPONENT = 1
_HEARTBEAT_FIELDS = ("type", "autopilot", "base_mode", "custom_mode")
_PERIPHERAL_TYPES = frozenset({6, 18, 26, 27, *range(30, 35), *range(36, 43), 44})
"""The MAV_TYPEs of ground stations, companion computers, gimbals, transponders, cameras and other payloads."""
_AUTOPILOT_MESSAGE_TYPES = frozenset(
    {"ATTITUDE", "COMMAND_ACK", "GLOBAL_POSITION_INT", "GPS_RAW_INT", "LOCAL_POSITION_NED", "STATUSTEXT", "SYS_STATUS"}
)
"""Other components of a vehicle send these too, about themselves."""
_COMPUTED_PATHS = {
    "HEARTBEAT": ("mode", "armed", "vehicle", "autopilot"),
    "ATTITUDE_TARGET": ("ATTITUDE_TARGET.roll", "ATTITUDE_TARGET.pitch"),
}


class Telemetry:
    """Distinguishes autopilots from ground stations, radios and payloads, and decodes their flight modes."""

    def __init__(self, paths: Collection[str], name: str) -> None:
        try:
            from pymavlink.dialects.v20 import ardupilotmega
        except ImportError:
            raise create_missing_extra_error("reading MAVLink", "logs") from None
        self.dialect = ardupilotmega
        self.fields: dict[str, dict[str, str]] = {"HEARTBEAT": {}, **group_paths_by_type(paths)}
        self.message_ids: set[int] = set()
        """The ids of the messages that have been received."""
        self._name = name
        self._autopilots: dict[int, int] = {}
        self._autopilot_components: dict[int, int] = {}
        self._vehicle: int | None = None

    def create_parser(self) -> Any:
        """Create a pymavlink parser. It has no output file, so it cannot send."""
        parser = self.dialect.MAVLink(None)
        parser.robust_parsing = True
        return parser

    def list_log_paths(self) -> set[str]:
        """Return the paths of the messages in `message_ids`."""
        classes = [self.dialect.mavlink_map[key] for key in self.message_ids & self.dialect.mavlink_map.keys()]
        paths = {f"{message.msgname}.{name}" for message in classes for name in message.fieldnames}
        return paths.union(*(_COMPUTED_PATHS.get(message.msgname, ()) for message in classes))

    def convert_packet(self, message: Any, t: float) -> Record | None:
        """Convert a pymavlink `message` at time `t` to a record, as `create_record` does."""
        system, component = message.get_srcSystem(), message.get_srcComponent()
        return self.create_record(message.get_type(), system, vars(message), t, component)

    def create_record(
        self, message_type: str, system: int, data: Mapping[str, Any], t: Any, component: int = _AUTOPILOT_COMPONENT
    ) -> Record | None:
        """Return the record of a message, or None if its type is not mapped or it is not about a vehicle."""
        if message_type not in self.fields:
            return None
        if message_type == "ATTITUDE_TARGET":
            angles = compute_attitude_fields(np.array(data["q"], float).reshape(4, 1))
            data = {**data, **{name: float(column[0]) for name, column in angles.items()}}
        record = {path: data.get(name) for name, path in self.fields[message_type].items()}
        if message_type == "HEARTBEAT":
            if (state := self._read_heartbeat(system, component, data)) is None:
                return None
            record |= state
        elif message_type == "RADIO_STATUS" and self._autopilots.get(system, _NO_AUTOPILOT) == _NO_AUTOPILOT:
            if self._vehicle is None:
                return None
            system = self._vehicle  # a radio sends with its own system id
        elif self._autopilots.get(system) == _NO_AUTOPILOT or (
            message_type in _AUTOPILOT_MESSAGE_TYPES and self._autopilot_components.get(system, component) != component
        ):
            return None
        return record | {"track": f"{self._name}-{system}", "time": t, "autopilot": self._autopilots.get(system)}

    def _read_heartbeat(self, system: int, component: int, data: Mapping[str, Any]) -> Record | None:
        """Return the state that the heartbeat of an autopilot gives, or None for any other component's."""
        vehicle_type, autopilot, base_mode, custom_mode = (int(float(data[name])) for name in _HEARTBEAT_FIELDS)
        if autopilot == _NO_AUTOPILOT or vehicle_type in _PERIPHERAL_TYPES:
            self._autopilots.setdefault(system, _NO_AUTOPILOT)
            return None
        if component not in (_AUTOPILOT_COMPONENT, self._autopilot_components.get(system, component)):
            return None
        self._autopilots[system], self._autopilot_components[system], self._vehicle = autopilot, component, system
        if autopilot == _PX4:
            mode = get_px4_custom_mode(custom_mode)
        else:
            mode = get_ardupilot_mode(vehicle_type, custom_mode) if base_mode & _CUSTOM_MODE_ENABLED else "unknown"
        return {"mode": mode, "armed": bool(base_mode & _ARMED), "vehicle": get_vehicle_class(vehicle_type)}


def is_tlog(head: bytes) -> bool:
    """Return whether `head` starts with a tlog entry and, if it is long enough, a second one."""
    size = _get_entry_size(head, 0) if len(head) > _TIMESTAMP_BYTES + 2 else 0
    return bool(size) and (len(head) < size + _TIMESTAMP_BYTES + 3 or bool(_get_entry_size(head, size)))


def _get_entry_size(data: bytes, offset: int) -> int:
    marker = data[offset + _TIMESTAMP_BYTES]
    if data[offset] or marker not in (_V1, _V2):  # a timestamp's first byte is 0 for two thousand years
        return 0
    return (
        _TIMESTAMP_BYTES
        + data[offset + _TIMESTAMP_BYTES + 1]
        + (8 if marker == _V1 else 12 + 13 * (data[offset + _TIMESTAMP_BYTES + 2] & 1))
    )


def read_tlog(file: InputFile, telemetry: Telemetry) -> Iterator[Record]:
    """Yield the records of a tlog. Report the number of messages with an invalid checksum."""
    dialect, decode = telemetry.dialect, telemetry.create_parser().decode
    mapped_ids = {
        message_id
        for message_id, message_class in dialect.mavlink_map.items()
        if message_class.msgname in telemetry.fields
    }
    corrupt_count = 0
    for data, offsets in split_blocks(file, _get_entry_size, _TIMESTAMP_BYTES + 3):
        for offset in offsets:
            start = offset + _TIMESTAMP_BYTES
            is_v1 = data[start] == _V1
            message_id = data[start + 5] if is_v1 else int.from_bytes(data[start + 7 : start + 10], "little")
            telemetry.message_ids.add(message_id)
            if message_id not in mapped_ids:
                continue
            try:
                message = decode(bytearray(data[start : offset + _get_entry_size(data, offset)]))
            except dialect.MAVError:
                corrupt_count += 1
                continue
            if record := telemetry.convert_packet(message, int.from_bytes(data[offset:start], "big") / 1e6):
                yield record
    if corrupt_count:
        file.report(f"{file.name}: {corrupt_count:,} messages fail their checksum, and were skipped")


def is_envelope(value: Any) -> bool:
    """Return whether `value` has the structure that `mavlogdump.py --format json` writes."""
    return (
        isinstance(value, dict) and isinstance(value.get("meta"), dict) and "type" in value["meta"] and "data" in value
    )


def read_envelopes(
    file: InputFile, values: Iterable[tuple[int, Any]], telemetry: Telemetry
) -> Iterator[tuple[int, Record]]:
    """Yield (line number, record) for mavlogdump's JSON `values`. Report malformed messages."""
    for line, value in values:
        try:
            meta = value["meta"]
            system, component = int(meta.get("srcSystem", 1)), int(meta.get("srcComponent", _AUTOPILOT_COMPONENT))
            record = telemetry.create_record(meta["type"], system, value["data"], meta.get("timestamp"), component)
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
            file.report(
                f"{file.name}: line {line}: not a whole MAVLink message with `meta` and `data`; fix or remove it"
            )
            continue
        if record:
            yield line, record
