"""Remembers the digests of recent messages, in two generations of hash tables with linear probing."""

from typing import NamedTuple

import numpy as np

from streamer.engine.event_validation import Hashes
from streamer.maths.array_types import Ints
from streamer.maths.jit import compiled, inlined

MIN_DIGEST_COUNT = 1 << 16
"""Duplicates are detected among at least this many recent messages, plus four for each track."""
_MIN_TABLE_SIZE = 1 << 10


class DigestSet(NamedTuple):
    table: Hashes
    """Its size is a power of two. A digest is stored with its lowest bit set, so 0 marks an empty cell."""
    digests: Hashes
    """In the order of insertion. It has half the table's size, and its first `length[0]` entries are in use."""
    length: Ints


def create_digest_set(digests: Hashes, capacity: int = 0) -> DigestSet:
    size = max(1 << (2 * max(capacity, len(digests))).bit_length(), _MIN_TABLE_SIZE)
    digest_set = DigestSet(np.zeros(size, np.uint64), np.empty(size // 2, np.uint64), np.zeros(1, np.intp))
    _add_digests(np.array(digests, np.uint64), *digest_set, np.zeros(1, np.uint64))
    return digest_set


def list_digests(digest_set: DigestSet) -> Hashes:
    return digest_set.digests[: digest_set.length[0]]


class DuplicateFilter:
    def __init__(self) -> None:
        self.recent, self.older = (create_digest_set(np.empty(0, np.uint64)) for _ in range(2))
        self._digest = np.empty(1, np.uint64)
        self.commit()

    def warm_up(self) -> bool:
        """Load the kernel of `in`."""
        return 0 in self

    def commit(self) -> None:
        self._saved = list_digests(self.recent), self.older

    def roll_back(self) -> None:
        self.recent, self.older = create_digest_set(self._saved[0]), self._saved[1]

    def reserve_space(self, track_count: int) -> int:
        """Make space for at least one more digest. Return the count up to which `recent` may be filled."""
        max_count, count = MIN_DIGEST_COUNT + 4 * track_count, self.recent.length.item()
        if count >= max_count:
            self.older, self.recent = self.recent, create_digest_set(np.empty(0, np.uint64), max_count)
        elif count == len(self.recent.digests):
            self.recent = create_digest_set(list_digests(self.recent), 2 * count)
        return min(max_count, len(self.recent.digests))

    def __contains__(self, digest: int) -> bool:
        return _contains_digest(np.uint64(digest), self.recent.table, self.older.table)

    def add(self, digest: int) -> bool:
        """Remember `digest`, after `reserve_space`. Return False if it is a duplicate."""
        self._digest[0] = digest
        return _add_digests(self._digest, *self.recent, self.older.table)


@inlined
def _find_cell(table: Hashes, digest: np.uint64) -> np.uint64:
    """Return the index of the cell that holds `digest`, or of the empty cell in which it belongs."""
    mask = np.uint64(len(table) - 1)
    index = (digest >> np.uint64(1)) & mask
    while table[index] and table[index] != digest:
        index = (index + np.uint64(1)) & mask
    return index


@inlined
def add_digest(digest: np.uint64, table: Hashes, digests: Hashes, count: Ints, older_table: Hashes) -> bool:
    """Add `digest` to a DigestSet. Return False if it is already there, or in `older_table`."""
    digest |= np.uint64(1)
    index = _find_cell(table, digest)
    if table[index] or older_table[_find_cell(older_table, digest)]:
        return False
    table[index] = digests[count[0]] = digest
    count[0] += 1
    return True


@compiled
def _add_digests(new_digests: Hashes, table: Hashes, digests: Hashes, count: Ints, older_table: Hashes) -> bool:
    """Return True if the last of `new_digests` was new."""
    is_new = False
    for digest in new_digests:
        is_new = add_digest(digest, table, digests, count, older_table)
    return is_new


@compiled
def _contains_digest(digest: np.uint64, table: Hashes, older_table: Hashes) -> bool:
    digest |= np.uint64(1)
    return bool(table[_find_cell(table, digest)] or older_table[_find_cell(older_table, digest)])
