"""Each strategy turns a checkpoint and the round's updates into the next checkpoint, which holds all its state."""

from fedchain import plugins
from fedchain.aggregation.strategies.base import Strategy
from fedchain.aggregation.strategies.fedavg import FedAvg
from fedchain.aggregation.strategies.fedavgm import FedAvgM
from fedchain.aggregation.strategies.fednova import FedNova
from fedchain.aggregation.strategies.fedopt import FedOpt
from fedchain.aggregation.strategies.fedprox import FedProx
from fedchain.aggregation.strategies.fedyogi import FedYogi
from fedchain.aggregation.strategies.median import Median
from fedchain.aggregation.strategies.multi_krum import MultiKrum
from fedchain.aggregation.strategies.scaffold import SCAFFOLD
from fedchain.aggregation.strategies.trimmed_mean import TrimmedMean
from fedchain.api.task import StrategySpec
from fedchain.errors import FedChainError

_ALL = (FedAvg, FedAvgM, FedOpt, FedYogi, FedProx, FedNova, SCAFFOLD, TrimmedMean, Median, MultiKrum)
STRATEGIES: dict[str, type[Strategy]] = {each.__name__: each for each in _ALL}


def strategy_for(settings: StrategySpec) -> Strategy:
    kind = STRATEGIES.get(settings.name) or plugins.load("strategies", settings.name)
    if not (isinstance(kind, type) and issubclass(kind, Strategy)):
        raise FedChainError(f"the strategy {settings.name} must be a subclass of Strategy")
    return kind(settings)
