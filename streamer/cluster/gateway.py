"""The gateway process: MQTT subscriber -> journal and inbound queue -> each partition's entries in JetStream.

A record stays in the journal until JetStream has acknowledged all of its entries. Each partition has one entry in
flight at a time, so that a retry cannot reorder entries. The monitor's manifest follows the entries.
"""

import asyncio
import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import starmap

import structlog
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streamer.asyncio_helpers import add_signal_handlers, run_until_first_completed
from streamer.cluster.base_process import ClusterProcess
from streamer.cluster.routing import Router
from streamer.cluster.row_log import Manifest, encode_manifests, list_signals
from streamer.errors import InputError, format_value
from streamer.mqtt.connection import matches_topic_filter
from streamer.service.broker_metrics import collect_monitor_metrics, collect_outbox_metrics
from streamer.service.decoder import Batch, Decoder
from streamer.service.expiry import ExpiryTicker
from streamer.service.inbound_queue import InboundQueue
from streamer.service.quarantine import Quarantine
from streamer.service.settings import Settings
from streamer.service.subscriber import Subscriber
from streamer.storage.journal import JournalRecord
from streamer.storage.state_directory import StateDirectory

FORWARD_INTERVAL_SECONDS = 0.05
"""The minimum interval between entries: an engine step has a fixed cost of about a hundred readings."""
MAX_BATCHES_PER_FORWARD = 8
TICK_INTERVAL_SECONDS = 5.0
TRIM_INTERVAL_BYTES = 16 * 2**20

log = structlog.get_logger()


