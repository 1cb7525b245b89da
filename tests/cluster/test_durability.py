"""Start-up signals, a wrong model, the track limit and a deleted state directory in a cluster."""

import shutil
import signal

import pytest

from support.brokers import Client, wait_until
from support.cluster_harness import Cluster


@pytest.mark.slow
def test_tracks_survive_early_sighups_a_wrong_model_and_a_deleted_gateway_directory(nodes, mosquitto, tmp_path):
    with (
        Cluster(tmp_path, nodes, mosquitto, prefix="durable", partitions=1) as cluster,
        Client(mosquitto, "durable/belief/#", "durable/rejected") as client,
    ):

        def publish_reading(track, t):
            client.publish(f"durable/sensor/{track}", {"t": t, "values": {"range": 100}})

        cluster.init()
        gateway = cluster.push(cluster.create_member("gateway")).spawn()
        worker = cluster.push(cluster.create_member("worker", "--max-tracks", "1")).spawn()
        for member in (gateway, worker):
            wait_until(lambda member=member: member.handles_signal(signal.SIGHUP))
            member.send_sighup()
        for member in (gateway, worker):
            member.wait_for_log('"starting"')
            assert "SIGHUP is ignored" in member.wait_until_ready().log.read_text()
        for track, t in (("a", 1), ("a", 2), ("b", 1)):
            publish_reading(track, t)
        assert "limit of 1 tracks" in client.wait_for_messages("durable/rejected")[0]["reason"]

        worker.stop()
        assert "the cluster runs the model" in cluster.create_member("worker", "-m", "intent-paper").get_startup_error()
        shutil.rmtree(gateway.state)
        gateway.wait_for_log("has been restored")
        gateway.kill()
        publish_reading("a", 3)
        gateway.start()
        worker.start()
        wait_until(lambda: client.get_messages("durable/belief/a")[-1]["seq"] == 3)
