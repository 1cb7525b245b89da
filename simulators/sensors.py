"""Sensors. Each measures every UAV at once; traffic.py then loses, delays and repeats what they send."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from simulators.chance import Array, sample_log_uniform, step_gauss_markov
from simulators.flight import Flight
from simulators.systems import INDICATORS, WARNINGS, Systems

NOISE_SCALE_RANGE = (0.4, 2.0)
"""Each UAV scales the noise of the radars, and of its GNSS receiver, by a factor from this range."""
GNSS_DRIFT_FIXES = 60


class Instrument(Protocol):
    def measure(self, flight: Flight, systems: Systems) -> dict[str, Array]: ...


@dataclass
class Radar:
    """A tracking radar at the centre of the nearest hull. Errors in angle make far positions worse than near ones."""

    rng: np.random.Generator
    noise: Array
    """For each UAV. 1 stands for errors of 5 m in range, 0.3 degrees in angle and 0.5 m/s in each velocity axis."""

    def __post_init__(self) -> None:
        self._bias = self.rng.normal(0, 0.5, (3, 1))

    def measure(self, flight: Flight, systems: Systems) -> dict[str, Array]:
        errors = self.rng.standard_normal((7, len(flight.position)))
        errors[:3] += self._bias
        along, across, up, north, east, doppler, climb = errors * self.noise
        antenna, true_velocity = flight.airspace.centres[flight.hull], flight.velocity
        distance, bearing = abs(flight.position - antenna), np.angle(flight.position - antenna)
        angle = np.radians(0.3)
        position = antenna + abs(distance + 5 * along) * np.exp(1j * (bearing + angle * across))
        velocity = true_velocity + 0.5 * (north + 1j * east)
        height = np.maximum(flight.altitude + distance * angle * up, 0).round(1)
        motion = {
            "speed": abs(velocity).round(2),
            "course": _to_bearing_degrees(velocity),
            "vertical_rate": (flight.climb + 0.8 * climb).round(2),
        }
        if flight.airspace.origin is not None:
            return _format_geodetic(flight, position, height) | motion
        return {
            "range": abs(position).round(1),
            "azimuth": _to_bearing_degrees(position),
            "range_rate": ((true_velocity * np.exp(-1j * bearing)).real + 0.3 * doppler).round(2),
            **motion,
            "altitude": height,
            "x": position.imag.round(1),
            "y": position.real.round(1),
        }


@dataclass
class RemoteId:
    """The UAV's own GNSS fix, at about the resolution of a Remote ID location message."""

    rng: np.random.Generator
    noise: Array
    """For each UAV. 1 stands for a drift of 1.5 m, white noise of 0.3 m, and 0.1 m/s in each velocity component."""

    def __post_init__(self) -> None:
        self._drift = self.rng.standard_normal((3, len(self.noise)))

    def measure(self, flight: Flight, systems: Systems) -> dict[str, Array]:
        self._drift = step_gauss_markov(self.rng, self._drift, 1, GNSS_DRIFT_FIXES)
        errors = self.rng.standard_normal((6, len(self.noise)))
        north, east, up = (1.5 * self._drift + 0.3 * errors[:3]) * self.noise
        north_rate, east_rate, climb = 0.1 * errors[3:] * self.noise
        velocity = flight.velocity + north_rate + 1j * east_rate
        return _format_geodetic(flight, flight.position + north + 1j * east, _quantize(flight.altitude + up, 0.5)) | {
            "speed": _quantize(abs(velocity), 0.25),
            "course": _to_bearing_degrees(velocity).round() % 360,
            "vertical_rate": _quantize(flight.climb + climb, 0.5),
        }


@dataclass
class RadioScanner:
    """Classifies each UAV's emissions as normal, suspect or threatening, with occasional random results."""

    rng: np.random.Generator
    noise: float

    def measure(self, flight: Flight, systems: Systems) -> dict[str, Array]:
        count = len(systems.emission)
        guessed = self.rng.random(count) < 0.1 * self.noise
        emission_classes = np.where(guessed, self.rng.integers(len(WARNINGS), size=count), systems.emission)
        return {"warning": np.array(WARNINGS)[emission_classes]}


@dataclass
class Telemetry:
    """The UAV's own report of its indicators."""

    rng: np.random.Generator
    noise: float

    def measure(self, flight: Flight, systems: Systems) -> dict[str, Array]:
        error = self.rng.normal(0, 0.03 * self.noise, (len(systems.stage), len(INDICATORS)))
        return dict(zip(INDICATORS, systems.compute_indicators(error).T.round(2), strict=True))


@dataclass(frozen=True)
class Sensor:
    name: str
    instrument: Instrument
    period: float
    phase: float
    latency: float
    """Seconds from measurement to delivery, for a reading that is not delayed."""
    dropout: float
    """The probability that a single reading is lost."""


def create_sensors(rng: np.random.Generator, noise: float, track_count: int, geodetic: bool) -> list[Sensor]:
    radar_noise, gnss_noise = (noise * sample_log_uniform(rng, NOISE_SCALE_RANGE, track_count) for _ in range(2))
    sensors = [
        Sensor("radar-1", Radar(rng, radar_noise), period=1, phase=0, latency=0.05, dropout=0.03),
        Sensor("radar-2", Radar(rng, 1.6 * radar_noise), period=2, phase=0.5, latency=0.3, dropout=0.08),
        Sensor("rf", RadioScanner(rng, noise), period=2, phase=0.25, latency=0.1, dropout=0.1),
        Sensor("telemetry", Telemetry(rng, noise), period=2, phase=0.75, latency=0.15, dropout=0.02),
    ]
    if geodetic:
        sensors.append(Sensor("remote-id", RemoteId(rng, gnss_noise), period=1, phase=0.25, latency=0.2, dropout=0.1))
    return sensors


def _to_bearing_degrees(vector: Array) -> Array:
    degrees: Array = (np.degrees(np.angle(vector)) % 360).round(1) % 360
    return degrees.round(1)


def _quantize(values: Array, resolution: float) -> Array:
    quantized: Array = (values / resolution).round() * resolution
    return quantized


def _format_geodetic(flight: Flight, position: Array, height: Array) -> dict[str, Array]:
    lat, lon = flight.airspace.to_geodetic(position)
    return {"lat": lat.round(7), "lon": lon.round(7), "height": height}
