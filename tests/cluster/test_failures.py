"""Inject failures sequentially into one cluster under traffic. Its beliefs must equal those of `replay`."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

import orjson
import pytest

from support.brokers import Client, Mosquitto, wait_until
from support.cluster_harness import Cluster
from support.mqtt_wire import RawMqttClient, encode_publish_packets
from support.service_harness import (
    approximate_floats,
    encode_records,
    fetch_retained_beliefs,
    remove_ids,
    select_latest_beliefs,
    simulate_records,
)

FAILURES = "added", "killed", "paused", "gateway", "broker", "leader", "servers"
READINGS = 900


@pytest.fixture(scope="module")
def recording(cli, tmp_path_factory):
    """Return, for each failure, the records of a separate set of tracks and their beliefs from `replay`."""
    records = {
        name: [record | {"track": f"{name}.{record['track']}"} for record in simulate_records(READINGS, 24, seed)]
        for seed, name in enumerate(FAILURES)
    }
    path = tmp_path_factory.mktemp("recording") / "all.jsonl"
    path.write_bytes(b"\n".join(orjson.dumps(record) for part in records.values() for record in part))
    beliefs = [orjson.loads(line) for line in cli("replay", path, "--model", "uav").stdout.splitlines()]
    return {name: (part, [b for b in beliefs if b["track"].startswith(name)]) for name, part in records.items()}


@pytest.fixture(scope="module")
def running_cluster(nodes, recording, tmp_path_factory):
    """Yield a running cluster. The recording is generated first, while the servers elect a leader."""
    directory = tmp_path_factory.mktemp("cluster")
    with Mosquitto(directory / "broker") as broker, Cluster(directory, nodes, broker) as cluster:
        yield cluster.init(lease=3)


@pytest.fixture
def cluster(running_cluster):
    running_cluster.add(
        *["gateway"] * (1 - len(running_cluster.list_running("gateway"))),
        *["worker"] * (2 - len(running_cluster.list_running("worker"))),
    )
    running_cluster.list_running("gateway")[0].wait_until_ready()
    running_cluster.wait_until_balanced()
    return running_cluster


def send_records(broker, records, seconds=0.0):
    wire, stream = RawMqttClient(broker.port), encode_publish_packets(encode_records(records))
    for start in range(0, len(stream), 10):
        wire.send(b"".join(stream[start : start + 10]))
        time.sleep(seconds * 10 / len(stream))
    wait_until(lambda: wire.receive(0.01) or wire.acknowledged == len(stream))
    wire.close()


def assert_retained(broker, beliefs):
    expected = approximate_floats(select_latest_beliefs(beliefs))

    def list_mismatches():
        actual = fetch_retained_beliefs(broker)
        return [(track, actual.get(track, {}).get("seq")) for track in expected if actual.get(track) != expected[track]]

    wait_until(lambda: not list_mismatches(), 60, lambda: f"the last beliefs of {list_mismatches()}")


def assert_survives(cluster, records, beliefs, fail):
    """Inject a failure during traffic. Assert that every belief arrives, is correct, and the last is retained."""
    third = len(records) // 3
    name = beliefs[0]["track"].partition(".")[0]
    with Client(cluster.broker, "streamer/belief/#") as consumer, ThreadPoolExecutor() as pool:

        def get_received_beliefs():
            return consumer.get_messages(f"streamer/belief/{name}.")

        send_records(cluster.broker, records[:third])
        wait_until(lambda: len(get_received_beliefs()) > third / 2)
        sending = pool.submit(send_records, cluster.broker, records[third : 2 * third], seconds=1)
        time.sleep(0.3)
        fail()
        sending.result()
        send_records(cluster.broker, records[2 * third :])
        expected = {(belief["track"], belief["seq"]): belief for belief in beliefs}
        wait_until(
            lambda: {(b["track"], b["seq"]) for b in get_received_beliefs()} >= expected.keys(), 60, "every belief"
        )
        assert_retained(cluster.broker, beliefs)
        received = get_received_beliefs()
        assert len({belief["id"] for belief in received}) == len(expected)
        for belief in remove_ids(received):
            assert belief == approximate_floats(expected[belief["track"], belief["seq"]])


def test_a_worker_added(cluster, recording):
    def add():
        (worker,) = cluster.add("worker")
        cluster.wait_until_balanced()
        assert worker.get_owned_partitions()

    assert_survives(cluster, *recording["added"], add)
    assert cluster.get_stream_info("checkpoints").state.messages


def test_a_worker_killed(cluster, recording):
    assert_survives(cluster, *recording["killed"], cluster.list_running("worker")[-1].kill)


def test_a_worker_paused_past_its_lease(cluster, recording):
    """The worker resumes with stale readings in its socket, after its successor has published the final beliefs."""
    paused, *others = cluster.list_running("worker")
    records, beliefs = recording["paused"]
    try:
        assert_survives(cluster, records, beliefs, lambda: paused.process.send_signal(signal.SIGSTOP))
        cluster.wait_until_balanced(others)
    except BaseException:
        paused.kill()
        raise
    with Client(cluster.broker, "streamer/belief/#") as consumer:
        paused.process.send_signal(signal.SIGCONT)
        paused.wait_for_log("partition lost")
        cluster.wait_until_balanced()
        assert_retained(cluster.broker, beliefs)
        last = select_latest_beliefs(beliefs)
        assert all(
            belief["seq"] == last[belief["track"]]["seq"] for belief in consumer.get_messages("streamer/belief/paused.")
        )


def test_the_gateway_killed(cluster, recording):
    """The NATS servers are suspended first, so acknowledged readings are only in the killed gateway's journal."""
    (gateway,) = cluster.list_running("gateway")

    def kill():
        try:
            for node in cluster.nodes:
                node.process.send_signal(signal.SIGSTOP)
            time.sleep(0.3)
            gateway.kill()
        finally:
            for node in cluster.nodes:
                node.process.send_signal(signal.SIGCONT)
        gateway.start()

    assert_survives(cluster, *recording["gateway"], kill)


def test_a_broker_that_lost_its_retained_beliefs_gets_them_back(cluster, recording):
    records, beliefs = recording["broker"]
    send_records(cluster.broker, records)
    assert_retained(cluster.broker, beliefs)
    cluster.broker.kill()
    cluster.broker.delete_database()
    cluster.broker.start()
    assert_retained(cluster.broker, beliefs)


def test_the_streams_leader_killed(cluster, recording):
    """The election outlasts these short leases, so the workers also lose their partitions and claim them again."""
    leader = cluster.find_leader()
    try:
        assert_survives(cluster, *recording["leader"], leader.kill)
        assert cluster.find_leader() is not leader
    finally:
        leader.start()


def test_every_server_killed_and_started_again(cluster, recording):
    """Servers replay their logs at startup, which must not delete a checkpoint or a reading."""

    def restart():
        for node in cluster.nodes:
            node.kill()
        cluster.list_running("worker")[0].kill()
        for node in cluster.nodes:
            node.start()

    assert_survives(cluster, *recording["servers"], restart)
