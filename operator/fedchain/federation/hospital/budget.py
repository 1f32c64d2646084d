"""Whether a task fits a hospital's lifetime budgets, and what is left of them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from fedchain.api.base import Model
from fedchain.api.hospital import Balance, Dataset
from fedchain.api.privacy import Limit, Privacy, Unit
from fedchain.errors import FedChainError
from fedchain.learning.accounting import Mechanism, composed_epsilon
from fedchain.learning.meter import Meter

# How far past its price a task's cost may go before the hospital adds noise instead.
_MOST_OVER_PRICE = 1.25
# A share of what is left that is not worth any noise.
_SLIGHT = 0.01


class Spending(Model):
    """What one task may take from this hospital's patients, and has taken. Budgets can change, so it holds no price."""

    name: str
    trial: bool = False
    cohort: str | None = None
    unit: Unit | None
    """None where every patient has one example, so that the units are the same."""
    by_allowance: bool = False
    noise: float | None
    """None without privacy."""
    sample_rate: float
    planned_steps: int
    score_noise: float | None = None
    steps: int = 0
    scored: bool = False
    reserved: bool = True
    """Whether the rest of the plan is still set aside."""

    @property
    def has_released(self) -> bool:
        return bool(self.steps or self.scored)

    @property
    def mechanism(self) -> Mechanism | None:
        return Mechanism(self.noise, self.sample_rate) if self.noise else None


@dataclass(frozen=True)
class Pool:
    """A dataset's budget, or its allowance for tasks per example."""

    dataset: Dataset
    limit: Limit
    unit: Unit
    is_allowance: bool
    cohorts: frozenset[str]
    """All that the hospital now declares."""

    @cached_property
    def meter(self) -> Meter:
        return Meter(self.limit)

    def _cohort(self, spending: Spending) -> str | None:
        """Spend on a cohort that is no longer declared could be anybody's."""
        return spending.cohort if spending.cohort in self.cohorts else None

    def bears(self, spending: Spending) -> bool:
        if spending.trial or not spending.noise or not overlap(self._cohort(spending), self.dataset.cohort):
            return False
        if self.is_allowance:
            return spending.unit == "Example"
        is_weaker = spending.unit == "Example" and self.unit == "Patient"
        return not (is_weaker and (spending.by_allowance or self.dataset.allowances.per_example))

    def is_replaced(self, spending: Spending) -> bool:
        return spending.unit == "Patient" and self.unit == "Example"

    def _run(self, spending: Spending, whole: bool) -> tuple[Mechanism, int]:
        """Held-out patients are not trained on, so they bear the score instead of the steps. This is the costlier."""
        assert spending.mechanism
        runs = [(spending.mechanism, spending.planned_steps if whole else spending.steps)]
        if spending.score_noise and (whole or spending.scored):
            runs.append((Mechanism(spending.score_noise, 1.0), 1))
        return max(runs, key=lambda run: self.meter.cost(run[0], run[1], self.is_replaced(spending)))

    def _cost(self, spending: Spending, whole: bool) -> float:
        if spending.unit == "Example" and self.unit == "Patient":
            return math.inf if whole or spending.has_released else 0
        mechanism, steps = self._run(spending, whole)
        return self.meter.cost(mechanism, steps, self.is_replaced(spending))

    def _shown(self, spendings: Sequence[Spending], with_reserved: bool) -> float:
        """The filter's one order can make little noise on many patients look cheaper than it is at its own."""
        if math.isinf(used := self.used(spendings, with_reserved)):
            return self.limit.epsilon
        runs = [
            (self._cohort(each), self._run(each, with_reserved and each.reserved))
            for each in filter(self.bears, spendings)
        ]
        composed = (
            composed_epsilon([run for own, run in runs if run[1] and own in (None, cohort)], self.limit.delta)
            for cohort in (None, *self.cohorts)
        )
        return float(f"{max(self.meter.epsilon(used), min(self.limit.epsilon, max(composed))):.4g}")

    def used(self, spendings: Iterable[Spending], with_reserved: bool, cohort: str | None = None) -> float:
        """By whichever of a cohort's patients, or of all, have borne most."""
        costs: dict[str | None, float] = defaultdict(float)
        for each in filter(self.bears, spendings):
            if overlap(self._cohort(each), cohort):
                costs[self._cohort(each)] += self._cost(each, with_reserved and each.reserved)
        return costs.pop(None, 0) + max(costs.values(), default=0)

    def balance(self, spendings: Sequence[Spending]) -> Balance:
        spent, taken, room = self.used(spendings, False), self.used(spendings, True), self.meter.room
        shown = self._shown(spendings, False)
        return Balance(
            dataset=self.dataset.name,
            allowance=self.is_allowance,
            unit=self.unit,
            epsilon=self.limit.epsilon,
            delta=self.limit.delta,
            spent=shown,
            reserved=max(0, round(self._shown(spendings, True) - shown, 4)),
            left=_floor(self.meter.epsilon(room - taken)),
            left_once_released=_floor(self.meter.epsilon(room - spent)),
        )


