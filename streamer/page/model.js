// A model's outline, and the colour and shape of each state.
// Unordered states take hues after Okabe and Ito; graded ones run from blue for the best to red for the worst.

const HUES = ["#2b83cb", "#009e73", "#e3b307", "#d55e00", "#cc79a7", "#56b4e9", "#6b55c4", "#8c6d31"];
const GRADE_COLOURS = ["#2667bd", "#6db1e6", "#e8c547", "#ec8a35", "#c4321c"];
const SHAPES = ["circle", "square", "diamond", "triangle"];
const MAX_VISIBLE_OUTPUTS = 6;
export const GREY = "#8791a0";

const parseRgb = (colour) => [1, 3, 5].map((offset) => parseInt(colour.slice(offset, offset + 2), 16));

function interpolateGradeColour(fraction) {
  const position = fraction * (GRADE_COLOURS.length - 1);
  const [low, high] = [Math.floor(position), Math.ceil(position)].map((index) => parseRgb(GRADE_COLOURS[index]));
  const mixed = low.map((value, k) => Math.round(value + (high[k] - value) * (position % 1)));
  return `#${mixed.map((value) => value.toString(16).padStart(2, "0")).join("")}`;
}

/** Return black or white, whichever has more contrast with `colour`. */
export function getContrastColour(colour) {
  const [red, green, blue] = parseRgb(colour).map((value) => (value / 255) ** 2.2);
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.18 ? "#000" : "#fff";
}

function addNodeStyle(node) {
  const { states } = node;
  const isThreatScale = node.name === "threat" && states.join() === "low,medium,high";
  const ranks = node.ranks ?? (isThreatScale ? [0, 1, 2] : null);
  return {
    ...node,
    colours: states.map((_, k) =>
      ranks ? interpolateGradeColour(ranks[k] / Math.max(states.length - 1, 1)) : HUES[k % HUES.length],
    ),
    shapes: states.map((_, k) => SHAPES[(k + Math.floor(k / HUES.length)) % SHAPES.length]),
    /** For sorting: the worst grade, or the last state, is the highest. */
    severity: states.map((_, k) => (ranks ? ranks[k] : k)),
  };
}

export function readModel(outline) {
  const nodes = new Map(outline.nodes.map((node) => [node.name, addNodeStyle(node)]));
  const allOutputs = outline.outputs.map((name) => nodes.get(name));
  return {
    ...outline,
    nodes,
    allOutputs,
    /** The visible outputs. They are limited because every node of an imported network is an output. */
    outputs: allOutputs.slice(0, MAX_VISIBLE_OUTPUTS),
    fields: new Map(outline.fields.map((field) => [field.name, field])),
    getDroppedNodes: (stage) => new Set(outline.stages.find(({ name }) => name === stage)?.dropped),
  };
}
