"""Encrypted tasks, from end to end."""

import asyncio
import base64
import logging
from dataclasses import replace
from functools import partial

import grpc
import numpy as np
import pytest

from fedchain.aggregation.carriers import CIPHERS, carrier_for
from fedchain.aggregation.carriers.seal import DEGREE
from fedchain.aggregation.quantising import Quantiser
from fedchain.aggregation.strategies.fedavgm import FedAvgM
from fedchain.aggregation.task_key import TaskKey
from fedchain.audit import bundle, unsealing
from fedchain.audit.history import History
from fedchain.audit.verify import Audit
from fedchain.federation.hospital import duties
from fedchain.federation.hospital.keys import Keyring
from fedchain.federation.hospital.participant import Participant
from fedchain.identity.envelope import HOSPITAL_FILE, Opener
from fedchain.store.folder import FolderStore
from tests import samples
from tests.federation import FIVE, in_a_loop, running
from tests.rounds import secret_key

OFF = {"enabled": False}


def members(result):
    return ["".join(each.accepted) for each in result.rounds if each.verdict == "Committed"]


def tap(monkeypatch, owner, name, note):
    """Hear each call's arguments and result."""
    original = getattr(owner, name)

    def tapped(*arguments):
        note(result := original(*arguments), *arguments)
        return result

    monkeypatch.setattr(owner, name, tapped)


async def secrets_found_at_the_hub(folder, monkeypatch, caplog, scheme):
    seen, secret = [], {"key": [], "update": [], "checkpoint": []}

    def record(content):
        seen.append(content)
        return content

    # Every message that an edge or the coordinator receives or sends, as it is once TLS has been taken off.
    for kind in ("unary_unary", "unary_stream", "stream_unary"):
        name = f"{kind}_rpc_method_handler"
        monkeypatch.setattr(
            grpc, name, partial(getattr(grpc, name), request_deserializer=record, response_serializer=record)
        )
    tap(monkeypatch, FolderStore, "put", lambda _, __, content: record(content.read()))
    tap(
        monkeypatch,
        Keyring,
        "take_scheme_key",
        lambda _, ring, __: secret["key"].extend([ring.key.secret, ring._scheme_key[-32:]]),
    )
    tap(
        monkeypatch,
        Quantiser,
        "codes",
        lambda made, _, moved, *__: secret["update"].extend([made[0].tobytes()[:32], moved.tobytes()[:32]]),
    )
    tap(
        monkeypatch,
        FedAvgM,
        "step",
        lambda made, *_: secret["checkpoint"].append(made.weights.tobytes()[:32]),
    )
    caplog.set_level(logging.DEBUG)
    async with running(folder, encryption={"scheme": scheme}, model={"name": "mlp"}) as federation:
        assert (await federation.finished())[0].phase == "Succeeded"
    secret["key"] += [Opener.read(path).key.private_bytes_raw() for path in folder.glob(f"state/*/{HOSPITAL_FILE}")]
    assert min(map(len, secret.values())) >= 3
    stored = [path.read_bytes() for path in (folder / federation.uid).rglob("*") if path.is_file()]
    everything = b"".join([*seen, *stored, caplog.text.encode()])

    def spellings(value):
        yield from (value, value.hex().encode(), repr(value)[2:-1].encode())
        yield from (base64.b64encode(value[skip : skip + 27]) for skip in range(3))

    return {
        kind
        for kind, values in secret.items()
        if any(each in everything for value in values for each in spellings(value))
    }


@pytest.mark.parametrize(("scheme", "found"), [("BFV", set()), ("CKKS", set()), ("None", {"update", "checkpoint"})])
@in_a_loop
async def test_the_hub_sees_no_key_no_update_and_no_checkpoint(folder, monkeypatch, caplog, scheme, found):
    assert await secrets_found_at_the_hub(folder, monkeypatch, caplog, scheme) == found


@in_a_loop
async def test_that_search_would_find_a_key(folder, monkeypatch, caplog):
    monkeypatch.setattr(TaskKey, "wrap", lambda key, _: key.secret.hex())
    monkeypatch.setattr(Opener, "unwrap", lambda _, envelope, __: bytes.fromhex(envelope))
    assert await secrets_found_at_the_hub(folder, monkeypatch, caplog, "BFV") == {"key"}


