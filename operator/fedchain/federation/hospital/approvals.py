"""The offers that a hospital on its own premises has had, and what a person there has said to them."""

from collections.abc import Collection
from pathlib import Path
from typing import Literal

from fedchain.api.base import Model
from fedchain.api.policy import Terms
from fedchain.durable import read_model, write_file
from fedchain.errors import FedChainError
from fedchain.federation.messages import Offer, Peer

_CODE_LENGTH = 20


class Decision(Model):
    version: Literal[1] = 1
    refusal: str | None = None


class _Peers(Model):
    version: Literal[1] = 1
    peers: list[Peer]


def code_of(offer: Offer) -> str:
    """A person approves this rather than a name, so terms that change afterwards are not approved."""
    return offer.digest()[:_CODE_LENGTH]


class Approvals:
    def __init__(self, state: Path) -> None:
        self._offers, self._decisions, self._peers = state / "offers", state / "decisions", state / "peers"

    def offers(self) -> list[Offer]:
        return [read_model(Offer, path) for path in sorted(self._offers.glob("*.json"))]

    def forget_all_but(self, tasks: Collection[str]) -> None:
        for path in (*self._offers.glob("*.json"), *self._peers.glob("*.json")):
            if path.stem not in tasks:
                path.unlink()

    def note_peers(self, task: str, peers: list[Peer]) -> None:
        write_file(self._peers / f"{task}.json", _Peers(peers=peers).model_dump_json().encode())

    def peers(self, task: str) -> list[Peer]:
        path = self._peers / f"{task}.json"
        return read_model(_Peers, path).peers if path.exists() else []

    def decision(self, offer: Offer) -> Decision | None:
        path = self._decisions / f"{offer.digest()}.json"
        return read_model(Decision, path) if path.exists() else None

    def decide(self, code: str, decision: Decision) -> Offer:
        if not (offer := next((each for each in self.offers() if code_of(each) == code.lower()), None)):
            raise FedChainError(f"no task has the code {code}, or its terms have changed: see fedchain hospital tasks")
        write_file(self._decisions / f"{offer.digest()}.json", decision.model_dump_json().encode())
        return offer

    def objection(self, offer: Offer, terms: Terms, dataset: str) -> str | None:
        """Why the hospital does not so much as read its data for this offer."""
        path, content = self._offers / f"{offer.task}.json", offer.model_dump_json().encode()
        unknown = offer.spec.dataset != dataset and f"its policy offers no dataset {offer.spec.dataset}"
        if words := unknown or terms.objection(offer.spec):
            path.unlink(missing_ok=True)
            return words
        if not path.exists() or path.read_bytes() != content:
            write_file(path, content)
        if decision := self.decision(offer):
            return decision.refusal and f"a person there refused it: {decision.refusal}"
        return "it waits for a person there to approve the task" if terms.approve_each_task else None
