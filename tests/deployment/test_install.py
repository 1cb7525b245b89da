"""The package as users get it: from a wheel, and by the Dockerfile's commands."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from streamer import load_model
from support.brokers import Client, find_free_port, wait_until

ROOT = Path(__file__).resolve().parents[2]
COMPOSE = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
UV = [sys.executable, "-m", "uv"]

pytestmark = pytest.mark.timeout(400)


def run_command(command, directory, **variables):
    process = subprocess.run(
        command, cwd=directory, env=create_clean_environment() | variables, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process


def create_clean_environment():
    """Return the environment without references to the checkout or its venv, but with package index settings."""
    return {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "STREAMER_", "VIRTUAL_ENV"))}


@pytest.fixture
def context(tmp_path):
    """Return a directory of the files that .dockerignore includes in a build."""
    directory = tmp_path / "src"
    directory.mkdir()
    for name in re.findall(r"(?m)^!(.*)$", (ROOT / ".dockerignore").read_text()):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, directory / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, directory)
    return directory


def test_the_demo_runs_from_a_wheel_without_compiling(context, tmp_path):
    # This builds a source distribution, and the wheel from that.
    run_command([*UV, "build", "--python", sys.executable, "--out-dir", tmp_path / "dist"], context)
    [package] = (tmp_path / "dist").glob("*.whl")
    run_command([*UV, "venv", "--python", sys.executable, "venv"], tmp_path)
    run_command([*UV, "pip", "install", "--python", "venv", package], tmp_path)
    shutil.rmtree(context)

    # There is no intent verdict in a track's first 10 s.
    displayed = run_command(
        [tmp_path / "venv/bin/streamer", "demo", "--seconds", "16", "--http", "127.0.0.1:0"], tmp_path
    ).stdout
    assert re.search(r"uav-1 .*intent=(transit|survey|loiter|approach) .*autonomy=[IV]+ ", displayed), displayed
    assert not list_compiled_files(tmp_path / "venv")
    [page] = (tmp_path / "venv").glob("lib/*/site-packages/streamer/page")
    assert {path.relative_to(page) for path in page.rglob("*")} >= {
        path.relative_to(ROOT / "streamer/page") for path in (ROOT / "streamer/page/vendor").rglob("*")
    }


def list_compiled_files(directory):
    """Return the machine code that was compiled at run time."""
    return [path for path in directory.rglob("*.nbc") if path.parent.name != "precompiled"]


def find_instructions(keyword):
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
    return re.findall(rf"(?m)^{keyword} (.*)$", text)


def test_the_images_commands_install_a_service_that_turns_healthy(context, tmp_path, mosquitto):
    def relocate_paths(text):
        return re.sub(r"/(opt|var/lib)/streamer", lambda match: f"{tmp_path}{match[0]}", text)

    python = str(Path(sys.executable).parent)
    build_variables, variables = (
        dict(
            argument.split("=")
            for argument in shlex.split(relocate_paths(text).replace("$PATH", os.defpath).replace("${CPU}", "generic"))
        )
        for text in find_instructions("ENV")
    )
    build_command = ["sh", "-c", relocate_paths(find_instructions("RUN")[0])]
    run_command(build_command, context, PATH=python + os.pathsep + os.defpath, **build_variables)
    shutil.rmtree(context)

    variables |= COMPOSE["streamer"]["environment"]
    variables |= {"STREAMER_BROKER": mosquitto.url, "STREAMER_HTTP": f"127.0.0.1:{find_free_port()}"}
    entry, default = (json.loads(find_instructions(keyword)[0]) for keyword in ("ENTRYPOINT", "CMD"))
    check = json.loads(find_instructions("HEALTHCHECK")[0].partition("CMD")[2])

    def run_health_check():
        return subprocess.run(check, env=variables, capture_output=True).returncode

    assert run_health_check() == 1
    with subprocess.Popen(entry + default, env=variables, cwd=tmp_path) as service:
        try:
            wait_until(lambda: run_health_check() == 0, 90)
            simulate = [
                argument.replace("mqtt://mosquitto:1883", mosquitto.url) for argument in COMPOSE["simulator"]["command"]
            ]
            with Client(mosquitto, "streamer/belief/#") as client:
                run_command([*entry, *simulate, "--seconds", "1"], tmp_path, **variables)
                assert set(client.wait_for_messages("streamer/belief/")[0]["beliefs"]) == set(load_model("uav").outputs)
            mosquitto.kill()
            wait_until(lambda: run_health_check() == 1)
        finally:
            service.terminate()
    assert service.returncode == 0
    assert any(Path(variables["STREAMER_STATE_DIR"]).iterdir())
    assert not list_compiled_files(tmp_path)


def test_the_image_runs_as_the_owner_of_its_state_folder_who_is_not_root():
    user = find_instructions("USER")[-1].partition(":")[0]
    assert int(user) > 0
    assert re.search(rf"-o {user} .*{find_instructions('VOLUME')[0]}", find_instructions("RUN")[-1])


def test_compose_mounts_files_that_exist_and_publishes_on_loopback_only():
    for service in COMPOSE.values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        for volume in service.get("volumes", []):
            assert not volume.startswith(".") or (ROOT / volume.partition(":")[0]).is_file()


def test_compose_opens_the_shipped_broker_settings_to_its_network():
    edit = COMPOSE["mosquitto"]["command"][-1].partition(" > ")[0].replace("/etc/streamer", "configs")
    settings = run_command(["sh", "-c", edit], ROOT).stdout.splitlines()
    assert [line for line in settings if line.startswith("listener")] == ["listener 1883"]
    assert "set_tcp_nodelay true" in settings
