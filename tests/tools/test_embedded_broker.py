import socket
from types import SimpleNamespace
from urllib.parse import urlsplit

from streamer.tools.embedded_broker import run_embedded_broker
from support.brokers import Client
from support.mqtt_wire import encode_publish_packets

CONNECT, DISCONNECT = b"\x10\x0d\x00\x04MQTT\x04\x02\x00\x3c\x00\x01p", b"\xe0\x00"


def test_a_burst_arrives_whole_though_its_sender_leaves_at_once():
    with run_embedded_broker() as url:
        port = urlsplit(url).port
        with (
            Client(SimpleNamespace(port=port), "burst") as listener,
            socket.create_connection(("127.0.0.1", port)) as sender,
        ):
            sender.sendall(CONNECT)
            sender.recv(4)
            sender.sendall(b"".join(encode_publish_packets([("burst", b"%d" % k) for k in range(200)])))
            with sender.makefile("rb") as acknowledgements:
                acknowledgements.read(4 * 200)
            sender.sendall(DISCONNECT)
            assert listener.wait_for_messages("burst", 200) == [str(k) for k in range(200)]
