"""`streamer serve` on `uav`, with a site and default settings, against services on pyAgrum and on batched NumPy.

    python -m benchmarks.service

Each service runs alone on a fresh Mosquitto, at QoS 1, on the same messages: 1,000 simulated tracks at the demo site,
each seen by five sensors that give a few fields each, with late and repeated readings, and stage messages. Rates are
per CPU-second of the service's process.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgpack
import numpy as np
import psutil

import streamer
from simulators import traffic
from streamer import Frame, Reading
from streamer.cli.options import print_table
from streamer.protocol.payloads import create_encoder, to_message
from streamer.protocol.topics import Topics
from streamer.readers.feeds.simulator import build_airspace, traffic_to_events
from streamer.shipped import CONFIGS
from support.brokers import Mosquitto
from support.model_samples import generate_input_columns
from support.mqtt_wire import RawMqttClient, encode_publish_packets
from support.service_harness import ServiceProcess

TRACKS, WARMUP_SECONDS = 1000, 15
SITE_PATH = CONFIGS / "sites" / "demo.geojson"
MARKER_TRACK = "marker"


def simulate_events(seconds, *, frames):
    """Return the events of the first WARMUP_SECONDS, in which tracks appear, and those of `seconds` after that."""
    airspace, parts = build_airspace(streamer.load_site(SITE_PATH)), ([], [])
    deliveries = traffic.simulate(tracks=TRACKS, seconds=WARMUP_SECONDS + seconds, seed=7, airspace=airspace)
    for event in traffic_to_events(deliveries, frames=frames):
        parts[bool(parts[1] or np.max(event.t) >= WARMUP_SECONDS)].append(event)
    return parts


def count_readings(events):
    return sum(len(event.track) if isinstance(event, Frame) else isinstance(event, Reading) for event in events)


def encode_events(events):
    encode, topics = create_encoder("msgpack"), Topics("streamer")
    return [(topic, encode(body)) for topic, body in (to_message(event, topics) for event in events)]


def create_check_frame(model):
    """Return a frame of new tracks with random inputs and no positions, on which all services must agree."""
    columns = generate_input_columns(model, 200, np.random.default_rng(0))
    values = {
        name: columns[name].tolist()
        for name in columns
        if name not in ("x", "y", "lat", "lon", "azimuth", "course", "crewed")
    }
    return Frame([f"check-{index}" for index in range(200)], 0.0, values, "check")


@contextlib.contextmanager
def start_service(name):
    """Start the service `name`, and yield its process and a connection subscribed to its beliefs."""
    with tempfile.TemporaryDirectory() as directory, Mosquitto(Path(directory) / "broker") as broker:
        status = RawMqttClient(broker.port, "streamer/status/#")
        baseline = [sys.executable, "-m", "benchmarks.rivals", name, str(broker.port)]
        command = (
            ServiceProcess(Path(directory) / "service", broker).build_command() if name == "streamer" else baseline
        )
        process = subprocess.Popen(
            [*command, *(["--log-level", "warning", "--site", SITE_PATH] if name == "streamer" else [])]
        )
        try:
            while not status.receive(0.1):
                assert process.poll() is None
            yield (
                psutil.Process(process.pid),
                RawMqttClient(broker.port, "streamer/belief/#", "streamer/belief-frame/#"),
            )
        finally:
            process.kill()
            process.wait()


def exchange_messages(wire, messages, window):
    """Publish `messages` with about `window` in flight, and return the response payloads, one per message."""
    stream, sent, responses, part = encode_publish_packets(messages), 0, [], max(window // 4, 1)
    while len(responses) < len(stream):
        if sent < len(stream) and sent - len(responses) < window:
            wire.send(b"".join(stream[sent : sent + part]))
            sent += part
        responses += wire.receive(0.002)
    return [payload for _, payload in responses]


def stream_messages(wire, messages, chunk_size):
    """Publish `messages` with three chunks in flight, and wait until all are processed.

    A repeated reading has no response, so each chunk ends with a reading of MARKER_TRACK.
    """
    chunks = []
    for start in range(0, len(messages), chunk_size):
        marker = encode_events([Reading(MARKER_TRACK, time.time() + start * 1e-6, {"warning": "N"})])
        chunks.append(b"".join(encode_publish_packets([*messages[start : start + chunk_size], *marker])))
    sent_count = answered_count = 0
    while answered_count < len(chunks):
        if sent_count < min(answered_count + 3, len(chunks)):
            wire.send(chunks[sent_count])
            sent_count += 1
        answered_count += sum(topic.endswith(MARKER_TRACK) for topic, _ in wire.receive(0.002))


def measure_throughput(name, model, warmup_events, timed_events, chunk_size):
    """Return the readings per CPU-second on `timed_events`, after checking the service's probabilities."""
    with start_service(name) as (process, wire):
        frame = create_check_frame(model)
        beliefs, expected = (
            msgpack.unpackb(exchange_messages(wire, encode_events([frame]), 1)[0])["beliefs"],
            model.infer(frame.values, model.stages[0]),
        )
        for output, entry in beliefs.items():
            probabilities = list(entry["probability"].values()) if name == "streamer" else entry
            np.testing.assert_allclose(np.transpose(probabilities), expected[output].probability, atol=1e-9)
        stream_messages(wire, encode_events(warmup_events), chunk_size)
        messages, before = encode_events(timed_events), sum(process.cpu_times()[:2])
        stream_messages(wire, messages, chunk_size)
        return count_readings(timed_events) / (sum(process.cpu_times()[:2]) - before)


