"""Relays requests of the HTTP API from the monitor to a partition's `Api`, over core NATS, which stores nothing.

A response is a sequence of messages, because it may exceed the servers' payload limit. An empty message ends it.
"""

import asyncio
import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn, cast

import msgpack
import structlog
from aiohttp import web
from nats.aio.msg import Msg
from nats.errors import Error as NatsError

from streamer.cluster.streams import CHUNK_BYTES, Streams
from streamer.errors import InputError
from streamer.service.web.api import Api
from streamer.service.web.responses import build_json_response

RESPONSE_TIMEOUT_SECONDS = 10.0

log = structlog.get_logger()


@dataclass(frozen=True)
class PartitionRequest:
    """The part of `web.Request` that the handlers of `Api` read."""

    route: str
    """The path with which the handler is registered, such as `/api/tracks`."""
    match_info: Mapping[str, str] = field(default_factory=dict)
    query: Mapping[str, str] = field(default_factory=dict)
    body: bytes = b""

    async def read(self) -> bytes:
        return self.body


class PartitionResponse(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes


async def send_request(streams: Streams, partition: int, request: PartitionRequest) -> PartitionResponse | None:
    """Return the response of the owner of `partition`, or None if it has none or that does not answer in time."""
    client, chunks = streams.nats.client, []
    fields = request.route, dict(request.match_info), dict(request.query), request.body
    with contextlib.suppress(NatsError, OSError):
        async with streams.nats.subscribe(client.new_inbox()) as inbox, asyncio.timeout(RESPONSE_TIMEOUT_SECONDS):
            data = msgpack.packb(fields, unicode_errors="replace")
            await client.publish(streams.build_core_subject("api", partition), data, inbox.subject)
            # The server's status message for a subject without subscribers is empty too.
            while chunk := (await inbox.next_msg(None)).data:
                chunks.append(chunk)
        with contextlib.suppress(ValueError):
            return PartitionResponse(*msgpack.unpackb(b"".join(chunks)))
    return None


async def serve_requests(streams: Streams, partition: int, api: Api) -> NoReturn:
    """Answer the requests for `partition` with the handlers of `api`, until cancelled."""
    handlers = {route.path: route.handler for route in api.create_routes()}

    async def answer_request(message: Msg) -> None:
        try:
            request = PartitionRequest(*msgpack.unpackb(message.data))
            response = cast(web.Response, await handlers[request.route](cast(web.Request, request)))
        except InputError as error:
            response = build_json_response({"error": str(error)}, 400)
        except web.HTTPException as error:
            response = build_json_response({"error": error.text}, error.status)
        except Exception:
            log.exception("cannot answer a request of the API", partition=partition)
            response = build_json_response({"error": "internal error; the worker's log has the traceback"}, 500)
        headers = [(str(name), value) for name, value in response.headers.items()]
        data = msgpack.packb((response.status, dict(headers), response.body))
        with contextlib.suppress(NatsError, OSError):
            for start in range(0, len(data) + CHUNK_BYTES, CHUNK_BYTES):
                await streams.nats.client.publish(message.reply, data[start : start + CHUNK_BYTES])

    async with (
        streams.nats.subscribe(streams.build_core_subject("api", partition)) as inbox,
        asyncio.TaskGroup() as group,
    ):
        while True:
            group.create_task(answer_request(await inbox.next_msg(None)))
    raise AssertionError
