import asyncio
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from fedchain import plugins
from fedchain.cli import main
from fedchain.federation.parts import tune_process
from tests import released, samples
from tests.backends.fabric import Fabric
from tests.backends.kubo import Kubo
from tests.cluster import MissingPrograms

tune_process()
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# The model hub's HTTP client overflows on a timeout of over 24 days, which some set to mean none.
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT", 0)) > 86_400:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = "86400"

SHARED = Path(__file__).parents[2] / "shared" / "data"


def pytest_addoption(parser):
    parser.addoption("--e2e", action="store_true", help="run tests/e2e against the cluster in KUBECONFIG")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Tables for every sample hospital, and parts that lose patience sooner."""
    from fedchain.federation.coordinator import collecting, start, vigil
    from fedchain.federation.hospital import client

    monkeypatch.setattr(client, "_RECONSIDER_SECONDS", 0.3)
    monkeypatch.setattr(collecting, "_DELIVERY_SECONDS", 1.5)
    monkeypatch.setattr(start, "_GRACE_SECONDS", 0.2)
    monkeypatch.setattr(vigil, "_AWAY_SECONDS", 3)
    monkeypatch.setattr(vigil, "_TURN_SECONDS", 0.5)
    samples.write_tables(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def shared():
    def folder(name):
        if not (SHARED / name).is_dir():
            pytest.skip(f"needs the public dataset {name} in ../shared/data")
        return SHARED / name

    return folder


@pytest.fixture(scope="session")
def fabric(tmp_path_factory):
    """Three organisations and three orderers. The last peer takes no batches, like those before Fabric 3.1."""
    try:
        network = Fabric(tmp_path_factory.mktemp("fabric"), organisations=2)
    except MissingPrograms as error:
        pytest.skip(str(error))
    with network:
        asyncio.run(network.set_up())
        network.add_organisation(
            "late",
            CORE_CHAINCODE_RUNTIMEPARAMS_USEWRITEBATCH="false",
            CORE_CHAINCODE_RUNTIMEPARAMS_USEGETMULTIPLEKEYS="false",
        )
        asyncio.run(network.set_up())
        yield network


@pytest.fixture(scope="session")
def kubo(tmp_path_factory):
    try:
        swarm = Kubo(tmp_path_factory.mktemp("kubo"))
    except MissingPrograms as error:
        pytest.skip(str(error))
    with swarm:
        yield swarm.wait()


@pytest.fixture
def command(monkeypatch, capfd):
    """Runs `fedchain` in this process. Returns its exit status, its output and its errors."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["fedchain", *map(str, words)])
        with pytest.raises(SystemExit) as ending:
            main.fedchain()
        return ending.value.code, *capfd.readouterr()

    return run


@pytest.fixture
def runs(tmp_path, monkeypatch):
    """The runs that release 0.1 left, as the working folder."""
    released.unpack(tmp_path)
    monkeypatch.chdir(tmp_path / "runs")
    monkeypatch.syspath_prepend(released.FIXTURES / "plugin")
    plugins._installed.cache_clear()
    yield tmp_path / "runs"
    plugins._installed.cache_clear()
