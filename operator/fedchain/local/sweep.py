"""What one ε costs in accuracy, and what the hospitals gain by training together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedchain.learning.scores import Figures
from fedchain.learning.simulation import simulate
from fedchain.learning.trainer import Prepared
from fedchain.local.trial import Trial


@dataclass(frozen=True)
class Point:
    epsilon: float | None
    training: str
    runs: list[Figures]
    hospital: str | None = None

    @property
    def label(self) -> str:
        return f"{self.epsilon:g}" if self.epsilon else "none"

    @property
    def accuracy(self) -> float:
        return float(np.mean([each.accuracy for each in self.runs]))

    @property
    def macro_f1(self) -> float:
        return float(np.mean([each.macro_f1 for each in self.runs]))

    @property
    def commonest(self) -> float:
        return max(self.runs[0].examples.values()) / sum(self.runs[0].examples.values())

    def row(self) -> dict[str, Any]:
        recall = {
            f"recall {name}": round(float(np.mean([each.recall[name] for each in self.runs])), 3)
            for name in self.runs[0].recall
        }
        named = {
            "epsilon": self.epsilon or "none",
            "training": f"{self.training} ({self.hospital})" if self.hospital else self.training,
        }
        return named | {"accuracy": round(self.accuracy, 4), "macroF1": round(self.macro_f1, 3), **recall}


def sweep_points(trial: Trial, epsilon: float | None, runs: int) -> list[Point]:
    privacy = trial.spec.privacy.model_copy(update={"enabled": bool(epsilon), "epsilon": epsilon or 1})
    spec, scorer = (
        trial.spec.model_copy(update={"privacy": privacy}),
        trial.scorer(trial.scored_on),
    )

    def trained(hospitals: Sequence[Prepared]) -> list[Figures]:
        scores = (scorer.score(simulate(spec, trial.start, hospitals).weights) for _ in range(runs))
        return list(filter(None, (Figures.of(each, trial.card.data.classes) for each in scores)))

    everyone = list(trial.prepared.values())
    alone = (Point(epsilon, "best hospital alone", trained([each]), name) for name, each in trial.prepared.items())
    return [
        Point(epsilon, "federated", trained(everyone)),
        Point(epsilon, "centralised", trained([Prepared.joined(everyone)])),
        max(alone, key=lambda each: each.accuracy),
    ]
