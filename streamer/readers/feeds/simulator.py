"""Converts a site to the simulator's airspace, and simulated traffic to events."""

import math
import time
from collections.abc import Iterable, Iterator

import numpy as np

from simulators.airspace import Airspace, Volume
from simulators.traffic import Delivery, Scan
from streamer.engine.events import Frame
from streamer.errors import InputError, format_value
from streamer.protocol.payloads import InputEvent, from_record
from streamer.site.outlines import compute_outline
from streamer.site.zones import HeightReference, Site, Zone

MAX_SITE_RADIUS_METRES = 300_000
"""The simulator flies on one tangent plane. At this distance from its origin, lengths are 0.1% off."""


def build_airspace(site: Site) -> Airspace:
    """Project the zones of `site` to the plane that is tangent at its origin."""
    from pymap3d import geodetic2enu

    volumes = []
    for zone in site.zones:
        rings = []
        for ring in compute_outline(zone):
            east, north, up = geodetic2enu(ring[:, 1], ring[:, 0], 0.0, site.lat, site.lon, 0.0)
            if (distance := np.linalg.norm([east, north, up], axis=0).max()) > MAX_SITE_RADIUS_METRES:
                raise InputError(
                    f"zone {format_value(zone.name)} extends {distance / 1000:,.0f} km from the site's origin, and the "
                    f"simulator's maximum is {MAX_SITE_RADIUS_METRES // 1000} km; use a file of the nearby zones"
                )
            rings.append(north + 1j * east)
        floor = _convert_to_height(zone, zone.floor, zone.floor_reference, -math.inf)
        ceiling = _convert_to_height(zone, zone.ceiling, zone.ceiling_reference, math.inf)
        volumes.append(Volume(tuple(rings), floor, ceiling))
    return Airspace(volumes, (site.lat, site.lon))


def _convert_to_height(zone: Zone, limit: float, reference: HeightReference, default: float) -> float:
    """Return `limit` in metres above the ground, or `default` if that needs an unknown `ground_elevation`."""
    if reference == "ground":
        return limit
    return default if zone.ground_elevation is None else limit - zone.ground_elevation


def traffic_to_events(traffic: Iterable[Delivery], *, frames: bool = False) -> Iterator[InputEvent]:
    """Yield a reading per track, or with `frames`, a frame per scan. The ground truth is omitted."""
    for delivery in traffic:
        if frames and isinstance(delivery, Scan):
            yield Frame(delivery.track, delivery.t, delivery.values, delivery.sensor)
        else:
            now = time.time()
            yield from (from_record(record, now) for record in delivery.records())
