"""The vehicle, firmware and date of a log."""

from datetime import UTC, datetime

import pytest

from streamer.offline.flights.log_metadata import Identity, read_boot_time, read_identities
from support.flight_log_samples import encode_dataflash, encode_heartbeat, encode_packet, encode_tlog, encode_ulog

BANNER, BOARD = "ArduPlane V4.5.7-beta1 (2a3dc4b7)", "CubeOrange 0030003A 31305103 33383839"


def encode_version(system, custom_version, version=2):
    arrays = dict.fromkeys(("middleware_custom_version", "os_custom_version"), bytes(8))
    arrays |= {"uid2": bytes(18)} if version == 2 else {}
    fields = {"flight_sw_version": 0x010E03FF, "flight_custom_version": custom_version, "uid": system, **arrays}
    return encode_packet("autopilot_version", system, version, **fields)


def test_each_vehicle_of_a_telemetry_log_has_its_own_identity(tmp_path):
    packets = [
        encode_heartbeat(),
        encode_version(1, bytes.fromhex("00000033f2650e4a")),
        encode_version(2, b"2a3dc4b7", 1),
    ]
    packets += [encode_packet("statustext", 3, text=text.encode()) for text in (BANNER, "ChibiOS: 6a85082c", BOARD)]
    (path := tmp_path / "a-b.tlog").write_bytes(encode_tlog(*enumerate(packets)))
    assert list(map(read_identities(path), ("a-b-1", "a-b-2", "a-b-3", "a-b-4"))) == [
        Identity("0000000000000001", "PX4 1.14.3 (4a0e65f2)"),
        Identity("0000000000000002", "ArduPilot 1.14.3 (2a3dc4b7)"),
        Identity(BOARD, BANNER),
        Identity(),
    ]


def test_a_dataflash_log_has_its_banner_and_its_gps_time(tmp_path):
    messages = [(1, "MSG", {"Message": text.encode()}) for text in (BANNER, BOARD)]
    messages += [(2, "GPS", {}), (10, "GPS", {"Status": 3, "GWk": 2048, "GMS": 18_000})]
    (path := tmp_path / "a.bin").write_bytes(encode_dataflash(messages))
    assert read_identities(path)("a") == Identity(BOARD, BANNER)
    # GPS week 2048 began on 7 April 2019, 18 s before midnight UTC.
    assert read_boot_time(path) == datetime(2019, 4, 7, tzinfo=UTC).timestamp() - 10


@pytest.mark.parametrize(("release", "expected"), [(0x010F02FF, "1.15.2"), (0x01100041, "1.16.0-alpha"), (0, None)])
def test_a_ulog_has_its_release(tmp_path, release, expected):
    (path := tmp_path / "a.ulg").write_bytes(encode_ulog({"x": ["y"]}, [(1, "x", 0, [0])], release))
    assert (read_identities(path)("a"), read_boot_time(path)) == (Identity(None, expected), None)


def test_real_logs(data):
    path = data / "uav" / "px4_mission.ulg.gz"
    assert read_identities(path)("a") == Identity(
        "PX4_FMU_V4 000100000000373634343435510800320033", "PX4 1.9.0-alpha (6e06d516)"
    )
    assert f"{datetime.fromtimestamp(read_boot_time(path), UTC):%F}" == "2019-01-08"
    path = data / "uav" / "ardupilot_crash.bin.gz"
    assert read_identities(path)("a") == Identity("PX4v2 004A002F 33345119 32383433", "APM:Copter V3.3-dev (ae3192b8)")
    assert datetime.fromtimestamp(read_boot_time(path), UTC).year == 2015
