"""Records live MQTT traffic to a file."""

import time
from collections.abc import Sequence
from functools import partial
from typing import IO

import structlog

from streamer.model.model import Model
from streamer.mqtt.broker_settings import Broker
from streamer.mqtt.connection import Message
from streamer.mqtt.reconnect import consume_messages
from streamer.protocol.payloads import to_record
from streamer.protocol.topics import Topics
from streamer.readers.recordings import RecordingEncoder
from streamer.service.decoder import Decoder, Rejection
from streamer.storage.journal import JournalRecord

log = structlog.get_logger()


class Recorder:
    """Saves the events that a service with this model would accept. Custom topics are saved after mapping."""

    def __init__(self, model: Model, topics: Topics, feeds: Sequence[str] = ()) -> None:
        self._decoder = Decoder(model, topics, feeds)
        self.lines = RecordingEncoder()
        self.rejected_count = 0
        self.empty_count = 0
        self.first_error = ""

    async def record_messages(self, broker: Broker, stream: IO[bytes]) -> None:
        """Write received events to `stream` until cancelled."""
        await consume_messages(
            broker,
            self._decoder.filters,
            partial(self._write_messages, stream),
            lambda: log.info("recording", broker=str(broker)),
        )

    def _write_messages(self, stream: IO[bytes], messages: list[Message]) -> None:
        now = time.time()
        batch = self._decoder.decode([JournalRecord(0, now, messages, 0)])
        for topic, event in zip(batch.topics, batch.events, strict=True):
            try:
                stream.write(self.lines.encode_line(to_record(event) | {"received": now}))  # type: ignore[arg-type]
            except TypeError as error:  # MessagePack has types that JSON cannot represent.
                batch.rejected.append(Rejection(topic, str(error)))
        self.empty_count += batch.empty_count
        self.rejected_count += len(batch.rejected)
        if batch.rejected and not self.first_error:
            self.first_error = ": ".join(batch.rejected[0])
        stream.flush()
