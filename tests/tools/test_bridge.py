"""`bridge` and `record` against loopback servers that emulate a receiver."""

import contextlib
import http.server
import json
import signal
import socket
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime, timedelta

import pytest
from pytest import approx

from streamer.model.schema.sources import SourceSpec
from streamer.readers.feeds.stream_decoders import MavlinkLink, SbsLink
from streamer.readers.mapping.source import InputSchema
from streamer.shipped import CONFIGS
from streamer.tools.flow_control import MAX_IN_FLIGHT_MESSAGES
from support.brokers import Client, Mosquitto, find_free_port, wait_until
from support.flight_log_samples import encode_heartbeat, encode_packet, read_events
from support.service_harness import ServiceProcess, approximate_floats, encode_records, replay_records, simulate_records


@pytest.fixture
def subscriber(mosquitto):
    with Client(mosquitto, "streamer/#") as client:
        yield client


@pytest.fixture
def start(mosquitto, tmp_path):
    @contextlib.contextmanager
    def start_command(*args):
        with (log := tmp_path / "log").open("w") as errors:
            command = [sys.executable, "-m", "streamer", *map(str, args), "--broker", mosquitto.url]
            process = subprocess.Popen(command, stderr=errors)
        try:
            yield lambda text: wait_until(lambda: text in log.read_text(), description=log.read_text)
            process.send_signal(signal.SIGTERM)
            assert process.wait(30) == 0, log.read_text()
            assert "Traceback" not in log.read_text() and "secret" not in log.read_text()
        finally:
            process.kill()

    return start_command


def encode_snapshot(now):
    aircraft = [{"hex": f"{n:06x}", "gs": 360, "lat": 50, "lon": 8, "seen_pos": 4} for n in range(300)]
    return json.dumps({"now": now, "aircraft": aircraft}).encode()


