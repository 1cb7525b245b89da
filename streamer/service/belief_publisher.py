"""Publishes beliefs and track events, and records which beliefs the broker retains."""

from collections.abc import Callable, Sequence
from itertools import groupby

from streamer.engine.engine import Engine
from streamer.engine.events import Event, Frame
from streamer.engine.step_result import Step
from streamer.mqtt.outbox import Outbox
from streamer.protocol.payload_splitting import format_frame_id
from streamer.protocol.payloads import Encoding, create_encoder, create_frame_encoder, get_frame_topic_level
from streamer.protocol.topics import Topics

_REPUBLISH_BATCH_SIZE = 500
_MIN_ARRAY_ROWS = 64
"""Below this, lists are faster to encode than arrays."""


class BeliefPublisher:
    """Queues beliefs and events in the outbox. `get_engine` returns the current engine, which a reload replaces."""

    def __init__(self, outbox: Outbox, topics: Topics, encoding: Encoding, get_engine: Callable[[], Engine]) -> None:
        self.annotate_current_step: Callable[[Step], None] = lambda step: None
        """Called with each step that is republished."""
        self.retained_tracks: set[str] = set()
        """The tracks for which the broker should hold a belief."""
        self._get_engine = get_engine
        self.merged_count = 0
        self._outbox, self._topics, self._encode = outbox, topics, create_encoder(encoding)
        self._encode_frame = create_frame_encoder(encoding)
        self._tracks_to_republish: list[str] = []
        self._tracks_queued_offline: set[str] = set()
        """The tracks whose newest belief waits in the outbox for a connection, and so needs no republishing."""
        outbox.on_empty = self._republish_next_batch

    def publish_step(self, step: Step, events: Sequence[Event], *, merge: bool = False) -> None:
        """Queue the messages of `step`. With `merge`, omit a belief that a later one in the step supersedes."""
        put, build_topic, encode = self._outbox.put, self._topics.build_topic, self._encode
        single_rows, frames = _split_rows(step, events)
        if merge:
            latest_rows = _select_latest_rows(step, single_rows)
            self.merged_count += len(single_rows) - len(latest_rows)
            single_rows = latest_rows
        if single_rows:
            self._put_beliefs(step, None if len(single_rows) == len(step) else single_rows)
        for frame, rows in frames:
            is_long = rows.stop - rows.start >= _MIN_ARRAY_ROWS
            message = step.to_frame(rows, as_arrays=is_long)
            first_belief_id = f"{step.track_id[rows.start]}-{step.seq[rows.start]}"
            message["id"] = format_frame_id(first_belief_id, 0, rows.stop - rows.start)
            put(
                build_topic("belief-frame", get_frame_topic_level(frame)),
                (self._encode_frame if is_long else encode)(message),
            )
        for notice in step.notices:
            put(build_topic("event", notice["track"]), encode(notice))
        self.clear_retained(self._list_expired_tracks(step))
        self._outbox.flush()

    def record_replayed_step(self, step: Step, events: Sequence[Event]) -> None:
        """Update `retained_tracks` for a step whose messages an earlier process has published."""
        self.retained_tracks.update(step.track[row] for row in _split_rows(step, events)[0])
        self.retained_tracks.difference_update(self._list_expired_tracks(step))

    def clear_retained(self, tracks: Sequence[str]) -> None:
        """Delete the retained beliefs of `tracks` from the broker, by publishing empty payloads."""
        for track in tracks:
            if track in self.retained_tracks:
                self.retained_tracks.remove(track)
                self._outbox.put(self._topics.build_topic("belief", track), b"", True)

    def _list_expired_tracks(self, step: Step) -> list[str]:
        live_tracks = self._get_engine().tracks
        return [
            notice["track"]
            for notice in step.notices
            if notice["event"] == "expired" and notice["track"] not in live_tracks
        ]

    def _put_beliefs(self, step: Step, rows: list[int] | None = None) -> None:
        """Queue the belief of each of `rows`, or of every row if `rows` is None."""
        put, build_topic, encode = self._outbox.put, self._topics.build_topic, self._encode
        beliefs = step if rows is None else step.to_messages(rows)
        track_ids = step.track_id if rows is None else [step.track_id[row] for row in rows]
        if not self._outbox.is_connected:
            self._tracks_queued_offline.update(step.track if rows is None else (step.track[row] for row in rows))
        for belief, track_id in zip(beliefs, track_ids, strict=True):
            belief["id"] = f"{track_id}-{belief['seq']}"
            self.retained_tracks.add(track := belief["track"])
            put(build_topic("belief", track), encode(belief), True)

    def schedule_republish(self) -> None:
        """Republish all retained beliefs, in batches while the outbox is empty: the broker may have lost them."""
        self._tracks_to_republish = list(self.retained_tracks - self._tracks_queued_offline)
        self._tracks_queued_offline.clear()

    def _republish_next_batch(self) -> None:
        while self._tracks_to_republish:
            tracks = [
                track for track in self._tracks_to_republish[-_REPUBLISH_BATCH_SIZE:] if track in self.retained_tracks
            ]
            del self._tracks_to_republish[-_REPUBLISH_BATCH_SIZE:]
            if tracks:
                self.annotate_current_step(step := self._get_engine().current(tracks))
                self._put_beliefs(step)
                return


def _split_rows(step: Step, events: Sequence[Event]) -> tuple[list[int], list[tuple[Frame, slice]]]:
    """Return the indices of the rows from single messages, and each frame with the slice of its rows."""
    if Frame not in map(type, events):
        return list(range(len(step))), []
    single_rows: list[int] = []
    frames, start = [], 0
    for origin, rows in groupby(step.event_index.tolist()):
        stop = start + len(list(rows))
        if isinstance(event := events[origin], Frame):
            frames.append((event, slice(start, stop)))
        else:
            single_rows += range(start, stop)
        start = stop
    return single_rows, frames


def _select_latest_rows(step: Step, rows: list[int]) -> list[int]:
    tracks = step.track
    return sorted({tracks[row]: row for row in rows}.values())
