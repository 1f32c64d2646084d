"""Deal a public dataset to trial hospitals."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fedchain.data.examples import Examples
from fedchain.errors import FedChainError, listing
from fedchain.tensors import Array

HoldOut = Literal["patients", "examples", "DS2"]

# The division of MIT-BIH by de Chazal, O'Dwyer and Reilly (2004), which leaves out the four paced records.
DS1 = "101 106 108 109 112 114 115 116 118 119 122 124 201 203 205 207 208 209 215 220 223 230".split()  # noqa: SIM905
DS2 = "100 103 105 111 113 117 121 123 200 202 210 212 213 214 219 221 222 228 231 232 233 234".split()  # noqa: SIM905


@dataclass(frozen=True)
class Deal:
    """Row numbers, each in the data's own order."""

    hospitals: list[Array]
    validation: Array
    test: Array


def deal(examples: Examples, hospitals: int, validation: float, test: float, hold_out: HoldOut, seed: int) -> Deal:
    """No patient goes to two hospitals, however the evaluation sets are held out."""
    random = np.random.default_rng(seed)
    rows = np.arange(len(examples))
    pool, fixed_test = (rows, rows[:0]) if hold_out != "DS2" else (_rows_of(examples, DS1), _rows_of(examples, DS2))
    groups = examples.records[pool] if hold_out == "patients" else pool
    shuffled = random.permutation(np.unique(groups))
    counts = [_count(share, len(shuffled)) for share in (0 if hold_out == "DS2" else test, validation)]
    if sum(counts) >= len(shuffled):
        raise FedChainError("the test and validation shares leave nothing to train on")
    test_rows, validation_rows, training = (
        pool[np.isin(groups, part)] for part in np.split(shuffled, np.cumsum(counts))
    )

    patients = random.permutation(np.unique(examples.records[training]))
    if len(patients) < hospitals:
        raise FedChainError(f"only {len(patients)} patients are left to deal to {hospitals} hospitals")
    home = np.zeros(examples.records.max() + 1, np.int64)
    home[patients] = np.arange(len(patients)) % hospitals
    homes = home[examples.records[training]]
    dealt = np.split(training[np.argsort(homes, kind="stable")], np.cumsum(np.bincount(homes))[:-1])
    return Deal(dealt, validation_rows, np.r_[test_rows, fixed_test])


def _count(share: float, groups: int) -> int:
    return max(1, round(share * groups)) if share else 0


def _rows_of(examples: Examples, records: list[str]) -> Array:
    names = examples.origin.get("record", np.array([], str))
    if absent := sorted(set(records) - set(np.unique(names))):
        raise FedChainError(f"holding out DS2 needs MIT-BIH's WFDB records; these are missing: {listing(absent)}")
    return np.flatnonzero(np.isin(names, records))
