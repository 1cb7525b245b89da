import pkgutil
import time

import msgpack
import numpy as np
import pandas as pd
import pytest

from streamer import Engine, Frame, Reading, StageChange, Tick, load_model
from streamer.engine import duplicate_filter
from tests.models import create_model, create_site_model

MODEL = create_site_model()


def compute_beliefs(*events, model=MODEL):
    return list(Engine(model).step(events))


def get_intent_probabilities(message):
    return list(message["beliefs"]["intent"]["probability"].values())


def infer_expected(evidence, node="intent"):
    return pytest.approx(MODEL.infer(evidence)[node].probability.tolist(), abs=1e-10)


def test_a_belief_message():
    (message,) = compute_beliefs(Reading("a", 12.5, {"range": 100.0, "warning": "N"}))
    assert {key: value for key, value in message.items() if key != "beliefs"} == {
        "track": "a", "t": 12.5, "valid_until": 22.5, "seq": 1, "stage": "cruise", "model": MODEL.fingerprint,
    }  # fmt: skip
    assert message["beliefs"]["intent"] == MODEL.infer({"range": 100, "warning": "quiet"})["intent"].to_dict()
    assert message["beliefs"]["level"]["state"] is None


def test_partial_readings_add_up_and_a_repeated_value_adds_no_certainty():
    readings = [Reading("a", k / 100, {"range": 300.0, "warning": None}) for k in range(1, 50)]
    assert get_intent_probabilities(
        compute_beliefs(Reading("a", 0, {"warning": "loud"}), *readings)[-1]
    ) == infer_expected({"range": 300, "warning": "loud"})


def test_a_reading_is_discounted_as_it_ages_and_then_is_ignorance():
    _, half, stale = compute_beliefs(
        Reading("a", 0, {"warning": "loud", "link": 90}), Reading("a", 6, {}), Reading("a", 10, {})
    )
    assert get_intent_probabilities(half) == infer_expected({"warning": {"mass": {"loud": 0.5, "any": 0.5}}})
    assert half["beliefs"]["level"]["coverage"] == pytest.approx(0.3)
    assert (get_intent_probabilities(stale), stale["valid_until"], stale["beliefs"]["intent"]["state"]) == (
        infer_expected({}),
        10,
        None,
    )
    assert get_intent_probabilities(
        compute_beliefs(Reading("a", 6, {"warning": "loud"}, ages={"warning": 6}))[0]
    ) == get_intent_probabilities(half)


def test_sensors_are_fused_by_reliability_and_their_conflict_is_published():
    message = compute_beliefs(
        Reading("a", 1, {"warning": "loud"}, "weak"), Reading("a", 0.5, {"warning": "quiet"}, "strong")
    )[1]
    assert get_intent_probabilities(message) == infer_expected({"warning": "quiet"})
    assert message["beliefs"]["intent"]["conflict"] >= 0.5
    total = compute_beliefs(Reading("a", 1, {"link": "good"}, "one"), Reading("a", 1, {"link": "poor"}, "two"))[1]
    assert (total["beliefs"]["level"]["conflict"], total["beliefs"]["level"]["state"]) == (1, None)


@pytest.mark.parametrize(
    ("rule", "masses"),
    [
        ("yager", {"quiet": 0.5, "any": 0.5}),
        ("dubois-prade", {"quiet": 0.5, "any": 0.5}),
        ("newest", {"quiet": 1}),
        ("pcr6", {"quiet": 5 / 6, "loud": 1 / 6}),
        ("average", {"quiet": 2 / 3, "loud": 1 / 6, "any": 1 / 6}),
    ],
)
def test_the_rule_of_fusion_is_the_models(rule, masses):
    readings = Reading("a", 1, {"warning": "loud"}, "weak"), Reading("a", 2, {"warning": "quiet"})
    message = compute_beliefs(*readings, model=create_site_model(**{"expire:": f"fusion: {rule}\nexpire:"}))[1]
    assert get_intent_probabilities(message) == infer_expected({"warning": {"mass": masses}})


