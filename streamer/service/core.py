"""The service: subscriber -> journal and inbound queue -> batch processor -> outbox.

await Service(Settings(broker=url, state_dir=state_directory)).run()
"""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import structlog
from aiohttp import web

from streamer.asyncio_helpers import add_signal_handlers, run_until_first_completed
from streamer.engine.engine import Engine
from streamer.engine.events import Event
from streamer.engine.step_result import Step
from streamer.errors import InputError
from streamer.model.model import Model, load_model
from streamer.mqtt.outbox import Outbox
from streamer.protocol.topics import Topics
from streamer.service.alerting import Alerting
from streamer.service.backlog_ages import BacklogAges
from streamer.service.checkpoints import CheckpointManager
from streamer.service.decoder import Batch, Decoder
from streamer.service.expiry import ExpiryTicker
from streamer.service.inbound_queue import InboundQueue
from streamer.service.incident_stage import IncidentStage
from streamer.service.metrics import Metrics
from streamer.service.processor import BatchProcessor
from streamer.service.quarantine import Quarantine
from streamer.service.reporting import OutcomeReporter, StatusPublisher, log_site
from streamer.service.settings import Settings
from streamer.service.subscriber import Subscriber
from streamer.service.web import server
from streamer.service.web.api import Api
from streamer.service.web.incidents import IncidentApi
from streamer.service.web.overview import Overview
from streamer.service.web.sensor_statistics import SensorStatistics
from streamer.service.web.sensors import create_sensor_routes
from streamer.site.binding import load_site_for_model
from streamer.storage.journal import JournalRecord
from streamer.storage.state_directory import StateDirectory

SHUTDOWN_TIMEOUT_SECONDS = 5
WATERMARK_INTERVAL_SECONDS = 0.5
BACKLOG_POLL_SECONDS = 0.2
MAX_STAGE_ROWS = 200

log = structlog.get_logger()


