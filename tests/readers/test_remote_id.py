"""Remote ID through the service's decoder and through `replay`, which must agree."""

import json
import lzma
import random
from dataclasses import replace
from itertools import pairwise, permutations

import msgpack
import pytest
from pytest import approx

from streamer.errors import InputError
from streamer.model.model import load_model, parse_model
from streamer.protocol.topics import Topics
from streamer.readers.remote_id import normalizer
from streamer.service.decoder import Decoder
from streamer.shipped import CONFIGS
from streamer.storage.journal import JournalRecord
from support.flight_log_samples import read_events
from tests.readers.remote_id_samples import (
    INPUT_DIRECTORY,
    MAC,
    OPERATOR_DIGITS,
    OPERATOR_LAT,
    OPERATOR_LON,
    POSITION,
    SERIAL,
    START_TIME,
    SYSTEM_PART,
    VALUES,
    create_basic_id,
    create_dragonsync,
    create_dronescout,
    create_location,
    create_pack,
    create_skyspy,
)

MODEL = load_model("uav")
FEED = "remote-id=remoteid/#"
REGISTRATION = create_basic_id("FLEET-1", "CAA Assigned Registration ID")


def encode_message(message):
    return message if isinstance(message, bytes) else json.dumps(message).encode()


def create_decoder(*feeds, sources=""):
    model = parse_model((CONFIGS / "models" / "uav.yaml").read_text() + sources) if sources else MODEL
    return Decoder(model, Topics(), feeds or [FEED])


def decode_messages(messages, decoder=None, start_time=START_TIME, interval=1.0, topic="remoteid/roof", retained=False):
    journal_records = [
        JournalRecord(index, start_time + index * interval, [(topic, encode_message(message), retained)], 0)
        for index, message in enumerate(messages)
    ]
    batch = (decoder or create_decoder()).decode(journal_records)
    assert OPERATOR_DIGITS not in repr(batch)
    assert "internal fault" not in repr(batch.rejected)
    return batch


def summarize_readings(readings):
    return [(reading.track, reading.sensor, reading.values) for reading in readings]


@pytest.fixture
def replay_messages(tmp_path):
    def replay_messages(messages):
        (path := tmp_path / "messages.jsonl").write_bytes(b"".join(encode_message(m) + b"\n" for m in messages))
        readings, errors = read_events(path, MODEL)
        assert OPERATOR_DIGITS not in repr((readings, errors))
        return readings, errors

    return replay_messages


@pytest.fixture
def read_both_ways(replay_messages):
    def read_both_ways(*messages):
        batch, (readings, errors) = decode_messages(messages), replay_messages(messages)
        assert (batch.rejected, errors) == ([], [])
        named_readings = [replace(reading, sensor=reading.sensor or "remote-id") for reading in readings]
        assert summarize_readings(batch.events) == summarize_readings(named_readings)
        return readings

    return read_both_ways


@pytest.mark.parametrize(
    ("name", "tracks", "sensor", "start_time"),
    [
        ("pack", "AAA", "", 723),
        ("dronescout", "AA", "ds1", 1_799_400_000),
        ("dragonsync", "AAA", "kit1", 1_799_400_000),
        ("skyspy", "AAA", "", 0),
        ("two_ids", "ABAB", "", 723),
    ],
)
def test_sparse_inputs(read_both_ways, name, tracks, sensor, start_time):
    readings = read_both_ways(*(INPUT_DIRECTORY / f"remote_id_{name}.jsonl").read_bytes().splitlines())
    assert [(reading.track, reading.sensor) for reading in readings] == [(f"SERIAL-{t}", sensor) for t in tracks]
    assert [r.t for r in readings if r.track == "SERIAL-A"] == [start_time + k for k in range(tracks.count("A"))]
    assert readings[0].values.items() >= {"lat": 47.1, "lon": 8.5, "altitude": 120}.items()
    assert readings[0].values.get("height") == (30 if name == "dragonsync" else None)


