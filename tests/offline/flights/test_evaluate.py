"""`streamer evaluate` on flights whose results can be worked out by hand."""

import csv
import json
import math
import multiprocessing
import os
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

from streamer.offline.flights import log_evaluation
from streamer.offline.flights.comparison import Sample, compare_samples, compute_t_quantile
from support.flight_log_samples import encode_heartbeat, encode_packet, encode_tlog
from tests.offline.flights.survey_model import (
    GROUND,
    MODEL_TEXT,
    evaluate_to_json,
    run_evaluate,
    write_flight,
    write_scored_flight,
)

WRECKED = {"wrecked": "yes", "flying": "no"}


def evaluate_phases(tmp_path, *phases):
    (flight,) = evaluate_to_json(write_flight(tmp_path / "flight.jsonl", *phases))["flights"]
    return flight


def list_events(flight):
    return [(event["t"], event["kind"]) for event in flight["events"]]


def test_only_the_time_in_flight_is_rated(tmp_path):
    flight = evaluate_phases(
        tmp_path, (50, GROUND), (30, {}), (20, GROUND), (10, {"tracking": 3}, "mapping"), (50, GROUND)
    )
    assert (flight["quality"]["level"], flight["quality"]["score"], flight["seconds"]) == ("A", 87.5, 40)
    assert flight["quality"]["limiting"] == [{"indicator": "tracking", "capability": None, "gain": 12.5}]
    stages = {name: (stage["seconds"], stage["quality"]["level"]) for name, stage in flight["stages"].items()}
    assert stages == {"transit": (30, "A"), "mapping": (10, "B")}
    assert list_events(flight) == [(150, "launch"), (180, "touchdown"), (200, "launch"), (210, "touchdown")]


def test_a_minority_of_the_time_does_not_lift_the_level(tmp_path):
    quality = evaluate_phases(tmp_path, (40, {}), (60, {"camera": "poor"}), (1, GROUND))["quality"]
    assert (quality["level"], quality["score"]) == ("C", 40)


def test_a_critical_event_caps_the_flight_and_its_stage_and_is_no_touchdown(tmp_path):
    flight = evaluate_phases(tmp_path, (30, {}), (10, {}, "mapping"), (3, WRECKED), (3, {"wrecked": "yes"}))
    assert (flight["headline"], list_events(flight)) == ("wreck at 140.0 s", [(100, "launch"), (140, "wreck")])
    assert [flight["quality"][key] for key in ("level", "score", "capped_by")] == ["C", 0, "wreck"]
    assert [stage["quality"]["level"] for stage in flight["stages"].values()] == ["A", "C"]


def test_a_wreck_before_the_launch_gets_the_worst_level(tmp_path):
    assert evaluate_phases(tmp_path, (5, GROUND), (5, WRECKED))["quality"]["level"] == "C"


def test_a_stale_field_makes_no_event(tmp_path):
    flight = evaluate_phases(
        tmp_path, (5, {"tracking": 9}), (30, {"tracking": None, "flying": None}), (5, {"tracking": 9})
    )
    assert list_events(flight) == [(100, "launch"), (100, "drift")]


@pytest.mark.parametrize(
    ("phases", "headline"),
    [([(20, GROUND)], "never in flight"), ([(5, {}), (60, {"tracking": None, "camera": None})], None)],
)
def test_an_unknown_level_fails_every_requirement(tmp_path, phases, headline):
    path = write_flight(tmp_path / "flight.jsonl", *phases)
    requirements = [f"--require=quality{test}" for test in (">=C", "<=A", "!=B", ".score>=0")]
    (flight,) = evaluate_to_json(path, *requirements, status=1)["flights"]
    assert (flight["quality"]["level"], flight["quality"]["score"], flight["headline"]) == (None, None, headline)
    assert [result["passed"] for result in flight["requirements"]] == [False] * 4


def test_a_table_without_event_fields_is_rated_whole_with_a_flight_for_each_track(tmp_path):
    rows = (f"{track};{t};{error};good" for t in range(9) for track, error in (("x", 0), ("y", 3)))
    (path := tmp_path / "table.csv").write_text("\n".join(["track;time;tracking;camera", *rows]))
    flights = evaluate_to_json(path, "--require", "wreck==0", status=1)["flights"]
    assert [(flight["track"], flight["quality"]["level"]) for flight in flights] == [("x", "A"), ("y", "B")]
    assert flights[0]["requirements"] == [{"requirement": "wreck==0", "passed": False, "actual": "unknown"}]


