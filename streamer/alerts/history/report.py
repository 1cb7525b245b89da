"""The history as one HTML file, without scripts or external resources, so that it can be mailed and printed."""

import calendar
import time
from collections.abc import Iterator
from datetime import datetime, tzinfo
from html import escape
from itertools import islice

import numpy as np
import pymap3d

from streamer.alerts.history.queries import HistoryReader, IncidentFilter
from streamer.alerts.text import get_reason
from streamer.incidents.incident import JsonObject

MAX_REPORTED_INCIDENTS = 2000
_PLOT_SIZE = 160
_HEAD = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Incident report</title>
<style>
:root { color-scheme: light dark; }
body { max-width: 900px; margin: 24px auto; padding: 0 16px; font: 14px/1.45 system-ui, sans-serif; }
h3, p, dd { overflow-wrap: anywhere; }
.counts { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-size: 12px; text-align: center; }
td { min-width: 22px; height: 22px; border: 1px solid #8884; }
article { display: flex; flex-wrap: wrap; gap: 16px; padding: 16px 0; border-top: 1px solid #8886; }
article, table { break-inside: avoid; }
article div { flex: 1 1 300px; }
h3, figure, dd { margin: 0; }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 2px 16px; margin: 8px 0 0; }
dt, figcaption { opacity: 0.7; }
dd { white-space: pre-wrap; }
figcaption { font-size: 12px; text-align: center; }
.critical h3 { color: light-dark(#b3320f, #ff9d7a); }
svg { border: 1px solid #8886; stroke: #3b82d6; fill: #3b82d6; }
polyline { fill: none; stroke-width: 1.5; }
</style></head><body><h1>Incident report</h1>
"""


def export_html(history: HistoryReader, selection: IncidentFilter) -> Iterator[bytes]:
    """Yield the counts of all selected incidents, and the details of the newest `MAX_REPORTED_INCIDENTS`."""
    counts = history.count_incidents(selection)
    yield (_HEAD + _render_overview(counts, selection)).encode(errors="replace")
    for incident in islice(history.iterate_incidents(selection, include_paths=True), MAX_REPORTED_INCIDENTS):
        yield _render_incident(incident, selection.timezone).encode()
    yield b"</body></html>\n"


def format_local_time(unix_seconds: float | None, timezone: tzinfo | None) -> str | None:
    """Format a time in `timezone`, or in the system's time zone if that is None."""
    if unix_seconds is None:
        return None
    return f"{datetime.fromtimestamp(unix_seconds, timezone).astimezone(timezone):%Y-%m-%d %H:%M:%S %Z}"


def _render_overview(counts: JsonObject, selection: IncidentFilter) -> str:
    total = counts["total"]
    fields = {
        "Incidents": f"{total:,}",
        "By zone": ", ".join(f"{item['zone'] or 'no zone'} {item['count']:,}" for item in counts["by_zone"]),
        "Since": format_local_time(selection.since, selection.timezone),
        "Until": format_local_time(selection.until, selection.timezone),
        "Zone": selection.zone,
        "Track": selection.track,
        "State": selection.state,
        "Created": format_local_time(time.time(), selection.timezone),
    }
    if not total:
        return _render_fields(fields)
    max_count = max(map(max, counts["by_weekday_and_hour"]))
    rows = "".join(
        f"<tr><th>{weekday}</th>"
        + "".join(f'<td style="background: rgb(59 130 214 / {0.6 * n / max_count:.2f})">{n or ""}</td>' for n in row)
        + "</tr>"
        for weekday, row in zip(calendar.day_abbr, counts["by_weekday_and_hour"], strict=True)
    )
    hours = "".join(f"<th>{hour}</th>" for hour in range(24))
    truncation = f"<p>These are the newest {MAX_REPORTED_INCIDENTS:,}. The CSV export has all {total:,}.</p>"
    return (
        f"{_render_fields(fields)}<h2>Openings by weekday and hour</h2>"
        f'<div class="counts"><table><tr><th></th>{hours}</tr>{rows}</table></div>'
        f"<h2>Incidents, newest first</h2>{truncation if total > MAX_REPORTED_INCIDENTS else ''}"
    )


def _render_incident(incident: JsonObject, timezone: tzinfo | None) -> str:
    acknowledgement, distance = incident["acknowledgement"] or {}, incident["closest_distance"]
    acknowledged_time = format_local_time(acknowledgement.get("at"), timezone)
    fields = {
        "State": f"{incident['state']}, {incident['severity']}",
        **{
            name: format_local_time(incident[f"{name.lower()}_at"], timezone)
            for name in ("Opened", "Entered", "Closed")
        },
        "Closest approach": None if distance is None else f"{distance:,.0f} m",
        "Reason": get_reason(incident),
        "Acknowledged": ", ".join(filter(None, (acknowledged_time, acknowledgement.get("by")))) or "no",
        "Note": acknowledgement.get("note"),
        "Id": incident["id"],
    }
    title = ": ".join(filter(None, (incident["zone"], ", ".join(incident["tracks"]))))
    return (
        f'<article class="{escape(incident["severity"])}"><div><h3>{escape(title)}</h3>{_render_fields(fields)}</div>'
        f"{_render_paths(incident)}</article>\n"
    )


def _render_fields(fields: dict[str, str | None]) -> str:
    items = "".join(f"<dt>{name}</dt><dd>{escape(text)}</dd>" for name, text in fields.items() if text)
    return f"<dl>{items}</dl>"


def _render_paths(incident: JsonObject) -> str:
    """Draw the paths to scale, north up, with a dot at the last position of each."""
    points = [point for path in incident["paths"].values() for point in path]
    if not points:
        return ""
    keys = ("lat", "lon") if "lat" in points[0] else ("x", "y")
    coordinates = (
        [[point[key] for key in keys] for point in path if keys[0] in point] for path in incident["paths"].values()
    )
    paths = [np.array(path, dtype=float) for path in coordinates if path]
    if keys[0] == "lat":
        origin = paths[0][0]
        paths = [np.column_stack(pymap3d.geodetic2enu(*path.T, 0, *origin, 0)[:2]) for path in paths]
    all_points = np.concatenate(paths)
    center = (all_points.min(axis=0) + all_points.max(axis=0)) / 2
    width_metres = max(1.15 * np.ptp(all_points, axis=0).max(), 10)
    shapes = ""
    for path in paths:
        pixels = ((path - center) * (1, -1) / width_metres + 0.5) * _PLOT_SIZE
        vertices = " ".join(f"{x:.0f},{y:.0f}" for x, y in pixels)
        shapes += f'<polyline points="{vertices}"/>'
        shapes += f'<circle cx="{pixels[-1, 0]:.0f}" cy="{pixels[-1, 1]:.0f}" r="3"/>'
    return (
        f'<figure><svg width="{_PLOT_SIZE}" height="{_PLOT_SIZE}" role="img" aria-label="The path">{shapes}</svg>'
        f"<figcaption>{width_metres:,.0f} m wide, north up</figcaption></figure>"
    )
