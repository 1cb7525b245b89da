"""Run every command of the docs. A section whose commands need a server has an entry in SCENARIOS."""

import contextlib
import gzip
import json
import re
import shutil
import socket
import subprocess
import time
import zlib
from http.client import HTTPConnection

import pytest

from streamer.model.model import load_model, resolve_model_path
from support.alert_receivers import WebhookReceiver
from support.brokers import Client, Mosquitto, find_free_port
from support.feed_samples import ADSB_AIRCRAFT, create_remote_id_message
from support.flight_log_samples import encode_heartbeat, encode_packet, generate_px4_log, generate_telemetry_log
from support.model_samples import get_example_network_path
from support.programs import create_self_signed_certificate, require_program
from support.service_harness import approximate_floats, encode_records, remove_ids, replay_records, simulate_records
from support.simulated_flights import encode_px4_log, generate_mission
from tests.terminal import PAGES, ROOT, Terminal, extract_code_blocks, extract_commands

READING = {"values": {"range": 150, "speed": 1, "range_rate": 0}}


def get_http_status(job, path, **headers):
    with (
        contextlib.suppress(ConnectionError),
        contextlib.closing(HTTPConnection("127.0.0.1", job.http_port)) as connection,
    ):
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status


def wait_until_ready(job):
    job.wait_until(lambda: get_http_status(job, "/readyz") == 200)
    return job


def request_belief(terminal, track, reading=READING):
    terminal.client.publish(f"streamer/sensor/{track}", reading)
    return terminal.client.wait_for_messages(f"streamer/belief/{track}", timeout=120)[0]["beliefs"]


def assert_watch_output(terminal, pattern, *jobs):
    """Assert that `watch` prints `pattern`, and that it and `jobs` exit with status 0 on SIGTERM."""
    watch = terminal.start("streamer watch")
    watch.wait_for_output(pattern)
    for job in (watch, *jobs):
        job.stop()


def run_readme_scenario(terminal):
    shutil.copytree(ROOT / "docs/example", terminal.directory / "docs/example")
    receiver = terminal.enter_context(socket.create_server(("127.0.0.1", find_free_port())))
    receiver.settimeout(120)
    terminal.substitutions["localhost:30003"] = f"127.0.0.1:{receiver.getsockname()[1]}"
    serve, bridge = terminal.start("streamer serve"), terminal.start("streamer bridge")
    wait_until_ready(serve)
    assert set(request_belief(terminal, "a")) == set(load_model("uav").outputs)
    with receiver.accept()[0] as connection:
        connection.sendall(b"MSG,4,1,1,3C6444,1,,,,,,,360,270,,,0,,,,,0\r\n")
        assert terminal.client.wait_for_messages("streamer/frame/")[0]["values"]["speed"] == [pytest.approx(185.2)]
    bridge.stop()


def run_api_scenario(terminal):
    serve = wait_until_ready(terminal.start_background("streamer serve"))
    terminal.substitutions["127.0.0.1:8080"] = f"127.0.0.1:{serve.http_port}"
    published = request_belief(terminal, "uav-7")
    track, inferred = (json.loads(terminal.run("curl")) for _ in range(2))
    assert track["beliefs"] == approximate_floats(published)
    assert list(inferred) == ["threat"] and inferred["threat"] != approximate_floats(published["threat"])
    terminal.start("curl -N").wait_for_output('data: {.*"uav-7"')


def run_building_scenario(terminal):
    shutil.copytree(ROOT / "docs/example", terminal.directory, dirs_exist_ok=True)
    wait_until_ready(terminal.start("streamer serve"))
    terminal.run("mosquitto_pub")
    beliefs = json.loads(terminal.start("mosquitto_sub").wait_for_output("{.*}\n")[0])["beliefs"]
    assert (beliefs["intent"]["state"], beliefs["autonomy"]["state"]) == ("intrude", "Good")


