// Draws the grid, the tracks and all labels on the map's canvas. A DOM element for each track would be too slow.
//
// A marker is {name, point, trail, colour, shape, isFaded, course, forecast, label, traffic, severity, links, fullPath}.
// `shape` is null without a verdict. `forecast` and `links` are the points at which lines from the marker end.

import { floorToNiceNumber } from "./format.js";
import { GREY } from "./model.js";

/** Above these counts of visible markers, details are drawn only for the highlighted track and for incidents. */
const MAX_LABELLED_MARKERS = 40;
const MAX_DETAILED_MARKERS = 400;
const MAX_SHAPED_MARKERS = 1500;
const MAX_PROMINENT_INCIDENTS = 50;
const MAX_LABEL_LENGTH = 24;
const SMALL_MARKER_SIZE = 3;
const LABEL_HEIGHT = 13;
// prettier-ignore
const SHAPE_VERTICES = {
  square: [[-0.9, -0.9], [0.9, -0.9], [0.9, 0.9], [-0.9, 0.9]],
  diamond: [[0, -1.25], [1.25, 0], [0, 1.25], [-1.25, 0]],
  triangle: [[0, -1.3], [1.2, 0.9], [-1.2, 0.9]],
  authorized: [[-1, -1.1], [1, -1.1], [1, 0.3], [0, 1.3], [-1, 0.3]],
  crewed: [[0, -1.8], [0.35, -0.5], [1.7, 0.5], [0.3, 0.4], [0.2, 1.1], [0.7, 1.6], [-0.7, 1.6], [-0.2, 1.1], [-0.3, 0.4],
    [-1.7, 0.5], [-0.35, -0.5]],
};
const SEVERITY_COLOURS = { warning: "#ec8a35", critical: "#e0311a" };

function traceShape(context, shape, [x, y], size, degrees = 0) {
  context.beginPath();
  const [sin, cos] = [Math.sin((degrees * Math.PI) / 180) * size, Math.cos((degrees * Math.PI) / 180) * size];
  if (!SHAPE_VERTICES[shape]) context.arc(x, y, size, 0, 2 * Math.PI);
  else for (const [dx, dy] of SHAPE_VERTICES[shape]) context.lineTo(x + dx * cos - dy * sin, y + dx * sin + dy * cos);
  context.closePath();
}

function strokeLine(context, pixels, strokeStyle, lineWidth, globalAlpha, dashes = []) {
  Object.assign(context, { strokeStyle, lineWidth, globalAlpha });
  context.setLineDash(dashes);
  context.beginPath();
  for (const [x, y] of pixels) context.lineTo(x, y);
  context.stroke();
  context.setLineDash([]);
}

function drawGrid(context, { toPixel, width, height, pixelsPerMetre, gridOrigin }) {
  const step = floorToNiceNumber(140 / pixelsPerMetre) * pixelsPerMetre;
  const [originX, originY] = toPixel(gridOrigin);
  Object.assign(context, { fillStyle: GREY, globalAlpha: 0.13 });
  for (let x = originX % step; x < width; x += step) context.fillRect(Math.round(x), 0, 1, height);
  for (let y = originY % step; y < height; y += step) context.fillRect(0, Math.round(y), width, 1);
}

function drawPaths(context, toPixel, { marker, pixel }) {
  const { colour, isFaded, trail, forecast, course, links = [], fullPath = [] } = marker;
  strokeLine(context, fullPath.map(toPixel), colour, 1.2, 0.6, [1, 4]);
  strokeLine(context, trail.map(toPixel), colour, 1.8, isFaded ? 0.15 : 0.45);
  if (isFaded) return;
  for (const point of links) strokeLine(context, [pixel, toPixel(point)], GREY, 1, 0.9);
  if (forecast) strokeLine(context, [pixel, toPixel(forecast)], colour, marker.severity ? 2.2 : 1.4, 0.9, [3, 5]);
  if (course == null || marker.traffic === "crewed") return;
  const radians = (course * Math.PI) / 180;
  strokeLine(context, [pixel, [pixel[0] + 16 * Math.sin(radians), pixel[1] - 16 * Math.cos(radians)]], colour, 2.2, 1);
}

function drawMarker(context, { marker, pixel }, size, background) {
  const { colour, traffic, severity, isFaded } = marker;
  const shape = traffic ?? marker.shape;
  if (severity && size > SMALL_MARKER_SIZE) {
    traceShape(context, "circle", pixel, 13);
    context.fillStyle = context.strokeStyle = SEVERITY_COLOURS[severity];
    context.globalAlpha = 0.2;
    context.fill();
    Object.assign(context, { globalAlpha: isFaded ? 0.4 : 1, lineWidth: 2 }).stroke();
  }
  traceShape(context, shape, pixel, size, traffic === "crewed" ? (marker.course ?? 0) : 0);
  Object.assign(context, { fillStyle: colour, strokeStyle: shape ? background : colour, lineWidth: 1.8 });
  context.globalAlpha = isFaded ? 0.3 : 1;
  if (!shape || size > SMALL_MARKER_SIZE) context.stroke();
  if (shape) context.fill();
}

