"""Incidents, alerts, the API and the page of one cluster, through failures. The incidents must equal a replay's."""

import json
import signal
import urllib.error
import urllib.request
from collections import Counter
from dataclasses import replace

import pytest
from lxml import etree
from playwright.sync_api import expect
from standardwebhooks import Webhook

from streamer.cluster.routing import compute_partition
from streamer.protocol.payloads import to_message
from streamer.protocol.topics import Topics
from support.alert_receivers import CotReceiver, WebhookReceiver
from support.brokers import Client, Mosquitto, wait_until
from support.browser import launch_chromium
from support.cluster_harness import Cluster
from support.incident_trials import Airspace
from support.live_page import get_page_url, locate_track_links
from support.service_harness import approximate_floats
from support.site_tracks import START_TIME

PREFIX, PARTITION_COUNT, TOKEN = "watch", 3, "s3cret-token"
AIRSPACE = Airspace()
INTRUDER_COUNT = 6
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def find_echo_name(track):
    """Return a radar track's name that is in another partition than `track`."""
    names = (f"radar-{track}-{number}" for number in range(100))
    return next(n for n in names if compute_partition(n, PARTITION_COUNT) != compute_partition(track, PARTITION_COUNT))


def fly_with_echo(track, waypoints):
    return AIRSPACE.fly(track, waypoints) + AIRSPACE.fly(find_echo_name(track), waypoints, interval=2.0)


def sort_readings(readings):
    """Return `readings` in the order of their times, which are moved into the past."""
    return sorted((replace(item, t=item.t - START_TIME + 1.7e9) for item in readings), key=lambda item: item.t)


def publish_readings(client, readings):
    for reading in readings:
        client.publish(*to_message(reading, Topics(PREFIX)))


def send_request(monitor, path, body=None, token=TOKEN):
    """Return the status and the parsed body. With `body`, the method is POST."""
    data, headers = body and json.dumps(body).encode(), {"Authorization": f"Bearer {token}"}
    try:
        response = OPENER.open(
            urllib.request.Request(f"http://127.0.0.1:{monitor.port}{path}", data, headers), None, 60
        )
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, json.load(response)


def list_incidents(monitor):
    return send_request(monitor, "/api/incidents")[1].get("incidents", [])


def find_active_monitor(cluster):
    def find_ready_monitor():
        return next((item for item in cluster.list_running("monitor") if item.get("/readyz")[0] == 200), None)

    return wait_until(find_ready_monitor, 60)


@pytest.fixture(scope="module")
def webhook():
    with WebhookReceiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def tak():
    with CotReceiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def cluster(nodes, webhook, tak, tmp_path_factory):
    directory = tmp_path_factory.mktemp("incidents")
    site_path, list_path = AIRSPACE.write_site(directory / "site.geojson"), directory / "authorized.csv"
    list_path.write_text("id,name\nrid-own,Roof survey\n")
    monitor = f"monitor --site {site_path} --authorized {list_path} --webhook {webhook.url} --cot {tak.url}"
    monitor += f" --sensor-timeout beacon=2 --http-token {TOKEN}"
    with (
        Mosquitto(directory / "broker") as broker,
        Cluster(directory, nodes, broker, prefix=PREFIX, partitions=PARTITION_COUNT) as cluster,
    ):
        cluster.init(lease=5).add("gateway", *[f"worker --site {site_path}", monitor] * 2)
        wait_until(lambda: all(member.get_metric("row_log") for member in cluster.members), 60)
        cluster.members[0].wait_until_ready()
        cluster.wait_until_balanced()
        yield cluster


def test_beliefs_the_api_and_tak_have_annotations_from_other_partitions(cluster, tak):
    monitor, own_echo, aircraft_echo = find_active_monitor(cluster), *map(find_echo_name, ("rid-own", "adsb-1"))
    aircraft = fly_with_echo("adsb-1", {0: 2000j, 30: 600 + 2000j})
    aircraft = [
        replace(item, values=item.values | {"crewed": 1}) if item.sensor == "adsb" else item for item in aircraft
    ]
    readings = sort_readings(fly_with_echo("rid-own", {0: 5250j, 30: 5000j}) + aircraft)
    with Client(cluster.broker, f"{PREFIX}/belief/#") as client:
        publish_readings(client, readings[:-6])
        wait_until(lambda: "same_as" in send_request(monitor, f"/api/tracks/{own_echo}")[1])
        wait_until(lambda: monitor.count_messages("applied") == len(readings) - 6)
        publish_readings(client, readings[-6:])
        beliefs = client.wait_for_messages(f"{PREFIX}/belief/", len(readings))
    latest = {belief["track"]: belief for belief in beliefs}
    for track, other, key in (("rid-own", own_echo, "authorized"), ("adsb-1", aircraft_echo, "crewed")):
        assert (latest[track]["same_as"], latest[other]["same_as"]) == ([other], [track])
        assert latest[track][key] == latest[other][key] in ({"id": "rid-own", "name": "Roof survey"}, True)
    assert all(belief["crewed"] for belief in beliefs if belief["track"] == "adsb-1")
    assert {result["state"] for result in latest[aircraft_echo]["beliefs"].values()} == {None}
    assert not list_incidents(monitor)

    def get_cot_types():
        events = map(etree.fromstring, list(tak.events))
        return {
            event.find("detail/contact").get("callsign"): event.get("type")
            for event in events
            if event.get("type")[0] == "a"
        }

    expected = {"rid-own": "a-f-A", own_echo: "a-f-A", "adsb-1": "a-n-A-C", aircraft_echo: "a-n-A-C"}
    wait_until(lambda: get_cot_types() == expected, description=get_cot_types)


