"""Zones as arrays, and the distances and ray intersections that the tracker needs for every position."""

import hashlib
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamer.maths.array_types import Floats, Records
from streamer.maths.jit import inlined
from streamer.maths.plane import cross, dot, norm, normalize
from streamer.maths.wgs84 import Vector3
from streamer.site.zones import DEFAULT_HORIZON_SECONDS, Zone

MAX_GEOID_HEIGHT = 110.0
"""Metres by which an ellipsoidal altitude can differ from one above sea level."""

ZONE = np.dtype(
    [
        *((name, float, 3) for name in ("centre", "east", "north")),
        # `radius` is that of the bounding circle. A zone without edges is that circle.
        *((name, float) for name in ("radius", "horizon", "ground_elevation", "floor", "ceiling", "max_altitude")),
        *((name, np.intp) for name in ("first_edge", "stop_edge")),
    ]
)
_START_X, _START_Y, _END_X, _END_Y, _INVERSE_LENGTH_SQUARED = range(5)
_INDEX_MASK = (1 << 23) - 1
"""Enough bits for the index of any edge; the loader limits a site to 5,000,000 vertices."""
_FLAT_DISTANCE = 10_000.0
"""Metres within which the tangent plane is within 4 mm of a zone's plane."""


class Geometry(NamedTuple):
    zones: Records
    edges: Floats
    """(5, edge_count), in the plane of each edge's zone."""

    def compute_digest(self) -> str:
        return hashlib.sha256(self.zones.tobytes() + self.edges.tobytes()).hexdigest()[:16]


class Intersection(NamedTuple):
    """A zone as seen from a point, along a ray. All lengths are horizontal, in metres."""

    inside: bool
    to_boundary: complex
    """From the point to the nearest point of the boundary."""
    first_crossing: float
    second_crossing: float
    """Distances along the ray; infinite where there is none."""
    miss_distance: float
    """The least distance between the ray and the boundary."""


def compute_tangent_plane(lat: float, lon: float) -> Floats:
    """Return the ECEF position of a point, and its east and north unit vectors: (3, 3)."""
    from pymap3d import enu2uvw, geodetic2ecef

    return np.array([geodetic2ecef(lat, lon, 0), enu2uvw(1, 0, 0, lat, lon), enu2uvw(0, 1, 0, lat, lon)], float)


def build_geometry(zones: Sequence[Zone]) -> Geometry:
    records, edges, edge_count = [], [np.empty((0, 5))], 0
    for zone in zones:
        first_edge = edge_count
        for ring in zone.rings:
            length_squared = (np.diff(ring, axis=0) ** 2).sum(axis=1)
            edges.append(np.column_stack([ring[:-1], ring[1:], 1 / np.maximum(length_squared, 1e-18)]))
            edge_count += len(length_squared)
        radius = max((np.hypot(*ring.T).max() for ring in zone.rings), default=zone.radius)
        # The datum of `altitude` is unknown, so a floor above sea level cannot exclude a track.
        floor = zone.floor if zone.floor_reference == "ground" and zone.floor > 0 else -math.inf
        ceilings = (
            (zone.ceiling, math.inf)
            if zone.ceiling_reference == "ground"
            else (math.inf, zone.ceiling + MAX_GEOID_HEIGHT)
        )
        ground_elevation = math.nan if zone.ground_elevation is None else zone.ground_elevation
        plane = compute_tangent_plane(zone.lat, zone.lon)
        records.append((*plane, radius, zone.horizon, ground_elevation, floor, *ceilings, first_edge, edge_count))
    return Geometry(np.array(records, ZONE), np.concatenate(edges).T.copy())


def build_local_geometry(radius: float) -> Geometry:
    """Return one circle at the origin, for positions (x, y, 0)."""
    limits = DEFAULT_HORIZON_SECONDS, math.nan, -math.inf, math.inf, math.inf
    return Geometry(np.array([((0, 0, 0), (1, 0, 0), (0, 1, 0), radius, *limits, 0, 0)], ZONE), np.empty((5, 0)))


@inlined
def compute_centre_distance(zone: Any, point: Vector3) -> float:
    return math.sqrt(
        (point[0] - zone.centre[0]) ** 2 + (point[1] - zone.centre[1]) ** 2 + (point[2] - zone.centre[2]) ** 2
    )


@inlined
def project_point(zone: Any, point: Vector3) -> complex:
    """Return an ECEF point in the zone's plane: its azimuth from the centre, at its slant range."""
    x, y, z = point[0] - zone.centre[0], point[1] - zone.centre[1], point[2] - zone.centre[2]
    east = x * zone.east[0] + y * zone.east[1] + z * zone.east[2]
    north = x * zone.north[0] + y * zone.north[1] + z * zone.north[2]
    range_squared = x * x + y * y + z * z
    if range_squared < _FLAT_DISTANCE**2:
        return complex(east, north)
    return normalize(complex(east, north)) * math.sqrt(range_squared)


