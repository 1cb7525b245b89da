"""Decodes and encodes payloads. Only the structure is validated here; the engine validates names, times and values."""

import codecs
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

import msgpack
import numpy as np
import orjson

from streamer.engine.events import Frame, Reading, StageChange
from streamer.errors import MessageError, format_value
from streamer.protocol.decoded_size import check_json_size, check_msgpack_size
from streamer.protocol.null_position import clear_null_position, clear_null_positions
from streamer.protocol.topics import Topics

MAX_PAYLOAD_BYTES = 16 * 2**20
MAX_FRAME_ROWS = 100_000
MIXED_SENSORS = "all"
"""The topic level of a frame that is not from one named sensor."""

Encoding = Literal["msgpack", "json"]
InputEvent = Reading | Frame | StageChange

_MSGPACK_FLOAT, _MSGPACK_FLOAT_TYPE = np.dtype([("type", "u1"), ("value", ">f8")]), 0xCB
_EXAMPLES = {
    "sensor": '{"t": 12.5, "values": {"range": 1200}}',
    "frame": '{"t": 12.5, "track": ["a", "b"], "values": {"range": [1200, null]}}',
    "stage": '{"t": 12.5, "stage": "S2"}, or the bare text S2',
}


def _to_builtin(value: object) -> object:
    """Convert a NumPy array or scalar, or a mapping, to the built-in type."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"cannot encode {format_value(value)}")


def create_encoder(encoding: Encoding) -> Callable[[object], bytes]:
    """Return a function that serializes a message to bytes. The function is not thread-safe."""
    if encoding == "json":
        return lambda message: orjson.dumps(message, _to_builtin, orjson.OPT_SERIALIZE_NUMPY)
    pack: Callable[[object], bytes] = msgpack.Packer(default=_to_builtin).pack
    return pack


def create_frame_encoder(encoding: Encoding) -> Callable[[object], bytes]:
    """Return an encoder with the same output as `create_encoder`'s, which is faster for long arrays of floats."""
    if encoding == "json":
        return create_encoder(encoding)
    packer = msgpack.Packer(default=_to_builtin)

    def iterate_parts(value: object) -> Iterator[bytes]:
        if isinstance(value, dict):
            yield packer.pack_map_header(len(value))
            for key, child in value.items():
                yield packer.pack(key)
                yield from iterate_parts(child)
        elif isinstance(value, np.ndarray) and value.dtype == float and value.ndim == 1:
            items = np.empty(len(value), _MSGPACK_FLOAT)
            items["type"], items["value"] = _MSGPACK_FLOAT_TYPE, value
            yield packer.pack_array_header(len(value))
            yield items.tobytes()
        else:
            yield packer.pack(value)

    return lambda message: b"".join(iterate_parts(message))


def decode_payload(payload: bytes) -> Any:
    """Decode a MessagePack or JSON `payload`. Return other text as a string. Raise MessageError if it is invalid."""
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise MessageError(f"the payload is over the limit of {MAX_PAYLOAD_BYTES >> 20} MiB; send it in parts")
    if payload >= b"\x80" and not payload.startswith(codecs.BOM_UTF8):
        try:
            check_msgpack_size(payload)
            return msgpack.unpackb(payload)
        except MessageError:
            raise
        except (ValueError, msgpack.UnpackException) as error:
            reason = "nested more than 1,024 deep" if isinstance(error, msgpack.StackError) else str(error)[:100]
            return _decode_text(payload, f"not valid MessagePack ({reason or 'unknown type'})")
    payload = payload.removeprefix(codecs.BOM_UTF8)
    check_json_size(payload)
    try:
        return orjson.loads(payload)
    except orjson.JSONDecodeError as error:
        reason = f"not valid JSON ({error})"
    if not payload.lstrip().startswith((b"{", b"[")):
        return _decode_text(payload, reason)
    try:
        # Python senders write NaN and Infinity, which only the standard library reads.
        value = json.loads(payload)
        orjson.dumps(value)
    except (ValueError, TypeError, RecursionError):
        raise MessageError(f"the payload is {reason}") from None
    return value


