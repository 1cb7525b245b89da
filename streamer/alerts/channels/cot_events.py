"""Builds the Cursor-on-Target (CoT) XML of tracks and alerts."""

from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement

import pytak

from streamer.alerts.alert import INCIDENT_UPDATED, Alert
from streamer.alerts.text import format_details, format_name, format_title, replace_unprintable
from streamer.incidents.incident import JsonObject

TRACK_STALE_SECONDS = 30
ALERT_STALE_SECONDS = 180
_COORDINATE_DECIMALS = 7
_SENDER = "streamer"
_CHAT_ROOM = "All Chat Rooms"
_EMERGENCY_TYPES = {"warning": ("b-a-o-c", "Custom"), "critical": ("b-a-g", "Geo-fence Breached")}


def encode_track(belief: JsonObject, has_open_incident: bool) -> bytes | None:
    """Return the event of a belief message, or None if it has no latitude and longitude."""
    position = belief.get("position") or {}
    if position.get("lat") is None:
        return None
    detail = Element("detail")
    SubElement(detail, "contact", callsign=format_name(belief["track"]))
    if motion := {key: f"{position[key]:.1f}" for key in ("course", "speed") if position.get(key) is not None}:
        SubElement(detail, "track", motion)
    remarks = [f"{output}: {result['state']}" for output, result in belief["beliefs"].items() if result["state"]]
    # CoT's `hae` is above the ellipsoid, but `height` is above the ground.
    if position.get("height") is not None:
        remarks.append(f"height: {position['height']:.0f} m")
    SubElement(detail, "remarks").text = replace_unprintable(", ".join(remarks))
    cot_type = _get_track_type(belief, has_open_incident)
    return _serialize_event(_build_track_uid(belief["track"]), cot_type, position, TRACK_STALE_SECONDS, detail)


def encode_alert(alert: Alert) -> bytes:
    """Return an emergency event or its cancellation, or a chat message if `alert` has no latitude and longitude."""
    body, title = alert.body, format_title(alert)
    position = body.get("position") or {}
    if position.get("lat") is None:
        return b"" if alert.type == INCIDENT_UPDATED else _encode_chat(alert.key, f"{title}\n{format_details(alert)}")
    detail = Element("detail")
    if body["state"] == "closed":
        cot_type = "b-a-o-can"
        SubElement(detail, "emergency", cancel="true").text = title
    else:
        cot_type, emergency_type = _EMERGENCY_TYPES[body["severity"]]
        SubElement(detail, "emergency", type=emergency_type).text = title
        SubElement(detail, "contact", callsign=title)
        SubElement(detail, "link", uid=_build_track_uid(body["tracks"][0]), type="a-u-A", relation="p-p")
    SubElement(detail, "remarks").text = format_details(alert)
    return _serialize_event(f"{_SENDER}.incident.{body['id']}", cot_type, position, ALERT_STALE_SECONDS, detail)


def _get_track_type(belief: JsonObject, has_open_incident: bool) -> str:
    """Return the type of an air track: suspect, neutral civil, friend or unknown. Only a person declares hostility."""
    if has_open_incident:
        return "a-s-A"
    if belief.get("crewed"):
        return "a-n-A-C"
    return "a-f-A" if belief.get("authorized") else "a-u-A"


def _encode_chat(message_id: str, text: str) -> bytes:
    detail = Element("detail")
    chat = SubElement(
        detail, "__chat", id=_CHAT_ROOM, chatroom=_CHAT_ROOM, senderCallsign=_SENDER, messageId=message_id
    )
    SubElement(chat, "chatgrp", id=_CHAT_ROOM, uid0=_SENDER, uid1=_CHAT_ROOM)
    SubElement(detail, "link", uid=_SENDER, type="a-f-G", relation="p-p")
    SubElement(detail, "remarks", source=_SENDER, to=_CHAT_ROOM, time=pytak.cot_time()).text = text
    return _serialize_event(f"GeoChat.{_SENDER}.{_CHAT_ROOM}.{message_id}", "b-t-f", {}, ALERT_STALE_SECONDS, detail)


def _build_track_uid(track: str) -> str:
    return f"{_SENDER}.track.{quote(track, safe='')}"


def _serialize_event(uid: str, cot_type: str, position: JsonObject, stale_seconds: int, detail: Element) -> bytes:
    point = pytak.cot_point(position.get("lat"), position.get("lon"), precision=_COORDINATE_DECIMALS)
    event = pytak.cot_event(uid=uid, cot_type=cot_type, how="m-f", stale=stale_seconds, point=point, detail=detail)
    return bytes(pytak.serialize_cot(event))
