"""Clipped sums against the slow, obvious way."""

import math

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch import nn

from fedchain.data.schema import NO_CLASS
from fedchain.errors import FedChainError
from fedchain.learning import layers, vmapped
from fedchain.learning.chain import chain_of
from fedchain.learning.clipping import Gradients
from fedchain.learning.soundness import require_separable, require_trainable
from tests.own_models import LEAKY, SHAPE, UNPROVED, WITH_DROPOUT, Custom, centred, headed

CHAINS = {
    "dense": lambda: ([4], nn.Linear(4, 60), nn.Tanh(), nn.Linear(60, 50, bias=False), nn.ReLU()),
    "dense by position": lambda: ([3, 4], nn.Linear(4, 5), nn.ReLU(), nn.Linear(5, 9)),
    "1D": lambda: (
        [40],
        *(nn.Unflatten(1, (2, 20)), nn.Conv1d(2, 4, 5, 2), nn.ReLU()),
        *(nn.Conv1d(4, 9, 3, 2, 1), nn.Tanh(), nn.Conv1d(9, 2, 1, 2)),
    ),
    "2D": lambda: (
        [2, 7, 8],
        nn.Conv2d(2, 3, 3, padding=1),
        nn.Tanh(),
        nn.Conv2d(3, 4, (3, 2), (2, 1), (0, 2), bias=False),
    ),
    "pooled": lambda: (
        [2, 8, 8],
        *(nn.Conv2d(2, 4, 3, 1, 1), nn.GroupNorm(2, 4), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        *(nn.Conv2d(4, 4, 2), nn.GroupNorm(2, 4, affine=False), nn.AdaptiveAvgPool2d(2)),
    ),
    "normalised": lambda: (
        [4, 6],
        nn.GroupNorm(2, 4),
        nn.Conv1d(4, 4, 3),
        nn.LayerNorm(4),
        nn.GELU(),
        nn.LayerNorm([4, 4], bias=False),
    ),
    "nested, frozen and in place": lambda: (
        [4],
        nn.Sequential(nn.ELU(inplace=True), nn.Linear(4, 8).requires_grad_(False), nn.Linear(8, 8)),
        nn.Sequential(nn.GroupNorm(1, 8), nn.SiLU(inplace=True), nn.Sigmoid(), nn.Linear(8, 5).requires_grad_(False)),
    ),
}


def batch(name, rows, seed=0):
    torch.manual_seed(seed)
    if name in CHAINS:
        shape, *body = CHAINS[name]()
        model = headed(shape, 3, *body)
        for norm in (each for each in model.modules() if isinstance(each, nn.GroupNorm | nn.LayerNorm)):
            for each in norm.parameters():
                nn.init.normal_(each)
    else:
        shape, model = SHAPE, (UNPROVED | WITH_DROPOUT | LEAKY)[name](SHAPE, 3)
    return model, 3 * torch.randn(rows, *shape), torch.randint(NO_CLASS, 3, (rows,))


def slow_gradient(model, inputs, labels):
    scores = model(inputs.clone()).view(len(inputs), -1)
    loss = nn.functional.cross_entropy(scores, labels, reduction="sum", ignore_index=NO_CLASS)
    trained = [each for each in model.parameters() if each.requires_grad]
    found = torch.autograd.grad(loss, trained, materialize_grads=True)
    return torch.cat([each.to_dense().flatten() for each in found])


@torch.no_grad()
def fast_sum(model, inputs, labels, sizes=None, bound=None, rows_at_once=300):
    gradients = Gradients(model, inputs.shape[1:], rows_at_once)
    if bound:
        gradients.add_clipped(inputs, labels, sizes and torch.tensor(sizes), bound)
    else:
        gradients.add_plain(inputs, labels)
    return gradients.total


def check_against_autograd(name, sizes, single, bound, seed, cramped):
    sizes = [1] * len(sizes) if single else sizes
    model, inputs, labels = batch(name, sum(sizes), seed)
    # A new model for each group, as a forward pass can change it.
    groups = zip(inputs.split(sizes), labels.split(sizes), strict=True)
    gradients = [slow_gradient(model if name in CHAINS else batch(name, 0, seed)[0], *group) for group in groups]
    expected = sum(each * min(1, bound / each.norm()) for each in gradients)
    with pytest.MonkeyPatch.context() as patch:
        if cramped:
            patch.setattr(layers, "_MOST_ELEMENTS", 100)
            patch.setattr(vmapped, "_MOST_ELEMENTS", 300)
            patch.setattr(vmapped, "_PASS_ROWS", 2)
        # Spectral normalisation takes one more step of its power iteration for each slice.
        rows_at_once = 4 if cramped and name != "spectral_norm" else 300
        actual = fast_sum(model, inputs, labels, None if single else sizes, bound, rows_at_once)
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=2e-4 * bound)
    torch.testing.assert_close(fast_sum(model, inputs, labels), sum(gradients), rtol=1e-3, atol=1e-3)


