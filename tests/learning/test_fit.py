from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from streamer import Engine, Frame, InputError, load_model
from streamer.learning.fitting.dataset import read_examples
from streamer.learning.fitting.discretization import discretize_column
from streamer.learning.fitting.features import build_candidate_motion, compute_input_columns
from streamer.learning.fitting.folds import assign_grouped_folds
from streamer.learning.fitting.pipeline import Settings, fit_model
from streamer.learning.fitting.training_set import select_evenly_spaced_rows
from streamer.model.model import parse_model
from streamer.model.schema.motion import SiteSpec
from streamer.offline.evaluation import score_model
from tests.learning.tracks import generate_blobs, generate_flight, generate_flights


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    def examples(table, **options):
        path = tmp_path_factory.mktemp("data") / "data.csv"
        table.to_csv(path, index=False)
        return read_examples(path, "label", **options)

    return examples


def fit_and_parse(examples, **settings):
    return parse_model(fit_model(examples, Settings(**settings)).text)


@pytest.fixture(scope="module")
def turning_model(read):
    return fit_and_parse(read(generate_flights(16, seed=1, seconds=120)), inputs=8)


@pytest.fixture(scope="module")
def tabular_model(read):
    return fit_and_parse(read(generate_blobs(600, seed=1)))


def compute_beliefs(model, table, sensor=""):
    values = {name: table[name].to_numpy() for name in ("x", "y", "speed", "course")}
    return Engine(model).step([Frame(["a"] * len(table), table.t.to_numpy(), values, sensor)]).results["label"]


def test_a_plain_table_comes_near_the_bayes_optimum(read, tabular_model):
    table = generate_blobs(3000, seed=2)
    angles = 2 * np.pi * np.arange(3) / 3
    distances = (table.a.to_numpy()[:, None] - 1.5 * np.cos(angles)) ** 2
    distances += (table.b.to_numpy()[:, None] - 1.5 * np.sin(angles)) ** 2
    result = score_model(read(table, model=tabular_model), tabular_model)
    assert result.accuracy > np.mean(distances.argmin(axis=1) == np.arange(3000) % 3) - 0.02
    assert result.calibration_error < 0.05
    assert not tabular_model.warnings


def test_copies_of_a_column_are_not_counted_again(read):
    table = generate_blobs(600, seed=1, spread=1.5)
    copied = table.assign(**{f"a{k}": table.a + np.random.default_rng(k).normal(0, 0.01, 600) for k in range(8)})
    losses = []
    for data in (table, copied):
        model, test = fit_and_parse(read(data)), generate_blobs(2000, seed=2, spread=1.5)
        losses.append(
            score_model(read(test.assign(**{f"a{k}": test.a for k in range(8)}), model=model), model).log_loss
        )
    assert losses[1] < losses[0] + 0.03


def test_little_data_missing_values_and_absurd_values_give_ignorance(read, tabular_model):
    case = {"a": 1.5, "b": 0.0, "noise": 0.0}
    typical = tabular_model.infer(case)["label"]
    assert typical.state == "c00" and typical.ignorance < 0.05
    assert fit_and_parse(read(generate_blobs(6, seed=1))).infer(case)["label"].ignorance > 0.25
    assert tabular_model.infer({"a": 1.5})["label"].ignorance > 0.3
    for absent in (tabular_model.infer({})["label"], tabular_model.infer(case | {"a": 500.0})["label"]):
        assert absent.state is None and absent.probability.max() < 0.5


def test_labels_without_a_pattern_get_no_confident_answer(read):
    table = generate_blobs(300, seed=3)
    model = fit_and_parse(read(table.assign(label=np.random.default_rng(0).permutation(table.label))))
    assert score_model(read(generate_blobs(300, seed=4), model=model), model).confident == 0


def test_the_same_seed_gives_the_same_file(read):
    examples = read(generate_blobs(60, seed=1))
    assert fit_model(examples, Settings(seed=3)).text == fit_model(examples, Settings(seed=3)).text


