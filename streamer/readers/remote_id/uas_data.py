"""The `ODID_UAS_Data` struct of opendroneid-core-c, as DroneScout sends it: little-endian, with 4-byte enums."""

import base64
import struct
from typing import Any, NamedTuple

from streamer.errors import InputError

_BASIC_ID = struct.Struct("<4xI20s4x")  # IDType, UASID
_LOCATION = struct.Struct("<4x3f2d2f4xf20xf")
_LOCATION_FIELDS = (
    *("Direction", "SpeedHorizontal", "SpeedVertical", "Latitude", "Longitude"),
    *("AltitudeBaro", "AltitudeGeo", "Height", "TimeStamp"),
)
_BASIC_ID_COUNT = 2
_FLAGS_OFFSET = 892
"""BasicIDValid[2], then LocationValid, then the flags of blocks that are not read."""
_MIN_SIZE = 914
_BINARY_ID_TYPES = (3, 4)  # UTM UUID, session ID


class UasData(NamedTuple):
    basic_ids: list[tuple[int, str]]
    """IDType and UASID of each valid Basic ID."""
    location: dict[str, Any]
    """By the struct's field names; empty if the block is not valid."""
    has_flags: bool
    """False if no validity flag is set. All blocks are then read, and a field that is 0 may be unset."""


def parse_uas_data(encoded: Any) -> UasData:
    """Parse the base64 text of the struct. The System block, with the operator's position, is never unpacked."""
    try:
        content = base64.b64decode(encoded)
    except (ValueError, TypeError):
        raise InputError("field 'data.UASdata' is not base64 text; send the receiver's output unchanged") from None
    if len(content) < _MIN_SIZE:
        raise InputError(
            f"field 'data.UASdata' has {len(content)} bytes, but ODID_UAS_Data has at least {_MIN_SIZE};"
            " send the receiver's output unchanged"
        )
    flags = content[_FLAGS_OFFSET:_MIN_SIZE]
    has_flags = any(flags)
    basic_ids = []
    for index in range(_BASIC_ID_COUNT):
        id_type, raw_id = _BASIC_ID.unpack_from(content, index * _BASIC_ID.size)
        if flags[index] or not has_flags:
            text = raw_id.partition(b"\0")[0].decode("ascii", "replace")
            basic_ids.append((id_type, raw_id.rstrip(b"\0").hex() if id_type in _BINARY_ID_TYPES else text))
    values = _LOCATION.unpack_from(content, _BASIC_ID_COUNT * _BASIC_ID.size)
    has_location = flags[_BASIC_ID_COUNT] or not has_flags
    return UasData(basic_ids, dict(zip(_LOCATION_FIELDS, values, strict=True)) if has_location else {}, has_flags)
