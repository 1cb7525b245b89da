"""Fixtures of a running service and of a client that subscribes to it."""

import pytest

from support.brokers import Client
from support.service_harness import ServiceProcess


@pytest.fixture
def service(tmp_path, mosquitto):
    with ServiceProcess(tmp_path / "service", mosquitto) as process:
        yield process.wait_until_ready()


@pytest.fixture
def client(mosquitto):
    """Yield a client that subscribes to every output topic of the service."""
    kinds = ("belief", "belief-frame", "event", "rejected", "status")
    with Client(mosquitto, *(f"streamer/{kind}/#" for kind in kinds)) as listener:
        yield listener