def _decode_text(payload: bytes, reason: str) -> str:
    try:
        return payload.decode().strip()
    except UnicodeDecodeError:
        raise MessageError(f"the payload is {reason}; send MessagePack, or JSON in UTF-8") from None


def to_event(kind: str, name: Any, body: Any, received: float) -> InputEvent:
    """Convert the decoded `body` of a sensor, frame or stage message to an event.

    `name` is the topic's track or sensor.
    """
    if kind == "stage":
        t, stage = (body.get("t"), body.get("stage")) if isinstance(body, dict) else (None, body)
        if type(stage) not in (str, int):
            raise _create_structure_error(kind, "it names no stage")
        return StageChange(name, t, str(stage), received)
    if not isinstance(body, dict):
        raise _create_structure_error(kind, f"{format_value(body)} is not an object")
    get = body.get
    values = get("values")
    if not isinstance(values, dict):
        raise _create_structure_error(kind, "'values' is not an object" if "values" in body else "it has no 'values'")
    sensor = get("sensor")
    if kind == "sensor":
        if name is None:
            raise MessageError("the topic names no track; publish to sensor/<track>")
        clear_null_position(values)
        return Reading(name, get("t"), values, "" if sensor is None else sensor, get("ages"), get("stage"), received)
    tracks = get("track")
    if not isinstance(tracks, list):
        raise _create_structure_error(kind, "'track' is not a list")
    if len(tracks) > MAX_FRAME_ROWS:
        raise MessageError(
            f"the frame has {len(tracks):,} rows, over the limit of {MAX_FRAME_ROWS:,}; send it in parts"
        )
    sensor = (name or "") if sensor is None else sensor
    clear_null_positions(values)
    return Frame(tracks, get("t"), values, sensor, get("ages"), get("stage"), received)


def _create_structure_error(kind: str, reason: str) -> MessageError:
    return MessageError(f"not a {kind} message: {reason}; send {_EXAMPLES[kind]}")


def from_record(record: Any, received: float) -> InputEvent:
    """Convert a line of a recording, which is a payload with `track` added, to an event."""
    if not isinstance(record, dict):
        raise _create_structure_error("sensor", f"{format_value(record)} is not an object")
    track = record.get("track")
    if "stage" in record and "values" not in record:
        return to_event("stage", track, record, received)
    if track is None:
        raise MessageError('the reading has no track; add one, as in "track": "uav-7"')
    if isinstance(track, list):
        return to_event("frame", None, record, received)
    return to_event("sensor", track, record, received)


def to_record(event: InputEvent) -> dict[str, Any]:
    """Convert `event` to a line of a recording. Columns are not converted: `create_encoder` handles arrays."""
    record: dict[str, Any] = {"track": event.track, "t": event.t, "stage": event.stage}
    if not isinstance(event, StageChange):
        has_no_sensor = isinstance(event.sensor, str) and not event.sensor
        record |= {"sensor": None if has_no_sensor else event.sensor, "values": event.values, "ages": event.ages}
    return {key: value for key, value in record.items() if value is not None}


def get_frame_topic_level(frame: Frame) -> str:
    """Return the topic level of `frame` and of its beliefs."""
    return frame.sensor if isinstance(frame.sensor, str) and frame.sensor else MIXED_SENSORS


def to_message(event: InputEvent, topics: Topics) -> tuple[str, dict[str, Any]]:
    """Return the topic and payload with which `event` is published to the service."""
    payload = to_record(event)
    if isinstance(event, Frame):
        return topics.build_topic("frame", get_frame_topic_level(event)), payload | {"sensor": event.sensor}
    track = payload.pop("track", None)
    kind: Literal["sensor", "stage"] = "sensor" if isinstance(event, Reading) else "stage"
    return topics.build_topic(kind, None if track is None else str(track)), payload
