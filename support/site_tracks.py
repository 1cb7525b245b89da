"""Seeded, labelled drone flights around geodetic sites, and three sensors' readings of them.

This is held-out data. It shares no code with `simulators`, and no model may be tuned on its parameters.
Horizontal vectors are complex numbers: metres east + 1j * metres north of the site's origin.
"""

import cmath
import itertools
import math
from dataclasses import dataclass

import numpy as np
import pymap3d
import shapely
from scipy.signal import lfilter

TIME_STEP_SECONDS = 0.2
START_TIME = 1_799_400_000.0
MIN_CLEARANCE_METRES = 150.0
MAX_PLANNING_ATTEMPTS = 200
LAYOUTS = "circle", "concave polygon", "several zones"
SENSORS = "GNSS", "GNSS, speed, course", "radar"
INTENT_BY_MANOEUVRE = {
    "straight approach": "approach",
    "weaving approach": "approach",
    "dogleg approach": "approach",
    "straight transit": "transit",
    "bent transit": "transit",
    "hover": "loiter",
    "orbit": "loiter",
    "survey": "survey",
}
MANOEUVRE_CYCLE = (
    *("straight approach", "straight transit", "hover", "survey"),
    *("weaving approach", "bent transit", "orbit", "survey"),
    *("straight approach", "straight transit", "hover", "survey"),
    *("dogleg approach", "straight transit", "orbit", "survey"),
)
"""Each intent has a quarter of the flights."""


@dataclass(frozen=True)
class SiteGeometry:
    """`zones` are shapely polygons in metres from (`lat`, `lon`); `circles` has (centre, radius) by zone index."""

    lat: float
    lon: float
    ground_elevation: float
    zones: list
    circles: dict

    def to_geodetic(self, positions):
        lat, lon, _ = pymap3d.enu2geodetic(positions.real, positions.imag, 0.0, self.lat, self.lon, 0.0)
        return lat, lon

    def to_geojson(self):
        features = []
        for index, zone in enumerate(self.zones):
            properties = {"name": f"zone-{index}", "ground_elevation": self.ground_elevation}
            if index in self.circles:
                centre, properties["radius"] = self.circles[index]
                lat, lon = self.to_geodetic(centre)
                geometry = {"type": "Point", "coordinates": [float(lon), float(lat)]}
            else:
                lat, lon = self.to_geodetic(shapely.get_coordinates(zone) @ [1, 1j])
                geometry = {"type": "Polygon", "coordinates": [np.column_stack([lon, lat]).tolist()]}
            features.append({"type": "Feature", "properties": properties, "geometry": geometry})
        return {"type": "FeatureCollection", "features": features}


@dataclass(frozen=True)
class Flight:
    """The true state every TIME_STEP_SECONDS. `entry_time` is the last sample's time before entry, or None."""

    manoeuvre: str
    positions: np.ndarray
    velocities: np.ndarray
    height: float
    entry_time: float | None

    @property
    def intent(self):
        return INTENT_BY_MANOEUVRE[self.manoeuvre]

    @property
    def times(self):
        return START_TIME + TIME_STEP_SECONDS * np.arange(len(self.positions))


def to_coordinates(positions):
    return np.column_stack([np.real(positions), np.imag(positions)])


def draw_direction(rng):
    return cmath.rect(1, rng.uniform(0, math.tau))


def draw_signed_angle(rng, min_degrees, max_degrees):
    return math.radians(rng.uniform(min_degrees, max_degrees)) * float(rng.choice([-1, 1]))


def draw_correlated_noise(rng, count, deviation, correlation_samples):
    """A stationary Gauss-Markov process, with standard deviation `deviation` on each of its two axes."""
    decay = math.exp(-1 / correlation_samples)
    innovations = rng.normal(0, deviation, (count, 2)) @ [1, 1j]
    innovations[1:] *= math.sqrt(1 - decay**2)
    return lfilter([1], [1, -decay], innovations)


