"""A service process against Mosquitto: wrong settings, a deleted state directory, bursts and fatal messages."""

import json
import shutil
import signal
import sys
import time

import msgpack
import pytest

from streamer.shipped import CONFIGS
from support import fault_trials
from support.brokers import wait_until
from support.mqtt_wire import RawMqttClient, encode_publish_packets
from support.service_harness import (
    ServiceProcess,
    assert_retained_beliefs,
    encode_records,
    replay_records,
    simulate_records,
    write_uav_variant,
)

RECORDS = simulate_records(3000, tracks=10)
READING = {"t": 1, "values": {"range": 100}}

_FAULTY_ENGINE = """
import os, pathlib, time
from streamer.cli.main import main
from streamer.engine.engine import Engine

original_step = Engine.step

def step(self, events, **options):
    tracks = [getattr(event, "track", None) for event in events]
    if "fatal" in tracks:
        os.kill(os.getpid(), 9)
    if "slow" in tracks and pathlib.Path("blocked").exists():
        pathlib.Path("entered").touch()
        while pathlib.Path("blocked").exists():
            time.sleep(0.01)
    return original_step(self, events, **options)

Engine.step = step
main()
"""


class FaultyService(ServiceProcess):
    """The track `fatal` kills the process as the out-of-memory killer does. `slow` blocks while `blocked` exists."""

    def build_command(self):
        return [sys.executable, "-c", _FAULTY_ENGINE, *super().build_command()[3:]]


def publish_messages(broker, messages):
    wire = RawMqttClient(broker.port)
    wire.send(b"".join(encode_publish_packets(messages)))
    wait_until(lambda: wire.receive(0.01) or wire.acknowledged == len(messages))
    wire.close()


def apply_records(broker, records, all_records):
    """Publish `records`, and wait for the beliefs that the engine alone computes from `all_records`."""
    publish_messages(broker, encode_records(records))
    assert_retained_beliefs(broker, replay_records(all_records)[0])


def get_track(service, name):
    return json.loads(service.get(f"/api/tracks/{name}")[1])


def test_starts_with_wrong_models_and_a_wrong_prefix_keep_all_tracks(service, mosquitto):
    apply_records(mosquitto, RECORDS[:1000], RECORDS[:1000])
    service.kill()
    service.options += ["--prefix", "typo"]
    assert "which these settings do not read" in service.get_startup_error()
    del service.options[-2:]
    for model in ("autonomy-paper", "intent-paper"):
        service.options[1] = model
        assert service.start().wait_until_ready().get_metric("tracks") == 0
        service.stop()
    service.options[1] = "uav"
    assert service.start().wait_until_ready().get_metric("tracks") == 10
    apply_records(mosquitto, RECORDS[1000:], RECORDS)


@pytest.mark.slow
def test_a_reload_or_a_start_with_a_wrong_model_file_is_undone(tmp_path, mosquitto):
    model = write_uav_variant(tmp_path / "model.yaml", {})
    correct_text = model.read_text()
    wrong_text = (CONFIGS / "models" / "intent-paper.yaml").read_text()
    with ServiceProcess(tmp_path, mosquitto, model=model) as service:
        service.wait_until_ready()
        apply_records(mosquitto, RECORDS[:1000], RECORDS[:1000])
        for reload_count, text in enumerate((wrong_text, correct_text), 1):
            model.write_text(text)
            service.send_sighup()
            wait_until(lambda count=reload_count: service.get_metric("reloads_total", outcome="ok") == count)
        apply_records(mosquitto, RECORDS[1000:2000], RECORDS[:2000])
        for text in (wrong_text.replace("name: intent-paper", "name: uav"), correct_text):
            service.stop()
            model.write_text(text)
            assert service.start().wait_until_ready().get_metric("tracks") == 10
        apply_records(mosquitto, RECORDS[2000:], RECORDS)


def test_a_deleted_state_directory_is_restored_when_idle_and_under_traffic(service, mosquitto):
    apply_records(mosquitto, RECORDS[:1000], RECORDS[:1000])
    shutil.rmtree(service.state)
    service.wait_for_log("has been restored")
    shutil.rmtree(service.state)
    apply_records(mosquitto, RECORDS[1000:2000], RECORDS[:2000])
    service.kill()
    publish_messages(mosquitto, encode_records(RECORDS[2000:]))
    service.start()
    assert_retained_beliefs(mosquitto, replay_records(RECORDS)[0])


