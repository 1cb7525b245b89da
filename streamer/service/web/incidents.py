"""The HTTP routes of the incident history. Queries and exports run on their own threads."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import orjson
from aiohttp import web

from streamer.alerts.history.exports import get_export_format
from streamer.alerts.history.queries import FILTER_PARAMETERS, IncidentFilter, parse_filter
from streamer.alerts.manager import AlertManager
from streamer.errors import InputError, StateError, format_unknown_name, format_value
from streamer.incidents.incident import JsonObject
from streamer.service.web.api import MAX_PAGE_SIZE, MAX_PENDING_REQUESTS, STREAM_WRITE_TIMEOUT_SECONDS
from streamer.service.web.responses import build_json_response, build_timed_response, parse_integer_parameter

DEFAULT_PAGE_SIZE = 100
_MAX_LENGTHS = {"by": 200, "note": 10_000}
_EXPORT_CHUNK_BYTES = 2**16

T = TypeVar("T")


class IncidentApi:
    def __init__(self, alerts: AlertManager) -> None:
        self._alerts, self._history = alerts, alerts.history
        self._executor = ThreadPoolExecutor(2, "history-query")
        self._pending_count = 0

    def create_routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/incidents", self.list_incidents),
            web.get("/api/incidents/counts", self.count_incidents),
            web.get("/api/incidents/export", self.export_incidents, allow_head=False),
            web.get("/api/incidents/{id}", self.get_incident),
            web.post("/api/incidents/{id}/acknowledge", self.acknowledge_incident),
        ]

    async def list_incidents(self, request: web.Request) -> web.Response:
        """Return one page of the selected incidents, newest first, without their paths."""
        selection = _parse_selection(request, "offset", "limit")
        offset = parse_integer_parameter(request, "offset", 0, 10**9)
        limit = parse_integer_parameter(request, "limit", DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)
        return await self._respond_with(partial(self._history.list_incidents, selection, offset, limit))

    async def count_incidents(self, request: web.Request) -> web.Response:
        """Return the counts of the selected incidents by hour, weekday and zone."""
        return await self._respond_with(partial(self._history.count_incidents, _parse_selection(request)))

    async def get_incident(self, request: web.Request) -> web.Response:
        """Return one incident with its paths."""
        incident_id = request.match_info["id"]
        return await self._respond_with(lambda: _require_incident(request, self._history.get_incident(incident_id)))

    async def acknowledge_incident(self, request: web.Request) -> web.Response:
        """Store the optional `by` and `note` of the request body, and return the incident."""
        name, note = _parse_acknowledgement(await request.read())
        with self._track_request():
            incident = await self._alerts.acknowledge(request.match_info["id"], name, note)
        return build_json_response(_require_incident(request, incident))

    async def export_incidents(self, request: web.Request) -> web.StreamResponse:
        """Stream all selected incidents as a file in the parameter `format`."""
        format_name = request.query.get("format", "csv").lower()
        media_type, export = get_export_format(format_name)
        chunks = export(self._history, _parse_selection(request, "format"))
        stream = web.StreamResponse(
            headers={
                "Content-Type": f"{media_type}; charset=utf-8",
                "Content-Disposition": f'attachment; filename="incidents.{format_name}"',
            }
        )
        data = await self._run_query(_join_chunks, chunks)
        try:
            await stream.prepare(request)
            while data:
                async with asyncio.timeout(STREAM_WRITE_TIMEOUT_SECONDS):
                    await stream.write(data)
                data = await asyncio.get_running_loop().run_in_executor(self._executor, _join_chunks, chunks)
        except (TimeoutError, ConnectionError, StateError):
            # Without the final chunk, the client does not mistake a part of the file for the whole.
            if request.transport:
                request.transport.abort()
        return stream

    async def _respond_with(self, query: Callable[[], JsonObject]) -> web.Response:
        return await self._run_query(build_timed_response, query)

    async def _run_query(self, query: Callable[..., T], *args: Any) -> T:
        with self._track_request():
            return await asyncio.get_running_loop().run_in_executor(self._executor, query, *args)

    @contextlib.contextmanager
    def _track_request(self) -> Iterator[None]:
        """Limit the number of requests that wait for the database, and convert its errors to status 503."""
        if self._pending_count >= MAX_PENDING_REQUESTS:
            raise web.HTTPTooManyRequests(text=f"{MAX_PENDING_REQUESTS} requests wait for the history; retry later")
        self._pending_count += 1
        try:
            yield
        except StateError as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from None
        finally:
            self._pending_count -= 1


def _parse_selection(request: web.Request, *other_parameters: str) -> IncidentFilter:
    known_names = (*FILTER_PARAMETERS, *other_parameters)
    for name in request.query:
        if name not in known_names:
            raise InputError(format_unknown_name("parameter", name, known_names))
        if len(request.query.getall(name)) > 1:
            raise InputError(f"the parameter {name} is repeated; give one value")
    return parse_filter(request.query)


def _parse_acknowledgement(data: bytes) -> tuple[str, str]:
    try:
        body = orjson.loads(data or b"{}")
    except orjson.JSONDecodeError:
        body = None
    if not isinstance(body, dict):
        raise InputError('the body is not a JSON object; send one such as {"by": "gate 2", "note": "a bird"}')
    for key, value in body.items():
        if key not in _MAX_LENGTHS:
            raise InputError(format_unknown_name("key", key, _MAX_LENGTHS))
        if not isinstance(value, str | None) or len(value or "") > _MAX_LENGTHS[key]:
            raise InputError(f"{key}: give a string of at most {_MAX_LENGTHS[key]:,} characters")
    return body.get("by") or "", body.get("note") or ""


def _require_incident(request: web.Request, incident: JsonObject | None) -> JsonObject:
    if incident is None:
        raise web.HTTPNotFound(text=f"no incident {format_value(request.match_info['id'])}; /api/incidents lists them")
    return incident


def _join_chunks(chunks: Iterator[bytes]) -> bytearray:
    """Return about `_EXPORT_CHUNK_BYTES` from `chunks`, or no bytes at its end."""
    data = bytearray()
    while len(data) < _EXPORT_CHUNK_BYTES and (chunk := next(chunks, None)) is not None:
        data += chunk
    return data