@pytest.mark.parametrize("compression", [{}, {"bits": 4, "keep": 0.5}], ids=["whole", "compressed"])
@in_a_loop
async def test_every_scheme_gives_the_same_model_and_figures(folder, compression):
    outcomes = []
    for scheme in ("None", "BFV", "CKKS"):
        options = {"privacy": OFF, "model": {"name": "mlp"}, "compression": compression}
        async with running(folder, encryption={"scheme": scheme}, **options) as federation:
            result, model = await federation.finished()
            assert federation.progress.validation == result.rounds[-1].validation
        outcomes.append((model, result.test, [each.validation for each in result.rounds]))
    assert outcomes[0] == outcomes[1] == outcomes[2]
    assert result.test.accuracy > 0.85


def meddle(monkeypatch, hospital, method, change):
    """One hospital's `Duties` does something else."""
    original = getattr(duties.Duties, method)
    monkeypatch.setattr(
        duties.Duties,
        method,
        lambda self, *rest: (change if self._name == hospital else lambda act, *_: act())(
            partial(original, self, *rest), self, *rest
        ),
    )


def spoil_uploads(monkeypatch, hospital, change):
    async def send(act, self, *_):
        honest = self._keyring.carrier
        self._keyring.carrier = lambda encoding: change(honest(encoding))
        try:
            await act()
        finally:
            del self._keyring.carrier

    meddle(monkeypatch, hospital, "_send_update", send)


def writing(frame):
    def change(way):
        way.write = frame
        return way

    return change


def naming(**changes):
    return lambda way: carrier_for(way.encoding.model_copy(update=changes), secret_key("BFV"))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (writing(lambda _: b"\xff" * (8 * DEGREE + 64)), "malformed ciphertext"),
        (writing(lambda _: bytes(20 * DEGREE)), "larger than the model"),
        (naming(key="0" * 64), "another key"),
        (naming(round=7), "another round"),
        (naming(size=5), "another shape"),
    ],
    ids=["malformed", "large", "key", "round", "shape"],
)
@in_a_loop
async def test_a_bad_ciphertext_is_named_and_the_round_goes_on(folder, monkeypatch, change, words):
    spoil_uploads(monkeypatch, "b", change)
    async with running(folder, zones=FIVE, rounds=3) as federation:
        result, _ = await federation.finished()
    assert members(result) == ["acde"] * 3
    assert [each.rejected for each in result.rounds] == [["b"], ["b"], []]
    assert words in result.rounds[0].reasons[0]


@in_a_loop
async def test_a_total_that_rejections_leave_too_small_is_never_stored(folder, monkeypatch):
    spoil_uploads(monkeypatch, "b", naming(round=7))
    async with running(folder, rounds=30) as federation:
        result, _ = await federation.finished()
    assert (result.phase, [each.accepted for each in result.rounds]) == ("Failed", [[], []])
    assert "encryption.minGroup is 3" in result.rounds[0].reasons[0]
    assert "b left out: 2 of its updates were rejected" in result.message


@pytest.mark.parametrize("kind", ["values", "key"])
@in_a_loop
async def test_the_hospitals_discard_well_formed_garbage_and_go_on(folder, monkeypatch, kind):
    def change(way):
        if way.encoding.round != 2:
            return way
        if kind == "key":
            return carrier_for(way.encoding, secret_key("BFV"))
        honest, random = way.write, np.random.default_rng(0)
        return writing(lambda codes: honest(random.integers(-(2**24), 2**24, len(codes), np.int32)))(way)

    spoil_uploads(monkeypatch, "b", change)
    async with running(folder, model={"name": "mlp"}, evaluation={"test": samples.table("test.csv")}) as federation:
        result, _ = await federation.finished()
        bundle.save(folder / "out", await federation.files())
    assert [each.verdict == "Committed" for each in result.rounds] == [True, False, True, True, True]
    assert "garbage" in result.rounds[1].reasons[0]
    assert result.rounds[1].checkpoint == result.rounds[0].checkpoint
    assert all(check.holds for check in Audit(folder / "out", None).checks())


@in_a_loop
async def test_a_dissenter_is_outvoted_and_reloads(folder, monkeypatch):
    options = {"privacy": OFF, "rounds": 4}
    async with running(folder, **options) as federation:
        honest = await federation.finished()
    close = duties.close

    def lying(name, offer, keyring, opening, start, *rest):
        return close(name, offer, keyring, opening, replace(start, weights=start.weights + (name == "b")), *rest)

    monkeypatch.setattr(duties, "close", lying)
    async with running(folder, **options) as federation:
        result, model = await federation.finished()
    assert (model, result.test) == (honest[1], honest[0].test)


