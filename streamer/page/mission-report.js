// The report of a replay, for all tracks or for one.

import { renderField, setChildren, h, createSelect } from "./dom.js";
import { formatCount, formatDuration, formatPercent, formatPlural, sum } from "./format.js";
import { renderStatistic, renderVerdict } from "./marks.js";
import {
  renderStageTable,
  renderFleetTimeline,
  renderGaps,
  renderLimitingIndicators,
  sumOverStages,
  renderTrackTimeline,
  getDominantState,
} from "./mission-parts.js";
import { readModel } from "./model.js";
import { formatStart } from "./report-clock.js";
import { getSelectedTrack, getTrackUrl } from "./route.js";

const mission = JSON.parse(document.getElementById("data").textContent);
const model = readModel(mission.model);
const body = h("div.stack");
const MIN_REPORTED_GAIN = 0.005;

function renderSummary(statistics) {
  const verdicts = model.outputs.slice(0, 2).map((node, k) => {
    const seconds = sumOverStages(statistics.by_stage[node.name]);
    const percentage = formatPercent(seconds.at(getDominantState(seconds)) / sum(seconds));
    return renderStatistic(
      `${node.name}, mostly`,
      renderVerdict(node, getDominantState(seconds)),
      `${percentage} of the time · ${formatPlural(statistics.changes[k], "change")}`,
    );
  });
  const limits = Object.entries(statistics.indicators).map(
    ([level, [worst]]) =>
      worst?.gain >= MIN_REPORTED_GAIN &&
      renderStatistic(
        `limits ${level} most`,
        worst.name,
        [worst.capability, `${worst.gain.toFixed(2)} levels to gain`].filter(Boolean).join(" · "),
      ),
  );
  return h(
    "div.tiles",
    verdicts,
    limits,
    renderStatistic(
      "time with a belief",
      formatDuration(statistics.seconds),
      formatPlural(statistics.beliefs, "belief"),
    ),
    renderStatistic(
      "data gaps",
      formatCount(statistics.gap_count),
      statistics.gap_count > 0 && `the longest ${formatDuration(statistics.gaps[0].seconds)}`,
    ),
  );
}

function showSelectedTrack() {
  const index = mission.run_count > 1 ? mission.tracks.findIndex(({ name }) => name === getSelectedTrack()) : 0;
  trackSelect.value = index;
  const track = mission.tracks[index];
  const statistics = track ?? mission.all;
  setChildren(startLine, formatStart(statistics.start, mission.boot_time));
  const renderStageTables = (nodes) =>
    nodes.length > 0 &&
    h(
      "div.outputs",
      nodes.map((node) => renderStageTable(model, node, statistics)),
    );
  setChildren(
    body,
    renderSummary(statistics),
    renderStageTables(model.outputs.slice(0, 2)),
    track && renderTrackTimeline(model, track),
    h(
      "div.outputs",
      Object.entries(statistics.indicators).map(
        ([level, indicators]) => indicators.length > 0 && renderLimitingIndicators(model, level, indicators),
      ),
    ),
    !track && model.outputs.slice(0, 2).map((node) => renderFleetTimeline(node, mission.tracks)),
    renderStageTables(model.allOutputs.slice(2)),
    renderGaps(statistics),
  );
}

function selectTrack(index) {
  location.hash = index < 0 ? "" : getTrackUrl(mission.tracks[index].name);
}

const trackSelect = createSelect([[-1, "all tracks"], ...mission.tracks.map(({ name }, k) => [k, name])], selectTrack);
const startLine = h("p.muted");
const metadata = [
  `model ${model.name} (${model.fingerprint})`,
  mission.run_count === 1 ? `track ${mission.tracks[0].name}` : formatPlural(mission.track_count, "track"),
  mission.tracks.length < mission.run_count && `timelines of the ${mission.tracks.length} with most readings`,
  mission.refused && `${formatPlural(mission.refused, "reading")} refused`,
  mission.duplicates && `${formatPlural(mission.duplicates, "duplicate")} left out`,
];
const title = h(
  "div",
  h("p.kicker", "Mission report"),
  h("h1", mission.source),
  h("p.muted", metadata.filter(Boolean).join(" · ")),
  startLine,
);
setChildren(
  document.getElementById("view"),
  h("header.report-head", title, mission.run_count > 1 && renderField("show", trackSelect)),
  body,
);
addEventListener("hashchange", () => {
  showSelectedTrack();
  trackSelect.focus();
});
showSelectedTrack();
