"""Cluster operation: topics, large state, fencing, credentials and configuration errors."""

import asyncio
import os
import subprocess
from unittest import mock

import pytest
import yaml
from typer.testing import CliRunner

from streamer.cli.cluster import commands
from streamer.cluster.leases import LeaseManager
from streamer.cluster.nats_client import NatsClient
from streamer.cluster.streams import ClusterLayout, Streams
from streamer.errors import InputError
from streamer.shipped import CONFIGS
from support.brokers import Client, wait_until
from support.cluster_harness import Cluster, start_nats_cluster
from support.programs import create_self_signed_certificate
from support.service_harness import approximate_floats, replay_records, write_uav_variant


def test_two_gateways_frames_fleet_stages_refusals_and_expiry(nodes, mosquitto, tmp_path):
    model = write_uav_variant(tmp_path / "brief.yaml", {"expire": 6})
    tracks = [f"t{k}" for k in range(12)]
    with (
        Cluster(tmp_path, nodes, mosquitto, prefix="site", model=model) as cluster,
        Client(mosquitto, "site/#") as client,
    ):
        cluster.init()
        frames, others, worker = cluster.add(
            "gateway --topic site/frame/#", "gateway --topic site/sensor/+ --topic site/stage/#", "worker --name w1"
        )
        for member in (frames, others, worker):
            member.wait_until_ready()
        cluster.wait_until_balanced()

        client.publish("site/sensor/one", {"t": 1, "values": {"range": 5, "colour": "red"}})
        client.publish("site/sensor/one", b"[broken")
        client.publish("site/frame/radar", {"t": 1, "track": [*tracks, "bad"], "values": {"range": [900] * 12 + ["x"]}})
        wait_until(
            lambda: (
                sorted(t for part in client.get_messages("site/belief-frame/radar") for t in part["track"])
                == sorted(tracks)
            )
        )
        client.wait_for_messages("site/belief/one")
        client.publish("site/stage", "S2")
        wait_until(
            lambda: (
                {b["track"] for b in client.get_messages("site/belief/") if b and b["stage"] == "S2"}
                == {*tracks, "one"}
            )
        )
        reasons = {
            rejection["topic"]: rejection["reason"] for rejection in client.wait_for_messages("site/rejected", 2)
        }
        assert "JSON" in reasons["site/sensor/one"] and reasons["site/frame/radar"].startswith("row 12: ")
        assert (frames.count_messages("forwarded"), others.count_messages("forwarded")) == (1, 3)

        wait_until(
            lambda: client.get_messages("site/belief/").count("") == 13,
            description="the retained beliefs to be cleared",
        )
        assert sum(event["event"] == "expired" for event in client.get_messages("site/event/")) == 13
        assert worker.get_metric("partition_tracks") == 0
        worker.wait_for_log("colour")
        for member in (worker, frames):
            member.stop()
            assert member.process.returncode == 0 and "stopping early" not in member.log.read_text()
        wait_until(lambda: client.get_messages("site/status/w1") == ["online", "offline"])


def test_state_larger_than_a_message_is_taken_over_and_the_stream_is_trimmed(nodes, mosquitto, tmp_path):
    tracks = [f"t{k}" for k in range(4000)]
    records = [{"t": t, "track": tracks, "values": {"range": [k + 100.0 * t for k in range(4000)]}} for t in (1, 2)]
    with (
        Cluster(tmp_path, nodes, mosquitto, prefix="large", partitions=1) as cluster,
        Client(mosquitto, "large/belief-frame/#") as client,
    ):

        def collect_column(name):
            return [value for part in client.get_messages("large/") for value in part[name]]

        cluster.init(lease=30)
        gateway, first = cluster.add("gateway", "worker")
        gateway.wait_until_ready()
        client.publish("large/frame/all", records[0] | {"sensor": ""})
        wait_until(lambda: len(collect_column("seq")) == 4000)
        first.stop()
        assert cluster.get_stream_info("checkpoints").state.bytes > 2**20

        cluster.add("worker")
        # Before the lease expires: a stopping worker releases its partitions immediately.
        wait_until(lambda: cluster.get_stream_info("readings").state.bytes < 10_000, 20)
        client.publish("large/frame/all", records[1] | {"sensor": ""})
        wait_until(lambda: len(collect_column("seq")) == 8000)
        expected = replay_records(records)[0]
        assert collect_column("seq") == [belief["seq"] for belief in expected]
        actual = [value for part in client.get_messages("large/") for value in part["beliefs"]["intent"]["ignorance"]]
        assert actual == approximate_floats([belief["beliefs"]["intent"]["ignorance"] for belief in expected])


