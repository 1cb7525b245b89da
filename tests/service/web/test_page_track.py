"""The track view and the sensors panel of the live page in Chromium."""

import json
import random
import re
import time

import pytest
from playwright.sync_api import expect

import streamer
from streamer.model.model import resolve_model_path
from streamer.protocol.payloads import to_message
from streamer.protocol.topics import Topics
from support.brokers import Client, Mosquitto, wait_until
from support.browser import browser, locate_card, page  # noqa: F401
from support.incident_trials import Airspace
from support.live_page import DIVING, HOVERING, assert_no_horizontal_overflow, get_page_url
from support.service_harness import ServiceProcess
from support.site_tracks import START_TIME
from support.track_page import add_change, list_edges_behind_nodes, list_unreadable_texts, open_track

# ruff: noqa: F811

MODEL = streamer.load_model("uav")
AIRSPACE = Airspace()
RECORD_INTENT_CARD = """
(card) => {
  window.intentTexts = [];
  const getTexts = () => [card.innerText, document.querySelector(".readings").innerText];
  new MutationObserver(() => intentTexts.push(getTexts())).observe(document.body, { childList: true, subtree: true });
}
"""


@pytest.fixture(scope="module")
def site_service(tmp_path_factory):
    """A service with a site and an authorized list. `publish(track, t, values, ...)` sends it a reading."""
    directory = tmp_path_factory.mktemp("track-page")
    (directory / "authorized.csv").write_text("id,name\nrid-own,Roof survey\n")
    options = "--site", AIRSPACE.write_site(directory / "site.geojson"), "--authorized", directory / "authorized.csv"
    with (
        Mosquitto(directory / "broker") as broker,
        ServiceProcess(directory / "service", broker, *options) as service,
        Client(broker) as client,
    ):
        service.client = client
        service.publish = lambda track, t, values, **members: client.publish(
            f"streamer/sensor/{track}", {"t": t, "values": values, **members}
        )
        yield service.wait_until_ready()


def format_headline(result):
    return f"{result.state}{result.probability.max():.0%}"


def test_a_track_and_a_what_if(page, site_service):
    site_service.publish("diver", 1, DIVING, stage="S3")
    open_track(page, site_service, "diver")
    live_headline = format_headline(MODEL.infer(DIVING)["intent"])
    expect(locate_card(page, "intent").locator(".headline")).to_have_text(live_headline)
    expect(locate_card(page, "autonomy").locator(".headline")).to_have_text("unknown")
    assert set(page.locator(".node.dropped > span:first-child").all_inner_texts()) == MODEL.stage_networks[3].dropped
    assert list_edges_behind_nodes(page) == list_unreadable_texts(page) == []

    add_change(page, "range_rate").fill("0")
    speed_field = add_change(page, "speed")
    speed_field.fill("0")
    expect(page.locator(".trial .headline").first).to_have_text(
        format_headline(MODEL.infer(DIVING | {"range_rate": 0, "speed": 0})["intent"])
    )
    expect(page.locator(".side .headline").first).to_have_text(live_headline)

    speed_field.fill("-20")
    expect(page.locator(".what-if [role=alert]")).to_have_text("speed: got -20; give at least 0 m/s")
    expect(page.locator(".comparison")).to_be_empty()
    speed_field.fill("0")
    expect(page.locator(".what-if [role=alert]")).to_be_empty()
    expect(page.locator(".trial").first).to_be_visible()

    page.set_viewport_size({"width": 390, "height": 800})
    assert list_unreadable_texts(page) == []
    assert min(bar.bounding_box()["width"] for bar in page.locator(".side .interval").all()) > 80
    assert_no_horizontal_overflow(page)
    page.get_by_role("button", name="Reset").click()
    expect(page.locator(".side")).to_have_count(0)


def test_a_stale_and_a_missing_track(page, site_service):
    site_service.publish("..", 1, HOVERING, ages=dict.fromkeys(HOVERING, 99))
    for name, text in (("..", "no longer hold"), ("nobody", "No such track")):
        page.goto(f"{get_page_url(site_service)}#track={name}")
        expect(page.get_by_text(text)).to_be_visible()


@pytest.mark.slow
def test_sentences_and_a_what_if_describe_the_readings_on_screen(page, site_service):
    site_service.publish("turning", 0, HOVERING)
    open_track(page, site_service, "turning")
    card = locate_card(page, "intent")
    card.evaluate(RECORD_INTENT_CARD)
    for t, speed in enumerate((16, 17, 18), 1):
        site_service.publish("turning", t, DIVING | {"speed": speed})
        expect(card).to_contain_text(f"speed {speed} m/s")
    for card_text, readings_text in page.evaluate("intentTexts"):
        assert re.search(r"speed (\d+ m/s) \(", card_text)[1] in readings_text.splitlines()

    # The published belief is still a mean that includes the hovering.
    assert card.locator(".headline").text_content() != format_headline(MODEL.infer(DIVING)["intent"])
    page.locator(".what-if").get_by_label("stage").select_option(label="S0")
    expect(page.locator(".comparison")).to_contain_text("No difference")
    expect(page.locator(".differs")).to_have_count(0)