def test_stages_for_one_track_and_for_all():
    first = [Reading(name, 1, {"link": 90, "battery": 10}) for name in "ab"]
    out = compute_beliefs(
        *first, StageChange("a", 2, "landing"), StageChange(None, None, "Landing"), Reading("c", 1, {})
    )
    assert [(m["track"], m["stage"], m["seq"]) for m in out[2:]] == [
        ("a", "landing", 2),
        ("b", "landing", 2),
        ("c", "landing", 1),
    ]
    assert (out[0]["beliefs"]["level"]["state"], out[2]["beliefs"]["level"]["state"]) == ("high", "low")


def test_a_late_stage_change_does_not_undo_a_newer_one():
    for track in ("a", None):
        step = Engine(MODEL).step(
            [StageChange(track, 500, "landing"), StageChange(track, 4, "cruise"), Reading("a", 501, {})]
        )
        assert (step[-1]["stage"], step.late) == ("landing", 1)


def test_duplicates_change_nothing_but_readings_that_share_a_time_both_count():
    near, far = Reading("a", 5, {"range": 100}), Reading("a", 5.0, {"range": 900.0})
    stream = [near, far, StageChange("a", 5, "landing"), *(Reading("a", t, {"link": t}) for t in range(6, 500))]
    engine = Engine(MODEL)
    assert get_intent_probabilities(engine.step(stream)[1]) == infer_expected({"range": 900})
    before = engine.snapshot()
    repeated_result = engine.step(stream)
    assert (len(repeated_result), repeated_result.duplicates, engine.snapshot()) == (0, len(stream), before)


def test_different_readings_are_not_taken_for_duplicates():
    grid = np.indices((50, 40, 40)).reshape(3, -1)
    step = Engine(MODEL).step([Frame(["a"] * grid.shape[1], grid[0] / 4, {"range": grid[1], "link": grid[2]})])
    assert step.duplicates == 0


def test_a_late_reading_never_overwrites_a_newer_one():
    for late in (99, 50, -5000):
        message = compute_beliefs(Reading("a", 100, {"range": 100}), Reading("a", late, {"range": 900}))[1]
        assert (message["t"], get_intent_probabilities(message)) == (100, infer_expected({"range": 100}))


@pytest.mark.parametrize(
    "t",
    [float("nan"), float("inf"), time.time() * 1000, time.time() + 200_000, "noon", True, 10**400],
    ids=["nan", "inf", "milliseconds", "future", "text", "truth", "huge"],
)
def test_an_absurd_time_is_refused_and_freezes_nothing(t):
    step = Engine(MODEL).step([Reading("a", t, {"range": 1}), Frame(["a", "a"], [t, 5], {"range": [1, 900]})])
    assert [(rejection.event, rejection.row) for rejection in step.refused] == [(0, None), (1, 0)]
    assert (step[0]["t"], step[0]["seq"]) == (5, 1)


@pytest.mark.parametrize("before", [30, 5000, 1.7e9])
def test_a_device_whose_clock_restarts_recovers(before):
    old = [Reading("a", before, {"range": 100, "warning": "loud"}), StageChange("a", before, "landing")]
    step = Engine(MODEL).step(
        [*old, StageChange("a", 0, "cruise"), *(Reading("a", t, {"range": 900}) for t in range(7))]
    )
    assert (step[-1]["t"], step[-1]["seq"], step[-1]["stage"], get_intent_probabilities(step[-1])) == (
        6,
        9,
        "cruise",
        infer_expected({"range": 900}),
    )
    assert [(n["previous"], n["state"]) for n in step.notices[1:]] == [(None, "approach"), ("approach", "pass")]


def test_messages_without_a_time_are_stamped_on_the_tracks_clock():
    out = compute_beliefs(
        Reading("a", 5, {}, received=1000), Reading("a", None, {}, received=1003), Reading("b", None, {}, received=1004)
    )
    assert [message["t"] for message in out] == [5, 8, 1004]


def test_a_bare_stage_before_the_first_reading_does_not_set_the_clock():
    message = compute_beliefs(StageChange("a", None, "landing"), Reading("a", 12.5, {"range": 100}))[1]
    assert (message["t"], message["stage"], get_intent_probabilities(message)) == (
        12.5,
        "landing",
        infer_expected({"range": 100}),
    )


