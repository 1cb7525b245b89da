"""Gives each Remote ID message its track and time, from the message and those before it."""

import re
from collections.abc import Collection
from typing import Any

from streamer.errors import InputError
from streamer.readers.default_timestamps import NominalClock
from streamer.readers.mapping.record_batch import get_by_path
from streamer.readers.remote_id.receivers import Broadcast, IdKind, Message, parse_message, remove_operator_keys
from streamer.readers.remote_id.timestamps import DroneClock, advance_clock

MAX_ENTRIES = 10_000
"""The number of MAC addresses, and of drone clocks, that are kept. The least recently used is evicted."""
MAX_NAME_LENGTH = 128
ENTRY_TIMEOUT_SECONDS = 300
"""In the service, an entry that no message has used for this long is not used again."""

_TIME_PATHS = ("data.timestamp", "timestamp", "time")
_UNSET_MAC = "00:00:00:00:00:00"
_CTA_2063_SERIAL = re.compile(r"[0-9A-Z]{4}([1-9A-F])([0-9A-Z]+)")


class Normalizer:
    """Reads no clock: its state is a function of the messages and their `received` times.

    Restoring a snapshot and replaying the journal after it therefore gives the same records again.
    """

    def __init__(self, nominal_clock: NominalClock | None = None) -> None:
        self._nominal_clock = nominal_clock or NominalClock()
        self._identifiers: dict[str, tuple[int, str, float | None]] = {}
        """By MAC address: the IdKind, the ID, and the `received` of the last use."""
        self._clocks: dict[str, DroneClock] = {}

    def create_snapshot(self) -> dict[str, Any]:
        """Return the state, in types that MessagePack can encode."""
        return {"identifiers": dict(self._identifiers), "clocks": dict(self._clocks)}

    def restore_snapshot(self, snapshot: dict[str, Any]) -> None:
        self._identifiers = dict(snapshot["identifiers"])
        self._clocks = {track: DroneClock(*clock) for track, clock in snapshot["clocks"].items()}

    def normalize_message(
        self, message: Any, received: float | None, custom_paths: Collection[str] = (), *, retained: bool = False
    ) -> Message:
        """Return the record for the feed's mapping, which is empty for a status message.

        Args:
            received: The arrival time; None in a file.
            custom_paths: The paths that the model adds to the feed. A message with one of them is of a known format.
            retained: Whether the broker had stored the message. It may be of any age, so it changes no state.
        """
        if (broadcast := parse_message(message)) is None:
            if isinstance(message, dict) and any(get_by_path(message, path) is not None for path in custom_paths):
                return remove_operator_keys(message)
            raise InputError(
                "not a Remote ID message of DroneID, DroneScout, DragonSync, Sky-Spy or dronecot;"
                " send the receiver's output unchanged, or narrow the feed's topic"
            )
        if not (record := broadcast.record):
            return record
        names = [name for _, name in broadcast.identifiers] + [broadcast.mac or ""]
        if max(map(len, names)) > MAX_NAME_LENGTH:
            raise InputError(f"the ID or MAC address is over {MAX_NAME_LENGTH} characters; a Remote ID has at most 20")
        track = record["BasicID"] = self._resolve_track(broadcast, received, retained)
        has_time = any(get_by_path(record, path) is not None for path in _TIME_PATHS)
        if track and broadcast.has_timestamp_field and not has_time and not retained:
            clock = self._clocks.get(track)
            clock = None if clock is None or _has_expired(clock.received, received) else clock
            clock = advance_clock(clock, broadcast.timestamp, received, self._nominal_clock)
            _put_entry(self._clocks, track, clock)
            record["fix_time"] = clock.t
        return record

    def _resolve_track(self, broadcast: Broadcast, received: float | None, retained: bool) -> str | None:
        """Return the best ID that the message or its MAC address has given, or else the MAC address."""
        identifier: tuple[int, str] | None = min(broadcast.identifiers, default=None)
        mac = (broadcast.mac or _UNSET_MAC).lower()
        if mac != _UNSET_MAC and not retained:
            entry = self._identifiers.get(mac)
            if entry and not _has_expired(entry[2], received) and _outranks((entry[0], entry[1]), identifier):
                identifier = entry[0], entry[1]
            if identifier:
                _put_entry(self._identifiers, mac, (int(identifier[0]), identifier[1], received))
        return identifier[1] if identifier else broadcast.mac


def _outranks(stored: tuple[int, str], current: tuple[int, str] | None) -> bool:
    """Return whether the MAC address's `stored` identifier is a better name than the message's `current` one."""
    if current is None:
        return True
    if current[0] == IdKind.UNSPECIFIED:
        # Sky-Spy gives no ID type, and alternates between the IDs of a drone that has two.
        return _is_cta_serial(stored[1]) and not _is_cta_serial(current[1])
    return current[0] == IdKind.OTHER and stored[0] != IdKind.OTHER


def _is_cta_serial(name: str) -> bool:
    """ANSI/CTA-2063-A: a manufacturer code of 4 characters, a hexadecimal length, and that many characters."""
    match = _CTA_2063_SERIAL.fullmatch(name)
    return match is not None and int(match[1], 16) == len(match[2])


def _has_expired(last_used: float | None, received: float | None) -> bool:
    return last_used is not None and received is not None and received - last_used > ENTRY_TIMEOUT_SECONDS


def _put_entry(entries: dict[str, Any], key: str, value: Any) -> None:
    entries.pop(key, None)
    entries[key] = value
    if len(entries) > MAX_ENTRIES:
        del entries[next(iter(entries))]
