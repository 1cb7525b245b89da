"""Connects an `IncidentStage` to the history, the alert channels and the metrics."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from prometheus_client import CollectorRegistry

from streamer.alerts.channels.mqtt import MqttChannel
from streamer.alerts.manager import AlertManager
from streamer.mqtt.outbox import Outbox
from streamer.protocol.topics import Topics
from streamer.service.incident_stage import IncidentStage
from streamer.service.settings import Settings

_POLL_INTERVAL_SECONDS = 0.2


class Alerting(AlertManager):
    """The alerts of `stage`, for the one process that has locked `state_directory`."""

    def __init__(self, settings: Settings, state_directory: Path, stage: IncidentStage, outbox: Outbox) -> None:
        super().__init__(settings, state_directory, [MqttChannel(outbox, Topics(settings.prefix), settings.encoding)])
        self._stage, self._start_time = stage, time.time()
        stage.on_updates = self.submit

    @contextlib.asynccontextmanager
    async def run(self, registry: CollectorRegistry, has_recovered: Callable[[], bool]) -> AsyncIterator[None]:
        """Store and deliver alerts during the block. `has_recovered` tells whether the whole log has been applied."""
        async with self:
            for collector in (self, self._stage):
                registry.register(collector)
            task = asyncio.create_task(self._close_orphaned_incidents(has_recovered))
            try:
                yield
            finally:
                task.cancel()
                for collector in (self, self._stage):
                    registry.unregister(collector)

    async def _close_orphaned_incidents(self, has_recovered: Callable[[], bool]) -> None:
        """Close the stored incidents that the monitor no longer has, as after a start with another model."""
        while not has_recovered():
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
        open_ids = {incident.id for incident in self._stage.monitor.open_incidents}
        await self.close_other_incidents(open_ids, updated_before=self._start_time)
