"""The map in Chromium: markers, frames of coordinates, tiles and the zone editor."""

import gzip
import io
import json
import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pymap3d
import pytest
from PIL import Image
from playwright.sync_api import expect
from pmtiles.tile import Compression, TileType
from pmtiles.writer import write

import streamer
from support.brokers import Client, wait_until
from support.browser import browser, page  # noqa: F401
from support.live_page import (
    SITE_LAT,
    SITE_LON,
    convert_to_geodetic,
    get_page_url,
    locate_track_links,
    publish_frame,
    write_site,
)
from support.service_harness import ServiceProcess

# ruff: noqa: F811

TILE_COLOUR = (200, 30, 160)
# A Mapbox vector tile whose layer `water` has one polygon, which covers the tile.
WATER_TILE = bytes.fromhex("1a20 7802 0a057761746572 288020 1212 1803 220e 090000 1a804000008040ff3f00 0f")
PROTOMAPS_WATER_COLOUR = (128, 222, 234)


@pytest.fixture
def site_service(tmp_path, mosquitto):
    with ServiceProcess(tmp_path / "service", mosquitto, "--site", write_site(tmp_path / "site.geojson")) as service:
        yield service.wait_until_ready()


def get_centre_opacity(page):
    """Return the highest opacity, from 0 to 255, within 3 pixels of the centre of the markers' canvas."""
    return page.locator(".map .leaflet-shadow-pane canvas").evaluate("""canvas => {
        const { data } = canvas.getContext("2d").getImageData(canvas.width / 2 - 3, canvas.height / 2 - 3, 7, 7);
        return Math.max(...data.filter((_, index) => index % 4 === 3));
    }""")


def fit_one_track(page, name):
    page.get_by_placeholder("Name").fill(name)
    expect(locate_track_links(page)).to_have_text([name])
    page.get_by_role("button", name="Fit").click()


def read_centre(page):
    return [float(number) for number in re.findall(r"-?[\d.]+", page.locator(".coordinates").inner_text())]


def ignore_readback_warnings(page):
    page.errors[:] = [error for error in page.errors if "willReadFrequently" not in error]


@pytest.mark.slow
def test_fit_finds_a_far_track_in_local_coordinates_and_an_old_position_is_faded(page, service, mosquitto):
    page.goto(get_page_url(service))
    positions = {f"t{index}": {"x": index, "y": 900} for index in range(2000)} | {"far": {"x": -90_000, "y": 70_000}}
    with Client(mosquitto) as client:
        publish_frame(client, positions, t=0)
        fit_one_track(page, "far")
        wait_until(lambda: read_centre(page) == pytest.approx([-90_000, 70_000], abs=3))
        expect(page.locator(".leaflet-control-scale-line")).to_have_text("100 m")
        client.publish("streamer/sensor/far", {"t": 1, "sensor": "radar", "values": positions["far"]})
        wait_until(lambda: get_centre_opacity(page) == 255)
        client.publish("streamer/sensor/far", {"t": 21, "values": {"warning": "threat"}})
        locate_track_links(page).hover()
        expect(page.locator(".map-details")).to_contain_text(re.compile(r"position from 2\d s ago"))
        assert page.locator("tbody .stale-tag").count() == 0
        wait_until(lambda: 0 < get_centre_opacity(page) < 160)
    page.locator(".map-canvas").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("far")
    ignore_readback_warnings(page)
    page.close()


@pytest.mark.slow
def test_local_and_geodetic_tracks_share_the_map_of_a_site(page, site_service, mosquitto):
    page.goto(get_page_url(site_service))
    expect(page.locator("path.zone")).to_have_count(1)
    with Client(mosquitto) as client:
        publish_frame(client, {"local": {"x": 9000, "y": -7000}, "geodetic": convert_to_geodetic(-500, 300)})
    for name, offset in (("local", (9000, -7000)), ("geodetic", (-500, 300))):
        fit_one_track(page, name)
        expected = list(convert_to_geodetic(*offset).values())
        wait_until(lambda expected=expected: read_centre(page) == pytest.approx(expected, abs=3e-5))
    page.locator(".map-canvas").press("ArrowRight")
    wait_until(lambda: read_centre(page)[1] > expected[1] + 5e-4)
    expect(page.locator(".locator .land")).to_be_visible()
    assert all(url.startswith(get_page_url(site_service)) for url in page.loaded)
    page.close()


def test_tracks_across_the_antimeridian_are_neighbours(page, service, mosquitto):
    page.goto(get_page_url(service))
    expect(page.locator(".map-canvas .land")).to_be_visible()
    with Client(mosquitto) as client:
        publish_frame(client, {"east": {"lat": -17, "lon": 179.99}, "west": {"lat": -17, "lon": -179.99}})
    expect(page.locator(".leaflet-control-scale-line")).to_have_text(re.compile(r"^[2-5]00 m$"))
    assert abs(read_centre(page)[1]) == pytest.approx(180, abs=1e-3)
    page.close()


