"""What the page shows of each gateway and worker, apart from tracks: its rejections and its sensors' statistics.

Each process publishes a report periodically over core NATS, and the monitor adds up the latest ones.
"""

import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from types import SimpleNamespace
from typing import Any, cast

import msgpack

from streamer.engine.engine import Engine
from streamer.model.model import Model
from streamer.service.web.overview import MAX_RECENT_ENTRIES
from streamer.service.web.sensor_statistics import MAX_SENSORS_PER_PROBLEM, SensorStatistics
from streamer.service.web.sensors import build_sensor_report

REPORT_INTERVAL_SECONDS = 1.0
_REPORT_TIMEOUT_SECONDS = 15.0
_MAX_TEXT_LENGTH = 400
_SUMMED_KEYS = ("count", "rate", "duplicates", "too_old", "rejected")

Report = dict[str, Any]


class ReportBuilder:
    def __init__(self) -> None:
        self.statistics = SensorStatistics()
        self._rejections: deque[tuple[str, str]] = deque(maxlen=MAX_RECENT_ENTRIES)
        self._rejected_count = 0

    def record_rejection(self, topic: str, reason: str) -> None:
        self.statistics.record_rejection(topic, reason)
        self._rejections.append((topic[:_MAX_TEXT_LENGTH], reason[:_MAX_TEXT_LENGTH]))
        self._rejected_count += 1

    def pop_report(self, process_name: str, model: Model, clock_offsets: Mapping[str, float]) -> bytes:
        """Return the encoded report, with the rejections since the previous one."""
        engines = SimpleNamespace(model=model, clock_offsets=clock_offsets)
        sensor_report = build_sensor_report(self.statistics, cast(Engine, engines), set(), time.time())
        fields = process_name, self._rejected_count, list(self._rejections), sensor_report
        self._rejections.clear()
        self._rejected_count = 0
        return bytes(msgpack.packb(fields, unicode_errors="replace"))


class ReportCollector:
    """`on_rejections` receives the number of new rejections, and the topic and reason of the last ones."""

    def __init__(self, on_rejections: Callable[[int, list[list[str]]], None]) -> None:
        self._on_rejections = on_rejections
        self._reports: dict[str, tuple[float, Report]] = {}

    def add_report(self, data: bytes) -> None:
        process_name, rejected_count, rejections, sensor_report = msgpack.unpackb(data)
        self._on_rejections(rejected_count, rejections)
        now = time.monotonic()
        self._reports = {name: item for name, item in self._reports.items() if now - item[0] < _REPORT_TIMEOUT_SECONDS}
        self._reports[process_name] = now, sensor_report

    def merge_sensor_reports(self, own_report: Report) -> Report:
        """Return the body of `GET /api/sensors`, for the running processes and the monitor's `own_report`."""
        reports = [own_report, *(report for _, report in self._reports.values())]

        def merge_list(list_name: str, key: str) -> list[Report]:
            return _merge_entries((entry for report in reports for entry in report[list_name]), key)

        return own_report | {
            "seconds": max(report["seconds"] for report in reports),
            "sensors": sorted(merge_list("sensors", "name"), key=lambda entry: entry["name"]),
            "rejections": merge_list("rejections", "cause"),
            "unknown_fields": merge_list("unknown_fields", "name"),
            "evicted": {key: sum(report["evicted"][key] for report in reports) for key in own_report["evicted"]},
        }


def _merge_entries(entries: Iterable[Report], key: str) -> list[Report]:
    """Join the entries with equal `key`, highest count first. Counts are added, and the newest supplies the rest."""
    groups: dict[str, list[Report]] = {}
    for entry in sorted(entries, key=lambda entry: (entry["age"] is None, entry["age"])):
        groups.setdefault(entry[key], []).append(entry)
    merged_entries = []
    for group in groups.values():
        merged = dict(group[0])
        for name in merged.keys() & _SUMMED_KEYS:
            values = [entry[name] for entry in group if entry[name] is not None]
            merged[name] = sum(values) if values else None
        if "clock_offset" in merged:
            merged["clock_offset"] = max((entry["clock_offset"] for entry in group), key=abs)
            merged["silent"] = any(entry["silent"] for entry in group)
        if "sensors" in merged:
            merged["sensors"] = sorted({name for entry in group for name in entry["sensors"]})[:MAX_SENSORS_PER_PROBLEM]
        merged_entries.append(merged)
    return sorted(merged_entries, key=lambda entry: -entry["count"])
