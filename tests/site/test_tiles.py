"""The `tiles` member of a site file, and the appending of drawn zones."""

import pytest

from streamer.errors import InputError
from streamer.site.loader import append_features, load_site, parse_site
from support.live_page import write_site

MAST = {
    "type": "Feature",
    "geometry": {"type": "Point", "coordinates": [8.6, 47.2]},
    "properties": {"name": "mast", "radius": 50},
}


@pytest.mark.parametrize(
    ("url", "expected_origins"),
    [
        ("https://Tiles.example.org:8443/{z}/{x}/{y}.png?key=k", ("https://tiles.example.org:8443",)),
        ("http://{s}.example.org/{z}/{x}/{-y}{r}.png", tuple(f"http://{name}.example.org" for name in "abc")),
        ("/tiles/{z}/{x}/{y}.png", ()),
        ("https://example.org/area.pmtiles?key=k", ("https://example.org",)),
    ],
)
def test_a_url_allows_only_its_own_origins(tmp_path, url, expected_origins):
    site = load_site(write_site(tmp_path / "site.geojson", tiles=url))
    assert (site.tiles.url, site.tiles.origins, site.warnings) == (url, expected_origins, [])


@pytest.mark.parametrize(
    ("tiles", "expected_cause"),
    [
        ("https://example.org/map?key=s3cret", "lacks {z}, {x} or {y}"),
        ("https://example.org/{z}/{x}/{y}?key={key}", "unknown placeholder 'key'"),
        ("https://user:s3cret@example.org/{z}/{x}/{y}", "no user name"),
        ("https://example.org; script-src */{z}/{x}/{y}", "ASCII host name"),
        ("//example.org/{z}/{x}/{y}", "http or https"),
        ({"url": "/{z}/{x}/{y}", "maxzoom": 3}, "max_zoom"),
        ({"url": "/{z}/{x}/{y}", "max_zoom": 3.5}, "whole number"),
        (["a.pmtiles"], "not a string"),
        ("absent.pmtiles", "No such file"),
        ("text.pmtiles", "not a PMTiles archive"),
    ],
)
def test_unusable_tiles_give_a_warning_and_leave_the_zones(tmp_path, tiles, expected_cause):
    (tmp_path / "text.pmtiles").write_text("<html>")
    site = load_site(write_site(tmp_path / "site.geojson", tiles=tiles))
    (warning,) = site.warnings
    assert expected_cause in warning and "s3cret" not in warning
    assert (site.tiles, len(site.zones)) == (None, 1)


def test_appending_to_a_single_feature_retains_the_origin():
    feature = MAST | {"properties": {"name": "yard", "radius": 9}, "origin": [8.61, 47.21]}
    site = parse_site(append_features(feature, [MAST], "site"))
    assert ([zone.name for zone in site.zones], site.lat) == (["yard", "mast"], 47.21)


def test_appending_to_an_ed269_file_is_rejected():
    with pytest.raises(InputError, match="drawn zones alone"):
        append_features({"UASZoneList": []}, [MAST], "site")
