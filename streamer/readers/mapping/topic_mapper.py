"""Converts messages on user-defined topics to events, according to a model's `sources`."""

import re
from collections.abc import Callable, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from streamer.errors import InputError
from streamer.model.schema.sources import SourceSpec
from streamer.protocol.frame_splitting import frame_to_events
from streamer.protocol.payloads import MAX_FRAME_ROWS, InputEvent, decode_payload
from streamer.readers.input_file import ErrorCallback, raise_input_error
from streamer.readers.mapping.feed_options import name_unnamed_sensors, parse_feed_option
from streamer.readers.mapping.flight_rules import SIGNAL_PREFIX, is_flight_output
from streamer.readers.mapping.record_batch import Records
from streamer.readers.mapping.source import InputSchema, Source
from streamer.readers.midnight_rollover import resolve_time_of_day
from streamer.readers.remote_id.framing import MAX_MESSAGES_PER_PAYLOAD, split_payload
from streamer.readers.remote_id.messages import FEED_NAME as REMOTE_ID
from streamer.readers.remote_id.messages import create_records, expand_items
from streamer.readers.remote_id.normalizer import MAX_NAME_LENGTH, Normalizer
from streamer.readers.remote_id.receivers import find_heartbeat_sensor
from streamer.readers.tabular.table import RowErrors

if TYPE_CHECKING:
    from streamer.model.model import Model


def compile_sources(schema: InputSchema) -> list[Source]:
    """Compile a model's sources. Raise one InputError that lists all that do not match its inputs, stages or units."""
    sources, errors = [], []
    for number, spec in enumerate(schema.sources, 1):
        try:
            sources.append(Source(spec, schema))
        except InputError as error:
            errors.append(f"source {number}: {error}")
    if errors:
        raise InputError("\n".join(errors))
    return sources


class TopicMapper:
    """Maps messages to events by topic.

    Only `normalizer` has state between messages: with it restored, a journal replay gives the same events.
    """

    def __init__(self, model: "Model", feeds: Sequence[str] = ()) -> None:
        schema = InputSchema.from_model(model)
        compile_sources(schema)
        self._sources = [_compile_topic_source(spec, schema) for spec in schema.sources if spec.topic]
        self._feeds = [_compile_topic_source(parse_feed_option(option, schema), schema) for option in feeds]
        self.feed_filters = [_get_filter(source) for _, source in self._feeds]
        """The topic filter of each item of `feeds`."""
        self.filters = list(dict.fromkeys(_get_filter(source) for _, source in self._sources + self._feeds))
        self.normalizer = Normalizer()
        self.empty_count = 0
        """The number of valid messages of shipped feeds that have had no measurement for the model."""

    def map_message(
        self,
        topic: str,
        payload: Any,
        received: float,
        report: ErrorCallback = raise_input_error,
        *,
        retained: bool = False,
        on_heartbeat: Callable[[str], None] = lambda sensor: None,
    ) -> list[InputEvent]:
        """Return the events of `payload`, which is bytes or decoded.

        An error in one of several readings is passed to `report`. If the message is one that a receiver sends
        periodically, `on_heartbeat` gets the receiver's name, or else the topic.
        """
        events: list[InputEvent] = []
        has_known_field = False
        matching = self._find_sources(topic)
        for source, levels in matching:
            is_remote_id = source.spec.feed == REMOTE_ID
            if is_remote_id:
                records, heartbeat_sensors = self._read_remote_id(source, payload, levels, received, report, retained)
            else:
                document = decode_payload(payload) if isinstance(payload, bytes) else payload
                records = _extract_records(source, document, levels)
                is_periodic = source.spec.feed == "readsb" and source.find_items(document) is not None
                heartbeat_sensors = {""} if is_periodic else set()
            for sensor in () if retained else sorted(heartbeat_sensors):
                on_heartbeat((sensor or levels.get("sensor") or topic)[:MAX_NAME_LENGTH])
            row_errors: RowErrors = {}
            frame, rows = source.read_frame(records, row_errors)
            if row_errors and not rows and not events and not is_remote_id:
                raise InputError(next(iter(row_errors.values())))
            for message in row_errors.values():
                report(message)
            frame.received = received
            if any(source is feed_source for _, feed_source in self._feeds):
                name_unnamed_sensors(frame, source.spec.feed or "")
            # A retained message may be of any day.
            if not retained and isinstance(frame.t, list) and source.lacks_dates(records):
                frame.t = [None if t is None else resolve_time_of_day(received, t) for t in frame.t]
            events += frame_to_events(frame, single=is_remote_id or (records.size == 1 and not source.spec.each))
            if is_remote_id:
                self.empty_count += records.size - len(rows) - len(row_errors)
            elif not rows and not _has_known_field(source, records):
                continue
            elif source.spec.feed and not rows:
                self.empty_count += 1
            has_known_field = True
        if matching and not has_known_field:
            # The payload is not quoted: on a receiver's topic it may contain an operator's position.
            feed = matching[0][0].spec.feed
            owner = f"the feed {feed}" if feed else "the model's source for this topic"
            raise InputError(f"the message has none of the fields that {owner} names")
        return events

    def _find_sources(self, topic: str) -> list[tuple[Source, dict[str, str]]]:
        """Return the sources for `topic`, each with its named topic levels. Overlapping feed options apply once."""
        matching = [(source, match) for pattern, source in self._sources if (match := pattern.fullmatch(topic))]
        for pattern, source in self._feeds:
            if (match := pattern.fullmatch(topic)) and all(source.spec.feed != s.spec.feed for s, _ in matching):
                matching.append((source, match))
        return [(source, match.groupdict()) for source, match in matching]

    def _read_remote_id(
        self,
        source: Source,
        payload: Any,
        levels: dict[str, str],
        received: float,
        report: ErrorCallback,
        retained: bool,
    ) -> tuple[Records, set[str]]:
        """Return the records of `payload`, and the names of the receivers whose heartbeats it contains."""
        documents = split_payload(payload, report) if isinstance(payload, bytes) else [payload]
        messages = list(islice(expand_items(source, enumerate(documents, 1)), MAX_MESSAGES_PER_PAYLOAD + 1))
        if len(messages) > MAX_MESSAGES_PER_PAYLOAD:
            raise InputError(
                f"the payload is over the limit of {MAX_MESSAGES_PER_PAYLOAD:,} messages; send it in parts"
            )
        heartbeat_sensors = {name for _, message in messages if (name := find_heartbeat_sensor(message)) is not None}
        records = create_records(
            source,
            self.normalizer,
            messages,
            lambda number: f"message {number}" if len(documents) > 1 else "",
            report,
            received=received,
            retained=retained,
            topic_levels=levels,
        )
        return records, heartbeat_sensors


