"""What the service reports and publishes when its broker denies, limits or drops messages."""

import pytest

from support.brokers import Amqtt, Client, Mosquitto, wait_until
from support.service_harness import ServiceProcess

pytestmark = pytest.mark.slow


def wait_for_unready_reason(service, text):
    wait_until(
        lambda: (response := service.get("/readyz"))[0] == 503 and text in response[1], 30, service.log.read_text
    )


def publish_readings(client, count):
    for t in range(count):
        client.publish("streamer/sensor/a", {"t": t, "values": {"range": 500 + t}})


@pytest.mark.parametrize("protocol", ["auto", "3.1.1"])
def test_a_denying_acl_makes_the_service_unready_until_it_is_fixed(tmp_path, protocol):
    def write_acl(access):
        (tmp_path / "acl").write_text(f"topic readwrite #\nuser service\ntopic {access} streamer/#\n")

    write_acl("read")
    with (
        Mosquitto(tmp_path / "broker", f"acl_file {tmp_path}/acl") as broker,
        Client(broker, "streamer/belief/#", "streamer/status/#") as client,
        ServiceProcess(tmp_path, broker, "--username", "service", "--protocol", protocol) as service,
    ):
        wait_for_unready_reason(service, "denies publishing to streamer/status/#")
        publish_readings(client, 20)
        wait_for_unready_reason(service, "denies publishing to streamer/")
        wait_until(lambda: service.count_messages("applied") == 20)
        assert service.get_metric("publish_failures_total", outcome="denied") > 0 and not client.messages
        write_acl("readwrite")
        broker.reload()
        service.wait_until_ready()
        wait_until(lambda: {belief["seq"] for belief in client.get_messages("streamer/belief/")} == set(range(1, 21)))
        assert client.wait_for_messages("streamer/status/")[-1] == "online"


def test_a_subscription_that_mosquitto_grants_and_its_acl_denies_is_detected(tmp_path):
    (tmp_path / "acl").write_text("topic write streamer/#\n")
    with (
        Mosquitto(tmp_path / "broker", f"acl_file {tmp_path}/acl") as broker,
        ServiceProcess(tmp_path, broker) as service,
    ):
        wait_for_unready_reason(service, "allow reading them in the broker's ACL")
        assert service.get_metric("subscribe_failures_total") > 0
        (tmp_path / "acl").write_text("topic readwrite streamer/#\n")
        broker.reload()
        service.wait_until_ready()
        assert service.get_metric("received_total") == 0


def test_a_subscription_that_amqtt_denies_is_retried(tmp_path):
    broker = Amqtt(tmp_path / "broker")
    broker.acl = {"acl": {"anonymous": ["other/#"]}}
    with broker, ServiceProcess(tmp_path, broker) as service:
        wait_for_unready_reason(service, "may not subscribe to streamer/stage/#")
        assert service.get_metric("subscribe_failures_total") > 0
        broker.kill()
        broker.acl = None
        broker.start()
        service.wait_until_ready()


def test_messages_dropped_during_an_outage_are_counted_once(tmp_path):
    with Mosquitto(tmp_path / "broker", "max_queued_messages 50\nsys_interval 1", stock=True) as broker:
        service = ServiceProcess(tmp_path, broker)
        with service:
            wait_until(lambda: service.get_metric("broker_reports_drops"))
            service.stop()
        with Client(broker) as client:
            publish_readings(client, 300)
        with service:
            wait_until(lambda: service.get_metric("broker_dropped_total") == 250, description=service.log.read_text)
            wait_until(lambda: service.count_messages("applied") == 50)
            service.wait_for_log("the broker has dropped messages")
            service.stop()
        with service:
            wait_until(lambda: service.get_metric("broker_reports_drops"))
            assert service.get_metric("broker_dropped_total") == 0


def test_all_2000_beliefs_of_a_frame_pass_a_128_kib_limit(tmp_path):
    tracks = [f"uav-{row}" for row in range(2000)]
    with (
        Mosquitto(tmp_path / "broker", "max_packet_size 131072") as broker,
        Client(broker, "streamer/belief-frame/#") as client,
        ServiceProcess(tmp_path, broker) as service,
    ):
        service.wait_until_ready()
        client.publish("streamer/frame/radar", {"t": 1, "track": tracks, "values": {"range": [400] * 2000}})
        wait_until(lambda: [track for part in client.get_messages("") for track in part["track"]] == tracks)
        assert service.get_metric("publish_failures_total") == 0
