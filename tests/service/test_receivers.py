"""Remote ID receivers' messages through Mosquitto, `serve --feed` and `record --feed`."""

import json
import lzma
import signal
import subprocess
import sys

from support.brokers import wait_until
from support.service_harness import ServiceProcess
from tests.readers.remote_id_samples import (
    INPUT_DIRECTORY,
    OPERATOR_DIGITS,
    SERIAL,
    VALUES,
    create_dronescout,
    create_skyspy,
)


def test_receivers_give_beliefs_and_a_recording(tmp_path, mosquitto, client):
    payloads, expected_tracks = [], []
    for path in sorted(INPUT_DIRECTORY.iterdir()):
        for line in path.read_bytes().splitlines():
            payloads.append(line.replace(b"17994", b"17000"))  # the engine rejects times in the future
            expected_tracks.append("SERIAL-B" if b"SERIAL-B" in line else "SERIAL-A")
    payloads.append(lzma.compress(json.dumps(create_dronescout(t=1.7e9)).encode() + b"\0"))
    expected_tracks.append(SERIAL)

    recording, record_log = tmp_path / "recording.jsonl", tmp_path / "record.log"
    command = [sys.executable, "-m", "streamer", "record", "--broker", mosquitto.url, "--out", recording]
    with (
        record_log.open("w") as log_file,
        subprocess.Popen([*command, "--feed", "remote-id=remoteid/#", "--seconds", "90"], stderr=log_file) as recorder,
        ServiceProcess(tmp_path / "service", mosquitto, "--feed", "remote-id=#") as service,
    ):
        service.wait_until_ready()
        wait_until(lambda: "recording" in record_log.read_text())
        for payload in ["online", json.dumps(create_skyspy())[:-5], *payloads]:
            client.publish("remoteid/roof", payload)
        beliefs = client.wait_for_messages("streamer/belief/", len(payloads))
        wait_until(lambda: recording.read_text().count("\n") == len(payloads))
        recorder.send_signal(signal.SIGINT)
        assert service.count_messages("rejected") == 1

    assert [belief["track"] for belief in beliefs] == expected_tracks
    (rejection,) = client.wait_for_messages("streamer/rejected")
    assert "not valid JSON" in rejection["reason"]
    records = [json.loads(line) for line in recording.read_text().splitlines()]
    assert ([record["track"] for record in records], records[-1]["values"]) == (expected_tracks, VALUES)
    assert "without a measurement, such as a receiver's status: 1" in record_log.read_text()
    for output in (repr(client.messages), service.log.read_text(), record_log.read_text(), repr(records)):
        assert f".{OPERATOR_DIGITS}1" not in output


def test_a_mac_address_keeps_its_track_over_a_reload_a_restart_and_a_crash(tmp_path, mosquitto, client):
    with ServiceProcess(tmp_path / "service", mosquitto, "--feed", "remote-id=remoteid/#") as service:
        service.wait_until_ready()
        client.publish("remoteid/roof", create_dronescout(has_location=False))
        wait_until(lambda: service.count_messages("empty") == 1)
        service.send_sighup()
        service.wait_for_log("model reloaded")
        for index, stop_service in enumerate((service.stop, service.kill)):
            stop_service()
            service.start().wait_until_ready()
            client.publish("remoteid/roof", create_dronescout([], t=1.7e9 + index))
            wait_until(
                lambda t=1.7e9 + index: any(belief["t"] == t for belief in client.get_messages("streamer/belief/"))
            )
    assert {belief["track"] for belief in client.get_messages("streamer/belief/")} == {SERIAL}
