from pathlib import Path

import pytest
from hypothesis import settings

from fedchain.federation.parts import tune_process

tune_process()
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).parents[2] / "shared" / "data"


def pytest_addoption(parser):
    parser.addoption("--e2e", action="store_true", help="run tests/e2e against the cluster in KUBECONFIG")


@pytest.fixture(scope="session")
def shared():
    def folder(name):
        if not (SHARED / name).is_dir():
            pytest.skip(f"needs the public dataset {name} in ../shared/data")
        return SHARED / name

    return folder
