"""Parses one message of any supported receiver to a record with OpenDroneID's field names."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from streamer.errors import InputError
from streamer.readers.mapping.record_batch import get_by_path
from streamer.readers.remote_id.timestamps import get_fix_time, parse_timestamp
from streamer.readers.remote_id.uas_data import parse_uas_data
from streamer.readers.tabular.cell_parsing import to_epoch_seconds, to_text

Message = dict[str, Any]

MAX_PACK_PARTS = 64
"""A transmitted pack has at most 9 parts, to which receivers add a few."""

_BASIC_ID = "Basic ID"
_LOCATION = "Location/Vector Message"
_MAC_PATHS = ("data.MAC address", "MAC address", "MAC", "Basic ID.MAC", "mac")
_OPERATOR_KEY_PREFIXES = ("System Message", "OperatorL", "OperatorAltitude", "pilot_", "home_")
_OPENDRONEID_KEYS = frozenset({"BasicID", "UASID", "Latitude", "SpeedHorizontal", "OperatorLatitude", "OperatorID"})
_MEASUREMENTS = ("AltitudeGeo", "AltitudeBaro", "Height", "SpeedHorizontal", "SpeedVertical", "Direction")
_FIELDS = ("Latitude", "Longitude", *_MEASUREMENTS)
_PACK_KEYS = (
    *("latitude", "longitude", "geodetic_altitude", "pressure_altitude", "height_agl"),
    *("speed", "vert_speed", "direction"),
)
_DRAGONSYNC_KEYS = ("lat", "lon", "alt", "pressure_altitude", "height", "speed", "vspeed", "direction")
_DRONESCOUT_STATUS_KEYS = frozenset({"status", "location", "aircraft", "wlan statistics", "mobile network"})
_DRAGONSYNC_STATUS_KEYS = frozenset({"signal_type", "cpu_usage", "unique_id"})
_DRAGONSYNC_MARKER_KEYS = frozenset({"latitude", "longitude", "gps_accuracy"})
# DragonSync's availability and state topics, then the log lines that Sky-Spy prints between its detections.
_STATUS_TEXT = re.compile(
    r"(online|offline|not_home)\s*$"
    r'|\{"\s*\[\+\] Device is active|DRONE DETECTED|Detection complete|Heartbeat:|Drone out of range|Buzzer init'
)
_SKYSPY_HEARTBEAT = "[+] Device is active"
_DJI_ALERT_ID = "drone-alert"


class IdKind(IntEnum):
    """In order of preference as a track's name."""

    SERIAL_NUMBER = 0
    UNSPECIFIED = 1
    OTHER = 2
    """A registration, which a fleet may share, or a session ID."""


@dataclass(slots=True)
class Broadcast:
    record: Message = field(default_factory=dict)
    """The message's own keys without the operator's position, and its measurements. Empty for a status message."""
    identifiers: list[tuple[IdKind, str]] = field(default_factory=list)
    mac: str | None = None
    timestamp: float | None = None
    """The drone's seconds since the full hour, or None if it is unknown."""
    has_timestamp_field: bool = False


def parse_message(message: Any) -> Broadcast | None:
    """Return None if the format is unknown. Raise InputError if it is known and the message is malformed."""
    if parser := find_parser(message):
        return parser(message)
    return Broadcast() if _is_status(message) else None


def find_parser(message: Any) -> Callable[[Any], Broadcast] | None:
    """Return the parser of a message about a drone, or None for any other message."""
    if isinstance(message, list):
        return _parse_pack if is_pack(message) else None
    if not isinstance(message, dict):
        return None
    if not _OPENDRONEID_KEYS.isdisjoint(message):
        return _parse_opendroneid
    if isinstance(data := message.get("data"), dict) and "UASdata" in data:
        return _parse_dronescout
    if "drone_lat" in message and ("basic_id" in message or "mac" in message):
        return _parse_skyspy
    if "id" in message and "lat" in message and _has_dragonsync_keys(message):
        return _parse_dragonsync
    if any(key == _BASIC_ID or (isinstance(key, str) and key.endswith(" Message")) for key in message):
        return _parse_pack
    return None


