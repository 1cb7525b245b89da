"""Zones from UAS geographical zones in the JSON format of EUROCAE ED-269."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from streamer.errors import InputError, format_unknown_name, format_value
from streamer.site.footprints import Footprint, parse_position, project_polygons, validate_radius
from streamer.site.validation import Diagnostics, is_blank, parse_name, parse_number
from streamer.site.zones import HeightReference, Zone

METRES_PER_UNIT = {"M": 1.0, "FT": 0.3048}
HEIGHT_REFERENCES: dict[str, HeightReference] = {"AGL": "ground", "AMSL": "sea_level"}


def is_geozone(entry: object) -> bool:
    """An ED-269 zone has an array of volumes where a GeoJSON feature has a geometry object."""
    return (
        isinstance(entry, Mapping)
        and entry.get("type") != "Feature"
        and (isinstance(entry.get("geometry"), list | tuple) or "identifier" in entry)
    )


def parse_geozones(geozones: Sequence[object], diagnostics: Diagnostics) -> list[Zone]:
    """Return a zone for each valid volume, and record the errors of the others in `diagnostics`."""
    volumes_by_label: dict[tuple[str, str], list[Zone]] = {}
    for number, geozone in enumerate(geozones, 1):
        with diagnostics.collect_errors(f"zone {number}"):
            if not isinstance(geozone, Mapping):
                raise InputError("expected an object with the members identifier and geometry")
            identifier, name = (
                "" if is_blank(geozone.get(key)) else parse_name(key, geozone[key]) for key in ("identifier", "name")
            )
            if not (name or identifier):
                raise InputError("identifier is missing; add one")
            volumes = _parse_geozone(geozone, f"zone {number} ({format_value(identifier or name)})", diagnostics)
            if volumes:
                volumes_by_label.setdefault((name or identifier, identifier), []).extend(volumes)
    name_counts = Counter(name for name, _ in volumes_by_label)
    return [
        replace(volume, name=f"{name} ({identifier})" if name_counts[name] > 1 and identifier else name)
        for (name, identifier), volumes in volumes_by_label.items()
        for volume in volumes
    ]


def _parse_geozone(geozone: Mapping[str, Any], location: str, diagnostics: Diagnostics) -> list[Zone]:
    """Return the volumes of `geozone`, without names."""
    if geozone.get("restriction") == "NO_RESTRICTION":
        # A track inside such a zone would have it as its most urgent zone, which would mask a protected one.
        diagnostics.add_warning(location, "not loaded, because restriction is NO_RESTRICTION")
        return []
    if not _is_permanent(geozone.get("applicability")):
        diagnostics.add_warning(location, "applicability is ignored; the zone is protected at all times")
    volumes = geozone.get("geometry")
    volumes = [volumes] if isinstance(volumes, Mapping) else volumes
    if not isinstance(volumes, list | tuple) or not volumes:
        diagnostics.add_error(
            location, f"geometry is {format_value(volumes)}; expected an array of at least one volume"
        )
        return []
    diagnostics.count_size(zone_count=len(volumes))
    zones = []
    for number, volume in enumerate(volumes, 1):
        volume_location = f"{location}, volume {number}" if len(volumes) > 1 else location
        with diagnostics.collect_errors(volume_location):
            zones.append(_parse_volume(volume, volume_location, diagnostics))
    return zones


def _is_permanent(applicability: object) -> bool:
    periods = applicability if isinstance(applicability, list | tuple) else [applicability]
    return not applicability or any(
        isinstance(period, Mapping) and period.get("permanent") == "YES" for period in periods
    )


def _parse_volume(volume: object, location: str, diagnostics: Diagnostics) -> Zone:
    if not isinstance(volume, Mapping) or not isinstance(projection := volume.get("horizontalProjection"), Mapping):
        raise InputError("horizontalProjection is missing; each volume needs a Circle or a Polygon")
    scale = METRES_PER_UNIT[_parse_code(volume, "uomDimensions", METRES_PER_UNIT)]
    floor, floor_reference = _parse_limit(volume, "lower", scale, -math.inf)
    ceiling, ceiling_reference = _parse_limit(volume, "upper", scale, math.inf)
    if floor_reference == ceiling_reference and floor > ceiling:
        raise InputError(f"lowerLimit {floor / scale:g} is above upperLimit {ceiling / scale:g}; correct one of them")
    if (floor, floor_reference) == (ceiling, ceiling_reference) or ceiling <= 0:
        diagnostics.add_warning(location, "the vertical limits enclose no airspace, so they are ignored")
        floor, ceiling = -math.inf, math.inf
    if floor <= 0:
        floor, floor_reference = -math.inf, "ground"
    footprint = _parse_projection(projection, scale, location, diagnostics)
    return Zone("", *footprint, floor, ceiling, floor_reference, ceiling_reference)


def _parse_code(volume: Mapping[str, Any], key: str, codes: Mapping[str, object]) -> str:
    if is_blank(value := volume.get(key)):
        raise InputError(f"{key} is missing; give {' or '.join(codes)}")
    if not isinstance(value, str) or value.strip().upper() not in codes:
        raise InputError(f"{key} is {format_value(value)}; give {' or '.join(codes)}")
    return value.strip().upper()


def _parse_limit(volume: Mapping[str, Any], side: str, scale: float, default: float) -> tuple[float, HeightReference]:
    """Return the `side` ("lower" or "upper") limit in metres, and its reference."""
    if is_blank(limit := volume.get(f"{side}Limit")):
        return default, "ground"
    reference = HEIGHT_REFERENCES[_parse_code(volume, f"{side}VerticalReference", HEIGHT_REFERENCES)]
    return parse_number(f"{side}Limit", limit) * scale, reference


def _parse_projection(
    projection: Mapping[str, Any], scale: float, location: str, diagnostics: Diagnostics
) -> Footprint:
    def warn_of_repair(reason: str) -> None:
        diagnostics.add_warning(location, f"invalid polygon ({reason}); the area that it encloses is used")

    match str(projection.get("type")).lower():
        case "circle":
            radius = parse_number("radius", projection.get("radius")) * scale
            validate_radius(radius)
            return Footprint(*parse_position("center", projection.get("center")), radius)
        case "polygon":
            # The publisher, not the user, maintains the file, so one invalid polygon must not reject all of it.
            return project_polygons([projection.get("coordinates")], diagnostics, warn_of_repair)
    raise InputError(format_unknown_name("horizontalProjection type", projection.get("type"), ["Circle", "Polygon"]))
