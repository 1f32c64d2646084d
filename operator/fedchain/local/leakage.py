"""Rebuild a training example from its gradient, by searching for an input that gives the same (Zhu et al., 2019).

It is the attacker's best case: one step, on a batch of that one example, with the model and the label known.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.optimize import least_squares

from fedchain.data import beats
from fedchain.errors import FedChainError, listing
from fedchain.learning.accounting import calibrate
from fedchain.learning.clipping import Gradients
from fedchain.learning.network import Network
from fedchain.learning.recipe import recipe_for
from fedchain.learning.trainer import Groups, Prepared, Sampling, Trainer, groups_of
from fedchain.local.trial import Trial
from fedchain.randomness import secret_generator
from fedchain.tensors import Array

_CANDIDATES, _STARTS, _ITERATIONS = 500, 3, 25
_NUDGE, _PULL = 1e-2, 1e-3
_HEARTBEAT_RATE = 125


@dataclass(frozen=True)
class Attack:
    label: str
    original: Array
    guess: Array
    """The mean of the evaluation data."""
    rebuilt: dict[str, Array]
    columns: list[str]
    seconds: Array

    def error(self, rebuilt: Array) -> float:
        return float(np.linalg.norm(rebuilt - self.original) / np.linalg.norm(self.guess - self.original))


class _Attacker:
    def __init__(self, network: Network, label: int, public: Array) -> None:
        self._network, self._gradients, self._label = (
            network,
            Gradients(network.layers, network.shape, network.rows_at_once),
            torch.tensor([label], device=network.device),
        )
        self.mean, self.spread = public.mean(0), np.where(public.std(0) > 0, public.std(0), 1)
        self._candidates = (public[:: len(public) // _CANDIDATES + 1] - self.mean) / self.spread

    def _directions(self, standardised: Array) -> Array:
        """Of each one's gradient. Clipping hides its length."""
        found = []
        for row in self._network.map(torch.tensor(standardised * self.spread + self.mean, dtype=torch.float32)):
            self._gradients.total.zero_()
            self._gradients.add_plain(row[None].to(self._label.device), self._label)
            found.append(torch.nn.functional.normalize(self._gradients.total, dim=0).cpu().numpy())
        return np.array(found, np.float64)

    def rebuild(self, gradient: Array) -> Array:
        seen, width = gradient / np.linalg.norm(gradient), len(self.mean)

        def misfit(point: Array) -> Array:
            return np.asarray(np.r_[self._directions(point[None])[0] - seen, _PULL * point])

        def slopes(point: Array) -> Array:
            here, *around = self._directions(np.vstack([point, point + _NUDGE * np.eye(width)]))
            return np.vstack([(np.array(around) - here).T / _NUDGE, _PULL * np.eye(width)])

        starts = self._candidates[np.argsort(-self._directions(self._candidates) @ seen)[:_STARTS]]
        fits = (least_squares(misfit, each.astype(np.float64), slopes, max_nfev=_ITERATIONS) for each in starts)
        return np.asarray(min(fits, key=lambda each: each.cost).x * self.spread + self.mean)


@torch.no_grad()
def attack(trial: Trial, hospital: str | None, place: int) -> Attack:
    hospital, spec, schema = hospital or next(iter(trial.hospitals)), trial.spec, trial.card.data
    if schema.side or schema.categories:
        raise FedChainError("the attack rebuilds only heartbeats and rows of numbers")
    if hospital not in trial.hospitals:
        raise FedChainError(f"the task's hospitals are {listing(trial.hospitals)}")
    if place >= len(examples := trial.hospitals[hospital]):
        raise FedChainError(f"{hospital} has only {len(examples):,} examples")
    privacy = spec.privacy.model_copy(update={"enabled": True})
    recipe = recipe_for(spec.model_copy(update={"privacy": privacy}))
    rate = recipe.sample_rate(groups := len(groups_of(examples.records, privacy)))
    noise = calibrate(privacy.epsilon, privacy.delta, rate, spec.rounds * recipe.steps_for(groups)).noise_multiplier
    one = replace(
        examples, inputs=examples.inputs[place : place + 1], labels=examples.labels[[place]], records=np.zeros(1, int)
    )
    trainer = Trainer(
        trial.card, Prepared.of(trial.card, one, trial.frozen), Sampling.of(Groups(one.records), recipe), recipe
    )
    trainer.network.load(trial.start.weights)
    public = trial.evaluation[trial.scored_on].inputs[:]
    if np.isnan(one.inputs[:]).any() or not len(public := public[~np.isnan(public).any(1)]):
        raise FedChainError("the attack needs an example, and some evaluation data, with no missing value")
    attacker = _Attacker(trainer.network, int(one.labels[0]), public)

    def shown(inputs: Array) -> Array:
        if schema.format == "Table":
            return np.asarray((inputs - attacker.mean) / attacker.spread)
        return inputs[beats.WINDOW] if schema.format == "WFDB" else inputs

    rebuilt = {
        title: shown(attacker.rebuild(next(trainer.noisy_gradients(multiplier, secret_generator())).cpu().numpy()))
        for title, multiplier in {"without privacy": None, f"at ε = {privacy.epsilon:g}": noise}.items()
    }
    seconds = beats.SECONDS if schema.format == "WFDB" else np.arange(schema.shape[0]) / _HEARTBEAT_RATE
    return Attack(
        schema.classes[one.labels[0]], shown(one.inputs[:][0]), shown(attacker.mean), rebuilt, schema.columns, seconds
    )
