// Shared visual elements. Each state has a colour and a shape; unknown is grey and hollow or hatched.

import { h } from "./dom.js";
import { formatCssPercent, sum } from "./format.js";

/** `state` is an index into `node.states`, or -1 for unknown. */
export function renderGlyph(node, state) {
  if (state < 0) return h("i.glyph.hollow");
  return h(`i.glyph.${node.shapes[state]}`, { style: { background: node.colours[state] } });
}

export function renderVerdict(node, state) {
  return h(
    state < 0 ? "span.verdict.unknown" : "span.verdict",
    renderGlyph(node, state),
    node.states[state] ?? "unknown",
  );
}

export const renderVerdictByName = (node, name) => renderVerdict(node, node.states.indexOf(name));
export const renderLegend = (node, ...extraItems) =>
  h(
    "div.legend",
    node.states.map((_, k) => renderVerdict(node, k)),
    extraItems,
  );
export const renderHatchedLegendItem = (text) => h("span.verdict", h("i.key.hatched"), text);
export const renderStaleTag = () => h("span.tag.stale-tag", "stale");
export const renderMeter = (fraction) => h("span.meter", h("i", { style: { width: formatCssPercent(fraction) } }));

/** Render a bar with one segment per state. An amount after the last state is hatched. */
export function renderStackedBar(node, amounts, formatAmount, remainderLabel = "unknown") {
  const total = sum(amounts) || 1;
  const titles = amounts.map(
    (amount, k) => amount > 0 && `${node.states[k] ?? remainderLabel}: ${formatAmount(amount)}`,
  );
  const segments = amounts.map((amount, k) => {
    const style = { width: formatCssPercent(amount / total), "background-color": node.colours[k] ?? "" };
    return titles[k] && h(k < node.states.length ? "i" : "i.hatched", { style, title: titles[k] });
  });
  return h("span.shares", { role: "img", "aria-label": titles.filter(Boolean).join(", ") }, segments);
}

export const renderStatistic = (label, value, detail) =>
  h("div.tile", h("span.muted", label), h("b", value), detail && h("small", detail));