@pytest.mark.parametrize(
    ("message", "sensor", "expected"),
    [
        (create_pack(), "", VALUES),
        ([None, *create_pack()], "", VALUES),
        ({"index": 3} | create_basic_id(MAC=MAC) | create_location() | SYSTEM_PART, "", VALUES),
        (create_dronescout(), "ds1", VALUES),
        (create_dronescout([(2, "FLEET-1"), (1, SERIAL)]), "ds1", VALUES),
        (create_dronescout(Height=0, Direction=0), "ds1", VALUES | {"height": 0, "course": 0}),
        (create_pack(height_agl="0.0 m", speed="0.0 m/s"), "", VALUES | {"height": 0, "speed": 0}),
        (create_dragonsync(), "kit1", VALUES),
        (create_dragonsync(id_type="CAA Assigned Registration ID"), "kit1", VALUES),
        (create_skyspy(node_id="A1B2"), "A1B2", POSITION),
    ],
)
def test_complete_messages(read_both_ways, message, sensor, expected):
    assert summarize_readings(read_both_ways(message)) == [(SERIAL, sensor, expected)]


@pytest.mark.parametrize(
    "message",
    [
        create_pack(direction=361, speed="Unknown", vert_speed="63.0 m/s", height_agl="Undefined",
                    geodetic_altitude="Undefined", pressure_altitude="Undefined"),
        create_dronescout(Direction=361, SpeedHorizontal=255, SpeedVertical=63, AltitudeGeo=-1000, AltitudeBaro=-1000,
                          Height=-1000),
        create_dragonsync(alt=0.0, height=0.0, speed=0.0, vspeed=0.0, direction=0.0, pressure_altitude=0.0),
        create_dragonsync(alt=-1000, height=-1000, speed=255, vspeed=63, direction=361, pressure_altitude=None),
        create_skyspy(drone_altitude=0),
        create_skyspy(drone_altitude=-1000),
    ],
)  # fmt: skip
def test_unknown_codes_are_absent(read_both_ways, message):
    assert [reading.values for reading in read_both_ways(message)] == [{"lat": 47.1, "lon": 8.5}]


def test_parts_of_a_pack_may_come_in_any_order(read_both_ways):
    packs = []
    for index, order in enumerate(permutations(range(4))):
        parts = [create_basic_id(f"S{index}"), REGISTRATION, SYSTEM_PART, create_location(latitude=index + 1)]
        packs.append([parts[part_index] for part_index in order])
    assert [(r.track, r.values["lat"]) for r in read_both_ways(*packs)] == [(f"S{k}", k + 1) for k in range(24)]


@pytest.mark.parametrize("layout", ["indented", "list", "indented list", "one part per line"])
def test_file_layouts_keep_packs_apart(replay_messages, layout):
    packs = [create_pack(name=name, latitude=lat)[::-1] for name, lat in (("A", 1), ("B", 2))]
    text = {
        "indented": "\n".join(json.dumps(pack, indent=2) for pack in packs),
        "list": json.dumps(packs),
        "indented list": json.dumps(packs, indent=2),
        "one part per line": "\n".join("[" + ",\n ".join(map(json.dumps, pack)) + "]" for pack in packs),
    }[layout]
    readings, errors = replay_messages([text.encode()])
    assert ([(reading.track, reading.values["lat"]) for reading in readings], errors) == ([("A", 1), ("B", 2)], [])


def test_a_location_never_takes_the_id_of_another_pack(replay_messages):
    messages = [[create_basic_id()], [create_location()]]
    batch, (readings, errors) = decode_messages(messages), replay_messages(messages)
    assert (batch.events, readings, batch.empty_count) == ([], [], 1)
    assert "no track" in batch.rejected[0][1] and "line 2" in errors[0]


@pytest.mark.parametrize(
    "messages",
    [
        [[create_basic_id(MAC=MAC)], [create_location() | {"MAC": MAC.lower()}]],
        [create_basic_id() | {"MAC": MAC}, REGISTRATION | {"MAC": MAC}, create_location() | {"MAC": MAC}],
        [create_dronescout(has_location=False), create_dronescout([]), create_dronescout([(2, "FLEET-1")])],
        [create_skyspy(), create_skyspy(basic_id=""), create_skyspy(basic_id="FLEET-1")],
    ],
)
def test_a_mac_address_keeps_its_serial_number(read_both_ways, messages):
    assert {reading.track for reading in read_both_ways(*messages)} == {SERIAL}


