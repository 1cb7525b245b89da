// The virtualized table of tracks. Only visible rows are in the DOM, so its cost is independent of the track count.

import { h, renderNote, updateChildren } from "./dom.js";
import { formatAge, formatOutputName, formatPercent } from "./format.js";
import { renderStaleTag, renderVerdict } from "./marks.js";
import { getTrackUrl } from "./route.js";
import { createOrderStabilizer, reconcileChildren } from "./stable-order.js";
import { compareNullable, describeApproach, getEntrySeconds, renderTraffic } from "./track-rows.js";

const ROW_HEIGHT = 32;
const OVERSCAN_ROWS = 6;

/** Return the columns after the name. The first is the primary output, which has the rows' own order of urgency. */
function buildColumns(model, outputIndex, hasZones) {
  const outputs = model.outputs.map((node, index) => ({
    title: formatOutputName(node.name),
    compare: (a, b) => (node.severity[b.states[index]] ?? -1) - (node.severity[a.states[index]] ?? -1),
    render: (row) => (row.traffic === "crewed" ? "–" : renderVerdict(node, row.states[index])),
  }));
  const [{ title, render }] = outputs.splice(outputIndex, 1);
  const primary = {
    title,
    compare: (a, b) => a.urgencyRank - b.urgencyRank,
    render: (row) => (row.traffic && !row.incidentSeverity ? renderTraffic(row.traffic) : render(row)),
  };
  const confidence = {
    title: "conf.",
    label: "confidence",
    compare: (a, b) => (b.confidence ?? -1) - (a.confidence ?? -1),
    render: (row) => (row.confidence === null || row.traffic ? "–" : formatPercent(row.confidence)),
  };
  const zone = {
    title: "zone",
    compare: (a, b) =>
      compareNullable(getEntrySeconds(a), getEntrySeconds(b)) || compareNullable(a.distance, b.distance),
    render: (row) =>
      row.zone === null
        ? "–"
        : h(
            "span.approach",
            h("span.clip", { title: row.zone }, row.zone),
            h(getEntrySeconds(row) === null ? "span.muted" : "b", describeApproach(row)),
          ),
  };
  const age = { title: "age", compare: (a, b) => a.age - b.age, render: (row) => formatAge(row.age), mixesStale: true };
  const stage = { title: "stage", compare: (a, b) => a.stage - b.stage, render: (row) => model.stages[row.stage].name };
  return [primary, confidence, hasZones && zone, age, ...outputs, model.stages.length > 0 && stage].filter(Boolean);
}

/** `outputIndex` selects the primary output: its confidence is shown, and it is the initial sort column. */
export function createTrackTable(model, outputIndex, hasZones, onHighlight) {
  const nameColumn = { title: "track", compare: (a, b) => a.nameRank - b.nameRank, mixesStale: true };
  const columns = buildColumns(model, outputIndex, hasZones);
  let [latestRows, rows, sortColumn, direction, rowElements] = [[], [], columns[0], 1, new Map()];
  const drawnRows = new WeakMap();

  function sortRows() {
    const compare = (a, b) => (sortColumn.mixesStale ? 0 : a.stale - b.stale) || direction * sortColumn.compare(a, b);
    rows = order.stabilize(latestRows.toSorted(compare));
    for (const [column, cell] of headers) {
      cell.setAttribute("aria-sort", column !== sortColumn ? "none" : direction > 0 ? "ascending" : "descending");
    }
    draw();
  }

  function createRow(name) {
    const link = h("a.clip", { href: getTrackUrl(name), title: name, onfocus: () => onHighlight(name) }, name);
    const attributes = {
      "data-key": name,
      onclick: (event) => event.target !== link && link.click(),
      onpointerenter: () => onHighlight(name),
    };
    const cells = columns.map(() => h("td"));
    return h("tr", attributes, h("th", { scope: "row" }, h("span.track-name", link, h("span"))), cells);
  }

  function drawRow(element, row) {
    drawnRows.set(element, row);
    element.classList.toggle("stale", row.stale || Boolean(row.isRemoved));
    element.dataset.severity = row.incidentSeverity ?? "";
    const tag = row.isRemoved ? h("span.tag.stale-tag", "removed") : row.stale && renderStaleTag();
    updateChildren(element.querySelector(".track-name > span"), tag);
    columns.forEach((column, index) => updateChildren(element.cells[index + 1], column.render(row)));
  }

  function draw() {
    const visibleCount = Math.ceil(scroller.clientHeight / ROW_HEIGHT) + 2 * OVERSCAN_ROWS;
    const firstIndex = Math.max(
      Math.min(Math.floor(scroller.scrollTop / ROW_HEIGHT) - OVERSCAN_ROWS, rows.length - visibleCount),
      0,
    );
    const visibleRows = rows.slice(firstIndex, firstIndex + visibleCount);
    rowElements = new Map(visibleRows.map(({ name }) => [name, rowElements.get(name) ?? createRow(name)]));
    visibleRows.forEach((row, index) => {
      const element = rowElements.get(row.name);
      element.setAttribute("aria-rowindex", firstIndex + index + 2);
      if (drawnRows.get(element) !== row) drawRow(element, row);
    });
    reconcileChildren(body, [...rowElements.values()], scroller);
    const hiddenCountBelow = rows.length - firstIndex - visibleRows.length;
    table.style.margin = `${firstIndex * ROW_HEIGHT}px 0 ${hiddenCountBelow * ROW_HEIGHT}px`;
    table.setAttribute("aria-rowcount", rows.length + 1);
    emptyNote.hidden = rows.length > 0;
  }

  function onkeydown(event) {
    const next = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
    if (!next) return;
    event.preventDefault();
    event.target.closest("tr")[next]?.querySelector("a").focus();
  }

  function scrollToTop() {
    order.reset();
    scroller.scrollTop = 0;
  }

  const headers = new Map(
    [nameColumn, ...columns].map((column) => {
      const onclick = () => {
        [direction, sortColumn] = [column === sortColumn ? -direction : 1, column];
        scrollToTop();
        sortRows();
      };
      const button = h("button", { onclick, title: column.label, "aria-label": column.label }, column.title);
      return [column, h("th", { scope: "col" }, button)];
    }),
  );
  const body = h("tbody", { onkeydown, onpointerleave: () => onHighlight(null), onfocusout: () => onHighlight(null) });
  const order = createOrderStabilizer(body, ({ name }) => name, sortRows);
  const table = h("table.tracks", h("thead", h("tr", [...headers.values()])), body);
  const emptyNote = renderNote("No track matches these filters.");
  const scroller = h("div.scroller", { onscroll: draw, tabindex: -1 }, table, emptyNote);
  new ResizeObserver(draw).observe(scroller);

  return {
    element: scroller,
    scrollToTop,
    /** `filteredRows` are most urgent first. */
    update(filteredRows) {
      latestRows = filteredRows;
      sortRows();
    },
    focus(name) {
      const rowIndex = rows.findIndex((row) => row.name === name);
      scroller.scrollTop = rowIndex * ROW_HEIGHT - scroller.clientHeight / 2;
      draw();
      rowElements.get(name)?.querySelector("a").focus({ preventScroll: true });
    },
  };
}
