"""A worker that is started with a changed model of the same name."""

from streamer.cluster.leases import decode_record
from streamer.protocol.payloads import to_message
from streamer.protocol.topics import Topics
from streamer.shipped import CONFIGS
from support.brokers import Client, wait_until
from support.cluster_harness import Cluster
from support.service_harness import (
    approximate_floats,
    parse_records,
    remove_ids,
    replay_records,
    select_latest_beliefs,
    simulate_records,
    write_uav_variant,
)


def test_a_start_with_a_wrong_model_file_is_undone(nodes, mosquitto, tmp_path):
    """The first owner is killed, so its state is a checkpoint and the entries after it."""
    model, records = write_uav_variant(tmp_path / "model.yaml", {}), simulate_records(600, tracks=10)
    correct_text = model.read_text()
    wrong_text = (CONFIGS / "models" / "intent-paper.yaml").read_text().replace("name: intent-paper", "name: uav")
    with (
        Cluster(tmp_path, nodes, mosquitto, prefix="models", model=model, partitions=1).init(lease=3) as cluster,
        Client(mosquitto, "models/belief/#") as client,
    ):

        async def read_lease(jetstream):
            return decode_record((await (await jetstream.key_value("models-owners")).get("0")).value)

        def apply_records(start, stop):
            for event in parse_records(records[start:stop]):
                client.publish(*to_message(event, Topics("models")))
            expected = approximate_floats(select_latest_beliefs(replay_records(records[:stop])[0]))
            wait_until(lambda: select_latest_beliefs(remove_ids(client.get_messages("models/belief/"))) == expected)

        gateway, worker = cluster.add("gateway", "worker")
        gateway.wait_until_ready()
        apply_records(0, 200)
        worker.stop()
        worker.start()
        apply_records(200, 400)
        last_position = cluster.get_stream_info("readings").state.last_seq
        wait_until(lambda: cluster.query_jetstream(read_lease).committed_position >= last_position)
        worker.kill()

        model.write_text(wrong_text)
        worker.start()
        wait_until(lambda: worker.get_metric("partition_checkpoints_total"))
        worker.stop()
        model.write_text(correct_text)
        worker.start().wait_for_log("restored this model's state")
        apply_records(400, 600)
        assert len(cluster.query_jetstream(read_lease).archives) == 2
