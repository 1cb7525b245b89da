import msgpack
import pytest

from streamer import Engine, load_model
from streamer.protocol.topics import Topics
from streamer.readers.mapping.stated_units import list_feed_units
from streamer.service.decoder import Decoder
from streamer.storage.journal import JournalRecord


def apply_message(model_name, topic, body):
    model = load_model(model_name)
    record = JournalRecord(1, 2e9, [(topic, msgpack.packb(body), False)], 0)
    engine = Engine(model)
    step = engine.step(Decoder(model, Topics("streamer")).decode([record]).events)
    return {reading["field"]: reading["value"] for reading in engine.readings("a")}, step.ignored


def test_a_bridges_vibration_in_percent_feeds_only_a_model_that_takes_percent():
    body = {"t": 1, "values": {"vibration": 40, "height": 5}, "units": list_feed_units("mavlink")}
    assert apply_message("flight-log", "streamer/sensor/a", body)[0]["vibration"] == 40
    assert apply_message("uav", "streamer/sensor/a", body) == ({"height": 5}, {"vibration (%)"})


def test_a_frames_column_is_converted_from_its_stated_unit():
    body = {"t": 1, "track": ["a", "b"], "values": {"speed": [36, None]}, "units": {"speed": "km/h"}}
    assert apply_message("uav", "streamer/frame/radar", body)[0]["speed"] == pytest.approx(10)
