"""`replay`, `fit`, `score` and live messages agree on what a record means."""

import json

import numpy as np
import pytest

from streamer import Engine, Frame, InputError, Reading
from streamer.engine.track_clock import ClockStatus, TrackClock, get_horizon
from streamer.learning.fitting.dataset import read_examples
from streamer.model.model import parse_model
from streamer.model.schema.sources import SourceSpec
from streamer.offline.evaluation import predict_beliefs, score_model
from streamer.offline.replay import replay_events
from streamer.protocol.payloads import to_event
from streamer.readers.file_reader import Reader
from streamer.readers.input_file import InputFile
from streamer.readers.mapping.downsampler import Downsampler
from streamer.readers.mapping.source import InputSchema
from streamer.readers.mapping.topic_mapper import TopicMapper
from tests.offline.pace_model import PACE_TEXT

MOTION = "motion: {features: {mean_speed: {of: speed, take: mean, over: 10}}}\n"
SOURCE = "sources: [{track: unit, time: clock, values: {speed: {from: v, unit: km/h}}%s}]\n"
RESTART_TIMES = [5000, 5001, 0, 1, 2, 3]


def create_model(extra_text=""):
    text = PACE_TEXT + extra_text
    if MOTION in extra_text:
        text = text.replace("inputs:\n", "inputs:\n  mean_speed: {states: [low, high], grades: {cuts: [10], en: 1}}\n")
    return parse_model(text)


def write_file(directory, content, name="data.csv"):
    (directory / name).write_text(content if isinstance(content, str) else "\n".join(map(json.dumps, content)))
    return directory / name


def replay_file(path, model):
    errors, engine = [], Engine(model)
    with InputFile(path, errors.append) as file:
        (step,) = replay_events(Reader(file, InputSchema.from_model(model)), engine, errors.append)
    return step, engine


@pytest.mark.parametrize(
    ("extra_text", "content"),
    [
        (SOURCE % "", "unit,clock,v,pace\na,0,18,slow\na,1,72,fast\nb,0,30,slow\n"),
        (SOURCE % "", "unit,clock,v,pace\na,2,18,slow\na,1,72,fast\na,0,72,fast\n"),
        (SOURCE % "", "unit,clock,v,pace\na,0,18,slow\na,1,oops,slow\na,2,72,fast\n"),
        (SOURCE % ", every: 1", "unit,clock,v,pace\na,0,72,fast\na,0.5,18,slow\na,1,72,fast\n"),
        (SOURCE % ", each: items", [{"clock": 1, "items": [{"unit": "a", "v": 72, "pace": "fast"}]}]),
        ("", "track,t,speed,pace\na,0,5,slow\na,1,fast,fast\na,2,,fast\n"),
        ("", "speed,pace\nfast,fast\n20,fast\n"),
        ("", "track,t,speed,pace\na,0,5,slow\na,,5,slow\n,1,5,slow\na,2,oops,slow\na,3,20,fast\n"),
        (MOTION, "speed,pace\n5,slow\n20,fast\n"),
        (MOTION, "t,x,y,speed,pace\n0,0,0,5,slow\n1,5,0,5,slow\n1,6,0,20,fast\n"),
    ],
    ids=["source", "newest first", "invalid mapped row", "downsampled", "JSON list", "state name", "state in cases",
         "invalid rows", "no track or time", "repeated time"],
)  # fmt: skip
def test_score_gives_the_beliefs_of_replay(tmp_path, extra_text, content):
    model, path = create_model(extra_text), write_file(tmp_path, content)
    examples = read_examples(path, "pace", model=model)
    expected = replay_file(path, model)[0].results["pace"].probability
    np.testing.assert_allclose(predict_beliefs(examples, model)[0].probability, expected)
    assert score_model(examples, model).accuracy == 1


def test_score_counts_invalid_rows_and_fit_rejects_them(tmp_path):
    path = write_file(tmp_path, "track,t,speed,pace\na,0,5,slow\na,1,oops,slow\na,2,20,fast\n")
    assert "invalid rows left out: 1;" in read_examples(path, "pace", model=create_model()).notes[-1]
    with pytest.raises(InputError, match="row 3, column 'speed'"):
        read_examples(path, "pace")


def test_mapped_table_keeps_its_group_and_names_a_missing_label(tmp_path):
    path = write_file(tmp_path, "unit,clock,v,owner,pace\na,0,18,x,slow\nb,0,72,y,fast\nc,0,72,x,fast\n")
    model = create_model(SOURCE % "")
    examples = read_examples(path, "pace", "owner", model=model)
    assert [examples.group_names[group] for group in examples.group] == ["x", "y", "x"]
    with pytest.raises(InputError, match="unknown column 'pase'; did you mean 'pace'"):
        read_examples(path, "pase", model=model)
    with pytest.raises(InputError, match="no column can be an input"):
        read_examples(path, "pace", ignore=["v"], model=model)


