"""What every ledger offers."""

from abc import ABC, abstractmethod

from fedchain.errors import Unreachable
from fedchain.metrics import LEDGER_CALLS, LEDGER_FAILURES
from fedchain_chaincode.call import Call
from fedchain_chaincode.queries import Listing


class Ledger(ABC):
    """The contract, as one caller sees it."""

    @abstractmethod
    async def invoke(self, function: str, arguments: bytes) -> bytes:
        """Returns once what the function wrote is durable. Raises `Refused` with the contract's own words."""

    async def call[Result](self, call: Call[Result]) -> Result:
        function = type(call).__name__
        with LEDGER_CALLS.labels(function).time(), LEDGER_FAILURES.count_exceptions(Unreachable):
            return call.decode_result(await self.invoke(function, call.canonical()))

    async def all[Item](self, listing: Listing[Item]) -> list[Item]:
        items = (page := await self.call(listing)).items
        while page.next:
            page = await self.call(listing.model_copy(update={"after": page.next}))
            items += page.items
        return items