def is_pack(items: list[Any]) -> bool:
    """Return whether `items` are the parts of one transmission. DroneID writes null for a part of unknown type."""
    if len(items) > MAX_PACK_PARTS:
        return False
    parts = [item for item in items if item is not None]
    return (
        all(isinstance(part, dict) for part in parts)
        and {find_parser(part) for part in parts} - {None} == {_parse_pack}
        and sum(_LOCATION in part for part in parts) <= 1
        and len({mac.lower() for part in parts if (mac := _get_mac(part))}) <= 1
    )


def find_heartbeat_sensor(message: Any) -> str | None:
    """Return the receiver's name, which may be empty, if `message` is its periodic status. Otherwise return None."""
    if isinstance(message, str):
        return "" if _SKYSPY_HEARTBEAT in message else None
    if not isinstance(message, dict):
        return None
    if "protocol" in message and "status" in message:
        return _parse_name(get_by_path(message, "status.sensor ID")) or ""
    return (_parse_name(message.get("id")) or "") if "cpu_usage" in message else None


def is_status_text(text: str) -> bool:
    return bool(_STATUS_TEXT.match(text))


def remove_operator_keys(message: Message) -> Message:
    return {key: value for key, value in message.items() if not str(key).startswith(_OPERATOR_KEY_PREFIXES)}


def _has_dragonsync_keys(message: Message) -> bool:
    """Older versions of DragonSync send neither `track_type` nor `observed_at`."""
    if "track_type" in message:
        return message["track_type"] == "drone" and not {"observed_at", "vspeed", "mac"}.isdisjoint(message)
    return "vspeed" in message and "pilot_lat" in message


def _is_status(message: Any) -> bool:
    """Return whether a supported receiver sends `message`, although it describes no drone."""
    if isinstance(message, str):
        return is_status_text(message)
    if not isinstance(message, dict):
        # DroneID publishes null for an advertisement that is no pack.
        return message is None or message == []
    keys = message.keys()
    return (
        ("protocol" in keys and not _DRONESCOUT_STATUS_KEYS.isdisjoint(keys))
        or not _DRAGONSYNC_STATUS_KEYS.isdisjoint(keys)
        or message.get("track_type") == "aircraft"
        or keys == _DRAGONSYNC_MARKER_KEYS
        or ("id" in keys and remove_operator_keys(message).keys() == {"id"} and len(keys) > 1)
        or ("MAC" in keys and (keys <= {"MAC", "RSSI"} or "OUI" in keys))
    )


def _parse_opendroneid(message: Message) -> Broadcast:
    identifiers = [(message.get("IDType"), message.get(key)) for key in ("BasicID", "UASID")]
    return _create_broadcast(message, {}, identifiers)


def _parse_dronescout(message: Message) -> Broadcast:
    data = message["data"]
    basic_ids, location, has_flags = parse_uas_data(data["UASdata"])
    timestamp, receiver_time = location.pop("TimeStamp", 0), data.get("timestamp")
    if type(receiver_time) in (int, float) and 0 < receiver_time < 1e19:
        location["fix_time"] = get_fix_time(timestamp, to_epoch_seconds(receiver_time))
    # `UASdata` and `raw` both encode the operator's position.
    location["data"] = {key: value for key, value in data.items() if key not in ("UASdata", "raw")}
    return _create_broadcast(message, location, basic_ids, is_zero_unknown=not has_flags)


def _parse_skyspy(message: Message) -> Broadcast:
    fields = {
        "Latitude": message["drone_lat"],
        "Longitude": message.get("drone_long"),
        "AltitudeGeo": message.get("drone_altitude"),
    }
    return _create_broadcast(message, fields, [(None, message.get("basic_id"))], is_zero_unknown=True)


