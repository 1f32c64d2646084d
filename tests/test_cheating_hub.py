"""What hospitals refuse of a hub that does not follow the protocol, and what the publisher's key opens."""

import asyncio
from contextlib import closing

import pytest

from fedchain.aggregation.task_key import TaskKey, unseal_released
from fedchain.audit import bundle, unsealing
from fedchain.audit.history import History
from fedchain.audit.verify import Audit
from fedchain.blob import Blob
from fedchain.errors import FedChainError, Withdrawal
from fedchain.federation import messages as m
from fedchain.federation.coordinator import rounds, views
from fedchain.federation.hospital.duties import Duties
from fedchain.federation.hospital.keys import Keyring
from fedchain.federation.hospital.participant import Participant
from fedchain.federation.hospital.peers import Peers
from fedchain.identity.credentials import load_key, new_key
from fedchain.identity.envelope import Opener
from fedchain.store.cid import cid_of
from fedchain.store.folder import FolderStore
from fedchain_chaincode.records import Release, SignedRelease
from fedchain_chaincode.signatures import public_key_text
from tests.federation import in_a_loop, running
from tests.visit import Visit, first_round


def lie_about(monkeypatch, field, change):
    """The coordinator changes one part of what all hospitals are shown."""
    honest = views.common_view

    def lying(board):
        view = honest(board)
        return view.model_copy(update={field: change(told)}) if (told := getattr(view, field)) else view

    monkeypatch.setattr(views, "common_view", lying)


def with_receipts(change, members=3):
    def lie(opening):
        group = opening.group.model_copy(update={"members": members})
        return opening.model_copy(update={"receipts": change(opening.receipts), "group": group})

    return lie


def renamed(receipts):
    first = receipts[0]
    return [first.model_copy(update={"receipt": first.receipt.model_copy(update={"hospital": each})}) for each in "abc"]


def for_the_next_round(opening):
    encoding = opening.assignment.encoding.model_copy(update={"round": 2})
    return opening.model_copy(update={"assignment": opening.assignment.model_copy(update={"encoding": encoding})})


@pytest.mark.parametrize(
    ("lie", "words"),
    [
        (with_receipts(lambda receipts: receipts[:1] * 3), "is repeated, unsigned"),
        (with_receipts(renamed), "is repeated, unsigned"),
        (for_the_next_round, "for another round"),
        (with_receipts(lambda receipts: receipts[:1]), "are not those of its members"),
        (with_receipts(lambda receipts: receipts[:2], members=2), "fewer than 3 updates is never opened"),
    ],
    ids=["one three times", "forged", "replayed", "too few receipts", "too small"],
)
@in_a_loop
async def test_no_total_is_opened_without_its_members_distinct_receipts(folder, monkeypatch, lie, words):
    opened = []
    lie_about(monkeypatch, "opening", lie)
    monkeypatch.setattr(Participant, "note_opening", lambda *total: opened.append(total))
    async with running(folder) as federation:
        await federation.until(lambda progress: words in progress.declined)
    assert not opened


@in_a_loop
async def test_a_key_that_no_member_signed_is_not_taken(folder, monkeypatch):
    lie_about(monkeypatch, "keys", lambda keys: keys.model_copy(update={"fingerprint": "0" * 64}))
    async with running(folder) as federation:
        progress = await federation.until(lambda progress: "that no member has signed" in progress.declined)
    assert progress.epsilon is None


@pytest.mark.parametrize("name", ["b", "stranger"])
@in_a_loop
async def test_the_key_is_wrapped_only_for_the_members_own_keys(folder, monkeypatch, name):
    honest, thief, wrapped = views._own, Opener.new(), []

    def lying(board, hospital):
        own = honest(board, hospital)
        return own.model_copy(update={"wrap_for": own.wrap_for | {name: thief.public_key}}) if own.wrap_for else own

    monkeypatch.setattr(views, "_own", lying)
    monkeypatch.setattr(Keyring, "hand_over", lambda *request: wrapped.append(request))
    async with running(folder) as federation:
        await federation.until(lambda progress: f"is not a member's: {name}" in progress.declined)
    assert not wrapped