def test_an_output_without_an_order_gets_its_longest_verdict(tmp_path):
    (path := tmp_path / "cases.csv").write_text("t,W\n0,T\n1,T\n2,T\n")
    (tmp_path / "model.yaml").write_text(
        "format: 1\nname: m\noutputs: [events]\ninputs: {W: {states: [T, F]}}\n"
        "bayesian: {events: {fed_by: W, prior: [0.5, 0.5]}}"
    )
    (flight,) = evaluate_to_json(path, "--require", "events==T", model=tmp_path / "model.yaml")["flights"]
    assert (flight["output_events"]["level"], flight["output_events"]["score"], flight["events"]) == ("T", None, [])
    assert "no order" in run_evaluate(path, "--require", "events>T", model=tmp_path / "model.yaml", status=2).stderr


@pytest.mark.parametrize(
    ("requirement", "status", "message"),
    [
        (" Quality >= b ", 0, ""),
        ("quality>B", 1, "quality>B fails: it is B (60)"),
        ("quality.score<60.5", 0, ""),
        ("touchdown=1", 0, ""),
        ("quality>=D", 2, "unknown level 'D'; choose from C, B, A"),
        ("qualty>=B", 2, "did you mean 'quality'"),
        ("quality", 2, "quote it for the shell"),
        ("wreck==none", 2, "expected a number"),
    ],
)
def test_requirements(tmp_path, requirement, status, message):
    path = write_scored_flight(tmp_path / "flight.jsonl", 60)
    assert message in run_evaluate(path, "--require", requirement, status=status).stderr


def test_bad_logs_spoil_no_other_and_flights_keep_their_order(tmp_path):
    paths = [write_scored_flight(tmp_path / "logs" / f"{index}.jsonl", 60 + index) for index in (9, 10)]
    first = write_scored_flight(tmp_path / "z.jsonl", 90)
    (tmp_path / "empty.ulg").touch()
    (tmp_path / "noise.bin").write_bytes(np.random.default_rng(0).bytes(5000))
    bad_paths = [tmp_path / name for name in ("empty.ulg", "noise.bin", "absent.ulg")]
    result = evaluate_to_json(first, *bad_paths, tmp_path / "logs", "--jobs", 2, "--require", "quality>=A", status=2)
    assert [(f["file"], f["quality"]["score"]) for f in result["flights"]] == list(
        zip(map(str, [first, *paths]), (90, 69, 70), strict=True)
    )
    assert [error["file"] for error in result["errors"]] == list(map(str, bad_paths))
    assert all(error["error"].startswith(error["file"]) for error in result["errors"])


def test_a_flight_log_whose_clock_goes_back_is_one_flight(tmp_path):
    packets = encode_heartbeat(), encode_packet("gps_raw_int", fix_type=3, satellites_visible=12)
    entries = ((t, packet) for t in (*range(1000, 1030), *range(30)) for packet in packets)
    (path := tmp_path / "flight.tlog").write_bytes(encode_tlog(*entries))
    (flight,) = evaluate_to_json(path, model="flight-log")["flights"]
    assert "timestamps are damaged or go back" in flight["warnings"][0]


@pytest.mark.skipif(multiprocessing.get_all_start_methods()[0] != "fork", reason="workers must inherit the patch")
def test_a_killed_worker_spoils_no_other_log(tmp_path, monkeypatch):
    paths = [write_scored_flight(tmp_path / f"{score}.jsonl", score) for score in range(60, 65)]
    read_identities = log_evaluation.read_identities
    monkeypatch.setattr(
        log_evaluation, "read_identities", lambda path: os._exit(1) if path == paths[1] else read_identities(path)
    )
    result = evaluate_to_json(*paths, "--jobs", 2, status=2)
    assert [flight["quality"]["score"] for flight in result["flights"]] == [60, 62, 63, 64]
    assert [error["file"] for error in result["errors"]] == [str(paths[1])]


