"""What is particular to a real Fabric network. The contract's own rules are in test_ledger.py."""

import asyncio
import time
import uuid
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial

import pytest

from fedchain.audit import bundle
from fedchain.audit.verify import Audit
from fedchain.errors import FedChainError, Unreachable
from fedchain.federation.records import open_fabric
from fedchain.federation.transport import persist
from fedchain.identity.credentials import Reread
from fedchain.ledger.fabric import admin, setup
from fedchain.ledger.fabric.gateway import FabricLedger
from fedchain.ledger.fabric.network import CHAINCODE, CHANNEL, Network
from fedchain.ledger.fabric.signer import Signer
from fedchain_chaincode import queries as q
from fedchain_chaincode.transactions import CreateTrainingTask
from fedchain_chaincode.world import Refused
from tests import samples
from tests.backends.fabric import Fabric
from tests.federation import in_a_loop, running
from tests.records import task_record

pytestmark = pytest.mark.xdist_group("backends")


def creation():
    return CreateTrainingTask(task=task_record())


async def _once_up(attempt):
    async with asyncio.timeout(30):
        while True:
            with suppress(FedChainError):
                return await attempt()
            await asyncio.sleep(0.1)


async def height(fabric):
    return await admin.ask(fabric.network.host, CHANNEL, "qscc", b"GetChainInfo", CHANNEL.encode())


@pytest.mark.slow
@in_a_loop
async def test_a_task_goes_on_while_every_node_restarts_and_gives_the_embedded_ledgers_model(fabric, kubo, tmp_path):
    samples.write_tables(tmp_path)
    nodes = [(group, name) for group in (fabric, kubo) for name in group.running]
    options = {"privacy": {"enabled": False}, "rounds": 3 * len(nodes) + 3, "rewards": {"pool": 1000}}
    async with running(tmp_path, **options) as federation:
        expected, model = await federation.finished()
    async with running(tmp_path, fabric=fabric, kubo=kubo, **options) as federation:
        for count, (group, name) in enumerate(nodes):
            await federation.until(lambda progress, count=count: progress.round > 3 * count)
            group.kill(name)
            group.start(name)
        result, same = await federation.finished()
        bundle.save(tmp_path / "out", await federation.files())
    assert (same, result.hospitals) == (model, expected.hospitals)
    assert all(check.holds for check in Audit(tmp_path / "out", None).checks())
    await fabric.set_up()
    kubo.wait()


@in_a_loop
async def test_a_majority_suffices_and_the_absent_peer_is_not_believed_until_it_catches_up(fabric):
    consortium, call = str(uuid.uuid4()), creation()
    settings, orderers = (
        fabric.settings(consortium, "coordinator", consortium),
        [each for each in fabric.running if "orderer" in each],
    )
    question = [b"FindTask", b"org0", consortium.encode(), q.FindTask(task=call.task.uid).canonical()]
    fabric.kill("org0")
    try:
        async with open_fabric(settings) as ledger:
            task = await ledger.call(call)
        for name in orderers:
            fabric.kill(name)
        fabric.start("org0")
        assert await _once_up(lambda: admin.ask(fabric.network.host, CHANNEL, CHAINCODE, *question)) == b"null"
        async with open_fabric(settings) as reader, open_fabric(settings) as refused:
            assert await reader.call(q.FindTask(task=task.uid)) == task
            assert (await refused.call(q.GetStanding(task=task.uid))).phase == "Running"
    finally:
        for name in {"org0", *orderers} - fabric.running.keys():
            fabric.start(name)
        await fabric.set_up()
    async with open_fabric(settings) as ledger:
        later = await ledger.call(creation())
        assert await ledger.call(q.FindTask(task=later.uid)) == later
    # Each has found the orderers again once it has the later task.
    question[-1] = q.FindTask(task=later.uid).canonical()
    async with asyncio.timeout(30):
        for member in fabric.network.members:
            while later.uid.encode() not in await admin.ask(member, CHANNEL, CHAINCODE, *question):  # noqa: ASYNC110
                await asyncio.sleep(0.1)


