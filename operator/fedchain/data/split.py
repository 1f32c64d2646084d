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
    sites: Array | None = None
    """In place of the others, each example's hospital, from 0, or -1 for an example that goes nowhere."""


Part = float | Array
"""A share to draw, or for each example whether a published split puts it there."""


def deal(examples: Examples, dealing: Dealing, validation: Part, test: Part, hold_out: HoldOut, seed: int) -> Deal:
    random, rows = np.random.default_rng(seed), np.arange(len(examples))
    is_free = np.ones(len(rows), bool) if dealing.sites is None else dealing.sites >= 0
    if hold_out == "DS2":
        test = _are_of(examples, DS2)
        is_free &= test | _are_of(examples, DS1)
    fixed = [rows[part] if isinstance(part, np.ndarray) else rows[:0] for part in (test, validation)]
    if len(np.intersect1d(fixed[0], fixed[1])):
        raise FedChainError("the test and validation sets ask for the same examples")
    is_free[np.concatenate(fixed)] = False
    pool = rows[is_free]
    _, groups = np.unique(examples.records[pool] if hold_out == "patients" else pool, return_inverse=True)
    order = _stratified(_classes_of(groups, examples.labels[pool]), random)
    counts = [0 if isinstance(part, np.ndarray) else _count(part, len(order)) for part in (test, validation)]
    if sum(counts) >= len(order):
        raise FedChainError("the test and validation sets leave nothing to train on")
    test_rows, validation_rows, training = (pool[np.isin(groups, part)] for part in np.split(order, np.cumsum(counts)))

    if dealing.sites is None:
        _, owners = np.unique(training if dealing.by_examples else examples.records[training], return_inverse=True)
        homes = _homes(owners, examples.labels[training], dealing, random)[owners]
    else:
        homes = dealing.sites[training]
    ends = np.cumsum(np.bincount(homes, minlength=len(dealing.sizes)))
    dealt = np.split(training[np.argsort(homes, kind="stable")], ends[:-1])
    return Deal(dealt, np.r_[validation_rows, fixed[1]], np.r_[test_rows, fixed[0]])


def _classes_of(groups: Array, labels: Array) -> Array:
    """A patient with several classes goes with the one that they hold most of, for that class's size."""
    classes = labels.max(initial=0) + 1
    pairs, counts = np.unique(groups * classes + labels, return_counts=True)
    owners, kinds = np.divmod(pairs, classes)
    order = np.lexsort((-counts / np.bincount(labels)[kinds], owners))
    return np.asarray(kinds[order][np.unique(owners[order], return_index=True)[1]])


def _stratified(classes: Array, random: np.random.Generator) -> Array:
    """A random order, any stretch of which has each class in proportion."""
    order = random.permutation(len(classes))
    order = order[np.argsort(classes[order], kind="stable")]
    sizes, kinds = np.bincount(classes), classes[order]
    ranks = np.arange(len(order)) - (np.cumsum(sizes) - sizes)[kinds]
    return np.asarray(order[np.argsort((ranks + random.random(len(sizes))[kinds]) / sizes[kinds])])


def _homes(owners: Array, labels: Array, dealing: Dealing, random: np.random.Generator) -> Array:
    """For each patient or example. Every hospital gets at least one."""
    count, hospitals, shares = owners.max() + 1, len(dealing.sizes), np.array(dealing.sizes) / sum(dealing.sizes)
    if count < hospitals:
        raise FedChainError(f"only {count} patients are left to deal to {hospitals} hospitals")
    order, homes = _stratified(classes := _classes_of(owners, labels), random), np.arange(count) % hospitals
    if dealing.skew:
        for kind in np.unique(classes):
            places = hospitals + np.flatnonzero(classes[order][hospitals:] == kind)
            homes[places] = random.choice(hospitals, len(places), p=random.dirichlet(dealing.skew * hospitals * shares))
    elif len(set(dealing.sizes)) > 1:
        middles = np.cumsum(weights := np.bincount(owners)[order]) - weights / 2
        wanted = (shares * len(owners) - weights[:hospitals]).clip(min=0)
        homes[hospitals:] = np.searchsorted(weights[:hospitals].sum() + np.cumsum(wanted)[:-1], middles[hospitals:])
    else:
        homes = np.arange(count) * hospitals // count
    return np.asarray(homes[np.argsort(order)])


def _count(share: float, groups: int) -> int:
    return max(1, round(share * groups)) if share else 0


def _are_of(examples: Examples, records: list[str]) -> Array:
    paths = examples.origin.get("record", np.array([], str))
    names = np.strings.rpartition(paths, "/")[2] if len(paths) else paths
    if absent := sorted(set(records) - set(np.unique(names))):
        raise FedChainError(f"holding out DS2 needs MIT-BIH's WFDB records; these are missing: {listing(absent)}")
    return np.isin(names, records)
