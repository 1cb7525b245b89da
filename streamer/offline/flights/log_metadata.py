"""Reads what a flight log says about itself: the vehicle, the firmware version and the date."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streamer.readers.feeds import dataflash
from streamer.readers.feeds.ulog_format import UlogDecoder
from streamer.readers.file_reader import detect_flight_log
from streamer.readers.input_file import InputFile

MAX_SEARCH_BYTES = 1 << 24
"""How much of a telemetry log is searched for the identities of its vehicles."""
_GPS_EPOCH_UNIX_TIME = 315_964_800
_GPS_LEAP_SECONDS = 18
"""GPS time minus UTC since 2017."""
_WEEK_SECONDS = 604_800
_MIN_GNSS_UNIX_TIME = 1e9
"""A receiver without a fix reports 0, or a time near the GPS epoch."""
_RELEASE_SUFFIXES = {255: "", 192: "-rc", 128: "-beta", 64: "-alpha", 0: "-dev"}
"""By the lowest value of each FIRMWARE_VERSION_TYPE, which ULog's `ver_sw_release` uses too."""
_ULOG_GNSS_TOPICS = ["vehicle_gps_position", "sensor_gps", "vehicle_gnss"]
_ULOG_TIME_FIELDS = {"time_utc_usec", "receiver.time_utc_usec"}
_ULOG_HEADER_BYTES, _ULOG_DEFINITION_TYPES, _ULOG_INFO_TYPE = 16, b"BFIMPQ", ord("I")
_ARDUPILOT_BANNER = re.compile(
    rb"(?:Ardu|APM:|Antenna|Blimp)[A-Za-z]* V\d+\.\d+(?:\.\d+)?(?:[-.]?(?:dev|beta|rc)\d*)?(?: \([0-9a-f]{6,10}\))?"
)
_ARDUPILOT_BOARD = re.compile(rb"[A-Za-z][\w.-]{0,23}(?: [0-9A-F]{8}){3}")
_BANNER_BYTES = 2048
"""The board's name and serial number follow the firmware's banner within a few messages."""
_IDENTITY_PACKETS = (
    re.compile(rb"\xfd.[\0\1]\0...[\x94\xfd]\0\0", re.S),
    re.compile(rb"\xfe[\x33\x3c]...[\x94\xfd]", re.S),
)
"""The MAVLink 2 and MAVLink 1 headers of AUTOPILOT_VERSION (148) and STATUSTEXT (253)."""


@dataclass(frozen=True)
class Identity:
    vehicle: str | None = None
    """The flight controller: its board and its serial number, as far as the log has them."""
    firmware: str | None = None


def read_identities(path: Path) -> Callable[[str], Identity]:
    """Return a function from a track name of the log at `path` to its identity. A table or recording has none."""
    by_system: dict[str, Identity] = {}
    identity = Identity()
    with _open_log(path) as file:
        log_format = detect_flight_log(file)
        if log_format == "ulog":
            identity = _read_px4_identity(file.head)
        elif log_format == "dataflash":
            identity = _find_ardupilot_identity(file.head)
        elif log_format == "mavlink":
            by_system = _read_mavlink_identities(file.stream.read(MAX_SEARCH_BYTES))
    return lambda track: by_system.get(track.rpartition("-")[2], identity)


def read_boot_time(path: Path) -> float | None:
    """Return the Unix time at which the clock of a ULog or DataFlash log was 0, from its first GNSS time, or None."""
    with _open_log(path) as file:
        log_format = detect_flight_log(file)
        if log_format == "ulog":
            times = _iterate_px4_times(file)
        elif log_format == "dataflash":
            times = _iterate_ardupilot_times(file)
        else:
            return None
        return next(
            (unix_time - t for t, unix_time in times if _MIN_GNSS_UNIX_TIME < unix_time < 10 * _MIN_GNSS_UNIX_TIME),
            None,
        )


def _open_log(path: Path) -> InputFile:
    """Open `path` a second time. Its errors were reported the first time, and a pipe has no content left."""
    return InputFile(path, lambda _: None, None if path.is_file() else b"")


def _format_version(name: str, release: int, git_hash: str) -> str:
    """Format a `release` of the bytes major, minor, patch and type.

    >>> _format_version("PX4", 0x010F02C0, "93eef0c78719")
    'PX4 1.15.2-rc (93eef0c7)'
    """
    major, minor, patch, release_type = release.to_bytes(4)
    suffix = next(text for lowest, text in _RELEASE_SUFFIXES.items() if release_type >= lowest)
    parts = name, f"{major}.{minor}.{patch}{suffix}" if release >> 8 else "", git_hash and f"({git_hash[:8]})"
    return " ".join(filter(None, parts))


