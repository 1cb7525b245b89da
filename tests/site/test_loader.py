"""Site files: their geometry against geodetic oracles, their variants, and their errors."""

import copy
import json
import math
import random

import numpy as np
import pytest
import shapely
from pymap3d import geodetic2aer
from pymap3d.vincenty import vdist

from streamer import InputError, load_site
from streamer.site import loader, validation
from streamer.site.loader import parse_site
from tests.site.documents import (
    create_box,
    create_circle,
    create_collection,
    create_feature,
    create_geozone,
    create_volume,
)

BOX = create_box(8.50, 47.10, 8.51, 47.11)
BOWTIE = [[8.50, 47.10], [8.51, 47.11], [8.51, 47.10], [8.50, 47.11], [8.50, 47.10]]


def parse_zone(document):
    (zone,) = parse_site(document).zones
    return zone


def get_errors(document):
    with pytest.raises(InputError) as exception_info:
        parse_site(document, "site.json")
    return str(exception_info.value).splitlines()


def project_point(zone, lon, lat):
    azimuth, _, slant_range = geodetic2aer(lat, lon, 0, zone.lat, zone.lon, 0)
    return slant_range * math.sin(math.radians(azimuth)), slant_range * math.cos(math.radians(azimuth))


def contains_point(zone, lon, lat):
    """Apply the even-odd rule to the zone's rings."""
    point = shapely.Point(project_point(zone, lon, lat))
    return sum(shapely.Polygon(ring).contains(point) for ring in zone.rings) % 2 == 1


def test_box_at_the_equator_has_the_published_lengths_of_a_degree():
    (ring,) = parse_zone(create_feature("Polygon", [create_box(-0.005, -0.005, 0.005, 0.005)])).rings
    assert np.ptp(ring, axis=0) == pytest.approx([1113.195, 1105.743], abs=0.002)
    assert ring.shape == (5, 2) and (ring[0] == ring[-1]).all()


@pytest.mark.parametrize(("lon", "lat"), [(-0.28, 51.55), (151.2, -33.9), (15.6, 78.2), (-122.4, 37.8)])
def test_vertices_have_their_geodesic_distance_and_azimuth(lon, lat):
    vertices = [[lon, lat], [lon + 0.012, lat + 0.001], [lon + 0.004, lat + 0.009]]
    zone = parse_zone(create_feature("Polygon", [vertices]))
    assert [zone.lon, zone.lat] == pytest.approx(np.mean(vertices, axis=0), abs=1e-9)
    for (vertex_lon, vertex_lat), point in zip(vertices, zone.rings[0], strict=False):
        distance, azimuth = vdist(zone.lat, zone.lon, vertex_lat, vertex_lon)[:2]
        expected = distance * np.sin(np.radians(azimuth)), distance * np.cos(np.radians(azimuth))
        assert point == pytest.approx(np.ravel(expected), abs=0.01)


@pytest.mark.parametrize("lat", [-1, 45, 60, 80])
def test_long_edges_are_straight_in_longitude_and_latitude(lat):
    vertices = np.array([[8, lat], [11, lat], [9, lat + 2], [8, lat]], float)
    zone = parse_zone(create_feature("Polygon", [vertices.tolist()]))
    boundary = shapely.LineString(zone.rings[0])
    positions = np.concatenate([np.linspace(vertices[index], vertices[index + 1], 97) for index in range(3)])
    assert max(boundary.distance(shapely.Point(project_point(zone, *position))) for position in positions) < 0.2


@pytest.mark.parametrize("winding", [1, -1])
def test_holes_are_excluded_and_overlapping_parts_do_not_cancel(winding):
    outer, hole, overlap = (8.50, 47.10, 8.54, 47.14), (8.51, 47.11, 8.53, 47.13), (8.52, 47.12, 8.56, 47.16)
    rings = [create_box(*bounds)[::winding] for bounds in (outer, hole, overlap)]
    zone = parse_zone(create_feature("MultiPolygon", [rings[:2], rings[2:], rings[2:]]))
    for lon, lat in np.random.default_rng(0).uniform([8.49, 47.09], [8.57, 47.17], (300, 2)):
        in_outer, in_hole, in_overlap = (w < lon < e and s < lat < n for w, s, e, n in (outer, hole, overlap))
        assert contains_point(zone, lon, lat) == ((in_outer and not in_hole) or in_overlap)


