// Each input's readings, on its clouds, with their ages.

import { h, setChildren, svg, updateChildren } from "./dom.js";
import { formatAge, formatCssPercent, formatNumber, formatPlural } from "./format.js";
import { renderLegend, renderVerdictByName, renderStaleTag } from "./marks.js";

function formatValue(field, value) {
  if (typeof value !== "number") return value;
  const isCoordinate = field.name === "lat" || field.name === "lon";
  return `${isCoordinate ? value.toFixed(5) : formatNumber(value)} ${field.unit}`.trim();
}

function renderClouds(node, field, readings) {
  const { values, memberships } = field.clouds;
  const [low, high] = [values[0], values.at(-1)];
  const normalize = (value) => (value - low) / (high - low || 1);
  const areas = memberships.map((curve, k) => {
    const points = curve.map(
      (membership, sampleIndex) =>
        `${(normalize(values[sampleIndex]) * 200).toFixed(1)},${(40 - membership * 38).toFixed(1)}`,
    );
    const [first, last] = [curve[0], curve.at(-1)].map((membership) => 40 - membership * 38);
    return svg("polyline", {
      points: `-9,50 -9,${first} ${points.join(" ")} 209,${last} 209,50`,
      color: node.colours[k],
    });
  });
  const markers = readings
    .filter(({ value }) => typeof value === "number")
    .map((reading) => {
      const position = normalize(
        field.period ? ((reading.value % field.period) + field.period) % field.period : reading.value,
      );
      const selector = `i.pin${reading.stale ? ".old" : ""}${position < 0 ? ".below" : position > 1 ? ".above" : ""}`;
      return h(selector, { style: { left: formatCssPercent(Math.min(Math.max(position, 0), 1)) } });
    });
  return [
    h(
      "div.clouds",
      svg("svg", { viewBox: "0 0 200 40", preserveAspectRatio: "none", "aria-hidden": "true" }, areas),
      markers,
    ),
    h("div.split", h("small", formatNumber(low)), h("small", formatNumber(high))),
  ];
}

function renderReading(field, reading) {
  const source = [reading.sensor, `${formatAge(reading.age)} ago`].filter(Boolean).join(" · ");
  return h(
    "div.split",
    h("b", formatValue(field, reading.value)),
    h("small", reading.stale && renderStaleTag(), " ", source),
  );
}

function describeAbsence(field) {
  const cause = field.derived ? "not computed" : "no reading";
  return h("small", field.default === null ? cause : `${cause}; default: ${field.default}`);
}

/** Return the cards of the fields that have a reading, and those of the inputs that have none. */
function renderReadingCards(model, track) {
  const byField = Map.groupBy(track.readings, (reading) => reading.field);
  const dropped = model.getDroppedNodes(track.stage);
  const [nodeCards, otherCards, absentCards] = [[], [], []];
  for (const field of model.fields.values()) {
    const node = model.nodes.get(field.name);
    const fieldReadings = (byField.get(field.name) ?? [])
      .map((reading) => ({ ...reading, age: reading.age + track.age, stale: reading.age + track.age >= field.stale }))
      .sort((a, b) => a.sensor.localeCompare(b.sensor));
    const lines = fieldReadings.map((reading) => renderReading(field, reading));
    const title = h("span.field-name", { title: node?.description || field.name }, field.name);
    if (node) {
      const state = dropped.has(node.name)
        ? h("small", "left out")
        : fieldReadings.length > 0 && renderVerdictByName(node, track.nodes[node.name].state);
      const chart = field.clouds ? renderClouds(node, field, fieldReadings) : renderLegend(node);
      const selector = dropped.has(node.name)
        ? "div.reading.dropped"
        : fieldReadings.length
          ? "div.reading"
          : "div.reading.absent";
      (fieldReadings.length ? nodeCards : absentCards).push(
        h(selector, h("div.split", title, state), chart, fieldReadings.length ? lines : describeAbsence(field)),
      );
    } else if (fieldReadings.length) otherCards.push(h("div.reading", title, lines));
  }
  return { presentGroups: [nodeCards, otherCards].filter((cards) => cards.length), absentCards };
}

export function createReadingsView(model) {
  const [presentList, absentList, absentSummary] = [h("div.stack"), h("div.readings"), h("summary")];
  const absentSection = h("details.absent-inputs", absentSummary, absentList);
  return {
    element: h("div.stack", presentList, absentSection),
    update(track) {
      const { presentGroups, absentCards } = renderReadingCards(model, track);
      updateChildren(
        presentList,
        presentGroups.map((cards) => h("div.readings", cards)),
      );
      absentSection.hidden = !absentCards.length;
      setChildren(absentSummary, `${formatPlural(absentCards.length, "input")} without a reading`);
      updateChildren(absentList, absentCards);
    },
  };
}
