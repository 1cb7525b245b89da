"""The build backend: setuptools, and then the kernels are compiled into the wheel, so that a first start need not.

The machine code is used only with the same processor, Python and Numba; elsewhere the first start compiles. The setting
`precompile=no`, as in `pip install --config-settings precompile=no .`, builds a wheel without it.
"""

import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from setuptools import build_meta
from setuptools.build_meta import *  # noqa: F403 - the hooks that are not replaced


def _is_precompiling(config_settings: dict[str, Any] | None) -> bool:
    return (config_settings or {}).get("precompile") != "no"


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    dependencies = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]["dependencies"]
    requirements: list[str] = build_meta.get_requires_for_build_wheel(config_settings)
    return [*requirements, "wheel", *dependencies] if _is_precompiling(config_settings) else requirements


def build_wheel(
    wheel_directory: str, config_settings: dict[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    name: str = build_meta.build_wheel(wheel_directory, config_settings, metadata_directory)
    if not _is_precompiling(config_settings):
        return name
    wheel_command, wheel_path = [sys.executable, "-m", "wheel"], Path(wheel_directory, name).resolve()
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run([*wheel_command, "unpack", "--dest", directory, wheel_path], check=True)
        (root,) = Path(directory).iterdir()
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        if subprocess.run([sys.executable, "-m", "streamer.tools.precompile"], cwd=root, env=environment).returncode:
            print("warning: the kernels were not compiled, so the first start will compile them", file=sys.stderr)
        else:
            subprocess.run([*wheel_command, "pack", "--dest-dir", wheel_path.parent, root], check=True)
    return name
