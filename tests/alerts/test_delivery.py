"""Webhooks, MQTT and Apprise, against real receivers on loopback."""

import base64
import hmac
import os
import random
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from structlog.testing import capture_logs

from streamer.alerts.channels import base, notification
from streamer.alerts.channels.factory import create_channels
from streamer.alerts.channels.mqtt import MqttChannel
from streamer.alerts.history import alert_queue
from streamer.alerts.history.queries import HistoryReader, IncidentFilter
from streamer.alerts.history.writer import HistoryWriter
from streamer.alerts.settings import AlertSettings
from streamer.errors import InputError
from streamer.incidents.incident import SensorUpdate
from streamer.mqtt.broker_settings import resolve_broker
from streamer.mqtt.outbox import Outbox
from streamer.protocol.topics import Topics
from support.alert_receivers import WebhookReceiver, create_update
from support.brokers import Client, wait_until

KINDS = ("opened", "updated", "escalated", "closed")
ALERT_TYPES = ["incident.opened", "incident.escalated", "incident.closed"]


def create_lifecycles(count):
    return [create_update(number, kind) for number in range(count) for kind in KINDS]


def group_types_by_id(bodies):
    groups = defaultdict(list)
    for body in bodies:
        groups[body["id"]].append(body["type"])
    return groups


def wait_for_bodies(receiver, count):
    wait_until(lambda: len(receiver.get_accepted_bodies()) >= count)
    return receiver.get_accepted_bodies()


def test_a_webhook_gets_each_opening_escalation_and_closing_once_and_signed(start_manager, tmp_path):
    silence = SensorUpdate("silent", "s-1", "radar-1", 100.0, 160.0)
    with WebhookReceiver() as receiver:
        service = start_manager(webhook=[receiver.url])
        service.submit(*create_lifecycles(1), *create_lifecycles(1), silence, silence)
        wait_until(lambda: service.get_metric("alerts_total", channel="webhook-1", outcome="delivered") == 4)
    bodies = receiver.get_accepted_bodies()
    assert group_types_by_id(bodies) == {"i-0": ALERT_TYPES, "s-1": ["sensor.silent"]}
    assert create_update(0).incident.to_json().items() <= next(b for b in bodies if b["id"] == "i-0").items()
    secret_path = tmp_path / "webhook-secret"
    assert secret_path.stat().st_mode & 0o777 == 0o600
    key = base64.b64decode(secret_path.read_text().removeprefix("whsec_"))
    for headers, data, *_ in receiver.requests:
        content = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + data
        assert headers["webhook-signature"] == "v1," + base64.b64encode(hmac.digest(key, content, "sha256")).decode()
    assert len({request.headers["webhook-id"] for request in receiver.requests}) == 4


def test_receivers_that_refuse_fail_and_hang_delay_no_other_and_get_everything_later(
    start_manager, tmp_path, monkeypatch
):
    monkeypatch.setattr(base, "SEND_TIMEOUT_SECONDS", 600)
    refusing = WebhookReceiver()
    with (
        capture_logs() as logs,
        WebhookReceiver(lambda _: 500) as failing,
        WebhookReceiver(lambda _: None) as hanging,
        WebhookReceiver() as healthy,
    ):
        service = start_manager(webhook=[receiver.url for receiver in (refusing, failing, hanging, healthy)])
        service.submit(*create_lifecycles(6))
        wait_for_bodies(healthy, 18)
        channels = [f"webhook-{number}" for number in (1, 2, 3, 4)]
        wait_until(lambda: [service.get_metric("alerts_pending", channel=name) for name in channels] == [18, 18, 18, 0])
        wait_until(lambda: not any(service.get_metric("alert_channel_up", channel=name) for name in channels[:2]))
        assert not any(b"s3cret" in path.read_bytes() for path in tmp_path.glob("*sqlite-wal"))
        failing.get_status = lambda _: 200
        with refusing:
            for receiver in (refusing, failing):
                assert list(group_types_by_id(wait_for_bodies(receiver, 18)).values()) == [ALERT_TYPES] * 6
    assert {"Connection refused", "HTTP 500"} <= {entry.get("reason") for entry in logs}
    assert "s3cret" not in str(logs)


def test_a_request_that_times_out_is_repeated_with_the_same_key(start_manager, monkeypatch):
    monkeypatch.setattr(base, "SEND_TIMEOUT_SECONDS", 0.2)
    statuses = iter([None])
    with WebhookReceiver(lambda _: next(statuses, 200)) as receiver:
        start_manager(webhook=[receiver.url]).submit(create_update(0))
        wait_for_bodies(receiver, 1)
    assert receiver.requests[0].status is None
    assert len({(request.headers["webhook-id"], request.data) for request in receiver.requests}) == 1


