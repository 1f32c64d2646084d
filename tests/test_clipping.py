"""Clipped sums against the slow, obvious way."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from fedchain.data.schema import NO_CLASS
from fedchain.errors import FedChainError
from fedchain.learning import layers
from fedchain.learning.backward import backward_for, by_autograd, by_hand
from fedchain.learning.clipping import Gradients
from fedchain.learning.soundness import require_separable


class Own(nn.Module):
    """A layer that Opacus has no rule for, one that is called twice, one that is frozen, and changes in place."""

    class Gain(nn.Module):
        def __init__(self):
            super().__init__()
            self.gain = nn.Parameter(torch.randn(4))

        def forward(self, inputs):
            return inputs * self.gain

    def __init__(self):
        super().__init__()
        self.frozen, self.gain = nn.Linear(4, 4).requires_grad_(False), self.Gain()
        self.twice, self.last, self.unused = nn.Linear(4, 4), nn.Linear(4, 3), nn.Linear(1, 1)

    def forward(self, inputs):
        hidden = self.twice(self.gain(self.frozen(inputs))).relu_()
        return self.last(hidden + self.twice(hidden).tanh_()).mean(1)


class Coded(nn.Module):
    def forward(self, inputs):
        return (inputs.abs() * 2).long() % 5


def headed(shape, *body):
    width = nn.Sequential(*body)(torch.zeros(1, *shape)).numel()
    return shape, nn.Sequential(*body, nn.Flatten(), nn.Linear(width, 3))


MODELS = {
    "dense": lambda: headed([4], nn.Linear(4, 60), nn.Tanh(), nn.Linear(60, 50, bias=False), nn.ReLU()),
    "dense by position": lambda: headed([3, 4], nn.Linear(4, 5), nn.ReLU(), nn.Linear(5, 9)),
    "1D": lambda: headed(
        [40],
        nn.Unflatten(1, (2, 20)),
        nn.Conv1d(2, 4, 5, 2),
        nn.ReLU(),
        nn.Conv1d(4, 9, 3, 2, 1),
        nn.Tanh(),
        nn.Conv1d(9, 2, 1, 2),
    ),
    "2D": lambda: headed(
        [2, 7, 8], nn.Conv2d(2, 3, 3, padding=1), nn.Tanh(), nn.Conv2d(3, 4, (3, 2), (2, 1), (0, 2), bias=False)
    ),
    "pooled": lambda: headed(
        [2, 8, 8], nn.Conv2d(2, 4, 3, 1, 1), nn.ReLU(inplace=True), nn.MaxPool2d(2), nn.Conv2d(4, 3, 2)
    ),
    "grouped and dilated": lambda: headed([4, 12], nn.Conv1d(4, 4, 3, groups=2), nn.Conv1d(4, 2, 3, dilation=2)),
    "normalised": lambda: headed([4, 6], nn.GroupNorm(2, 4), nn.Conv1d(4, 4, 3), nn.LayerNorm(4)),
    "embedded": lambda: headed([6], Coded(), nn.Embedding(5, 3)),
    "own": lambda: ([2, 4], Own()),
}


def batch(name, rows, seed=0):
    torch.manual_seed(seed)
    shape, model = MODELS[name]()
    return model, 3 * torch.randn(rows, *shape), torch.randint(NO_CLASS, 3, (rows,))


def slow_gradient(model, inputs, labels):
    loss = nn.functional.cross_entropy(model(inputs), labels, reduction="sum", ignore_index=NO_CLASS)
    trained = [each for each in model.parameters() if each.requires_grad]
    return torch.cat([each.flatten() for each in torch.autograd.grad(loss, trained, materialize_grads=True)])


@torch.no_grad()
def fast_sum(model, inputs, labels, sizes=None, bound=None):
    gradients = Gradients(model)
    if bound:
        gradients.add_clipped(inputs, labels, sizes and torch.tensor(sizes), bound)
    else:
        gradients.add_plain(inputs, labels)
    return gradients.total


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=25)
@given(
    st.lists(st.integers(1, 6), min_size=1, max_size=12),
    st.booleans(),
    st.floats(0.01, 10),
    st.integers(0, 99),
    st.booleans(),
)
def test_the_clipped_sum_matches_the_slow_way(name, sizes, single, bound, seed, cramped):
    sizes = [1] * len(sizes) if single else sizes
    model, inputs, labels = batch(name, sum(sizes), seed)
    gradients = [slow_gradient(model, *group) for group in zip(inputs.split(sizes), labels.split(sizes), strict=True)]
    expected = sum(each * min(1, bound / each.norm()) for each in gradients)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layers, "_MOST_ELEMENTS", 100 if cramped else 1 << 23)
        actual = fast_sum(model, inputs, labels, None if single else sizes, bound)
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=2e-4 * bound)
    torch.testing.assert_close(fast_sum(model, inputs, labels), sum(gradients), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", ["dense", "1D"])
def test_a_batch_large_enough_for_the_other_kernels_matches_too(name):
    model, inputs, labels = batch(name, 6000)
    torch.testing.assert_close(
        fast_sum(model, inputs, labels), slow_gradient(model, inputs, labels), rtol=1e-3, atol=0.02
    )


def test_both_backward_passes_are_among_those_tested():
    assert {backward_for(make()[1]) for make in MODELS.values()} == {by_hand, by_autograd}


@pytest.mark.parametrize("name", ["dense", "1D", "normalised"])
@pytest.mark.parametrize("value", [50.0, 1e30, math.inf, math.nan])
@pytest.mark.parametrize("rows", [1, 500])
def test_no_patient_moves_the_sum_beyond_the_bound(name, value, rows):
    model, inputs, labels = batch(name, 3 + rows)
    inputs[3:] = value
    without = fast_sum(model, inputs[:3], labels[:3], [1, 2], 0.5)
    assert (fast_sum(model, inputs, labels, [1, 2, rows], 0.5) - without).norm() <= 0.5 * (1 + 1e-4)


@pytest.mark.parametrize("rows", [2, 2000])
def test_a_patient_whose_examples_cancel_stays_within_the_bound(rows):
    model = nn.Sequential(nn.Linear(300, 2, bias=False))
    nn.init.zeros_(model[0].weight)
    inputs = 1e6 * torch.randn(rows // 2, 300, generator=torch.Generator().manual_seed(0))
    total = fast_sum(model, torch.cat([inputs, inputs * (1 + 1e-7)]), torch.arange(rows) * 2 // rows, [rows], 1e-3)
    assert total.norm() <= 1e-3


class Centred(nn.Module):
    def forward(self, inputs):
        return inputs - inputs.mean(0)


def tied():
    first, second = nn.Linear(2, 2), nn.Linear(2, 2)
    second.weight = first.weight
    return nn.Sequential(first, second)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)), "BatchNorm1d.*use GroupNorm"),
        (nn.Sequential(nn.Linear(2, 2), Centred()), "depends on the others"),
        (tied(), "share weights"),
    ],
    ids=["batch norm", "by hand", "tied"],
)
def test_models_that_cannot_be_clipped_by_example_are_refused(model, words):
    with pytest.raises(FedChainError, match=words):
        require_separable(model, torch.zeros(2))


@pytest.mark.parametrize("name", MODELS)
def test_the_others_are_not(name):
    model, inputs, _ = batch(name, 1)
    require_separable(model, inputs[0])
