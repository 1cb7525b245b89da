// A report's timeline: on the track's own clock, with coloured stages, and with blocks that end at each silence.

import { h } from "./dom.js";
import { floorToNiceNumber, formatCssPercent, formatDuration } from "./format.js";
import { getContrastColour } from "./model.js";
import { formatEventTime, formatUtc, isUnixTime } from "./report-clock.js";
import { Timeline, renderRow } from "./timeline.js";

/** Hues that the grades, which run from blue through yellow to red, do not use. */
const STAGE_COLOURS = ["#9aa3b0", "#8e5fc7", "#eba6d0", "#0b7a5c", "#8fd6b4", "#7a5533", "#b02a76", "#3d4654"];
const CLOCK_STEPS_SECONDS = [1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 21600, 43200];
const DAY_SECONDS = 86400;
const MAX_TICKS = 8;

const getStageColour = (index) => STAGE_COLOURS[index] ?? `hsl(${(index * 137.5) % 360} 45% 70%)`;

export const renderStageName = (model, index) =>
  h(
    "span.verdict",
    { title: model.stages[index].description },
    h("i.key", { style: { background: getStageColour(index) } }),
    model.stages[index].name,
  );

export class ReportTimeline extends Timeline {
  encodeRuns(values) {
    return super.encodeRuns(values).flatMap(({ value, from, to }) => {
      const gaps = this.series.gaps.filter(([start, end]) => start >= from && end <= to);
      const parts = [from, ...gaps.map(([, end]) => end)].map((start, k) => ({
        value,
        from: start,
        to: gaps[k]?.[0] ?? to,
      }));
      return gaps.length ? parts.filter((part) => part.to > part.from) : parts;
    });
  }

  /** The stylesheet hides a label that is wider than its block. */
  renderBlock(className, { from, to }, text, style = {}) {
    const label = className === "hatched" ? this.unknownLabel : text;
    const title = `${label}: ${formatDuration(to - from)}, from ${formatEventTime(from)}`;
    return h(`i.${className}`, { title, style: { ...this.getIntervalStyle(from, to), ...style } }, h("span", label));
  }

  renderVerdicts(node, values, unknownLabel = "unknown") {
    this.unknownLabel = unknownLabel;
    return super.renderVerdicts(node, values);
  }

  renderStages(model) {
    const blocks = this.encodeRuns(this.series.stage).map((run) => {
      const color = run.value < STAGE_COLOURS.length ? getContrastColour(STAGE_COLOURS[run.value]) : "#000";
      const style = { background: getStageColour(run.value), color };
      return this.renderBlock("stage", run, model.stages[run.value].name, style);
    });
    return h("div.lane", blocks, this.renderGaps());
  }

  renderAxis() {
    const isUtc = isUnixTime(this.start);
    const minStep = this.span / MAX_TICKS;
    const step = isUtc
      ? (CLOCK_STEPS_SECONDS.find((size) => size >= minStep) ?? DAY_SECONDS * Math.ceil(minStep / DAY_SECONDS))
      : floorToNiceNumber(minStep * 2.5);
    const labelRange = step >= DAY_SECONDS ? [0, 10] : [11, step < 60 ? 19 : 16];
    const firstIndex = Math.ceil(this.start / step);
    const ticks = Array.from({ length: Math.floor((this.start + this.span) / step) - firstIndex + 1 }, (_, k) => {
      const t = (firstIndex + k) * step;
      const text = isUtc ? formatUtc(t).slice(...labelRange) : formatEventTime(t);
      return h("small", { style: { left: formatCssPercent((t - this.start) / this.span) } }, text);
    });
    return h("div.axis", ticks);
  }

  /** Render `rows` between the stages, with their legend, and the time axis. */
  renderLanes(model, rows) {
    const visited = [...new Set(this.series.stage)].sort((a, b) => a - b);
    const legend = h(
      "div.legend",
      model.stages.length > 0 && visited.map((index) => renderStageName(model, index)),
    );
    return h(
      "div.timeline",
      model.stages.length > 0 && [renderRow("stage", this.renderStages(model)), renderRow("", legend)],
      rows,
      renderRow(h("small", isUnixTime(this.start) ? "UTC" : "t"), this.renderAxis()),
    );
  }
}
