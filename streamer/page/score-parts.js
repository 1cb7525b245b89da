// The confusion matrix and the calibration plot.

import { h, svg } from "./dom.js";
import { formatCount, formatPercent, formatPlural, sum } from "./format.js";

/** Render the matrix, shading cells by their fraction of the row so that rare states are as legible as common ones. */
export function renderConfusionMatrix({ states, unknown_states: unknownStates, confusion, null_counts: nullCounts }) {
  const known = states.slice(0, states.length - unknownStates.length);
  const columns = [...known, "no verdict"];
  const rows = confusion.map((counts, trueIndex) => {
    const cells = [...counts.slice(0, known.length), nullCounts[trueIndex]];
    const total = sum(cells);
    const renderCell = (column, predictedIndex) => {
      const fraction = cells[predictedIndex] / total;
      const isCorrect = predictedIndex === trueIndex && trueIndex < known.length;
      const selector = `td.${isCorrect ? "right" : "wrong"}${fraction > 0.6 ? ".strong" : ""}`;
      const title = `${states[trueIndex]} published as ${column}: ${formatPlural(cells[predictedIndex], "reading")}`;
      return h(
        selector,
        { title, style: { "--share": formatPercent(fraction) } },
        cells[predictedIndex] ? [h("b", formatPercent(fraction)), h("small", formatCount(cells[predictedIndex]))] : "·",
      );
    };
    return total > 0 && h("tr", h("th", { scope: "row" }, states[trueIndex]), columns.map(renderCell));
  });
  const headerRow = h(
    "tr",
    h("th", h("small", "true ↓  verdict →")),
    columns.map((state) => h("th", { scope: "col" }, state)),
  );
  return h("div.scroll-x.grow", h("table.matrix", h("thead", headerRow), h("tbody", rows)));
}

export function renderCalibrationPlot({ calibration: bins, rows }) {
  const [scaleX, scaleY] = [(fraction) => 56 + fraction * 380, (fraction) => 312 - fraction * 300];
  const renderText = (left, top, anchor, content, attributes = {}) =>
    svg("text", { x: left, y: top, "text-anchor": anchor, ...attributes }, content);
  const grid = [0, 0.2, 0.4, 0.6, 0.8, 1].map((fraction) => [
    svg("path.rule", {
      d: `M${scaleX(0)},${scaleY(fraction)}H${scaleX(1)}M${scaleX(fraction)},${scaleY(0)}V${scaleY(1)}`,
    }),
    renderText(scaleX(fraction), scaleY(0) + 16, "middle", formatPercent(fraction)),
    renderText(scaleX(0) - 6, scaleY(fraction) + 4, "end", formatPercent(fraction)),
  ]);
  const dots = bins.map((bin) => {
    const title = svg(
      "title",
      `${formatPlural(bin.rows, "reading")}: said ${formatPercent(bin.confidence)}, right ${formatPercent(bin.accuracy)}`,
    );
    return svg(
      "circle",
      { cx: scaleX(bin.confidence), cy: scaleY(bin.accuracy), r: 2.5 + 11 * Math.sqrt(bin.rows / rows) },
      title,
    );
  });
  return svg(
    "svg.calibration",
    { viewBox: "0 0 456 352", role: "img", "aria-label": "The share of right answers against the probability given" },
    grid,
    svg("path.ideal", { d: `M${scaleX(0)},${scaleY(0)}L${scaleX(1)},${scaleY(1)}` }),
    renderText(scaleX(0.04), scaleY(0.92), "start", "too modest"),
    renderText(scaleX(0.96), scaleY(0.05), "end", "too sure"),
    svg("polyline", { points: bins.map((bin) => `${scaleX(bin.confidence)},${scaleY(bin.accuracy)}`).join(" ") }),
    dots,
    renderText(scaleX(0.5), 348, "middle", "probability of the top state"),
    renderText(-scaleY(0.5), 11, "middle", "share that was right", { transform: "rotate(-90)" }),
  );
}
