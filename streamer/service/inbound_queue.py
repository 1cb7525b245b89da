"""The queue of journal records that have not been processed yet. The records stay on disk until they are popped."""

import asyncio
import time
from collections.abc import Callable, Iterator

import structlog

from streamer.mqtt.connection import Message
from streamer.protocol.payloads import MAX_PAYLOAD_BYTES
from streamer.storage.journal import Journal, JournalRecord

DEFAULT_MAX_BYTES = 10**9
BATCH_MESSAGES = 1000
BATCH_BYTES, RECORD_BYTES = 2**17, 2**16
"""The payload sizes at which a batch and a record end. A frame's row can take one byte, so they bound a step's rows."""

log = structlog.get_logger()


class InboundQueue:
    """A queue that never drops messages. At `max_bytes` of unprocessed records it applies backpressure by `on_full`.

    A message on `broadcast_topic` produces a belief for every track, so it ends its record and its batch.
    """

    def __init__(
        self, journal: Journal, max_bytes: int = DEFAULT_MAX_BYTES, broadcast_topic: str | None = None
    ) -> None:
        self.journal = journal
        self._max_bytes, self._broadcast_topic = max_bytes, broadcast_topic
        self.depth = 0
        self.committed_sequence = 0
        """The delivery watermark, set by the consumer. Later journal records store it."""
        self.on_full: Callable[[bool], None] = lambda full: None
        self._next_record: JournalRecord | None = None
        self._has_records = asyncio.Event()

    def __bool__(self) -> bool:
        return self._peek_record() is not None

    @property
    def load(self) -> float:
        """The size of the unprocessed records as a fraction of `max_bytes`."""
        return self.journal.unread_bytes / self._max_bytes if self.depth else 0

    @property
    def is_overloaded(self) -> bool:
        return self.load > 0.8

    def recover(self, after_sequence: int) -> None:
        """Queue the journal's records after `after_sequence`, and restore `committed_sequence`."""
        self.depth = sum(len(record.messages) for record in self.journal.recover(after_sequence))
        self.committed_sequence = self.journal.committed_sequence

    def write_watermark(self) -> None:
        """Store `committed_sequence` in the journal, unless a record already has it."""
        self.journal.write_watermark(self.committed_sequence)

    def put(self, messages: list[Message]) -> None:
        """Append `messages` to the journal and the queue. An empty list is a tick."""
        # Step 1 of the commit protocol in `BatchProcessor`: the caller acknowledges the messages after this returns.
        for record_messages in self._split_records(messages):
            self.journal.append(time.time(), record_messages, self.committed_sequence)
            self.depth += len(record_messages)
            self._has_records.set()
        if self.load >= 1:
            self.on_full(True)

    def _split_records(self, messages: list[Message]) -> Iterator[list[Message]]:
        record_messages, size_bytes, is_complete = list[Message](), 0, False
        for message in messages:
            if is_complete:
                yield record_messages
                record_messages, size_bytes = [], 0
            topic, payload, retained = message
            if len(payload) > MAX_PAYLOAD_BYTES:
                # One byte over the limit is enough for the decoder to reject a payload.
                record_messages.append(Message(topic, payload[: MAX_PAYLOAD_BYTES + 1], retained))
            else:
                record_messages.append(message)
            size_bytes += len(payload)
            # The decoder orders the retained messages of one record, so they are not split by size.
            is_complete = topic == self._broadcast_topic or (size_bytes >= RECORD_BYTES and not retained)
        yield record_messages

    def _peek_record(self) -> JournalRecord | None:
        if self._next_record is None:
            self._next_record = self.journal.read_next_record()
        return self._next_record

    async def sync_periodically(self) -> None:
        """Flush the journal to disk once a second."""
        while True:
            await asyncio.sleep(1)
            try:
                await asyncio.to_thread(self.journal.sync)
            except OSError as error:
                log.error("cannot sync the journal to disk", reason=str(error))

    async def wait_for_records(self) -> None:
        while not self:
            self._has_records.clear()
            await self._has_records.wait()

    def pop_batch(self, max_sequence: float = float("inf")) -> list[JournalRecord]:
        """Remove and return the next batch of records, numbered at most `max_sequence`, without waiting."""
        batch: list[JournalRecord] = []
        message_count = size_bytes = 0
        while (
            max(message_count, len(batch)) < BATCH_MESSAGES
            and size_bytes < BATCH_BYTES
            and (record := self._peek_record())
            and record.number <= max_sequence
        ):
            self._next_record = None
            batch.append(record)
            message_count += len(record.messages)
            size_bytes += sum([len(payload) for _, payload, _ in record.messages])
            if record.messages and record.messages[-1].topic == self._broadcast_topic:
                break
        # The subtraction alone would leave the messages of a damaged record in `depth`.
        self.depth = self.depth - message_count if self else 0
        if self.load < 1:
            self.on_full(False)
        return batch
