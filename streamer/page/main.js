// Entry point of the live page: subscribes to the service's events and renders the view that the URL selects.

import { requestJson } from "./api.js";
import { h, setChildren } from "./dom.js";
import { createHistoryView } from "./history-view.js";
import { createIncidentView } from "./incident-view.js";
import { readModel } from "./model.js";
import { OpenIncidents } from "./open-incidents.js";
import { createOverviewView } from "./overview-view.js";
import { createSensorsPanel } from "./sensors-panel.js";
import { showDisconnected, showNavigation, showSilence, showStatus } from "./status.js";
import { subscribeToEvents } from "./stream.js";
import { createThemeButton } from "./theme.js";
import { createTrackView } from "./track-view.js";
import { Trails } from "./trails.js";

const TICK_MS = 1000;

const session = {
  site: { revision: null, zones: [], origin: null, tiles: null },
  trails: new Trails(),
  incidents: new OpenIncidents(() => {
    showNavigation(route, session.incidents);
    if (view === homeView) view?.showIncidents();
  }),
};
let [route, isAnswering, overviewTime] = [{}, false, 0];
let model, latestOverview, homeView, view;

/** The fragment is `#track=NAME`, `#incident=ID`, `#incidents` or `#sensors`. Any other selects the overview. */
function renderRoute() {
  if (!model) return;
  const [[kind, argument] = []] = new URLSearchParams(location.hash.slice(1));
  const previousView = view;
  if (previousView !== homeView) previousView?.remove?.();
  const factories = new Map([
    ["track", () => createTrackView(model, argument, previousView?.name === argument ? previousView : undefined)],
    ["incident", () => createIncidentView(model, session, argument)],
    ["incidents", () => createHistoryView(session)],
    ["sensors", createSensorsPanel],
  ]);
  view = factories.get(kind)?.() ?? homeView;
  route = view === homeView ? {} : { kind, argument };
  showNavigation(route, session.incidents);
  setChildren(document.getElementById("view"), view.element);
  view.update(latestOverview);
  if (!isAnswering) showElapsed();
}

async function loadSite(revision) {
  const [{ value: site }, { value: zones }] = await Promise.all([requestJson("site"), requestJson("zones")]);
  // The page's Content-Security-Policy allows only the tiles that the site had when the page was loaded.
  if (session.site.revision !== null && site.tiles?.url !== session.site.tiles?.url) location.reload();
  const isSameOrigin = JSON.stringify(site.origin) === JSON.stringify(session.site.origin);
  session.site = { ...site, ...zones, revision, origin: isSameOrigin ? session.site.origin : site.origin };
}

/** Fetch what the overview refers to. Return the new model, if it has changed. */
async function loadReferences(overview, isFirst) {
  const [outline] = await Promise.all([
    overview.model !== model?.fingerprint && requestJson("model").then(({ value }) => value),
    (isFirst || overview.site_revision !== session.site.revision) && loadSite(overview.site_revision),
    isFirst && requestJson("trails").then(({ value }) => session.trails.restore(value)),
  ]);
  return outline && readModel(outline);
}

async function onOverview(overview, isFirst) {
  const receiptTime = performance.now();
  const newModel = await loadReferences(overview, isFirst);
  // The fingerprints may differ just after a model reload; the next overview will match.
  if ((newModel || model).fingerprint !== overview.model) return;
  [latestOverview, overviewTime, isAnswering] = [overview, receiptTime, true];
  session.trails.add(overview.tracks, session.site.origin);
  if (isFirst) session.incidents.request.sendNow();
  if (newModel) {
    if (view === homeView) view = null;
    homeView?.remove();
    [model, homeView] = [newModel, createOverviewView(newModel, session)];
    renderRoute();
  } else view.update(overview);
  showStatus(model, overview);
}

const showElapsed = () => view?.showElapsed?.((performance.now() - overviewTime) / 1000);

function handleOutage(showOutage) {
  isAnswering = false;
  showOutage();
  showElapsed();
}

async function showSignOutButton() {
  const response = await fetch("session").catch(() => null);
  if (response?.ok && (await response.json()).signed_in)
    document.querySelector(".top").append(h("form", { method: "post", action: "logout" }, h("button", "Sign out")));
}

addEventListener("hashchange", () => {
  const previousTrackName = view?.name;
  renderRoute();
  scrollTo(0, 0);
  view?.focus?.(previousTrackName);
});
addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || view === homeView || event.target.closest("input, select, dialog")) return;
  location.hash = route.kind === "incident" ? "incidents" : "";
});
document.querySelector(".top").append(createThemeButton());
subscribeToEvents({
  onOverview,
  onSilence: () => handleOutage(showSilence),
  onDisconnect: (isRejected) => handleOutage(() => showDisconnected(isRejected)),
  staysOpenWhileHidden: () => session.incidents.alarm.isEnabled,
  onMessage: () => session.incidents.request.tick(),
});
setInterval(() => isAnswering || showElapsed(), TICK_MS);
showSignOutButton();
