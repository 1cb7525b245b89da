// The light or dark theme. The system preference applies until the user selects one. A change fires `themechange`.

import { h } from "./dom.js";
import { createPreference } from "./preferences.js";

const root = document.documentElement;
const preference = createPreference("theme", null);

export function createThemeButton() {
  const announceChange = () => dispatchEvent(new Event("themechange"));
  if (preference.load()) root.dataset.theme = preference.load();
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", announceChange);
  const onclick = () => {
    root.dataset.theme = getComputedStyle(root).colorScheme === "dark" ? "light" : "dark";
    preference.save(root.dataset.theme);
    announceChange();
  };
  const label = "Switch between light and dark";
  return h("button.theme", { onclick, title: label, "aria-label": label }, h("i"));
}
