"""Collect the key paths of every `--json` output and HTTP API body, through the public interfaces only."""

import contextlib
import json
import shlex
import shutil
import urllib.request
from pathlib import Path

from typer.testing import CliRunner

from streamer.cli.main import app
from support.brokers import Client, wait_until

FIXTURES = Path(__file__).parent / "format-1"
EVIDENCE = """--evidence '{"range": 200, "link": 60}'"""
COMMANDS = [
    "check --model model.yaml --json",
    "check --model scores.csv --json",
    f"infer --model model.yaml {EVIDENCE} --json",
    f"explain --model model.yaml {EVIDENCE} --json",
    "structure cases.csv --layer range,speed --layer label --json",
    "votes intent-votes.csv --node intent --parents warning,manoeuvre --json",
    "priors scores.csv --json",
    "weights --judgements judgements.csv --scores missions.csv --json",
    "reduce missions.csv --decision outcome --json",
    "reduce missions.csv --decision outcome --by stage --json",
    "export --model model.yaml --out network.bifxml --json",
    "import network.bifxml --out imported.yaml --json",
    "fit cases.csv --label label --out fitted.yaml --json",
    "score cases.csv --label label --folds 2 --json",
    "score labelled.csv --label intent --model model.yaml --json",
]
QUESTION = {"track": "a", "evidence": {"range": 200, "link": 60}}


def list_key_paths(value, prefix=""):
    """Return the paths of the leaves of a JSON value, such as `effects[].input`."""
    if isinstance(value, dict):
        children = [(f"{prefix}.{key}".lstrip("."), child) for key, child in value.items()]
    else:
        children = [(f"{prefix}[]", child) for child in value] if isinstance(value, list) else []
    return {path for name, child in children for path in list_key_paths(child, name)} or {prefix}


def write_inputs(directory):
    shutil.copytree(FIXTURES / "elicitation", directory, dirs_exist_ok=True)
    shutil.copy(FIXTURES / "model.yaml", directory)
    cases = [f"{100 + 500 * (k % 2) + 7 * k % 90},{k * 13 % 17},{('near', 'far')[k % 2]}" for k in range(80)]
    (directory / "cases.csv").write_text("\n".join(["range,speed,label", *cases]))
    # Each track has a gap of 60 s, and its link degrades.
    rows = [
        f"{track},{t + 60 * (t > 9)},{start + rate * t},{95 - 4 * t},{90 - 4 * t},{label}"
        for track, start, rate, label in (("a", 500, -25, "approach"), ("b", 300, 25, "pass"))
        for t in range(20)
    ]
    (directory / "labelled.csv").write_text("\n".join(["track,t,range,link,battery,intent", *rows]))


def collect_command_outputs(directory):
    """Run `COMMANDS` in `directory`, and return the JSON values of each."""
    write_inputs(directory)
    outputs = {}
    with contextlib.chdir(directory):
        for command in COMMANDS:
            result = CliRunner().invoke(app, shlex.split(command))
            lines = result.stdout.splitlines()
            assert lines, (command, result.stderr, result.exception)
            outputs[command] = [json.loads(line) for line in lines]
    return outputs


def collect_api_outputs(service, broker):
    """Publish readings to a service that runs the fixtures' model, and return the body of each API request."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def send_request(path, body=None):
        with opener.open(f"http://127.0.0.1:{service.port}/api/{path}", body and json.dumps(body).encode()) as response:
            return json.load(response)

    with Client(broker) as client:
        client.publish("streamer/sensor/a", "not a reading")
        client.publish("streamer/sensor/a", {"t": 1, "values": {"range": 100, "link": 90, "battery": 70}})
    wait_until(lambda: send_request("overview")["tracks"]["track"])
    outputs = {f"GET /api/{path}": send_request(path) for path in ("model", "tracks", "tracks/a", "overview", "trails")}
    outputs |= {f"POST /api/{path}": send_request(path, QUESTION) for path in ("infer", "explain")}
    return outputs | {"GET /api/tracks/unknown": json.loads(service.get("/api/tracks/unknown")[1])}