def _floor(epsilon: float) -> float:
    """So that a task which asks for what is shown fits."""
    return math.floor(epsilon * 1000 + 1e-6) / 1000


def overlap(one: str | None, other: str | None) -> bool:
    return one is None or other is None or one == other


def pools(datasets: Sequence[Dataset]) -> Iterator[Pool]:
    cohorts = frozenset(each.cohort for each in datasets if each.cohort)
    for dataset in datasets:
        if dataset.budget:
            yield Pool(dataset, dataset.budget, dataset.budget.unit, False, cohorts)
        if dataset.allowances.per_example:
            yield Pool(dataset, dataset.allowances.per_example, "Example", True, cohorts)


def needs_allowance(privacy: Privacy, unit: Unit | None, dataset: Dataset, datasets: Sequence[Dataset]) -> bool:
    """Raises unless every dataset that may share these patients gives it."""
    needed = False
    for each in datasets:
        if not each.budget or not overlap(each.cohort, dataset.cohort):
            continue
        whose = "the dataset" if each == dataset else f"the dataset {each.name}, which may hold the same patients,"
        if not privacy.enabled and not each.allowances.without_privacy:
            raise FedChainError(
                f"the task has privacy turned off, and {whose} is private and has no allowances.withoutPrivacy"
            )
        is_weaker = privacy.enabled and unit == "Example" and each.budget.unit == "Patient"
        if is_weaker and not each.allowances.per_example:
            raise FedChainError(
                f"the task's privacy.unit is the weaker Example, and {whose} has a budget per patient "
                "and no allowances.perExample"
            )
        needed = needed or is_weaker or not privacy.enabled
    return needed


def _left(pool: Pool, spending: Spending, others: Sequence[Spending]) -> float:
    used = pool.used(others, True, spending.cohort)
    if math.isinf(used):
        raise FedChainError(
            "an earlier task protected only examples, so no budget per patient is left; "
            "allowances.perExample would cover it"
        )
    return pool.meter.room - used


def _refusal(
    spending: Spending, privacy: Privacy, datasets: Sequence[Dataset], others: Sequence[Spending]
) -> FedChainError:
    def most(pool: Pool) -> float:
        return _floor(pool.meter.epsilon(_left(pool, spending, others), privacy.delta, pool.is_replaced(spending)))

    pool = min((each for each in pools(datasets) if each.bears(spending)), key=most)
    kind, balance = "allowance per example" if pool.is_allowance else "budget", pool.balance(others)
    words = f"the task asks ε = {privacy.epsilon:g}, and the {kind} of {pool.dataset.name} "
    words += f"has ε = {_floor(pool.meter.epsilon(_left(pool, spending, others))):g} left of {balance.epsilon:g}"
    if balance.reserved:
        holders = sorted({each.name for each in others if each.reserved and pool.bears(each)})
        words += f" ({balance.reserved:g} is reserved by {', '.join(holders)})"
    if pool.is_replaced(spending):
        words += ", against which privacy.unit: Patient counts about double"
    return FedChainError(
        f"{words}: {f'a task of up to ε = {most(pool):g}' if most(pool) >= 0.01 else 'no task'} would fit"
    )


def fitted(spending: Spending, privacy: Privacy, datasets: Sequence[Dataset], others: Sequence[Spending]) -> Spending:
    """A new task, with more noise where a budget needs it. Raises if a budget has no room for its ε."""
    for pool in pools(datasets):
        if not pool.bears(spending):
            continue
        assert spending.mechanism
        meter, replaced, left = pool.meter, pool.is_replaced(spending), _left(pool, spending, others)
        if (price := meter.price(privacy.epsilon, privacy.delta, replaced)) > left * (1 + 1e-6):
            raise _refusal(spending, privacy, datasets, others)
        room = min(left, max(_MOST_OVER_PRICE * price, _SLIGHT * left))
        noises = {"noise": meter.within(spending.mechanism, spending.planned_steps, replaced, room).noise_multiplier}
        if spending.score_noise:
            noises["score_noise"] = meter.within(
                Mechanism(spending.score_noise, 1.0), 1, replaced, room
            ).noise_multiplier
        spending = spending.model_copy(update=noises)
    return spending


def require_room(spending: Spending, privacy: Privacy, datasets: Sequence[Dataset], others: Sequence[Spending]) -> None:
    """For a task that has trained, and so must keep its noise."""
    for pool in pools(datasets):
        if pool.bears(spending) and pool.used([spending], True) > _left(pool, spending, others) * (1 + 1e-9):
            raise _refusal(spending, privacy, datasets, others)
