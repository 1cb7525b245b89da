// The choice of nodes that the track view shows in full. The browser keeps it for each model name.

import { h, setChildren } from "./dom.js";
import { formatCount, formatOutputName, formatPlural } from "./format.js";
import { createPreference } from "./preferences.js";

/** `getNodes()` returns the watched nodes, at least one, in the order in which they were chosen. */
export function createWatchList(model, onChange) {
  const preference = createPreference(`watched.${model.name}`, []);
  const storedNodes = preference.load().flatMap((name) => model.nodes.get(name) ?? []);
  let watchedNodes = storedNodes.length ? storedNodes : [...model.outputs];
  const summary = h("summary");
  const options = [...new Set([...model.allOutputs, ...model.nodes.values()])].map((node) => {
    const toggleNode = () =>
      selectNodes(checkbox.checked ? [...watchedNodes, node] : watchedNodes.filter((other) => other !== node));
    const checkbox = h("input", { type: "checkbox", onchange: toggleNode });
    return { node, checkbox, label: h("label", checkbox, formatOutputName(node.name)) };
  });

  function draw() {
    for (const { node, checkbox } of options) {
      checkbox.checked = watchedNodes.includes(node);
      checkbox.disabled = checkbox.checked && watchedNodes.length === 1;
    }
    const hiddenCount = model.allOutputs.filter((node) => !watchedNodes.includes(node)).length;
    setChildren(
      summary,
      `Showing ${formatCount(watchedNodes.length)} of ${formatPlural(model.nodes.size, "node")}`,
      h("small", hiddenCount > 0 && ` · ${formatPlural(hiddenCount, "output")} not shown`, " · choose"),
    );
  }

  /** Null selects the default. */
  function selectNodes(nodes) {
    watchedNodes = nodes ?? [...model.outputs];
    preference.save(nodes?.map(({ name }) => name) ?? []);
    draw();
    onChange();
  }

  function filterOptions({ target }) {
    const query = target.value.trim().toLowerCase();
    for (const { label } of options) label.hidden = !label.textContent.toLowerCase().includes(query);
  }

  draw();
  return {
    element: h(
      "details.card.watch-list",
      summary,
      h(
        "div.watch-controls",
        h("input", { type: "search", placeholder: "Find a node", "aria-label": "Find a node", oninput: filterOptions }),
        h("button", { onclick: () => selectNodes([...model.allOutputs]) }, "All outputs"),
        h("button", { onclick: () => selectNodes(null) }, "Default"),
      ),
      h(
        "div.watch-options",
        options.map(({ label }) => label),
      ),
    ),
    getNodes: () => watchedNodes,
  };
}