def test_track_names_without_a_serial_number(read_both_ways):
    messages = [create_dronescout(ids, mac=f"0{k}") for k, ids in enumerate([[], [(2, "REG")], [(4, "\x01\xfe")]])]
    unset_mac = "00:00:00:00:00:00"
    messages += [create_skyspy(mac=unset_mac), create_skyspy(mac=unset_mac, basic_id="")]
    assert [reading.track for reading in read_both_ways(*messages)] == ["00", "REG", "01fe", SERIAL, unset_mac]


def test_the_mac_table_is_bounded_in_size_and_age(monkeypatch):
    monkeypatch.setattr(normalizer, "MAX_ENTRIES", 2)
    messages = [create_skyspy(mac=mac, basic_id=name) for mac, name in zip("abacab", "AB C  ", strict=True)]
    assert [event.track for event in decode_messages(messages).events] == list("ABACAb")
    batch = decode_messages([create_skyspy(), create_skyspy(basic_id="")], interval=301)
    assert [event.track for event in batch.events] == [SERIAL, MAC.lower()]


def test_a_restored_snapshot_gives_the_same_events():
    messages = [[create_basic_id(MAC=MAC)], *([create_location(t // 2) | {"MAC": MAC}] for t in range(7))]
    expected = decode_messages(messages).events
    for split_index in range(len(messages)):
        before, after = create_decoder(), create_decoder()
        events = decode_messages(messages[:split_index], before).events
        after.restore_snapshot(msgpack.unpackb(msgpack.packb(before.create_snapshot())))
        assert events + decode_messages(messages[split_index:], after, START_TIME + split_index).events == expected


@pytest.mark.parametrize(
    ("timestamps", "expected_steps"),
    [
        ([3599.2, 3599.6, 0.1, 3.1], [0.4, 0.5, 3]),  # over the full hour
        ([10, 11, 11, 11, 12], [1, 0, 0, 1]),  # retransmissions
        ([10, 12, 11, 13], [2, -1, 2]),  # reordered
        ([None, 500, 502, None, 504], [1, 2, 1, 1]),  # unknown
        ([0, 0, 0], [1, 1]),  # a constant
        ([500, 502, 100, 102], [2, 1, 2]),  # a jump
    ],
)
def test_intervals_come_from_the_drones_timestamp(replay_messages, timestamps, expected_steps):
    packs = [create_pack(timestamp) for timestamp in timestamps]
    for readings in (decode_messages(packs).events, replay_messages(packs)[0]):
        assert [later.t - earlier.t for earlier, later in pairwise(readings)] == approx(expected_steps, abs=1e-5)


def test_a_live_track_continues_when_the_drones_clock_stops():
    events = decode_messages([create_pack(timestamp) for timestamp in [1, *[2] * 8]]).events
    assert [event.t - START_TIME for event in events] == [0, 1, 1, 1, 1, 5, 6, 7, 8]


@pytest.mark.parametrize(("timestamp", "expected_offset"), [(3599.5, -0.5), (0, 0.25), (1800, 0.25), (0xFFFF, 0.25)])
def test_dronescout_uses_a_fix_time_that_agrees_with_the_receiver(read_both_ways, timestamp, expected_offset):
    (reading,) = read_both_ways(create_dronescout(t=START_TIME + 0.25, TimeStamp=timestamp))
    assert reading.t == START_TIME + expected_offset


def test_a_retained_message_counts_only_with_a_recent_time():
    messages = [create_pack(1), create_dragonsync(observed_at=START_TIME - 900), create_dragonsync()]
    batch = decode_messages(messages, retained=True)
    assert (batch.stale_count, [event.t for event in batch.events]) == (2, [START_TIME])


@pytest.mark.parametrize("separator", [b"", b"\0", b"\n"])
@pytest.mark.parametrize("terminator", [b"", b"\0", b"\n"])
def test_dronescout_framing(read_both_ways, separator, terminator):
    messages = [create_dronescout([(1, name)]) for name in ("A}{", "B")]
    payload = separator.join(map(encode_message, messages)) + terminator
    assert [reading.track for reading in read_both_ways(payload)] == ["A}{", "B"]
    for container in (lzma.FORMAT_XZ, lzma.FORMAT_ALONE):
        batch = decode_messages([lzma.compress(payload, container, preset=0)])
        assert ([event.track for event in batch.events], batch.rejected) == (["A}{", "B"], [])


def test_a_malformed_message_spares_the_others_of_its_payload(replay_messages):
    messages = [create_skyspy(basic_id="A"), b'{"drone_lat": 4x}', {"x": 1}, create_skyspy(basic_id="B")]
    payload = b"".join(map(encode_message, messages))
    batch, (readings, errors) = decode_messages([payload]), replay_messages([payload])
    assert [r.track for r in batch.events] == [r.track for r in readings] == ["A", "B"]
    assert len(batch.rejected) == len(errors) == 2


MESSAGES_WITHOUT_MEASUREMENTS = [
    b"online",
    b"not_home",
    b"null",
    b'{"   [+] Device is active and scanning..."}\r',
    b"Heartbeat: Drone still in range",
    {"latitude": OPERATOR_LAT, "longitude": OPERATOR_LON, "gps_accuracy": 0.0},
    {"id": "drone-A", "pilot_lat": OPERATOR_LAT, "pilot_lon": OPERATOR_LON, "pilot_alt": 0.0},
    {"id": "wardragon-1", "latitude": 47.0, "longitude": 8.0, "cpu_usage": 3.0},
    {"uid": "fpv-1", "signal_type": "fpv", "lat": 47.0, "lon": 8.0},
    {"icao": "3C6444", "lat": 47.0, "lon": 8.0, "alt": 30000.0, "track_type": "aircraft"},
    {"name": "Latitude", "unique_id": "wardragon_drone_A_lat", "state_topic": "wardragon/drone/A"},
    *({"protocol": 1.0, key: {"sensor ID": "ds1", "latitude": 47.0}} for key in ("status", "location", "aircraft")),
    [create_basic_id(), SYSTEM_PART],
    [{"MAC": MAC, "RSSI": -60}],
    [create_basic_id(), {"Location/Vector Message": {"latitude": 0.0, "longitude": 0.0, "speed": 0, "height_agl": 0}}],
    [*create_pack(name="drone-alert"), {"Self-ID Message": {"text": "DJI Mini 2 (alert)"}}],
    create_dragonsync(id="drone-alert-9dc89f97"),
    create_dronescout(has_location=False),
    create_skyspy(drone_lat=0.0, drone_long=0.0, drone_altitude=0),
]


def test_messages_without_measurements_are_counted(read_both_ways):
    batch = decode_messages(MESSAGES_WITHOUT_MEASUREMENTS)
    assert (batch.events, batch.rejected, batch.empty_count) == ([], [], len(MESSAGES_WITHOUT_MEASUREMENTS))
    assert len(read_both_ways(*MESSAGES_WITHOUT_MEASUREMENTS, create_pack())) == 1


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ({"where": OPERATOR_LAT}, "not a Remote ID message"),
        ({"protocol": 1.0, "data": {}}, "not a Remote ID message"),
        (f"pilot at {OPERATOR_LAT}".encode(), "not a Remote ID message"),
        (encode_message(create_skyspy())[:-5], "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b"\xff\xfe\x00", "not valid JSON"),
        ({"data": {"UASdata": "AAAA"}}, "has 3 bytes"),
        ({"data": {"UASdata": 7}}, "not base64"),
        ([{"Location/Vector Message": [OPERATOR_LAT]}], "is not an object"),
        (create_skyspy(drone_lat="north"), "'north' is not a number"),
        (create_skyspy(basic_id="A" * 200), "over 128 characters"),
        (lzma.compress(b"{}", preset=0)[:-4], "one complete LZMA stream"),
        (lzma.compress(b" " * (17 << 20), preset=0), "limit of 16 MiB"),
        ([{}] * 10_001, "limit of 10,000 messages"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_message_is_rejected(message, reason):
    batch = decode_messages([message])
    assert (batch.events, batch.empty_count, len(batch.rejected)) == ([], 0, 1)
    assert reason in batch.rejected[0][1]


def test_every_mutated_message_has_an_outcome():
    generator = random.Random(0)
    replacements = [None, True, "", "x", -1e300, float("inf"), 10**30, [], {}, [1], {"a": {}}]

    def mutate_value(value):
        if generator.random() < 0.08:
            return generator.choice(replacements)
        if isinstance(value, dict):
            return {key: mutate_value(item) for key, item in value.items() if generator.random() > 0.03}
        return [mutate_value(item) for item in value] if isinstance(value, list) else value

    decoder, originals = create_decoder(), [create_pack(5), create_dronescout(), create_dragonsync(), create_skyspy()]
    for message in originals * 400:
        batch = decode_messages([mutate_value(message)], decoder)
        assert batch.events or batch.rejected or batch.empty_count


@pytest.mark.parametrize(
    ("option", "reason"),
    [
        ("remote-id", "give NAME=TOPIC"),
        ("remote-id=", "give NAME=TOPIC"),
        ("remoteid=a", "did you mean 'remote-id'"),
        ("ulog=a", "read by `bridge` or `replay`"),
        ("remote-id=a/#/b", "whole level"),
        ("remote-id=a+", "whole level"),
        ("remote-id=a\nb", "control character"),
        ("remote-id=$share/group/a", "shared subscription"),
        ("remote-id=streamer/sensor/#", "streamer's own messages"),
    ],
)
def test_an_invalid_feed_option(option, reason):
    with pytest.raises(InputError, match=f"^--feed .*{reason}"):
        create_decoder(option)


def test_a_feed_that_gives_the_model_nothing():
    with pytest.raises(InputError, match="the model takes none of them"):
        Decoder(load_model("autonomy-paper"), Topics(), [FEED])


def test_the_models_entry_applies_to_a_feed_option_once():
    sources = "\nsources: [{feed: remote-id, topic: remoteid/roof, values: {altitude: AltitudeBaro, course: []}}]"
    decoder = create_decoder("remote-id=remoteid/{sensor}", FEED, sources=sources)
    expected = {name: value for name, value in VALUES.items() if name != "course"} | {"altitude": 480}
    for topic, sensor in (("remoteid/roof", ""), ("remoteid/gate", "gate")):
        batch = decode_messages([create_pack()], decoder, topic=topic)
        assert summarize_readings(batch.events) == [(SERIAL, sensor, expected)]


def test_a_models_own_source_takes_precedence_in_replay(tmp_path):
    sources = "\nsources: [{track: mac, values: {height: drone_altitude}}]"
    (path := tmp_path / "skyspy.jsonl").write_text(json.dumps(create_skyspy()))
    readings, _ = read_events(path, parse_model((CONFIGS / "models" / "uav.yaml").read_text() + sources))
    assert summarize_readings(readings) == [(MAC.lower(), "", {"height": 520})]


def test_a_wildcard_feed_ignores_the_services_output():
    decoder = create_decoder("remote-id=#")
    assert decoder.filters == ["#"]
    for kind in ("belief/a", "belief-frame/a", "event/a", "rejected", "status/a"):
        batch = decode_messages([{"reason": "x"}], decoder, topic=f"streamer/{kind}")
        assert (batch.events, batch.rejected, batch.empty_count) == ([], [], 0)


def test_an_aircraft_feed_counts_and_rejects():
    snapshots = [{"now": 5, "aircraft": aircraft} for aircraft in ([{"hex": "a", "lat": 1, "lon": 2}], [{"hex": "a"}])]
    batch = decode_messages([*snapshots, create_skyspy()], create_decoder("readsb=adsb"), topic="adsb")
    assert ([frame.values for frame in batch.events], batch.empty_count) == (
        [{"lat": [1], "lon": [2], "crewed": [1]}],
        1,
    )
    assert batch.rejected == [("adsb", "the message has none of the fields that the feed readsb names")]
