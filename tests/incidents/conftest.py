import pytest

from support.incident_trials import Airspace


@pytest.fixture(scope="session")
def airspace():
    return Airspace()


@pytest.fixture
def create_airspace():
    return Airspace
