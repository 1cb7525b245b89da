"""The worker process: it claims the partitions assigned to it, and runs an engine for each."""

import asyncio
import time
from collections.abc import Iterator
from functools import partial

import structlog
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streamer.asyncio_helpers import add_signal_handlers, run_until_first_completed
from streamer.cluster.base_process import ClusterProcess
from streamer.cluster.leases import HEARTBEAT_INTERVAL_SECONDS, LeaseManager, assign_partitions
from streamer.cluster.partition import Partition, PartitionContext
from streamer.engine.engine import Engine
from streamer.service.broker_metrics import collect_outbox_metrics
from streamer.service.engine_metrics import collect_engine_metrics
from streamer.service.reporting import log_site
from streamer.service.settings import Settings
from streamer.site.binding import count_zones, load_site_for_model

log = structlog.get_logger()


class Worker(ClusterProcess):
    OUTCOMES = ("rejected", "applied", "duplicate", "late")

    def __init__(self, settings: Settings, servers: str) -> None:
        super().__init__(settings, servers)
        site = load_site_for_model(settings.site, self.model)
        self._context = PartitionContext(
            self.model,
            site,
            self.streams,
            self.broker,
            self.topics,
            settings.encoding,
            self.reporter,
            self.reports.statistics,
            settings.max_tracks,
        )
        self._leases = LeaseManager(self.streams)
        self._owned_partitions: dict[Partition, asyncio.Task[None]] = {}
        self._live_worker_count = self._claim_count = 0

    async def run(self) -> None:
        """Process the assigned partitions and handle site reloads until the process is stopped."""
        ignore_signal = partial(log.warning, "SIGHUP is ignored: a worker reloads only its site, and this one has none")
        add_signal_handlers(SIGHUP=self.reload_requested.set if self._context.site else ignore_signal)
        log_site("site loaded", self._context.site)
        # Load the compiled kernels now: doing so in the first partition would delay the lease renewal.
        Engine(self.model, self.settings.max_tracks)
        await run_until_first_completed(
            self._serve(f"worker-{self._leases.worker_id}"), self._handle_reloads(self._reload_site, "site")
        )

    def get_unready_reason(self) -> str | None:
        return (
            super().get_unready_reason()
            or next(filter(None, (partition.outbox.denial_reason for partition in self._owned_partitions)), None)
            or (None if time.monotonic() < self._leases.valid_until else "it has no lease")
        )

    async def _reload_site(self) -> None:
        site = await asyncio.to_thread(load_site_for_model, self.settings.site, self.model)
        # A site that the engine rejects must fail here, not in a partition.
        await asyncio.to_thread(Engine, self.model, self.settings.max_tracks, site=site)
        self._context.site = site
        log_site("site reloaded", site)

    def _get_clock_offsets(self) -> dict[str, float]:
        engines = (partition.processor.engine for partition in self._owned_partitions)
        return {sensor: seconds for engine in engines for sensor, seconds in engine.clock_offsets.items()}

    async def _run_until_stopped(self) -> None:
        await self._leases.open()
        try:
            while self._owned_partitions or not self.stopping.is_set():
                # While disconnected from the broker, a worker lets its leases expire so that another can publish.
                if self.outbox.is_connected:
                    await self._renew_and_rebalance()
                await asyncio.sleep(
                    HEARTBEAT_INTERVAL_SECONDS if self.outbox.is_connected else HEARTBEAT_INTERVAL_SECONDS / 10
                )
                for partition in [partition for partition, task in self._owned_partitions.items() if task.done()]:
                    self._owned_partitions.pop(partition).result()
            await self._leases.deregister()
        finally:
            for task in self._owned_partitions.values():
                task.cancel()
            await asyncio.gather(*self._owned_partitions.values(), return_exceptions=True)

    async def _renew_and_rebalance(self) -> None:
        leases = self._leases
        await leases.send_heartbeat()
        await asyncio.gather(*(partition.renew_lease() for partition in self._owned_partitions))
        live_workers = await leases.list_live_workers()
        self._live_worker_count, owners = (
            len(live_workers),
            assign_partitions(live_workers, self.streams.layout.partitions),
        )
        assigned_numbers = {
            number for number, owner in owners.items() if owner == leases.worker_id and not self.stopping.is_set()
        }
        for partition in self._owned_partitions:
            if partition.number not in assigned_numbers:
                partition.release_requested.set()
        for lease in await asyncio.gather(
            *map(leases.claim_partition, assigned_numbers - {partition.number for partition in self._owned_partitions})
        ):
            if lease:
                partition = Partition(self._context, lease)
                self._owned_partitions[partition] = asyncio.create_task(partition.run())
                self._claim_count += 1

    def _collect_role_metrics(self) -> Iterator[Metric]:
        owned = [partition for partition in self._owned_partitions if partition.lease.is_valid]
        for name, description, values in (
            ("owned", "1 for each partition that this worker owns.", [1] * len(owned)),
            ("tracks", "Live tracks.", [len(partition.processor.engine.tracks) for partition in owned]),
            ("lag_entries", "Entries stored and not yet applied.", [partition.lag_entries for partition in owned]),
            ("lag_seconds", "Age of the oldest entry not yet applied.", [partition.lag_seconds for partition in owned]),
        ):
            family = GaugeMetricFamily(f"streamer_partition_{name}", description, labels=["partition"])
            for partition, value in zip(owned, values, strict=True):
                family.add_metric([str(partition.number)], value)
            yield family
        unacknowledged_count = sum(len(partition.outbox) for partition in owned)
        yield GaugeMetricFamily(
            "streamer_outbox_depth", "Messages not yet acknowledged by the broker.", unacknowledged_count
        )
        yield from collect_engine_metrics(self.reporter, (partition.processor.engine for partition in owned))
        yield from collect_outbox_metrics([self.outbox, *(partition.outbox for partition in owned)])
        yield GaugeMetricFamily("streamer_workers", "Workers with a lease.", self._live_worker_count)
        yield GaugeMetricFamily("streamer_zones", "Zones of the site; 0 without one.", count_zones(self._context.site))
        yield self._collect_reload_counts()
        yield CounterMetricFamily("streamer_partition_claims", "Partitions claimed.", self._claim_count)
        yield CounterMetricFamily(
            "streamer_partition_checkpoints", "Checkpoints committed.", self._context.checkpoint_count
        )
