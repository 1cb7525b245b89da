"""Fault injection trials of `streamer serve`, with default settings, against Mosquitto.

Each trial raises AssertionError if the service violates a guarantee, and returns a dict of measurements.
"""

import contextlib
import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor

import msgpack
import psutil

import streamer
from streamer import asyncio_helpers
from streamer.mqtt.outbox import Outbox
from streamer.protocol.topics import Topics
from streamer.service.belief_publisher import BeliefPublisher
from streamer.service.decoder import Decoder
from streamer.storage.journal import JournalRecord
from streamer.tools.event_publisher import publish_events
from support.brokers import Client, Mosquitto, wait_until
from support.malformed_messages import generate_malformed_message, generate_mutated_message
from support.mqtt_wire import RawMqttClient, encode_publish_packets
from support.service_harness import (
    ServiceProcess,
    assert_retained_beliefs,
    encode_records,
    parse_records,
    replay_records,
    simulate_records,
    write_uav_variant,
)

MB = 1e6


@contextlib.contextmanager
def start_service(directory, model="uav"):
    with (
        Mosquitto(directory / "broker") as broker,
        ServiceProcess(directory / "service", broker, model=model) as service,
    ):
        yield broker, service.wait_until_ready()


def get_message_key(message):
    return message["track"], message["seq"], message.get("event"), message.get("output")


