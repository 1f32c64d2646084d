import math
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.stats import beta, kstest, norm

from fedchain.aggregation.checkpoint import Card
from fedchain.data.examples import Examples
from fedchain.data.schema import Schema
from fedchain.errors import FedChainError
from fedchain.learning.accounting import Mechanism, calibrate
from fedchain.learning.models import initial_checkpoint
from fedchain.learning.noise import Noise, noised_confusion
from fedchain.learning.recipe import Recipe
from fedchain.learning.scores import Figures
from fedchain.learning.trainer import Groups, Prepared, Sampling, Trainer
from fedchain.randomness import secret_generator
from fedchain_chaincode.records import Score
from tests.accountant import independent_epsilon


@given(st.lists(st.integers(0, 6), min_size=1, max_size=30), st.data())
def test_a_group_is_sampled_whole(owners, data):
    groups, names = Groups(np.array(owners)), sorted(set(owners))
    chosen = sorted(data.draw(st.sets(st.integers(0, len(groups) - 1))))
    rows, sizes = groups.rows(np.array(chosen, int))
    assert rows.tolist() == [row for group in chosen for row, owner in enumerate(owners) if owner == names[group]]
    assert sizes is None or sizes.tolist() == [owners.count(names[group]) for group in chosen]


def trainer(rate, records, columns, clip_norm, steps=1, eligible=None):
    schema = Schema(format="Table", columns=[f"c{each}" for each in range(columns)], classes=["a", "b"])
    examples = Examples(schema, np.ones((len(records), columns), np.float32), np.zeros(len(records), np.int64), records)
    card, groups = initial_checkpoint(Card(model={"name": "linear"}, data=schema), 0).card, Groups(records)
    recipe = Recipe(local_steps=steps, batch_size=1, learning_rate=1, clip_norm=clip_norm)
    return Trainer(
        card, Prepared.of(card, examples), Sampling(groups, np.array(eligible or range(len(groups))), rate, 1), recipe
    )


@pytest.mark.parametrize("records", [np.arange(4), np.array([0, 0, 1, 1])], ids=["examples", "patients"])
def test_an_empty_batch_still_gets_all_its_noise(records):
    noise = next(trainer(0.0, records, 10_000, clip_norm=2).noisy_gradients(3.0, secret_generator(1)))
    assert noise.std() == pytest.approx(6, rel=0.02)
    assert abs(noise.mean()) < 0.2


@pytest.mark.parametrize("per_patient", [1, 5, 100])
@torch.no_grad()
def test_batches_are_poisson_samples_of_groups(per_patient):
    # The groups' gradients are alike and all clipped, so the norm of their sum counts them.
    sampler, random = trainer(0.1, np.arange(400).repeat(per_patient), 1, clip_norm=0.01), secret_generator(2)
    counts = np.array([each.norm() / 0.01 for each in islice(sampler.noisy_gradients(0.0, random), 1000)])
    assert counts.mean() == pytest.approx(40, rel=0.03)
    assert counts.var() == pytest.approx(36, rel=0.2)


@given(st.lists(st.integers(1, 9), min_size=1, max_size=30), st.integers(1, 20))
def test_a_batch_is_worked_through_in_pieces_that_cut_no_group(sizes, most):
    chosen = np.arange(len(sizes))[::-1]
    pieces = Groups(np.repeat(np.arange(len(sizes)), sizes)).pieces(chosen, most)
    assert np.concatenate(pieces).tolist() == chosen.tolist()
    assert all(0 < sum(sizes[group] for group in piece) <= most + max(sizes) for piece in pieces)


def test_noise_is_gaussian_and_never_repeats():
    noise = Noise(secret_generator(1), uses=3)
    draws = torch.stack([noise.add_to(torch.zeros(9000), 2.0) for _ in range(40)])
    assert kstest(draws.flatten() / 2, "norm").pvalue > 0.01
    assert (torch.corrcoef(draws) - torch.eye(40)).abs().max() < 0.05


def test_noised_values_lie_on_one_grid_whatever_they_were():
    """Floating-point attacks ask which sums an output could have come from. Here it is all of them."""
    reached = []
    for value in (0.0, 1.0, 2.0**-30, 1 / 3):
        noised = Noise(secret_generator(2)).add_to(torch.full((200_000,), value), 1.0)
        reached.append(set(noised[noised.abs() < 0.5].tolist()))
    assert all(each == {point / 1024 for point in range(-511, 512)} for each in reached)


def audited_epsilon(noise, per_patient, trials=1500):
    """A lower bound, at 99% confidence, from telling the updates with a canary patient from those without."""
    outcomes, pull = [], np.array([-0.76, 0, -1, 0.76, 0, 1, -1, 1])
    for eligible in ([0, 1], [0]):
        subject = trainer(0.5, np.repeat([0, 1], [1, per_patient]), 1, clip_norm=0.01, steps=4, eligible=eligible)
        subject._labels[1:], random = 1, secret_generator(len(eligible))
        outcomes.append([subject.train(np.zeros(8, np.float32), 1, noise, random) @ pull for _ in range(trials)])
    # Only the canary pulls that way. The threshold is chosen on a third of the trials, and used on the rest.
    threshold, count = max(0, np.quantile(outcomes[1][: trials // 3], 0.9)), trials - trials // 3
    hits, false_alarms = (int(np.sum(np.array(each[trials // 3 :]) > threshold)) for each in outcomes)
    return math.log(
        (beta.ppf(0.005, hits, count - hits + 1) - 1e-5) / beta.ppf(0.995, false_alarms + 1, count - false_alarms)
    )


@pytest.mark.parametrize("per_patient", [1, 30])
@pytest.mark.slow
def test_a_canary_audit_stays_under_the_claim_and_passes_it_without_the_noise(per_patient):
    noise = calibrate(2, 1e-5, 0.5, 4).noise_multiplier
    assert 0 < audited_epsilon(noise, per_patient) < 2 < audited_epsilon(0.0, per_patient, 600)


def test_the_generator_uses_its_whole_key_and_a_new_one_each_time():
    draws = [secret_generator(key).random() for key in (5, 5 + 2**32, 5 + 2**100, None, None)]
    assert len(set(draws)) == 5


@pytest.mark.parametrize(
    ("epsilon", "rate", "steps"), [(0.5, 0.03, 400), (1, 1.0, 20), (8, 0.004, 2000), (0.1, 0.2, 100)]
)
def test_calibration_spends_nearly_all_of_epsilon_and_no_more(epsilon, rate, steps):
    mechanism = calibrate(epsilon, 1e-5, rate, steps)
    independent = independent_epsilon([(mechanism.noise_multiplier, rate, steps)], 1e-5)
    assert 0.97 * epsilon < independent <= mechanism.epsilon(steps, 1e-5) <= epsilon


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


def test_a_hospital_with_noise_to_spare_clips_less_and_its_noise_grows_to_match():
    recipe = Recipe(local_steps=1, batch_size=1, learning_rate=1, clip_norm=2, clip_room=3, max_noise=0.1)
    assert [recipe.clip_under(each) for each in (1, 0.025, 0.001, 0)] == [2, 4, 6, 2]
    subject = trainer(0.0, np.arange(10), 10_000, clip_norm=2)
    subject._recipe = recipe
    assert next(subject.noisy_gradients(0.025, secret_generator(1))).std() == pytest.approx(0.025 * 4, rel=0.02)
