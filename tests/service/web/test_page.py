"""The live page as a whole in Chromium: navigation, the connection, the theme and signing in."""

import re

from playwright.sync_api import expect

import streamer
from support.browser import browser, locate_card, page  # noqa: F401
from support.live_page import Demo, get_page_url, locate_track_links
from support.service_harness import ServiceProcess

# ruff: noqa: F811


def test_the_demo_through_overview_track_and_reconnect(page, tmp_path):
    with Demo(tmp_path) as demo:
        page.goto(get_page_url(demo))
        expect(page.get_by_role("status")).to_have_text("Live")
        expect(locate_track_links(page)).to_have_count(12)
        expect(page.locator("#figures")).to_contain_text(re.compile(r"[1-9][\d.]* readings/s[\d.]+ ms latency"))
        expect(page.locator("canvas")).to_be_visible()
        expect(locate_card(page, "Verdict changes").get_by_role("link").first).to_be_visible()

        page.get_by_placeholder("Name").fill("uav-7")
        expect(locate_track_links(page)).to_have_text(["uav-7"])
        locate_track_links(page).click()
        expect(locate_card(page, "intent").locator(".interval")).to_have_count(4)
        expect(locate_card(page, "autonomy").locator(".reasons li").first).to_be_visible()
        model = streamer.load_model("uav")
        plotted_state_count = sum(len(model.states[output]) for output in model.outputs[:2])
        expect(locate_card(page, "Over time").locator("polyline")).to_have_count(plotted_state_count)
        expect(page.locator(".node")).to_have_count(len(model.states))
        assert not page.errors

        demo.stop()
        expect(page.get_by_role("status")).to_have_text("Disconnected")
        expect(page.locator("#banner")).to_contain_text("What you see is from")
        demo.start()
        expect(page.get_by_role("status")).to_have_text("Live")
        page.get_by_role("link", name="All tracks").click()
        expect(locate_track_links(page)).to_have_text(["uav-7"])
        assert all(url.startswith(get_page_url(demo)) for url in page.loaded)
        page.close()
    # Chromium itself notes each attempt to connect while the service is down; no script can prevent that.
    page.errors[:] = [error for error in page.errors if "net::ERR_CONNECTION_" not in error]


def test_a_browser_that_stores_nothing_still_shows_the_page(page, service):
    page.add_init_script("Object.defineProperty(window, 'localStorage', { get() { throw new Error('denied'); } })")
    page.goto(get_page_url(service))
    expect(page.get_by_role("status")).to_have_text("Live")


def test_a_token_is_asked_for_once(page, tmp_path, mosquitto):
    page.emulate_media(color_scheme="dark")
    with ServiceProcess(tmp_path / "service", mosquitto, "--http-token", "sésame ouvre") as service:
        page.goto(get_page_url(service))
        for token, sign in (("barley", "That is not the token"), ("sésame ouvre", "No tracks yet")):
            page.get_by_label("token").fill(token)
            page.keyboard.press("Enter")
            expect(page.get_by_text(sign)).to_be_visible()
        page.get_by_label("Switch between light and dark").click()
        page.reload()
        expect(page.locator("html")).to_have_css("color-scheme", "light")
        page.close()
    page.errors[:] = [error for error in page.errors if "401" not in error]
