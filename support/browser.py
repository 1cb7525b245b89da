"""Chromium, found on PATH and driven by Playwright."""

import contextlib
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support.programs import require_program

_DISABLED_FEATURES = ("gpu", "quic", "background-networking", "component-update", "sync")

expect.set_options(timeout=30_000)


@contextlib.contextmanager
def launch_chromium():
    """Launch Chromium with background network features disabled, and yield the browser."""
    program = shutil.which("chromium-browser") or require_program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program, args=[f"--disable-{part}" for part in _DISABLED_FEATURES]
        )
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def browser():
    """Yield a browser per module, not per session: while Playwright's event loop runs, no other test can start one."""
    with launch_chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """Yield a page, and fail the test on a console error. `page.errors` lists errors; `page.loaded`, requested URLs."""
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        page = context.new_page()
        page.errors, page.loaded = [], []
        page.on("console", lambda message: message.type in ("error", "warning") and page.errors.append(message.text))
        page.on("pageerror", lambda error: page.errors.append(error.stack))
        page.on("request", lambda request: page.loaded.append(request.url))
        yield page
        assert not page.errors, page.errors


def locate_card(page, title):
    """Return the locator of the card whose heading is `title`."""
    return page.locator(".card", has=page.get_by_role("heading", name=title, exact=True, level=2))
