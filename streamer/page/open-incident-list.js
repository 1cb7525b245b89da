// The overview's list of open incidents, most urgent first.

import { h, renderCard, updateChildren } from "./dom.js";
import { formatAge, formatCount, formatDistance, formatOutputName } from "./format.js";
import {
  acknowledgeIncident,
  describeAcknowledgement,
  describeCause,
  openNoteDialog,
  renderTrackLinks,
} from "./incident-parts.js";
import { needsAttention } from "./open-incidents.js";
import { createOrderStabilizer, reconcileChildren } from "./stable-order.js";
import { compareNullable, formatEntryTime, getEntrySeconds } from "./track-rows.js";
import { getIncidentUrl } from "./route.js";

const MAX_LISTED_INCIDENTS = 50;

/** Add `row`, the incident's track that is nearest to entering its zone, if one has a current position. */
function addLiveTrack(incident, rowsByName) {
  const rows = incident.tracks.map((name) => rowsByName.get(name)).filter(Boolean);
  const [row] = rows
    .filter(({ zone }) => zone !== null && zone === incident.zone)
    .sort((a, b) => compareNullable(getEntrySeconds(a), getEntrySeconds(b)) || a.distance - b.distance);
  const isLost = rows.every(({ stale, isPositionStale }) => stale || (isPositionStale && incident.zone !== null));
  const urgencyRank = Math.min(...rows.map(({ urgencyRank }) => urgencyRank), Number.MAX_SAFE_INTEGER);
  return { ...incident, row, isLost, urgencyRank, entrySeconds: row ? getEntrySeconds(row) : null };
}

const compareIncidents = (a, b) =>
  compareNullable(a.entrySeconds, b.entrySeconds) ||
  needsAttention(b) - needsAttention(a) ||
  (b.severity === "critical") - (a.severity === "critical") ||
  compareNullable(a.row?.distance, b.row?.distance) ||
  (!a.row && a.urgencyRank - b.urgencyRank) ||
  b.opened_at - a.opened_at;

/** Return the large figure of an incident and its caption. */
function describeSituation({ row, isLost, isRemoved, entrySeconds, severity, rule, beliefs }) {
  if (isRemoved) return ["closed", ""];
  if (isLost) return ["lost", "no readings"];
  if (!row) {
    const output = rule?.split(/[<>=]/)[0].trim();
    return beliefs[output] ? [beliefs[output].state ?? "unknown", formatOutputName(output)] : ["open", ""];
  }
  if (entrySeconds < 0) return ["inside", "now"];
  if (entrySeconds !== null) return [formatEntryTime(entrySeconds), "to entry"];
  return [formatDistance(row.distance), severity === "critical" ? "has left" : "away"];
}

function createItem(id, incidents, liveMap, showError) {
  let incident;
  const [figure, title, facts] = [h("span.situation"), h("span.incident-title.clip"), h("small.clip")];
  const acknowledge = () =>
    acknowledgeIncident(incident).then(
      () => (showError(null), incidents.request.sendNow()),
      (error) => showError(`The acknowledgement was not saved: ${error.message}`),
    );
  const acknowledgeButton = h("button.primary", { onclick: acknowledge }, "Acknowledge");
  const noteButton = h("button", { onclick: () => openNoteDialog(incident, incidents.request.sendNow) }, "Note");
  const showOnMap = () => liveMap.showIncident(incident);
  const element = h(
    "li.incident",
    {
      "data-key": id,
      onpointerenter: () => liveMap.highlightTrack(incident.row?.name ?? incident.tracks[0]),
      onpointerleave: () => liveMap.highlightTrack(null),
    },
    h("button.show-on-map", { onclick: showOnMap, title: "Show on the map" }, figure),
    h("span.incident-text", title, facts),
    h("span.actions", acknowledgeButton, noteButton, h("a", { href: getIncidentUrl(id) }, "Review")),
  );
  function update(latestIncident, now) {
    incident = latestIncident;
    const [value, caption] = describeSituation(incident);
    const isPending = needsAttention(incident) && !incident.isRemoved;
    element.dataset.severity = incident.severity;
    element.classList.toggle("pending", isPending);
    if (!isPending && document.activeElement === acknowledgeButton) noteButton.focus();
    acknowledgeButton.hidden = !isPending;
    updateChildren(figure, h("b.clip", value), h("small.clip", caption));
    updateChildren(title, incident.zone !== null && [h("b", incident.zone), " ← "], renderTrackLinks(incident));
    const detail = needsAttention(incident)
      ? describeCause(incident)
      : describeAcknowledgement(incident.acknowledgement);
    updateChildren(facts, `${formatAge(Math.max(now - incident.opened_at, 0))} ago · ${detail}`);
    facts.title = incident.explanation?.summary ?? "";
  }
  return { element, update };
}

export function createOpenIncidentList(incidents, liveMap) {
  let [items, sorted, now] = [new Map(), [], 0];
  const [countText, errorText, statusText] = [h("small.grow"), h("p.fault", { role: "alert" }), h("div.all-clear")];
  let actionError = null;
  const showError = (message) => updateChildren(errorText, (actionError = message) ?? incidents.errorMessage);
  const soundInput = h("input", { type: "checkbox", onchange: () => incidents.alarm.setEnabled(soundInput.checked) });
  const soundHint = h("small.fault", "click the page to allow it");
  const list = h("ul.incidents", { tabindex: -1 });
  const order = createOrderStabilizer(list, ({ id }) => id, drawItems);
  const header = [countText, h("label.sound", soundInput, "Sound"), soundHint];
  const element = renderCard("Open incidents", header, errorText, statusText, list);
  element.classList.add("incident-card");

  function drawItems() {
    const listed = order.stabilize(sorted.slice(0, MAX_LISTED_INCIDENTS));
    items = new Map(listed.map(({ id }) => [id, items.get(id) ?? createItem(id, incidents, liveMap, showError)]));
    for (const incident of listed) items.get(incident.id).update(incident, now);
    reconcileChildren(
      list,
      [...items.values()].map((item) => item.element),
      list,
    );
    list.hidden = !listed.length;
    statusText.hidden = listed.length > 0 || incidents.errorMessage !== null;
  }

  /** `rows` are those of all tracks, and `serviceTime` is the service's wall clock. */
  function update(rows, serviceTime) {
    const rowsByName = new Map(rows.map((row) => [row.name, row]));
    sorted = (incidents.list ?? []).map((incident) => addLiveTrack(incident, rowsByName)).sort(compareIncidents);
    now = serviceTime;
    const pendingCount = sorted.filter(needsAttention).length;
    const counts = [
      incidents.total > pendingCount && `${formatCount(incidents.total)} open`,
      pendingCount > 0 && `${formatCount(pendingCount)} to acknowledge`,
      incidents.total > MAX_LISTED_INCIDENTS && `${MAX_LISTED_INCIDENTS} listed`,
    ];
    updateChildren(countText, counts.filter(Boolean).join(" · "));
    updateChildren(
      statusText,
      incidents.list ? [h("b", "No open incident"), h("a", { href: "#incidents" }, "History")] : "Loading",
    );
    showError(actionError);
    [soundInput.checked, soundHint.hidden] = [incidents.alarm.isEnabled, !incidents.alarm.isBlocked];
    drawItems();
  }
  return { element, update };
}