def test_a_silent_track_expires_and_may_come_back():
    engine = Engine(MODEL)
    events = [Reading("a", 1, {"range": 1}, received=0), Reading("b", 1, {}, received=50), Tick(100)]
    step = engine.step([*events, Reading("a", 2, {}, received=101)])
    assert [(n["track"], n["event"]) for n in step.notices][-2:] == [("a", "expired"), ("a", "appeared")]
    assert (step[-1]["seq"], get_intent_probabilities(step[-1]), set(engine.tracks)) == (
        1,
        infer_expected({}),
        {"a", "b"},
    )


def test_the_verdict_has_hysteresis():
    values = [100, 355, 360, 500, 345, 100]
    out = compute_beliefs(
        *(Reading("a", t, {"range": value}) for t, value in enumerate(values)),
        model=create_site_model(**{"0.1, m": "0.1, max_ignorance: 1, m"}),
    )
    assert [m["beliefs"]["intent"]["state"] for m in out] == ["approach"] * 3 + ["pass"] * 2 + ["approach"]


BAD = [
    Reading("a", 2, {"range": "close"}),
    Reading("a", 2, {"range": [1]}),
    Reading("a", 2, {"range": 900, "warning": 7}),
    Reading("a", 2, {"rnage": 900}),
    Reading("a", 2, None),
    Reading("a", 2, {"range": 900}, ages={"range": -1}),
    Reading("a", 2, {"range": 900}, sensor=["x"]),
    Reading("a", 2, {"range": 900}, sensor="x" * 201),
    Reading("a", 2, {"range": 900}, stage="orbit"),
    Reading("", 2, {}),
    Reading(None, 2, {}),
    Reading("a\x00", 2, {}),
    StageChange("a", 2, "orbit"),
    StageChange(None, 2, None),
    Frame(["a"], 2, {"range": [1, 2]}),
    Frame(["a"], 2, {"range": 1}),
    Frame(["a"], [2, 3], {"range": [1]}),
    Frame("a", 2, {}),
    Frame([["a"]], 2, {"range": [900]}),
    Frame(["a"], 2, {"range": [{}]}, ages={"range": [1]}),
    Frame(["a"], 2, {"range": [10**400]}),
    "text",
]


@pytest.mark.parametrize("bad", BAD, ids=range(len(BAD)))
def test_a_bad_event_is_refused_and_harms_no_other(bad):
    good = Reading("a", 1, {"range": 100}), Frame(["a", "b"], 3, {"link": [90, None]}, ages={"link": [3, None]})
    step = Engine(MODEL).step([good[0], bad, good[1]])
    assert [rejection.event for rejection in step.refused] == [1]
    assert list(step) == compute_beliefs(*good)


@pytest.mark.filterwarnings("error")
def test_any_nan_is_an_absent_value():
    signalling = np.array([0x7FF0000000000001], np.uint64).view(float)
    assert get_intent_probabilities(compute_beliefs(Frame(["a"], 1, {"range": signalling}))[0]) == infer_expected({})


def test_unknown_fields_beside_known_ones_are_ignored():
    step = Engine(MODEL).step([Reading("a", 1, {"Range": 100, "colour": "red"})])
    assert (get_intent_probabilities(step[0]), step.ignored) == (infer_expected({"range": 100}), {"colour"})


def test_limits_on_tracks_and_sensors():
    engine = Engine(MODEL, max_tracks=1)
    step = engine.step([*(Reading("a", 1, {"link": 90}, f"s{k}") for k in range(17)), Reading("b", 1, {})])
    assert [rejection.event for rejection in step.refused] == [16, 17]
    later = engine.step([Reading("a", 100, {"range": 100}, "new")])
    assert get_intent_probabilities(later[0]) == infer_expected({"range": 100})


