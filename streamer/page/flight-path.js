// A flight's path from above, coloured by level, with its events.

import { svg } from "./dom.js";
import { floorToNiceNumber, formatNumber } from "./format.js";
import { GREY } from "./model.js";
import { formatEventTime } from "./report-clock.js";

const [WIDTH, HEIGHT, MARGIN] = [360, 260, 26];
const MIN_EXTENT_METRES = 5;
const MAX_LABELS = 12;
const [CHARACTER_WIDTH, LINE_HEIGHT] = [6.2, 12];

/** Return each point's [x, y] in the view, or null; and the view's units per metre. North is up. */
function projectPath([east, north]) {
  const [xRange, yRange] = [east, north].map((values) => {
    const known = values.filter((value) => value !== null);
    const [low, high] = [Math.min(...known), Math.max(...known)];
    return { centre: (low + high) / 2, extent: Math.max(high - low, MIN_EXTENT_METRES) };
  });
  const scale = Math.min((WIDTH - 2 * MARGIN) / xRange.extent, (HEIGHT - 2 * MARGIN) / yRange.extent);
  const points = east.map((value, k) =>
    value === null
      ? null
      : [WIDTH / 2 + (value - xRange.centre) * scale, HEIGHT / 2 - (north[k] - yRange.centre) * scale],
  );
  return { points, scale };
}

/** Split the path into segments of one verdict. Time on the ground has the verdict null; a silence has no segment. */
function splitSegments(points, { t, gaps, in_flight: inFlight }, verdicts) {
  const gapEnds = new Set(gaps.map(([, end]) => end));
  const segments = [];
  points.forEach((point, k) => {
    if (!point || !points[k + 1] || gapEnds.has(t[k + 1])) return;
    const verdict = inFlight[k] ? verdicts[k] : null;
    const last = segments.at(-1);
    if (last?.verdict === verdict && last.points.at(-1) === point) last.points.push(points[k + 1]);
    else segments.push({ verdict, from: t[k], points: [point, points[k + 1]] });
  });
  return segments;
}

function renderEventMarkers(points, times, events, eventKinds) {
  const labelBoxes = [];
  const criticalFirst = events.toSorted((a, b) => eventKinds[b.kind].critical - eventKinds[a.kind].critical);
  const markers = criticalFirst.map(({ t, kind }) => {
    const point = points[times.findLastIndex((time) => time <= t + 0.01)];
    if (!point) return null;
    const [x, y] = point;
    const width = kind.length * CHARACTER_WIDTH;
    const left = x + 8 + width < WIDTH ? x + 8 : x - 8 - width;
    const isFree = (top) =>
      labelBoxes.every(
        (box) => Math.abs(box.top - top) >= LINE_HEIGHT || box.left > left + width || box.left + box.width < left,
      );
    const top = [y + 4, y + 4 - LINE_HEIGHT, y + 4 + LINE_HEIGHT].find(isFree);
    const hasLabel = top !== undefined && labelBoxes.length < MAX_LABELS;
    if (hasLabel) labelBoxes.push({ left, top, width });
    return svg(
      eventKinds[kind].critical ? "g.event.critical" : "g.event",
      svg("title", `${kind} at ${formatEventTime(t)}`),
      svg("circle", { cx: x, cy: y, r: eventKinds[kind].critical ? 5.5 : 3.5 }),
      hasLabel && svg("text", { x: left, y: top }, kind),
    );
  });
  return markers.reverse();
}

export function renderFlightPath(node, drawing, events, eventKinds) {
  const { points, scale } = projectPath(drawing.path);
  const getLabel = (verdict) => (verdict === null ? "not in flight" : (node.states[verdict] ?? "unknown"));
  const lines = splitSegments(points, drawing, drawing.verdicts[node.name]).map(({ verdict, from, points }) =>
    svg(
      verdict === null ? "polyline.ground" : verdict < 0 ? "polyline.unknown" : "polyline",
      { points: points.join(" "), stroke: node.colours[verdict] ?? GREY },
      svg("title", `${getLabel(verdict)}, from ${formatEventTime(from)}`),
    ),
  );
  const barMetres = floorToNiceNumber(WIDTH / 4 / scale);
  return svg(
    "svg.flight-path",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `The path, coloured by ${node.name}` },
    lines,
    renderEventMarkers(points, drawing.t, events, eventKinds),
    svg("path.scale-bar", { d: `M8 ${HEIGHT - 12}v4h${barMetres * scale}v-4` }),
    svg("text", { x: 13 + barMetres * scale, y: HEIGHT - 7 }, `${formatNumber(barMetres)} m`),
    svg("text", { x: WIDTH - 26, y: 16 }, "N ↑"),
  );
}
