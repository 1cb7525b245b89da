"""Subscribes to the belief topics and stores the latest verdicts of every track."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from streamer.errors import InputError
from streamer.mqtt.broker_settings import Broker
from streamer.mqtt.connection import Message
from streamer.mqtt.reconnect import consume_messages
from streamer.protocol.payloads import decode_payload
from streamer.protocol.topics import Topics


class Verdict(NamedTuple):
    state: str | None
    probability: float
    """The probability of `state`, or of the most probable state if there is no verdict."""


class ZoneStatus(NamedTuple):
    """The `zone` of a belief."""

    name: str
    distance: float
    inside: bool
    entry_probability: float
    time_to_entry: float | None


@dataclass(slots=True)
class TrackStatus:
    """The latest belief of one track."""

    track: str
    t: float
    stage: str | None
    verdicts: dict[str, Verdict]
    valid_for: float
    received_time: float | None
    """On the monotonic clock; None for a retained belief, whose age is not known."""
    zone: ZoneStatus | None = None

    def differs_from(self, other: "TrackStatus") -> bool:
        """Return whether the stage, a verdict or the zone that contains the track differs."""
        states = [[verdict.state for verdict in status.verdicts.values()] for status in (self, other)]
        zone_names = [zone.name if zone and zone.inside else None for zone in (self.zone, other.zone)]
        return self.stage != other.stage or states[0] != states[1] or zone_names[0] != zone_names[1]


class BeliefMonitor:
    """The latest status of every track and worker, with callbacks for updates and expiries."""

    def __init__(self, broker: Broker, topics: Topics) -> None:
        self.broker, self.topics = broker, topics
        self.tracks: dict[str, TrackStatus] = {}
        self.workers: dict[str, bool] = {}
        """Whether each worker is online."""
        self.unreadable_count = 0
        self.on_update: Callable[[TrackStatus], None] = lambda status: None
        self.on_expiry: Callable[[str], None] = lambda track: None

    async def subscribe(self, on_subscribed: Callable[[], None] = lambda: None) -> None:
        """Receive messages and update `tracks` and `workers` until cancelled."""
        filters = [self.topics.build_filter(kind) for kind in ("status", "belief", "belief-frame", "event")]
        await consume_messages(self.broker, filters, self.handle_messages, on_subscribed)

    def handle_messages(self, messages: list[Message]) -> None:
        """Apply `messages`. Malformed ones are counted in `unreadable_count`."""
        now = time.monotonic()
        for topic, payload, retained in messages:
            kind, name = self.topics.parse_topic(topic)
            statuses: list[TrackStatus] = []
            has_expired = kind == "belief" and not payload
            try:
                if kind == "status" and name and payload:
                    self.workers[name] = decode_payload(payload) == "online"
                elif kind == "event":
                    # A track that was published only in frames has no retained belief to clear.
                    has_expired = decode_payload(payload)["event"] == "expired"
                elif kind in ("belief", "belief-frame") and payload:
                    statuses = list(_parse_track_statuses(decode_payload(payload), None if retained else now))
            except (InputError, LookupError, TypeError, ValueError, AttributeError):
                self.unreadable_count += 1
            if has_expired and name and self.tracks.pop(name, None):
                self.on_expiry(name)
            for status in statuses:
                self.tracks[status.track] = status
                self.on_update(status)


def _parse_track_statuses(message: dict[str, Any], received_time: float | None) -> Iterator[TrackStatus]:
    """Yield one status for a belief message, or one per row for a belief frame."""
    tracks = message["track"]
    for row in range(len(tracks) if isinstance(tracks, list) else 1):
        verdicts = {}
        for output, result in message["beliefs"].items():
            state, probabilities = _get_row_value(result["state"], row), result["probability"]
            probability = (
                max(_get_row_value(column, row) for column in probabilities.values())
                if state is None
                else _get_row_value(probabilities[state], row)
            )
            verdicts[str(output)] = Verdict(state, float(probability))
        t = float(_get_row_value(message["t"], row))
        valid_for = float(_get_row_value(message["valid_until"], row)) - t
        stage, zone = _get_row_value(message.get("stage"), row), _parse_zone(message.get("zone"), row)
        yield TrackStatus(str(_get_row_value(tracks, row)), t, stage, verdicts, valid_for, received_time, zone)


def _parse_zone(zone: dict[str, Any] | None, row: int) -> ZoneStatus | None:
    if zone is None or _get_row_value(zone["name"], row) is None:
        return None
    name, distance, inside, probability, seconds = (_get_row_value(zone[key], row) for key in ZoneStatus._fields)
    seconds = None if seconds is None else float(seconds)
    return ZoneStatus(str(name), float(distance), bool(inside), float(probability or 0), seconds)


def _get_row_value(value: Any, row: int) -> Any:
    return value[row] if isinstance(value, list) else value
