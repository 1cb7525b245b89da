// The answer to a what-if: every node that it moves, beside its result without the changes.

import { renderBars, renderHeadline } from "./bars.js";
import { h } from "./dom.js";
import { formatCount, formatOutputName, formatPlural, formatPrecisePercent } from "./format.js";
import { renderVerdictByName } from "./marks.js";

/** The smallest change that `formatPrecisePercent` always shows. */
const MIN_SHIFT = 0.001;
/** The same for the whole percentages beside bars. */
const MIN_BAR_SHIFT = 0.01;
const MAX_LISTED_INPUTS = 5;

/** Compare the two results of `node`. `shift` is the probability, or the ignorance, that changes most. */
function compareResults(node, { live, changed }) {
  const [before, after] = [live.nodes[node.name], changed.nodes[node.name]];
  const shifts = node.states.map((label) => ({ label, from: before.probability[label], to: after.probability[label] }));
  if ("ignorance" in before) shifts.push({ label: "ignorance", from: before.ignorance, to: after.ignorance });
  const getSize = ({ from, to }) => Math.abs(to - from);
  const shift = shifts.reduce((largest, next) => (getSize(next) > getSize(largest) + 1e-9 ? next : largest));
  const hasNewVerdict = before.state !== after.state;
  const size = getSize(shift);
  return { node, before, after, shift, size, hasNewVerdict, isMoved: hasNewVerdict || size >= MIN_SHIFT };
}

function renderPair({ node, before, after, hasNewVerdict }) {
  const renderSide = (selector, title, result) =>
    h(
      selector,
      h("h3", `${title} · ${formatOutputName(node.name)}`),
      renderHeadline(node, result),
      renderBars(node, result),
    );
  return h(
    "div.result-pair",
    renderSide("div.side", "Newest readings", before),
    renderSide(hasNewVerdict ? "div.side.trial.differs" : "div.side.trial", "What if", after),
  );
}

function renderMovedNode({ node, before, after, shift, hasNewVerdict }) {
  return h(
    "li",
    h("b", formatOutputName(node.name)),
    h(
      "span.verdict-change",
      hasNewVerdict && [renderVerdictByName(node, before.state), "→"],
      renderVerdictByName(node, after.state),
    ),
    h("small", `${shift.label}: ${formatPrecisePercent(shift.from)} → ${formatPrecisePercent(shift.to)}`),
  );
}

function summarizeComparisons(model, moved) {
  if (!moved.length) return "No difference: no node moves by 0.1% or more.";
  const counts = `Moves ${formatCount(moved.length)} of ${formatPlural(model.nodes.size, "node")}`;
  const movedOutputs = moved.filter(({ node }) => model.allOutputs.includes(node));
  if (!movedOutputs.length) return `${counts}, but no output.`;
  const verdictCount = movedOutputs.filter(({ hasNewVerdict }) => hasNewVerdict).length;
  if (!verdictCount) return `${counts}, but changes no output's verdict.`;
  return `${counts}, and changes the verdict of ${formatPlural(verdictCount, "output")}.`;
}

function renderOutdatedInputs(names) {
  const otherCount = names.length - MAX_LISTED_INPUTS;
  const list = names.slice(0, MAX_LISTED_INPUTS).join(", ") + (otherCount > 0 ? ` and ${otherCount} more` : "");
  return h(
    "p.caveat",
    `Inputs derived from the track's past motion do not follow this change: ${list}.`,
    " They keep their live values, so change them directly.",
  );
}

/** Render `comparison`, an answer of `api/compare`. `watchedNodes` that move visibly get bars, and the others a line each. */
export function renderComparison(model, comparison, watchedNodes) {
  const moved = [...model.nodes.values()]
    .map((node) => compareResults(node, comparison))
    .filter((entry) => entry.isMoved);
  const movedByNode = new Map(moved.map((entry) => [entry.node, entry]));
  const unmovedNames = watchedNodes.filter((node) => !movedByNode.has(node)).map(({ name }) => formatOutputName(name));
  const pairs = watchedNodes
    .map((node) => movedByNode.get(node))
    .filter((entry) => entry?.hasNewVerdict || entry?.size >= MIN_BAR_SHIFT);
  const others = moved
    .filter((entry) => !pairs.includes(entry))
    .sort((a, b) => b.hasNewVerdict - a.hasNewVerdict || b.size - a.size);
  return [
    h(
      "p.outcome",
      h("b", summarizeComparisons(model, moved)),
      moved.length > 0 && unmovedNames.length > 0 && h("span.muted", ` Unchanged: ${unmovedNames.join(", ")}.`),
    ),
    comparison.not_recomputed.length > 0 && renderOutdatedInputs(comparison.not_recomputed),
    pairs.map(renderPair),
    others.length > 0 && h("ul.moved-nodes", { "aria-label": "Other nodes that move" }, others.map(renderMovedNode)),
  ];
}
