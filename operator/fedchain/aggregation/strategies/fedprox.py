"""FedProx (Li et al., 2020): each hospital's loss gains μ/2 times its squared distance from the round's start."""

from fedchain.aggregation.strategies.base import Strategy


class FedProx(Strategy):
    @property
    def pull(self) -> float:
        return 0.01 if self.settings.mu is None else self.settings.mu
