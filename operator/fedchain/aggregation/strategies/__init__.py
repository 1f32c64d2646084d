"""Each strategy turns a checkpoint and the round's mean update into the next checkpoint, elementwise.

The robust ones first put something else in place of the mean, and for that they need every single update.
"""

from fedchain.aggregation.strategies import fedavg, fedavgm, median, multi_krum, trimmed_mean

ROBUST = {"Median": median.combine, "TrimmedMean": trimmed_mean.combine, "MultiKrum": multi_krum.combine}
STRATEGIES = {"FedAvg": fedavg.step, "FedAvgM": fedavgm.step} | dict.fromkeys(ROBUST, fedavg.step)