@pytest.mark.parametrize("silent", ["", "de"])
@in_a_loop
async def test_one_hospital_cannot_claim_the_target_even_if_the_other_jurors_go(folder, monkeypatch, silent):
    close = duties.close

    async def leave(*_):
        raise asyncio.CancelledError

    for name in silent:
        meddle(monkeypatch, name, "_close", leave)

    def boasting(name, *rest):
        closed = close(name, *rest)
        if not closed.is_juror:
            return closed
        perfect = closed.closing.validation.model_copy(update={"confusion": [[50, 0], [0, 50]]})
        return (
            replace(closed, closing=closed.closing.model_copy(update={"validation": perfect}))
            if name == "a"
            else closed
        )

    monkeypatch.setattr(duties, "close", boasting)
    async with running(folder, zones=FIVE, targetAccuracy=1.0, rounds=6) as federation:
        result, _ = await federation.finished()
    assert [each.validation.accuracy < 1 for each in result.rounds] == [True] * 6


@in_a_loop
async def test_with_no_majority_the_round_is_discarded(folder, monkeypatch):
    close = duties.close

    def each_its_own(name, offer, keyring, opening, start, *rest):
        shift = ord(name) * (opening.assignment.number == 1)
        return close(name, offer, keyring, opening, replace(start, weights=start.weights + shift), *rest)

    monkeypatch.setattr(duties, "close", each_its_own)
    async with running(folder, rounds=2) as federation:
        result, _ = await federation.finished()
    assert [each.verdict for each in result.rounds] == ["Discarded", "Committed"]
    assert "no majority" in result.rounds[0].reasons[0]


STEPS = {
    "making the key": ("SendKey", 0, False),
    "after making the key": ("SendKey", 0, True),
    "before its update": ("SendUpdate", 2, False),
    "after its update": ("SendUpdate", 2, True),
    "before closing": ("SendClosing", 2, False),
    "before sending the checkpoint": ("SendCheckpoint", 0, False),
    "before the test": ("Report", 1, False),
}


@pytest.mark.parametrize(("call", "skipped", "after"), STEPS.values(), ids=STEPS)
@in_a_loop
async def test_a_hospital_may_drop_out_at_any_point(folder, monkeypatch, call, skipped, after):
    calls, gone, serve = [], [], duties.Duties.__init__

    def watched(self, *arguments):
        serve(self, *arguments)
        for way in ("call", "upload"):
            setattr(self._edge, way, partial(dying, self._name, getattr(self._edge, way)))

    async def dying(name, send, method, *rest):
        calls.append((name, method.name))
        if gone or method.name != call or calls.count((name, call)) <= skipped:
            return await send(method, *rest)
        gone.append(name)
        if after:
            await send(method, *rest)
        raise asyncio.CancelledError

    monkeypatch.setattr(duties.Duties, "__init__", watched)
    async with running(folder, zones={name: FIVE[name] for name in "abcd"}) as federation:
        result, model = await federation.finished()
    assert gone
    assert (result.phase, len(members(result))) == ("Succeeded", 5)
    assert set(members(result)[-1]) >= set("abcd") - set(gone)
    assert model
    assert result.test


@pytest.mark.slow
@in_a_loop
async def test_a_group_below_the_least_waits_and_says_so_until_a_hospital_returns(folder):
    async with running(folder, rounds=30, deadlineSeconds=1) as federation:
        await federation.until(lambda progress: progress.round >= 2)
        await federation.stop("c")
        progress = await federation.until(lambda progress: progress.reason == "GroupTooSmall")
        assert "encryption.minGroup = 3" in progress.message
        assert progress.message.endswith("waiting for c")
        await asyncio.sleep(1.5)
        assert federation.progress.round <= progress.round + 1
        await federation.start("c")
        result, _ = await federation.finished()
    assert set(members(result)) == {"abc"}
    assert len(members(result)) >= 29


@in_a_loop
async def test_two_hospitals_must_be_asked_for(folder):
    async with running(folder, zones={"a": "north", "c": "south"}) as federation:
        assert (await federation.until(lambda progress: progress.stuck)).reason == "GroupTooSmall"
        federation.edit(encryption=federation.spec.encryption.model_copy(update={"min_group": 2}))
        assert members((await federation.finished())[0]) == ["ac"] * 5


@pytest.mark.slow
@in_a_loop
async def test_a_hospital_that_is_connected_but_silent_misses_the_deadline_and_rejoins(folder, monkeypatch):
    woken = asyncio.Event()

    async def stall(act, _, assignment, *__):
        if assignment.number == 2:
            await woken.wait()
        await act()

    meddle(monkeypatch, "d", "_send_update", stall)
    async with running(folder, zones=FIVE, rounds=40, deadlineSeconds=2) as federation:
        await federation.until(lambda progress: progress.round >= 4)
        woken.set()
        result, _ = await federation.finished()
    assert members(result)[:4] == ["abcde", "abce", "abce", "abce"]
    assert members(result)[-1] == "abcde"


