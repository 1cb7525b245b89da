"""Incidents of a real service: readings through a broker, alerts at a webhook, and the history through the API."""

import json
import os
import shutil

import pytest

from streamer.protocol.payloads import to_message, to_record
from streamer.protocol.topics import Topics
from support.alert_receivers import WebhookReceiver
from support.brokers import Client, Mosquitto, wait_until
from support.incident_service_trials import merge_flights, run_incident_kill_trial
from support.incident_trials import Airspace
from support.service_harness import ServiceProcess, fetch_retained_beliefs

INTRUSION = {0: 700, 60: 100}


@pytest.fixture(scope="module")
def airspace():
    return Airspace()


@pytest.fixture
def webhook():
    with WebhookReceiver() as receiver:
        yield receiver


@pytest.fixture
def create_service(tmp_path, mosquitto, airspace, webhook):
    def create(*options):
        site_path, list_path = airspace.write_site(tmp_path / "site.geojson"), tmp_path / "authorized.csv"
        list_path.write_text("id,name\nrid-own,Roof survey\nrid-copied,\nrid-leader,\n")
        options = "--site", site_path, "--authorized", list_path, "--webhook", webhook.url, *options
        return ServiceProcess(tmp_path, mosquitto, "--feed", "remote-id=remoteid/#", *options)

    return create


def publish_readings(service, client, readings):
    """Publish `readings`, and wait until the service has applied them. The sensor `rid` sends Remote ID."""
    expected_count = service.count_messages("applied") + len(readings)
    for reading in readings:
        if reading.sensor == "rid":
            values = dict(zip(("Latitude", "Longitude", "Height"), reading.values.values(), strict=True))
            client.publish("remoteid/roof", {"BasicID": reading.track, "timestamp": reading.t, **values})
        else:
            client.publish(*to_message(reading, Topics()))
    wait_until(lambda: service.count_messages("applied") == expected_count, description=service.log.read_text)


def list_incidents(service):
    return json.loads(service.get("/api/incidents")[1])["incidents"]


def list_alerts(webhook):
    return [(body["type"].partition(".")[2], body["tracks"][0]) for body in webhook.get_accepted_bodies()]


def test_an_incident_survives_sigkill_and_a_deleted_state_directory(create_service, mosquitto, airspace, webhook):
    readings = merge_flights(airspace.fly("4711", INTRUSION, sensor=""), airspace.fly("rid-x", INTRUSION))
    with create_service("--quiet-seconds", 6) as service, Client(mosquitto, "streamer/incident/#") as client:
        publish_readings(service.wait_until_ready(), client, readings[:80])
        opening = client.wait_for_messages("streamer/incident/")[0]
        assert (opening["type"], opening["zone"], opening["state"]) == ("incident.opened", "zone-0", "open")
        assert service.get_metric("incidents_open") == service.get_metric("incidents_total", kind="opened") == 1

        secret = (secret_path := service.state / "webhook-secret").read_bytes()
        shutil.rmtree(service.state)
        publish_readings(service, client, readings[80:82])
        service.wait_for_log("history was deleted or replaced")
        assert wait_until(lambda: secret_path.exists() and secret_path.read_bytes()) == secret
        service.kill()
        service.start()
        publish_readings(service.wait_until_ready(), client, readings[82:])
        wait_until(lambda: client.messages[-1][1] in (None, b"", ""), description=lambda: client.messages[-1])
        (incident,) = list_incidents(service)
        assert (incident["id"], incident["state"], incident["severity"]) == (opening["id"], "closed", "critical")
        assert sorted(incident["tracks"]) == ["4711", "rid-x"]
        assert {topic for topic, _ in client.messages} == {f"streamer/incident/{opening['id']}"}
        wait_until(lambda: list_alerts(webhook)[-1][0] == "closed")
    assert [kind for kind, _ in dict.fromkeys(list_alerts(webhook))] == ["opened", "escalated", "closed"]


def test_sighup_reloads_the_list_and_republished_beliefs_keep_annotations(create_service, mosquitto, airspace, webhook):
    readings = merge_flights(airspace.fly("radar-1", INTRUSION), airspace.fly("rid-own", INTRUSION))
    with create_service() as service, Client(mosquitto) as client:
        publish_readings(service.wait_until_ready(), client, readings[:100])
        service.stop()
        client.publish("streamer/belief/radar-1", b"", retain=True)
        service.start()
        belief = wait_until(lambda: fetch_retained_beliefs(mosquitto).get("radar-1"))
        assert (belief["same_as"], belief["authorized"]) == (["rid-own"], {"id": "rid-own", "name": "Roof survey"})

        (service.directory / "authorized.csv").write_text("id,zone\nrid-own,nowhere\n")
        service.wait_until_ready().send_sighup()
        service.wait_for_log("reload failed")
        publish_readings(service, client, readings[100:104])
        assert (service.get_metric("incidents_open"), service.get_metric("authorizations")) == (0, 3)

        (service.directory / "authorized.csv").write_text("id\n")
        service.send_sighup()
        wait_until(lambda: service.get_metric("authorizations") == 0)
        publish_readings(service, client, readings[104:])
        wait_until(lambda: list_alerts(webhook))
        assert [sorted(incident["tracks"]) for incident in list_incidents(service)] == [["radar-1", "rid-own"]]


