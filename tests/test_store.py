"""What every store must do."""

import random

import pytest

from fedchain.store.base import StoreError
from fedchain.store.cid import cid_of
from fedchain.store.folder import FolderStore

# From Kubo 0.40, for random.Random(size).randbytes(size): around one chunk, and around one full level of links.
KUBO = {
    0: "bafybeif7ztnhq65lumvvtr4ekcwd2ifwgm3awq4zfr3srh462rwyinlb4y",
    128: "bafybeidpyvyg72ico65ihmeh3dtz7ccpuqkn5t4iituseltctdpy5ziyh4",
    262144: "bafybeigfmhb5w3rxxilxjfmcqolvbzmeygx6zf2n62enmrorw5bsv2birm",
    262145: "bafybeickbzd2n3wsxncygsc57orqhztrinrgw2av5cmewfuths4emtkrvq",
    45613056: "bafybeiabssr6kr46ghltgo6vgeyynl6kmer3s4ltvb6bmyur6arv4vevby",
    45613057: "bafybeifitymjjqj7idj3o7edu44jw6yt4kpl76zdjzq3y3myj7ha33oo3y",
}


@pytest.fixture
def store(tmp_path):
    return FolderStore(tmp_path)


@pytest.mark.parametrize(("size", "cid"), KUBO.items())
def test_content_comes_back_under_the_cid_that_ipfs_gives_it(store, size, cid):
    content = random.Random(size).randbytes(size)
    assert store.put(content) == store.put(content) == cid
    assert store.get(cid) == content


@pytest.mark.parametrize("cid", [cid_of(b"never stored"), "../ledger.db"])
def test_missing_content_is_named(store, cid):
    with pytest.raises(StoreError, match="does not hold"):
        store.get(cid)


def test_damage_in_a_folder_is_found_and_mended_by_storing_again(tmp_path):
    store = FolderStore(tmp_path)
    cid = store.put(b"weights")
    (tmp_path / cid).write_bytes(b"weighty")
    with pytest.raises(StoreError, match="damaged"):
        store.get(cid)
    assert store.get(store.put(b"weights")) == b"weights"
