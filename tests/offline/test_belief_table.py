"""Parquet and data frames, in and out. The oracle is pandas' flattening of the belief messages."""

import gzip
import json
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import streamer
from streamer.cli.main import app
from streamer.errors import InputError
from streamer.offline import belief_output
from streamer.site.loader import parse_site

ZONE = {
    "type": "Feature",
    "properties": {"name": "yard", "radius": 200},
    "geometry": {"type": "Point", "coordinates": [8.5, 47.1]},
}


@pytest.fixture(scope="module")
def model():
    return streamer.load_model("uav")


@pytest.fixture
def readings():
    """Two tracks fly into the zone, and a third has no position."""
    t = np.repeat(np.arange(40.0), 3)
    track = np.tile(["a", "b", "ü"], 40)
    lat = np.where(track == "ü", np.nan, 47.105 - t * np.where(track == "a", 1e-4, 2e-4))
    return pd.DataFrame({"track": track, "t": t, "lat": lat, "lon": lat * 0 + 8.5, "speed_mps": 11 + t % 2})


def run_command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def assert_rows_equal_messages(rows, messages):
    expected = pd.json_normalize(messages).dropna(axis=1, how="all").to_dict("records")
    assert [{key: value for key, value in row.items() if value is not None} for row in rows] == [
        {key: value for key, value in row.items() if value is not None and value == value} for row in expected
    ]


@pytest.mark.parametrize("has_site", [False, True])
def test_parquet_rows_equal_the_belief_messages(tmp_path, readings, has_site):
    readings.to_csv(path := tmp_path / "in.csv", index=False)
    (site := tmp_path / "site.json").write_text(json.dumps(ZONE))
    command = ["replay", path, *(["--site", site] if has_site else [])]
    messages = list(map(json.loads, run_command(*command).splitlines()))
    run_command(*command, "--out", tmp_path / "out.parquet")
    rows = pq.read_table(tmp_path / "out.parquet").to_pylist()
    assert len(rows) == len(readings)
    assert {row["zone.inside"] for row in rows} == ({True, False, None} if has_site else {None})
    assert_rows_equal_messages(rows, messages)


def test_annotations_that_start_in_a_later_row_group_are_written(tmp_path, model, monkeypatch):
    monkeypatch.setattr(belief_output, "ROW_GROUP_ROWS", 2)
    engine = streamer.Engine(model)
    steps = [engine.step([streamer.Frame(["a", "b"], t, {"speed": [3.0, 4.0]})]) for t in range(3)]
    steps[1].annotations = {"same_as": [["b"], None], "crewed": [None, True]}
    steps[2].annotations = {"authorized": [None, {"id": "X1", "name": "survey"}]}
    belief_output.write_beliefs(steps, path := tmp_path / "out.parquet")
    assert pq.ParquetFile(path).num_row_groups == 3
    assert_rows_equal_messages(pq.read_table(path).to_pylist(), [message for step in steps for message in step])


def test_parquet_is_readable_after_an_error_in_the_input(tmp_path, model):
    def generate_steps():
        yield streamer.Engine(model).step([streamer.Reading("a", 1.0, {"speed": 3.0})])
        raise InputError("line 2")

    with pytest.raises(InputError):
        belief_output.write_beliefs(generate_steps(), path := tmp_path / "out.parquet")
    assert pq.read_table(path)["track"].to_pylist() == ["a"]


def test_readings_are_not_written_to_a_parquet_path(tmp_path):
    with pytest.raises(InputError, match="end the name in"):
        run_command("replay", tmp_path / "in.csv", "--readings", "--out", tmp_path / "out.parquet")


def test_replay_to_parquet_does_not_import_pandas(tmp_path, readings):
    readings.to_csv(tmp_path / "in.csv", index=False)
    code = "import sys; from streamer.cli.main import app; app(standalone_mode=False); print('pandas' in sys.modules)"
    command = [sys.executable, "-c", code, "replay", tmp_path / "in.csv", "--out", tmp_path / "out.parquet"]
    assert subprocess.run(command, capture_output=True, check=True).stdout.strip() == b"False"


@pytest.mark.parametrize("is_gzipped", [False, True])
def test_parquet_input_gives_the_beliefs_of_csv(tmp_path, readings, is_gzipped):
    readings["t"] = pd.to_datetime(readings["t"] + 1.7e9, unit="s", utc=True).dt.tz_convert("Europe/Zurich")
    readings.to_csv(tmp_path / "in.csv", index=False)
    content = readings.astype({"track": "category", "speed_mps": "int16"}).to_parquet()
    (tmp_path / "in").write_bytes(gzip.compress(content) if is_gzipped else content)
    assert run_command("replay", tmp_path / "in") == run_command("replay", tmp_path / "in.csv")


