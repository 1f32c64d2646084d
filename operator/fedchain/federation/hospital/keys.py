"""A hospital's hold on a task's key. It keeps no copy: its envelope is on the ledger."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from typing import Any

from fedchain.aggregation.carriers import CIPHERS, carrier_for
from fedchain.aggregation.carriers.base import Carrier
from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.aggregation.encoding import Encoding
from fedchain.aggregation.task_key import TaskKey
from fedchain.blob import Blob
from fedchain.errors import FedChainError
from fedchain.federation.messages import Keys, Offer
from fedchain.identity.envelope import Opener
from fedchain.store.cid import cid_of
from fedchain_chaincode.records import Handover
from fedchain_chaincode.world import require

_LENGTH = 4


class Keyring:
    def __init__(self, offer: Offer, opener: Opener) -> None:
        self._task, self._encryption, self._opener = offer.task, offer.spec.encryption, opener
        self._terms = offer.digest()
        self.key: TaskKey | None = None
        self._scheme_key: bytes | None = None
        self._inheritance, self._inherited = offer.inheritance, b""

    @property
    def is_ready(self) -> bool:
        return bool(self._scheme_key) or not self._encryption.is_on

    def try_envelopes(self, keys: Keys, envelopes: list[str]) -> bool:
        self.key = self.key or TaskKey.unwrap(self._task, keys.fingerprint, envelopes, self._opener)
        return bool(self.key)

    def take_scheme_key(self, sealed: Blob) -> bool:
        assert self.key
        with suppress(FedChainError):
            secret_key = self.key.unseal(sealed, "the scheme's key").read()
            if self._inheritance:
                length = _LENGTH + int.from_bytes(secret_key[:_LENGTH])
                self._inherit(secret_key[length:])
                secret_key = secret_key[_LENGTH:length]
            CIPHERS[self._encryption.scheme].load_key(secret_key)
            self._scheme_key = secret_key
        return self.is_ready

    def _inherit(self, model: bytes) -> None:
        assert self._inheritance
        if hashlib.sha256(model).hexdigest() != self._inheritance.model:
            raise FedChainError("the earlier task's model is not the one that its hospitals signed")
        self._inherited = model

    def open_inheritance(self, sealed: Blob, envelopes: list[str]) -> None:
        """The model alone is passed on, so a newcomer can open nothing else of the earlier task."""
        assert self._inheritance
        if not (key := TaskKey.unwrap(self._inheritance.task, self._inheritance.key, envelopes, self._opener)):
            raise FedChainError("this hospital's key no longer opens the earlier task's model")
        self._inherit(Checkpoint.unpack(key.unseal(sealed, "the earlier task's model")).export())

    def with_inheritance(self, first: Checkpoint) -> Checkpoint:
        if not self._inheritance:
            return first
        return replace(first, weights=Checkpoint.from_export(self._inherited, "the earlier task's model").weights)

    def hand_over(self, sender: str, readers: dict[str, str], keys: Keys | None) -> tuple[Handover, Blob]:
        """Of a new key, if the task has none. Its maker too uses it only once the ledger has chosen it."""
        if keys:
            assert self.key
            key, sealed, cid = self.key, Blob(b""), keys.scheme_key
        else:
            key = TaskKey(self._task)
            secret = CIPHERS[self._encryption.scheme].new_secret_key()
            sealed = key.seal(
                Blob(len(secret).to_bytes(_LENGTH) + secret + self._inherited if self._inheritance else secret)
            )
            cid = cid_of(sealed)
        handover = Handover(
            task=self._task,
            sender=sender,
            key=key.fingerprint,
            scheme_key=cid,
            terms=self._terms,
            # A reader with an unusable public key gets an envelope that does not open, and holds up nobody else.
            envelopes={name: key.wrap(public_key) or "00" for name, public_key in readers.items()},
        )
        return handover, sealed

    def release(self, sealed: Blob) -> str | None:
        """The publisher's envelope for one checkpoint."""
        assert self.key and self._encryption.publisher_key
        # The scheme's secret key is sealed too, and must never pass for a checkpoint.
        Checkpoint.head_of(self.key.unseal(sealed, "the checkpoint"))
        return self.key.release(sealed, self._encryption.publisher_key)

    def carrier(self, encoding: Encoding) -> Carrier[Any]:
        agreed = self._task, self._encryption.scheme, self.key.fingerprint if self.key else None
        require((encoding.task, encoding.scheme, encoding.key) == agreed, "the round is not encrypted as the task is")
        return carrier_for(encoding, self._scheme_key)