def test_a_dozen_states_need_no_power_set(read):
    model = fit_and_parse(read(generate_blobs(720, seed=1, classes=12)))
    result = score_model(read(generate_blobs(720, seed=2, classes=12), model=model), model)
    assert result.accuracy > 0.9 and result.answered > 0.9


def test_categories_and_awkward_names_survive_the_file(read):
    table = generate_blobs(120, seed=1)[["noise", "label"]]
    table["a: #1"] = table.label.map({"c00": "no", "c01": "x|y", "c02": "any"})
    table["label"] = table.label.map({"c00": "1.50", "c01": "a, b|c", "c02": "yes"})
    model = fit_and_parse(read(table))
    assert model.states["label"] == ("1.50", "a/b/c", "yes")
    assert score_model(read(table, model=model), model).accuracy == 1
    unseen = score_model(read(table.assign(**{"a: #1": "new"}), model=model), model)
    assert "120 values counted as missing" in unseen.notes[-1]


EXPERTS = """
format: 1
name: experts
outputs: [label]
inputs:
  a: {states: [west, east], grades: {cuts: [0], en: 0.05}}
evidence:
  label:
    states: [c00, c01]
    tables: [{parents: [a], rows: {east: {%s: 0.9, any: 0.1}, west: {%s: 0.9, any: 0.1}}}]
"""


@pytest.mark.parametrize(("rows", "order"), [(4, ("c00", "c01")), (400, ("c01", "c00"))])
def test_experts_carry_little_data_and_much_data_overrules_them(read, rows, order):
    start = parse_model(EXPERTS % order)
    model = fit_and_parse(read(generate_blobs(rows, seed=1, classes=2), start=start), start=start)
    assert "by_experts" in model.states
    assert score_model(read(generate_blobs(1000, seed=2, classes=2), model=model), model).accuracy > 0.9


def test_training_sees_the_tracked_quantities_that_the_engine_derives(read):
    table, model = generate_flights(3, seed=1, seconds=60), load_model("uav")
    examples = read(table)
    last_rows = np.flatnonzero(np.diff(examples.track, append=-1))
    columns = compute_input_columns(examples, model.spec.motion, last_rows)
    engine, tracks, names = Engine(model), examples.track.astype(str), list(model.spec.motion.tracked)
    engine.step(
        [Frame(tracks.tolist(), examples.t, {name: examples.values[name] for name in ("x", "y", "speed", "course")})]
    )
    expected = engine.get_latest_values(tracks[last_rows].tolist(), names)
    assert np.isfinite(expected).mean() > 0.5
    np.testing.assert_allclose(np.column_stack([columns[name] for name in names]), expected)


def test_a_site_holds_beside_experts_who_have_none(read):
    table, start = generate_flights(4, seed=1, seconds=20), load_model("uav")
    table = table.assign(lat=50 + table.y / 111e3, lon=8 + table.x / 71e3).drop(columns=["x", "y"])
    examples = read(table.assign(label=table.label.map({"straight": "transit", "circling": "loiter"})), start=start)
    model = fit_and_parse(replace(examples, label="intent"), start=start, site=SiteSpec(lat=50, lon=8), inputs=2)
    assert (model.spec.motion.site.lat, model.spec.motion.site.lon) == (50, 8)


def test_a_word_among_a_few_numbers_is_a_category_unless_it_is_a_slip(read):
    table = generate_blobs(30, seed=1)
    values = read(table.assign(doors=["2", "4", "more"] * 10), ignore=["a, noise"]).values
    assert list(values) == ["b", "doors"] and set(values["doors"]) == {"2", "4", "more"}
    with pytest.raises(InputError, match="row 31, column 'doors'"):
        read(table.assign(doors=["2"] * 15 + ["4"] * 14 + ["4o"]))


