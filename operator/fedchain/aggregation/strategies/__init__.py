"""Each strategy turns a checkpoint and the round's mean update into the next checkpoint, elementwise."""

from fedchain.aggregation.strategies import fedavg, fedavgm

STRATEGIES = {"FedAvg": fedavg.step, "FedAvgM": fedavgm.step}
