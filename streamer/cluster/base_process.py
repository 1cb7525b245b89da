"""The base class of a cluster's processes: connections, the status topic, HTTP, metrics, reloads and shutdown."""

import asyncio
import secrets
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator

import structlog
from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric

from streamer import asyncio_helpers
from streamer.cluster.nats_client import NatsClient
from streamer.cluster.process_reports import REPORT_INTERVAL_SECONDS, ReportBuilder
from streamer.cluster.streams import Streams
from streamer.errors import InputError
from streamer.model.model import load_model
from streamer.mqtt.outbox import Outbox
from streamer.protocol.topics import Topics
from streamer.service.reporting import OutcomeReporter, StatusPublisher
from streamer.service.settings import Settings
from streamer.service.web import server

SHUTDOWN_TIMEOUT_SECONDS = 8
ROW_LOG_POLL_SECONDS = 0.5

log = structlog.get_logger()


class ClusterProcess(ABC):
    OUTCOMES: tuple[str, ...]
    """The `outcome` labels of this role's streamer_messages metric."""

    def __init__(self, settings: Settings, servers: str) -> None:
        self.settings, self.broker = settings, settings.resolve()
        self.topics, self.model = Topics(settings.prefix), load_model(settings.model)
        self.nats = NatsClient(servers)
        self.streams = Streams(self.nats, self.topics.prefix)
        self.stopping, self.reload_requested = asyncio.Event(), asyncio.Event()
        self._reload_counts = {"ok": 0, "failed": 0}
        self.registry, self.reports = CollectorRegistry(), ReportBuilder()
        self.outbox = Outbox(on_connect=lambda: self._status.publish_status(online=True))
        """Carries the status and rejections."""
        self.reporter = OutcomeReporter(self.outbox, self.topics, settings.encoding, self.reports.record_rejection)

    @abstractmethod
    async def run(self) -> None: ...

    @abstractmethod
    async def _run_until_stopped(self) -> None:
        """Do this role's work. Return when `stopping` is set and the pending work is complete."""

    @abstractmethod
    def _collect_role_metrics(self) -> Iterator[Metric]: ...

    def get_unready_reason(self) -> str | None:
        """Return why the process is not ready, or None if it is."""
        if self.stopping.is_set():
            return "stopping"
        if not self.nats.client.is_connected:
            return "not connected to NATS"
        return self.outbox.unready_reason

    def collect(self) -> Iterator[Metric]:
        """Yield the metrics for a Prometheus scrape."""
        messages = CounterMetricFamily("streamer_messages", "Messages or frame rows by outcome.", labels=["outcome"])
        for outcome in self.OUTCOMES:
            messages.add_metric([outcome], self.reporter.counts[outcome])
        yield messages
        yield GaugeMetricFamily("streamer_ready", "1 while /readyz answers 200.", not self.get_unready_reason())
        yield GaugeMetricFamily("streamer_partitions", "Partitions in the cluster.", self.streams.layout.partitions)
        yield InfoMetricFamily(
            "streamer_model", "The model.", {"name": self.model.name, "fingerprint": self.model.fingerprint}
        )
        yield GaugeMetricFamily(
            "streamer_row_log", "1 once the cluster has had a monitor.", self.streams.has_row_log.is_set()
        )
        yield from self._collect_role_metrics()

    def _create_web_app(self) -> web.Application:
        return server.create_health_app(self.registry, self.get_unready_reason)

    def _get_clock_offsets(self) -> dict[str, float]:
        return {}

    async def _handle_reloads(self, reload: Callable[[], Awaitable[None]], subject: str) -> None:
        """Call `reload` for each request. If it raises, it must have left the old `subject` unchanged."""
        while True:
            await self.reload_requested.wait()
            self.reload_requested.clear()
            try:
                await reload()
            except Exception as error:
                is_expected = isinstance(error, InputError | OSError)
                log.error(f"reload failed; the old {subject} stays", reason=str(error), exc_info=not is_expected)
                self._reload_counts["failed"] += 1
            else:
                self._reload_counts["ok"] += 1

    def _collect_reload_counts(self) -> Metric:
        reloads = CounterMetricFamily("streamer_reloads", "Reloads by outcome.", labels=["outcome"])
        for outcome, count in self._reload_counts.items():
            reloads.add_metric([outcome], count)
        return reloads

    async def _publish_reports(self) -> None:
        """Wait until the cluster has had a monitor, and then report to it periodically."""
        while await self.streams.read_row_log_end() is None:
            await asyncio.sleep(ROW_LOG_POLL_SECONDS)
        process_id, subject = secrets.token_hex(6), self.streams.build_core_subject("reports")
        while True:
            report = self.reports.pop_report(process_id, self.model, self._get_clock_offsets())
            await self.nats.publish_if_connected(subject, report)
            await asyncio.sleep(REPORT_INTERVAL_SECONDS)

    async def _serve(self, default_name: str) -> None:
        name = self.settings.worker or default_name
        self._status: StatusPublisher = StatusPublisher(self.outbox, self.topics, name)
        ProcessCollector(namespace="streamer", registry=self.registry)
        self.registry.register(self)
        async with self.nats.connect():
            await self.streams.open(self.model.name)
            await self.streams.read_row_log_end()
            asyncio_helpers.add_signal_handlers(SIGTERM=self.stopping.set, SIGINT=self.stopping.set)
            async with server.serve_app(self._create_web_app(), self.settings.http, self.settings.http_token) as url:
                log.info("starting", name=name, broker=str(self.broker), http=url, model=self.model.fingerprint)
                # The last will publishes "offline" after a clean shutdown too.
                run_outbox = self.outbox.run(self.broker, retry_initial_connect=True, will=self._status.last_will)
                await asyncio_helpers.run_until_first_completed(
                    run_outbox,
                    self._run_until_stopped(),
                    self._publish_reports(),
                    self.nats.wait_closed(),
                    self._wait_for_shutdown_timeout(),
                )
        log.info("stopped")

    async def _wait_for_shutdown_timeout(self) -> None:
        await self.stopping.wait()
        await asyncio.sleep(SHUTDOWN_TIMEOUT_SECONDS)
        log.warning("stopping early; unacknowledged messages are stored, and will be sent later")
