"""Each built-in model's training defaults. They were tuned on validation data only."""

from fedchain.api.base import Model
from fedchain.api.source import Format
from fedchain.api.task import ModelSpec, TaskSpec
from fedchain.errors import FedChainError


class Recipe(Model):
    local_steps: int
    batch_size: int
    learning_rate: float
    clip_norm: float = 1.0

    def learning_rate_in(self, number: int, rounds: int) -> float:
        return self.learning_rate


def recipe_for(spec: TaskSpec) -> Recipe:
    default = Recipe(local_steps=10, batch_size=512, learning_rate=0.3)
    return default.model_copy(update=spec.training.model_dump(by_alias=False, exclude_none=True))


def require_fit(model: ModelSpec, data_format: Format) -> None:
    if model.name == "ecg" and data_format == "Table":
        raise FedChainError("the model ecg reads WFDB and Heartbeats; for a Table, use linear or mlp")
