// The map's coordinate frame. A point is [east, north] in the Web Mercator plane, in metres at the equator.
// Local `x` and `y` are placed at the site's origin. Without a site, and if most tracks have them, they are the plane.

const EARTH_RADIUS = 6378137;
const ECCENTRICITY_SQUARED = 0.00669438;
const MAX_LATITUDE = 85.05;
const RADIANS = Math.PI / 180;

export const toLatLng = (point) => L.CRS.EPSG3857.unproject(L.point(point));
export function fromLatLng(latLng) {
  const { x, y } = L.CRS.EPSG3857.project(latLng);
  return [x, y];
}

/** Return the longitude that equals `lon` modulo 360 and is nearest to `referenceLon`. */
export const unwrapLongitude = (lon, referenceLon) => lon - 360 * Math.round((lon - referenceLon) / 360);

export class MapFrame {
  /** `origin` is the site's {lat, lon, x, y}, or null. Longitudes are continuous within 180° of `referenceLon`. */
  constructor({ isLocal = false, origin = null, referenceLon = origin?.lon ?? 0 } = {}) {
    Object.assign(this, { isLocal, origin, referenceLon });
  }

  /** Select the frame for the `position` columns of an overview. Return `previous` if it still applies. */
  static select({ x = [], lon = [] }, origin, previous) {
    const [localCount, longitudes] = [
      x.filter((value) => value !== null).length,
      lon.filter((value) => value !== null),
    ];
    if (origin) return origin === previous?.origin ? previous : new MapFrame({ origin });
    const isLocal = localCount > longitudes.length;
    const referenceLon = Math.abs(longitudes[0] ?? 0) > 90 ? Math.sign(longitudes[0]) * 180 : 0;
    const hasPositions = localCount + longitudes.length > 0;
    const isUnchanged = isLocal === previous?.isLocal && previous.hasPositions;
    if (previous && !previous.origin && (isUnchanged || !hasPositions)) return previous;
    return Object.assign(new MapFrame({ isLocal, referenceLon }), { hasPositions });
  }

  /** Return the point of a position, or null if this frame cannot place it. */
  project({ lat, lon, x, y }) {
    if (lat != null && lon != null && !this.isLocal) {
      const latitude = Math.max(Math.min(lat, MAX_LATITUDE), -MAX_LATITUDE) * RADIANS;
      const east = EARTH_RADIUS * unwrapLongitude(lon, this.referenceLon) * RADIANS;
      return [east, EARTH_RADIUS * Math.asinh(Math.tan(latitude))];
    }
    if (x == null || y == null) return null;
    if (this.isLocal) return [x, y];
    return this.origin && this.project(this.convertLocalPosition(x - this.origin.x, y - this.origin.y));
  }

  /** Convert metres from the origin in its tangent plane to degrees, to the second order in `east`. */
  convertLocalPosition(east, north) {
    const latitude = this.origin.lat * RADIANS;
    const scale = 1 - ECCENTRICITY_SQUARED * Math.sin(latitude) ** 2;
    const normalRadius = EARTH_RADIUS / Math.sqrt(scale);
    const meridianRadius = (normalRadius * (1 - ECCENTRICITY_SQUARED)) / scale;
    const newLatitude = latitude + (north - (east ** 2 * Math.tan(latitude)) / (2 * normalRadius)) / meridianRadius;
    return {
      lat: newLatitude / RADIANS,
      lon: this.origin.lon + east / (normalRadius * Math.cos(newLatitude)) / RADIANS,
    };
  }

  /** Return the plane's units per metre on the ground at `point`. */
  getUnitsPerMetre(point) {
    return this.isLocal ? 1 : Math.cosh(point[1] / EARTH_RADIUS);
  }

  measureDistance(from, to) {
    if (!this.isLocal) return L.CRS.Earth.distance(from, to);
    return L.point(fromLatLng(from)).distanceTo(fromLatLng(to));
  }

  formatPosition(latLng) {
    if (!this.isLocal) return `${latLng.lat.toFixed(5)}, ${unwrapLongitude(latLng.lng, 0).toFixed(5)}`;
    const [x, y] = fromLatLng(latLng).map(Math.round);
    return `x ${x + 0} m, y ${y + 0} m`;
  }
}
