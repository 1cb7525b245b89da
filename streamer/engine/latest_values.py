"""The latest value of each input from each sensor, and the observations that these give at each row of a batch.

A sensor's new value replaces its previous one: combining them would make certainty grow with the sampling rate.
"""

import numpy as np

from streamer.engine.slot_pool import SlotPool
from streamer.maths.array_types import Floats, Ints
from streamer.maths.jit import compiled, inlined
from streamer.model.model import Model
from streamer.model.observations import Observations

NewReadings = tuple[Ints, Floats, Floats, Floats]
"""(channel, t, values, ages) of a batch. The first two have shape (row_count,), the others (row_count, field_count)."""


class LatestValues:
    """A last-value hold with linear ageing: freshness = clip((stale - age) / (stale - fresh), 0, 1).

    A value's effective reliability is its freshness times its sensor's reliability. With `hold`, that of an input's
    newest value is its sensor's reliability at any age.
    """

    def __init__(self, model: Model, **sensor_states: Floats) -> None:
        """`sensor_states` names further arrays with a row for each channel, and gives their initial rows."""
        field_count = len(model.fields)
        self.channels = SlotPool(
            value=np.full(field_count, np.nan), time=np.full(field_count, -np.inf), reliability=1.0, **sensor_states
        )
        ageing_rules = []
        for name, node in model.network.inputs.items():
            ageing = model.spec.get_ageing(name)
            slope = 1 / max(ageing.stale - ageing.fresh, 1e-9)
            ageing_rules.append((ageing.stale, slope, node.fusion == "newest", ageing.hold))
        self._ageing_rules = np.array(ageing_rules, float).reshape(-1, 4)

    def update(self, channels: Ints, now: Floats, readings: NewReadings) -> tuple[Observations, Floats]:
        """Store each row's readings. Return its track's observations after that row, and the time they go stale.

        Args:
            channels: Shape (row_count, MAX_SENSORS). The channels of each row's track, padded with 0.
            now: Shape (row_count,). The track's clock at each row, in seconds.
        """
        arrays = self.channels.arrays
        stored = arrays["value"], arrays["time"], arrays["reliability"]
        latest, effective_reliability = np.empty((2, channels.shape[1], len(self._ageing_rules), len(now)))
        fresh, valid_until = np.empty(latest.shape[1:]), np.empty(len(now))
        sensor_count = _update_values(
            stored, self._ageing_rules, channels, now, readings, (latest, effective_reliability, fresh, valid_until)
        )
        return Observations(latest[:sensor_count], effective_reliability[:sensor_count], fresh), valid_until

    def observe(self, channels: Ints, now: Floats) -> tuple[Observations, Floats]:
        """Return the same as `update`, without storing any readings."""
        no_values = np.empty((len(now), 0))
        return self.update(channels, now, (np.zeros(len(now), np.intp), now, no_values, no_values))


@compiled
def _update_values(
    stored: tuple[Floats, ...],
    ageing_rules: Floats,
    channels: Ints,
    now: Floats,
    readings: NewReadings,
    out: tuple[Floats, ...],
) -> int:
    """Fill `out`, with each input's contributing sensors first on the sensor axis. Return the largest sensor count."""
    (
        (values, times, reliability),
        (channel, t, new_values, ages),
        (latest, effective_reliability, fresh, valid_until),
    ) = stored, readings, out
    sensor_count, input_count = 1, len(ageing_rules)
    active_counts, newest_times, max_freshness = (
        np.empty(input_count, np.uintp),
        np.empty(input_count),
        np.empty(input_count),
    )
    held_times, has_held_inputs = np.full(input_count, np.nan), ageing_rules[:, 3].any()
    _clear_sensor(latest, effective_reliability, 0)
    for i in range(len(now)):
        own_channel = np.uintp(channel[i])
        for column in range(new_values.shape[1]):
            time, value = t[i] - ages[i, column], new_values[i, column]
            if value == value and time >= times[own_channel, column]:
                values[own_channel, column], times[own_channel, column] = value, time
        for column in range(input_count):
            active_counts[column], newest_times[column], max_freshness[column] = 0, -np.inf, 0.0
        if has_held_inputs:
            _find_held_times(times, reliability, ageing_rules, channels[i], held_times)
        stale_time, track_t = -np.inf, now[i]
        for sensor_index in range(channels.shape[1]):
            sensor_channel = np.uintp(channels[i, sensor_index])
            if not sensor_channel:
                break
            sensor_reliability = reliability[sensor_channel]
            for column in range(input_count):
                time = times[sensor_channel, column]
                if time == -np.inf:
                    continue
                expiry_time = time + ageing_rules[column, 0]
                stale_time = max(stale_time, expiry_time)
                freshness = min((expiry_time - track_t) * ageing_rules[column, 1], 1.0)
                weight = 1.0 if time == held_times[column] else freshness
                if weight <= 0 or not sensor_reliability:
                    continue
                max_freshness[column] = max(max_freshness[column], freshness)
                position = active_counts[column]
                if not ageing_rules[column, 2]:
                    active_counts[column] += np.uintp(1)
                elif time > newest_times[column]:
                    newest_times[column] = time
                else:
                    continue
                if position == sensor_count:
                    _clear_sensor(latest, effective_reliability, sensor_count)
                    sensor_count += 1
                latest[position, column, i] = values[sensor_channel, column]
                effective_reliability[position, column, i] = weight * sensor_reliability
        for column in range(input_count):
            fresh[column, i] = max_freshness[column]
        valid_until[i] = track_t if stale_time == -np.inf else stale_time
    return sensor_count


@inlined
def _find_held_times(times: Floats, reliability: Floats, ageing_rules: Floats, channels: Ints, out: Floats) -> None:
    """Write the time of each input's newest value in `channels` to `out`, or -inf if the input has no `hold`."""
    for column in range(len(out)):
        out[column] = -np.inf
    for channel in channels:
        if not channel:
            break
        for column in range(len(out)):
            if ageing_rules[column, 3] and reliability[channel]:
                out[column] = max(out[column], times[channel, column])


@inlined
def _clear_sensor(latest: Floats, effective_reliability: Floats, sensor_index: int) -> None:
    for column in range(latest.shape[1]):
        for i in range(latest.shape[2]):
            latest[sensor_index, column, i], effective_reliability[sensor_index, column, i] = np.nan, 0.0
