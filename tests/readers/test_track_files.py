"""GPX, KML, IGC, and the exports of receivers, ground stations and radios."""

import gzip
import io
import json
import re
import zipfile
from datetime import UTC, datetime

import pytest

from streamer.errors import InputError
from streamer.model.model import load_model
from streamer.protocol.frame_splitting import split_into_rows
from streamer.readers.file_reader import Reader
from streamer.readers.input_file import InputFile
from streamer.readers.mapping.source import InputSchema
from streamer.readers.mapping.topic_mapper import TopicMapper
from streamer.readers.tabular.column_aliases import STANDARD_UNITS

KNOT = 1852 / 3600
START = datetime(2025, 6, 15, 10, tzinfo=UTC).timestamp()
SCHEMA = InputSchema(STANDARD_UNITS)


@pytest.fixture
def read_file(tmp_path):
    """Return a function that gives the (track, seconds after START, values) of a file's readings."""

    def read(content, *, expected_errors=(), schema=SCHEMA, **options):
        (path := tmp_path / "trip.dat").write_bytes(content if isinstance(content, bytes) else content.encode())
        errors = []
        with InputFile(path, errors.append, **options) as file:
            readings = [row for event, _ in Reader(file, schema) for row in split_into_rows(event)]
        assert len(errors) == len(expected_errors), errors
        assert all(expected in error for error, expected in zip(errors, expected_errors, strict=True)), errors
        return [
            (reading.track, round(reading.t - START, 3), pytest.approx(dict(reading.values))) for reading in readings
        ]

    return read


