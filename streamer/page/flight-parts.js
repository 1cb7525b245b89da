// The sections of a flight evaluation. An output is {node, key}, where `key` names its entry in a flight's result.

import { h, renderCard, renderNote, renderTable } from "./dom.js";
import { renderFlightPath } from "./flight-path.js";
import { formatCount, formatCssPercent, formatDuration, formatPercent } from "./format.js";
import { renderMeter, renderVerdictByName } from "./marks.js";
import { formatEventTime, formatStart } from "./report-clock.js";
import { ReportTimeline, renderStageName } from "./report-timeline.js";
import { getTrackUrl } from "./route.js";
import { renderRow } from "./timeline.js";

const MAX_LISTED_EVENTS = 100;

const formatSigned = (value) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(1)}`;
const renderHeadline = ({ headline }) => headline && h("b.fault", headline);
const renderFlightLink = (flight) => h("a", { href: getTrackUrl(flight.label), title: flight.file }, flight.label);
const renderFailures = ({ requirements }) =>
  requirements
    .filter(({ passed }) => !passed)
    .map(({ requirement, actual }) => h("span.fault", `${requirement} fails: it is ${actual}`));

export const renderRating = (node, { level, score }) =>
  h(
    "span.rating",
    renderVerdictByName(node, level),
    score !== null && [h("small", { title: "score" }, score.toFixed(0)), renderMeter(score / 100)],
  );

/** Draw `value` and its `interval` on an axis from `low` to `high`, with a line at 0. */
function renderInterval(value, interval, [low, high]) {
  const toPercent = (position) => formatCssPercent((position - low) / (high - low));
  return h(
    "span.shares.estimate",
    low < 0 && h("i.zero", { style: { left: toPercent(0) } }),
    interval && h("i.range", { style: { left: toPercent(interval[0]), width: toPercent(low + interval[1] - interval[0]) } }),
    value !== null && h("i.point", { style: { left: toPercent(value) } }),
  );
}

export function renderFlightTable(flights, outputs) {
  const rows = flights.map((flight) => [
    h("span.wrap.lines", renderFlightLink(flight), renderHeadline(flight), renderFailures(flight)),
    ...outputs.map(({ node, key }) => {
      const { capped_by: cause, limiting } = flight[key];
      return h("span.wrap.lines", renderRating(node, flight[key]), h("small", cause ?? limiting[0]?.indicator));
    }),
    formatDuration(flight.seconds),
  ]);
  return renderCard(
    "Flights",
    h("small", "level, score, and what limits it most"),
    h("div.flights", renderTable(["flight", ...outputs.map(({ node }) => node.name), "in flight"], rows)),
  );
}

export function renderGroups(groups, groupBy) {
  const outputs = Object.keys(groups[0].means);
  const renderMean = ({ score, interval }) => [
    h("span.wrap", score?.toFixed(1) ?? "unknown", " ", interval && h("small", `${interval[0]} to ${interval[1]}`)),
    renderInterval(score, interval, [0, 100]),
  ];
  const rows = groups.map(({ name, flights, means }) => [
    h("span.wrap.lines", name),
    formatCount(flights),
    ...outputs.map((output) => renderMean(means[output])),
  ]);
  const caption = h("small", "mean scores, with 95% intervals");
  return renderCard(`By ${groupBy}`, caption, renderTable([groupBy, "flights", ...outputs], rows));
}

export function renderComparison(comparison) {
  const limit = 1.05 * Math.max(1, ...comparison.flatMap((entry) => [entry.difference, entry.interval].flat().map(Math.abs)));
  const renderSide = ({ score, flights }) => h("span.lines", score?.toFixed(1) ?? "unknown", h("small", `n = ${flights}`));
  const rows = comparison.map(({ output, stage, group, baseline, current, difference, interval, verdict }) => [
    h("span.wrap.lines", h(stage || group ? "span" : "b", output), h("small", stage ?? group ?? "all")),
    renderSide(baseline),
    renderSide(current),
    [
      h(
        "span.wrap",
        difference === null ? "unknown" : formatSigned(difference),
        " ",
        interval && h("small", interval.map(formatSigned).join(" to ")),
      ),
      renderInterval(difference, interval, [-limit, limit]),
    ],
    h(verdict === "worse" ? "b.wrap.worse" : "span.wrap", verdict),
  ]);
  return renderCard(
    "Against the baseline",
    h("small", "95% intervals; each flight is one sample"),
    renderTable(["score", "baseline", "now", "difference", "verdict"], rows),
  );
}

function renderPath(flight, node, eventKinds) {
  if (!flight.drawing.path) return renderNote("No positions.");
  return renderFlightPath(node, flight.drawing, flight.events, eventKinds);
}

export const renderPathGrid = (flights, { node, key }, eventKinds) =>
  h(
    "div.paths",
    flights.map((flight) =>
      h(
        "figure",
        h("figcaption.split", h("span.clip", renderFlightLink(flight)), renderRating(node, flight[key])),
        renderPath(flight, node, eventKinds),
      ),
    ),
  );

function renderOutputCard(model, flight, { node, key }, eventKinds, legend) {
  const { known, capped_by: cause, limiting } = flight[key];
  const stageRows = model.stages.flatMap(({ name }, index) => {
    const stage = Object.hasOwn(flight.stages, name) && flight.stages[name];
    return stage ? [[renderStageName(model, index), formatDuration(stage.seconds), renderRating(node, stage[key])]] : [];
  });
  const limitRows = limiting.map(({ indicator, capability, gain }) => [
    h("span.indicator", { title: model.nodes.get(indicator).description }, h("b", indicator), h("small", capability)),
    [renderMeter(gain / limiting[0].gain), gain.toFixed(1)],
  ]);
  return renderCard(
    node.name,
    h("small", `${cause ? `capped by ${cause} · ` : ""}a verdict for ${formatPercent(known)} of the time in flight`),
    h("div.headline", renderRating(node, flight[key])),
    flight.drawing.path && [renderPath(flight, node, eventKinds), legend],
    stageRows.length > 0 && renderTable(["stage", "time", "level and score"], stageRows),
    limitRows.length > 0 && renderTable(["limited by", "points lost"], limitRows),
  );
}

export function renderFlightDetails(model, flight, outputs, eventKinds, renderPathLegend) {
  const { drawing, events } = flight;
  const timeline = new ReportTimeline(drawing);
  const lanes = outputs.map(({ node }) => renderRow(node.name, timeline.renderVerdicts(node, drawing.verdicts[node.name])));
  const drawnEvents = events.filter(({ t }) => t > drawing.t[0] - 1 && t < drawing.t.at(-1) + 1);
  const eventMarks = drawnEvents.map(({ t, kind }) =>
    h(eventKinds[kind].critical ? "i.event-mark.critical" : "i.event-mark", {
      title: `${kind} at ${formatEventTime(t)}`,
      style: { left: timeline.getIntervalStyle(t, t).left },
    }),
  );
  const eventRows = events
    .slice(0, MAX_LISTED_EVENTS)
    .map(({ t, kind }) => [h(eventKinds[kind].critical ? "b.fault" : "span", kind), formatEventTime(t)]);
  const facts = [flight.firmware, flight.vehicle, formatStart(drawing.t[0], drawing.boot_time)];
  return [
    h(
      "section.card.flight-head",
      h("h2", flight.label),
      renderHeadline(flight),
      renderFailures(flight),
      h("p.muted", facts.filter(Boolean).join(" · ")),
    ),
    h(
      "div.outputs",
      outputs.map((output) => renderOutputCard(model, flight, output, eventKinds, renderPathLegend(output.node))),
    ),
    renderCard(
      "Timeline",
      h("small", "the whole log"),
      timeline.renderLanes(model, [lanes, events.length > 0 && renderRow("events", h("div.lane.marks", eventMarks))]),
    ),
    renderCard(
      "Events",
      events.length > eventRows.length && h("small", `the first ${eventRows.length} of ${formatCount(events.length)}`),
      events.length > 0 ? renderTable(["event", "time"], eventRows) : renderNote("There were none."),
    ),
  ];
}
