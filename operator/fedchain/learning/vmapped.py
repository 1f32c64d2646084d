"""Many examples' gradients at once by `torch.func.vmap`, under which the model sees each as a batch of one."""

import warnings
from typing import Self

import torch
from torch import Tensor, nn

from fedchain.learning.autograd import by_autograd, scores_of
from fedchain.learning.backward import errors
from fedchain.learning.frozen import trained
from fedchain.learning.layers import LayerGradients, PerExample
from fedchain.learning.snapshot import Snapshot
from fedchain.learning.soundness import probing
from fedchain.learning.taps import Tapping, sole_calls

_Named = dict[str, Tensor]
# Of the gradients that one call builds.
_MOST_ELEMENTS = 1 << 22
# A pass of its own costs a group about as much as building this many values, or as this many rows under vmap.
_PASS_ELEMENTS, _PASS_ROWS = 1 << 18, 32

# An operator that vmap cannot batch is run row by row, which is as good as the alternative.
warnings.filterwarnings("ignore", "There is a performance drop because we have not yet implemented the batching rule")


class Vmapped:
    def __init__(self, model: nn.Module, example: Tensor, rows_at_once: int) -> None:
        self._model, self._calls = model, sole_calls(model, example)
        self._tapped = {name: call.weight for name, call in self._calls.items()}
        self._built = {name: each for name, each in trained(model).items() if name not in self._calls}
        tapped, built = (sum(each.numel() for each in part.values()) for part in (self._tapped, self._built))
        self.rows_at_once = max(1, min(rows_at_once, _MOST_ELEMENTS // max(1, built)))
        self.largest_group = min(self.rows_at_once, _PASS_ROWS, (_PASS_ELEMENTS + tapped) // max(1, built))
        """In rows. A larger one is quicker in a pass of its own."""

    @classmethod
    def of(cls, model: nn.Module, shape: tuple[int, ...], rows_at_once: int) -> Self | None:
        """None unless it is quicker, works and agrees with autograd, which is settled on made-up inputs."""
        # vmap runs oneDNN's LSTM row by row, more slowly than a loop does.
        if any(isinstance(each, nn.LSTM) for each in model.modules()):
            return None
        with probing(model, shape, 2) as (inputs, labels):
            snapshot = Snapshot(model)
            made = snapshot.attempt(cls, model, inputs[:1], rows_at_once)
            return made if made and made.largest_group and snapshot.attempt(made._agrees, inputs, labels) else None

    def _agrees(self, inputs: Tensor, labels: Tensor) -> bool:
        with Snapshot(self._model), torch.enable_grad():
            # A graph means that the model reached a weight by a reference of its own, which vmap does not follow.
            if any(each.requires_grad for each in self._sums(inputs, labels).values()):
                return False
        # Without dropout the two ways must be equal. They are not if a weight has a hook, for example.
        with Snapshot(self._model.eval()), torch.no_grad():
            found = self._sums(inputs, labels)
        weights = list(trained(self._model).values())
        expected = by_autograd(self._model, weights, inputs, labels)
        floor = 1e-6 * max(each.norm().item() for each in expected)
        return all(
            (found.get(weight, 0) - each).norm() <= 1e-2 * each.norm() + floor
            for weight, each in zip(weights, expected, strict=True)
        )

    def _sums(self, inputs: Tensor, labels: Tensor) -> dict[Tensor, Tensor]:
        return {weight: each for layer in self(inputs, labels) for weight, each in layer.sums(None)}

    def _surrogate(self, weights: _Named, taps: _Named, row: Tensor, label: Tensor) -> tuple[Tensor, _Named]:
        """A number with the gradient of the row's loss, and the inputs of the tapped calls."""
        with Tapping(self._tapped, taps) as tapping:
            scores = scores_of(lambda batch: torch.func.functional_call(self._model, weights, batch), row)
        if any(calls != [self._calls[name]] for name, calls in tapping.calls.items()):
            raise RuntimeError("the model used a weight in another way than it did on made-up inputs")
        return (scores * errors(scores.detach(), label)).sum(), tapping.inputs

    def __call__(self, inputs: Tensor, labels: Tensor) -> list[LayerGradients]:
        weights = {name: each.detach() for name, each in self._built.items()}
        taps = {name: inputs.new_zeros(()).expand(call.output_shape) for name, call in self._calls.items()}
        of_one_row = torch.func.grad(self._surrogate, (0, 1), has_aux=True)
        of_each_row = torch.func.vmap(of_one_row, (None, None, 0, 0), randomness="different")
        (built, at_outputs), given = of_each_row(weights, taps, inputs[:, None], labels[:, None])
        return [
            *([PerExample({self._built[name]: each for name, each in built.items()})] if built else []),
            *(self._calls[name].products(each, at_outputs[name]) for name, each in given.items()),
        ]
