// The history of incidents: filters, counts by hour and weekday, and a paged table.

import { createThrottledRequest, requestJson } from "./api.js";
import {
  createSelect,
  h,
  renderCard,
  renderField,
  renderNote,
  renderTable,
  setChildren,
  updateChildren,
} from "./dom.js";
import { formatCount, formatCssPercent, formatDistance, formatDuration, formatPlural } from "./format.js";
import { describeAcknowledgement, describeCause, formatDateTime, renderSeverity } from "./incident-parts.js";
import { createPreference } from "./preferences.js";
import { getIncidentUrl } from "./route.js";

const PAGE_SIZE = 25;
const MAX_ZONE_BARS = 7;
const WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
const PERIODS = {
  "12h": "last 12 hours",
  "24h": "last 24 hours",
  "7d": "last 7 days",
  "30d": "last 30 days",
  "": "all",
  custom: "from, until",
};
const EXPORT_FORMATS = { csv: "CSV", geojson: "GeoJSON", html: "HTML report" };
const COLUMN_TITLES = ["opened", "zone", "tracks", "severity", "closest", "duration", "cause", "acknowledgement"];
const timezone = new Intl.DateTimeFormat().resolvedOptions().timeZone;
const preference = createPreference("history", { period: "7d" }, "sessionStorage");

/** Render a column chart. Only every `labelStep`th column has a visible label. */
function renderColumnChart(counts, labels, labelStep = 1) {
  const maxCount = Math.max(...counts, 1);
  const columns = counts.map((count, index) => {
    const title = `${labels[index]}: ${formatPlural(count, "incident")}`;
    const showsCount = count > 0 && (labelStep === 1 || maxCount < 100 || index === counts.indexOf(maxCount));
    const bar = h(
      "i",
      { style: { height: formatCssPercent(count / maxCount) } },
      showsCount && h("small", formatCount(count)),
    );
    return h("li", { title, "aria-label": title }, h("span", bar), h("small", index % labelStep ? "" : labels[index]));
  });
  return h("ul.column-chart", columns);
}

function renderCounts({ by_hour, by_weekday, by_zone }) {
  const hours = by_hour.map((_, hour) => String(hour).padStart(2, "0"));
  const zoneBars = by_zone
    .slice(0, MAX_ZONE_BARS)
    .map(({ zone, count }) => [
      h("span.clip", zone ?? "no zone"),
      h("i", { style: { width: formatCssPercent(count / by_zone[0].count) } }),
      h("span.number", formatCount(count)),
    ]);
  return [
    renderCard("By hour", h("small", timezone), renderColumnChart(by_hour, hours, 3)),
    renderCard("By weekday", null, renderColumnChart(by_weekday, WEEKDAYS)),
    renderCard(
      "By zone",
      by_zone.length > MAX_ZONE_BARS && h("small", `${MAX_ZONE_BARS} of ${by_zone.length}`),
      h("div.zone-bars", zoneBars),
    ),
  ];
}

function renderCells(incident) {
  const { id, zone, tracks, closest_distance, acknowledgement, closed_t, opened_t } = incident;
  const renderClipped = (text) => h("span.clip", { title: text }, text);
  return [
    h("a", { href: getIncidentUrl(id) }, formatDateTime(incident.opened_at)),
    renderClipped(zone ?? "–"),
    renderClipped(tracks.join(" + ")),
    renderSeverity(incident),
    closest_distance === null ? "–" : closest_distance ? formatDistance(closest_distance) : "inside",
    closed_t === null ? h("b", "open") : formatDuration(closed_t - opened_t),
    describeCause(incident),
    acknowledgement ? renderClipped(describeAcknowledgement(acknowledgement)) : h("span.muted", "none"),
  ];
}

