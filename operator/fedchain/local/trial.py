"""A task's trial data, all in one place, for experiments that private data must never meet."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from fedchain.aggregation.checkpoint import Card
from fedchain.api.manifests import Manifests
from fedchain.api.task import TaskSpec, TrainingTask
from fedchain.data import formats
from fedchain.data.examples import Examples
from fedchain.data.schema import Schema
from fedchain.errors import FedChainError, listing
from fedchain.federation.coordinator.evaluation import agreed_schema, card_for
from fedchain.learning.network import initial_checkpoint
from fedchain.learning.trainer import Prepared


def read_evaluation(manifests: Manifests, task: TrainingTask) -> tuple[Schema, dict[str, Examples]]:
    assert task.spec.evaluation
    sets = {
        use: formats.read(manifests.locate(task, each), each) for use, each in task.spec.evaluation.sources().items()
    }
    return agreed_schema(task.spec, {use: each.schema for use, each in sets.items()}), sets


@dataclass(frozen=True)
class Trial:
    spec: TaskSpec
    card: Card
    hospitals: dict[str, Examples]
    evaluation: dict[str, Examples]

    @classmethod
    def read(cls, manifests: Manifests, task: TrainingTask) -> Self:
        spec, hospitals = task.spec, manifests.asked(task)
        if private := [each.name for each in hospitals if not task.dataset_at(each).trial]:
            raise FedChainError(
                f"no budget covers this, so it takes only trial data, and that of {listing(private)} is private"
            )
        if not spec.evaluation:
            raise FedChainError("this needs a task with evaluation data")
        schema, sets = read_evaluation(manifests, task)
        card = initial_checkpoint(card_for(spec.model, schema, sets.get("validation")), spec.seed).card
        datasets = {
            each.name: formats.read(manifests.locate(each, task.dataset_at(each)), task.dataset_at(each))
            for each in hospitals
        }
        return cls(
            spec, card, *({name: each.conformed(schema) for name, each in part.items()} for part in (datasets, sets))
        )

    @property
    def scored_on(self) -> str:
        """Choosing ε is tuning, so the test set is used only when there is no other."""
        return "validation" if "validation" in self.evaluation else "test"

    @cached_property
    def prepared(self) -> dict[str, Prepared]:
        return {name: Prepared.of(self.card, each) for name, each in self.hospitals.items()}
