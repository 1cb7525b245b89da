"""The alert rules and the dashboard, evaluated by promtool on series that a real service exposed."""

import json
import re
import subprocess

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from streamer.shipped import CONFIGS
from support.brokers import Client, Mosquitto
from support.programs import require_program
from support.service_harness import ServiceProcess

RULES = CONFIGS / "prometheus-alerts.yaml"
ALERTS = [rule["alert"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]]

# For each alert: which series go wrong, and their values, a minute apart.
FAILURE_SERIES = {
    "StreamerDown": (r"^up\{", "0x30"),
    "StreamerDisconnected": ("streamer_connected", "0x30"),
    "StreamerCannotWriteState": ("journal_writable", "0x30"),
    "StreamerBeliefsRefused": ("publish_failures_total", "0+1x30"),
    "StreamerSubscriptionDenied": ("subscribe_failures_total", "0+1x30"),
    "StreamerBrokerDroppedMessages": ("broker_dropped_total", "5000x30"),
    "StreamerMessageQuarantined": ("quarantined_total", "0x25 1x5"),
    "StreamerCheckpointFailed": ('checkpoints_total.*"failed"', "0x25 1x5"),
    "StreamerReloadFailed": ('reloads_total.*"failed"', "0x25 1x5"),
    "StreamerOverloaded": ("queue_load", "1x30"),
    "StreamerSlow": (r'latency_seconds_bucket.*le="(0\.\d+|1\.0)"', "0x30"),
    "StreamerDataOld": (r'data_age_seconds_bucket.*le="(\d|10)\.', "0x30"),
    "StreamerReadingsTooOld": ("readings_too_old_total", "0+1x30"),
    "StreamerClockCorrected": ("corrected_clocks", "1x30"),
    "StreamerEvictingTracks": ("tracks_evicted_total", "0+1x30"),
    "StreamerRejectingMessages": ('messages_total.*"rejected"', "0+1x30"),
    "StreamerNoReadings": ("received_total", "5x30"),
    "StreamerHistoryNotWritable": ("history_writable", "0x30"),
    "StreamerAlertChannelDown": ("alert_channel_up", "0x30"),
    "StreamerAlertsExpired": ('alerts_total.*"expired"', "0x25 1x5"),
    "StreamerIncidentMonitorFailed": ("incident_errors_total", "0x25 1x5"),
    "StreamerSensorSilent": ("sensors_silent", "1x30"),
}


@pytest.fixture(scope="module")
def promtool():
    program = require_program("promtool")

    def run(*args):
        process = subprocess.run([program, *args], capture_output=True, text=True)
        assert process.returncode == 0, process.stdout + process.stderr

    return run


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    """Return every series of /metrics after one reading, extrapolated at a constant rate."""
    directory = tmp_path_factory.mktemp("monitoring")
    with Mosquitto(directory / "broker") as broker, ServiceProcess(directory / "service", broker) as service:
        service.wait_until_ready()
        with Client(broker, "streamer/belief/#") as client:
            client.publish("streamer/sensor/a", {"values": {"range": 1200, "speed": 20}})
            client.wait_for_messages("streamer/belief/")
        text = service.get("/metrics")[1]
    series = {'up{job="streamer",instance="a"}': "1x30"}
    for family in text_string_to_metric_families(text):
        for name, labels, value, *_ in family.samples:
            pairs = ",".join(f'{k}="{v}"' for k, v in {"job": "streamer", "instance": "a", **labels}.items())
            if family.type == "histogram":
                value = 1  # A low latency, regardless of machine load.
            series[f"{name}{{{pairs}}}"] = f"{value:f}x30" if family.type == "gauge" else f"0+{value:f}x30"
    return series


def create_alert_case(series, expected):
    """Create a promtool test that asserts each expression's samples after 30 minutes."""
    return {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [
            {"expr": query, "eval_time": "30m", "exp_samples": [{"labels": sample, "value": 1} for sample in samples]}
            for query, samples in expected.items()
        ],
    }


def test_promtool_accepts_the_settings_and_their_rules(promtool):
    promtool("check", "config", CONFIGS / "prometheus.yaml")


def test_each_trouble_fires_its_own_alert_and_health_fires_none(promtool, healthy, tmp_path):
    assert list(FAILURE_SERIES) == ALERTS
    firing = 'group by (alertname) (ALERTS{alertstate="firing"})'
    cases = [create_alert_case(healthy, {firing: []})]
    for alert, (pattern, values) in FAILURE_SERIES.items():
        failing_series = {name: values for name in healthy if re.search(pattern, name)}
        cases.append(create_alert_case(healthy | failing_series, {firing: [f'{{alertname="{alert}"}}']}))
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": cases}))
    promtool("test", "rules", tmp_path / "test.yaml")


def test_every_query_of_the_dashboard_finds_data_with_the_labels_of_its_legend(promtool, healthy, tmp_path):
    expected = {}
    for panel in json.loads((CONFIGS / "grafana-dashboard.json").read_text())["panels"]:
        for target in panel["targets"]:
            query = target["expr"].replace("$instance", ".*").replace("$__rate_interval", "5m")
            expected[f"group({query})"] = ["{}"]
            for label in re.findall(r"\{\{(\w+)\}\}", target["legendFormat"]):
                marked = f'label_replace({query}, "has", "yes", "{label}", ".+")'
                expected[f'group by (has) ({marked}) and on (has) label_replace(vector(1), "has", "yes", "", "")'] = [
                    '{has="yes"}'
                ]
    assert len(expected) > 20
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"tests": [create_alert_case(healthy, expected)]}))
    promtool("test", "rules", tmp_path / "test.yaml")
