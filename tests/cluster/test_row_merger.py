"""The merged row log against one engine that receives all readings in order."""

import random
from dataclasses import replace

import msgpack
import numpy as np
import pytest

import streamer
from streamer.cluster import row_log
from streamer.cluster.routing import Router, compute_partition, decode_entries
from streamer.cluster.row_log import GatewaySignal, Manifest, create_block, decode_log_record, encode_blocks
from streamer.cluster.row_merger import RowMerger
from streamer.engine.events import Reading
from streamer.incidents.rows import build_rows
from streamer.service.decoder import Batch
from streamer.site.binding import load_site_for_model
from tests.site.documents import create_circle, write_site

MODEL = streamer.load_model("uav")
PARTITION_COUNT = 3


@pytest.fixture
def site(tmp_path):
    zones = create_circle(), create_circle(lat=47.2, name="north")
    return load_site_for_model(write_site(tmp_path / "site.geojson", *zones), MODEL)


def create_events(count, seed=0):
    """Return readings near either zone. Three consecutive ones share an arrival time."""
    tracks = random.Random(seed).choices(range(12), k=count)
    return [
        Reading(f"t{track}", float(index), {"lat": 47.11 + track / 130, "lon": 8.5}, "radar", received=1e9 + index // 3)
        for index, track in enumerate(tracks)
    ]


def forward_events(events, group_size):
    """Return each partition's (position, entry) pairs, and the manifests, as a gateway stores them."""
    router, entries, manifests = Router(MODEL, PARTITION_COUNT, "g"), {n: [] for n in range(PARTITION_COUNT)}, []
    for start in range(0, len(events), group_size):
        for index in range(start, start + group_size, 3):
            router.add_batch(index + 1, Batch(events[index : index + 3], [""] * 3))
        positions = {}
        for number, (entry,) in router.pop_entries().items():
            positions[number] = sum(map(len, entries.values())) + 1
            entries[number].append((positions[number], entry))
        manifests.append(Manifest("g", positions, events[start + group_size - 1].received, []))
    return entries, manifests


def compute_blocks(number, entries, site, batch_size):
    """Return the blocks that an owner of partition `number` writes."""
    engine, offsets, blocks = streamer.Engine(MODEL, site=site), {}, []
    for start in range(0, len(entries), batch_size):
        positions, data = zip(*entries[start : start + batch_size], strict=True)
        batch, _ = decode_entries(data, offsets, origins := {})
        step = engine.step(batch.events)
        keys = np.array([(positions[origins[id(event)][0]], origins[id(event)][1]) for event in batch.events])
        block = create_block(number, positions[-1], [(build_rows(step, batch.events), keys[step.event_index])])
        blocks += map(decode_log_record, encode_blocks(block))
    return blocks


def list_rows(parts):
    return [
        (track, rows.readings["t"][index], rows.locations.zone_names[int(rows.locations.values[index, 8])])
        for rows in parts
        for index, track in enumerate(rows.track)
    ]


def add_records(merger, records, stored_time=0.0):
    return [rows for record in records for merged in merger.add_record(record, stored_time) for rows in merged.parts]


@pytest.mark.parametrize("seed", range(5))
def test_rows_are_in_arrival_order_for_any_interleaving_repetition_and_restore(seed, site, monkeypatch):
    monkeypatch.setattr(row_log, "_MAX_BLOCK_ROWS", 4)
    generator, events = random.Random(seed), create_events(120, seed)
    entries, manifests = forward_events(events, 12)
    queues = [manifests]
    for number, partition_entries in entries.items():
        # An owner crashes after some blocks, and its successor repeats them in other batches.
        first_blocks = compute_blocks(number, partition_entries, site, 2)[: generator.randrange(8)]
        queues.append(first_blocks + compute_blocks(number, partition_entries, site, 3))
    merger, parts = RowMerger(PARTITION_COUNT, 60, 300), []
    while queues := [queue for queue in queues if queue]:
        parts += add_records(merger, [generator.choice(queues).pop(0)])
        snapshot = msgpack.unpackb(msgpack.packb(merger.create_snapshot()))
        (merger := RowMerger(PARTITION_COUNT, 60, 300)).restore_snapshot(snapshot)
    expected = list_rows([build_rows(streamer.Engine(MODEL, site=site).step(events), events)])
    assert list_rows(parts) == expected and {zone for *_, zone in expected} == {"yard", "north"}
    assert merger.buffered_row_count == 0


def test_readings_that_a_crashed_gateway_stored_in_one_partition_wait_for_the_others(site):
    events = create_events(24)
    entries, (manifest,) = forward_events(events, 24)
    merger = RowMerger(PARTITION_COUNT, 60, 300)
    add_records(merger, [block for item in entries.items() for block in compute_blocks(*item, site, 1)])
    assert sum(map(len, add_records(merger, [manifest._replace(received=events[5].received)]))) == 6
    assert sum(map(len, add_records(merger, [manifest]))) == 18


def test_a_stalled_partition_delays_the_others_until_the_timeout_and_loses_no_row(site):
    events = create_events(24)
    entries, (manifest,) = forward_events(events, 24)
    (late_block,), *other_blocks = (compute_blocks(*item, site, 1) for item in entries.items())
    merger, empty_block = RowMerger(PARTITION_COUNT, 30, 300), create_block(1, 0, [])
    assert not add_records(merger, [manifest, *(block for blocks in other_blocks for block in blocks)])
    # An hour in which no worker runs is no reason to stop waiting.
    assert not add_records(merger, [empty_block], 3600)
    parts = [rows for seconds in range(3605, 3635, 5) for rows in add_records(merger, [empty_block], seconds)]
    late_count = sum(compute_partition(event.track, PARTITION_COUNT) == 0 for event in events)
    assert (sum(map(len, parts)), merger.stalled_partitions) == (24 - late_count, [0])
    assert sum(map(len, add_records(merger, [late_block, manifest]))) == late_count > 0
    assert not merger.stalled_partitions


def test_ticks_follow_the_slowest_live_gateway_and_are_not_repeated():
    merger = RowMerger(1, 60, 300)

    def add_tick(gateway_id, t):
        (rows,) = add_records(merger, [Manifest(gateway_id, {}, t, [GatewaySignal(t, t, None)])])
        return [signal.received for signal in rows.signals]

    ticks = [("a", 1000), ("b", 1001), ("a", 1000), ("a", 1100), ("a", 1400)]
    assert [add_tick(*tick) for tick in ticks] == [[1000], [1000], [], [1001], [1400]]


def test_partitions_whose_models_have_different_outputs_are_applied_separately(site):
    entries, (manifest,) = forward_events(create_events(24), 24)
    blocks = [block for item in entries.items() for block in compute_blocks(*item, site, 1)]
    rows = blocks[0].rows
    blocks[0] = replace(blocks[0], rows=replace(rows, states={f"old {name}": s for name, s in rows.states.items()}))
    parts = add_records(RowMerger(PARTITION_COUNT, 60, 300), [*blocks, manifest])
    assert [("threat" in rows.states, len(rows)) for rows in parts] == [(False, len(rows)), (True, 24 - len(rows))]
