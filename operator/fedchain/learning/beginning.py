"""A task's first checkpoint, from its model, its schema and its validation set."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch

from fedchain.aggregation.checkpoint import Card, Checkpoint
from fedchain.api.task import TaskSpec
from fedchain.blob import Blob
from fedchain.data.cache import Cache
from fedchain.data.examples import Examples
from fedchain.data.ranges import ranges_of
from fedchain.data.schema import Schema
from fedchain.learning import backbones, models, table_features
from fedchain.learning.beat_forms import conformed_evaluation
from fedchain.learning.catalogue import family_of
from fedchain.learning.features import feature_map
from fedchain.learning.frozen import Frozen, frozen_part
from fedchain.store.cid import cid_of
from fedchain.tensors import FORMAT_VERSION


@dataclass(frozen=True)
class Beginning:
    checkpoint: Checkpoint
    frozen: Frozen
    evaluation: dict[str, Examples]
    """As `prepared` gives them."""


def prepared(card: Card, frozen: Frozen, evaluation: Mapping[str, Examples]) -> dict[str, Examples]:
    """A frozen backbone goes over the evaluation sets once, and not again at each hospital that scores."""
    sets = {use: conformed_evaluation(each, card.data) for use, each in evaluation.items()}
    embed = backbones.Embedder(card, frozen)
    return (
        {use: replace(each, inputs=embed(each.inputs, use != "test")) for use, each in sets.items()}
        if card.embedding
        else sets
    )


def _with_frozen(card: Card, layers: torch.nn.Module, cache: Cache) -> tuple[Card, Frozen]:
    content = frozen_part(layers)
    return card.model_copy(update={"frozen": content and cid_of(content)}), Frozen(content, cache)


def begin(
    spec: TaskSpec, schema: Schema, evaluation: Mapping[str, Examples], weights: Blob | None, cache: Cache
) -> Beginning:
    """Without `weights`, a backbone's are downloaded."""
    card, family, frozen = (
        Card(version=FORMAT_VERSION, model=spec.model, data=schema),
        family_of(spec.model),
        Frozen(None, cache),
    )
    if family == "head":
        backbone = backbones.Pooled(spec.model, True, weights)
        card, frozen = _with_frozen(card.model_copy(update={"embedding": backbone.width}), backbone, cache)
    sets = prepared(card, frozen, evaluation)
    if (validation := sets.get("validation")) and card.embedding:
        card = card.model_copy(update={"scaling": table_features.scaling_of(torch.from_numpy(validation.inputs[:]))})
    elif validation and isinstance(feature_map(card), table_features.TableFeatures):
        card = table_features.fitted(card, validation)
    if schema.format == "Table" and sets:
        card = card.model_copy(update={"ranges": ranges_of(validation or sets["test"])})
    if family not in ("own", "backbone"):
        return Beginning(models.initial_checkpoint(card, spec.seed), frozen, sets)
    torch.manual_seed(spec.seed)
    layers = (
        models.layers_of(card)
        if family == "own"
        else models.without_batch_statistics(backbones.classifier(card, True, weights), is_pretrained=True)
    )
    card, frozen = _with_frozen(card, layers, cache)
    return Beginning(models.checkpoint_of(card, layers), frozen, sets)