def test_a_url_is_polled_through_faults(start, subscriber):
    responses = [
        (503, b""),
        (200, encode_snapshot(1)),
        (200, encode_snapshot(1)),
        (200, b"<html>"),
        (500, b""),
        (200, encode_snapshot(2)),
    ]

    class Receiver(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = responses.pop(0) if len(responses) > 1 else responses[0]
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        url = f"http://me:secret@127.0.0.1:{server.server_port}/aircraft.json?key=secret"
        with start("bridge", url, "--interval", 0.02, "--sensor", "roof"):
            subscriber.wait_for_messages("streamer/frame/roof", 2)
        server.shutdown()
    first, second = subscriber.get_messages("streamer/")
    assert (first["t"][0], second["t"][0], len(first["track"])) == (1, 2, 300)
    assert (first["values"]["speed"][0], first["ages"]["lat"][0]) == (approx(185.2), 4)


def test_a_file_is_followed(start, subscriber, tmp_path):
    (path := tmp_path / "aircraft.json").write_bytes(encode_snapshot(1))
    with start("bridge", path, "--interval", 0.02) as logged:
        subscriber.wait_for_messages("streamer/frame/")
        path.unlink()
        logged("source unavailable")
        path.write_bytes(encode_snapshot(2))
        assert [frame["t"][0] for frame in subscriber.wait_for_messages("streamer/frame/", 2)] == [1, 2]


def serve_bytes(port, content, step=997):
    """Send bytes to one client in chunks that split lines and packets, and capture what the client sends."""
    with socket.create_server(("127.0.0.1", port)) as server:
        server.settimeout(30)
        with server.accept()[0] as connection:
            for offset in range(0, len(content), step):
                connection.sendall(content[offset : offset + step])
            connection.shutdown(socket.SHUT_WR)
            return connection.recv(100)


def collect_cells(frames, *keys):
    return [cell for frame in frames for cell in (frame[keys[0]] if len(keys) == 1 else frame[keys[0]][keys[1]])]


def test_an_sbs_port_gives_what_replay_reads(start, subscriber, data):
    path, port = data / "feeds" / "sbs_basestation.txt", find_free_port()
    readings = read_events(path)[0]
    with start("bridge", f"sbs://127.0.0.1:{port}"):
        serve_bytes(port, path.read_bytes())
        wait_until(lambda: len(collect_cells(subscriber.get_messages("streamer/frame/"), "t")) == len(readings))
    frames = subscriber.get_messages("streamer/frame/")
    assert collect_cells(frames, "t") == [reading.t for reading in readings]
    assert collect_cells(frames, "values", "altitude") == [reading.values.get("altitude") for reading in readings]


def test_an_sbs_port_is_joined_again_and_its_zone_is_taken_off(start, subscriber):
    port = find_free_port()
    local = (datetime.now(UTC) + timedelta(hours=9.5)).strftime("%Y/%m/%d,%H:%M:%S")
    with start("bridge", f"127.0.0.1:{port}") as logged:
        logged("source unavailable")
        for stamp in (local, ","):
            serve_bytes(port, f"noise\nMSG,4,1,1,3C6444,1,{stamp},{stamp},,,360,270,,,0,,,,,0\r\n".encode(), step=9)
        assert collect_cells(subscriber.wait_for_messages("streamer/frame/", 2), "t") == approx(
            [time.time()] * 2, abs=60, rel=0
        )


TELEMETRY = (
    encode_heartbeat(mode=6) + b"\x00noise" + encode_packet("sys_status", voltage_battery=12000, battery_remaining=55)
)


def assert_telemetry(received):
    reading = received.wait_for_messages("streamer/sensor/mavlink-1")[0]
    assert reading["values"].items() >= {"battery": 55, "voltage": 100, "flight_control": "automatic"}.items()
    assert "stage" not in reading
    assert received.get_messages("streamer/stage/mavlink-1")[0]["stage"] == "recovery"


def test_mavlink_over_udp_is_only_listened_to(start, subscriber):
    port = find_free_port()
    with start("bridge", f"udp://127.0.0.1:{port}") as logged, socket.socket(type=socket.SOCK_DGRAM) as vehicle:
        logged("listening")
        vehicle.sendto(TELEMETRY, ("127.0.0.1", port))
        assert_telemetry(subscriber)
        with pytest.raises(BlockingIOError):
            vehicle.recv(100, socket.MSG_DONTWAIT)


def test_mavlink_over_tcp_is_only_listened_to(start, subscriber):
    port = find_free_port()
    with start("bridge", f"tcp:127.0.0.1:{port}"):
        assert serve_bytes(port, b"Init ArduCopter V4.5\r\nFree RAM: 131072\r\n" * 2000 + TELEMETRY) == b""
        assert_telemetry(subscriber)


def test_a_stopped_bridge_sends_the_period_that_had_not_ended(start, subscriber, tmp_path):
    shipped = (CONFIGS / "models" / "flight-log.yaml").read_text()
    (model := tmp_path / "slow.yaml").write_text(shipped + "sources: [{feed: mavlink, every: 1000000000}]\n")
    port = find_free_port()
    with (
        start("bridge", f"udp://127.0.0.1:{port}", "--model", model) as logged,
        socket.socket(type=socket.SOCK_DGRAM) as vehicle,
    ):
        logged("listening")
        vehicle.sendto(TELEMETRY, ("127.0.0.1", port))
    assert subscriber.wait_for_messages("streamer/sensor/mavlink-1")[0]["values"]["battery"] == 55


def test_each_unmatched_path_is_logged_once(start, subscriber, tmp_path):
    shipped = (CONFIGS / "models" / "flight-log.yaml").read_text()
    rules = "{battery: SYS_STATUS.battery_remaning, hdop: GPS_RAW_INT.ep, voltage: SYS_STATUS.load}"
    (model := tmp_path / "typos.yaml").write_text(shipped + f"sources: [{{feed: mavlink, values: {rules}}}]\n")
    port = find_free_port()
    with (
        start("bridge", f"udp://127.0.0.1:{port}", "--model", model) as logged,
        socket.socket(type=socket.SOCK_DGRAM) as vehicle,
    ):
        logged("listening")
        vehicle.sendto(TELEMETRY, ("127.0.0.1", port))
        subscriber.wait_for_messages("streamer/sensor/mavlink-1")
    first, second = (line for line in (tmp_path / "log").read_text().splitlines() if "matches nothing" in line)
    assert "battery_remaning" in first and "SYS_STATUS.battery_remaining" in first and "GPS_RAW_INT.ep'" in second


@pytest.mark.parametrize(
    ("link_class", "feed", "data"),
    [(MavlinkLink, "mavlink", encode_heartbeat()), (SbsLink, "sbs", b"MSG,4,1,1,3C6444,1,,,,,,,360,270,,,0,,,,,0\n")],
)
def test_a_link_reports_an_unmatched_path_while_it_runs(link_class, feed, data):
    source, messages = SourceSpec.model_validate({"feed": feed, "values": {"speed": "sped"}}), []
    link, message_counts = link_class(InputSchema(sources=[source]), messages.append), []
    for now in (100, 105, 111, 130):
        link.feed(data, now)
        list(link.pop_events(now))
        message_counts.append(len(messages))
    assert message_counts == [0, 0, 1, 1] and "'sped'" in messages[0]


def test_an_sbs_ports_last_line_needs_no_line_end(start, subscriber):
    port = find_free_port()
    with start("bridge", f"sbs://127.0.0.1:{port}"):
        serve_bytes(port, b"MSG,4,1,1,3C6444,1,,,,,,,360,270,,,0,,,,,0")
    assert collect_cells(subscriber.wait_for_messages("streamer/frame/"), "values", "course") == [270]


def test_a_source_that_is_no_address_is_refused(cli, mosquitto, tmp_path):
    process = cli("bridge", tmp_path / "aircraft.json", "--broker", mosquitto.url, ok=False)
    assert "no such file, and not an address" in process.stderr


def test_a_recording_of_live_traffic_replays_to_the_same_beliefs(cli, start, subscriber, mosquitto, tmp_path):
    out, records = tmp_path / "live.jsonl", simulate_records(150, tracks=3)
    records += [{"track": ["x", "y"], "t": 5.0, "sensor": "radar", "values": {"range": [900.0, None]}}]
    with start("record", "--out", out) as logged:
        logged("recording")
        subscriber.publish("streamer/sensor/a", "broken")
        for topic, payload in encode_records(records):
            subscriber.publish(topic, payload)
        wait_until(lambda: out.read_text().count("\n") == len(records))
    logged("1 messages could not be read")
    assert [json.loads(line) for line in cli("replay", out).stdout.splitlines()] == approximate_floats(
        replay_records(records)[0]
    )
    assert "the file exists" in cli("record", "--out", out, "--broker", mosquitto.url, ok=False).stderr


def test_replay_waits_for_a_slow_service_so_that_the_broker_drops_nothing(tmp_path):
    (path := tmp_path / "rows.csv").write_text("t,range\n" + "".join(f"{t},100\n" for t in range(2500)))
    with Mosquitto(tmp_path, stock=True) as broker, Client(broker, "streamer/sensor/#") as service:
        replay = subprocess.Popen([sys.executable, "-m", "streamer", "replay", path, "--broker", broker.url])
        for answered in range(2500):
            if answered % 400 == 0:
                assert (
                    len(service.wait_for_messages("streamer/sensor/", min(answered + MAX_IN_FLIGHT_MESSAGES, 2500)))
                    <= answered + MAX_IN_FLIGHT_MESSAGES
                )
            service.paho.publish("streamer/belief/rows", "belief")
        assert replay.wait(30) == 0


def test_a_fast_simulation_waits_for_the_service_too(tmp_path):
    with Mosquitto(tmp_path, stock=True) as broker, Client(broker, "streamer/#") as service:
        options = ["--broker", broker.url, "--tracks", "20", "--seconds", "30", "--speed", "0"]
        simulate = subprocess.Popen([sys.executable, "-m", "streamer", "simulate", *options], stderr=subprocess.PIPE)
        service.wait_for_messages("streamer/", MAX_IN_FLIGHT_MESSAGES)
        time.sleep(0.3)
        assert len(service.messages) == MAX_IN_FLIGHT_MESSAGES
        assert b"no service answered" in simulate.communicate(timeout=30)[1] and simulate.returncode == 0


def test_the_service_reads_a_remote_id_receivers_own_topic(mosquitto, subscriber, data, tmp_path):
    shipped = (CONFIGS / "models" / "aircraft.yaml").read_text()
    (model := tmp_path / "drones.yaml").write_text(shipped + 'sources: [{feed: remote-id, topic: "remoteid/#"}]\n')
    with ServiceProcess(tmp_path / "service", mosquitto, model=model) as service:
        service.wait_until_ready()
        subscriber.publish("remoteid/roof", (data / "feeds" / "opendroneid_decoded.json").read_bytes())
        (belief,) = subscriber.wait_for_messages("streamer/belief/")
    assert (belief["track"], belief["t"]) == ("REDACTED000000000000", 1767218055.767)
