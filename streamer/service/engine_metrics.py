"""Prometheus metrics about the engine's clocks and track limit, for the service and the cluster's workers."""

from collections.abc import Iterable, Iterator
from heapq import nlargest

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streamer.engine.engine import Engine
from streamer.service.reporting import OutcomeReporter

MAX_SENSOR_LABELS = 20
"""Senders choose sensor names, so only this many of the largest clock offsets are exposed."""


def collect_engine_metrics(reporter: OutcomeReporter, engines: Iterable[Engine]) -> Iterator[Metric]:
    """Yield the counts of `reporter`, and each sensor's largest clock offset in `engines`."""
    yield CounterMetricFamily(
        "streamer_readings_too_old", "Readings that were stale for every input on arrival.", reporter.too_old_count
    )
    yield CounterMetricFamily(
        "streamer_tracks_evicted", "Tracks with one message, dropped at the track limit.", reporter.evicted_count
    )
    offsets: dict[str, float] = {}
    for engine in engines:
        for sensor, seconds in engine.clock_offsets.items():
            offsets[sensor] = max(seconds, offsets.get(sensor, 0), key=abs)
    yield GaugeMetricFamily("streamer_corrected_clocks", "Sensors whose clock is being corrected.", len(offsets))
    family = GaugeMetricFamily(
        "streamer_clock_offset_seconds", "How far a corrected sensor's clock is ahead.", labels=["sensor"]
    )
    for sensor in nlargest(MAX_SENSOR_LABELS, offsets, key=lambda sensor: abs(offsets[sensor])):
        family.add_metric([sensor], offsets[sensor])
    yield family
