import gzip
import json
import os
import pty
import re
import signal
import subprocess
import sys
import urllib.request
from contextlib import contextmanager

import pytest

from simulators.traffic import records
from streamer.shipped import CONFIGS
from support.brokers import Client, find_free_port, mosquitto  # noqa: F401


@contextmanager
def start_command(*args, stdout=subprocess.PIPE, **options):
    command = [sys.executable, "-m", "streamer", *map(str, args)]
    with subprocess.Popen(command, stdout=stdout, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def capture_table(broker, track_count):
    """Return the first table of `track_count` tracks that `watch` draws in 100 columns, without escape sequences."""
    screen, terminal = pty.openpty()
    variables = os.environ | {"TERM": "xterm", "COLUMNS": "100", "LINES": "30"}
    with start_command("watch", "--broker", broker.url, stdout=terminal, env=variables):
        output, summary = b"", f"{track_count} of {track_count} tracks".encode()
        while summary not in output:
            output += os.read(screen, 65536)
    os.close(screen)
    os.close(terminal)
    last_redraw = output.partition(summary)[0].rpartition(b"\x1b[2K")[2].decode()
    return re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", "", last_redraw)


def create_belief(track, state="survey", t=1.0):
    result = {"state": state, "probability": {"survey": 0.8, "transit": 0.2}}
    return {"track": track, "t": t, "valid_until": t + 10, "seq": 1, "stage": "S2", "beliefs": {"intent": result}}


def test_simulate_writes_the_traffic_with_its_truth(cli, tmp_path):
    cli("simulate", "--tracks", 3, "--seconds", 5, "--seed", 7, "--out", tmp_path / "run.jsonl.gz")
    with gzip.open(tmp_path / "run.jsonl.gz") as file:
        lines = [json.loads(line) for line in file]
    assert lines[0].pop("format") == 1
    assert lines == list(records(tracks=3, seconds=5, seed=7))


def test_simulate_reports_geodetic_positions_around_a_site(cli, tmp_path):
    path = tmp_path / "run.jsonl"
    cli("simulate", "--site", CONFIGS / "sites" / "demo.geojson", "--tracks", 3, "--seconds", 5, "--out", path)
    readings = [line for line in map(json.loads, path.read_text().splitlines()) if "lat" in line.get("values", {})]
    assert {reading["sensor"] for reading in readings} == {"radar-1", "radar-2", "remote-id"}
    for reading in readings:
        assert set(reading["values"]) == {"lat", "lon", "height", "speed", "course", "vertical_rate"}
        assert (reading["values"]["lat"], reading["values"]["lon"]) == pytest.approx((-30, -20), abs=0.05)
        assert set(reading["truth"]) == {"intent", "control", "manoeuvre"}


@pytest.mark.parametrize("frames", [[], ["--frames"]])
def test_simulate_publishes_the_same_readings_without_their_truth(cli, mosquitto, frames):  # noqa: F811
    expected = [{k: v for k, v in line.items() if k != "truth"} for line in records(tracks=3, seconds=5)]
    with Client(mosquitto, "site/#") as client:
        options = ["--tracks", 3, "--seconds", 5, "--speed", 0, "--prefix", "site", *frames]
        stderr = cli("simulate", "--broker", mosquitto.url, *options).stderr
        client.wait_for_messages("site/", int(stderr.split()[1]))
    received = []
    for topic, payload in client.messages:
        if topic.startswith("site/frame/"):
            for row, track in enumerate(payload["track"]):
                received.append(payload | {"track": track, "values": {k: v[row] for k, v in payload["values"].items()}})
        else:
            received.append(payload | {"track": topic.split("/")[2]})
    assert received == expected
    assert bool(client.get_messages("site/frame/")) == bool(frames)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["simulate"], "either --broker URL or --out FILE"),
        (["simulate", "strom", "--out", "x"], "did you mean 'storm'"),
        (["simulate", "--seconds", "nan", "--out", "x"], "above 0"),
        (["simulate", "--seconds", "inf", "--out", "x"], "has an end"),
        (["simulate", "--site", "absent.geojson", "--out", "x"], "cannot read the site file"),
        (["demo", "--site", "absent.geojson"], "cannot read the site file"),
        (["demo", "--http", "nowhere"], "HOST:PORT"),
    ],
)
def test_bad_options_are_explained(cli, tmp_path, args, message):
    assert message in cli(*args, ok=False, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


def test_watch_says_when_there_is_no_broker(cli):
    assert "cannot connect" in cli("watch", "--broker", f"mqtt://127.0.0.1:{find_free_port()}", ok=False).stderr


def test_watch_prints_changes_frames_and_expiry_and_bears_nonsense(mosquitto):  # noqa: F811
    with Client(mosquitto) as client:
        client.publish("streamer/belief/a", create_belief("a"), retain=True)
        with start_command("watch", "--broker", mosquitto.url) as watch:
            assert watch.stdout.readline() == "a  t=1.0  stage=S2  intent=survey (0.80)\n"
            client.publish("streamer/belief/a", create_belief("a", t=2))
            for nonsense in ("{", "[]", "7", {"track": "x"}, create_belief("x") | {"beliefs": {"intent": 3}}):
                client.publish("streamer/belief/x", nonsense)
            client.publish("streamer/belief/a", create_belief("a", None, t=3))
            columns = {"state": ["survey", "transit"], "probability": {"survey": [0.9, 0.4], "transit": [0.1, 0.6]}}
            frame = {"track": ["b", "\x1b[2J"], "t": [1, 2], "valid_until": [9, 9], "beliefs": {"intent": columns}}
            client.publish("streamer/belief-frame/radar", frame)
            client.publish("streamer/event/b", {"event": "expired"})
            client.publish("streamer/belief/a", b"")
            assert [watch.stdout.readline().strip() for _ in range(5)] == [
                "a  t=3.0  stage=S2  intent=unknown",
                "b  t=1.0  intent=survey (0.90)",
                r"\x1b[2J  t=2.0  intent=transit (0.60)",
                "b  expired",
                "a  expired",
            ]
            watch.terminate()
            assert (watch.communicate(timeout=30), watch.returncode) == (("", ""), 0)


def test_watch_draws_a_table_on_a_terminal(mosquitto):  # noqa: F811
    with Client(mosquitto) as client:
        for track in ("uav-10", "uav-2", "[red]x"):
            client.publish(f"streamer/belief/{track}", create_belief(track), retain=True)
    assert re.search(r"\[red\]x .*\n.*uav-2 .*0\.80 .*survey.*retained.*\n.*uav-10 ", capture_table(mosquitto, 3))


ZONE_COLUMNS = {
    "name": [None, "depot", "plant", "helipad", "plant"],
    "distance": [None, 1234.5, 60.0, 310.0, 0.0],
    "inside": [None, False, False, False, True],
    "entry_probability": [None, 0.0, 0.1, 0.82, 1.0],
    "time_to_entry": [None, None, None, 22.1, 0.0],
}


def build_zone_frame(track_prefix):
    states = {"intent": "approach", "threat": "medium", "control": "automatic", "autonomy": "III"}
    beliefs = {output: {"state": [state] * 5, "probability": {state: [0.75] * 5}} for output, state in states.items()}
    tracks = [f"{track_prefix}{number}" for number in range(10, 15)]
    return {"track": tracks, "t": 1, "valid_until": 99, "stage": "S1", "beliefs": beliefs, "zone": ZONE_COLUMNS}


@pytest.mark.parametrize(("track_prefix", "probability"), [("uav-", "0.75 "), ("1581F5FJD239C00DW2", "")])
def test_watch_fits_zones_into_100_columns_by_urgency(mosquitto, track_prefix, probability):  # noqa: F811
    with Client(mosquitto) as client:
        client.publish("streamer/belief-frame/radar", build_zone_frame(track_prefix), retain=True)
    header, *rows = (" ".join(line.split()) for line in capture_table(mosquitto, 5).splitlines()[:6])
    assert header == "track stage intent threat control autonomy zone distance entry age"
    verdicts = " ".join(probability + state for state in ("approach", "medium", "automatic", "III"))
    zones = {14: "plant inside ", 13: "helipad 310 m 22 s ", 12: "plant 60 m ", 11: "depot 1234 m ", 10: ""}
    assert rows == [f"{track_prefix}{number} S1 {verdicts} {zone}retained" for number, zone in zones.items()]


def test_watch_prints_zones_when_piped(mosquitto):  # noqa: F811
    with Client(mosquitto) as client:
        client.publish("streamer/belief-frame/radar", build_zone_frame("uav-"), retain=True)
    with start_command("watch", "--broker", mosquitto.url) as watch:
        zones = [watch.stdout.readline().strip().partition("zone=")[2] for _ in range(5)]
    assert zones == ["", "depot (1234 m)", "plant (60 m)", "helipad (310 m, entry in 22 s)", "plant (inside)"]


@pytest.mark.parametrize(("stop", "tracks"), [(signal.SIGINT, 3), (signal.SIGTERM, 200)])
def test_the_demo_shows_beliefs_serves_http_and_leaves_nothing(tmp_path, stop, tracks):
    directory_variables = dict.fromkeys(("HOME", "TMPDIR", "XDG_STATE_HOME", "STREAMER_STATE_DIR"), str(tmp_path))
    variables = os.environ | directory_variables | {"STREAMER_MODEL": "intent-paper", "STREAMER_PREFIX": "other"}
    with start_command("demo", "--http", "127.0.0.1:0", "--tracks", tracks, cwd=tmp_path, env=variables) as demo:
        url = re.search(r"http://\S+", demo.stdout.readline())[0]
        assert any(re.search(r"intent=\w+ \(.*autonomy=[IV]+ ", line) for line in demo.stdout)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"{url}/metrics") as response:
            assert f"streamer_tracks {tracks}.0" in response.read().decode()
        with opener.open(f"{url}/api/zones") as response:
            zones = {zone["name"]: zone["rings"] for zone in json.load(response)["zones"]}
        plant = json.loads((CONFIGS / "sites" / "demo.geojson").read_text())["features"][0]["geometry"]["coordinates"]
        assert list(zones) == ["plant", "helipad", "depot"]
        assert zones["plant"] == plant
        demo.send_signal(stop)
        assert (demo.communicate(timeout=30)[1], demo.returncode) == ("", 0)
    assert not list(tmp_path.iterdir())
