"""Alerts as plain text for people."""

from collections import Counter
from collections.abc import Sequence

from streamer.alerts.alert import Alert
from streamer.incidents.incident import JsonObject

MAX_NAME_LENGTH = 60
MAX_LISTED_ITEMS = 10
_COUNT_LABELS = {
    "incident.escalated": ("zone entry", "zone entries"),
    "incident.opened": ("incident opened", "incidents opened"),
    "sensor.silent": ("sensor silent", "sensors silent"),
    "incident.closed": ("incident closed", "incidents closed"),
    "sensor.returned": ("sensor returned", "sensors returned"),
}
"""The singular and plural for each alert type, most urgent first."""


def replace_unprintable(text: str) -> str:
    """Replace line breaks and control characters with spaces. The result is one line, and valid in XML."""
    return text if text.isprintable() else "".join(char if char.isprintable() else " " for char in text)


def format_name(name: str) -> str:
    return replace_unprintable(name if len(name) <= MAX_NAME_LENGTH else name[: MAX_NAME_LENGTH - 3] + "...")


def get_reason(incident: JsonObject) -> str:
    """Return one sentence on why `incident` opened."""
    return str((incident["explanation"] or {}).get("summary") or incident["rule"] or incident["cause"])


def format_title(alert: Alert) -> str:
    body = alert.body
    if alert.type == "test":
        return "Test alert from streamer"
    if "sensor" in body:
        return f"Sensor {format_name(body['sensor'])} {'is silent' if body['kind'] == 'silent' else 'has returned'}"
    tracks = _join_items([format_name(track) for track in body["tracks"]], 3, ", ")
    zone = format_name(body["zone"] or "")
    if body["state"] == "open" and body["severity"] == "critical":
        return f"Zone entry: {tracks} entered {zone}"
    return f"Incident {'opened' if body['state'] == 'open' else 'closed'}: {tracks}{f' near {zone}' if zone else ''}"


def format_details(alert: Alert) -> str:
    body = alert.body
    time_line = f"Time: {body['timestamp'][:19].replace('T', ' ')} UTC"
    if alert.type == "test":
        return f"This channel works. There is no incident.\n{time_line}"
    if "sensor" in body:
        seconds = body["detected_at"] - body["last_received_at"]
        return f"No message for {seconds:,.0f} s.\n{time_line}"
    lines = [replace_unprintable(get_reason(body))]
    if body["state"] == "open" and body["severity"] != "critical" and body["time_to_entry"] is not None:
        lines.append(f"Time to entry: {body['time_to_entry']:.0f} s")
    if body["closest_distance"] is not None:
        lines.append(f"Closest approach: {body['closest_distance']:,.0f} m")
    if (position := body["position"] or {}).get("lat") is not None:
        lines.append(f"Position: {position['lat']:.5f}, {position['lon']:.5f}")
    return "\n".join([*lines, time_line, f"Incident: {body['id']}"])


def format_summary(alerts: Sequence[Alert]) -> tuple[str, str]:
    """Return the title and text of one message that counts all `alerts` and lists the most urgent."""
    type_counts = Counter(alert.type for alert in alerts)
    title = ", ".join(
        f"{count:,} {labels[count > 1]}"
        for alert_type, labels in _COUNT_LABELS.items()
        if (count := type_counts[alert_type])
    )
    # An incident's latest alert describes it, so that a closed incident is not listed as open.
    latest_alerts = {alert.subject: alert for alert in alerts}.values()
    zone_counts = Counter(alert.body["zone"] for alert in latest_alerts if alert.body.get("zone"))
    zones = [f"{format_name(zone)} {count:,}" for zone, count in zone_counts.most_common()]
    by_urgency = sorted(latest_alerts, key=lambda alert: list(_COUNT_LABELS).index(alert.type))
    lines = [
        *([f"Incidents by zone: {_join_items(zones, MAX_LISTED_ITEMS, ', ')}"] if zones else []),
        _join_items([format_title(alert) for alert in by_urgency], MAX_LISTED_ITEMS, "\n"),
        "The history has every incident: streamer incidents list",
    ]
    return title, "\n".join(lines)


def _join_items(items: Sequence[str], max_count: int, separator: str) -> str:
    remainder = [f"and {len(items) - max_count:,} more"] if len(items) > max_count else []
    return separator.join([*items[:max_count], *remainder])
