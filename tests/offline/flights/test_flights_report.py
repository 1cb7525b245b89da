"""The report of `evaluate`, in Chromium."""

import json
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from support.browser import browser, locate_card, page  # noqa: F401
from tests.offline.flights.survey_model import GROUND, run_evaluate, write_flight, write_scored_flight

# ruff: noqa: F811

pytestmark = pytest.mark.slow


def test_a_report_compares_flights_and_colours_their_paths(page, tmp_path):
    # North for 20 s at level A, then east for 20 s at level B, at 0.0001 degrees a second on the equator.
    phases = [
        (1, {"lat": 1e-4 * min(t, 20), "lon": 10 + 1e-4 * max(t - 20, 0), "tracking": 3 * (t >= 20)}) for t in range(40)
    ]
    path = write_flight(tmp_path / "<img src=x>{title}.jsonl", *phases, (1, phases[-1][1] | {"wrecked": "yes"}))
    others = write_scored_flight(tmp_path / "b.jsonl", 90), write_flight(tmp_path / "c.jsonl", (3, GROUND))
    report = tmp_path / "report.html"
    options = "--baseline", others[0], "--group-by", "firmware", "--require", "quality>=B", "--report", report
    run_evaluate(path, *others, "absent.ulg", *options, status=2)

    drawing = json.loads(re.search(r'id="data">(.*?)</script>', report.read_text())[1])["drawings"][0]
    np.testing.assert_allclose(np.array(drawing["path"])[:, -1], [19 * 11.132, 20 * 11.057], rtol=1e-3)
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(report.as_uri())
    expect(page.get_by_role("alert")).to_contain_text("absent.ulg: No such file")
    expect(locate_card(page, "Flights").locator("tbody tr")).to_contain_text(
        ["wreck at 140.0 s", "A90", "never in flight"]
    )
    expect(locate_card(page, "Against the baseline")).to_contain_text("no clear change")
    expect(page.locator(".flight-path polyline title")).to_have_text(["A, from 100 s", "B, from 120 s"])
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    locate_card(page, "Flights").get_by_role("link", name=path.name).click()
    page.reload()
    expect(locate_card(page, "Events").locator("td")).to_have_text(["launch", "100 s", "wreck", "140 s"])
    assert {url.partition("#")[0] for url in page.loaded if not url.startswith("data:")} == {report.as_uri()}


@pytest.mark.parametrize("has_flight", [False, True])
def test_a_report_without_flights_or_positions_is_drawn(page, tmp_path, has_flight):
    path, report = tmp_path / "flight.jsonl", tmp_path / "report.html"
    if has_flight:
        write_flight(path, (1, {}))
    run_evaluate(path, "--report", report, status=0 if has_flight else 2)
    page.goto(report.as_uri())
    expect(page.get_by_role("heading", level=1)).to_have_text("1 flight" if has_flight else "0 flights")
    expect(page.locator(".card").first).to_be_visible()
