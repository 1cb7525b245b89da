// Each track's recent points, in the map's frame.

import { MapFrame } from "./map-frame.js";

const MAX_TRAIL_LENGTH = 90;
const MAX_TOTAL_POINTS = 100000;

export class Trails {
  byTrack = new Map();
  frame = new MapFrame();
  #pendingHistory = null;

  /** Store the service's trail history, which replaces the local trails at the next `add`. */
  restore(history) {
    this.#pendingHistory = history;
  }

  /** Add the positions of an overview's `tracks`. `origin` is the site's, or null. */
  add({ track, position }, origin) {
    const frame = MapFrame.select(position, origin, this.frame);
    const previousTrails = frame === this.frame ? this.byTrack : new Map();
    [this.frame, this.byTrack] = [frame, new Map()];
    this.#applyPendingHistory(previousTrails);
    const { lat, lon, x, y } = position;
    const maxLength = Math.max(Math.min(MAX_TRAIL_LENGTH, Math.floor(MAX_TOTAL_POINTS / track.length)), 2);
    track.forEach((name, index) => {
      const point = frame.project({ lat: lat?.[index], lon: lon?.[index], x: x?.[index], y: y?.[index] });
      if (!point) return;
      const trail = previousTrails.get(name) ?? [];
      if (trail.at(-1)?.[0] !== point[0] || trail.at(-1)[1] !== point[1]) trail.push(point);
      trail.splice(0, trail.length - maxLength);
      this.byTrack.set(name, trail);
    });
  }

  #applyPendingHistory(trails) {
    const { track = [], position = {} } = this.#pendingHistory ?? {};
    this.#pendingHistory = null;
    track.forEach((name, trackIndex) => {
      const [lat, lon, x, y] = ["lat", "lon", "x", "y"].map((axis) => position[axis]?.[trackIndex] ?? []);
      const points = (lat.length ? lat : x).map((_, index) =>
        this.frame.project({ lat: lat[index], lon: lon[index], x: x[index], y: y[index] }),
      );
      trails.set(name, points.filter(Boolean));
    });
  }
}
