import math
from datetime import UTC, datetime

import pytest

from streamer import Engine
from streamer.errors import InputError
from streamer.incidents.authorization import Authorization, AuthorizedList, load_authorized
from streamer.incidents.monitor import IncidentMonitor
from support.site_tracks import START_TIME

INTRUSION = {0: 1000, 100: 0}
AUTHORIZED = AuthorizedList([Authorization("RID-own", "roof survey")])


@pytest.mark.parametrize("waypoints", [INTRUSION, {0: 0, 60: 150}])
@pytest.mark.parametrize("remote_id_latency", [0.0, 2.0])
def test_authorized_drone_and_its_echo_are_marked_and_open_nothing(airspace, waypoints, remote_id_latency):
    remote_id = airspace.fly("rid-own", waypoints, latency=remote_id_latency)
    trial = airspace.run(airspace.fly("radar-1", waypoints, interval=2.0), remote_id, authorized=AUTHORIZED)
    assert trial.incident_updates == []
    marks = [keys.get("authorized") for _, t, keys in trial.annotations if t > START_TIME + 20]
    assert marks == [{"id": "RID-own", "name": "roof survey"}] * len(marks)


@pytest.mark.parametrize(
    ("entry", "expected_count"),
    [
        ({"zone": "zone-0"}, 0),
        ({"zone": "zone-1"}, 1),
        ({"start": START_TIME, "end": START_TIME + 200}, 0),
        ({"end": START_TIME + 90}, 1),
        ({"start": START_TIME + 200}, 1),
    ],
)
def test_authorization_is_limited_to_its_zone_and_window(airspace, entry, expected_count):
    flights = airspace.fly("rid-own", INTRUSION), airspace.fly("radar-1", INTRUSION)
    trial = airspace.run(*flights, authorized=AuthorizedList([Authorization("rid-own", **entry)]))
    assert len(trial.incidents) == expected_count


def test_dated_window_uses_the_arrival_time_of_a_clock_without_date():
    entry = Authorization("a", start=START_TIME, end=START_TIME + 60)
    assert [entry.includes_time(5.0, START_TIME + seconds) for seconds in (-1, 30, 61)] == [False, True, False]


def test_intruder_beside_an_authorized_drone_opens_an_incident(airspace):
    own = [airspace.fly(track, INTRUSION) for track in ("rid-own", "radar-1")]
    trial = airspace.run(*own, airspace.fly("radar-2", {0: 1000 + 14j, 100: 14j}), authorized=AUTHORIZED)
    assert [incident.tracks for incident in trial.incidents] == [("radar-2",)]


def test_track_that_parts_opens_an_incident_even_far_from_a_zone(airspace):
    echo = airspace.fly("radar-1", {0: 900, 40: 900, 80: 1300})
    (incident,) = airspace.run(airspace.fly("rid-own", {0: 900, 80: 900}), echo, authorized=AUTHORIZED).incidents
    assert (incident.cause, incident.tracks) == ("left_authorized", ("radar-1",))
    assert START_TIME + 42 < incident.opened_t < START_TIME + 52


@pytest.mark.parametrize(("resume_seconds", "expected_count"), [(50, 0), (90, 1)])
def test_echo_stays_authorized_through_a_short_gap_only(airspace, resume_seconds, expected_count):
    remote_id = airspace.fly("rid-own", {0: 0, 30: 0}) + airspace.fly("rid-own", {resume_seconds: 0, 100: 0})
    trial = airspace.run(remote_id, airspace.fly("radar-1", {0: 0, 100: 0}), authorized=AUTHORIZED)
    assert len(trial.incidents) == expected_count


@pytest.mark.parametrize(("position", "sensor"), [(150j, "rid"), (3000, "other")])
def test_one_id_at_two_positions_opens_one_incident(airspace, position, sensor):
    clone = airspace.fly("rid-own", {20.5: position, 60: position}, sensor=sensor)
    trial = airspace.run(airspace.fly("rid-own", {0: 0, 120: 0}), clone, authorized=AUTHORIZED)
    (incident,) = trial.incidents
    assert incident.cause == "duplicate_id"
    assert incident.opened_t < START_TIME + 24
    marks = {t - START_TIME: "authorized" in keys for _, t, keys in trial.annotations}
    assert (marks[10], marks[40], marks[110]) == (True, False, True)


