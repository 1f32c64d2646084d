"""What a hospital checks of the other members, so that it need not take the hub's word for what they signed."""

from collections.abc import Mapping

from fedchain.errors import FedChainError, listing
from fedchain.federation.messages import Keys, Offer, Opening, Peer, Roster
from fedchain_chaincode.signatures import is_signed_by


class Peers:
    def __init__(self, roster: Roster, own: Peer, pinned: Mapping[str, str] | None) -> None:
        """`pinned` has the fingerprint of each hospital that this one trains with. Without it, any will do."""
        self._own, self._handover = own, roster.handover
        self._peers = {each.hospital: each for each in roster.peers}
        if self._peers.setdefault(own.hospital, own) != own:
            raise FedChainError("the task has other keys for this hospital than its own")
        # One key can be spelt in two ways.
        if len({each.public_key[2:66] for each in self._peers.values()}) < len(self._peers):
            raise FedChainError("two of the task's hospitals have the same key")
        others = (each for each in self._peers.values() if each != own)
        if pinned is not None and (
            odd := [each.hospital for each in others if pinned.get(each.hospital) != each.fingerprint]
        ):
            raise FedChainError(f"its policy's members do not have the fingerprint of {listing(odd)}")

    def require_readers(self, readers: Mapping[str, str]) -> None:
        """Of the task's key: each one's envelope key."""
        known = {name: each.envelope_key for name, each in self._peers.items()}
        if strangers := [name for name, key in readers.items() if known.get(name) != key]:
            raise FedChainError(f"the hub wants the key wrapped for one that is not a member's: {listing(strangers)}")

    def require_signed(self, offer: Offer, keys: Keys, was_accepted_under_version_1: bool) -> None:
        """A member that was shown other terms could release the model to another publisher."""
        made = self._handover.handover if self._handover else None
        if not (
            self._handover
            and made
            and (maker := self._peers.get(made.sender))
            and (made.task, made.key, made.scheme_key) == (offer.task, keys.fingerprint, keys.scheme_key)
            and is_signed_by(maker.public_key, made, self._handover.signature)
        ):
            raise FedChainError("the hub offers a key for the task that no member has signed")
        if made.terms not in (None, offer.digest()):
            raise FedChainError(f"{made.sender} made the task's key for other terms than this hospital was shown")
        has_publisher = made.publisher or offer.spec.encryption.publisher_key
        if has_publisher and not (made.terms or was_accepted_under_version_1):
            raise FedChainError("FedChain 0.1 gave this task's key to its publisher: make a new task")

    def require_openable(self, offer: Offer, opening: Opening) -> None:
        """The receipts show that so many members sent an update, and not that the total is the sum of those."""
        wanted, senders = (offer.task, opening.assignment.number, opening.assignment.checkpoint), set[str]()
        for signed in opening.receipts:
            receipt, peer = signed.receipt, self._peers.get(signed.receipt.hospital)
            is_fresh = (receipt.task, receipt.round, receipt.checkpoint) == wanted and receipt.hospital not in senders
            if not (is_fresh and peer and is_signed_by(peer.public_key, receipt, signed.signature)):
                raise FedChainError(f"the receipt of {receipt.hospital} is repeated, unsigned, or for another round")
            senders.add(receipt.hospital)
        if len(senders) != opening.group.members or self._own.hospital not in senders:
            raise FedChainError("a total's receipts are not those of its members, this hospital among them")
        if len(senders) < (fewest := offer.spec.encryption.min_group):
            raise FedChainError(f"a total of fewer than {fewest} updates is never opened")
