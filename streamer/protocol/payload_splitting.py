"""Splits an encoded frame or belief frame by rows, for a broker that limits the size of a packet."""

import math
from itertools import pairwise
from typing import Any

import msgpack
import orjson

from streamer.protocol.payloads import create_encoder


def format_frame_id(first_belief_id: str, start: int, stop: int) -> str:
    """Return the `id` of the rows [`start`, `stop`) of the belief frame whose row 0 is the belief `first_belief_id`."""
    return f"{first_belief_id}-rows-{start}-{stop}"


def split_frame_payload(payload: bytes, max_bytes: int) -> list[bytes]:
    """Split `payload` into at least two frames of consecutive rows, each with an `id` of its own if it has one.

    Only a part with a single row can exceed `max_bytes`. Return [] unless `payload` is a well-formed frame with
    several rows.
    """
    is_json = payload.startswith(b"{")
    try:
        frame = orjson.loads(payload) if is_json else msgpack.unpackb(payload)
    except ValueError:
        return []
    if not isinstance(frame, dict) or not isinstance(frame.get("track"), list):
        return []
    row_count, encode = len(frame["track"]), create_encoder("json" if is_json else "msgpack")
    if row_count < 2 or not _has_row_count(frame, row_count):
        return []

    def encode_parts(start: int, stop: int, size: int) -> list[bytes]:
        # The 10% margin covers the keys that each part repeats, and rows of unequal size.
        part_count = min(max(math.ceil(1.1 * size / max(max_bytes, 1)), 2), stop - start)
        parts = []
        for first, end in pairwise(start + (stop - start) * index // part_count for index in range(part_count + 1)):
            part = _slice_columns(frame, slice(first, end))
            if "id" in frame:
                first_belief_id, _, offset, _ = frame["id"].rsplit("-", 3)
                part["id"] = format_frame_id(first_belief_id, int(offset) + first, int(offset) + end)
            encoded = encode(part)
            is_final = len(encoded) <= max_bytes or end - first == 1
            parts += [encoded] if is_final else encode_parts(first, end, len(encoded))
        return parts

    return encode_parts(0, row_count, len(payload))


def _has_row_count(value: Any, row_count: int) -> bool:
    if isinstance(value, dict):
        return all(_has_row_count(child, row_count) for child in value.values())
    return not isinstance(value, list) or len(value) == row_count


def _slice_columns(value: Any, rows: slice) -> Any:
    if isinstance(value, dict):
        return {key: _slice_columns(child, rows) for key, child in value.items()}
    return value[rows] if isinstance(value, list) else value
