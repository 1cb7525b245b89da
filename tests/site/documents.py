"""Builders of GeoJSON and ED-269 documents."""

import json


def create_box(west, south, east, north):
    return [[west, south], [east, south], [east, north], [west, north], [west, south]]


def create_feature(geometry_type, coordinates, /, **properties):
    geometry = {"type": geometry_type, "coordinates": coordinates}
    return {"type": "Feature", "properties": {"name": "yard", **properties}, "geometry": geometry}


def create_circle(lon=8.5, lat=47.1, **properties):
    return create_feature("Point", [lon, lat], **{"radius": 200, **properties})


def create_collection(*features, **members):
    return {"type": "FeatureCollection", "features": list(features), **members}


def create_volume(**members):
    return {
        "uomDimensions": "M",
        "lowerLimit": 0,
        "lowerVerticalReference": "AGL",
        "upperLimit": 120,
        "upperVerticalReference": "AGL",
        "horizontalProjection": {"type": "Circle", "center": [8.5, 47.1], "radius": 500},
        **members,
    }


def create_geozone(*volumes, **members):
    return {
        "identifier": "CH00001",
        "country": "CHE",
        "name": "Prison",
        "type": "COMMON",
        "restriction": "PROHIBITED",
        "applicability": [{"permanent": "YES"}],
        "zoneAuthority": [{"name": "Canton", "purpose": "AUTHORIZATION"}],
        "geometry": list(volumes) or [create_volume()],
        **members,
    }


def write_site(path, *features):
    path.write_text(json.dumps(create_collection(*features)))
    return path


def create_reading(t):
    """A track that hovers 1,111.7 m north of the centre of `create_circle()`."""
    return {"t": t, "values": {"lat": 47.11, "lon": 8.5, "height": 40}}
