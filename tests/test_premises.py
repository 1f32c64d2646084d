"""A hospital on its own premises: joining, its policy, and being put out."""

import asyncio
import json
import os
import re
import socket
import subprocess
import sys
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from datetime import timedelta

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedchain.api.policy import Terms
from fedchain.api.task import TaskSpec
from fedchain.audit import bundle
from fedchain.audit.history import History
from fedchain.errors import FedChainError, Unreachable
from fedchain.federation import messages as m
from fedchain.federation import protocol, serving
from fedchain.federation.hospital.approvals import Approvals, Decision, code_of
from fedchain.federation.hospital.diary import Diary
from fedchain.federation.transport import Client, persist
from fedchain.identity.authority import Authority
from fedchain.identity.credentials import Identity, Role
from fedchain.identity.invitation import Invitation
from fedchain.premises import membership
from fedchain.premises.membership import Membership
from fedchain.premises.policy import read_policy
from fedchain.premises.service import Service
from fedchain_chaincode.world import Refused
from tests import samples
from tests.backends.proxy import proxy_to
from tests.federation import Federation, in_a_loop, running

PRIVATE = {"budget": {"epsilon": 3, "delta": 1e-5, "unit": "Patient"}, "oneRecordPerPatient": True}


def write_policy(folder, **terms):
    (folder / "policy.yaml").write_text(
        json.dumps({"datasets": samples.hospital("c", **PRIVATE)["spec"]["datasets"], **terms})
    )
    return folder / "policy.yaml"


class OverIPv6(Federation):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        try:
            socket.create_server(("::1", 0), family=socket.AF_INET6).close()
            self.host = "[::1]"
        except OSError:
            pytest.skip("this machine has no IPv6 loopback")
        self.authority = self.authority.lasting(timedelta(seconds=6))

    def issue(self, *holder):
        return self.authority.lasting(timedelta(days=1)).issue(*holder)


