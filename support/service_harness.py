"""`streamer serve` as a subprocess, and reference results from the engine alone on the same records."""

import re
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from itertools import islice
from pathlib import Path

import msgpack
import pytest
from prometheus_client.parser import text_string_to_metric_families

import streamer
from simulators import traffic
from streamer.protocol.payloads import from_record, to_message
from streamer.protocol.topics import Topics
from streamer.shipped import CONFIGS
from support.brokers import Server, wait_until
from support.mqtt_wire import RawMqttClient

_NO_PROXY_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class ServiceProcess(Server):
    """A `streamer serve` process. `with` waits for its HTTP server; `wait_until_ready` waits for its subscription."""

    def __init__(self, directory, broker, *options, model="uav"):
        super().__init__(directory)
        self.state = self.directory / "state"
        self.options = ["--model", model, "--broker", getattr(broker, "url", broker), *options]

    def build_command(self):
        arguments = ["--http", f"127.0.0.1:{self.port}", "--state-dir", self.state]
        return [sys.executable, "-m", "streamer", "serve", *map(str, [*arguments, *self.options])]

    def __exit__(self, kind, *_):
        self.kill()
        log = self.log.read_text()
        if kind:
            print(log[-3000:], file=sys.stderr)
        assert "Traceback" not in log, log[log.index("Traceback") :][:3000]

    def get(self, path):
        """Send a GET request for `path`, and return (status, body)."""
        try:
            with _NO_PROXY_OPENER.open(f"http://127.0.0.1:{self.port}{path}", timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def wait_until_ready(self, expected=True):
        wait_until(lambda: (self.get("/readyz")[0] == 200) == expected, 60, self.log.read_text)
        return self

    def get_metric(self, name, **labels):
        """Return the sum of the samples of `streamer_<name>` that have `labels`."""
        samples = (s for family in text_string_to_metric_families(self.get("/metrics")[1]) for s in family.samples)
        return sum(s.value for s in samples if s.name == f"streamer_{name}" and labels.items() <= s.labels.items())

    def count_messages(self, outcome):
        return self.get_metric("messages_total", outcome=outcome)

    def spawn(self):
        """Start the process with the default SIGINT action, as a terminal does, without waiting for its HTTP server."""
        with self.log.open("ab") as log:
            command = ["env", "--default-signal=INT", *self.build_command()]
            self.process = subprocess.Popen(command, cwd=self.directory, stdout=log, stderr=log)
        return self

    def handles_signal(self, signal_number):
        return bool(int(self._read_process_status("SigCgt"), 16) >> signal_number - 1 & 1)

    def _read_process_status(self, name):
        return re.search(rf"{name}:\s*(\w+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]

    def get_peak_memory_bytes(self):
        """Return the peak resident set size of the process, which Linux reports as VmHWM."""
        return 1024 * int(self._read_process_status("VmHWM"))

    def wait_for_log(self, text):
        wait_until(lambda: text in self.log.read_text(), description=self.log.read_text)

    def send_sighup(self):
        self.process.send_signal(signal.SIGHUP)

    def get_startup_error(self):
        """Run the command, assert that it fails without a traceback, and return its stderr."""
        process = subprocess.run(self.build_command(), cwd=self.directory, capture_output=True, text=True, timeout=60)
        assert process.returncode and "Traceback" not in process.stderr, process.stderr
        return process.stderr


def write_uav_variant(path, extra):
    """Write the `uav` model to `path`, with the top-level keys in `extra` replaced, and return `path`."""
    text = (CONFIGS / "models" / "uav.yaml").read_text()
    for key, value in extra.items():
        text = re.sub(rf"(?m)^{key}:.*\n", "", text) + f"\n{key}: {value}\n"
    path.write_text(text)
    return path


def simulate_records(count, tracks, seed=0):
    """Return `count` simulated records, which include late readings, duplicates and stage changes."""
    return list(islice(traffic.records(tracks=tracks, seconds=float("inf"), seed=seed), count))


def parse_records(records):
    return [from_record(record, 2e9) for record in records]


def encode_records(records):
    """Return the (topic, MessagePack payload) of each record."""
    topics = Topics()
    return [
        (topic, msgpack.packb(body)) for topic, body in (to_message(event, topics) for event in parse_records(records))
    ]


def replay_records(records, model="uav"):
    """Return the beliefs and the events that the engine computes from `records`, without a service."""
    step = streamer.Engine(streamer.load_model(model)).step(parse_records(records))
    return list(step), list(step.notices)


def remove_ids(messages):
    """Return `messages` without `id`, which depends on the wall-clock time at which a track appeared."""
    return [{key: value for key, value in message.items() if key != "id"} for message in messages]


def select_latest_beliefs(beliefs):
    return {belief["track"]: belief for belief in beliefs}


def fetch_retained_beliefs(broker):
    """Return the retained belief of each track, as a new subscriber receives it, without its `id`."""
    wire, beliefs = RawMqttClient(broker.port, "streamer/belief/#"), []
    while messages := wire.receive(0.2) or wire.receive(0.1):
        beliefs += [msgpack.unpackb(payload) for _, payload in messages if payload]
    wire.close()
    return select_latest_beliefs(remove_ids(beliefs))


def approximate_floats(value):
    """Wrap each float of a nested `value` in `pytest.approx`, since rounding errors vary with the batch size."""
    if isinstance(value, dict):
        return {key: approximate_floats(child) for key, child in value.items()}
    if isinstance(value, list):
        return [approximate_floats(child) for child in value]
    return pytest.approx(value, abs=1e-9, rel=0) if isinstance(value, float) else value


def assert_retained_beliefs(broker, beliefs, timeout=60):
    """Wait until the broker's retained beliefs are exactly the last of `beliefs` for each track."""
    expected, actual = select_latest_beliefs(remove_ids(beliefs)), {}

    def list_mismatches():
        return [
            (t, actual.get(t, {}).get("seq"), b["seq"])
            for t, b in expected.items()
            if actual.get(t) != approximate_floats(b)
        ]

    def has_converged():
        actual.clear()
        actual.update(fetch_retained_beliefs(broker))
        return len(actual) == len(expected) and not list_mismatches()

    wait_until(
        has_converged, timeout, lambda: f"the last beliefs; (track, actual seq, expected seq): {list_mismatches()[:5]}"
    )