def test_wrong_timestamps_do_not_hide_a_duplicate(airspace):
    clone = airspace.fly("rid-own", {20.5: 2000, 60: 2000}, sensor="other", clock_offset=-100.0)
    trial = airspace.run(airspace.fly("rid-own", {0: 0, 60: 0}), clone, authorized=AUTHORIZED)
    assert [incident.cause for incident in trial.incidents] == ["duplicate_id"]


def test_position_glitches_and_late_readings_are_no_duplicate(airspace):
    waypoints = {0: -900, 90: 900}
    readings = airspace.fly("rid-own", waypoints)
    for index in (20, 40, 41, 42, 70):
        readings[index].values["lat"] += 0.01
    assert airspace.run(readings, authorized=AUTHORIZED).incidents == []
    late_readings = airspace.fly("rid-own", waypoints, sensor="buffered", latency=8.0)
    assert airspace.run(airspace.fly("rid-own", waypoints), late_readings, authorized=AUTHORIZED).incidents == []


def test_single_reading_of_an_intruder_opens_on_a_tick(airspace):
    (incident,) = airspace.run(airspace.fly("radar-1", {0: 0, 1: 0}), authorized=AUTHORIZED).incidents
    assert incident.opened_t == START_TIME
    assert 6 <= incident.opened_at - START_TIME < 9


def test_replacing_the_list_applies_to_live_tracks(airspace):
    engine, monitor = Engine(airspace.model, site=airspace.site), IncidentMonitor(airspace.model)
    readings, kinds = airspace.fly("rid-own", {0: 0, 120: 0}), []
    for start, authorized in ((0, AuthorizedList()), (40, AUTHORIZED), (80, AuthorizedList())):
        monitor.set_authorized(authorized)
        output = monitor.process_step(engine.step(events := readings[start : start + 40]), events)
        kinds.append([update.kind for update in output.incident_updates if update.kind != "updated"])
        assert ("authorized" in monitor.get_annotations(["rid-own"])) == bool(authorized)
    assert kinds == [["opened"], ["closed"], ["opened"]]


def test_table_is_read(airspace, tmp_path):
    path = tmp_path / "authorized.csv"
    path.write_text("ID;Name;Zone;From;Until;Notes\n007;Roof;ZONE-0;2027-03-14T10:00+01:00;2027-03-15;x\nB;;;;;\n")
    start, end = datetime(2027, 3, 14, 9, tzinfo=UTC), datetime(2027, 3, 16, tzinfo=UTC)
    assert load_authorized(path, airspace.site).entries == (
        Authorization("007", "Roof", "zone-0", start.timestamp(), end.timestamp()),
        Authorization("B", None, None, -math.inf, math.inf),
    )


@pytest.mark.parametrize(
    ("text", "expected"), [("id\n", []), ("id,zone\n", []), ("id\nSERIAL-X\n4711\n", ["SERIAL-X", "4711"])]
)
def test_minimal_tables(tmp_path, text, expected):
    (path := tmp_path / "authorized.csv").write_text(text)
    assert [entry.id for entry in load_authorized(path).entries] == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("serial,name\nA,x\n", "unknown column 'id'"),
        ("id,name\nA,x\n,y\n", "row 3, column 'id': it is empty"),
        ("id,zone\nA,zone0\n", "row 2, column 'zone': unknown zone"),
        ("id,valid until\nA,2027-03-14\n", "rename it to 'until'"),
        ("id\nA\n4711\n", "read as units"),
        ("id,from\nA,08:00\n", "'08:00' has no date"),
        ("id,from\nA,46460.33\n", "'46460.33' has no date"),
        ("id,until\nA,soon\n", "is not a time"),
        ("id,from,until\nA,2027-03-14,2027-03-12\n", "not after `from`"),
    ],
)
def test_invalid_table_is_rejected(airspace, tmp_path, text, message):
    (path := tmp_path / "authorized.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        load_authorized(path, airspace.site)
