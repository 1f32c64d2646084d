"""What a hospital does for a task that it has accepted, as each view asks."""

import asyncio
import hashlib
import logging
from collections.abc import Awaitable, Callable, Iterator

from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.blob import Blob, Spool
from fedchain.data.cache import Cache
from fedchain.data.examples import Examples
from fedchain.errors import FedChainError
from fedchain.federation import messages as m
from fedchain.federation import protocol
from fedchain.federation.hospital.closer import Closed, close
from fedchain.federation.hospital.diary import Diary
from fedchain.federation.hospital.keys import Keyring
from fedchain.federation.hospital.participant import Participant
from fedchain.federation.hospital.peers import Peers
from fedchain.federation.transport import Client
from fedchain.identity.credentials import Credentials, Identity, load_key
from fedchain.identity.envelope import Opener
from fedchain.learning.frozen import Frozen
from fedchain.learning.network import Scorer
from fedchain.store.base import verified
from fedchain_chaincode.records import (
    Closing,
    Receipt,
    Release,
    SignedClosing,
    SignedHandover,
    SignedReceipt,
    SignedRelease,
    SignedTesting,
    Testing,
)
from fedchain_chaincode.signatures import sign

log = logging.getLogger(__name__)


async def fetch(edge: Client, task: str, cid: str) -> Blob:
    return verified(cid, await edge.download(protocol.FETCH, m.Content(task=task, cid=cid)))


