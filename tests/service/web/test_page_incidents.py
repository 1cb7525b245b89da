"""Incidents on the live page in Chromium, from readings through a real service."""

import json
import re
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from streamer.alerts.history.writer import HistoryWriter
from support.alert_receivers import create_update
from support.brokers import Client, wait_until
from support.browser import browser, locate_card, page  # noqa: F401
from support.live_page import assert_no_horizontal_overflow, get_page_url, publish_flights, write_site
from support.service_harness import ServiceProcess, write_uav_variant

# ruff: noqa: F811

COUNT_TONES = """window.toneCount = 0;
OscillatorNode = class extends OscillatorNode { start(time) { toneCount++; super.start(time); } };"""


@pytest.mark.slow
def test_open_incidents_by_urgency_with_sound_notes_and_playback(page, tmp_path, mosquitto):
    (list_path := tmp_path / "authorized.csv").write_text("id,name\nown,Roof survey\n")
    model_path = write_uav_variant(tmp_path / "uav.yaml", {"ageing": "{fresh: 200, stale: 250}"})
    options = "--site", write_site(tmp_path / "site.geojson"), "--authorized", list_path
    page.add_init_script(COUNT_TONES)
    with ServiceProcess(tmp_path / "service", mosquitto, *options, model=model_path) as service:
        page.goto(get_page_url(service.wait_until_ready()))
        expect(page.get_by_text("No open incident")).to_be_visible()
        page.get_by_label("Sound").press("Space")
        test_tone_count = page.evaluate("toneCount")
        with Client(mosquitto) as client:
            flights = {"far": (0, 290), "<i>near": (90, 260), "entered": (180, 150), "own": (270, 150)}
            publish_flights(client, flights)
            publish_flights(client, {"helicopter": (45, 300)}, crewed=1)
        items = page.locator(".incident")
        expect(items.locator(".incident-title")).to_have_text(["yard ← entered", "yard ← <i>near", "yard ← far"])
        # At 15 m/s, 60 m take 4 s and 90 m take 6 s.
        expect(items.locator(".situation")).to_have_text(["insidenow", "4 sto entry", "6 sto entry"])
        expect(page).to_have_title("(3) streamer")
        expect(page.locator("path.zone")).to_have_attribute("data-severity", "critical")
        expect(page.locator(".tracks tbody tr").nth(3)).to_contain_text("ownauthorized")
        expect(page.locator(".tracks tbody tr").nth(4)).to_contain_text("helicoptercrewed")
        tracks = json.loads(service.get("/api/overview")[1])["tracks"]
        assert tracks["outputs"]["threat"]["verdict"][tracks["track"].index("helicopter")] == -1
        assert page.evaluate("toneCount") > test_tone_count > 0

        items.first.get_by_role("button", name="Acknowledge").press("Enter")
        expect(items.first.get_by_role("button", name="Note")).to_be_focused()
        page.keyboard.press("Enter")
        for text, key in (("<b>a bird</b>", "Tab"), ("gate 2", "Enter")):
            page.keyboard.type(text)
            page.keyboard.press(key)
        expect(items.first).to_contain_text("acknowledged by gate 2: <b>a bird</b>")
        expect(page).to_have_title("(2) streamer")
        (incident,) = json.loads(service.get("/api/incidents?track=entered")[1])["incidents"]
        assert incident["acknowledgement"]["note"] == "<b>a bird</b>"
        page.set_viewport_size({"width": 390, "height": 844})
        assert_no_horizontal_overflow(page)

        items.first.get_by_role("link", name="Review").press("Enter")
        expect(locate_card(page, "Why it opened")).to_contain_text(incident["explanation"]["summary"])
        slider = page.get_by_role("slider", name="time")
        slider.press("Home")
        expect(page.locator("path.zone")).not_to_have_attribute("data-severity", "critical")
        page.get_by_label("speed").select_option("16")
        page.get_by_role("button", name="Play").press("Enter")
        expect(page.locator("path.zone")).to_have_attribute("data-severity", "critical")
        wait_until(lambda: float(slider.input_value()) == pytest.approx(float(slider.get_attribute("max"))))
        assert_no_horizontal_overflow(page)
        page.get_by_role("link", name="All incidents").press("Escape")
        expect(page.locator(".history tbody tr")).to_have_count(3)
        page.close()


@pytest.mark.slow
def test_the_history_is_filtered_paged_and_counted_in_the_browsers_time_zone(browser, tmp_path, mosquitto):
    # A Sunday at 23:30 UTC is Monday at 08:30 in Tokyo.
    opened_at = datetime(2026, 11, 1, 23, 30, tzinfo=UTC).timestamp()
    service = ServiceProcess(tmp_path, mosquitto, "--history-days", 36500)
    service.state.mkdir()
    zones = ["yard"] * 28 + ["quay"] * 2
    writer = HistoryWriter(service.state)
    writer.store_updates(
        [create_update(index, "closed", opened_at=opened_at + index, zone=zone) for index, zone in enumerate(zones)]
    )
    writer.close()
    with service, browser.new_context(timezone_id="Asia/Tokyo", viewport={"width": 390, "height": 844}) as context:
        page = context.new_page()
        page.goto(get_page_url(service) + "#incidents")
        page.get_by_label("period").select_option(label="all")
        rows = page.locator(".history tbody tr")
        expect(rows).to_have_count(25)
        expect(rows.first).to_contain_text("2026-11-02 08:30:29quay")
        for label in ("08: 30 incidents", "Mon: 30 incidents", "Sun: 0 incidents"):
            expect(page.get_by_label(label)).to_be_visible()
        assert_no_horizontal_overflow(page)
        page.get_by_role("button", name="Older").click()
        expect(rows).to_have_count(5)
        page.get_by_label("zone", exact=True).fill("quay")
        expect(rows).to_have_count(2)
        expect(page.get_by_label("Mon: 2 incidents")).to_be_visible()
        with page.expect_download() as download:
            page.get_by_role("link", name="CSV").click()
        assert len(download.value.path().read_text().splitlines()) == 3

        page.get_by_label("period").select_option("custom")
        page.get_by_label("from", exact=True).fill("2026-11-02T08:31")
        expect(page.get_by_text("No incident matches")).to_be_visible()
        page.get_by_label("until", exact=True).fill("2026-11-01T00:00")
        expect(page.get_by_role("alert").filter(has_text=re.compile("later than"))).to_be_visible()
        page.goto(get_page_url(service) + "#incident=absent")
        expect(page.get_by_text("No such incident")).to_be_visible()