def run_cluster_scenario(terminal):
    require_program("nats-server")
    for stem in ("422", "622"):
        # The page numbers its servers' ports by their last digit.
        while (port := find_free_port()) % 10 != 1 or (find_free_port(), find_free_port()) != (port + 1, port + 2):
            pass
        terminal.substitutions[f"127.0.0.1:{stem}"] = f"127.0.0.1:{port // 10}"
    servers = terminal.start("for n in")
    servers.wait_until(lambda: servers.output.count("Server is ready") == 3)
    assert "16 partitions" in terminal.run("streamer cluster init")
    terminal.substitutions["127.0.0.1:8090"] = f"127.0.0.1:{(page_port := find_free_port())}"
    jobs = [terminal.start("streamer cluster") for _ in range(4)]
    jobs[-1].http_port = page_port
    gateway, *others = map(wait_until_ready, jobs)
    assert get_http_status(others[-1], "/api/incidents") == 200
    assert request_belief(terminal, "a") == approximate_floats(
        replay_records([READING | {"track": "a"}])[0][0]["beliefs"]
    )
    gateway.stop()

    north, rest = map(wait_until_ready, [terminal.start("streamer cluster gateway") for _ in range(2)])
    for sensor in ("north", "south"):
        terminal.client.publish(f"streamer/frame/{sensor}", {"track": [sensor], "values": {"range": [150]}})
        assert terminal.client.wait_for_messages(f"streamer/belief-frame/{sensor}")[0]["track"] == [sensor]
    assert request_belief(terminal, "b")
    for job in (north, rest, *others):
        job.stop()


def run_feeds_scenario(terminal):
    directory, client, http_port, mavlink_port = terminal.directory, terminal.client, find_free_port(), find_free_port()
    terminal.substitutions["/run/readsb"] = "tar1090/data"
    terminal.substitutions |= {
        "http://localhost": f"http://127.0.0.1:{http_port}",
        "127.0.0.1:14551": f"127.0.0.1:{mavlink_port}",
    }

    def write_snapshot():
        (directory / "aircraft.tmp").write_text(json.dumps({"now": time.time(), "aircraft": [ADSB_AIRCRAFT]}))
        (directory / "aircraft.tmp").replace(directory / "tar1090/data/aircraft.json")

    (directory / "tar1090/data").mkdir(parents=True)
    write_snapshot()
    terminal.start_background(f"python -um http.server --bind 127.0.0.1 {http_port}").wait_for_output("Serving")
    serve, bridge, watch = (terminal.start(f"streamer {name}") for name in ("serve", "bridge", "watch"))
    # The beliefs of frames are not retained, so the receiver goes on reporting until `watch` has seen one.
    watch.wait_until(lambda: write_snapshot() or ADSB_AIRCRAFT["hex"] in watch.output)
    for job in (watch, bridge, serve):
        job.stop()

    serve = wait_until_ready(terminal.start("streamer serve"))
    client.publish("remoteid/roof", create_remote_id_message())
    assert_watch_output(terminal, "1581F +t=", serve)

    serve, bridge = terminal.start("streamer serve"), terminal.start("streamer bridge")
    wait_until_ready(serve)
    bridge.wait_for_output("listening")
    with socket.socket(type=socket.SOCK_DGRAM) as vehicle:
        vehicle.sendto(
            encode_heartbeat(mode=6) + encode_packet("sys_status", battery_remaining=55), ("127.0.0.1", mavlink_port)
        )
    assert_watch_output(terminal, "mavlink-1 .*stage=recovery", bridge, serve)

    record, records = terminal.start("streamer record"), simulate_records(30, tracks=2)
    record.wait_for_output("recording")
    for message in encode_records(records):
        client.publish(*message)
    recording = directory / "monday.jsonl.gz"
    record.wait_until(lambda: zlib.decompressobj(31).decompress(recording.read_bytes()).count(b"\n") == len(records))
    record.stop()
    wait_until_ready(terminal.start_background("streamer serve --state-dir analyst"))
    terminal.run("streamer replay monday.jsonl.gz --model uav --broker")
    expected = approximate_floats(replay_records(records)[0])
    assert remove_ids(client.wait_for_messages("streamer/belief/uav-", len(expected))) == expected
    for name in ("before.jsonl", "after.jsonl"):
        assert list(map(json.loads, (directory / name).read_text().splitlines())) == expected


