"""Bring a task from its declaration, or from the ledger after a restart, to where rounds can run."""

import asyncio
import time
from collections import defaultdict
from datetime import UTC, datetime

from fedchain.aggregation.checkpoint import Checkpoint, Stamp
from fedchain.aggregation.headroom import guard_bits
from fedchain.api.task import BUILT_IN_MODELS
from fedchain.audit import sameness
from fedchain.blob import Blob
from fedchain.data.cache import Cache
from fedchain.data.examples import Examples
from fedchain.data.schema import ECG_CLASSES, Layout, Schema, name_key
from fedchain.federation.changes import Changes
from fedchain.federation.coordinator.admission import Wait
from fedchain.federation.coordinator.board import Board, Started
from fedchain.federation.coordinator.ending import end_task
from fedchain.federation.coordinator.evaluation import Published
from fedchain.federation.coordinator.inheritance import Earlier, find_earlier
from fedchain.federation.coordinator.referee import Referee
from fedchain.federation.messages import Acceptance, Offer
from fedchain.learning.beginning import Beginning, begin, prepared
from fedchain.learning.frozen import Frozen
from fedchain.ledger.base import Ledger
from fedchain.store.base import Store
from fedchain.tensors import FORMAT_VERSION
from fedchain_chaincode.queries import FindTask, GetStanding, ListHandovers, ListMembers, ListRounds, ListSubmissions
from fedchain_chaincode.records import MILLION, Submission, Task, Weights
from fedchain_chaincode.transactions import CreateTrainingTask

# Once enough have accepted, how long the first round waits for the rest. Later ones join at a later round.
_GRACE_SECONDS = 10
_LOOK_SECONDS = 2


async def load(board: Board, ledger: Ledger, store: Store) -> None:
    if task := await ledger.call(FindTask(task=board.uid)):
        initial = await asyncio.to_thread(lambda: Checkpoint.head_of(store.get(task.initial_checkpoint)))
        standing = await ledger.call(GetStanding(task=board.uid))
        board.members = {member.hospital: member for member in await ledger.all(ListMembers(task=board.uid))}
        board.note_handovers(await ledger.all(ListHandovers(task=board.uid)))
        offer = Offer.model_validate_json(task.terms)
        if offer.inheritance and not board.handovers:
            board.earlier = await find_earlier(offer.inheritance.task, ledger, store)
        referee = await _referee(board, ledger, Referee(offer.spec, task.quorum))
        board.started, board.standing = Started(task, offer, initial.card, referee), standing
    board.loaded = True
    board.changes.notify()


async def _referee(board: Board, ledger: Ledger, referee: Referee) -> Referee:
    """Shown every closed round again."""
    by_round: dict[int, list[Submission]] = defaultdict(list)
    for submission in await ledger.all(ListSubmissions(task=board.uid)):
        by_round[submission.round].append(submission)
    for each in await ledger.all(ListRounds(task=board.uid)):
        board.submissions = {}
        for submission in by_round[each.number]:
            board.note(submission)
        if each.outcome:
            referee.judge(each, each.outcome, by_round[each.number], board.members)
            referee.enforce(each, each.outcome)
    return referee


def _store_beginning(
    offer: Offer, schema: Schema, published: dict[str, Published], earlier: Earlier | None, store: Store, cache: Cache
) -> dict[str, str]:
    """The CIDs of the first checkpoint and the evaluation sets."""
    contents, model = {use: store.get(each.cid) for use, each in published.items()}, offer.spec.model
    weights = contents.pop("weights", None)
    sets = {use: Examples.unpack(content.read()) for use, content in contents.items()}
    if earlier:
        card = earlier.checkpoint.card.model_copy(update={"version": FORMAT_VERSION, "model": model, "data": schema})
        frozen = Frozen(store.get(card.frozen) if card.frozen else None, cache)
        beginning = Beginning(Checkpoint(card, earlier.checkpoint.weights), frozen, prepared(card, frozen, sets))
    else:
        beginning = begin(offer.spec, schema, sets, weights, cache)
    if beginning.frozen.content:
        store.put(beginning.frozen.content)
    cids = {use: each.cid for use, each in published.items()}
    if beginning.checkpoint.card.embedding:
        cids |= {use: store.put(Blob(each.pack())) for use, each in beginning.evaluation.items()}
    return cids | {"checkpoint": store.put(beginning.checkpoint.pack(Stamp(task=offer.task, round=0)))}


