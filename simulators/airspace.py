"""The zones that UAVs fly around. A point is a complex number: north + 1j * east, in metres from the origin."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import shapely

from simulators.chance import Array

DIRECTION_COUNT = 64
NORMALS = np.exp(2j * np.pi * np.arange(DIRECTION_COUNT) / DIRECTION_COUNT)
MIN_HULL_GAP = 250.0
"""Zones closer than this, in metres, share a hull, so that there is always room to fly between hulls."""
MAX_TARGET_DEPTH = 40.0
TARGETS_PER_ZONE = 16
TARGET_DRAW_COUNT = 4
EARTH_RADIUS = 6_371_000.0
_MAX_CHUNK_ELEMENTS = 2**20


@dataclass(frozen=True, eq=False)
class Volume:
    """A zone: polygons between two heights."""

    rings: tuple[Array, ...]
    """Closed outer and inner rings of complex points. The even-odd rule applies."""
    floor: float = -math.inf
    ceiling: float = math.inf
    """Metres above the ground."""

    def build_shape(self) -> shapely.Geometry:
        """Return the footprint, with north as Shapely's x and east as its y."""
        polygons = (shapely.make_valid(shapely.Polygon(_to_coordinates(ring))) for ring in self.rings)
        return reduce(shapely.symmetric_difference, polygons)


