// One incident: its playback, the explanation of its opening, its times and its acknowledgement.

import { createThrottledRequest, requestJson } from "./api.js";
import { h, renderCard, updateChildren } from "./dom.js";
import { formatDistance, formatDuration, formatNumber, formatOutputName, formatPercent } from "./format.js";
import { describeCause, formatDateTime, openNoteDialog, renderSeverity, renderTrackLinks } from "./incident-parts.js";
import { renderMeter, renderVerdictByName } from "./marks.js";
import { createPlayback } from "./playback.js";

const renderFacts = (facts) =>
  h(
    "dl.facts-list",
    Object.entries(facts).map(([term, value]) => value && [h("dt", term), h("dd", value)]),
  );

/** The incident may be from another model, whose outputs and states the current one lacks. */
function renderBelief(node, { state, probability }) {
  const verdict = node?.states.includes(state) ? renderVerdictByName(node, state) : h("span", state ?? "unknown");
  return h(
    "span.belief",
    verdict,
    state !== null && h("span", renderMeter(probability[state]), formatPercent(probability[state])),
  );
}

function renderExplanation(model, { summary, beliefs = {}, position, zone }) {
  const verdicts = Object.entries(beliefs).map(([name, belief]) => [
    formatOutputName(name),
    renderBelief(model.nodes.get(name), belief),
  ]);
  const situation = {
    "entry probability": zone && !zone.inside && formatPercent(zone.entry_probability),
    height: position?.height != null && `${formatNumber(position.height)} m`,
    speed: position?.speed != null && `${formatNumber(position.speed)} m/s, course ${Math.round(position.course)}°`,
  };
  return [h("p", summary), renderFacts(Object.fromEntries(verdicts)), renderFacts(situation)];
}

function renderTimes(incident) {
  const { closest_distance, entered_t, closed_t, opened_t } = incident;
  const describeTime = (wallTime, t) => `${formatDateTime(wallTime)}, after ${formatDuration(t - opened_t)}`;
  return renderFacts({
    tracks: renderTrackLinks(incident),
    cause: describeCause(incident),
    opened: formatDateTime(incident.opened_at),
    entered: entered_t !== null && describeTime(incident.entered_at, entered_t),
    closed: closed_t !== null && describeTime(incident.closed_at, closed_t),
    "closest approach": closest_distance > 0 && formatDistance(closest_distance),
  });
}

export function createIncidentView(model, session, id) {
  let incident = null;
  const playback = createPlayback(session);
  const heading = h("h1.clip", { tabindex: -1 }, "Incident");
  const [tags, explanation, times, acknowledgement] = [h("span.actions.grow"), h("div.stack"), h("div"), h("div")];
  const errorText = h("p.fault", { role: "alert" });
  const noteButton = h("button.primary", { onclick: () => openNoteDialog(incident, showIncident) });
  const content = h(
    "div.review",
    { hidden: true },
    playback.element,
    h(
      "div.stack",
      renderCard("Why it opened", null, explanation),
      renderCard("Details", null, times),
      renderCard("Acknowledgement", noteButton, acknowledgement),
    ),
  );

  function showIncident(response) {
    incident = response;
    content.hidden = false;
    updateChildren(errorText);
    updateChildren(heading, [incident.zone, incident.tracks.join(" + ")].filter(Boolean).join(" ← "));
    updateChildren(tags, renderSeverity(incident), h("span.tag", incident.state));
    updateChildren(explanation, renderExplanation(model, incident.explanation ?? {}));
    updateChildren(times, renderTimes(incident));
    const { at, by, note } = incident.acknowledgement ?? {};
    updateChildren(
      acknowledgement,
      at ? renderFacts({ at: formatDateTime(at), by, note }) : h("p.muted", "Nobody has acknowledged it."),
    );
    updateChildren(noteButton, at ? "Edit the note" : "Acknowledge");
    playback.update(incident);
  }

  let [isRemoved, isMissing] = [false, false];
  const request = createThrottledRequest(
    () => requestJson(`incidents/${encodeURIComponent(id)}`),
    (response) => isRemoved || showIncident(response),
    (error) => {
      isMissing = error.status === 404;
      updateChildren(errorText, isMissing ? "No such incident. Retention may have deleted it." : error.message);
    },
  );
  return {
    element: h(
      "div.stack",
      h("div.view-head", h("a", { href: "#incidents" }, "← All incidents"), heading, tags),
      errorText,
      content,
    ),
    focus: () => heading.focus(),
    update: () => isMissing || incident?.state === "closed" || request.tick(),
    remove() {
      isRemoved = true;
      playback.remove();
    },
  };
}
