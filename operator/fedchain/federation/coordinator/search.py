"""Find the hospital that spoils an encrypted task's totals, by choosing who is in the next ones.

Two groups of equal suspicion each sit out a round, and suspicion moves to the one without which the total did better.
A wrong turn is outweighed by later ones. Every trial is an ordinary round of at least the quorum, so it opens nothing
more and costs no further ε.
"""

import math
import random
from collections.abc import Collection
from dataclasses import dataclass, field

from fedchain.aggregation.screening import GARBAGE, Decline, contrast, looks_harmful, merit
from fedchain_chaincode.records import Effect, Score

# A fall in accuracy from its best that starts a search, although no single total did much harm.
_SLIDE = 0.005
# One that cancels the others' updates leaves totals of pure noise. So a slide of this many margins is searched once.
_COLLAPSE = 3
# One bad hospital among many may only hold a model back, which shows in no total until it is absent.
_FIRST_CHECK, _SPACING, _SPACING_ONCE_FOUND = 5, 1.3, 4
# How far one comparison can move suspicion, and how much of it the cause must hold.
_STEP, _CERTAIN = 8, 0.8
_PATIENCE = 2
# Comparisons in a row that convict. Privacy noise can look like a cause once, and more often where it does harm.
_PROOFS, _PROOFS_IN_NOISE = 3, 6
# In a stall one more is needed, unless the totals of one comparison differed by so many times the noise.
_NOISES_TO_CONVICT = 2


