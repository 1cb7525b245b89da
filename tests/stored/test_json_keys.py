"""Every JSON key that commit ede8d6b printed must still be printed. New keys are allowed.

Many keys are the attribute names of dataclasses. To rename such an attribute, map it to its old key in the output.
Never regenerate command-keys.json or api-keys.json.
"""

import json

from support.service_harness import ServiceProcess
from tests.stored.json_outputs import FIXTURES, collect_api_outputs, collect_command_outputs, list_key_paths


def find_missing_key_paths(fixture_name, outputs):
    missing = {}
    for request, expected_paths in json.loads((FIXTURES / fixture_name).read_text()).items():
        if paths := set(expected_paths) - list_key_paths(outputs[request]):
            missing[request] = sorted(paths)
    return missing


def test_commands_print_the_released_keys(tmp_path):
    assert find_missing_key_paths("command-keys.json", collect_command_outputs(tmp_path)) == {}


def test_the_http_api_returns_the_released_keys(tmp_path, mosquitto):
    with ServiceProcess(tmp_path / "service", mosquitto, model=FIXTURES / "model.yaml") as service:
        outputs = collect_api_outputs(service.wait_until_ready(), mosquitto)
    assert find_missing_key_paths("api-keys.json", outputs) == {}
