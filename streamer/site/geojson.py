"""Zones from GeoJSON features (RFC 7946)."""

import functools
import math
import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from streamer.errors import InputError, format_unknown_name, format_value
from streamer.site.footprints import Footprint, parse_position, project_polygons, validate_radius
from streamer.site.validation import Diagnostics, is_blank, parse_name, parse_number
from streamer.site.zones import DEFAULT_HORIZON_SECONDS, MAX_HORIZON_SECONDS, Zone

PROPERTY_UNITS = {"radius": "m", "ground_elevation": "m", "floor": "m", "ceiling": "m", "horizon": "s"}
PROPERTY_NAMES = ("name", *PROPERTY_UNITS)
MIN_NAME_SIMILARITY = 0.7
# WGS 84 in two and three dimensions, and the datums within about 2 m of it: ETRS89, NAD83, GDA94, GDA2020, NZGD2000.
GEOGRAPHIC_CRS = re.compile(r"(?i)(CRS:?84h?|WGS ?84|\b(4326|4979|4258|4269|4283|7844|4167))$")


def validate_crs(crs: object) -> None:
    """Raise InputError unless the `crs` member (GeoJSON 2008) is absent or names WGS 84 degrees."""
    name = crs
    if isinstance(crs, Mapping) and isinstance(properties := crs.get("properties"), Mapping):
        name = properties.get("name") or properties.get("code") or properties.get("href") or crs
    if name is not None and not (isinstance(name, str | int) and GEOGRAPHIC_CRS.search(str(name))):
        raise InputError(f"{format_value(name)} is not WGS 84 longitude and latitude; export the file in EPSG:4326")


def parse_features(features: Sequence[object], diagnostics: Diagnostics) -> list[Zone]:
    """Return a zone for each valid feature, and record the errors of the others in `diagnostics`."""
    diagnostics.count_size(zone_count=len(features))
    zones: dict[str, Zone] = {}
    feature_numbers: dict[str, int] = {}
    for number, feature in enumerate(features, 1):
        location, name = f"feature {number}", ""
        if not isinstance(feature, Mapping) or not isinstance(feature.get("properties") or {}, Mapping):
            diagnostics.add_error(location, "expected an object whose members geometry and properties are objects")
            continue
        error_count = len(diagnostics.errors)
        properties = _select_properties(feature, location, diagnostics)
        with diagnostics.collect_errors(location):
            if "name" not in properties:
                raise InputError('name is missing; add a property such as "name": "yard"')
            name = parse_name("name", properties["name"])
            location = f"{location} ({format_value(name)})"
            if feature_numbers.setdefault(name, number) != number:
                diagnostics.add_error(location, f"duplicate name: feature {feature_numbers[name]} has it; rename one")
        _warn_of_misspellings(feature, properties, location, diagnostics)
        numbers = _parse_numbers(properties, location, diagnostics)
        with diagnostics.collect_errors(location):
            footprint = _parse_geometry(feature.get("geometry"), "radius" in properties, diagnostics)
            if not footprint.rings and "radius" in numbers:
                validate_radius(numbers["radius"])
                footprint = footprint._replace(radius=numbers["radius"])
            if len(diagnostics.errors) == error_count:
                zones[location] = _create_zone(name, footprint, numbers)
    _detect_swapped_zones(zones, diagnostics)
    return list(zones.values())


