"""Stored content that the zone's hospitals need, loaded once for all of them."""

import asyncio
from collections.abc import Mapping

from fedchain.blob import Blob
from fedchain.federation import protocol
from fedchain.federation.messages import Content, HospitalView
from fedchain.federation.transport import Client
from fedchain_chaincode.world import require


class Contents:
    def __init__(self, coordinator: Client) -> None:
        self._coordinator = coordinator
        self._wanted: dict[Content, asyncio.Lock] = {}
        self._loaded: dict[Content, Blob] = {}
        self._totals: dict[str, Content] = {}

    def follow(self, views: Mapping[str, HospitalView]) -> None:
        # A majority can decide a round before the rest have asked for its total.
        self._totals = {uid: total for uid, total in self._totals.items() if uid in views and not views[uid].ended}
        self._totals |= {uid: Content(task=uid, cid=view.opening.total) for uid, view in views.items() if view.opening}
        named = {Content(task=uid, cid=cid) for uid, view in views.items() for cid in view.contents()}
        self._wanted = {each: self._wanted.get(each) or asyncio.Lock() for each in (*named, *self._totals.values())}
        self._loaded = {each: content for each, content in self._loaded.items() if each in self._wanted}

    async def get(self, content: Content) -> Blob:
        require(content in self._wanted, f"the task has no use for {content.cid} now")
        async with self._wanted[content]:
            if content not in self._loaded:
                loaded = await self._coordinator.download(protocol.LOAD, content)
                self._loaded[content] = loaded
            return self._loaded[content]
