"""Generators of small MAVLink, DataFlash and ULog files, written from the format specifications."""

import struct

from pymavlink import DFReader
from pymavlink.dialects.v10 import ardupilotmega as version_1
from pymavlink.dialects.v20 import ardupilotmega as version_2

from streamer.engine.events import Frame
from streamer.protocol.frame_splitting import split_for_publishing
from streamer.readers.file_reader import Reader
from streamer.readers.input_file import InputFile
from streamer.readers.mapping.source import InputSchema


def read_events(path, model=None):
    """Return the events of the file at `path`, with frames split into readings, and the reader's error messages."""
    errors = []
    with InputFile(path, errors.append) as file:
        events = [event for event, _ in Reader(file, InputSchema.from_model(model) if model else InputSchema())]
    events = list(split_for_publishing(events, frames=False, paced=False))
    assert not any(isinstance(event, Frame) for event in events)
    return events, errors


def encode_packet(kind, system=1, version=2, component=1, **fields):
    """Encode a MAVLink packet of type `kind`. Fields that are not in `fields` are 0."""
    dialect = version_2 if version == 2 else version_1
    message = getattr(dialect, f"MAVLink_{kind}_message")
    return message(**dict.fromkeys(message.fieldnames, 0) | fields).pack(dialect.MAVLink(None, system, component))


def encode_heartbeat(mode=0, armed=True, system=1, version=2, type=2, autopilot=3, **fields):
    fields |= {"type": type, "autopilot": autopilot, "base_mode": 129 if armed else 1, "custom_mode": mode}
    return encode_packet("heartbeat", system, version, **fields)


def encode_tlog(*entries):
    """Encode a telemetry log from (seconds, packet) pairs."""
    return b"".join(struct.pack(">Q", int((1_700_000_000 + t) * 1e6)) + data for t, data in entries)


DATAFLASH = {
    "FMT": ("BBnNZ", "Type,Length,Name,Format,Columns"),
    "MSG": ("QZ", "TimeUS,Message"),
    "PARM": ("QNf", "TimeUS,Name,Value"),
    "MODE": ("QMBB", "TimeUS,Mode,ModeNum,Rsn"),
    "ARM": ("QBIBB", "TimeUS,ArmState,ArmChecks,Forced,Method"),
    "EV": ("QB", "TimeUS,Id"),
    "GPS": ("QBBIHBcLLeffffB", "TimeUS,I,Status,GMS,GWk,NSats,HDop,Lat,Lng,Alt,Spd,GCrs,VZ,Yaw,U"),
    "XKF4": ("QBcccccfffHBIHb", "TimeUS,C,SV,SP,SH,SM,SVT,errRP,OFN,OFE,FS,TS,SS,GPS,PI"),
    "BAT": ("QBfffffcfB", "TimeUS,Inst,Volt,VoltR,Curr,CurrTot,EnrgTot,Temp,Res,RemPct"),
    "VIBE": ("QBfffI", "TimeUS,IMU,VibeX,VibeY,VibeZ,Clip"),
    "RSSI": ("Qff", "TimeUS,RXRSSI,RXLQ"),
    "IMU": ("QBffffff", "TimeUS,I,GyrX,GyrY,GyrZ,AccX,AccY,AccZ"),
    "ATT": ("QccccCCCCB", "TimeUS,DesRoll,Roll,DesPitch,Pitch,DesYaw,Yaw,ErrRP,ErrYaw,AEKF"),
    "BARO": ("QBffcf", "TimeUS,I,Alt,Press,Temp,CRt"),
    "CTUN": ("Qfffffffh", "TimeUS,ThI,ABst,ThO,ThH,DAlt,Alt,BAlt,CRt"),
    "NTUN": ("QfcccfffLLeee", "TimeUS,Dist,TBrg,NavBrg,AltE,XT,XTi,AsE,TLat,TLng,TAW,TAT,TAsp"),
    "PSC": ("Qffffffffffff", "TimeUS,TPX,TPY,PX,PY,TVX,TVY,VX,VY,TAX,TAY,AX,AY"),
    "PSCN": ("Qffffffff", "TimeUS,TPN,PN,DVN,TVN,VN,DAN,TAN,AN"),
    "PSCE": ("Qffffffff", "TimeUS,TPE,PE,DVE,TVE,VE,DAE,TAE,AE"),
    "RCIN": ("QHHHH", "TimeUS,C1,C2,C3,C4"),
    "ERR": ("QBB", "TimeUS,Subsys,ECode"),
    "STAT": ("QBfBBBBBB", "TimeUS,isFlying,isFlyProb,Armed,Safety,Crash,Still,Stage,Hit"),
    "CMD": ("QHHH", "TimeUS,CTot,CNum,CId"),
    "MAVC": ("QBBBBBH", "TimeUS,TS,TC,SS,SC,Fr,Cmd"),
}


