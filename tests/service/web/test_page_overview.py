"""The overview's table, tiles and filters in Chromium."""

import re
import signal

import pytest
from playwright.sync_api import expect

import streamer
from support.brokers import Client
from support.browser import browser, locate_card, page  # noqa: F401
from support.live_page import (
    DIVING,
    HOVERING,
    assert_no_horizontal_overflow,
    get_page_url,
    locate_track_links,
    publish_frame,
)
from support.service_harness import ServiceProcess, write_uav_variant

# ruff: noqa: F811


@pytest.fixture
def ageless_service(tmp_path, mosquitto):
    """Yield a service whose tracks do not go stale during a test, however slow the machine is."""
    model_path = write_uav_variant(tmp_path / "uav.yaml", {"ageing": "{fresh: 200, stale: 250}"})
    with ServiceProcess(tmp_path / "service", mosquitto, model=model_path) as service:
        yield service.wait_until_ready()


def expect_tiles(page, **expected_counts):
    for name, count in expected_counts.items():
        expect(page.locator(".tile", has_text=name).locator("b")).to_have_text(f"{count:,}")


def test_names_stay_text_and_tiles_count_the_rows_of_the_table(page, ageless_service, mosquitto):
    page.goto(get_page_url(ageless_service))
    expect(page.get_by_text("No tracks yet")).to_be_visible()
    markup, long_name = '<img src=x onerror="console.error(1)">&#?', "W" * 150
    with Client(mosquitto) as client:
        client.publish("streamer/sensor/diver", {"t": 1, "values": DIVING})
        expect(page.locator("#figures span").first).to_have_text("1 track")
        client.publish(f"streamer/sensor/{long_name}", {"t": 1, "values": DIVING, "ages": dict.fromkeys(DIVING, 999)})
        publish_frame(client, {markup: HOVERING}, "<b>", t=1)
        client.publish("streamer/sensor/<i>bad", {"values": {"range": "<script>"}})
    expect(locate_card(page, "Rejected messages")).to_contain_text(
        re.compile("streamer/sensor/<i>bad.*range: got '<script>'")
    )
    page.get_by_label("Tracks by").select_option("intent")
    expect(locate_track_links(page)).to_have_text(["diver", markup, long_name])
    expect_tiles(page, approach=1, loiter=1, unknown=0, stale=1)
    page.get_by_role("button", name="loiter").press("Enter")
    expect(locate_track_links(page)).to_have_text([markup])
    expect_tiles(page, approach=0, loiter=1, stale=0)
    page.get_by_placeholder("Name").fill("diver")
    expect_tiles(page, approach=0, loiter=0)
    page.get_by_role("button", name="Clear").press("Enter")
    assert page.locator("main img").count() == 0

    for width in (1440, 390):
        page.set_viewport_size({"width": width, "height": 900})
        tag, table = page.locator("tbody .stale-tag").bounding_box(), page.locator(".scroller").bounding_box()
        assert tag["x"] + tag["width"] < table["x"] + table["width"]
        assert_no_horizontal_overflow(page)
    locate_track_links(page).first.focus()
    for key in ("ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("heading", level=1)).to_have_text(markup)
    page.keyboard.press("Escape")
    expect(locate_track_links(page).nth(1)).to_be_focused()
    page.close()


@pytest.mark.slow
def test_the_surest_of_equal_verdicts_is_first_and_the_row_under_the_pointer_stays(page, ageless_service, mosquitto):
    cases = {"a": DIVING | {"range": 300}, "b": DIVING, "c": HOVERING}
    results = {name: streamer.load_model("uav").infer(case)["threat"] for name, case in cases.items()}
    assert [result.state for result in results.values()][:2] == ["high", "high"]
    assert results["a"].probability.max() < results["b"].probability.max()
    page.goto(get_page_url(ageless_service))
    with Client(mosquitto) as client:
        publish_frame(client, cases, t=1)
        expect(locate_track_links(page)).to_have_text(["b", "a", "c"])
        locate_track_links(page).nth(1).hover()
        publish_frame(client, {"0": DIVING, "1": DIVING}, t=1)
        # The other rows are sorted again while the pointer rests.
        expect(locate_track_links(page)).to_have_text(["0", "a", "1", "b", "c"])
        page.mouse.down()
        page.mouse.up()
        expect(page.get_by_role("heading", level=1)).to_have_text("a")
    page.close()


@pytest.mark.slow
def test_filters_scroll_to_the_top_and_outlast_a_reload(page, ageless_service, mosquitto):
    page.goto(get_page_url(ageless_service))
    with Client(mosquitto) as client:
        publish_frame(client, {f"t{index}": HOVERING for index in range(5000)})
    expect(locate_card(page, "Tracks").locator("header")).to_contain_text("5,000 tracks")
    page.locator(".scroller").evaluate("box => box.scrollTop = box.scrollHeight")
    expect(locate_track_links(page).last).to_have_text("t4999")
    assert locate_track_links(page).count() < 40
    page.get_by_placeholder("Name").fill("t2")
    expect(locate_track_links(page).first).to_have_text("t2")
    page.get_by_role("button", name="Filters").click()
    page.get_by_role("combobox", name="intent").select_option(label="loiter")
    page.reload()
    expect(locate_card(page, "Tracks").locator("header")).to_contain_text("1,111 of 5,000 tracks")
    expect(page.get_by_role("button", name="Filters (1)")).to_be_visible()
    mosquitto.stop()
    expect(page.locator("#banner")).to_contain_text("not connected to the broker")
    page.close()


@pytest.mark.slow
def test_ages_rise_and_tracks_go_stale_while_the_service_hangs(page, tmp_path, mosquitto):
    model_path = write_uav_variant(tmp_path / "uav.yaml", {"ageing": "{fresh: 1, stale: 6}"})
    with ServiceProcess(tmp_path / "service", mosquitto, model=model_path) as service, Client(mosquitto) as client:
        page.goto(get_page_url(service.wait_until_ready()))
        expect(page.get_by_role("status")).to_have_text("Live")
        client.publish("streamer/sensor/a", {"values": {"range": 200, "speed": 18, "range_rate": -15}})
        expect(locate_track_links(page)).to_have_text(["a"])
        service.process.send_signal(signal.SIGSTOP)
        expect(page.get_by_role("status")).to_have_text("No answer")
        expect(page.locator(".tracks tbody tr")).to_contain_text(re.compile(r"stale.*([7-9]|\d\d) s"))
        expect_tiles(page, high=0, medium=0, low=0, stale=1)
        service.process.send_signal(signal.SIGCONT)
        expect(page.get_by_role("status")).to_have_text("Live")
        page.close()


@pytest.mark.slow
def test_an_output_named_label_is_titled_verdict(page, tmp_path, mosquitto):
    with ServiceProcess(tmp_path / "service", mosquitto, model="vessel") as service, Client(mosquitto) as client:
        page.goto(get_page_url(service.wait_until_ready()))
        client.publish("streamer/sensor/boat", {"values": {"lat": 43.6, "lon": 13.5, "speed": 1}})
        expect(page.locator(".tracks thead button")).to_have_text(["track", "verdict", "conf.", "age"])
        page.close()
