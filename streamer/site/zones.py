"""A site and its zones, projected to metres."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from streamer.maths.array_types import Floats
from streamer.site.tiles import TileSource

DEFAULT_HORIZON_SECONDS = 30.0
MAX_HORIZON_SECONDS = 300.0

HeightReference = Literal["ground", "sea_level"]


@dataclass(frozen=True, eq=False)
class Zone:
    """A circle or a set of polygons, between two heights.

    The zone's plane is centred on (`lat`, `lon`). A point on the WGS-84 ellipsoid maps to (r sin a, r cos a), where a
    and r are the azimuth and slant range from the centre, as `pymap3d.geodetic2aer` gives them.
    """

    name: str
    lat: float
    lon: float
    radius: float = 0.0
    """Metres; used where `rings` is empty."""
    rings: tuple[Floats, ...] = ()
    """Closed outer and inner rings, each (vertex_count + 1, 2): metres east and north. The even-odd rule applies."""
    floor: float = -math.inf
    ceiling: float = math.inf
    floor_reference: HeightReference = "ground"
    ceiling_reference: HeightReference = "ground"
    """A `sea_level` limit is compared with a reading's `altitude`, allowing for an unknown datum."""
    ground_elevation: float | None = None
    """Metres, in the datum of the readings' `altitude`."""
    horizon: float = DEFAULT_HORIZON_SECONDS


@dataclass(frozen=True, eq=False)
class Site:
    """Zones, and the origin of readings that give `x` and `y`. Several zones may be volumes of one name."""

    zones: tuple[Zone, ...]
    lat: float
    lon: float
    warnings: list[str] = field(default_factory=list)
    tiles: TileSource | None = None
    path: Path | None = None
    """The file from which the site was loaded."""