def generate_site(rng, layout):
    l_shape = np.array([-1 - 1j, 1 - 1j, 1 - 0.1j, 0, 0.1 + 1j, -1 + 1j])
    u_shape = np.array([-1 - 1j, 1 - 1j, 1 + 1j, 0.4 + 1j, 0.4 - 0.2j, -0.4 - 0.2j, -0.4 + 1j, -1 + 1j])
    rectangle = np.array([-1 - 0.4j, 1 - 0.4j, 1 + 0.4j, -1 + 0.4j])
    if layout == "circle":
        outlines = [(None, 0j, rng.uniform(80, 400))]
    elif layout == "concave polygon":
        outlines = [((l_shape, u_shape)[rng.integers(2)], 0j, rng.uniform(120, 350))]
    else:
        centres = draw_direction(rng) * np.exp(1j * math.tau * np.arange(3) / 3) * rng.uniform(300, 600, 3)
        outlines = zip((None, l_shape, rectangle), centres, rng.uniform(70, 170, 3), strict=True)
    zones, circles = [], {}
    for outline, centre, size in outlines:
        if outline is None:
            circles[len(zones)] = centre, float(size)
            zones.append(shapely.Point(centre.real, centre.imag).buffer(size, quad_segs=64))
        else:
            zones.append(shapely.Polygon(to_coordinates(centre + outline * size * draw_direction(rng))))
    return SiteGeometry(rng.uniform(-50, 65), rng.uniform(-175, 175), round(rng.uniform(40, 900), 1), zones, circles)


def follow_waypoints(rng, waypoints, speed, max_acceleration):
    """Guidance that tracks each leg's line, brakes for the corner, and switches legs at an acceptance radius."""
    legs = [(end, (end - start) / abs(end - start)) for start, end in itertools.pairwise(waypoints)]
    acceptance_radius, leg_index = rng.uniform(2, 10), 0
    corner_speeds = []
    for (_, incoming), (_, outgoing) in itertools.pairwise(legs):
        turn_radius = acceptance_radius / max(math.tan(abs(cmath.phase(outgoing / incoming)) / 2), 1e-3)
        corner_speeds.append(math.sqrt(max_acceleration * turn_radius))
    corner_speeds.append(speed)

    def compute_setpoint(_time, position):
        nonlocal leg_index
        for end, direction in legs[leg_index:]:
            offset = (end - position) / direction
            if offset.real > acceptance_radius:
                braking_distance = offset.real - acceptance_radius
                max_speed = math.sqrt(corner_speeds[leg_index] ** 2 + 0.8 * max_acceleration * braking_distance)
                return direction * cmath.rect(min(speed, max_speed), math.atan2(offset.imag, max(8, 2.5 * speed)))
            leg_index += 1
        return None

    return compute_setpoint


def weave_to_target(rng, target, speed):
    """Guidance whose course oscillates about the bearing of `target`."""
    amplitude, period, phase = draw_signed_angle(rng, 15, 40), rng.uniform(14, 40), rng.uniform(0, math.tau)

    def compute_setpoint(time, position):
        distance, bearing = cmath.polar(target - position)
        deviation = amplitude * math.sin(math.tau * time / period + phase) * min(1, distance / (5 * speed))
        return cmath.rect(speed, bearing + deviation) if distance > max(5, speed) else None

    return compute_setpoint


def follow_circle(rng, radius, speed):
    """Guidance for an orbit through the origin."""
    centre, rotation = radius * draw_direction(rng), 1j * float(rng.choice([-1, 1]))

    def compute_setpoint(_time, position):
        distance, bearing = cmath.polar(position - centre)
        return cmath.rect(1, bearing) * (rotation * speed + 0.5 * (radius - distance))

    return compute_setpoint


def simulate_airframe(rng, compute_setpoint, max_acceleration, max_seconds, start=0j):
    """Positions and velocities of a point mass with drag in gusting wind, under a lagged PI velocity controller."""
    step_count, wind_speed = round(max_seconds / TIME_STEP_SECONDS), rng.uniform(0, 8)
    gusts = draw_correlated_noise(rng, step_count, 0.3 + 0.2 * wind_speed, 4 / TIME_STEP_SECONDS)
    mean_wind, drag, gain = wind_speed * draw_direction(rng), rng.uniform(0.1, 0.3), rng.uniform(0.9, 1.6)
    position, acceleration, integral = start, 0j, 0j
    velocity = compute_setpoint(0.0, start) if rng.random() < 0.5 else 0j
    states = []
    for index, gust in enumerate(gusts.tolist()):
        setpoint = compute_setpoint(index * TIME_STEP_SECONDS, position)
        if setpoint is None:
            break
        states.append((position, velocity))
        command = gain * (setpoint - velocity) + integral
        if abs(command) > max_acceleration:
            command *= max_acceleration / abs(command)
        else:
            integral += 0.1 * (setpoint - velocity) * TIME_STEP_SECONDS
        acceleration += 0.6 * (command - acceleration)
        # The controller compensates for the airframe's own drag and for 90% of the mean wind.
        velocity += (acceleration + drag * (gust + 0.1 * mean_wind)) * TIME_STEP_SECONDS
        position += velocity * TIME_STEP_SECONDS
    return np.array(states).T