def run_fitting_scenario(terminal):
    wait_until_ready(terminal.start("streamer serve"))
    assert request_belief(terminal, "fast", {"values": {"speed": 100, "altitude": 50}})["mission"]["state"] == "b"


def run_networks_scenario(terminal):
    wait_until_ready(terminal.start("streamer serve"))
    # The published prior of the network's dyspnoea is .436, and smoking raises it to .5528.
    assert request_belief(terminal, "a", {"values": {"smoke": "yes"}})["dysp"]["probability"]["yes"] == pytest.approx(
        0.552808
    )


def run_operations_scenario(terminal):
    directory, tls_port = terminal.directory, find_free_port()
    cert, key = create_self_signed_certificate(directory)
    acl = re.search(r"(?s)```\n(user streamer\n.*?)```", (ROOT / "docs/operations.md").read_text("utf-8"))[1]
    (directory / "acl").write_text(f"topic readwrite streamer/#\n{acl}")  # the first line is for clients without a name
    (directory / "passwords").write_text("streamer:...\n")
    subprocess.run([require_program("mosquitto_passwd"), "-U", directory / "passwords"], check=True)
    terminal.broker = Mosquitto(directory / "configs")  # the shipped file with another port, for the page to start
    mosquitto = terminal.start("mosquitto -c")
    mosquitto.wait_for_output("running")
    serve = wait_until_ready(terminal.start("streamer serve"))
    assert set(request_belief(terminal, "a")) == set(load_model("uav").outputs)
    serve.stop()

    auth_config = f"password_file {directory}/passwords\nacl_file {directory}/acl\n"
    tls = f"listener {tls_port} 127.0.0.1\ncertfile {cert}\nkeyfile {key}"
    terminal.substitutions["mqtts://broker.example.org"] = f"mqtts://127.0.0.1:{tls_port}"
    secure_broker = terminal.enter_context(Mosquitto(directory / "secure-broker", auth_config + tls))
    wait_until_ready(terminal.start("STREAMER_PASSWORD="))
    with Client(secure_broker, "streamer/belief/#") as sensor:
        sensor.publish("streamer/sensor/b", READING)
        assert sensor.wait_for_messages("streamer/belief/")[0]["track"] == "b"


def run_page_scenario(terminal):
    terminal.substitutions["0.0.0.0:8080"] = f"127.0.0.1:{(port := find_free_port())}"
    serve = terminal.start("streamer serve")
    serve.http_port = port
    assert get_http_status(wait_until_ready(serve), "/api/tracks") == 401
    assert (
        get_http_status(serve, "/api/tracks", Authorization=f"Bearer {terminal.environment['STREAMER_HTTP_TOKEN']}")
        == 200
    )


def run_simulator_scenario(terminal):
    demo = terminal.start("streamer demo", f"--http 127.0.0.1:{find_free_port()}")
    serve = terminal.start_background("streamer serve")
    demo.wait_for_output(r"uav-\d+ .*intent=\w+ .*autonomy=[IV]+ ")
    demo.stop()
    client = terminal.client
    wait_until_ready(serve)
    terminal.start("streamer simulate storm")
    assert_watch_output(terminal, r"uav-\d{4} .*intent=")
    assert client.wait_for_messages("streamer/belief-frame/") and not client.get_messages("streamer/sensor/")


