import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from streamer import InputError
from streamer.learning.fitting.dataset import Examples, read_examples
from streamer.learning.fitting.metrics import Beliefs, compute_score
from streamer.model.model import load_model, parse_model
from streamer.offline.evaluation import cross_validate, score_model
from tests.learning.tracks import generate_blobs, generate_flights
from tests.offline.pace_model import PACE_TEXT

PACE = parse_model(PACE_TEXT)


def create_examples(truth, track=None, t=None):
    track = np.arange(len(truth)) if track is None else np.array(track)
    return Examples(
        "made", "label", ["a", "b", "c"], np.array(truth), track, t, track, [*map(str, range(len(truth)))], {}
    )


def test_the_measures_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    probability, truth = rng.dirichlet([0.5] * 3, 500), rng.choice(3, 500, p=[0.6, 0.3, 0.1])
    top = probability.argmax(axis=1)
    verdict = np.where(rng.random(500) < 0.7, top, rng.integers(-1, 3, 500))
    result = compute_score(create_examples(truth), Beliefs(probability, verdict, np.zeros(500)))
    assert result.accuracy == pytest.approx(metrics.accuracy_score(truth, verdict))
    expected = metrics.recall_score(truth, verdict, labels=[0, 1, 2], average="macro")
    assert result.balanced_accuracy == pytest.approx(expected)
    assert result.accuracy + result.wrong == pytest.approx(result.answered) == np.mean(verdict >= 0)
    assert result.top_accuracy == pytest.approx(metrics.accuracy_score(truth, top))
    assert result.top_balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(truth, top))
    assert result.log_loss == pytest.approx(metrics.log_loss(truth, probability))
    assert result.brier == pytest.approx(metrics.brier_score_loss(truth, probability))
    confusion = metrics.confusion_matrix(truth, verdict, labels=[-1, 0, 1, 2])[1:]
    assert (result.null_counts, result.confusion) == (confusion[:, 0].tolist(), confusion[:, 1:].tolist())
    assert result.confident_wrong == pytest.approx(np.mean((top != truth)[probability.max(axis=1) > 0.9]))
    counts, _ = np.histogram(probability.max(axis=1), np.linspace(0, 1, 11))
    assert [part.rows for part in result.calibration] == counts[counts > 0].tolist()


def test_verdict_changes_and_the_time_to_the_right_verdict():
    truth = [0, 0, 0, 1, 1, 1, -1, 2, 2, 2]
    verdict = np.array([-1, 0, 0, 0, -1, 1, 0, -1, 0, 0])
    examples = create_examples(truth, [0] * 7 + [1] * 3, np.arange(10) * 10.0)
    result = compute_score(examples, Beliefs(np.full((10, 3), 1 / 3), verdict, np.zeros(10)))
    assert (result.verdict_changes, result.true_changes, result.rows) == (2, 1, 9)
    assert (result.time_to_right_verdict, result.episodes_right) == (15, pytest.approx(2 / 3))
    assert (result.answered, result.answered_accuracy) == (pytest.approx(6 / 9), 0.5)


def test_a_table_in_other_units_and_a_recording_score_alike(tmp_path):
    rows = [("a", 0, 5.0, "slow"), ("b", 0, 20.0, "fast"), ("a", 1, None, "slow"), ("b", 1, 20.0, "hover")]
    table, recording = tmp_path / "rows.csv", tmp_path / "rows.jsonl"
    cells = [f"{track};{t};{speed * 3.6 if speed else ''};{label.upper()}" for track, t, speed, label in rows]
    table.write_text("\n".join(["Track;Time;Speed (km/h);Pace", *cells]))
    lines = [
        {"track": track, "t": t, "values": {"speed": speed}, "truth": {"pace": label}}
        for track, t, speed, label in rows
    ]
    recording.write_text("\n".join(map(json.dumps, lines)))
    for path in (table, recording):
        result = score_model(read_examples(path, "pace", model=PACE), PACE)
        assert result.confusion == [[2, 0, 0], [0, 1, 0], [0, 1, 0]]
        assert [state.lower() for state in result.unknown_states] == ["hover"]
        assert result.log_loss == pytest.approx(-2 * np.log(0.8) / 3)
    with pytest.raises(InputError, match="no reading has 'intent' in its truth; it has 'pace'"):
        read_examples(recording, "intent")


