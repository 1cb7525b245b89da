"""Validate every message on a real broker against the AsyncAPI document."""

import re

import pytest
import yaml
from jsonschema import Draft7Validator

from streamer.shipped import CONFIGS
from support.brokers import Client, Mosquitto, wait_until
from support.service_harness import ServiceProcess, write_uav_variant

DOCUMENT = yaml.safe_load((CONFIGS / "asyncapi.yaml").read_text())
SITE_PATH = CONFIGS / "sites" / "demo.geojson"
CHANNELS = DOCUMENT["channels"]


def forbid_extra_properties(schema):
    """Return `schema` with additional properties forbidden."""
    if isinstance(schema, list):
        return [forbid_extra_properties(child) for child in schema]
    if not isinstance(schema, dict):
        return schema
    inner = {key: forbid_extra_properties(value) for key, value in schema.items()}
    return inner | {"additionalProperties": False} if "properties" in schema else inner


VALIDATORS = {
    (channel, name): Draft7Validator(
        message["payload"] | {"components": forbid_extra_properties(DOCUMENT["components"])}
    )
    for channel, entry in CHANNELS.items()
    for name, message in entry["messages"].items()
}


def find_channel(topic):
    [name] = (
        name for name, channel in CHANNELS.items() if re.fullmatch(re.sub("{.*}", "[^/]+", channel["address"]), topic)
    )
    return name


@pytest.fixture(scope="module")
def published_messages(tmp_path_factory, cli):
    """Publish the document's examples, simulated traffic and an invalid message; capture them and all responses."""
    directory = tmp_path_factory.mktemp("asyncapi")
    model = write_uav_variant(directory / "model.yaml", {"expire": 1})
    with Mosquitto(directory / "broker") as broker, Client(broker, "#") as client:
        with ServiceProcess(directory / "service", broker, model=model) as service:
            service.wait_until_ready()
            for name, topic in ("reading", "sensor/a%2F1"), ("frame", "frame/radar"), ("stage", "stage"):
                for example in DOCUMENT["components"]["schemas"][name]["examples"]:
                    client.publish(f"streamer/{topic}", example)
            for extra_options in ([], ["--frames", "--seed", 1]):
                cli("simulate", "--broker", broker.url, "--tracks", 3, "--seconds", 6, "--speed", 0, *extra_options)
            client.publish("streamer/sensor/b", {"values": {"warning": "purple"}})
            wait_until(
                lambda: "" in client.get_messages("streamer/belief/") and client.get_messages("streamer/rejected")
            )
        wait_until(lambda: "offline" in client.get_messages("streamer/status/"))
        options = "--site", SITE_PATH, "--rule", "threat>=low", "--quiet-seconds", 1, "--sensor-timeout", "roof=1"
        with ServiceProcess(directory / "site-service", broker, *options, model=model) as service:
            service.wait_until_ready()
            client.publish("streamer/sensor/geodetic", {"t": 1, "values": {"lat": -30.0, "lon": -20.01}})
            columns = {"lat": [-30.0, None], "lon": [-20.01, None], "speed": [None, 3.0]}
            client.publish("streamer/frame/geodetic", {"t": 1, "track": ["c", "d"], "values": columns})
            client.wait_for_messages("streamer/belief/geodetic")
            client.wait_for_messages("streamer/belief-frame/geodetic")
            client.wait_for_messages("streamer/silence/roof")
            client.publish("streamer/sensor/e", {"sensor": "roof", "values": {"range": 10, "speed": 20}})
            wait_until(lambda: all("" in client.get_messages(f"streamer/{kind}/") for kind in ("incident", "silence")))
        return list(client.messages)


def test_every_real_message_is_described_and_every_described_one_occurs(published_messages):
    seen = set()
    for topic, payload in published_messages:
        validators = {key: validator for key, validator in VALIDATORS.items() if key[0] == find_channel(topic)}
        fitting = {key for key, validator in validators.items() if validator.is_valid(payload)}
        assert fitting, (
            topic,
            [error.message for validator in validators.values() for error in validator.iter_errors(payload)],
        )
        seen |= fitting
    assert seen == set(VALIDATORS)
    events = {payload["event"] for topic, payload in published_messages if find_channel(topic) == "event"}
    assert events == set(DOCUMENT["components"]["schemas"]["event"]["properties"]["event"]["enum"])


@pytest.mark.parametrize("key", ["position", "zone"])
def test_every_described_position_and_zone_property_occurs(published_messages, key):
    schemas = DOCUMENT["components"]["schemas"]
    for channel, schema in ("belief", schemas[key]), ("beliefFrame", schemas["beliefFrame"]["properties"][key]):
        payloads = [payload for topic, payload in published_messages if find_channel(topic) == channel and payload]
        assert {name for payload in payloads for name in payload.get(key, ())} == set(schema["properties"])


def test_the_service_takes_the_examples(published_messages):
    assert [payload["topic"] for topic, payload in published_messages if topic == "streamer/rejected"] == [
        "streamer/sensor/b"
    ]


def test_each_channel_has_one_operation():
    used = [operation["channel"]["$ref"] for operation in DOCUMENT["operations"].values()]
    assert sorted(used) == sorted(f"#/channels/{name}" for name in CHANNELS)
