"""A service with a site and a feed, on a real broker."""

import time

import pytest

from support.brokers import wait_until
from support.feed_samples import create_remote_id_message
from support.service_harness import ServiceProcess
from tests.site.documents import create_circle, create_reading, write_site


def request_belief(client, t):
    belief_count = len(client.get_messages("streamer/belief/a"))
    client.publish("streamer/sensor/a", create_reading(t))
    return client.wait_for_messages("streamer/belief/a", belief_count + 1)[-1]


def get_summary(belief):
    return belief["seq"], belief["zone"]["name"], round(belief["zone"]["distance"])


def test_sighup_replaces_a_valid_site_and_keeps_tracks_and_feeds(tmp_path, mosquitto, client):
    path = write_site(tmp_path / "site.geojson", create_circle(9, 47, name="depot"), create_circle())
    with ServiceProcess(tmp_path, mosquitto, "--site", path, "--feed", "remote-id=remoteid/#") as service:
        service.wait_until_ready()
        assert get_summary(request_belief(client, 1)) == (1, "yard", 912)

        write_site(path, create_circle(radius=-1))
        service.send_sighup()
        service.wait_for_log("radius is -1")
        assert get_summary(request_belief(client, 2)) == (2, "yard", 912)
        assert (service.get_metric("reloads_total", outcome="failed"), service.get_metric("zones")) == (1, 2)

        checkpoint_count = service.get_metric("checkpoints_total")
        write_site(path, create_circle(lat=47.105, name="moved"))
        service.send_sighup()
        service.wait_for_log("site reloaded")
        wait_until(lambda: service.get_metric("checkpoints_total") > checkpoint_count)
        assert get_summary(request_belief(client, 3)) == (3, "moved", 356)
        assert (service.get_metric("reloads_total", outcome="ok"), service.get_metric("zones")) == (1, 1)

        client.publish("remoteid/roof", "online")
        client.publish(
            "remoteid/roof",
            create_remote_id_message(Latitude=47.105, Longitude=8.5, data={"timestamp": time.time() * 1000}),
        )
        zone = client.wait_for_messages("streamer/belief/1581F")[0]["zone"]
        assert (zone["name"], zone["inside"]) == ("moved", True)
        assert service.count_messages("empty") == 1

        service.stop()
        service.start().wait_until_ready()
        assert get_summary(client.wait_for_messages("streamer/belief/a", 4)[-1]) == (3, "moved", 356)
        assert get_summary(request_belief(client, 4)) == (4, "moved", 356)
        assert "--site" not in service.log.read_text()


def test_positions_without_a_site_give_one_warning(service, client):
    for t in range(3):
        belief = request_belief(client, t)
        assert "zone" not in belief and belief["position"]["lat"] == pytest.approx(47.11)
    assert service.log.read_text().count("--site") == 1
