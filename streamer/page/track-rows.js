// One row for each track of an overview, and the order of urgency.

import { h } from "./dom.js";
import { formatDistance, formatDuration } from "./format.js";

export const TRAFFIC_COLOURS = { authorized: "#009e73", crewed: "#8a6fe0" };
/** An entry that is further ahead than this, and improbable within the zone's horizon, is not shown as a forecast. */
const MAX_ENTRY_SECONDS = 60;
const compareNames = new Intl.Collator("en", { numeric: true }).compare;
let nameRanks = new Map();

export const renderTraffic = (traffic) =>
  h("span.verdict", h(`i.glyph.${traffic}`, { style: { background: TRAFFIC_COLOURS[traffic] } }), traffic);

export const formatEntryTime = (seconds) => formatDuration(Math.max(Math.round(seconds), 1));

/** Describe a track's relation to its zone. */
export function describeApproach({ distance, timeToEntry }) {
  if (distance === 0) return "inside";
  return timeToEntry === null ? formatDistance(distance) : `in ${formatEntryTime(timeToEntry)}`;
}

/** Compare numbers in ascending order, with null last. */
export const compareNullable = (a, b) => (a === b ? 0 : (a ?? Infinity) - (b ?? Infinity));
export const getEntrySeconds = (row) => (row.distance === 0 ? -1 : row.timeToEntry);

/** Unexplained traffic first; then the worst verdict, the earliest entry into a zone, and the highest confidence. */
const compareUrgency = (a, b) =>
  a.stale - b.stale ||
  (a.traffic !== null && !a.incidentSeverity) - (b.traffic !== null && !b.incidentSeverity) ||
  b.severity - a.severity ||
  compareNullable(getEntrySeconds(a), getEntrySeconds(b)) ||
  (b.confidence ?? 0) - (a.confidence ?? 0) ||
  compareNullable(a.distance, b.distance) ||
  a.nameRank - b.nameRank;

/**
 * Build the rows, most urgent first. `outputIndex` selects the primary output. `elapsedSeconds` is added to all ages.
 * `incidentSeverities` maps a track's name to the severity of its open incident.
 */
export function buildRows(model, tracks, outputIndex, elapsedSeconds, incidentSeverities) {
  // Collation is slow, so ranks are recomputed only when a new track name appears.
  if (!tracks.track.every((name) => nameRanks.has(name)))
    nameRanks = new Map(tracks.track.toSorted(compareNames).map((name, index) => [name, index]));
  const [node, columns] = [model.outputs[outputIndex], model.outputs.map(({ name }) => tracks.outputs[name])];
  const [{ motion, zone }, { verdict, confidence }] = [tracks, columns[outputIndex]];
  const positionStaleSeconds = (model.fields.get("lat") ?? model.fields.get("x"))?.stale ?? Infinity;
  const rows = tracks.track.map((name, index) => {
    const age = tracks.age[index] + elapsedSeconds;
    const positionAge = (motion.age[index] ?? tracks.age[index]) + elapsedSeconds;
    const isPositionStale = positionAge > positionStaleSeconds;
    const stale = tracks.stale[index] || (elapsedSeconds > 0 && age > (tracks.valid_for[index] ?? Infinity));
    const isCurrent = !stale && !isPositionStale;
    const isEntryNear = zone.time_to_entry[index] <= MAX_ENTRY_SECONDS || zone.entry_probability[index] >= 0.5;
    return {
      name,
      node,
      nameRank: nameRanks.get(name),
      urgencyRank: 0,
      age,
      stale,
      positionAge,
      isPositionStale,
      stage: tracks.stage[index],
      states: columns.map((column) => column.verdict[index]),
      state: verdict[index],
      severity: node.severity[verdict[index]] ?? -1,
      confidence: confidence[index],
      height: motion.height[index],
      speed: motion.speed[index],
      course: motion.course[index],
      zone: isCurrent ? zone.name[index] : null,
      distance: isCurrent ? zone.distance[index] : null,
      timeToEntry: isCurrent && isEntryNear && !elapsedSeconds ? zone.time_to_entry[index] : null,
      traffic: tracks.crewed?.[index] ? "crewed" : tracks.authorized?.[index] ? "authorized" : null,
      authorizedName: tracks.authorized?.[index]?.name,
      sameAs: tracks.same_as?.[index],
      incidentSeverity: incidentSeverities.get(name),
    };
  });
  rows.sort(compareUrgency).forEach((row, index) => (row.urgencyRank = index));
  return rows;
}
