"""Restarts of the service and of the broker, reloads, and the fault suite in short form."""

import asyncio
import resource
import signal
import time

import psutil

from streamer import Reading, asyncio_helpers
from streamer.service.core import Service
from streamer.service.settings import Settings
from streamer.shipped import CONFIGS
from streamer.tools.event_publisher import publish_events
from support import fault_trials
from support.brokers import Amqtt, Client, Mosquitto, wait_until
from support.mqtt_wire import RawMqttClient, encode_publish_packets
from support.service_harness import (
    ServiceProcess,
    assert_retained_beliefs,
    encode_records,
    fetch_retained_beliefs,
    replay_records,
    simulate_records,
    write_uav_variant,
)

NEAR = {"values": {"range": 100, "speed": 1}}


def test_kills(tmp_path):
    assert fault_trials.run_kill_trial(tmp_path, messages=9000, times=3)["beliefs and events lost"] == 0


def test_broker_restarts(tmp_path):
    assert fault_trials.run_broker_restart_trial(tmp_path, messages=3000, times=2)["beliefs and events lost"] == 0


def test_garbage(tmp_path):
    assert fault_trials.run_malformed_input_trial(tmp_path, malformed_count=3000)["refused"] == 3000


def test_fuzz():
    measurements = fault_trials.run_fuzz_trial(cases=10_000)
    assert measurements["refusals"] > 1000 and measurements["rows applied"] > 1000


def test_overload(tmp_path):
    measurements = fault_trials.run_overload_trial(tmp_path, seconds=1.5)
    assert measurements["dropped by the broker's queue limit"] == 0


def test_churn(tmp_path):
    assert fault_trials.run_track_churn_trial(tmp_path, tracks=8000)["tracks"] == 8000


def test_a_broker_that_is_absent_then_killed_then_frozen(tmp_path):
    broker = Mosquitto(tmp_path / "broker")
    with ServiceProcess(tmp_path, broker) as service:
        assert (service.get("/livez")[0], service.get("/readyz")[0], service.get_metric("connected")) == (200, 503, 0)
        with broker:
            service.wait_until_ready()
            with Client(broker, "streamer/belief/a") as client:
                client.publish("streamer/sensor/a", NEAR)
                beliefs = client.wait_for_messages("")
            broker.kill()
            service.wait_until_ready(False)
            broker.delete_database()
            broker.start()
            assert_retained_beliefs(broker, beliefs)
            service.wait_until_ready().wait_for_log("lost the session")
            broker.process.send_signal(signal.SIGSTOP)
            service.wait_until_ready(False)
            broker.process.send_signal(signal.SIGCONT)
            service.wait_until_ready()
            with Client(broker, "streamer/status/#") as client:
                client.publish("streamer/sensor/a", NEAR)
                wait_until(
                    lambda: fetch_retained_beliefs(broker)["a"]["seq"] == 2 and client.get_messages("")[-1] == "online"
                )


def test_after_downtime_the_backlog_comes_before_expiry(tmp_path, mosquitto, client):
    with ServiceProcess(tmp_path, mosquitto, model=write_uav_variant(tmp_path / "m.yaml", {"expire": 1.5})) as service:
        service.wait_until_ready()
        for track in ("gone", "alive"):
            client.publish(f"streamer/sensor/{track}", {"t": 1, **NEAR})
        client.wait_for_messages("streamer/belief/", 2)
        service.kill()
        client.publish("streamer/sensor/alive", {"t": 2, **NEAR})
        time.sleep(1.5)
        service.start()
        wait_until(
            lambda: (
                client.get_messages("streamer/belief/gone")[-1]
                == client.get_messages("streamer/belief/alive")[-1]
                == ""
            )
        )
        assert client.get_messages("streamer/belief/alive")[-2]["seq"] == 2
        assert client.wait_for_messages("streamer/event/gone")[-1]["event"] == "expired"
        service.kill()
        assert service.start().wait_until_ready().get_metric("tracks") == 0
        assert fetch_retained_beliefs(mosquitto) == {}


def test_amqtt_delivers_the_backlog_of_a_named_user(tmp_path):
    amqtt = Amqtt(tmp_path / "broker")
    amqtt.anonymous = False
    with amqtt, ServiceProcess(tmp_path, amqtt, "--protocol", "3.1.1", "--username", "service") as service:
        service.wait_until_ready().stop()
        with Client(amqtt, "streamer/belief/a", username="sensor") as client:
            client.publish("streamer/sensor/a", {"t": 1, **NEAR})
            service.start()
            assert client.wait_for_messages("")[0]["t"] == 1


