"""An alert: one message to the receivers, about an incident or a sensor."""

import secrets
import time
from dataclasses import dataclass
from datetime import UTC, datetime

from streamer.incidents.incident import JsonObject, SensorUpdate

INCIDENT_UPDATED = "incident.updated"
"""The type of an alert that only refreshes an incident's state. A later alert of that incident supersedes it."""


@dataclass(frozen=True, slots=True)
class Alert:
    key: str
    """The idempotency key: the same in every attempt and after a restart."""
    subject: str
    """Alerts with the same subject are delivered in order."""
    body: JsonObject
    """`type`, `timestamp`, and the keys of the incident or of the sensor update."""

    @property
    def type(self) -> str:
        return str(self.body["type"])


def create_incident_alert(kind: str, record: JsonObject) -> Alert:
    """`record` is the incident's JSON, with `revision` and `acknowledgement`."""
    body = _build_body(f"incident.{kind}", record["updated_at"] or time.time(), record)
    return Alert(f"{record['id']}_{record['revision']}_{kind}", f"incident/{record['id']}", body)


def create_sensor_alert(update: SensorUpdate) -> Alert:
    body = _build_body(f"sensor.{update.kind}", update.detected_at, update.to_json())
    return Alert(f"{update.id}_{update.kind}", f"sensor/{update.sensor}", body)


def create_test_alert() -> Alert:
    key = f"test-{secrets.token_hex(6)}"
    return Alert(key, key, _build_body("test", time.time(), {"id": key}))


def format_timestamp(unix_seconds: float) -> str:
    """Return ISO 8601 text in UTC.

    >>> format_timestamp(86400.5)
    '1970-01-02T00:00:00.500Z'
    """
    return datetime.fromtimestamp(unix_seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _build_body(alert_type: str, unix_seconds: float, record: JsonObject) -> JsonObject:
    return {"type": alert_type, "timestamp": format_timestamp(unix_seconds), **record}