def test_csv_and_junit_keep_names_as_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = "=1+1;@SUM(A1).jsonl", "<b>&\x01.jsonl"
    paths = [
        write_scored_flight(tmp_path / name, score).relative_to(tmp_path)
        for name, score in zip(names, (90, 60), strict=True)
    ]
    run_evaluate(*paths, "absent", "--csv", "out.csv", "--junit", "out.xml", "--require", "quality>=A", status=2)
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [(row["file"], row["quality"], row["transit_quality_score"], bool(row["error"])) for row in rows] == [
        ("'=1+1;'@SUM(A1).jsonl", "A", "90.0", False),
        (names[1], "B", "60.0", False),
        ("absent", "", "", True),
    ]
    suite = ElementTree.parse(tmp_path / "out.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert suite.find("testcase[failure]").get("name") == "<b>&\ufffd.jsonl"
    assert "already uses" in run_evaluate(paths[0], "--csv", paths[0], status=2).stderr


def write_builds(tmp_path, **scores_by_build):
    for build, scores in scores_by_build.items():
        for score in scores:
            write_scored_flight(tmp_path / build / f"{score}.jsonl", score)
    return [tmp_path / build for build in scores_by_build]


def test_a_baseline_of_logs_or_of_a_result_gives_welchs_interval(tmp_path):
    before, after = (90, 94, 97, 99), (60, 70, 75)
    old, new = write_builds(tmp_path, old=before, new=after)
    (stored := tmp_path / "old.json").write_text(
        json.dumps(dict(reversed(evaluate_to_json(old).items())), indent=2), "utf-16"
    )
    expected = stats.ttest_ind(after, before, equal_var=False).confidence_interval()
    for baseline in (old, old / "*.jsonl", stored):
        overall, in_transit = evaluate_to_json(new, "--baseline", baseline, "--fail-if-worse", status=1)["comparison"]
        assert overall["interval"] == in_transit["interval"] == pytest.approx(expected, abs=0.06)
        assert (overall["verdict"], overall["baseline"]["flights"], in_transit["stage"]) == ("worse", 4, "transit")
    assert "better" in run_evaluate(old, "--baseline", new, "--fail-if-worse", "--group-by", "vehicle").stdout


def test_one_flight_a_side_has_no_interval(tmp_path):
    old, new = write_builds(tmp_path, old=[99], new=[51])
    overall = evaluate_to_json(new, "--baseline", old)["comparison"][0]
    assert (overall["difference"], overall["interval"], overall["verdict"]) == (-48, None, "too few flights")


def test_a_stored_baseline_must_be_whole_and_from_the_same_model(tmp_path):
    path = write_scored_flight(tmp_path / "flight.jsonl", 60)
    (stored := tmp_path / "old.json").write_text(text := run_evaluate(path, "--json").stdout)
    (model := tmp_path / "other.yaml").write_text(MODEL_TEXT.replace("[1, 5]", "[2, 5]"))
    assert "scores are from model" in run_evaluate(path, "--baseline", stored, model=model, status=2).stderr
    for damaged in (text[:100], text.replace("60.0", '"high"')):
        stored.write_text(damaged)
        assert "write it again" in run_evaluate(path, "--baseline", stored, status=2).stderr


@pytest.mark.parametrize("degrees_of_freedom", [1, 1.3, 2, 7.5, 40, 1e5])
def test_the_t_quantile_equals_scipys(degrees_of_freedom):
    assert math.isclose(compute_t_quantile(degrees_of_freedom), stats.t.ppf(0.975, degrees_of_freedom), rel_tol=1e-4)


@pytest.mark.parametrize("counts", [(1, 5), (3, 3), (8, 4)])
def test_equal_builds_differ_in_about_one_comparison_of_twenty(counts):
    rng, verdicts = np.random.default_rng(1), []
    for _ in range(400):
        sides = [[Sample("unknown", {("q", None): score}) for score in rng.normal(60, 8, count)] for count in counts]
        verdicts.append(compare_samples(*sides, ["q"], [])[0].verdict)
    assert 0.92 < verdicts.count("no clear change") / len(verdicts) < 0.985