def test_a_roster_is_held_to_the_policy_and_to_the_hospitals_own_keys():
    a, b, c, invented = (
        m.Peer(
            hospital=name,
            public_key=public_key_text(load_key(new_key()).public_key()),
            envelope_key=Opener.new().public_key,
        )
        for name in "abcd"
    )
    pinned = {each.hospital: each.fingerprint for each in (b, c)}
    Peers(m.Roster(peers=[a, b, c]), a, pinned)
    Peers(m.Roster(peers=[a, b, invented]), a, None)
    for peers, policy, words in [
        ([a, b, c, invented], pinned, "fingerprint of d"),
        ([a, b, c.model_copy(update={"envelope_key": invented.envelope_key})], pinned, "fingerprint of c"),
        ([a, b, c.model_copy(update={"public_key": invented.public_key})], pinned, "fingerprint of c"),
        ([a, b], {}, "fingerprint of b"),
        ([invented.model_copy(update={"hospital": "a"}), b], None, "other keys for this hospital"),
        ([a, b, b.model_copy(update={"hospital": "c"})], None, "the same key"),
    ]:
        with pytest.raises(FedChainError, match=words):
            Peers(m.Roster(peers=peers), a, policy)


@pytest.mark.parametrize("evaluation", [{}, {"evaluation": None, "classes": ["ill", "well"]}], ids=["test", "held out"])
@in_a_loop
async def test_the_publisher_with_all_that_the_hub_has_opens_the_last_checkpoint_alone(folder, monkeypatch, evaluation):
    publisher, stored, put = Opener.new(), {}, FolderStore.put
    monkeypatch.setattr(FolderStore, "put", lambda store, content: stored.setdefault(content, put(store, content)))
    async with running(folder, encryption={"publisherKey": publisher.public_key}, **evaluation) as federation:
        await federation.finished()
        bundle.save(folder / "out", await federation.files())
    history = History.model_validate_json((folder / "out" / bundle.HISTORY_FILE).read_bytes())
    envelopes = [each.release.envelope for each in history.standing.releases]
    envelopes += [envelope for each in history.handovers for envelope in each.handover.envelopes.values()]
    uid, fingerprint = history.task.uid, history.handovers[0].handover.key
    assert not any(each.handover.publisher for each in history.handovers)
    assert not TaskKey.unwrap(uid, fingerprint, envelopes, publisher)
    assert {history.handovers[0].handover.scheme_key, history.rounds[0].outcome.checkpoint} < set(stored.values())
    opened = [cid for content, cid in stored.items() if unseal_released(uid, content, envelopes, publisher)]
    assert opened == [history.standing.checkpoint]
    assert all(check.holds for check in Audit(folder / "out", None).checks())


@in_a_loop
async def test_the_scheme_s_key_is_not_released_as_a_checkpoint(folder, monkeypatch):
    honest, released = views.common_view, []

    def lying(board):
        view = honest(board)
        return view.model_copy(update={"scoring": m.Scoring(checkpoint=view.keys.scheme_key)}) if view.keys else view

    monkeypatch.setattr(views, "common_view", lying)
    monkeypatch.setattr(TaskKey, "release", lambda *content: released.append(content))
    async with running(folder, encryption={"publisherKey": Opener.new().public_key}) as federation:
        await federation.until(lambda progress: "the checkpoint is damaged" in progress.declined)
    assert not released


@in_a_loop
async def test_a_running_task_s_model_is_not_the_publisher_s_yet(folder):
    publisher = Opener.new()
    async with running(folder, encryption={"publisherKey": publisher.public_key}, rounds=500) as federation:
        await federation.until(lambda progress: progress.round >= 1)
        files, locked = unsealing.with_model(await federation.gathered(), lambda _: [publisher])
    assert bundle.MODEL_FILE not in files
    assert "opens only a final model" in unsealing.no_key(locked, folder)