def test_a_column_of_ticket_codes_is_an_identifier():
    examples = read_examples(Path(__file__).parent / "samples" / "ticket_codes.csv", "label")
    assert list(examples.values) == ["size"] and "'code' left out: an identifier" in examples.notes


def test_tracks_with_the_same_readings_share_a_group(read):
    table = generate_flights(3, seed=1, seconds=20)
    copy = table[table.track == "f1"].assign(track="copy", t=lambda rows: rows.t + 500, label="straight")
    examples = read(pd.concat([table, copy]))
    assert [examples.group_names[group] for group in examples.group[::20]] == ["f0", "f1", "f2", "f1"]


def test_tracks_are_learned_from_their_motion(read, turning_model):
    result = score_model(read(generate_flights(10, seed=2), model=turning_model), turning_model)
    assert result.balanced_accuracy > 0.97 and result.answered > 0.9
    assert result.verdict_changes <= 4 and result.time_to_right_verdict <= 5
    assert len(turning_model.spec.inputs) == 8 and not turning_model.warnings


def test_beliefs_do_not_depend_on_the_rate_the_place_the_clock_or_the_sensor(turning_model):
    fast = generate_flight("circling", np.random.default_rng(5), rate=10)
    slow = compute_beliefs(turning_model, fast[::10]).probability
    assert np.abs(compute_beliefs(turning_model, fast).probability[::10] - slow)[10:].mean() < 0.03
    moved = fast[::10].assign(x=fast.x + 1e5, t=fast.t + 1e9)
    assert compute_beliefs(turning_model, moved).probability == pytest.approx(slow, abs=1e-5)
    assert compute_beliefs(turning_model, fast[::10], ["one", "two"] * 120).probability == pytest.approx(slow, abs=1e-6)


def test_a_first_reading_and_an_unfamiliar_flight_get_no_verdict(turning_model):
    assert compute_beliefs(turning_model, generate_flight("straight", np.random.default_rng(5))).state[0] is None
    novel = compute_beliefs(turning_model, generate_flight("circling", np.random.default_rng(5), speed=4, turn=60))
    assert set(novel.state[10:]) == {None} and novel.probability[10:].max() < 0.8


def test_fitting_sees_the_features_that_the_engine_serves(read, turning_model):
    examples = read(generate_flights(3, seed=3, seconds=3000))
    last = np.flatnonzero(np.diff(examples.track, append=-1))
    columns = compute_input_columns(examples, turning_model.spec.motion, last)
    engine = Engine(turning_model)
    engine.step([Frame(examples.track.astype(str).tolist(), examples.t, examples.values)])
    for track in range(3):
        engine_values = {reading["field"]: reading["value"] for reading in engine.readings(str(track))}
        assert {name: columns[name][track] for name in columns} == pytest.approx(
            {name: engine_values[name] for name in columns}
        )


def test_identifiers_places_and_clocks_are_never_features(read):
    table = generate_flights(20, seed=1, seconds=30).reset_index(drop=True)
    number = table.track.str[1:].astype(int)
    leaks = {
        "Platform": "p" + (number % 2).astype(str),
        "operator": "o" + (number % 10).astype(str),
        "hull": 1000 + number,
        "home_lat": table.x,
        "since_start": table.t * 1000,
        "dt": table.y,
        "message": np.arange(len(table)),
    }
    examples = read(table.assign(**leaks, vibration=np.random.default_rng(0).random(len(table))))
    assert set(examples.values) == {"x", "y", "speed", "course", "vibration"}
    assert not {feature.of for feature in build_candidate_motion(examples, None).features.values()} & {
        "range",
        "course",
    }
    cases = generate_blobs(30, seed=1).rename(columns={"a": "x", "b": "height"})
    assert set(read(cases.assign(number=np.arange(30), sample_id=7 * np.arange(30) % 11)).values) == {
        "x",
        "height",
        "noise",
    }


