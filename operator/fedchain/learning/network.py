"""A model at work, over one flat vector of the weights that train."""

import math
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from fedchain.aggregation.checkpoint import Card
from fedchain.aggregation.screening import FEWEST_TO_JUDGE, errors_of
from fedchain.data.examples import Examples
from fedchain.data.rows import Lazy, Rows, spans
from fedchain.errors import FedChainError
from fedchain.learning import models
from fedchain.learning.autograd import scores_of
from fedchain.learning.backbones import Embedder
from fedchain.learning.backward import forward
from fedchain.learning.beat_forms import conformed_evaluation
from fedchain.learning.catalogue import family_of
from fedchain.learning.chain import chain_of
from fedchain.learning.features import feature_map
from fedchain.learning.frozen import NOTHING, Frozen, trained
from fedchain.learning.hardware import device
from fedchain.learning.scores import confusion
from fedchain.learning.snapshot import Snapshot
from fedchain.processors import CORES
from fedchain.tensors import Array
from fedchain_chaincode.records import Score

# Small enough that a feature map's intermediate arrays stay in the cache.
_BLOCK = 512
# Past this, features are worked out again for each batch.
FEATURES_IN_MEMORY = 384 << 20

Features = Tensor | Lazy


class Network:
    def __init__(self, card: Card, frozen: Frozen = NOTHING) -> None:
        self._card, self.rows_at_once, self.device = card, models.rows_at_once(card), device()
        self.map, self.embedder = feature_map(card), Embedder(card, frozen) if card.embedding else None
        self.layers, self.shape = models.layers_of(card).eval(), models.input_shape(card)
        if models.shapes_of(self.layers) != card.shapes:
            raise FedChainError(f"the weights do not have the shapes of the {card.model.name} that is installed here")
        if not self.embedder:
            frozen.load_into(self.layers)
        if card.data.side and family_of(card.model) in ("own", "backbone"):
            torch.set_num_threads(CORES)
        self.layers.to(self.device)
        self.weights = torch.zeros(card.size, device=self.device)
        self.offsets = torch.tensor(card.offsets or [0.0])
        # The parameters become views of the one vector.
        nn.utils.vector_to_parameters(self.weights, trained(self.layers).values())
        self._chain = chain_of(self.layers, self.shape)

    def load(self, weights: Array) -> None:
        self.weights.copy_(torch.from_numpy(weights))

    def _mapped(self, inputs: Rows) -> Tensor:
        # numpy asks for huge pages, which are three times as quick to fill.
        mapped = torch.from_numpy(np.empty((len(inputs), *self.shape), np.float32))
        for span in spans(len(inputs), min(_BLOCK, 8 * self.rows_at_once)):
            mapped[span] = self.map(torch.from_numpy(inputs[span]))
        return mapped

    def features(self, inputs: Rows, in_memory: int | None = None, is_rough: bool = False) -> Features:
        """An evaluation set may have been through the frozen backbone already."""
        rows = self.embedder(inputs, is_rough) if self.embedder and len(inputs.shape) > 2 else inputs
        if 4 * len(rows) * math.prod(self.shape) > (FEATURES_IN_MEMORY if in_memory is None else in_memory):
            return Lazy((len(rows), *self.shape), lambda chosen: self._mapped(rows[chosen]).numpy())
        return self._mapped(rows).to(self.device)

    @torch.no_grad()
    def scores(self, features: Features) -> Tensor:
        parts = (
            torch.as_tensor(features[span], device=self.device) for span in spans(len(features), 2 * self.rows_at_once)
        )
        run = partial(forward, self._chain) if self._chain else partial(scores_of, self.layers)
        return torch.cat([torch.empty(0, len(self._card.data.classes)), *(run(each).cpu() for each in parts)])

    def _softmax(self, scores: Tensor) -> Array:
        return np.asarray((scores + self.offsets).softmax(1).numpy())

    def probabilities(self, inputs: Rows) -> Array:
        return self._softmax(self.scores(self.features(inputs, in_memory=0)))

    def probabilities_by_group(self, inputs: Rows, sizes: Array | None) -> Array:
        """Each group's from its own rows alone. Groups are runs of rows with these sizes, or else single rows.

        A group on which the model fails gets scores of zero.
        """
        if self._chain:
            return self.probabilities(inputs)
        features, snapshot = self.features(inputs), Snapshot(self.layers)
        scores = torch.zeros(len(inputs), len(self._card.data.classes))
        for start, end in pairwise(range(len(inputs) + 1) if sizes is None else [0, *np.cumsum(sizes)]):
            for first in range(start, end, self.rows_at_once):
                span = slice(first, min(end, first + self.rows_at_once))
                if (found := snapshot.attempt(self.scores, features[span])) is not None:
                    scores[span] = found
        return self._softmax(scores)


class Scorer:
    """Scores weights on one evaluation set."""

    def __init__(self, card: Card, examples: Examples, frozen: Frozen = NOTHING) -> None:
        examples = conformed_evaluation(examples, card.data)
        self._network, self._labels, self._classes = Network(card, frozen), examples.labels, len(card.data.classes)
        self._features, self.can_judge = self._network.features(examples.inputs), len(examples) >= FEWEST_TO_JUDGE
        self.card, self.examples, self.frozen = card, examples, frozen
        self._last: Tensor | None = None

    def _scores(self, weights: Array) -> Tensor:
        """A round starts from the weights that the last one ended by scoring."""
        if self._last is None or not torch.equal(self._network.weights.cpu(), torch.from_numpy(weights)):
            self._network.load(weights)
            self._last = self._network.scores(self._features)
        return self._last

    def score(self, weights: Array) -> Score:
        answers = (self._scores(weights) + self._network.offsets).numpy().argmax(1)
        return Score(confusion=confusion(self._labels, answers, self._classes).tolist())

    def errors(self, weights: Array) -> Array:
        return errors_of(self._scores(weights).numpy(), self._labels)
