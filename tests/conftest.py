import os
from pathlib import Path

import pytest
from hypothesis import settings

# No library may go looking for cloud credentials.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("WQSCALE_TEST_DATA")
    if not folder:
        pytest.skip("needs real data: set WQSCALE_TEST_DATA")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def cluster():
    from distributed import LocalCluster

    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as local:
        yield local


@pytest.fixture
def client(cluster):
    from distributed import Client

    with Client(cluster) as connected:
        yield connected
