"""A hospital's line to its edge, for one task."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from contextlib import aclosing, closing, suppress

from fedchain.audit.spending import Recorded
from fedchain.data.cache import Cache
from fedchain.data.examples import Examples
from fedchain.errors import DataError, FedChainError, Unreachable, Withdrawal
from fedchain.federation import messages as m
from fedchain.federation import protocol
from fedchain.federation.changes import newest, together
from fedchain.federation.hospital.acceptance import accept, as_offered, read_for, too_few
from fedchain.federation.hospital.approvals import Approvals
from fedchain.federation.hospital.book import Book, Unreconciled, lock_of
from fedchain.federation.hospital.certificate import Ticketed, keep_renewed
from fedchain.federation.hospital.diary import Diary
from fedchain.federation.hospital.duties import Duties, fetch
from fedchain.federation.hospital.holdout import HoldOut
from fedchain.federation.hospital.notices import compare_with_evaluation
from fedchain.federation.hospital.participant import Participant, Released
from fedchain.federation.hospital.peers import Peers
from fedchain.federation.hospital.reconciling import open_checked
from fedchain.federation.hospital.state import TaskState
from fedchain.federation.hospital.volume import signing_key
from fedchain.federation.settings import HospitalSettings
from fedchain.federation.transport import Client, persist
from fedchain.identity.credentials import Credentials, Holder, Identity
from fedchain.identity.envelope import HOSPITAL_FILE, Opener
from fedchain_chaincode.world import Refused, require

log = logging.getLogger(__name__)

_RECONSIDER_SECONDS = 5
_STATEMENT_SECONDS = 2


class Hospital:
    def __init__(
        self,
        settings: HospitalSettings,
        credentials: Credentials,
        edge: Client,
        on_detail: Callable[[str], None] | None,
    ) -> None:
        self._settings, self._credentials, self._edge, self._on_detail = settings, credentials, edge, on_detail
        identity, self._opener = Identity.of(credentials.certificate), Opener.kept_in(settings.state / HOSPITAL_FILE)
        self._name = identity.name
        self._own = m.Peer(hospital=self._name, public_key=identity.public_key, envelope_key=self._opener.public_key)
        self._peers: tuple[str | None, Peers] | None = None
        self._state: TaskState | None = None
        self._report: m.Report | None = None
        self._duties: Duties | None = None
        self._uncompared: Examples | None = None
        self._stated_at, self._declined, self._asked_for = -math.inf, "", ""

    def close(self) -> None:
        if self._state:
            self._state.book.close()
        self._state = self._duties = None

    async def serve(self) -> None:
        """Returns when the task has ended."""
        while True:
            try:
                async with aclosing(
                    newest(self._edge.follow(protocol.FOLLOW_TASK, m.About(task=self._settings.task)))
                ) as views:
                    while True:
                        async with asyncio.timeout(self._patience()):
                            view = await anext(views)
                        if view.ended:
                            return await self._leave()
                        await self._act(view)
            except TimeoutError:
                # Whatever made the hospital decline may have been put right since.
                self._report = None

    def _patience(self) -> float | None:
        answer = self._report and self._report.answer
        return _RECONSIDER_SECONDS if isinstance(answer, m.Decline) and not answer.final else None

    async def _act(self, view: m.HospitalView) -> None:
        if not (offer := view.offer):
            return
        require(offer.task == self._settings.task, "the offer is for another task")
        self._asked_for = offer.spec.dataset
        try:
            await self._require_allowed(offer, view)
            if not self._report or self._report.offer != offer.digest():
                recorded = (await self._edge.call(protocol.GET_SPENDINGS, m.Nothing())).tasks
                self._report = await asyncio.to_thread(self._consider, offer, view.own.steps, recorded)
                self._stated_at = -math.inf
            await self._tell(view)
            if self._duties and self._uncompared and view.evaluation:
                await self._compare(self._uncompared, view.evaluation)
            if self._duties and (report := await self._duties.do(view, self._report)) != self._report:
                self._report = report
                await self._tell(view)
        except Unreachable, Refused:
            raise
        except Exception as error:
            self._duties, self._stated_at = None, -math.inf
            decline = m.Decline(
                reason=self._public_words(error)[:2000],
                final=isinstance(error, Withdrawal),
                envelope_key=self._own.envelope_key,
            )
            if decline.reason != self._declined:
                log.warning("declining: %s", decline.reason)
            self._declined = decline.reason
            # The coordinator may have restarted before it could record the release.
            release = error.release if isinstance(error, Released) else None
            self._report = m.Report(task=offer.task, offer=offer.digest(), answer=decline, release=release)
            await self._tell(view)
            if self._state and not isinstance(error, Unreconciled):
                await asyncio.to_thread(self._state.withdraw)
        if time.monotonic() - self._stated_at > _STATEMENT_SECONDS:
            await self._state_budgets()

    async def _compare(self, examples: Examples, evaluation: dict[str, str]) -> None:
        sets = {use: await fetch(self._edge, self._settings.task, cid) for use, cid in evaluation.items()}
        words, self._uncompared = await asyncio.to_thread(compare_with_evaluation, examples, self._settings, sets), None
        if words and self._on_detail:
            self._on_detail(words)
        elif words and self._settings.dataset.trial:
            log.warning(words)

    async def _require_allowed(self, offer: m.Offer, view: m.HospitalView) -> None:
        settings = self._settings
        if settings.terms:
            words = Approvals(settings.state).objection(offer, settings.terms, settings.dataset.name)
            await self._peers_in(view)
            if words:
                raise FedChainError(words)

    async def _peers_in(self, view: m.HospitalView) -> Peers:
        if not self._peers or self._peers[0] != view.roster:
            settings = self._settings
            if not view.roster:
                raise FedChainError("the hub does not say who the task's hospitals are")
            roster = m.Roster.model_validate_json((await fetch(self._edge, settings.task, view.roster)).read())
            if settings.terms:
                Approvals(settings.state).note_peers(settings.task, roster.peers)
            self._peers = view.roster, Peers(roster, self._own, settings.terms.members if settings.terms else None)
        return self._peers[1]

    async def _state_budgets(self) -> None:
        """They follow from public settings and counts alone."""
        self._stated_at = time.monotonic()
        if self._state and self._settings.private_datasets:
            with suppress(Unreconciled):
                budgets = await asyncio.to_thread(self._state.book.balances, self._settings.private_datasets)
                if self._settings.terms:
                    # The hub has no need to know what else the policy holds.
                    budgets = [each for each in budgets if each.dataset == self._asked_for]
                await self._edge.call(protocol.SEND_STATEMENT, m.Statement(hospital=self._name, budgets=budgets))

    async def _leave(self) -> None:
        with suppress(Unreconciled):
            self._state = self._state or TaskState(Book(self._settings.state), self._settings.task)
            await asyncio.to_thread(self._state.book.release, [self._settings.task], for_good=True, is_own=True)
            await self._state_budgets()

    def _public_words(self, error: Exception) -> str:
        """The hub reads both reports and logs, so neither may quote a private record."""
        if self._settings.dataset.trial:
            return str(error) if isinstance(error, FedChainError) else f"{type(error).__name__}: {error}"
        if isinstance(error, DataError):
            if error.detail and self._on_detail:
                self._on_detail(str(error))
            return f"{error.cause}{'; fedchain data inspect, at the hospital, says more' if error.detail else ''}"
        if isinstance(error, FedChainError):
            return str(error)
        if self._on_detail:
            self._on_detail(repr(error))
        return getattr(error, "strerror", None) or getattr(error, "sqlite_errorname", None) or type(error).__name__

    def _consider(self, offer: m.Offer, recorded_steps: int, recorded: list[Recorded]) -> m.Report:
        settings, dataset = self._settings, self._settings.dataset
        self.close()
        state = self._state = TaskState(open_checked(settings.state, [*recorded, *settings.witnessed]), settings.task)
        if settings.private_datasets:
            state.book.note_datasets(settings.private_datasets)
        # Only under `fedchain run` is the hub the same person as the hospital.
        discreet = not dataset.trial and (bool(settings.terms) or not self._on_detail)
        cache = Cache.kept_in(settings.state)
        # A task goes on with the columns that it was accepted with.
        keeps_identifiers = bool((earlier := state.account()) and earlier.version == 1)
        examples = read_for(offer, dataset, settings.path, discreet, cache, keeps_identifiers)
        hold_out = HoldOut.of(offer.spec, dataset, as_offered(examples, dataset, settings.path, cache), settings.state)
        account = accept(offer, dataset, settings.private_datasets, examples, hold_out.split, recorded_steps, state)
        participant = Participant(self._name, offer, examples, hold_out, account, state)
        diary = Diary(settings.state, settings.task) if settings.terms else None
        self._duties = Duties(
            offer, participant, self._edge, self._credentials, self._opener, cache, diary, self._peers_in
        )
        acceptance = m.Acceptance(
            layout=examples.layout,
            examples=len(examples),
            patients=examples.patients,
            trial=dataset.trial,
            envelope_key=self._opener.public_key,
            warning=too_few(offer, examples, account.spending),
        )
        self._uncompared = examples if offer.spec.evaluation else None
        log.info("accepted the task, with %d examples", len(examples))
        return m.Report(task=offer.task, offer=offer.digest(), answer=acceptance)

    async def _tell(self, view: m.HospitalView) -> None:
        if self._report and self._report.digest() != view.own.report:
            await self._edge.call(protocol.REPORT, self._report)


async def serve_task(
    settings: HospitalSettings, holder: Holder, on_detail: Callable[[str], None] | None, is_far: bool = False
) -> None:
    """`on_detail` gets error text that may quote a record, for someone at the hospital. A Pod has no such reader."""
    with lock_of(settings.state, settings.task):
        async with Client(settings.edge, holder, is_far) as edge:
            with closing(Hospital(settings, holder.now(), edge, on_detail)) as hospital:
                await persist(hospital.serve)


async def run_hospital(
    settings: HospitalSettings, ticket: Holder, on_detail: Callable[[str], None] | None = None
) -> None:
    holder = Ticketed(settings.edge, ticket, signing_key(settings.state))
    await persist(holder.renew)
    await together(serve_task(settings, holder, on_detail), keep_renewed(holder, holder.renew))
