"""Storage, retention, queries, exports and the `incidents` commands."""

import contextlib
import csv
import io
import json
import random
import sqlite3
import time
from collections import Counter
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

import lxml.html
import pytest
import shapely
from typer.testing import CliRunner

from streamer.alerts.history.queries import HistoryReader, IncidentFilter, parse_filter
from streamer.alerts.history.writer import HistoryWriter
from streamer.cli.incidents import commands
from streamer.errors import InputError, StateError
from streamer.incidents.incident import Incident, IncidentUpdate, PathPoint
from support.alert_receivers import create_update


@pytest.fixture
def writer(tmp_path):
    with contextlib.closing(HistoryWriter(tmp_path)) as opened:
        yield opened


def list_ids(directory, **conditions):
    return [
        item["id"]
        for item in HistoryReader(directory).iterate_incidents(IncidentFilter(**conditions), include_paths=False)
    ]


def run_command(directory, *args):
    return CliRunner().invoke(
        commands, ["incidents", *map(str, args), "--state-dir", str(directory)], catch_exceptions=False
    )


def test_repeated_and_older_updates_change_nothing_and_keep_the_acknowledgement(writer, tmp_path):
    updates = [create_update(1, kind) for kind in ("opened", "updated", "escalated")]
    writer.store_updates(updates[:2])
    writer.acknowledge("i-1", "gate", "a note")
    writer.store_updates([*updates, *updates[:2]])
    record = HistoryReader(tmp_path).get_incident("i-1")
    assert Incident.from_json(record) == updates[2].incident
    assert (record["revision"], record["acknowledgement"]["note"]) == (3, "a note")
    writer.store_updates([create_update(1, "closed", revision=2), create_update(1, "updated", revision=9)])
    assert list_ids(tmp_path, state="closed") == ["i-1"]


def test_an_invalid_update_is_counted_and_loses_no_other(writer, tmp_path):
    assert writer.store_updates([create_update(1), create_update(2, beliefs={"a": object()}), create_update(3)]) == 1
    assert writer.store_updates([create_update(4, zone=["not a string"])]) == 1
    assert list_ids(tmp_path) == ["i-3", "i-1"]


def test_incidents_that_the_monitor_has_lost_are_closed(writer, tmp_path):
    writer.store_updates([create_update(1), create_update(2)])
    writer.close_other_incidents({"i-2"})
    assert (list_ids(tmp_path, state="closed"), list_ids(tmp_path, state="open")) == (["i-1"], ["i-2"])


def test_incident_closed_by_another_model_reopens_and_escalates(writer, tmp_path, monkeypatch):
    alerts, opened = [], create_update(1)
    monkeypatch.setattr(writer.queue, "put", alerts.append)
    later = replace(opened.incident, updated_t=opened.incident.updated_t + 10)
    updates = [
        opened,
        IncidentUpdate("updated", 2, later),
        IncidentUpdate("escalated", 3, replace(later, severity="critical")),
    ]
    writer.store_updates([opened])
    writer.close_other_incidents(set())
    writer.store_updates([opened])
    assert list_ids(tmp_path, state="open") == []
    writer.store_updates(updates * 2)
    assert list_ids(tmp_path, state="open") == ["i-1"]
    assert [alert.key for alert in alerts] == ["i-1_1_opened", "i-1_2_closed", "i-1_3_opened", "i-1_4_escalated"]


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("PRAGMA user_version = 2", "schema version 2"),
        ("CREATE TABLE a (b)", "another program"),
        (None, "not a database"),
    ],
)
def test_a_newer_foreign_or_damaged_file_is_rejected_and_unchanged(tmp_path, statement, expected):
    path = tmp_path / "incidents.sqlite"
    if statement:
        with contextlib.closing(sqlite3.connect(path)) as connection:
            connection.execute(statement)
    else:
        path.write_bytes(b"x" * 5000)
    content = path.read_bytes()
    for open_history in (HistoryWriter, list_ids):
        with pytest.raises(StateError, match=expected):
            open_history(tmp_path)
    assert path.read_bytes() == content


def test_retention_deletes_the_oldest_closed_incidents_by_size_and_age(tmp_path, monkeypatch):
    writer = HistoryWriter(tmp_path)
    writer.store_updates([create_update(0), *(create_update(n, "closed", path_length=50) for n in range(1, 400))])
    assert not writer.delete_expired_batch(3600, 1e9)
    while writer.delete_expired_batch(3600, 1e6):
        pass
    writer.close()
    ids = list_ids(tmp_path)
    assert 0.5e6 < (tmp_path / "incidents.sqlite").stat().st_size <= 1e6
    assert ids == [f"i-{n}" for n in range(399, 400 - len(ids), -1)] + ["i-0"]
    writer, now = HistoryWriter(tmp_path), time.time()
    monkeypatch.setattr(time, "time", lambda: now + 3601)
    while writer.delete_expired_batch(3600, 1e9):
        pass
    assert list_ids(tmp_path) == ["i-0"] and not list_ids(tmp_path, track="uav-399")