def test_a_silence_is_a_gap_in_the_timeline(page, site_service):
    site_service.publish("returning", 2, HOVERING)
    wait_until(lambda: '"history":{"t":[2' in site_service.get("/api/tracks/returning")[1])
    site_service.publish("returning", 200, DIVING, stage="S2")
    page.set_viewport_size({"width": 390, "height": 800})
    open_track(page, site_service, "returning")
    stage_lane, intent_lane = page.locator(".lane").nth(0), page.locator(".lane").nth(1)
    expect(stage_lane.locator("i")).to_have_text(["S0", "S2", "no data"])
    assert intent_lane.locator("i").evaluate_all("(blocks) => blocks.map((block) => block.title)") == [
        "loiter: 12 s, from 3 min 18 s before the latest belief",
        "approach: the latest belief",
        "no data: 3 min 6 s, from 3 min 6 s before the latest belief",
    ]
    assert intent_lane.locator("i").nth(1).bounding_box()["width"] > 30
    # Each state has a level line before the gap and one after it.
    heights = (
        page.locator(".chart")
        .first.locator("polyline")
        .evaluate_all("(lines) => lines.map((line) => line.getBBox().height)")
    )
    assert heights == [0] * 2 * len(MODEL.states["intent"])
    assert list_unreadable_texts(page) == []


@pytest.mark.slow
def test_position_zone_links_and_incidents(page, site_service):
    flights = [
        AIRSPACE.fly("radar-1", {0: 700, 60: 100}),
        AIRSPACE.fly("rid-1", {0: 700, 60: 100}),
        AIRSPACE.fly("rid-own", {0: 2000j, 60: 2000j + 600}),
    ]
    offset = round(time.time()) - START_TIME - 60
    for reading in sorted((reading for flight in flights for reading in flight), key=lambda reading: reading.t):
        reading.t += offset
        site_service.client.publish(*to_message(reading, Topics()))
    site_service.publish("airliner", 1, DIVING | {"crewed": 1})
    [incident] = wait_until(lambda: json.loads(site_service.get("/api/incidents?track=radar-1")[1])["incidents"])
    wait_until(lambda: site_service.get("/api/tracks/airliner")[0] == 200)
    facts = page.locator(".track-summary")

    open_track(page, site_service, "radar-1")
    position = json.loads(site_service.get("/api/tracks/radar-1")[1])["position"]
    expect(facts).to_contain_text(f"{position['lat']:.5f}, {position['lon']:.5f}")
    expect(facts).to_contain_text("inside zone-0")
    expect(facts.get_by_role("link", name="open")).to_have_attribute("href", f"#incident={incident['id']}")
    facts.get_by_role("link", name="rid-1").focus()
    site_service.publish("radar-1", position["t"] + 0.5, flights[0][-1].values | {"height": 55}, sensor="radar")
    expect(page.locator(".readings").get_by_text("55 m", exact=True)).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="rid-1", level=1)).to_be_focused()

    add_change(page, "range").fill("5000")
    expect(page.locator(".outcome")).to_contain_text("but no output")
    expect(page.locator(".comparison .caveat")).to_contain_text("do not follow this change")

    open_track(page, site_service, "rid-own")
    expect(facts).to_contain_text(re.compile(r"1\.9 km from zone-0.*Roof survey"))
    open_track(page, site_service, "airliner")
    expect(locate_card(page, "intent").locator(".headline")).to_have_text("unknown")
    expect(locate_card(page, "intent").locator(".reasons")).to_have_text("Crewed traffic gets no verdict.")


def test_the_sensors_panel(page, site_service):
    name = "<b>roof</b> " + "x" * 80
    for t, values in ((1, {"speed": 1, "rnage": 5}), (1, {"speed": 1}), (2, {"speed": "a"}), (3, {"speed": "b"})):
        site_service.publish("panel", t, values, sensor=name)
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(get_page_url(site_service) + "#sensors")
    row = page.locator(".sensor-table tr", has_text=name)
    expect(row.locator("td")).to_have_text([re.compile("s ago"), re.compile("."), "4", "none found", "1", "0", "2"])
    expect(locate_card(page, "Rejections by cause").locator("li")).to_have_text([re.compile("^2.speed: got 'b'")])
    expect(locate_card(page, "Unknown fields")).to_contain_text("unknown input 'rnage'; did you mean 'range'?")
    assert_no_horizontal_overflow(page)


def reload_model(service, path, text):
    path.write_text(text)
    service.send_sighup()
    model = streamer.load_model(path)
    wait_until(lambda: model.fingerprint in service.get("/api/model")[1])
    return model


