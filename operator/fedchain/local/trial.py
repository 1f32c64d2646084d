"""A task's trial data, all in one place, for experiments that private data must never meet."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from fedchain.aggregation.checkpoint import Card, Checkpoint
from fedchain.api.manifests import Manifests
from fedchain.api.task import TaskSpec, TrainingTask
from fedchain.data import formats
from fedchain.data.cache import Cache
from fedchain.data.examples import Examples
from fedchain.data.schema import Schema
from fedchain.errors import FedChainError, listing
from fedchain.federation.coordinator.evaluation import Outline, agreed_schema
from fedchain.federation.publisher import weights_in
from fedchain.learning.beat_forms import form_for, fullest_form
from fedchain.learning.beginning import begin
from fedchain.learning.frozen import Frozen
from fedchain.learning.network import Scorer
from fedchain.learning.trainer import Prepared


def read_evaluation(manifests: Manifests, task: TrainingTask) -> tuple[Schema, dict[str, Examples]]:
    assert task.spec.evaluation
    needs = formats.Needs(task.spec.model.side, beat_form=fullest_form(task.spec.model))
    sources = task.spec.evaluation.sources()
    sets = {
        use: formats.read_evaluation_set(manifests.locate(task, each), each, needs) for use, each in sources.items()
    }
    return agreed_schema(task.spec, {use: Outline.of(each) for use, each in sets.items()}), sets


@dataclass(frozen=True)
class Trial:
    spec: TaskSpec
    start: Checkpoint
    frozen: Frozen
    hospitals: dict[str, Examples]
    evaluation: dict[str, Examples]

    @classmethod
    def read(cls, manifests: Manifests, task: TrainingTask, cache: Cache = Cache()) -> Self:  # noqa: B008
        spec, hospitals = task.spec, manifests.asked(task)
        if private := [each.name for each in hospitals if not task.dataset_at(each).trial]:
            raise FedChainError(
                f"no budget covers this, so it takes only trial data, and that of {listing(private)} is private"
            )
        if not spec.evaluation or spec.model.start_from:
            raise FedChainError("this needs a task with evaluation data, and no startFrom")
        schema, sets = read_evaluation(manifests, task)
        # The experiments turn privacy on, so they get only the inputs that the task's unit would then allow.
        schema = schema.with_beat_form(form_for(spec.model, spec.privacy.model_copy(update={"enabled": True})))
        weights = weights_in(manifests.locate(task, spec.model.weights)) if spec.model.weights else None
        beginning, needs = (
            begin(spec, schema, sets, weights, cache),
            formats.Needs(spec.model.side, cache, schema.left_out, schema.categories, beat_form=schema.beat_form),
        )
        datasets = {
            each.name: formats.read(
                manifests.locate(each, task.dataset_at(each)), task.dataset_at(each), needs, schema.classes
            )
            for each in hospitals
        }
        conformed = {name: each.conformed(schema) for name, each in datasets.items()}
        return cls(spec, beginning.checkpoint, beginning.frozen, conformed, beginning.evaluation)

    @property
    def card(self) -> Card:
        return self.start.card

    def scorer(self, use: str) -> Scorer:
        return Scorer(self.card, self.evaluation[use], self.frozen)

    @property
    def scored_on(self) -> str:
        """Choosing ε is tuning, so the test set is used only when there is no other."""
        return "validation" if "validation" in self.evaluation else "test"

    @cached_property
    def prepared(self) -> dict[str, Prepared]:
        return {name: Prepared.of(self.card, each, self.frozen) for name, each in self.hospitals.items()}