async def start(board: Board, ledger: Ledger, store: Store, cache: Cache) -> None:
    if not (agreed := await _agreement(board, ledger, store)):
        return
    offer, schema = agreed
    selected, published = len(board.declared.hospitals), board.publications()
    # Raises if a sum over all of them could not be exact.
    guard_bits(selected)
    assert not isinstance(published, Wait) and not isinstance(board.earlier, Wait)
    if offer.spec.model.name not in BUILT_IN_MODELS:
        board.show(Wait("PreparingModel", f"loading {offer.spec.model.name}, and preparing any evaluation data for it"))
    cids = await asyncio.to_thread(_store_beginning, offer, schema, published, board.earlier, store, cache)
    board.show(None)
    rewards, target = offer.spec.rewards, offer.spec.target_accuracy
    task = Task(
        version=2,
        uid=board.uid,
        defaulted=sameness.defaulted(offer.spec),
        parent=board.earlier.uid if board.earlier else None,
        left_out_columns=schema.left_out or None,
        name=board.declared.name,
        terms=offer.model_dump_json(exclude_none=False),
        rounds=offer.spec.rounds,
        quorum=offer.spec.needed_in_a_round(selected),
        min_group=offer.spec.encryption.min_group if offer.spec.encryption.is_on else None,
        classes=schema.classes,
        max_staleness=offer.spec.asynchronous.max_staleness if offer.spec.asynchronous else 0,
        initial_checkpoint=cids["checkpoint"],
        target_accuracy=max(1, round(target * MILLION)) if target else None,
        pool=rewards.pool if rewards else 0,
        weights=Weights(**rewards.weights.plain()) if rewards else Weights(),
        validation_set=cids.get("validation"),
        test_set=cids.get("test"),
        started_at=datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
    )
    await ledger.call(CreateTrainingTask(task=task))
    await load(board, ledger, store)


async def _look_for_earlier(board: Board, ledger: Ledger, store: Store) -> None:
    while (name := board.spec.model.start_from) != (board.earlier.name if isinstance(board.earlier, Earlier) else None):
        found = await find_earlier(name, ledger, store) if name else None
        if not isinstance(found, Wait) or found != board.earlier:
            board.earlier = found
            board.changes.notify()
        if isinstance(found, Wait):
            return
    if not name:
        board.earlier = None


async def _look_for_finished_run(board: Board, ledger: Ledger, store: Store) -> None:
    """Before any hospital has an offer, so that manifests which are applied again cost nothing."""
    while (spec := board.spec) != board.compared and not board.finished_run:
        task = None if board.declared.is_explicit else await sameness.finished_run(ledger, board.declared.name, spec)
        if task:
            # A crash may have come between its end and its settlement.
            await end_task(ledger, store, task, "Failed", "")
            run = Board(task.uid, board.declared, {}, Changes(), Changes(), board.register)
            await load(run, ledger, store)
            board.finished_run = run
        else:
            board.compared = spec
        board.changes.notify()


async def _agreement(board: Board, ledger: Ledger, store: Store) -> tuple[Offer, Schema] | None:
    """None for a task that has finished before."""
    enough_since = None
    while True:
        await _look_for_finished_run(board, ledger, store)
        if board.finished_run:
            return None
        await _look_for_earlier(board, ledger, store)
        if board.compared != board.spec:
            continue
        proposal = board.proposal()
        if isinstance(proposal, Wait):
            wait: Wait | None = proposal
        else:
            admission = board.admission(*proposal)
            wait = board.shortfall(admission)
        if wait or board.declared.spec.suspend:
            enough_since = None
            board.show(wait)
            await board.changes.wait(_LOOK_SECONDS if isinstance(board.earlier, Wait) else None)
            continue
        enough_since = enough_since or time.monotonic()
        left = enough_since + _GRACE_SECONDS - time.monotonic()
        if admission.silent and left > 0:
            await board.changes.wait(left)
            continue
        assert admission.layout and not isinstance(proposal, Wait)
        offer, layout = proposal[0], admission.layout
        answers = (board.heard[name].report.answer for name in admission.accepted)
        layouts = [each.layout for each in answers if isinstance(each, Acceptance)]
        return offer, _informed_by(layout, layouts).with_classes(offer.classes or ECG_CLASSES)


def _informed_by(layout: Layout, hospitals: list[Layout]) -> Layout:
    """With the columns that any hospital left out, and the missing codes that all of them declare."""
    named = {name for each in hospitals for name in each.left_out if name_key(name) not in layout.signature[1]}
    reading = layout.reading and layout.reading.with_codes_common_to(
        [each.reading for each in hospitals if each.reading]
    )
    return layout.without(sorted(named)).model_copy(update={"reading": reading})
