"""Readings that a broker queued while the service was down, and that arrive in one burst."""

from dataclasses import replace

import pytest

from streamer.engine.events import Tick
from streamer.incidents.authorization import Authorization, AuthorizedList
from support.incident_trials import add_ticks, run_trial
from support.site_tracks import START_TIME

INTRUSION = {0: 1000, 80: 40, 160: 40 + 100j}
"""It crosses the boundary at 66.7 s."""


def run_with_outage(airspace, flights, start_seconds, stop_seconds, **monitor_arguments):
    start, stop = START_TIME + start_seconds, START_TIME + stop_seconds
    events = [
        replace(event, received=stop + (event.received - stop) / 1000) if start < event.received < stop else event
        for event in add_ticks([reading for readings in flights for reading in readings])
        if not (isinstance(event, Tick) and start < event.received < stop)
    ]
    return run_trial(airspace.model, airspace.site, events, **monitor_arguments)


def remove_times(readings):
    return [replace(reading, t=None) for reading in readings]


@pytest.mark.parametrize("outage", [(55, 60), (55, 70), (40, 65), (20, 65)])
@pytest.mark.parametrize("has_radar_times", [True, False])
@pytest.mark.parametrize(("authorized_ids", "expected"), [([], [{"rid-a", "radar-a"}]), (["rid-a"], [])])
def test_burst_of_untimed_fixes_keeps_the_link(airspace, outage, has_radar_times, authorized_ids, expected):
    radar = airspace.fly("radar-a", INTRUSION)
    flights = (
        remove_times(airspace.fly("rid-a", INTRUSION, latency=0.2)),
        radar if has_radar_times else remove_times(radar),
    )
    trial = run_with_outage(airspace, flights, *outage, authorized=AuthorizedList(map(Authorization, authorized_ids)))
    assert [set(incident.tracks) for incident in trial.incidents] == expected


def test_track_that_parts_during_an_outage_opens_an_incident(airspace):
    flights = (
        remove_times(airspace.fly("rid-a", {0: 0, 90: 0})),
        airspace.fly("radar-b", {0: 0, 30: 0, 45: 150, 90: 150}),
    )
    trial = run_with_outage(airspace, flights, 30, 45, authorized=AuthorizedList([Authorization("rid-a")]))
    assert [(incident.tracks, incident.cause) for incident in trial.incidents] == [(("radar-b",), "left_authorized")]


@pytest.mark.parametrize(
    ("clock_offset", "start_seconds"), [(0, 20), (-18, 20), (-3600, 20), (-START_TIME, 20), (0, -1)]
)
def test_dates_do_not_depend_on_an_outage(airspace, clock_offset, start_seconds):
    flight = airspace.fly("rid-a", {0: 1000, 80: 40, 160: -920, 300: -2600}, clock_offset=clock_offset)
    (expected,) = airspace.run(flight).incidents
    (incident,) = run_with_outage(airspace, [flight], start_seconds, 250).incidents
    assert expected.entered_at == pytest.approx(START_TIME + 67, abs=1.5)
    for name in ("opened_at", "entered_at", "closed_at"):
        assert getattr(incident, name) == pytest.approx(getattr(expected, name), abs=2)


def test_timed_track_corrects_the_entry_date_of_an_untimed_one(airspace):
    flights = remove_times(airspace.fly("rid-a", INTRUSION)), airspace.fly("radar-a", INTRUSION, latency=2.0)
    (incident,) = run_with_outage(airspace, flights, 65, 80).incidents
    assert incident.entered_at == pytest.approx(START_TIME + 67 + 2, abs=2)