def find_offset(positions, area, anchor, direction, clearance):
    """The translation on the ray from `anchor` along `direction` that puts `positions` `clearance` from `area`."""
    ray_length = 20_000.0
    for _ in range(100):
        points = shapely.multipoints(to_coordinates(positions + anchor + ray_length * direction))
        excess = points.distance(area) - clearance
        if excess < 0.5:
            break
        ray_length -= excess
    return anchor + ray_length * direction


def draw_interior_point(rng, site):
    interior = site.zones[rng.integers(len(site.zones))].buffer(-20)
    candidates = rng.uniform(interior.bounds[:2], interior.bounds[2:], (200, 2))
    return complex(*candidates[shapely.contains_xy(interior, candidates)][0])


def generate_approach(rng, site, manoeuvre, max_acceleration):
    """Positions, velocities and entry time. A flight that enters early or leaves a zone again is planned anew."""
    area, speed = shapely.union_all(site.zones), rng.uniform(4, 24)
    for _ in range(MAX_PLANNING_ATTEMPTS):
        target, start_distance = draw_interior_point(rng, site), np.clip(speed * rng.uniform(65, 150), 300, 2500)
        start = complex(find_offset(np.zeros(1), area, target, draw_direction(rng), start_distance))
        if manoeuvre == "weaving approach":
            guidance = weave_to_target(rng, target, speed)
        else:
            waypoints = [start, target]
            if manoeuvre == "dogleg approach":
                corner = cmath.rect(rng.uniform(0.3, 0.6), draw_signed_angle(rng, 20, 50))
                waypoints.insert(1, start + (target - start) * corner)
            guidance = follow_waypoints(rng, waypoints, speed, max_acceleration)
        positions, velocities = simulate_airframe(rng, guidance, max_acceleration, 400, start)
        is_inside = shapely.contains_xy(area, positions.real, positions.imag)
        entry_index = int(is_inside.argmax())
        if is_inside[entry_index:].all() and entry_index * TIME_STEP_SECONDS >= 60:
            end_index = entry_index + round(10 / TIME_STEP_SECONDS)
            return positions[:end_index], velocities[:end_index], START_TIME + (entry_index - 1) * TIME_STEP_SECONDS
    raise RuntimeError(f"no valid {manoeuvre} at speed={speed:.1f} m/s in {MAX_PLANNING_ATTEMPTS} attempts")


def generate_harmless_flight(rng, site, manoeuvre, max_acceleration):
    """Positions and velocities, simulated at the origin and then translated to a random clearance from the zones."""
    heading, offset_direction, duration = draw_direction(rng), draw_direction(rng), rng.uniform(120, 240)
    if manoeuvre == "hover":

        def guidance(_time, position):
            return -0.4 * position
    elif manoeuvre == "orbit":
        radius = rng.uniform(25, 130)
        guidance = follow_circle(rng, radius, min(rng.uniform(4, 16), math.sqrt(0.6 * max_acceleration * radius)))
    elif manoeuvre == "survey":
        lane_length, spacing = rng.uniform(90, 400), rng.uniform(15, 60) * float(rng.choice([-1, 1]))
        lane_ends = [(lane, end) for lane in range(40) for end in ((1, 0) if lane % 2 else (0, 1))]
        waypoints = [heading * complex(end * lane_length, lane * spacing) for lane, end in lane_ends]
        guidance, duration = follow_waypoints(rng, waypoints, rng.uniform(4, 16), max_acceleration), duration + 80
    else:
        speed = rng.uniform(4, 24)
        length = min(speed * duration, 4000)
        corner = heading * length * rng.uniform(0.3, 0.7)
        bend = draw_signed_angle(rng, 15, 50) if manoeuvre == "bent transit" else 0
        waypoints = [0j, corner, corner + heading * cmath.rect(length - abs(corner), bend)]
        guidance = follow_waypoints(rng, waypoints, speed, max_acceleration)
        offset_direction = heading * 1j * float(rng.choice([-1, 1]))
    positions, velocities = simulate_airframe(rng, guidance, max_acceleration, duration)
    positions = positions - positions[round(len(positions) * rng.uniform(0.3, 0.8))]
    # The extra metre covers the polygonal approximation of circles.
    clearance = MIN_CLEARANCE_METRES + 1 + (rng.uniform(0, 100) if rng.random() < 0.5 else rng.uniform(100, 900))
    area, anchor = shapely.union_all(site.zones), draw_interior_point(rng, site)
    return positions + find_offset(positions, area, anchor, offset_direction, clearance), velocities