def measure_latency(name, warmup_messages, timed_messages, rate=1000):
    """Return the median and 99th percentile of the milliseconds from publishing a reading to receiving its belief."""
    with start_service(name) as (_, wire):
        stream_messages(wire, warmup_messages, 100)
        stream, send_times, receive_times, start_time = (
            encode_publish_packets(timed_messages),
            [],
            [],
            time.perf_counter(),
        )
        while len(receive_times) < len(stream):
            wait = start_time + len(send_times) / rate - time.perf_counter() if len(send_times) < len(stream) else 1
            if wait <= 0:
                send_times.append(time.perf_counter())
                wire.send(stream[len(send_times) - 1])
            count = len(wire.receive(max(wait, 0)))
            receive_times += [time.perf_counter()] * count
        return np.percentile(np.subtract(receive_times, send_times) * 1000, [50, 99])


def main():
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    model = streamer.load_model("uav")
    rows = []
    for label, frames, seconds, chunk_size in (("single messages", False, 20, 500), ("rows in frames", True, 100, 25)):
        warmup, timed = simulate_events(seconds, frames=frames)
        rate = measure_throughput("streamer", model, warmup, timed, chunk_size)
        # pyAgrum's cost does not depend on the values, and it is too slow for all of them.
        pyagrum = measure_throughput("pyagrum", model, [], timed[: len(timed) * 3 // seconds], chunk_size)
        batched = measure_throughput("batched", model, warmup, timed, chunk_size)
        rows.append((label, f"{rate:,.0f}", *(f"{peer:,.0f} ({rate / peer:.1f}x)" for peer in (pyagrum, batched))))
    print_table(("work", "streamer", "pyAgrum", "batched NumPy"), rows, "Readings per CPU-second (streamer's ratio)")

    warmup, timed = simulate_events(2, frames=False)
    # Each timed message must get exactly one response.
    readings = dict.fromkeys(
        encode_events(event for event in timed if isinstance(event, Reading) and event.t >= WARMUP_SECONDS)
    )
    for name in ("streamer", "batched"):
        rounds = [measure_latency(name, encode_events(warmup), list(readings)[:4000]) for _ in range(3)]
        print(
            "{}: latency at 1,000 a second: median {:.2f} ms, 99th percentile {:.2f} ms".format(
                name, *np.median(rounds, axis=0)
            )
        )


if __name__ == "__main__":
    main()
