"""`--site` in check, replay and score."""

import json

import pytest
from typer.testing import CliRunner

from streamer import InputError
from streamer.cli.main import app
from streamer.offline import evaluation, replay
from tests.site.documents import create_box, create_circle, create_feature, write_site


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def site_path(tmp_path):
    return write_site(tmp_path / "site.geojson", create_circle(celing=50))


@pytest.fixture
def track_path(tmp_path, monkeypatch):
    """An approach from the north at 11.1 m/s that ends 100 m inside the zone. It spans several batches."""
    monkeypatch.setattr(replay, "BATCH_ROWS", 1)
    monkeypatch.setattr(evaluation, "_BATCH", 40)
    rows = [f"a,{t},{47.11 - t * 1e-4:.6f},8.5,40,approach\n" for t in range(92)]
    (path := tmp_path / "track.csv").write_text("track,t,lat,lon,height,intent\n" + "".join(rows))
    return path


def test_check_lists_zones_and_warnings(tmp_path):
    polygon = create_feature("Polygon", [create_box(-0.005, -0.005, 0.005, 0.005)], name="[red]x", floor=10, ceiling=90)
    path = write_site(tmp_path / "site.geojson", create_circle(-0.28, 51.5, celing=50), polygon)
    text = run_command("check", "--site", path).stdout
    for expected in ("did you mean 'ceiling'", "51.50000 N, 0.28000 W", "[red]x", "1,113 x 1,106 m", "zones: 2"):
        assert expected in text
    result = json.loads(run_command("check", "--site", path, "--json").stdout)
    assert result["ok"] and "celing" in result["warnings"][-1]
    assert result["site"]["origin"] == {"lat": 51.5, "lon": -0.28}
    zones = [(zone["name"], zone["radius"], zone["floor"], zone["ceiling"]) for zone in result["site"]["zones"]]
    assert zones == [("yard", 200, None, None), ("[red]x", None, 10, 90)]


def test_check_lists_the_errors_of_model_and_site(cli, tmp_path):
    (model_path := tmp_path / "model.yaml").write_text("format: [")
    path = write_site(tmp_path / "site.geojson", create_circle(radius=-1), create_circle())
    result = json.loads(cli("check", "--model", model_path, "--site", path, "--json", ok=False).stdout)
    causes = "not valid YAML", "radius is -1", "duplicate name"
    assert not result["ok"] and all(cause in error for cause, error in zip(causes, result["faults"], strict=True))


def test_model_without_motion_rejects_a_site(site_path, track_path):
    for command in (["check"], ["replay", track_path], ["score", track_path, "--label", "intent"]):
        with pytest.raises(InputError, match="has no `motion` section"):
            run_command(*command, "--model", "intent-paper", "--site", site_path)


def test_replay_gives_zones_in_beliefs_and_explanations(site_path, track_path, tmp_path):
    report_path, output_path = tmp_path / "report.html", tmp_path / "beliefs.jsonl"
    result = run_command("replay", track_path, "--site", site_path, "--report", report_path, "--out", output_path)
    zones = [json.loads(line)["zone"] for line in output_path.read_text().splitlines()]
    assert (zones[0]["name"], zones[0]["distance"]) == ("yard", pytest.approx(911.7, abs=1))
    assert (zones[0]["inside"], zones[-1]["inside"]) == (False, True)
    assert "did you mean 'ceiling'" in result.stderr and "--site" not in result.stderr and report_path.exists()
    assert "912 m from zone yard" in run_command("replay", track_path, "--site", site_path, "--explain", 0).stdout
    assert "Inside zone yard" in run_command("replay", track_path, "--site", site_path, "--explain", 91).stdout


def test_replay_does_not_overwrite_the_site(site_path, track_path):
    with pytest.raises(InputError, match="already uses that file"):
        run_command("replay", track_path, "--site", site_path, "--out", site_path)


def test_replay_to_a_broker_says_that_the_service_holds_the_site(site_path, track_path, mosquitto):
    result = run_command("replay", track_path, "--site", site_path, "--broker", mosquitto.url, "--speed", 1000)
    assert "the service holds the site" in result.stderr and "messages published: 92" in result.stderr


def test_positions_without_a_site_give_one_warning(track_path):
    for command in (["replay"], ["replay", "--explain", 50], ["score", "--label", "intent", "--model", "uav"]):
        assert run_command(*command, track_path).stderr.count("--site") == 1


def test_score_takes_a_site_file_with_a_model_and_coordinates_without(site_path, track_path):
    command = "score", track_path, "--label", "intent", "--json"
    with_site, without_site = (
        run_command(*command, "--model", "uav", *options) for options in (["--site", site_path], [])
    )
    assert "--site" not in with_site.stderr
    assert json.loads(with_site.stdout)["accuracy"] > json.loads(without_site.stdout)["accuracy"]
    with pytest.raises(InputError, match="with --model, give a site file"):
        run_command(*command, "--model", "uav", "--site", "47.1,8.5")
    with pytest.raises(InputError, match="a site file is for `score --model`"):
        run_command(*command, "--site", site_path)