def generate_flight(rng, site, manoeuvre):
    max_acceleration, height = rng.uniform(2.5, 5), rng.uniform(25, 120)
    if INTENT_BY_MANOEUVRE[manoeuvre] == "approach":
        positions, velocities, entry_time = generate_approach(rng, site, manoeuvre, max_acceleration)
        return Flight(manoeuvre, positions, velocities, height, entry_time)
    return Flight(manoeuvre, *generate_harmless_flight(rng, site, manoeuvre, max_acceleration), height, None)


def generate_scenarios(seed, track_count):
    """(site, flights) pairs with `track_count` flights in all: a new site for each MANOEUVRE_CYCLE."""
    scenarios = []
    for index, start in enumerate(range(0, track_count, len(MANOEUVRE_CYCLE))):
        rng = np.random.default_rng([seed, index])
        site = generate_site(rng, LAYOUTS[index % len(LAYOUTS)])
        flights = [generate_flight(rng, site, manoeuvre) for manoeuvre in MANOEUVRE_CYCLE[: track_count - start]]
        scenarios.append((site, flights))
    return scenarios


def draw_gnss_errors(rng, duration):
    """Time offsets at 1 Hz with dropped readings, and the horizontal and vertical errors at them."""
    offsets = np.arange(rng.random(), duration)
    count = len(offsets)
    horizontal = draw_correlated_noise(rng, count, rng.uniform(1, 2), rng.uniform(10, 60))
    horizontal += rng.normal(0, 0.3, (count, 2)) @ [1, 1j]
    vertical = draw_correlated_noise(rng, count, 3, 30).real
    is_received = rng.random(count) > rng.uniform(0.02, 0.15)
    if rng.random() < 0.3:
        outage_start = rng.integers(count)
        is_received[outage_start : outage_start + rng.integers(3, 7)] = False
    return offsets[is_received], horizontal[is_received], vertical[is_received]


def draw_radar_errors(rng, duration):
    """Time offsets of a radar with a fixed or an irregular revisit interval, and the errors at them."""
    intervals = np.broadcast_to(rng.uniform(1, 4, 1 if rng.random() < 0.5 else int(duration)), int(duration))
    offsets = np.cumsum(intervals) - intervals[0]
    offsets = offsets[offsets <= duration]
    return offsets, rng.normal(0, 8, (len(offsets), 2)) @ [1, 1j], rng.normal(0, 8, len(offsets))


def observe_flight(rng, site, flight):
    """Columns of readings, including `t`, for each of SENSORS. The two GNSS sensors have the same positions."""
    times = flight.times

    def create_columns(offsets, horizontal_errors, vertical_errors):
        t = np.round(START_TIME + offsets, 2)
        lat, lon = site.to_geodetic(np.interp(t, times, flight.positions) + horizontal_errors)
        altitude = site.ground_elevation + flight.height + vertical_errors
        return {"t": t, "lat": lat.round(7), "lon": lon.round(7), "altitude": np.round(altitude * 2) / 2}

    duration = times[-1] - times[0]
    gnss, radar = create_columns(*draw_gnss_errors(rng, duration)), create_columns(*draw_radar_errors(rng, duration))
    velocities = np.interp(gnss["t"], times, flight.velocities) + rng.normal(0, 0.15, (len(gnss["t"]), 2)) @ [1, 1j]
    # Remote ID encodes speed in steps of 0.25 m/s, and course in whole degrees clockwise from north.
    speed, course = np.round(np.abs(velocities) * 4) / 4, np.round(90 - np.angle(velocities, deg=True)) % 360
    return dict(zip(SENSORS, (gnss, gnss | {"speed": speed, "course": course}, radar), strict=True))