def generate_stream(seed, length=400):
    """Generate every kind of event, also out of order, for a few tracks, one of which has a high rate."""
    rng, clocks, events = np.random.default_rng(seed), dict.fromkeys("abcd", 1000.0), []
    for k in range(length):
        track, kind = str(rng.choice(list("aaaabcd"))), rng.random()
        clocks[track] = 0.0 if rng.random() < 0.01 else clocks[track] + float(rng.choice([0, 0.5, 1, 4]))
        t = None if rng.random() < 0.05 else clocks[track] - float(rng.choice([0, 0, 0, 3]))
        values = {name: float(rng.uniform(0, top)) for name, top in (("range", 800), ("link", 100), ("battery", 100))}
        values = {name: value for name, value in (values | {"warning": "loud"}).items() if rng.random() < 0.5}
        sensor, wall = str(rng.choice(["", "weak", "radar"])), 1e6 + 5.0 * k
        if kind < 0.08:
            events.append(StageChange(track if kind < 0.06 else None, t, str(rng.choice(MODEL.stages)), wall))
        elif kind < 0.16:
            events.append(Tick(wall) if kind < 0.12 or not events else events[rng.integers(len(events))])
        elif kind < 0.25:
            names = rng.choice(list("abcd"), 3).tolist()
            columns = {"range": rng.uniform(0, 800, 3), "warning": ["N", None, "bad"]}
            events.append(Frame(names, [clocks[name] for name in names], columns, sensor, received=wall))
        else:
            ages = {"range": 2.5} if kind < 0.35 else None
            events.append(Reading(track, t, values, sensor, ages, "landing" if kind > 0.97 else None, wall))
    return events


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "failing_function",
    [
        "engine.TrackRegistry.admit_rows",
        "pipeline.LatestValues.update",
        "pipeline.OutputSmoother.update",
        "engine.build_notices",
    ],
)
def test_a_step_that_raises_changes_nothing(seed, failing_function, monkeypatch):
    monkeypatch.setattr(duplicate_filter, "MIN_DIGEST_COUNT", 10)
    model, events = create_site_model(memory=5), generate_stream(seed, 200)
    engine, reference = Engine(model, max_tracks=3 + seed), Engine(model, max_tracks=3 + seed)
    target = f"streamer.engine.{failing_function}"
    original = pkgutil.resolve_name(target)

    def call_and_raise(*arguments):
        original(*arguments)
        raise MemoryError

    for start in range(0, len(events), 25):
        batch = events[start : start + 25]
        with monkeypatch.context() as patch, pytest.raises(MemoryError):
            patch.setattr(target, call_and_raise)
            engine.step(batch)
        assert list(engine.current()) == list(reference.current())
        step, expected = engine.step(batch), reference.step(batch)
        assert (list(step), step.notices, step.duplicates) == (list(expected), expected.notices, expected.duplicates)


@pytest.mark.parametrize("seed", range(4))
def test_threads_give_the_same_beliefs(seed, monkeypatch):
    monkeypatch.setattr("streamer.engine.pipeline.CHUNK_ROWS", 2)
    monkeypatch.setattr("streamer.engine.pipeline.MIN_PARALLEL_ROWS", 4)
    model, events = create_site_model(memory=5), generate_stream(seed)
    step, expected = (Engine(model, 3 + seed, thread_count=count).step(events) for count in (3, 1))
    assert (list(step), step.notices) == (list(expected), expected.notices)


def test_a_flood_of_new_names_evicts_only_tracks_with_one_message():
    engine = Engine(MODEL, max_tracks=10)
    engine.step([Reading("old", t, {"range": 100}) for t in (1, 2)])
    flood = engine.step([Reading(f"noise-{k}", 1, {"range": 100}) for k in range(1000)])
    assert (flood.evicted, flood.refused, len(engine.tracks)) == (991, [], 10)
    assert sum(notice["event"] == "expired" for notice in flood.notices) == 991
    step = engine.step([Reading(name, 3 + k, {"range": 100}) for k, name in enumerate(["new", "x", "new", "old"])])
    assert step.seq.tolist() == [1, 1, 2, 3]


def test_a_new_track_is_rejected_when_all_others_are_established():
    engine = Engine(MODEL, max_tracks=1)
    step = engine.step([Reading(name, t, {"range": 100}) for t, name in enumerate("aab")])
    assert "limit of 1 tracks" in step.refused[0].reason


