// The network graph, with each node's verdict and masses. Nodes that the current stage drops are greyed out.

import { h, setChildren, updateChildren, svg } from "./dom.js";
import { formatCount, formatOutputName, formatPercent, sum } from "./format.js";
import { computeLayout } from "./graph-layout.js";
import { renderStackedBar } from "./marks.js";

const NODE_HEIGHT = 32;
/** The border, padding and gap of `.node`, and a margin for font features that a canvas does not apply. */
const NODE_PADDING = 28;
const [DROPPED_LABEL, UNKNOWN_LABEL] = ["left out", "unknown"];
/** A layout blocks the page: for half a second with this many nodes, and for ten seconds with 1,000. */
const MAX_AUTOMATIC_NODES = 200;
const layouts = new WeakMap();

/** Return a function that gives the size in pixels at which a node's name and each of its states fit. */
function createNodeMeasurer() {
  const context = h("canvas").getContext("2d");
  const { fontFamily } = getComputedStyle(document.body);
  const measureText = (text, weight) => {
    context.font = `${weight} 12px ${fontFamily}`;
    return context.measureText(text).width;
  };
  return ({ name, states }) => {
    const stateWidths = [...states, DROPPED_LABEL, UNKNOWN_LABEL].map((state) => measureText(state, 600));
    const textWidth = measureText(formatOutputName(name), 400) + Math.max(...stateWidths);
    return { width: 2 * Math.ceil((textWidth + NODE_PADDING) / 2), height: NODE_HEIGHT };
  };
}

function renderMasses(node, result) {
  const singletonMasses = node.states.map((state) => (result.belief ?? result.probability)[state]);
  return renderStackedBar(
    node,
    [...singletonMasses, Math.max(1 - sum(singletonMasses), 0)],
    formatPercent,
    "on several states",
  );
}

function createGraph(model, onSelect) {
  const buttons = new Map();
  const edgeElements = [];

  function renderNode({ name, x, y, width, height }) {
    const style = {
      left: `${x - width / 2}px`,
      top: `${y - height / 2}px`,
      width: `${width}px`,
      height: `${height}px`,
    };
    const title = [name, model.nodes.get(name).description].filter(Boolean).join(": ");
    buttons.set(name, h("button.node", { style, title, "data-name": name, onclick: () => onSelect(name) }));
    return buttons.get(name);
  }

  function renderEdge({ parent, child, path }) {
    const element = svg("path", { d: path, "data-parent": parent, "data-child": child });
    edgeElements.push(element);
    return element;
  }

  if (!layouts.has(model)) layouts.set(model, computeLayout([...model.nodes.values()], createNodeMeasurer()));
  const components = layouts
    .get(model)
    .map(({ width, height, boxes, edges }) =>
      h(
        "div.graph",
        { style: { width: `${width}px`, height: `${height}px` } },
        svg("svg", { "aria-hidden": "true" }, edges.map(renderEdge)),
        boxes.toSorted((a, b) => a.x - b.x || a.y - b.y).map(renderNode),
      ),
    );

  function update(results, stage, watchedNodes) {
    const dropped = model.getDroppedNodes(stage);
    for (const [name, button] of buttons) {
      const [node, result] = [model.nodes.get(name), results[name]];
      button.classList.toggle("watched", watchedNodes.includes(node));
      button.classList.toggle("dropped", dropped.has(name));
      button.classList.toggle("undecided", result.state === null);
      const state = dropped.has(name) ? DROPPED_LABEL : (result.state ?? UNKNOWN_LABEL);
      updateChildren(button, h("span", formatOutputName(name)), h("b", state), renderMasses(node, result));
    }
    for (const element of edgeElements) element.classList.toggle("dropped", dropped.has(element.dataset.parent));
  }
  return { components, update };
}

export function createNetworkView(model, onSelect) {
  let graph, latestArguments;
  const element = h("div.network.scroll-x");
  function showGraph() {
    graph = createGraph(model, onSelect);
    setChildren(element, graph.components);
    if (latestArguments) graph.update(...latestArguments);
  }
  const label = `Draw all ${formatCount(model.nodes.size)} nodes, which can take seconds`;
  if (model.nodes.size <= MAX_AUTOMATIC_NODES || layouts.has(model)) showGraph();
  else element.append(h("button", { onclick: showGraph }, label));
  return {
    element,
    update(results, stage, watchedNodes) {
      latestArguments = [results, stage, watchedNodes];
      graph?.update(...latestArguments);
    },
  };
}
