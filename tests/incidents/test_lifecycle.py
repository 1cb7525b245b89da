import json
import re

import pytest

import streamer
from streamer import Reading
from streamer.errors import InputError
from streamer.incidents.incident import IncidentUpdate
from streamer.incidents.open_incident import MAX_PATH_POINTS
from streamer.incidents.rules import parse_rule, parse_rules
from support.incident_trials import add_ticks, run_trial
from support.site_tracks import START_TIME

INTRUSION = {0: 1000, 100: 0}
"""It crosses the boundary at 80 s."""


def test_intrusion_opens_escalates_and_closes_once(airspace):
    trial = airspace.run(airspace.fly("rid-a", INTRUSION))
    updates = trial.incident_updates
    opened, escalated, closed = [update for update in updates if update.kind != "updated"]
    assert [opened.kind, escalated.kind, closed.kind] == ["opened", "escalated", "closed"]
    assert [update.revision for update in updates] == list(range(1, len(updates) + 1))
    assert (opened.incident.state, opened.incident.severity, opened.incident.rule) == (
        "open",
        "warning",
        "threat>=high",
    )
    assert opened.incident.time_to_entry == pytest.approx(START_TIME + 80 - opened.incident.opened_t, abs=4)
    incident = closed.incident
    assert re.fullmatch("[0-9a-f]{16}", incident.id)
    assert (incident.zone, incident.tracks, incident.severity) == ("zone-0", ("rid-a",), "critical")
    assert incident.entered_t == pytest.approx(START_TIME + 80.5, abs=1)
    assert (incident.closest_distance, incident.closed_t) == (0, START_TIME + 99 + 30)
    assert 0 < incident.closed_at - incident.closed_t < 3
    assert incident.explanation["summary"].startswith("rid-a: threat is high")
    assert incident.explanation["beliefs"] == opened.incident.beliefs
    assert [IncidentUpdate.from_json(json.loads(json.dumps(update.to_json()))) for update in updates] == updates


def test_harmless_transit_opens_nothing(airspace):
    assert airspace.run(airspace.fly("rid-a", {0: -800 + 600j, 160: 800 + 600j})).incident_updates == []


def test_turning_back_records_the_closest_approach(airspace):
    (incident,) = airspace.run(airspace.fly("rid-a", {0: 1000, 75: 250, 250: 2000})).incidents
    assert (incident.severity, incident.entered_t) == ("warning", None)
    assert incident.closest_distance == pytest.approx(50, abs=5)
    assert incident.closed_t < START_TIME + 120


def test_leaving_and_returning_within_the_quiet_time_is_one_incident(airspace):
    assert len(airspace.run(airspace.fly("rid-a", {0: 0, 20: 290, 40: 0, 60: 290, 80: 0})).incidents) == 1


def test_return_after_the_quiet_time_is_a_new_incident(airspace):
    first, second = airspace.run(airspace.fly("rid-a", {0: 0, 10: 5}), airspace.fly("rid-a", {60: 0, 70: 5})).incidents
    assert first.id != second.id
    assert first.closed_t < second.opened_t


def test_long_path_is_bounded_and_keeps_its_ends(airspace):
    (incident,) = airspace.run(airspace.fly("rid-a", {0: -150, 1500: 150})).incidents
    times = [point.t - START_TIME for point in incident.paths["rid-a"]]
    assert MAX_PATH_POINTS / 2 <= len(times) <= MAX_PATH_POINTS
    assert (times[0], times[-1], sorted(times)) == (0, 1499, times)


def test_clock_restart_continues_the_incident(airspace):
    restarted = airspace.fly("rid-a", {20: 0, 40: 0}, clock_offset=-START_TIME)
    (incident,) = airspace.run(airspace.fly("rid-a", {0: 0, 20: 0}), restarted).incidents
    assert incident.closed_t == pytest.approx(START_TIME + 70, abs=5)


def test_rule_on_a_model_without_positions():
    model = streamer.load_model("autonomy-paper")
    assert parse_rules(None, model) == []
    readings = [
        Reading(track, float(t), {f"B{k}": score for k in range(1, 20)}, received=START_TIME + t)
        for t in range(10)
        for track, score in (("poor", 5), ("good", 95))
    ]
    (incident,) = run_trial(model, None, add_ticks(readings, 400), rules=["Autonomy <= ii"]).incidents
    assert (incident.tracks, incident.rule, incident.state) == (("poor",), "autonomy<=II", "closed")
    assert (incident.zone, incident.position, incident.paths) == (None, None, {})


@pytest.mark.parametrize(
    ("text", "expected"),
    [("threat>low", {"medium", "high"}), ("threat<=medium", {"low", "medium"}), ("intent=survey", {"survey"})],
)
def test_rule_selects_states_in_the_order_of_the_model(airspace, text, expected):
    assert parse_rule(text, airspace.model).states == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("threat high", "write an output"),
        ("treat>=high", "did you mean 'threat'"),
        ("threat>=hihg", "did you mean 'high'"),
        ("threat>high", "holds for no state"),
    ],
)
def test_invalid_rule_is_rejected(airspace, text, message):
    with pytest.raises(InputError, match=message):
        parse_rule(text, airspace.model)


def test_clock_that_steps_an_hour_ahead_continues_the_incident(airspace):
    flights = airspace.fly("rid-a", {0: 0, 20: 5}), airspace.fly("rid-a", {20: 5, 60: 0}, clock_offset=3600)
    (incident,) = airspace.run(*flights).incidents
    assert incident.closed_t == pytest.approx(START_TIME + 59 + 30, abs=1)