@dataclass
class Search:
    """It learns only from closed rounds, so reading them again after a restart brings it to the same state."""

    quorum: int
    checks: bool
    """Whether to look from time to time although nothing seems wrong."""
    _suspicion: dict[str, float] = field(default_factory=dict)
    _sides: list[list[str]] = field(default_factory=list)
    """Each sits out one trial. Empty between searches."""
    _first: Effect | None = None
    _first_members: frozenset[str] = frozenset()
    _doubts: int = 0
    _proofs: tuple[str, int] = ("", 0)
    _clearest: int = 0
    """The most that any of those proofs' two totals differed by."""
    _in_every_harm: set[str] | None = None
    _in_all_garbage: set[str] | None = None
    """Honest updates never add up to garbage, so the cause is among these."""
    _rounds: int = 0
    _next_check: float = _FIRST_CHECK
    _best: float = 0
    _slid: bool = False
    _collapsed: bool = False
    _decline: Decline = field(default_factory=Decline)

    @property
    def needs_noise(self) -> bool:
        """Whether the next total will be weighed against its noise even if it looks harmless."""
        return bool(self._sides) or self._slid

    def absent(self, present: Collection[str]) -> set[str]:
        """From the next round."""
        side = set(self._sides[bool(self._first)]) if self._sides else set()
        return side if len(set(present) - side) >= self.quorum else set()

    def observe(self, members: Collection[str], effect: Effect, validation: Score | None, noise: int = 0) -> str | None:
        """Returns a hospital once it has been found to be the cause. `noise` is what a stall leaves unexcused."""
        self._rounds += 1
        if looks_harmful(effect):
            self._in_every_harm = _narrowed(self._in_every_harm, members)
        if effect == GARBAGE:
            self._in_all_garbage = _narrowed(self._in_all_garbage, members)
        accuracy = float(validation.accuracy()) if validation else self._best
        if not self._sides:
            earlier, self._best = self._slid, max(self._best, accuracy)
            self._slid = bool(validation and self._best - accuracy > _margin(validation))
            self._decline = self._decline.after(effect)
            # Momentum can overshoot for a round by itself.
            is_slide = earlier and self._slid and merit(effect) < 0 and self._decline.is_beyond_noise
            is_collapse = earlier and validation and self._best - accuracy > _COLLAPSE * _margin(validation)
            is_alarm = looks_harmful(effect) or is_slide or (is_collapse and not self._collapsed)
            self._collapsed |= bool(is_collapse)
            is_due = self.checks and validation and self._rounds >= self._next_check and len(members) >= 2 * self.quorum
            if len(members) > self.quorum and (is_alarm or is_due):
                self._suspicion = {name: self._suspicion.get(name, 1 / len(members)) for name in members}
                self._doubts = 0 if is_alarm else _PATIENCE - 1
                self._divide()
            return None
        if not self._first:
            self._first, self._first_members = effect, frozenset(members)
            return None
        (first, second), self._first = (self._first, effect), None
        strength = contrast(first, second)
        for side, sign in zip(self._sides, (1, -1), strict=True):
            for name in side:
                self._suspicion[name] *= _STEP ** (sign * strength / 2 if all(self._sides) else sign * strength)
        # Garbage all but clears those who were not in it, whatever the other total did.
        for trial, present in ((first, self._first_members), (second, frozenset(members))):
            for name in self._suspicion.keys() - present if trial == GARBAGE else ():
                self._suspicion[name] /= _STEP**2
        whole = sum(self._suspicion.values())
        self._suspicion = {name: each / whole for name, each in self._suspicion.items()}
        self._doubts = 0 if abs(strength) == 1 else self._doubts + 1
        # One is blamed only if the others did good without it, and then harm with it.
        suspect = self._sides[0][0]
        is_proof = (
            self._first_members ^ set(members) == {suspect}
            and self._suspicion[suspect] > _CERTAIN
            and strength == 1
            and merit(second) < 0 < merit(first)
        )
        in_a_row = self._proofs[1] if self._proofs[0] == suspect else 0
        self._proofs = suspect, in_a_row + 1 if is_proof else 0
        self._clearest = max(self._clearest if in_a_row else 0, merit(first) - merit(second))
        is_alone = self._in_every_harm is None or suspect in self._in_every_harm
        is_certain = second == GARBAGE and self._in_all_garbage == {suspect}
        proofs = _PROOFS + (self._clearest < _NOISES_TO_CONVICT * noise)
        is_found = self._proofs[1] >= (_PROOFS_IN_NOISE if not is_alone else 1 if is_certain else proofs)
        if is_found or self._doubts >= _PATIENCE:
            self._sides, self._best, self._slid, self._next_check = [], accuracy, False, self._rounds * _SPACING
            self._decline = Decline()
            if is_found:
                # What rounds are left go on training, unless harm shows again.
                self._suspicion, self._in_every_harm, self._next_check = {}, None, self._rounds * _SPACING_ONCE_FOUND
                self._in_all_garbage = None
        else:
            self._divide(self._in_all_garbage if GARBAGE in (first, second) else None)
        return suspect if is_found else None

    def _divide(self, uncleared: Collection[str] | None = None) -> None:
        names = random.Random(self._rounds).sample(sorted(self._suspicion), len(self._suspicion))
        self._sides, held, most = [[], []], [0.0, 0.0], len(names) - self.quorum
        for name in sorted(names, key=lambda each: -self._suspicion[each]):
            if len(self._sides[side := held[1] < held[0]]) < most:
                self._sides[side].append(name)
                held[side] += self._suspicion[name]
        # Once one holds most of the suspicion, the others need not sit out to be compared with it.
        # Those that garbage has not cleared still do: where it comes and goes, it can miss an absence by chance.
        if self._suspicion[self._sides[0][0]] > 1 / 2:
            self._sides[1] = [name for name in self._sides[1] if name in (uncleared or ())]


def _narrowed(names: set[str] | None, members: Collection[str]) -> set[str]:
    return set(members) if names is None else names & set(members)


def _margin(validation: Score) -> float:
    """Only the examples that a model gets wrong, or nearly, change sides from one round to the next."""
    examples, wrong = max(1, sum(map(sum, validation.confusion))), 1 - float(validation.accuracy())
    return max(_SLIDE, 2 * math.sqrt(max(wrong, 1 / examples) / examples))
