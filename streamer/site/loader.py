"""Load a site from a GeoJSON or ED-269 file."""

import json
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from streamer.errors import InputError, format_value
from streamer.site.ed269 import is_geozone, parse_geozones
from streamer.site.footprints import parse_position
from streamer.site.geojson import is_swapped, parse_features, validate_crs
from streamer.site.tiles import TileSource, parse_tiles, validate_pmtiles_file
from streamer.site.validation import Diagnostics, is_blank
from streamer.site.zones import Site

MAX_FILE_BYTES = 256 << 20


def load_site(path: str | PathLike[str]) -> Site:
    """Read and validate a site file. An InputError lists every error with its feature."""
    return parse_site(read_site_document(path), str(path), Path(path).expanduser().absolute())


def read_site_document(path: str | PathLike[str]) -> Any:
    """Return the parsed JSON of a site file, without validating it."""
    try:
        with Path(path).expanduser().open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read the site file: {error.strerror}; check the path") from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{path}: a site file may have at most {MAX_FILE_BYTES >> 20} MB; remove distant zones")
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}:{error.lineno}:{error.colno}: invalid JSON: {error.msg}; a site file is GeoJSON or ED-269 JSON"
        ) from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start} is not UTF-8; save the file as uncompressed UTF-8 JSON") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path}: the JSON is nested too deeply or has an oversized number; export it again") from None


def parse_site(document: Mapping[str, Any] | Sequence[Any], source: str = "site", path: Path | None = None) -> Site:
    """As `load_site`, from parsed JSON. `source` is the prefix of errors and warnings, and `path` the file.

    >>> point = {"type": "Point", "coordinates": [8.5, 47.1]}
    >>> site = parse_site({"type": "Feature", "geometry": point, "properties": {"name": "yard", "radius": 200}})
    >>> [(zone.name, zone.lat, zone.lon, zone.radius) for zone in site.zones]
    [('yard', 47.1, 8.5, 200.0)]
    """
    diagnostics = Diagnostics(source)
    members = document if isinstance(document, Mapping) else {}
    with diagnostics.collect_errors("crs"):
        validate_crs(members.get("crs"))
    diagnostics.raise_errors()
    entries = _get_entries(document, source)
    is_ed269 = _is_ed269(document, entries)
    zones = (parse_geozones if is_ed269 else parse_features)(entries, diagnostics)
    origin = None
    if members.get("origin") is not None:
        with diagnostics.collect_errors("top level"):
            origin = parse_position("origin", members["origin"])
            if zones and is_swapped(*origin, zones[0]):
                raise InputError("origin: the coordinates appear to be swapped; write [longitude, latitude]")
    tiles = _parse_tiles_member(members.get("tiles"), path.parent if path else Path(), diagnostics)
    warnings = diagnostics.format_warnings()
    if diagnostics.errors and not is_ed269:
        # A misspelt property is often the cause of an error such as a missing radius.
        diagnostics.errors += warnings
    diagnostics.raise_errors()
    if not zones:
        raise InputError("\n".join([f"{source}: the site has no zones; add at least one", *warnings]))
    return Site(tuple(zones), *(origin or (zones[0].lat, zones[0].lon)), warnings, tiles, path)


def append_features(document: Any, features: Sequence[object], source: str) -> dict[str, Any]:
    """Return the site `document` as a FeatureCollection that ends with `features`. Its other members are retained."""
    entries = _get_entries(document, source)
    if _is_ed269(document, entries):
        raise InputError(f"{source}: an ED-269 file cannot contain GeoJSON zones; download the drawn zones alone")
    members = dict(document) if isinstance(document, Mapping) else {}
    if members.get("type") == "Feature":
        members = {key: members[key] for key in ("origin", "tiles") if key in members}
    members.pop("bbox", None)
    return {**members, "type": "FeatureCollection", "features": [*entries, *features]}


def _is_ed269(document: object, entries: Sequence[object]) -> bool:
    return (isinstance(document, Mapping) and "UASZoneList" in document) or any(map(is_geozone, entries))


def _parse_tiles_member(value: object, directory: Path, diagnostics: Diagnostics) -> TileSource | None:
    """An unusable background map is a warning, because the zones must be protected without it."""
    if is_blank(value):
        return None
    try:
        tiles = parse_tiles(value, directory)
        if tiles.path:
            validate_pmtiles_file(tiles.path)
    except InputError as error:
        diagnostics.add_warning("tiles", f"the map shows only its bundled outline: {error}")
        return None
    return tiles


def _get_entries(document: object, source: str) -> Sequence[object]:
    """Return the GeoJSON features or the ED-269 zones of `document`."""
    entries = document
    if isinstance(document, Mapping):
        if document.get("type") == "Feature" or is_geozone(document):
            return [document]
        if "coordinates" in document:
            raise InputError(
                f"{source}: the file is a bare {format_value(document.get('type'))} geometry, which has no name; write "
                '{"type": "Feature", "properties": {"name": "yard"}, "geometry": ...}'
            )
        entries = document.get("UASZoneList", document.get("features"))
    if not isinstance(entries, list | tuple):
        raise InputError(
            f"{source}: not a site; expected a GeoJSON FeatureCollection or Feature, "
            "or ED-269 zones in the array features or UASZoneList"
        )
    return entries