class Duties:
    def __init__(
        self,
        offer: m.Offer,
        participant: Participant,
        edge: Client,
        credentials: Credentials,
        opener: Opener,
        cache: Cache,
        diary: Diary | None,
        peers_in: Callable[[m.HospitalView], Awaitable[Peers]],
    ) -> None:
        self._offer, self._participant, self._edge = offer, participant, edge
        self._name, self._signer = Identity.of(credentials.certificate).name, load_key(credentials.key)
        self._keyring, self._cache = Keyring(offer, opener), cache
        self._diary, self._peers_in = diary, peers_in
        self._start: tuple[str, Checkpoint] | None = None
        self._closed: Closed | None = None
        self._answered: m.Opening | None = None
        self._scorers: dict[str, Scorer] = {}

    async def do(self, view: m.HospitalView, report: m.Report) -> m.Report:
        """Returns the hospital's standing report, with whatever it now has to add."""
        keys, own = view.keys, view.own
        if keys and not self._keyring.is_ready:
            (await self._peers_in(view)).require_signed(self._offer, keys, self._participant.version == 1)
            opens = self._keyring.try_envelopes(keys, own.envelopes)
            if not (opens and self._keyring.take_scheme_key(await self._fetch(keys.scheme_key))):
                return report.model_copy(update={"unopened": len(own.envelopes)})
        if own.wrap_for and self._offer.spec.encryption.is_on:
            (await self._peers_in(view)).require_readers(own.wrap_for)
            if (inheritance := self._offer.inheritance) and not keys:
                if not self._participant.has_trained_for(inheritance.task):
                    # Only then does it know on what terms that model may be shown.
                    raise FedChainError("this hospital has no record of training the earlier task's model")
                earlier = await self._fetch(inheritance.checkpoint)
                await asyncio.to_thread(self._keyring.open_inheritance, earlier, own.earlier_envelopes)
            handover, sealed = await asyncio.to_thread(self._keyring.hand_over, self._name, own.wrap_for, keys)
            await self._edge.upload(
                protocol.SEND_KEY, SignedHandover(handover=handover, signature=sign(self._signer, handover)), sealed
            )
        if not self._keyring.is_ready:
            return report
        if view.assignment:
            await self._send_update(view.assignment, own, keys)
        if view.opening and view.opening != self._answered:
            await asyncio.to_thread((await self._peers_in(view)).require_openable, self._offer, view.opening)
            await self._close(view.opening, keys)
            self._answered = view.opening
        is_asked = view.scoring and (view.scoring.jury is None or self._name in view.scoring.jury)
        if view.scoring and is_asked and not report.has_concluded:
            answer = await self._score(view.scoring, keys) | {"release": await self._release(view.scoring, keys)}
            return report.model_copy(update=answer | {"has_concluded": True})
        return report

    def _signature(self, statement: Receipt | Closing) -> str:
        if self._diary:
            self._diary.note(statement)
        return sign(self._signer, statement)

    async def _fetch(self, cid: str) -> Blob:
        return await fetch(self._edge, self._offer.task, cid)

    async def _checkpoint(self, cid: str, keys: m.Keys | None) -> Checkpoint:
        """A hospital that closed the last round as the majority did has it already."""
        if self._closed and self._closed.closing.checkpoint == cid:
            self._start = cid, self._closed.checkpoint
        elif not self._start or self._start[0] != cid:
            content, key = await self._fetch(cid), self._keyring.key

            def opened() -> Checkpoint:
                if key and keys and cid != keys.initial_checkpoint:
                    return Checkpoint.unpack(key.unseal(content, "the checkpoint"))
                return self._keyring.with_inheritance(Checkpoint.unpack(content))

            self._start = cid, await asyncio.to_thread(opened)
        if (frozen := self._start[1].card.frozen) and not self._participant.frozen.content:
            self._participant.frozen = Frozen(await self._fetch(frozen), self._cache)
        return self._start[1]

    async def _scorer(self, cid: str, checkpoint: Checkpoint) -> Scorer:
        if cid not in self._scorers:
            content = await self._fetch(cid)
            self._scorers[cid] = await asyncio.to_thread(
                lambda: Scorer(checkpoint.card, Examples.unpack(content.read()), self._participant.frozen)
            )
        return self._scorers[cid]

    async def _send_update(self, assignment: m.Assignment, own: m.Own, keys: m.Keys | None) -> None:
        """The update is encrypted while it is sent. Its receipt comes last, once the ciphertext can be sent again."""
        participant, saved = self._participant, self._participant.unsent(assignment, own.heard)
        assignment = saved or assignment
        carrier, start = (
            self._keyring.carrier(assignment.encoding),
            None if saved else await self._checkpoint(assignment.checkpoint, keys),
        )
        self._closed = None

        def chunks() -> Iterator[bytes | SignedReceipt]:
            codes = participant.train(assignment, start, own.counted) if start else participant.saved_codes()
            saved = None if start else participant.saved_ciphertext()
            hashed, spool = hashlib.sha256(), Spool() if self._keyring.key and not saved else None
            for chunk in saved.chunks() if saved else carrier.encode(codes):
                hashed.update(chunk)
                if spool:
                    spool.write(chunk)
                yield chunk
            if spool:
                participant.save_ciphertext(spool.finish())
            receipt = participant.receipt(hashed.hexdigest())
            yield SignedReceipt(receipt=receipt, signature=self._signature(receipt))

        about = m.AboutRound(task=self._offer.task, round=assignment.number)
        await self._edge.upload(protocol.SEND_UPDATE, about, chunks())
        log.info("sent the update for round %d", assignment.number)

    async def _close(self, opening: m.Opening, keys: m.Keys | None) -> None:
        is_juror = self._name in opening.jury
        if not self._closed or (self._closed.closing.total, self._closed.is_juror) != (opening.total, is_juror):
            total, start = await self._fetch(opening.total), await self._checkpoint(opening.assignment.checkpoint, keys)
            scorer = await self._scorer(opening.score_on, start) if opening.score_on and is_juror else None

            def note_and_close() -> Closed:
                self._participant.note_opening(opening.assignment.number, opening.total)
                return close(self._name, self._offer, self._keyring, opening, start, total, scorer)

            self._closed = await asyncio.to_thread(note_and_close)
        closing, sealed = self._closed.closing, self._closed.sealed
        await self._edge.call(protocol.SEND_CLOSING, SignedClosing(closing=closing, signature=self._signature(closing)))
        if sealed and opening.uploader == self._name:
            offered = m.SealedCheckpoint(task=closing.task, round=closing.round, hospital=self._name)
            await self._edge.upload(protocol.SEND_CHECKPOINT, offered, sealed)

    async def _score(self, scoring: m.Scoring, keys: m.Keys | None) -> dict[str, object]:
        final = await self._checkpoint(scoring.checkpoint, keys)
        if scoring.lineage is not None:
            return {"score": await asyncio.to_thread(self._participant.score, final, scoring.lineage)}
        if not scoring.test_set:
            return {}
        score = await asyncio.to_thread((await self._scorer(scoring.test_set, final)).score, final.weights)
        testing = Testing(task=self._offer.task, hospital=self._name, checkpoint=scoring.checkpoint, score=score)
        return {"testing": SignedTesting(testing=testing, signature=sign(self._signer, testing))}

    async def _release(self, scoring: m.Scoring, keys: m.Keys | None) -> SignedRelease | None:
        if not (keys and self._offer.spec.encryption.publisher_key):
            return None
        if not (envelope := await asyncio.to_thread(self._keyring.release, await self._fetch(scoring.checkpoint))):
            return None
        release = Release(task=self._offer.task, hospital=self._name, checkpoint=scoring.checkpoint, envelope=envelope)
        signed = SignedRelease(release=release, signature=sign(self._signer, release))
        await asyncio.to_thread(self._participant.note_release, signed)
        return signed