@in_a_loop
async def test_one_peer_alone_cannot_write(fabric):
    consortium, call, host = str(uuid.uuid4()), creation(), fabric.network.host
    settings = fabric.settings(consortium, "coordinator", consortium)
    signer = Signer(host.msp, fabric.network.client("coordinator", consortium))
    _, proposal = signer.proposal(
        CHANNEL, CHAINCODE, [b"CreateTrainingTask", b"org0", consortium.encode(), call.canonical()]
    )
    await admin.broadcast(
        fabric.network.orderers, admin.transaction(signer, proposal, [await admin.endorse(host, proposal)])
    )
    async with open_fabric(settings) as ledger:
        later = await ledger.call(creation())
        assert await ledger.all(q.ListTasks()) == [later]


@in_a_loop
async def test_other_organisations_and_consortia_can_read_but_not_write(fabric):
    consortium, network = str(uuid.uuid4()), fabric.network
    settings = fabric.settings(consortium, "coordinator", consortium)
    async with open_fabric(settings) as ledger:
        task = await ledger.call(creation())
    rival = Network(network.orderers, network.members[::-1], network.genesis)
    for msp, credentials in [
        (rival.host.msp, rival.client("coordinator", consortium)),
        (settings.msp, network.client("coordinator", "other")),
    ]:
        async with FabricLedger(settings, credentials) as ledger:
            ledger._signer = Signer(msp, credentials)
            assert await ledger.all(q.ListTasks()) == [task]
            with pytest.raises(Refused, match=r"^only the coordinator may call CreateTrainingTask$"):
                await ledger.call(creation())


@in_a_loop
async def test_a_client_outlives_its_first_certificate_and_a_node_comes_back_with_a_new_one(fabric):
    consortium, network = str(uuid.uuid4()), fabric.network
    brief = replace(network.host, authority=network.host.authority.lasting(timedelta(seconds=4)))
    holder = Reread(lambda: replace(network, members=[brief, *network.members[1:]]).client("coordinator", consortium))
    async with FabricLedger(fabric.settings(consortium, "coordinator", consortium), holder) as ledger:
        ends = holder.now().expires
        await ledger.call(creation())
        fabric.renew("org0")
        await fabric.set_up()
        await asyncio.sleep(ends - time.time())
        await persist(partial(ledger.call, creation()))
        assert len(await ledger.all(q.ListTasks())) == 2


@in_a_loop
async def test_setting_up_again_writes_nothing_and_a_missing_organisation_is_named(fabric):
    await fabric.set_up()
    before = await height(fabric)
    await fabric.set_up()
    assert await height(fabric) == before
    with pytest.raises(FedChainError, match="has the organisation late"):
        await setup.converge(replace(fabric.network, members=fabric.network.members[:2]))


@in_a_loop
async def test_the_set_up_resumes_after_each_of_its_writes(fabric, tmp_path, monkeypatch):
    """Every write that succeeds is reported as lost, so each attempt begins one step further on."""
    writes = []

    def forgetful(name, is_write):
        real = getattr(admin, name)

        async def call(*arguments):
            reply = await real(*arguments)
            if is_write(arguments):
                writes.append(name)
                raise Unreachable("cut off")
            return reply

        monkeypatch.setattr(admin, name, call)

    forgetful("ask", lambda arguments: arguments[3] in (b"JoinChain", b"InstallChaincode"))
    forgetful("broadcast", lambda _: True)
    with Fabric(tmp_path, organisations=1, orderers=1) as fresh:
        await fresh.set_up()
        fresh.add_organisation("second")
        await fresh.set_up()
        async with open_fabric(fresh.settings("c", "coordinator", "c")) as ledger:
            assert await ledger.call(creation())
    assert writes.count("ask") == 4
    assert writes.count("broadcast") >= 4
