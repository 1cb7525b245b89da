"""The incident routes, and access control for requests that change state."""

import http.client
import json
from urllib.parse import urlsplit

import pytest
from pydantic import SecretStr

from streamer.errors import InputError
from streamer.service.web.auth import AccessControl
from support.alert_receivers import create_update

ACKNOWLEDGE_PATH = "/api/incidents/i-1/acknowledge"


def send_request(service, path, body=None, headers=()):
    """Return the status and the response, parsed if it is JSON."""
    connection = http.client.HTTPConnection(urlsplit(service.url).netloc, timeout=30)
    connection.request("GET" if body is None else "POST", path, body and json.dumps(body), dict(headers))
    response = connection.getresponse()
    data = response.read()
    return response.status, json.loads(data) if "json" in response.headers.get_content_type() else data


def test_incidents_are_listed_acknowledged_counted_and_exported(start_manager):
    service = start_manager()
    assert send_request(service, "/api/incidents") == (200, {"total": 0, "incidents": []})
    service.submit(*map(create_update, range(250)))
    page = send_request(service, "/api/incidents?zone=yard&state=open&track=&offset=1&limit=2")[1]
    assert [item["id"] for item in page["incidents"]] == ["i-248", "i-247"] and page["total"] == 250
    assert page["incidents"][0]["tracks"] == ["uav-248", "radar-248"] and "paths" not in page["incidents"][0]
    status, incident = send_request(service, ACKNOWLEDGE_PATH, {"by": "gate", "note": "a bird"})
    assert (status, incident["acknowledgement"]["note"], len(incident["paths"]["uav-1"])) == (200, "a bird", 5)
    assert send_request(service, "/api/incidents/i-1")[1] == incident
    assert send_request(service, "/api/incidents/counts?timezone=Asia/Tokyo")[1]["by_hour"][7] == 250
    assert len(send_request(service, "/api/incidents/export?format=geojson")[1]["features"]) == 250
    assert send_request(service, "/api/incidents/export?track=uav-1")[1].count(b"\r\n") == 2


def test_an_invalid_request_gets_its_cause(start_manager):
    service = start_manager()
    for path, body, expected_status, expected_text in [
        ("?zoen=a", None, 400, "did you mean 'zone'"),
        ("?zone=a&zone=b", None, 400, "repeated"),
        ("?state=opened", None, 400, "did you mean 'open'"),
        ("?since=yesterday", None, 400, "since 'yesterday'"),
        ("?since=1700000000000", None, 400, "Unix seconds"),
        ("?since=1h&until=2h", None, 400, "later than"),
        ("?limit=1001", None, 400, "whole number"),
        ("/counts?timezone=../x", None, 400, "IANA"),
        ("/export?format=pdf", None, 400, "choose from csv"),
        ("/i-1", None, 404, "no incident 'i-1'"),
        ("/i-1/acknowledge", "", 404, "no incident 'i-1'"),
        ("/i-1/acknowledge", [1], 400, "not a JSON object"),
        ("/i-1/acknowledge", {"note": "x" * 10_001}, 400, "at most 10,000"),
        ("/i-1/acknowledge", {"notes": "x"}, 400, "did you mean 'note'"),
    ]:
        status, response = send_request(service, f"/api/incidents{path}", body)
        assert status == expected_status and expected_text in response["error"], path


@pytest.mark.parametrize("token", [None, "s3cret"])
def test_acknowledging_needs_the_token_and_the_same_origin(start_manager, token):
    service = start_manager(token=token and SecretStr(token))
    service.submit(create_update(1))
    authorization = {"Authorization": "Bearer s3cret"}
    for headers in [
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "other.example", "Origin": "http://other.example", "Sec-Fetch-Site": "same-origin"},
    ]:
        assert send_request(service, ACKNOWLEDGE_PATH, "", authorization | headers)[0] == 403
    if token:
        assert [send_request(service, ACKNOWLEDGE_PATH, "")[0], send_request(service, "/api/incidents")[0]] == [401] * 2
    assert service.manager.history.get_incident("i-1")["acknowledgement"] is None
    for headers in [
        {},
        {"Origin": service.url},
        {"Origin": "http://proxy.example", "X-Forwarded-Host": "proxy.example"},
    ]:
        assert send_request(service, ACKNOWLEDGE_PATH, "", authorization | headers)[0] == 200


def test_a_token_of_whitespace_is_rejected():
    with pytest.raises(InputError, match="only whitespace"):
        AccessControl("127.0.0.1", ("127.0.0.1", 8080), " \t")