def run_getting_started_scenario(terminal):
    shutil.copytree(ROOT / "docs/example", terminal.directory / "docs/example")
    terminal.broker = Mosquitto(terminal.directory / "configs")  # writes the configuration; the page starts the broker
    demo = terminal.start("streamer demo", f"--http 127.0.0.1:{find_free_port()}")
    demo.wait_for_output(r"uav-1 .*threat=")
    demo.stop()
    assert "zones: 2" in terminal.run("streamer check")
    terminal.start("mosquitto -c").wait_for_output("running")
    serve = wait_until_ready(terminal.start("streamer serve"))
    terminal.run("mosquitto_pub")
    actual = json.loads(terminal.run("mosquitto_sub"))
    expected = json.loads(extract_code_blocks((ROOT / "docs/getting-started.md").read_text("utf-8"), "json")[0])
    assert {name: {"state": result["state"]} for name, result in actual["beliefs"].items()} == expected["beliefs"]
    assert expected["zone"].items() <= actual["zone"].items()
    assert_watch_output(terminal, "TEST1 .*threat=high", serve)


def run_concepts_scenario(terminal):
    model_yaml = extract_code_blocks((ROOT / "docs/concepts.md").read_text("utf-8"), "yaml")[0]
    (terminal.directory / "gate.yaml").write_text(model_yaml)
    assert "approach" in terminal.run("streamer infer")


def run_sites_scenario(terminal):
    shutil.copytree(ROOT / "docs/example", terminal.directory / "docs/example")
    assert "zones: 2" in terminal.run("streamer check")
    wait_until_ready(terminal.start("streamer serve"))
    terminal.client.publish("remoteid/roof", create_remote_id_message(Latitude=51.556, Longitude=-0.2795))
    zone = terminal.client.wait_for_messages("streamer/belief/1581F")[0]["zone"]
    assert (zone["name"], zone["inside"]) == ("stadium", True)


def run_topics_scenario(terminal):
    wait_until_ready(terminal.start_background("streamer serve --encoding json"))
    terminal.run("mosquitto_pub")
    assert json.loads(terminal.run("mosquitto_sub"))["beliefs"]["intent"]["state"] == "loiter"


def run_incidents_scenario(terminal):
    shutil.copy(ROOT / "docs/example/site.geojson", terminal.directory)
    (terminal.directory / "authorized.csv").write_text("id\nown\n")
    values = {"lat": 51.556, "lon": -0.2795, "height": 20}
    records = [{"track": "intruder", "t": t, "values": values} for t in range(5)]
    (terminal.directory / "night.jsonl").write_text("\n".join(map(json.dumps, records)))
    wait_until_ready(terminal.start("streamer serve"))
    assert request_belief(terminal, "own", {"values": values})
    assert terminal.client.get_messages("streamer/belief/own")[0]["authorized"]["id"] == "own"
    terminal.run("streamer replay")
    assert "intruder" in (terminal.directory / "night.html").read_text()


def run_alerts_scenario(terminal):
    shutil.copy(ROOT / "docs/example/site.geojson", terminal.directory)
    receiver = terminal.enter_context(WebhookReceiver())
    terminal.substitutions["https://example.org/hook"] = receiver.url
    serve = wait_until_ready(terminal.start("streamer serve"))
    request_belief(terminal, "intruder", {"values": {"lat": 51.556, "lon": -0.2795, "height": 20}})
    serve.wait_until(lambda: receiver.requests)
    assert "sent" in terminal.run("streamer incidents test-alert")
    assert "intruder" in terminal.run("streamer incidents list")


def run_evaluation_scenario(terminal):
    logs = [encode_px4_log(generate_mission(seed=seed)) for seed in range(3)]
    for name in ("logs", "nightly", "release"):
        (terminal.directory / name).mkdir()
        for index, log in enumerate(logs):
            (terminal.directory / name / f"{index}.ulg").write_bytes(log)


