"""The monitor's tracks: their slots in the arrays of the association kernel."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from streamer.engine.event_validation import compute_stable_hash
from streamer.incidents.association import BUCKET_COUNT, MAX_PAIRS, PAIR, RESULT, TRACK, associate_rows, remove_track
from streamer.incidents.rows import READING, IncidentRows
from streamer.maths.array_types import Bools, Ints, Records

_SIMULTANEOUS_SECONDS = 5.0


@lru_cache(maxsize=4096)
def _hash_sensor(sensor: str) -> int:
    """Return a positive int64. Readings without a sensor count as one sensor, as they do in the engine."""
    return compute_stable_hash(sensor) >> 1 | 1


def load_kernels() -> None:
    tracks, indices = np.zeros(1, TRACK), np.zeros(0, np.intp)
    rows = indices, indices, np.zeros((0, 0)), np.zeros(0, READING), np.zeros(0, bool), np.zeros(0, RESULT)
    associate_rows(tracks, np.zeros(0, PAIR), indices, *rows)
    remove_track(tracks, indices, 0)


class TrackTable:
    """`is_listed` tells whether a track's name is on the authorized list. Such a track is watched from the start."""

    def __init__(self, is_listed: Callable[[str], bool], max_tracks: int) -> None:
        self.names = [""]
        """By slot; empty for a free slot."""
        self._is_listed, self.max_tracks = is_listed, max_tracks
        self._slots: dict[str, int] = {}
        self._free_slots: list[int] = []
        self._tracks, self._pairs = np.zeros(1, TRACK), np.zeros(MAX_PAIRS, PAIR)
        self._buckets = np.zeros(BUCKET_COUNT, np.intp)

    def __len__(self) -> int:
        return len(self._slots)

    def associate(self, rows: IncidentRows, part: slice, is_triggered: Bools) -> Records:
        """Apply `part` of the rows, and return a RESULT for each."""
        names = rows.track[part]
        slots = list(map(self._slots.get, names))
        if None in slots:
            slots = [self._slots.get(name) or self._add_track(name) for name in names]
        results = np.zeros(len(names), RESULT)
        associate_rows(
            self._tracks,
            self._pairs,
            self._buckets,
            np.array(slots, np.intp),
            np.fromiter(map(_hash_sensor, rows.sensor[part]), np.intp, len(names)),
            np.ascontiguousarray(rows.locations.values[part]),
            rows.readings[part],
            is_triggered[part],
            results,
        )
        return results

    def get_names(self, slots: list[int]) -> list[str]:
        return [self.names[slot] for slot in slots if slot]

    def list_linked_names(self, links: Ints) -> list[list[str] | None]:
        """Return the sorted names in each row of `links`, or None. Most rows have at most one."""
        names = self.names
        column = [[names[slot]] if slot else None for slot in links[:, 0].tolist()]
        for row in links[:, 1].nonzero()[0].tolist():
            column[row] = sorted(self.get_names(links[row].tolist()))
        return column

    def stop_watching(self, names: list[str]) -> None:
        self._tracks["is_watched"][[self._slots[name] for name in names if not self._is_listed(name)]] = False

    def watch_listed_tracks(self) -> None:
        self._tracks["is_watched"][[slot for name, slot in self._slots.items() if self._is_listed(name)]] = True

    def count_last_tracks(self, sensor: str, last_received: float) -> int:
        """Count the tracks that `sensor` was reporting when its last message arrived."""
        recent = self._tracks[self._tracks["received"] >= last_received - _SIMULTANEOUS_SECONDS]
        return int((recent["sensors"] == _hash_sensor(sensor)).any(axis=1).sum())

    def expire_tracks(self, cutoff: float) -> list[str]:
        """Remove the tracks whose last row arrived at or before `cutoff`, and return their names."""
        is_silent = self._tracks["received"][: len(self.names)] <= cutoff
        return self._remove_tracks([slot for slot in np.flatnonzero(is_silent).tolist() if self.names[slot]])

    def find_capacity_end(self, names: list[str], start: int, stop: int) -> int:
        """Return the index of the first of `names[start:stop]` that would exceed the limit of tracks, or `stop`."""
        free_count, new_names = max(self.max_tracks - len(self._slots), 0), set()
        for index in range(start, stop) if stop - start > free_count else ():
            if names[index] not in self._slots:
                new_names.add(names[index])
                if len(new_names) > free_count:
                    return index
        return stop

    def evict_tracks(self) -> list[str]:
        """Remove a tenth of the tracks, the longest silent of those without a path first, and return their names."""
        slots = np.sort(np.fromiter(self._slots.values(), np.intp))
        has_path = self._tracks["fix_t"][slots] > self._tracks["first_t"][slots]
        order = np.lexsort((self._tracks["received"][slots], has_path))
        return self._remove_tracks(slots[order[: len(slots) // 10 + 1]].tolist())

    def create_snapshot(self) -> dict[str, Any]:
        tracks = self._tracks[: len(self.names)]
        return {
            "names": list(self.names),
            "free_slots": list(self._free_slots),
            "tracks": tracks.view(np.uint8).tobytes(),
            "pairs": self._pairs.take(_list_pair_indices(tracks)).tobytes(),
        }

    def restore_snapshot(self, snapshot: dict[str, Any]) -> None:
        self.names, self._free_slots = list(snapshot["names"]), list(snapshot["free_slots"])
        self._slots = {name: slot for slot, name in enumerate(self.names) if name}
        self._tracks = tracks = np.frombuffer(snapshot["tracks"], TRACK).copy()
        self._pairs = np.zeros(len(tracks) * MAX_PAIRS, PAIR)
        self._pairs[_list_pair_indices(tracks)] = np.frombuffer(snapshot["pairs"], PAIR)
        first_slots = np.flatnonzero(tracks["has_fix"] & (tracks["previous"] == 0))
        self._buckets[:] = 0
        self._buckets[tracks["bucket"][first_slots]] = first_slots
        self.watch_listed_tracks()

    def _remove_tracks(self, slots: list[int]) -> list[str]:
        removed_names = self.get_names(slots)
        for slot in slots:
            remove_track(self._tracks, self._buckets, slot)
            del self._slots[self.names[slot]]
            self.names[slot] = ""
        self._tracks[slots] = np.zeros(1, TRACK)
        self._free_slots += slots
        return removed_names

    def _add_track(self, name: str) -> int:
        if not self._free_slots:
            self._free_slots.append(len(self.names))
            self.names.append("")
        slot = self._slots[name] = self._free_slots.pop()
        self.names[slot] = name
        if slot == len(self._tracks):
            capacity = slot * 3 // 2 + 16
            self._tracks, self._pairs = _enlarge(self._tracks, capacity), _enlarge(self._pairs, capacity * MAX_PAIRS)
        if self._is_listed(name):
            self._tracks["is_watched"][slot] = True
        return slot


def _enlarge(records: Records, capacity: int) -> Records:
    enlarged = np.zeros(capacity, records.dtype)
    enlarged[: len(records)] = records
    return enlarged


def _list_pair_indices(tracks: Records) -> Ints:
    return np.unique(tracks["pair_indices"][tracks["others"] != 0])
