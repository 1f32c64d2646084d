"""A backup's files: what 0.1 wrote, and the encrypted form. The cluster's side is tested in e2e."""

import asyncio
import base64
import errno
import gzip
import io
import json
import shutil
import tarfile
from types import SimpleNamespace

import pyrage
import pytest
from click.testing import CliRunner
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from fedchain.api.manifests import load
from fedchain.api.validation import validate
from fedchain.audit import bundle, history, unsealing
from fedchain.audit.verify import Audit
from fedchain.cli import age
from fedchain.cli.archive import save
from fedchain.cli.backup import open_backup
from fedchain.cli.backup_folder import BackupReader, BackupWriter
from fedchain.cli.main import PROGRAMS
from fedchain.controllers.settings import OperatorSettings
from fedchain.controllers.snapshot import Snapshot, key_of
from fedchain.errors import FedChainError
from fedchain.federation.records import open_records
from fedchain.identity.credentials import Role, new_key
from fedchain.identity.envelope import Opener, openers_in
from tests import samples

RELEASED = samples.ROOT / "tests/fixtures/0.1/backup"
RECORDS, STATE = "fedchain-records-renal", "fedchain-state-x"


def archive(reader, claim):
    reader.copy_archive(claim, (content := io.BytesIO()).write)
    return content.getvalue()


def write_encrypted(folder, recipients, archives=None, **changes):
    """The backup of 0.1, in today's format."""
    plain, writer = BackupReader(RELEASED / "saved", None), BackupWriter(folder, recipients)
    archives = {claim: archive(plain, claim) for claim in plain.backup.volumes} | (archives or {})
    digests = {claim: writer.add_archive(claim, io.BytesIO(each).read) for claim, each in archives.items()}
    writer.finish(plain.backup.model_copy(update={"version": 2, "volumes": digests} | changes))
    return folder


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def recipients(state):
    return age.own_recipients(state / age.IDENTITY_FILE)


@pytest.fixture
def saved(tmp_path, recipients):
    return write_encrypted(tmp_path / "saved", recipients)


def opened(folder, state, identities=(), unencrypted=False):
    (reader := open_backup(folder, identities, state, unencrypted)).verify()
    return reader


def test_the_backup_of_0_1_opens_whole(tmp_path, state):
    reader, stored = opened(RELEASED / "saved", state), load([RELEASED / "resources.json"])
    for claim in reader.backup.volumes:
        with tarfile.open(fileobj=io.BytesIO(archive(reader, claim))) as files:
            for each in filter(tarfile.TarInfo.isfile, files):
                (tmp_path / "volumes" / each.name).parent.mkdir(parents=True, exist_ok=True)
                files.makefile(each, tmp_path / "volumes" / each.name)
    for each in map(validate, reader.backup.resources):
        assert each.spec == getattr(stored, each.plural)[each.name].spec
    pilot = stored.trainingtasks["pilot"]
    assert load([RELEASED / "task.yaml"]).trainingtasks["pilot"].spec.rewards == pilot.spec.rewards

    settings = OperatorSettings(operator_image="unused", trainer_image="unused")
    authority = Snapshot(
        "ns", settings, None, stored, {key_of(each): each for each in reader.backup.secrets}
    ).authority("renal")

    async def download():
        async with open_records(tmp_path / "volumes", tmp_path / "volumes") as records:
            task = await history.find_task(records.ledger, pilot.metadata.uid)
            return await bundle.gather(task, records.ledger, records.store, authority.issue(Role.COORDINATOR, "renal"))

    sealed, openers = (
        asyncio.run(download()),
        [Opener.read(RELEASED / "publisher.key"), *openers_in(tmp_path / "volumes")],
    )
    assert len(openers) == 4
    for opener in openers:
        files, _ = unsealing.with_model(sealed, lambda _, opener=opener: [opener])
        assert files[bundle.MODEL_FILE] == (RELEASED / bundle.MODEL_FILE).read_bytes()
    bundle.save(tmp_path / "out", files)
    assert [each for each in Audit(tmp_path / "out", authority.root.certificate).checks() if not each.holds] == []
    assert sum(each["reward"] for each in json.loads(files[bundle.RESULT_FILE])["hospitals"].values()) == 900

    shown = CliRunner().invoke(
        PROGRAMS["fedchain"], ["privacy", "budget", "--state", tmp_path / "volumes", "-o", "json"]
    )
    assert {each["hospital"]: each["spent"] for each in json.loads(shown.stdout)} == {
        name: pytest.approx(each.status.budgets[0].spent) for name, each in stored.hospitalclients.items()
    }