@pytest.mark.parametrize(
    "polygons",
    [
        [[create_box(179.99, -17, -179.98, -16.99)]],
        [[create_box(179.99, -17, 180.02, -16.99)]],
        [[create_box(-180.01, -17, -179.98, -16.99)]],
        [[create_box(179.99, -17, 180, -16.99)], [create_box(-180, -17, -179.98, -16.99)]],
    ],
)
def test_zone_across_the_antimeridian_is_one_ring(polygons):
    zone = parse_zone(create_feature("MultiPolygon", polygons))
    assert (zone.lon, len(zone.rings)) == (pytest.approx(-179.995), 1)
    assert [contains_point(zone, lon, -16.995) for lon in (179.98, 179.995, 180, -179.99, -179.97)] == [0, 1, 1, 1, 0]


@pytest.mark.parametrize(
    "ring",
    [
        BOX[:-1],
        [[*position, 412.0] for position in BOX],
        [[*BOX[0], 412.0], *BOX[1:]],
        [[str(value) for value in position] for position in BOX],
        tuple(map(tuple, BOX)),
    ],
)
def test_ring_variants_give_the_same_zone(ring):
    expected = parse_zone(create_feature("Polygon", [BOX])).rings[0]
    assert parse_zone(create_feature("Polygon", [ring])).rings[0] == pytest.approx(expected)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_gis_export_loads_without_warnings(tmp_path, encoding):
    feature = create_circle()
    feature["properties"] = {
        "fid": 1,
        "Name": "Zürich  Süd",
        "RADIUS": "250 m",
        "Ground Elevation": "412.5",
        "ceiling": "120",
        "floor": None,
        "horizon": "",
        "name_en": "South",
        "description": "x",
        "color": "red",
        "fill": "#555",
        "stroke": "#555",
        "stroke-width": 2,
        "fill-opacity": 0.5,
        "marker-color": "#7e7e7e",
        "marker-size": "small",
    }
    crs = {"type": "name", "properties": {"name": "urn:ogc:def:crs:OGC:1.3:CRS84"}}
    path = tmp_path / "site.geojson"
    path.write_text(json.dumps(create_collection(feature, crs=crs, name="layer"), ensure_ascii=False), encoding)
    site = load_site(path)
    (zone,) = site.zones
    assert (zone.name, zone.radius, zone.ground_elevation) == ("Zürich Süd", 250, 412.5)
    assert (zone.floor, zone.ceiling, zone.horizon, site.warnings) == (-math.inf, 120, 30, [])


def test_floor_at_ground_level_is_no_floor():
    assert [parse_zone(create_circle(floor=floor)).floor for floor in (0, 30)] == [-math.inf, 30]


def test_origin_is_the_first_zone_unless_the_file_gives_one():
    features = create_circle(), create_circle(8.6, 47.2, name="gate")
    default, explicit = (parse_site(create_collection(*features, origin=origin)) for origin in (None, [8.55, 47.15]))
    assert (default.lat, default.lon, explicit.lat, explicit.lon) == (47.1, 8.5, 47.15, 8.55)


def test_misspelt_property_gives_one_warning_with_a_suggestion():
    site = parse_site(create_collection(*(create_circle(name=name, celing=50) for name in "abc")))
    assert site.warnings == [
        "site: feature 1 ('a') and 2 more: unknown property 'celing' is ignored; did you mean 'ceiling'?"
    ]
    assert site.zones[0].ceiling == math.inf
    assert "did you mean 'radius'" in get_errors(create_feature("Point", [8.5, 47.1], raduis=5))[1]
    assert "outside properties" in parse_site(create_circle() | {"ceiling": 50}).warnings[0]


