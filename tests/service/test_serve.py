import asyncio
import json
import time

import pytest

from streamer import Engine, InputError, Reading, asyncio_helpers, load_model
from streamer.model.model import parse_model
from streamer.protocol.topics import Topics
from streamer.readers.recordings import write_recording
from streamer.service.core import Service
from streamer.service.decoder import Decoder
from streamer.service.settings import Settings
from streamer.shipped import CONFIGS
from streamer.storage.journal import JournalRecord
from streamer.tools.event_publisher import publish_events
from support.brokers import Client, Mosquitto, find_free_port, wait_until
from support.mqtt_wire import RawMqttClient, encode_publish_packets
from support.service_harness import (
    ServiceProcess,
    approximate_floats,
    encode_records,
    parse_records,
    remove_ids,
    replay_records,
    simulate_records,
)

NEAR = {"values": {"range": 100, "speed": 1}}


def test_beliefs_through_a_broker_are_those_of_replay(tmp_path, any_broker, cli):
    records = simulate_records(1500, tracks=8)
    records.insert(700, {"t": records[700]["t"], "stage": "S3"})
    write_recording(tmp_path / "run.jsonl", records)
    expected = [
        json.loads(line) for line in cli("replay", tmp_path / "run.jsonl", "--model", "uav").stdout.splitlines()
    ]
    with (
        ServiceProcess(tmp_path, any_broker) as service,
        Client(any_broker, "streamer/belief/#", "streamer/event/#") as client,
    ):
        service.wait_until_ready()
        assert asyncio_helpers.run(publish_events(parse_records(records), any_broker.url)) == len(records)
        beliefs = client.wait_for_messages("streamer/belief/", len(expected))
        assert remove_ids(beliefs) == approximate_floats(expected)
        notices = replay_records(records)[1]
        events = client.wait_for_messages("streamer/event/", len(notices))
        assert remove_ids(events) == remove_ids(notices)
        assert len({message["id"] for message in beliefs + events}) == len(expected) + len(notices)
        assert service.count_messages("applied") == len(expected)
        assert service.get_metric("tracks") == 8
        assert service.get_metric("verdicts_total") == sum(notice["event"] == "verdict" for notice in notices)
        assert "uav-1" not in service.get("/metrics")[1]


def test_frames_stages_and_odd_names(service, client):
    tracks, ranges = ["a", "wing/2 #+"], [100.0, None]
    client.publish("streamer/frame/radar", {"t": 1, "track": tracks, "values": {"range": ranges, "speed": [1, 14]}})
    [frame] = client.wait_for_messages("streamer/belief-frame/radar")
    singles = [{"track": "a", "t": 1, **NEAR}, {"track": tracks[1], "t": 1, "values": {"speed": 14}}]
    assert frame["track"] == tracks
    expected = [message["beliefs"]["intent"]["probability"]["loiter"] for message in replay_records(singles)[0]]
    assert frame["beliefs"]["intent"]["probability"]["loiter"] == pytest.approx(expected)
    assert client.wait_for_messages("streamer/event/wing%2F2 %23%2B")[0]["event"] == "appeared"
    assert not client.get_messages("streamer/belief/")

    client.publish("streamer/stage/wing%2F2 %23%2B", "S2")
    client.publish("streamer/stage", {"stage": "S3"})
    stages = [(message["track"], message["stage"]) for message in client.wait_for_messages("streamer/belief/", 3)]
    assert stages == [(tracks[1], "S2"), ("a", "S3"), (tracks[1], "S3")]


def test_a_bad_message_is_counted_and_reported(service, client):
    client.publish("streamer/sensor/a", b'{"t": 1, "values"')
    client.publish("streamer/sensor/a", bytes(17 * 2**20))
    client.publish("streamer/frame/r", {"t": 1, "track": ["a", "b"], "values": {"range": [1, "far off"]}})
    client.publish("streamer/sensor/a", {"t": 2, "values": {"range": 5, "colour": "red"}})
    assert client.wait_for_messages("streamer/belief/a")[0]["seq"] == 2
    reports = client.wait_for_messages("streamer/rejected", 3)
    assert [report["topic"] for report in reports] == ["streamer/sensor/a"] * 2 + ["streamer/frame/r"]
    for report, cause in zip(reports, ("JSON", "16 MiB", "row 1"), strict=True):
        assert cause in report["reason"]
    assert service.count_messages("rejected") == 3
    service.wait_for_log("colour")
    assert all("event" in json.loads(line) for line in service.log.read_text().splitlines())


def test_disorder(service, client):
    def send_reading(track, t, value=100, sensor="radar"):
        values = {"speed": value, "range_rate": 0}
        client.publish(f"streamer/sensor/{track}", json.dumps({"t": t, "sensor": sensor, "values": values}))

    for t, speed in ((1000, 14), (1000, 14), (999, 1), (time.time() * 1000, 1), (float("nan"), 1), (1001, 14)):
        send_reading("a", t, speed)
    for t in range(10):
        send_reading("a", t, 1)
    send_reading("b", 50.2, 14)
    send_reading("b", 50.0, 14, "optical")
    single_result, fused = (
        message["beliefs"]["intent"] for message in client.wait_for_messages("streamer/belief/b", 2)
    )
    beliefs = client.get_messages("streamer/belief/a")
    assert {message["beliefs"]["intent"]["state"] for message in beliefs if message["t"] >= 999} == {"transit"}
    assert (beliefs[-1]["t"], beliefs[-1]["beliefs"]["intent"]["state"]) == (9, "loiter")
    assert (service.count_messages("duplicate"), service.count_messages("rejected")) == (1, 2)
    assert fused["state"] == single_result["state"] and fused["ignorance"] <= single_result["ignorance"]