@pytest.mark.slow
@in_a_loop
async def test_a_hospital_joins_through_a_proxy_and_trains_on_its_own_terms(folder):
    async with (
        running(folder, kind=OverIPv6, remote="c", rounds=8) as federation,
        proxy_to(federation.addresses["south"]) as proxy,
    ):
        own = {"https_proxy": proxy.url, "no_proxy": "", "NO_PROXY": "", "FEDCHAIN_STATE": str(folder / "own")}
        command, environment = [sys.executable, "-m", "fedchain", "hospital"], os.environ | own

        async def hospital(*arguments):
            done = await asyncio.to_thread(
                subprocess.run, [*command, *arguments], env=environment, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stderr
            return done.stdout

        await federation.until(lambda progress: progress.reason == "WaitingForHospitals")
        token, policy = federation.invite().token(), write_policy(folder, models=["mlp"])
        assert "Joined as c" in (joined := await hospital("join", token[:70], token[70:]))
        first = Membership(folder / "own").credentials()
        with (folder / "log").open("w") as log:
            service = psutil.Popen([*command, "serve", policy], env=environment, stderr=log)
        try:
            await federation.until(
                lambda progress: "c declined: its policy does not allow the model linear" in progress.message
            )
            write_policy(folder, approveEachTask=True)
            await federation.until(lambda progress: "c declined: it waits for a person" in progress.message)
            family = [service, *service.children(recursive=True)]
            assert not any(one.status == "LISTEN" for each in family for one in each.net_connections())
            listed = await hospital("tasks")
            assert "epsilon: 1.0" in listed
            members = dict(re.findall(r"(\w+): (sha256:\w+)", listed))
            assert (list(members), members["c"] in joined) == (["a", "b", "c"], True)
            write_policy(folder, approveEachTask=True, members=members | {"b": members["a"]})
            await federation.until(lambda progress: "members do not have the fingerprint of b" in progress.message)
            write_policy(folder, approveEachTask=True, members=members)
            await hospital("approve", re.search(r"code (\w+)", listed)[1])
            await federation.until(lambda progress: progress.round >= 2)
            tunnels = proxy.tunnels
            proxy.drop()
            result, _ = await federation.finished()
        finally:
            service.terminate()
            service.wait()
        assert not psutil.wait_procs(family, 10)[1] or all(
            each.status() == "zombie" for each in family if each.is_running()
        )
        assert [each.accepted for each in result.rounds] == [["a", "b", "c"]] * 8
        assert proxy.tunnels > tunnels
        assert Membership(folder / "own").credentials().expires > first.expires
        assert not re.search("PRIVATE KEY|fedchain1", (folder / "log").read_text())

        bundle.save(folder / "out", await federation.files())
        assert "agrees with the 8 rounds that c signed" in await hospital("verify", folder / "out")
    history = History.model_validate_json((folder / "out" / bundle.HISTORY_FILE).read_bytes())
    diary, key = Diary(Membership(folder / "own").folder, federation.uid), Identity.of(first.certificate).public_key
    rounds = history.rounds
    for changed, words in [
        (rounds[:-1], "lacks round 8"),
        ([rounds[0].model_copy(update={"total": rounds[1].total}), *rounds[1:]], "round 1 had another total"),
        ([*rounds[:-1], rounds[-1].model_copy(update={"checkpoint": rounds[0].checkpoint})], "another checkpoint"),
    ]:
        assert words in diary.difference(history.model_copy(update={"rounds": changed}), "c", key)
    assert "another key" in diary.difference(history, "a", key)


@asynccontextmanager
async def waiting(folder):
    async with running(folder, remote="bc", without=["a", "publisher"]) as federation:
        yield federation


async def seat_of(state):
    own = Membership(state)
    async with (
        Client(own.record().edge, own.credentials()) as edge,
        aclosing(edge.follow(protocol.FOLLOW_SEAT, m.Nothing())) as seats,
    ):
        return await anext(seats)


@in_a_loop
async def test_a_hospital_that_joins_another_consortium_leaves_the_first_at_once(folder):
    async with waiting(folder) as first, waiting(folder) as second:
        await (own := Membership(folder / "own")).join(first.invite(), False)
        service = Service(own.state, write_policy(folder))
        listening = asyncio.create_task(persist(service._listen))
        try:
            for federation in (first, second):
                if federation is second:
                    await own.join(second.invite(), True)
                async with asyncio.timeout(10):
                    while list(service._asked or ()) != [federation.uid]:
                        await service._changes.wait()
        finally:
            listening.cancel()


def test_a_path_that_starts_with_a_tilde_is_a_name(tmp_path):
    (file := tmp_path / "policy.yaml").write_text("datasets: [{name: a, format: WFDB, path: ~export, trial: true}]")
    assert read_policy(file).datasets[0].path == str(tmp_path / "~export")


@in_a_loop
async def test_a_used_expired_or_foreign_invitation_is_refused(folder, monkeypatch):
    async with waiting(folder) as federation:
        used, own, thief = federation.invite(), Membership(folder / "own"), Membership(folder / "thief")
        assert await own.join(used, False)
        assert not await own.join(used, False)
        await federation.stop("coordinator")
        await federation.start("coordinator")
        with pytest.raises(FedChainError, match="has been used"):
            await persist(lambda: thief.join(used, False))

        monkeypatch.setattr(membership, "_JOIN_SECONDS", 0.3)
        expired, foreign = federation.invite(seconds=-5), federation.invite(authority=Authority.create("cardio"))
        with pytest.raises(FedChainError, match="expired at"):
            await thief.join(expired, False)
        with pytest.raises(FedChainError, match="not this invitation's consortium"):
            await thief.join(foreign, False)
        with pytest.raises(FedChainError, match="add --replace"):
            await own.join(foreign, False)
        # A program that makes none of those checks gets no further.
        for shown in (expired.credentials, replace(foreign.credentials, authority=used.credentials.authority)):
            async with Client(used.edge, shown) as edge:
                with pytest.raises(Unreachable):
                    await edge.call(protocol.ENROL, m.Application(hospital="c", public_key="04"))
        async with Client(used.edge, federation.invite().credentials) as edge:
            with pytest.raises(Refused, match="c cannot enrol b"):
                await edge.call(protocol.ENROL, m.Application(hospital="b", public_key="04"))
            with pytest.raises(Refused, match="invitee may not call"):
                await edge.call(protocol.GET_SPENDINGS, m.Nothing())
        assert (await persist(lambda: seat_of(own.state))).tasks == {federation.uid: "vitals"}


@pytest.mark.parametrize(
    ("how", "words"),
    [("deleted", "not a hospital of the zone"), ("made anew", "deleted and made anew"), ("replaced", "last joined")],
)
@in_a_loop
async def test_a_revoked_hospital_loses_its_open_streams_and_all_else(folder, how, words):
    async with waiting(folder) as federation:
        await (own := Membership(folder / "own")).join(federation.invite(), False)
        await persist(lambda: seat_of(own.state))
        async with Client(own.record().edge, own.credentials()) as edge:
            streams = [
                edge.follow(protocol.FOLLOW_SEAT, m.Nothing()),
                edge.follow(protocol.FOLLOW_TASK, m.About(task=federation.uid)),
            ]
            for stream in streams:
                await anext(stream)
            if how == "replaced":
                await Membership(folder / "other").join(federation.invite(), False)
            elif how == "deleted":
                del federation.zones["c"]
            else:
                federation.seats["c"] = m.Seat(membership="later", is_remote=True)
            federation.edit()
            for stream in streams:
                with pytest.raises(Unreachable, match="revoked"):
                    async for _ in stream:
                        pass
            with pytest.raises(Refused, match=words):
                await edge.call(protocol.GET_SPENDINGS, m.Nothing())
            with pytest.raises(Refused, match=words):
                await own.renew()


@in_a_loop
async def test_a_hospital_that_was_away_too_long_is_told_how_to_return_and_keeps_its_key(folder):
    async with waiting(folder) as federation:
        lasting, federation.authority = federation.authority, federation.authority.lasting(timedelta(seconds=-1))
        federation.issue = lasting.issue
        await federation.stop("coordinator")
        await federation.start("coordinator")
        own = Membership(folder / "own")
        await own.join(federation.invite(), False)
        with pytest.raises(FedChainError, match=r"expired at .* kubectl fedchain invite c, .* the same --state"):
            own.require_current()
        key, record = own.credentials().key, own.folder
        federation.authority = lasting
        await federation.stop("coordinator")
        await federation.start("coordinator")
        # Under another name, too.
        await own.join(federation.invite("b"), False)
        own.require_current()
        assert (own.credentials().key, own.folder) == (key, record)


@in_a_loop
async def test_a_hospital_of_another_release_is_told_so_and_so_is_the_operator(folder, monkeypatch):
    async with waiting(folder) as federation:
        await (own := Membership(folder / "own")).join(federation.invite(), False)
        await persist(lambda: seat_of(own.state))
        ours, real = serving.RELEASE, serving._release_of
        for release, fits in ((ours.rsplit(".", 1)[0] + ".99", True), ("99.0.0", False)):
            monkeypatch.setattr(
                serving,
                "_release_of",
                lambda context, release=release: (
                    release if "hospital" in str(context.auth_context()["x509_subject"]) else real(context)
                ),
            )
            if fits:
                assert await seat_of(own.state)
        with pytest.raises(Refused, match=f"c runs FedChain 99.0.0 and the hub {ours}: it needs"):
            await seat_of(own.state)
        await federation.until(
            lambda _: (contact := federation.director.contacts.get("c")) and contact.release == "99.0.0"
        )
        assert federation.director.contacts["b"] is None


@given(st.data())
def test_a_damaged_token_is_named_and_never_quoted(data):
    invitation = Invitation("edge.example.org:443", Authority.create("cardio").issue(Role.INVITEE, "c"))
    token = invitation.token()
    cut = data.draw(st.integers(0, 1200))
    assert Invitation.parse(f" {token[:cut]}\r\n {token[cut:]}\n") == invitation
    for damaged in (token[:cut], token[:cut] + token[cut + 3 :]):
        with pytest.raises(FedChainError, match=r"^(that is not an invitation|the invitation is damaged)[^_]{20,40}$"):
            Invitation.parse(damaged)


@pytest.mark.parametrize(
    ("terms", "encryption", "words"),
    [
        ({}, {}, None),
        ({}, {"scheme": "None"}, "requires encryption"),
        ({}, {"minGroup": 2}, "minGroup of at least 3"),
        ({"minGroup": 5}, {"scheme": "CKKS", "minGroup": 4}, "at least 5"),
        ({"requireEncryption": False, "models": ["linear"]}, {"scheme": "None"}, None),
        ({"models": []}, {}, "does not allow the model linear"),
    ],
)
def test_the_terms(terms, encryption, words):
    objection = Terms(**terms).objection(TaskSpec(**samples.task(encryption=encryption)["spec"]))
    assert words in objection if words else objection is None


def test_an_approval_is_of_the_terms_that_were_shown(tmp_path):
    def offer(**spec):
        return m.Offer.of("uid", "study", TaskSpec(**samples.task(**spec)["spec"]), 3, None)

    approvals, terms, shown, swapped = (
        Approvals(tmp_path),
        Terms(approve_each_task=True),
        offer(),
        offer(privacy={"epsilon": 2}),
    )
    assert "offers no dataset vitals" in approvals.objection(shown, terms, "other")
    assert "waits for a person" in approvals.objection(shown, terms, "vitals")
    approvals.decide(code_of(shown).upper(), Decision())
    assert approvals.objection(shown, terms, "vitals") is None
    assert "waits for a person" in approvals.objection(swapped, terms, "vitals")
    with pytest.raises(FedChainError, match="terms have changed"):
        approvals.decide(code_of(shown), Decision())
    approvals.decide(code_of(swapped), Decision(refusal="too much"))
    assert approvals.objection(swapped, Terms(), "vitals") == "a person there refused it: too much"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "one YAML mapping"),
        ("datasets: []", "datasets"),
        ("datasets: [{name: a, format: WFDB, path: x, trial: true}]\nmodels:\n# - mlp", "models has no value"),
        ("datasets: [{name: a, format: WFDB, path: x}]", "needs either a budget"),
        (
            "datasets: [{name: a, format: WFDB, path: x, trial: true}]\napproveEachtask: true",
            "unknown field approveEachtask",
        ),
    ],
)
def test_a_bad_policy_is_refused_with_its_cause(tmp_path, text, words):
    (tmp_path / "policy.yaml").write_text(text)
    with pytest.raises(FedChainError, match=f"policy.yaml: .*{words}"):
        read_policy(tmp_path / "policy.yaml")