class Gateway(ClusterProcess):
    """Forwards MQTT messages to partitions. `filters` restrict the subscription to a subset of the input topics."""

    OUTCOMES = ("rejected", "forwarded", "stale", "empty")

    def __init__(self, settings: Settings, servers: str, filters: Sequence[str] = ()) -> None:
        super().__init__(settings, servers)
        self._decoder = Decoder(self.model, self.topics, settings.feed)
        self._filters = [
            _validate_topic_filter(topic_filter, self._decoder.filters) for topic_filter in filters
        ] or self._decoder.filters
        self._state = StateDirectory(settings.get_state_directory() / "gateway")
        self._oldest_received_time: float | None = None

    async def run(self) -> None:
        """Recover the journal, and forward messages until the process is stopped."""
        add_signal_handlers(SIGHUP=lambda: log.warning("SIGHUP is ignored: a gateway has nothing to reload"))
        with self._state as state:
            max_bytes = self.settings.max_journal_bytes
            inbox = self._inbox = InboundQueue(state.open_journal(max_bytes), max_bytes)
            self._quarantine = Quarantine(state)
            saved = state.read("forwarded") or {"upto": 0}
            self._decoder.restore_snapshot(saved.get("decoder"))
            inbox.recover(saved["upto"])
            state.preserve_damaged_segments()
            while records := inbox.pop_batch(max_sequence=inbox.committed_sequence):
                with self._quarantine.guard_batch(records, self._decoder.decode) as (safe_records, _):
                    self._decoder.decode(safe_records)
            # The decoder's state at `inbox.committed_sequence`. The decoder is ahead while entries are in flight.
            self._decoder_snapshot = self._decoder.create_snapshot()
            self._subscriber = Subscriber(self.broker, state, inbox, self._filters)
            self._subscriber.check_journal_topics(inbox.committed_sequence, self._decoder.filters)
            await self._serve(self._subscriber.client_id.replace("streamer", "gateway"))

    def get_unready_reason(self) -> str | None:
        return (
            super().get_unready_reason()
            or self._subscriber.journal_error
            or self._subscriber.monitor.denial_reason
            or (None if self._subscriber.is_subscribed else "not subscribed")
        )

    async def _run_until_stopped(self) -> None:
        await run_until_first_completed(
            self._receive_messages(), self._forward_records(), self._inbox.sync_periodically()
        )
        self._trim_journal()

    async def _receive_messages(self) -> None:
        expire_seconds = self.model.spec.expire
        ticker = ExpiryTicker(
            self._inbox,
            self._subscriber,
            get_expire_seconds=lambda: expire_seconds,
            needs_incident_ticks=self.streams.has_row_log.is_set,
            min_interval_seconds=min(expire_seconds / 10, TICK_INTERVAL_SECONDS),
        )
        await run_until_first_completed(self.stopping.wait(), self._subscriber.run(), ticker.run())
        while self._inbox.committed_sequence < self._inbox.journal.last_sequence:
            await asyncio.sleep(FORWARD_INTERVAL_SECONDS)

    async def _forward_records(self) -> None:
        inbox, router = self._inbox, Router(self.model, self.streams.layout.partitions, self._subscriber.client_id)
        while True:
            await inbox.wait_for_records()
            await self._subscriber.yield_to_socket()
            start_time = time.monotonic()
            records = [record for _ in range(MAX_BATCHES_PER_FORWARD) for record in inbox.pop_batch()]
            self._oldest_received_time, has_backlog = records[0].received, bool(inbox)
            with self._quarantine.guard_batch(records, partial(self._route_records, router)) as (records, rejections):
                batches = self._route_records(router, records)
                for batch in (Batch(rejected=rejections), *batches):
                    self.reporter.report_batch(batch)
            positions = dict(await asyncio.gather(*starmap(self._append_entries, router.pop_entries().items())))
            if self.streams.has_row_log.is_set():
                await self._append_manifest(positions, records, batches)
            inbox.committed_sequence, self._oldest_received_time = records[-1].number, None
            self._decoder_snapshot = self._decoder.create_snapshot()
            self.reporter.counts["forwarded"] += sum(len(record.messages) for record in records)
            if inbox.journal.read_bytes > TRIM_INTERVAL_BYTES:
                self._trim_journal()
            await asyncio.sleep(0 if has_backlog else start_time + FORWARD_INTERVAL_SECONDS - time.monotonic())

    def _route_records(self, router: Router, records: list[JournalRecord]) -> list[Batch]:
        batches = []
        for record in records:
            batches.append(self._decoder.decode([record]))
            router.add_batch(record.number, batches[-1])
        return batches

    async def _append_entries(self, partition: int, entries: list[bytes]) -> tuple[int, int]:
        """Return `partition`, and the highest position of `entries`."""
        return partition, max([await self.streams.append(partition, entry) for entry in entries])

    async def _append_manifest(
        self, positions: dict[int, int], records: list[JournalRecord], batches: list[Batch]
    ) -> None:
        signals = [
            signal
            for record, batch in zip(records, batches, strict=True)
            for signal in list_signals(record.number, batch)
        ]
        self.reports.statistics.record_heartbeats([(0, signal.received, signal.sensor) for signal in signals])
        received = max(record.received for record in records)
        for data in encode_manifests(Manifest(self._subscriber.client_id, positions, received, signals)):
            await self.streams.append_row_record(data)

    def _trim_journal(self) -> None:
        self._inbox.journal.read_bytes = 0
        try:
            self._state.repair()
            self._state.write("forwarded", {"upto": self._inbox.committed_sequence, "decoder": self._decoder_snapshot})
            self._inbox.journal.rotate()
            self._inbox.journal.trim(self._inbox.committed_sequence)
        except OSError as error:
            log.error("cannot write the state directory; the journal is kept", reason=str(error))

    def _collect_role_metrics(self) -> Iterator[Metric]:
        lag = max(time.time() - self._oldest_received_time, 0) if self._oldest_received_time else 0
        yield GaugeMetricFamily("streamer_gateway_lag_seconds", "Age of the oldest message not yet in the stream.", lag)
        yield GaugeMetricFamily("streamer_queue_load", "How full the inbox is; at 1 reading stops.", self._inbox.load)
        yield CounterMetricFamily("streamer_received", "MQTT messages journalled.", self._subscriber.received_count)
        yield CounterMetricFamily(
            "streamer_quarantined",
            "Messages that crash the process.",
            self._quarantine.message_count,
        )
        yield from collect_monitor_metrics(self._subscriber.monitor)
        yield from collect_outbox_metrics([self.outbox])


def _validate_topic_filter(topic_filter: str, allowed_filters: list[str]) -> str:
    """Return `topic_filter`. Raise InputError if it is malformed or not covered by `allowed_filters`."""
    levels = topic_filter.split("/")
    wildcard_levels = [level for level in (*levels[:-1], levels[-1].replace("#", "+")) if "+" in level or "#" in level]
    if set(wildcard_levels) - {"+"} or not any(
        matches_topic_filter(allowed_filter, topic_filter) for allowed_filter in allowed_filters
    ):
        raise InputError(
            f"--topic {format_value(topic_filter)}: give an MQTT filter within {', '.join(allowed_filters)}"
        )
    return topic_filter
