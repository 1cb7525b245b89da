"""Readings, servers and locators that the tests of the live page share."""

import json
import math
import sys

import pymap3d

from support.brokers import Server

# Without positions, so that a single reading gives an intent verdict.
DIVING = {"range": 200, "speed": 18, "range_rate": -15, "altitude": 30, "warning": "threat"}
HOVERING = {"range": 900, "speed": 0, "range_rate": 0, "altitude": 120, "warning": "suspect"}


class Demo(Server):
    def build_command(self):
        return [sys.executable, "-m", "streamer", "demo", "--http", f"127.0.0.1:{self.port}"]

    def __exit__(self, *_):
        self.stop()
        assert "Traceback" not in self.log.read_text()


def get_page_url(server):
    return f"http://127.0.0.1:{server.port}/"


def locate_track_links(page):
    return page.locator(".tracks tbody a")


SITE_LAT, SITE_LON = 47.1, 8.5


def write_site(path, **members):
    """Write a site whose one zone, `yard`, is a circle of 200 m around (SITE_LAT, SITE_LON). Return `path`."""
    geometry = {"type": "Point", "coordinates": [SITE_LON, SITE_LAT]}
    feature = {"type": "Feature", "geometry": geometry, "properties": {"name": "yard", "radius": 200, "owner": "port"}}
    path.write_text(json.dumps({"type": "FeatureCollection", "features": [feature], **members}))
    return path


def convert_to_geodetic(east, north):
    """Return `lat` and `lon` of the point that is `east` and `north` metres from the site's centre."""
    lat, lon, _ = pymap3d.enu2geodetic(east, north, 0, SITE_LAT, SITE_LON, 0)
    return {"lat": float(lat), "lon": float(lon)}


def publish_frame(client, values_by_track, sensor="radar", **members):
    """Publish one frame with the values of each track."""
    names = {name for values in values_by_track.values() for name in values}
    columns = {name: [values.get(name) for values in values_by_track.values()] for name in names}
    client.publish(f"streamer/frame/{sensor}", {"track": list(values_by_track), "values": columns, **members})


def assert_no_horizontal_overflow(page):
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]


def publish_flights(client, flights, **values):
    """Fly each track at the site's centre, at 15 m/s for 30 s. `flights` gives its bearing and final range."""
    for t in range(31):
        positions = {}
        for name, (degrees, final_range) in flights.items():
            distance, radians = final_range + 15 * (30 - t), math.radians(degrees)
            positions[name] = convert_to_geodetic(distance * math.sin(radians), distance * math.cos(radians))
        publish_frame(client, {name: position | {"height": 40, **values} for name, position in positions.items()}, t=t)
