"""Rate limits and tokens of a polled URL, against loopback servers."""

import asyncio
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as HttpServer

from streamer import InputError, asyncio_helpers
from streamer.tools import url_poller
from streamer.tools.source_tokens import create_token_provider
from streamer.tools.url_poller import UrlPoller, parse_retry_delay

DATE = "Sun, 06 Nov 1994 08:49:37 GMT"


class PollLimitError(Exception):
    pass


def create_server(handler):
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handler)
    return HttpServer(app, host="127.0.0.1")


@pytest.fixture
def poll(monkeypatch):
    """Return a function that polls `count` times without sleeping, and returns the delays and reported reasons."""

    async def poll_url(url, count, interval=10, tokens=None):
        delays, reasons = [], []

        class FakeAsyncio:
            @staticmethod
            async def sleep(delay):
                delays.append(delay)
                if len(delays) == count:
                    raise PollLimitError

        monkeypatch.setattr(url_poller, "asyncio", FakeAsyncio)
        poller = UrlPoller(str(url), "source", interval, tokens, lambda reason, delay: reasons.append(reason))
        with pytest.raises(PollLimitError):
            await poller.poll(lambda body: asyncio.sleep(0))
        return delays, reasons

    return poll_url


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"Retry-After": "120"}, 120),
        ({"Retry-After": "Sun, 06 Nov 1994 08:50:37 GMT", "Date": DATE}, 60),
        ({"Retry-After": "Sun Nov  6 08:50:37 1994", "Date": DATE}, 60),
        ({"Retry-After": DATE}, 0),
        ({"Retry-After": "5", "X-Rate-Limit-Retry-After-Seconds": "40000"}, 40000),
        ({"Retry-After": "9" * 400}, 2 * 86400),
        ({"Retry-After": "nan"}, None),
        ({}, None),
    ],
)
def test_retry_headers(headers, expected):
    assert parse_retry_delay(headers, now=2e9) == expected


def test_an_http_error_waits_for_the_interval_and_the_servers_delay(poll):
    responses = [
        (429, {"retry-after": "3"}),
        (503, {"Retry-After": "90"}),
        (429, {"X-Rate-Limit-Retry-After-Seconds": "5000"}),
        (200, {}),
        *[(429, {})] * 4,
    ]

    async def respond(request):
        status, headers = responses.pop(0)
        return web.Response(status=status, headers=headers)

    async def main():
        async with create_server(respond) as server:
            return await poll(server.make_url("/"), 8)

    assert asyncio_helpers.run(main())[0] == [10, 90, 5000, 10, 10, 20, 40, 60]


@pytest.mark.parametrize(("expires_in", "expected"), [(1800, [1, 1, 2, 2]), (0, [1, 2, 3, 4])])
def test_a_token_is_renewed_when_it_expires_or_is_rejected(poll, tmp_path, expires_in, expected):
    (path := tmp_path / "credentials.json").write_text(json.dumps({"clientId": "me", "clientSecret": "s&=é"}))
    forms, authorizations = [], []

    async def respond(request):
        if request.method == "POST":
            forms.append(dict(await request.post()))
            return web.json_response({"access_token": f"token{len(forms)}", "expires_in": expires_in})
        authorizations.append(request.headers["Authorization"])
        return web.Response(status=401 if len(authorizations) == 2 else 200)

    async def main():
        async with create_server(respond) as server:
            url = str(server.make_url("/"))
            return await poll(url, 4, tokens=create_token_provider(url, None, path, url + "token"))

    [reason] = asyncio_helpers.run(main())[1]
    assert authorizations == [f"Bearer token{number}" for number in expected] and "HTTP 401" in reason
    assert forms[0] == {"grant_type": "client_credentials", "client_id": "me", "client_secret": "s&=é"}


def test_no_secret_follows_a_redirect_to_another_origin(poll, monkeypatch):
    requests = []

    async def record_request(request):
        requests.append((request.method, request.headers.get("Authorization")))
        return web.Response()

    async def main():
        async def redirect(request):
            await record_request(request)
            raise web.HTTPTemporaryRedirect(other_server.make_url("/"))

        async with create_server(record_request) as other_server, create_server(redirect) as server:
            url = str(server.make_url("/"))
            monkeypatch.setenv("STREAMER_SOURCE_TOKEN", "abc")
            await poll(url, 1, tokens=create_token_provider(url, None, None, None))
            monkeypatch.delenv("STREAMER_SOURCE_TOKEN")
            monkeypatch.setenv("STREAMER_SOURCE_CLIENT_ID", "me")
            monkeypatch.setenv("STREAMER_SOURCE_CLIENT_SECRET", "abc")
            with pytest.raises(OSError, match="no access_token"):
                await poll(url, 1, tokens=create_token_provider(url, None, None, url))

    asyncio_helpers.run(main())
    assert requests == [("GET", "Bearer abc"), ("GET", None), ("POST", None)]


@pytest.mark.parametrize(
    ("url", "content", "is_token", "expected"),
    [
        ("ftp://receiver.invalid/", "hunter2", True, "only over https"),
        ("http://receiver.invalid/", "hunter2", True, "only over https"),
        ("http://me:hunter2@127.0.0.1/", "hunter2", True, "has a user name"),
        ("http://127.0.0.1/", "hunter2\nhunter2", True, "not a token"),
        ("http://127.0.0.1/", "hunter2", False, "not a credentials file"),
        ("http://127.0.0.1/", '{"client_id": "a", "client_secret": "hunter2"}', False, "--token-url"),
    ],
)
def test_invalid_settings_are_named_without_their_secret(tmp_path, url, content, is_token, expected):
    """`create_token_provider` only validates, and opens no connection."""
    (path := tmp_path / "file").write_text(content)
    with pytest.raises(InputError, match=expected) as error:
        create_token_provider(url, path if is_token else None, None if is_token else path, None)
    assert "hunter2" not in str(error.value)