def test_filters_pages_and_counts_agree_with_a_scan(writer, tmp_path):
    generator, timezone = random.Random(0), ZoneInfo("Australia/Lord_Howe")
    zones, tracks = ["yard", "' OR 1 --", None], ["a", "A", "%", "b"]
    updates = [
        create_update(
            number,
            generator.choice(["opened", "closed"]),
            opened_at=generator.uniform(1.7e9, 1.73e9),
            zone=generator.choice(zones),
            tracks=tuple(generator.sample(tracks, 2)),
        )
        for number in range(300)
    ]
    writer.store_updates(updates)
    history, incidents = HistoryReader(tmp_path), sorted((u.incident for u in updates), key=lambda i: -i.opened_at)
    for _ in range(40):
        since, until = sorted(generator.choice(incidents).opened_at for _ in range(2))
        zone, track, state = map(generator.choice, (zones, [*tracks, None], ["open", "closed", None]))
        expected = [
            item
            for item in incidents
            if since <= item.opened_at < until
            and zone in (None, item.zone)
            and track in (None, *item.tracks)
            and state in (None, item.state)
        ]
        selection = IncidentFilter(since, until, zone, track, state, timezone)
        page, counts = history.list_incidents(selection, 3, 10), history.count_incidents(selection)
        assert [item["id"] for item in page["incidents"]] == [item.id for item in expected[3:13]]
        assert page["total"] == counts["total"] == len(expected)
        local_times = [datetime.fromtimestamp(item.opened_at, timezone) for item in expected]
        assert Counter(dict(enumerate(counts["by_hour"]))) == Counter(value.hour for value in local_times)
        assert Counter(dict(enumerate(counts["by_weekday"]))) == Counter(value.weekday() for value in local_times)


@pytest.mark.parametrize("text", ["1704067200", "2024-01-01T00:00Z", "2024-01-01 01:00", "2023-12-31T19:00:00-05:00"])
def test_times_are_parsed_in_the_time_zone(text):
    assert parse_filter({"since": text, "timezone": "Europe/Zurich"}).since == 1704067200


def test_exports_keep_names_as_text_while_the_writer_is_open(writer, tmp_path):
    names = ["=1+1", "\t@SUM(A1)", "-2+3", "<script>é</script>"]
    local_path = (PathPoint(0.0, None, None, None, 5.0, 6.0),)
    writer.store_updates([create_update(n, tracks=(name,), zone=name) for n, name in enumerate(names)])
    writer.store_updates([create_update(9, zone=None, position=None, explanation=None, paths={"a": local_path})])
    writer.acknowledge("i-0", "+x", "<img src=x>\nline 2")
    for suffix in ("csv", "geojson", "json", "HTML"):
        assert "Wrote 5 incidents" in run_command(tmp_path, "export", "--out", tmp_path / f"out.{suffix}").stderr
    rows = list(csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text("utf-8-sig"))))[::-1]
    assert [row["tracks"] for row in rows[:4]] == ["'=1+1", "'@SUM(A1)", "'-2+3", names[3]]
    assert (rows[0]["lon"], rows[0]["acknowledged_by"], rows[0]["opened"]) == (
        "-8.5",
        "'+x",
        "2023-11-14T22:13:20.000Z",
    )
    local, *features = json.loads((tmp_path / "out.geojson").read_text())["features"]
    assert local["geometry"] is None and features[-1]["properties"]["zone"] == "=1+1"
    assert shapely.from_geojson(json.dumps(features[0])).bounds == pytest.approx((8.5, 47.1, 8.500016, 47.1004))
    assert len(json.loads((tmp_path / "out.json").read_text())["incidents"][1]["paths"][names[3]]) == 5
    report = lxml.html.parse(tmp_path / "out.HTML").getroot()
    assert not report.xpath("//script | //img | //@src | //@href") and len(report.xpath("//svg")) == 5
    assert names[3] in report.text_content() and "<img src=x>" in report.text_content()


def test_the_commands_list_and_show_incidents_and_name_errors(writer, tmp_path):
    writer.store_updates([create_update(1, "closed"), create_update(2, tracks=("\x1b[2J",))])
    table = run_command(tmp_path, "list", "--timezone", "Asia/Tokyo", "--limit", 1)
    assert "2023-11-15 07:13:22 JST" in table.stdout and "\x1b[2J" not in table.stdout and "1 of 2" in table.stderr
    assert json.loads(run_command(tmp_path, "list", "--json", "--state", "Closed").stdout)["total"] == 1
    assert json.loads(run_command(tmp_path, "list", "--json", "--since", "12h").stdout)["incidents"] == []
    assert json.loads(run_command(tmp_path, "show", "i-1").stdout)["paths"].keys() == {"uav-1", "radar-1"}
    for directory, args, expected in [
        (tmp_path / "missing", ["list"], "no incident history"),
        (tmp_path, ["show", "i-3"], "no incident 'i-3'"),
        (tmp_path, ["export", "--out", tmp_path / "a.xlsx"], "unknown format 'xlsx'"),
        (tmp_path, ["export", "--format", "csv", "--out", tmp_path / "incidents.sqlite"], "already uses that file"),
    ]:
        with pytest.raises(InputError, match=expected):
            run_command(directory, *args)
