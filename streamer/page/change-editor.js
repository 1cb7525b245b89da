// The controls for one what-if change: a number for an input with clouds, and otherwise a state.

import { h, createSelect } from "./dom.js";
import { formatOutputName } from "./format.js";

const roundValue = (value) => Number(Number(value).toPrecision(4));

/** Return why the content of `numberInput` is no value for `field`, or undefined if it is one. */
function describeInvalidNumber(field, { validity, value }) {
  const formatLimit = (limit) => `${limit} ${field.unit}`.trim();
  if (validity.rangeUnderflow) return `${field.name}: got ${value}; give at least ${formatLimit(field.min)}`;
  if (validity.rangeOverflow) return `${field.name}: got ${value}; give at most ${formatLimit(field.max)}`;
  if (validity.badInput) return `${field.name}: give a number, or nothing to remove the reading`;
}

function createNumericControls(field, value, onChange) {
  const rangeValues = [...field.clouds.values, ...(value === null ? [] : [value])];
  const low = Math.max(Math.min(...rangeValues), field.min ?? -Infinity);
  const high = Math.min(Math.max(...rangeValues), field.max ?? Infinity);
  const slider = h("input", {
    type: "range",
    min: low,
    max: high,
    step: (high - low) / 200,
    value,
    "aria-label": `${field.name}, slider`,
  });
  const numberInput = h("input", {
    type: "number",
    step: "any",
    min: field.min,
    max: field.max,
    value,
    placeholder: "none",
    "aria-label": field.name,
  });
  const reportChange = () =>
    onChange({
      value: numberInput.value === "" ? null : numberInput.valueAsNumber,
      error: describeInvalidNumber(field, numberInput),
    });
  slider.oninput = () => {
    numberInput.value = roundValue(slider.value);
    reportChange();
  };
  numberInput.oninput = () => {
    slider.value = numberInput.value;
    reportChange();
  };
  reportChange();
  return [slider, numberInput, h("small", field.unit)];
}

function createCategoricalControl(node, isInput, value, onChange) {
  const options = node.states.map((state, index) => [index, state]);
  const selectState = (index) => onChange({ value: node.states[index] ?? null });
  const stateSelect = createSelect(isInput ? [...options, [-1, "no reading"]] : options, selectState, {
    "aria-label": node.name,
  });
  stateSelect.value = node.states.indexOf(value);
  selectState(stateSelect.value);
  return stateSelect;
}

/** Return the value at which an editor of node `name` starts: the track's own, if it has one. */
export function getInitialValue(model, track, name) {
  const clouds = model.fields.get(name)?.clouds;
  if (!clouds) return track.nodes[name].state ?? model.nodes.get(name).states[0];
  const [newest] = track.readings.filter((reading) => reading.field === name).sort((a, b) => a.age - b.age);
  return roundValue(typeof newest?.value === "number" ? newest.value : (clouds.values[0] + clouds.values.at(-1)) / 2);
}

/** Return whether an editor of node `name` can hold `value`, which may come from the editor of an earlier model. */
export function isEditableValue(model, name, value) {
  const [node, field] = [model.nodes.get(name), model.fields.get(name)];
  if (!node) return false;
  if (value === null) return Boolean(field);
  return field?.clouds ? typeof value === "number" : node.states.includes(value);
}

/** Create an editor, and call `onChange({value, error})` immediately and on each change. Null means no reading. */
export function createChangeEditor(model, name, value, onChange, onRemove) {
  const field = model.fields.get(name);
  const controls = field?.clouds
    ? createNumericControls(field, value, onChange)
    : createCategoricalControl(model.nodes.get(name), Boolean(field), value, onChange);
  const removeButton = h("button.quiet", { "aria-label": `Undo the change of ${name}`, onclick: onRemove }, "×");
  return h("div.change-editor", h("b", formatOutputName(name)), h("span.controls", controls), removeButton);
}