def encode_dataflash(messages):
    """Encode an ArduPilot DataFlash log from (seconds, message name, raw field values) triples."""
    layouts, parts = {}, []
    for number, (name, (types, columns)) in enumerate(DATAFLASH.items(), 128):
        layout = struct.Struct("<" + "".join(DFReader.FORMAT_TO_STRUCT[type_code][0] for type_code in types))
        layouts[name] = number, layout, columns.split(",")
        texts = (text.encode() for text in (name, types, columns))
        parts.append(b"\xa3\x95\x80" + struct.pack("<BB4s16s64s", number, layout.size + 3, *texts))
    for t, name, fields in messages:
        number, layout, columns = layouts[name]
        values = dict.fromkeys(columns, 0) | fields | {"TimeUS": int(t * 1e6)}
        parts.append(bytes([0xA3, 0x95, number]) + layout.pack(*values.values()))
    return b"".join(parts)


def encode_ulog(topics, messages, release=0x010F00FF):
    """Encode a PX4 log. `topics` maps a topic to its float fields; a message is (seconds, topic, instance, values)."""

    def encode_entry(kind, body):
        return struct.pack("<HB", len(body), ord(kind)) + body

    key = b"uint32_t ver_sw_release"
    parts = [b"ULog\x01\x12\x35\x01" + bytes(8), encode_entry("B", bytes(40))]
    parts.append(encode_entry("I", bytes([len(key)]) + key + struct.pack("<I", release)))
    for name, fields in topics.items():
        parts.append(
            encode_entry("F", f"{name}:uint64_t timestamp;{''.join(f'float {field};' for field in fields)}".encode())
        )
    numbers = {}
    for t, name, instance, values in messages:
        if (name, instance) not in numbers:
            numbers[name, instance] = len(numbers)
            parts.append(encode_entry("A", struct.pack("<BH", instance, numbers[name, instance]) + name.encode()))
        parts.append(
            encode_entry("D", struct.pack(f"<HQ{len(values)}f", numbers[name, instance], int(t * 1e6), *values))
        )
    return b"".join(parts)


def generate_telemetry_log(seconds):
    """Generate a telemetry log of `seconds` duration. The mapping reads 5 of every 20 messages."""
    read = [encode_heartbeat(), encode_packet("gps_raw_int", fix_type=3), encode_packet("vibration", vibration_z=9)]
    read += [encode_packet("sys_status", voltage_battery=12000), encode_packet("ekf_status_report", flags=831)]
    packets = read + [encode_packet("attitude", roll=0.1, yawspeed=0.1)] * 15
    return encode_tlog(*((tick / 3, message) for tick in range(3 * seconds) for message in packets))


def generate_ardupilot_log(seconds):
    read = [("GPS", {"Status": 3, "GWk": 2300}), ("XKF4", {"SV": 9}), ("BAT", {"Volt": 12}), ("VIBE", {"VibeZ": 9})]
    return encode_dataflash(
        (1 + tick / 5, *message) for tick in range(5 * seconds) for message in read + [("IMU", {})] * 36
    )


def generate_px4_log(seconds):
    topics = {"estimator_status": ["vel_test_ratio"], "sensor_combined": list("abcdefghij")}
    tick_messages = [("estimator_status", 0, [0.1])] + [("sensor_combined", 0, [0] * 10)] * 39
    return encode_ulog(topics, ((1 + tick / 5, *message) for tick in range(5 * seconds) for message in tick_messages))
