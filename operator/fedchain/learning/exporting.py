"""A model as ONNX, from an example's raw values to its probabilities."""

import json
import logging
import warnings

import numpy as np
import torch
from torch import Tensor, nn

from fedchain.aggregation.checkpoint import Card
from fedchain.errors import FedChainError
from fedchain.learning.network import Network
from fedchain.tensors import Array

_MOST_DIFFERENCE = 1e-3


class _Whole(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        embedding = [network.embedder.backbone()] if network.embedder else []
        self.stages, self._offsets = nn.Sequential(*embedding, network.map, network.layers), network.offsets

    def forward(self, inputs: Tensor) -> Tensor:
        probabilities: Tensor = (self.stages(inputs) + self._offsets).softmax(1)
        return probabilities


def made_up(card: Card) -> Array:
    """Inputs of the model's own scale, with gaps, and with categories both known and new."""
    random, data = np.random.default_rng(0), card.data
    if data.side:
        return random.integers(256, size=(5, *data.shape), dtype=np.uint8)
    rows = random.random((200, *data.shape), np.float32)
    if data.format != "Table":
        return rows
    places, categories = {name: place for place, name in enumerate(data.columns)}, set(data.categories)
    numbers = [place for name, place in places.items() if name not in categories]
    if card.scaling:
        mean, spread = (np.array(each[: len(numbers)]) for each in (card.scaling.mean, card.scaling.spread))
        rows[:, numbers] = mean + np.where(spread, spread, 1) * (4 * rows[:, numbers] - 2)
    for name in data.categories:
        rows[:, places[name]] = random.choice([*card.vocabulary.get(name, {}).values(), 3e31, 7e33], len(rows))
    return np.where(random.random(rows.shape) < 0.1, np.nan, rows).astype(np.float32)


def exported(network: Network, card: Card, samples: Array) -> tuple[bytes, float]:
    """And by how much onnxruntime's probabilities differ from the original's, on the samples."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    expected = network.probabilities(samples)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _Whole(network).cpu().eval(),
                (torch.from_numpy(samples[[0, 0]]),),
                input_names=["inputs"],
                output_names=["probabilities"],
                dynamic_shapes=[{0: torch.export.Dim("examples")}],
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise FedChainError(f"torch cannot export this model: {str(error.__cause__ or error)[:1000]}") from None
    assert program
    described = {"classes": card.data.classes, "columns": card.data.columns, "categories": card.vocabulary}
    program.model.metadata_props.update({name: json.dumps(value) for name, value in described.items()})
    model = program.model_proto
    for node in model.graph.node:
        # Stack traces, with this machine's paths.
        del node.metadata_props[:]
    content = model.SerializeToString()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    difference = float(np.abs(session.run(None, {"inputs": samples})[0] - expected).max())
    if not difference <= _MOST_DIFFERENCE:
        raise FedChainError(
            f"the export's probabilities differ from the model's by {difference:.2g}, so it is not kept"
        )
    return content, difference
