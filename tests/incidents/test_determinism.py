from dataclasses import replace
from itertools import groupby, pairwise

import msgpack
import numpy as np
import pytest

from streamer import Engine, Frame
from streamer.engine.events import StageChange
from streamer.errors import StateError
from streamer.incidents.annotations import annotate_step
from streamer.incidents.authorization import Authorization, AuthorizedList
from streamer.incidents.monitor import IncidentMonitor
from streamer.incidents.replay import replay_incidents
from streamer.incidents.rows import IncidentRows, build_rows
from support.incident_trials import Trial, add_ticks, run_trial
from support.site_tracks import START_TIME

AUTHORIZED = AuthorizedList([Authorization("rid-0"), Authorization("rid-1")])


@pytest.fixture(scope="module")
def flights(airspace):
    """Drones that wander in and out of a zone, a cloned id, an echo that parts, and a track after all have expired."""
    rng, flights = np.random.default_rng(3), []
    for index in range(10):
        start = int(rng.integers(20))
        waypoints = {t + start: rng.uniform(-350, 350, 2) @ [1, 1j] for t in range(0, 121, 40)}
        echo_waypoints = waypoints | {start + 120: 900} if index == 1 else waypoints
        flights += [
            airspace.fly(f"rid-{index}", waypoints),
            airspace.fly(f"radar-{index}", echo_waypoints, interval=2.0),
        ]
    flights[0] = sorted(flights[0] + airspace.fly("rid-0", {60.5: 2000, 70: 2000}), key=lambda reading: reading.t)
    return [*flights, airspace.fly("rid-late", {500: 0, 520: 0}), airspace.fly("radar-late", {500: 0, 520: 0})]


@pytest.fixture(scope="module")
def events(flights):
    return add_ticks([reading for readings in flights for reading in readings])


@pytest.fixture(scope="module")
def expected(airspace, events):
    trial = run_trial(airspace.model, airspace.site, events, authorized=AUTHORIZED)
    assert {incident.cause for incident in trial.incidents} == {"rule", "duplicate_id", "left_authorized"}
    return trial


@pytest.mark.parametrize("seed", range(3))
def test_splits_restores_and_serialization_change_nothing(airspace, events, expected, seed):
    rng, model, trial = np.random.default_rng(seed), airspace.model, Trial()
    engine, monitor = Engine(model, site=airspace.site), IncidentMonitor(model, authorized=AUTHORIZED)
    for start, stop in pairwise([0, *sorted(rng.integers(len(events), size=300)), len(events)]):
        step = engine.step(events[start:stop])
        output = monitor.process_rows(IncidentRows.from_bytes(build_rows(step, events[start:stop]).to_bytes()))
        annotate_step(step, output.annotations)
        trial.add_step(step, output)
        if rng.random() < 0.2:
            snapshot = msgpack.unpackb(msgpack.packb(monitor.create_snapshot()))
            monitor = IncidentMonitor(model, authorized=AUTHORIZED)
            monitor.restore_snapshot(snapshot)
    assert trial == expected


@pytest.mark.parametrize("to_column", [list, np.array])
def test_frames_give_the_same_as_readings(airspace, events, expected, to_column):
    framed_events = []
    for (sensor, received), group in groupby(events, lambda event: (getattr(event, "sensor", None), event.received)):
        if sensor is None:
            framed_events += group
            continue
        readings = list(group)
        values = {name: to_column([reading.values[name] for reading in readings]) for name in readings[0].values}
        framed_events.append(Frame([r.track for r in readings], readings[0].t, values, sensor, received=received))
    assert run_trial(airspace.model, airspace.site, framed_events, authorized=AUTHORIZED) == expected


def test_replay_of_one_track_after_the_other_equals_the_live_run(airspace, flights, expected):
    engine = Engine(airspace.model, site=airspace.site)
    batches = [[replace(reading, received=START_TIME + 1000) for reading in readings] for readings in flights]
    steps = [engine.step(batch) for batch in batches]
    monitor = IncidentMonitor(airspace.model, authorized=AUTHORIZED)
    updates = []
    steps = list(replay_incidents(monitor, zip(steps, batches, strict=True), updates.extend))

    def list_comparable(incident_updates):
        cleared = dict.fromkeys(("id", "opened_at", "updated_at", "entered_at", "closed_at"))
        records = [(update.revision, update.kind, update.incident.to_json() | cleared) for update in incident_updates]
        return sorted(records, key=lambda record: (record[2]["opened_t"], record[2]["tracks"][0], record[0]))

    assert list_comparable(updates) == list_comparable(expected.incident_updates)
    assert {update.incident.opened_at for update in updates} == {None}
    marks = {(message["track"], message["t"]): message.get("same_as") for step in steps for message in step}
    assert marks == {(track, t): keys.get("same_as") for track, t, keys in expected.annotations}


def test_rejected_rows_and_stage_changes_keep_the_columns_aligned(airspace):
    values = {"lat": [47.1, "north", "47.3", ""], "lon": [8.1, 8.2, 8.3, None], "speed": [1, 1, 1, 1]}
    events = [
        Frame(["a", "b", "c", "d"], [1.0, 2.0, None, 4.0], values, ["s1", "s2", "s3", None], received=START_TIME),
        Frame(None, None, None),
        StageChange("a", None, "S1", received=START_TIME + 1),
    ]
    rows = build_rows(Engine(airspace.model).step(events), events)
    assert (rows.track, rows.sensor) == (["a", "c", "d", "a"], ["s1", "s3", "", ""])
    np.testing.assert_array_equal(rows.readings["lat"], [47.1, 47.3, np.nan, np.nan])
    assert (rows.readings["received"] - START_TIME).tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize("batch_size", [7, 1000])
def test_flood_of_names_is_bounded_and_evicts_no_followed_track(airspace, batch_size):
    flights = [airspace.fly(track, {0: 0, 40: 0}) for track in ("rid-0", "radar-0")]
    flights += [airspace.fly(f"rid-flood{k}", {10 + k / 10: 900 + 50 * k, 10.5 + k / 10: 900}) for k in range(200)]
    events, trial = add_ticks([reading for readings in flights for reading in readings]), Trial()
    engine = Engine(airspace.model, site=airspace.site)
    monitor = IncidentMonitor(airspace.model, authorized=AUTHORIZED, max_tracks=20)
    for start in range(0, len(events), batch_size):
        step = engine.step(batch := events[start : start + batch_size])
        trial.add_step(step, monitor.process_step(step, batch))
    assert len(monitor.create_snapshot()["tracks"]["names"]) == 1 + 20
    assert all(
        "authorized" in keys for track, t, keys in trial.annotations if track == "radar-0" and t > START_TIME + 9
    )


def test_snapshot_of_another_version_is_rejected(airspace):
    monitor = IncidentMonitor(airspace.model)
    with pytest.raises(StateError, match="format 99"):
        monitor.restore_snapshot(monitor.create_snapshot() | {"version": 99})
