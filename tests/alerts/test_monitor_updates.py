"""The incident monitor's own updates, through every channel and export."""

import time

import pytest

from streamer import Engine, Reading, load_model
from streamer.alerts.history.exports import EXPORT_FORMATS
from streamer.alerts.history.queries import IncidentFilter
from streamer.incidents.incident import Incident
from streamer.incidents.monitor import IncidentMonitor
from streamer.shipped import CONFIGS
from streamer.site.binding import load_site_for_model
from support.alert_receivers import CotReceiver, WebhookReceiver
from support.brokers import wait_until


@pytest.mark.slow
def test_an_intrusion_reaches_every_channel_and_export(start_manager):
    model, start_time = load_model("uav"), time.time()
    engine = Engine(model, site=load_site_for_model(CONFIGS / "sites" / "demo.geojson", model))
    readings = [
        Reading(
            "intruder", float(t), {"lat": -29.995, "lon": -19.98 - t * 1.5e-4, "height": 40.0}, received=start_time + t
        )
        for t in range(52)
    ]
    updates = IncidentMonitor(model).process_step(engine.step(readings), readings).incident_updates
    with WebhookReceiver() as hook, WebhookReceiver() as chat, CotReceiver() as tak:
        service = start_manager(webhook=[hook.url], notify=[chat.apprise_url], cot=[tak.url])
        service.submit(*updates)
        wait_until(lambda: len(hook.requests) == 2 and chat.requests and any(b'"b-a-g"' in item for item in tak.events))
    assert [body["type"] for body in hook.get_accepted_bodies()] == ["incident.opened", "incident.escalated"]
    assert "Zone entry: intruder entered helipad" in chat.get_accepted_bodies()[0]["message"]
    history, incident = service.manager.history, updates[-1].incident
    assert Incident.from_json(history.get_incident(incident.id)) == incident
    for _, export in EXPORT_FORMATS.values():
        assert incident.id.encode() in b"".join(export(history, IncidentFilter()))
