import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from opacus.accountants import PRVAccountant
from scipy.optimize import brentq
from scipy.stats import norm
from torch import nn

from fedchain.aggregation.checkpoint import Card
from fedchain.data.examples import Examples
from fedchain.data.schema import Schema
from fedchain.errors import FedChainError
from fedchain.learning.accounting import Mechanism, calibrate
from fedchain.learning.clipping import clipped_sum, gradient_sum, require_supported
from fedchain.learning.network import initial_checkpoint
from fedchain.learning.recipe import Recipe
from fedchain.learning.scores import Figures, noised_confusion
from fedchain.learning.trainer import Groups, Sampling, Trainer
from fedchain.randomness import secret_generator
from fedchain_chaincode.records import Score


def batch(rows, seed=0):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 5), nn.ReLU(), nn.Linear(5, 3))
    return model, 3 * torch.randn(rows, 4), torch.randint(3, (rows,))


def slow_gradient(model, inputs, labels):
    loss = nn.functional.cross_entropy(model(inputs), labels, reduction="sum")
    return torch.cat([each.flatten() for each in torch.autograd.grad(loss, list(model.parameters()))])


@given(st.lists(st.integers(1, 6), min_size=1, max_size=8), st.booleans(), st.floats(0.01, 10), st.integers(0, 99))
def test_the_clipped_sum_matches_the_slow_way(sizes, single, bound, seed):
    sizes = [1] * len(sizes) if single else sizes
    model, inputs, labels = batch(sum(sizes), seed)
    gradients = [slow_gradient(model, *group) for group in zip(inputs.split(sizes), labels.split(sizes), strict=True)]
    expected = sum(each * min(1, bound / each.norm()) for each in gradients)
    actual = clipped_sum(model, inputs, labels, None if single else torch.tensor(sizes), bound)
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-4 * bound)
    torch.testing.assert_close(gradient_sum(model, inputs, labels), sum(gradients), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("value", [50.0, 1e30, math.inf, math.nan])
@pytest.mark.parametrize("rows", [1, 500])
def test_no_patient_moves_the_sum_beyond_the_bound(value, rows):
    model, inputs, labels = batch(3 + rows)
    inputs[3:] = value
    without = clipped_sum(model, inputs[:3], labels[:3], torch.tensor([1, 2]), 0.5)
    with_patient = clipped_sum(model, inputs, labels, torch.tensor([1, 2, rows]), 0.5)
    assert (with_patient - without).norm() <= 0.5 * (1 + 1e-4)


def test_layers_that_mix_examples_are_refused():
    with pytest.raises(FedChainError, match="BatchNorm1d"):
        require_supported(nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)))


@given(st.lists(st.integers(0, 6), min_size=1, max_size=30), st.data())
def test_a_group_is_sampled_whole(owners, data):
    groups, names = Groups(np.array(owners)), sorted(set(owners))
    chosen = sorted(data.draw(st.sets(st.integers(0, len(groups) - 1))))
    rows, sizes = groups.rows(np.array(chosen, int))
    assert rows.tolist() == [row for group in chosen for row, owner in enumerate(owners) if owner == names[group]]
    assert sizes is None or sizes.tolist() == [owners.count(names[group]) for group in chosen]


def trainer(rate, records, columns, clip_norm):
    schema = Schema(format="Table", columns=[f"c{each}" for each in range(columns)], classes=["a", "b"])
    examples = Examples(schema, np.ones((len(records), columns), np.float32), np.zeros(len(records), np.int64), records)
    card, groups = initial_checkpoint(Card(model={"name": "linear"}, data=schema), 0).card, Groups(records)
    recipe = Recipe(local_steps=1, batch_size=1, learning_rate=1, clip_norm=clip_norm)
    return Trainer(card, examples, Sampling(groups, np.arange(len(groups)), rate, 1), recipe)