def create_random_network(node_count, generator):
    """Return the text of a model like an imported one, in which each node is an input and an output."""
    names = [f"{'N' * generator.randint(1, 25)}{index}" for index in range(node_count)]
    nodes = {names[0]: {"prior": [0.5, 0.5]}}
    for index, name in enumerate(names[1:], 1):
        parents = generator.sample(names[max(index - 8, 0) : index], min(index, 2))
        probabilities = [generator.uniform(0.05, 0.95) for _ in range(2 ** len(parents))]
        nodes[name] = {"parents": parents, "rows": [[value, 1 - value] for value in probabilities]}
    inputs = {name: {"states": ["yes", "WWWWWWWWWWWW"]} for name in names}
    return json.dumps({"format": 1, "name": "imported", "outputs": names, "inputs": inputs, "bayesian": nodes})


@pytest.mark.slow
def test_reloads_to_other_models(page, tmp_path, mosquitto):
    path, uav_text = tmp_path / "model.yaml", resolve_model_path("uav").read_text()
    path.write_text(uav_text)
    with ServiceProcess(tmp_path / "service", mosquitto, model=path) as service, Client(mosquitto) as client:
        service.wait_until_ready()
        client.publish("streamer/sensor/a", {"t": 1, "values": HOVERING})
        wait_until(lambda: '"history":{"t":[1' in service.get("/api/tracks/a")[1])
        client.publish("streamer/sensor/a", {"t": 10, "values": DIVING})
        open_track(page, service, "a")
        add_change(page, "range_rate").fill("0")
        expect(page.locator(".differs").first).to_be_visible()
        answer = page.locator(".comparison").inner_text()

        reload_model(service, path, uav_text.replace("\noutputs:\n", "\noutputs:\n  handling: {}\n"))
        expect(locate_card(page, "handling")).to_be_visible()
        expect(page.locator(".editors").get_by_label("range_rate", exact=True)).to_have_value("0")
        expect(page.locator(".comparison")).to_have_text(
            answer.replace("Unchanged: ", "Unchanged: handling, "), use_inner_text=True
        )
        expect(page.locator(".lane").nth(1).locator("i")).to_have_text(["not recorded", "unknown"])
        expect(page.locator(".lane").nth(2).locator("i")).to_have_text(["loiter", "approach"])

        reload_model(service, path, resolve_model_path("flight-log").read_text())
        expect(page.locator(".what-if-form .caveat")).to_contain_text("does not have them: range_rate 0")
        expect(locate_card(page, "health")).to_be_visible()
        assert list_edges_behind_nodes(page) == list_unreadable_texts(page) == []

        reload_model(service, path, resolve_model_path("vessel").read_text())
        for minute in range(1, 10):
            values = {"speed": 4, "lat": 50 + minute * 0.002, "lon": 1}
            client.publish("streamer/sensor/a", {"t": 60 * minute, "values": values})
        expect(locate_card(page, "verdict").locator(".headline")).to_contain_text("%")
        add_change(page, "speed").fill("0.3")
        expect(page.locator(".comparison .caveat")).to_contain_text("do not follow this change: speed_")
        assert not re.search(r"\blabel\b", page.locator("main").inner_text())
        assert list_edges_behind_nodes(page) == list_unreadable_texts(page) == []

        model = reload_model(service, path, create_random_network(30, random.Random(1)))
        client.publish("streamer/sensor/a", {"t": 600, "values": {model.outputs[0]: "yes"}})
        check_imported_network(page, model)
        page.close()


def check_imported_network(page, model):
    names = list(model.outputs)
    summary = page.locator(".watch-list summary")
    expect(summary).to_contain_text("Showing 6 of 30 nodes")
    expect(summary).to_be_visible()
    expect(page.locator(".node")).to_have_count(30)
    assert list_edges_behind_nodes(page) == list_unreadable_texts(page) == []

    summary.press("Enter")
    page.get_by_role("checkbox", name=names[-1], exact=True).press("Space")
    page.get_by_role("checkbox", name=names[0], exact=True).press("Space")
    page.reload()
    expect(page.locator(".node-cards h2")).to_have_text([*names[1:6], names[-1]])

    page.locator(f".node[data-name={names[10]}]").press("Enter")
    page.locator(".editors select").select_option(label="yes")
    before, after = model.infer({names[0]: "yes"}), model.infer({names[0]: "yes", names[10]: "yes"})
    expected = {name for name in names if abs(before[name].probability - after[name].probability).max() >= 0.001}
    expect(page.locator(".outcome")).to_contain_text(f"Moves {len(expected)} of 30 nodes")
    expect(page.locator(".comparison[aria-busy]")).to_have_count(0)
    titles = page.locator(".trial h3, .moved-nodes b").all_inner_texts()
    assert {title.removeprefix("What if · ") for title in titles} == expected
    assert 6 < len(expected) < 30
