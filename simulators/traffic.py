"""Generates a scenario as a stream of scans and stage switches, in order of delivery."""

import heapq
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from simulators.airspace import DEFAULT_VOLUMES, Airspace
from simulators.chance import Array
from simulators.flight import Flight
from simulators.manoeuvres import INTENTS, MANOEUVRES
from simulators.pilot import CONTROLS
from simulators.scenarios import DEFAULT_SCENARIO, SCENARIOS, Scenario
from simulators.sensors import Sensor, create_sensors
from simulators.systems import STAGES, Systems

STEP_SECONDS = 0.25
DELAY_PROBABILITY = 0.02
DUPLICATE_PROBABILITY = 0.01
DELAYS_SECONDS = (0.6, 1.4, 2.9)
OUTAGES_PER_SECOND = 1 / 300
OUTAGE_SECONDS_RANGE = (3, 8)


@dataclass(frozen=True)
class Scan:
    """The columns that one sensor measured at `t` and delivers at `delivery_time`."""

    delivery_time: float
    t: float
    sensor: str
    track: Array
    values: dict[str, Array]
    intent: Array
    control: Array
    manoeuvre: Array
    """`intent`, `control` and `manoeuvre` are the ground truth."""

    def records(self) -> Iterator[dict[str, Any]]:
        """Yield one reading per track, with its ground truth."""
        rows = zip(*(column.tolist() for column in self.values.values()), strict=True)
        labels = (column.tolist() for column in (self.track, self.intent, self.control, self.manoeuvre))
        for track, intent, control, manoeuvre, row in zip(*labels, rows, strict=True):
            truth = {"intent": intent, "control": control, "manoeuvre": manoeuvre}
            values = dict(zip(self.values, row, strict=True))
            yield {"track": track, "t": self.t, "sensor": self.sensor, "values": values, "truth": truth}


@dataclass(frozen=True)
class StageSwitch:
    delivery_time: float
    t: float
    track: str
    stage: str

    def records(self) -> Iterator[dict[str, Any]]:
        yield {"track": self.track, "t": self.t, "stage": self.stage}


Delivery = Scan | StageSwitch


def simulate(
    scenario: Scenario = SCENARIOS[DEFAULT_SCENARIO],
    *,
    tracks: int,
    seconds: float,
    seed: int = 0,
    airspace: Airspace | None = None,
) -> Iterator[Delivery]:
    """Yield traffic from t = 0 to `seconds`, which may be infinite. The same arguments give the same traffic.

    Without `airspace`, the site is a circular zone of 100 m at the origin, and positions are in metres.
    """
    delivery_heap: list[tuple[float, int, Delivery]] = []
    sequence_numbers = itertools.count()
    for delivery in _generate_deliveries(scenario, airspace or Airspace(DEFAULT_VOLUMES), tracks, seconds, seed):
        while delivery_heap and delivery_heap[0][0] <= delivery.t:
            yield heapq.heappop(delivery_heap)[2]
        heapq.heappush(delivery_heap, (delivery.delivery_time, next(sequence_numbers), delivery))
    for _, _, delivery in sorted(delivery_heap):
        yield delivery


def records(
    scenario: Scenario = SCENARIOS[DEFAULT_SCENARIO],
    *,
    tracks: int,
    seconds: float,
    seed: int = 0,
    airspace: Airspace | None = None,
) -> Iterator[dict[str, Any]]:
    """Yield the traffic of `simulate` as the lines of a recording."""
    for delivery in simulate(scenario, tracks=tracks, seconds=seconds, seed=seed, airspace=airspace):
        yield from delivery.records()


def _generate_deliveries(
    scenario: Scenario, airspace: Airspace, track_count: int, seconds: float, seed: int
) -> Iterator[Delivery]:
    # Separate random streams, so that a change of the sensors' settings leaves the flights as they were.
    flight_rng, systems_rng, sensor_rng, network_rng = np.random.default_rng(seed).spawn(4)
    names = np.array([f"uav-{number + 1}" for number in range(track_count)], "U16")
    track_numbers = itertools.count(track_count + 1)
    flight = Flight(scenario, airspace, track_count, flight_rng)
    systems = Systems(scenario, flight.intent, systems_rng)
    sensors = create_sensors(sensor_rng, scenario.noise, track_count, geodetic=airspace.origin is not None)
    links = [_Link(sensor, track_count, scenario.losses, network_rng) for sensor in sensors]
    switched, t = np.arange(track_count), 0.0
    while t < seconds:
        for row in switched[flight.active[switched]]:
            yield StageSwitch(t, t, str(names[row]), STAGES[systems.stage[row]])
        for link in links:
            sensor = link.sensor
            if t % sensor.period == sensor.phase:
                values = sensor.instrument.measure(flight, systems)
                codes = (INTENTS, flight.intent), (CONTROLS, flight.piloted.astype(int)), (MANOEUVRES, flight.manoeuvre)
                for delivery_time, rows in link.transmit(t, flight.active):
                    delivered_values = {name: column[rows] for name, column in values.items()}
                    truth = (np.array(labels)[column[rows]] for labels, column in codes)
                    yield Scan(delivery_time, t, sensor.name, names[rows], delivered_values, *truth)
        t += STEP_SECONDS
        new_rows = flight.advance(t, STEP_SECONDS)
        names[new_rows] = [f"uav-{next(track_numbers)}" for _ in new_rows]
        switched = np.union1d(systems.advance(t, STEP_SECONDS, flight.intent), new_rows)


class _Link:
    """A lossy channel from a sensor to the receiver, with single drops, outages, delays and duplicates."""

    def __init__(self, sensor: Sensor, track_count: int, losses: float, rng: np.random.Generator) -> None:
        self.sensor, self._losses, self._rng = sensor, losses, rng
        self._outage_end_time = np.zeros(track_count)

    def transmit(self, t: float, active: Array) -> Iterator[tuple[float, Array]]:
        """Yield (delivery time, row indices) for each delivered part of the scan at `t`."""
        rng, sensor, count = self._rng, self.sensor, len(self._outage_end_time)
        probabilities = (
            np.array([OUTAGES_PER_SECOND * sensor.period, sensor.dropout, DELAY_PROBABILITY, DUPLICATE_PROBABILITY])
            * self._losses
        )
        outage, dropped, late, duplicated = rng.random((4, count)) < probabilities[:, None]
        self._outage_end_time[outage] = t + rng.uniform(*OUTAGE_SECONDS_RANGE, outage.sum())
        received = active & (t >= self._outage_end_time) & ~dropped
        delayed = received & (late | duplicated)
        delay_index = rng.integers(len(DELAYS_SECONDS), size=count)
        batches = [(0.0, received & ~late)] + [
            (delay, delayed & (delay_index == i)) for i, delay in enumerate(DELAYS_SECONDS)
        ]
        for delay, mask in batches:
            if mask.any():
                yield t + sensor.latency + delay, np.flatnonzero(mask)
