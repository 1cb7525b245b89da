"""Reports on recordings in which the obvious summary is wrong."""

import gzip
import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from streamer import Engine, InputError, Reading, load_model
from streamer.model.explain.explanation import explain
from streamer.offline.reports.clock import parse_event_time
from streamer.offline.reports.file_warnings import FileWarnings
from streamer.offline.reports.html import write_mission_report
from streamer.offline.reports.mission_summary import Mission
from support.browser import browser, locate_card, page  # noqa: F401

# ruff: noqa: F811

MODEL = load_model("flight-log")
RECORDS = list(
    map(
        json.loads,
        gzip.decompress((Path(__file__).parents[1] / "samples" / "report_cases.jsonl.gz").read_bytes()).splitlines(),
    )
)
UNIX_TIME = 1_700_000_000
"""2023-11-14 22:13:20 UTC."""


@pytest.fixture(scope="module")
def mission():
    mission = Mission(MODEL)
    mission.add_step(Engine(MODEL).step([Reading(**record) for record in RECORDS], observed=True))
    return mission


@pytest.fixture(scope="module")
def tracks(mission):
    return {track["name"]: track for track in mission.build_summary()["tracks"]}


@pytest.mark.parametrize(("track", "capability"), [("gps-jammed", "navigation"), ("flat-battery", "power")])
def test_indicators_that_are_poor_together_share_the_blame(tracks, track, capability):
    indicators = tracks[track]["indicators"]["health"]
    assert [entry["capability"] for entry in indicators[:2]] == [capability] * 2
    # The level falls from V to II, and the shares add up to those three levels, as they do in an explanation.
    peaks = {
        entry["name"]: entry["peak"] for entry in indicators if entry["capability"] == capability and entry["peak"]
    }
    assert sum(peaks.values()) == pytest.approx(3, abs=0.05)
    values = [record["values"] for record in RECORDS if record["track"] == track][-1]
    limits = explain(MODEL, values, "assisted", nodes=["health"])["health"].level.indicators
    assert {limit.name: limit.gain for limit in limits} == pytest.approx(peaks, abs=0.01)


def test_an_ageing_reading_keeps_its_grade_until_it_is_not_measured(tracks):
    states = tracks["battery-5-then-lost"]["series"]["indicators"]["battery"].tolist()
    assert list(dict.fromkeys(states)) == [MODEL.states["battery"].index("poor"), -1]


def test_unknown_time_counts_and_silence_does_not(mission, page, tmp_path):
    write_mission_report(report := tmp_path / "report.html", mission, "cases")
    page.goto(f"{report.as_uri()}#track=mostly-unknown")
    expect(page.locator(".tile", has_text="health, mostly").locator("b")).to_have_text("unknown")
    page.get_by_label("show").select_option(label="gap")
    expect(page.locator(".tile", has_text="time with a belief").locator("b")).to_have_text("1 min 59 s")
    assert page.url.endswith("#track=gap")
    titles = page.locator('.lane i[title^="V:"]').evaluate_all("blocks => blocks.map(block => block.title)")
    assert titles == ["V: 1 min, from 0 s", "V: 59 s, from 660 s"]


def test_warnings_the_date_and_distinct_stages_are_shown(page, tmp_path):
    mission, warnings = Mission(MODEL), FileWarnings()
    readings = [Reading("a", UNIX_TIME + t, RECORDS[0]["values"], stage=MODEL.stages[t // 20]) for t in range(100)]
    mission.add_step(Engine(MODEL).step(readings, observed=True))
    for message in (*(f"line {line}: <b>" for line in range(50)), "cut short"):
        warnings(message)
    write_mission_report(report := tmp_path / "report.html", mission, "a", warnings.list_messages())
    page.goto(report.as_uri())
    expect(page.get_by_role("alert").locator("li")).to_contain_text(["line 0: <b>", "43 more", "cut short"])
    expect(page.locator(".report-head")).to_contain_text("starts 2023-11-14 22:13:20 UTC")
    timeline = locate_card(page, "Verdict timeline")
    expect(timeline.locator("i.stage")).to_have_text(list(MODEL.stages))
    assert len(set(timeline.locator("i.stage").evaluate_all("blocks => blocks.map(b => b.style.background)"))) == 5
    assert parse_event_time(timeline.locator(".axis small").first.inner_text(), UNIX_TIME) == UNIX_TIME + 10


@pytest.mark.parametrize(
    ("text", "offset"),
    [("1700000005", 5), ("2023-11-14 22:13:30 UTC", 10), ("2023-11-14T23:13:30+01:00", 10), ("00:00", 6400)],
)
def test_explain_takes_a_time_as_a_report_shows_it(text, offset):
    assert parse_event_time(text, UNIX_TIME) == UNIX_TIME + offset


def test_a_time_of_day_needs_a_file_with_unix_times():
    with pytest.raises(InputError, match=r"the file starts at 12\.0 s"):
        parse_event_time("10:30", 12)


@pytest.mark.slow
def test_labels_that_are_no_states_head_a_score_report(cli, tmp_path):
    (table := tmp_path / "cases.csv").write_text("W,EO\nT,H\nT,maybe\n")
    cli("score", table, "-m", "intent-paper", "--label", "EO", "--report", tmp_path / "score.html")
    warnings = (tmp_path / "score.html").read_text().partition('role="alert"')[2].partition("<main")[0]
    assert "do not match the model" in warnings and "maybe" in warnings
