"""UAVs that fly one manoeuvre after another around a site's zones.

A point or velocity is a complex number: north + 1j * east, in metres, so that its angle is a compass bearing. Each
step, the manoeuvre commands a velocity, a pilot may perturb it, the geofence limits it, and the airframe follows it
within its limits of acceleration and climb.
"""

import numpy as np

from simulators.airspace import Airspace
from simulators.chance import Array, sample_first_change_times, sample_log_uniform, step_gauss_markov
from simulators.manoeuvres import (
    APPROACH,
    AREA_RADIUS,
    LOITER,
    MANOEUVRE_INTENTS,
    MIN_TRANSIT_MISS,
    SPEED_RANGE,
    START_CLEARANCES,
    SURVEY,
    TRANSIT,
    TURN_ACCELERATION,
    Guidance,
    Manoeuvre,
    choose_manoeuvres,
    normalize,
)
from simulators.manoeuvres import INTENTS as INTENTS
from simulators.pilot import RESPONSE_SECONDS, Pilots
from simulators.scenarios import Scenario

ACCELERATION_RANGE = (3.0, 5.5)
CLIMB_RANGE = (2.0, 4.0)
GUST_SCALE_RANGE = (0.15, 1.5)
FULL_SPEED_HEIGHT = 10.0
"""Below this height, in metres, a UAV that lands or takes off slows in proportion."""
ARRIVAL_DISTANCE = 6.0
ARRIVAL_SPEED = 3.5
GEOFENCE_CLEARANCE = 20.0
MIN_CLEARANCE = 3.0
GEOFENCE_RANGE = 500.0
"""The exact clearance is computed only within this distance of a hull."""
DEPARTURE_CLEARANCE_RANGE = (100.0, 600.0)
INTRUSION_SECONDS_RANGE = (15.0, 60.0)
GROUND_SECONDS_RANGE = (10.0, 40.0)
OPENING_SECONDS = 30.0
"""No intent changes before this time, at about which the first UAV reaches a hull."""


