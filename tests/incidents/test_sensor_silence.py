import pytest

from streamer import Engine, Frame
from streamer.engine.events import Tick
from streamer.incidents.incident import SensorUpdate
from streamer.incidents.monitor import IncidentMonitor
from support.incident_trials import add_ticks
from support.site_tracks import START_TIME


def create_empty_frames(seconds):
    return [Frame([], None, {}, "radar", received=START_TIME + second) for second in seconds]


def test_last_drone_landing_is_no_silence(airspace):
    assert airspace.run(airspace.fly("rid-a", {0: 900, 60: 900})).sensor_updates == []


@pytest.mark.parametrize(("end_times", "expected"), [((30, 30, 30), ["silent"]), ((10, 20, 30), [])])
def test_silence_needs_several_tracks_that_end_together(airspace, end_times, expected):
    flights = [airspace.fly(f"rid-{k}", {0: 900 + 100 * k, end: 900 + 100 * k}) for k, end in enumerate(end_times)]
    assert [update.kind for update in airspace.run(*flights).sensor_updates] == expected


def test_sensor_with_empty_frames_falls_silent_and_returns(airspace):
    silent, returned, _ = airspace.run(create_empty_frames([*range(10), *range(200, 210)])).sensor_updates
    assert (silent.kind, returned.kind, silent.sensor, silent.id) == ("silent", "returned", "radar", returned.id)
    assert (silent.last_received_at, silent.detected_at) == (START_TIME + 9, START_TIME + 40)
    assert returned.detected_at == START_TIME + 200
    assert SensorUpdate.from_json(silent.to_json()) == silent


def test_timeout_follows_the_interval_of_status_messages(airspace):
    ticks = [Tick(START_TIME + second) for second in range(600)]
    heartbeats = [(second, START_TIME + second, "skyspy") for second in range(0, 241, 60)]
    output = IncidentMonitor(airspace.model).process_step(Engine(airspace.model).step(ticks), ticks, heartbeats)
    assert [(update.kind, update.detected_at - START_TIME) for update in output.sensor_updates] == [("silent", 421)]


def test_downtime_of_the_service_is_no_silence(airspace):
    events = add_ticks(create_empty_frames(range(10)), 1)
    events += [Tick(START_TIME + 500), *add_ticks(create_empty_frames(range(505, 520)), 1)]
    assert (
        IncidentMonitor(airspace.model).process_step(Engine(airspace.model).step(events), events).sensor_updates == []
    )


def test_sensor_with_a_timeout_is_silent_even_if_it_never_reported(airspace):
    trial = airspace.run(airspace.fly("rid-a", {0: 900, 20: 900}), sensor_timeouts={"radar": 10, "rid": 15})
    assert [(update.sensor, update.kind) for update in trial.sensor_updates] == [("radar", "silent"), ("rid", "silent")]
