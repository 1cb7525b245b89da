"""The state directories and cluster records in format-1, which the processes of commit ede8d6b wrote.

That commit's service and its cluster (one partition) each received the same messages, wrote a checkpoint part of the
way through, and were killed. Both ended with the beliefs in live-beliefs.jsonl. Never regenerate these files.
"""

import asyncio
import json
import shutil
from pathlib import Path

import msgpack
import pytest

from streamer import Engine, load_model
from streamer.cluster import partition
from streamer.cluster.leases import decode_record, encode_record
from streamer.cluster.routing import Router, decode_entries
from streamer.cluster.streams import create_cluster, decode_layout, encode_layout
from streamer.service.checkpoints import decode_checkpoint, encode_checkpoint
from streamer.service.decoder import Batch
from streamer.storage.journal import Journal
from streamer.storage.state_directory import StateDirectory
from support.brokers import Client, Server, wait_until
from support.cluster_harness import Cluster
from support.programs import require_program
from support.service_harness import (
    ServiceProcess,
    approximate_floats,
    assert_retained_beliefs,
    remove_ids,
    select_latest_beliefs,
)
from tests.stored.json_outputs import list_key_paths

FIXTURES = Path(__file__).parent / "format-1"
MODEL_PATH = FIXTURES / "model.yaml"
CLUSTER = FIXTURES / "cluster"
ENTRIES = [path.read_bytes() for path in sorted((CLUSTER / "entries").iterdir())]


class NatsServer(Server):
    def build_command(self):
        self.url = f"nats://127.0.0.1:{self.port}"
        return [require_program("nats-server"), "-js", "-sd", self.directory, "-a", "127.0.0.1", "-p", str(self.port)]


def read_json_lines(name):
    return [json.loads(line) for line in (FIXTURES / name).read_text().splitlines()]


def test_the_service_recovers_the_released_beliefs_from_a_checkpoint_and_a_journal(tmp_path, mosquitto):
    service = ServiceProcess(tmp_path / "service", mosquitto, model=MODEL_PATH)
    shutil.copytree(FIXTURES / "state", service.state)
    expected = select_latest_beliefs(read_json_lines("live-beliefs.jsonl"))
    # The tracks expire a few seconds after the start, so subscribe first.
    with Client(mosquitto, "streamer/belief/#") as client, service:
        assert select_latest_beliefs(
            remove_ids(client.wait_for_messages("streamer/belief/", len(expected))[: len(expected)])
        ) == approximate_floats(expected)


def test_a_worker_recovers_the_released_beliefs_from_a_lease_a_checkpoint_and_entries(tmp_path, mosquitto):
    async def load_fixtures(jetstream):
        for entry in ENTRIES:
            await jetstream.publish("streamer-readings.0", entry)
        await jetstream.publish("streamer-checkpoints.0", (CLUSTER / "checkpoint.msgpack").read_bytes())
        await (await jetstream.key_value("streamer-owners")).put("0", (CLUSTER / "lease.msgpack").read_bytes())

    with (
        NatsServer(tmp_path / "nats") as server,
        Cluster(tmp_path, [server], mosquitto, model=MODEL_PATH, partitions=1) as cluster,
    ):
        description = (CLUSTER / "layout.json").read_text()
        asyncio.run(create_cluster(cluster.servers, decode_layout(description)))
        assert cluster.get_stream_info("readings").config.description == description
        cluster.query_jetstream(load_fixtures)
        [worker] = cluster.add("worker")
        assert_retained_beliefs(mosquitto, read_json_lines("live-beliefs.jsonl"), timeout=20)
        # Only two readings follow the lease's watermark. Earlier entries are replayed without being published.
        assert wait_until(lambda: worker.count_messages("applied")) == 2


def test_a_checkpoint_of_the_released_uav_model_keeps_tracks_stages_seq_and_readings():
    model = load_model("uav")
    checkpoint = decode_checkpoint(StateDirectory(FIXTURES / "uav").read("checkpoint"))
    assert checkpoint.model_name == model.name
    engine = Engine.restore(model, checkpoint.state.engine_snapshot)
    expected_tracks = read_json_lines("uav/tracks.jsonl")
    assert len(expected_tracks) == 3
    for belief, expected in zip(engine.current(), expected_tracks, strict=True):
        actual = {key: belief[key] for key in ("track", "t", "seq", "stage")}
        assert actual | {"readings": sort_readings(engine.readings(belief["track"]))} == expected | {
            "readings": sort_readings(expected["readings"])
        }


def sort_readings(readings):
    return sorted(readings, key=lambda reading: (reading["sensor"], reading["field"]))


def test_the_layout_the_lease_and_the_partition_checkpoint_are_written_as_released():
    description = (CLUSTER / "layout.json").read_text()
    assert encode_layout(decode_layout(description)) == description
    lease = (CLUSTER / "lease.msgpack").read_bytes()
    assert encode_record(decode_record(lease)) == lease
    checkpoint = (CLUSTER / "checkpoint.msgpack").read_bytes()
    assert partition.encode_checkpoint(*partition.decode_checkpoint(checkpoint)) == checkpoint


@pytest.mark.parametrize("description", ["", "[]", "{}", "text", '{"version": 1}', '{"version": 2}'])
def test_another_stream_description_is_not_a_layout(description):
    assert decode_layout(description) is None


def test_the_checkpoint_and_the_engine_snapshot_are_written_with_the_released_keys():
    stored = StateDirectory(FIXTURES / "state").read("checkpoint")
    assert encode_checkpoint(decode_checkpoint(stored)).items() >= stored.items()
    snapshot = Engine.restore(load_model(MODEL_PATH), stored["engine"]).snapshot()
    assert list_key_paths(snapshot) >= list_key_paths(stored["engine"])
    assert snapshot["tracks"].items() >= stored["engine"]["tracks"].items()


def test_journal_records_are_written_as_released(tmp_path):
    [segment] = (FIXTURES / "state" / "journal").iterdir()
    released, journal = Journal(segment.parent), Journal(tmp_path)
    journal.last_sequence = int(segment.stem) - 1
    for journal_record in released.recover(journal.last_sequence):
        journal.append(journal_record.received, journal_record.messages, journal_record.committed_sequence)
    journal.write_watermark(released.committed_sequence)
    journal.rotate()
    assert (tmp_path / segment.name).read_bytes() == segment.read_bytes()


def test_entries_of_every_event_type_are_written_as_released():
    def read_values(entry):
        unpacker = msgpack.Unpacker()
        unpacker.feed(entry)
        return list(unpacker)

    type_codes = set()
    for entry in ENTRIES:
        gateway, *values = read_values(entry)
        batch, _ = decode_entries([entry], {})
        router = Router(load_model(MODEL_PATH), 1, gateway)
        router.add_batch(1, Batch(batch.events, batch.topics))
        [rewritten] = router.pop_entries()[0]
        # Events alternate with their journal offsets.
        assert read_values(rewritten)[2::2] == values[1::2]
        type_codes |= {event[0] for event in values[1::2]}
    assert type_codes == {0, 1, 2, 3}
