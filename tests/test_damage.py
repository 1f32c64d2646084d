"""A run's files that are lost or damaged are named, and nothing is trained again or overwritten."""

import os
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from fedchain.aggregation.checkpoint import Card, Checkpoint
from fedchain.api.task import ModelSpec
from fedchain.data.schema import Schema
from fedchain.errors import FedChainError
from fedchain.learning.models import initial_checkpoint
from tests import samples


def run(name):
    return "run", f"{name}.yaml", "--out", name, "--state", "state"


def contents(folder):
    """SQLite makes these beside a database that it only reads."""
    files = (each for each in folder.rglob("*") if each.is_file() and not each.name.endswith(("-shm", "lock")))
    return {each: content for each in files if (content := each.read_bytes())}


def execute(records, statement):
    with closing(sqlite3.connect(records / "ledger.db", isolation_level=None)) as database:
        database.execute(statement)


def overwrite(records):
    execute(records, "PRAGMA wal_checkpoint")
    with (records / "ledger.db").open("r+b") as file:
        file.seek(16384)
        file.write(b"\xff" * 200)


DAMAGE = {
    "no log": lambda records: (records / "ledger.db-wal").unlink(),
    "short log": lambda records: os.truncate(records / "ledger.db-wal", 60_000),
    "no ledger": lambda records: [each.unlink() for each in records.glob("ledger.db*")],
    "not a database": lambda records: [each.write_text("junk" * 999) for each in records.glob("ledger.db*")],
    "a bad page": overwrite,
    "a bad record": lambda records: execute(records, "UPDATE state SET value = x'7b' WHERE key LIKE '%/Standing/%'"),
    "a lost record": lambda records: execute(records, "DELETE FROM state WHERE key LIKE '%/Standing/%'"),
}


@pytest.mark.parametrize("name", ["sealed", "sealed-half"])
@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_ledger_is_named_and_nothing_changes(runs, command, name, damage):
    damage(runs / name / "records")
    before, spent = contents(runs / name), command("privacy", "budget", "--state", "state")[:2]
    status, _, errors = command(*run(name))
    assert status == 1
    assert f"Error: the ledger {name}/records/ledger.db " in errors
    after = contents(runs / name)
    # Closing a ledger moves what is left of its log into it.
    assert {path.name for path in before | after if before.get(path) != after.get(path)} <= {
        "ledger.db",
        "ledger.db-wal",
    }
    assert command("privacy", "budget", "--state", "state")[:2] == spent
    assert spent[0] == 0


def test_a_log_that_is_put_back_mends_the_ledger(runs, command):
    log = runs / "sealed/records/ledger.db-wal"
    log.rename(runs / "aside")
    assert command(*run("sealed"))[0] == 1
    (runs / "aside").rename(log)
    assert command(*run("sealed"))[0] == 0
    assert not log.exists()
    assert "no data was read" in command(*run("sealed"))[2]


def test_a_ledger_that_still_reads_but_has_changed_overwrites_nothing(runs, command):
    statement = "UPDATE state SET value = CAST(json_set(CAST(value AS TEXT), '$.refunded', 1) AS BLOB)"
    execute(runs / "plain/records", f"{statement} WHERE key LIKE '%/Settlement/%'")
    before = contents(runs / "plain/audit")
    assert "audit/ledger.json differ" in command(*run("plain"))[2]
    assert contents(runs / "plain/audit") == before


def flip(file, after=None):
    content = bytearray(file.read_bytes())
    content[content.index(after) + len(after) if after else -1] ^= 1
    file.write_bytes(content)


def saved(folder):
    return {path: content for path, content in contents(folder).items() if "records" not in path.parts}


@pytest.mark.parametrize(
    ("name", "after"),
    [
        ("model.safetensors", None),
        ("result.json", b"{"),
        ("result.json", b'"uid": "'),
        ("result.json", b'"examples": 3'),
        ("audit/ledger.json", b"{"),
        ("audit/checkpoint", None),
        ("audit/seal.json", b'"signature": "30'),
    ],
)
def test_a_damaged_file_is_named_and_is_rebuilt_once_it_is_moved_away(runs, command, name, after):
    flip(file := runs / "sealed" / name, after)
    before = saved(runs / "sealed")
    status, _, errors = command(*run("sealed"))
    assert (status, f"Error: sealed/{name} is damaged" in errors) == (1, True)
    assert saved(runs / "sealed") == before
    file.unlink()
    assert "no data was read" in command(*run("sealed"))[2]
    assert command("audit", "verify", "sealed")[0] == 0


@pytest.mark.parametrize(
    ("name", "lost", "words"),
    [
        ("sealed", "records", "sealed/records is missing"),
        ("sealed", "records/store", "sealed/records/store is incomplete"),
        ("sealed-half", "records/store", "sealed-half/records/store is incomplete"),
    ],
)
def test_lost_records_are_named(runs, command, name, lost, words):
    shutil.rmtree(runs / name / lost)
    before = saved(runs / name)
    status, _, errors = command(*run(name))
    assert (status, words in errors, saved(runs / name)) == (1, True, before)


@pytest.mark.slow
def test_one_run_s_damaged_ledger_does_not_stop_another_which_leaves_no_log(runs):
    DAMAGE["not a database"](runs / "sealed-half/records")
    completed = samples.fedchain("run", "sealed.yaml", "--out", "new", "--state", "state", cwd=runs)
    assert completed.returncode == 0, completed.stderr
    assert completed.stderr.count("sealed-half/records/ledger.db is damaged") == 1
    assert not list((runs / "new/records").glob("ledger.db-*"))


def test_any_changed_bit_of_a_model_is_noticed():
    schema = Schema(format="Table", columns=["age"], classes=["ill", "well"])
    checkpoint = initial_checkpoint(Card(version=2, model=ModelSpec(name="linear"), data=schema), 0)
    content = checkpoint.export()
    assert Checkpoint.from_export(content, "the model").export() == content
    for place, bit in enumerate(np.random.default_rng(0).integers(8, size=len(content)).tolist()):
        with pytest.raises(FedChainError, match=r"the model (is damaged|has format version)"):
            Checkpoint.from_export(
                content[:place] + bytes([content[place] ^ 1 << bit]) + content[place + 1 :], "the model"
            )


def test_a_model_cannot_lose_its_checksum_by_its_version_alone():
    schema = Schema(format="Table", columns=["age"], classes=["ill", "well"])
    content = initial_checkpoint(Card(version=2, model=ModelSpec(name="linear"), data=schema), 0).export()
    for count in (1, 2):
        with pytest.raises(FedChainError, match="is damaged"):
            Checkpoint.from_export(content.replace(b'version\\": 2', b'version\\": 1', count), "the model")


@pytest.mark.parametrize("verb", [("predict", "sealed", "test.csv"), ("export", "sealed")], ids=lambda words: words[0])
def test_a_model_of_version_1_is_checked_against_the_history_beside_it(runs, command, verb):
    content = (model := runs / "sealed/model.safetensors").read_bytes()
    model.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    status, output, errors = command(*verb)
    assert (status, output) == (1, "")
    assert "sealed/model.safetensors is damaged" in errors
