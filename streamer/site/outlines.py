"""The outline of a zone in latitude and longitude."""

import numpy as np

from streamer.maths.array_types import Floats
from streamer.site.zones import Zone

CIRCLE_VERTEX_COUNT = 128
EARTH_DIAMETER = 12_742_000.0


def compute_outline(zone: Zone) -> list[Floats]:
    """Return the closed rings of `zone`, each (vertex_count + 1, 2): longitude and latitude. A circle is one ring."""
    from pymap3d import aer2geodetic

    angles = np.linspace(0, 2 * np.pi, CIRCLE_VERTEX_COUNT, endpoint=False)[np.r_[:CIRCLE_VERTEX_COUNT, 0]]
    outline = []
    for ring in zone.rings or [zone.radius * np.column_stack([np.sin(angles), np.cos(angles)])]:
        azimuth, slant_range = np.arctan2(*ring.T), np.hypot(*ring.T)
        # A chord of length r dips below the horizon by asin(r / 2R).
        elevation = -np.arcsin(slant_range / EARTH_DIAMETER)
        lat, lon, _ = aer2geodetic(np.degrees(azimuth), np.degrees(elevation), slant_range, zone.lat, zone.lon, 0.0)
        outline.append(np.column_stack([lon, lat]))
    return outline