@pytest.mark.parametrize("fault", [None, "no key", "another key", "another authority"])
def test_only_the_consortium_s_own_sound_authority_is_saved(tmp_path, recipients, monkeypatch, fault):
    backup = BackupReader(RELEASED / "saved", None).backup
    (root,), (secret,) = [each for each in backup.resources if each["kind"] == "Consortium"], backup.secrets
    secret["metadata"]["namespace"] = "ns"
    if fault == "another authority":
        root["status"] = {"authority": "0" * 64}
    elif fault:
        secret["data"]["tls.key"] = base64.b64encode(new_key() if fault == "another key" else b"junk").decode()
    kubectl = SimpleNamespace(
        get=lambda kind, _: secret if kind == "secret" else root, items=lambda _: [], run=lambda *_: None
    )
    monkeypatch.setattr("fedchain.cli.archive.operator_settings", lambda *_: None)
    writer = BackupWriter(tmp_path / "saved", recipients)
    if not fault:
        assert save(kubectl, "renal", writer, None).secrets[0]["data"] == secret["data"]
        return
    with pytest.raises(FedChainError, match="fedchain-authority-renal is damaged or holds other keys"):
        save(kubectl, "renal", writer, None)
    assert not list(tmp_path.glob("saved/*"))


def test_every_file_is_an_age_file_and_the_default_key_is_made_once(saved, state):
    key = (file := state / age.IDENTITY_FILE).read_text()
    age.own_recipients(file)
    assert (file.read_text(), file.stat().st_mode & 0o777, saved.stat().st_mode & 0o777) == (key, 0o600, 0o700)
    identity = pyrage.x25519.Identity.from_str(key.strip())
    found = {each.name.removesuffix(".age"): pyrage.decrypt(each.read_bytes(), [identity]) for each in saved.iterdir()}
    expected = {each.name: each.read_bytes() for each in (RELEASED / "saved").iterdir()}
    assert json.loads(found.pop("backup.json")) == json.loads(expected.pop("backup.json")) | {"version": 2}
    assert found == expected
    assert archive(opened(saved, state), RECORDS) == expected[f"{RECORDS}.tar.gz"]


def test_each_recipient_opens_it_and_nobody_else(tmp_path, state):
    own, ssh = pyrage.x25519.Identity.generate(), Ed25519PrivateKey.generate()
    (tmp_path / "age").write_text(f"# created: today\n# public key: {own.to_public()}\n{own}\n")
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH
    (tmp_path / "ssh").write_bytes(ssh.private_bytes(pem, form, serialization.NoEncryption()))
    public = ssh.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH).decode()
    saved = write_encrypted(tmp_path / "saved", age.Recipients.parse([str(own.to_public()), public]))
    for name in ("age", "ssh"):
        assert opened(saved, state, (tmp_path / name,)).backup.version == 2
    with pytest.raises(FedChainError, match=r"has no backup\.key: add --identity"):
        opened(saved, state)
    age.own_recipients(state / age.IDENTITY_FILE)
    with pytest.raises(FedChainError, match="encrypted for another key"):
        opened(saved, state)
    with pytest.raises(FedChainError, match="neither an age identity"):
        opened(saved, state, (RELEASED / "task.yaml",))
    with pytest.raises(FedChainError, match="must be an age public key") as refusal:
        age.Recipients.parse([str(own)])
    assert str(own) not in str(refusal.value)


