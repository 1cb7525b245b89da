"""MQTT broker processes on free loopback ports, and a test client.

The fixtures `mosquitto`, `amqtt` and `any_broker` yield a started broker that has a `url`.
"""

import contextlib
import getpass
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from itertools import count
from pathlib import Path

import msgpack
import orjson
import paho.mqtt.client as paho
import pytest

from streamer.shipped import CONFIGS
from support.programs import require_program

_PORTS = count(10_000 + os.getpid() % 41 * 500)

_AMQTT = """
import asyncio, json, sys
from streamer.tools.embedded_broker import create_amqtt_broker

async def main():
    await create_amqtt_broker({
        "listeners": {
            "web": {"type": "ws", "bind": "127.0.0.1:" + sys.argv[2]},
            "default": {"type": "tcp", "bind": "127.0.0.1:" + sys.argv[1]},
        },
        "plugins": {
            "amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": sys.argv[3] == "True"},
            **json.loads(sys.argv[4]),
        },
    }).start()
    await asyncio.Event().wait()

asyncio.run(main())
"""


def find_free_port():
    """Return a free port below the ephemeral range, so no outgoing connection takes it while its server is down."""
    while True:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port := next(_PORTS))):
            return port


def wait_until(condition, timeout=30, description=None):
    """Poll `condition` until it returns a truthy value, and return that value.

    Fail after `timeout` seconds. `description`, a string or a function that returns one, goes in the error message.
    """
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, (
            f"waited {timeout} s for {description() if callable(description) else description or condition}"
        )
        time.sleep(0.02)
    return result


class Server:
    """A server process that a test can stop, kill, suspend and restart on the same port."""

    def __init__(self, directory):
        self.directory = Path(directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        self.log = self.directory / "broker.log"
        self.port = find_free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.process = None

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.build_command(), cwd=self.directory, stdout=log, stderr=log)
        wait_until(self._is_listening, description=self.log.read_text)
        return self

    def _is_listening(self):
        assert self.process.poll() is None, self.log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self, signal_number=signal.SIGTERM):
        if self.process:
            self.process.send_signal(signal_number)
            self.process.wait(60)

    def kill(self):
        self.stop(signal.SIGKILL)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()  # `__exit__` does not run after a startup timeout.
            raise

    def __exit__(self, *_):
        self.kill()


class Mosquitto(Server):
    """Mosquitto with the shipped configuration, or its own defaults if `stock`. `extra` lines are appended."""

    def __init__(self, directory, extra="", stock=False):
        self._program = require_program("mosquitto")
        super().__init__(directory)
        shipped = (CONFIGS / "mosquitto.conf").read_text()
        settings = "listener 1883 127.0.0.1\nallow_anonymous true\n" if stock else shipped
        settings = settings.replace("listener 1883", f"listener {self.port}")
        (self.directory / "mosquitto.conf").write_text(f"user {getpass.getuser()}\n{settings}\n{extra}\n")

    def build_command(self):
        return [self._program, "-c", "mosquitto.conf"]

    def reload(self):
        """Make the broker read its configuration and ACL again, and wait until it has begun to."""
        reload_count = self.log.read_text().count("Reloading config")
        self.process.send_signal(signal.SIGHUP)
        wait_until(lambda: self.log.read_text().count("Reloading config") > reload_count)

    def delete_database(self):
        """Delete the sessions and retained messages of a stopped broker."""
        (self.directory / "mosquitto.db").unlink(missing_ok=True)


class Amqtt(Server):
    """An amqtt broker. It also has a WebSocket listener, which Debian's Mosquitto build lacks."""

    anonymous = True
    """If true, the broker stores no sessions. If false, it requires a user name and accepts any."""
    acl = None
    """The settings of amqtt's ACL plugin: each user's filters in `publish_acl` and, for subscribing, in `acl`."""

    def build_command(self):
        self.websocket_url = f"ws://127.0.0.1:{(port := find_free_port())}"
        plugins = {"amqtt.plugins.topic_checking.TopicAccessControlListPlugin": self.acl} if self.acl else {}
        return [sys.executable, "-c", _AMQTT, str(self.port), str(port), str(self.anonymous), orjson.dumps(plugins)]


def decode_payload(payload):
    """Decode a JSON, MessagePack or text payload, independently of streamer's decoder."""
    if payload[:1] == b"{":
        return orjson.loads(payload)
    return msgpack.unpackb(payload) if payload >= b"\x80" else payload.decode()


class Client:
    """A paho client on its own thread. `messages` lists the (topic, value) of every message received on `filters`."""

    def __init__(self, broker, *filters, session=None, username=None):
        self.messages = []
        subscribed = threading.Event()
        self.paho = client = paho.Client(paho.CallbackAPIVersion.VERSION2, session or "", clean_session=not session)
        client.username_pw_set(username)
        client.reconnect_delay_set(0.05, 0.2)
        client.on_connect = lambda *_: client.subscribe([(f, 1) for f in filters]) if filters else subscribed.set()
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = lambda _client, _data, message: self.messages.append(
            (message.topic, decode_payload(message.payload))
        )
        client.connect("127.0.0.1", broker.port)
        client.loop_start()
        assert subscribed.wait(30)

    def publish(self, topic, payload, retain=False):
        """Publish at QoS 1: bytes and str unchanged, any other `payload` as JSON."""
        payload = payload if isinstance(payload, bytes | str) else orjson.dumps(payload)
        self.paho.publish(topic, payload, 1, retain).wait_for_publish(30)

    def get_messages(self, prefix):
        """Return the values received so far on topics that start with `prefix`."""
        return [value for topic, value in list(self.messages) if topic.startswith(prefix)]

    def wait_for_messages(self, prefix, count=1, timeout=30):
        """Wait for at least `count` messages on topics that start with `prefix`, and return their values."""
        wait_until(
            lambda: len(self.get_messages(prefix)) >= count,
            timeout,
            lambda: f"{count} on {prefix}: {self.messages[-5:]}",
        )
        return self.get_messages(prefix)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.paho.disconnect()
        self.paho.loop_stop()


@pytest.fixture
def mosquitto(tmp_path):
    with Mosquitto(tmp_path / "mosquitto") as broker:
        yield broker


@pytest.fixture
def amqtt(tmp_path):
    with Amqtt(tmp_path / "amqtt") as broker:
        yield broker


@pytest.fixture(params=["mosquitto", "amqtt"])
def any_broker(request):
    return request.getfixturevalue(request.param)