def test_a_rejected_incident_blocks_no_other_and_expires(start_manager, monkeypatch):
    with WebhookReceiver(lambda body: 400 if body["id"] < "i-5" else 200) as receiver:
        service = start_manager(webhook=[receiver.url])
        service.submit(*create_lifecycles(7))
        assert group_types_by_id(wait_for_bodies(receiver, 6)) == dict.fromkeys(("i-5", "i-6"), ALERT_TYPES)
        assert {request.body["type"] for request in receiver.requests if request.status == 400} == {"incident.opened"}
        monkeypatch.setattr(alert_queue, "MAX_AGE_SECONDS", 0)
        wait_until(lambda: service.get_metric("alerts_total", channel="webhook-1", outcome="expired") == 15)


def test_a_redirect_is_not_followed_and_retry_after_is_obeyed(start_manager, tmp_path):
    with WebhookReceiver() as target, WebhookReceiver(lambda _: 307) as receiver:
        receiver.response_headers = {"Location": target.url, "Retry-After": "300"}
        service = start_manager(webhook=[receiver.url])
        service.submit(create_update(0))
        wait_until(lambda: service.get_metric("alerts_total", channel="webhook-1", outcome="failed"))
        service.__exit__()
        (due_time,) = sqlite3.connect(tmp_path / "incidents.sqlite").execute("SELECT due_time FROM alerts").fetchone()
        assert due_time > time.monotonic() + 200 and not target.requests
        # A restart retries at once, and finds the queue at another index of the option.
        receiver.get_status = lambda _: 200
        start_manager(webhook=[target.url, receiver.url])
        assert wait_for_bodies(receiver, 1)[0]["id"] == "i-0" and not target.requests


def test_a_stalled_or_failing_disk_blocks_no_caller_and_loses_nothing(start_manager, monkeypatch):
    is_released, is_full, store_updates = threading.Event(), [True], HistoryWriter.store_updates

    def store_slowly(writer, updates):
        is_released.wait()
        if is_full:
            raise sqlite3.OperationalError("database or disk is full")
        return store_updates(writer, updates)

    monkeypatch.setattr(HistoryWriter, "store_updates", store_slowly)
    with WebhookReceiver() as receiver:
        service = start_manager(webhook=[receiver.url])
        for update in create_lifecycles(1):
            service.loop.call_soon_threadsafe(service.manager.submit, [update])
        stored = service.start_coroutine(service.manager.wait_until_stored())
        wait_until(lambda: service.get_metric("history_backlog") == 4)
        is_released.set()
        wait_until(lambda: not service.get_metric("history_writable"))
        assert not stored.done()
        is_full.clear()
        stored.result(30)
        assert group_types_by_id(wait_for_bodies(receiver, 3)) == {"i-0": ALERT_TYPES}
        assert service.get_metric("history_writable")


def test_mqtt_retains_open_incidents_and_silent_sensors_only(start_manager, mosquitto):
    outbox = Outbox()
    service = start_manager(extra_channels=[MqttChannel(outbox, Topics(), "json")])
    service.submit(*create_lifecycles(1), create_update(1), *(create_update(1, "updated", r) for r in range(2, 9)))
    service.submit(SensorUpdate("silent", "s-1", "a/#", 1.0, 2.0))
    with Client(mosquitto, "streamer/#") as client:
        service.start_coroutine(outbox.run(resolve_broker(mosquitto.url), retry_initial_connect=True))
        *bodies, cleared = client.wait_for_messages("streamer/incident/i-0", 4)
        assert [body["type"] for body in bodies] == ALERT_TYPES and cleared == ""
        assert [body["revision"] for body in client.wait_for_messages("streamer/incident/i-1", 2)] == [1, 8]
        service.start_coroutine(service.manager.acknowledge("i-1", "gate", "")).result(30)
        client.wait_for_messages("streamer/incident/i-1", 3)
        client.publish("streamer/incident/i-1", b"", retain=True)
        service.loop.call_soon_threadsafe(service.manager.schedule_republish)
        client.wait_for_messages("streamer/incident/i-1", 5)
    with Client(mosquitto, "streamer/#") as client:
        client.wait_for_messages("streamer", 2)
        retained = dict(client.messages)
    assert retained.keys() == {"streamer/incident/i-1", "streamer/silence/a%2F%23"}
    assert retained["streamer/incident/i-1"]["acknowledgement"]["by"] == "gate"
    service.loop.call_soon_threadsafe(outbox.close)


