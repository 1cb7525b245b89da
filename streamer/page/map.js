// A Leaflet map with the site's background and zones, a canvas of markers, a scale and coordinates.

import { h, updateChildren } from "./dom.js";
import { MAX_OUTLINE_ZOOM, MAX_ZOOM, createOutlineLayer, createTileLayer } from "./map-background.js";
import { drawScene } from "./map-drawing.js";
import { MapFrame, fromLatLng, toLatLng } from "./map-frame.js";
import { ZoneLayer } from "./map-zones.js";

/** The canvas extends this many pixels beyond the map, so that a drag moves it without redrawing it every frame. */
const CANVAS_PADDING = 128;
const HIT_RADIUS = 16;
const FIT_PADDING = 48;
const MAX_FIT_ZOOM = 17;
const LOCATOR_ZOOM = 1;

function computeBounds(points) {
  const { min, max } = L.bounds(points);
  return L.latLngBounds(toLatLng(min), toLatLng(max));
}

/** Create a small map of the bundled outline, which is centred on the main map. */
function createLocator(element) {
  const locator = L.map(element, { zoomControl: false, attributionControl: false, keyboard: false });
  for (const handler of ["dragging", "touchZoom", "doubleClickZoom", "scrollWheelZoom", "boxZoom"])
    locator[handler].disable();
  locator.createPane("outline");
  return locator.setView([0, 0], LOCATOR_ZOOM);
}

export class SiteMap {
  frame = new MapFrame();
  /** Whether the view follows `getFitPoints`. It does until the user moves the map. */
  isFollowing = true;
  /** Called with a marker's name, or with null, when the pointer moves. */
  onHover = () => {};
  /** Called with the Leaflet event, and the name of the marker under the pointer or null. */
  onClick = () => {};

  #scene = { markers: [], zones: [], highlightedName: null };
  #entries = [];
  #canvas = h("canvas");
  #coordinates = h("span.coordinates");
  #tileWarning = h("p.map-warning", { hidden: true }, "The site's map tiles cannot be loaded.");
  #locatorElement = h("div.locator", { hidden: true, inert: true });
  #site = { zones: [], tiles: null };
  #background = {};
  #isDrawScheduled = false;
  #isFitting = false;
  #needsFit = true;
  #hasNewMarkers = false;