@pytest.mark.parametrize("records", [np.arange(4), np.array([0, 0, 1, 1])], ids=["examples", "patients"])
def test_an_empty_batch_still_gets_all_its_noise(records):
    noise = trainer(0.0, records, 10_000, clip_norm=2).noisy_gradient(3.0, secret_generator(1))
    assert noise.std() == pytest.approx(6, rel=0.02)
    assert abs(noise.mean()) < 0.2


@pytest.mark.parametrize("per_patient", [1, 5])
def test_batches_are_poisson_samples_of_groups(per_patient):
    # The groups' gradients are alike and all clipped, so the norm of their sum counts them.
    sampler, random = trainer(0.1, np.arange(400).repeat(per_patient), 1, clip_norm=0.01), secret_generator(2)
    counts = np.array([sampler.noisy_gradient(0.0, random).norm() / 0.01 for _ in range(1000)])
    assert counts.mean() == pytest.approx(40, rel=0.03)
    assert counts.var() == pytest.approx(36, rel=0.2)


def test_the_generator_uses_its_whole_key_and_a_new_one_each_time():
    draws = [secret_generator(key).random() for key in (5, 5 + 2**32, 5 + 2**100, None, None)]
    assert len(set(draws)) == 5


@pytest.mark.parametrize(
    ("epsilon", "rate", "steps"), [(0.5, 0.03, 400), (1, 1.0, 20), (8, 0.004, 2000), (0.1, 0.2, 100)]
)
def test_calibration_spends_nearly_all_of_epsilon_and_no_more(epsilon, rate, steps):
    mechanism = calibrate(epsilon, 1e-5, rate, steps)
    accountant = PRVAccountant()
    accountant.history = [(mechanism.noise_multiplier, rate, steps)]
    assert (
        0.97 * epsilon
        < accountant.get_epsilon(1e-5, eps_error=epsilon / 500)
        <= mechanism.epsilon(steps, 1e-5)
        <= epsilon
    )


@pytest.mark.parametrize(
    ("epsilon", "delta", "rate", "steps"),
    [(0.05, 1e-12, 1.0, 1), (0.01, 1e-5, 1e-5, 10**6), (100, 0.01, 0.5, 3), (100, 1e-12, 1.0, 10**9)],
)
def test_calibration_holds_at_the_limits_of_the_schema(epsilon, delta, rate, steps):
    assert calibrate(epsilon, delta, rate, steps).epsilon(steps, delta) <= epsilon


def test_an_unreachable_epsilon_is_named():
    with pytest.raises(FedChainError, match="no noise reaches"):
        calibrate(0.01, 1e-12, 1.0, 10**9)


def test_epsilon_agrees_with_the_closed_form_for_full_batches():
    mu = math.sqrt(50) / 20
    exact = brentq(lambda e: norm.cdf(mu / 2 - e / mu) - math.exp(e) * norm.cdf(-mu / 2 - e / mu) - 1e-5, 0, 10)
    mechanism = Mechanism(20, 1.0)
    assert exact <= mechanism.epsilon(50, 1e-5) <= 1.01 * exact < mechanism.quick_epsilon(50, 1e-5)


def test_a_patient_counts_once_in_a_noised_score():
    labels, predictions = np.array([0] * 100 + [1]), np.array([0] * 100 + [0])
    assert noised_confusion(labels, predictions, 2, np.array([100, 1]), 0, secret_generator()).tolist() == [
        [1, 0],
        [1, 0],
    ]
    assert noised_confusion(labels, predictions, 100, None, 8, secret_generator(3))[2:].std() == pytest.approx(
        8, rel=0.05
    )


def test_figures():
    figures = Figures.of(Score(confusion=[[8, 2, 0], [1, 3, 0], [0, 0, 0]]), ["a", "b", "c"])
    assert (figures.accuracy, figures.recall) == (11 / 14, {"a": 0.8, "b": 0.75})
    assert figures.macro_f1 == pytest.approx((16 / 19 + 6 / 9) / 2)
