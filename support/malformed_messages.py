"""Seeded generators of invalid messages, and of random mutations of valid ones."""

import json
import random

import msgpack

_NOT_OBJECTS = [[], [1, 2], 7, True, None, "range=12", [[[[]]]]]
_NOT_TIMES = ["noon", [1], {}, True, float("nan"), float("inf"), 1.8e12, 1e300]
_NOT_VALUES = ["far away", [1], {"a": 1}, float("inf"), -5]
_FUZZ_VALUES = [
    *_NOT_OBJECTS,
    *_NOT_TIMES,
    *_NOT_VALUES,
    "",
    "a/b+#\0",
    "x" * 5000,
    2**63,
    -1e308,
    [None],
    ["a", 1],
    {"": []},
]


def generate_malformed_message(rng: random.Random, track: str, t: float) -> tuple[str, bytes]:
    """Return the (topic, payload) of a message for `track` that the service must reject."""
    valid_body = {"t": t, "values": {"range": rng.uniform(0, 900)}}
    encode = rng.choice([msgpack.packb, lambda value: json.dumps(value).encode()])
    valid_payload = encode(valid_body)
    kind, payload = rng.choice(
        [
            lambda: ("sensor", valid_payload[: rng.randrange(1, len(valid_payload))]),
            lambda: ("sensor", b"\xc1" + rng.randbytes(rng.randrange(60))),
            lambda: ("sensor", rng.choice([b"[", b'{"a":', b"\x91", b"\xdd\x00\x01\x00\x00"]) * rng.randrange(1, 1500)),
            lambda: ("sensor", encode(rng.choice(_NOT_OBJECTS))),
            lambda: ("sensor", encode(valid_body | {"values": rng.choice(_NOT_OBJECTS)})),
            lambda: ("sensor", encode(valid_body | {"t": rng.choice(_NOT_TIMES)})),
            lambda: ("sensor", encode(valid_body | {"values": {"range": rng.choice(_NOT_VALUES)}})),
            lambda: ("sensor", encode(valid_body | {"values": {"rnage": 5}})),
            lambda: ("sensor", encode(valid_body | {"sensor": rng.choice([["a"], {}, "x" * 5000])})),
            lambda: ("stage", encode({"t": t, "stage": rng.choice(["S9", None, []])})),
            lambda: ("frame", encode({"t": t, "track": [track], "values": {"range": [1, 2]}})),
            lambda: ("frame", encode({"t": t, "track": track, "values": {"range": [1]}})),
        ]
    )()
    return f"streamer/{kind}/{track}", payload


def generate_mutated_message(rng: random.Random) -> tuple[str, bytes]:
    """Return a (topic, payload) with random values replaced or bytes changed. It may still be valid."""
    t = rng.uniform(0, 50)
    kind, body = rng.choice(
        [
            ("sensor", {"t": t, "sensor": "r", "values": {"range": 9.5, "warning": "N"}, "ages": {"range": 1}}),
            ("sensor", {"values": {"speed": 3, "vibration": None}, "stage": "S1"}),
            ("stage", {"t": t, "stage": "S2"}),
            ("frame", {"t": t, "track": ["a", "b"], "values": {"range": [1.5, None], "warning": ["N", "T"]}}),
            ("frame", {"t": [t, t], "track": ["a", "a"], "values": {"speed": [1, 2]}, "ages": {"speed": [0, 1]}}),
            ("frame", {"track": ["c", "b"], "sensor": ["r", "s"], "values": {"x": [1, 2]}, "stage": ["S1", None]}),
        ]
    )

    def mutate_value(value: object) -> object:
        if rng.random() < 0.08:
            return rng.choice(_FUZZ_VALUES)
        if isinstance(value, dict):
            return {key: mutate_value(child) for key, child in value.items()}
        return [mutate_value(child) for child in value] if isinstance(value, list) else value

    payload = bytearray(
        msgpack.packb(mutate_value(body)) if rng.random() < 0.5 else json.dumps(mutate_value(body)).encode()
    )
    for _ in range(rng.choice([0, 0, 1, 3])):
        offset = rng.randrange(len(payload) + 1)
        payload[offset : offset + rng.randrange(2)] = rng.randbytes(rng.randrange(2))
    return f"streamer/{kind}/{rng.choice('abc')}", bytes(payload)