def create_archive(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


GPX = """<?xml version="1.0" encoding="UTF-8"?>
<!-- <kml> -->
<gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1" xmlns:e="urn:extensions">
<metadata><name>not a track</name><time>2001-01-01T00:00:00Z</time></metadata>
<wpt lat="1" lon="1"><ele>9</ele></wpt>
<trk><name>Føhn</name><trkseg>
<trkpt lat="47.5" lon="-8.25"><ele>50.5</ele><time>2025-06-15T10:00:00Z</time></trkpt>
</trkseg><trkseg>
<trkpt lat="47.6" lon="-8.25"><time>2025-06-15T12:00:01.5+02:00</time>
<extensions><e:TrackPointExtension><e:speed>4</e:speed></e:TrackPointExtension></extensions></trkpt>
</trkseg></trk>
<trk><name>Føhn</name><trkseg><trkpt lat="1" lon="2"><time>2025-06-15T10:00:00Z</time></trkpt></trkseg></trk>
</gpx>"""
GPX_READINGS = [
    ("Føhn", 0, {"lat": 47.5, "lon": -8.25, "altitude": 50.5}),
    ("Føhn", 1.5, {"lat": 47.6, "lon": -8.25, "speed": 4}),
    ("Føhn (2)", 0, {"lat": 1, "lon": 2}),
]


@pytest.mark.parametrize(
    "content",
    [
        GPX,
        "\n  " + GPX.replace("\n", "\r\n"),
        GPX.encode("utf-8-sig"),
        GPX.replace("UTF-8", "UTF-16").encode("utf-16"),
        GPX.replace("UTF-8", "ISO-8859-1").encode("latin-1"),
        gzip.compress(GPX.encode()),
    ],
    ids=["plain", "indented", "byte-order mark", "UTF-16", "Latin-1", "gzip"],
)
def test_gpx_gives_each_track_with_its_extensions(read_file, content):
    assert read_file(content) == GPX_READINGS


def test_gpx_errors_name_the_line_and_lose_nothing_else(read_file):
    assert read_file(GPX.replace("50.5", "high"), expected_errors=["row 7"]) == GPX_READINGS[1:]
    assert (
        read_file(GPX[: GPX.index('<trkpt lat="1"') + 9], expected_errors=["line 12: the file is cut short"])
        == (GPX_READINGS[:2])
    )


def create_kml(body):
    return f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document><name>d</name>{body}</Document></kml>'


KML_LINE = "<Placemark><LineString><coordinates>8,47,0\n 8.1, 47.1, 0</coordinates></LineString></Placemark>"
KML_POINTS = "".join(
    f"<Placemark><name>{second}</name><TimeStamp><when>2025-06-15T10:00:0{second}Z</when></TimeStamp><Point>"
    f"<altitudeMode>relativeToGround</altitudeMode><coordinates>8,47,{second}</coordinates></Point></Placemark>"
    for second in range(3)
)
KML_TRACK = """<Placemark><gx:MultiTrack><gx:Track><altitudeMode>absolute</altitudeMode>
<when>2025-06-15T10:00:00Z</when><when>2025-06-15T10:00:05Z</when>
<gx:coord>8.5 47.25 400</gx:coord><gx:coord/>
<ExtendedData><SchemaData><gx:SimpleArrayData name="speed_kn"><gx:value>1</gx:value><gx:value>2</gx:value>
</gx:SimpleArrayData></SchemaData></ExtendedData></gx:Track>
<gx:Track><when>2025-06-15T10:00:09Z</when><gx:coord>8.6 47.5 0</gx:coord></gx:Track></gx:MultiTrack>
<name>HB-1</name></Placemark>"""


@pytest.mark.parametrize("is_archive", [False, True])
def test_kml_track_is_preferred_to_other_renderings_of_the_path(read_file, is_archive):
    content = create_kml(KML_LINE + KML_POINTS + KML_TRACK)
    assert read_file(create_archive({"files/a.kml": "", "doc.kml": content}) if is_archive else content) == [
        ("HB-1", 0, {"lat": 47.25, "lon": 8.5, "altitude": 400, "speed": KNOT}),
        ("HB-1", 5, {"speed": 2 * KNOT}),
        ("HB-1", 9, {"lat": 47.5, "lon": 8.6, "altitude": 0}),
    ]


def test_kml_without_a_track_gives_timed_points_or_else_lines(read_file):
    assert read_file(create_kml(f"{KML_LINE}<Folder>{KML_POINTS}</Folder>")) == [
        ("trip", second, {"lat": 47, "lon": 8, "height": second}) for second in range(3)
    ]
    assert read_file(create_kml(KML_LINE)) == [
        ("trip", -START, {"lat": 47, "lon": 8}),
        ("trip", 1 - START, {"lat": 47.1, "lon": 8.1}),
    ]


def test_kml_points_of_simultaneous_vehicles_are_separate_tracks(read_file):
    content = create_kml("".join(re.sub(r"<name>\d", f"<name>{name}", KML_POINTS) for name in "ab"))
    assert [reading[:2] for reading in read_file(content)] == [(name, t) for name in "ab" for t in range(3)]


def test_kml_path_with_a_missing_time_is_reported(read_file):
    content = create_kml(KML_TRACK.replace("<when>2025-06-15T10:00:00Z</when>", ""))
    assert [t for _, t, _ in read_file(content, expected_errors=["1 times for 2 coordinates"])] == [9]


@pytest.mark.parametrize("date_header", ["HFDTE150625", "HFDTEDATE:150625,01"])
def test_igc_runs_past_midnight_and_drops_a_repeated_position(read_file, date_header):
    lines = [
        "AXCS001",
        date_header,
        "B2359584730000S00815000WA0150001550",
        "B2359594730000S00815000WV0150100000",
        "B23595X",
        "B0000014730600S00815000WA-001200010123",
        "GSIGNATURE",
    ]
    assert read_file("\r\n".join(lines), expected_errors=["line 5"]) == [
        ("trip", 14 * 3600 - 2, {"lat": -47.5, "lon": -8.25, "altitude": 1500}),
        ("trip", 14 * 3600 - 1, {"altitude": 1501}),
        ("trip", 14 * 3600 + 1, {"lat": -47.51, "lon": -8.25, "altitude": -12}),
    ]


def test_igc_without_a_barometer_gives_the_gnss_altitude(read_file):
    content = "AXCS001\nHFDTE150625\nB1000004730000N00815000EA0000001550\n"
    assert read_file(content) == [("trip", 0, {"lat": 47.5, "lon": 8.25, "altitude": 1550})]


@pytest.mark.parametrize(
    ("content", "t", "values"),
    [
        (
            "sep=,\nCUSTOM.date [local],CUSTOM.updateTime [local],OSD.flyTime [s],OSD.latitude,OSD.longitude,"
            "OSD.height [ft],OSD.altitude [ft],OSD.hSpeed [MPH],OSD.yaw [360],HOME.latitude\n"
            "6/5/2025,2:00:00.25\u202fPM,0,10.5,20.5,100,1000,10,90,3\n",
            -10 * 86400 + 4 * 3600 + 0.25,
            {"height": 30.48, "altitude": 304.8, "speed": 4.4704},
        ),
        (
            "CUSTOM.updateTime,OSD.latitude,OSD.longitude,OSD.height [m],OSD.hSpeed [m/s]\n"
            "2025/06/15 10:00:00.100,10.5,20.5,30,4\n",
            0.1,
            {"height": 30, "speed": 4},
        ),
        (
            "time(millisecond),datetime(utc),latitude,longitude,height_above_takeoff(feet),"
            "altitude_above_seaLevel(feet),speed(mph),max_speed(mph), zSpeed(mph), compass_heading(degrees)\n"
            "200,2025-06-15 10:00:00,10.5,20.5,100,1000,10,20,-3,90\n",
            round(0.2 - START, 3),
            {"height": 30.48, "altitude": 304.8, "speed": 4.4704},
        ),
        (
            "Date,Time,RQly(%),GPS,GSpd(kmh),Hdg(°),Alt(m),Sats\n"
            "2025-06-15,10:00:00.500,100,10.5 20.5,36.0,90.00,120,12\n",
            0.5,
            {"altitude": 120, "speed": 10, "course": 90},
        ),
        (
            "Date,Time,Alt(ft),VSpd(f/s),GPS,GSpd(kts),Hdg(@),Alt(ft),Date,TxBat(V)\n"
            "2025-06-15,10:00:00.500,100,10,10.5 20.5,1,90,900,2025-06-15 08:00:00,7.9\n",
            0.5,
            {"altitude": 30.48, "vertical_rate": 3.048, "speed": KNOT, "course": 90},
        ),
        (
            "# Timestamp,Type of mobile,MMSI,Latitude,Longitude,SOG\n04/06/2025 10:00:00,Class A,trip,10.5,20.5,1\n",
            -11 * 86400,
            {"speed": KNOT},
        ),
        ("t,hex,lat,lon,alt_baro\n2025-06-15 10:00,trip,10.5,20.5,ground\n", 0, {}),
        ("Date,Time,GPS,GSpd\uff08kmh\uff09\n45823,10:00:00,10.5 20.5,36\n", 0, {"speed": 10}),
    ],
    ids=[
        "PhantomHelp",
        "TXTlogToCSV",
        "Airdata",
        "EdgeTX",
        "OpenTX",
        "Danish AIS",
        "ADS-B on the ground",
        "saved again",
    ],
)
def test_exports_give_standard_fields(read_file, content, t, values):
    assert read_file(content) == [("trip", t, {"lat": 10.5, "lon": 20.5, **values})]


def test_readsb_aircraft_on_the_ground_has_no_geometric_altitude(read_file):
    aircraft = [{"hex": "a", "alt_baro": "ground", "alt_geom": 1550, "gs": 1}, {"hex": "b", "alt_geom": 1000}]
    assert read_file(json.dumps({"now": START, "aircraft": aircraft})) == [
        ("a", 0, {"speed": KNOT}),
        ("b", 0, {"altitude": 304.8}),
    ]


def test_date_order_decides_ambiguous_dates_and_rejects_contradicting_ones(read_file):
    content = "t,speed\n07/06/2025 10:00,1\n"
    assert read_file(content, day_first=True) == [("trip", -8 * 86400, {"speed": 1})]
    assert read_file(content, day_first=False) == [("trip", 21 * 86400, {"speed": 1})]
    assert read_file(content, expected_errors=["--date-order"]) == []
    assert len(read_file(content + "06/15/2025 10:00,1\n", day_first=True, expected_errors=["start with the day"])) == 1


AIS_HEADER = {"class": "AIS", "device": "AIS-catcher", "rxtime": "20250615100005", "scaled": True}
AIS_POSITION = {"lat": 55.5, "lon": 11.5}
AIS_MESSAGES = [
    AIS_HEADER | message
    for message in (
        {"type": 5, "mmsi": 1, "shipname": "A"},
        {"type": 1, "mmsi": 1, "speed": 5.0, "course": 90.0, "heading": 511, "status": 7, **AIS_POSITION},
        {"type": 4, "mmsi": 2, **AIS_POSITION},
        {"type": 18, "mmsi": 3, "speed": 102.300003, "course": 360, "rxuxtime": START + 5.5, **AIS_POSITION},
        {"type": 27, "mmsi": 4, "speed": 63, "course": 511, **AIS_POSITION},
        {"type": 1, "mmsi": 5, "speed": 0, "lat": 91, "lon": 181},
    )
]
AIS_READINGS = [
    ("1", 5, {**AIS_POSITION, "speed": 5 * KNOT, "course": 90}),
    ("3", 5.5, AIS_POSITION),
    ("4", 5, AIS_POSITION),
    ("5", 5, {"speed": 0}),
]


def test_ais_catcher_gives_only_the_positions_of_vessels(read_file):
    lines = "\n".join(map(json.dumps, AIS_MESSAGES))
    assert read_file(lines) == AIS_READINGS
    post = {"protocol": "jsonaiscatcher", "encodetime": "20250615100100", "device": {}, "msgs": AIS_MESSAGES}
    assert read_file(json.dumps(post, indent=1)) == AIS_READINGS
    assert read_file(lines, schema=InputSchema({"status": "", "course": "deg"})) == [
        ("1", 5, {"status": 7, "course": 90})
    ]


def test_ais_catcher_feed_gives_the_same_readings_live():
    mapper = TopicMapper(load_model("vessel"), ["ais-catcher=ais/data"])
    events = [event for message in AIS_MESSAGES for event in mapper.map_message("ais/data", message, START + 9)]
    readings = [row for event in events for row in split_into_rows(event)]
    assert [(row.track, row.t - START, pytest.approx(dict(row.values))) for row in readings] == AIS_READINGS
    assert mapper.empty_count == 2


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('<!DOCTYPE gpx [<!ENTITY a "aaaa">]><gpx><trk><name>&a;</name></trk></gpx>', "declares XML entities"),
        ("<gpx>" + "<a>" * 200 + "</a>", "nested over 100 deep"),
        ('<gpx><rte><rtept lat="1" lon="2"/></rte></gpx>', "no track points"),
        ('<?xml version="1.0" encoding="none"?><gpx></gpx>', "encoding is not supported"),
        (create_kml("<Placemark><Point><coordinates>1,2</coordinates></Point></Placemark>"), "no track"),
        ('<?xml version="1.0"?><TrainingCenterDatabase/>', "unknown format .*TrainingCenterDatabase"),
        ("<!DOCTYPE html><html><body>Sign in</body></html>", "unknown format .*html"),
        ("!AIVDM,1,1,,B,33L=LN051HQj3HhRJd7q1W=`0000,0*03\n" * 3, "unknown format .*AIS-catcher"),
        ("%PDF-1.4\n1 0 obj\n", "unknown format .*PDF"),
        (bytes(range(256)) * 2 + bytes(300), "unknown format .*binary"),
        (create_archive({"a.csv": "t,speed\n1,2\n"}), "unknown format .*ZIP"),
        ("Dear reader\nthis is prose\n", r"unknown format, .*\('lat', 'lon', 'x', 'y', 'altitude', 'speed',"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 45 else "",
)
def test_unreadable_file_is_rejected_with_its_cause(read_file, content, expected):
    with pytest.raises(InputError, match=expected) as error:
        read_file(content, schema=InputSchema({"speed_mean_1400s": "m/s"} | STANDARD_UNITS))
    assert "speed_mean" not in str(error.value)


@pytest.mark.slow
def test_track_file_is_fitted_scored_and_replayed(cli, tmp_path):
    def format_track(index):
        label, step = ("slow", 1e-4) if index % 2 else ("fast", 1e-3)
        points = "".join(
            f'<trkpt lat="{50 + second * step * (1 + index / 50)}" lon="8">'
            f"<time>2025-06-15T10:{second:02}:00Z</time></trkpt>"
            for second in range(30)
        )
        return f"<trk><name>{index}</name><type>{label}</type><trkseg>{points}</trkseg></trk>"

    (path := tmp_path / "trips.gpx").write_text(f"<gpx>{''.join(map(format_track, range(8)))}</gpx>")
    cli("fit", path, "--label", "type", "--out", model := tmp_path / "model.yaml")
    assert "lat from 'lat'" in cli("score", path, "--label", "type", "--model", model).stderr
    beliefs = map(json.loads, cli("replay", path, "--model", model).stdout.splitlines())
    verdicts = {belief["track"]: belief["beliefs"]["type"]["state"] for belief in beliefs}
    assert verdicts == {str(index): "slow" if index % 2 else "fast" for index in range(8)}