@pytest.mark.parametrize("is_recording", [False, True])
def test_fit_and_the_engine_find_the_same_restart(tmp_path, is_recording):
    records = [{"track": "a", "t": t, "values": {"speed": 5}, "truth": {"pace": "slow"}} for t in RESTART_TIMES]
    table = "track,t,speed,pace\n" + "".join(f"a,{t},5,slow\n" for t in RESTART_TIMES)
    path = write_file(tmp_path, records if is_recording else table)
    assert replay_file(path, create_model())[0].t.tolist() == [5000, 5001, 5001, 5001, 2, 3]
    examples = read_examples(path, "pace")
    assert (examples.t.tolist(), examples.track.tolist()) == (RESTART_TIMES, [0, 0, 1, 1, 1, 1])


@pytest.mark.parametrize("seed", range(20))
def test_track_clock_stamps_and_restarts_like_the_engine(seed):
    rng, model = np.random.default_rng(seed), create_model()
    times = 1e5 + np.cumsum(rng.choice([1, 2, -15, -100, -5000, 30], 200, p=[0.6, 0.3, 0.04, 0.02, 0.02, 0.02]))
    readings = [
        Reading("a", None if rng.random() < 0.1 else t, {"speed": index}, "ab"[rng.integers(2)], received=1e6 + index)
        for index, t in enumerate(times.tolist())
    ]
    clock, engine, slot = TrackClock(get_horizon(model.spec)), Engine(model), None
    for reading in readings:
        t, status = clock.add_reading(reading.t, reading.sensor, reading.received)
        if engine.step([reading]).clock_corrections:
            break
        track = engine.tracks["a"]
        assert (status is ClockStatus.RESTARTED) == (slot not in (None, track.slot))
        assert reading.t is not None or t == track.t
        slot = track.slot


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (RESTART_TIMES, [(5001, 1), (1, 1), (2, 1), (3, 1)]),
        ([5000, 5001, 0, 5002, 5003], [(5001, 1), (5002, 1), (5003, 1)]),
    ],
)
def test_downsampler_takes_a_single_old_message_for_no_restart(times, expected):
    spec = SourceSpec.model_validate({"every": 1, "values": {"rate": {"from": "count", "derive": "rate"}}})
    condenser = Downsampler(spec)
    readings = [*condenser.add_frame(Frame(["a"] * len(times), times, {"rate": times})), *condenser.flush()]
    assert [(reading.t, reading.values["rate"]) for reading in readings] == expected


def test_position_0_0_is_absent_in_every_path(tmp_path):
    model = create_model(MOTION)
    mapped = create_model(MOTION + "sources: [{topic: gps, values: {lat: phi, lon: lambda}}]\n")
    values = {"lat": 0, "lon": 0, "speed": 5}
    rows = "a,0,0.001,0,5,slow\nb,0,0,0,5,slow\n"
    records = [
        {"track": name, "t": 0, "values": values | {"lat": lat}, "truth": {"pace": "slow"}}
        for name, lat in (("a", 0.001), ("b", 0))
    ]
    for path, file_model in [
        (write_file(tmp_path, "track,t,lat,lon,speed,pace\n" + rows, "plain.csv"), model),
        (write_file(tmp_path, "track,t,phi,lambda,speed,pace\n" + rows, "mapped.csv"), mapped),
        (write_file(tmp_path, records, "recording.jsonl"), model),
    ]:
        np.testing.assert_array_equal(read_examples(path, "pace", model=file_model).values["lon"], [0, np.nan])
        np.testing.assert_array_equal(
            replay_file(path, file_model)[1].get_latest_values(["a", "b"], ["lon"]), [[0], [np.nan]]
        )
    for event in [
        *TopicMapper(mapped).map_message("gps", {"track": "b", "phi": 0, "lambda": 0, "speed": 5}, 0),
        to_event("sensor", "b", {"values": dict(values)}, 0),
        to_event("frame", None, {"track": ["b"], "values": {name: [value] for name, value in values.items()}}, 0),
    ]:
        engine = Engine(model)
        engine.step([event])
        np.testing.assert_array_equal(engine.get_latest_values(["b"], ["lat", "lon", "speed"]), [[np.nan, np.nan, 5]])
