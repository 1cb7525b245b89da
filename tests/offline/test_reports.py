"""Reports: their figures on a mission that can be worked out by hand, and the files in Chromium."""

import json
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from streamer import Engine, Reading, StageChange, load_model
from streamer.model.explain.explanation import explain
from streamer.offline.reports.mission_summary import Mission
from support.browser import browser, locate_card, page  # noqa: F401

# ruff: noqa: F811

MODEL = load_model("autonomy-paper")
GOOD = {f"B{k}": 99 for k in range(1, 20)}
FAULTY = GOOD | {"B1": 50}


def summarize_mission(readings, model=MODEL, batch=7):
    engine, mission = Engine(model), Mission(model)
    for start in range(0, len(readings), batch):
        mission.add_step(engine.step(readings[start : start + batch], observed=True))
    return mission.build_summary()


def test_time_by_stage_and_the_limiting_indicator():
    # 10 s healthy, at ten times the rate, then 30 s with one bad indicator.
    readings = [Reading("a", t / 10, GOOD, stage="S0") for t in range(100)]
    readings += [Reading("a", t, FAULTY, stage="S0" if t < 35 else "S1") for t in range(10, 41)]
    measurements = summarize_mission(readings)["all"]

    expected, gains = np.zeros((4, 6)), 0
    for stage, values, seconds in ((0, GOOD, 10), (0, FAULTY, 25), (1, FAULTY, 5)):
        explanation = explain(MODEL, values, f"S{stage}")["autonomy"]
        expected[stage, MODEL.states["autonomy"].index(explanation.state)] += seconds
        gains += seconds * sum(limit.gain for limit in explanation.level.indicators if limit.name == "B1")
    np.testing.assert_allclose(measurements["by_stage"]["autonomy"], expected)
    worst, *others = measurements["indicators"]["autonomy"]
    assert (worst["name"], worst["gain"]) == ("B1", pytest.approx(gains / 40, rel=1e-2)) and gains > 0
    assert worst["seconds"].tolist() == pytest.approx([10, 0, 30, 0])
    assert not any(other["gain"] for other in others)


def test_a_stage_without_a_time_before_the_readings_is_no_run_of_its_own():
    actual = summarize_mission([StageChange("a", None, "S1"), *(Reading("a", t, GOOD) for t in range(11))])
    assert [(track["name"], track["seconds"]) for track in actual["tracks"]] == [("a", 10)]


def test_gaps_of_a_track_and_of_some_inputs():
    stale = MODEL.spec.ageing.stale
    partial_values = {name: value for name, value in GOOD.items() if name not in ("B2", "B3")}
    readings = [Reading("a", t, partial_values if 10 < t < 40 else GOOD) for t in (*range(50), *range(150, 160))]
    actual = summarize_mission(readings)["all"]
    assert actual["gaps"] == [
        {"track": "a", "t": 49, "seconds": 101, "inputs": None},
        {"track": "a", "t": 10 + stale, "seconds": 30 - stale, "inputs": ["B2", "B3"]},
    ]
    assert actual["seconds"] == 49 + 1 + 9


def test_a_restarted_clock_begins_another_run():
    actual = summarize_mission([Reading("a", t, GOOD) for t in (*range(1000, 1010), *range(10))])
    assert [(track["name"], track["seconds"]) for track in actual["tracks"]] == [("a", 9), ("a (run 2)", 7)]


def test_a_brief_fault_survives_the_thinning_of_a_long_timeline():
    readings = [Reading("a", t, FAULTY if t == 5001 else GOOD) for t in range(10_000)]
    series = summarize_mission(readings, batch=4000)["tracks"][0]["series"]
    assert len(series["t"]) < 1000
    assert series["indicators"]["B1"].tolist().count(MODEL.states["B1"].index("Bad")) == 1


def test_a_mission_report_stands_alone_and_keeps_names_as_text(cli, page, tmp_path):
    name = "</script><img src=x>{title}"
    records = [{"track": track, "t": t, "values": FAULTY} for track in (name, "b") for t in (0, 1, 2, 90, 91)]
    (source := tmp_path / "<b>flight.jsonl").write_text("\n".join(map(json.dumps, records)))
    report = tmp_path / "report.html"
    assert not cli("replay", source, "--model", "autonomy-paper", "--report", report).stdout
    page.goto(report.as_uri())
    expect(page.get_by_role("heading", level=1)).to_have_text(source.name)
    expect(locate_card(page, "autonomy by stage")).to_contain_text("S0")
    expect(locate_card(page, "What limits autonomy").locator("tbody b").first).to_have_text("B1")
    expect(locate_card(page, "Data gaps").locator("tbody tr")).to_have_count(2)
    page.get_by_role("link", name=name).click()
    page.reload()
    expect(locate_card(page, "Data gaps").locator("tbody td")).to_have_text([name, "2 s", "1 min 28 s", "everything"])
    expect(locate_card(page, "Verdict timeline").locator("polyline")).to_have_count(5)
    assert {url.partition("#")[0] for url in page.loaded if not url.startswith("data:")} == {report.as_uri()}
    assert "already uses" in cli("replay", source, "--report", source, ok=False).stderr


def test_a_score_report_shows_the_scores_own_figures(cli, page, tmp_path):
    recording, report = tmp_path / "run.jsonl", tmp_path / "score.html"
    cli("simulate", "--tracks", 12, "--seconds", 20, "--out", recording)
    score = json.loads(cli("score", recording, "-m", "uav", "--label", "intent", "--json", "--report", report).stdout)
    page.goto(report.as_uri())
    rows = zip(score["confusion"], score["null_counts"], strict=True)
    counts = [f"{count:,}" for row, null_count in rows for count in (*row, null_count) if count]
    expect(page.locator(".matrix td small")).to_have_text(counts)
    expect(page.locator(".calibration circle")).to_have_count(len(score["calibration"]))
    expect(page.locator(".tile").first).to_contain_text(re.compile(f"^right verdicts{score['accuracy']:.1%}"))