SCENARIOS = {
    ("alerts.md", "Alerts and the incident history"): run_alerts_scenario,
    ("evaluating-flights.md", "Evaluating flights"): run_evaluation_scenario,
    ("incidents.md", "Incidents"): run_incidents_scenario,
    ("README.md", "Use it"): run_readme_scenario,
    ("building-models.md", "Fitting and scoring"): run_fitting_scenario,
    ("building-models.md", "From data and experts"): run_building_scenario,
    ("building-models.md", "Networks from other tools"): run_networks_scenario,
    ("concepts.md", "A worked example"): run_concepts_scenario,
    ("getting-started.md", "Getting started"): run_getting_started_scenario,
    ("input-data.md", "Feeds, replay and recordings"): run_feeds_scenario,
    ("mqtt-api.md", "MQTT API"): run_topics_scenario,
    ("operations.md", "Operations"): run_operations_scenario,
    ("cluster.md", "Running a cluster"): run_cluster_scenario,
    ("shipped-models.md", "Simulator, demo and watch"): run_simulator_scenario,
    ("sites.md", "Sites"): run_sites_scenario,
    ("web.md", "The live page"): run_page_scenario,
    ("web.md", "The HTTP API"): run_api_scenario,
}
"""Keyed by page and heading. A scenario covers the text from its heading to the page's next scenario."""


def split_sections():
    """Return the Markdown of all pages by (page name, heading). Text before a page's first scenario has heading ""."""
    sections = {}
    for path in PAGES:
        key = (path.name, "")
        for line in path.read_text("utf-8").splitlines(keepends=True):
            if line.startswith("#") and (heading_key := (path.name, line.strip("# \n"))) in SCENARIOS:
                key = heading_key
            sections[key] = sections.get(key, "") + line
    return sections


SECTIONS = split_sections()


@pytest.fixture(scope="module")
def sample_directory(tmp_path_factory):
    """Create small samples of the input files that the pages' commands name."""
    directory = tmp_path_factory.mktemp("docs")
    rows = "".join(f"{50 + k % 2 * 40 + k * 7 % 23},{k * 37 % 101},P{k % 12},{'ab'[k % 2]}\n" for k in range(60))
    for name, label in (("flights.csv", "mission"), ("new-flights.csv", "mission"), ("tracks.csv", "label")):
        (directory / name).write_text(f"speed,altitude,airframe,{label}\n{rows}")
    (directory / "flight.ulg").write_bytes(generate_px4_log(125))
    (directory / "flight.tlog").write_bytes(generate_telemetry_log(10))
    (directory / "remote-id.jsonl").write_text(json.dumps(create_remote_id_message()))
    (directory / "asia.bif").write_bytes(gzip.decompress(get_example_network_path("asia").read_bytes()))
    shutil.copy(resolve_model_path("uav"), directory / "edited.yaml")
    shutil.copytree(ROOT / "configs", directory / "configs")
    return directory


def test_every_scenario_has_a_section_with_commands():
    assert [key for key in SCENARIOS if not extract_commands(SECTIONS.get(key, ""))] == []


@pytest.mark.parametrize("key", [key for key in SECTIONS if extract_commands(SECTIONS[key])], ids="#".join)
def test_the_commands_run(key, sample_directory, tmp_path):
    with Terminal(SECTIONS[key], shutil.copytree(sample_directory, tmp_path / "home")) as terminal:
        if key in SCENARIOS:
            SCENARIOS[key](terminal)
        terminal.run_pending_commands()


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_every_command_is_in_an_executed_block(path):
    markdown = path.read_text("utf-8")
    fenced = "".join(markdown.split("```")[1::2])
    command_prefixes = re.findall(r"(?m)^[ $]*((?:streamer|mosquitto\w*|curl|docker|make|pip) \S+)", fenced)
    assert [
        prefix
        for prefix in command_prefixes
        if not any(command.startswith(prefix) for command in extract_commands(markdown))
    ] == []
