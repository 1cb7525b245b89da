"""The HTTP routes of the map: the site's origin and tiles, and the site file for drawn zones."""

import asyncio
import json
from collections.abc import Callable
from typing import Any

import orjson
from aiohttp import web

from streamer.errors import InputError
from streamer.site.loader import append_features, parse_site, read_site_document
from streamer.site.zones import Site

_PMTILES_PATH = "api/site/tiles.pmtiles"
_DOWNLOAD_NAME = "site.geojson"


class SiteApi:
    """`get_site` returns the current site, and `get_local_origin` the `x` and `y` that readings give for its origin."""

    def __init__(
        self, get_site: Callable[[], Site | None], get_local_origin: Callable[[], tuple[float, float]]
    ) -> None:
        self._get_site, self._get_local_origin = get_site, get_local_origin
        self._build_lock = asyncio.Lock()

    def create_routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/site", self.describe_site),
            web.get(f"/{_PMTILES_PATH}", self.get_pmtiles),
            web.post("/api/site/file", self.build_site_file),
        ]

    def build_csp_directives(self) -> list[str]:
        """Return the Content-Security-Policy directives that the site's tiles need."""
        if not (site := self._get_site()) or not (tiles := site.tiles):
            return []
        # Leaflet cancels a tile by loading a data URL. The raster tiles of an archive are blob URLs.
        if tiles.is_pmtiles:
            return ["img-src 'self' data: blob:", " ".join(["connect-src 'self'", *tiles.origins])]
        return [" ".join(["img-src 'self' data:", *tiles.origins])]

    async def describe_site(self, _: web.Request) -> web.Response:
        """Return the site's origin and tile source, each of which may be null."""
        description: dict[str, Any] = {"origin": None, "tiles": None}
        if site := self._get_site():
            x, y = self._get_local_origin()
            description["origin"] = {"lat": site.lat, "lon": site.lon, "x": x, "y": y}
            if tiles := site.tiles:
                description["tiles"] = {
                    "url": tiles.url or _PMTILES_PATH,
                    "format": "pmtiles" if tiles.is_pmtiles else "xyz",
                    "attribution": tiles.attribution,
                    "max_zoom": tiles.max_zoom,
                }
        return web.json_response(description)

    async def get_pmtiles(self, _: web.Request) -> web.FileResponse:
        """Serve the site's PMTiles archive, which the page reads by range requests."""
        if not (site := self._get_site()) or not site.tiles or not site.tiles.path:
            raise web.HTTPNotFound(text='the site has no PMTiles file; add "tiles": "map.pmtiles" to the site file')
        return web.FileResponse(site.tiles.path)

    async def build_site_file(self, request: web.Request) -> web.Response:
        """Return a validated site file of the body's `features`, after the site's own if `include_site` is true."""
        try:
            body = orjson.loads(await request.read())
        except orjson.JSONDecodeError:
            body = None
        if not isinstance(body, dict) or not isinstance(body.get("features"), list):
            raise InputError('send an object such as {"features": [GeoJSON features], "include_site": true}')
        if self._build_lock.locked():
            raise web.HTTPTooManyRequests(text="another site file is being built; retry later")
        async with self._build_lock:
            site = self._get_site() if body.get("include_site") else None
            text = await asyncio.to_thread(_build_site_text, site, body["features"])
        headers = {"Content-Disposition": f'attachment; filename="{_DOWNLOAD_NAME}"'}
        return web.Response(text=text, content_type="application/geo+json", headers=headers)


def _build_site_text(site: Site | None, features: list[object]) -> str:
    path = site.path if site else None
    document = append_features(read_site_document(path) if path else [], features, path.name if path else "")
    parse_site(document, _DOWNLOAD_NAME, path)
    return json.dumps(document, indent=1) + "\n"
