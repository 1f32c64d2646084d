"""FedAvg (McMahan et al., 2017): move by the example-weighted mean update."""

from fedchain.aggregation.strategies.base import Strategy


class FedAvg(Strategy):
    pass
