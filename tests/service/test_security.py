import ssl
import subprocess

import pytest

from streamer import InputError, Reading, asyncio_helpers
from streamer.mqtt.broker_settings import BrokerSettings
from streamer.tools.event_publisher import publish_events
from support.brokers import Client, Mosquitto, find_free_port
from support.service_harness import (
    ServiceProcess,
    assert_retained_beliefs,
    parse_records,
    replay_records,
    simulate_records,
)

PASSWORD = "hunter2 é"
ACL = """
topic read streamer/#

user service
topic read streamer/sensor/#
topic read streamer/frame/#
topic read streamer/stage/#
topic write streamer/belief/#
topic write streamer/belief-frame/#
topic write streamer/event/#
topic write streamer/rejected
topic write streamer/status/#

user sensor
topic write streamer/sensor/#
topic write streamer/stage/#
"""


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """Create a CA, certificates for the broker and a client, a password file and an ACL."""
    directory = tmp_path_factory.mktemp("keys")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1"
    for name, extra in (("ca", "-addext keyUsage=keyCertSign"), ("broker", signed), ("client", signed)):
        command = f"{request} -subj /CN={name} -keyout {name}.key -out {name}.pem {extra}"
        subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    (directory / "passwords").write_text(f"service:{PASSWORD}\nsensor:{PASSWORD}\n")
    subprocess.run(["mosquitto_passwd", "-U", directory / "passwords"], check=True)
    (directory / "secret").write_text(PASSWORD + "\n")
    (directory / "acl").write_text(ACL)
    return directory


@pytest.fixture
def secured_broker(tmp_path, keys):
    """Yield Mosquitto with a read-only listener, and a second at `.secure` that requires a client certificate."""
    port = find_free_port()
    extra = (
        f"password_file {keys}/passwords\nacl_file {keys}/acl\nlistener {port} 127.0.0.1\nrequire_certificate true\n"
        f"cafile {keys}/ca.pem\ncertfile {keys}/broker.pem\nkeyfile {keys}/broker.key"
    )
    with Mosquitto(tmp_path / "broker", extra) as broker:
        broker.secure = f"mqtts://127.0.0.1:{port}"
        yield broker


@pytest.fixture
def files(keys):
    return {"ca_file": keys / "ca.pem", "cert_file": keys / "client.pem", "key_file": keys / "client.key"}


@pytest.mark.parametrize("protocol", ["3.1.1", "5"])
def test_tls_with_a_client_certificate_a_password_and_an_acl(
    tmp_path, secured_broker, keys, files, protocol, monkeypatch
):
    for name, path in files.items():
        monkeypatch.setenv(f"STREAMER_{name.upper()}", str(path))
    options = ["--username", "service", "--password-file", keys / "secret", "--protocol", protocol]
    records = simulate_records(2500, tracks=10)
    with ServiceProcess(tmp_path, secured_broker.secure, *options, "--log-level", "debug") as service:
        service.wait_until_ready()
        monkeypatch.setenv("STREAMER_USERNAME", "sensor")
        monkeypatch.setenv("STREAMER_PASSWORD", PASSWORD)
        asyncio_helpers.run(publish_events(parse_records(records), secured_broker.secure))
        assert_retained_beliefs(secured_broker, replay_records(records)[0])
        assert "hunter2" not in service.log.read_text() + service.get("/metrics")[1]


def test_a_wrong_password_is_named_and_not_shown(tmp_path, secured_broker):
    stderr = ServiceProcess(tmp_path, secured_broker.url.replace("//", "//service:hunter3@")).get_startup_error()
    assert "wrong user name or password" in stderr and "hunter3" not in stderr


def test_each_refusal_names_its_cause(secured_broker, files):
    def send(url=secured_broker.secure, **changes):
        login = {"username": "sensor", "password": PASSWORD, **files, **changes}
        asyncio_helpers.run(
            publish_events([Reading("a", 1, {})], BrokerSettings(broker=url, **login).resolve(), prefix="other")
        )

    with pytest.raises(InputError, match=r"certificate was not accepted.*STREAMER_CA_FILE"):
        send(ca_file=None)
    with pytest.raises(InputError, match=r"(?i)mismatch"):
        send(secured_broker.secure.replace("127.0.0.1", "localhost"))
    with pytest.raises(InputError, match="client certificate"):
        send(cert_file=None, key_file=None)
    with pytest.raises(InputError, match="may want TLS"):
        send(secured_broker.secure.replace("mqtts", "mqtt"), **dict.fromkeys(files))
    with pytest.raises(InputError, match="denies publishing to other/sensor/#"):
        send(protocol="5")
    assert BrokerSettings(broker="wss://localhost").resolve().tls.verify_mode == ssl.CERT_REQUIRED


def test_websockets(tmp_path, amqtt):
    with ServiceProcess(tmp_path, amqtt.websocket_url) as service, Client(amqtt, "streamer/belief/a") as client:
        service.wait_until_ready()
        asyncio_helpers.run(publish_events([Reading("a", t, {"range": 5}) for t in range(50)], amqtt.websocket_url))
        assert [message["t"] for message in client.wait_for_messages("", 50)] == list(range(50))