def test_the_service_and_a_replay_agree_on_intruders_and_misused_authorizations(
    create_service, mosquitto, airspace, webhook, cli, tmp_path
):
    """`rid-copied` is at two positions at once, and `radar-3` parts from `rid-leader`."""
    flights = [
        *(airspace.fly(track, {t: 700, 60: 100}) for t, track in ((0, "rid-own"), (0.1, "radar-1"))),
        *(airspace.fly(track, {t: 700j, 60: 100j}) for t, track in ((0.2, "rid-x"), (0.3, "radar-2"))),
        airspace.fly("rid-copied", {0: -2000, 60: -2000}),
        airspace.fly("rid-copied", {20.5: -2500, 50: -2500}),
        airspace.fly("rid-leader", {0: -1500j, 60: -1500j}),
        airspace.fly("radar-3", {0.1: -1500j, 30: -1500j, 60: -1800j}),
    ]
    readings = merge_flights(*flights)
    with create_service() as service, Client(mosquitto, "streamer/belief/#") as client:
        publish_readings(service.wait_until_ready(), client, readings)
        live_beliefs = client.wait_for_messages("streamer/belief/", len(readings))
        wait_until(lambda: len(list_alerts(webhook)) == 4)
        live_incidents = list_incidents(service)
    assert {(incident["cause"], *sorted(incident["tracks"])) for incident in live_incidents} == {
        ("rule", "radar-2", "rid-x"),
        ("duplicate_id", "rid-copied"),
        ("left_authorized", "radar-3"),
    }

    # The file lists one track after the other.
    records = [to_record(reading) for reading in sorted(readings, key=lambda reading: reading.track)]
    (tmp_path / "night.jsonl").write_text("\n".join(map(json.dumps, records)))
    options = "--site", "site.geojson", "--authorized", "authorized.csv", "--incidents", "incidents.json"
    process = cli("replay", "night.jsonl", *options, cwd=tmp_path, env=os.environ | {"STREAMER_WEBHOOK": webhook.url})
    assert "incidents: 3, of which 1 entered a zone" in process.stderr
    assert len(webhook.requests) == 4

    def summarize_incidents(incidents):
        keys = "opened_t", "entered_t", "cause", "zone", "severity"
        return {(*map(incident.get, keys), *sorted(incident["tracks"])) for incident in incidents}

    def get_annotations(beliefs):
        return {(belief["track"], belief["t"]): (belief.get("same_as"), belief.get("authorized")) for belief in beliefs}

    replayed_incidents = json.loads((tmp_path / "incidents.json").read_text())["incidents"]
    assert summarize_incidents(replayed_incidents) == summarize_incidents(live_incidents)
    assert get_annotations(map(json.loads, process.stdout.splitlines())) == get_annotations(live_beliefs)


def test_an_acl_without_the_incident_topics_blocks_no_belief(tmp_path, airspace):
    acl_path, rules = tmp_path / "acl", "topic readwrite #\nuser service\ntopic readwrite streamer/#\n"
    acl_path.write_text(f"{rules}topic deny streamer/incident/#\n")
    options = "--username", "service", "--site", airspace.write_site(tmp_path / "site.geojson")
    with (
        Mosquitto(tmp_path / "broker", f"acl_file {acl_path}") as broker,
        Client(broker, "streamer/belief/#", "streamer/incident/#") as client,
        ServiceProcess(tmp_path, broker, *options) as service,
    ):
        readings = merge_flights(airspace.fly("gnss-1", {0: 0, 4: 0}))
        publish_readings(service.wait_until_ready(), client, readings[:2])
        wait_until(lambda: service.get_metric("alerts_total", outcome="failed"))
        publish_readings(service, client, readings[2:])
        client.wait_for_messages("streamer/belief/", 4)
        acl_path.write_text(rules)
        broker.reload()
        assert client.wait_for_messages("streamer/incident/")[0]["type"] == "incident.opened"


@pytest.mark.slow
def test_no_incident_is_lost_or_repeated_by_sigkill(tmp_path):
    assert run_incident_kill_trial(tmp_path, incident_count=20, kill_count=3)["most open at a kill"] > 0