SIZES, BOUNDS, SEEDS = st.lists(st.integers(1, 6), min_size=1, max_size=12), st.floats(0.01, 10), st.integers(0, 99)


@pytest.mark.parametrize("name", CHAINS)
@settings(max_examples=25)
@given(SIZES, st.booleans(), BOUNDS, SEEDS, st.booleans())
def test_a_chain_s_clipped_sum_matches_autograd(name, sizes, single, bound, seed, cramped):
    model, inputs, _ = batch(name, 1)
    assert chain_of(model, inputs.shape[1:])
    check_against_autograd(name, sizes, single, bound, seed, cramped)


@pytest.mark.parametrize("name", UNPROVED)
@settings(max_examples=3)
@given(SIZES, st.booleans(), BOUNDS, SEEDS, st.booleans())
@example([1, 6, 2, 2, 1, 3], False, 2.0, 0, True)
def test_any_other_model_s_clipped_sum_matches_autograd(name, sizes, single, bound, seed, cramped):
    check_against_autograd(name, sizes, single, bound, seed, cramped)


@pytest.mark.parametrize("name", ["bare parameter with dropout", "chain with dropout"])
def test_each_example_gets_its_own_dropout_and_the_mean_gradient_matches_autograd(name):
    model, inputs, _ = batch(name, 1)
    inputs, labels = inputs.expand(8000, -1), torch.zeros(8000, dtype=torch.int64)
    actual, expected = fast_sum(model, inputs, labels, None, 1e4, 8000), slow_gradient(model, inputs, labels)
    assert (
        (actual - expected).norm()
        < 0.03 * expected.norm()
        < (actual - slow_gradient(model.eval(), inputs, labels)).norm()
    )


@pytest.mark.parametrize(
    ("name", "unbuilt"), [("tied weights", 1), ("GRU", 1), ("reflect padding", 2), ("transformer with dropout", 4)]
)
def test_vmap_is_used_and_builds_no_gradient_for_a_weight_in_one_plain_call(name, unbuilt):
    model, inputs, labels = batch(name, 2)
    found = vmapped.Vmapped.of(model, SHAPE, 300)(inputs, labels)
    assert sum(isinstance(each, layers.OuterProducts) for each in found) == unbuilt


def test_a_large_patient_goes_through_the_model_in_slices():
    model, inputs, labels = batch("tied weights", 100)
    seen = []
    model.register_forward_pre_hook(lambda _, given: seen.append(len(given[0])))
    fast_sum(model, inputs, labels, [100], 1, rows_at_once=30)
    assert seen[-4:] == [30, 30, 30, 10]


@pytest.mark.parametrize("name", ["dense", "1D"])
def test_a_batch_large_enough_for_the_other_kernels_matches_too(name):
    model, inputs, labels = batch(name, 6000)
    torch.testing.assert_close(
        fast_sum(model, inputs, labels), slow_gradient(model, inputs, labels), rtol=1e-3, atol=0.02
    )


@pytest.mark.parametrize("name", ["dense", "1D", "normalised", "reflect padding", "LSTM"])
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


def test_a_gradient_of_millions_of_values_is_clipped_to_the_bound():
    model = Custom(lambda m, x: x * m.scale.sum(), scale=nn.Parameter(torch.zeros(4_000_000)))
    total = fast_sum(model, torch.tensor([[0.3, 0.9]]), torch.tensor([0]), None, 1)
    assert 0.999 < total.double().norm() <= 1


