"""What edges, hospitals and the operator are shown of a task."""

from fedchain.api.task import Phase
from fedchain.errors import listing
from fedchain.federation import messages as m
from fedchain.federation.coordinator.admission import Admission, Wait
from fedchain.federation.coordinator.board import Board
from fedchain.federation.coordinator.inheritance import Earlier
from fedchain.learning.scores import Figures


def common_view(board: Board) -> m.HospitalView:
    proposal, keys = board.proposal(), None
    if board.started and board.handovers:
        first, initial = board.handovers[0], board.started.task.initial_checkpoint
        keys = m.Keys(fingerprint=first.key, scheme_key=first.scheme_key, initial_checkpoint=initial)
    task = board.started.task if board.started else None
    sets = {"validation": task.validation_set, "test": task.test_set} if task else {}
    return m.HospitalView(
        offer=None if isinstance(proposal, Wait) else proposal[0],
        frozen=board.started.card.frozen if board.started else None,
        roster=board.roster()[0],
        evaluation={use: cid for use, cid in sets.items() if cid},
        keys=keys,
        assignment=board.collection.assignment if board.collection else None,
        opening=board.ballot.opening if board.ballot else None,
        scoring=board.scoring,
        ended=board.ended,
    )


def _own(board: Board, hospital: str) -> m.Own:
    request = board.key_request if board.key_request and board.key_request.sender == hospital else None
    earlier = board.earlier.envelopes if request and isinstance(board.earlier, Earlier) else {}
    return m.Own(
        report=board.heard[hospital].digest_of_report if hospital in board.heard else None,
        steps=board.receipts[hospital].steps if hospital in board.receipts else 0,
        counted=board.started.referee.counted.get(hospital, 0) if board.started else 0,
        heard=board.started.referee.heard.get(hospital, 0) if board.started else 0,
        is_suspected=bool(board.started and board.started.referee.is_suspect(hospital)),
        envelopes=board.envelopes.get(hospital, []),
        wrap_for=request.readers if request else None,
        earlier_envelopes=earlier.get(hospital, []),
        closes=bool(board.ballot and hospital in board.ballot.members),
    )


def zone_task(board: Board, zone: str) -> m.ZoneTask:
    awaited = board.collection.awaited() if board.collection else {}
    return m.ZoneTask(
        common=common_view(board),
        own={name: _own(board, name) for name in board.declared.hospitals if board.zones.get(name) == zone},
        awaited=[board.members[name] for name, home in awaited.items() if home == zone],
    )


def _phase(board: Board) -> tuple[Phase, Wait]:
    if board.standing and board.ended:
        return board.standing.phase, Wait(board.standing.phase, board.standing.reason)
    if board.declared.spec.suspend:
        return "Suspended", Wait("Suspended", "spec.suspend is true", stuck=True)
    if wanted := board.unreadable and board.unreadable.keys() & common_view(board).contents():
        return "Running", Wait("StoreError", f"{board.unreadable[min(wanted)]}; restore it", stuck=True)
    if board.started:
        return "Running", board.wait or Wait("Training", "the hospitals are training")
    return "Pending", board.wait or Wait("Starting", "the task is starting")


def progress(board: Board) -> m.TaskProgress:
    if run := board.finished_run:
        shown = progress(run)
        advice = "To train and spend again, delete it and apply it with another spec.attempt"
        message = f"this task finished before, as {run.uid}: {shown.message}. {advice}"
        return shown.model_copy(update={"message": message, "result_of": run.uid, "silent": "", "declined": ""})
    (phase, wait), proposal = _phase(board), board.proposal()
    admission = Admission(None) if isinstance(proposal, Wait) else board.admission(*proposal)
    common = m.TaskProgress(
        phase=phase,
        reason=wait.reason,
        message=wait.message,
        stuck=wait.stuck,
        spec=board.started.digests[1] if board.started else board.spec.digest(),
        declined=admission.reasons(),
        silent=listing(name for name in admission.silent if name in board.missing),
        warnings=listing((f"{name}: {words}" for name, words in admission.warnings.items()), "; ", 3),
    )
    if not (board.started and board.standing):
        return common.model_copy(
            update={"needs_evaluation": isinstance(board.publications(), Wait) or wait.reason == "BadEvaluationData"}
        )
    classes = board.started.card.data.classes
    spent = [float(receipt.spend.epsilon) for receipt in board.receipts.values() if receipt.spend]
    if board.standing.test and board.standing.test.noised:
        spent.append(board.spec.privacy.epsilon)
    return common.model_copy(
        update={
            "round": board.standing.closed,
            "validation": Figures.of(board.standing.validation, classes),
            "test": Figures.of(board.standing.test, classes),
            "epsilon": max(spent, default=None),
            "checkpoint": board.standing.checkpoint,
            "started_at": board.started.task.started_at,
        }
    )
