// The site's zones on the map. Only the largest of those in view are drawn, because a site can have 50,000.

import { unwrapRing } from "./map-background.js";
import { fromLatLng } from "./map-frame.js";

const MAX_DRAWN_ZONES = 500;

export class ZoneLayer {
  #zones = [];
  #severities = new Map();
  /** The drawn zones, each with `name`, `bounds` and the points `corners`. */
  visibleZones = [];

  constructor(map) {
    this.map = map;
    map.on("moveend", () => this.#selectVisibleZones());
  }

  /** `zones` are those of /api/zones. */
  setZones(zones, referenceLon) {
    for (const { polygon } of this.visibleZones) polygon.remove();
    this.#zones = zones.map(({ name, rings }) => {
      const latLngs = rings.map((ring) => unwrapRing(ring, referenceLon));
      const bounds = L.latLngBounds(latLngs.flat());
      const corners = [bounds.getSouthWest(), bounds.getNorthEast()].map(fromLatLng);
      return { name, latLngs, bounds, corners, size: L.point(corners[0]).distanceTo(corners[1]) };
    });
    this.#zones.sort((a, b) => b.size - a.size);
    this.visibleZones = [];
    this.#selectVisibleZones();
  }

  /** `severities` maps the name of a zone to the worst severity of its open incidents. */
  setSeverities(severities) {
    this.#severities = severities;
    for (const { name, polygon } of this.visibleZones)
      polygon.getElement().dataset.severity = severities.get(name) ?? "";
  }

  /** Return the corner points of the zones that have one of `names`, or of all zones. */
  listCorners(names) {
    return this.#zones.filter(({ name }) => !names || names.includes(name)).flatMap(({ corners }) => corners);
  }

  #selectVisibleZones() {
    const view = this.map.getBounds().pad(0.3);
    const inView = this.#zones.filter(({ bounds }) => view.intersects(bounds));
    inView.sort((a, b) => this.#severities.has(b.name) - this.#severities.has(a.name));
    const selected = new Set(inView.slice(0, MAX_DRAWN_ZONES));
    for (const zone of this.visibleZones) if (!selected.has(zone)) zone.polygon.remove();
    for (const zone of selected)
      (zone.polygon ??= L.polygon(zone.latLngs, { className: "zone", interactive: false, smoothFactor: 0.2 })).addTo(
        this.map,
      );
    this.visibleZones = [...selected];
    this.setSeverities(this.#severities);
  }
}