def test_the_api_joins_the_partitions_and_needs_the_token(cluster):
    monitor, names = find_active_monitor(cluster), [f"t{number}" for number in range(12)]
    with Client(cluster.broker) as client:
        values = {"lat": [48 + number / 4 for number in range(12)], "lon": [8] * 12}
        client.publish(f"{PREFIX}/frame/mast", {"t": 1, "track": names, "values": values})
        client.publish(f"{PREFIX}/sensor/t0", b"[broken")
        client.publish(f"{PREFIX}/sensor/t0", {"values": {"range": "x"}})

    def get_body(path, body=None):
        status, parsed = send_request(monitor, path, body)
        assert status == 200, parsed
        return parsed

    wait_until(
        lambda: (body := get_body("/api/overview"))["status"]["refused"] == 2 and "t11" in body["tracks"]["track"]
    )
    tracks = wait_until(lambda: set(names) <= set((body := get_body("/api/overview")["tracks"])["track"]) and body)
    assert [tracks["position"]["lat"][tracks["track"].index(name)] for name in names] == pytest.approx(values["lat"])
    total = get_body("/api/tracks")["total"]
    pages = [get_body(f"/api/tracks?offset={offset}&limit=5")["tracks"] for offset in range(0, total, 5)]
    assert sorted(belief["track"] for page in pages for belief in page) == sorted(tracks["track"])
    trails = get_body("/api/trails")
    assert trails["position"]["lat"][trails["track"].index("t3")][-1] == pytest.approx(48.75)
    for name, lat in zip(names, values["lat"], strict=True):
        assert {item["field"]: item["value"] for item in get_body(f"/api/track?name={name}")["readings"]}["lat"] == lat
    assert "threat" in get_body("/api/explain", {"track": "t5"})
    assert get_body("/api/infer", {"evidence": {"range": 100}, "nodes": ["threat"]}).keys() == {"threat"}
    assert [zone["name"] for zone in get_body("/api/zones")["zones"]] == ["zone-0", "zone-1"]
    wait_until(lambda: {item["name"]: item["count"] for item in get_body("/api/sensors")["sensors"]}.get("mast") == 12)

    (standby,) = set(cluster.list_running("monitor")) - {monitor}
    assert "standby" in send_request(standby, "/api/incidents")[1]["error"]
    assert send_request(monitor, "/api/tracks/absent")[0] == 404
    assert send_request(monitor, "/api/infer", {"track": "t5", "stage": "absent"})[0] == 400
    for path in ("/api/tracks/t5", "/api/overview", "/api/incidents", "/api/sensors"):
        assert send_request(monitor, path, token="wrong")[0] == 401
    with OPENER.open(
        urllib.request.Request(
            f"http://127.0.0.1:{monitor.port}/api/events", None, {"Authorization": f"Bearer {TOKEN}"}
        )
    ) as stream:
        event = next(line for line in stream if line.startswith(b'data: {"'))
    assert set(names) <= set(json.loads(event[5:])["tracks"]["track"])