@pytest.mark.slow
@in_a_loop
async def test_a_late_hospital_gets_the_key_although_its_maker_has_gone(folder):
    async with running(folder, zones=FIVE, without="e", minHospitals=4, rounds=40) as federation:
        await federation.until(lambda progress: progress.round >= 1)
        maker = (
            History.model_validate_json((await federation.files())[bundle.HISTORY_FILE]).handovers[0].handover.sender
        )
        await federation.stop(maker)
        await federation.start("e")
        result, _ = await federation.finished()
        bundle.save(folder / "out", await federation.files())
    assert set(members(result)[-1]) == set(FIVE) - {maker}
    assert all(check.holds for check in Audit(folder / "out", None).checks())


@in_a_loop
async def test_a_maker_cannot_shut_one_member_out(folder, monkeypatch):
    hand_over = Keyring.hand_over

    def spiteful(self, sender, readers, keys):
        victim = max(readers.keys() - {sender})
        return hand_over(self, sender, readers if keys else readers | {victim: Opener.new().public_key}, keys)

    monkeypatch.setattr(Keyring, "hand_over", spiteful)
    async with running(folder) as federation:
        assert members((await federation.finished())[0]) == ["abc"] * 5


@in_a_loop
async def test_the_publisher_and_each_member_open_the_model_and_nobody_else(folder):
    publisher = Opener.new()
    async with running(folder, encryption={"publisherKey": publisher.public_key}) as federation:
        _, model = await federation.finished()
        sealed = await federation.gathered()
    assert bundle.MODEL_FILE not in sealed

    def opened_by(opener):
        return unsealing.with_model(sealed, lambda _: [opener])[0].get(bundle.MODEL_FILE)

    hospitals = [Opener.read(folder / "state" / name / HOSPITAL_FILE) for name in "abc"]
    assert [opened_by(each) for each in (publisher, *hospitals, Opener.new())] == [model] * 4 + [None]


@in_a_loop
async def test_a_restarted_hospital_sends_the_same_ciphertext(folder, monkeypatch):
    digests = []
    tap(
        monkeypatch,
        Participant,
        "receipt",
        lambda receipt, *_: digests.append((receipt.hospital, receipt.round, receipt.update)),
    )
    async with running(folder, rounds=30) as federation:
        await federation.until(lambda progress: progress.round >= 1)
        await federation.stop("c")
        await asyncio.sleep(1)
        for action in (federation.stop, federation.start):
            for name in ("coordinator", "north", "a"):
                await action(name)
        await federation.start("c")
        result, _ = await federation.finished()
    assert members(result) == ["abc"] * 30
    assert len(digests) > len(set(digests)) == len({each[:2] for each in digests})


@pytest.mark.slow
@in_a_loop
async def test_a_round_that_waited_past_its_deadline_goes_on_when_enough_are_back(folder):
    async with running(folder, zones={name: FIVE[name] for name in "abcd"}, rounds=20, deadlineSeconds=1) as federation:
        await federation.until(lambda progress: progress.round >= 1)
        for name in "bd":
            await federation.stop(name)
        await asyncio.sleep(5)
        assert federation.progress.message.endswith("2 of the 3 hospitals needed are ready; waiting for b, d")
        await federation.start("d")
        assert members((await federation.finished())[0])[-1] == "acd"


@pytest.mark.parametrize("spoil", ["envelopes", "scheme key"])
@in_a_loop
async def test_a_key_that_only_its_maker_can_use_is_named_before_others_train(folder, monkeypatch, spoil):
    if spoil == "envelopes":
        monkeypatch.setattr(TaskKey, "wrap", lambda key, _: "00")
    else:
        monkeypatch.setattr(CIPHERS["BFV"], "new_secret_key", lambda: b"junk")
    async with running(folder) as federation:
        progress = await federation.until(lambda progress: progress.stuck)
    assert (progress.reason, progress.epsilon) == ("BadKey", None)
    assert "the key that a made" in progress.message


@in_a_loop
async def test_garbage_in_every_round_does_not_use_up_the_task(folder, monkeypatch):
    spoil_uploads(monkeypatch, "b", lambda way: carrier_for(way.encoding, secret_key("BFV")))
    async with running(folder, rounds=40) as federation:
        result, _ = await federation.finished()
    assert (result.phase, len(result.rounds)) == ("Failed", 8)


@in_a_loop
async def test_a_publisher_key_that_nothing_can_be_wrapped_for_stops_the_start(folder):
    async with running(folder, encryption={"publisherKey": "A" * 43 + "="}) as federation:
        assert (await federation.until(lambda progress: progress.stuck)).reason == "BadPublisherKey"
