// The sections of a mission report. `statistics` covers one track or all tracks.

import { renderCard, h, renderNote, renderTable } from "./dom.js";
import { formatDuration, formatPercent, sum } from "./format.js";
import { renderHatchedLegendItem, renderLegend, renderMeter, renderStackedBar, renderVerdict } from "./marks.js";
import { formatEventTime } from "./report-clock.js";
import { ReportTimeline, renderStageName } from "./report-timeline.js";
import { getTrackUrl } from "./route.js";
import { Timeline, renderRow, getTimeSpan } from "./timeline.js";

const MAX_OUTPUT_LANES = 12;

/** Return the index of the state with the longest duration, or -1 if the last entry, unknown, is the longest. */
export function getDominantState(seconds) {
  const index = seconds.lastIndexOf(Math.max(...seconds));
  return index === seconds.length - 1 ? -1 : index;
}

export const sumOverStages = (secondsByStage) =>
  secondsByStage[0].map((_, k) => sum(secondsByStage.map((seconds) => seconds[k])));

export function renderStageTable(model, node, statistics) {
  const rows = statistics.by_stage[node.name].flatMap((seconds, k) => {
    const state = getDominantState(seconds);
    const dominantCell = [renderVerdict(node, state), " ", h("small", formatPercent(seconds.at(state) / sum(seconds)))];
    const name = h("b", model.stages.length ? renderStageName(model, k) : "all");
    return sum(seconds)
      ? [[name, formatDuration(sum(seconds)), dominantCell, renderStackedBar(node, seconds, formatDuration)]]
      : [];
  });
  const title = model.stages.length ? `${node.name} by stage` : node.name;
  return renderCard(
    title,
    renderLegend(node, renderHatchedLegendItem("unknown")),
    renderTable(["stage", "time", "mostly", "share of the time"], rows),
  );
}

export function renderLimitingIndicators(model, level, indicators) {
  const maxGain = Math.max(...indicators.map(({ gain }) => gain), 0.01);
  const rows = indicators.map(({ name, capability, seconds, gain, peak }) => {
    const node = model.nodes.get(name);
    const title = h("span.indicator", { title: node.description }, h("b", name), h("small", capability));
    if (!sum(seconds.slice(0, -1)))
      return [title, h("small", sum(seconds) ? "never measured" : "never counted"), "–", "–"];
    return [
      title,
      renderStackedBar(node, seconds, formatDuration, "not measured"),
      [renderMeter(gain / maxGain), gain.toFixed(2)],
      peak.toFixed(2),
    ];
  });
  const nodesByStates = Map.groupBy(
    indicators.map(({ name }) => model.nodes.get(name)),
    (node) => node.states.join(),
  );
  const [[legendNode]] = [...nodesByStates.values()].sort((a, b) => b.length - a.length);
  return renderCard(
    `What limits ${level}`,
    renderLegend(legendNode, renderHatchedLegendItem("not measured")),
    renderTable(["indicator", "share of the time", "levels to gain", "at most"], rows),
    h(
      "p.muted",
      `Levels to gain: the indicator's share of how far the expected ${level} would rise with all measured indicators at their best, on average over the time with a verdict, and at its worst moment.`,
    ),
  );
}

export function renderTrackTimeline(model, { series, indicators }) {
  const timeline = new ReportTimeline(series);
  const names = new Set(Object.values(indicators).flatMap((entries) => entries.map(({ name }) => name)));
  const lanes = [...names]
    .filter((name) => series.indicators[name].some((state) => state >= 0))
    .map((name) =>
      renderRow(name, timeline.renderVerdicts(model.nodes.get(name), series.indicators[name], "not measured")),
    );
  const outputs = model.allOutputs.slice(0, MAX_OUTPUT_LANES).map((node, k) => [
    renderRow(node.name, timeline.renderVerdicts(node, series.outputs[node.name].verdict)),
    k < 2 && [renderRow("", timeline.renderProbabilities(node)), renderRow("", renderLegend(node))],
  ]);
  return [
    renderCard(
      "Verdict timeline",
      h("small", "the verdict, and below it each state's probability"),
      timeline.renderLanes(model, outputs),
    ),
    lanes.length > 0 && renderCard("Indicators over time", null, timeline.renderLanes(model, lanes)),
  ];
}

export function renderFleetTimeline(node, tracks) {
  const span = Math.max(...tracks.map(({ series }) => getTimeSpan(series)));
  const lanes = tracks.map(({ name, series }) =>
    renderRow(
      h("a", { title: name, href: getTrackUrl(name) }, name),
      new ReportTimeline(series, span).renderVerdicts(node, series.outputs[node.name].verdict),
    ),
  );
  return renderCard(
    `Verdict timeline: ${node.name}`,
    renderLegend(node, renderHatchedLegendItem("unknown")),
    h("div.timeline.fleet", lanes),
    h("div.timeline", renderRow(h("small", "elapsed"), new Timeline(tracks[0].series, span).renderAxis())),
  );
}

export function renderGaps({ gaps: longest, gap_count: total }) {
  const rows = longest.map(({ track, t, seconds, inputs }) => [
    track,
    formatEventTime(t),
    formatDuration(seconds),
    inputs ? h("span.wrap", inputs.join(", ")) : h("b", "everything"),
  ]);
  const caption = h("small", total > longest.length ? `the ${longest.length} longest` : "longest first");
  return renderCard(
    "Data gaps",
    caption,
    total ? renderTable(["track", "from", "length", "missing"], rows) : renderNote("There were none."),
  );
}