def _parse_dragonsync(message: Message) -> Broadcast:
    name = message.get("id")
    if _is_receiver_position(name, message.get("description")):
        return Broadcast()
    if isinstance(name, str) and not name.startswith(_DJI_ALERT_ID):
        name = name.removeprefix("drone-")
    fields = dict(zip(_FIELDS, map(message.get, _DRAGONSYNC_KEYS), strict=True))
    # Its `timestamp` is the drone's, and its `id_type` is that of the last Basic ID, not that of `id`.
    fields["timestamp"] = message.get("observed_at") or message.get("last_update_time") or None
    identifiers = [(None, name), ("registration", message.get("caa_id"))]
    broadcast = _create_broadcast(message, fields, identifiers, is_zero_unknown=True)
    broadcast.timestamp = parse_timestamp(message.get("timestamp"))
    broadcast.has_timestamp_field = True
    return broadcast


def _parse_pack(pack: list[Message | None] | Message) -> Broadcast:
    """Parse DroneID's list of parts, one part alone, or the object in which ESP32 receivers merge the parts."""
    parts = [pack] if isinstance(pack, dict) else [part for part in pack if part]
    for key in (_BASIC_ID, _LOCATION):
        if not all(isinstance(part.get(key, {}), dict) for part in parts):
            raise InputError(f"field {key!r} is not an object; send the receiver's output unchanged")
    message = {key: value for part in parts for key, value in part.items()}
    basic_ids = [part[_BASIC_ID] for part in parts if _BASIC_ID in part]
    if any(
        _is_receiver_position(basic_id.get("id"), get_by_path(message, "Self-ID Message.text"))
        for basic_id in basic_ids
    ):
        return Broadcast()
    location = message.get(_LOCATION, {})
    fields = {name: _strip_unit(location.get(key)) for name, key in zip(_FIELDS, _PACK_KEYS, strict=True)}
    fields["MAC"] = next(filter(None, map(_get_mac, parts)), None)
    if _lacks_position(fields):
        # The mapping also reads this part, which would bring back the zeros of an unset location.
        fields[_LOCATION] = {key: value for key, value in location.items() if value != 0}
    identifiers = [(basic_id.get("id_type"), basic_id.get("id")) for basic_id in basic_ids]
    broadcast = _create_broadcast(message, fields, identifiers)
    broadcast.timestamp = parse_timestamp(location.get("timestamp"))
    broadcast.has_timestamp_field = bool(location)
    return broadcast


def _create_broadcast(
    message: Message, fields: Message, identifiers: Iterable[tuple[Any, Any]], *, is_zero_unknown: bool = False
) -> Broadcast:
    """Add `fields` to `message`. `identifiers` are pairs of ID type and ID.

    With `is_zero_unknown`, or without a position, a measurement of exactly 0 is an unset field, and is removed.
    """
    record = remove_operator_keys(message) | fields
    if is_zero_unknown or _lacks_position(record):
        record |= {name: None for name in _MEASUREMENTS if record.get(name) == 0}
    names = [(_get_id_kind(id_type), name) for id_type, value in identifiers if (name := _parse_name(value))]
    return Broadcast(record, names, _get_mac(record))


def _strip_unit(value: Any) -> Any:
    """DroneID writes a measurement as text: "120.0 m", "5.0 m/s", "Unknown" or "Undefined"."""
    if not isinstance(value, str):
        return value
    return None if value in ("Unknown", "Undefined") else value.removesuffix(" m/s").removesuffix(" m")


def _lacks_position(record: Message) -> bool:
    return record.get("Latitude") == 0 == record.get("Longitude")


def _is_receiver_position(name: Any, description: Any) -> bool:
    """DJI receivers substitute their own position for one that is invalid, or encrypted (`drone-alert-<hash>`)."""
    return str(name).startswith(f"{_DJI_ALERT_ID}-") or (name == _DJI_ALERT_ID and str(description).endswith("(alert)"))


def _get_id_kind(id_type: Any) -> IdKind:
    label = (_parse_name(id_type) or "0").casefold()
    if label == "1" or label.startswith("serial"):
        return IdKind.SERIAL_NUMBER
    return IdKind.UNSPECIFIED if label == "0" else IdKind.OTHER


def _get_mac(message: Message) -> str | None:
    return next((mac for path in _MAC_PATHS if (mac := _parse_name(get_by_path(message, path)))), None)


def _parse_name(value: Any) -> str | None:
    text = to_text(value) if isinstance(value, str | int | float) else None
    return None if not text or text.casefold() in ("none", "unknown") else text
