"""Whether a task fits a hospital's lifetime budget.

Tasks compose by adding their ε and their δ, which stays valid when each task is chosen after seeing the last. So that
one task does not use up all of δ, each is charged at the share of the budget's δ that its ε is of the budget's ε.
"""

import math
from collections.abc import Callable, Iterable

from fedchain.api.base import Model
from fedchain.api.privacy import Budget, Privacy, Unit
from fedchain.errors import FedChainError


class Charge(Model):
    epsilon: float
    delta: float
    unit: Unit | None
    """None where every patient has one example, so that the units are the same."""

    def against(self, unit: Unit) -> tuple[float, float]:
        if self.unit in (None, unit):
            return self.epsilon, self.delta
        if unit == "Patient":
            return math.inf, math.inf
        # Changing one example takes one patient away and adds another.
        return 2 * self.epsilon, (1 + math.exp(self.epsilon)) * self.delta


def require_allowed(privacy: Privacy, unit: Unit | None, budget: Budget) -> None:
    if not privacy.enabled:
        raise FedChainError("the dataset is private, and the task has privacy turned off")
    if unit == "Example" and budget.unit == "Patient":
        raise FedChainError("the budget protects patients, and the task's privacy.unit is the weaker Example")


def charge_for(
    privacy: Privacy, unit: Unit | None, budgets: Iterable[Budget], epsilon_at: Callable[[float], float]
) -> Charge:
    delta = privacy.delta
    for budget in budgets:
        nominal, delta_factor = Charge(epsilon=privacy.epsilon, delta=1, unit=unit).against(budget.unit)
        # Twice the factor, as ε grows a little when δ shrinks.
        margin = 1 if delta_factor == 1 else 2 * delta_factor
        delta = min(delta, budget.delta * min(1, nominal / budget.epsilon) / margin)
    return Charge(epsilon=epsilon_at(delta), delta=delta, unit=unit)


def require_fit(charge: Charge, earlier: Iterable[Charge], budget: Budget) -> None:
    spends = [each.against(budget.unit) for each in earlier]
    left = budget.epsilon - math.fsum(each[0] for each in spends), budget.delta - math.fsum(each[1] for each in spends)
    if math.isinf(left[0]):
        raise FedChainError("an earlier task protected only examples, so no budget per patient is left")
    cost = charge.against(budget.unit)
    if cost[0] > left[0] or cost[1] > left[1] * (1 + 1e-12):
        raise FedChainError(
            f"the task costs ε = {cost[0]:.3g}, δ = {cost[1]:.2g}, "
            f"and the budget has ε = {max(left[0], 0):.3g}, δ = {max(left[1], 0):.2g} left"
        )
