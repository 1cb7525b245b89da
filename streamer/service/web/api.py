"""The read-only JSON API.

The engine state that a request needs is copied on the event loop. Inference then runs on one executor thread.
"""

import asyncio
import contextlib
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler

from streamer.errors import InputError, format_unknown_name, format_value
from streamer.model.description import describe_model
from streamer.model.explain.explanation import explain, explain_published
from streamer.model.model import Inference, Model
from streamer.model.observations import Observations
from streamer.model.result import Result
from streamer.service.processor import BatchProcessor
from streamer.service.web.overview import Overview
from streamer.service.web.responses import build_json_response, build_timed_response, parse_integer_parameter
from streamer.service.web.what_if import list_outdated_inputs
from streamer.site.outlines import compute_outline

MAX_BODY_BYTES = 2**18
MAX_PAGE_SIZE = 1000
MAX_EVENT_STREAMS = 32
MAX_PENDING_REQUESTS = 32
STREAM_WRITE_TIMEOUT_SECONDS = 30
_FINGERPRINT_PATTERN = re.compile("[0-9a-f]{8}")
_QUERY_KEYS = ("track", "evidence", "stage", "nodes", "model")
_MAX_TRAIL_LENGTH = 60
_MAX_TRAIL_POINTS = 50_000


@web.middleware
async def convert_errors_to_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Convert an InputError or HTTP error under /api/ to a response with the body {"error": message}."""
    if not request.path.startswith("/api/"):
        return await handler(request)
    try:
        if routing_error := request.match_info.http_exception:
            routing_error.text = (
                f"no request {request.method} {format_value(request.path)}; send one of {_format_routes(request.app)}"
            )
        return await handler(request)
    except InputError as error:
        return build_json_response({"error": str(error)}, 400)
    except web.HTTPException as error:
        response = build_json_response({"error": error.text}, error.status)
        response.headers.update(
            {name: error.headers[name] for name in ("Allow", "WWW-Authenticate") if name in error.headers}
        )
        return response


@dataclass(frozen=True)
class _InferenceQuery:
    model: Model
    evidence: dict[str, Any]
    stage: str | None
    base: Observations | None
    targets: Sequence[str] = ()
    track: str = ""
    published: dict[str, Result] | None = None
    """The track's published results, if the query changes neither its evidence nor its stage."""

    def get_node_results(self) -> dict[str, Any]:
        if unknown_names := set(self.targets) - self.model.states.keys():
            raise InputError(format_unknown_name("node", min(unknown_names), self.model.states))
        return {name: self._inference[name].to_dict() for name in self.targets or self._inference}

    def infer(self) -> dict[str, Any]:
        self._require_possible()
        return self.get_node_results()

    def explain(self) -> dict[str, Any]:
        self._require_possible()
        if self.published and self.base:
            return explain_published(self.model, self.published, self.stage, self.base, self.targets)
        return explain(self.model, self.evidence, self.stage, self.base, self.targets)

    @cached_property
    def _inference(self) -> Inference:
        return self.model.infer(self.evidence, self.stage, self.base)

    def _require_possible(self) -> None:
        """Reject impossible evidence only if the request supplied some: a track's readings are not a client error."""
        if self.evidence:
            self._inference.require_possible()


