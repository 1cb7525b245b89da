"""Allocates and retires the array rows of a track's state: its slot, its channels and its fallback."""

import math
from dataclasses import replace

from streamer.engine.admitted_rows import AdmittedRows
from streamer.engine.event_validation import compute_stable_hash, validate_name
from streamer.engine.fallbacks import MIN_MESSAGES_BETWEEN_FALLBACKS, StateCopy
from streamer.engine.slot_pool import SlotPool
from streamer.engine.track_clock import Channel, Track, get_horizon, reset_clock
from streamer.engine.track_table import MAX_SENSORS
from streamer.errors import InputError, format_value
from streamer.model.schema.model import ModelSpec


class TrackStorage:
    """Retired rows are released at `commit`, because earlier rows of the batch still use them."""

    def __init__(self, spec: ModelSpec, slots: SlotPool, channels: SlotPool) -> None:
        self.slots, self.channels = slots, channels
        self.retired_slots: list[int] = []
        self.retired_channels: list[int] = []
        self._reliabilities, self._horizon = spec.sensors, get_horizon(spec)

    def commit(self) -> None:
        for pool, retired in ((self.slots, self.retired_slots), (self.channels, self.retired_channels)):
            pool.release_rows(retired)
            pool.commit()
            retired.clear()

    def roll_back(self) -> None:
        for pool, retired in ((self.slots, self.retired_slots), (self.channels, self.retired_channels)):
            pool.roll_back()
            retired.clear()

    def get_reliability(self, sensor: str) -> float:
        return self._reliabilities.get(sensor, self._reliabilities.get("any", 1.0))

    def open_channel(self, track: Track, sensor: str, t: float = -math.inf) -> Channel:
        """Add a channel for `sensor`. At MAX_SENSORS, reuse a stale one of equal reliability, or raise InputError."""
        validate_name("sensor", sensor)
        reliability, salt = self.get_reliability(sensor), compute_salt(track.serial, sensor)
        if len(track.channels) < MAX_SENSORS:
            track.channels[sensor] = channel = Channel(self.channels.allocate_row(), salt, offset=-track.shift)
            self.channels.arrays["reliability"][channel.row] = reliability
            return channel
        for name, channel in track.channels.items():
            if channel.t < max(track.t, t) - self._horizon and self.get_reliability(name) == reliability:
                channel.salt, channel.offset = salt, -track.shift
                track.channels = {sensor if key == name else key: value for key, value in track.channels.items()}
                return channel
        raise InputError(f"sensor {format_value(sensor)}: a track may have {MAX_SENSORS} sensors at a time")

    def restart_track(self, admitted: AdmittedRows, track: Track, sensor: str) -> Channel:
        """Move `track` to new rows after a restart of its clock. Return its one channel, that of `sensor`."""
        offset = track.channels[sensor].offset + track.shift
        admitted.restarted.append((len(admitted), track.slot))
        self.retire_rows(track)
        reset_clock(track, self.slots.allocate_row())
        channel = self.open_channel(track, sensor)
        channel.offset = offset
        return channel

    def create_fallback(self, admitted: AdmittedRows, track: Track, sensor: str) -> None:
        """Have the track's state copied before the next row, a jump by `sensor`, unless that was done recently."""
        if track.channels[sensor].t > -math.inf:
            if track.seq < track.next_fallback_seq:
                return
            track.next_fallback_seq = track.seq + MIN_MESSAGES_BETWEEN_FALLBACKS
        track.fallback = fallback = replace(track, slot=self.slots.allocate_row(), channels={}, comparison=None)
        for name, channel in track.channels.items():
            self.open_channel(fallback, name).t = channel.t
        channel_rows = ([channel.row for channel in owner.channels.values()] for owner in (track, fallback))
        admitted.copies.append(StateCopy(len(admitted), track.slot, fallback.slot, *channel_rows))

    def return_to_fallback(self, admitted: AdmittedRows, track: Track) -> None:
        if not (fallback := track.fallback):
            return
        admitted.restarted.append((len(admitted), track.slot))
        track.fallback, channels = None, track.channels
        self.retire_rows(track)
        track.slot, track.t, track.last_reading_t = fallback.slot, fallback.last_reading_t, fallback.last_reading_t
        track.channels = {sensor: replace(channel) for sensor, channel in fallback.channels.items()}
        for sensor, channel in channels.items():
            (track.channels.get(sensor) or self.open_channel(track, sensor, math.inf)).offset = channel.offset

    def discard_fallback(self, track: Track) -> None:
        if track.fallback:
            self.retire_rows(track.fallback)
            track.fallback = None

    def retire_rows(self, track: Track) -> None:
        self.discard_fallback(track)
        self.retired_slots.append(track.slot)
        self.retired_channels += [channel.row for channel in track.channels.values()]


def compute_salt(serial: int, sensor: str) -> int:
    return compute_stable_hash(f"{serial} {sensor}")
