"""The JSON API and who may call it, on a real service."""

import asyncio
import http.client
import itertools
import json
import socket
from urllib.parse import quote

import pytest
from aiohttp import web
from aiohttp.test_utils import make_mocked_request

import streamer
from streamer.service.web.auth import AccessControl
from support.brokers import Client, Mosquitto, wait_until
from support.service_harness import (
    ServiceProcess,
    approximate_floats,
    encode_records,
    replay_records,
    select_latest_beliefs,
    simulate_records,
)

RECORDS = simulate_records(300, tracks=5)


def call_api(service, path, body=None, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", service.port, timeout=30)
    payload = body if body is None or isinstance(body, bytes) else json.dumps(body)
    connection.request("GET" if body is None else "POST", path, payload, headers)
    with connection.getresponse() as response:
        text = response.read()
    connection.close()
    return response.status, json.loads(text) if path.startswith("/api/") else text.decode()


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    directory = tmp_path_factory.mktemp("api")
    with (
        Mosquitto(directory / "broker") as broker,
        ServiceProcess(directory / "service", broker) as service,
        Client(broker) as client,
    ):
        service.wait_until_ready()
        for topic, payload in encode_records(RECORDS):
            client.publish(topic, payload)
        wait_until(lambda: service.count_messages("applied") == len(replay_records(RECORDS)[0]))
        yield service


def test_tracks_are_the_engines_last_beliefs(api):
    expected = list(select_latest_beliefs(replay_records(RECORDS)[0]).values())
    assert call_api(api, "/api/tracks") == (200, {"total": 5, "tracks": approximate_floats(expected)})
    assert call_api(api, "/api/tracks?offset=3&limit=1")[1]["tracks"] == approximate_floats(expected[3:4])
    assert call_api(api, "/api/tracks?offset=9")[1]["tracks"] == []
    track = call_api(api, f"/api/tracks/{expected[0]['track']}")[1]
    assert {key: track[key] for key in expected[0]} == approximate_floats(expected[0])
    assert track["nodes"].keys() == streamer.load_model("uav").states.keys()


def test_the_overview_has_each_verdict_with_its_probability(api):
    expected_intents = [
        belief["beliefs"]["intent"] for belief in select_latest_beliefs(replay_records(RECORDS)[0]).values()
    ]
    states = streamer.load_model("uav").states["intent"]
    expected = {
        "verdict": [states.index(belief["state"]) for belief in expected_intents],
        "confidence": pytest.approx([belief["probability"][belief["state"]] for belief in expected_intents], abs=1e-3),
    }
    wait_until(lambda: call_api(api, "/api/overview")[1]["tracks"]["outputs"]["intent"] == expected)


@pytest.mark.parametrize("verb", ["infer", "explain"])
def test_a_case_gives_what_the_command_gives(api, cli, verb):
    evidence = {"speed": 3, "warning": "T", "planning": {"likelihood": {"good": 0.1, "fair": 1, "poor": 1}}}
    printed = json.loads(cli(verb, "--evidence", json.dumps(evidence), "--stage", "S2", "--json").stdout)
    assert call_api(api, f"/api/{verb}", {"evidence": evidence, "stage": "S2"}) == (200, approximate_floats(printed))


@pytest.mark.parametrize("verb", ["infer", "explain"])
def test_a_question_for_a_replaced_model_is_no_error(api, verb):
    assert call_api(api, f"/api/{verb}", {"model": "01d01d00", "nodes": ["gone"], "evidence": {"gone": 1}}) == (200, {})
    assert "intent" in call_api(api, f"/api/{verb}", {"model": streamer.load_model("uav").fingerprint})[1]


def test_null_is_as_good_as_absent_and_the_model_may_be_named(api):
    nulls = dict.fromkeys(("track", "evidence", "stage", "nodes"))
    assert call_api(api, "/api/infer", nulls | {"model": "uav"}) == call_api(api, "/api/infer", {})


def test_any_track_can_be_asked_for_by_its_name(service, client):
    names = ["{7f3a-01}", "wing/2", "50% #?"]
    client.publish("streamer/frame/radar", {"track": names, "values": {"speed": [1, 2, 3]}})
    client.wait_for_messages("streamer/belief-frame/")
    for name, safe in itertools.product(names, ("", "/")):
        assert call_api(service, f"/api/tracks/{quote(name, safe)}")[1]["track"] == name


def test_a_track_is_explained_by_its_published_verdict(service, client):
    for t, range_rate in enumerate([-15] * 10 + [15]):
        values = {"speed": 15, "range_rate": range_rate}
        client.publish("streamer/sensor/turning", {"t": t, "values": values})
    wait_until(lambda: call_api(service, "/api/tracks/turning")[1].get("seq") == 11)
    belief = call_api(service, "/api/tracks/turning")[1]["beliefs"]["intent"]
    explanation = call_api(service, "/api/explain", {"track": "turning"})[1]["intent"]
    assert (explanation["state"], explanation["probability"]) == ("approach", belief["probability"])
    what_if = call_api(service, "/api/explain", {"track": "turning", "evidence": values})[1]["intent"]
    assert what_if["state"] == explanation["newest"]["state"] != "approach"


def test_what_if_starts_from_the_track_and_leaves_it_alone(api):
    before = call_api(api, "/api/tracks")[1]
    nodes = call_api(api, "/api/tracks/uav-1")[1]["nodes"]
    hypothetical = call_api(api, "/api/infer", {"track": "uav-1", "evidence": {"speed": None}})[1]
    assert hypothetical["speed"]["ignorance"] == pytest.approx(1) != nodes["speed"]["ignorance"]
    assert hypothetical["autonomy"] == approximate_floats(nodes["autonomy"])
    assert call_api(api, "/api/tracks")[1] == before


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("/api/tracks/nobody", None, 404, "no track 'nobody'"),
        ("/api/tracks?limit=-1", None, 400, "whole number"),
        ("/api/nothing", None, 404, "no request GET '/api/nothing'; send one of GET /api/model, "),
        ("/api/infer", None, 405, "POST /api/infer"),
        ("/api/infer", {"model": "vessel"}, 400, "this service runs uav"),
        ("/api/infer", b"{", 400, "not JSON"),
        ("/api/infer", b"[" * 100_000, 400, "not JSON"),
        ("/api/infer", b" " * 300_000, 413, "size"),
        ("/api/infer", [], 400, "not an object"),
        ("/api/infer", {"evidense": {}}, 400, "did you mean 'evidence'"),
        ("/api/infer", {"evidence": {"sped": 1}}, 400, "did you mean 'speed'"),
        ("/api/infer", {"evidence": {"speed": [1, 2]}}, 400, "one case"),
        ("/api/explain", {"stage": ["S1"]}, 400, "unknown stage"),
        ("/api/infer", {"nodes": ["intnt"]}, 400, "did you mean 'intent'"),
        ("/api/explain", {"nodes": "intent"}, 400, "give a list"),
        ("/api/explain", {"track": {}}, 404, "no track"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_is_told_why(api, path, body, status, words):
    actual_status, response = call_api(api, path, body)
    assert actual_status == status and words in response["error"]


def test_loopback_answers_only_to_its_own_names(api):
    for host in ("localhost", f"LOCALHOST:{api.port}", "[::1]:80"):
        assert call_api(api, "/", Host=host)[0] == 200
    for host in ("other.example", "localhost.other.example", "127.0.0.1.other.example", ""):
        assert [call_api(api, path, Host=host)[0] for path in ("/", "/api/tracks", "/metrics")] == [403] * 3
    assert call_api(api, "/api/tracks", **{"Sec-Fetch-Site": "cross-site"})[0] == 403
    assert call_api(api, "/page/..%2F__init__.py")[0] == 404


@pytest.mark.parametrize(
    ("token", "sent", "path", "status"),
    [
        ("", "", "/", 403),
        ("", "Bearer ", "/api/tracks", 403),
        ("", "", "/readyz", 200),
        ("secret", "", "/metrics", 200),
        ("secret", "", "/", 401),
        ("secret", "Bearer wrong", "/api/tracks", 401),
        ("secret", "Bearer secret", "/api/tracks", 200),
    ],
)
def test_beyond_loopback_a_token_is_needed(token, sent, path, status):
    async def handle_request(_):
        return web.Response()

    request = make_mocked_request("GET", path, {"Host": "streamer:8080", "Authorization": sent})
    try:
        response = asyncio.run(
            AccessControl("0.0.0.0", ("0.0.0.0", 8080), token).authorize_request(request, handle_request)
        )
    except web.HTTPException as refusal:
        response = refusal
    assert response.status == status


def test_a_stalled_stream_holds_up_neither_beliefs_nor_other_streams_nor_the_stop(service, client):
    tracks = [str(k).ljust(200, "\N{HELICOPTER}") for k in range(6000)]
    client.publish("streamer/frame/radar", {"track": tracks, "values": {"speed": [1] * len(tracks)}})
    with socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stalled.connect(("127.0.0.1", service.port))
        stalled.sendall(b"GET /api/events HTTP/1.1\r\nHost: localhost\r\n\r\n")
        connection = http.client.HTTPConnection("127.0.0.1", service.port, timeout=30)
        connection.request("GET", "/api/events")
        events = (json.loads(line[6:])["tracks"]["track"] for line in connection.getresponse() if b"tracks" in line)
        # Each overview is now larger than the buffers of the socket that nobody reads.
        next(event for event in events if len(event) == len(tracks))
        client.publish("streamer/sensor/late", {"values": {"speed": 1}})
        assert client.wait_for_messages("streamer/belief/late")
        assert any("late" in event for event in events)
        service.stop()
        assert service.process.returncode == 0
        connection.close()


def test_inspect_joins_a_track_and_its_explanations(api):
    name = call_api(api, "/api/tracks")[1]["tracks"][0]["track"]
    body = {"track": name, "nodes": ["threat", "speed"]}
    inspected, details = call_api(api, "/api/inspect", body)[1], call_api(api, f"/api/tracks/{name}")[1]
    assert inspected["explanations"] == call_api(api, "/api/explain", body)[1]
    assert list(inspected["history"]["outputs"]) == ["threat"]
    assert all(inspected[key] == details[key] for key in ("seq", "beliefs", "readings", "nodes"))
    assert call_api(api, "/api/inspect", body | {"evidence": {"speed": 1}})[0] == 400


def test_compare_gives_both_sides_and_the_inputs_that_do_not_follow(api):
    name = call_api(api, "/api/tracks")[1]["tracks"][0]["track"]
    body = {"track": name, "evidence": {"speed": 0}, "stage": "S3"}
    comparison = call_api(api, "/api/compare", body)[1]
    assert comparison["changed"] == {"stage": "S3", "nodes": call_api(api, "/api/infer", body)[1]}
    assert comparison["live"]["nodes"] == call_api(api, "/api/infer", {"track": name})[1]
    assert "progress" in comparison["not_recomputed"]
    assert call_api(api, "/api/compare", body | {"evidence": {"warning": "T"}})[1]["not_recomputed"] == []
    status, error = call_api(api, "/api/compare", {"evidence": {"speed": 0}})
    assert (status, error["error"].split(":")[0]) == (400, "track")
