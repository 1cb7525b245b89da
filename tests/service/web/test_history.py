"""Compare the sampled history with reference lists."""

import random

import numpy as np
import pytest

from streamer import Engine, Reading, load_model
from streamer.engine.events import Tick
from streamer.model.model import resolve_model_path
from streamer.service.web.history import MAX_SAMPLES_PER_TRACK, NOT_RECORDED, History
from support.live_page import DIVING, HOVERING

MODEL = load_model("uav")


def sample_history(history, engine):
    for _ in history.sample_tracks(engine):
        pass


@pytest.mark.parametrize("ring_bytes", [2**20, 2000])
def test_a_series_is_the_end_of_what_was_published(ring_bytes):
    engine, history, chance, published = Engine(MODEL), History(MODEL, ring_bytes), random.Random(1), {}
    for t in range(60):
        moved = chance.sample("abcdefgh", 3)
        for belief in engine.step(
            [Reading(name, t, {"speed": chance.uniform(0, 20), "x": t, "y": 0}) for name in moved]
        ):
            published.setdefault(belief["track"], []).append(belief)
        sample_history(history, engine)
    trails = history.get_trails(4)
    for name, beliefs in published.items():
        series = history.get_series(name)
        assert (len(series["t"]) == len(beliefs)) == (ring_bytes > 2000)
        beliefs = beliefs[-len(series["t"]) :]
        assert series["t"].tolist() == [belief["t"] for belief in beliefs]
        expected = [list(belief["beliefs"]["intent"]["probability"].values()) for belief in beliefs]
        np.testing.assert_allclose(series["outputs"]["intent"]["probability"].T, expected, atol=1e-3)
        trail = trails["position"]["x"][trails["track"].index(name)]
        assert trail[~np.isnan(trail)].tolist() == series["t"][-4:].tolist()


def test_a_series_is_bounded_and_ends_with_its_track_or_clock():
    engine, history = Engine(MODEL), History(MODEL)

    def get_sample_times(*events):
        engine.step(events)
        sample_history(history, engine)
        return history.get_series("a")["t"].tolist()

    for t in range(1000, 1010 + MAX_SAMPLES_PER_TRACK):
        actual = get_sample_times(Reading("a", t, {"speed": 1}))
    assert actual == list(range(1010, 1010 + MAX_SAMPLES_PER_TRACK))
    assert get_sample_times(*(Reading("a", t, {"speed": 1}) for t in range(5))) == [4]
    assert get_sample_times(Tick(4e9), Reading("a", 9, {"speed": 1})) == [9]
    assert get_sample_times(Tick(4e9)) == history.get_latest(0)["track"] == []


def test_a_track_goes_stale_by_the_wall_clock():
    engine, history = Engine(MODEL), History(MODEL)
    engine.step([Reading("a", 5, {"speed": 1}, received=100)])
    sample_history(history, engine)
    stale = MODEL.spec.ageing.stale
    assert [history.get_latest(100 + age)["stale"].item() for age in (stale - 1, stale + 1)] == [False, True]


def test_tracks_may_expire_while_they_are_sampled():
    engine, history = Engine(MODEL), History(MODEL)
    engine.step([Reading(f"t{k}", 1, {"speed": 1}) for k in range(1000)])
    for _ in history.sample_tracks(engine):
        engine.step([Tick(4e9)])
    actual = history.get_latest(0)
    assert 0 < len(actual["track"]) == len(actual["age"]) < 1000


@pytest.mark.parametrize("ring_bytes", [2**20, 1500])
def test_a_series_survives_a_change_of_outputs(tmp_path, ring_bytes):
    engine, history = Engine(MODEL), History(MODEL, ring_bytes)
    for t in range(40):
        engine.step([Reading("a", t, HOVERING if t < 30 else DIVING, stage=f"S{t // 10}")])
        sample_history(history, engine)
    before = history.get_series("a")
    path = tmp_path / "model.yaml"
    path.write_text(resolve_model_path("uav").read_text().replace("\noutputs:\n", "\noutputs:\n  handling: {}\n"))
    engine = engine.transfer_tracks(load_model(path))
    history = history.convert_to(engine.model)
    engine.step([Reading("a", 40, DIVING)])
    sample_history(history, engine)
    after = history.get_series("a")
    count = len(after["t"]) - 1
    assert count == 40 if ring_bytes > 1500 else 10 < count < len(before["t"])
    for key in ("t", "valid_until", "stage"):
        assert after[key][:-1].tolist() == before[key][-count:].tolist()
    for name, columns in before["outputs"].items():
        for key, column in columns.items():
            np.testing.assert_array_equal(after["outputs"][name][key][..., :-1], column[..., -count:])
    added = after["outputs"]["handling"]
    assert added["verdict"].tolist() == [NOT_RECORDED] * count + [-1]
    assert np.isnan(added["probability"]).all(axis=0).tolist() == [True] * count + [False]


def test_a_series_has_nothing_of_an_unrelated_model():
    engine, history = Engine(MODEL), History(MODEL)
    engine.step([Reading("a", 1, DIVING)])
    sample_history(history, engine)
    series = history.convert_to(load_model("flight-log")).get_series("a")
    assert (series["stage"].tolist(), series["outputs"]["health"]["verdict"].tolist()) == ([NOT_RECORDED],) * 2