  /** `getFitPoints()` returns the points that Fit brings into view. */
  constructor(label, getFitPoints) {
    this.getFitPoints = getFitPoints;
    const container = h("div.map-canvas", { role: "application", "aria-label": `${label}. Arrow keys move it.` });
    const crs = { ...L.CRS.EPSG3857, distance: (from, to) => this.frame.measureDistance(from, to) };
    const map = L.map(container, { crs, zoomControl: false, zoomSnap: 0.25, maxZoom: MAX_ZOOM, trackResize: false });
    this.map = map.setView([25, 0], 1.5);
    map.attributionControl.setPrefix("Leaflet");
    map.createPane("outline").style.zIndex = 100;
    L.control.scale({ imperial: false }).addTo(map);
    this.zones = new ZoneLayer(map);
    this.overlay = L.svgOverlay(this.#canvas, map.getBounds(), { pane: "shadowPane" }).addTo(map);
    this.locator = createLocator(this.#locatorElement);
    const createButton = (text, label, onclick) => h("button", { "aria-label": label, title: label, onclick }, text);
    this.controls = h(
      "div.map-controls",
      createButton("+", "Zoom in", () => map.zoomIn()),
      createButton("−", "Zoom out", () => map.zoomOut()),
      createButton("Fit", "Fit the tracks", () => this.fit()),
    );
    this.element = h("div.map", container, this.controls, this.#locatorElement, this.#coordinates, this.#tileWarning);
    this.#addListeners(container);
  }

  #addListeners(container) {
    const { map } = this;
    const showPosition = (latLng) => updateChildren(this.#coordinates, this.frame.formatPosition(latLng));
    map.on({
      movestart: () => (this.isFollowing &&= this.#isFitting),
      moveend: () => {
        showPosition(map.getCenter());
        this.#showBackground();
        this.scheduleDraw();
      },
      move: () => this.overlay.getBounds().contains(map.getBounds()) || this.scheduleDraw(),
      zoomanim: () => (this.isZooming = true),
      zoomend: () => (this.isZooming = false),
      mousemove: ({ latlng, originalEvent }) => {
        if (originalEvent.buttons) return;
        showPosition(latlng);
        const name = this.#findMarkerName(latlng);
        container.classList.toggle("pointing", name !== null);
        this.onHover(name);
      },
      mouseout: () => this.onHover(null),
      click: (event) => this.onClick(event, this.#findMarkerName(event.latlng)),
    });
    this.resizeObserver = new ResizeObserver(() => {
      if (!container.clientWidth) return;
      this.#moveProgrammatically(() => map.invalidateSize({ animate: false }));
      this.#needsFit ||= this.isFollowing;
      this.scheduleDraw();
    });
    this.resizeObserver.observe(container);
    this.onThemeChange = () => {
      if (this.#site.tiles?.format === "pmtiles") this.#loadBackground();
      this.scheduleDraw();
    };
    addEventListener("themechange", this.onThemeChange);
  }

  remove() {
    removeEventListener("themechange", this.onThemeChange);
    this.resizeObserver.disconnect();
    this.#background = {};
    this.#isDrawScheduled = true;
    this.locator.remove();
    this.map.stop().remove();
  }

  /** `site` has `zones` and `tiles`. Both arguments are compared by identity. */
  setSite(site, frame) {
    if (site === this.#site && frame === this.frame) return;
    if (frame.isLocal !== this.frame.isLocal) this.isFollowing = true;
    [this.#site, this.frame, this.#needsFit] = [site, frame, this.isFollowing];
    this.zones.setZones(frame.isLocal ? [] : site.zones, frame.referenceLon);
    this.#loadBackground();
    this.scheduleDraw();
  }

  setMarkers(markers) {
    [this.#scene.markers, this.#hasNewMarkers] = [markers, true];
    this.scheduleDraw();
  }

  highlightMarker(name) {
    if (name !== this.#scene.highlightedName) this.scheduleDraw();
    this.#scene.highlightedName = name;
  }

  /** Fit `getFitPoints()`, and follow them. */
  fit() {
    this.isFollowing = this.#needsFit = true;
    this.scheduleDraw();
  }

  /** Fit `points` once. */
  showPoints(points) {
    if (!points.length) return;
    this.isFollowing = this.#needsFit = false;
    this.#fitBounds(computeBounds(points));
  }

  scheduleDraw() {
    if (!this.#isDrawScheduled) requestAnimationFrame(() => this.#draw());
    this.#isDrawScheduled = true;
  }

  #moveProgrammatically(move) {
    this.#isFitting = true;
    move();
    this.#isFitting = false;
  }

  #fitBounds(bounds) {
    const options = { padding: [FIT_PADDING, FIT_PADDING], maxZoom: MAX_FIT_ZOOM, animate: false };
    this.#moveProgrammatically(() => this.map.invalidateSize({ animate: false }).fitBounds(bounds, options));
  }

  /** Refit only if a point has left the view or the points fill little of it, so that the map rarely moves. */
  #followPoints() {
    const points = this.isFollowing ? this.getFitPoints() : [];
    this.#hasNewMarkers = false;
    if (!points.length) return;
    const bounds = computeBounds(points);
    const isTooWide = Math.min(this.map.getBoundsZoom(bounds), MAX_FIT_ZOOM) > this.map.getZoom() + 1.5;
    if (this.#needsFit || isTooWide || !this.map.getBounds().pad(-0.01).contains(bounds)) this.#fitBounds(bounds);
    this.#needsFit = false;
  }

  async #loadBackground() {
    for (const layer of Object.values(this.#background)) layer.remove();
    const background = (this.#background = {});
    const { isLocal, referenceLon } = this.frame;
    const addLayer = (name, layer) => {
      background[name] = layer;
      if (background === this.#background) this.#showBackground();
    };
    this.#tileWarning.hidden = true;
    this.#showBackground();
    if (isLocal) return;
    // A failed request means that the service is down, which the page reports by itself.
    for (const name of ["outline", "locatorOutline"])
      createOutlineLayer(referenceLon).then(
        (layer) => addLayer(name, layer),
        () => {},
      );
    if (!this.#site.tiles) return;
    try {
      const layer = await createTileLayer(this.#site.tiles, getComputedStyle(document.body).colorScheme === "dark");
      let hasLoadedTile = false;
      layer.on({ tileload: () => (hasLoadedTile = true), tileerror: () => (this.#tileWarning.hidden = hasLoadedTile) });
      layer.on("load", () => (this.#tileWarning.hidden ||= hasLoadedTile));
      addLayer("tiles", layer);
    } catch {
      this.#tileWarning.hidden = false;
    }
  }

  #showBackground() {
    const { outline, locatorOutline, tiles } = this.#background;
    const showsOutline = Boolean(outline) && this.map.getZoom() <= MAX_OUTLINE_ZOOM;
    if (showsOutline) outline.addTo(this.map);
    else outline?.remove();
    tiles?.addTo(this.map);
    this.element?.classList.toggle("outlined", showsOutline);
    this.#locatorElement.hidden = showsOutline || !locatorOutline;
    if (this.#locatorElement.hidden) return;
    this.locator.invalidateSize({ animate: false }).setView(this.map.getCenter(), LOCATOR_ZOOM, { animate: false });
    locatorOutline.addTo(this.locator);
  }

  #findMarkerName(latLng) {
    if (!this.toPixel) return null;
    const [x, y] = this.toPixel(fromLatLng(latLng));
    let [nearestName, minDistance] = [null, HIT_RADIUS];
    for (const { marker, pixel } of this.#entries) {
      const distance = Math.hypot(pixel[0] - x, pixel[1] - y);
      if (distance < minDistance) [nearestName, minDistance] = [marker.name, distance];
    }
    return nearestName;
  }

  #draw() {
    const canDraw = this.element.clientWidth && !this.isZooming;
    if (canDraw && (this.#needsFit || this.#hasNewMarkers)) this.#followPoints();
    this.#isDrawScheduled = false;
    if (!canDraw) return;
    const { map, frame } = this;
    const { color: foreground, backgroundColor: background, fontFamily } = getComputedStyle(this.element);
    const corners = [[-CANVAS_PADDING, -CANVAS_PADDING], map.getSize().add([CANVAS_PADDING, CANVAS_PADDING])];
    const { x: width, y: height } = corners[1].subtract(corners[0]);
    const latLngs = corners.map((corner) => map.containerPointToLatLng(corner));
    this.overlay.setBounds(L.latLngBounds(latLngs));
    const [[left, top], [right]] = latLngs.map(fromLatLng);
    const scale = width / (right - left);
    this.toPixel = ([east, north]) => [(east - left) * scale, (top - north) * scale];
    const size = { width: Math.round(width * devicePixelRatio), height: Math.round(height * devicePixelRatio) };
    if (size.width !== this.#canvas.width || size.height !== this.#canvas.height) Object.assign(this.#canvas, size);
    const context = this.#canvas.getContext("2d");
    context.reset();
    context.scale(devicePixelRatio, devicePixelRatio);
    const hasGrid = frame.isLocal || (map.getZoom() > MAX_OUTLINE_ZOOM && !this.#background.tiles);
    const gridOrigin = frame.origin ? frame.project(frame.origin) : [0, 0];
    const pixelsPerMetre =
      scale * frame.getUnitsPerMetre(frame.origin ? gridOrigin : [left, Math.round(top / 1e5) * 1e5]);
    const view = { width, height, foreground, background, fontFamily, pixelsPerMetre, padding: CANVAS_PADDING };
    this.#scene.zones = map.getZoom() > MAX_OUTLINE_ZOOM ? this.zones.visibleZones : [];
    this.#entries = drawScene(
      context,
      { ...view, toPixel: this.toPixel, gridOrigin: hasGrid && gridOrigin },
      this.#scene,
    );
  }
}
