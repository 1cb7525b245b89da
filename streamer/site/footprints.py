"""The horizontal extent of a zone: GeoJSON coordinates, validated and projected to the zone's plane."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from streamer.errors import InputError, format_value
from streamer.maths.array_types import Floats
from streamer.site.validation import Diagnostics, parse_number

MAX_EXTENT_METRES = 1_000_000.0
MAX_EDGE_DEGREES = 0.02
"""An edge is straight in longitude and latitude (RFC 7946, 3.1.1). One of this length is within 0.2 m of its chord."""
ANTIMERIDIAN_MARGIN_DEGREES = 10.0
"""Web maps continue a ring that crosses the antimeridian with longitudes above 180."""


class Footprint(NamedTuple):
    """The fields of a `Zone` that follow its name."""

    lat: float
    lon: float
    radius: float = 0.0
    rings: tuple[Floats, ...] = ()


def parse_position(key: str, position: object) -> tuple[float, float]:
    """Return (lat, lon) of a GeoJSON position, [longitude, latitude] with an optional altitude."""
    if not isinstance(position, list | tuple) or len(position) < 2:
        raise InputError(f"{key} is {format_value(position)}; expected [longitude, latitude]")
    lon, lat = parse_number(f"{key}: longitude", position[0]), parse_number(f"{key}: latitude", position[1])
    if abs(lon) <= 180 and abs(lat) <= 90:
        return lat, lon
    if abs(lon) <= 90 and abs(lat) <= 180:
        remedy = "the coordinates appear to be swapped; write [longitude, latitude]"
    elif max(abs(lon), abs(lat)) > 1000:
        remedy = "the coordinates appear to be projected; export the file in WGS 84 (EPSG:4326)"
    else:
        remedy = "write [longitude, latitude] in degrees"
    violation = f"latitude {lat:.10g} is outside -90 to 90"
    if abs(lon) > 180:
        violation = f"longitude {lon:.10g} is outside -180 to 180"
    raise InputError(f"{key}: {violation}; {remedy}")


def validate_radius(radius: float) -> None:
    if not 0 < radius <= MAX_EXTENT_METRES:
        raise InputError(f"radius is {radius:g} m; it must be above 0 and at most {MAX_EXTENT_METRES:,.0f}")


def project_polygons(
    polygons: object, diagnostics: Diagnostics, on_repair: Callable[[str], None] | None = None
) -> Footprint:
    """Project the union of `polygons`, the coordinates of a MultiPolygon, to a plane at its centroid.

    An invalid polygon raises InputError, unless `on_repair` is given: then it is repaired, and `on_repair` is called
    with the reason.
    """
    import shapely

    parts = [[_parse_ring(ring) for ring in _require_array(polygon)] for polygon in _require_array(polygons)]
    input_vertex_count = sum(len(ring) for rings in parts for ring in rings)
    diagnostics.count_size(vertex_count=input_vertex_count)
    reference_lon = parts[0][0][0, 0]
    for rings in parts:
        for ring in rings:
            # Longitudes become continuous across the antimeridian, which also joins parts that were cut there.
            ring[:, 0] -= 360 * np.round((ring[:, 0] - reference_lon) / 360)
    shapes = [_create_polygon(rings, on_repair) for rings in parts]
    union = shapes[0] if len(shapes) == 1 else shapely.union_all(shapes)
    centre_lon, centre_lat = shapely.get_coordinates(shapely.centroid(union))[0].tolist()
    # The limit is checked before densification, which would multiply the vertices of an oversized zone.
    diagnostics.count_size(vertex_count=int(union.length / MAX_EDGE_DEGREES))
    dense_union = shapely.segmentize(union, MAX_EDGE_DEGREES)
    points = _project_points(shapely.get_coordinates(dense_union), centre_lat, centre_lon)
    ring_sizes = shapely.get_num_coordinates(shapely.get_rings(shapely.get_parts(dense_union)))
    projected_rings = tuple(np.split(points, np.cumsum(ring_sizes)[:-1]))
    return Footprint(centre_lat, centre_lon - 360 * round(centre_lon / 360), rings=projected_rings)


def _require_array(value: object) -> list[Any] | tuple[Any, ...]:
    if not isinstance(value, list | tuple) or not value:
        raise InputError(
            f"coordinates: found {format_value(value)}; a polygon is an array of rings, [[[lon, lat], ...]]"
        )
    return value


def _parse_ring(ring: object) -> Floats:
    """Return longitudes and latitudes, shape (vertex_count, 2). The ring need not be closed."""
    positions = _require_array(ring)
    vertices: Floats = np.empty(0)
    with suppress(TypeError, ValueError, KeyError, OverflowError):
        vertices = np.array([position[:2] for position in positions], dtype=np.float64)
    if vertices.shape != (len(positions), 2) or not _is_in_range(vertices):
        if not any(isinstance(position, list | tuple) for position in positions):
            raise InputError("coordinates: a level of brackets is missing; a polygon is [[[lon, lat], ...]]")
        vertices = np.array(
            [parse_position(f"vertex {number}", position)[::-1] for number, position in enumerate(positions, 1)]
        )
    if len(vertices) - (vertices[0] == vertices[-1]).all() < 3:
        raise InputError("coordinates: a ring needs at least 3 distinct vertices")
    return vertices


def _is_in_range(vertices: Floats) -> bool:
    magnitudes = np.abs(vertices)
    max_lon, max_lat = magnitudes.max(axis=0).tolist()
    if max_lon > 180:
        min_lon = magnitudes[:, 0].min()
        return bool(min_lon <= 180 and max_lon - min_lon <= ANTIMERIDIAN_MARGIN_DEGREES and max_lat <= 90)
    return bool(max_lon <= 180 and max_lat <= 90)


def _create_polygon(rings: list[Floats], on_repair: Callable[[str], None] | None) -> Any:
    import shapely

    polygon = shapely.polygons(rings[0], [shapely.linearrings(hole) for hole in rings[1:]] or None)
    if shapely.is_valid(polygon):
        return polygon
    reason = shapely.is_valid_reason(polygon).replace("[", " at [").lower()
    if on_repair:
        repaired = shapely.make_valid(polygon, method="structure", keep_collapsed=False)
        if not repaired.is_empty:
            on_repair(reason)
            return repaired
    raise InputError(
        f"invalid polygon: {reason}; it must have an area, its edges must not cross, "
        "and its holes must be inside the outer ring"
    )


def _project_points(vertices: Floats, centre_lat: float, centre_lon: float) -> Floats:
    """Map longitudes and latitudes to metres east and north, as `Zone` defines them."""
    from pymap3d import geodetic2aer

    azimuth, _, slant_range = geodetic2aer(vertices[:, 1], vertices[:, 0], 0.0, centre_lat, centre_lon, 0.0)
    if (extent := slant_range.max()) > MAX_EXTENT_METRES:
        lon, lat = vertices[slant_range.argmax()]
        raise InputError(
            f"[{lon:.10g}, {lat:.10g}] is {extent / 1000:,.0f} km from the zone's centre, and the maximum is "
            f"{MAX_EXTENT_METRES / 1000:,.0f} km; check for a swapped or mistyped vertex, or split the zone"
        )
    azimuth = np.radians(azimuth)
    return np.column_stack([slant_range * np.sin(azimuth), slant_range * np.cos(azimuth)])