function drawDots(context, entries) {
  let [colour, isFaded] = [];
  for (const { marker, pixel } of entries) {
    if (marker.colour !== colour) context.fillStyle = colour = marker.colour;
    if (marker.isFaded !== isFaded) context.globalAlpha = (isFaded = marker.isFaded) ? 0.3 : 1;
    context.fillRect(Math.round(pixel[0]) - 1, Math.round(pixel[1]) - 1, 3, 3);
  }
}

const truncateLabel = (text) => (text.length > MAX_LABEL_LENGTH ? `${text.slice(0, MAX_LABEL_LENGTH - 1)}…` : text);

/** Draw each label at its first candidate position that is free. A label is {text, weight, listCandidates(width)}. */
function drawLabels(
  context,
  labels,
  occupiedBoxes,
  { foreground, background, fontFamily, padding, width: canvasWidth },
) {
  Object.assign(context, { fillStyle: foreground, strokeStyle: background, lineWidth: 3, globalAlpha: 0.95 });
  for (const { text, weight, listCandidates } of labels) {
    context.font = `${weight} 12px ${fontFamily}`;
    const { width } = context.measureText(text);
    const isFree = ([x, y]) =>
      !occupiedBoxes.some(([left, base, right]) => x < right && x + width > left && Math.abs(y - base) < LABEL_HEIGHT);
    const isUncut = ([x]) => [padding, canvasWidth - padding].every((edge) => x > edge || x + width < edge);
    const position = listCandidates(width).filter(isUncut).find(isFree);
    if (!position) continue;
    occupiedBoxes.push([...position, position[0] + width]);
    context.strokeText(text, ...position);
    context.fillText(text, ...position);
  }
}

function createMarkerLabel({ marker, pixel: [x, y] }) {
  const gap = marker.severity ? 17 : 11;
  return {
    text: [truncateLabel(marker.name), marker.label].filter(Boolean).join(" · "),
    weight: marker.severity ? 700 : 400,
    listCandidates: (width) => [4, 18, -10].flatMap((dy) => [x + gap, x - gap - width].map((left) => [left, y + dy])),
  };
}

function createZoneLabel(toPixel, { name, corners }) {
  const [[left, bottom], [right, top]] = corners.map(toPixel);
  return {
    text: truncateLabel(name),
    weight: "italic 600",
    listCandidates: (width) => [
      ...[top - 6, bottom + 15].map((y) => [(left + right - width) / 2, y]),
      ...[left - width - 6, right + 6].map((x) => [x, (top + bottom) / 2 + 4]),
    ],
  };
}

/** Draw the scene, and return the {marker, pixel} of each marker on the canvas. Markers are most urgent first. */
export function drawScene(context, view, { markers, zones, highlightedName }) {
  const { toPixel, width, height, padding } = view;
  context.lineJoin = "round";
  if (view.gridOrigin) drawGrid(context, view);
  const isWithin = ([x, y], margin) => x > margin && y > margin && x < width - margin && y < height - margin;
  const entries = markers
    .map((marker) => ({ marker, pixel: toPixel(marker.point) }))
    .filter(({ pixel }) => isWithin(pixel, 0));
  const visibleCount = entries.filter(({ pixel }) => isWithin(pixel, padding)).length;
  const highlighted = entries.filter(({ marker }) => marker.name === highlightedName);
  const incidents = entries.filter(({ marker }) => marker.severity).slice(0, MAX_PROMINENT_INCIDENTS);
  const prominent = [...new Set([...highlighted, ...incidents])];
  const detailed = entries.length > MAX_DETAILED_MARKERS ? prominent : entries;
  for (const entry of detailed) drawPaths(context, toPixel, entry);
  if (entries.length > MAX_SHAPED_MARKERS) drawDots(context, entries.toReversed());
  else if (detailed !== entries)
    for (const entry of entries.toReversed()) drawMarker(context, entry, SMALL_MARKER_SIZE, view.background);
  const size = visibleCount > MAX_LABELLED_MARKERS ? 4.5 : 6;
  for (const entry of detailed.toReversed()) drawMarker(context, entry, size, view.background);
  for (const { pixel } of highlighted) {
    traceShape(context, "circle", pixel, 16);
    Object.assign(context, { strokeStyle: view.foreground, lineWidth: 1.5, globalAlpha: 1 }).stroke();
  }
  const others = visibleCount > MAX_LABELLED_MARKERS ? [] : detailed.filter((entry) => !prominent.includes(entry));
  const labels = [
    ...prominent.slice(0, MAX_LABELLED_MARKERS).map(createMarkerLabel),
    ...zones.slice(0, MAX_LABELLED_MARKERS).map((zone) => createZoneLabel(toPixel, zone)),
    ...others.map(createMarkerLabel),
  ];
  const markerBoxes =
    visibleCount > MAX_LABELLED_MARKERS ? [] : detailed.map(({ pixel: [x, y] }) => [x - 8, y + 4, x + 8]);
  drawLabels(context, labels, markerBoxes, view);
  return entries;
}
