// Plays an incident's paths on a map.

import { createSelect, h, updateChildren } from "./dom.js";
import { formatCssPercent, formatDuration, formatNumber } from "./format.js";
import { SiteMap } from "./map.js";
import { MapFrame } from "./map-frame.js";

const PATH_COLOURS = ["#c4321c", "#2b83cb", "#cc79a7", "#e3b307"];
const SPEEDS = [1, 4, 16];
/** A marker is faded this many seconds after its path's last point. */
const FADE_SECONDS = 3;
/** A path this far from the incident's own times is on another clock. It is aligned by its end. */
const MAX_CLOCK_OFFSET_SECONDS = 3600;

function projectPaths({ paths, opened_t, updated_t }, frame) {
  const projected = Object.entries(paths).map(([name, path], index) => {
    const endTime = path.at(-1).t;
    const isOtherClock =
      endTime < opened_t - MAX_CLOCK_OFFSET_SECONDS || endTime > updated_t + MAX_CLOCK_OFFSET_SECONDS;
    const startTime = opened_t + (isOtherClock ? endTime - updated_t : 0);
    const samples = path.map((sample) => ({
      t: sample.t - startTime,
      height: sample.height,
      point: frame.project(sample),
    }));
    return { name, colour: PATH_COLOURS[index % PATH_COLOURS.length], samples: samples.filter(({ point }) => point) };
  });
  return projected.filter(({ samples }) => samples.length);
}

/** Return the marker of `path` at `t` seconds after the opening, or null before its first point. */
function interpolateMarker({ name, colour, samples }, t, severity) {
  const index = samples.findLastIndex((sample) => sample.t <= t);
  if (index < 0) return null;
  const [from, to = from] = [samples[index], samples[index + 1]];
  const fraction = to.t > from.t ? (t - from.t) / (to.t - from.t) : 0;
  const [east, north] = [0, 1].map((axis) => to.point[axis] - from.point[axis]);
  const point = [from.point[0] + fraction * east, from.point[1] + fraction * north];
  return {
    name,
    colour,
    point,
    severity,
    shape: "circle",
    fullPath: samples.map((sample) => sample.point),
    trail: [...samples.slice(0, index + 1).map((sample) => sample.point), point],
    course: east || north ? (Math.atan2(east, north) * 180) / Math.PI : null,
    isFaded: t > samples.at(-1).t + FADE_SECONDS,
    label: from.height !== null && `${formatNumber(from.height)} m high`,
  };
}

export function createPlayback(session) {
  let [incident, paths, frame, animationId] = [null, [], null, null];
  let [t, startTime, endTime] = [0, 0, 0];
  const getFitPoints = () =>
    paths
      .flatMap(({ samples }) => samples.map(({ point }) => point))
      .concat(siteMap.zones.listCorners([incident.zone]));
  const siteMap = new SiteMap("Map of the incident", getFitPoints);
  const seek = () => (pause(), showTime(Number(slider.value)));
  const slider = h("input", { type: "range", step: "any", "aria-label": "time", oninput: seek });
  const playButton = h("button.primary", { onclick: () => (animationId === null ? play() : pause()) }, "Play");
  const speedSelect = createSelect(
    SPEEDS.map((speed) => [speed, `${speed}×`]),
    () => {},
    { "aria-label": "speed" },
  );
  const [timeText, ticks] = [h("span.number.playback-time"), h("span.ticks")];
  speedSelect.value = SPEEDS[1];
  const getEntryTime = () => (incident.entered_t === null ? null : incident.entered_t - incident.opened_t);

  function showTime(seconds) {
    slider.value = t = seconds;
    const text = `${t < 0 ? "−" : "+"}${formatDuration(Math.abs(t))}`;
    updateChildren(timeText, text);
    slider.setAttribute("aria-valuetext", text);
    const severity = t < 0 ? null : t >= (getEntryTime() ?? Infinity) ? "critical" : "warning";
    siteMap.setMarkers(paths.map((path) => interpolateMarker(path, t, severity)).filter(Boolean));
    siteMap.zones.setSeverities(new Map([[incident.zone, severity]]));
  }

  function pause() {
    cancelAnimationFrame(animationId);
    animationId = null;
    updateChildren(playButton, "Play");
  }

  function play() {
    if (t >= endTime) showTime(startTime);
    updateChildren(playButton, "Pause");
    let previousTime = null;
    const advance = (time) => {
      const elapsedSeconds = Math.min((time - (previousTime ?? time)) / 1000, 0.5);
      previousTime = time;
      showTime(Math.min(t + elapsedSeconds * speedSelect.value, endTime));
      if (t < endTime) animationId = requestAnimationFrame(advance);
      else pause();
    };
    animationId = requestAnimationFrame(advance);
  }

  function update(latestIncident) {
    const isAtEnd = t >= endTime && animationId === null;
    incident = latestIncident;
    const samples = Object.values(incident.paths).flat();
    const columns = { x: samples.map(({ x }) => x ?? null), lon: samples.map(({ lon }) => lon ?? null) };
    frame = MapFrame.select(columns, session.site.origin, frame);
    paths = projectPaths(incident, frame);
    element.hidden = !paths.length;
    if (element.hidden) return;
    const times = paths.flatMap((path) => path.samples.map((sample) => sample.t));
    [slider.min, slider.max] = [startTime, endTime] = [Math.min(...times, 0), Math.max(...times, 0)];
    const renderTick = ([label, time]) =>
      time !== null &&
      h("small", { style: { left: formatCssPercent((time - startTime) / (endTime - startTime || 1)) } }, label);
    updateChildren(ticks, Object.entries({ entry: getEntryTime() }).map(renderTick));
    siteMap.setSite(session.site, frame);
    showTime(isAtEnd ? endTime : t);
  }

  const controls = h("div.playback-controls", playButton, h("span.grow.seek", slider, ticks), timeText, speedSelect);
  const element = h(
    "section.card.flush.map-card",
    { hidden: true, "aria-label": "Playback" },
    siteMap.element,
    controls,
  );
  return { element, update, remove: () => (pause(), siteMap.remove()) };
}
