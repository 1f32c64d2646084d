"""Deal a public dataset to trial hospitals."""

from collections.abc import Sequence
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


@dataclass(frozen=True)
class Dealing:
    sizes: Sequence[float]
    """Each hospital's share, in any units."""
    by_examples: bool = False
    """Otherwise no patient goes to two hospitals, however the evaluation sets are held out."""
    skew: float | None = None
    """The Dirichlet parameter of each class's spread over the hospitals. Smaller is more uneven."""


def deal(examples: Examples, dealing: Dealing, validation: float, test: float, hold_out: HoldOut, seed: int) -> Deal:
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

    _, owners = np.unique(training if dealing.by_examples else examples.records[training], return_inverse=True)
    homes = _homes(owners, examples.labels[training], dealing, random)[owners]
    dealt = np.split(training[np.argsort(homes, kind="stable")], np.cumsum(np.bincount(homes))[:-1])
    return Deal(dealt, validation_rows, np.r_[test_rows, fixed_test])


def _homes(owners: Array, labels: Array, dealing: Dealing, random: np.random.Generator) -> Array:
    """For each patient or example. Every hospital gets at least one."""
    count, hospitals, shares = owners.max() + 1, len(dealing.sizes), np.array(dealing.sizes) / sum(dealing.sizes)
    if count < hospitals:
        raise FedChainError(f"only {count} patients are left to deal to {hospitals} hospitals")
    order, homes = random.permutation(count), np.arange(count) % hospitals
    if dealing.skew:
        # A patient with several classes goes with the one that it holds most of, for that class's size.
        held = np.zeros((count, labels.max() + 1))
        np.add.at(held, (owners, labels), 1 / np.bincount(labels)[labels])
        kinds = held.argmax(1)[order]
        for kind in np.unique(kinds):
            places = hospitals + np.flatnonzero(kinds[hospitals:] == kind)
            homes[places] = random.choice(hospitals, len(places), p=random.dirichlet(dealing.skew * hospitals * shares))
    elif len(set(dealing.sizes)) > 1:
        middles = np.cumsum(weights := np.bincount(owners)[order]) - weights / 2
        wanted = (shares * len(owners) - weights[:hospitals]).clip(min=0)
        homes[hospitals:] = np.searchsorted(weights[:hospitals].sum() + np.cumsum(wanted)[:-1], middles[hospitals:])
    return np.asarray(homes[np.argsort(order)])


def _count(share: float, groups: int) -> int:
    return max(1, round(share * groups)) if share else 0


def _rows_of(examples: Examples, records: list[str]) -> Array:
    names = examples.origin.get("record", np.array([], str))
    if absent := sorted(set(records) - set(np.unique(names))):
        raise FedChainError(f"holding out DS2 needs MIT-BIH's WFDB records; these are missing: {listing(absent)}")
    return np.flatnonzero(np.isin(names, records))