def test_a_claim_waits_for_a_living_owner_and_fences_out_a_dead_one(nodes):
    async def run_scenario():
        connection = NatsClient(",".join(node.url for node in nodes))
        async with connection.connect():
            streams = Streams(connection, "fence")
            await streams.create(ClusterLayout("fence", "uav", 1, 60, 3, 0.01))
            await streams.open("uav")
            old, new = LeaseManager(streams), LeaseManager(streams)
            for leases in (old, new):
                await leases.open()
                await leases.send_heartbeat()
            stale = await old.claim_partition(0)
            assert await new.claim_partition(0) is None

            # Simulate a write whose acknowledgement was lost.
            await old.compare_and_swap(0, *await old.read_record(0))
            stale.record.checkpoint = [1]
            assert await stale.write_record() and stale.is_valid

            await old.deregister()
            assert (await new.claim_partition(0)).record.checkpoint == [1]
            stale.record.checkpoint = [2]
            assert not await stale.write_record() and not stale.is_valid
            record, _ = await new.read_record(0)
            assert (record.owner, record.checkpoint) == (new.worker_id, [1])

    asyncio.run(run_scenario())


def get_error_message(*arguments, **variables):
    """Run the command in this process, because a subprocess takes seconds to start on a busy machine."""
    variables = {f"STREAMER_NATS_{name}": str(value) for name, value in variables.items()}
    with mock.patch("streamer.logging_config.configure"):
        error = CliRunner().invoke(commands, ["cluster", *map(str, arguments)], env=variables).exception
    assert isinstance(error, InputError), error
    return str(error)


def test_mistakes_are_named(nodes, mosquitto, tmp_path):
    cluster = Cluster(tmp_path, nodes, mosquitto, prefix="mistakes", model="intent-paper")
    member = [*cluster.options, "--broker", mosquitto.url, "--http", "127.0.0.1:0"]
    assert "run: streamer cluster init" in get_error_message("worker", *member)
    same = ["init", *cluster.options, "--model", "intent-paper", "--partitions", 4]
    with mock.patch("streamer.cluster.streams.SETUP_SECONDS", 0.5):
        get_error_message(*same, "--backlog-gb", 1e6, "--lease", 99)  # It must not block the next attempt.
    cluster.init().init()
    assert "4 partitions" in get_error_message("init", *cluster.options)
    assert "backlog 0.2 GB" in get_error_message(*same, "--backlog-gb", 0.3)
    assert "3 replicas" in get_error_message(*same, "--backlog-gb", 0.2, "--replicas", 1)
    assert "offers no TLS" in get_error_message(
        "init", "--nats", nodes[0].url.replace("nats:", "tls:"), PASSWORD="secret"
    )
    assert "runs the model 'intent-paper'" in get_error_message("worker", *member)
    narrowed = ["--state-dir", tmp_path, "--topic", "mistakes/frame/a#"]
    assert "within mistakes/stage/#" in get_error_message("gateway", *member, *narrowed)
    assert "secret" not in get_error_message("init", "--nats", f"me:secret@127.0.0.1:{nodes[0].port}")


def test_the_secure_configuration_wants_tls_and_a_password(tmp_path, cli):
    cert, key = create_self_signed_certificate(tmp_path)
    files = {"CERT_FILE": cert, "KEY_FILE": key, "CA_FILE": cert}
    with start_nats_cluster(tmp_path, "nats-secure.conf", PASSWORD='"1 s3cret"', **files) as secured:
        init = ["init", "--nats", secured[0].url.replace("nats:", "tls:"), "--backlog-gb", 0.1]
        assert "STREAMER_NATS_CA_FILE" in get_error_message(*init)
        assert "refused the login" in get_error_message(*init, CA_FILE=cert, USERNAME="streamer", PASSWORD="wrong")
        login = {"CA_FILE": str(cert), "USERNAME": "streamer", "PASSWORD": "1 s3cret"}
        process = cli(
            "cluster", *init, env=os.environ | {f"STREAMER_NATS_{name}": setting for name, setting in login.items()}
        )
        assert "ready" in process.stdout and "s3cret" not in process.stdout + process.stderr


@pytest.mark.parametrize("node", ["n1", "n2", "n3"])
def test_nats_accepts_the_compose_files_settings(nodes, node):
    variables = yaml.safe_load((CONFIGS / "cluster" / "compose.yaml").read_text())["services"][node]["environment"]
    *_, server, _, config = nodes[0].build_command()
    process = subprocess.run([server, "-t", "-c", config], env=variables, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
