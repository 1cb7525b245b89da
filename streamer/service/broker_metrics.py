"""Prometheus metrics about the broker's handling of a process's messages, for the service and the cluster."""

from collections.abc import Iterator, Sequence

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streamer.mqtt.broker_monitor import BrokerMonitor
from streamer.mqtt.outbox import Outbox


def collect_outbox_metrics(outboxes: Sequence[Outbox]) -> Iterator[Metric]:
    """Yield the totals of `outboxes`."""
    published_count = sum(outbox.published_count for outbox in outboxes)
    yield CounterMetricFamily("streamer_published", "MQTT messages that the broker has accepted.", published_count)
    failures = CounterMetricFamily(
        "streamer_publish_failures",
        "Attempts to publish that the broker denied, which are retried, and messages dropped for their size.",
        labels=["outcome"],
    )
    failures.add_metric(["denied"], sum(outbox.denied_count for outbox in outboxes))
    failures.add_metric(["dropped"], sum(outbox.dropped_count for outbox in outboxes))
    yield failures


def collect_monitor_metrics(monitor: BrokerMonitor) -> Iterator[Metric]:
    """Yield what `monitor` has detected."""
    yield CounterMetricFamily(
        "streamer_broker_dropped", "Messages that the broker reports as dropped, for any client.", monitor.dropped_count
    )
    yield GaugeMetricFamily(
        "streamer_broker_reports_drops", "1 if the broker has reported that count.", monitor.has_drop_reports
    )
    yield CounterMetricFamily(
        "streamer_subscribe_failures", "Checks that found the subscription denied.", monitor.denied_count
    )
