import pytest

from support.cluster_harness import start_nats_cluster


@pytest.fixture(scope="session")
def nodes(tmp_path_factory):
    with start_nats_cluster(tmp_path_factory.mktemp("nats")) as started:
        yield started
