import os
import subprocess
import sys
from pathlib import Path

import pytest

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

pytest.register_assert_rewrite("support")
pytest_plugins = ["support.brokers", "support.service_fixtures"]

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    """Return the directory of real data, which is outside the repository. If absent, skip the test, or fail in CI."""
    if not DATA.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the real data is not at ../shared/data")
    return DATA


@pytest.fixture(scope="session")
def cli():
    """Return a function that runs `streamer` in a subprocess. With `ok=False` it asserts a clean failure."""

    def run(*args, ok=True, **options):
        process = subprocess.run(
            [sys.executable, "-m", "streamer", *map(str, args)], capture_output=True, text=True, **options
        )
        assert "Traceback" not in process.stderr, process.stderr
        assert (process.returncode == 0) == ok, process.stderr
        return process

    return run


# Firefox's driver is a dependency only on Linux.
collect_ignore = [] if sys.platform == "linux" else ["service/web/test_page_proxy.py"]

SLOW_FILE_PATTERNS = (
    "test_page*.py",
    "test_recovery.py",
    "test_durability.py",
    "service/test_incidents.py",
    "deployment/*",
)
"""Files whose tests drive a browser, or wait for processes to fail and recover."""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if any(map(item.path.match, SLOW_FILE_PATTERNS)):
            item.add_marker(pytest.mark.slow)
