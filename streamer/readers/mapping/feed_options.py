"""The `--feed NAME=TOPIC` option: a shipped feed, and the topic filter on which it arrives."""

from pydantic import ValidationError

from streamer.engine.events import Frame
from streamer.errors import InputError, format_unknown_name, format_value
from streamer.model.schema.sources import SourceSpec
from streamer.protocol.topics import has_banned_characters
from streamer.readers.mapping.source import InputSchema, list_feed_names, load_shipped_feed

MQTT_FEEDS = ("remote-id", "readsb", "readsb-trace", "opensky", "ais-catcher")
"""The feeds whose messages are JSON documents. The others are byte streams or log files."""
MAX_FILTER_BYTES = 65_535


def parse_feed_option(option: str, schema: InputSchema) -> SourceSpec:
    """Return the source for `option`, with the changes that the model's own `sources` make to that feed."""
    name, _, topic_filter = option.partition("=")
    try:
        if not topic_filter:
            raise InputError("give NAME=TOPIC, as in 'remote-id=remoteid/#'")
        if name not in list_feed_names():
            raise InputError(format_unknown_name("feed", name, MQTT_FEEDS))
        if name not in MQTT_FEEDS:
            raise InputError(f"{name} is read by `bridge` or `replay`; on MQTT, choose from {', '.join(MQTT_FEEDS)}")
        _validate_filter(topic_filter)
        source = schema.compile_feed(name)
        if not source.spec.values:
            raise InputError(
                f"the feed gives {', '.join(load_shipped_feed(name).values)}, and the model takes none of them;"
                " choose another --model"
            )
    except InputError as error:
        raise InputError(f"--feed {format_value(option)}: {error}") from None
    return source.declared_spec.model_copy(update={"topic": topic_filter})


def name_unnamed_sensors(frame: Frame, feed_name: str) -> None:
    """Make `feed_name` the sensor of the rows that name none, because tracks of one sensor are never associated."""
    sensor = frame.sensor
    frame.sensor = (sensor or feed_name) if isinstance(sensor, str) else [name or feed_name for name in sensor]


def _validate_filter(topic_filter: str) -> None:
    if has_banned_characters(topic_filter.replace("+", "").replace("#", "")):
        raise InputError("the topic filter has a control character or a non-character; remove it")
    if len(topic_filter.encode()) > MAX_FILTER_BYTES:
        raise InputError(f"the topic filter is over MQTT's limit of {MAX_FILTER_BYTES:,} bytes")
    if topic_filter.startswith("$share/"):
        raise InputError("a shared subscription would split a track's messages; give the filter without $share/GROUP/")
    try:
        SourceSpec(topic=topic_filter)
    except ValidationError:
        raise InputError("`+`, `{name}` and a last `#` must each be a whole level, as in remoteid/+/#") from None
