"""The site's background map: the `tiles` member of a site file."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from streamer.errors import InputError, format_unknown_name, format_value
from streamer.site.validation import is_blank, parse_name, parse_number

DEFAULT_MAX_ZOOM, MAX_ZOOM = 19, 24
_KEYS = ("url", "attribution", "max_zoom")
_PLACEHOLDERS = ("z", "x", "y", "-y", "s", "r")
_SUBDOMAINS = "abc"
_HOST_PATTERN = re.compile(r"[a-z0-9-]+(\.[a-z0-9-]+)*(:\d{1,5})?")
_EXAMPLE = 'write "https://HOST/{z}/{x}/{y}.png", or the path or URL of a .pmtiles file'


@dataclass(frozen=True)
class TileSource:
    """Either `url` or `path` is set. A URL can contain a key, so errors and logs never quote it."""

    is_pmtiles: bool
    url: str | None = None
    path: Path | None = None
    origins: tuple[str, ...] = ()
    """The origins that a browser contacts for `url`. They are safe in a Content-Security-Policy header."""
    attribution: str = ""
    max_zoom: int = DEFAULT_MAX_ZOOM


def parse_tiles(value: object, directory: Path) -> TileSource:
    """Parse a URL or path, or an object with the keys `_KEYS`. A relative path starts at `directory`."""
    members = value if isinstance(value, Mapping) else {"url": value}
    for key in members:
        if key not in _KEYS:
            raise InputError(format_unknown_name("key", key, _KEYS))
    if not isinstance(url := members.get("url"), str) or not (url := url.strip()):
        raise InputError(f"url is missing or is not a string; {_EXAMPLE}")
    attribution = "" if is_blank(members.get("attribution")) else parse_name("attribution", members["attribution"])
    max_zoom = DEFAULT_MAX_ZOOM if is_blank(members.get("max_zoom")) else parse_number("max_zoom", members["max_zoom"])
    if max_zoom not in range(MAX_ZOOM + 1):
        raise InputError(f"max_zoom is {max_zoom:g}; give a whole number from 0 to {MAX_ZOOM}")
    is_pmtiles = url.partition("?")[0].lower().endswith(".pmtiles")
    if is_pmtiles and "://" not in url:
        return TileSource(True, path=(directory / url).absolute(), attribution=attribution)
    if not is_pmtiles:
        _validate_placeholders(url)
    return TileSource(is_pmtiles, url, None, _list_origins(url), attribution, int(max_zoom))


def _validate_placeholders(url: str) -> None:
    names = re.findall(r"\{([^{}]*)\}", url)
    if not {"z", "x", "y"} <= {name.removeprefix("-") for name in names}:
        raise InputError(f"the URL lacks {{z}}, {{x}} or {{y}}; {_EXAMPLE}")
    for name in names:
        if name not in _PLACEHOLDERS:
            raise InputError(f"the URL has the unknown placeholder {format_value(name)}; replace it with its value")


def _list_origins(url: str) -> tuple[str, ...]:
    """Return no origin for a path on the page's own host, and one for each subdomain of `{s}`."""
    if re.match(r"/[^/\\]", url):
        return ()
    try:
        scheme, host = urlsplit(url)[:2]
    except ValueError:
        scheme = host = ""
    hosts = dict.fromkeys(host.lower().replace("{s}", subdomain) for subdomain in _SUBDOMAINS)
    if scheme not in ("http", "https") or not all(map(_HOST_PATTERN.fullmatch, hosts)):
        raise InputError(
            f"the URL must be http or https, with an ASCII host name or IPv4 address and no user name; {_EXAMPLE}"
        )
    return tuple(f"{scheme}://{name}" for name in hosts)


def validate_pmtiles_file(path: Path) -> None:
    """Raise InputError unless `path` is a readable PMTiles archive of version 3."""
    try:
        with path.open("rb") as file:
            signature = file.read(8)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}; check the path") from None
    if signature != b"PMTiles\x03":
        raise InputError(f"{path} is not a PMTiles archive of version 3; convert it with `pmtiles convert`")