def _read_px4_identity(head: bytes) -> Identity:
    """Read the information messages, each a key length, a key of the form `type name`, and a value."""
    values, offset = {}, _ULOG_HEADER_BYTES
    while offset + 4 <= len(head) and head[offset + 2] in _ULOG_DEFINITION_TYPES:
        end = offset + 3 + int.from_bytes(head[offset : offset + 2], "little")
        if head[offset + 2] == _ULOG_INFO_TYPE:
            key_end = offset + 4 + head[offset + 3]
            values[head[offset + 4 : key_end].rpartition(b" ")[2]] = head[key_end:end]
        offset = end
    board, serial_number, name, git_hash = (
        values.get(key, b"").rstrip(b"\0").decode(errors="replace")
        for key in (b"ver_hw", b"sys_uuid", b"sys_name", b"ver_sw")
    )
    release = int.from_bytes(values.get(b"ver_sw_release", b"")[:4], "little")
    return Identity(f"{board} {serial_number}".strip() or None, _format_version(name, release, git_hash) or None)


def _iterate_px4_times(file: InputFile) -> Iterator[tuple[float, float]]:
    for topics in UlogDecoder(file, dict.fromkeys(_ULOG_GNSS_TOPICS, _ULOG_TIME_FIELDS)).read_blocks():
        for columns in (columns for instances in topics.values() for columns in instances.values()):
            for name in columns.keys() & _ULOG_TIME_FIELDS:
                yield from zip((columns["timestamp"] / 1e6).tolist(), (columns[name] / 1e6).tolist(), strict=True)


def _find_ardupilot_identity(content: bytes) -> Identity:
    """Find the texts that ArduPilot writes at the start of a log, and sends to a ground station that connects."""
    if not (banner := _ARDUPILOT_BANNER.search(content)):
        return Identity()
    board = _ARDUPILOT_BOARD.search(content, banner.end(), banner.end() + _BANNER_BYTES)
    return Identity(board[0].decode() if board else None, banner[0].decode())


def _iterate_ardupilot_times(file: InputFile) -> Iterator[tuple[float, float]]:
    for record in dataflash.read_dataflash(file, ["GPS.GWk", "GPS.GMS", "GPS.Week", "GPS.TimeMS"]):
        if week := record.get("GPS.GWk") or record.get("GPS.Week"):
            week_seconds = (record.get("GPS.GMS") or record.get("GPS.TimeMS") or 0) / 1e3
            yield record["time"], _GPS_EPOCH_UNIX_TIME + week * _WEEK_SECONDS + week_seconds - _GPS_LEAP_SECONDS


def _read_mavlink_identities(content: bytes) -> dict[str, Identity]:
    """Return the identities by system id. ArduPilot's texts take precedence, because its own logs have the same."""
    from pymavlink.dialects.v20 import ardupilotmega as dialect

    versions: dict[str, Identity] = {}
    texts: dict[str, list[str]] = {}
    parser = dialect.MAVLink(None)
    for match in (match for pattern in _IDENTITY_PACKETS for match in pattern.finditer(content)):
        header = match[0]
        overhead = 8 if header[0] == dialect.PROTOCOL_MARKER_V1 else 12 + 13 * header[2]
        try:
            message = parser.decode(bytearray(content[match.start() : match.start() + header[1] + overhead]))
        except dialect.MAVError:
            continue  # bytes inside another packet that only resemble a header
        system = str(message.get_srcSystem())
        if message.get_type() == "STATUSTEXT":
            texts.setdefault(system, []).append(message.text)
        elif message.get_srcComponent() == dialect.MAV_COMP_ID_AUTOPILOT1:
            versions[system] = _convert_autopilot_version(message)
    identities = {}
    for system in versions.keys() | texts.keys():
        announced = _find_ardupilot_identity("\n".join(texts.get(system, ())).encode())
        reported = versions.get(system, Identity())
        identities[system] = Identity(announced.vehicle or reported.vehicle, announced.firmware or reported.firmware)
    return identities


def _convert_autopilot_version(message: Any) -> Identity:
    """ArduPilot sends its git hash as text. PX4 sends the first five bytes of it, reversed, after three others."""
    custom_version = bytes(message.flight_custom_version)
    if text := re.fullmatch(rb"([0-9a-f]{6,8})\0*", custom_version):
        name, git_hash = "ArduPilot", text[1].decode()
    else:
        name, git_hash = ("PX4", custom_version[:2:-1].hex()) if any(custom_version) else ("", "")
    serial_number = bytes(message.uid2).hex() if any(message.uid2) else message.uid and f"{message.uid:016x}"
    return Identity(serial_number or None, _format_version(name, message.flight_sw_version, git_hash) or None)
