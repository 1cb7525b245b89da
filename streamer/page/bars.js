// One node's result: for each state, belief to plausibility with the probability marked.

import { h } from "./dom.js";
import { formatCssPercent, formatPercent } from "./format.js";
import { renderGlyph, renderVerdictByName } from "./marks.js";

export function renderHeadline(node, result) {
  const conflicting = result.conflict > 0.9 && h("small", "the evidence conflicts");
  const annotation =
    result.state === null ? conflicting : h("span.chance", formatPercent(result.probability[result.state]));
  return h("div.headline", renderVerdictByName(node, result.state), annotation);
}

export function renderBars(node, result) {
  const rows = node.states.map((state, k) => {
    const probability = result.probability[state];
    const [belief, plausibility] = [result.belief, result.plausibility].map((bound) => bound?.[state] ?? probability);
    const bar = h(
      "span.interval",
      { style: { "--colour": node.colours[k] } },
      h("i.plausible", { style: { width: formatCssPercent(plausibility) } }),
      h("i.believed", { style: { width: formatCssPercent(belief) } }),
      h("i.probable", { style: { left: formatCssPercent(probability) } }),
    );
    const bounds = result.belief && `${Math.round(belief * 100)}–${formatPercent(plausibility)}`;
    return h(
      state === result.state ? "div.bar.leading" : "div.bar",
      h("span.verdict", { title: state }, renderGlyph(node, k), h("span.clip", state)),
      bar,
      h("span.number", formatPercent(probability)),
      h("small.number", { title: "Belief to plausibility" }, bounds),
    );
  });
  const metricNames = ["ignorance", "conflict", "coverage"].filter((name) => name in result);
  return h(
    result.state === null ? "div.bars.undecided" : "div.bars",
    rows,
    h(
      "p.facts",
      metricNames.map((name) => h("span", `${name} `, h("b", formatPercent(result[name])))),
    ),
  );
}

export function renderBarsLegend() {
  const renderItem = (className, text) => h("span.verdict", h(`i.key.${className}`), text);
  return h(
    "div.legend",
    renderItem("believed", "belief"),
    renderItem("probable", "probability"),
    renderItem("plausible", "plausibility"),
  );
}
