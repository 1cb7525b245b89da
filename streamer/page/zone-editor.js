// Draws zones on the map, and downloads them as a site file. The service validates the file with its own loader.

import { sendRequest } from "./api.js";
import { createSelect, h, renderField, setChildren, updateChildren } from "./dom.js";
import { unwrapLongitude } from "./map-frame.js";

const DRAFT_STYLE = { className: "zone draft", interactive: false };
const SEARCH_ZOOM = 16;
const INSTRUCTIONS = {
  Polygon: "Click each corner, or press Enter on the map to put one at its centre. Drag a corner to move it.",
  Point: "Click the centre, or press Enter on the map to use the map's centre.",
};

const toPosition = ({ lat, lng }) => [unwrapLongitude(lng, 0), lat].map((degrees) => Number(degrees.toFixed(7)));

function saveFile(blob, fileName) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

/** Parse "LAT, LON" in decimal degrees. Return null if the text is not that. */
function parseLatLng(text) {
  const numbers = text
    .trim()
    .split(/[\s,;]+/)
    .map(Number);
  return numbers.length === 2 && Math.abs(numbers[0]) <= 90 && Math.abs(numbers[1]) <= 180 ? numbers : null;
}

export function createZoneEditor(siteMap, session, onToggle) {
  const { map } = siteMap;
  const layers = L.layerGroup();
  /** The finished zones, each {feature, layer}; and the markers and the outline of the zone in progress. */
  let [zones, vertices, outline] = [[], [], null];

  const createNumberInput = (attributes) => h("input", { type: "number", step: "any", ...attributes });
  const nameInput = h("input", { maxlength: 500 });
  const radiusInput = createNumberInput({ min: 1, value: 200, oninput: showOutline });
  const ceilingInput = createNumberInput({ min: 1, placeholder: "none" });
  const shapeSelect = createSelect(Object.entries({ Polygon: "polygon", Point: "circle" }), () => removeVertices(0));
  const includeSiteInput = h("input", { type: "checkbox", checked: true });
  const includeSiteField = h("label", includeSiteInput, " with the site's zones");
  const radiusField = renderField("radius, m", radiusInput);
  const [instruction, errorText, zoneList] = [h("small"), h("p.fault", { role: "alert" }), h("ul.drafts")];
  const isCircle = () => shapeSelect.value === "Point";
  const showError = (message) => updateChildren(errorText, message);

  function showOutline() {
    outline?.remove();
    const latLngs = vertices.map((vertex) => vertex.getLatLng());
    const radius = Math.max(Number(radiusInput.value), 1);
    outline =
      isCircle() && latLngs[0] ? L.circle(latLngs[0], { ...DRAFT_STYLE, radius }) : L.polygon(latLngs, DRAFT_STYLE);
    layers.addLayer(outline);
    radiusField.hidden = !isCircle();
    updateChildren(instruction, INSTRUCTIONS[shapeSelect.value]);
  }

  function removeVertices(startIndex) {
    for (const vertex of vertices.splice(startIndex)) layers.removeLayer(vertex);
    layers.removeLayer(outline);
    showOutline();
  }

  function addVertex(latLng) {
    if (isCircle()) removeVertices(0);
    const icon = L.divIcon({ className: "vertex", iconSize: [14, 14] });
    const vertex = L.marker(latLng, { icon, draggable: true, keyboard: false }).on("drag", () =>
      removeVertices(Infinity),
    );
    vertices.push(vertex.addTo(layers));
    removeVertices(Infinity);
  }

  function buildFeature() {
    const positions = vertices.map((vertex) => toPosition(vertex.getLatLng()));
    if (positions.length < (isCircle() ? 1 : 3))
      throw new Error(
        isCircle() ? "Click the circle's centre on the map." : "Click at least three corners on the map.",
      );
    const properties = { name: nameInput.value.trim() };
    if (!properties.name) throw new Error("Give the zone a name.");
    if (isCircle()) properties.radius = Number(radiusInput.value);
    if (ceilingInput.value) properties.ceiling = Number(ceilingInput.value);
    if (isCircle()) return { type: "Feature", properties, geometry: { type: "Point", coordinates: positions[0] } };
    return { type: "Feature", properties, geometry: { type: "Polygon", coordinates: [[...positions, positions[0]]] } };
  }

  const requestFile = (features) => sendRequest("site/file", { features, include_site: includeSiteInput.checked });
  const listFeatures = () => zones.map(({ feature }) => feature);

  function showZones() {
    const renderZone = (zone) => {
      const { name } = zone.feature.properties;
      const onclick = () => {
        layers.removeLayer(zone.layer);
        zones = zones.filter((other) => other !== zone);
        showZones();
      };
      return h("li.tag", h("span.clip", name), h("button.link", { onclick, "aria-label": `Remove ${name}` }, "×"));
    };
    setChildren(zoneList, zones.map(renderZone));
  }

  async function finishZone() {
    const feature = buildFeature();
    await requestFile([...listFeatures(), feature]);
    zones.push({ feature, layer: outline });
    [outline, nameInput.value] = [L.polygon([]), ""];
    removeVertices(0);
    showZones();
  }

  async function downloadSite() {
    if (vertices.length || !zones.length) await finishZone();
    saveFile(await (await requestFile(listFeatures())).blob(), "site.geojson");
  }

  function goToPosition(event) {
    const latLng = parseLatLng(event.target.value);
    showError(!latLng && "Write latitude and longitude in decimal degrees, such as 47.1, 8.5.");
    if (latLng) map.setView([latLng[0], unwrapLongitude(latLng[1], siteMap.frame.referenceLon)], SEARCH_ZOOM);
  }

  function togglePanel() {
    element.hidden = !element.hidden;
    button.setAttribute("aria-expanded", String(!element.hidden));
    siteMap.element.classList.toggle("editing", !element.hidden);
    includeSiteField.hidden = !session.site.zones.length;
    map.doubleClickZoom[element.hidden ? "enable" : "disable"]();
    layers[element.hidden ? "removeFrom" : "addTo"](map);
    const wasLocal = siteMap.frame.isLocal;
    onToggle();
    if (wasLocal) map.setView([25, 0], 1.5, { animate: false });
  }

  const createAction = (selector, text, action) => {
    const onclick = () =>
      action().then(
        () => showError(null),
        (error) => showError(error.message),
      );
    return h(selector, { onclick }, text);
  };
  const button = h("button", { onclick: togglePanel, "aria-expanded": "false" }, "Draw zone");
  const element = h(
    "section.zone-editor",
    { hidden: true, "aria-label": "Zone editor" },
    h(
      "div.filters",
      renderField("go to", h("input", { placeholder: "lat, lon", onchange: goToPosition })),
      renderField("zone name", nameInput),
      renderField("shape", shapeSelect),
      radiusField,
      renderField("ceiling, m", ceilingInput),
    ),
    instruction,
    zoneList,
    errorText,
    h(
      "div.actions",
      h("button", { onclick: () => removeVertices(-1) }, "Undo"),
      createAction("button", "Add zone", finishZone),
      createAction("button.primary", "Download site file", downloadSite),
      includeSiteField,
    ),
    h("small", "To use the file, start the service with ", h("code", "--site site.geojson"), "."),
  );
  map.on(
    "keydown",
    ({ originalEvent }) => !element.hidden && originalEvent.key === "Enter" && addVertex(map.getCenter()),
  );
  showOutline();
  return { button, element, addVertex, isOpen: () => !element.hidden };
}
