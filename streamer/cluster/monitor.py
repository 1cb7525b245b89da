"""The monitor process: it serves the page and the API, and runs an `ActiveMonitor` while it has the monitors' lease."""

import asyncio
import contextlib
import time
from collections.abc import Iterator
from functools import partial

import structlog
from aiohttp import web
from prometheus_client.core import GaugeMetricFamily, Metric

from streamer.asyncio_helpers import add_signal_handlers, run_until_first_completed, wait_for_event
from streamer.cluster.active_monitor import ActiveMonitor, MonitorContext
from streamer.cluster.base_process import ClusterProcess
from streamer.cluster.leases import HEARTBEAT_INTERVAL_SECONDS, MONITOR_KEY, Lease, LeaseExpiredError, LeaseManager
from streamer.cluster.merged_api import MergedApi, MergedOverview
from streamer.cluster.process_reports import ReportCollector
from streamer.engine.engine import MAX_TRACKS, Engine
from streamer.incidents.monitor import IncidentMonitor
from streamer.service.alerting import Alerting
from streamer.service.broker_metrics import collect_outbox_metrics
from streamer.service.incident_stage import IncidentStage
from streamer.service.processor import BatchProcessor
from streamer.service.reporting import log_site
from streamer.service.settings import Settings
from streamer.service.web import server
from streamer.service.web.incidents import IncidentApi
from streamer.service.web.responses import build_timed_response
from streamer.service.web.sensors import build_sensor_report
from streamer.site.binding import load_site_for_model
from streamer.storage.state_directory import StateDirectory

STANDBY_REASON = "this monitor is a standby; the incidents are with the one whose /readyz answers 200"

log = structlog.get_logger()


class Monitor(ClusterProcess):
    OUTCOMES = ("applied",)

    def __init__(self, settings: Settings, servers: str) -> None:
        super().__init__(settings, servers)
        self._state = StateDirectory(settings.get_state_directory() / "monitor")
        self._leases = LeaseManager(self.streams, self.streams.monitors_bucket)
        self._lease: Lease | None = None
        self._active: ActiveMonitor | None = None

    async def run(self) -> None:
        """Compute incidents whenever this process has the lease, until it is stopped."""
        add_signal_handlers(SIGHUP=self.reload_requested.set)
        engine, configuration = self._load_configuration()
        log_site("site loaded", engine.site)
        # This engine has no tracks. It answers the requests that name none.
        self._processor = BatchProcessor(engine, self.outbox, self.topics, self.settings.encoding, self.reporter)
        self._overview = MergedOverview(self.streams, self._processor, self.topics.prefix, self.get_unready_reason)
        self._collector = ReportCollector(self._record_rejections)
        self._context = MonitorContext(
            self.settings, self.model, self.streams, self._state, self.registry, self.reporter, configuration
        )
        with self._state:
            await run_until_first_completed(
                self._serve(f"monitor-{self._leases.worker_id}"), self._handle_reloads(self._reload, "configuration")
            )

    def get_unready_reason(self) -> str | None:
        return super().get_unready_reason() or (self._active.unready_reason if self._active else STANDBY_REASON)

    def _load_configuration(self) -> tuple[Engine, IncidentMonitor]:
        site = load_site_for_model(self.settings.site, self.model)
        return Engine(self.model, site=site), self.settings.create_monitor(self.model, site, MAX_TRACKS)

    async def _reload(self) -> None:
        self._processor.engine, self._context.configuration = await asyncio.to_thread(self._load_configuration)
        if self._active:
            self._active.adopt_configuration()
        log.info("configuration reloaded", authorizations=len(self._context.configuration.authorized))

    def _create_web_app(self) -> web.Application:
        # It is never opened. It lists the routes, and rejects an invalid URL now rather than at a take-over.
        alerts = Alerting(self.settings, self._state.path, IncidentStage(self._context.configuration), self.outbox)
        routes = [
            web.route(route.method, route.path, partial(self._route_incident_request, index), **route.kwargs)
            for index, route in enumerate(IncidentApi(alerts).create_routes())
        ]
        routes.append(web.get("/api/sensors", self._get_sensors))
        api = MergedApi(self.streams, self._processor, self._overview)
        return server.create_service_app(api, self._overview, self.registry, self.get_unready_reason, routes)

    async def _route_incident_request(self, route_index: int, request: web.Request) -> web.StreamResponse:
        if not self._active or not self._active.incident_routes:
            raise web.HTTPServiceUnavailable(text=self.get_unready_reason())
        return await self._active.incident_routes[route_index].handler(request)

    async def _get_sensors(self, _: web.Request) -> web.Response:
        silent_names = set(self._active.silent_sensors if self._active else ())
        own_report = build_sensor_report(self.reports.statistics, self._processor.engine, silent_names, time.time())
        return build_timed_response(partial(self._collector.merge_sensor_reports, own_report))

    def _record_rejections(self, count: int, rejections: list[list[str]]) -> None:
        self.reporter.counts["rejected"] += count
        for topic, reason in rejections:
            self._overview.record_rejection(topic, reason)

    async def _run_until_stopped(self) -> None:
        await self.streams.create_row_log()
        await self._leases.open()
        reports = self.nats.consume_messages(self.streams.build_core_subject("reports"), self._collector.add_report)
        await run_until_first_completed(self._send_heartbeats(), self._run_while_leased(), reports)
        await self._leases.deregister()

    async def _send_heartbeats(self) -> None:
        while True:
            await self._leases.send_heartbeat()
            if self._lease:
                await self._lease.write_record()
            elif not self.stopping.is_set():
                self._lease = await self._leases.claim_partition(MONITOR_KEY)
            await asyncio.sleep(HEARTBEAT_INTERVAL_SECONDS)

    async def _run_while_leased(self) -> None:
        while not await wait_for_event(self.stopping, HEARTBEAT_INTERVAL_SECONDS / 10):
            if lease := self._lease:
                self._active = ActiveMonitor(self._context, lease)
                with contextlib.suppress(LeaseExpiredError):
                    await run_until_first_completed(lease.wait_for_expiry(), self._active.run(self.stopping))
                if lease.record.owner:
                    log.warning("the monitor's lease has expired; it is a standby now")
                self._active = self._lease = None

    def _collect_role_metrics(self) -> Iterator[Metric]:
        active = self._active
        yield GaugeMetricFamily("streamer_monitor_active", "1 while this monitor has the lease.", bool(active))
        yield self._collect_reload_counts()
        yield from collect_outbox_metrics([self.outbox, *([active.outbox] if active else [])])
        if active:
            yield from active.collect_metrics()
