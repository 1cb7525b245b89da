// Lists of recent verdict changes, and of rejected messages with their reasons.

import { renderCard, setChildren, h, renderNote } from "./dom.js";
import { formatAge, formatOutputName } from "./format.js";
import { renderVerdictByName } from "./marks.js";
import { getTrackUrl } from "./route.js";

/** Create a list whose updates pause while it is hovered or focused. */
function createFeed(title, emptyText, renderCells) {
  const pausedLabel = h("small", { hidden: true }, "paused while you are here");
  const list = h("ul.feed", { tabindex: 0, "aria-label": title });
  function update(entries, elapsedSeconds) {
    pausedLabel.hidden = !(list.querySelector("small") && list.matches(":hover, :focus-visible, :has(:focus-visible)"));
    if (!pausedLabel.hidden) return;
    const items = entries.map((entry) =>
      h("li", renderCells(entry), h("small", `${formatAge(entry.age + elapsedSeconds)} ago`)),
    );
    setChildren(list, items.length ? items : h("li", renderNote(emptyText)));
  }
  return { element: renderCard(title, pausedLabel, list), update };
}

export function createChangeFeed(model) {
  const list = createFeed("Verdict changes", "No verdict has changed yet.", ({ track, output, previous, state }) => [
    h("a.clip", { href: getTrackUrl(track) }, track),
    h("span.muted.clip", formatOutputName(output)),
    h(
      "span.change",
      renderVerdictByName(model.nodes.get(output), previous),
      h("span.muted", "→"),
      renderVerdictByName(model.nodes.get(output), state),
    ),
  ]);
  // Changes from before a model reload may refer to outputs or states that no longer exist.
  const isInModel = ({ output, previous, state }) =>
    [previous, state].every(
      (name) => model.nodes.has(output) && (name === null || model.nodes.get(output).states.includes(name)),
    );
  return { ...list, update: (entries, elapsedSeconds) => list.update(entries.filter(isInModel), elapsedSeconds) };
}

export function createRejectionFeed() {
  return createFeed("Rejected messages", "No message has been rejected.", ({ topic, reason }) =>
    h("span.refusal", h("code", topic), reason),
  );
}
