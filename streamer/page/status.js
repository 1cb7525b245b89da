// The top bar's statistics, and the state of both connections: to the service, and from it to the broker.

import { h, updateChildren } from "./dom.js";
import { formatCount, formatNumber } from "./format.js";
import { needsAttention } from "./open-incidents.js";

const getElement = (id) => document.getElementById(id);
let lastUpdateTime = null;

function setConnectionState(state, text, banner) {
  document.body.dataset.connection = state;
  updateChildren(getElement("connection"), text);
  updateChildren(getElement("banner"), banner);
  getElement("banner").hidden = !banner;
}

export function showStatus(model, { status, tracks }) {
  lastUpdateTime = new Date();
  updateChildren(
    getElement("model"),
    h("span", { title: model.description }, model.name),
    " ",
    h("code", model.fingerprint),
  );
  const statistics = [
    [tracks.track.length === 1 ? "track" : "tracks", formatCount(tracks.track.length)],
    ["readings/s", formatNumber(status.rate)],
    ["latency", status.latency === null ? "–" : `${formatNumber(Number((status.latency * 1000).toPrecision(2)))} ms`],
    ["rejected", formatCount(status.refused)],
  ];
  updateChildren(
    getElement("figures"),
    statistics.map(([label, value]) => h("span", h("b", value), ` ${label}`)),
  );
  if (status.unready) setConnectionState("unready", "Not ready", `Not ready: ${status.unready}.`);
  else setConnectionState("live", "Live", null);
}

/** Mark the link of the current `route`, and show the number of unacknowledged incidents, also in the tab's title. */
export function showNavigation({ kind, argument }, incidents) {
  const currentHash = { incident: "#incidents", incidents: "#incidents", sensors: "#sensors" }[kind] ?? "#";
  for (const link of document.querySelectorAll(".top nav a"))
    link.ariaCurrent = link.getAttribute("href") === currentHash ? "page" : null;
  const pendingCount = incidents.list?.filter(needsAttention).length ?? 0;
  updateChildren(getElement("pending"), pendingCount > 0 && formatCount(pendingCount));
  const titleParts = [kind === "track" ? argument : kind, "streamer"].filter(Boolean);
  document.title = (pendingCount ? `(${formatCount(pendingCount)}) ` : "") + titleParts.join(" · ");
}

const describeLastUpdate = () =>
  lastUpdateTime ? ` What you see is from ${lastUpdateTime.toLocaleTimeString()}.` : "";

export function showSilence() {
  if (document.body.dataset.connection === "lost") return;
  setConnectionState("lost", "No answer", `The service has stopped sending.${describeLastUpdate()}`);
}

export function showDisconnected(isRejected) {
  const cause = isRejected
    ? "The service or its proxy rejects this page: reload it, or close other pages."
    : "The service does not answer.";
  setConnectionState("lost", "Disconnected", `${cause}${describeLastUpdate()} Trying again.`);
}
