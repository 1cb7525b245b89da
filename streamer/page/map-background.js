// The layers under the zones: the bundled outline of countries, and the site's own tiles.

import { h } from "./dom.js";
import { unwrapLongitude } from "./map-frame.js";

/** The outline can be kilometres off, so it is hidden at scales at which it could put a site in the sea. */
export const MAX_OUTLINE_ZOOM = 10;
export const MAX_ZOOM = 21;
const PMTILES_VECTOR_TYPE = 1;
const scripts = new Map();
let countries;

function loadScript(path) {
  const load = (onload, onerror) => document.head.append(h("script", { src: `page/vendor/${path}`, onload, onerror }));
  if (!scripts.has(path)) scripts.set(path, new Promise(load));
  return scripts.get(path);
}

async function loadCountries() {
  const [response] = await Promise.all([
    fetch("page/vendor/world-atlas/countries-50m.json"),
    loadScript("topojson-client/topojson-client.min.js"),
  ]);
  const topology = await response.json();
  return topojson
    .feature(topology, topology.objects.countries)
    .features.flatMap(({ geometry: { type, coordinates } }) => (type === "Polygon" ? [coordinates] : coordinates));
}

/** Convert a ring of [lon, lat] to [lat, lon], without a jump at the antimeridian. */
export function unwrapRing(ring, referenceLon) {
  let previousLon = referenceLon;
  return ring.map(([lon, lat]) => [lat, (previousLon = unwrapLongitude(lon, previousLon))]);
}

export async function createOutlineLayer(referenceLon) {
  const polygons = (await (countries ??= loadCountries())).map((rings) => {
    const startLon = unwrapLongitude(rings[0][0][0], referenceLon);
    return rings.map((ring) => unwrapRing(ring, startLon));
  });
  const options = { className: "land", interactive: false, pane: "outline", attribution: "Natural Earth" };
  return L.polygon(polygons, options);
}

/** `tiles` is that of /api/site. */
export async function createTileLayer({ url, format, attribution, max_zoom }, isDark) {
  // Leaflet parses an attribution as HTML.
  const options = { attribution: h("span", attribution).innerHTML, maxZoom: MAX_ZOOM };
  // Public tile servers require a referrer.
  if (format === "xyz")
    return L.tileLayer(url, { ...options, maxNativeZoom: max_zoom, referrerPolicy: "strict-origin" });
  await loadScript("pmtiles/pmtiles.js");
  const archive = new pmtiles.PMTiles(url);
  const { tileType, minZoom, maxZoom } = await archive.getHeader();
  if (tileType !== PMTILES_VECTOR_TYPE)
    return pmtiles.leafletRasterLayer(archive, { ...options, minZoom, maxNativeZoom: maxZoom });
  await loadScript("protomaps-leaflet/protomaps-leaflet.js");
  return protomapsL.leafletLayer({
    ...options,
    attribution: options.attribution || "Protomaps, © OpenStreetMap",
    url: archive,
    maxDataZoom: maxZoom,
    flavor: isDark ? "dark" : "light",
  });
}
