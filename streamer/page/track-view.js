// The view of one track: verdicts and their explanations, history, what-if panel, network and readings.
// One request returns all of them, so that they describe the same readings.

import { requestJson, createThrottledRequest } from "./api.js";
import { renderBars, renderBarsLegend, renderHeadline } from "./bars.js";
import { renderCard, setChildren, h, updateChildren } from "./dom.js";
import { formatAge, formatOutputName, formatPlural } from "./format.js";
import { renderLiveTimeline } from "./live-timeline.js";
import { renderHatchedLegendItem, renderStaleTag } from "./marks.js";
import { createNetworkView } from "./network.js";
import { createReadingsView } from "./readings.js";
import { createTrackFacts } from "./track-facts.js";
import { createWatchList } from "./watch-list.js";
import { createWhatIfPanel } from "./what-if.js";

/** Below this many readings a second, the service has CPU time to spare. */
const BUSY_RATE = 1000;
/** The multiples of the usual CPU budget of a throttled request that this view may use. */
const [IDLE_BUDGET, BUSY_BUDGET] = [15, 2];

/** Return the sentences below a node's bars. The first one of an explanation repeats a verdict, if there is one. */
function listReasons(node, track) {
  if (track.crewed && Object.hasOwn(track.beliefs, node.name)) return ["Crewed traffic gets no verdict."];
  const { state, text } = track.explanations[node.name];
  const [verdict, ...reasons] = text;
  return state === null ? [formatOutputName(node.name) + verdict.slice(node.name.length), ...reasons] : reasons;
}

function createNodeCard(node) {
  const [resultContainer, reasonList] = [h("div"), h("ul.reasons")];
  let reasonListWidth;
  return {
    element: renderCard(formatOutputName(node.name), h("small", node.description), resultContainer, reasonList),
    update(track) {
      const result = (Object.hasOwn(track.beliefs, node.name) ? track.beliefs : track.nodes)[node.name];
      updateChildren(resultContainer, renderHeadline(node, result), renderBars(node, result));
      updateChildren(
        reasonList,
        listReasons(node, track).map((sentence) => h("li", sentence)),
      );
      // At one width the height never shrinks, so that the controls below do not move with every update.
      if (reasonListWidth !== reasonList.offsetWidth) reasonList.style.minHeight = "";
      reasonListWidth = reasonList.offsetWidth;
      reasonList.style.minHeight = `${reasonList.offsetHeight}px`;
    },
  };
}

/** `previousView` is this track's view under the previous model, if a reload has replaced that. */
export function createTrackView(model, name, previousView) {
  let track, receiptTime, budget;
  let [nodeCards, isLive] = [new Map(), false];
  const [metadata, cardGrid, historyContainer] = [h("span.track-facts"), h("div.node-cards"), h("div")];
  const errorLabel = h("p.fault", { role: "alert" });
  const notFoundCard = h(
    "section.card.empty",
    { hidden: true },
    h("h2", "No such track"),
    h("p", "It has expired, or has sent nothing yet. It will appear here if it does."),
  );
  const facts = createTrackFacts(name);
  const watchList = createWatchList(model, () => request.sendNow());
  const whatIf = createWhatIfPanel(model, name, previousView?.getWhatIfQuery?.());
  const networkView = createNetworkView(model, whatIf.selectNode);
  const readingsView = createReadingsView(model);
  const heading = h("h1", { tabindex: -1 }, name);
  const content = h(
    "div.stack",
    { hidden: true },
    watchList.element,
    cardGrid,
    renderCard("Over time", h("small", "each verdict and its probabilities, by the track's clock"), historyContainer),
    whatIf.element,
    renderCard(
      "Network",
      h("div.legend", renderHatchedLegendItem("mass on no single state"), h("span", "Choose a node to try a change.")),
      networkView.element,
    ),
    renderCard("Readings", h("small", "each on its clouds; the pin is the reading"), readingsView.element),
  );

  /** Draw the parts that depend on the wall clock. */
  function showAges() {
    if (!track || !isLive) return;
    const age = track.age + (performance.now() - receiptTime) / 1000;
    const isStale = track.t + age > track.valid_until;
    const stage = model.stages.find((entry) => entry.name === track.stage);
    updateChildren(
      metadata,
      stage && h("span.tag", [stage.name, stage.description].filter(Boolean).join(" · ")),
      h("span.muted", `heard ${formatAge(age)} ago · ${formatPlural(track.seq, "update")}`),
      isStale && [renderStaleTag(), h("span", "These are its last beliefs, which no longer hold.")],
    );
    content.classList.toggle("stale", isStale);
    facts.update(track, age);
    readingsView.update({ ...track, age });
  }

  function showNodeCards(nodes) {
    if (nodes.length !== nodeCards.size || nodes.some((node) => !nodeCards.has(node))) {
      nodeCards = new Map(nodes.map((node) => [node, nodeCards.get(node) ?? createNodeCard(node)]));
      setChildren(
        cardGrid,
        [...nodeCards.values()].map((card) => card.element),
      );
    }
    for (const card of nodeCards.values()) card.update(track);
  }

  function showTrack(response) {
    if (response.model !== model.fingerprint || !isLive) return;
    [track, receiptTime] = [response, performance.now()];
    const nodes = watchList.getNodes();
    content.hidden = false;
    setChildren(errorLabel);
    showAges();
    showNodeCards(nodes);
    updateChildren(historyContainer, renderLiveTimeline(model, track, nodes));
    networkView.update(track.nodes, track.stage, nodes);
    whatIf.update(track, nodes);
  }

  async function requestTrack() {
    const nodes = watchList.getNodes().map((node) => node.name);
    const { value, cost } = await requestJson("inspect", { model: model.fingerprint, track: name, nodes });
    return { value, cost: cost / budget };
  }
  // With status 404 the track has just expired, which the next overview will show.
  const request = createThrottledRequest(requestTrack, showTrack, (error) =>
    updateChildren(errorLabel, error.status !== 404 && error.message),
  );

  return {
    name,
    element: h(
      "div.stack.track-view",
      h("div.track-head", h("a.back", { href: "#" }, "← All tracks"), heading, metadata, renderBarsLegend()),
      errorLabel,
      facts.element,
      notFoundCard,
      content,
    ),
    focus: () => heading.focus(),
    getWhatIfQuery: whatIf.getQuery,
    showElapsed: showAges,
    update({ tracks, status }) {
      isLive = tracks.track.includes(name);
      budget = status.rate < BUSY_RATE ? IDLE_BUDGET : BUSY_BUDGET;
      [notFoundCard.hidden, metadata.hidden] = [isLive, !isLive];
      facts.refreshIncidents();
      if (isLive) return request.tick();
      content.hidden = true;
      facts.update();
    },
  };
}
