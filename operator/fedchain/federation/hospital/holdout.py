"""Which patients a hospital keeps from training. That follows from who they are, so it holds in every task."""

import hashlib
import hmac
import secrets
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from fedchain import tensors
from fedchain.api.base import Model
from fedchain.api.hospital import Dataset
from fedchain.api.task import TaskSpec
from fedchain.data.examples import Examples
from fedchain.data.rows import blocks
from fedchain.data.schema import name_key
from fedchain.durable import kept_secret, write_file
from fedchain.errors import FedChainError
from fedchain.tensors import Array

DEFAULT_SHARE = 0.1
KEY_FILE = "holdout.key"
# Of a larger dataset, a sample of so many rows shows whether its patients have kept their names.
_MOST_ANCHORS = 1 << 16


class Split(Model):
    """How one task divided a dataset."""

    share: float
    key: str
    """The fingerprint of the key of the draws."""
    patients: str
    """A digest of each example and whose it is."""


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


def _blocks(first: Array, second: Array | int) -> Array:
    blocks = np.empty((len(first), 2), "<i8")
    blocks[:, 0], blocks[:, 1] = first, second
    return blocks


def _occurrences(values: Array) -> Array:
    """How many equal ones come before each."""
    order, numbers = np.argsort(values, kind="stable"), np.empty(len(values), np.int64)
    numbers[order] = np.arange(len(order)) - np.searchsorted(values[order], values[order])
    return numbers


def _single(values: Array) -> Array:
    distinct, counts = np.unique(values, return_counts=True)
    return np.asarray(distinct[counts == 1])


@dataclass(frozen=True)
class HoldOut:
    examples: Examples
    key: bytes
    share: float
    folder: Path
    """For each split's anchors: keyed hashes of its rows, alone and with their patients."""

    @classmethod
    def of(cls, spec: TaskSpec, dataset: Dataset, examples: Examples, state: Path) -> Self:
        share, folder = DEFAULT_SHARE if dataset.held_out is None else dataset.held_out, state / "splits"
        if dataset.trial:
            # Public data divides alike on every machine, and is all trained on where there is other data to score on.
            return cls(examples, b"", 0 if spec.evaluation else share, folder)
        return cls(examples, kept_secret(state / KEY_FILE, lambda: secrets.token_bytes(32)), share, folder)

    def _digest(self, *parts: bytes) -> bytes:
        return hmac.digest(self.key, b"\0".join(parts), "sha256")

    def _keyed(self, use: bytes, blocks: Array) -> Array:
        """AES on one block is a keyed hash that takes a million patients in one call."""
        encrypted = Cipher(algorithms.AES(self._digest(use)), modes.ECB()).encryptor().update(blocks.tobytes())
        return np.frombuffer(encrypted, "<i8")[::2]

    @cached_property
    def _rows(self) -> Array:
        return _row_hashes(self.examples)

    @cached_property
    def _owners(self) -> Array:
        """For each example, a keyed hash of who its patient is. Unnamed rows that are alike are different people."""
        named = self.examples.identities
        return self._keyed(
            b"owners", _blocks(self._rows, _occurrences(self._rows)) if named is None else _blocks(named, 0)
        )

    @cached_property
    def _anchors(self) -> dict[str, Array]:
        return {
            use: self._keyed(b"anchors", _blocks(self._rows, each))
            for use, each in (("rows", 0), ("owned", self._owners))
        }

    @cached_property
    def draws(self) -> Array:
        """For each example, its patient's number from 0 to 1. Those under the share are held out."""
        return self._owners / 2.0**64 + 0.5 if self.share else np.ones(len(self.examples))

    @cached_property
    def split(self) -> Split:
        if not self.share:
            return Split(share=0, key="", patients="")
        patients = self._digest(b"patients", np.sort(self._anchors["owned"]).tobytes())
        return Split(share=self.share, key=self._digest(b"fingerprint").hex(), patients=patients.hex())

    def keep_anchors(self) -> None:
        if self.share and not (path := self.folder / self.split.patients).exists():
            sample = np.argsort(self._anchors["rows"])[:_MOST_ANCHORS]
            write_file(path, tensors.pack({use: each[sample] for use, each in self._anchors.items()}, self.split))

    def continues(self, earlier: Split) -> bool:
        """Whether the patients of an earlier split are still known by the same names, and so have the same draws."""
        if earlier.patients == self.split.patients:
            return True
        with suppress(FileNotFoundError, FedChainError):
            if earlier.key == self.split.key:
                then, _ = tensors.unpack((self.folder / earlier.patients).read_bytes(), Split, "the anchors")
                is_kept = np.isin(then["owned"], self._anchors["owned"])
                if not self.examples.names_patients:
                    # An edited record could not be told from a new patient's.
                    return bool(is_kept.all())
                moved = np.intersect1d(_single(then["rows"]), _single(self._anchors["rows"]))
                return bool(is_kept.mean() >= 0.5 and not np.isin(then["rows"][~is_kept], moved).any())
        return False
