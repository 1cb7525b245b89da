// The report of `streamer evaluate`, for all flights or for one.

import { createSelect, h, renderCard, renderField, setChildren } from "./dom.js";
import {
  renderComparison,
  renderFlightDetails,
  renderFlightTable,
  renderGroups,
  renderPathGrid,
} from "./flight-parts.js";
import { formatCount, formatDuration, formatPlural, sum } from "./format.js";
import { renderLegend, renderStatistic } from "./marks.js";
import { readModel } from "./model.js";
import { getSelectedTrack, getTrackUrl } from "./route.js";

const MAX_OVERVIEW_PATHS = 120;
const evaluation = JSON.parse(document.getElementById("data").textContent);
const { groups, comparison, errors, event_kinds: eventKinds } = evaluation;
const model = readModel(evaluation.model);
const outputs = evaluation.outputs.map(({ name, key }) => ({ node: model.nodes.get(name), key }));
const flights = labelFlights(evaluation.flights);
const body = h("div.stack");

/** Give each flight its drawing, and a unique label without the directory that all files share. */
function labelFlights(results) {
  let directory = results[0]?.file.match(/.*[/\\]/s)?.[0] ?? "";
  while (!results.every(({ file }) => file.startsWith(directory))) directory = directory.replace(/[^/\\]*[/\\]$/, "");
  const counts = new Map();
  return results.map((flight, index) => {
    const name = flight.file.slice(directory.length) + (flight.track === null ? "" : `: ${flight.track}`);
    counts.set(name, (counts.get(name) ?? 0) + 1);
    const label = counts.get(name) > 1 ? `${name} (${counts.get(name)})` : name;
    return { ...flight, label, drawing: evaluation.drawings[index] };
  });
}

const renderLineKey = (className, text) => h("span.verdict", h(`i.key.${className}`), text);
const renderPathLegend = (node) =>
  renderLegend(node, renderLineKey("dotted", "unknown"), renderLineKey("ground", "not in flight"));

function renderTiles() {
  const criticalTiles = Object.keys(eventKinds).map((kind) => {
    const count = flights.filter((flight) => flight.event_counts[kind]).length;
    return eventKinds[kind].critical && count > 0 && renderStatistic(kind, h("span.fault", formatPlural(count, "flight")));
  });
  const passedCount = flights.filter(({ requirements }) => requirements.every(({ passed }) => passed)).length;
  const requirements = flights[0]?.requirements.map(({ requirement }) => requirement).join(", ");
  return h(
    "div.tiles",
    criticalTiles,
    requirements ? renderStatistic("meet the requirements", `${passedCount} of ${flights.length}`, requirements) : null,
    renderStatistic("time in flight", formatDuration(sum(flights.map(({ seconds }) => seconds)))),
    errors.length > 0 && renderStatistic("unreadable logs", formatCount(errors.length)),
  );
}

function renderPaths() {
  const drawn = flights.filter(({ drawing }) => drawing.path);
  const content = h("div.stack");
  const showOutput = (index) =>
    setChildren(
      content,
      renderPathLegend(outputs[index].node),
      renderPathGrid(drawn.slice(0, MAX_OVERVIEW_PATHS), outputs[index], eventKinds),
      drawn.length > MAX_OVERVIEW_PATHS && h("small", `The first ${MAX_OVERVIEW_PATHS}. Choose a flight for its path.`),
    );
  showOutput(0);
  const options = outputs.map(({ node }, index) => [index, node.name]);
  return drawn.length > 0 && renderCard("Paths", renderField("coloured by", createSelect(options, showOutput)), content);
}

function showSelectedFlight() {
  const index = flights.length === 1 ? 0 : flights.findIndex(({ label }) => label === getSelectedTrack());
  const isOverview = index < 0;
  flightSelect.value = index;
  const statistics = (isOverview || flights.length === 1) && [
    comparison.length > 0 && renderComparison(comparison),
    groups.length > 0 && renderGroups(groups, evaluation.group_by),
  ];
  setChildren(
    body,
    isOverview
      ? [renderTiles(), renderFlightTable(flights, outputs), statistics, renderPaths()]
      : [renderFlightDetails(model, flights[index], outputs, eventKinds, renderPathLegend), statistics],
  );
}

const flightSelect = createSelect([[-1, "all flights"], ...flights.map(({ label }, k) => [k, label])], (index) => {
  location.hash = index < 0 ? "" : getTrackUrl(flights[index].label);
});
const title = h(
  "div",
  h("p.kicker", "Flight evaluation"),
  h("h1", formatPlural(flights.length, "flight")),
  h("p.muted", `model ${model.name} (${model.fingerprint})`),
);
setChildren(
  document.getElementById("view"),
  h("header.report-head", title, flights.length > 1 && renderField("show", flightSelect)),
  body,
);
addEventListener("hashchange", () => {
  showSelectedFlight();
  flightSelect.focus();
});
showSelectedFlight();