def test_each_notice_has_its_own_id_also_when_a_track_returns():
    events = [Reading("a", 1, {"range": 100, "link": 90}, received=0.0), Tick(1000.0)]
    step = Engine(MODEL).step([*events, Reading("a", 1, {"range": 100, "link": 90}, received=2000.0)])
    assert len({notice["id"] for notice in step.notices}) == len(step.notices) >= 5
    assert Engine(MODEL).step(events).track_id == step.track_id[:1] != step.track_id[1:]


@pytest.mark.parametrize("memory_before", [0, 5])
def test_after_a_change_of_model_the_current_beliefs_are_the_new_models(memory_before):
    engine = Engine(create_site_model(memory=memory_before))
    engine.step([Reading("a", t, {"range": 900 if t < 5 else 100}) for t in range(6)])
    changed = create_site_model(memory=7)
    (belief,) = Engine.restore(changed, engine.snapshot()).current()
    (expected,) = compute_beliefs(Reading("a", 5, {"range": 100}), model=changed)
    assert (belief["beliefs"], belief["model"]) == (expected["beliefs"], changed.fingerprint)


@pytest.mark.parametrize("seed", range(6))
def test_any_split_into_batches_and_any_restore_give_the_same_beliefs(seed, monkeypatch):
    monkeypatch.setattr(duplicate_filter, "MIN_DIGEST_COUNT", 100)
    monkeypatch.setattr("streamer.engine.pipeline.CHUNK_ROWS", 150)
    model, events = create_site_model(memory=5 * (seed % 2)), generate_stream(seed)
    full_result = Engine(model).step(events)
    for sizes in ([1] * len(events), np.random.default_rng(seed).integers(0, 40, len(events))):
        engine, messages, notices, start = Engine(model), [], [], 0
        for size in sizes:
            step = engine.step(events[start : start + size])
            messages, notices, start = messages + list(step), notices + step.notices, start + size
            if size > 20:
                engine = Engine.restore(model, msgpack.unpackb(msgpack.packb(engine.snapshot())))
        assert messages == list(full_result)
        assert notices == full_result.notices
        latest = {message["track"]: message for message in messages}
        assert list(engine.current()) == [latest[name] for name in engine.tracks]


def test_held_values_match_a_plain_loop():
    """One sensor's newest value of each input, discounted by its age, is what `infer` gives for those masses."""
    rng, last_observation, now, events, expected = np.random.default_rng(0), None, 0, [], []
    for k in range(300):
        t, state = k - rng.integers(0, 4), rng.choice(["quiet", "loud", None])
        now = max(now, t) if k else t
        last_observation = (
            (t, state) if state and (not last_observation or t >= last_observation[0]) else last_observation
        )
        reliability = np.clip((10 - (now - last_observation[0])) / 8, 0, 1) if last_observation else 0
        expected.append(
            {
                "warning": {
                    "mass": {last_observation[1] if last_observation else "loud": reliability, "any": 1 - reliability}
                }
            }
        )
        events.append(Reading("a", int(t), {"warning": state, "link": k / 3}))
    for message, evidence in zip(compute_beliefs(*events), expected, strict=True):
        assert get_intent_probabilities(message) == infer_expected(evidence)


def test_a_frame_gives_the_beliefs_of_its_rows_as_columns():
    step = Engine(MODEL).step([Frame(["a", "b"], 1.0, {"range": [100, None], "warning": np.array(["N", "loud"])})])
    assert list(step) == compute_beliefs(
        Reading("a", 1, {"range": 100, "warning": "N"}), Reading("b", 1, {"warning": "loud"})
    )
    frame = step.to_frame()
    assert frame["track"] == ["a", "b"]
    assert frame["beliefs"]["intent"]["probability"]["pass"] == [
        get_intent_probabilities(message)[0] for message in step
    ]