def test_no_border_parts_values_that_differ_by_rounding():
    column = np.concatenate((np.geomspace(1e-80, 1e-20, 50), 0.3 + np.arange(50) * 1e-16, np.ones(50)))
    actual = discretize_column(column, np.ones(150), 10)
    assert actual.codes.tolist() == [0] * 50 + [1] * 50 + [2] * 50
    assert actual.input_spec["clouds"]["medium"]["ex"] == [0.15, 0.65]


def test_shuffled_serial_numbers_are_no_feature_but_whole_measurements_are(read):
    rng = np.random.default_rng(0)
    table = generate_blobs(150, seed=1).assign(
        specimen=1000 + rng.permutation(450)[:150], mass=rng.permutation(10**5)[:150]
    )
    assert set(read(table).values) == {"a", "b", "noise", "mass"}


def test_tracks_under_an_unusual_name_are_never_merged(read):
    table = generate_flights(4, seed=1, seconds=10).rename(columns={"track": "outing"})
    assert read(table, group="outing").track.tolist() == np.repeat(range(4), 10).tolist()
    with pytest.raises(InputError, match="no column names the tracks"):
        read(table)


def test_a_plain_case_takes_nothing_from_the_row_before(tabular_model):
    values = {"a": [1.5, None], "b": [0.0, 1.3]}
    replayed = Engine(tabular_model).step([Frame(["table"] * 2, [0.0, 1.0], values)]).results["label"]
    assert replayed.probability == pytest.approx(tabular_model.infer(values)["label"].probability)


def test_rows_may_come_in_any_order(read):
    table = generate_flights(1, seed=1, seconds=30)
    assert read(table.sample(frac=1, random_state=0)).values["x"] == pytest.approx(table.x.to_numpy())


def test_folds_keep_groups_whole_and_spread_the_states():
    group = np.repeat(np.arange(30), 7)
    truth = group % 3
    fold = assign_grouped_folds(truth, group, 5, np.random.default_rng(0))
    assert (fold.reshape(30, 7).std(axis=1) == 0).all()
    assert (np.bincount(fold * 3 + truth) == 14).all()


def test_long_tracks_are_thinned_first(read):
    table = generate_flights(3, seed=1, seconds=500)
    examples = read(table[(table.track != "f0") | (table.t < 20)])
    assert np.bincount(examples.track[select_evenly_spaced_rows(examples, 220)]).tolist() == [20, 100, 100]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.assign(label="a"), "only one label"),
        (lambda table: table.assign(label=table.a), "limit is 32"),
        (lambda table: table.assign(label=None), "is empty"),
        (lambda table: table.assign(a=1, b=2, noise=3), "no column can be a feature"),
    ],
)
def test_data_that_cannot_be_fitted_is_refused(read, change, message):
    with pytest.raises(InputError, match=message):
        fit_and_parse(read(change(generate_blobs(90, seed=1))))


def test_the_shipped_aircraft_model_doubts_other_missions(data):
    model = load_model("aircraft")
    assert score_model(read_examples(data / "aircraft_unseen.csv.gz", "label", model=model), model).confident <= 0.1


def test_vessels_are_recognised_on_trips_left_out(data):
    examples = read_examples(data / "vessel_activity.csv.gz", "label")
    result = score_model(
        examples.select_rows(examples.track % 3 == 1), fit_and_parse(examples.select_rows(examples.track % 3 != 1))
    )
    assert result.balanced_accuracy > 0.8 and result.log_loss < 0.45


def test_one_track_with_times_of_day_runs_on_past_midnight(tmp_path):
    rows = [f"{(23 + k // 60) % 24}:{k % 60:02d}:00,{50 + k / 1000},8,{'ab'[k // 60]}" for k in range(120)]
    (tmp_path / "night.csv").write_text("\n".join(["time,lat,lon,label", *rows]))
    assert np.diff(read_examples(tmp_path / "night.csv", "label").t).tolist() == [60] * 119
