"""A job as a peer's user would write it: PyTorch and Opacus, on the examples and features that FedChain's readers give.

The peer is handed what FedChain works out as it starts: the scaling, the first weights and each hospital's noise.
"""

import json
import os
import time
from collections.abc import Callable
from functools import cache, cached_property
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.api.source import Source
from fedchain.data import formats
from fedchain.data.cache import Cache
from fedchain.learning.features import feature_map, shades
from fedchain.learning.models import layers_of
from fedchain.learning.scores import confusion
from fedchain.processors import CORES

_BLOCK, _PICTURES = 512, 4


def private_steps(
    model: Any, features: torch.Tensor, labels: torch.Tensor, batch: int, noise: float, clip: float, mode: str
) -> Callable[[int, float], None]:
    """Takes so many steps at a rate. Its batches come by tensor indexing, many times quicker than by DataLoader."""
    from opacus import PrivacyEngine
    from opacus.utils.uniform_sampler import UniformWithReplacementSampler
    from torch.utils.data import DataLoader, TensorDataset

    criterion = torch.nn.CrossEntropyLoss()
    model, optimiser, *rest = PrivacyEngine().make_private(
        module=model.train(),
        optimizer=torch.optim.SGD(model.parameters(), 1),
        data_loader=DataLoader(TensorDataset(features, labels), batch),
        criterion=criterion,
        noise_multiplier=noise,
        max_grad_norm=clip,
        grad_sample_mode=mode,
    )
    criterion, optimiser.expected_batch_size = rest[0] if mode == "ghost" else criterion, batch
    sampler = UniformWithReplacementSampler(num_samples=len(labels), sample_rate=batch / len(labels))
    batches = chain.from_iterable(repeat(sampler))

    def steps(count: int, rate: float) -> None:
        optimiser.param_groups[0]["lr"] = rate
        for _ in range(count):
            rows = torch.from_numpy(np.array(next(batches)))
            optimiser.zero_grad()
            criterion(model(features.index_select(0, rows)), labels[rows]).backward()
            optimiser.step()

    return steps


class Job:
    def __init__(self, folder: Path) -> None:
        self.folder, self.terms = folder, json.loads((folder / "job.json").read_text())
        self.start = Checkpoint.from_export((folder / "start.safetensors").read_bytes(), "the first weights")
        self.rounds, self.hospitals = len(self.terms["schedule"]), len(self.terms["hospitals"])
        self._examples, self._steps, self._models = cache(self._read), cache(self._trainer), cache(self._model)

    def _model(self, owner: object) -> torch.nn.Module:
        model = layers_of(self.start.card)
        torch.nn.utils.vector_to_parameters(torch.from_numpy(self.start.weights.copy()), model.parameters())
        for parameter in model.parameters():
            parameter.data = parameter.data.clone()
        return model

    def _loaded(self, owner: object, weights: list[np.ndarray]) -> torch.nn.Module:
        for parameter, values in zip((model := self._models(owner)).parameters(), weights, strict=True):
            parameter.data.copy_(torch.from_numpy(values))
        return model

    def first_weights(self) -> list[np.ndarray]:
        return [each.detach().numpy() for each in self._model(None).parameters()]

    @cached_property
    def _backbone(self) -> Any:
        import timm

        stored = {"pretrained_cfg_overlay": {"file": self.terms["backbone"]}, "pretrained": True}
        body = timm.create_model(self.start.card.model.name, features_only=True, out_indices=[-2], **stored)
        return body.eval().to(memory_format=torch.channels_last)

    def _embedded(self, pictures: np.ndarray) -> torch.Tensor:
        mean, spread = (torch.tensor(self._backbone.pretrained_cfg[name]).view(-1, 1, 1) for name in ("mean", "std"))
        return self._backbone(((shades(torch.from_numpy(pictures)) + 1) / 2 - mean) / spread)[0].mean((2, 3))

    @torch.no_grad()
    def _read(self, name: str) -> tuple[torch.Tensor, torch.Tensor]:
        """Once, even where a simulator moves a hospital from one worker to another."""
        if (kept := self.folder / f"{name}.pt").exists():
            return torch.load(kept, mmap=True)
        card, where = self.start.card, self.terms["sources"][name]
        needs = formats.Needs(card.model.side, Cache.kept_in(self.folder))
        examples = formats.read(Path(where["path"]), Source(**where["source"]), needs).conformed(card.data)
        step, first = (_PICTURES, self._embedded) if card.embedding else (_BLOCK, torch.from_numpy)
        mapped = feature_map(card)
        # The hospitals are waiting while these are read.
        torch.set_num_threads(CORES if card.embedding and name in ("validation", "test") else 1)
        features = [mapped(first(examples.inputs[start : start + step])) for start in range(0, len(examples), step)]
        torch.set_num_threads(1)
        read = torch.cat(features), torch.from_numpy(examples.labels)
        if os.environ.get("KEEP_FEATURES"):
            torch.save(read, kept)
        return read

    def _trainer(self, number: int) -> Callable[[int, float], None]:
        own, terms = self.terms["hospitals"][number], self.terms
        settings = terms["batch"], own["noise"], own["clip"], terms["mode"]
        return private_steps(self._models(number), *self._examples(own["name"]), *settings)

    def train(self, number: int, weights: list[np.ndarray], place: int) -> tuple[list[np.ndarray], int]:
        """That hospital's new weights, and its examples. The first round's place is 0."""
        own, model = self.terms["hospitals"][number], self._loaded(number, weights)
        self._steps(number)(self.terms["steps"], own["rate"] * self.terms["schedule"][place])
        return [each.detach().numpy() for each in model.parameters()], len(self._examples(own["name"])[1])

    @torch.no_grad()
    def _scored(self, weights: list[np.ndarray], use: str) -> list[list[int]]:
        (features, labels), card = self._examples(use), self.start.card
        answers = (self._loaded(None, weights)(features) + torch.tensor(card.offsets or [0.0])).argmax(1)
        return confusion(labels.numpy(), answers.numpy(), len(card.data.classes)).tolist()

    def judge(self, weights: list[np.ndarray], is_last: bool) -> None:
        """After each round, as FedChain does."""
        note = {"validation": self._scored(weights, "validation"), "at": time.time()}
        note |= {"test": self._scored(weights, "test")} if is_last else {}
        with (self.folder / "rounds.jsonl").open("a") as log:
            log.write(json.dumps(note) + "\n")
