"""The manoeuvres: which intent each shows, how its parameters are drawn, and the velocity that it commands."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from simulators.airspace import Airspace
from simulators.chance import Array, sample_categorical
from simulators.scenarios import Interval

INTENTS = ("transit", "survey", "loiter", "approach")
TRANSIT, SURVEY, LOITER, APPROACH = range(4)

# The same for every manoeuvre, so that neither speed nor height reveals the intent.
SPEED_RANGE = (3.0, 24.0)
HEIGHT_RANGE = (15.0, 130.0)

AREA_RADIUS = 2500.0
"""The clearance at which a transit turns back."""
ORBIT_RADIUS_RANGE = (20.0, 250.0)
NEAR_MISS_RANGE = (30.0, 140.0)
PROBE_TURN_RANGE = (30.0, 120.0)
MIN_TRANSIT_MISS = 200.0
TURN_ACCELERATION = 2.5
"""The m/s² that plans assume for turning and braking. Every airframe has more."""


class Manoeuvre(IntEnum):
    STRAIGHT = 0
    NEAR_MISS = 1
    LANDING = 2
    DEPARTURE = 3
    SURVEY = 4
    HOVER = 5
    ORBIT = 6
    SITE_ORBIT = 7
    PROBE = 8
    INTRUSION = 9
    LANDED = 10
    DIRECT_APPROACH = 11
    WEAVING_APPROACH = 12


class _Profile(NamedTuple):
    intent: int
    weight: float
    """The odds within the intent. A manoeuvre of weight 0 only follows a specific other one."""
    start_clearance: Interval = (80, AREA_RADIUS)
    """The distances from a hull, in metres, at which the manoeuvre can start."""


_PROFILES = {
    Manoeuvre.STRAIGHT: _Profile(TRANSIT, 4),
    Manoeuvre.NEAR_MISS: _Profile(TRANSIT, 4, (200, 1200)),
    Manoeuvre.LANDING: _Profile(TRANSIT, 3),
    Manoeuvre.DEPARTURE: _Profile(TRANSIT, 0),
    Manoeuvre.SURVEY: _Profile(SURVEY, 1),
    Manoeuvre.HOVER: _Profile(LOITER, 2),
    Manoeuvre.ORBIT: _Profile(LOITER, 3),
    Manoeuvre.SITE_ORBIT: _Profile(LOITER, 2, (40, 200)),
    Manoeuvre.PROBE: _Profile(LOITER, 3, (130, 450)),
    Manoeuvre.INTRUSION: _Profile(LOITER, 0),
    Manoeuvre.LANDED: _Profile(LOITER, 0),
    Manoeuvre.DIRECT_APPROACH: _Profile(APPROACH, 7, (400, AREA_RADIUS)),
    Manoeuvre.WEAVING_APPROACH: _Profile(APPROACH, 3, (400, AREA_RADIUS)),
}
MANOEUVRES = tuple(manoeuvre.name.lower() for manoeuvre in Manoeuvre)
MANOEUVRE_INTENTS, WEIGHTS, START_CLEARANCES = map(np.array, zip(*map(_PROFILES.__getitem__, Manoeuvre), strict=True))


def normalize(vector: Array) -> Array:
    """Return unit vectors; north for a zero vector."""
    length = abs(vector)
    direction: Array = np.divide(vector, length, out=np.ones_like(vector), where=length > 0)
    return direction


def choose_manoeuvres(rng: np.random.Generator, intent_odds: Array, allowed: Array) -> Array:
    """Draw an intent for each row, then one of its manoeuvres. Return -1 where the row has no candidate.

    Args:
        intent_odds: Shape (row_count, intent_count).
        allowed: Booleans of shape (row_count, manoeuvre_count).
    """
    weights = WEIGHTS * allowed
    totals = weights @ np.eye(len(INTENTS))[MANOEUVRE_INTENTS]
    odds = weights * (intent_odds / np.maximum(totals, 1e-9))[:, MANOEUVRE_INTENTS]
    return np.where(odds.any(axis=1), sample_categorical(rng, odds), -1)


class Guidance:
    """The current manoeuvre of every UAV, with its parameters."""

    def __init__(self, airspace: Airspace, count: int, rng: np.random.Generator) -> None:
        self._airspace, self._rng = airspace, rng
        self.manoeuvre = np.zeros(count, int)
        self.hull = np.zeros(count, int)
        """The hull that was nearest when the manoeuvre was planned."""
        self.speed, self.height = np.zeros((2, count))
        self.anchor = np.zeros(count, complex)
        """The start of a line, the corner of a survey, the centre of an orbit, or the point to reach or hold."""
        self._axis = np.ones(count, complex)
        self._size = np.zeros(count)
        """Metres: a survey's leg, an orbit's radius or a probe's run. Radians: a weave's amplitude."""
        self._spacing = np.zeros(count)
        """Metres: between a survey's legs, or from the hull to a probe's turn. Seconds: a weave's period."""
        self._side, self._leg = np.zeros((2, count), int)

    def plan(self, rows: Array, manoeuvres: Array, positions: Array, speeds: Array) -> None:
        """Start `manoeuvres` for the UAVs `rows`, laid out to stay clear of the nearest hull."""
        rng, count = self._rng, len(rows)
        hulls, clearances, normals = self._airspace.locate(positions)
        self.manoeuvre[rows], self.anchor[rows], self.speed[rows], self._leg[rows] = manoeuvres, positions, speeds, 0
        self.hull[rows] = hulls
        self._side[rows] = sides = rng.choice((-1, 1), count)
        inside = np.isin(manoeuvres, (Manoeuvre.INTRUSION, Manoeuvre.DEPARTURE))
        self.height[rows] = np.where(inside, self.height[rows], rng.uniform(*HEIGHT_RANGE, count))
        # Near a hull, both the axis and its perpendicular on `sides` point away from it.
        self._axis[rows] = normals * np.exp(
            -1j * sides * rng.random(count) * np.where(clearances < 900, 0.5, 2) * np.pi
        )

        for manoeuvre in np.unique(manoeuvres):
            mask = manoeuvres == manoeuvre
            group, position, hull, clearance = rows[mask], positions[mask], hulls[mask], clearances[mask]
            speed, count = speeds[mask], len(group)
            match manoeuvre:
                case Manoeuvre.STRAIGHT | Manoeuvre.LANDING:
                    miss = rng.uniform(MIN_TRANSIT_MISS, np.maximum(0.9 * clearance, MIN_TRANSIT_MISS))
                    outbound = rng.random(count) < 0.5 - clearance / AREA_RADIUS / 2
                    tangents = self._airspace.find_tangents(position, hull, miss, sides[mask])
                    self._axis[group] = np.where(outbound, -tangents, tangents)
                case Manoeuvre.NEAR_MISS:
                    miss = rng.uniform(*NEAR_MISS_RANGE, count)
                    self._axis[group] = self._airspace.find_tangents(position, hull, miss, sides[mask])
                case Manoeuvre.DEPARTURE:
                    self._axis[group] = normals[mask]
                case Manoeuvre.SURVEY:
                    self._size[group] = size = np.maximum(
                        rng.uniform(80, 450, count), speed * rng.uniform(12, 20, count)
                    )
                    self._spacing[group] = rng.uniform(15, np.minimum(size / 4, 70))
                    self.anchor[group] -= self._axis[group] * size * rng.random(count) * (clearance > size + 50)
                case Manoeuvre.ORBIT:
                    min_radius, max_radius = ORBIT_RADIUS_RANGE
                    min_radii = np.clip(speed**2 / TURN_ACCELERATION, min_radius, max_radius)
                    self._size[group] = radius = np.exp(rng.uniform(np.log(min_radii), np.log(max_radius)))
                    self.anchor[group] += radius * np.where(
                        clearance > 2 * radius + 50, self._axis[group], normals[mask]
                    )
                case Manoeuvre.SITE_ORBIT:
                    self.anchor[group] = centre = self._airspace.centres[hull]
                    self._size[group] = radius = np.maximum(abs(position - centre), self._airspace.radii[hull] + 30)
                    self.speed[group] = np.minimum(speed, np.sqrt(TURN_ACCELERATION * radius))
                case Manoeuvre.PROBE:
                    self._plan_probe_runs(group, hull, position)
                case Manoeuvre.DIRECT_APPROACH | Manoeuvre.WEAVING_APPROACH:
                    self.anchor[group], floor, ceiling = self._airspace.sample_targets(rng, hull, position)
                    margin = np.minimum((ceiling - np.maximum(floor, 0)) / 2, 15)
                    self.height[group] = np.clip(self.height[group], floor + margin, np.maximum(ceiling - margin, 1))
                    self._size[group] = np.radians(rng.uniform(8, 35, count)) * (
                        manoeuvre == Manoeuvre.WEAVING_APPROACH
                    )
                    self._spacing[group] = rng.uniform(12, 40, count)

    def get_direction(self, rows: Array) -> Array:
        """Return the planned direction of the transits in `rows`."""
        direction: Array = self._axis[rows]
        return direction

    def compute_velocity(self, t: float, position: Array, hull: Array, clearance: Array) -> Array:
        """Return the velocity that each manoeuvre commands, and move surveys and probes on to their next legs."""
        velocity = np.zeros_like(position)
        for manoeuvre in np.flatnonzero(np.bincount(self.manoeuvre)):
            rows = np.flatnonzero(self.manoeuvre == manoeuvre)
            offset, speed, axis, size = (
                self.anchor[rows] - position[rows],
                self.speed[rows],
                self._axis[rows],
                self._size[rows],
            )
            lookahead = 10 + 3 * speed
            match manoeuvre:
                case Manoeuvre.STRAIGHT | Manoeuvre.NEAR_MISS | Manoeuvre.LANDING | Manoeuvre.DEPARTURE:
                    velocity[rows] = speed * axis * normalize(2 * lookahead + 1j * (offset / axis).imag)
                case Manoeuvre.SURVEY:
                    local = -offset / axis
                    self._leg[rows] += np.where(self._leg[rows] % 2, local.real < 0, local.real > size)
                    cross_track = self._side[rows] * self._leg[rows] * self._spacing[rows] - local.imag
                    returning = self._leg[rows] % 2 == 1
                    # Each leg ends at a speed that allows a turn within the spacing.
                    remaining = np.where(returning, local.real, size - local.real) + self._spacing[rows] / 4
                    direction = normalize(np.where(returning, -lookahead, lookahead) / 2 + 1j * cross_track)
                    velocity[rows] = _limit_to_stop(speed, remaining) * axis * direction
                case Manoeuvre.ORBIT | Manoeuvre.SITE_ORBIT:
                    inward = np.clip((abs(offset) - size) / lookahead, -1, 1)
                    velocity[rows] = speed * normalize(offset * (inward + 1j * self._side[rows]))
                case Manoeuvre.HOVER | Manoeuvre.INTRUSION:
                    velocity[rows] = normalize(offset) * np.minimum(abs(offset) / 4, speed)
                case Manoeuvre.PROBE:
                    velocity[rows] = self._compute_probe_velocity(rows, offset, hull[rows], clearance[rows])
                case Manoeuvre.DIRECT_APPROACH | Manoeuvre.WEAVING_APPROACH:
                    weave = size * np.sin(2 * np.pi * t / self._spacing[rows] + rows) * np.minimum(abs(offset) / 200, 1)
                    speed = np.minimum(_limit_to_stop(speed, abs(offset)), abs(offset) / 2)
                    velocity[rows] = normalize(offset) * np.exp(1j * weave) * speed
        return velocity

    def _plan_probe_runs(self, rows: Array, hulls: Array, positions: Array) -> None:
        self.anchor[rows] = self._airspace.sample_targets(self._rng, hulls, positions)[0]
        self._spacing[rows] = self._rng.uniform(*PROBE_TURN_RANGE, len(rows))
        self._size[rows] = np.maximum(self.speed[rows] * self._rng.uniform(8, 18, len(rows)), 50)

    def _compute_probe_velocity(self, rows: Array, offset: Array, hull: Array, clearance: Array) -> Array:
        """Even legs run at the anchor and stop short of the hull. Odd legs retreat obliquely."""
        remaining, retreating = clearance - self._spacing[rows], self._leg[rows] % 2 == 1
        finished = np.where(retreating, remaining > self._size[rows], remaining < 3)
        self._leg[rows] += finished
        if (turning := finished & retreating).any():
            self._plan_probe_runs(rows[turning], hull[turning], (self.anchor[rows] - offset)[turning])
        speed = self.speed[rows]
        retreat = -speed * np.exp(0.4j * self._side[rows])
        velocity: Array = normalize(offset) * np.where(retreating, retreat, _limit_to_stop(speed, remaining))
        return velocity


def _limit_to_stop(speed: Array, distance: Array) -> Array:
    """Limit `speed` to v = sqrt(2 a d), from which the UAV stops within `distance`."""
    limited: Array = np.minimum(speed, np.sqrt(2 * TURN_ACCELERATION * np.maximum(distance, 0)))
    return limited
