"""A site's zones, for `check`."""

import math
from typing import Any

from streamer.cli.options import format_for_terminal, print_table
from streamer.site.binding import count_zones
from streamer.site.zones import HeightReference, Site, Zone

MAX_TABLE_ROWS = 100


def describe_site(site: Site) -> dict[str, Any]:
    """Return the site as JSON data. An absent limit is null."""
    return {"origin": {"lat": site.lat, "lon": site.lon}, "zones": [_describe_zone(zone) for zone in site.zones]}


def _describe_zone(zone: Zone) -> dict[str, Any]:
    return {
        "name": zone.name,
        "lat": zone.lat,
        "lon": zone.lon,
        "radius": None if zone.rings else zone.radius,
        "vertex_count": _count_vertices(zone),
        "floor": zone.floor if math.isfinite(zone.floor) else None,
        "floor_reference": zone.floor_reference,
        "ceiling": zone.ceiling if math.isfinite(zone.ceiling) else None,
        "ceiling_reference": zone.ceiling_reference,
        "ground_elevation": zone.ground_elevation,
        "horizon": zone.horizon,
    }


def print_site(site: Site, source: str) -> None:
    """Print a table of at most MAX_TABLE_ROWS zones, and a summary line."""
    rows = (
        (
            zone.name,
            _format_position(zone.lat, zone.lon),
            _format_shape(zone),
            _format_limit(zone.floor, zone.floor_reference),
            _format_limit(zone.ceiling, zone.ceiling_reference),
            "" if zone.ground_elevation is None else f"{zone.ground_elevation:g} m",
            f"{zone.horizon:g} s",
        )
        for zone in site.zones[:MAX_TABLE_ROWS]
    )
    print_table(("zone", "centre", "shape", "floor", "ceiling", "ground", "horizon"), rows)
    if len(site.zones) > MAX_TABLE_ROWS:
        print(f"{len(site.zones) - MAX_TABLE_ROWS:,} more rows are omitted; --json lists all")
    print(
        format_for_terminal(
            f"{source}: no errors; zones: {count_zones(site):,}; origin {_format_position(site.lat, site.lon)}"
        )
    )


def _count_vertices(zone: Zone) -> int:
    return sum(len(ring) - 1 for ring in zone.rings)


def _format_position(lat: float, lon: float) -> str:
    """The hemisphere letters expose swapped coordinates that are both in range."""
    return f"{abs(lat):.5f} {'S' if lat < 0 else 'N'}, {abs(lon):.5f} {'W' if lon < 0 else 'E'}"


def _format_shape(zone: Zone) -> str:
    if not zone.rings:
        return f"circle, radius {zone.radius:g} m"
    width, height = (
        max(ring[:, axis].max() for ring in zone.rings) - min(ring[:, axis].min() for ring in zone.rings)
        for axis in (0, 1)
    )
    return f"polygon, {width:,.0f} x {height:,.0f} m, {_count_vertices(zone):,} vertices"


def _format_limit(height: float, reference: HeightReference) -> str:
    return f"{height:g} m {'AGL' if reference == 'ground' else 'AMSL'}" if math.isfinite(height) else "none"
