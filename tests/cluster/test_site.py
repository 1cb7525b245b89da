"""Workers with and without a site."""

from support.brokers import Client, wait_until
from support.cluster_harness import Cluster
from support.feed_samples import create_remote_id_message
from tests.site.documents import create_circle, create_reading, write_site

TRACKS = [f"t{number}" for number in range(8)]


def request_beliefs(client, t):
    """Publish a reading of each track, and return their beliefs."""

    def get_beliefs():
        return {belief["track"]: belief for belief in client.get_messages("zones/belief/t") if belief["t"] == t}

    for track in TRACKS:
        client.publish(f"zones/sensor/{track}", create_reading(t))
    wait_until(lambda: len(get_beliefs()) == len(TRACKS))
    return get_beliefs().values()


def summarize_beliefs(beliefs):
    return {(belief["seq"], belief["zone"]["name"], round(belief["zone"]["distance"])) for belief in beliefs}


def test_worker_reloads_its_site_and_one_without_a_site_warns_once(nodes, mosquitto, tmp_path):
    path = write_site(tmp_path / "site.geojson", create_circle())
    with (
        Cluster(tmp_path, nodes, mosquitto, prefix="zones", partitions=2) as cluster,
        Client(mosquitto, "zones/belief/#") as client,
    ):
        cluster.init()
        gateway, worker = cluster.add("gateway --feed remote-id=remoteid/#", f"worker --site {path}")
        gateway.wait_until_ready()
        assert summarize_beliefs(request_beliefs(client, 1)) == {(1, "yard", 912)}

        path.write_text("{")
        worker.send_sighup()
        worker.wait_for_log("the old site stays")
        assert summarize_beliefs(request_beliefs(client, 2)) == {(2, "yard", 912)}

        write_site(path, create_circle(lat=47.105, name="moved"))
        worker.send_sighup()
        worker.wait_for_log("site reloaded")
        assert summarize_beliefs(request_beliefs(client, 3)) == {(3, "moved", 356)}
        assert [worker.get_metric("reloads_total", outcome=outcome) for outcome in ("ok", "failed")] == [1, 1]
        wait_until(lambda: worker.get_metric("partition_checkpoints_total") == 2, 10)

        client.publish("remoteid/roof", "online")
        client.publish("remoteid/roof", create_remote_id_message(Latitude=47.105, Longitude=8.5))
        assert client.wait_for_messages("zones/belief/1581F")[0]["zone"]["inside"]
        assert gateway.count_messages("empty") == 1

        worker.stop()
        (successor,) = cluster.add("worker")
        for t in (4, 5):
            assert {(belief["seq"], "zone" in belief) for belief in request_beliefs(client, t)} == {(t, False)}
        assert [member.log.read_text().count("--site") for member in (worker, successor)] == [0, 1]
