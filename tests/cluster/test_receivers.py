"""A gateway's Remote ID state over a restart."""

from support.brokers import Client, wait_until
from support.cluster_harness import Cluster
from tests.readers.remote_id_samples import SERIAL, create_dronescout


def test_a_mac_address_keeps_its_track_over_a_restart(nodes, mosquitto, tmp_path):
    with (
        Cluster(tmp_path, nodes, mosquitto, prefix="receivers").init() as cluster,
        Client(mosquitto, "receivers/belief/#") as client,
    ):
        gateway, _ = cluster.add("gateway --feed remote-id=remoteid/#", "worker")
        gateway.wait_until_ready()
        client.publish("remoteid/roof", create_dronescout(has_location=False))
        wait_until(lambda: gateway.count_messages("empty") == 1)
        gateway.stop()
        gateway.start().wait_until_ready()
        client.publish("remoteid/roof", create_dronescout([], t=1.7e9))
        assert [belief["track"] for belief in client.wait_for_messages("receivers/belief/")] == [SERIAL]
