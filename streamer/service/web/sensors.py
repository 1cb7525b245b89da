"""The HTTP route of the sensors panel."""

import time
from collections.abc import Callable, Collection
from functools import lru_cache
from typing import Any

from aiohttp import web

from streamer.engine.engine import Engine
from streamer.readers.units import format_unknown_input
from streamer.service.web.responses import build_timed_response
from streamer.service.web.sensor_statistics import (
    MAX_PROBLEM_ENTRIES,
    BoundedEntries,
    Entry,
    ProblemEntry,
    SensorEntry,
    SensorStatistics,
)


def create_sensor_routes(
    statistics: SensorStatistics,
    get_engine: Callable[[], Engine],
    list_silent_sensors: Callable[[], Collection[str]],
) -> list[web.RouteDef]:
    async def get_sensors(_: web.Request) -> web.Response:
        return build_timed_response(
            lambda: build_sensor_report(statistics, get_engine(), set(list_silent_sensors()), time.time())
        )

    return [web.get("/api/sensors", get_sensors)]


def build_sensor_report(
    statistics: SensorStatistics, engine: Engine, silent_names: set[str], now: float
) -> dict[str, Any]:
    """Return the body of `GET /api/sensors`, with ages in seconds at Unix time `now`."""
    model, offsets = engine.model, engine.clock_offsets
    field_units = tuple(model.fields.items())

    def describe_occurrences(entry: Entry) -> dict[str, Any]:
        return {"count": entry.count, "age": round(max(now - entry.last_time, 0), 1) if entry.last_time else None}

    def describe_sensor(name: str) -> dict[str, Any]:
        # A clock offset or a silence may date from before a restart, and an offset may be of stage messages.
        entry = statistics.sensors.get(name) or SensorEntry(first_time=now)
        return {
            "name": _replace_surrogates(name),
            **describe_occurrences(entry),
            "silent": name in silent_names,
            "rate": entry.compute_rate(now),
            "clock_offset": offsets.get(name, 0.0),
            "duplicates": entry.duplicate_count,
            "too_old": entry.too_old_count,
            "rejected": entry.rejected_count,
        }

    def describe_problem(entry: ProblemEntry, **texts: str) -> dict[str, Any]:
        return {
            **{key: _replace_surrogates(text) for key, text in texts.items()},
            **describe_occurrences(entry),
            "sensors": sorted(map(_replace_surrogates, entry.sensors)),
        }

    return {
        "seconds": round(now - statistics.start_time, 1),
        "sensors": list(map(describe_sensor, sorted(statistics.sensors.keys() | offsets.keys() | silent_names))),
        "rejections": [
            describe_problem(entry, cause=cause, topic=entry.topic, reason=entry.reason)
            for cause, entry in _sort_by_count(statistics.rejections)
        ],
        "unknown_fields": [
            describe_problem(entry, name=name, advice=_format_advice(name, field_units))
            for name, entry in _sort_by_count(statistics.unknown_fields)
            if model.columns.find_column(name) is None
        ],
        "evicted": {
            "sensors": statistics.sensors.evicted_count,
            "rejections": statistics.rejections.evicted_count,
            "unknown_fields": statistics.unknown_fields.evicted_count,
        },
    }


def _sort_by_count(entries: BoundedEntries[ProblemEntry]) -> list[tuple[str, ProblemEntry]]:
    return sorted(entries.items(), key=lambda item: -item[1].count)


@lru_cache(maxsize=2 * MAX_PROBLEM_ENTRIES)
def _format_advice(name: str, field_units: tuple[tuple[str, str], ...]) -> str:
    """Cached, because the search for a close match takes about a millisecond."""
    return format_unknown_input(name, dict(field_units))


def _replace_surrogates(text: str) -> str:
    return text.encode(errors="replace").decode()
