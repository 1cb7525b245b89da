"""Messages of one drone in each receiver's format, written from the receivers' source code."""

import base64
import ctypes
from ctypes import c_char, c_double, c_float, c_int32, c_uint8, c_uint16, c_uint32
from pathlib import Path

INPUT_DIRECTORY = Path(__file__).with_name("remote_id_inputs")
SERIAL = "1581F5FJD22800A12345"
MAC = "60:60:1F:00:00:01"
START_TIME = 1_799_402_400.0
"""A full hour."""
OPERATOR_LAT, OPERATOR_LON = 46.654321, 7.654321
OPERATOR_DIGITS = "65432"
POSITION = {"lat": 47.1, "lon": 8.5, "altitude": 520.0}
VALUES = POSITION | {"height": 30.5, "speed": 12.25, "course": 270.0, "vertical_rate": -1.5}


def define_struct(**fields):
    return type("Struct", (ctypes.LittleEndianStructure,), {"_fields_": list(fields.items())})


# As declared in opendroneid.h. ctypes computes the padding, independently of the parser's offsets.
BasicId = define_struct(UAType=c_int32, IDType=c_int32, UASID=c_char * 21)
Location = define_struct(
    Status=c_int32,
    **dict.fromkeys(("Direction", "SpeedHorizontal", "SpeedVertical"), c_float),
    **dict.fromkeys(("Latitude", "Longitude"), c_double),
    **dict.fromkeys(("AltitudeBaro", "AltitudeGeo"), c_float),
    HeightType=c_int32,
    Height=c_float,
    Accuracies=c_int32 * 5,
    TimeStamp=c_float,
)
Auth = define_struct(Page=c_uint8, Type=c_int32, Last=c_uint8, Length=c_uint8, Time=c_uint32, Data=c_uint8 * 24)
System = define_struct(
    Types=c_int32 * 2,
    Operator=c_double * 2,
    Area=c_uint16 * 2,
    AreaLimits=c_float * 2,
    Classes=c_int32 * 2,
    OperatorAltitudeGeo=c_float,
    Timestamp=c_uint32,
)
UasData = define_struct(
    BasicID=BasicId * 2,
    Location=Location,
    Auth=Auth * 16,
    SelfID=define_struct(DescType=c_int32, Desc=c_char * 24),
    System=System,
    OperatorID=define_struct(OperatorIdType=c_int32, OperatorId=c_char * 21),
    BasicIDValid=c_uint8 * 2,
    LocationValid=c_uint8,
    AuthValid=c_uint8 * 16,
    SelfIDValid=c_uint8,
    SystemValid=c_uint8,
    OperatorIDValid=c_uint8,
)


def create_dronescout(ids=((1, SERIAL),), t=START_TIME, has_location=True, mac=MAC, **location):
    data = UasData(LocationValid=has_location, SystemValid=1)
    data.System.Operator[:] = OPERATOR_LAT, OPERATOR_LON
    defaults = {"Direction": 270, "SpeedHorizontal": 12.25, "SpeedVertical": -1.5, "Latitude": 47.1, "Longitude": 8.5}
    defaults |= {"AltitudeBaro": 480, "AltitudeGeo": 520, "Height": 30.5, "TimeStamp": 0xFFFF}
    data.Location = Location(**defaults | location)
    for index, (id_type, name) in enumerate(ids):
        data.BasicID[index], data.BasicIDValid[index] = BasicId(2, id_type, name.encode("latin-1")), 1
    fields = {"sensor ID": "ds1", "timestamp": round(t * 1000), "MAC address": mac, "type": "BT4"}
    return {"protocol": 1.0, "data": fields | {"UASdata": base64.b64encode(bytes(data)).decode()}}


def create_basic_id(name=SERIAL, id_type="Serial Number (ANSI/CTA-2063-A)", **fields):
    return {"Basic ID": {"protocol_version": "F3411.22", "id_type": id_type, "ua_type": 2, "id": name, **fields}}


def create_location(timestamp=None, **fields):
    location = {"direction": 270, "speed": "12.25 m/s", "vert_speed": "-1.5 m/s", "height_agl": "30.5 m"}
    location |= {"latitude": "47.1000000", "longitude": "8.5000000"}
    location |= {"pressure_altitude": "480.0 m", "geodetic_altitude": "520.0 m"}
    location["timestamp"] = "Unknown" if timestamp is None else f"{int(timestamp // 60)} min {timestamp % 60} s"
    return {"Location/Vector Message": location | fields}


SYSTEM_PART = {"System Message": {"latitude": f"{OPERATOR_LAT:.7f}", "longitude": f"{OPERATOR_LON:.7f}"}}


def create_pack(timestamp=None, name=SERIAL, **fields):
    return [create_basic_id(name), create_location(timestamp, **fields), SYSTEM_PART]


def create_dragonsync(**fields):
    message = {"id": f"drone-{SERIAL}", "mac": MAC, "track_type": "drone", "caa_id": "FLEET-1", "seen_by": "kit1"}
    message |= {"lat": 47.1, "lon": 8.5, "latitude": 47.1, "longitude": 8.5, "alt": 520.0, "height": 30.5}
    message |= {"speed": 12.25, "vspeed": -1.5, "direction": 270.0, "pressure_altitude": 480.0}
    message |= {"pilot_lat": OPERATOR_LAT, "pilot_lon": OPERATOR_LON, "home_lat": OPERATOR_LAT, "home_lon": 0.0}
    return message | {"timestamp": "0 min 0.0 s", "observed_at": START_TIME} | fields


def create_skyspy(**fields):
    message = {"mac": MAC.lower(), "rssi": -60, "drone_lat": 47.1, "drone_long": 8.5, "drone_altitude": 520}
    return message | {"pilot_lat": OPERATOR_LAT, "pilot_long": OPERATOR_LON, "basic_id": SERIAL} | fields
