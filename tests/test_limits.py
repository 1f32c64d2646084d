"""What a server refuses, and that one caller's excess costs the others nothing."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from fedchain.blob import Blob
from fedchain.errors import Unreachable
from fedchain.federation import limits, protocol
from fedchain.federation import messages as m
from fedchain.federation.serving import Server
from fedchain.federation.transport import ENVELOPE, Client, encoded
from fedchain.identity.authority import Authority
from fedchain.identity.credentials import Role
from tests.federation import in_a_loop

ROUND = m.AboutRound(task="t", round=1)


@asynccontextmanager
async def serving():
    authority, server = Authority.create("cardio"), Server()

    async def spendings(*_):
        return m.Spendings(tasks=[])

    async def follow(*_):
        yield m.HospitalView()
        await asyncio.Event().wait()

    async def take(_, __, body):
        await body.take(1 << 30)
        return m.Nothing()

    server.answer(protocol.GET_SPENDINGS, spendings)
    server.stream(protocol.FOLLOW_TASK, follow)
    server.receive(protocol.SEND_UPDATE, take)
    async with AsyncExitStack() as stack:
        port = await stack.enter_async_context(
            server.listening("127.0.0.1:0", authority.issue(Role.EDGE, "north", "127.0.0.1"))
        )
        yield lambda name: stack.enter_async_context(Client(f"127.0.0.1:{port}", authority.issue(Role.HOSPITAL, name)))


def ask(client):
    return client.call(protocol.GET_SPENDINGS, m.Nothing())


@in_a_loop
async def test_a_hospital_that_calls_too_often_is_refused_for_that_second(monkeypatch):
    monkeypatch.setattr(limits, "MAX_CALLS_A_SECOND", 3)
    async with serving() as connect:
        greedy, other = await connect("a"), await connect("b")
        answers = await asyncio.gather(*(ask(greedy) for _ in range(30)), return_exceptions=True)
        assert "a makes more than 3 calls a second" in str(
            next(each for each in answers if isinstance(each, Exception))
        )
        assert await ask(other)
        await asyncio.sleep(1)
        assert await ask(greedy)


@in_a_loop
async def test_open_calls_count_over_all_of_a_hospital_s_connections():
    async with serving() as connect:
        first, second = await connect("a"), await connect("a")
        streams = [first.follow(protocol.FOLLOW_TASK, m.About(task="t")) for _ in range(limits.MAX_OPEN_CALLS)]
        await asyncio.gather(*map(anext, streams))
        with pytest.raises(Unreachable, match="a already has 128 calls open"):
            await ask(second)
        assert await ask(await connect("b"))
        await asyncio.gather(*(each.aclose() for each in streams))


@in_a_loop
async def test_connections_past_the_limit_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_CONNECTIONS", 2)
    async with serving() as connect:
        first, second, third = [await connect(name) for name in "abc"]
        assert await ask(first) == await ask(second)
        with pytest.raises(Unreachable):
            await ask(third)
        assert await ask(first)


@in_a_loop
async def test_a_message_past_the_limit_is_refused_but_an_upload_of_any_size_is_not():
    async with serving() as connect:
        client, content = await connect("a"), bytes(33 << 20)
        with pytest.raises(Unreachable, match="larger than max"):
            await client.call(protocol.GET_SPENDINGS, m.Certificate(pem="x" * len(content)))
        assert await client.upload(protocol.SEND_UPDATE, ROUND, Blob(content)) == m.Nothing()


@in_a_loop
async def test_stalled_uploads_do_not_hold_the_turnstile():
    async with serving() as connect:
        channels = [await (await connect(name))._line.channel() for name in "abcdef"]
        stalled = [each.stream_unary(protocol.SEND_UPDATE.path)() for each in channels]
        for call in stalled:
            await call.write(ENVELOPE.pack(False, len(encoded(ROUND)), 0) + encoded(ROUND) + b"first chunk")
        async with asyncio.timeout(20):
            assert await (await connect("g")).upload(protocol.SEND_UPDATE, ROUND, Blob(bytes(3 << 20))) == m.Nothing()
        assert not any(call.done() for call in stalled)
