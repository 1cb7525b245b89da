// The overview's map: the tracks that pass the filters, the zones of open incidents, and the zone editor.

import { h, updateChildren } from "./dom.js";
import { formatDuration, formatNumber, formatPlural } from "./format.js";
import { SiteMap } from "./map.js";
import { MapFrame } from "./map-frame.js";
import { GREY } from "./model.js";
import { getTrackUrl } from "./route.js";
import { TRAFFIC_COLOURS, describeApproach, renderTraffic } from "./track-rows.js";
import { createZoneEditor } from "./zone-editor.js";

const FORECAST_SECONDS = 30;
/** Below this speed in m/s, the course is noise. */
const MIN_MOVING_SPEED = 1;
/** Fit includes all zones only for a site of at most this many. */
const MAX_FITTED_ZONES = 50;

/** Extrapolate at constant velocity: up to the forecast entry, or else for FORECAST_SECONDS. */
function computeForecast(row, point, frame) {
  const distance = row.speed * (row.timeToEntry || FORECAST_SECONDS) * frame.getUnitsPerMetre(point);
  const radians = (row.course * Math.PI) / 180;
  return [point[0] + distance * Math.sin(radians), point[1] + distance * Math.cos(radians)];
}

function describeTrack(row) {
  return [
    row.name,
    row.authorizedName,
    row.height !== null && `${formatNumber(row.height)} m high`,
    row.speed !== null && `${formatNumber(row.speed)} m/s, course ${Math.round(row.course)}°`,
    row.zone !== null && `${row.zone}: ${describeApproach(row)}`,
    row.isPositionStale && `position from ${formatDuration(row.positionAge)} ago`,
    row.sameAs && `same object as ${row.sameAs.join(", ")}`,
  ]
    .filter(Boolean)
    .join(" · ");
}

export function createLiveMap(session) {
  const { trails } = session;
  let [rows, markers, isFiltered, highlightedName] = [[], [], false, null];
  const geodeticFrame = new MapFrame();

  function getFitPoints() {
    const current = markers.filter(({ isFaded, traffic }) => !isFaded && traffic !== "crewed");
    const points = (current.length && !isFiltered ? current : markers).map(({ point }) => point);
    const includesZones = !points.length || (!isFiltered && session.site.zones.length <= MAX_FITTED_ZONES);
    return includesZones ? points.concat(siteMap.zones.listCorners()) : points;
  }

  const siteMap = new SiteMap("Map of the tracks", getFitPoints);
  const editor = createZoneEditor(siteMap, session, () => showMarkers());
  const details = h("p.map-details", { hidden: true });
  const unplacedNote = h("span");
  const legend = h(
    "div.legend.map-legend",
    h("span.verdict", h("i.key.forecast"), "forecast"),
    h("span.verdict", h("i.glyph.ring"), "incident"),
    renderTraffic("authorized"),
    renderTraffic("crewed"),
    unplacedNote,
  );
  siteMap.controls.append(editor.button);
  siteMap.element.append(details, editor.element);

  function highlightTrack(name) {
    highlightedName = name;
    siteMap.highlightMarker(name);
    const row = name !== null && !editor.isOpen() && rows.find((candidate) => candidate.name === name);
    details.hidden = !row;
    if (row) updateChildren(details, describeTrack(row));
  }
  siteMap.onHover = highlightTrack;
  siteMap.onClick = ({ latlng }, name) => {
    if (editor.isOpen()) editor.addVertex(latlng);
    else if (name !== null) location.hash = getTrackUrl(name);
  };

  function createMarker(row) {
    const trail = trails.byTrack.get(row.name);
    const point = trail.at(-1);
    const isMoving = row.speed >= MIN_MOVING_SPEED;
    return {
      name: row.name,
      point,
      trail,
      colour: TRAFFIC_COLOURS[row.traffic] ?? row.node.colours[row.state] ?? GREY,
      shape: row.node.shapes[row.state] ?? null,
      traffic: row.traffic,
      severity: row.incidentSeverity,
      isFaded: row.stale || row.isPositionStale,
      course: isMoving ? row.course : null,
      forecast: isMoving && computeForecast(row, point, trails.frame),
      label: row.incidentSeverity && row.zone !== null && describeApproach(row),
      links: row.sameAs?.map((name) => trails.byTrack.get(name)?.at(-1)).filter(Boolean),
    };
  }

  function showMarkers() {
    // A zone needs latitude and longitude, so the editor cannot use a frame of local coordinates.
    const hidesTracks = editor.isOpen() && trails.frame.isLocal;
    siteMap.setSite(session.site, hidesTracks ? geodeticFrame : trails.frame);
    if (editor.isOpen()) siteMap.isFollowing = false;
    markers = hidesTracks ? [] : rows.filter(({ name }) => trails.byTrack.has(name)).map(createMarker);
    siteMap.setMarkers(markers);
    const unplacedCount = rows.length - markers.length;
    updateChildren(unplacedNote, unplacedCount > 0 && `${formatPlural(unplacedCount, "track")} not on the map`);
  }

  return {
    element: h("section.card.flush.map-card", { "aria-label": "Map" }, siteMap.element, legend),
    highlightTrack,
    remove: () => siteMap.remove(),
    showIncident({ tracks, zone }) {
      const points = tracks.map((name) => trails.byTrack.get(name)?.at(-1)).filter(Boolean);
      siteMap.showPoints(points.concat(siteMap.zones.listCorners([zone])));
      siteMap.element.scrollIntoView({ block: "nearest" });
    },
    /** `filteredRows` are most urgent first. */
    update(filteredRows, hasFilters) {
      [rows, isFiltered] = [filteredRows, hasFilters];
      showMarkers();
      highlightTrack(highlightedName);
      siteMap.zones.setSeverities(session.incidents.getSeverities((incident) => [incident.zone]));
    },
  };
}
