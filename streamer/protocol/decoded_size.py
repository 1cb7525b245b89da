"""Rejects a payload whose decoded form would exceed a memory limit, without decoding it.

One byte of MessagePack can decode to a 72-byte list, so the payload's own size limit does not bound memory.
"""

import msgpack

from streamer.errors import MessageError

MAX_DECODED_BYTES = 256 * 2**20
# Upper estimates for CPython objects. The content of strings is bounded by the payload's size, and is not counted.
_REFERENCE_BYTES, _NUMBER_BYTES, _STRING_BYTES, _CONTAINER_BYTES = 8, 40, 80, 248
_MAX_UNCHECKED_PAYLOAD_BYTES = MAX_DECODED_BYTES // (_CONTAINER_BYTES + _REFERENCE_BYTES)

# The first byte of each MessagePack value is its format code.
_ARRAY_CODES = frozenset((*range(0x90, 0xA0), 0xDC, 0xDD))
_MAP_CODES = frozenset((*range(0x80, 0x90), 0xDE, 0xDF))
_SCALAR_BYTES = (
    dict.fromkeys(range(256), _STRING_BYTES)
    | dict.fromkeys((*range(0x80), 0xC0, 0xC2, 0xC3), 0)  # Small integers, None and booleans are shared objects.
    | dict.fromkeys((*range(0xCA, 0xD4), *range(0xE0, 0x100)), _NUMBER_BYTES)
    | dict.fromkeys((*range(0xC7, 0xCA), *range(0xD4, 0xD9)), _CONTAINER_BYTES)  # Extension types.
)


def check_json_size(payload: bytes) -> None:
    """Raise MessageError if the JSON `payload` would decode to more than `MAX_DECODED_BYTES`."""
    if len(payload) > _MAX_UNCHECKED_PAYLOAD_BYTES:
        count = payload.count
        _check_estimate(
            (count(b"[") + count(b"{")) * _CONTAINER_BYTES
            + (count(b",") + count(b":")) * (_NUMBER_BYTES + _REFERENCE_BYTES)
            + count(b'"') // 2 * (_STRING_BYTES - _NUMBER_BYTES)
        )


def check_msgpack_size(payload: bytes) -> None:
    """Raise MessageError if the MessagePack `payload` would decode to more than `MAX_DECODED_BYTES`.

    Raise ValueError or msgpack.UnpackException if `payload` is malformed.
    """
    if len(payload) <= 4096:
        return
    # Arrays are allocated at their declared length, so first verify that the payload is not truncated.
    unpacker = _create_unpacker(payload)
    unpacker.skip()
    if (end_offset := unpacker.tell()) <= _MAX_UNCHECKED_PAYLOAD_BYTES:
        return
    unpacker, estimated_bytes = _create_unpacker(payload), 0
    while (offset := unpacker.tell()) < end_offset and estimated_bytes <= MAX_DECODED_BYTES:
        if (code := payload[offset]) in _ARRAY_CODES:
            estimated_bytes += _CONTAINER_BYTES + unpacker.read_array_header() * _REFERENCE_BYTES
        elif code in _MAP_CODES:
            estimated_bytes += _CONTAINER_BYTES + unpacker.read_map_header() * 4 * _REFERENCE_BYTES
        else:
            estimated_bytes += _SCALAR_BYTES[code]
            unpacker.skip()
    _check_estimate(estimated_bytes)


def _create_unpacker(payload: bytes) -> msgpack.Unpacker:
    unpacker = msgpack.Unpacker()
    unpacker.feed(payload)
    return unpacker


def _check_estimate(estimated_bytes: int) -> None:
    if estimated_bytes > MAX_DECODED_BYTES:
        raise MessageError(
            f"the payload has too many values: decoded, it would exceed the limit of {MAX_DECODED_BYTES >> 20} MiB "
            "(about 5 million numbers, or 1 million lists or objects); send it in parts"
        )
