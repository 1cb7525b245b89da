"""The cluster's cost per reading with one to four workers, and its take-over times: python -m benchmarks.cluster.

Three nats-server nodes, Mosquitto, a gateway and the workers share this machine, with default settings and simulated
traffic for `uav`. The traffic is paced, the same for each number of workers, and the cost is CPU time.

With the argument `large`, only the run with 100,000 tracks is made.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import json
import signal
import sys
import tempfile
import time
from pathlib import Path

import msgpack
import numpy as np
import psutil

import streamer
from simulators import traffic
from streamer.cli.options import print_table
from streamer.engine.events import Frame
from support.brokers import Mosquitto, wait_until
from support.cluster_harness import Cluster, start_nats_cluster
from support.incident_trials import Airspace
from support.mqtt_wire import RawMqttClient, encode_publish_packets
from support.service_harness import ServiceProcess, encode_records, simulate_records

SINGLE_SECONDS, FRAME_SECONDS = 60, 30
"""Long enough for each partition to write a checkpoint and purge the entries that it covers."""
PARTITIONS = 16
SINGLE_RATE, SINGLE_TRACKS = 2000, 2000
"""Messages per second, and the number of tracks that they update."""
FRAME_ROWS, FRAME_TRACKS = 10_000, 10_000
LARGE_TRACKS, LARGE_SCANS, LARGE_WORKERS, LARGE_FRAME_ROWS = 100_000, 20, 2, 10_000


def generate_single_load(seconds):
    """Return (send time in seconds, reading count, packet) for each single-reading message."""
    messages = encode_records(simulate_records(SINGLE_RATE * seconds, SINGLE_TRACKS, seed=5))
    return [(k / SINGLE_RATE, 1, packet) for k, packet in enumerate(encode_publish_packets(messages))]


def generate_frame_load(seconds):
    """Return (send time in seconds, reading count, packet) for each frame."""
    load, rows = [], 0
    for scan in traffic.simulate(tracks=FRAME_TRACKS, seconds=float("inf"), seed=5):
        if isinstance(scan, traffic.Scan) and len(scan.track) > 1000:
            body = {
                "t": scan.t,
                "track": scan.track.tolist(),
                "values": {k: v.tolist() for k, v in scan.values.items()},
            }
            (packet,) = encode_publish_packets([(f"streamer/frame/{scan.sensor}", msgpack.packb(body))])
            load.append((rows / FRAME_ROWS, len(scan.track), packet))
            if (rows := rows + len(scan.track)) >= FRAME_ROWS * seconds:
                break
    return load


def get_cpu_seconds(servers):
    return sum(sum(psutil.Process(server.process.pid).cpu_times()[:2]) for server in servers)


def measure_cpu_cost(broker, load, engines, groups):
    """Return the CPU microseconds per reading of each process group in `groups`, after a 3 s warm-up."""
    wire, sent = RawMqttClient(broker.port), 0

    def send_load(part):
        nonlocal sent
        start_time = time.monotonic() - part[0][0]
        for send_time, _, packet in part:
            if (delay := start_time + send_time - time.monotonic()) > 0:
                time.sleep(max(delay, 0.005))
                wire.receive(0)
            wire.send(packet)
        sent += (readings := sum(rows for _, rows, _ in part))
        while sum(engine.get_metric("messages_total") for engine in engines) < sent:
            time.sleep(0.3)
        return readings

    send_load([entry for entry in load if entry[0] < 3])
    before = [get_cpu_seconds(group) for group in groups]
    readings = send_load([entry for entry in load if entry[0] >= 3])
    return [
        round((get_cpu_seconds(group) - start) / readings * 1e6, 1) for group, start in zip(groups, before, strict=True)
    ]


def measure_standalone(directory, load):
    with Mosquitto(directory / "broker") as broker, ServiceProcess(directory / "serve", broker) as service:
        return measure_cpu_cost(broker, load, [service.wait_until_ready()], [[service]])[0]


def run_on_cluster(workers, measure):
    with (
        tempfile.TemporaryDirectory() as directory,
        start_nats_cluster(directory) as nodes,
        Mosquitto(Path(directory) / "broker") as broker,
        Cluster(directory, nodes, broker, partitions=PARTITIONS) as cluster,
    ):
        cluster.init()
        cluster.add("gateway", *["worker"] * workers)[0].wait_until_ready()
        cluster.wait_until_balanced()
        return measure(cluster)


def print_cpu_costs(name, load):
    def measure(cluster):
        workers = cluster.list_running("worker")
        groups = [workers, cluster.list_running("gateway"), cluster.nodes, [cluster.broker]]
        cpu_costs = measure_cpu_cost(cluster.broker, load, workers, groups)
        return [*cpu_costs, int(sum(worker.get_metric("partition_checkpoints_total") for worker in workers))]

    with tempfile.TemporaryDirectory() as directory:
        serve = measure_standalone(Path(directory), load)
    cpu_costs = {workers: run_on_cluster(workers, measure) for workers in (1, 2, 4)}
    print_table(
        ["workers", "all workers", "against one", "gateway", "NATS", "Mosquitto", "checkpoints"],
        [
            [n, str(worker_cost), f"{worker_cost / cpu_costs[1][0]:.2f}", *map(str, rest)]
            for n, (worker_cost, *rest) in cpu_costs.items()
        ],
        f"{name}: microseconds of CPU per reading (serve alone: {serve})",
    )


def measure_failover_latency(cluster, inject_failure, t):
    """Return the maximum and median reading-to-belief latency in seconds, for 100 tracks at 5 Hz, across a failure."""
    wire, sent, latencies = RawMqttClient(cluster.broker.port, "streamer/belief/#"), {}, []
    start_time, failed = time.monotonic(), False
    while sent or not failed or time.monotonic() < start_time + 6:
        now = time.monotonic()
        if now < start_time + 6:
            t += 0.2
            reading = msgpack.packb({"t": t, "values": {"range": 1000.0}})
            wire.send(b"".join(encode_publish_packets([(f"streamer/sensor/t{k}", reading) for k in range(100)])))
            sent |= {(f"t{k}", t): now for k in range(100)}
        if not failed and now > start_time + 2:
            failed = inject_failure() or True
        while time.monotonic() < now + 0.2:
            for _, payload in wire.receive(0.01):
                belief = msgpack.unpackb(payload)
                if send_time := sent.pop((belief["track"], belief["t"]), None):
                    latencies.append(time.monotonic() - send_time)
        assert now < start_time + 120, f"{len(sent)} beliefs were not received"
    wire.close()
    return f"{max(latencies):.2f}", f"{sorted(latencies)[len(latencies) // 2]:.2f}"


def print_failover_latencies(cluster):
    def create_signal_sender(signal_number):
        worker = cluster.list_running("worker")[0]
        cluster.members.remove(worker)
        return lambda: worker.process.send_signal(signal_number)

    failures = {
        "nothing": lambda: lambda: None,
        "a worker stopped": lambda: create_signal_sender(signal.SIGTERM),
        "a worker killed": lambda: create_signal_sender(signal.SIGKILL),
        "the stream's leader killed": lambda: cluster.find_leader().kill,
    }
    rows = []
    measure_failover_latency(cluster, lambda: None, 0.0)
    for k, (name, prepare) in enumerate(failures.items(), 1):
        cluster.wait_until_balanced()
        rows.append([name, *measure_failover_latency(cluster, prepare(), 10.0 * k)])
    print_table(["failure", "longest", "median"], rows, "Seconds from a reading to its belief")


def generate_large_scans():
    """Return, for each second, the packets of one reading of each of `LARGE_TRACKS` tracks that fly straight."""
    rng = np.random.default_rng(5)
    # 2 tracks to the square kilometre, as lat + 1j * lon.
    start = 46 + 7j + rng.uniform(0, 2, LARGE_TRACKS) + 1j * rng.uniform(0, 3, LARGE_TRACKS)
    velocity = rng.uniform(3e-5, 2e-4, LARGE_TRACKS) * np.exp(2j * np.pi * rng.random(LARGE_TRACKS))
    names, heights, scans = [f"t{number}" for number in range(LARGE_TRACKS)], rng.uniform(20, 120, LARGE_TRACKS), []
    for t in range(LARGE_SCANS + 2):
        positions, messages = start + velocity * t + rng.normal(0, 2e-5, (LARGE_TRACKS, 2)) @ [1, 1j], []
        for first_row in range(0, LARGE_TRACKS, LARGE_FRAME_ROWS):
            rows = slice(first_row, first_row + LARGE_FRAME_ROWS)
            columns = {"lat": positions.real, "lon": positions.imag, "height": heights}
            body = {"t": t, "track": names[rows], "values": {k: v[rows].tolist() for k, v in columns.items()}}
            messages.append((f"streamer/frame/radar-{first_row // LARGE_FRAME_ROWS}", msgpack.packb(body)))
        scans.append(encode_publish_packets(messages))
    return scans


def print_large_cluster_cost():
    """Send each scan when the monitor has the previous one, so that a machine of any speed can make the run."""
    scans = generate_large_scans()
    with (
        tempfile.TemporaryDirectory() as directory,
        start_nats_cluster(directory) as nodes,
        Mosquitto(Path(directory) / "broker") as broker,
        Cluster(directory, nodes, broker, partitions=PARTITIONS).init(lease=120, backlog_gb=1) as cluster,
    ):
        site_path = Airspace().write_site(Path(directory) / "site.geojson")
        gateway, monitor, *workers = cluster.add(
            "gateway", f"monitor --site {site_path}", *[f"worker --site {site_path}"] * LARGE_WORKERS
        )
        wait_until(lambda: all(member.get_metric("row_log") for member in cluster.members), 120)
        gateway.wait_until_ready()
        cluster.wait_until_balanced()
        groups = {"workers": workers, "gateway": [gateway], "monitor": [monitor], "NATS": nodes, "Mosquitto": [broker]}
        wire = RawMqttClient(broker.port)

        def take_sample():
            checkpoint_count = sum(worker.get_metric("partition_checkpoints_total") for worker in workers)
            return np.array([time.monotonic(), checkpoint_count, *map(get_cpu_seconds, groups.values())])

        for count, packets in enumerate(scans):
            if count == len(scans) - LARGE_SCANS:
                start_sample = take_sample()
            wire.send(b"".join(packets))
            while monitor.count_messages("applied") < (count + 1) * LARGE_TRACKS:
                time.sleep(0.3)
        seconds, checkpoint_count, *cpu_seconds = take_sample() - start_sample
        reading_count = LARGE_SCANS * LARGE_TRACKS
        print_table(
            ["processes", "microseconds of CPU per reading", "memory, MB"],
            [
                [name, f"{cpu / reading_count * 1e6:.1f}", round(get_memory_bytes(group) / 1e6)]
                for (name, group), cpu in zip(groups.items(), cpu_seconds, strict=True)
            ],
            f"{LARGE_TRACKS:,} tracks in frames",
        )
        start_time = time.monotonic()
        overview = json.loads(monitor.get("/api/overview")[1])
        print(
            f"{reading_count:,} readings in {seconds:.0f} s, with {checkpoint_count:.0f} partition checkpoints and",
            f"{monitor.get_metric('incidents_total', kind='opened'):.0f} incidents.",
            f"An overview of {len(overview['tracks']['track']):,} tracks took {time.monotonic() - start_time:.1f} s.",
            *(
                f"The {kind} stream has {cluster.get_stream_info(kind).state.bytes / 1e6:.0f} MB."
                for kind in ("readings", "checkpoints", "rows")
            ),
        )


def get_memory_bytes(servers):
    return sum(psutil.Process(server.process.pid).memory_info().rss for server in servers)


def print_state_cost(tracks=10_000):
    """Print the memory, checkpoint size and snapshot time per track, once the history of recent readings is full."""
    model, process = streamer.load_model("uav"), psutil.Process()
    scans = [event for event in traffic.simulate(tracks=tracks, seconds=15, seed=5) if isinstance(event, traffic.Scan)]
    engine, baseline_rss = streamer.Engine(model), process.memory_info().rss
    for scan in scans:
        engine.step([Frame(scan.track, scan.t, scan.values, scan.sensor)])
    start_time = time.process_time()
    saved = msgpack.packb(engine.snapshot())
    snapshot_end_time, memory = time.process_time(), process.memory_info().rss - baseline_rss
    streamer.Engine.restore(model, msgpack.unpackb(saved, strict_map_key=False))
    totals = memory, len(saved), (snapshot_end_time - start_time) * 1e6, (time.process_time() - snapshot_end_time) * 1e6
    header = ["memory, bytes", "checkpoint, bytes", "saving, microseconds", "restoring, microseconds"]
    print_table(header, [[round(total / len(engine.tracks)) for total in totals]], "For each track")


if __name__ == "__main__":
    print_large_cluster_cost()
    if sys.argv[1:] == ["large"]:
        sys.exit()
    print_state_cost()
    print_cpu_costs("Single messages", generate_single_load(SINGLE_SECONDS + 3))
    print_cpu_costs("Frames", generate_frame_load(FRAME_SECONDS + 3))
    run_on_cluster(4, print_failover_latencies)
