"""Prometheus metrics. No label comes from a sender, except the bounded `sensor` of `engine_metrics`."""

import time
from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric

from streamer.engine.step_result import Step
from streamer.service.broker_metrics import collect_monitor_metrics, collect_outbox_metrics
from streamer.service.engine_metrics import collect_engine_metrics
from streamer.service.inbound_queue import InboundQueue
from streamer.service.processor import BatchProcessor
from streamer.service.quarantine import Quarantine
from streamer.service.subscriber import Subscriber
from streamer.site.binding import count_zones

_LATENCY_BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
_AGE_BUCKETS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 3600)
_BATCH_SIZE_BUCKETS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 100_000)
_MAX_WALL_CLOCK_AGE_SECONDS = 86400
_OUTCOMES = ("applied", "duplicate", "late", "stale", "empty", "rejected")


class Metrics:
    """The service's metrics. Existing counters are read at scrape time, which adds no cost to a batch."""

    def __init__(
        self,
        processor: BatchProcessor,
        inbox: InboundQueue,
        subscriber: Subscriber,
        quarantine: Quarantine,
        is_ready: Callable[[], bool],
    ) -> None:
        self._processor, self._inbox, self._subscriber, self._is_ready = processor, inbox, subscriber, is_ready
        self._quarantine = quarantine
        self.registry = registry = CollectorRegistry()
        self.notice_counts = dict.fromkeys(("appeared", "verdict", "expired"), 0)
        self._verdict_counts: dict[tuple[str, str], int] = {}
        self._batch_sizes = Histogram(
            "streamer_batch_size", "Rows in a batch.", buckets=_BATCH_SIZE_BUCKETS, registry=registry
        )
        self._latency = Histogram(
            "streamer_latency_seconds",
            "From the arrival of a batch's oldest message until its beliefs are handed to the broker's connection.",
            buckets=_LATENCY_BUCKETS,
            registry=registry,
        )
        self._ages = Histogram(
            "streamer_data_age_seconds",
            "Wall clock minus event time, for the first row of each batch whose clock is the wall clock.",
            buckets=_AGE_BUCKETS,
            registry=registry,
        )
        self._reloads = Counter(
            "streamer_reloads", "Reloads of the model and the site.", ["outcome"], registry=registry
        )
        self._checkpoints = Counter("streamer_checkpoints", "Checkpoints.", ["outcome"], registry=registry)
        for outcome in ("ok", "failed"):
            self._reloads.labels(outcome)
            self._checkpoints.labels(outcome)
        ProcessCollector(namespace="streamer", registry=registry)
        registry.register(self)

    def record_step(self, step: Step, received: float) -> None:
        """Record the events, size and latency of `step`, whose oldest message arrived at Unix time `received`."""
        for notice in step.notices:
            self.notice_counts[notice["event"]] += 1
            if notice["event"] == "verdict":
                key = notice["output"], notice["state"] or ""
                self._verdict_counts[key] = self._verdict_counts.get(key, 0) + 1
        if len(step):
            now = time.time()
            self._batch_sizes.observe(len(step))
            self._latency.observe(max(now - received, 0))
            if (age := now - float(step.t[0])) < _MAX_WALL_CLOCK_AGE_SECONDS:
                self._ages.observe(max(age, 0))

    def record_reload(self, ok: bool) -> None:
        self._reloads.labels("ok" if ok else "failed").inc()

    def record_checkpoint(self, ok: bool) -> None:
        self._checkpoints.labels("ok" if ok else "failed").inc()

    def collect(self) -> Iterator[Metric]:
        """Yield the metrics for a Prometheus scrape."""
        processor, inbox, subscriber = self._processor, self._inbox, self._subscriber
        engine, model, outbox = processor.engine, processor.engine.model, processor.outbox
        outcomes = {outcome: processor.reporter.counts[outcome] for outcome in _OUTCOMES}
        for name, description, label, counts in (
            ("messages", "Messages by outcome; a frame counts once for each row.", "outcome", outcomes),
            ("events", "Track events by kind.", "event", self.notice_counts),
        ):
            family = CounterMetricFamily(f"streamer_{name}", description, labels=[label])
            for label_value, count in counts.items():
                family.add_metric([label_value], count)
            yield family
        family = CounterMetricFamily(
            "streamer_verdicts", "Changes to each verdict; the empty state is no verdict.", labels=["output", "state"]
        )
        for output in model.outputs:
            for state in (*model.states[output], ""):
                family.add_metric([output, state], self._verdict_counts.get((output, state), 0))
        yield family
        for name, description, total in (
            ("received", "MQTT messages journalled.", subscriber.received_count),
            ("beliefs_merged", "Beliefs left out under overload for a newer one.", processor.publisher.merged_count),
            ("quarantined", "Messages that crash the process.", self._quarantine.message_count),
            ("connections", "Connections made for the subscription.", subscriber.connection_count),
        ):
            yield CounterMetricFamily(f"streamer_{name}", description, total)
        for name, description, gauge_value in (
            ("tracks", "Live tracks.", len(engine.tracks)),
            ("zones", "Zones of the site; 0 without one.", count_zones(engine.site)),
            ("queue_depth", "Messages journalled and not yet applied.", inbox.depth),
            ("queue_load", "Unprocessed journal over max_journal_mb; at 1 the service stops reading.", inbox.load),
            ("outbox_depth", "Messages that the broker has not yet acknowledged.", len(outbox)),
            (
                "connected",
                "1 while both connections to the broker are up.",
                subscriber.is_subscribed and outbox.is_connected,
            ),
            ("ready", "1 while /readyz answers 200.", self._is_ready()),
            ("journal_writable", "0 while the state directory cannot be written.", not subscriber.journal_error),
            ("journal_bytes", "The size of the journal on disk.", inbox.journal.written_bytes),
        ):
            yield GaugeMetricFamily(f"streamer_{name}", description, gauge_value)
        yield from collect_engine_metrics(processor.reporter, [engine])
        yield from collect_outbox_metrics([outbox])
        yield from collect_monitor_metrics(subscriber.monitor)
        yield InfoMetricFamily("streamer_model", "The model.", {"name": model.name, "fingerprint": model.fingerprint})