def test_a_full_disk_leaves_messages_with_the_broker(service, mosquitto):
    records, process = simulate_records(2000, tracks=10), psutil.Process(service.process.pid)
    unlimited = process.rlimit(resource.RLIMIT_FSIZE)
    process.rlimit(resource.RLIMIT_FSIZE, (50_000, unlimited[1]))
    wire = RawMqttClient(mosquitto.port)
    wire.send(b"".join(encode_publish_packets(encode_records(records))))
    wait_until(lambda: "cannot write" in service.get("/readyz")[1])
    assert service.get_metric("journal_writable") == 0
    process.rlimit(resource.RLIMIT_FSIZE, unlimited)
    assert_retained_beliefs(mosquitto, replay_records(records)[0])
    service.kill()
    assert service.start().wait_until_ready().get_metric("tracks") == 10
    assert "torn" not in service.log.read_text()


def test_a_second_process_and_another_model(service, mosquitto, client):
    client.publish("streamer/sensor/a", NEAR)
    client.wait_for_messages("streamer/belief/a")
    assert "another streamer process" in service.get_startup_error()
    service.kill()
    service.options[1] = "autonomy-paper"
    assert service.start().wait_until_ready().get_metric("tracks") == 0
    assert_retained_beliefs(mosquitto, [])
    assert list(service.state.glob("previous/*/journal/*.log"))


def test_reload_keeps_tracks_and_follows_the_models_own_topics(tmp_path, mosquitto, client):
    model = tmp_path / "m.yaml"
    model.write_text((CONFIGS / "models" / "uav.yaml").read_text())
    with ServiceProcess(tmp_path, mosquitto, model=model) as service:
        service.wait_until_ready()
        client.publish("streamer/sensor/a", NEAR)
        client.wait_for_messages("streamer/belief/a")
        model.write_text("format: 1\nname: [")
        service.send_sighup()
        service.wait_for_log("the old model stays")
        client.publish("streamer/sensor/a", NEAR)
        client.wait_for_messages("streamer/belief/a", 2)
        write_uav_variant(
            model, {"sources": "[{topic: 'plant/{id}/state', track: id, time: time, values: {range: distance}}]"}
        )
        client.publish("plant/a/state", {"time": time.time() + 1, "distance": 900}, retain=True)
        service.send_sighup()
        old, belief, new = client.wait_for_messages("streamer/belief/a", 3)
        assert (belief["seq"], new["seq"]) == (2, 3)
        assert old["model"] == belief["model"] != new["model"]
        assert service.get_metric("model_info", fingerprint=new["model"]) == 1


def test_a_message_too_large_for_the_broker_blocks_no_other(tmp_path):
    with Mosquitto(tmp_path / "broker", "max_packet_size 400") as broker, ServiceProcess(tmp_path, broker) as service:
        service.wait_until_ready()
        with Client(broker, "streamer/event/a", "streamer/rejected") as client:
            client.publish("streamer/sensor/a", NEAR)
            client.wait_for_messages("streamer/event/a")
            [report] = client.wait_for_messages("streamer/rejected")
        assert report["topic"] == "streamer/belief/a" and "limit of 400 bytes" in report["reason"]
        wait_until(
            lambda: service.get_metric("publish_failures_total") == 1 and service.get_metric("outbox_depth") == 0
        )


def test_no_track_expires_while_its_readings_wait_in_the_broker(tmp_path, mosquitto):
    model = str(write_uav_variant(tmp_path / "m.yaml", {"expire": 1}))

    async def main():
        service = Service(
            Settings(
                model=model,
                broker=mosquitto.url,
                state_dir=tmp_path / "state",
                http="127.0.0.1:0",
                max_journal_mb=0.001,
            )
        )
        numbers, delays = [], [1.7]
        service.on_step.append(lambda step, _: numbers.extend(step.seq.tolist()))

        async def run_slow_broker():
            if len(numbers) >= 34 and delays:
                await asyncio.sleep(delays.pop())

        async def feed():
            await service.started.wait()
            await publish_events([Reading("a", t / 20, {"range": 5}) for t in range(60)], mosquitto.url, speed=1)
            while len(numbers) < 60:
                await asyncio.sleep(0.01)

        service.outbox.wait_for_capacity = run_slow_broker
        await asyncio_helpers.run_until_first_completed(service.run(), feed())
        return numbers

    assert asyncio_helpers.run(main()) == list(range(1, 61))
