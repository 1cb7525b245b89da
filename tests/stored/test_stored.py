"""Files in each stored format, as the release that made them wrote them. Never regenerate them: add a directory."""

import json
from pathlib import Path

import msgpack
import pytest

from streamer import Engine, load_model
from streamer.protocol.payloads import from_record
from support.json_values import list_leaves

DIRECTORIES = sorted(Path(__file__).parent.glob("format-*"))


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def read_expected_beliefs(directory):
    return pytest.approx(list_leaves(parse_json_lines((directory / "beliefs.jsonl").read_text())), abs=1e-6)


@pytest.mark.parametrize("directory", DIRECTORIES, ids=lambda directory: directory.name)
def test_a_model_and_a_recording_give_the_beliefs_that_they_gave(cli, directory):
    replayed = parse_json_lines(
        cli("replay", directory / "recording.jsonl", "--model", directory / "model.yaml").stdout
    )
    assert list_leaves(replayed[-2:]) == read_expected_beliefs(directory)


@pytest.mark.parametrize("directory", DIRECTORIES, ids=lambda directory: directory.name)
def test_saved_tracks_go_on_and_know_their_duplicates(directory):
    saved = msgpack.unpackb((directory / "tracks.msgpack").read_bytes())
    events = [from_record(record, 1000.0) for record in parse_json_lines((directory / "recording.jsonl").read_text())]
    engine = Engine.restore(load_model(directory / "model.yaml"), saved)
    assert list_leaves(list(engine.step(events))) == read_expected_beliefs(directory)
