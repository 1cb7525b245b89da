"""`pip install` does not read the lock file, so pyproject.toml caps each library whose private API is used."""

import re
import tomllib
from itertools import chain
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

ROOT = Path(__file__).parents[1]
CAPPED_LIBRARIES = ["aiomqtt", "amqtt", "nats-py", "numba", "paho-mqtt", "pgmpy", "pymavlink", "ruamel-yaml"]


@pytest.mark.parametrize("library", CAPPED_LIBRARIES)
def test_upper_bound_is_the_locked_minor_version(library):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = map(Requirement, chain(project["dependencies"], *project["optional-dependencies"].values()))
    (specifier,) = (entry.specifier for entry in requirements if canonicalize_name(entry.name) == library)
    locked = Version(re.search(rf"(?m)^{library}==(\S+)", (ROOT / "requirements.lock").read_text())[1])
    assert locked in specifier
    assert Version(f"{locked.major}.{locked.minor + 1}") not in specifier
