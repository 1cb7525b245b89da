"""Signing in and out in a browser, under a path prefix."""

import asyncio
import threading

import pytest
from aiohttp import web
from playwright.sync_api import expect

from streamer.service.web.auth import AccessControl
from support.brokers import find_free_port
from support.browser import browser  # noqa: F401


@pytest.fixture
def origin():
    """Serve a page with a token at /streamer/, as a proxy that strips the prefix does."""
    port, loop = find_free_port(), asyncio.new_event_loop()
    access_control = AccessControl("127.0.0.1", ("127.0.0.1", port), "s3cret")

    async def get_page(_):
        return web.Response(
            text='<form method="post" action="logout"><button>Sign out</button>', content_type="text/html"
        )

    async def handle_request(request):
        if not request.path.startswith("/streamer/"):
            return web.Response(text=f"neighbour's cookies: {len(request.cookies)}")
        stripped_request = request.clone(rel_url=request.raw_path.removeprefix("/streamer"))
        return await access_control.authorize_request(stripped_request, get_page)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handle_request)
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", port).start())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    yield f"http://127.0.0.1:{port}"
    asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result(30)
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.mark.slow
def test_sign_in_keeps_the_link_and_the_prefix_and_sign_out_ends_it(origin, request):
    # The browser starts after `origin`, because Playwright's event loop prevents the start of another.
    page = request.getfixturevalue("browser").new_page()
    page.goto(link := f"{origin}/streamer/?a=1#track=uav-7")
    for token, expected_text in (("wrong", "That is not the token"), ("s3cret", "Sign out")):
        page.get_by_label("token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_text(expected_text)).to_be_visible()
        assert page.url == link
    assert [cookie["path"] for cookie in page.context.cookies()] == ["/streamer"]
    assert page.goto(f"{origin}/streamer/session").json() == {"signed_in": True}
    assert page.goto(f"{origin}/streamer-other/").text() == "neighbour's cookies: 0"
    assert page.goto(f"{origin}/streamer/login").url == f"{origin}/streamer/"
    page.get_by_text("Sign out").click()
    expect(page.get_by_label("token")).to_be_visible()
    assert not page.context.cookies()
