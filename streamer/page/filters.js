// Filter controls that select the tracks shown in the overview. Their values last as long as the tab.

import { createSelect, h, renderField, updateChildren } from "./dom.js";
import { formatOutputName } from "./format.js";
import { createPreference } from "./preferences.js";

/** A menu is {key, title, choices}. A choice is [text, predicate], and its value is its text unless a third is given. */
const COMMON_MENUS = Object.entries({
  confidence: [
    ["90% and up", (row) => row.confidence >= 0.9],
    ["70% and up", (row) => row.confidence >= 0.7],
    ["below 70%", (row) => !(row.confidence >= 0.7)],
  ],
  traffic: [
    ["in an incident", (row) => row.incidentSeverity],
    ["authorized", (row) => row.traffic === "authorized"],
    ["crewed", (row) => row.traffic === "crewed"],
    ["neither", (row) => row.traffic === null],
  ],
  age: [
    ["fresh", (row) => !row.stale],
    ["stale", (row) => row.stale],
    ["under 5 s", (row) => row.age < 5],
    ["over 1 min", (row) => row.age > 60],
  ],
}).map(([key, choices]) => ({ key, title: key, choices }));

/** Return the menu key and value that select the verdict `state` of `node`. A state of -1 is unknown. */
export const getVerdictFilter = (node, state) => [`output ${node.name}`, state < 0 ? "none" : `=${node.states[state]}`];

function listMenus(model) {
  const outputMenus = model.outputs.map((node, outputIndex) => ({
    key: getVerdictFilter(node, -1)[0],
    title: formatOutputName(node.name),
    choices: [...node.states.keys(), -1].map((state) => [
      node.states[state] ?? "unknown",
      (row) => row.states[outputIndex] === state,
      getVerdictFilter(node, state)[1],
    ]),
  }));
  const stageChoices = model.stages.map(({ name }, index) => [name, (row) => row.stage === index]);
  return [...outputMenus, { key: "stage", title: "stage", choices: stageChoices }, ...COMMON_MENUS].filter(
    ({ choices }) => choices.length,
  );
}

export function createFilters(model, onChange) {
  const preference = createPreference(`filters.${model.name}`, {}, "sessionStorage");
  const search = h("input", { type: "search", placeholder: "Name", "aria-label": "track name", oninput: applyChange });
  const menus = listMenus(model).map((menu) => {
    const options = menu.choices.map(([text, , value = text]) => [value, text]);
    return { ...menu, select: createSelect([["", "any"], ...options], applyChange) };
  });
  const controls = new Map([["name", search], ...menus.map(({ key, select }) => [key, select])]);
  const menuPanel = h(
    "div.filters.filter-menus",
    { hidden: true },
    menus.map(({ title, select }) => renderField(title, select)),
  );
  const toggleMenus = () => menuButton.setAttribute("aria-expanded", String(!(menuPanel.hidden = !menuPanel.hidden)));
  const menuButton = h("button", { onclick: toggleMenus, "aria-expanded": "false" });
  const clearAll = () => {
    setValues({});
    applyChange();
    search.focus();
  };
  const clearButton = h("button.link", { onclick: clearAll }, "Clear");
  let predicates = [];

  function setValues(values) {
    for (const [key, control] of controls) control.value = values[key] ?? "";
    // A stored value may name a state that the model no longer has.
    for (const { select } of menus) select.selectedIndex = Math.max(select.selectedIndex, 0);
  }

  function readControls() {
    predicates = menus.map(({ select, choices }) => choices[select.selectedIndex - 1]?.[1]).filter(Boolean);
    updateChildren(menuButton, predicates.length ? `Filters (${predicates.length})` : "Filters");
    const text = search.value.trim().toLowerCase();
    if (text) predicates.push((row) => row.name.toLowerCase().includes(text));
    clearButton.hidden = !predicates.length;
  }

  function applyChange() {
    readControls();
    preference.save(Object.fromEntries([...controls].map(([key, control]) => [key, control.value])));
    onChange();
  }

  setValues(preference.load());
  readControls();
  return {
    element: h("div.filter-bar", h("div.actions", search, menuButton, clearButton), menuPanel),
    isActive: () => predicates.length > 0,
    isSelected: (key, value) => controls.get(key).value === value,
    toggle(key, value) {
      controls.get(key).value = controls.get(key).value === value ? "" : value;
      applyChange();
    },
    apply: (rows) => rows.filter((row) => predicates.every((predicate) => predicate(row))),
  };
}
