"""Check an audit bundle offline, by putting its history through the contract again."""

import hashlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel, ValidationError

from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.audit import bundle
from fedchain.audit.history import History
from fedchain.audit.result import Result
from fedchain.blob import Blob
from fedchain.errors import FedChainError, listing
from fedchain.identity.authority import fingerprint, has_issued
from fedchain.identity.credentials import Identity, Role
from fedchain.ledger.memory import Memory
from fedchain.store.cid import cid_of
from fedchain_chaincode import transactions as t
from fedchain_chaincode.queries import GetRound, GetStanding
from fedchain_chaincode.records import Settlement, Submission
from fedchain_chaincode.signatures import is_signed_by
from fedchain_chaincode.world import Refused, require

_UNFINISHED = "; only a task that has ended has an audit bundle"
_HINTS = {
    bundle.HISTORY_FILE: _UNFINISHED,
    bundle.SEAL_FILE: _UNFINISHED,
    bundle.MODEL_FILE: f"; if it is sealed, use fedchain unseal, or check the folder {bundle.AUDIT_FOLDER} alone",
}


@dataclass(frozen=True)
class Check:
    name: str
    holds: bool
    words: str


class Audit:
    def __init__(self, folder: Path, authority: bytes | None) -> None:
        """The folder is a task's, or its audit bundle alone. A model or a result in it is checked either way."""
        self._folder, self._authority = folder, authority
        self._whole = (folder / bundle.AUDIT_FOLDER).exists() or not (folder / Path(bundle.HISTORY_FILE).name).exists()
        self.history = self._parse(History, bundle.HISTORY_FILE)

    def read(self, name: str) -> bytes:
        path = self._folder / (name if self._whole else Path(name).name)
        if not path.is_file():
            raise FedChainError(f"{path} is missing{_HINTS.get(name, '')}")
        return path.read_bytes()

    def _parse[M: BaseModel](self, kind: type[M], name: str) -> M:
        try:
            return kind.model_validate_json(self.read(name))
        except ValidationError as error:
            first = error.errors()[0]
            raise FedChainError(f"{name} is damaged: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None

    def checks(self) -> list[Check]:
        steps: dict[str, Callable[[], str]] = {
            "seal": self._seal,
            "receipts": self._receipts,
            "rounds": self._rounds,
            "model": self._model,
            "payouts": self._payouts,
            **({"result": self._result} if self._whole or (self._folder / bundle.RESULT_FILE).exists() else {}),
        }
        found = []
        for name, step in steps.items():
            try:
                found.append(Check(name, True, step()))
            except (Refused, FedChainError) as error:
                found.append(Check(name, False, str(error)))
            except (ValueError, LookupError, TypeError, ArithmeticError) as error:
                found.append(Check(name, False, f"the history makes no sense here: {error!r:.200}"))
        return found

    def is_sealed(self) -> bool:
        """Whether the seal's check holds, without the others."""
        try:
            return bool(self._seal())
        except Refused, FedChainError, ValueError:
            return False

    def _seal(self) -> str:
        seal = self._parse(bundle.Seal, bundle.SEAL_FILE)
        authority, certificate = (
            seal.authority.encode() if self._authority is None else self._authority,
            seal.certificate.encode(),
        )
        whose = f"the authority {fingerprint(authority)}"
        require(has_issued(authority, certificate), f"its certificate was not issued by {whose}")
        require(has_issued(seal.authority.encode(), certificate), "the authority that it names did not issue it")
        signer = Identity.of(certificate)
        require(signer.role == Role.COORDINATOR, f"it was made by the {signer.role} {signer.name}, not a coordinator")
        require(
            is_signed_by(signer.public_key, bundle.Sealed.of(self.history), seal.signature),
            "the history is not what the coordinator signed",
        )
        advice = (
            "" if self._authority else ", which the bundle itself names; pass --ca to check it against your own copy"
        )
        return f"signed by the coordinator of {signer.name}, under {whose}{advice}"

    def _receipts(self) -> str:
        members = {each.hospital: each for each in self.history.members}
        receipts = [signed for each in self.history.submissions for signed in each.receipts]
        forged = [
            f"{receipt.hospital} in round {receipt.round}"
            for each in receipts
            if (receipt := each.receipt).hospital not in members
            or not is_signed_by(members[receipt.hospital].public_key, receipt, each.signature)
        ]
        require(not forged, f"these do not carry their hospital's signature: {listing(forged)}")
        return f"{len(receipts):,} signed by {len(members)} hospitals"

    @cached_property
    def _replayed(self) -> Settlement:
        history, uid, ledger = self.history, self.history.task.uid, Memory()
        submissions: dict[int, list[Submission]] = defaultdict(list)
        for submission in history.submissions:
            submissions[submission.round].append(submission)
        waiting = {each.hospital: each for each in history.members}
        handovers, shared = list(history.handovers), []
        ledger.call(t.CreateTrainingTask(task=history.task))
        for number, stated in enumerate(history.rounds, 1):
            require(stated.number == number, f"round {stated.number} stands where round {number} should")
            try:
                newcomers = [waiting.pop(name) for name in stated.hospitals if name in waiting]
                opened = ledger.call(
                    t.OpenRound(
                        task=uid, number=number, hospitals=stated.hospitals, newcomers=newcomers, cap=stated.cap
                    )
                )
                # A handover needs only that its readers are members by then.
                while handovers and not waiting.keys() & {
                    handovers[0].handover.sender,
                    *handovers[0].handover.envelopes,
                }:
                    shared = ledger.call(t.ShareKey(signed=handovers.pop(0)))
                require(opened.checkpoint == stated.checkpoint, "it does not start from the last round's checkpoint")
                for submission in submissions.pop(number, ()):
                    recorded = ledger.call(t.SubmitModelUpdate(submission=submission), submission.zone)
                    require(recorded is submission, f"{submission.zone} submits twice")
                if stated.total:
                    ledger.call(t.FixTotal(task=uid, number=number, cid=stated.total.cid, zones=stated.total.zones))
                if stated.outcome:
                    ledger.call(t.EvaluateAndAggregate(task=uid, number=number, outcome=stated.outcome))
                require(ledger.call(GetRound(task=uid, number=number)) == stated, "its members are not its receipts'")
            except Refused as error:
                raise Refused(f"round {number}: {error}") from None
        end = history.standing
        require(len(history.rounds) == end.closed and not submissions, f"round {len(history.rounds) + 1} is missing")
        require(not waiting, f"{listing(waiting)} took part in no round")
        require(shared == history.handovers, "the handovers are not all of one key")
        if end.phase == "Running":
            raise Refused("the task has not ended")
        ledger.call(
            t.FinishTask(
                task=uid,
                phase=end.phase,
                model=end.model,
                reason=end.reason,
                test=end.test,
                testings=end.testings,
                releases=end.releases,
            )
        )
        settlement = ledger.call(t.DistributeReward(task=uid))
        require(ledger.call(GetStanding(task=uid)) == end, "the task's end does not follow from its rounds")
        return settlement

    def _rounds(self) -> str:
        assert self._replayed
        signed = ", each commit signed by a majority of its members" if self.history.task.min_group else ""
        return f"{len(self.history.rounds):,} in one chain, from {self.history.task.initial_checkpoint}{signed}"

    def _model(self) -> str:
        standing, content = self.history.standing, self.read(bundle.CHECKPOINT_FILE)
        require(cid_of(Blob(content)) == standing.checkpoint, f"{bundle.CHECKPOINT_FILE} is not the last round's")
        # A sealed checkpoint is tied to its model by the signatures that the rounds' check has verified.
        is_plain = not self.history.task.min_group
        digests = {"the last checkpoint": Checkpoint.unpack(Blob(content)).model_digest()} if is_plain else {}
        if (self._whole and standing.committed and standing.model) or (self._folder / bundle.MODEL_FILE).exists():
            digests[bundle.MODEL_FILE] = hashlib.sha256(self.read(bundle.MODEL_FILE)).hexdigest()
        for what, digest in digests.items():
            require(digest == standing.model, f"{what} is not the model that the ledger names")
        if bundle.MODEL_FILE in digests and (
            cid := Checkpoint.from_export(self.read(bundle.MODEL_FILE), "").card.frozen
        ):
            require(cid_of(Blob(self.read(bundle.FROZEN_FILE))) == cid, f"{bundle.FROZEN_FILE} is not the model's")
        if not standing.model:
            return "no round was committed"
        return f"SHA-256 {standing.model}" + (
            "" if bundle.MODEL_FILE in digests else f"; there is no {bundle.MODEL_FILE} here to check"
        )

    def _payouts(self) -> str:
        stated = self.history.settlement
        try:
            due = self._replayed
        except Refused:
            raise Refused("they cannot be recomputed, because the rounds do not hold") from None
        if not stated:
            raise Refused("the task is not settled")
        wrong = [
            f"{name} is paid {stated.payouts.get(name)} and is due {due.payouts.get(name)}"
            for name in sorted(stated.payouts | due.payouts)
            if stated.payouts.get(name) != due.payouts.get(name)
        ]
        require(not wrong, listing(wrong, "; "))
        require(stated == due, f"the refund should be {due.refunded}, with the weights {due.weights}")
        return f"{sum(due.payouts.values()):,} paid and {due.refunded:,} refunded, as recomputed"

    def _result(self) -> str:
        stated = self._parse(Result, bundle.RESULT_FILE).plain()
        derived = Result.of(self.history).plain()
        differing = [field for field in stated | derived if stated.get(field) != derived.get(field)]
        require(not differing, f"{bundle.RESULT_FILE} differs from the history in {listing(differing)}")
        return f"{bundle.RESULT_FILE} follows from the history"
