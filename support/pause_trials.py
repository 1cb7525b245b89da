"""Measures the pauses of a service with many tracks, which runs in this process against Mosquitto."""

import asyncio
import gc
import time

import msgpack
import numpy as np

from streamer import asyncio_helpers
from streamer.mqtt.connection import Message
from streamer.service.core import Service
from streamer.service.settings import Settings
from support.brokers import Mosquitto
from support.incident_trials import Airspace
from support.service_harness import write_uav_variant

_FRAME_ROWS = 2000
_POLL_SECONDS = 0.002


class _Gaps:
    """The longest interval between calls of `record_call`, in wall-clock time and in this thread's CPU time."""

    def __init__(self):
        self.longest, self._last_times = np.zeros(2), self._read_clocks()

    def _read_clocks(self):
        return np.array([time.perf_counter(), time.thread_time()])

    def record_call(self):
        times = self._read_clocks()
        self.longest, self._last_times = np.maximum(self.longest, times - self._last_times), times


def _put_message(service, topic, payload):
    service.inbox.put([Message(f"streamer/{topic}", msgpack.packb(payload), False)])


async def _wait_until(condition):
    while not condition():
        await asyncio.sleep(_POLL_SECONDS)


async def _add_tracks(service, track_count):
    """Add tracks on a grid of 100 m outside the zones, each with two readings."""
    for t in (1.0, 2.0):
        for start in range(0, track_count, _FRAME_ROWS):
            indices = range(start, min(start + _FRAME_ROWS, track_count))
            lats, lons = [47.1 + 9e-4 * (k // 300) for k in indices], [8.1 + 13e-4 * (k % 300) for k in indices]
            frame = {"track": [f"uav-{k}" for k in indices], "t": t, "values": {"lat": lats, "lon": lons}}
            _put_message(service, "frame/radar", frame)
            await _wait_until(lambda: not service.inbox)


async def _measure_belief_gaps(service, is_finished):
    """Keep one reading of a probe track in the service until `is_finished`."""
    gaps = _Gaps()
    while not is_finished():
        _put_message(service, "sensor/probe", {"t": time.time(), "values": {"range": 900}})
        await _wait_until(lambda: not service.inbox)
        gaps.record_call()
    return gaps.longest


async def _measure_pauses(service, track_count):
    def count_checkpoints():
        return service.metrics.registry.get_sample_value("streamer_checkpoints_total", {"outcome": "ok"})

    async def measure_until_checkpoint():
        expected_count, deadline = count_checkpoints() + 1, time.monotonic()

        def is_finished():
            nonlocal deadline
            if time.monotonic() < deadline:
                return False
            deadline = time.monotonic() + 0.5
            return count_checkpoints() >= expected_count and not service.processor.has_unsaved_configuration

        return await _measure_belief_gaps(service, is_finished)

    await service.started.wait()
    await _add_tracks(service, track_count)
    service.processor.has_unsaved_configuration, pauses = True, {}
    pauses["beliefs, during a checkpoint"] = await measure_until_checkpoint()
    service.reload()
    pauses["beliefs, during a reload of the site"] = await measure_until_checkpoint()
    write_uav_variant(service.settings.site.with_name("model.yaml"), {"expire": 3001})
    service.reload()
    pauses["beliefs, during a reload of a changed model"] = await measure_until_checkpoint()
    gaps, counts = _Gaps(), service.processor.reporter.counts
    expected_count = counts["applied"] + track_count
    _put_message(service, "stage", {"stage": service.engine.model.stages[-1]})
    await _wait_until(lambda: gaps.record_call() or (counts["applied"] >= expected_count and not len(service.outbox)))
    return pauses | {"the event loop, during a stage change for all": gaps.longest}


def measure_pauses(directory, track_count=100_000):
    """Return the longest pause during each operation, as (wall-clock seconds, the event loop's CPU seconds)."""
    pauses = {}

    async def run_trial(service):
        pauses.update(await _measure_pauses(service, track_count))

    with Mosquitto(directory / "broker") as broker:
        settings = Settings(
            broker=broker.url,
            model=str(write_uav_variant(directory / "model.yaml", {"expire": 3000})),
            site=Airspace().write_site(directory / "site.geojson"),
            state_dir=directory / "state",
            http="127.0.0.1:0",
            max_tracks=track_count + 1,
        )
        service = Service(settings)
        # As in `streamer serve`.
        gc.set_threshold(100_000)
        gc.freeze()
        asyncio_helpers.run(asyncio_helpers.run_until_first_completed(service.run(), run_trial(service)))
    return pauses