def test_a_swarm_gives_people_a_summary_that_counts_every_incident(start_manager, monkeypatch):
    monkeypatch.setattr(notification, "MIN_INTERVAL_SECONDS", 0.3)
    statuses = iter([500])
    with WebhookReceiver(lambda _: next(statuses, 200)) as receiver:
        service = start_manager(notify=[receiver.apprise_url])
        service.submit(create_update(1000, tracks=("@everyone\nx",)))
        (first,) = wait_for_bodies(receiver, 1)
        assert first["title"] == "Incident opened: @\u200beveryone x near yard" and first["type"] == "warning"
        assert "Time to entry: 22 s" in first["message"] and "47.12346, -8.50000" in first["message"]
        service.submit(*map(create_update, range(500)), create_update(7, "escalated"))
        wait_until(lambda: service.get_metric("alerts_total", channel="notify-1", outcome="delivered") == 502)
    summaries, counts = receiver.get_accepted_bodies()[1:], Counter()
    for part in ", ".join(summary["title"] for summary in summaries).split(", "):
        count, _, label = part.partition(" ")
        counts[label] += int(count)
    assert len(summaries) <= 3 and counts == {"incidents opened": 500, "zone entry": 1}
    assert summaries[-1]["message"].splitlines()[1] == "Zone entry: uav-7, radar-7 entered yard"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"webhook": "example.org/s3cret"}, "webhook-1: the URL needs a scheme"),
        ({"webhook": "http://127.0.0.1/a http://127.0.0.1:99999/s3cret"}, "webhook-2: the URL needs"),
        ({"webhook": "http://127.0.0.1/", "webhook_secret": "s3cret"}, "webhook_secret: not the base64"),
        ({"notify": "unknown://s3cret"}, "notify-1: Apprise does not accept"),
        ({"cot": "file:///s3cret"}, "cot-1: the URL needs"),
        ({"cot": "tcp://user:s3cret@127.0.0.1:1"}, "no user name"),
        ({"cot": "tls://127.0.0.1:1"}, "PYTAK_TLS_CLIENT_CERT"),
    ],
)
def test_an_invalid_setting_is_named_without_its_secret(tmp_path, settings, expected):
    with pytest.raises(InputError, match=expected) as error:
        create_channels(AlertSettings(**settings), tmp_path)
    assert "s3cret" not in str(error.value)


_RECOMPUTING_SERVICE = """
import asyncio, os, pathlib, sys
from streamer.alerts.manager import AlertManager
from streamer.alerts.settings import AlertSettings
from support.alert_receivers import create_update

async def submit_updates(incident_count):
    async with AlertManager(AlertSettings(webhook=sys.argv[2]), pathlib.Path(sys.argv[1])) as alerts:
        for number in range(incident_count):
            alerts.submit(create_update(number, kind) for kind in ("opened", "updated", "escalated", "closed"))
            await asyncio.sleep(0)
        await asyncio.sleep(60)
    os._exit(0)

for line in sys.stdin:
    if not (pid := os.fork()):
        asyncio.run(submit_updates(int(line)))
    print(pid, flush=True)
    os.waitpid(pid, 0)
"""
"""For each line of input, forks a service that submits that many incidents from the start, and prints its pid."""


@pytest.mark.slow
def test_20_sigkills_during_200_incidents_lose_and_duplicate_nothing(tmp_path):
    generator, receiver = random.Random(1), WebhookReceiver()
    command = [sys.executable, "-c", _RECOMPUTING_SERVICE, tmp_path, receiver.url]
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": Path(__file__).parents[2]}

    def count_keys():
        return len({request.headers["webhook-id"] for request in list(receiver.requests)})

    with receiver, subprocess.Popen(command, **options) as parent:
        for run in range(1, 22):
            incident_count = min(10 * run, 200)
            print(incident_count, file=parent.stdin, flush=True)
            pid, deadline = int(parent.stdout.readline()), time.monotonic() + 30
            target_count = 600 if run == 21 else 3 * incident_count - generator.randrange(5, 30)
            # `wait_until` polls too slowly to kill the process in the middle of a delivery.
            while count_keys() < target_count and time.monotonic() < deadline:
                time.sleep(0.001)
            os.kill(pid, signal.SIGKILL)
    groups = group_types_by_id(receiver.get_accepted_bodies())
    assert count_keys() == 600 and len(groups) == 200
    assert all(types == sorted(types, key=ALERT_TYPES.index) for types in groups.values())
    history = HistoryReader(tmp_path)
    assert [history.list_incidents(IncidentFilter(state=state))["total"] for state in (None, "closed")] == [200, 200]