@pytest.mark.parametrize("shade", [0.1, 0.3, 0.7, 0.9])
def test_a_row_as_long_as_a_picture_is_clipped_to_the_bound(shade):
    model = nn.Sequential(nn.Linear(150_528, 2))
    nn.init.zeros_(model[0].weight)
    assert 0.999 < fast_sum(model, torch.full((1, 150_528), shade), torch.tensor([0]), None, 1).double().norm() <= 1


@pytest.mark.parametrize("name", LEAKY)
@pytest.mark.parametrize("sizes", [None, [2, 1, 20, 3, 20]], ids=["examples", "patients"])
def test_a_model_that_passes_the_check_still_cannot_pass_one_patient_on_to_others(name, sizes):
    model, inputs, labels = batch(name, 46)
    require_separable(model, SHAPE)
    rows, labels = sizes[0] if sizes else 1, labels.clamp(min=0)
    inputs[:rows] = 100
    without = fast_sum(model, inputs[rows:], labels[rows:], sizes and sizes[1:], 1)
    assert without.norm() > 1
    assert (fast_sum(model, inputs, labels, sizes, 1) - without).norm() <= 1 + 1e-4


@pytest.mark.parametrize(
    ("shape", "body"),
    [
        ([4], [nn.Flatten(0), nn.Linear(8, 8), nn.Unflatten(0, (2, 4))]),
        ([4], [nn.Flatten(-2), nn.Linear(8, 8), nn.Unflatten(-1, (2, 4))]),
        ([4], [nn.Unflatten(-2, (1, 2)), nn.Conv1d(2, 2, 1), nn.Flatten()]),
        ([4], [nn.Conv1d(2, 2, 1)]),
        ([4, 4], [nn.Conv2d(2, 2, 1), nn.Flatten()]),
        ([4], [nn.LayerNorm([2, 4])]),
        ([4], [nn.AdaptiveAvgPool2d(1)]),
        ([4], [nn.Linear(4, 4), nn.Softmax(0)]),
    ],
)
def test_torch_s_own_layers_are_not_proved_where_they_reach_along_the_batch(shape, body):
    assert not chain_of(nn.Sequential(*body), shape)


def test_a_hook_on_the_container_or_on_every_module_voids_the_proof():
    model = nn.Sequential(nn.Linear(4, 4))
    for register in (model.register_forward_pre_hook, nn.modules.module.register_module_forward_pre_hook):
        with register(lambda _, given: given[0] - given[0].mean(0)):
            assert not chain_of(model, [4])
        assert chain_of(model, [4])


def then(function):
    return nn.Sequential(nn.Linear(2, 2), nn.Dropout(0.1), Custom(lambda _, inputs: function(inputs)), nn.Linear(2, 2))


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)), "BatchNorm1d.*use GroupNorm"),
        (centred([2], 2), "depends on the others"),
        (then(lambda inputs: inputs - inputs.mean(0).detach()), "depends on the others"),
        (then(lambda inputs: inputs.flip(0)), "depends on the others"),
        (Custom(lambda m, x: m.rnn(x)[0], rnn=nn.GRU(2, 2)), "depends on the others"),
    ],
    ids=["batch norm", "centred", "detached", "flipped", "recurrent along the batch"],
)
def test_a_model_that_visibly_mixes_is_refused_though_its_weights_are_zero(model, words):
    for each in model.parameters():
        nn.init.zeros_(each)
    with pytest.raises(FedChainError, match=words):
        require_separable(model, (2,))


def test_a_model_that_fails_on_one_example_is_refused_before_any_record_is_read():
    with pytest.raises(FedChainError, match="cannot train on a batch of one"):
        require_trainable(then(lambda inputs: inputs.squeeze().softmax(1)), (2,))


@pytest.mark.parametrize("name", ["transformer with dropout", "InstanceNorm", "spectral_norm", "max_norm", "buffer"])
def test_the_checks_leave_the_model_and_the_random_state_as_they_were(name):
    model, _, _ = batch(name, 0)
    state, random = {key: each.clone() for key, each in model.state_dict().items()}, torch.get_rng_state()
    require_separable(model, SHAPE)
    require_trainable(model, SHAPE)
    Gradients(model, SHAPE, 300)
    torch.testing.assert_close(dict(model.state_dict()), state, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), random)
    assert all(each.training for each in model.modules())
