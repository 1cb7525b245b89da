"""The incident stage, its heartbeats, settings and snapshots, without a broker."""

import json

import msgpack
import pytest

from streamer import Engine
from streamer.errors import InputError
from streamer.incidents.lifecycle import Lifecycle
from streamer.incidents.monitor import IncidentMonitor
from streamer.mqtt.connection import Message
from streamer.protocol.topics import Topics
from streamer.service.decoder import INCIDENT_TICK, Batch, Decoder
from streamer.service.incident_stage import IncidentStage
from streamer.service.settings import load_settings
from streamer.storage.chunked_encoding import encode_in_chunks
from streamer.storage.journal import JournalRecord
from support.incident_trials import Airspace, add_ticks
from support.site_tracks import START_TIME


@pytest.fixture(scope="module")
def airspace():
    return Airspace()


class Pipeline:
    def __init__(self, airspace):
        self.engine, self.stage = (
            Engine(airspace.model, site=airspace.site),
            IncidentStage(IncidentMonitor(airspace.model)),
        )
        self.decoder = Decoder(airspace.model, Topics(), ["remote-id=rid/#", "readsb=adsb/{sensor}"])
        self.updates = []
        self.stage.on_updates = self.updates.extend

    def apply_batch(self, batch):
        self.stage.process_step(self.engine.step(batch.events), batch)

    def apply_message(self, seconds, message):
        self.apply_batch(self.decoder.decode([JournalRecord(1, START_TIME + seconds, [message], 0)]))


@pytest.mark.parametrize(
    ("topic", "payload", "expected_sensors"),
    [
        ("rid/roof", '{"   [+] Device is active and scanning..."}', ["rid/roof"]),
        ("rid/a", {"protocol": 1.0, "status": {"sensor ID": "ds1", "status": "normal"}}, ["ds1"]),
        ("rid/a", {"id": "wardragon-1", "cpu_usage": 3.0}, ["wardragon-1"]),
        ("adsb/mast", {"now": START_TIME, "aircraft": []}, ["mast"]),
        ("rid/a", "online", []),
        ("rid/a", {"Basic ID": {"id": "A", "MAC": "aa"}}, []),
    ],
)
def test_only_a_receiver_with_periodic_status_falls_silent(airspace, topic, payload, expected_sensors):
    pipeline = Pipeline(airspace)
    status = Message(topic, (payload if isinstance(payload, str) else json.dumps(payload)).encode(), False)
    for seconds in range(0, 400, 10):
        pipeline.apply_message(seconds, status if seconds in (0, 60, 120) else INCIDENT_TICK)
    assert [(update.kind, update.sensor) for update in pipeline.updates] == [("silent", s) for s in expected_sensors]


def test_an_incident_tick_closes_incidents_and_expires_no_track(airspace):
    pipeline = Pipeline(airspace)
    pipeline.apply_batch(
        Batch(add_ticks(airspace.fly("radar-1", {0: 0, 20: 0}) + airspace.fly("rid-1", {0: 0, 20: 0}), 0))
    )
    pipeline.apply_message(1000, INCIDENT_TICK)
    assert pipeline.updates[-1].kind == "closed" and not pipeline.stage.monitor.open_incidents
    pipeline.stage.annotate_current_step(step := pipeline.engine.current())
    assert step.annotations["same_as"] == [["rid-1"], ["radar-1"]]


def test_an_exception_for_one_track_is_counted_and_spares_the_others(airspace, monkeypatch):
    apply_row = Lifecycle.apply_row
    monkeypatch.setattr(Lifecycle, "apply_row", lambda self, row: 1 / 0 if row.track == "a-2" else apply_row(self, row))
    pipeline = Pipeline(airspace)
    pipeline.apply_batch(Batch([airspace.fly(f"a-{number}", {0: 50 * number, 1: 0})[0] for number in (1, 2, 3)]))
    assert [update.incident.tracks for update in pipeline.updates] == [("a-1",), ("a-3",)]
    values = {metric.name: metric.samples[0].value for metric in pipeline.stage.collect()}
    assert values["streamer_incident_errors"] == 1


def test_a_snapshot_in_parts_has_the_state_at_its_start(airspace):
    flights = [airspace.fly(f"a-{number}", {0: 3 * number, 12: 3 * number}) for number in range(50)]
    events, pipeline = add_ticks([reading for flight in flights for reading in flight]), Pipeline(airspace)
    pipeline.apply_batch(Batch(events[:200]))
    expected = msgpack.packb(pipeline.stage.monitor.create_snapshot())
    parts = pipeline.stage.monitor.iterate_snapshot()
    assert next(parts) is None
    pipeline.apply_batch(Batch(events[200:]))
    assert not pipeline.stage.monitor.open_incidents
    assert msgpack.packb(list(parts)[-1]) == expected


def test_chunked_encoding_equals_msgpack():
    value = {
        "lists": [list(range(count)) for count in (0, 15, 16, 33, 128, 129, 70_000)],
        "map": {str(number): (number, [None]) for number in range(300)},
        "bytes": ["signature", memoryview(bytes(2**16)), bytes(2**16 - 1), memoryview(b"a")],
    }
    assert b"".join(encode_in_chunks(value)) == msgpack.packb(value)


def test_rules_and_timeouts_come_from_variables(airspace, monkeypatch):
    monkeypatch.setenv("STREAMER_RULE", "threat >= medium, intent=approach")
    monkeypatch.setenv("STREAMER_SENSOR_TIMEOUT", "radar 2=60, roof=1.5")
    settings = load_settings({})
    assert settings.sensor_timeout == {"radar 2": 60, "roof": 1.5}
    assert [rule.text for rule in settings.create_monitor(airspace.model, None).rules] == [
        "threat>=medium",
        "intent=approach",
    ]
    assert load_settings({"rule": ["None"]}).create_monitor(airspace.model, None).rules == []
    for item in ("radar", "radar=0", "radar=soon"):
        with pytest.raises(InputError, match=r"^--sensor-timeout: "):
            load_settings({"sensor_timeout": [item]})
