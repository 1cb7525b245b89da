// The overview: open incidents, the table of tracks, counts by verdict, the map, and recent events.

import { createSelect, h, renderCard, setChildren, updateChildren } from "./dom.js";
import { createChangeFeed, createRejectionFeed } from "./feeds.js";
import { createFilters } from "./filters.js";
import { formatCount, formatOutputName, formatPlural } from "./format.js";
import { createLiveMap } from "./live-map.js";
import { createOpenIncidentList } from "./open-incident-list.js";
import { createPreference } from "./preferences.js";
import { createTiles } from "./tiles.js";
import { buildRows } from "./track-rows.js";
import { createTrackTable } from "./track-table.js";

const MAX_LISTED_INPUTS = 12;
/** With more tracks, a change of the incidents reaches the table and the map only with the next overview. */
const MAX_REDRAWN_TRACKS = 1000;

function renderEmptyNote(model, topic) {
  const names = [...model.fields.values()].filter(({ derived }) => !derived).map(({ name }) => name);
  const listedNames = names.slice(0, MAX_LISTED_INPUTS).join(", ") + (names.length > MAX_LISTED_INPUTS ? ", …" : ".");
  return h(
    "div.empty-note",
    h("h3", "No tracks yet"),
    h("p", "A track appears here with its first reading. Publish one to the topic ", topic, "."),
    h("p.muted", `The model ${model.name} reads: ${listedNames}`),
  );
}

/** `session` has the `site`, `trails` and `incidents`, which outlast a reload of the model. */
export function createOverviewView(model, session) {
  let [overview, rows, elapsedSeconds, receiptTime] = [null, [], 0, 0];
  let outputIndex, filters, tiles, table, hasZones;
  const outputPreference = createPreference(`output.${model.name}`, "threat", "sessionStorage");
  const hasPositions = ["lat", "x", "range"].some((name) => model.fields.has(name));
  const liveMap = createLiveMap(session);
  const incidentList = createOpenIncidentList(session.incidents, liveMap);
  const [changeFeed, rejectionFeed] = [createChangeFeed(model), createRejectionFeed()];
  const [tileSlot, filterSlot, tableSlot] = [h("div.tile-slot"), h("div"), h("div.table-slot")];
  const [countText, topic] = [h("small.grow"), h("code")];
  const emptyNote = renderEmptyNote(model, topic);
  const outputSelect = createSelect(
    model.allOutputs.map(({ name }) => [name, formatOutputName(name)]),
    (name) => {
      outputPreference.save(name);
      setPrimaryOutput(name);
      draw();
    },
  );
  const outputField = h("label.leader", { hidden: model.allOutputs.length < 2 }, h("small", "Tracks by"), outputSelect);
  const trackCard = renderCard("Tracks", [countText, outputField], filterSlot, tableSlot, emptyNote);
  trackCard.classList.add("track-card");
  const grid = h("div.console", incidentList.element, tileSlot, liveMap.element, trackCard);

  function setPrimaryOutput(name) {
    const node = model.allOutputs.find((output) => output.name === name) ?? model.outputs[0];
    if (!model.outputs.includes(node)) model.outputs.splice(-1, 1, node);
    [outputIndex, outputSelect.value, hasZones] = [
      model.outputs.indexOf(node),
      node.name,
      session.site.zones.length > 0,
    ];
    filters = createFilters(model, () => {
      table.scrollToTop();
      draw();
    });
    tiles = createTiles(node, filters);
    table = createTrackTable(model, outputIndex, hasZones, liveMap.highlightTrack);
    setChildren(filterSlot, filters.element);
    setChildren(tileSlot, tiles.element);
    setChildren(tableSlot, table.element);
  }

  const drawIncidents = () => incidentList.update(rows, overview.time + (performance.now() - receiptTime) / 1000);

  function draw() {
    if (!table || hasZones !== Boolean(session.site.zones.length)) setPrimaryOutput(outputPreference.load());
    const severities = session.incidents.getSeverities(({ tracks }) => tracks);
    rows = buildRows(model, overview.tracks, outputIndex, elapsedSeconds, severities);
    const filteredRows = filters.apply(rows);
    emptyNote.hidden = rows.length > 0;
    filterSlot.hidden = tableSlot.hidden = !rows.length;
    liveMap.element.hidden = !hasPositions;
    const countPrefix = filteredRows.length < rows.length ? `${formatCount(filteredRows.length)} of ` : "";
    updateChildren(countText, countPrefix + formatPlural(rows.length, "track"));
    tiles.update(filteredRows, rows);
    table.update(filteredRows);
    if (hasPositions) liveMap.update(filteredRows, filters.isActive());
    drawIncidents();
    changeFeed.update(overview.changes, elapsedSeconds);
    rejectionFeed.update(overview.refusals, elapsedSeconds);
  }

  return {
    element: h("div.stack", h("h1.unseen", "Overview"), grid, h("div.pair", changeFeed.element, rejectionFeed.element)),
    focus: (name) => table.focus(name),
    remove: liveMap.remove,
    showIncidents: () => overview && (rows.length > MAX_REDRAWN_TRACKS ? drawIncidents() : draw()),
    update(latestOverview) {
      [overview, elapsedSeconds, receiptTime] = [latestOverview, 0, performance.now()];
      updateChildren(topic, `${overview.status.prefix}/sensor/<track>`);
      draw();
    },
    showElapsed(seconds) {
      elapsedSeconds = seconds;
      draw();
    },
  };
}