class Api:
    def __init__(self, processor: BatchProcessor, overview: Overview) -> None:
        self._processor, self._overview = processor, overview
        self._executor = ThreadPoolExecutor(1, "api")
        self._pending_count = 0

    def create_routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/model", self.get_model),
            web.get("/api/zones", self.get_zones),
            web.get("/api/tracks", self.list_tracks),
            web.get("/api/tracks/{name:.+}", self.get_track),
            web.get("/api/track", self.get_track),
            web.get("/api/overview", self.get_overview),
            web.get("/api/trails", self.get_trails),
            web.get("/api/events", self.stream_events, allow_head=False),
            web.post("/api/infer", self.post_infer),
            web.post("/api/explain", self.post_explain),
            web.post("/api/inspect", self.post_inspect),
            web.post("/api/compare", self.post_compare),
        ]

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)

    async def get_model(self, _: web.Request) -> web.Response:
        """Return the description of the current model."""
        model = self._processor.engine.model
        return await self._respond_from_executor(lambda: describe_model(model))

    async def get_zones(self, _: web.Request) -> web.Response:
        """Return the name and outline of each zone of the site."""
        site = self._processor.engine.site
        zones = site.zones if site else ()

        def build_response() -> dict[str, Any]:
            return {
                "zones": [
                    {"name": zone.name, "rings": [ring.round(7) for ring in compute_outline(zone)]} for zone in zones
                ]
            }

        return await self._respond_from_executor(build_response)

    async def list_tracks(self, request: web.Request) -> web.Response:
        """Return the beliefs of one page of tracks, selected by the parameters `offset` and `limit`."""
        offset = parse_integer_parameter(request, "offset", 0, 10**9)
        limit = parse_integer_parameter(request, "limit", MAX_PAGE_SIZE, MAX_PAGE_SIZE)
        engine = self._processor.engine
        names = list(islice(engine.tracks, offset, offset + limit))
        total, step = len(engine.tracks), self._processor.get_current_step(names)
        return await self._respond_from_executor(lambda: {"total": total, "tracks": step.to_messages()})

    async def get_track(self, request: web.Request) -> web.Response:
        """Return one track's belief, readings, history and node results."""
        name = request.match_info.get("name") or request.query.get("name", "")
        query, details = self._create_track_query(name, {}, None), self._collect_track_details(name)
        return await self._respond_from_executor(lambda: {**details, "nodes": query.get_node_results()})

    async def post_inspect(self, request: web.Request) -> web.Response:
        """Return the same as `get_track`, with the explanations of that same moment."""
        query = await self._parse_query(request, ("track", "nodes", "model"), requires_track=True)
        if not query:
            return build_json_response({})
        details = self._collect_track_details(query.track, query.targets)
        return await self._respond_from_executor(
            lambda: {
                **details,
                "explanations": query.explain(),
                "nodes": replace(query, targets=()).get_node_results(),
            }
        )

    async def post_compare(self, request: web.Request) -> web.Response:
        """Return the node results on a track's newest readings, without and with the changes in the request body."""
        query = await self._parse_query(request, requires_track=True)
        if not query:
            return build_json_response({})
        live_query = replace(self._create_track_query(query.track, {}, None), targets=query.targets)
        present_names = {reading["field"] for reading in self._processor.engine.readings(query.track)}
        return await self._respond_from_executor(
            lambda: {
                "changed": {"stage": query.stage, "nodes": query.infer()},
                "live": {"stage": live_query.stage, "nodes": live_query.infer()},
                "not_recomputed": list_outdated_inputs(query.model, query.evidence, present_names),
            }
        )

    def _collect_track_details(self, name: str, nodes: Sequence[str] = ()) -> dict[str, Any]:
        """Return the belief, readings and history of the live track `name`. Any `nodes` limit the history to them."""
        engine, history = self._processor.engine, self._overview.get_series(name)
        belief, age = self._processor.get_current_step([name])[0], self._overview.get_track_age(name)
        if nodes:
            history["outputs"] = {node: series for node, series in history["outputs"].items() if node in nodes}
        return {
            **belief,
            "age": age,
            "stale": belief["t"] + age > belief["valid_until"],
            "readings": engine.readings(name),
            "history": history,
        }

    async def get_overview(self, _: web.Request) -> web.Response:
        """Return the latest overview."""
        return web.Response(body=await self._overview.get_latest_json(), content_type="application/json")

    async def get_trails(self, _: web.Request) -> web.Response:
        """Return the recent positions of every track, limited to about `_MAX_TRAIL_POINTS` in total."""
        await self._overview.get_latest_json()
        length = min(_MAX_TRAIL_POINTS // max(len(self._processor.engine.tracks), 1), _MAX_TRAIL_LENGTH)
        return build_json_response(self._overview.history.get_trails(max(length, 1)))

    async def post_infer(self, request: web.Request) -> web.Response:
        """Return the node results for the evidence in the request body."""
        query = await self._parse_query(request)
        return await self._respond_from_executor(query.infer) if query else build_json_response({})

    async def post_explain(self, request: web.Request) -> web.Response:
        """Explain the evidence in the request body or, for a track without any, the published verdicts."""
        query = await self._parse_query(request)
        return await self._respond_from_executor(query.explain) if query else build_json_response({})

    async def stream_events(self, request: web.Request) -> web.StreamResponse:
        """Stream each overview as a server-sent event. Abort the connection if a write times out."""
        overview = self._overview
        if overview.subscriber_count >= MAX_EVENT_STREAMS:
            raise web.HTTPServiceUnavailable(
                text=f"{MAX_EVENT_STREAMS} event streams are open; close one, or poll /api/overview"
            )
        stream = web.StreamResponse(headers={"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"})
        overview.subscriber_count += 1
        try:
            with contextlib.suppress(ConnectionError):
                await stream.prepare(request)
                async for encoded in overview.subscribe():
                    async with asyncio.timeout(STREAM_WRITE_TIMEOUT_SECONDS):
                        await stream.write(b"data: %b\n\n" % encoded if encoded else b"event: alive\ndata: {}\n\n")
        except TimeoutError:
            if request.transport:
                request.transport.abort()
        finally:
            overview.subscriber_count -= 1
        return stream

    async def _parse_query(
        self, request: web.Request, keys: Sequence[str] = _QUERY_KEYS, *, requires_track: bool = False
    ) -> _InferenceQuery | None:
        """Parse the request body. Return None if it names the fingerprint of a model that a reload has replaced."""
        example = 'send an object such as {"track": "uav-7", "evidence": {"range": 300}, "stage": "S2"}'
        try:
            body = orjson.loads(await request.read())
        except orjson.JSONDecodeError as error:
            raise InputError(f"the body is not JSON ({error}); {example}") from None
        if not isinstance(body, dict) or not isinstance(body.get("evidence"), dict | None):
            raise InputError(f"the body or its evidence is not an object; {example}")
        if unknown_names := body.keys() - keys:
            raise InputError(format_unknown_name("key", min(unknown_names), keys))
        model, evidence, nodes = self._processor.engine.model, body.get("evidence") or {}, body.get("nodes") or []
        if (requested_model := body.get("model")) not in (None, model.name, model.fingerprint):
            if _FINGERPRINT_PATTERN.fullmatch(str(requested_model)):
                return None
            raise InputError(
                f"model {format_value(requested_model)}: this service runs {model.name}; leave the key out"
            )
        if not model.parse_evidence(evidence).single:
            raise InputError("evidence: give one case, without lists")
        if not isinstance(nodes, list):
            raise InputError('nodes: give a list of names, such as ["intent"]')
        if body.get("track") is None:
            if requires_track:
                raise InputError('track: give the name of a live track, as in {"track": "uav-7"}')
            query = _InferenceQuery(model, evidence, body.get("stage"), None)
        else:
            query = self._create_track_query(str(body["track"]), evidence, body.get("stage"))
        return replace(query, targets=list(dict.fromkeys(map(str, nodes))))

    def _create_track_query(self, track: str, evidence: dict[str, Any], stage: str | None) -> _InferenceQuery:
        engine = self._processor.engine
        if track not in engine.tracks:
            raise web.HTTPNotFound(
                text=f"no track {format_value(track)}; it may have expired. /api/tracks lists the live ones"
            )
        model, stage_index = engine.model, engine.tracks[track].stage
        if stage is None and model.stages:
            stage = model.stages[stage_index]
        is_unchanged = not evidence and model.get_stage_index(stage) == stage_index
        published = engine.current([track]).results if is_unchanged else None
        return _InferenceQuery(model, evidence, stage, engine.observations(track), track=track, published=published)

    async def _respond_from_executor(self, compute_body: Callable[[], object]) -> web.Response:
        """Run `compute_body` on the executor, and respond with its result."""
        if self._pending_count >= MAX_PENDING_REQUESTS:
            raise web.HTTPTooManyRequests(text=f"{MAX_PENDING_REQUESTS} requests are waiting; send fewer at a time")
        self._pending_count += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._executor, build_timed_response, compute_body)
        finally:
            self._pending_count -= 1


def _format_routes(app: web.Application) -> str:
    routes = ((route.method, resource.canonical) for resource in app.router.resources() for route in resource)
    return ", ".join(f"{method} {path}" for method, path in routes if method != "HEAD" and path.startswith("/api/"))
