// The sensors panel: what each sensor has sent since the service started, and what was wrong with it.

import { createThrottledRequest, requestJson } from "./api.js";
import { h, renderCard, renderNote, updateChildren } from "./dom.js";
import { formatAge, formatCount, formatDuration, formatNumber, formatPlural } from "./format.js";

/** The entry of `clock_offsets` for stage messages. */
const STAGE_CLOCK_NAME = "(stage)";

const formatSensorName = (name) => (name === STAGE_CLOCK_NAME ? "stage messages" : name || "without a name");
const renderProblemCount = (count) => h(count ? "b.fault" : "span.muted", formatCount(count));

function renderClockOffset(seconds) {
  if (!seconds) return h("span.muted", "none found");
  return h("b", `${formatDuration(Math.abs(seconds))} ${seconds > 0 ? "ahead" : "behind"}`);
}

function renderLastHeard({ age, silent }, elapsed) {
  const text = age === null ? "–" : `${formatAge(age + elapsed)} ago`;
  return silent ? h("b.fault", age === null ? "silent" : `${text}, silent`) : text;
}

/** Each column's title, and the cell for a sensor, given the seconds since the report. */
const COLUMNS = [
  ["last heard", renderLastHeard],
  ["readings/s", ({ rate }) => (rate === null ? "–" : formatNumber(rate))],
  ["readings", ({ count }) => formatCount(count)],
  ["clock offset", (sensor) => renderClockOffset(sensor.clock_offset)],
  ["duplicates", (sensor) => renderProblemCount(sensor.duplicates)],
  ["too old", (sensor) => renderProblemCount(sensor.too_old)],
  ["rejected", (sensor) => renderProblemCount(sensor.rejected)],
];

function renderSensorTable(sensors, elapsed) {
  if (!sensors.length) return renderNote("No sensor has sent a reading since the service started.");
  const titles = ["sensor", ...COLUMNS.map(([title]) => title)].map((title) => h("th", { scope: "col" }, title));
  const rows = sensors.map((sensor) =>
    h(
      "tr",
      h("th", { scope: "row" }, h(sensor.name ? "b" : "span.muted", formatSensorName(sensor.name))),
      COLUMNS.map(([title, renderCell]) => h("td", { "data-title": title }, renderCell(sensor, elapsed))),
    ),
  );
  return h("table.sensor-table", h("thead", h("tr", titles)), h("tbody", rows));
}

function renderProblems(problems, elapsed, emptyText) {
  const items = problems.map(({ count, age, sensors, topic, reason, advice }) =>
    h(
      "li",
      h("b.number", `${formatCount(count)}×`),
      h("span", reason ?? advice),
      h(
        "small",
        sensors.length > 0 && `sensor: ${sensors.map(formatSensorName).join(", ")} · `,
        `last ${formatAge(age + elapsed)} ago`,
        topic && [" on ", h("code", topic)],
      ),
    ),
  );
  return items.length ? h("ul.problems", items) : renderNote(emptyText);
}

const renderEvictionNote = (count, noun) =>
  count > 0 && h("p.caveat", `The list is full: ${formatPlural(count, noun)} with the lowest counts had to go.`);

export function createSensorsPanel() {
  let report;
  const heading = h("h1", { tabindex: -1 }, "Sensors");
  const [period, sensorList, rejectionList, fieldList] = [h("span.muted"), h("div"), h("div"), h("div")];

  function draw(elapsed) {
    if (!report) return;
    const { sensors, rejections, unknown_fields: unknownFields, evicted } = report;
    updateChildren(period, `counts since the service started, ${formatAge(report.seconds + elapsed)} ago`);
    updateChildren(sensorList, renderSensorTable(sensors, elapsed), renderEvictionNote(evicted.sensors, "sensor"));
    updateChildren(
      rejectionList,
      renderProblems(rejections, elapsed, "Nothing has been rejected."),
      renderEvictionNote(evicted.rejections, "cause"),
    );
    updateChildren(
      fieldList,
      renderProblems(unknownFields, elapsed, "No field has been ignored."),
      renderEvictionNote(evicted.unknown_fields, "field"),
    );
  }

  const request = createThrottledRequest(
    () => requestJson("sensors"),
    (response) => {
      report = response;
      draw(0);
    },
    (error) => updateChildren(sensorList, h("p.fault", { role: "alert" }, error.message)),
  );

  return {
    element: h(
      "div.stack",
      h("div.track-head", heading, period),
      renderCard("By sensor", h("small", "the rate is the mean of the last minute"), sensorList),
      h(
        "div.pair",
        renderCard("Rejections by cause", h("small", "each with its latest example"), rejectionList),
        renderCard("Unknown fields", h("small", "ignored; the rest of the reading counts"), fieldList),
      ),
    ),
    focus: () => heading.focus(),
    update: () => request.tick(),
    showElapsed: draw,
  };
}
