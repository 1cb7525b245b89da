import json

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamer import Frame, InputError, Reading, StageChange
from streamer.protocol import payloads
from streamer.protocol.topics import Topics, escape_level, unescape_level

hypothesis_settings = settings(max_examples=300, derandomize=True, deadline=None, database=None)
names = st.lists(st.one_of(st.text(max_size=3), st.sampled_from(["%", "2F", "25", "/", "%C2%80", "\uffff"]))).map(
    "".join
)


@hypothesis_settings
@given(names)
def test_any_name_is_one_level_and_comes_back(name):
    level = escape_level(name)
    assert not set(level) & set("/+#\0\n\x7f\x85\uffff")
    assert unescape_level(level) == name


@pytest.mark.parametrize("name", ["uav-7", "Möwe 2", "50%", "a%20b", "无人机"])
def test_ordinary_names_stand_as_they_are(name):
    assert escape_level(name) == unescape_level(name) == name


@pytest.mark.parametrize("prefix", ["", "/", "a/+", "#", "$SYS"])
def test_a_prefix_must_be_a_plain_topic(prefix):
    with pytest.raises(InputError, match="prefix"):
        Topics(prefix)


@pytest.mark.parametrize("encoding", ["json", "msgpack"])
@pytest.mark.parametrize(
    "event",
    [
        Reading("a/b", 1.5, {"range": 3.0, "warning": None}, "radar", {"range": 2}, "S1", 9),
        Reading("a", None, {"range": 3.0}, received=9),
        Frame(["a", "b"], [1, 2], {"range": [1.0, None]}, "radar/1", received=9),
        Frame(["a", "b"], 1, {"range": [1.0, 2.0]}, ["r", "s"], {"range": 1}, ["S1", None], 9),
        Frame(["a"], 1, {"range": [1.0]}, received=9),
        StageChange("a", 1.0, "S2", 9),
        StageChange(None, None, "S2", 9),
    ],
)
def test_events_survive_the_wire_and_a_recording(event, encoding):
    topics, encode = Topics("site/north/"), payloads.create_encoder(encoding)
    topic, body = payloads.to_message(event, topics)
    assert payloads.to_event(*topics.parse_topic(topic), payloads.decode_payload(encode(body)), 9) == event
    assert payloads.from_record(payloads.decode_payload(encode(payloads.to_record(event))), 9) == event


@pytest.mark.parametrize("encoding", ["json", "msgpack"])
def test_arrays_are_written_as_lists(encoding):
    columns = {"track": np.array(["a"]), "x": np.arange(4.0)[::2], "t": np.float32(1.5)}
    assert payloads.decode_payload(payloads.create_encoder(encoding)(columns)) == {
        "track": ["a"],
        "x": [0, 2],
        "t": 1.5,
    }


@pytest.mark.parametrize(
    ("payload", "stage"),
    [(b"S2", "S2"), (b" S2\r\n", "S2"), (b'"S2"', "S2"), (b"\xa2S2", "S2"), (b"2", "2"), ("Éco".encode(), "Éco")],
)
def test_a_stage_may_be_bare_text(payload, stage):
    assert payloads.to_event("stage", None, payloads.decode_payload(payload), 0).stage == stage


def test_json_as_python_and_windows_write_it():
    assert payloads.decode_payload(b"\xef\xbb\xbf" + json.dumps({"a": float("inf")}).encode()) == {"a": float("inf")}


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b'{"t": 1,', "not valid JSON"),
        (b'{"t": NaN, "values": {"\\ud800": 1}}', "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b"\x91" * 100_000, "nested"),
        (b"\xdd\x00\x40\x00\x00" * 1000 + bytes(2**22), "not valid MessagePack"),
        (bytes(payloads.MAX_PAYLOAD_BYTES + 1), "16 MiB"),
        (b'{"range": 1}', "no 'values'"),
        (msgpack.packb({"track": ["a"] * 100_001, "values": {}}), "100,000"),
    ],
    ids=range(8),
)
def test_a_refusal_names_its_cause(payload, cause):
    with pytest.raises(InputError, match=cause):
        payloads.to_event("frame", "a", payloads.decode_payload(payload), 0)


@hypothesis_settings
@given(st.binary(max_size=40), st.sampled_from(["sensor", "frame", "stage"]))
def test_any_bytes_give_an_event_or_an_input_error(payload, kind):
    try:
        assert payloads.to_event(kind, "a", payloads.decode_payload(payload), 7).received == 7
    except InputError as error:
        assert str(error).encode()
