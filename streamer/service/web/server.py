"""The HTTP server: metrics and health, and for a service its page and API."""

import asyncio
import contextlib
import socket
import zlib
from collections.abc import AsyncIterator, Callable, Iterable
from urllib.parse import urlsplit

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from pydantic import SecretStr

from streamer.errors import InputError, format_value
from streamer.offline.reports.html import PAGE_DIRECTORY
from streamer.service.web.api import MAX_BODY_BYTES, Api, convert_errors_to_json
from streamer.service.web.auth import AccessControl
from streamer.service.web.overview import Overview
from streamer.service.web.site_map import SiteApi

DEFAULT_ADDRESS = "127.0.0.1:8080"
_CONTENT_SECURITY_POLICY = "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
_RESPONSE_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    # With `no-referrer`, a form would send `Origin: null`, which the cross-origin check rejects.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}
# The system's MIME table may map .js to text/plain, which browsers do not execute.
_CONTENT_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".json": "application/json",
}


def create_health_app(registry: CollectorRegistry, get_unready_reason: Callable[[], str | None]) -> web.Application:
    """Create an application that serves /metrics, /livez and /readyz."""

    async def get_metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def get_liveness(_: web.Request) -> web.Response:
        return web.Response(text="alive\n")

    async def get_readiness(_: web.Request) -> web.Response:
        reason = get_unready_reason()
        return web.Response(text=f"{reason or 'ready'}\n", status=503 if reason else 200)

    app = web.Application(client_max_size=MAX_BODY_BYTES)
    app.add_routes(
        [web.get("/metrics", get_metrics), web.get("/livez", get_liveness), web.get("/readyz", get_readiness)]
    )
    return app


def create_service_app(
    api: Api,
    overview: Overview,
    registry: CollectorRegistry,
    get_unready_reason: Callable[[], str | None],
    extra_routes: Iterable[web.RouteDef] = (),
) -> web.Application:
    """Create an application that serves the health endpoints, the page and the API."""
    # Cache the files: a file response takes several event loop iterations, which are slow under load.
    files = {
        file.relative_to(PAGE_DIRECTORY).as_posix(): (file.read_bytes(), _CONTENT_TYPES[file.suffix])
        for file in PAGE_DIRECTORY.rglob("*")
        if file.suffix in _CONTENT_TYPES
    }
    etags = {name: f"{zlib.crc32(body):x}-{len(body):x}" for name, (body, _) in files.items()}
    site_api = SiteApi(overview.get_site, overview.get_local_origin)

    async def get_page_file(request: web.Request) -> web.Response:
        if (name := request.match_info.get("file", "index.html")) not in files:
            raise web.HTTPNotFound
        body, content_type = files[name]
        response = web.Response(body=body, content_type=content_type, charset="utf-8")
        if any(etag.value == etags[name] for etag in request.if_none_match or ()):
            response = web.Response(status=304)
        # The page itself is always sent, because its policy depends on the site.
        response.etag = etags[name] if content_type != "text/html" else None
        return response

    async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_RESPONSE_HEADERS)
        is_page = request.path == "/" and response.status == 200
        directives = [_CONTENT_SECURITY_POLICY, *(site_api.build_csp_directives() if is_page else ())]
        response.headers["Content-Security-Policy"] = "; ".join(directives)

    async def run_overview_task(_: web.Application) -> AsyncIterator[None]:
        task = asyncio.create_task(overview.run())
        yield
        task.cancel()
        api.close()

    async def close_event_streams(_: web.Application) -> None:
        overview.close()

    app = create_health_app(registry, get_unready_reason)
    app.add_routes([web.get("/", get_page_file), web.get("/page/{file:.+}", get_page_file), *api.create_routes()])
    app.add_routes([*site_api.create_routes(), *extra_routes])
    app.middlewares.append(convert_errors_to_json)
    app.on_response_prepare.append(add_headers)
    app.on_shutdown.append(close_event_streams)
    app.cleanup_ctx.append(run_overview_task)
    return app


@contextlib.asynccontextmanager
async def serve_app(app: web.Application, address: str | None, token: SecretStr | None = None) -> AsyncIterator[str]:
    """Serve `app` at `address`, HOST:PORT, and yield its URL.

    If `address` is None, use `DEFAULT_ADDRESS`, or a free port if that one is in use.
    """
    try:
        host_name, listener = _bind_socket(address or DEFAULT_ADDRESS)
    except InputError:
        if address:
            raise
        host_name, listener = _bind_socket(":0")
    with listener:
        host, port = listener.getsockname()[:2]
        app.middlewares.append(
            AccessControl(host_name, (host, port), token.get_secret_value() if token else "").authorize_request
        )
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            yield f"http://{f'[{host}]' if ':' in host else host}:{port}"
        finally:
            await runner.cleanup()


def _bind_socket(address: str) -> tuple[str, socket.socket]:
    try:
        parts = urlsplit("//" + (f":{address}" if address.isdigit() else address.removeprefix("http://")))
        host, port = parts.hostname or "127.0.0.1", parts.port
        if port is None:
            raise ValueError
        return host, socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (ValueError, TypeError):
        raise InputError(f"--http {format_value(address)}: write HOST:PORT, as in {DEFAULT_ADDRESS}") from None
    except OSError as error:
        raise InputError(f"--http {format_value(address)}: {error.strerror}; give another address") from None