def _normalize_key(key: object) -> str:
    return re.sub(r"[\s_-]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(key)[:80].strip())).lower()


@functools.lru_cache(maxsize=1024)
def _match_property(key: object) -> tuple[str | None, bool]:
    """Return the property name that is most similar to `key`, if any, and whether `key` is a spelling of it."""
    normalized_key = _normalize_key(key)
    matches = get_close_matches(normalized_key, PROPERTY_NAMES, n=1, cutoff=MIN_NAME_SIMILARITY)
    return (matches[0] if matches else None), normalized_key in PROPERTY_NAMES


def _select_properties(feature: Mapping[str, Any], location: str, diagnostics: Diagnostics) -> dict[str, object]:
    """Return the known properties that have a value. An exact key takes precedence over one such as `Name`."""
    raw_properties = feature.get("properties") or {}
    properties: dict[str, object] = {}
    for key, value in sorted(raw_properties.items(), key=lambda item: item[0] not in PROPERTY_NAMES):
        name, is_spelling = _match_property(key)
        if not name or not is_spelling or is_blank(value):
            continue
        if name not in properties:
            properties[name] = value
        elif properties[name] != value:
            diagnostics.add_warning(location, f"property {format_value(key)} is ignored, because {name} is also given")
    return properties


def _warn_of_misspellings(
    feature: Mapping[str, Any], properties: Mapping[str, object], location: str, diagnostics: Diagnostics
) -> None:
    for key, value in (feature.get("properties") or {}).items():
        name, _ = _match_property(key)
        if name and name not in properties and not is_blank(value):
            diagnostics.add_warning(
                location, f"unknown property {format_value(key)} is ignored; did you mean {name!r}?"
            )
    for name in PROPERTY_NAMES:
        if name in feature and name not in properties:
            diagnostics.add_warning(location, f"{name} is ignored outside properties; move it there")


def _parse_numbers(properties: Mapping[str, object], location: str, diagnostics: Diagnostics) -> dict[str, float]:
    numbers: dict[str, float] = {}
    for key, unit in PROPERTY_UNITS.items():
        if key in properties:
            with diagnostics.collect_errors(location):
                numbers[key] = parse_number(key, properties[key], unit)
    floor, ceiling = numbers.get("floor", 0.0), numbers.get("ceiling", math.inf)
    if ceiling <= 0:
        diagnostics.add_error(location, f"ceiling is {ceiling:g} m; give a height above the ground, or omit it")
    elif floor >= ceiling:
        diagnostics.add_error(location, f"floor {floor:g} m is not below ceiling {ceiling:g} m; correct one of them")
    if not 0 < (horizon := numbers.get("horizon", DEFAULT_HORIZON_SECONDS)) <= MAX_HORIZON_SECONDS:
        diagnostics.add_error(
            location, f"horizon is {horizon:g} s; it must be above 0 and at most {MAX_HORIZON_SECONDS:g}"
        )
    return numbers


def _parse_geometry(geometry: object, has_radius: bool, diagnostics: Diagnostics) -> Footprint:
    if not isinstance(geometry, Mapping):
        raise InputError("geometry is missing; a zone is a Polygon, a MultiPolygon, or a Point with a radius")
    geometry_type, coordinates = geometry.get("type"), geometry.get("coordinates")
    match str(geometry_type).lower():
        case "polygon":
            return project_polygons([coordinates], diagnostics)
        case "multipolygon":
            return project_polygons(coordinates, diagnostics)
        case "point" if has_radius:
            return Footprint(*parse_position("coordinates", coordinates))
        case "point":
            raise InputError('radius is missing; a Point needs a property such as "radius": 200, in metres')
        case "linestring" | "multilinestring" | "multipoint" | "geometrycollection":
            raise InputError(
                f"a {geometry_type} is not a zone; use a Polygon, a MultiPolygon, or a Point with a radius"
            )
    raise InputError(format_unknown_name("geometry type", geometry_type, ["Polygon", "MultiPolygon", "Point"]))


def _create_zone(name: str, footprint: Footprint, numbers: Mapping[str, float]) -> Zone:
    floor = numbers.get("floor", 0.0)
    return Zone(
        name,
        *footprint,
        # A height relative to the take-off point can be negative, and must not be below a floor at ground level.
        floor=floor if floor > 0 else -math.inf,
        ceiling=numbers.get("ceiling", math.inf),
        ground_elevation=numbers.get("ground_elevation"),
        horizon=numbers.get("horizon", DEFAULT_HORIZON_SECONDS),
    )


def is_swapped(lat: float, lon: float, reference: Zone) -> bool:
    """Return whether a position is over 5 degrees from `reference`, but within 0.5 with its coordinates swapped."""
    position = (reference.lat, reference.lon)
    return math.dist((lat, lon), position) > 5 and math.dist((lon, lat), position) < 0.5


def _detect_swapped_zones(zones: Mapping[str, Zone], diagnostics: Diagnostics) -> None:
    """Record an error for each zone that `is_swapped` relative to the first. `zones` is keyed by location."""
    first_zone = next(iter(zones.values()), None)
    for location, zone in zones.items():
        if first_zone and is_swapped(zone.lat, zone.lon, first_zone):
            diagnostics.add_error(
                location,
                f"the coordinates of this zone or of {format_value(first_zone.name)} appear to be swapped; "
                "write [longitude, latitude]",
            )