class Flight:
    def __init__(self, scenario: Scenario, airspace: Airspace, count: int, rng: np.random.Generator) -> None:
        self._scenario, self.airspace, self._rng = scenario, airspace, rng
        self._guidance, self._pilots = Guidance(airspace, count, rng), Pilots(count, rng)
        self.position, self._commanded, self._normal = np.zeros((3, count), complex)
        self.altitude, self.climb, self._end_time = np.zeros((3, count))
        self._max_acceleration, self._max_climb, self._gust_scale, self._exit_clearance = np.zeros((4, count))
        self.hull = np.zeros(count, int)
        self._clearance = np.zeros(count)
        """A lower bound, which is exact within GEOFENCE_RANGE."""
        self.active = np.ones(count, bool)
        """False between the end of a track and the take-off that replaces it."""
        self._gust = scenario.gusts * rng.standard_normal((count, 2))

        self._spawn(np.arange(count), 0)
        self._end_time = sample_first_change_times(
            rng, count, scenario.intent_seconds, initial_times=(OPENING_SECONDS,)
        )
        self.altitude = self._guidance.height.copy()
        self._commanded = self._compute_command(0)

    @property
    def manoeuvre(self) -> Array:
        return self._guidance.manoeuvre

    @property
    def intent(self) -> Array:
        intent: Array = MANOEUVRE_INTENTS[self.manoeuvre]
        return intent

    @property
    def piloted(self) -> Array:
        return self._pilots.piloted

    @property
    def velocity(self) -> Array:
        gust = (self._gust[:, 0] + 1j * self._gust[:, 1]) * self._gust_scale * (self.altitude > 0)
        over_ground: Array = self._commanded + gust
        return over_ground

    def advance(self, t: float, dt: float) -> Array:
        """Advance by `dt` seconds to `t`. Return the rows in which a new track takes off."""
        new_rows = self._switch_manoeuvres(t)
        self._pilots.advance(dt, self._guidance.height - self.altitude)
        change = (self._compute_command(t) - self._commanded) * np.where(self.piloted, dt / RESPONSE_SECONDS, 1)
        self._commanded += normalize(change) * np.minimum(abs(change), self._max_acceleration * dt)
        self._gust = step_gauss_markov(self._rng, self._gust, self._scenario.gusts, 4 / dt)
        displacement = self.velocity * dt
        self.position += displacement
        self._clearance -= abs(displacement)
        self._update_clearance(np.flatnonzero(self._clearance < GEOFENCE_RANGE))
        # The geofence brakes in time unless gusts exceed its margin. This constraint holds in any wind.
        rows = np.flatnonzero((self._clearance < MIN_CLEARANCE) & self._get_fenced())
        self.position[rows] += self._normal[rows] * (MIN_CLEARANCE - self._clearance[rows])
        self.climb = np.maximum(self._compute_climb(), -self.altitude / dt)
        self.altitude += self.climb * dt
        return new_rows

    def _get_fenced(self) -> Array:
        exempt = (self.manoeuvre == Manoeuvre.INTRUSION) | (self.manoeuvre == Manoeuvre.DEPARTURE)
        fenced: Array = self.active & ~exempt & (self.intent != APPROACH)
        return fenced

    def _update_clearance(self, rows: Array) -> None:
        self.hull[rows], self._clearance[rows], self._normal[rows] = self.airspace.locate(self.position[rows])

    def _compute_command(self, t: float) -> Array:
        velocity = self._pilots.perturb(self._guidance.compute_velocity(t, self.position, self.hull, self._clearance))
        velocity *= np.minimum(self.altitude / np.minimum(self._guidance.height, FULL_SPEED_HEIGHT), 1)
        # The geofence removes the part of the closing speed from which the UAV could not stop outside the hull.
        rows = np.flatnonzero((self._clearance < GEOFENCE_RANGE) & self._get_fenced())
        margin, normal = self._clearance[rows] - GEOFENCE_CLEARANCE, self._normal[rows]
        max_closing_speed = np.minimum(np.sqrt(2 * TURN_ACCELERATION * abs(margin)), margin / 3)
        velocity[rows] += normal * np.maximum(-(velocity[rows] / normal).real - max_closing_speed, 0)
        return velocity

    def _compute_climb(self) -> Array:
        height_error = self._guidance.height - self.altitude
        # A pilot holds the planned height loosely, but not near the ground or inside a hull.
        manual = self.piloted & (self.altitude > FULL_SPEED_HEIGHT) & (self._clearance > GEOFENCE_CLEARANCE)
        climb = np.where(manual, self._pilots.climb, height_error / 4)
        descending = (self.manoeuvre == Manoeuvre.LANDING) | (self.manoeuvre == Manoeuvre.LANDED)
        return np.clip(np.where(descending, -0.6 - self.altitude / 5, climb), -self._max_climb, self._max_climb)

    def _switch_manoeuvres(self, t: float) -> Array:
        """Start the successor of every finished manoeuvre. Return the rows in which a new track takes off."""
        rng, odds = self._rng, self._scenario.intent_odds
        manoeuvre, intent, expired = self.manoeuvre.copy(), self.intent, t >= self._end_time
        new_rows = np.flatnonzero(expired & ~self.active)

        rows = np.flatnonzero(intent == APPROACH)
        rows = rows[abs(self._guidance.anchor[rows] - self.position[rows]) < ARRIVAL_DISTANCE]
        rows = rows[abs(self._commanded[rows]) < ARRIVAL_SPEED]
        stays = rng.random(len(rows)) * (odds[LOITER] + odds[TRANSIT]) < odds[LOITER]
        self._start(rows[stays], Manoeuvre.INTRUSION, t)
        self._end_time[rows[stays]] = t + rng.uniform(*INTRUSION_SECONDS_RANGE, stays.sum())
        leaving = np.append(rows[~stays], np.flatnonzero(expired & (manoeuvre == Manoeuvre.INTRUSION)))
        if odds[TRANSIT]:
            self._start(leaving, Manoeuvre.DEPARTURE, t)
        else:
            self._ground(leaving, t, rest_probability=0)

        landed = np.flatnonzero((manoeuvre == Manoeuvre.LANDING) & (self.altitude <= 0))
        self._ground(landed, t, rest_probability=0.5 if odds[LOITER] else 0)

        timed = (intent != APPROACH) & (manoeuvre != Manoeuvre.LANDING) & (manoeuvre != Manoeuvre.INTRUSION)
        obstructed = ((intent == SURVEY) | (manoeuvre == Manoeuvre.ORBIT)) & (self._clearance < GEOFENCE_CLEARANCE + 2)
        finished = (expired & timed) | obstructed
        # A departure is exempt from the geofence, so it also ends once it heads for a different hull.
        rows = np.flatnonzero(manoeuvre == Manoeuvre.DEPARTURE)
        inbound = (self._guidance.get_direction(rows) / self._normal[rows]).real < 0
        finished[rows] = self._clearance[rows] > np.where(inbound, GEOFENCE_CLEARANCE, self._exit_clearance[rows])
        self._start_next(np.flatnonzero(finished & self.active), t)

        self._reroute_transits()
        if len(new_rows):
            self._spawn(new_rows, t)
        return new_rows

    def _reroute_transits(self) -> None:
        """Give a new line to each transit that leaves the area, or heads for a hull that its plan did not consider."""
        rows = np.flatnonzero((self.intent == TRANSIT) & (self.manoeuvre != Manoeuvre.DEPARTURE))
        hulls = self.hull[rows]
        # The real part is the distance ahead, and the imaginary part the distance abeam.
        offset = (self.airspace.centres[hulls] - self.position[rows]) / self._guidance.get_direction(rows)
        radii = self.airspace.radii[hulls]
        blocked = (
            (hulls != self._guidance.hull[rows]) & (offset.real > 0) & (abs(offset.imag) < radii + MIN_TRANSIT_MISS)
        )
        leaving = (offset.real < 0) & (abs(offset) > radii + AREA_RADIUS)
        self._update_clearance(rows[leaving])
        if len(rows := rows[blocked | (leaving & (self._clearance[rows] > AREA_RADIUS))]):
            manoeuvres = np.where(self.manoeuvre[rows] == Manoeuvre.LANDING, Manoeuvre.LANDING, Manoeuvre.STRAIGHT)
            self._guidance.plan(rows, manoeuvres, self.position[rows], self._guidance.speed[rows])

    def _ground(self, rows: Array, t: float, rest_probability: float) -> None:
        """End the flights in `rows`. Each goes on reporting from the ground with `rest_probability`."""
        self._start(rows, Manoeuvre.LANDED, t)
        self.active[rows] = self._rng.random(len(rows)) < rest_probability
        self._end_time[rows] = t + self._rng.uniform(*GROUND_SECONDS_RANGE, len(rows))

    def _start_next(self, rows: Array, t: float) -> None:
        """Start a manoeuvre that suits the position, with a different intent if the scenario has one."""
        if not len(rows):
            return
        self._update_clearance(rows)
        clearance = np.clip(self._clearance[rows, None], 80, AREA_RADIUS)
        allowed = (START_CLEARANCES[:, 0] <= clearance) & (clearance <= START_CLEARANCES[:, 1])
        allowed[:, Manoeuvre.LANDING] &= self.altitude[rows] > FULL_SPEED_HEIGHT
        odds = np.tile(self._scenario.intent_odds, (len(rows), 1))
        different = choose_manoeuvres(self._rng, odds * (np.arange(len(INTENTS)) != self.intent[rows, None]), allowed)
        manoeuvres = np.where(different < 0, choose_manoeuvres(self._rng, odds, allowed), different)
        self._start(rows, np.where(manoeuvres < 0, Manoeuvre.DIRECT_APPROACH, manoeuvres), t)

    def _start(self, rows: Array, manoeuvres: Array | Manoeuvre, t: float, speeds: Array | None = None) -> None:
        if not len(rows):
            return
        rng, manoeuvres = self._rng, np.broadcast_to(manoeuvres, rows.shape)
        if speeds is None:
            # An approach or departure covers a distance, so its duration is proportional to 1 / speed. A density
            # proportional to speed makes its readings uniform in speed, like those of the timed manoeuvres.
            power = np.where((MANOEUVRE_INTENTS[manoeuvres] == APPROACH) | (manoeuvres == Manoeuvre.DEPARTURE), 2, 1)
            speeds = rng.uniform(SPEED_RANGE[0] ** power, SPEED_RANGE[1] ** power) ** (1 / power)
        self._guidance.plan(rows, manoeuvres, self.position[rows], speeds)
        self._end_time[rows] = t + rng.uniform(*self._scenario.intent_seconds, len(rows))
        self._exit_clearance[rows] = rng.uniform(*DEPARTURE_CLEARANCE_RANGE, len(rows))

    def _spawn(self, rows: Array, t: float) -> None:
        """Put new UAVs on the ground, each at a position that suits its first manoeuvre."""
        rng, count = self._rng, len(rows)
        allowed = np.tile(np.arange(len(Manoeuvre)) != Manoeuvre.LANDING, (count, 1))
        manoeuvres = choose_manoeuvres(rng, np.tile(self._scenario.intent_odds, (count, 1)), allowed)
        speeds, clearances = rng.uniform(*SPEED_RANGE, count), rng.uniform(*START_CLEARANCES[manoeuvres].T)
        approaching = MANOEUVRE_INTENTS[manoeuvres] == APPROACH
        clearances = np.maximum(clearances, approaching * speeds * OPENING_SECONDS * 1.5)
        if t == 0 and self._scenario.intent_odds[APPROACH]:
            manoeuvres[0], speeds[0] = Manoeuvre.DIRECT_APPROACH, rng.uniform(10, 16)
            clearances[0] = speeds[0] * OPENING_SECONDS
        pending = np.arange(count)
        while len(pending):  # Redraw the positions that are too close to a different hull.
            self.position[rows[pending]] = self.airspace.sample_points(rng, clearances[pending])
            self._update_clearance(rows[pending])
            pending = pending[self._clearance[rows[pending]] < 0.99 * np.minimum(clearances[pending], 400)]
        self.active[rows], self.altitude[rows], self._commanded[rows] = True, 0, 0
        self._max_acceleration[rows] = rng.uniform(*ACCELERATION_RANGE, count)
        self._max_climb[rows] = rng.uniform(*CLIMB_RANGE, count)
        self._gust_scale[rows] = sample_log_uniform(rng, GUST_SCALE_RANGE, count)
        self._pilots.assign(rows, self._scenario.piloted_fraction)
        self._start(rows, manoeuvres, t, speeds)
