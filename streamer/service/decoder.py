"""Decodes journal records into events. It reads no clock, so replaying a journal gives the same events."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import structlog

from streamer.engine.events import Event, StageChange, Tick
from streamer.errors import InputError, format_value
from streamer.incidents.rows import Heartbeat
from streamer.model.model import Model
from streamer.mqtt.connection import Message, matches_topic_filter
from streamer.protocol.payloads import InputEvent, decode_payload, to_event
from streamer.protocol.topics import OUTBOUND, Topics
from streamer.readers.mapping.stated_units import apply_stated_units
from streamer.readers.mapping.topic_mapper import TopicMapper
from streamer.storage.journal import JournalRecord

INCIDENT_TICK = Message("", b"", False)
"""A journal message that advances the incident monitor's clock, and expires no track. No MQTT topic is empty."""
_INBOUND_KINDS = ("sensor", "frame", "stage")

log = structlog.get_logger()


class Rejection(NamedTuple):
    topic: str
    reason: str


@dataclass(slots=True)
class Batch:
    events: list[Event] = field(default_factory=list)
    topics: list[str] = field(default_factory=list)
    """The topic of each event."""
    rejected: list[Rejection] = field(default_factory=list)
    stale_count: int = 0
    """The number of retained readings that were dropped because they have no recent timestamp."""
    empty_count: int = 0
    """The number of valid feed messages without a measurement, such as a receiver's status."""
    heartbeats: list[Heartbeat] = field(default_factory=list)


class Decoder:
    def __init__(self, model: Model, topics: Topics, feeds: Sequence[str] = ()) -> None:
        """Each item of `feeds` is NAME=TOPIC: a shipped feed, and the topic filter on which it arrives."""
        self._topics, self._fields = topics, model.fields
        self._mappings = TopicMapper(model, feeds)
        self._max_retained_age_seconds = model.spec.expire
        self.filters = _remove_redundant_filters([*topics.inbound_filters, *self._mappings.filters])
        for option, topic_filter in zip(feeds, self._mappings.feed_filters, strict=True):
            if topics.parse_topic(topic_filter)[0] in (*OUTBOUND, *_INBOUND_KINDS):
                raise InputError(
                    f"--feed {format_value(option)}: this topic carries streamer's own messages;"
                    f" have the receiver publish outside {format_value(topics.prefix + '/')}"
                )

    def create_snapshot(self) -> dict[str, Any]:
        """Return the state that later messages depend on: Remote ID's MAC addresses and drone clocks."""
        return self._mappings.normalizer.create_snapshot()

    def restore_snapshot(self, snapshot: dict[str, Any] | None) -> None:
        """Restore the result of `create_snapshot`. None, for a checkpoint without one, changes nothing."""
        if snapshot is not None:
            self._mappings.normalizer.restore_snapshot(snapshot)

    def decode(self, records: list[JournalRecord]) -> Batch:
        """Return the events and rejections of `records`. A record without messages becomes a Tick."""
        batch, split_topic = Batch(), self._topics.parse_topic
        previous_empty_count = self._mappings.empty_count
        for record in records:
            received, messages = record.received, record.messages
            if not messages:
                batch.events.append(Tick(received))
                batch.topics.append("")
            record_start_index = len(batch.events)
            for topic, payload, retained in messages:
                kind, name = split_topic(topic)
                if not topic:
                    batch.heartbeats.append((len(batch.events), received, None))
                # An empty payload clears a retained topic.
                if not payload or kind in OUTBOUND:
                    continue
                try:
                    if kind in _INBOUND_KINDS:
                        events = [to_event(kind, name, body := decode_payload(payload), received)]
                        if kind != "stage" and type(body.get("units")) is dict:
                            apply_stated_units(body["values"], body["units"], self._fields)
                    else:
                        events = self._map_message(topic, payload, retained, received, batch)
                except InputError as error:
                    batch.rejected.append(Rejection(topic, str(error)))
                    continue
                except Exception as error:
                    batch.rejected.append(Rejection(topic, log_internal_error(error)))
                    continue
                for event in events:
                    if retained and not isinstance(event, StageChange) and not self._is_recent(event):
                        batch.stale_count += 1
                    elif retained and event.track is None:
                        # Retained messages arrive in any order, and a track's stage must override the global stage.
                        batch.events.insert(record_start_index, event)
                        batch.topics.insert(record_start_index, topic)
                    else:
                        batch.events.append(event)
                        batch.topics.append(topic)
        batch.empty_count = self._mappings.empty_count - previous_empty_count
        return batch

    def _map_message(
        self, topic: str, payload: bytes, retained: bool, received: float, batch: Batch
    ) -> list[InputEvent]:
        # amqtt sends retained messages to clients that did not ask for them.
        if not any(matches_topic_filter(topic_filter, topic) for topic_filter in self._mappings.filters):
            return []
        return self._mappings.map_message(
            topic,
            payload,
            received,
            lambda reason: batch.rejected.append(Rejection(topic, reason)),
            retained=retained,
            on_heartbeat=lambda sensor: batch.heartbeats.append((len(batch.events), received, sensor)),
        )

    def _is_recent(self, event: InputEvent) -> bool:
        times = event.t if isinstance(event.t, list) else [event.t]
        return any(isinstance(t, int | float) and event.received - t <= self._max_retained_age_seconds for t in times)


def _remove_redundant_filters(filters: list[str]) -> list[str]:
    """Drop each filter that another covers: a broker may deliver a message once per matching filter."""

    def covers_filter(outer_filter: str, inner_filter: str) -> bool:
        return outer_filter != inner_filter and all(
            matches_topic_filter(outer_filter, inner_filter.replace("#", wildcards)) for wildcards in ("+", "+/+")
        )

    return [
        topic_filter
        for topic_filter in dict.fromkeys(filters)
        if not any(covers_filter(other_filter, topic_filter) for other_filter in filters)
    ]


def log_internal_error(error: Exception) -> str:
    """Log an unexpected exception that a message caused, and return the reason for rejecting that message."""
    log.error("a message caused an internal fault", exc_info=error)
    return f"internal fault ({type(error).__name__}); the service's log has the traceback"
