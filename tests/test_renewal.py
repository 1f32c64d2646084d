"""Certificates that last seconds are renewed under running tasks."""

import asyncio
from datetime import timedelta

import pytest

from fedchain.errors import Unreachable
from fedchain.federation import messages as m
from fedchain.federation import protocol
from fedchain.federation.transport import Client
from fedchain.identity.credentials import Reread, Role
from tests.federation import Federation, in_a_loop, running

LIFE = timedelta(seconds=3)


class ShortLived(Federation):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.authority = self.authority.lasting(LIFE)

    def issue(self, *holder):
        """As the operator and the kubelet do."""
        held = [self.authority.issue(*holder)]

        def read():
            if not self.authority.stands_behind(held[0]):
                held[0] = self.authority.issue(*holder)
            return held[0]

        return Reread(read)


@in_a_loop
async def test_training_goes_on_with_everyone_through_two_lifetimes(folder):
    endless = {"rounds": 100_000, "privacy": {"enabled": False}, "training": {"localSteps": 1}}
    async with running(folder, kind=ShortLived, **endless) as federation:
        await federation.until(lambda progress: progress.round)
        async with Client(
            federation.addresses["coordinator"], federation.authority.issue(Role.OPERATOR, "x")
        ) as unrenewed:
            with pytest.raises(Unreachable, match="has expired"):
                async for _ in unrenewed.follow(protocol.WATCH, m.Nothing()):
                    pass
            with pytest.raises(Unreachable, match="has expired"):
                await unrenewed.call(protocol.DECLARE, m.Declaration())
        await asyncio.sleep(LIFE.total_seconds())
        reached = (await federation.until(bool)).round
        await federation.until(lambda progress: progress.round > reached + 2)
        rounds = (await federation.result()).rounds
    assert all(each.accepted == ["a", "b", "c"] for each in rounds)
