import json

import pytest

from streamer import Engine
from streamer.incidents.annotations import annotate_step
from streamer.incidents.monitor import IncidentMonitor
from streamer.readers.mapping.topic_mapper import TopicMapper
from support.site_tracks import START_TIME

OVERFLIGHT = {0: 3000, 100: -3000}


def create_readsb_message(t, values, category):
    aircraft = {"hex": "4b1805", "lat": values["lat"], "lon": values["lon"], "category": category}
    return {"now": t, "aircraft": [aircraft]}


def create_opensky_message(t, values, category):
    return {"time": t, "states": [["4b1805", "", "", t, t, values["lon"], values["lat"], *[None] * 10, category]]}


def map_flight(airspace, feed, categories):
    """Return the events of an overflight whose messages cycle through `categories`."""
    mapper, events = TopicMapper(airspace.model, [f"{feed}=adsb"]), []
    create_message = create_readsb_message if feed == "readsb" else create_opensky_message
    for index, reading in enumerate(airspace.fly("adsb", OVERFLIGHT)):
        message = create_message(reading.t, reading.values, categories[index % len(categories)])
        events += mapper.map_message("adsb", json.dumps(message).encode(), reading.received)
    return events


@pytest.mark.parametrize(("feed", "category"), [("readsb", "A7"), ("readsb", None), ("opensky", 8), ("opensky", None)])
def test_crewed_aircraft_gets_no_verdict_and_no_incident(airspace, feed, category):
    engine, monitor = Engine(airspace.model, site=airspace.site), IncidentMonitor(airspace.model)
    step = engine.step(events := map_flight(airspace, feed, [category]))
    assert "high" in step.results["threat"].state
    assert monitor.process_step(step, events).incident_updates == []
    annotate_step(current := engine.current(), monitor.get_annotations(current.track))
    for message in [*step, *current]:
        assert message["crewed"] is True
        assert {belief["state"] for belief in message["beliefs"].values()} == {None}
    assert [notice["event"] for notice in step.notices] == ["appeared"]


@pytest.mark.parametrize(("feed", "categories"), [("readsb", ["B6", None, None]), ("opensky", [14])])
def test_drone_with_a_transponder_is_not_crewed(airspace, feed, categories):
    trial = airspace.run(map_flight(airspace, feed, categories))
    assert [incident.tracks for incident in trial.incidents] == [("4b1805",)]
    assert not any(keys for _, _, keys in trial.annotations)


def test_radar_echo_of_a_crewed_aircraft_is_crewed(airspace):
    trial = airspace.run(map_flight(airspace, "readsb", ["A7"]), airspace.fly("radar-1", OVERFLIGHT, interval=2.0))
    assert trial.incidents == []
    assert all(keys["crewed"] for _, t, keys in trial.annotations if t > START_TIME + 20)