@pytest.mark.parametrize("name", ["backup.json.age", f"{RECORDS}.tar.gz.age"])
@pytest.mark.parametrize(
    "change",
    [
        lambda old: old[:-1],
        lambda old: old[:30],
        lambda old: old[:-40] + bytes([old[-40] ^ 1]) + old[-39:],
        lambda old: old + b"\0",
    ],
    ids=["short", "very short", "flipped", "longer"],
)
def test_a_damaged_file_is_named(saved, state, name, change):
    (saved / name).write_bytes(change((saved / name).read_bytes()))
    with pytest.raises(FedChainError, match=f"{name} is damaged or cut short"):
        opened(saved, state)


def test_an_archive_of_another_volume_is_refused(saved, state):
    shutil.copyfile(saved / "fedchain-state-y.tar.gz.age", saved / f"{STATE}.tar.gz.age")
    with pytest.raises(FedChainError, match="is not the one that was saved"):
        opened(saved, state)


def test_plain_files_never_stand_in_for_encrypted_ones(saved, state):
    shutil.copytree(RELEASED / "saved", saved, dirs_exist_ok=True)
    (saved / f"{STATE}.tar.gz.age").unlink()
    with pytest.raises(FileNotFoundError, match=rf"{STATE}\.tar\.gz\.age"):
        opened(saved, state)
    (saved / "backup.json.age").unlink()
    with pytest.raises(FedChainError, match=r"has no backup\.json\.age"):
        opened(saved, state)
    with pytest.raises(FedChainError, match="holds encrypted files"):
        opened(saved, state, unencrypted=True)
    for each in saved.glob("*.age"):
        each.unlink()
    with pytest.raises(FedChainError, match="add --unencrypted"):
        opened(saved, state)
    assert opened(saved, state, unencrypted=True).backup.version == 1


def test_a_version_is_read_only_in_its_own_form(tmp_path, state, recipients):
    with pytest.raises(FedChainError, match="has been altered"):
        opened(write_encrypted(tmp_path / "encrypted", recipients, version=1), state)
    index = shutil.copytree(RELEASED / "saved", tmp_path / "plain") / "backup.json"
    for version, words in ((2, "has been altered"), (3, "from a later FedChain")):
        index.write_text(json.dumps(json.loads(index.read_text()) | {"version": version}))
        with pytest.raises(FedChainError, match=words):
            opened(index.parent, state, unencrypted=True)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda old: old[:-4], "damaged or cut short"),
        (lambda old: old + gzip.compress(b"more"), "damaged or cut short"),
        (lambda old: gzip.compress(gzip.decompress(old) + b"more"), "not the one that was saved"),
    ],
)
def test_the_archives_of_0_1_are_still_checked(tmp_path, state, change, words):
    file = shutil.copytree(RELEASED / "saved", tmp_path / "plain") / f"{STATE}.tar.gz"
    file.write_bytes(change(file.read_bytes()))
    with pytest.raises(FedChainError, match=words):
        opened(file.parent, state)


def test_a_copy_that_breaks_off_leaves_no_backup(tmp_path, state, recipients):
    whole = gzip.compress(bytes(5 << 20))
    assert archive(opened(write_encrypted(tmp_path / "whole", recipients, {STATE: whole}), state), STATE) == whole
    with pytest.raises(FedChainError, match=f"the copy of the claim {STATE} is damaged or cut short"):
        write_encrypted(tmp_path / "saved", recipients, {STATE: whole[:-1]})
    with pytest.raises(FedChainError, match="did not finish"):
        opened(tmp_path / "saved", state)


def test_a_full_disk_is_not_passed_over(recipients):
    def write(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="No space left"):
        recipients.encrypt(io.BytesIO(b"short").read, write)
