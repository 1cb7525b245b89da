"""The statistics of sensors, against an engine that is stepped one reading at a time."""

import random
import tracemalloc
from collections import Counter

import pytest

from streamer import Engine, Reading, load_model
from streamer.engine.events import Frame, StageChange, Tick
from streamer.service.web.overview import to_json
from streamer.service.web.sensor_statistics import MAX_PROBLEM_ENTRIES, MAX_SENSOR_ENTRIES, SensorStatistics
from streamer.service.web.sensors import build_sensor_report

MODEL = load_model("uav")
START_TIME = 2e9


class ObservedEngine:
    """Notifies the statistics in the order in which the service does."""

    def __init__(self):
        self.engine, self.statistics = Engine(MODEL), SensorStatistics()
        self.silent_names = set()

    def apply_events(self, events):
        step = self.engine.step(events)
        for rejection in step.refused:
            prefix = "" if rejection.row is None else f"row {rejection.row}: "
            self.statistics.record_rejection("streamer/sensor/a", prefix + rejection.reason)
        self.statistics.record_step(step, events)

    def build_report(self, now=START_TIME):
        return build_sensor_report(self.statistics, self.engine, self.silent_names, now)

    def get_sensors(self, now=START_TIME):
        return {sensor["name"]: sensor for sensor in self.build_report(now)["sensors"]}


def generate_readings(generator):
    """Yield readings of three sensors, with repeats, invalid values and very old times."""
    for index in range(400):
        t = 100 + index / 10 - generator.choice([0] * 9 + [60])
        values = {"speed": generator.choice([3.0, 4.0, 5.0, 6.0, "quick"])}
        reading = Reading(
            generator.choice("abc"), t, values, generator.choice(["radar", "rf", ""]), received=START_TIME
        )
        yield from [reading] * generator.choice([1, 1, 1, 2])


def build_frame(readings):
    tracks, times, sensors = zip(*((reading.track, reading.t, reading.sensor) for reading in readings), strict=True)
    values = {"speed": [reading.values["speed"] for reading in readings]}
    return Frame(list(tracks), list(times), values, list(sensors), received=START_TIME)


@pytest.mark.parametrize("seed", range(3))
def test_counts_by_sensor_equal_those_of_single_steps(seed):
    generator, reference, expected = random.Random(seed), Engine(MODEL), Counter()
    readings = list(generate_readings(generator))
    for reading in readings:
        step = reference.step([reading])
        outcomes = {"count": 1, "duplicates": step.duplicates, "too_old": step.too_old, "rejected": len(step.refused)}
        expected.update({(reading.sensor, key): count for key, count in outcomes.items()})
    observed = ObservedEngine()
    for start in range(0, len(readings), 40):
        batch = readings[start : start + 40]
        stage_change = StageChange("other", 1.0, "S1", received=START_TIME)
        observed.apply_events(
            [*batch[:20], Tick(START_TIME), stage_change, *([build_frame(batch[20:])] if batch[20:] else [])]
        )
    sensors = observed.get_sensors()
    assert min(expected.values()) > 0
    assert {(sensor, key): sensors[sensor][key] for sensor, key in expected} == expected


def test_rate_age_and_clock_offset():
    observed = ObservedEngine()
    for second in range(200):
        now = START_TIME + second
        readings = [Reading("a", now + k / 4, {"speed": 3}, "radar", received=now + k / 4) for k in range(4)]
        readings.append(Reading("a", now + 500.8, {"warning": "N"}, "rf", received=now + 0.8))
        observed.apply_events(readings + [Reading("b", now, {"speed": 1}, "camera", received=now)] * (second < 100))
    sensors = observed.get_sensors(START_TIME + 200)
    assert {name: sensor["rate"] for name, sensor in sensors.items()} == {"camera": 0, "radar": 4, "rf": 1}
    assert (sensors["camera"]["age"], sensors["rf"]["age"]) == (101, 0.2)
    assert (sensors["radar"]["clock_offset"], sensors["rf"]["clock_offset"]) == (0, pytest.approx(500, abs=1))


