"""JSON responses and query parameters, for all routes of the API."""

import time
from collections.abc import Callable

from aiohttp import web

from streamer.errors import InputError, format_value
from streamer.service.web.overview import to_json


def build_json_response(value: object, status: int = 200) -> web.Response:
    return web.Response(body=to_json(value), status=status, content_type="application/json")


def build_timed_response(compute_body: Callable[[], object]) -> web.Response:
    """Respond with the result of `compute_body`. The page throttles its requests by the CPU time in `Server-Timing`."""
    start_time = time.thread_time()
    response = build_json_response(compute_body())
    response.headers["Server-Timing"] = f"cpu;dur={(time.thread_time() - start_time) * 1000:.1f}"
    return response


def parse_integer_parameter(request: web.Request, name: str, default: int, max_value: int) -> int:
    text = request.query.get(name, str(default))
    if not (text.isdecimal() and len(text) < 20 and int(text) <= max_value):
        raise InputError(f"{name}={format_value(text)}: give a whole number from 0 to {max_value:,}")
    return int(text)