def test_a_frame_takes_the_columns_of_a_pandas_table():
    table = pd.DataFrame({"track": ["a", "b"], "t": [1, 2], "range": [100, None], "warning": [None, "loud"]}, [7, 8])
    frame = Frame(table["track"], table["t"], dict(table[["range", "warning"]]))
    assert compute_beliefs(frame) == compute_beliefs(
        Reading("a", 1, {"range": 100}), Reading("b", 2, {"warning": "loud"})
    )


def test_a_model_without_inputs_gives_its_priors():
    model = create_model(outputs=["x"], bayesian={"x": {"states": ["a", "b"], "prior": [0.25, 0.75]}})
    (message,) = compute_beliefs(Reading("a", 1, {}), model=model)
    assert (message["beliefs"]["x"]["state"], message["beliefs"]["x"]["probability"]) == (None, {"a": 0.25, "b": 0.75})


@pytest.mark.parametrize("seed", range(4))
def test_a_snapshot_in_parts_has_the_state_of_its_start(seed, monkeypatch):
    monkeypatch.setattr("streamer.engine.slot_pool._COPY_CHUNK_BYTES", 1)
    engine, events = Engine(create_site_model(memory=5)), generate_stream(seed)
    engine.step(events[:100])
    expected = engine.snapshot()
    for index, state in enumerate(engine.iterate_snapshot()):
        engine.step(events[100 + 8 * index : 108 + 8 * index])
        last_state = state
    assert msgpack.unpackb(msgpack.packb(last_state)) == expected != engine.snapshot()


@pytest.mark.parametrize("changes", [{}, {"memory": 5}, {"[quiet, loud]": "[loud, quiet]"}])
def test_transferring_tracks_equals_restoring_a_snapshot(changes):
    engine, events, model = Engine(MODEL), generate_stream(7), create_site_model(**changes)
    engine.step(events[:200])
    expected, transferred = Engine.restore(model, engine.snapshot()), engine.transfer_tracks(model)
    assert list(transferred.current()) == list(expected.current())
    assert list(transferred.step(events[200:])) == list(expected.step(events[200:]))


def test_a_snapshot_serves_a_changed_model():
    engine = Engine(MODEL)
    engine.step([Reading("a", 1, {"range": 100, "warning": "loud"}, stage="landing")])
    changed = create_site_model(
        **{"[quiet, loud]": "[loud, quiet]", "  cruise:\n": "  cruise:\n  hover:\n", "inputs:": "inputs:\n  extra: {}"}
    )
    (message,) = Engine.restore(changed, engine.snapshot()).step([Reading("a", 2, {})])
    assert (message["seq"], message["stage"], get_intent_probabilities(message)) == (
        2,
        "landing",
        infer_expected({"range": 100, "warning": "loud"}),
    )


def test_expired_tracks_leave_no_memory_behind():
    engine = Engine(MODEL)
    for k in range(30):
        engine.step(
            [Tick(200.0 * k), Frame([f"{k}-{j}" for j in range(100)], 0, {"range": [1] * 100}, received=200.0 * k)]
        )
    assert len(engine._pipeline.slots.arrays["evaluated"]) < 300 > len(engine._pipeline.channels.arrays["value"])


def test_a_lagging_sensor_is_no_clock_restart_until_the_others_fall_silent():
    engine = Engine(load_model("autonomy-paper"))
    engine.step([Reading("a", 100.0, {"B1": 90}, sensor="gps")])
    lagging = [Reading("a", 72 + k / 10, {"B2": 90}, sensor="utc") for k in range(90)]
    assert set(engine.step(lagging).t) == {100.0}
    assert {reading["field"] for reading in engine.readings("a")} == {"B1", "B2"}
    engine.step([Reading("a", 200.0, {"B1": 90}, sensor="gps")])
    assert engine.step([Reading("a", 100.0 + k, {"B2": 90}, sensor="utc") for k in range(15)]).t[-1] == 114.0


def test_no_share_is_a_negative_zero():
    values = {"detection_range": np.arange(300.0).repeat(2)}
    step = Engine(load_model("uav")).step([Frame(np.arange(300).repeat(2), 1.0, values, ["a", "b"] * 300)])
    assert not np.signbit(step.results["autonomy"].matrix).any()