@pytest.mark.parametrize(
    ("feature", "expected"),
    [
        (create_circle(37.8, -122.4), "latitude -122.4 is outside -90 to 90; the coordinates appear to be swapped"),
        (create_circle(200, 47), "longitude 200 is outside -180 to 180"),
        (create_feature("Polygon", [create_box(2683000, 1248000, 2683100, 1248100)]), "appear to be projected"),
        (create_feature("Polygon", [[*BOX[:2], [181, 47.11]]]), "vertex 3: longitude 181 is outside"),
        (create_feature("Polygon", [[*BOX[:2], [47.11, 8.51]]]), "swapped or mistyped vertex"),
        (create_feature("Polygon", [[*BOX[:2], [None, 47.11]]]), "vertex 3: longitude is None"),
        (create_feature("Polygon", [BOWTIE]), "self-intersection at [8.505 47.105]"),
        (create_feature("Polygon", [BOX, create_box(8.6, 47.1, 8.7, 47.2)]), "hole lies outside shell"),
        (create_feature("Polygon", [[BOX[0], BOX[1], BOX[0]]]), "at least 3 distinct vertices"),
        (create_feature("Polygon", BOX), "a level of brackets is missing"),
        (create_feature("LineString", BOX), "a LineString is not a zone"),
        (create_feature("Poligon", [BOX]), "did you mean 'Polygon'"),
        (create_circle() | {"geometry": None}, "geometry is missing"),
        (create_circle(radius=None), "radius is missing"),
        (create_circle(radius=0), "radius is 0 m"),
        (create_circle(radius=True), "radius is True"),
        (create_circle(ceiling="400 ft"), "ceiling is '400 ft'; expected a number"),
        (create_circle(ceiling=math.nan), "ceiling is nan"),
        (create_circle(ceiling=0), "ceiling is 0 m"),
        (create_circle(floor=100, ceiling=50), "floor 100 m is not below ceiling 50 m"),
        (create_circle(horizon=301), "horizon is 301 s"),
    ],
)
def test_error_names_the_feature_and_the_cause(feature, expected):
    (error,) = get_errors(feature)
    assert error.startswith("site.json: feature 1 ('yard'): ") and expected in error


def test_every_error_is_listed():
    errors = get_errors(
        create_collection(
            create_circle(),
            create_feature("Polygon", [BOWTIE], floor=9, ceiling=8),
            create_circle() | {"properties": None},
            create_circle(47.11, 8.51, name="gate"),
            create_circle(name="\x1b[2J"),
            create_circle(name="mast", radius=-1, horizon=0),
            origin=[47.1, 8.5],
        )
    )
    expected = [
        "feature 2 ('yard'): duplicate name: feature 1",
        "feature 2 ('yard'): floor 9",
        "feature 2 ('yard'): invalid polygon",
        "feature 3: name is missing",
        "feature 3: radius is missing",
        r"feature 5: name '\x1b[2J' contains a control character",
        "feature 6 ('mast'): radius is -1",
        "feature 6 ('mast'): horizon is 0",
        "feature 4 ('gate'): the coordinates of this zone or of 'yard' appear to be swapped",
        "origin: the coordinates appear to be swapped",
    ]
    assert len(errors) == len(expected)
    assert [text for text in expected if not any(text in error for error in errors)] == []


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", "site.json:1:1: invalid JSON"),
        (b'{\n"features": [,]}', "site.json:2:14: invalid JSON"),
        (b'{"name": "Z\xfcrich"}', "byte 11 is not UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
        (b"null", "not a site"),
        (b'{"type": "FeatureCollection", "features": []}', "has no zones"),
        (b'{"type": "Polygon", "coordinates": []}', "bare 'Polygon' geometry"),
        (b'{"crs": {"properties": {"name": "urn:ogc:def:crs:EPSG::27700"}}}', "EPSG::27700' is not WGS 84"),
    ],
    ids=range(8),
)
def test_invalid_file_is_rejected(tmp_path, content, expected):
    (tmp_path / "site.json").write_bytes(content)
    with pytest.raises(InputError, match=expected):
        load_site(tmp_path / "site.json")


def test_size_limits_stop_parsing(tmp_path, monkeypatch):
    monkeypatch.setattr(validation, "MAX_ZONES", 2)
    monkeypatch.setattr(validation, "MAX_VERTICES", 100)
    monkeypatch.setattr(loader, "MAX_FILE_BYTES", 10)
    long_edges = create_feature("Polygon", [create_box(8, 47, 9, 48)])
    for document in ([create_circle()] * 3, [create_geozone()] * 3, long_edges):
        (error,) = get_errors(document)
        assert "at most 2 zones and 100 vertices" in error
    (tmp_path / "site.json").write_text(json.dumps(create_circle()))
    with pytest.raises(InputError, match="a site file may have at most"):
        load_site(tmp_path / "site.json")


@pytest.mark.parametrize("key", ["features", "UASZoneList", None])
def test_ed269_volumes_units_and_references(key):
    polygon = {"type": "Polygon", "coordinates": [BOX]}
    upper_volume = create_volume(uomDimensions="FT", lowerLimit=100, upperLimit=5000, upperVerticalReference="AMSL")
    geozones = [create_geozone(create_volume(horizontalProjection=polygon, upperLimit=None), upper_volume)]
    site = parse_site({"title": "zones", key: geozones} if key else geozones)
    lower, upper = site.zones
    assert (lower.name, upper.name, site.warnings) == ("Prison", "Prison", [])
    assert (lower.floor, lower.ceiling) == (-math.inf, math.inf) and contains_point(lower, 8.505, 47.105)
    assert (upper.lat, upper.lon) == (47.1, 8.5)
    assert (upper.radius, upper.floor, upper.ceiling) == pytest.approx((152.4, 30.48, 1524))
    assert (upper.floor_reference, upper.ceiling_reference) == ("ground", "sea_level")


