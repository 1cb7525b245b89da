// A live track's timeline. Each sampled belief is drawn until the next one, or until it goes stale.

import { h } from "./dom.js";
import { formatDuration, formatOutputName } from "./format.js";
import { renderLegend } from "./marks.js";
import { renderStageName, ReportTimeline } from "./report-timeline.js";
import { getTimeSpan, NOT_RECORDED, renderRow } from "./timeline.js";

/** The width given to the latest belief, which has no duration yet, as a fraction of the time before it. */
const LATEST_WIDTH_FRACTION = 0.14;
const MAX_CHARTS = 2;

/** Return the history of `nodes` with its `gaps`. It ends at the current belief, which may not be sampled yet. */
function buildSeries(model, track, nodes) {
  const { history } = track;
  // A later sample is from before a restart of the track's clock.
  const count = history.t.at(-1) > track.t ? 0 : history.t.findLastIndex((t) => t < track.t) + 1;
  const append = (column, value) => [...column.slice(0, count), value];
  const outputs = nodes.map(({ name, states }) => {
    const [{ verdict, probability }, belief] = [history.outputs[name], track.beliefs[name]];
    const columns = {
      verdict: append(verdict, states.indexOf(belief.state)),
      probability: states.map((state, index) => append(probability[index], belief.probability[state])),
    };
    return [name, columns];
  });
  const t = append(history.t, track.t);
  const stageIndex = model.stages.findIndex(({ name }) => name === track.stage);
  const holdEnds = t.slice(1).map((next, index) => Math.min(Math.max(history.valid_until[index], t[index]), next));
  return {
    t,
    holdEnds,
    stage: append(history.stage, Math.max(stageIndex, 0)),
    outputs: Object.fromEntries(outputs),
    gaps: holdEnds.map((end, index) => [end, t[index + 1]]).filter(([from, to]) => from < to),
  };
}

class LiveTimeline extends ReportTimeline {
  constructor(series) {
    super(series, getTimeSpan(series) * (1 + LATEST_WIDTH_FRACTION));
    this.end = this.start + this.span;
    this.latest = series.t.at(-1);
  }

  encodeRuns(values) {
    const runs = super.encodeRuns(values);
    return values === this.series.stage ? runs.filter(({ value }) => value !== NOT_RECORDED) : runs;
  }

  describeRun({ from, to }) {
    if (from >= this.latest) return "the latest belief";
    const start = `${formatDuration(this.latest - from)} before the latest belief`;
    return `${formatDuration(Math.min(to, this.latest) - from)}, from ${start}`;
  }

  renderBlock(className, run, text, style) {
    return Object.assign(super.renderBlock(className, run, text, style), {
      title: `${text}: ${this.describeRun(run)}`,
    });
  }

  listLines(values) {
    const { t, holdEnds } = this.series;
    const lines = [[]];
    values.forEach((value, index) => {
      const end = holdEnds[index] ?? this.end;
      if (value !== null) lines.at(-1).push([t[index], value], [end, value]);
      if (value === null || end < t[index + 1]) lines.push([]);
    });
    return lines.filter((line) => line.length);
  }

  renderAxis() {
    const duration = this.latest - this.start;
    const ticks = this.listTickOffsets(duration).map((offset) =>
      this.renderTick(duration - offset, offset ? `−${formatDuration(offset)}` : "latest"),
    );
    return h("div.axis", ticks);
  }
}

/** Render the stages and the verdicts of those `nodes` that are outputs. The first also get probability charts. */
export function renderLiveTimeline(model, track, nodes) {
  const outputs = nodes.filter(({ name }) => Object.hasOwn(track.history.outputs, name));
  const series = buildSeries(model, track, outputs);
  const timeline = new LiveTimeline(series);
  const stageIndices = [...new Set(series.stage)].filter((index) => index !== NOT_RECORDED).sort((a, b) => a - b);
  const stageRows = model.stages.length > 0 && [
    renderRow("stage", timeline.renderStages(model)),
    stageIndices.length > 1 &&
      renderRow(
        "",
        h(
          "div.legend",
          stageIndices.map((index) => renderStageName(model, index)),
        ),
      ),
  ];
  const outputRows = outputs.map((node, index) => [
    renderRow(formatOutputName(node.name), timeline.renderVerdicts(node, series.outputs[node.name].verdict)),
    index < MAX_CHARTS && renderRow("", timeline.renderProbabilities(node)),
    renderRow("", renderLegend(node)),
  ]);
  return h("div.timeline.live", stageRows, outputRows, renderRow("", timeline.renderAxis()));
}
