"""One zone's sum for one round."""

import asyncio
from collections.abc import Callable, Iterable

from fedchain.aggregation.carriers import carrier_for
from fedchain.aggregation.encoding import BadUpdate
from fedchain.aggregation.gathering import gathering_for
from fedchain.api.task import StrategySpec
from fedchain.blob import Blob
from fedchain.federation.messages import Assignment
from fedchain_chaincode.records import Member, SignedReceipt, Submission
from fedchain_chaincode.transactions import receipt_fault
from fedchain_chaincode.world import require

Measure = Callable[[Blob], int]


class Collector:
    def __init__(self, assignment: Assignment, members: list[Member], strategy: StrategySpec) -> None:
        self.task, self.assignment, self.carrier = (
            assignment.encoding.task,
            assignment,
            carrier_for(assignment.encoding),
        )
        self.members = {member.hospital: member for member in members}
        self._complete = asyncio.Event()
        self.strategy, self._sum = strategy, gathering_for(self.carrier, strategy)
        self._receipts: dict[str, SignedReceipt] = {}
        self._rejected: dict[str, str] = {}
        self._improvements: dict[str, int] = {}
        self._adding = asyncio.Lock()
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

    def check(self, hospital: str, signed: SignedReceipt) -> None:
        require(hospital in self.members, f"{hospital} was not picked for round {self.assignment.number}")
        fault = receipt_fault(
            signed, self.members[hospital], self.task, self.assignment.number, self.assignment.checkpoint
        )
        require(not fault, str(fault))

    async def add(self, signed: SignedReceipt, upload: Blob | None, measure: Measure | None) -> None:
        """Take a checked receipt and its whole upload, or None for one that was too large. A repeat changes nothing."""
        hospital = signed.receipt.hospital
        async with self._adding:
            if not self.lacks(hospital):
                return
            try:
                await asyncio.to_thread(self._verify_and_add, signed, upload, measure)
            except BadUpdate as error:
                self._rejected[hospital] = str(error)
            self._receipts[hospital] = signed
            self._lacking.discard(hospital)
            self._still_lack(self._lacking)

    def _verify_and_add(self, signed: SignedReceipt, upload: Blob | None, measure: Measure | None) -> None:
        if upload is None:
            raise BadUpdate("it is larger than the model")
        if upload.digest != signed.receipt.update:
            raise BadUpdate("it is not the update that its receipt names")
        hospital, improvement = signed.receipt.hospital, measure(upload) if measure else None
        self._sum.add(upload, {hospital: self.members[hospital].examples})
        if improvement is not None:
            self._improvements[hospital] = improvement

    async def finish(self, zone: str) -> tuple[Submission, Blob]:
        await self._complete.wait()
        async with self._adding:
            return await asyncio.to_thread(self._submission, zone)

    def _submission(self, zone: str) -> tuple[Submission, Blob]:
        encoded = self._sum.encoded()
        submission = Submission(
            task=self.task,
            round=self.assignment.number,
            zone=zone,
            receipts=[self._receipts[hospital] for hospital in sorted(self._receipts)],
            rejected=self._rejected,
            improvements=self._improvements,
            sum=encoded.digest,
        )
        return submission, encoded