@pytest.mark.parametrize(
    ("times", "lengths"),
    [([*range(30), *range(20), *range(8)], [30, 20, 8]), ([*range(30), 1, 2, 30, 31, 32, 33, 34], [37])],
)
def test_a_recording_whose_clock_restarts_goes_on_as_another_track(tmp_path, times, lengths):
    lines = ({"track": "a", "t": t, "values": {"speed": 5}, "truth": {"pace": "slow"}} for t in times)
    (tmp_path / "runs.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert np.bincount(read_examples(tmp_path / "runs.jsonl", "pace", model=PACE).track).tolist() == lengths


def test_recorded_readings_without_a_time_are_stamped_as_they_were_live(tmp_path):
    row_metadata = [("a", None, 1000), ("b", 5, 1001), ("a", None, 1002), ("b", None, 1004)]
    lines = (
        {"track": track, "t": t, "received": received, "values": {"speed": 5}, "truth": {"pace": "slow"}}
        for track, t, received in row_metadata
    )
    (tmp_path / "live.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert read_examples(tmp_path / "live.jsonl", "pace", model=PACE).t.tolist() == [1000, 1002, 5, 8]


def test_each_plain_case_is_scored_in_its_own_stage(tmp_path):
    model = load_model("autonomy-paper")
    case = {f"B{k}": 97 if f"B{k}" in model.spec.stages["S3"].indicators else 50 for k in range(1, 20)}
    stages = ["S3", "s2", None]
    pd.DataFrame([case | {"stage": stage, "autonomy": "V"} for stage in stages]).to_csv(tmp_path / "cases.csv")
    result = score_model(read_examples(tmp_path / "cases.csv", "autonomy", model=model), model)
    best = [model.infer(case, stage)["autonomy"].probability[-1] for stage in stages]
    assert result.log_loss == pytest.approx(-np.log(best).mean())
    assert result.recall["V"] == pytest.approx(1 / 3)


def test_labels_that_a_table_has_as_floats_are_the_models_whole_numbers(tmp_path):
    model = parse_model(
        PACE_TEXT.replace("[slow, fast]\n", "[1, 2]\n").replace("{slow: 0.6", "{1: 0.6").replace(": fast", ": 2")
    )
    (tmp_path / "cases.csv").write_text("speed,pace\n5,1.0\n20,2.0\n20,2\n7,\n")
    assert score_model(read_examples(tmp_path / "cases.csv", "pace", model=model), model).confusion == [[1, 0], [0, 2]]


def test_cross_validation_never_shows_a_model_the_group_that_it_is_scored_on(tmp_path):
    table = generate_flights(12, seed=1, seconds=5).assign(
        label="fast", owner=lambda table: table.track.str[1:].astype(int) // 2
    )
    table.to_csv(tmp_path / "flights.csv", index=False)
    displayed = []

    def learn(part):
        displayed.append(set(part.track.tolist()))
        return PACE

    result = cross_validate(read_examples(tmp_path / "flights.csv", "label", "owner"), learn, folds=3)
    left_out = [set(range(12)) - tracks for tracks in displayed]
    assert sorted(track for tracks in left_out for track in tracks) == list(range(12))
    assert all(track ^ 1 in tracks for tracks in left_out for track in tracks)
    assert (result.accuracy, result.answered, result.rows) == (1, 1, 60)


def test_fit_then_score_from_the_command_line(cli, tmp_path):
    data, model = tmp_path / "cases.csv", tmp_path / "cases.yaml"
    generate_blobs(90, seed=1).rename(columns={"label": "kind"}).to_csv(data, index=False)
    process = cli("fit", data, "--label", "Kind", "--ignore", "noise", "--out", model, "--json")
    assert json.loads(process.stdout)["output"] == "kind" and "'a' as a number" in process.stderr
    assert sorted(json.loads(process.stdout)["inputs"]) == ["a", "b"]
    assert "Confusion matrix" in cli("score", data, "--label", "kind", "--model", model).stdout
    assert json.loads(cli("score", data, "--label", "kind", "--folds", 2, "--json").stdout)["accuracy"] > 0.8
    assert "already uses" in cli("fit", data, "--label", "kind", "--out", data, ok=False).stderr
    refit_arguments = "fit", data, "--label", "kind", "--out", model
    assert "already uses" in cli(*refit_arguments, "--start", model, ok=False).stderr
    assert "no tracks with lat and lon" in cli(*refit_arguments, "--site", "50,8", ok=False).stderr
