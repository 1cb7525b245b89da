"""Conversions on the surface of the WGS-84 ellipsoid, for use inside kernels, where pymap3d cannot be called."""

import math

from streamer.maths.jit import inlined

SEMI_MAJOR_AXIS = 6_378_137.0
ECCENTRICITY_SQUARED = 6.694379990141e-3

Vector3 = tuple[float, float, float]


@inlined
def compute_metres_per_degree(lat: float) -> tuple[float, float]:
    """Return the lengths of one degree of longitude and of latitude: N cos(lat) and M, times pi / 180."""
    sine = math.sin(math.radians(lat))
    w_squared = 1 - ECCENTRICITY_SQUARED * sine**2
    normal = math.radians(SEMI_MAJOR_AXIS) / math.sqrt(w_squared)
    return normal * math.sqrt(max(1 - sine**2, 1e-18)), normal * (1 - ECCENTRICITY_SQUARED) / w_squared


@inlined
def convert_to_ecef(lat: float, lon: float) -> Vector3:
    """Return the Earth-centred, Earth-fixed coordinates in metres of a point at height 0."""
    sine = math.sin(math.radians(lat))
    normal = SEMI_MAJOR_AXIS / math.sqrt(1 - ECCENTRICITY_SQUARED * sine**2)
    axial = normal * math.sqrt(1 - sine**2)
    lon = math.radians(lon)
    return axial * math.cos(lon), axial * math.sin(lon), normal * (1 - ECCENTRICITY_SQUARED) * sine


@inlined
def convert_to_geodetic(x: float, y: float, z: float) -> tuple[float, float]:
    """Return latitude and longitude in degrees. The error is under 4 mm for each metre of the point's height."""
    lat = math.atan2(z, (1 - ECCENTRICITY_SQUARED) * math.sqrt(x * x + y * y))
    return math.degrees(lat), math.degrees(math.atan2(y, x))


@inlined
def wrap_longitude(degrees: float) -> float:
    return degrees - 360.0 * math.floor(degrees / 360.0 + 0.5)
