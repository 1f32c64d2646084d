"""What every store must do."""

import random
import signal
from contextlib import closing

import pytest
import requests

from fedchain.blob import Blob
from fedchain.errors import Unreachable
from fedchain.store.base import StoreError
from fedchain.store.cid import cid_of
from fedchain.store.folder import FolderStore
from fedchain.store.ipfs import IpfsStore
from tests.backends.kubo import Kubo
from tests.e2e.shell import eventually

# From Kubo 0.40, for random.Random(size).randbytes(size): around one chunk, and around one full level of links.
KUBO = {
    0: "bafybeif7ztnhq65lumvvtr4ekcwd2ifwgm3awq4zfr3srh462rwyinlb4y",
    128: "bafybeidpyvyg72ico65ihmeh3dtz7ccpuqkn5t4iituseltctdpy5ziyh4",
    262144: "bafybeigfmhb5w3rxxilxjfmcqolvbzmeygx6zf2n62enmrorw5bsv2birm",
    262145: "bafybeickbzd2n3wsxncygsc57orqhztrinrgw2av5cmewfuths4emtkrvq",
    45613056: "bafybeiabssr6kr46ghltgo6vgeyynl6kmer3s4ltvb6bmyur6arv4vevby",
    45613057: "bafybeifitymjjqj7idj3o7edu44jw6yt4kpl76zdjzq3y3myj7ha33oo3y",
}


@pytest.fixture(params=["folder", pytest.param("ipfs", marks=pytest.mark.xdist_group("backends"))])
def store(request, tmp_path):
    if request.param == "folder":
        yield FolderStore(tmp_path)
        return
    with closing(IpfsStore(request.getfixturevalue("kubo").settings)) as opened:
        yield opened


def call_kubo(kubo, replica, path, token=True):
    headers = {"Authorization": f"Bearer {kubo.settings.token.read_text()}"} if token else {}
    return requests.post(f"{kubo.settings.urls[replica]}/api/v0/{path}", headers=headers, timeout=60)


def test_released_content_goes_and_the_rest_stays(store, request):
    kept, spent = store.put(Blob(b"final model")), store.put(Blob(b"old checkpoint"))
    for _ in range(2):
        store.release([spent])
    if isinstance(store, IpfsStore):
        assert all(call_kubo(request.getfixturevalue("kubo"), replica, "repo/gc").ok for replica in range(2))
    assert store.get(kept).read() == b"final model"
    with pytest.raises(StoreError):
        store.get(spent)


@pytest.mark.parametrize(("size", "cid"), KUBO.items())
def test_content_comes_back_under_the_cid_that_ipfs_gives_it(store, size, cid):
    content = random.Random(size).randbytes(size)
    assert store.put(Blob(content)) == store.put(Blob(content)) == cid
    assert store.get(cid).read() == content


@pytest.mark.parametrize("cid", [cid_of(Blob(b"never stored")), "../ledger.db"])
def test_missing_content_is_named(store, cid):
    with pytest.raises(StoreError, match="does not hold"):
        store.get(cid)


def test_damage_in_a_folder_is_found_and_mended_by_storing_again(tmp_path):
    store = FolderStore(tmp_path)
    cid = store.put(Blob(b"weights"))
    (tmp_path / cid).write_bytes(b"weighty")
    with pytest.raises(StoreError, match="damaged"):
        store.get(cid)
    assert store.get(store.put(Blob(b"weights"))).read() == b"weights"


@pytest.mark.xdist_group("backends")
def test_ipfs_keeps_two_copies_and_reads_past_a_dead_or_damaged_one(kubo):
    content = b"weights that only this test stores"
    with closing(IpfsStore(kubo.settings)) as store:
        cid = store.put(Blob(content))
        kubo.kill("ipfs-0")
        try:
            assert store.get(cid).read() == content
            with pytest.raises(Unreachable, match="IPFS at"):
                store.put(Blob(b"one copy is not enough"))
        finally:
            kubo.start("ipfs-0")
            kubo.wait()

        def damage(replica):
            (block,) = (
                each for each in kubo.folder.glob(f"repo-{replica}/blocks/*/*.data") if content in each.read_bytes()
            )
            block.write_bytes(block.read_bytes().replace(b"weights", b"weighty"))

        damage(0)
        assert store.get(cid).read() == content
        damage(1)
        with pytest.raises(StoreError, match="damaged"):
            store.get(cid)


@pytest.mark.xdist_group("backends")
@pytest.mark.slow
def test_the_swarm_knows_only_itself_and_its_api_is_closed(kubo):
    def peered():
        assert len(call_kubo(kubo, 0, "swarm/peers").json()["Peers"] or ()) == 1

    eventually(peered)
    assert "limited to private network" in (kubo.folder / "ipfs-0.log").read_text()
    assert call_kubo(kubo, 0, "pin/ls", token=False).status_code == 403
    assert call_kubo(kubo, 0, "config/show").status_code == 403


@pytest.mark.xdist_group("backends")
@pytest.mark.timeout(60)
def test_of_three_replicas_a_frozen_one_is_passed_over(tmp_path, kubo):
    with Kubo(tmp_path, replicas=3) as three, closing(IpfsStore(three.wait().settings)) as store:
        three.running["ipfs-0"].send_signal(signal.SIGSTOP)
        # Waiting for it even once a call would take longer than the test may.
        for number in range(40):
            cid = store.put(Blob(bytes([number])))
            assert store.get(cid).read() == bytes([number])
            store.release([cid])
