"""The monitor's checkpoints and the row log, on real servers."""

import asyncio
import contextlib

import pytest

from streamer.alerts.history.queries import HistoryReader, IncidentFilter
from streamer.alerts.history.writer import HistoryWriter
from streamer.cluster.leases import MONITOR_KEY, LeaseExpiredError, LeaseManager
from streamer.cluster.monitor_checkpoints import MonitorCheckpoints
from streamer.cluster.nats_client import NatsClient
from streamer.cluster.row_log import RowWriter, create_block
from streamer.cluster.streams import ClusterLayout, Streams
from support.alert_receivers import create_update


def run_with_streams(nodes, prefix, run_scenario):
    async def run():
        connection = NatsClient(",".join(node.url for node in nodes))
        async with connection.connect():
            streams = Streams(connection, prefix)
            await streams.create(ClusterLayout(prefix, "uav", 1, 60, 3, 0.01))
            await streams.open("uav")
            await streams.create_row_log()
            await run_scenario(streams)

    asyncio.run(run())


def test_only_changed_history_chunks_are_stored_and_a_fenced_monitor_changes_nothing(nodes, tmp_path):
    async def run_scenario(streams):
        async def claim_lease(name):
            leases = LeaseManager(streams, streams.monitors_bucket)
            await leases.open()
            await leases.send_heartbeat()
            (tmp_path / name).mkdir()
            checkpoints = MonitorCheckpoints(streams, await leases.claim_partition(MONITOR_KEY), tmp_path / name)
            await leases.deregister()
            return stack.enter_context(contextlib.closing(checkpoints))

        def open_writer(name):
            return stack.enter_context(contextlib.closing(HistoryWriter(tmp_path / name)))

        async def list_positions():
            return {position async for position, _ in streams.iterate_checkpoint_chunks("history")}

        first = await claim_lease("first")
        assert await first.restore() is None
        writer = open_writer("first")
        writer.store_updates([create_update(number, path_length=50) for number in range(400)])
        await first.save({"position": 1})
        positions = await list_positions()
        assert not first.has_unsaved_history()
        writer.acknowledge("i-7", "gate 2", "")
        assert first.has_unsaved_history()
        await first.save({"position": 2})
        new_positions = await list_positions()
        assert len(new_positions) == len(positions) > 20 and 0 < len(new_positions - positions) < 5

        second = await claim_lease("second")
        writer.acknowledge("i-7", "too late", "")
        with pytest.raises(LeaseExpiredError):
            await first.save({"position": 3})
        assert await second.restore() == {"position": 2}
        open_writer("second")
        history = HistoryReader(tmp_path / "second")
        assert history.list_incidents(IncidentFilter())["total"] == 400
        assert history.get_incident("i-7")["acknowledgement"]["by"] == "gate 2"
        await second.save({"position": 4})
        assert len(await list_positions()) == len(positions)

    with contextlib.ExitStack() as stack:
        run_with_streams(nodes, "chunks", run_scenario)


def test_the_watermark_does_not_pass_rows_that_are_not_stored(nodes):
    async def run_scenario(streams):
        writer = RowWriter(streams)
        writer.put(create_block(0, 7, []), start_position=3)
        writer.put(create_block(0, 9, []), start_position=7)
        assert writer.limit_watermark(9) == 3
        task = asyncio.create_task(writer.run())
        await writer.wait_until_stored()
        task.cancel()
        assert writer.limit_watermark(9) == 9 and await streams.read_row_log_end() >= 2

    run_with_streams(nodes, "watermark", run_scenario)