export function createHistoryView(session) {
  let offset = 0;
  const controls = {
    period: createSelect(Object.entries(PERIODS), applyFilters),
    since: h("input", { type: "datetime-local", onchange: applyFilters }),
    until: h("input", { type: "datetime-local", onchange: applyFilters }),
    zone: h("input", { type: "search", list: "zone-names", placeholder: "any", oninput: applyFilters }),
    track: h("input", { type: "search", placeholder: "exact name", oninput: applyFilters }),
    state: createSelect(Object.entries({ "": "any", open: "open", closed: "closed" }), applyFilters),
  };
  const fields = Object.entries(controls).map(([name, control]) =>
    renderField(name === "since" ? "from" : name, control),
  );
  const zoneNames = h("datalist", { id: "zone-names" });
  const [charts, tableSlot, countText, exportLinks] = [
    h("div.history-charts"),
    h("div.history"),
    h("small.grow"),
    h("span.actions"),
  ];
  const errorText = h("p.fault", { role: "alert" });
  const createPageButton = (text, step) =>
    h("button", { onclick: () => ((offset += step), listRequest.sendNow()) }, text);
  const [newerButton, olderButton] = [createPageButton("Newer", -PAGE_SIZE), createPageButton("Older", PAGE_SIZE)];
  const heading = h("h1", { tabindex: -1 }, "Incidents");
  const readValues = () => Object.fromEntries(Object.entries(controls).map(([name, { value }]) => [name, value]));

  function buildQuery(parameters) {
    const { period, since, until, ...selection } = readValues();
    const times = period === "custom" ? { since, until } : { since: period };
    return new URLSearchParams({ ...selection, ...times, timezone, ...parameters });
  }

  function showList({ total, incidents }) {
    updateChildren(errorText);
    const range =
      total > PAGE_SIZE ? `${formatCount(offset + 1)} to ${formatCount(offset + incidents.length)} of ` : "";
    updateChildren(countText, range + formatPlural(total, "incident"));
    [newerButton.disabled, olderButton.disabled] = [offset === 0, offset + PAGE_SIZE >= total];
    newerButton.hidden = olderButton.hidden = total <= PAGE_SIZE && offset === 0;
    const table = renderTable(COLUMN_TITLES, incidents.map(renderCells));
    updateChildren(tableSlot, incidents.length ? table : renderNote("No incident matches these filters."));
  }

  function showCounts(counts) {
    updateChildren(charts, renderCounts(counts));
    const names = new Set([
      ...counts.by_zone.map(({ zone }) => zone),
      ...session.site.zones.slice(0, 500).map(({ name }) => name),
    ]);
    updateChildren(
      zoneNames,
      [...names].filter(Boolean).map((value) => h("option", { value })),
    );
  }

  function showError(error) {
    updateChildren(errorText, error.message);
    for (const element of [charts, tableSlot, countText]) setChildren(element);
  }

  const listRequest = createThrottledRequest(
    () => requestJson(`incidents?${buildQuery({ offset, limit: PAGE_SIZE })}`),
    showList,
    showError,
  );
  const countRequest = createThrottledRequest(
    () => requestJson(`incidents/counts?${buildQuery()}`),
    showCounts,
    showError,
  );

  function applyFilters() {
    offset = 0;
    preference.save(readValues());
    for (const name of ["since", "until"]) controls[name].parentNode.hidden = controls.period.value !== "custom";
    const renderLink = ([format, text]) => h("a", { href: `api/incidents/export?${buildQuery({ format })}` }, text);
    setChildren(exportLinks, h("span.muted", "Export"), Object.entries(EXPORT_FORMATS).map(renderLink));
    listRequest.sendNow();
    countRequest.sendNow();
  }

  for (const [name, control] of Object.entries(controls)) control.value = preference.load()[name] ?? "";
  applyFilters();
  tableSlot.addEventListener(
    "click",
    ({ target }) => target.closest("a") || target.closest("tr")?.querySelector("a")?.click(),
  );
  return {
    element: h(
      "div.stack",
      h("div.view-head", heading, exportLinks),
      h("section.card", h("div.filters.history-filters", fields, zoneNames), errorText),
      charts,
      renderCard("History", [countText, h("span.actions", newerButton, olderButton)], tableSlot),
    ),
    focus: () => heading.focus(),
    update() {
      // A new incident would move the rows.
      if (!tableSlot.matches(":hover, :focus-within")) listRequest.tick();
      countRequest.tick();
    },
  };
}
