"""Three nats-server nodes, a broker, gateways, workers and monitors, all as processes on loopback."""

import asyncio
import contextlib
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import nats
from prometheus_client.parser import text_string_to_metric_families

from streamer.cluster.streams import ClusterLayout, create_cluster
from streamer.model.model import load_model
from streamer.shipped import CONFIGS
from support.brokers import Server, find_free_port, wait_until
from support.programs import require_program
from support.service_harness import ServiceProcess


class NatsNode(Server):
    """One nats-server process."""

    def __init__(self, directory, config):
        self.program = require_program("nats-server")
        super().__init__(directory)
        self.port = find_free_port()
        self.config, self.name, self.peers = config, self.directory.name, f"127.0.0.1:{find_free_port()}"
        self.url = f"nats://127.0.0.1:{self.port}"
        self.variables = {
            "NAME": self.name,
            "CLIENTS": f"127.0.0.1:{self.port}",
            "PEERS": self.peers,
            "STORE": directory,
        }

    def build_command(self):
        variables = [f"NATS_{name}={value}" for name, value in self.variables.items()]
        return ["env", *variables, self.program, "-c", CONFIGS / "cluster" / self.config]


@contextlib.contextmanager
def start_nats_cluster(directory, config="nats.conf", **variables):
    """Start a NATS cluster of three nodes and yield them. Each of `variables` is set as NATS_<name>."""
    nodes = [NatsNode(Path(directory) / f"n{number}", config) for number in (1, 2, 3)]
    with contextlib.ExitStack() as stack:
        for node in nodes:
            node.variables |= variables | {"ROUTES": f"[{', '.join(f'nats://{peer.peers}' for peer in nodes)}]"}
            stack.enter_context(node)
        yield nodes


class Member(ServiceProcess):
    """A gateway, worker or monitor process."""

    def __init__(self, directory, role, broker, options, model):
        super().__init__(directory, broker, *options, model=model)
        self.role, self.port = role, find_free_port()

    def build_command(self):
        arguments = [
            "--http",
            f"127.0.0.1:{self.port}",
            *(["--state-dir", self.state] if self.role != "worker" else []),
        ]
        return [sys.executable, "-m", "streamer", "cluster", self.role, *map(str, [*arguments, *self.options])]

    def start(self):
        """Members start concurrently, so each may take several times as long as a single service."""
        wait_until(self.spawn()._is_listening, 120, self.log.read_text)
        return self

    @property
    def is_running(self):
        return self.process is not None and self.process.poll() is None

    def get_owned_partitions(self):
        """Return the indices of the partitions that this worker owns, from its metrics."""
        families = text_string_to_metric_families(self.get("/metrics")[1])
        return [int(s.labels["partition"]) for f in families if f.name == "streamer_partition_owned" for s in f.samples]


class Cluster(contextlib.ExitStack):
    """Gateways, workers and monitors on the NATS `nodes` and the MQTT `broker`. They are killed on exit."""

    def __init__(self, directory, nodes, broker, *, prefix="streamer", model="uav", partitions=4):
        super().__init__()
        self.directory, self.nodes, self.broker = Path(directory), nodes, broker
        self.prefix, self.model, self.partitions = prefix, model, partitions
        self.servers = ",".join(node.url for node in nodes)
        self.options = ["--nats", self.servers, "--prefix", prefix]
        self.members = []
        self._numbers = count()

    def init(self, lease=12, backlog_gb=0.2):
        layout = ClusterLayout(self.prefix, load_model(self.model).name, self.partitions, lease, 3, backlog_gb)
        asyncio.run(create_cluster(self.servers, layout))
        return self

    def create_member(self, role, *options):
        directory = self.directory / f"{role}{next(self._numbers)}"
        return Member(directory, role, self.broker, [*self.options, *options], self.model)

    def add(self, *commands):
        """Start members concurrently and return them. Each command is a role, followed by any options."""
        members = [self.create_member(*command.split()) for command in commands]
        with ThreadPoolExecutor() as pool:
            list(pool.map(Member.start, map(self.push, members)))
        self.members += members
        return members

    def list_running(self, role):
        return [member for member in self.members if member.role == role and member.is_running]

    def wait_until_balanced(self, workers=None):
        """Wait until the partitions are evenly assigned to `workers` (default: all running workers)."""
        workers = workers or self.list_running("worker")

        def is_balanced():
            assignments = [worker.get_owned_partitions() for worker in workers]
            sizes = [len(assignment) for assignment in assignments]
            assigned = sorted(partition for assignment in assignments for partition in assignment)
            return assigned == list(range(self.partitions)) and max(sizes) - min(sizes) <= 1

        wait_until(
            is_balanced,
            60,
            lambda: f"an even partition assignment: {[worker.get_owned_partitions() for worker in workers]}",
        )

    def query_jetstream(self, query):
        """Return the result of `await query(jetstream)` on a new connection."""

        async def run():
            urls = [node.url for node in self.nodes if node.process.poll() is None]
            async with await nats.connect(urls, allow_reconnect=False) as client:
                return await query(client.jetstream(timeout=15))

        return asyncio.run(run())

    def get_stream_info(self, kind):
        return self.query_jetstream(lambda js: js.stream_info(f"{self.prefix}-{kind}"))

    def find_leader(self):
        """Return the node that leads the readings stream."""
        name = wait_until(lambda: self.get_stream_info("readings").cluster.leader)
        return next(node for node in self.nodes if node.name == name)
