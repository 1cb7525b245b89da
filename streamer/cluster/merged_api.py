"""The monitor's page and API: those of the service, over an engine without tracks, joined with the partitions' own."""

import asyncio
import contextlib
import statistics
import time
from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial
from typing import Any

import orjson
from aiohttp import web

from streamer.cluster.partition_requests import PartitionRequest, send_request
from streamer.cluster.routing import compute_partition
from streamer.cluster.streams import Streams
from streamer.service.backlog_ages import BacklogAges
from streamer.service.processor import BatchProcessor
from streamer.service.web.api import MAX_PAGE_SIZE, MAX_PENDING_REQUESTS, Api
from streamer.service.web.overview import ACTIVE_CPU_FRACTION, MAX_RECENT_ENTRIES, Overview, to_json
from streamer.service.web.responses import build_json_response, parse_integer_parameter

_KEEPALIVE_SECONDS = 1.0
_MAX_TRAIL_POINTS = 50_000
_MAX_LISTED_PARTITIONS = 8

JsonObject = dict[str, Any]


def concatenate_columns(tables: Sequence[JsonObject], row_counts: Sequence[int]) -> JsonObject:
    """Join nested dicts of columns. A table that lacks a column has nulls in it.

    >>> concatenate_columns([{"track": ["a"], "zone": {"name": ["yard"]}}, {"track": ["b"]}], [1, 1])
    {'track': ['a', 'b'], 'zone': {'name': ['yard', None]}}
    """
    merged: JsonObject = {}
    for key, example in {key: value for table in tables for key, value in table.items()}.items():
        if isinstance(example, dict):
            merged[key] = concatenate_columns([table.get(key, {}) for table in tables], row_counts)
        else:
            merged[key] = []
            for table, row_count in zip(tables, row_counts, strict=True):
                merged[key] += table.get(key) or [None] * row_count
    return merged


def _concatenate_tracks(tables: Sequence[JsonObject]) -> JsonObject:
    return concatenate_columns(tables, [len(table["track"]) for table in tables])


def _describe_missing_partitions(numbers: Sequence[int]) -> str:
    listed = ", ".join(map(str, numbers[:_MAX_LISTED_PARTITIONS])) + ", ..." * (len(numbers) > _MAX_LISTED_PARTITIONS)
    return f"no worker answers for partition {listed}"


async def _request_body(streams: Streams, partition: int, request: PartitionRequest) -> bytes | None:
    response = await send_request(streams, partition, request)
    return response.body if response and response.status == 200 else None


async def _request_all_bodies(streams: Streams, request: PartitionRequest) -> list[bytes | None]:
    numbers = range(streams.layout.partitions)
    return await asyncio.gather(*(_request_body(streams, number, request) for number in numbers))


class MergedOverview(Overview):
    """Requests the partitions' overviews only while it is itself requested, so that they can idle."""

    def __init__(
        self, streams: Streams, processor: BatchProcessor, prefix: str, get_unready_reason: Callable[[], str | None]
    ) -> None:
        super().__init__(processor, prefix, get_unready_reason, BacklogAges(lambda: processor.engine.tracks))
        self._streams = streams
        self._merge_task: asyncio.Task[bytes] | None = None
        self._merged_valid_until = 0.0

    async def get_latest_json(self) -> bytes:
        return await asyncio.shield(self._get_merge_task())

    async def subscribe(self) -> AsyncIterator[bytes | None]:
        sent_task = None
        async for _ in super().subscribe():
            task = self._get_merge_task()
            while not (await asyncio.wait([task], timeout=_KEEPALIVE_SECONDS))[0]:
                yield None
            yield None if task is sent_task else task.result()
            sent_task = task

    def _get_merge_task(self) -> asyncio.Task[bytes]:
        if not self._merge_task or (self._merge_task.done() and time.monotonic() >= self._merged_valid_until):
            self._merge_task = asyncio.create_task(self._merge_overviews())
        return self._merge_task

    async def _merge_overviews(self) -> bytes:
        start_time, merged = time.monotonic(), orjson.loads(await super().get_latest_json())
        bodies = await _request_all_bodies(self._streams, PartitionRequest("/api/overview"))
        start_cpu_time, status = time.thread_time(), merged["status"]
        overviews = {number: orjson.loads(body) for number, body in enumerate(bodies) if body}
        # Verdicts and stages are indices into the monitor's model.
        parts = [part for part in overviews.values() if part["model"] == merged["model"]]
        if missing_numbers := [number for number, body in enumerate(bodies) if not body]:
            status["unready"] = f"{_describe_missing_partitions(missing_numbers)}, so its tracks are not shown"
        elif len(parts) < len(overviews):
            status["unready"] = "a worker's model differs from the monitor's, so its tracks are not shown"
        statuses = [part["status"] for part in parts]
        latencies = [item["latency"] for item in statuses if item["latency"] is not None]
        status["unready"] = next(filter(None, (item["unready"] for item in (status, *statuses))), None)
        status["latency"] = statistics.median(latencies) if latencies else None
        merged["tracks"] = _concatenate_tracks([item["tracks"] for item in (merged, *parts)])
        changes = [change for part in parts for change in part["changes"]]
        merged["changes"] = sorted(changes, key=lambda change: change["age"])[:MAX_RECENT_ENTRIES]
        merge_interval = (time.thread_time() - start_cpu_time) / ACTIVE_CPU_FRACTION
        status["interval"] = round(max(merge_interval, *(item["interval"] for item in (status, *statuses))), 1)
        # The margin makes a subscriber's next wake-up, one interval later, start a merge.
        self._merged_valid_until = start_time + status["interval"] - 0.1
        return to_json(merged)


