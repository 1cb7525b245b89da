import numpy as np
import pytest

from streamer.errors import InputError
from streamer.readers.default_timestamps import NominalClock
from streamer.readers.tabular.column_detection import detect_columns
from streamer.readers.tabular.table_reader import read_table
from streamer.readers.units import get_conversion_factor


@pytest.fixture
def read_frame(tmp_path):
    def read(content, *options, **named):
        (path := tmp_path / "trial.csv").write_text(content)
        table = read_table(path)
        layout = detect_columns(table, *options, **named)
        return layout, layout.build_frame(table, clock=NominalClock(2))

    return read


@pytest.mark.parametrize(
    ("unit", "target", "size"),
    [
        ("ft", "m", 0.3048),
        ("kn", "km/h", 1.852),
        ("fpm", "m/s", 0.00508),
        ("mph", "m/s", 0.44704),
        ("rad", "deg", 57.29578),
    ],
)
def test_units_have_their_defined_sizes(unit, target, size):
    assert get_conversion_factor(unit, target) == pytest.approx(size)


@pytest.mark.parametrize(
    ("column", "field", "value"),
    [
        ("altitude_ft", "altitude", 30.48),
        ("Altitude (feet)", "altitude", 30.48),
        ("altM", "altitude", 100),
        ("Speed Kn", "speed", 51.4444),
        ("SOG", "speed", 51.4444),
        ("speed [km/h]", "speed", 27.7778),
        ("speed_ms", "speed", 100),
        ("speed_m_s", "speed", 100),
        ("heading", "course", 100),
        ("vertical_rate_fpm", "vertical_rate", 0.508),
        ("x_km", "x", 100_000),
        ("Longitude", "lon", 100),
    ],
)
def test_usual_names_give_the_standard_fields(read_frame, column, field, value):
    layout, frame = read_frame(f"Track ID,timestamp,{column}\n007,2024-03-14T10:00:05Z,100\n")
    assert (frame.track, list(frame.t)) == (["007"], [1710410405])
    assert {name: column[0] for name, column in frame.values.items()} == {field: pytest.approx(value, rel=1e-5)}
    assert any(line.startswith(f"{field} from {column!r}") for line in layout.describe_bindings())


def test_beside_an_address_track_is_the_course_and_units_are_those_of_ads_b(read_frame):
    _, frame = read_frame("timestamp,icao24,altitude,groundspeed,track\n1,3c6444,1000,100,90\n")
    assert frame.track == ["3c6444"]
    assert {k: v[0] for k, v in frame.values.items()} == pytest.approx(
        {"altitude": 304.8, "speed": 51.44444, "course": 90}
    )


def test_a_flightradar24_file_is_in_feet_and_knots(read_frame):
    _, frame = read_frame(
        "Timestamp,UTC,Callsign,Position,Altitude,Speed,Direction\n"
        '1710410405,2024-03-14T10:00:05Z,,"51.5,-0.5",0,9,270\n'
        '1710410465,2024-03-14T10:01:05Z,BAW1,"51.25,-0.625","1,000",180,271\n'
    )
    assert (frame.track, list(frame.t)) == (["BAW1"] * 2, [1710410405, 1710410465])
    assert np.isnan(frame.values["altitude"][0])
    assert {name: column[1] for name, column in frame.values.items()} == pytest.approx(
        {"lat": 51.25, "lon": -0.625, "altitude": 304.8, "speed": 92.6, "course": 271}
    )


@pytest.mark.parametrize("units", ["(s),(°N),(km/hr),(ft MSL)", "s,WGS84,km/h,ft"])
def test_a_row_of_units_is_never_passed_over(read_frame, units):
    content = f"t,lat,speed,altitude\n{units}\n1,45,36,100\n2,45,36,100\n"
    values = read_frame(content)[1].values
    assert [values[name][0] for name in ("lat", "speed", "altitude")] == pytest.approx([45, 10, 30.48])
    with pytest.raises(InputError, match="column 'altitude': unknown unit 'yd"):
        read_frame(content.replace("ft", "yd").replace("WGS84", "deg"))