def test_retained_readings_count_only_if_recent_and_retained_stages_once(tmp_path, mosquitto, client):
    client.publish("streamer/stage", "S2", retain=True)
    for track, t in (("old", time.time() - 3600), ("untimed", None), ("recent", time.time())):
        client.publish(f"streamer/sensor/{track}", {"t": t, **NEAR}, retain=True)
    with ServiceProcess(tmp_path, mosquitto) as service:
        wait_until(lambda: service.count_messages("stale") == 2)
        assert [(message["track"], message["stage"]) for message in client.wait_for_messages("streamer/belief/")] == [
            ("recent", "S2")
        ]
        client.publish("streamer/stage/recent", "S1")
        client.publish("streamer/sensor/old", b"", retain=True)
        client.wait_for_messages("streamer/belief/", 2)
        assert service.count_messages("rejected") == 0
        service.stop()
        service.start().wait_until_ready()
        client.publish("streamer/sensor/recent", NEAR)
        last = wait_until(
            lambda: [message for message in client.get_messages("streamer/belief/") if message["seq"] == 3]
        )
        assert last[0]["stage"] == "S1"


def test_a_retained_stage_of_one_track_prevails_over_the_one_for_all():
    model = load_model("uav")
    retained = [("streamer/stage/a", b"S1", True), ("streamer/stage", b"S2", True)]
    batch = Decoder(model, Topics("streamer")).decode([JournalRecord(0, 100.0, retained, 0)])
    step = Engine(model).step([*batch.events, Reading("a", 1.0, {"range": 9}), Reading("b", 1.0, {"range": 9})])
    assert [(message["track"], message["stage"]) for message in step] == [("a", "S1"), ("a", "S1"), ("b", "S2")]


def test_a_retained_time_of_day_does_not_pass_for_recent():
    model = parse_model((CONFIGS / "models" / "uav.yaml").read_text() + "sources: [{topic: plots}]")
    payload, midnight = b'{"track": "a", "time": "06:00:00", "range": 9}', 20_000 * 86_400.0
    messages = [("plots", payload, True), ("plots", payload, False)]
    batch = Decoder(model, Topics("streamer")).decode([JournalRecord(0, midnight + 21_601, messages, 0)])
    assert (batch.stale_count, [event.t for event in batch.events]) == (1, [midnight + 21_600])


def test_status_and_a_clean_stop(tmp_path, mosquitto, monkeypatch):
    monkeypatch.setenv("STREAMER_ENCODING", "json")
    with ServiceProcess(tmp_path, mosquitto, "--prefix", "site/n", "--worker", "gate") as service:
        wire = RawMqttClient(mosquitto.port, "site/n/belief/a")
        with Client(mosquitto, "site/n/status/gate") as client:
            assert client.wait_for_messages("") == ["online"] and service.get("/livez")[0] == 200
            client.publish("site/n/sensor/a", NEAR)
            assert json.loads(wait_until(lambda: wire.receive(1))[0][1])["seq"] == 1
            service.stop()
            assert service.process.returncode == 0
            assert not list(service.state.glob("journal/*"))
            service.start().wait_until_ready()
            client.wait_for_messages("", 3)
            service.kill()
            assert client.wait_for_messages("", 4) == ["online", "offline"] * 2


def test_a_burst_survives_a_mosquitto_with_its_own_small_queue(tmp_path):
    records = simulate_records(10_000, tracks=50)
    with Mosquitto(tmp_path / "broker", stock=True) as broker, ServiceProcess(tmp_path, broker) as service:
        service.wait_until_ready()
        wire = RawMqttClient(broker.port)
        wire.send(b"".join(encode_publish_packets(encode_records(records))))
        wait_until(lambda: service.get_metric("received_total") == len(records), 10)


def test_in_process_with_observers_and_a_fault_in_the_engine(tmp_path, mosquitto, monkeypatch):
    step = Engine.step
    monkeypatch.setattr(
        Engine, "step", lambda self, events: step(self, [event for event in events if 1 / (event.track != "bug")])
    )

    async def main():
        service = Service(Settings(broker=mosquitto.url, state_dir=tmp_path / "state", http="127.0.0.1:0"))
        tracks, reasons = [], []
        service.on_step.append(lambda step, _: tracks.extend(step.track))
        service.on_rejection.append(lambda _, reason: reasons.append(reason))
        running = asyncio.create_task(service.run())
        await service.started.wait()
        await publish_events([Reading(track, 1, {"range": 5}) for track in ("a", "bug", "b")], mosquitto.url)
        while len(tracks) < 2:
            await asyncio.sleep(0.01)
        service.stop()
        await running
        return tracks, reasons

    tracks, [reason] = asyncio_helpers.run(main())
    assert tracks == ["a", "b"] and "ZeroDivisionError" in reason


def test_the_publisher_keeps_pace_and_names_an_absent_broker(mosquitto):
    async def generate_readings():
        for t in (100, 110, 1e12, 105, 130):
            yield Reading("a", t, {"range": 5})

    with Client(mosquitto, "streamer/sensor/a") as client:
        start_time = time.monotonic()
        asyncio_helpers.run(publish_events(generate_readings(), mosquitto.url, speed=100, encoding="json"))
        assert time.monotonic() - start_time > 0.29
        assert [message["t"] for message in client.wait_for_messages("", 5)] == [100, 110, 1e12, 105, 130]
    with pytest.raises(InputError, match="check that a broker is running"):
        asyncio_helpers.run(publish_events([], f"mqtt://127.0.0.1:{find_free_port()}"))
