"""Each built-in model's training defaults."""

from fedchain.aggregation.strategies.fedavgm import DEFAULT_MOMENTUM, momentum
from fedchain.api.base import Model
from fedchain.api.source import Format
from fedchain.api.task import ModelName, ModelSpec, TaskSpec
from fedchain.errors import FedChainError


class Recipe(Model):
    local_steps: int
    batch_size: int
    learning_rate: float
    clip_norm: float = 1.0

    def learning_rate_in(self, number: int, rounds: int) -> float:
        """It falls in a straight line, so that the last rounds add little noise."""
        return self.learning_rate * (1 - (number - 1) / rounds)


_PRIVATE: dict[ModelName, Recipe] = {
    "ecg": Recipe(local_steps=5, batch_size=512, learning_rate=2.0, clip_norm=1.0),
    "linear": Recipe(local_steps=5, batch_size=256, learning_rate=0.03, clip_norm=4.0),
    "mlp": Recipe(local_steps=5, batch_size=256, learning_rate=0.03, clip_norm=2.0),
}
_NOT_PRIVATE: dict[ModelName, Recipe] = {
    "ecg": Recipe(local_steps=20, batch_size=128, learning_rate=0.3),
    "linear": Recipe(local_steps=5, batch_size=256, learning_rate=0.1),
    "mlp": Recipe(local_steps=5, batch_size=256, learning_rate=0.1),
}


def recipe_for(spec: TaskSpec) -> Recipe:
    default = (_PRIVATE if spec.privacy.enabled else _NOT_PRIVATE)[spec.model.name]
    # Momentum m lengthens each move by 1 / (1 - m), and the defaults are for the default momentum.
    kept = momentum(spec.strategy) if spec.strategy.name == "FedAvgM" else 0
    rate = default.learning_rate * ((1 - kept) / (1 - DEFAULT_MOMENTUM))
    return default.model_copy(
        update={"learning_rate": rate} | spec.training.model_dump(by_alias=False, exclude_none=True)
    )


def require_fit(model: ModelSpec, data_format: Format) -> None:
    if model.name == "ecg" and data_format == "Table":
        raise FedChainError("the model ecg reads WFDB and Heartbeats; for a Table, use linear or mlp")
