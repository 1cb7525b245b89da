"""Cursor-on-Target, parsed by takproto into TAK's protobuf schema, and by libxml2."""

import socket
import ssl

import pytest
from lxml import etree
from takproto.functions import xml2message

from streamer import Engine, Reading, load_model
from streamer.alerts.channels.cot_events import encode_track
from streamer.incidents.incident import SensorUpdate
from support.alert_receivers import CotReceiver, create_update
from support.brokers import wait_until
from support.programs import create_self_signed_certificate

HOSTILE_NAME = '</event>&"\x00\n\ufffe é'


def wait_for_events(receiver, count):
    wait_until(lambda: len(receiver.events) >= count)
    return [xml2message(event).cotEvent for event in receiver.events]


def test_an_incident_is_one_emergency_that_is_cancelled_across_reconnections(start_manager):
    receiver = CotReceiver()
    service = start_manager(cot=[receiver.url])
    service.submit(create_update(1, tracks=(HOSTILE_NAME,)))
    wait_until(lambda: service.get_metric("alert_channel_up", channel="cot-1") == 0)
    with receiver:
        wait_for_events(receiver, 1)
        receiver.disconnect_clients()
        service.submit()
        service.submit(create_update(1, "escalated"), create_update(1, "closed"))
        events = wait_for_events(receiver, 3)
    assert [event.type for event in events] == ["b-a-o-c", "b-a-g", "b-a-o-can"]
    for event in events:
        assert (event.uid, event.lat, event.lon, event.hae) == ("streamer.incident.i-1", 47.1234567, -8.5, 9999999)
        assert event.staleTime - event.startTime == pytest.approx(180_000, abs=5000)
    opening, _, closing = (etree.fromstring(event).find("detail/emergency") for event in receiver.events)
    assert opening.text == 'Incident opened: </event>&"    é near yard' and closing.get("cancel") == "true"


def test_tracks_with_a_position_are_sent_over_udp(start_manager):
    values = [{"lat": 47.0 + t * 1e-4, "lon": 8.5, "height": 40.0} for t in range(10)]
    readings = [Reading("uav 7", float(t), value) for t, value in enumerate(values)]
    step = Engine(load_model("uav")).step([Reading("no position", 0.0, {"speed": 3.0}), *readings])
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(30)
        service = start_manager(cot=[f"udp://127.0.0.1:{receiver.getsockname()[1]}"])
        service.loop.call_soon_threadsafe(service.manager.record_step, step)
        event = xml2message(receiver.recv(2**16)).cotEvent
        assert wait_until(lambda: service.get_metric("cot_tracks_total")) == 1
        for kind, expected_types in (("opened", ["b-a-o-c", "a-s-A"]), ("closed", ["b-a-o-can", "a-u-A"])):
            service.submit(create_update(1, kind, tracks=("uav 7",)))
            events = [receiver.recv(2**16)]
            service.loop.call_soon_threadsafe(service.manager.record_step, step)
            assert [xml2message(data).cotEvent.type for data in (*events, receiver.recv(2**16))] == expected_types
    assert (event.uid, event.type, event.detail.contact.callsign) == ("streamer.track.uav%207", "a-u-A", "uav 7")
    assert event.lat == pytest.approx(47.0009, abs=2e-5) and event.detail.track.speed == pytest.approx(11.1, abs=1)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"authorized": "survey drone"}, "a-f-A"),
        ({"crewed": True}, "a-n-A-C"),
    ],
)
def test_a_track_has_the_type_of_its_annotations(keys, expected):
    belief = {"track": HOSTILE_NAME, "position": {"lat": 1e-7, "lon": 2.0}, "beliefs": {}, **keys}
    event = xml2message(encode_track(belief, has_open_incident=False)).cotEvent
    assert (event.type, event.lat) == (expected, 1e-7)


def test_a_silent_sensor_is_a_chat_message_over_mutual_tls(start_manager, tmp_path, monkeypatch):
    certificate, key = create_self_signed_certificate(tmp_path)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    context.load_cert_chain(certificate, key)
    context.verify_mode = ssl.CERT_REQUIRED
    for name, path in {"CERT": certificate, "KEY": key, "CAFILE": certificate}.items():
        monkeypatch.setenv(f"PYTAK_TLS_CLIENT_{name}", str(path))
    with CotReceiver(context) as receiver:
        start_manager(cot=[receiver.url]).submit(SensorUpdate("silent", "s-1", "radar-1", 100.0, 160.0))
        (event,) = wait_for_events(receiver, 1)
    assert event.type == "b-t-f" and "Sensor radar-1 is silent" in etree.fromstring(receiver.events[0]).findtext(
        ".//remarks"
    )
