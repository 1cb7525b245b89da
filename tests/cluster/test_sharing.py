"""Splitting a stream among partitions, and partitions among workers. One engine on the whole stream is the oracle."""

import random
from collections import Counter, defaultdict

import msgpack
import pytest

import streamer
from streamer.cluster.leases import assign_partitions
from streamer.cluster.routing import MAX_ENTRY_BYTES, MAX_READING_BYTES, Router, decode_entries
from streamer.engine.events import Frame, Reading, StageChange, Tick
from streamer.protocol.topics import Topics
from streamer.service.decoder import Batch, Decoder
from streamer.storage.journal import JournalRecord
from support.service_harness import approximate_floats, remove_ids, write_uav_variant

MODEL = streamer.load_model("uav")


def route_records(journal_records, partitions=3, first=1, gateway="g"):
    router, rejected = Router(MODEL, partitions, gateway), []
    for number, events in enumerate(journal_records, first):
        router.add_batch(number, batch := Batch(events, ["topic"] * len(events)))
        rejected += [reason for _, reason in batch.rejected]
    return router.pop_entries(), rejected


def group_by_track(steps):
    grouped = defaultdict(list)
    for step in steps:
        for belief in step:
            grouped["belief", belief["track"]].append(belief)
        for notice in remove_ids(step.notices):
            grouped["notice", notice["track"]].append(notice)
    return dict(grouped)


def run(entries):
    return [
        streamer.Engine(MODEL).step(decode_entries(partition_entry, {})[0].events)
        for partition_entry in entries.values()
    ]


def generate_event(rng, now):
    names, t = ["a", "b.c d", "*", ">", "é/+", 7, "7"], rng.choice([None, now, now - 2])
    tracks = rng.choices(names, k=rng.randint(0, 6))
    ranges = [rng.choice([None, "far", rng.uniform(0, 5000), rng.uniform(0, 5000)]) for _ in tracks]
    return rng.choice(
        [
            Reading(rng.choice(names), t, {"range": rng.uniform(0, 5000)}, rng.choice(["", "rf"]), received=now),
            Frame(tracks, t, {"range": ranges, "other": [1]}, "radar", {"range": 1.5}, received=now),
            Frame(tracks, [now] * len(tracks), {"range": ranges}, ["rf"] * len(tracks), received=now),
            StageChange(rng.choice([None, *names]), t, rng.choice(MODEL.stages), now),
            Tick(now),
        ]
    )


@pytest.mark.parametrize("seed", range(10))
def test_partitions_together_give_what_one_engine_gives(seed):
    rng, now, events = random.Random(seed), 1000.0, []
    for _ in range(150):
        now += rng.choice([0.5] * 30 + [MODEL.spec.expire])
        events.append(generate_event(rng, now))
    entries, rejected = route_records([events[start : start + 7] for start in range(0, len(events), 7)])
    assert not rejected
    assert group_by_track(run(entries)) == approximate_floats(group_by_track([streamer.Engine(MODEL).step(events)]))


def test_what_a_gateway_sends_again_is_dropped_even_without_a_time_and_in_other_batches():
    journal_records = [[Reading("a", None, {"range": 10.0 * k + j}, received=k) for j in range(2)] for k in range(1, 5)]
    before, repeated_result = (
        route_records(journal_records[:3], 1)[0][0],
        route_records(journal_records[1:], 1, first=2)[0][0],
    )
    batch, _ = decode_entries([*before, *repeated_result, *before], {})
    assert batch.events == [event for journal_record in journal_records for event in journal_record]


def test_numbers_that_a_journal_uses_again_and_those_of_another_gateway_are_no_repeats():
    old, new, other = (Reading("a", None, {"range": 1.0}, received=now) for now in (5.0, 9.0, 1.0))
    entries = [
        route_records([[old]], 1, first=8),
        route_records([[new]], 1, first=3),
        route_records([[other]], 1, gateway="h"),
    ]
    assert decode_entries([grouped[0][0] for grouped, _ in entries], {})[0].events == [old, new, other]