def test_heartbeats_and_empty_frames_are_heard_and_a_silent_sensor_is_listed():
    observed = ObservedEngine()
    observed.silent_names.add("never heard")
    observed.apply_events([Frame([], 1, {}, "radar", received=START_TIME - 4)])
    observed.statistics.record_heartbeats([(0, START_TIME - 9, "receiver"), (0, START_TIME, None)])
    actual = {
        name: (sensor["age"], sensor["count"], sensor["silent"]) for name, sensor in observed.get_sensors().items()
    }
    assert actual == {"never heard": (None, 0, True), "radar": (4, 0, False), "receiver": (9, 0, False)}


def test_rejections_are_grouped_by_cause_and_unknown_fields_get_advice():
    observed = ObservedEngine()
    observed.apply_events(
        [
            Reading("a", 1, {"speed": "quick"}, "radar"),
            Reading("a", 2, {"speed": "it's slow"}, "rf"),
            Frame(["a", "b", "c"], 3, {"speed": [1, "x", [2]]}, "radar"),
            Reading("a", 4, {"range": "distant"}, "radar"),
            Reading("a", 5, {"speed": 1, "rnage": 5}, "rf"),
            Frame(["a", "b"], 6, {"speed": [1, 2], "rnage": [1, 2], "speed_kn": [1, 2]}, "radar"),
        ]
    )
    report = observed.build_report()
    assert [
        (cause["reason"].split(":")[-2].strip(), cause["count"], cause["sensors"]) for cause in report["rejections"]
    ] == [
        ("speed", 4, ["radar", "rf"]),
        ("range", 1, ["radar"]),
    ]
    misspelled, with_unit = report["unknown_fields"]
    assert (misspelled["advice"], misspelled["count"], misspelled["sensors"]) == (
        "unknown input 'rnage'; did you mean 'range'?",
        3,
        ["radar", "rf"],
    )
    assert "send it as 'speed' in m/s" in with_unit["advice"]


def test_malformed_events_are_counted_as_rejected():
    observed = ObservedEngine()
    observed.apply_events(
        [
            Reading("a", 1, {"speed": 1}, {"name": 1}),
            Reading("a", 1, None, "x" * 10_000),
            Reading("b", 1, {"speed": 1}, "\ud800"),
            Frame("a", 1, {"speed": [1]}, "radar"),
            Frame(["a", "b"], 1, {"speed": [1, 1]}, ["radar"]),
            Reading("c", 1, {"speed": 1}, 7),
        ]
    )
    counts = {name: (sensor["count"], sensor["rejected"]) for name, sensor in observed.get_sensors().items()}
    assert counts == {"": (3, 3), "x" * 200: (1, 1), "?": (1, 1), "radar": (1, 1), "7": (1, 0)}
    assert to_json(observed.build_report())


def test_new_names_use_bounded_memory_and_do_not_evict_a_silent_sensor():
    observed = ObservedEngine()
    observed.apply_events([Reading("a", t, {"speed": 1}, "silent") for t in range(5)])

    def measure_memory_after(first_index):
        for start in range(first_index, first_index + 1000, 500):
            readings = [Reading("b", k, {"speed": 1, f"field{k}": 1}, f"sensor{k}") for k in range(start, start + 500)]
            observed.apply_events(readings)
            for reading in readings:
                observed.statistics.record_rejection("topic", f"{reading.sensor}: is invalid")
        statistics = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/sensor_statistics.py")])
        return sum(trace.size for trace in statistics.traces)

    tracemalloc.start()
    try:
        first_bytes, second_bytes = measure_memory_after(0), measure_memory_after(1000)
    finally:
        tracemalloc.stop()
    report = observed.build_report()
    assert second_bytes < 1.3 * first_bytes < 2**20
    assert observed.get_sensors()["silent"]["count"] == 5
    assert len(observed.statistics.sensors) + report["evicted"]["sensors"] == 2001
    assert len(observed.statistics.sensors) <= MAX_SENSOR_ENTRIES
    assert max(len(report["rejections"]), len(report["unknown_fields"])) <= MAX_PROBLEM_ENTRIES
