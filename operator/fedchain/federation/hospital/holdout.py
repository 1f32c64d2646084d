"""Which patients a hospital keeps from training. That follows from who they are, so it holds in every task."""

import hashlib
import hmac
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from fedchain.api.base import Model
from fedchain.api.hospital import Dataset
from fedchain.api.task import TaskSpec
from fedchain.data.examples import Examples
from fedchain.data.rows import Lazy, blocks
from fedchain.data.schema import name_key
from fedchain.durable import kept_secret
from fedchain.tensors import Array

DEFAULT_SHARE = 0.1
KEY_FILE = "holdout.key"


class Split(Model):
    """How one task divided a dataset."""

    share: float
    basis: str
    """Tasks with the same basis gave each patient the same draw."""
    patients: str
    """A digest of whose each example is."""


def _row_hashes(examples: Examples) -> Array:
    """Of each example's values and class, whatever the order of the columns."""
    columns = examples.schema.columns
    order = np.argsort(list(map(name_key, columns))) if columns else slice(None)
    classes = [name_key(each).encode() for each in (*examples.schema.classes, "")]

    def digests() -> Iterator[bytes]:
        rows = (row for block in blocks(examples.inputs) for row in np.ascontiguousarray(block[:, order]))
        for row, label in zip(rows, examples.labels.tolist(), strict=True):
            yield hashlib.blake2b(row.tobytes() + classes[label], digest_size=8).digest()

    return np.frombuffer(b"".join(digests()), "<i8")


def _names(examples: Examples) -> Array:
    """128 bits for each example. Rows that name no patient and are alike are numbered, as each is another person."""
    names = np.zeros((len(examples), 2), "<i8")
    if examples.identities is not None:
        names[:, 0] = examples.identities
        return names
    names[:, 0] = _row_hashes(examples)
    order = np.argsort(names[:, 0], kind="stable")
    names[order, 1] = np.arange(len(order)) - np.searchsorted(names[order, 0], names[order, 0])
    return names


@dataclass(frozen=True)
class HoldOut:
    dataset: Dataset
    examples: Examples
    key: bytes
    share: float

    @classmethod
    def of(cls, spec: TaskSpec, dataset: Dataset, examples: Examples, state: Path) -> Self:
        share = DEFAULT_SHARE if dataset.held_out is None else dataset.held_out
        if dataset.trial:
            # Public data divides alike on every machine, and is all trained on where there is other data to score on.
            return cls(dataset, examples, b"", 0 if spec.evaluation else share)
        return cls(dataset, examples, kept_secret(state / KEY_FILE, lambda: secrets.token_bytes(32)), share)

    @cached_property
    def _names(self) -> Array:
        return _names(self.examples)

    def _digest(self, *parts: bytes) -> bytes:
        return hmac.digest(self.key, b"\0".join(parts), "sha256")

    @cached_property
    def draws(self) -> Array:
        """For each example, its patient's number from 0 to 1. Those under the share are held out."""
        if not self.share:
            return np.ones(len(self.examples))
        # AES on one block is a keyed hash that takes a million patients in one call.
        encrypted = (
            Cipher(algorithms.AES(self._digest(b"draws")), modes.ECB()).encryptor().update(self._names.tobytes())
        )
        return np.asarray(np.frombuffer(encrypted, "<u8")[::2] / 2.0**64)

    @cached_property
    def split(self) -> Split:
        if not self.share:
            return Split(share=0, basis="", patients="")
        if self.examples.names_patients:
            basis = [name_key(self.dataset.patient or self.dataset.patient_pattern or "").encode()]
        else:
            # With no names, an edited record cannot be told from a new patient's, so any change is another basis.
            files = self.examples.inputs.fingerprint if isinstance(self.examples.inputs, Lazy) else None
            basis = [np.sort(self._names[:, 0]).tobytes(), files or b""]
        patients = self._digest(b"patients", self._names.tobytes()).hex()
        return Split(share=self.share, basis=self._digest(b"basis", *basis).hex(), patients=patients)