def test_fit_and_score_read_parquet(tmp_path):
    label = np.arange(200) % 2
    cases = pd.DataFrame({"size": np.random.default_rng(0).normal(3 * label), "kind": np.array(["x", "y"])[label]})
    cases.to_csv(tmp_path / "cases.csv", index=False)
    cases.to_parquet(tmp_path / "cases.parquet")
    run_command("fit", tmp_path / "cases.parquet", "--label", "kind", "--out", model_path := tmp_path / "model.yaml")
    from_csv, from_parquet = (
        run_command("score", tmp_path / name, "--model", model_path, "--label", "kind", "--json")
        for name in ("cases.csv", "cases.parquet")
    )
    assert json.loads(from_parquet.replace("cases.parquet", "cases.csv")) == json.loads(from_csv)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_replay_returns_the_kind_of_frame_that_it_was_given(model, readings, convert):
    site = parse_site(ZONE)
    beliefs = streamer.replay(data := convert(readings), model, site=site)
    assert type(beliefs) is type(data)
    values = {"lat": readings["lat"], "lon": readings["lon"], "speed": readings["speed_mps"]}
    frame = streamer.Frame(list(readings["track"]), list(readings["t"]), {k: v.to_numpy() for k, v in values.items()})
    assert_rows_equal_messages(pa.table(beliefs).to_pylist(), list(streamer.Engine(model, site=site).step([frame])))


def test_replay_links_tracks_as_the_command_does(tmp_path, model, readings):
    radar = readings[readings["track"] == "a"].assign(sensor="radar")
    readings = pd.concat([radar, radar.assign(track="X", sensor="remote-id")]).sort_values("t", kind="stable")
    readings.to_parquet(tmp_path / "in.parquet", index=False)
    (site := tmp_path / "site.json").write_text(json.dumps(ZONE))
    run_command("replay", tmp_path / "in.parquet", "--site", site, "--out", tmp_path / "out.parquet")
    rows = streamer.replay(readings, model, site=site, library="pyarrow").to_pylist()
    assert [row["same_as"] for row in rows[-2:]] == [["X"], ["a"]]
    assert rows == pq.read_table(tmp_path / "out.parquet").to_pylist()


def test_replay_reads_a_path_and_a_pandas_index(tmp_path, model, readings):
    readings = readings[["track", "t", "speed_mps"]]
    readings.to_csv(tmp_path / "in.csv", index=False)
    expected = streamer.replay(tmp_path / "in.csv", model)
    assert expected["t"].tolist() == readings["t"].tolist()
    pd.testing.assert_frame_equal(streamer.replay(readings.set_index(["track", "t"]), model), expected)
    times = pd.to_datetime(readings["t"].to_numpy(), unit="s")
    pd.testing.assert_frame_equal(streamer.replay(readings.drop(columns="t").set_axis(times), model), expected)
    assert isinstance(streamer.replay(tmp_path / "in.csv", model, library="polars"), pl.DataFrame)


def test_replay_reports_each_row_that_it_leaves_out(model):
    readings = pd.DataFrame({"track": 7, "t": [0, 1, 2, 2], "speed": [1.0, "wide", 3.0, 3.0]})
    with pytest.warns(UserWarning, match=r"(?s)data: row 1, column 'speed': 'wide' is not a number.*duplicates: 1"):
        assert streamer.replay(readings, model)[["track", "t"]].to_numpy().tolist() == [["7", 0], ["7", 2]]
    messages = []
    with warnings.catch_warnings(action="error"):
        streamer.replay(readings, model, on_warning=messages.append)
    assert len(messages) == 2


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([1, 2], {}, "expected a pandas or polars DataFrame, or a path; got a list"),
        (pd.DataFrame({"speed": []}), {}, "no rows"),
        (pd.DataFrame({"colour": [1]}), {}, "none of its columns"),
        (pd.DataFrame([[1, 2]], columns=["speed", "speed"]), {}, "2 columns are named 'speed'"),
        (pd.DataFrame({"speed": [np.inf]}), {}, "row 0, column 'speed'.*not a finite number"),
        (pd.DataFrame({"speed": [1]}), {"library": "dask"}, "library: expected one of"),
        (pd.DataFrame({"speed": [1]}), {"interval": 0}, "interval: expected a duration above 0"),
    ],
)
def test_replay_names_the_cause_of_invalid_arguments(model, data, options, message):
    with pytest.raises(InputError, match=message):
        streamer.replay(data, model, **options)
