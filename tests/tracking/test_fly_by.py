from streamer import Engine, Reading, load_model
from streamer.site.loader import parse_site

METRES_PER_DEGREE = 111_320


def create_zone(name, east, north):
    point = {"type": "Point", "coordinates": [10 + east / METRES_PER_DEGREE, north / METRES_PER_DEGREE]}
    return {"type": "Feature", "properties": {"name": name, "radius": 100}, "geometry": point}


def test_passing_one_zone_on_the_way_to_a_distant_one_is_no_high_threat():
    site = parse_site({"type": "FeatureCollection", "features": [create_zone("a", 0, 0), create_zone("b", 3000, 200)]})
    readings = [
        Reading("uav", t + 0.0, {"lat": 200 / METRES_PER_DEGREE, "lon": 10 + (10 * t - 700) / METRES_PER_DEGREE})
        for t in range(355)
    ]
    threats = [belief["beliefs"]["threat"]["state"] for belief in Engine(load_model("uav"), site=site).step(readings)]
    assert "high" not in threats[:150]
    assert threats[-1] == "high"