def test_ed269_repeated_names_get_their_identifiers():
    labels = [("A", "Prison"), ("B", "Prison"), ("C", "Airport"), ("C", "Airport"), ("D", None)]
    site = parse_site([create_geozone(identifier=identifier, name=name) for identifier, name in labels])
    assert [zone.name for zone in site.zones] == ["Prison (A)", "Prison (B)", "Airport", "Airport", "D"]


def test_ed269_zone_is_protected_unless_it_has_no_restriction():
    expired = [{"permanent": "NO", "startDateTime": "2020-01-01T00:00:00Z", "endDateTime": "2020-01-02T00:00:00Z"}]
    bowtie = create_volume(horizontalProjection={"type": "Polygon", "coordinates": [BOWTIE]})
    site = parse_site(
        [
            create_geozone(name="open", restriction="NO_RESTRICTION"),
            create_geozone(name="expired", restriction="CONDITIONAL", applicability=expired),
            create_geozone(bowtie, name="bowtie", restriction="REQ_AUTHORISATION"),
            create_geozone(create_volume(upperLimit=0), name="flat"),
        ]
    )
    assert [zone.name for zone in site.zones] == ["expired", "bowtie", "flat"]
    assert contains_point(site.zones[1], 8.501, 47.105) and contains_point(site.zones[1], 8.509, 47.105)
    assert site.zones[2].ceiling == math.inf
    causes = "NO_RESTRICTION", "applicability is ignored", "self-intersection", "enclose no airspace"
    assert all(cause in warning for cause, warning in zip(causes, site.warnings, strict=True))


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        ({"uomDimensions": "FL"}, "uomDimensions is 'FL'; give M or FT"),
        ({"uomDimensions": None}, "uomDimensions is missing"),
        ({"upperVerticalReference": "STD"}, "upperVerticalReference is 'STD'; give AGL or AMSL"),
        ({"lowerLimit": 150}, "lowerLimit 150 is above upperLimit 120"),
        ({"horizontalProjection": {"type": "Circle", "center": [8.5, 47.1]}}, "radius is None"),
        ({"horizontalProjection": None}, "horizontalProjection is missing"),
    ],
)
def test_ed269_error_names_the_zone_and_the_volume(members, expected):
    (error,) = get_errors([create_geozone(create_volume(), create_volume(**members))])
    assert error.startswith(f"site.json: zone 1 ('CH00001'), volume 2: {expected}")


def list_members(value):
    """Return (container, key) for every value nested in `value`."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    return [member for key in keys for member in [(value, key), *list_members(value[key])]]


def test_mutated_document_gives_a_finite_site_or_an_input_error():
    polygon = create_volume(horizontalProjection={"type": "Polygon", "coordinates": [BOX]})
    multipolygon = create_feature("MultiPolygon", [[BOX, create_box(8.502, 47.102, 8.504, 47.104)]], name="b")
    crs = {"properties": {"name": "EPSG:4326"}}
    documents = [
        create_collection(create_circle(floor=1, ceiling=9, horizon=5), multipolygon, origin=[8.5, 47.1], crs=crs),
        {"features": [create_geozone(create_volume(), polygon)]},
    ]
    values = [None, True, "", "x", "8.5", 0, -1, 1e308, 10**400, math.nan, [], [[]], {}, {"a": 1}, BOX, BOX[0], [BOX]]
    generator, loaded_count = random.Random(0), 0
    for _ in range(2000):
        document = json.loads(json.dumps(generator.choice(documents)))
        for _ in range(generator.randint(1, 2)):
            container, key = generator.choice(list_members(document) or [(document, "features")])
            container[key] = copy.deepcopy(generator.choice(values))
        try:
            site = parse_site(document)
        except InputError:
            continue
        loaded_count += 1
        for zone in site.zones:
            assert zone.name and abs(zone.lat) <= 90 and abs(zone.lon) <= 180
            assert (zone.radius > 0) != bool(zone.rings) and all(np.isfinite(ring).all() for ring in zone.rings)
    assert loaded_count > 100