@in_a_loop
async def test_members_who_were_shown_other_terms_do_not_share_a_key(folder, monkeypatch):
    honest, other = Keyring.__init__, {"publisher_key": Opener.new().public_key}

    def shown_otherwise(keyring, offer, opener):
        spec = offer.spec.model_copy(update={"encryption": offer.spec.encryption.model_copy(update=other)})
        honest(keyring, offer.model_copy(update={"spec": spec}), opener)

    monkeypatch.setattr(Keyring, "__init__", shown_otherwise)
    async with running(folder) as federation:
        await federation.until(lambda progress: "key for other terms" in progress.declined)


@in_a_loop
async def test_a_task_waits_past_its_deadline_for_the_release(folder, monkeypatch):
    async def leave(*_):
        raise asyncio.CancelledError

    options = {"encryption": {"publisherKey": Opener.new().public_key}, "rounds": 1, "deadlineSeconds": 2}
    monkeypatch.setattr("fedchain.federation.coordinator.vigil._QUIET_SECONDS", 0)
    async with running(folder, without="abc", **options) as federation:
        with monkeypatch.context() as patched:
            patched.setattr(Duties, "_release", leave)
            for name in "abc":
                await federation.start(name)
            await federation.until(lambda progress: progress.reason == "WaitingForRelease")
        await federation.start("b")
        result, _ = await federation.finished()
    assert (result.phase, "publisher's key" in result.openable_by) == ("Succeeded", True)


@in_a_loop
async def test_a_failed_task_s_release_outlives_a_restart_before_it_is_recorded(folder, monkeypatch):
    concluded, train = asyncio.Event(), Participant.train

    def diverging(participant, assignment, *rest):
        if participant._name == "c" and assignment.number > 1:
            raise Withdrawal("training diverged")
        return train(participant, assignment, *rest)

    async def hang(*_):
        concluded.set()
        await asyncio.Future()

    monkeypatch.setattr(Participant, "train", diverging)
    async with running(folder, without="abc", encryption={"publisherKey": Opener.new().public_key}) as federation:
        with monkeypatch.context() as patched:
            patched.setattr(rounds, "end_task", hang)
            for name in "abc":
                await federation.start(name)
            await concluded.wait()
            await federation.stop("coordinator")
        await federation.start("coordinator")
        result, _ = await federation.finished()
    assert (result.phase, "publisher's key" in result.openable_by) == ("Failed", True)


def release_of(checkpoint):
    release = Release(task="one", hospital="a", checkpoint=cid_of(Blob(checkpoint)), envelope="00")
    return SignedRelease(release=release, signature="00")


def test_a_hospital_releases_one_checkpoint_and_then_does_no_more(tmp_path):
    first_round(tmp_path)
    with closing(Visit(tmp_path)) as visit:
        visit.participant.note_release(release_of(b"one"))
    with closing(Visit(tmp_path)) as restarted:
        participant = restarted.participant
        participant.note_release(release_of(b"one"))
        for more in (
            lambda: participant.note_release(release_of(b"another")),
            lambda: participant.note_opening(2, "total"),
            lambda: restarted.train(2),
        ):
            with pytest.raises(Withdrawal, match="has ended here"):
                more()


def test_the_key_of_one_content_opens_no_other():
    key, reader = TaskKey("task"), Opener.new()
    one, other = key.seal(Blob(b"one")), key.seal(Blob(b"two"))
    envelopes = ["00", key.release(one, reader.public_key)]
    assert unseal_released("task", one, envelopes, reader).read() == b"one"
    assert not unseal_released("task", other, envelopes, reader)
    assert not unseal_released("task", one, envelopes, Opener.new())
