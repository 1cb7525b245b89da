// The what-if panel: overrides a track's newest readings and shows both results. The track is not modified.

import { requestJson, createThrottledRequest } from "./api.js";
import { createChangeEditor, getInitialValue, isEditableValue } from "./change-editor.js";
import { renderCard, renderField, h, renderNote, updateChildren, createSelect } from "./dom.js";
import { formatOutputName } from "./format.js";
import { renderComparison } from "./what-if-results.js";

function createNodeSelect(model) {
  const renderOptionGroup = (label, isInput) => {
    const names = [...model.nodes.keys()].filter((name) => model.fields.has(name) === isInput);
    const options = names.map((name) => h("option", { value: name }, formatOutputName(name)));
    return options.length > 0 && h("optgroup", { label }, options);
  };
  return h("select", renderOptionGroup("Inputs", true), renderOptionGroup("Nodes", false));
}

/** `previousQuery` is the result of `getQuery()` of the panel that a model reload has replaced, if there is one. */
export function createWhatIfPanel(model, trackName, previousQuery) {
  /** By node name: {value, error}, and the editor's element. */
  const [changes, editors] = [new Map(), new Map()];
  let track, watchedNodes, comparison, requestError;
  const [editorList, results] = [h("div.editors"), h("div.comparison")];
  const [errorLabel, reloadNote] = [h("p.fault", { role: "alert" }), h("p.caveat", { hidden: true })];

  const getQuery = () => ({
    evidence: Object.fromEntries([...changes].map(([name, { value }]) => [name, value])),
    stage: model.stages[stageSelect.value]?.name,
  });
  const hasChanges = () => changes.size > 0 || stageSelect.value !== "";
  const getEditorError = () => [...changes.values()].find(({ error }) => error)?.error;

  function showResponse(response, errorMessage) {
    // The answer is empty if the model has just been reloaded.
    [comparison, requestError] = [response?.live && response, errorMessage];
    results.removeAttribute("aria-busy");
    draw();
  }
  const request = createThrottledRequest(
    () =>
      track && hasChanges() && !getEditorError()
        ? requestJson("compare", { model: model.fingerprint, track: trackName, ...getQuery() })
        : null,
    showResponse,
    (error) => showResponse(null, error.message),
  );

  function draw() {
    updateChildren(errorLabel, getEditorError() ?? requestError);
    updateChildren(
      results,
      comparison && renderComparison(model, comparison, watchedNodes),
      !hasChanges() && renderNote("Change an input or the stage, or fix a node. Every node that moves appears here."),
    );
  }

  function handleChange() {
    resetButton.hidden = !hasChanges();
    reloadNote.hidden = true;
    if (!hasChanges() || getEditorError()) showResponse(null);
    else results.setAttribute("aria-busy", "true");
    request.sendNow();
  }

  function removeChange(name) {
    editors.get(name).remove();
    editors.delete(name);
    changes.delete(name);
    handleChange();
    nodeSelect.focus();
  }

  function addChange(name, value) {
    const storeChange = (change) => {
      changes.set(name, change);
      handleChange();
    };
    const editor = createChangeEditor(model, name, value, storeChange, () => removeChange(name));
    editors.set(name, editorList.appendChild(editor));
  }

  function selectNode(name) {
    if (!editors.has(name)) addChange(name, getInitialValue(model, track, name));
    editors.get(name).querySelector("input, select").focus();
  }

  function resetChanges() {
    stageSelect.value = "";
    [...editors.keys()].forEach(removeChange);
    handleChange();
    nodeSelect.focus();
  }

  function restoreQuery({ evidence, stage }) {
    const stageIndex = model.stages.findIndex(({ name }) => name === stage);
    const lostChanges = stage !== undefined && stageIndex < 0 ? [`stage ${stage}`] : [];
    if (stageIndex >= 0) stageSelect.value = stageIndex;
    for (const [name, value] of Object.entries(evidence)) {
      if (isEditableValue(model, name, value)) addChange(name, value);
      else lostChanges.push(`${name} ${value ?? "without a reading"}`);
    }
    handleChange();
    reloadNote.hidden = !lostChanges.length;
    reloadNote.append(`Removed, because the reloaded model does not have them: ${lostChanges.join(", ")}.`);
  }

  const nodeSelect = createNodeSelect(model);
  const stageOptions = model.stages.map(({ name }, index) => [index, name]);
  const stageSelect = createSelect([["", "as live"], ...stageOptions], handleChange);
  const resetButton = h("button", { hidden: true, onclick: resetChanges }, "Reset");
  const form = h(
    "div.what-if-form",
    h(
      "div.filters",
      renderField("input or node", nodeSelect),
      h("button.primary", { onclick: () => selectNode(nodeSelect.value) }, "Change"),
      model.stages.length > 0 && renderField("stage", stageSelect),
      resetButton,
    ),
    editorList,
    reloadNote,
  );
  if (previousQuery) restoreQuery(previousQuery);

  return {
    element: renderCard(
      "What if",
      h("small", "both sides use the newest readings, without smoothing; the track does not change"),
      h("div.what-if", form, h("div", errorLabel, results)),
    ),
    selectNode,
    getQuery,
    update(latestTrack, latestWatchedNodes) {
      // A new belief may have other readings or another stage, which the previous answer does not describe.
      const hasNewBelief = latestTrack.seq !== track?.seq;
      [track, watchedNodes] = [latestTrack, latestWatchedNodes];
      draw();
      if (hasNewBelief) request.sendNow();
      else if (!comparison) request.tick();
    },
  };
}