class Service:
    """The single-process service. Observers run on the event loop after each published batch, and must not block."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.broker = settings.resolve()
        self.topics = Topics(settings.prefix)
        model = load_model(settings.model)
        engine = Engine(model, settings.max_tracks, site=load_site_for_model(settings.site, model))
        self.on_step: list[Callable[[Step, Sequence[Event]], None]] = []
        self.on_rejection: list[Callable[[str, str], None]] = []
        """Called with the topic and the reason."""
        self.started = asyncio.Event()
        """Set once the service is first ready; `url` is then that of its HTTP server."""
        self.url = ""
        self.outbox = Outbox(on_connect=self._handle_connect)
        reporter = OutcomeReporter(
            self.outbox, self.topics, settings.encoding, partial(_notify_observers, self.on_rejection)
        )
        self.incidents = IncidentStage(settings.create_monitor(model, engine.site, engine.max_tracks))
        self.processor = BatchProcessor(
            engine, self.outbox, self.topics, settings.encoding, reporter, settings.max_tracks, self.incidents
        )
        self.processor.max_stage_rows = MAX_STAGE_ROWS
        self.decoder = Decoder(model, self.topics, settings.feed)
        self._sensors = SensorStatistics()
        self._state = StateDirectory(settings.get_state_directory())
        self._stop_requested, self._reload_requested = asyncio.Event(), asyncio.Event()

    @property
    def engine(self) -> Engine:
        """The current engine, with its `model` and `site`. A reload replaces it."""
        return self.processor.engine

    @property
    def unready_reason(self) -> str | None:
        """The reason why the service cannot receive readings and publish beliefs, or None if it is ready."""
        if self._stop_requested.is_set():
            return "stopping"
        if self.subscriber.journal_error:
            return self.subscriber.journal_error
        return (
            self.subscriber.monitor.denial_reason
            or self.outbox.unready_reason
            or (None if self.subscriber.is_subscribed else "not connected to the broker")
        )

    def stop(self) -> None:
        """Make `run` process the accepted messages and return."""
        self._stop_requested.set()

    def reload(self) -> None:
        """Read the model, site and authorized list again, and keep the tracks. If one is invalid, none is replaced."""
        self._reload_requested.set()

    async def run(self, *, signals: bool = False) -> None:
        """Recover the stored state, and serve until `stop`. With `signals`, handle SIGTERM, SIGINT and SIGHUP."""
        if signals:
            add_signal_handlers(SIGTERM=self.stop, SIGINT=self.stop, SIGHUP=self.reload)
        with self._state as state:
            max_bytes = self.settings.max_journal_bytes
            self.inbox = InboundQueue(state.open_journal(max_bytes), max_bytes, self.topics.build_topic("stage"))
            self.quarantine = Quarantine(state)
            self.subscriber = Subscriber(
                self.broker, state, self.inbox, self.decoder.filters, on_subscribed=self._handle_subscription
            )
            self._ages = BacklogAges(lambda: self.engine.tracks)
            client_id = self.subscriber.client_id
            self._status = StatusPublisher(self.outbox, self.topics, self.settings.worker or client_id)
            self.metrics = Metrics(
                self.processor, self.inbox, self.subscriber, self.quarantine, is_ready=lambda: not self.unready_reason
            )
            self.alerts = Alerting(self.settings, state.path, self.incidents, self.outbox)
            self.on_step.append(lambda step, _: self.alerts.record_step(step))
            self._checkpoints = CheckpointManager(
                self.processor,
                self.inbox,
                state,
                self.topics,
                lambda: self.decoder,
                self.metrics.record_checkpoint,
                self._ages,
                self.incidents.monitor,
                self.alerts,
            )
            async with (
                self.alerts.run(self.metrics.registry, lambda: self.started.is_set() and not self.inbox),
                server.serve_app(self._create_web_app(), self.settings.http, self.settings.http_token) as self.url,
            ):
                log.info("starting", broker=str(self.broker), http=self.url, state_dir=str(state.path))
                _log_model("model loaded", self.engine.model)
                log_site("site loaded", self.engine.site)
                self.incidents.log_configuration()
                await self._recover_state()
                last_will = self._status.last_will
                run_outbox = self.outbox.run(
                    self.broker, retry_initial_connect=True, client_id=f"{client_id}-o", will=last_will
                )
                await run_until_first_completed(run_outbox, self._serve())
        log.info("stopped")

    async def _recover_state(self) -> None:
        """Restore the checkpoint and replay the journal up to the watermark. Later records stay in the inbox."""
        processor, inbox = self.processor, self.inbox
        self._checkpoints.restore()
        self.subscriber.check_journal_topics(processor.position, self.decoder.filters)
        inbox.recover(processor.position)
        self._state.preserve_damaged_segments()
        while records := inbox.pop_batch(max_sequence=inbox.committed_sequence):
            with self._decode_records(records) as batch:
                processor.replay_batch(batch, records[-1].number)
            await asyncio.sleep(0)
        self._checkpoints.undo_model_change()
        self._ages.begin_backlog(self._state.get_heartbeat_time())
        if self.engine.tracks or inbox:
            log.info("resumed", tracks=len(self.engine.tracks), pending_messages=inbox.depth)

    @contextlib.contextmanager
    def _decode_records(self, records: list[JournalRecord]) -> Iterator[Batch]:
        """Yield the batch of `records`. If the process dies in the block, the next start tests their messages."""
        with self.quarantine.guard_batch(
            records, lambda trial_records: self.processor.simulate_batch(self.decoder.decode(trial_records))
        ) as (safe_records, rejections):
            batch = self.decoder.decode(safe_records)
            batch.rejected += rejections
            yield batch

    def _create_web_app(self) -> web.Application:
        overview = Overview(self.processor, self.topics.prefix, lambda: self.unready_reason, self._ages)
        api, sensors = Api(self.processor, overview), self._sensors
        self.on_step += overview.record_step, sensors.record_step
        self.on_rejection += overview.record_rejection, sensors.record_rejection
        routes = IncidentApi(self.alerts).create_routes()
        routes += create_sensor_routes(sensors, lambda: self.engine, lambda: self.incidents.monitor.silent_sensors)
        return server.create_service_app(api, overview, self.metrics.registry, lambda: self.unready_reason, routes)

    async def _serve(self) -> None:
        ticker = ExpiryTicker(
            self.inbox,
            self.subscriber,
            get_expire_seconds=lambda: self.engine.model.spec.expire,
            is_ready=lambda: not self.unready_reason,
            has_tracks=lambda: bool(self.engine.tracks),
            needs_incident_ticks=lambda: self.incidents.monitor.needs_ticks,
        )
        await run_until_first_completed(
            self._stop_requested.wait(),
            self.subscriber.run(),
            self._process_batches(),
            ticker.run(),
            self._store_watermark_periodically(),
            self.inbox.sync_periodically(),
            self._checkpoints.save_periodically(),
            self._handle_reloads(),
            self._monitor_backlog(),
        )
        try:
            async with asyncio.timeout(SHUTDOWN_TIMEOUT_SECONDS):
                await self._complete_stage_change()
                while self.inbox and self.outbox.is_connected:
                    await self._process_next_batch()
                    await asyncio.sleep(0)
                self._status.publish_status(online=False)
                if not self.outbox.is_connected:
                    raise TimeoutError
                await self.outbox.wait_until_drained()
        except TimeoutError:
            self._advance_watermark()
            self.inbox.write_watermark()
            self.inbox.journal.sync()
            log.warning("stopping early; unacknowledged output will be published from the journal at the next start")
        else:
            await self._checkpoints.save()
            self.outbox.close()
            await asyncio.sleep(SHUTDOWN_TIMEOUT_SECONDS)

    def _handle_connect(self) -> None:
        self.processor.publisher.schedule_republish()
        self.alerts.schedule_republish()
        self._announce_if_ready()

    def _handle_subscription(self) -> None:
        self._ages.record_subscription(time.time(), self.subscriber.received_count)
        self._announce_if_ready()

    async def _monitor_backlog(self) -> None:
        while True:
            await asyncio.sleep(BACKLOG_POLL_SECONDS)
            if self.subscriber.is_subscribed and self.inbox.load < 1:
                self._ages.record_listening(time.time(), self.subscriber.received_count, is_idle=not self.inbox.depth)
                self._state.record_heartbeat()

    def _announce_if_ready(self) -> None:
        if not self.unready_reason:
            self._status.publish_status(online=True)
            log.info("ready", tracks=len(self.engine.tracks))
            self.started.set()

    async def _process_batches(self) -> None:
        while True:
            await self.inbox.wait_for_records()
            await self._process_next_batch()
            if self.inbox:
                await self.subscriber.yield_to_socket()

    async def _process_next_batch(self) -> None:
        await self.outbox.wait_for_capacity()
        await self.alerts.wait_for_capacity()
        merge, records = self.inbox.is_overloaded, self.inbox.pop_batch()
        self._ages.detect_outage(records[-1].received)
        with self._decode_records(records) as decoded_batch:
            steps = self.processor.process_batch(decoded_batch, records[-1].number, merge=merge)
        self._record_steps(steps, records[0].received)
        await self._complete_stage_change()
        self._advance_watermark()
        if self.inbox:
            self.inbox.write_watermark()

    async def _complete_stage_change(self) -> None:
        while batch := self.processor.stage_remainder:
            await asyncio.sleep(0)
            await self.outbox.wait_for_capacity()
            self._record_steps(self.processor.process_batch(batch, self.processor.position), batch.events[0].received)

    def _record_steps(self, steps: list[tuple[Batch, Step]], received: float) -> None:
        for batch, step in steps:
            self._ages.record_step(step)
            self.metrics.record_step(step, received)
            self._sensors.record_heartbeats(batch.heartbeats)
            _notify_observers(self.on_step, step, batch.events)

    def _advance_watermark(self) -> None:
        # Step 4 of the commit protocol. The next journal record, or `inbox.write_watermark`, stores the watermark.
        self.inbox.committed_sequence = self.processor.advance_watermark(self.inbox.committed_sequence)

    async def _store_watermark_periodically(self) -> None:
        while True:
            await asyncio.sleep(WATERMARK_INTERVAL_SECONDS)
            self._advance_watermark()
            self.inbox.write_watermark()

    async def _handle_reloads(self) -> None:
        while True:
            await self._reload_requested.wait()
            self._reload_requested.clear()
            try:
                model = await asyncio.to_thread(load_model, self.settings.model)
                site = await asyncio.to_thread(load_site_for_model, self.settings.site, model)
                # The new model may need kernels that have yet to be compiled.
                max_tracks = (await asyncio.to_thread(Engine, model, self.settings.max_tracks, site=site)).max_tracks
                monitor = await asyncio.to_thread(self.settings.create_monitor, model, site, max_tracks)
                decoder = Decoder(model, self.topics, self.settings.feed)
                await self._checkpoints.change_model(model, site)
            except Exception as error:
                is_expected = isinstance(error, InputError | OSError)
                unchanged = "model and site stay" if self.engine.site else "model stays"
                unchanged = "configuration stays" if self.settings.authorized else unchanged
                log.error(f"reload failed; the old {unchanged}", reason=str(error), exc_info=not is_expected)
                self.metrics.record_reload(ok=False)
                continue
            self.processor.has_unsaved_configuration |= bool(self.settings.authorized)
            self.incidents.monitor.adopt_configuration(monitor)
            decoder.restore_snapshot(self.decoder.create_snapshot())
            self.decoder = decoder
            self.subscriber.set_filters(decoder.filters)
            self.metrics.record_reload(ok=True)
            _log_model("model reloaded", model)
            log_site("site reloaded", site)
            self.incidents.log_configuration()


def _notify_observers(observers: Sequence[Callable[..., None]], *args: object) -> None:
    for observer in observers:
        try:
            observer(*args)
        except Exception:
            log.exception("an observer failed")


def _log_model(event: str, model: Model) -> None:
    log.info(event, model=model.name, fingerprint=model.fingerprint)
    for warning in model.warnings:
        log.warning("model warning", reason=str(warning))
