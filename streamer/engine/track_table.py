"""Stores the tracks' identities and clocks in arrays, so that a kernel can advance them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat

import numpy as np

from streamer.engine.event_validation import hash_sensor_name
from streamer.engine.slot_pool import SlotPool
from streamer.engine.track_clock import Channel, Track
from streamer.maths.array_types import Ints, Records

MAX_SENSORS = 16

TRACK_RECORD = np.dtype(
    [
        *((name, np.intp) for name in ("slot", "serial", "stage")),
        *((name, float) for name in ("received", "t", "last_reading_t", "stage_t", "late_reading_t", "shift")),
        *((name, np.intp) for name in ("seq", "late_stage", "late_reading_count", "stage_lead_count")),
        *((name, np.intp) for name in ("next_fallback_seq", "channel_count", "is_in_sync")),
    ]
)
"""The numeric attributes of a `Track`. `serial` is 0 in a row without a live track."""
CHANNEL_RECORD = np.dtype(
    [("row", np.intp), ("salt", np.uint64), ("t", float), ("offset", float), ("sensor", np.uint64)]
)
"""The attributes of a `Channel`, and the hash of its sensor's name."""
_NO_OBJECT = np.array(None, object)


class TrackTable(Mapping[str, Track]):
    """The live tracks by name, oldest first. A `Track` is a copy: a change takes effect when it is stored."""

    def __init__(self) -> None:
        self.pool = SlotPool(
            record=np.zeros((), TRACK_RECORD),
            channels=np.zeros(MAX_SENSORS, CHANNEL_RECORD),
            **dict.fromkeys(("name", "id", "sensors", "comparison", "fallback"), _NO_OBJECT),
        )
        self.indices: dict[str, int] = {}
        """Each name's row. During a step, it also has names whose rows hold no live track."""
        self.live_count = 0
        self._vacant_names: list[str] = []
        self._saved_count = 0

    @property
    def records(self) -> Records:
        return self.pool.arrays["record"]

    def __len__(self) -> int:
        return self.live_count

    def __iter__(self) -> Iterator[str]:
        return iter(self.indices)

    def __contains__(self, name: object) -> bool:
        return name in self.indices

    def __getitem__(self, name: str) -> Track:
        return self.load_track(self.indices[name])

    def get_indices(self, names: Sequence[str]) -> Ints:
        return np.fromiter(map(self.indices.__getitem__, names), np.intp, len(names))

    def list_live_indices(self) -> Ints:
        """Return the rows of the live tracks, oldest first."""
        serials = self.records["serial"]
        indices = serials.nonzero()[0]
        return indices[serials[indices].argsort(kind="stable")]

    def reserve_rows(self, names: Sequence[str | None]) -> Ints:
        """Return each name's row, or 0 for None, and save those rows for `roll_back`. A new name gets a vacant row."""
        indices = np.fromiter(map(self.indices.get, names, repeat(0)), np.intp, len(names))  # type: ignore[arg-type]
        for position in (indices == 0).nonzero()[0].tolist():
            if (name := names[position]) is not None:
                if name not in self.indices:
                    self.indices[name] = self.pool.allocate_row()
                    self._vacant_names.append(name)
                indices[position] = self.indices[name]
        self.pool.save_rows(indices)
        return indices

    def load_track(self, index: int) -> Track:
        arrays = self.pool.arrays
        *numbers, channel_count, _ = arrays["record"].item(index)
        channels = {
            sensor: Channel(*values[:-1])
            for sensor, values in zip(  # noqa: B905 - equal lengths; strict is slow
                arrays["sensors"][index], arrays["channels"][index, :channel_count].tolist()
            )
        }
        identity = arrays["name"][index], arrays["id"][index]
        return Track(*identity, *numbers, arrays["comparison"][index], arrays["fallback"][index], channels)  # type: ignore[call-arg]

    def store_track(self, index: int, track: Track) -> None:
        arrays, channels = self.pool.arrays, track.channels
        is_in_sync = (
            not (track.late_reading_count or track.stage_lead_count or track.comparison) and track.late_stage < 0
        )
        arrays["record"][index] = (
            *(track.slot, track.serial, track.stage),
            *(track.received, track.t, track.last_reading_t, track.stage_t, track.late_reading_t, track.shift),
            *(track.seq, track.late_stage, track.late_reading_count, track.stage_lead_count),
            *(track.next_fallback_seq, len(channels), is_in_sync),
        )
        channel_records = arrays["channels"][index]
        for position, (sensor, channel) in enumerate(channels.items()):
            channel_records[position] = channel.row, channel.salt, channel.t, channel.offset, hash_sensor_name(sensor)
        arrays["sensors"][index] = tuple(channels)
        arrays["comparison"][index], arrays["fallback"][index] = track.comparison, track.fallback

    def add_track(self, index: int, track: Track) -> None:
        """Make `track` the newest live one, in the vacant row of its name. The caller then stores it."""
        self.indices[track.name] = self.indices.pop(track.name)
        self.pool.arrays["name"][index], self.pool.arrays["id"][index] = track.name, track.id
        self.live_count += 1

    def remove_tracks(self, indices: Ints) -> None:
        self.pool.save_rows(indices)
        self.records["serial"][indices] = 0
        self._vacant_names += self.pool.arrays["name"][indices].tolist()
        self.live_count -= len(indices)

    def commit(self) -> None:
        """Release the rows that hold no live track."""
        if self._vacant_names:
            names = list(dict.fromkeys(self._vacant_names))
            is_live = self.records["serial"][self.get_indices(names)].tolist()
            self.pool.release_rows(
                [self.indices.pop(name) for name, live in zip(names, is_live, strict=True) if not live]
            )
            self._vacant_names = []
        self._saved_count = self.live_count
        self.pool.commit()

    def roll_back(self) -> None:
        self.pool.roll_back()
        indices = self.list_live_indices()
        self.indices = dict(zip(self.pool.arrays["name"][indices].tolist(), indices.tolist(), strict=True))
        self.live_count, self._vacant_names = self._saved_count, []

    def get_channel_rows(self, indices: Ints) -> Ints:
        """Return the channels of each of `indices`, padded with 0, with shape (len(indices), MAX_SENSORS)."""
        rows: Ints = self.pool.arrays["channels"]["row"][indices]
        rows[np.arange(MAX_SENSORS) >= self.records["channel_count"][indices, None]] = 0
        return rows
