"""Trials of incidents and alerts through `streamer serve`, Mosquitto and a webhook receiver, on simulated flights."""

import cmath
import contextlib
import json
import random
import time
from collections import defaultdict
from dataclasses import replace

import msgpack

from streamer.protocol.payloads import to_message
from streamer.protocol.topics import Topics
from support.alert_receivers import WebhookReceiver
from support.brokers import Mosquitto, wait_until
from support.incident_trials import Airspace
from support.mqtt_wire import RawMqttClient, encode_publish_packets
from support.service_harness import ServiceProcess
from support.site_tracks import START_TIME

_GOLDEN_ANGLE = 2.399963
_QUIET_SECONDS = 60
_ALERT_TYPES = ["incident.opened", "incident.escalated", "incident.closed"]


def merge_flights(*flights, age_seconds=200):
    """Return the readings in the order of their times, shifted so that the first second was `age_seconds` ago."""
    offset = round(time.time()) - START_TIME - age_seconds
    readings = [replace(reading, t=reading.t + offset) for flight in flights for reading in flight]
    return sorted(readings, key=lambda reading: reading.t)


def _fly_radially(airspace, track, index, distances, start_seconds):
    """`distances` has the metres from the centre of `zone-0` by second. Each `index` has its own bearing."""
    direction = cmath.exp(1j * _GOLDEN_ANGLE * index)
    return airspace.fly(track, {start_seconds + t: metres * direction for t, metres in distances.items()})


def _encode_readings(readings):
    messages = (to_message(reading, Topics()) for reading in readings)
    return encode_publish_packets([(topic, msgpack.packb(body)) for topic, body in messages])


@contextlib.contextmanager
def _start_service(directory, airspace, webhook, *options):
    with Mosquitto(directory / "broker") as broker:
        options = "--site", airspace.write_site(directory / "site.geojson"), "--webhook", webhook.url, *options
        with (
            ServiceProcess(directory / "service", broker, *options) as service,
            contextlib.closing(RawMqttClient(broker.port)) as publisher,
        ):
            yield service.wait_until_ready(), publisher


def measure_alert_latencies(directory, track_count=1000, intrusion_count=100, seconds=45):
    """Return, for each intrusion, the seconds from sending its deciding reading to the webhook's receipt.

    `track_count` other tracks each send one reading a second, evenly spread.
    """
    airspace, intrusion = Airspace(), {0: 420, 14: 210}
    flights = [
        _fly_radially(airspace, f"gnss-{index}", index, {0: 1500 + index, seconds: 1900 + index}, index / track_count)
        for index in range(track_count)
    ]
    flights += [
        _fly_radially(
            airspace, f"gnss-intruder-{index}", index, intrusion, 5 + index * (seconds - 20) / intrusion_count
        )
        for index in range(intrusion_count)
    ]
    readings, send_times = merge_flights(*flights, age_seconds=0), {}
    packets = _encode_readings(readings)
    with WebhookReceiver() as webhook, _start_service(directory, airspace, webhook) as (_, publisher):
        offset = time.perf_counter() - readings[0].t
        for reading, packet in zip(readings, packets, strict=True):
            while (delay := reading.t + offset - time.perf_counter()) > 0:
                publisher.receive(delay)
            send_times[reading.track, reading.t] = time.perf_counter()
            publisher.send(packet)

        def list_latencies():
            return [
                request.arrival_time - send_times[request.body["tracks"][0], request.body["opened_t"]]
                for request in list(webhook.requests)
                if request.body["type"] == "incident.opened" and "intruder" in request.body["tracks"][0]
            ]

        wait_until(lambda: len(list_latencies()) == intrusion_count, description=lambda: len(list_latencies()))
        return list_latencies()


def run_incident_kill_trial(directory, incident_count=200, kill_count=20, seed=0):
    """Send SIGKILL during overlapping intrusions, and assert that each has one incident and all three alerts.

    The webhook fails a fifth of its requests. A SIGHUP before every second kill forces a checkpoint.
    """
    rng, airspace = random.Random(seed), Airspace()
    intrusion = {0: 500, 25: 150, 45: 550, 60 + _QUIET_SECONDS: 1900}
    tracks = [f"gnss-{index}" for index in range(incident_count)]
    flights = (_fly_radially(airspace, track, index, intrusion, 3 * index) for index, track in enumerate(tracks))
    packets = _encode_readings(merge_flights(*flights, age_seconds=3 * incident_count + 200))
    chunk_size, open_counts = -(-len(packets) // kill_count), []
    with (
        WebhookReceiver(lambda _: 503 if rng.random() < 0.2 else 200) as webhook,
        _start_service(directory, airspace, webhook, "--quiet-seconds", _QUIET_SECONDS) as (service, publisher),
    ):
        for number, start in enumerate(range(0, len(packets), chunk_size)):
            wait_until(lambda: publisher.receive(0.01) or not service.get_metric("queue_depth"), 120)
            open_counts.append(service.get_metric("incidents_open"))
            if number % 2:
                service.send_sighup()
                wait_until(lambda: service.get_metric("reloads_total"), 120)
            publisher.send(b"".join(packets[start : start + chunk_size]))
            time.sleep(rng.uniform(0, 0.4))
            service.kill()
            service.start().wait_until_ready()

        def list_closed_tracks():
            return {body["tracks"][0] for body in webhook.get_accepted_bodies() if body["type"] == "incident.closed"}

        wait_until(
            lambda: list_closed_tracks() == set(tracks) and not service.get_metric("alerts_pending"),
            180,
            lambda: f"the closing of {set(tracks) - list_closed_tracks()}",
        )
        stored = json.loads(service.get("/api/incidents?limit=1000")[1])["incidents"]
    accepted = [request for request in webhook.requests if request.status == 200]
    alerts_by_track = defaultdict(list)
    for body in {request.headers["webhook-id"]: request.body for request in accepted}.values():
        alerts_by_track[body["tracks"][0]].append((body["id"], body["type"]))
    assert sorted((incident["tracks"], incident["state"]) for incident in stored) == [
        ([track], "closed") for track in sorted(tracks)
    ]
    assert alerts_by_track == {
        incident["tracks"][0]: [(incident["id"], alert_type) for alert_type in _ALERT_TYPES] for incident in stored
    }
    return {
        "kills": len(open_counts),
        "incidents": len(stored),
        "most open at a kill": int(max(open_counts)),
        "distinct alerts delivered": len(_ALERT_TYPES) * len(stored),
        "repeats with the same key": len(accepted) - len(_ALERT_TYPES) * len(stored),
        "requests that the receiver failed": len(webhook.requests) - len(accepted),
    }