def test_incidents_alerts_and_acknowledgements_survive_the_failure_of_each_process(cluster, webhook, cli, tmp_path):
    readings = []
    for number in range(INTRUDER_COUNT):
        direction, start = 1j ** (4 * number / INTRUDER_COUNT), 100 + 20 * number
        waypoints = {start: 700, start + 50: 120, start + 90: 900, start + 150: 2000}
        readings += fly_with_echo(f"rid-{number}", {second: metres * direction for second, metres in waypoints.items()})
    readings = sort_readings(readings)
    records = ({"track": item.track, "t": item.t, "sensor": item.sensor, "values": item.values} for item in readings)
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, records)))
    options = "--site", cluster.directory / "site.geojson", "--authorized", cluster.directory / "authorized.csv"
    cli("replay", tmp_path / "in.jsonl", "--model", "uav", *options, "--incidents", tmp_path / "out.json")
    expected = {item["tracks"][0]: item for item in json.loads((tmp_path / "out.json").read_text())["incidents"]}
    assert [len(incident["tracks"]) for incident in expected.values()] == [2] * INTRUDER_COUNT

    first_monitor, (gateway,) = find_active_monitor(cluster), cluster.list_running("gateway")
    secret = (first_monitor.state / "monitor" / "webhook-secret").read_text().strip()
    with Client(cluster.broker, f"{PREFIX}/incident/#") as client:

        def publish_interval(start, stop):
            publish_readings(client, [reading for reading in readings if start <= reading.t - 1.7e9 < stop])

        # The first alerts are undelivered when their monitor is killed, and its successor has another directory.
        webhook.get_status = lambda body: 503
        publish_interval(0, 150)
        incident_id = wait_until(lambda: list_incidents(first_monitor))[-1]["id"]
        assert send_request(first_monitor, f"/api/incidents/{incident_id}/acknowledge", {"by": "gate 2"})[0] == 200
        publish_interval(150, 170)
        first_monitor.kill()
        webhook.get_status = lambda body: 200
        cluster.list_running("worker")[0].kill()
        publish_interval(170, 200)
        gateway.kill()
        publish_interval(200, 230)
        first_monitor.spawn()
        gateway.start()

        # The second monitor resumes after the first has taken over again, with its outdated directory.
        wait_until(lambda: first_monitor.log.read_text().count('"starting"') == 2, 60)
        second_monitor = find_active_monitor(cluster)
        second_monitor.process.send_signal(signal.SIGSTOP)
        (monitor,) = set(cluster.list_running("monitor")) - {second_monitor}
        try:
            publish_interval(230, 260)
            monitor.wait_until_ready()
        finally:
            second_monitor.process.send_signal(signal.SIGCONT)
        second_monitor.wait_for_log("it is a standby now")
        publish_interval(260, 400)
        wait_until(lambda: [item["state"] for item in list_incidents(monitor)] == ["closed"] * INTRUDER_COUNT, 60)
        wait_until(lambda: list(dict(client.messages).values()) == [""] * INTRUDER_COUNT)

    incidents = [send_request(monitor, f"/api/incidents/{item['id']}")[1] for item in list_incidents(monitor)]
    for incident in incidents:
        record = expected[incident["tracks"][0]]
        keys = [key for key in record if key not in ("id", "revision", "acknowledgement") and not key.endswith("_at")]
        assert {key: incident[key] for key in keys} == approximate_floats({key: record[key] for key in keys})
    assert {item["id"]: item["acknowledgement"]["by"] for item in incidents if item["acknowledgement"]} == {
        incident_id: "gate 2"
    }

    def count_alerts():
        alerts = {item.headers["webhook-id"]: item.body for item in list(webhook.requests) if item.status == 200}
        return Counter((body["id"], body["type"]) for body in alerts.values() if "tracks" in body)

    kinds = "opened", "escalated", "closed"
    expected_alerts = Counter((item["id"], f"incident.{kind}") for item in incidents for kind in kinds)
    wait_until(lambda: count_alerts() == expected_alerts, description=count_alerts)
    for request in webhook.requests:
        Webhook(secret).verify(request.data, request.headers)


def test_a_sensor_is_silent_until_its_heartbeat_passes_the_gateway(cluster, webhook):
    def list_alert_types():
        return [body["type"] for body in webhook.get_accepted_bodies() if body.get("sensor") == "beacon"]

    wait_until(list_alert_types)
    sensors = send_request(find_active_monitor(cluster), "/api/sensors")[1]["sensors"]
    assert [sensor["silent"] for sensor in sensors if sensor["name"] == "beacon"] == [True]
    assert set(list_alert_types()) == {"sensor.silent"}
    with Client(cluster.broker) as client:
        client.publish(f"{PREFIX}/frame/beacon", {"track": [], "values": {}})
    wait_until(lambda: "sensor.returned" in list_alert_types())


def test_the_page_shows_the_tracks_of_all_partitions_and_one_track(cluster):
    monitor, names, errors = find_active_monitor(cluster), [f"page-{number}" for number in range(6)], []
    assert len({compute_partition(name, PARTITION_COUNT) for name in names}) > 1
    with Client(cluster.broker) as client, launch_chromium() as browser:
        client.publish(f"{PREFIX}/frame/mast", {"track": names, "values": {"range": [5000] * 6}})
        page = browser.new_page()
        page.on("pageerror", errors.append)
        page.goto(get_page_url(monitor))
        page.locator("[name=token]").fill(TOKEN)
        page.keyboard.press("Enter")
        page.get_by_placeholder("Name").fill("page-")
        expect(locate_track_links(page)).to_have_count(6)
        locate_track_links(page).filter(has_text="page-3").click()
        expect(page.get_by_text("mast").first).to_be_visible()
    assert not errors


def test_a_stopped_monitor_hands_over_and_sighup_reloads_the_list(cluster):
    monitor = find_active_monitor(cluster)
    incidents = list_incidents(monitor)
    monitor.stop()
    assert monitor.process.returncode == 0 and "handed over" in monitor.log.read_text()
    successor = find_active_monitor(cluster)
    assert list_incidents(successor) == incidents
    for text, outcome in (("id,zone\na,nowhere\n", "failed"), ("id\na\nb\n", "ok")):
        (cluster.directory / "authorized.csv").write_text(text)
        successor.send_sighup()
        wait_until(lambda outcome=outcome: successor.get_metric("reloads_total", outcome=outcome))
        assert successor.get_metric("authorizations") == {"failed": 1, "ok": 2}[outcome]