@pytest.mark.slow
def test_zones_drawn_by_mouse_and_keyboard_are_added_to_the_site_file(page, site_service):
    page.goto(get_page_url(site_service))
    expect(page.locator("path.zone")).to_have_count(1)
    page.get_by_role("button", name="Draw zone").click()
    map_element, error_text = page.locator(".map-canvas"), page.locator(".zone-editor .fault")

    def click_corners(*corners):
        for x, y in corners:
            map_element.click(position={"x": x, "y": y})
            yield read_centre(page)

    list(click_corners((100, 100), (300, 300), (300, 100), (100, 300)))
    page.get_by_label("zone name").fill("<b>quay</b>")
    page.get_by_role("button", name="Add zone").click()
    expect(error_text).to_contain_text(re.compile("cross|intersect"))
    for _ in range(4):
        page.get_by_role("button", name="Undo").click()
    corners = list(click_corners((100, 100), (300, 100), (300, 300)))
    page.get_by_role("button", name="Add zone").click()
    expect(page.locator(".drafts .clip")).to_have_text("<b>quay</b>")

    page.get_by_label("go to").fill("47.2, 8.6")
    page.keyboard.press("Enter")
    page.get_by_label("shape").select_option(label="circle")
    page.get_by_label("radius").fill("75")
    page.get_by_label("ceiling").fill("120")
    map_element.press("Enter")
    page.get_by_label("zone name").fill("yard")
    page.get_by_role("button", name="Download site file").press("Enter")
    expect(error_text).to_contain_text("duplicate name")
    page.get_by_label("zone name").fill("mast")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download site file").press("Enter")

    yard, quay, mast = streamer.load_site(download.value.path()).zones
    assert (yard.name, yard.lat, yard.lon, quay.name) == ("yard", SITE_LAT, SITE_LON, "<b>quay</b>")
    assert pymap3d.geodetic2aer(mast.lat, mast.lon, 0, 47.2, 8.6, 0)[2] < 3
    assert (mast.name, mast.radius, mast.ceiling) == ("mast", 75, 120)
    features = json.loads(download.value.path().read_text())["features"]
    assert features[0]["properties"]["owner"] == "port"
    assert np.array(features[1]["geometry"]["coordinates"][0])[:3, ::-1] == pytest.approx(np.array(corners), abs=1e-5)
    page.errors[:] = [error for error in page.errors if "status of 400" not in error]
    page.close()


def encode_png():
    Image.new("RGB", (256, 256), TILE_COLOUR).save(buffer := io.BytesIO(), "png")
    return buffer.getvalue()


def write_archive(path, tile_type, tile, compression):
    """Write a PMTiles archive in which each of the four tiles of zoom 1 is `tile`."""
    with write(path) as writer:
        for tile_id in range(1, 5):
            writer.write_tile(tile_id, tile)
        writer.finalize({"tile_type": tile_type, "tile_compression": compression}, {})


@pytest.fixture
def tile_origin(tmp_path):
    (tmp_path / "0" / "0").mkdir(parents=True)
    (tmp_path / "0" / "0" / "0.png").write_bytes(encode_png())
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.slow
def test_each_kind_of_tiles_is_drawn_after_a_reload_of_the_site(page, site_service, tmp_path, tile_origin):
    write_archive(tmp_path / "raster.pmtiles", TileType.PNG, encode_png(), Compression.NONE)
    write_archive(tmp_path / "vector.pmtiles", TileType.MVT, gzip.compress(WATER_TILE), Compression.GZIP)
    assert "img-src" not in page.goto(get_page_url(site_service)).headers["content-security-policy"]
    xyz = {"url": f"{tile_origin}/{{z}}/{{x}}/{{y}}.png", "max_zoom": 0}
    for name, tiles, expected_colour in (
        ("<i>raster</i>", {"url": "raster.pmtiles"}, TILE_COLOUR),
        ("vector", {"url": "vector.pmtiles"}, PROTOMAPS_WATER_COLOUR),
        ("xyz", xyz, TILE_COLOUR),
    ):
        # The zone is large, because a tile of zoom 0 cannot be magnified to the scale of a yard.
        path = write_site(tmp_path / "site.geojson", tiles=tiles | {"attribution": name})
        path.write_text(path.read_text().replace('"radius": 200', '"radius": 900000'))
        site_service.send_sighup()
        expect(page.locator(".leaflet-control-attribution")).to_contain_text(name)

        def read_colour():
            return Image.open(io.BytesIO(page.locator(".map-canvas").screenshot())).getpixel((20, 80))[:3]

        wait_until(lambda colour=expected_colour: read_colour() == colour, description=read_colour)
    policy = page.request.get(get_page_url(site_service)).headers["content-security-policy"]
    assert policy.endswith(f"frame-ancestors 'none'; img-src 'self' data: {tile_origin}")
    page.close()
