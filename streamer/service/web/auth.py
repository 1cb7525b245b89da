"""Access control for the page and the API.

On loopback, the Host header must name this machine, which prevents DNS rebinding. A token is required on any other
address, and whenever one is configured. Health checks and metrics never require it.
"""

import hmac
from ipaddress import ip_address

from aiohttp import web
from aiohttp.typedefs import Handler

from streamer.errors import InputError
from streamer.offline.reports.html import PAGE_DIRECTORY

_PUBLIC_PATHS = {"/metrics", "/livez", "/readyz", "/page/style.css", "/page/icon.svg"}
_READ_ONLY_POST_PATHS = {"/api/infer", "/api/explain"}
_CHALLENGE = {"WWW-Authenticate": "Bearer"}


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.rstrip(".") == "localhost"


class AccessControl:
    def __init__(self, host_name: str, bound_address: tuple[str, int], token: str) -> None:
        """`host_name` is the configured host, and `bound_address` the (address, port) that it resolved to."""
        self._host_name, self._is_loopback = host_name, is_loopback(bound_address[0])
        if token.isspace():
            raise InputError("http_token contains only whitespace; set it to a secret, such as: openssl rand -hex 24")
        self._token_digest = _compute_token_digest(token) if token else None
        # Browsers share cookies among the ports of a host.
        self._cookie_name = f"streamer-{bound_address[1]}"

    @web.middleware
    async def authorize_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Check the Host header, the request's origin and the token, and then call `handler`."""
        if self._is_loopback and not self._is_local_host_header(request.headers.get("Host", "localhost")):
            raise web.HTTPForbidden(text="the Host header names another machine; use 127.0.0.1 or localhost")
        if request.path in _PUBLIC_PATHS:
            return await handler(request)
        if not self._is_loopback and not self._token_digest:
            raise web.HTTPForbidden(text="beyond loopback the page and the API need a token; set STREAMER_HTTP_TOKEN")
        if request.path == "/login" or (request.method, request.path) == ("POST", "/"):
            return await self._handle_login(request)
        if _is_cross_origin(request):
            raise web.HTTPForbidden(text="pages of other sites may not call this API")
        if (request.method, request.path) == ("POST", "/logout"):
            return self._redirect_to_page(request, cookie="")
        if self._token_digest and not self._has_token(request):
            if request.path != "/":
                raise web.HTTPUnauthorized(text="send the header Authorization: Bearer TOKEN", headers=_CHALLENGE)
            return _build_login_form("")
        if (request.method, request.path) == ("GET", "/session"):
            return web.json_response({"signed_in": self._token_digest is not None})
        return await handler(request)

    async def _handle_login(self, request: web.Request) -> web.Response:
        """The form posts to the page's own URL, so the browser keeps its query and fragment, such as `#track=a`."""
        if request.method != "POST" or not self._token_digest:
            return self._redirect_to_page(request)
        digest = _compute_token_digest(str((await request.post()).get("token", "")))
        if not self._matches_digest(digest):
            return _build_login_form("That is not the token.")
        return self._redirect_to_page(request, cookie=digest)

    def _redirect_to_page(self, request: web.Request, cookie: str | None = None) -> web.Response:
        """Redirect by a relative URL, which stays under a proxy's path prefix. An empty `cookie` deletes the cookie."""
        query = request.rel_url.raw_query_string
        response = web.Response(status=303, headers={"Location": f"./?{query}" if query else "./"})
        if cookie is not None:
            uses_tls = request.headers.get("Origin", "").startswith("https://")
            # Without a Path, the browser limits the cookie to the directory of the URL, which is the proxy's prefix.
            response.set_cookie(
                self._cookie_name,
                cookie,
                path="",
                max_age=None if cookie else 0,
                secure=uses_tls or request.headers.get("X-Forwarded-Proto") == "https",
                httponly=True,
                samesite="Strict",
            )
        return response

    def _is_local_host_header(self, header: str) -> bool:
        host = (header[1:].partition("]")[0] if header.startswith("[") else header.partition(":")[0]).lower()
        return host == self._host_name or is_loopback(host)

    def _has_token(self, request: web.Request) -> bool:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        return self._matches_digest(
            _compute_token_digest(token) if scheme.lower() == "bearer" else request.cookies.get(self._cookie_name, "")
        )

    def _matches_digest(self, digest: str) -> bool:
        return self._token_digest is not None and digest.isascii() and hmac.compare_digest(digest, self._token_digest)


def _is_cross_origin(request: web.Request) -> bool:
    """Return whether a page of another origin sent `request` to the API, or to a route that changes state."""
    changes_state = request.method not in ("GET", "HEAD") and request.path not in _READ_ONLY_POST_PATHS
    if fetch_site := request.headers.get("Sec-Fetch-Site"):
        return fetch_site in ("cross-site", "same-site") and (changes_state or request.path.startswith("/api/"))
    # Browsers omit Sec-Fetch-Site over plain HTTP beyond loopback, but send Origin with every POST.
    if not changes_state or (origin := request.headers.get("Origin")) is None:
        return False
    hosts = (request.headers.get(name, "").lower() for name in ("Host", "X-Forwarded-Host"))
    return origin.lower().partition("://")[2] not in filter(None, hosts)


def _compute_token_digest(token: str) -> str:
    """Return the HMAC that the cookie stores instead of `token`."""
    return hmac.new(token.strip().encode(errors="replace"), b"streamer page", "sha256").hexdigest()


def _build_login_form(error_message: str) -> web.Response:
    form = (PAGE_DIRECTORY / "login.html").read_text("utf-8").replace("{error}", error_message)
    return web.Response(text=form, status=401, content_type="text/html", headers=_CHALLENGE)
