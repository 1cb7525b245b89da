// Counts of the table's rows. Each row is in exactly one tile. A tile is also a legend entry and a filter toggle.

import { h, updateChildren } from "./dom.js";
import { getVerdictFilter } from "./filters.js";
import { formatCount } from "./format.js";
import { renderStaleTag, renderVerdict } from "./marks.js";
import { TRAFFIC_COLOURS, renderTraffic } from "./track-rows.js";

const getCategory = (row) => (row.stale ? "stale" : (!row.incidentSeverity && row.traffic) || row.state);

function countByCategory(rows) {
  const counts = new Map();
  for (const category of rows.map(getCategory)) counts.set(category, (counts.get(category) ?? 0) + 1);
  return counts;
}

export function createTiles(node, filters) {
  function createTile(category, label, filter, colour = "") {
    const countText = h("span.count");
    const attributes = { style: { "--colour": colour }, onclick: () => filters.toggle(...filter) };
    return { category, filter, countText, button: h("button.tile", attributes, label, countText) };
  }
  const statesBySeverity = [...node.states.keys()].sort((a, b) => node.severity[b] - node.severity[a]);
  const tiles = [
    ...[...statesBySeverity, -1].map((state) =>
      createTile(state, renderVerdict(node, state), getVerdictFilter(node, state), node.colours[state]),
    ),
    ...Object.entries(TRAFFIC_COLOURS).map(([traffic, colour]) =>
      createTile(traffic, renderTraffic(traffic), ["traffic", traffic], colour),
    ),
    createTile("stale", renderStaleTag(), ["age", "stale"]),
  ];

  function update(filteredRows, allRows) {
    const [counts, totals] = [filteredRows, allRows].map(countByCategory);
    for (const { category, filter, countText, button } of tiles) {
      const [count, total] = [counts.get(category) ?? 0, totals.get(category) ?? 0];
      const isSelected = filters.isSelected(...filter);
      updateChildren(countText, h("b", formatCount(count)), count < total && h("small", ` of ${formatCount(total)}`));
      button.hidden = category in TRAFFIC_COLOURS && !total && !isSelected;
      button.classList.toggle("none", !count);
      button.setAttribute("aria-pressed", isSelected);
    }
  }
  return {
    element: h(
      "div.tiles",
      tiles.map(({ button }) => button),
    ),
    update,
  };
}