@pytest.mark.slow
def test_a_burst_on_a_stock_mosquitto_loses_nothing(tmp_path):
    measurements = fault_trials.run_burst_trial(tmp_path, messages=60_000)
    assert (measurements["lost"], measurements["beliefs merged"]) == (0, 0)


@pytest.mark.slow
def test_a_fatal_message_is_quarantined_and_its_neighbours_are_applied(tmp_path, mosquitto, client):
    messages, fatal_message = encode_records(RECORDS), ("streamer/sensor/fatal", msgpack.packb(READING))
    with FaultyService(tmp_path, mosquitto) as service:
        service.wait_until_ready()
        publish_messages(mosquitto, [*messages[:1500], fatal_message, *messages[1500:]])
        assert service.process.wait(30) == -signal.SIGKILL
        service.start()
        assert_retained_beliefs(mosquitto, replay_records(RECORDS)[0])
        [report] = client.wait_for_messages("streamer/rejected")
        [path] = (service.state / "quarantine").iterdir()
        stored = msgpack.unpackb(path.read_bytes())
        assert (stored["topic"], stored["payload"]) == fatal_message
        assert report["topic"] == fatal_message[0] and path.name in report["reason"]
        assert service.count_messages("rejected") == service.get_metric("quarantined_total") == 1
        service.kill()
        assert service.start().wait_until_ready().get_metric("tracks") == 10


@pytest.mark.slow
def test_repeated_sigkills_during_one_message_do_not_quarantine_it(tmp_path, mosquitto, client):
    with FaultyService(tmp_path, mosquitto) as service:
        service.wait_until_ready()
        (tmp_path / "blocked").touch()
        client.publish("streamer/sensor/slow", READING)
        for _ in range(3):
            wait_until((tmp_path / "entered").exists)
            service.kill()
            (tmp_path / "entered").unlink()
            service.start()
        (tmp_path / "blocked").unlink()
        assert client.wait_for_messages("streamer/belief/slow")[0]["seq"] == 1
        assert not (service.state / "quarantine").exists()


@pytest.mark.slow
def test_a_backlog_is_shown_with_its_true_age_also_after_another_restart(service, client):
    client.publish("streamer/sensor/known", READING)
    client.wait_for_messages("streamer/belief/known")
    service.kill()
    for track, t in (("known", 1.01), ("unix", time.time()), ("new", 77)):
        client.publish(f"streamer/sensor/{track}", READING | {"t": t})
    sent_time = time.time()
    time.sleep(2)
    for _ in range(2):
        service.start().wait_until_ready()
        wait_until(lambda: service.get_metric("tracks") == 3)
        for track in ("known", "unix", "new"):
            assert time.time() - sent_time <= get_track(service, track)["age"]
        tracks = wait_until(lambda: json.loads(service.get("/api/overview")[1])["tracks"]["age"])
        assert min(tracks) >= 2
        service.stop()


def test_sighup_during_startup_reloads_and_max_tracks_survives_the_reload(tmp_path, mosquitto, client):
    service = ServiceProcess(tmp_path, mosquitto, "--max-tracks", "2").spawn()
    try:
        wait_until(lambda: service.handles_signal(signal.SIGHUP))
        assert "model loaded" not in service.log.read_text()
        service.send_sighup()
        service.wait_for_log("model reloaded")
        service.wait_until_ready()
        for track, t in (("a", 1), ("a", 2), ("b", 1), ("b", 2), ("c", 1)):
            client.publish(f"streamer/sensor/{track}", READING | {"t": t})
        assert "limit of 2 tracks" in client.wait_for_messages("streamer/rejected")[0]["reason"]
    finally:
        service.kill()


@pytest.mark.slow
def test_sigint_during_compilation_prints_nothing(tmp_path, mosquitto, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    service = ServiceProcess(tmp_path, mosquitto).spawn()
    try:
        wait_until(lambda: any(tmp_path.glob("cache/*/*.nbc")), 120)
        service.stop(signal.SIGINT)
    finally:
        service.kill()
    assert (service.process.returncode, service.log.read_text()) == (130, "")