def run_kill_trial(directory, messages=200_000, times=20, seed=0):
    """Send SIGKILL at a random time in each part of a stream, and assert that no belief or event is lost."""
    rng, records = random.Random(seed), simulate_records(messages, tracks=messages // 400, seed=seed)
    beliefs, notices = replay_records(records)
    expected, received = {get_message_key(message) for message in beliefs + notices}, []
    stream, chunk_size = encode_publish_packets(encode_records(records)), messages // times
    with start_service(directory) as (broker, service):
        wire, restart_seconds = RawMqttClient(broker.port, "streamer/belief/#", "streamer/event/#"), []
        keys_and_ids = set()

        def receive_messages():
            for _, payload in wire.receive(0.01):
                received.append(get_message_key(message := msgpack.unpackb(payload)))
                keys_and_ids.add((received[-1], message["id"]))

        for start in range(0, messages, chunk_size):
            # Drain the backlog between kills: under overload the service merges beliefs.
            wait_until(
                lambda: [receive_messages() for _ in range(20)] and service.get_metric("queue_depth") < chunk_size, 120
            )
            kill_delay = rng.uniform(0, 1) * chunk_size / 10_000
            wire.send(b"".join(stream[start : start + chunk_size]))
            start_time = time.monotonic()
            while time.monotonic() - start_time < kill_delay:
                receive_messages()
            service.kill()
            start_time = time.monotonic()
            service.start().wait_until_ready()
            restart_seconds.append(time.monotonic() - start_time)
        wait_until(
            lambda: (
                [receive_messages() for _ in range(50)] and len(received) >= len(expected) and expected <= set(received)
            ),
            120,
            lambda: f"{len(expected - set(received))} beliefs and events",
        )
        assert set(received) == expected
        assert len(keys_and_ids) == len({message_id for _, message_id in keys_and_ids}) == len(expected)
        assert_retained_beliefs(broker, beliefs)
    return {
        "messages": messages,
        "kills": len(restart_seconds),
        "beliefs and events lost": len(expected - set(received)),
        "published twice": len(received) - len(expected),
        "median seconds to ready": sorted(restart_seconds)[len(restart_seconds) // 2],
    }


def run_broker_restart_trial(directory, messages=50_000, times=10, seed=1):
    """Restart the broker while a sensor publishes, and assert that a consumer with a session loses nothing."""
    rng, records = random.Random(seed), simulate_records(messages, tracks=messages // 400, seed=seed)
    beliefs, notices = replay_records(records)
    expected = {get_message_key(message) for message in beliefs + notices}
    with (
        start_service(directory) as (broker, service),
        Client(broker, "streamer/belief/#", "streamer/event/#", session="consumer") as consumer,
        ThreadPoolExecutor() as executor,
    ):
        process = psutil.Process(service.process.pid)
        socket_count = len(process.net_connections())
        speed = records[-1]["t"] / (1.2 * times)
        publish_future = executor.submit(
            asyncio_helpers.run,
            publish_events(parse_records(records), broker.url, speed=speed, retry_initial_connect=True),
        )
        for _ in range(times):
            time.sleep(rng.uniform(0.3, 0.9))
            broker.stop()
            broker.start()
            service.wait_until_ready()
        assert publish_future.result() == messages
        assert_retained_beliefs(broker, beliefs)
        wait_until(lambda: {get_message_key(message) for message in consumer.get_messages("")} >= expected)
        received = {get_message_key(message) for message in consumer.get_messages("")}
        assert received == expected
        wait_until(
            lambda: len(process.net_connections()) <= socket_count + 2,
            description="old sockets to be closed",
        )
        return {"messages": messages, "restarts": times, "beliefs and events lost": len(expected - received)}


def run_malformed_input_trial(directory, malformed_count=100_000, seed=2):
    """Interleave valid messages with as many malformed ones for the same tracks; only the latter may be rejected."""
    rng, records = random.Random(seed), simulate_records(malformed_count, tracks=malformed_count // 400, seed=seed)
    malformed_messages = [generate_malformed_message(rng, record["track"], record["t"]) for record in records]
    stream = encode_publish_packets(
        [message for pair in zip(encode_records(records), malformed_messages, strict=True) for message in pair]
    )
    beliefs, _ = replay_records(records)
    with start_service(directory) as (broker, service):
        wire, start_time = RawMqttClient(broker.port, "streamer/rejected"), time.monotonic()
        reports = []
        for start in range(0, len(stream), 1000):
            wire.send(b"".join(stream[start : start + 1000]))
            reports += wire.receive(0)
        assert_retained_beliefs(broker, beliefs, 120)
        wait_until(
            lambda: service.count_messages("rejected") == malformed_count,
            10,
            lambda: f"{service.count_messages('rejected')} of {malformed_count} refused",
        )
        while new_reports := wire.receive(0.1):
            reports += new_reports
        assert 100 <= len(reports) <= 100 + 10 * (time.monotonic() - start_time)
        return {"malformed": malformed_count, "refused": service.count_messages("rejected"), "reported": len(reports)}


def run_fuzz_trial(directory=None, cases=1_000_000, seed=3):
    """Pass mutated payloads through the decoders, the engine and the encoders, and assert that none raises."""
    rng, model, topics = random.Random(seed), streamer.load_model("uav"), Topics()
    decoder, rejected_count, applied = Decoder(model, topics), 0, 0
    for number in range(cases // 200):
        if number % 50 == 0:
            engine = streamer.Engine(model)
        batch = decoder.decode(
            [JournalRecord(number, 1.8e9 + number, [(*generate_mutated_message(rng), False) for _ in range(200)], 0)]
        )
        step = engine.step(batch.events)
        outputs = BeliefPublisher(Outbox(), topics, rng.choice(["json", "msgpack"]), lambda engine=engine: engine)
        outputs.publish_step(step, batch.events)
        reasons = [reason for _, reason in batch.rejected] + [rejection.reason for rejection in step.refused]
        assert not any("internal fault" in reason for reason in reasons)
        msgpack.packb(reasons)
        for belief in step:
            assert all(abs(sum(message["probability"].values()) - 1) < 1e-6 for message in belief["beliefs"].values())
        rejected_count, applied = rejected_count + len(reasons), applied + len(step)
    return {"payloads": cases, "refusals": rejected_count, "rows applied": applied}


def run_overload_trial(directory, seconds=60, factor=5):
    """Measure the sustained rate, publish at `factor` times that rate for `seconds`, then wait for recovery."""
    readings = [record | {"t": None} for record in simulate_records(6000, tracks=1000) if "values" in record][:4000]
    stream = encode_publish_packets(encode_records(readings))
    chunks = itertools.cycle([b"".join(stream[start : start + 500]) for start in range(0, len(stream), 500)])
    with start_service(directory) as (broker, service):
        process, wire = psutil.Process(service.process.pid), RawMqttClient(broker.port)

        def publish_readings(count):
            for _ in range(count // 500):
                wire.send(next(chunks))
                wire.receive(0)

        start_time = time.monotonic()
        publish_readings(20_000)
        wait_until(lambda: service.count_messages("applied") == 20_000, 60)
        rate = 20_000 / (time.monotonic() - start_time)
        before, memory, offered, start_time = process.memory_info().rss, [], 0, time.monotonic()
        while (elapsed := time.monotonic() - start_time) < seconds:
            if offered < factor * rate * elapsed:
                publish_readings(2000)
                offered += 2000
            else:
                time.sleep(0.005)
            memory.append(process.memory_info().rss)
        with Client(broker, "streamer/belief/after") as client:
            wait_until(lambda: memory.append(process.memory_info().rss) or not service.get_metric("queue_depth"), 600)
            client.publish("streamer/sensor/after", {"values": {"range": 100}})
            client.wait_for_messages("streamer/belief/after", timeout=600)
        recovery, accepted = time.monotonic() - start_time - seconds, service.get_metric("received_total")
        assert service.count_messages("applied") == accepted
        assert max(memory) - before < 200 * MB
        return {
            "sustained a second": rate,
            "offered a second": offered / seconds,
            "MB before": before / MB,
            "MB at most": max(memory) / MB,
            "accepted": accepted,
            "applied": service.count_messages("applied"),
            "dropped by the broker's queue limit": offered + 20_001 - accepted,
            "beliefs merged": service.get_metric("beliefs_merged_total"),
            "seconds to recover": recovery,
        }


def run_burst_trial(directory, messages=600_000):
    """Publish `messages` readings as fast as Mosquitto accepts them, and count those that the service applies."""
    stream = encode_publish_packets(
        [
            (f"streamer/sensor/{index % 1000}", msgpack.packb({"t": index // 1000, "values": {"range": 100.0 + index}}))
            for index in range(messages)
        ]
    )
    with (
        Mosquitto(directory / "broker", stock=True) as broker,
        ServiceProcess(directory / "service", broker) as service,
    ):
        process, wire = psutil.Process(service.wait_until_ready().process.pid), RawMqttClient(broker.port)
        initial_bytes, start_time = process.memory_info().rss, time.monotonic()
        initial_cpu_seconds = sum(process.cpu_times()[:2])
        for start in range(0, messages, 1000):
            wire.send(b"".join(stream[start : start + 1000]))
            wire.receive(0)
        while wire.acknowledged < messages:
            wire.receive(1)
        burst_seconds = time.monotonic() - start_time
        with Client(broker, "streamer/belief/last") as client:
            while not client.messages:  # A full broker drops this message too.
                client.publish("streamer/sensor/last", {"t": 1, "values": {"range": 100}})
                time.sleep(1)
                assert time.monotonic() - start_time < 60 + messages / 1000
        return {
            "messages": messages,
            "offered a second": messages / burst_seconds,
            "lost": messages + 1 - service.count_messages("applied"),
            "beliefs merged": service.get_metric("beliefs_merged_total"),
            "CPU microseconds a message": (sum(process.cpu_times()[:2]) - initial_cpu_seconds) / messages * 1e6,
            "MB before": initial_bytes / MB,
            "MB at most": service.get_peak_memory_bytes() / MB,
        }


def run_large_message_trial(directory, headroom_bytes=600 * MB):
    """Under an address space limit, send 15 MB of empty lists in each encoding, and then the largest frame."""
    rows, measurements = 100_000, {}
    frame = {"t": 1, "track": [f"uav-{row % 1000}" for row in range(rows)]}
    frame["values"] = {name: [100.0 + row for row in range(rows)] for name in ("range", *"abcdefghijklmnop")}
    with start_service(directory) as (broker, service), Client(broker, "streamer/rejected") as client:
        process = psutil.Process(service.process.pid)
        process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + int(headroom_bytes),) * 2)
        measurements["MB before"] = process.memory_info().rss / MB
        client.publish("streamer/sensor/a", b"\xdd" + (15_000_000).to_bytes(4) + b"\x90" * 15_000_000)
        client.publish("streamer/sensor/a", b"[" + b"[]," * 5_000_000 + b"[]]")
        assert all("too many values" in report["reason"] for report in client.wait_for_messages("", 2))
        measurements["MB at most with empty lists"] = service.get_peak_memory_bytes() / MB
        client.publish("streamer/frame/radar", msgpack.packb(frame))
        wait_until(lambda: service.count_messages("applied") == rows, 120, service.log.read_text)
        return measurements | {"MB at most with the frame": service.get_peak_memory_bytes() / MB}


def run_track_churn_trial(directory, tracks=1_000_000):
    """Create tracks that have one reading and expire after 1 s, and assert that memory and disk use are bounded.

    One track in ten arrives as a single message, not in a frame, and so has a retained belief.
    """
    with start_service(directory, write_uav_variant(directory / "brief.yaml", {"expire": 1})) as (broker, service):
        process, wire = psutil.Process(service.process.pid), RawMqttClient(broker.port, "streamer/event/#")
        memory, disk, sent, appeared, expired = [], [], 0, 0, 0
        single = msgpack.packb({"t": 1, "values": {"range": 100.0}})
        while expired < tracks:
            if sent < tracks and sent - appeared < 2000:
                names = [f"track-{number}" for number in range(sent, sent + 1000)]
                frame = msgpack.packb({"t": 1, "track": names[100:], "values": {"range": [100.0] * 900}})
                singles = [(f"streamer/sensor/{name}", single) for name in names[:100]]
                wire.send(b"".join(encode_publish_packets([*singles, ("streamer/frame/radar", frame)])))
                sent += 1000
                memory.append(process.memory_info().rss)
                with contextlib.suppress(FileNotFoundError):
                    disk.append(sum(path.stat().st_size for path in service.state.rglob("*")))
            for _, payload in wire.receive(0.05):
                appeared += b"appeared" in payload
                expired += b"expired" in payload
        assert service.get_metric("tracks") == 0
        assert_retained_beliefs(broker, [])
    measurements = {"tracks": tracks}
    for name, samples in (("memory", memory), ("disk", disk)):
        first, second = max(samples[: len(samples) // 2]), max(samples[len(samples) // 2 :])
        assert second < 1.2 * first + 30 * MB, (name, first, second)
        measurements |= {f"{name}, MB at most in the first half": first / MB, f"{name}, in the second": second / MB}
    return measurements
