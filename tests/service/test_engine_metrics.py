"""The metrics and log lines for corrected clocks, readings that are too old and evicted tracks."""

from structlog.testing import capture_logs

from streamer import Engine, Reading, load_model
from streamer.mqtt.outbox import Outbox
from streamer.protocol.topics import Topics
from streamer.service.decoder import Batch
from streamer.service.engine_metrics import MAX_SENSOR_LABELS, collect_engine_metrics
from streamer.service.reporting import OutcomeReporter

NOW = 1.7e9


def collect_samples(engine, readings):
    """Apply each reading in its own step. Return the value of each (metric name, *label values)."""
    reporter = OutcomeReporter(Outbox(), Topics(), "json")
    for reading in readings:
        reporter.report_step(Batch([reading], ["topic"]), engine.step([reading]))
    samples = (sample for family in collect_engine_metrics(reporter, [engine]) for sample in family.samples)
    return {(sample.name.removeprefix("streamer_"), *sample.labels.values()): sample.value for sample in samples}


def test_the_largest_clock_offsets_are_exposed_and_each_is_logged_once():
    offsets = {f"gps-{number}": 18 + 10 * number for number in range(MAX_SENSOR_LABELS + 5)}
    readings = [
        Reading(f"track of {sensor}", NOW + t + shift, {"range": 500 + t}, name, received=NOW + t)
        for t in range(20)
        for sensor, offset in offsets.items()
        for name, shift in (("radar", 0), (sensor, offset))
    ]
    with capture_logs() as logs:
        samples = collect_samples(Engine(load_model("uav")), readings)
    exposed = {key[1]: round(value) for key, value in samples.items() if key[0] == "clock_offset_seconds"}
    assert exposed == dict(list(offsets.items())[5:]) and samples["corrected_clocks",] == len(offsets)
    assert sorted(entry["sensor"] for entry in logs if "clock" in entry["event"]) == sorted(offsets)


def test_old_readings_and_evicted_tracks_are_counted():
    times = [("a", NOW), ("a", NOW - 5000), ("b", NOW), ("c", NOW), ("d", NOW)]
    readings = [Reading(track, t, {"range": 500}, received=NOW) for track, t in times]
    samples = collect_samples(Engine(load_model("uav"), max_tracks=2), readings)
    assert (samples["readings_too_old_total",], samples["tracks_evicted_total",]) == (1, 2)
