// The report of a score.

import { renderCard, setChildren, h, renderTable } from "./dom.js";
import { formatCount, formatDuration, formatPlural, formatPrecisePercent } from "./format.js";
import { renderStatistic, renderMeter } from "./marks.js";
import { renderCalibrationPlot, renderConfusionMatrix } from "./score-parts.js";

const MAX_GROUPS = 10;
const { source, model, score } = JSON.parse(document.getElementById("data").textContent);
const renderIfPresent = (value, render) => value !== null && render(value);

const tiles = [
  renderStatistic(
    "right verdicts",
    formatPrecisePercent(score.accuracy),
    `balanced ${formatPrecisePercent(score.balanced_accuracy)}`,
  ),
  renderStatistic(
    "wrong verdicts",
    formatPrecisePercent(score.wrong),
    `${formatPrecisePercent(1 - score.answered)} have no verdict`,
  ),
  renderStatistic(
    "top probability right",
    formatPrecisePercent(score.top_accuracy),
    `balanced ${formatPrecisePercent(score.top_balanced_accuracy)}`,
  ),
  renderIfPresent(score.log_loss, (loss) =>
    renderStatistic("log loss", loss.toFixed(3), `Brier score ${score.brier.toFixed(3)}`),
  ),
  renderStatistic(
    "calibration error",
    formatPrecisePercent(score.calibration_error),
    renderIfPresent(score.confident_wrong, (fraction) => `${formatPrecisePercent(fraction)} wrong above 0.9`),
  ),
  renderIfPresent(score.verdict_changes, (changes) =>
    renderStatistic("verdict changes", formatCount(changes), formatPlural(score.true_changes, "true change")),
  ),
  renderIfPresent(score.time_to_right_verdict, (seconds) =>
    renderStatistic(
      "median time to be right",
      formatDuration(seconds),
      `in ${formatPrecisePercent(score.episodes_right)} of episodes`,
    ),
  ),
];
const groups = score.groups
  .toSorted((a, b) => a.accuracy - b.accuracy)
  .slice(0, MAX_GROUPS)
  .map(({ group, rows, accuracy, answered }) => [
    group,
    formatCount(rows),
    [renderMeter(accuracy), formatPrecisePercent(accuracy)],
    formatPrecisePercent(answered),
  ]);
const notes = [...score.notes, ...score.unknown_states.map((state) => `${state} is not a state of the model`)];
const metadata = [
  model === null ? "cross-validated" : `model ${model}`,
  `label ${score.label}`,
  formatPlural(score.rows, "reading"),
];

setChildren(
  document.getElementById("view"),
  h("header.report-head", h("div", h("p.kicker", "Score report"), h("h1", source), h("p.muted", metadata.join(" · ")))),
  h(
    "div.stack",
    h("div.tiles", tiles),
    h(
      "div.pair",
      renderCard("Confusion matrix", h("small", "shares of each true state"), renderConfusionMatrix(score)),
      renderCard("Calibration", h("small", "a dot's area shows its readings"), renderCalibrationPlot(score)),
    ),
    groups.length > 0 &&
      renderCard(
        "Least accurate groups",
        null,
        renderTable(["group", "readings", "accuracy", "with a verdict"], groups),
      ),
    notes.length > 0 &&
      h(
        "details.card",
        h("summary", `Notes on how the data was read (${notes.length})`),
        h(
          "ul.reasons",
          notes.map((text) => h("li", text)),
        ),
      ),
  ),
);
