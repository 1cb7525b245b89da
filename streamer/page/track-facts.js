// Where a track is, what it threatens, which other tracks are the same object, and its incidents.

import { requestJson } from "./api.js";
import { h, updateChildren } from "./dom.js";
import { formatAge, formatCount, formatDistance, formatDuration, formatNumber, formatPercent } from "./format.js";
import { renderStaleTag } from "./marks.js";
import { getIncidentUrl, getTrackUrl } from "./route.js";

const MAX_LISTED_INCIDENTS = 5;
const INCIDENT_REFRESH_MS = 2500;
/** A position that is older than this, in seconds, is shown with its age. */
const MAX_UNSTATED_AGE = 3;
const dateFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

const renderFact = (title, ...lines) => [h("dt", title), h("dd", lines)];
const renderDetails = (...items) => h("small", items.filter(Boolean).join(" · "));

function renderPosition({ position, t, valid_until: validUntil }, trackAge) {
  const { lat, lon, x, y, height, speed, course } = position;
  const age = t - position.t + trackAge;
  const coordinates =
    lat === undefined ? `x ${formatCount(x)} m, y ${formatCount(y)} m` : `${lat.toFixed(5)}, ${lon.toFixed(5)}`;
  return renderFact(
    "position",
    h("b", coordinates, age > validUntil - t && [" ", renderStaleTag()]),
    renderDetails(
      height !== null && `height ${formatNumber(height)} m`,
      speed !== null && `${formatNumber(speed)} m/s`,
      course !== null && `course ${Math.round(course) % 360}°`,
      age > MAX_UNSTATED_AGE && `${formatAge(age)} ago`,
    ),
  );
}

function renderZone({ name, inside, distance, entry_probability: probability, time_to_entry: seconds }) {
  if (inside) return renderFact("zone", h("b.fault", `inside ${name}`));
  return renderFact(
    "zone",
    h("b", `${formatDistance(distance)} from ${name}`),
    renderDetails(
      `entry probability ${formatPercent(probability)}`,
      seconds !== null && `in ${formatDuration(seconds)} at this velocity`,
    ),
  );
}

function renderIncidents({ incidents, total }) {
  const links = incidents.map(({ id, state, severity, zone, opened_at: openedAt }) =>
    h(
      "a",
      { href: getIncidentUrl(id) },
      h(state === "open" ? "b.fault" : "span", [state, severity, zone].filter(Boolean).join(" · ")),
      ` ${dateFormat.format(openedAt * 1000)}`,
    ),
  );
  const earlierCount = total - incidents.length;
  return renderFact("incidents", links, earlierCount > 0 && h("small", `and ${formatCount(earlierCount)} earlier`));
}

export function createTrackFacts(trackName) {
  let track, age, incidentPage;
  let nextRequestTime = 0;
  const element = h("dl.card.track-summary", { hidden: true });

  function draw() {
    const { position, zone, same_as: linkedTracks, authorized, crewed } = track ?? {};
    const facts = [
      position && renderPosition(track, age),
      zone && renderZone(zone),
      linkedTracks &&
        renderFact(
          "same object as",
          linkedTracks.map((name) => h("a", { href: getTrackUrl(name) }, name)),
        ),
      authorized &&
        renderFact(
          "authorized",
          h("b", authorized.name || authorized.id),
          h("small", authorized.name && authorized.id),
        ),
      crewed && renderFact("crewed", h("b", "no verdict or incident")),
      incidentPage?.total > 0 && renderIncidents(incidentPage),
    ];
    element.hidden = !facts.some(Boolean);
    // Each fact is updated by itself, so that a link keeps the focus while the position changes.
    facts.forEach((fact, index) => updateChildren(element.children[index] ?? element.appendChild(h("div.fact")), fact));
  }

  async function refreshIncidents() {
    if (performance.now() < nextRequestTime) return;
    nextRequestTime = performance.now() + INCIDENT_REFRESH_MS;
    const parameters = new URLSearchParams({ track: trackName, limit: MAX_LISTED_INCIDENTS });
    // The event stream reports a service that does not answer.
    incidentPage = (await requestJson(`incidents?${parameters}`).catch(() => null))?.value ?? incidentPage;
    draw();
  }

  return {
    element,
    refreshIncidents,
    /** `latestTrack` is undefined once the track has expired. Its incidents are still listed. */
    update(latestTrack, latestAge) {
      [track, age] = [latestTrack, latestAge];
      draw();
    },
  };
}