@inlined
def is_ray_near(zone: Any, point: complex, direction: complex, margin: float) -> bool:
    """Test whether a ray passes within `margin` of the zone's bounding circle."""
    limit = zone.radius + margin
    return bool(abs(cross(point, direction)) <= limit and (dot(point, direction) < 0 or dot(point, point) <= limit**2))


@inlined
def intersect_circle(radius: float, point: complex, direction: complex) -> Intersection:
    """Intersect a ray with the circle around the plane's origin. `direction` is a unit vector."""
    centre_distance, along, across = norm(point), -dot(point, direction), abs(cross(point, direction))
    to_boundary = normalize(point) * (radius - centre_distance)
    half_chord = math.sqrt(max(radius**2 - across**2, 0.0))
    if centre_distance <= radius:
        return Intersection(True, to_boundary, along + half_chord, math.inf, 0.0)
    if along > 0 and across <= radius:
        return Intersection(False, to_boundary, along - half_chord, along + half_chord, 0.0)
    return Intersection(False, to_boundary, math.inf, math.inf, (across if along > 0 else centre_distance) - radius)


@inlined
def _get_bits(value: float) -> int:
    """Return a float's bits. For values from 0 up they sort as the values do, and integer minima vectorize."""
    return int(np.float64(value).view(np.int64))


@inlined
def _get_float(bits: int) -> float:
    return float(np.int64(bits).view(np.float64))


@inlined
def _find_nearest_point(edges: Floats, index: Any, point: complex) -> complex:
    """Return the vector from `point` to the nearest point of one edge."""
    x, y = edges[_START_X, index] - point.real, edges[_START_Y, index] - point.imag
    dx, dy = edges[_END_X, index] - edges[_START_X, index], edges[_END_Y, index] - edges[_START_Y, index]
    fraction = -(x * dx + y * dy) * edges[_INVERSE_LENGTH_SQUARED, index]
    fraction = 0.0 if fraction < 0 else 1.0 if fraction > 1 else fraction
    return complex(x + fraction * dx, y + fraction * dy)


@inlined
def _find_crossing(edges: Floats, index: Any, point: complex, direction: complex) -> tuple[float, float]:
    """Return where the ray crosses one edge, and how far it passes from the edge's start; either may be infinite."""
    start = complex(edges[_START_X, index], edges[_START_Y, index]) - point
    end = complex(edges[_END_X, index], edges[_END_Y, index]) - point
    start_along, start_offset, end_offset = dot(direction, start), cross(direction, start), cross(direction, end)
    crossing = start_along + (dot(direction, end) - start_along) * start_offset / (start_offset - end_offset)
    is_crossed = ((start_offset > 0) != (end_offset > 0)) & (crossing > 0)
    return crossing if is_crossed else math.inf, abs(start_offset) if start_along > 0 else math.inf


@inlined
def intersect_zone(zone: Any, edges: Floats, point: complex, direction: complex) -> Intersection:
    """Intersect a ray with a zone. The parity of the crossings gives `inside`."""
    if zone.first_edge == zone.stop_edge:
        return intersect_circle(zone.radius, point, direction)
    first_edge, stop_edge = np.uintp(zone.first_edge), np.uintp(zone.stop_edge)
    nearest_key = first_bits = second_bits = miss_bits = _get_bits(math.inf)
    crossing_count = 0
    for index in range(first_edge, stop_edge):
        offset = _find_nearest_point(edges, index, point)
        # The edge's index replaces the lowest bits of its squared distance, so the minimum identifies the edge.
        nearest_key = min(nearest_key, (_get_bits(dot(offset, offset)) & ~_INDEX_MASK) | int(np.int64(index)))
        crossing, miss_distance = _find_crossing(edges, index, point, direction)
        first_bits, miss_bits = min(first_bits, _get_bits(crossing)), min(miss_bits, _get_bits(miss_distance))
        crossing_count += crossing < math.inf
    to_boundary = _find_nearest_point(edges, np.uintp(nearest_key & _INDEX_MASK), point)
    if not crossing_count:
        return Intersection(False, to_boundary, math.inf, math.inf, min(_get_float(miss_bits), norm(to_boundary)))
    if crossing_count % 2:
        return Intersection(True, to_boundary, _get_float(first_bits), math.inf, 0.0)
    for index in range(first_edge, stop_edge):
        bits = _get_bits(_find_crossing(edges, index, point, direction)[0])
        second_bits = min(second_bits, bits if bits > first_bits else _get_bits(math.inf))
    first = _get_float(first_bits)
    # A ray through a vertex crosses twice at one distance.
    return Intersection(
        False, to_boundary, first, _get_float(second_bits) if second_bits < _get_bits(math.inf) else first, 0.0
    )
