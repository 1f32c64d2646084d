"""Models of one's own, installed as plug-ins, from the first checkpoint to predictions."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from fedchain import plugins
from fedchain.aggregation.strategies import strategy_for
from fedchain.api.task import TaskSpec
from fedchain.data.cache import Cache
from fedchain.data.examples import Examples
from fedchain.errors import FedChainError
from fedchain.learning import exporting
from fedchain.learning.beginning import begin
from fedchain.learning.network import Network
from fedchain.learning.recipe import Recipe
from fedchain.learning.trainer import Groups, Prepared, Sampling, Trainer
from tests import own_models, samples
from tests.own_models import LEAKY, UNPROVED, WITH_DROPOUT

MODELS = UNPROVED | WITH_DROPOUT | LEAKY | {"centred": own_models.centred}
ENTRY_POINTS = {name: f"model{number}" for number, name in enumerate(MODELS)}
INSTALLED = SimpleNamespace(**{ENTRY_POINTS[name]: each for name, each in MODELS.items()})
RECIPE = Recipe(local_steps=3, batch_size=100, learning_rate=0.05)


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    (about := tmp_path / "lab-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: lab\nVersion: 1\n")
    lines = (f"lab.{each} = {__name__}:INSTALLED.{each}" for each in ENTRY_POINTS.values())
    (about / "entry_points.txt").write_text("\n".join(["[fedchain.models]", *lines]))
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    plugins._installed.cache_clear()
    yield
    plugins._installed.cache_clear()


def begun(name, rows=12):
    inputs = np.random.default_rng(0).normal(size=(rows, 2)).astype(np.float32)
    examples = Examples.of(inputs, np.where(inputs[:, 0] > 0, "a", "b"), np.arange(rows) // 2)
    spec = TaskSpec(**samples.task(model={"name": f"lab.{ENTRY_POINTS[name]}"})["spec"])
    return spec, examples, begin(spec, examples.schema, {}, None, Cache())


def trainer_for(examples, start):
    prepared = Prepared.of(card := start.checkpoint.card, examples, start.frozen)
    return Trainer(card, prepared, Sampling.of(Groups(examples.records), RECIPE), RECIPE)


def loaded(start, weights):
    (network := Network(start.checkpoint.card, start.frozen)).load(weights)
    return network


@pytest.mark.parametrize("name", UNPROVED | WITH_DROPOUT)
def test_a_model_learns_with_and_without_privacy_and_another_party_predicts_the_same(name):
    spec, examples, start = begun(name)
    trainer, first = trainer_for(examples, start), start.checkpoint

    def loss(network):
        return -np.log(network.probabilities(examples.inputs)[np.arange(len(examples)), examples.labels]).mean()

    for noise in (0.01, None):
        update, _ = trainer.round(
            strategy_for(spec.strategy), first, None, RECIPE.pace(1, 1, 12), noise, np.random.default_rng(0)
        )
        elsewhere = loaded(start, first.weights + update)
        assert loss(elsewhere) < 0.995 * loss(loaded(start, first.weights))
        np.testing.assert_allclose(
            trainer.network.probabilities_by_group(examples.inputs, np.array([2, 1, 9])),
            elsewhere.probabilities(examples.inputs),
            atol=1e-5,
        )


def test_a_model_that_visibly_mixes_is_refused():
    with pytest.raises(FedChainError, match="depends on the others"):
        trainer_for(*begun("centred")[1:])


@pytest.mark.parametrize("name", LEAKY)
@pytest.mark.parametrize("sizes", [None, np.array([2, 7, 3])], ids=["examples", "patients"])
def test_a_held_out_patient_changes_only_their_own_answers(name, sizes):
    _, examples, start = begun(name)
    network, changed = loaded(start, start.checkpoint.weights), examples.inputs.copy()
    changed[:2] = 1e4
    before, after = (network.probabilities_by_group(each, sizes) for each in (examples.inputs, changed))
    assert (before[2:] == after[2:]).all()
    assert (before[:2] != after[:2]).any()


@pytest.mark.parametrize("noise", [0.0, None], ids=["private", "not private"])
def test_a_model_that_is_not_proved_sees_no_filler_rows(noise):
    _, examples, start = begun("LSTM", rows=70)
    trainer, seen = trainer_for(examples, start), []
    trainer.network.layers.register_forward_pre_hook(lambda _, given: seen.append(len(given[0])))
    with torch.no_grad():
        next(trainer.noisy_gradients(noise, np.random.default_rng(0)))
    assert sum(seen) == 70


@pytest.mark.xdist_group("export")
@pytest.mark.parametrize("name", ["tied weights", "attention"])
def test_an_export_gives_the_same_probabilities(name):
    _, _, start = begun(name)
    card = start.checkpoint.card
    assert exporting.exported(loaded(start, start.checkpoint.weights), card, exporting.made_up(card))[1] < 1e-5