class MergedApi(Api):
    """Relays a request that names a track to its partition, and joins the partitions' lists."""

    def __init__(self, streams: Streams, processor: BatchProcessor, overview: MergedOverview) -> None:
        super().__init__(processor, overview)
        self._streams, self._relayed_count = streams, 0

    def create_routes(self) -> list[web.RouteDef]:
        return [
            web.route(route.method, route.path, partial(self._route_request, route), **route.kwargs)
            if route.method == "POST" or route.handler == self.get_track
            else route
            for route in super().create_routes()
        ]

    async def list_tracks(self, request: web.Request) -> web.Response:
        """Return one page of the tracks of all partitions, in the order of the partitions."""
        offset = parse_integer_parameter(request, "offset", 0, 10**9)
        limit = parse_integer_parameter(request, "limit", MAX_PAGE_SIZE, MAX_PAGE_SIZE)
        bodies = await _request_all_bodies(self._streams, PartitionRequest("/api/tracks", query={"limit": "0"}))
        totals = [_parse_required_body(number, body)["total"] for number, body in enumerate(bodies)]
        tracks: list[JsonObject] = []
        for number, total in enumerate(totals):
            if offset < total and len(tracks) < limit:
                query = {"offset": str(offset), "limit": str(limit - len(tracks))}
                body = await _request_body(self._streams, number, PartitionRequest("/api/tracks", query=query))
                tracks += _parse_required_body(number, body)["tracks"]
            offset = max(offset - total, 0)
        return build_json_response({"total": sum(totals), "tracks": tracks})

    async def get_trails(self, request: web.Request) -> web.Response:
        """Return the trails of the partitions that answer, shortened to about `_MAX_TRAIL_POINTS` in total."""
        bodies = await _request_all_bodies(self._streams, PartitionRequest("/api/trails"))
        own_body = (await super().get_trails(request)).body
        parts = [orjson.loads(body) for body in (own_body, *bodies) if isinstance(body, bytes)]
        trails = _concatenate_tracks([part for part in parts if part["position"].keys() == parts[0]["position"].keys()])
        max_length = max(_MAX_TRAIL_POINTS // max(len(trails["track"]), 1), 1)
        for axis, rows in trails["position"].items():
            length = min([max_length, *map(len, rows)])
            trails["position"][axis] = [row[-length:] for row in rows]
        return build_json_response(trails)

    async def _route_request(self, route: web.RouteDef, request: web.Request) -> web.StreamResponse:
        body = await request.read()
        if (track := _find_track_name(request, body)) is None:
            return await route.handler(request)
        if self._relayed_count >= MAX_PENDING_REQUESTS:
            raise web.HTTPTooManyRequests(text=f"{MAX_PENDING_REQUESTS} requests are waiting; send fewer at a time")
        number = compute_partition(track, self._streams.layout.partitions)
        self._relayed_count += 1
        try:
            relayed_request = PartitionRequest(route.path, request.match_info, request.query, body)
            response = await send_request(self._streams, number, relayed_request)
        finally:
            self._relayed_count -= 1
        if response is None:
            raise _create_unavailable_error(number)
        return web.Response(status=response.status, headers=response.headers, body=response.body)


def _find_track_name(request: web.Request, body: bytes) -> str | None:
    """Return None for a request without a track, or with an invalid body, which the monitor's own handler answers."""
    if request.method != "POST":
        return request.match_info.get("name") or request.query.get("name", "")
    with contextlib.suppress(orjson.JSONDecodeError):
        if isinstance(fields := orjson.loads(body), dict) and fields.get("track") is not None:
            return str(fields["track"])
    return None


def _parse_required_body(partition: int, body: bytes | None) -> Any:
    if body is None:
        raise _create_unavailable_error(partition)
    return orjson.loads(body)


def _create_unavailable_error(partition: int) -> web.HTTPServiceUnavailable:
    return web.HTTPServiceUnavailable(text=f"{_describe_missing_partitions([partition])}; retry after the take-over")
