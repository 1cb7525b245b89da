// Lays out a network with dagre: each connected component in columns, with parents left of their children.

import { Graph, graphlib, layout } from "./vendor/dagre/dagre.esm.js";

const LAYOUT_OPTIONS = { rankdir: "LR", nodesep: 6, edgesep: 8, ranksep: 40, marginx: 2, marginy: 2 };

/**
 * Return the SVG path of an edge through `stops`, one {x, y, width} for each column from its parent to its child.
 * dagre reserves a row for the edge in each column between, so the path is level there and bends only in the gaps.
 */
function buildEdgePath([first, ...stops]) {
  let [x, y] = [first.x + first.width / 2, first.y];
  let path = `M${x},${y}`;
  for (const stop of stops) {
    const left = stop.x - stop.width / 2;
    path += `C${(x + left) / 2},${y} ${(x + left) / 2},${stop.y} ${left},${stop.y}`;
    [x, y] = [left + stop.width, stop.y];
    if (stop !== stops.at(-1)) path += `H${x}`;
  }
  return path;
}

function layOutComponent(graph) {
  layout(graph.setGraph({ ...LAYOUT_OPTIONS }));
  const boxes = graph.nodes().map((id) => graph.node(id));
  const columnWidths = new Map();
  for (const { x, width } of boxes) columnWidths.set(x, Math.max(columnWidths.get(x) ?? 0, width));
  for (const box of boxes) box.width = columnWidths.get(box.x);
  const edges = graph.edges().map((edge) => {
    const [parent, child] = [graph.node(edge.v), graph.node(edge.w)];
    const crossings = graph
      .edge(edge)
      .points.filter(({ x }) => x > parent.x && x < child.x && columnWidths.has(x))
      .map(({ x, y }) => ({ x, y, width: columnWidths.get(x) }));
    return { parent: parent.name, child: child.name, path: buildEdgePath([parent, ...crossings, child]) };
  });
  return { width: graph.graph().width, height: graph.graph().height, boxes, edges };
}

/**
 * Return {width, height, boxes, edges} for each component of `nodes`, which have a `name` and `parents`.
 * A box is {name, x, y, width, height}, by its centre, and is at least as large as `getSize(node)`.
 */
export function computeLayout(nodes, getSize) {
  // dagre keeps ids as object keys, and reserves some, so it gets indices instead of names.
  const ids = new Map(nodes.map((node, index) => [node.name, String(index)]));
  const graph = new Graph().setDefaultEdgeLabel(() => ({}));
  for (const node of nodes) graph.setNode(ids.get(node.name), { name: node.name, ...getSize(node) });
  // Where it has a choice, dagre stacks edges from the bottom up.
  for (const node of nodes.toReversed())
    for (const parent of node.parents.toReversed()) graph.setEdge(ids.get(parent), ids.get(node.name));
  return graphlib.alg
    .components(graph)
    .map((component) => new Set(component))
    .sort((a, b) => b.size - a.size)
    .map((component) => layOutComponent(graph.filterNodes((id) => component.has(id))));
}