def _compile_topic_source(spec: SourceSpec, schema: InputSchema) -> tuple[re.Pattern[str], Source]:
    return _compile_topic_pattern(spec.topic or ""), _compile_stateless_source(spec, schema)


def _get_filter(source: Source) -> str:
    return re.sub(r"\{\w+\}", "+", source.spec.topic or "")


def _has_known_field(source: Source, records: Records) -> bool:
    spec = source.spec
    if spec.when or not records.size:
        return True
    paths = source.paths if spec.feed else (path for rules in spec.values.values() for path in rules[0].paths)
    return any(records.get_cells(path) for path in paths)


def _compile_stateless_source(spec: SourceSpec, schema: InputSchema) -> Source:
    """Compile `spec` without its `derive` and `flight.*` values, which need state between messages."""
    values = dict(spec.values)
    for name, rules in Source(spec, schema).spec.values.items():
        derivations = {rule.derive for rule in rules} - {None}
        if name.startswith(SIGNAL_PREFIX) or not (derivations or is_flight_output(rules)):
            continue
        # Without earlier messages, `once-nonzero` never takes 0 as a measurement.
        without_zero = [rule.model_copy(update={"derive": None, "missing": [*rule.missing, "0"]}) for rule in rules]
        values[name] = without_zero if derivations == {"once-nonzero"} else []
    return Source(spec.model_copy(update={"values": values}), schema, is_stateless=True)


def _compile_topic_pattern(topic: str) -> re.Pattern[str]:
    seen_levels = set()
    levels = []
    for level in topic.removesuffix("#").removesuffix("/").split("/") if topic.endswith("#") else topic.split("/"):
        is_name = level.startswith("{") and level[1:-1].isidentifier() and level not in seen_levels
        levels.append(
            f"(?P<{level[1:-1]}>[^/]*)" if is_name else "[^/]*" if level[:1] in ("+", "{") else re.escape(level)
        )
        seen_levels.add(level)
    return re.compile(".*" if topic == "#" else "/".join(levels) + ("(?:/.*)?" if topic.endswith("#") else ""), re.S)


def _extract_records(source: Source, payload: Any, levels: dict[str, str]) -> Records:
    items = source.find_items(payload)
    if items is None and isinstance(payload, list) and all(isinstance(item, dict | list) for item in payload):
        items = payload
    if items is None:
        return Records([payload | levels if isinstance(payload, dict) else payload], outer=levels)
    if len(items) > MAX_FRAME_ROWS:
        raise InputError(f"the message has {len(items):,} readings, over the limit of {MAX_FRAME_ROWS:,}; send parts")
    return Records(items, lambda row: f"item {row + 1}", payload | levels if isinstance(payload, dict) else levels)