def test_zeros_before_a_fix_are_no_position(read_frame):
    np.testing.assert_array_equal(read_frame("t,lat,lon\n1,0,0\n2,45,0\n")[1].values["lon"], [np.nan, 0])
    np.testing.assert_array_equal(read_frame("t,lat,lon\n1,0,0\n2,0.001,0\n")[1].values["lon"], [np.nan, 0])


def test_ais_codes_for_unknown_are_missing(read_frame):
    _, frame = read_frame(
        "MMSI,BaseDateTime,LAT,LON,SOG,COG,Heading\n367000001,2020-01-01T00:00:00,91,181,102.3,360,511\n"
    )
    assert frame.track == ["367000001"]
    assert np.isnan(list(frame.values.values())).all() and len(frame.values) == 4


def test_a_models_own_inputs_are_found_by_name_and_converted(read_frame):
    fields = {"range": "m", "speed_kn": "", "warning": "", "level": ""}
    _, frame = read_frame("t,Range (km),speed_kn,WARNING,level\n0,1.5,3,N,1\n", fields, text=["warning", "level"])
    assert {k: v[0] for k, v in frame.values.items()} == {"range": 1500, "speed_kn": 3, "warning": "N", "level": "1"}


def test_times(read_frame):
    assert list(read_frame("time_ms,speed\n1500,1\n")[1].t) == [1.5]
    assert list(read_frame("date,time,speed\n1970-01-02,0:01:00,1\n")[1].t) == [86_460]
    assert list(read_frame("track,speed\na,1\nb,1\na,1\n")[1].t) == [0, 0, 2]
    for content in ("date,time\n20240314,10:00:05", "time,x\n20240314100005,1", "time,x\n20240314T100005Z,1"):
        assert list(read_frame(content + "\n")[1].t) == [1710410405]
    assert list(read_frame("time_ms,x\n20240314,1\n")[1].t) == pytest.approx([20240.314])
    with pytest.raises(InputError, match="row 3, column 'date': the cell is empty"):
        read_frame("date,time\n2024-03-14,10:00\n,10:01\n")
    with pytest.raises(InputError, match="seconds or a spreadsheet's count of days"):
        read_frame("time,speed\n45352.41667,1\n45352.41678,1\n")
    with pytest.raises(InputError, match="row 3, column 'time': the cell is empty"):
        read_frame("time,speed\n1,1\n,1\n")


def test_rows_without_a_track_column_are_one_track(read_frame):
    assert read_frame("id,speed\n1,1\n2,1\n")[1].track == ["trial", "trial"]


def test_rarer_names_are_track_and_time_only_beside_positions(read_frame):
    rows = "Sortie No,when,{},long\ns1,2024-01-01 00:00:00,48,2\ns2,2024-01-01 00:00:05,48,2\n"
    _, frame = read_frame(rows.format("lat"))
    assert (frame.track, frame.t.tolist()) == (["s1", "s2"], [1704067200, 1704067205])
    layout, _ = read_frame(rows.format("mass"))
    assert layout.track is None and layout.time is None


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("height", 100),
        ("AGL", 100),
        ("height_m", 100),
        ("Relative Altitude", 100),
        ("height_above_takeoff(feet)", 30.48),
    ],
)
def test_a_height_column_is_the_altitude_only_without_a_height_field(read_frame, header, expected):
    for fields, expected_field in (({"altitude": "m", "height": "m"}, "height"), ({"altitude": "m"}, "altitude")):
        _, frame = read_frame(f"t,{header}\n0,100\n", fields)
        assert {name: column[0] for name, column in frame.values.items()} == {expected_field: pytest.approx(expected)}
    _, frame = read_frame(f"t,{header},alt\n0,100,500\n", {"altitude": "m", "height": "m"})
    assert (frame.values["altitude"][0], frame.values["height"][0]) == pytest.approx((500, expected))
