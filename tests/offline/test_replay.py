import gzip
import json
import os
import random

import orjson
import pytest

import streamer
from simulators import traffic
from streamer.errors import InputError
from streamer.protocol import belief_jsonl
from streamer.protocol.payloads import from_record
from streamer.readers.file_reader import Reader
from streamer.readers.input_file import InputFile
from streamer.readers.mapping.source import InputSchema
from streamer.readers.recordings import read_recording, write_recording
from support.service_harness import approximate_floats


def parse_beliefs(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.fixture(scope="module")
def records():
    return list(traffic.records(tracks=4, seconds=30, seed=3))


def test_a_recording_gives_the_engines_beliefs(cli, tmp_path, records):
    write_recording(tmp_path / "in.jsonl.gz", records)
    process = cli("replay", tmp_path / "in.jsonl.gz", "--out", tmp_path / "out.jsonl.gz")
    engine = streamer.Engine(streamer.load_model("uav"))
    one_by_one = [belief for record in records for belief in engine.step([from_record(record, 2e9)])]
    assert parse_beliefs(gzip.decompress((tmp_path / "out.jsonl.gz").read_bytes())) == approximate_floats(one_by_one)
    assert not process.stdout and "warning" not in process.stderr


@pytest.mark.parametrize("name", ["uav", "intent-paper"])
def test_lines_are_byte_for_byte_those_of_the_messages(records, name, monkeypatch):
    monkeypatch.setattr(belief_jsonl, "ROWS", 7)
    edge_cases = [streamer.Reading(track, 1e-7, {"range": 5, "R": 120}) for track in ('a,"b" %b %s', "无人机")]
    step = streamer.Engine(streamer.load_model(name)).step(
        [from_record(record, 2e9) for record in records] + edge_cases * 9
    )
    assert b"".join(belief_jsonl.serialize_beliefs(step)) == b"".join(orjson.dumps(message) + b"\n" for message in step)
    assert len(step) > 1


def test_a_recording_keeps_its_truth_and_its_version(tmp_path, records):
    write_recording(path := tmp_path / "in.jsonl", records)
    with InputFile(path) as file:
        assert [line.truth for line in read_recording(file)] == [record.get("truth") for record in records]
    assert parse_beliefs(path.read_text())[0] == records[0] | {"format": 1}
    path.write_text(path.read_text().replace('"format":1', '"format":2'))
    with pytest.raises(InputError, match="format 2"), InputFile(path) as file:
        list(read_recording(file))


def test_bad_rows_are_reported_and_the_others_go_on(cli, tmp_path):
    rows = [
        "Trial 7",
        "",
        "track,t,range,stage",
        "a,1,100,",
        "a,2,wide,",
        ",3,100,",
        "a,4,-5,",
        "a,5,1,2,3",
        "a,6,90,S9",
        "a,7,80,s2",
    ]
    (path := tmp_path / "trial.csv").write_text("\n".join(rows) + "\n")
    process = cli("replay", path)
    assert [(belief["t"], belief["stage"]) for belief in parse_beliefs(process.stdout)] == [(1, "S0"), (7, "S2")]
    for error in (
        "row 5, column 'range': 'wide'",
        "row 6, column 'track'",
        "row 7: range",
        "row 8: 5 cells",
        "row 9: unknown stage",
    ):
        assert error in process.stderr


def test_bad_lines_of_a_recording_are_reported_and_times_are_made_up(cli, tmp_path):
    good = '{"track": "a", "values": {"range": 100}}'
    frame = '{"track": ["a", "b"], "values": {"range": [100, "wide"]}}'
    (path := tmp_path / "in.jsonl").write_text("\n".join(["{oops", good, '{"values": {}}', frame, good, good[:20]]))
    process = cli("replay", path, "--interval", 5)
    assert [belief["t"] for belief in parse_beliefs(process.stdout)] == [0, 5, 10]
    for error in (
        "line 1: not valid JSON",
        "line 3: the reading has no track",
        "line 4: range",
        "line 6: the file is cut",
        "5 s apart",
    ):
        assert error in process.stderr


def test_readings_without_a_time_do_not_outrun_the_timed_ones(cli, tmp_path):
    lines = [
        {"track": "a", **time, "values": {"range": value}}
        for k in range(30)
        for time, value in [({"t": k / 10}, 100), ({}, 900), ({}, 900)]
    ]
    write_recording(path := tmp_path / "in.jsonl", lines)
    times = [belief["t"] for belief in parse_beliefs(cli("replay", path).stdout)]
    assert times == pytest.approx([k // 3 / 10 for k in range(90)], abs=1e-4)


@pytest.mark.parametrize("mix", [reversed, lambda rows: random.Random(1).sample(rows, len(rows))])
def test_a_table_out_of_order_gives_the_beliefs_of_the_ordered_one(cli, tmp_path, mix):
    rows = [f"{'ab'[k % 2]},{k},{3000 - 60 * k},{k % 15}" for k in range(40)]
    (ordered := tmp_path / "ordered.csv").write_text("\n".join(["track,t,range,speed", *rows]))
    (mixed := tmp_path / "mixed.csv").write_text("\n".join(["track,t,range,speed", *mix(rows)]))
    assert parse_beliefs(cli("replay", mixed).stdout) == approximate_floats(
        parse_beliefs(cli("replay", ordered).stdout)
    )


def test_a_file_that_gives_nothing_fails_and_spares_the_output(cli, tmp_path):
    (path := tmp_path / "trial.csv").write_text("colour,size\nred,1\n")
    (out := tmp_path / "out.jsonl").write_text("earlier")
    assert "none of its columns ('colour', 'size')" in cli("replay", path, "--out", out, ok=False).stderr
    assert "already uses that file" in cli("replay", path, "--out", path, ok=False).stderr
    assert out.read_text() == "earlier"


def test_a_recording_may_open_with_a_very_large_frame(tmp_path):
    tracks = [f"track-{number}" for number in range(30_000)]
    write_recording(
        path := tmp_path / "in.jsonl", [{"track": tracks, "t": 1, "values": {"range": [5] * len(tracks)}}] * 2
    )
    with InputFile(path) as file:
        assert [event.track for event, _ in Reader(file, InputSchema())] == [tracks, tracks]


def test_a_table_may_name_a_state_in_place_of_a_number(cli, tmp_path):
    (path := tmp_path / "scores.csv").write_text("t;B1;B2\n1;95;Good\n2;bad;Bad\n3;85;80,5\n4;Goood;1\n")
    process = cli("replay", path, "--model", "autonomy-paper", "--readings")
    values = [line["values"] for line in parse_beliefs(process.stdout)]
    assert values == [{"B1": 95, "B2": "Good"}, {"B1": "bad", "B2": "Bad"}, {"B1": 85, "B2": 80.5}]
    assert "row 5, column 'B1'" in process.stderr
    assert len(parse_beliefs(cli("replay", path, "--model", "autonomy-paper").stdout)) == 3


def test_a_mistyped_field_in_a_recording_is_named_once(cli, tmp_path):
    write_recording(path := tmp_path / "in.jsonl", [{"track": "a", "values": {"range": 5, "sped": 3}}] * 2)
    assert cli("replay", path).stderr.count("'sped'; did you mean 'speed'") == 1


def test_a_table_is_explained_as_it_stood_at_a_time(cli, tmp_path):
    rows = [f"{track},{t},{100 if t > 5 else 2000}" for t in range(10) for track in "ab"]
    (tmp_path / "whole.csv").write_text("\n".join(["track,t,range", *rows]))
    (tmp_path / "start.csv").write_text("\n".join(["track,t,range", *rows[:12]]))
    full_result, start = (cli("replay", tmp_path / f"{name}.csv", "--explain", 5).stdout for name in ("whole", "start"))
    assert full_result == start and "b at 5.0 s" in full_result


def test_a_name_that_the_terminal_cannot_show_is_escaped(cli, tmp_path):
    (tmp_path / "in.csv").write_text("track,t,range\nMöwe,1,100", "utf-8")
    stdout = cli("replay", tmp_path / "in.csv", "--explain", 1, env=os.environ | {"PYTHONIOENCODING": "ascii"}).stdout
    assert stdout.startswith(r"M\xf6we at 1.0 s")
