"""The limit on a payload's decoded size, against the memory that tracemalloc measures."""

import random
import tracemalloc

import msgpack
import orjson
import pytest

from streamer.errors import InputError, MessageError
from streamer.protocol import decoded_size
from streamer.protocol.payloads import MAX_FRAME_ROWS, decode_payload
from streamer.readers.remote_id.framing import split_payload

MSGPACK_ITEMS = [b"\x90", b"\x80", b"\xe0", b"\xa2ab", b"\x91\x90", b"\x81\xa1a\x01", b"\xd4\x01\x01", b"\xc4\x02ab"]
JSON_ITEMS = [b"[]", b"{}", b"-9", b'"ab"', b"[[]]", b'{"a":1}', b"0.5", b"NaN"]


def encode_msgpack_array(item, count):
    return b"\xdd" + count.to_bytes(4) + item * count


def encode_json_array(item, count):
    return b"[" + (item + b",") * (count - 1) + item + b"]"


@pytest.mark.parametrize(
    ("encode", "item"),
    [*((encode_msgpack_array, item) for item in MSGPACK_ITEMS), *((encode_json_array, item) for item in JSON_ITEMS)],
)
def test_an_accepted_payload_decodes_within_the_limit(monkeypatch, encode, item):
    limit = 2**20
    monkeypatch.setattr(decoded_size, "MAX_DECODED_BYTES", limit)
    monkeypatch.setattr(decoded_size, "_MAX_UNCHECKED_PAYLOAD_BYTES", 4096)
    count, accepted_payload = 1000, None
    with pytest.raises(MessageError, match="too many values"):
        while count < limit:
            decode_payload(payload := encode(item, count))
            accepted_payload, count = payload, count * 3 // 2
    tracemalloc.start()
    value = decode_payload(accepted_payload)
    retained_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(value) >= 1000 and retained_bytes < limit


def test_15_megabytes_of_empty_lists_are_rejected_on_every_path():
    json_payload = encode_json_array(b"[]", 5_000_000)
    for payload in (encode_msgpack_array(b"\x90", 15_000_000), json_payload):
        with pytest.raises(MessageError, match="too many values"):
            decode_payload(payload)
    with pytest.raises(InputError, match="too many values"):
        split_payload(json_payload, print)


@pytest.mark.parametrize(("encode", "column_count"), [(msgpack.packb, 17), (orjson.dumps, 38)])
def test_a_frame_at_the_row_limit_and_near_the_payload_limit_is_accepted(encode, column_count):
    rng = random.Random(0)
    column = [rng.randrange(100) / 10 for _ in range(MAX_FRAME_ROWS)]
    tracks = [f"uav-{index}" for index in range(MAX_FRAME_ROWS)]
    frame = {"t": 1, "track": tracks, "values": {f"field{index}": column for index in range(column_count)}}
    payload = encode(frame)
    assert len(payload) > 16_000_000 and decode_payload(payload) == frame