def test_a_large_frame_is_cut_to_fit_and_keeps_its_row_numbers():
    n = 60_000
    frame = Frame([f"track-{k}" for k in range(n)], 1.0, {"range": [float(k) for k in range(n)]})
    entries, rows = route_records([[frame]], 2)[0], []
    assert max(len(entry) for partition_entry in entries.values() for entry in partition_entry) < MAX_ENTRY_BYTES + 100
    for partition_entry in entries.values():
        batch, origins = decode_entries(partition_entry, {})
        for part in batch.events:
            assert part.values["range"] == origins[id(part)]
            rows += origins[id(part)]
    assert sorted(rows) == list(range(n))


def test_a_frame_from_a_models_own_source_is_shared_out(tmp_path):
    source = "[{topic: plots, each: plots, track: id, values: {range: {from: km, unit: km}}}]"
    model = streamer.load_model(write_uav_variant(tmp_path / "mapped.yaml", {"sources": source}))
    payload = msgpack.packb({"plots": [{"id": f"t{k}", "km": k} for k in range(9)]})
    events = Decoder(model, Topics()).decode([JournalRecord(1, 1000.0, [("plots", payload, False)], 0)]).events
    full_result = streamer.Engine(MODEL).step(events)
    assert len(full_result) == 9 and group_by_track(run(route_records([events])[0])) == approximate_floats(
        group_by_track([full_result])
    )


def test_a_large_value_beside_a_frames_columns_is_not_repeated_for_each_row():
    frame = Frame([f"t{k}" for k in range(300)], 1.0, {"range": [1.0] * 300, "picture": "x" * 100_000})
    entries = route_records([[frame]])[0]
    assert sum(len(entry) for partition_entry in entries.values() for entry in partition_entry) < 10_000
    assert sum(len(step) for step in run(entries) if step.ignored == {"picture"}) == 300


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (Frame(["a", "b", "c"], 1.0, {"range": [1.0]}), "range: 1 values for 3 tracks"),
        (Frame(["a", "b"], [1.0], {"range": [1.0, 2.0]}), "t: 1 values for 2 tracks"),
        (Frame(["a"], 1.0, {"range": [1.0]}, ages="old"), "ages: expected names with values"),
        (Frame(list("abcdef"), "noon", {"range": [1.0] * 6}), "t: expected a time"),
        (Frame(list("abcdef"), 1.0, {"colour": [1.0] * 6}), "none of its values"),
        (Frame([], 1.0, {"range": 1.0}), "a frame needs a list"),
        (Frame(list("abcdef"), 1.0, {"range": [1.0] * 6}, "s" * 100_000), "limit of 32 KiB"),
        (StageChange(None, 1.0, "S9"), "unknown stage 'S9'"),
        (Reading("a", 1.0, {"range": 1.0, "photo": bytes(MAX_READING_BYTES)}), "limit of 256 KiB"),
        (Frame(["a", "b"], 1.0, {"range": [1.0, bytes(MAX_READING_BYTES)]}), "limit of 256 KiB"),
        (Reading("a", 1.0, {"range": msgpack.unpackb(b"\x91" * 1023 + b"\x01")}), "plain values"),
    ],
)
def test_a_message_that_cannot_be_routed_is_refused_alone(bad, reason):
    entries, rejected = route_records([[bad, Reading("good", 1.0, {"range": 5.0})]])
    assert len(rejected) == 1 and reason in rejected[0]
    assert [belief["track"] for step in run(entries) for belief in step] == ["good"]


@pytest.mark.parametrize("partitions", [1, 4, 16, 128])
def test_shares_are_even_and_a_new_worker_moves_few_partitions(partitions):
    before = {}
    for size in range(1, 20):
        workers = frozenset(f"w{k}" for k in range(size))
        owners = assign_partitions(workers, partitions)
        loads = [Counter(owners.values())[worker] for worker in workers]
        assert sorted(owners) == list(range(partitions)) and max(loads) - min(loads) <= 1
        assert sum(owners[partition] != owner for partition, owner in before.items()) <= 3 * partitions / size + 2
        before = owners