class Airspace:
    """Zones, grouped into disjoint convex hulls that only an approach flies into.

    A hull is stored as its support function: h[k] = max(p . NORMALS[k]) over its points p. The clearance of a point q
    is then max_k(q . NORMALS[k] - h[k]), which is negative inside the hull and at most 0.2% below the true distance.

    Args:
        volumes: At least one.
        origin: WGS-84 latitude and longitude of the point 0. With it, sensors report `lat`, `lon` and `height`.
    """

    def __init__(self, volumes: Sequence[Volume], origin: tuple[float, float] | None = None) -> None:
        self.origin = origin
        shapes = [volume.build_shape() for volume in volumes]
        self._support, members = _merge_hulls([_project(_to_points(shape)).max(axis=0) for shape in shapes])
        # The Steiner point, which lies inside a convex set.
        self.centres: Array = 2 * (self._support * NORMALS).mean(axis=1)
        self.radii: Array = (self._support - _project(self.centres)).max(axis=1)
        targets = [self._find_targets([(volumes[index], shapes[index]) for index in group]) for group in members]
        self._target_counts = np.array([len(rows) for rows in targets])
        self._target_offsets = self._target_counts.cumsum() - self._target_counts
        self._targets = np.concatenate(targets)

    def locate(self, points: Array) -> tuple[Array, Array, Array]:
        """Return each point's nearest hull index, its clearance from that hull, and the hull's outward normal."""
        indices, clearances = np.empty(len(points), int), np.empty(len(points))
        chunk_size = max(_MAX_CHUNK_ELEMENTS // self._support.size, 1)
        for start in range(0, len(points), chunk_size):
            chunk = slice(start, start + chunk_size)
            by_direction = _project(points[chunk])[:, None] - self._support
            directions, by_hull = by_direction.argmax(axis=2), by_direction.max(axis=2)
            hulls, rows = by_hull.argmin(axis=1), np.arange(len(by_hull))
            indices[chunk], clearances[chunk] = hulls * DIRECTION_COUNT + directions[rows, hulls], by_hull[rows, hulls]
        return indices // DIRECTION_COUNT, clearances, NORMALS[indices % DIRECTION_COUNT]

    def sample_points(self, rng: np.random.Generator, clearances: Array) -> Array:
        """Return a point for each of `clearances`, at that distance from a random hull in a random direction."""
        hulls = rng.integers(len(self.centres), size=len(clearances))
        directions = np.exp(2j * np.pi * rng.random(len(clearances)))
        limits = self._support[hulls] + clearances[:, None] - _project(self.centres)[hulls]
        points: Array = self.centres[hulls] + directions / (_project(directions) / limits).max(axis=1)
        return points

    def find_tangents(self, points: Array, hulls: Array, miss_distances: Array, sides: Array) -> Array:
        """Return the directions from `points` that pass `hulls` at `miss_distances`, on `sides` (1 or -1).

        A point that is already closer than its miss distance gets a direction along the hull.
        """
        excess = _project(points) - self._support[hulls] - miss_distances[:, None]
        nearest, rows = excess.argmax(axis=1), np.arange(len(points))
        order = (nearest[:, None] + sides[:, None] * np.arange(DIRECTION_COUNT)) % DIRECTION_COUNT
        excess = excess[rows[:, None], order]
        crossing = np.maximum((excess < 0).argmax(axis=1), 1)
        before, after = np.maximum(excess[rows, crossing - 1], 0), excess[rows, crossing]
        steps = nearest + sides * (crossing - 1 + before / np.maximum(before - after, 1e-9))
        directions: Array = 1j * sides * np.exp(2j * np.pi * steps / DIRECTION_COUNT)
        return directions

    def sample_targets(self, rng: np.random.Generator, hulls: Array, positions: Array) -> tuple[Array, Array, Array]:
        """Return a point inside a zone of each of `hulls`, with that zone's floor and ceiling.

        It is the nearest to `positions` of TARGET_DRAW_COUNT random points, so it is usually on the near side.
        """
        indices = self._target_offsets[hulls] + rng.integers(
            self._target_counts[hulls], size=(TARGET_DRAW_COUNT, len(hulls))
        )
        nearest = abs(self._targets[indices, 0] - positions).argmin(axis=0)
        points, floors, ceilings = self._targets[indices[nearest, np.arange(len(hulls))]].T
        return points, floors.real, ceilings.real

    def to_geodetic(self, points: Array) -> tuple[Array, Array]:
        """Return the latitudes and longitudes of `points`, which lie on the plane tangent at `origin`."""
        from pymap3d import enu2geodetic

        assert self.origin is not None
        up = np.sqrt(EARTH_RADIUS**2 - abs(points) ** 2) - EARTH_RADIUS
        lat, lon, _ = enu2geodetic(points.imag, points.real, up, *self.origin, 0)
        return np.reshape(lat, points.shape), np.reshape(lon, points.shape)

    def _find_targets(self, zones: list[tuple[Volume, shapely.Geometry]]) -> Array:
        """Return rows of (point, floor, ceiling) for the zones of one hull.

        Points whose shortest way out of the hull enters no further zone are preferred, since departures take that way.
        """
        union, targets = shapely.union_all([shape for _, shape in zones]), []
        for volume, shape in zones:
            inscribed_radius = shapely.maximum_inscribed_circle(shape).length
            core = shape.buffer(-min(MAX_TARGET_DEPTH, inscribed_radius / 2))
            fractions = np.arange(TARGETS_PER_ZONE) / TARGETS_PER_ZONE
            points = _to_points(shapely.line_interpolate_point(core.boundary, fractions, normalized=True))
            _, clearances, normals = self.locate(points)
            exits = shapely.linestrings(_to_coordinates(np.stack([points, points - normals * clearances], axis=1)))
            part_counts = shapely.get_num_geometries(shapely.intersection(exits, union))
            targets += [(point, volume.floor, volume.ceiling) for point in points[part_counts == part_counts.min()]]
        return np.array(targets)


def _project(points: Array) -> Array:
    """Return the dot products with NORMALS, of shape (point_count, DIRECTION_COUNT)."""
    products: Array = _to_coordinates(points) @ _to_coordinates(NORMALS).T
    return products


def _to_coordinates(points: Array) -> Array:
    return np.stack([points.real, points.imag], axis=-1)


def _to_points(geometry: shapely.Geometry | Array) -> Array:
    points: Array = shapely.get_coordinates(geometry) @ np.array([1, 1j])
    return points


def _merge_hulls(supports: list[Array]) -> tuple[Array, list[list[int]]]:
    """Merge hulls that are within MIN_HULL_GAP of each other. Return their supports and their indices in `supports`."""
    merged = np.empty((0, DIRECTION_COUNT))
    members: list[list[int]] = []
    for index, support in enumerate(supports):
        group = [index]
        # The gap between hulls a and b along a normal n is -(h_a(n) + h_b(-n)).
        while (close := (merged + np.roll(support, DIRECTION_COUNT // 2)).min(axis=1) > -MIN_HULL_GAP).any():
            support, merged = np.maximum(support, merged[close].max(axis=0)), merged[~close]
            for close_index in np.flatnonzero(close)[::-1]:
                group += members.pop(close_index)
        merged = np.vstack([merged, support])
        members.append(group)
    return merged, members


DEFAULT_VOLUMES = (Volume((100 * np.append(NORMALS, NORMALS[0]),)),)
"""A circle of 100 m at the origin."""
