// Verdicts and probabilities over event time, on bands of stages.
// Sizes are percentages, so no DOM measurement is needed.

import { h, svg } from "./dom.js";
import { formatDuration, formatCssPercent, floorToNiceNumber } from "./format.js";
import { getContrastColour } from "./model.js";

const DROPPED = -2;
/** The verdict or stage of a sample whose model did not have it. */
export const NOT_RECORDED = -3;
const TICK_STEPS_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400];

export const getTimeSpan = ({ t }) => t.at(-1) - t[0];

/** Draws the parts of one series on an axis of `span` seconds. For lanes, a subclass provides `renderBlock`. */
export class Timeline {
  constructor(series, span = getTimeSpan(series)) {
    this.series = series;
    this.span = span || 1;
    this.start = series.t[0];
    this.end = getTimeSpan(series) ? series.t.at(-1) : this.start + Math.min(this.span, 1);
  }

  getIntervalStyle(from, to) {
    return {
      left: formatCssPercent((from - this.start) / this.span),
      width: formatCssPercent((to - from) / this.span),
    };
  }

  /** Run-length encode `values` as {value, from, to} intervals. */
  encodeRuns(values) {
    const { t } = this.series;
    const starts = values.flatMap((value, k) => (k && value === values[k - 1] ? [] : [k]));
    return starts.map((k, n) => ({ value: values[k], from: t[k], to: t[starts[n + 1]] ?? this.end }));
  }

  renderGaps() {
    return this.series.gaps?.map(([from, to]) => this.renderBlock("gap", { from, to }, "no data"));
  }

  renderVerdicts(node, values) {
    const blocks = this.encodeRuns(values).map((run) => {
      if (run.value === DROPPED) return this.renderBlock("left-out", run, "not counted");
      if (run.value === NOT_RECORDED) return this.renderBlock("left-out", run, "not recorded");
      if (run.value < 0) return this.renderBlock("hatched", run, "unknown");
      const background = node.colours[run.value];
      return this.renderBlock("state", run, node.states[run.value], {
        background,
        color: getContrastColour(background),
      });
    });
    return h("div.lane", blocks, this.renderGaps());
  }

  /** Return the lines that show `values`, each as a list of [t, value]. */
  listLines(values) {
    return [values.map((value, index) => [this.series.t[index], value])];
  }

  renderProbabilities(node) {
    const { stage, outputs } = this.series;
    const lines = outputs[node.name].probability.map((values, k) =>
      this.listLines(values).map((line) => {
        const points = line.map(([t, value]) => `${((t - this.start) / this.span) * 1000},${100 - value * 100}`);
        return svg("polyline", { points: points.join(" "), stroke: node.colours[k] });
      }),
    );
    const bands = this.encodeRuns(stage).map(
      ({ from, to }, n) => n % 2 === 1 && h("i.band", { style: this.getIntervalStyle(from, to) }),
    );
    const label = `The probability of each state of ${node.name} over time`;
    const plot = svg(
      "svg",
      { viewBox: "0 0 1000 100", preserveAspectRatio: "none", role: "img", "aria-label": label },
      lines,
    );
    return h("div.chart", bands, plot, this.renderGaps(), h("small.high", "100%"), h("small.low", "0"));
  }

  /** Return the multiples of a round step, in seconds, that are at most `maxSeconds`. */
  listTickOffsets(maxSeconds) {
    const step =
      TICK_STEPS_SECONDS.find((size) => this.span / size <= 7) ?? 86400 * floorToNiceNumber(this.span / 86400 / 3);
    return Array.from({ length: Math.floor(maxSeconds / step) + 1 }, (_, index) => index * step);
  }

  renderTick(offset, text) {
    return h("small", { style: { left: formatCssPercent(offset / this.span) } }, text);
  }

  /** Render the time axis, measured from the start. */
  renderAxis() {
    return h(
      "div.axis",
      this.listTickOffsets(this.span).map((offset) => this.renderTick(offset, formatDuration(offset))),
    );
  }
}

export const renderRow = (label, content) => [
  h("span.row-label", { title: typeof label === "string" && label }, label),
  content,
];
