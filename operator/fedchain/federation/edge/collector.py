"""One zone's sum for one round."""

import asyncio
import time
from collections.abc import Iterable

from fedchain.aggregation.carriers import carrier_for
from fedchain.aggregation.encoding import BadUpdate
from fedchain.aggregation.gathering import gathering_for
from fedchain.blob import Blob
from fedchain.federation.edge.inspector import Finding, Inspector, refreshed
from fedchain.federation.messages import Assignment, Own
from fedchain_chaincode.records import Member, SignedReceipt, Submission
from fedchain_chaincode.transactions import receipt_fault
from fedchain_chaincode.world import require


class Collector:
    def __init__(self, assignment: Assignment, members: list[Member], is_repeat: bool = False) -> None:
        """A repeat gathers again what the ledger has already accepted."""
        self.task, self.assignment, self.is_repeat = assignment.encoding.task, assignment, is_repeat
        self.members, self.carrier = {member.hospital: member for member in members}, carrier_for(assignment.encoding)
        self._sum = gathering_for(self.carrier, assignment.keeps_each)
        self._complete, self._adding = asyncio.Event(), asyncio.Lock()
        self.inspector: Inspector | None = None
        self.began = time.monotonic()
        self._receipts: dict[str, SignedReceipt] = {}
        self._faults: dict[str, str] = {}
        self._findings: dict[str, Finding] = {}
        self._still_lack(set(self.members))

    def lacks(self, hospital: str) -> bool:
        return hospital in self._lacking

    @property
    def delivered(self) -> frozenset[str]:
        return frozenset(self._receipts)

    def narrow(self, awaited: Iterable[Member]) -> None:
        """Stop waiting for the others. What they have already sent stays."""
        self._still_lack(self._lacking & {member.hospital for member in awaited})

    def _still_lack(self, hospitals: set[str]) -> None:
        self._lacking = hospitals
        if not hospitals:
            self._complete.set()

    def takes(self, number: int) -> bool:
        return number == self.assignment.number or number in self.assignment.earlier

    def check(self, hospital: str, signed: SignedReceipt, own: Own) -> None:
        assignment, number = self.assignment, signed.receipt.round
        require(hospital in self.members, f"{hospital} was not picked for round {assignment.number}")
        require(self.takes(number) and number > own.counted, f"an update for round {number} is a replay, or too late")
        start = assignment.earlier.get(number, assignment.checkpoint)
        fault = receipt_fault(signed, self.members[hospital], self.task, number, start)
        require(not fault, str(fault))

    async def add(self, signed: SignedReceipt, upload: Blob | None, is_suspected: bool) -> None:
        """Take a checked receipt and its whole upload, or None for one that was too large. A repeat changes nothing."""
        hospital = signed.receipt.hospital
        async with self._adding:
            if not self.lacks(hospital):
                return
            try:
                await asyncio.to_thread(self._verify_and_add, signed, upload, is_suspected)
            except BadUpdate as error:
                self._faults[hospital] = str(error)
            self._receipts[hospital] = signed
            self._lacking.discard(hospital)
            self._still_lack(self._lacking)

    def _verify_and_add(self, signed: SignedReceipt, upload: Blob | None, is_suspected: bool) -> None:
        receipt, inspector = signed.receipt, self.inspector
        if upload is None:
            raise BadUpdate("it is larger than the model")
        if upload.digest != receipt.update:
            raise BadUpdate("it is not the update that its receipt names")
        if age := self.assignment.number - receipt.round:
            upload = refreshed(upload, receipt.round, receipt.examples, self.assignment.encoding)
        finding = (
            inspector.inspect(upload, self.members[receipt.hospital], is_suspected, age) if inspector else Finding()
        )
        if not finding.doubt:
            self._sum.add(upload, {receipt.hospital: receipt.examples})
        self._findings[receipt.hospital] = finding

    async def finish(self, zone: str) -> tuple[Submission, Blob]:
        await self._complete.wait()
        async with self._adding:
            return await asyncio.to_thread(self._submission, zone)

    def _submission(self, zone: str) -> tuple[Submission, Blob]:
        encoded, findings = self._sum.encoded(), self._findings.items()
        doubts = {name: each.doubt for name, each in findings if each.doubt}
        measured = {name: each for name, each in findings if each.conduct is not None}
        submission = Submission(
            task=self.task,
            round=self.assignment.number,
            zone=zone,
            receipts=[self._receipts[hospital] for hospital in sorted(self._receipts)],
            rejected=self._faults | doubts,
            doubted=sorted(doubts),
            improvements={name: each.improvement for name, each in measured.items() if name not in doubts},
            conduct={name: each.conduct for name, each in measured.items()},
            lengths={name: each.length for name, each in findings if each.length},
            sum=encoded.digest,
        )
        return submission, encoded
