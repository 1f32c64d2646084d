"""A hospital's decision on an offer, made before anything is spent."""

import secrets
from collections.abc import Sequence

import numpy as np

from fedchain.api.hospital import Dataset
from fedchain.api.privacy import Budget, Privacy, Unit
from fedchain.data.examples import Examples
from fedchain.errors import FedChainError
from fedchain.federation.hospital import budget
from fedchain.federation.hospital.state import Account, Noise, TaskState
from fedchain.federation.messages import Offer
from fedchain.learning.accounting import Mechanism, calibrate
from fedchain.learning.recipe import require_fit
from fedchain.randomness import KEY_BITS
from fedchain.tensors import Array


def groups_of(examples: Examples, privacy: Privacy) -> Array:
    return examples.records if privacy.enabled and privacy.unit == "Patient" else np.arange(len(examples))


def with_task_classes(examples: Examples, offer: Offer, discreet: bool) -> Examples:
    """Declining over a stray label would tell the hub which classes are here, so a discreet hospital skips the row."""
    require_fit(offer.spec.model, examples.schema.format)
    if offer.classes:
        return examples.with_classes(offer.classes, skip_strangers=discreet)
    if examples.schema.format == "Table":
        raise FedChainError("a Table's classes cannot come from a hospital's records: set the task's classes")
    return examples


def _protected_unit(dataset: Dataset, examples: Examples, privacy: Privacy) -> Unit | None:
    if dataset.one_record_per_patient and dataset.format != "WFDB":
        return None
    if privacy.unit == "Patient" and not (examples.names_patients or dataset.one_record_per_patient):
        raise FedChainError(
            "privacy is per patient, but the data names no patients: "
            "set the dataset's patient column, or oneRecordPerPatient: true if that is so"
        )
    return privacy.unit


def accept(
    offer: Offer, dataset: Dataset, budgets: Sequence[Budget], examples: Examples, recorded_steps: int, state: TaskState
) -> Account:
    """Reserve the task's spend, or raise the reason to decline. Datasets may share patients, so all `budgets` bind."""
    account = state.account()
    if (account.steps if account else 0) < recorded_steps:
        raise FedChainError("the ledger shows steps that this hospital's state does not: restore its newest state")
    if account and account.has_released:
        if account.offer != offer:
            raise FedChainError("the task's terms have changed since this hospital began to train")
        if account.data != examples.digest():
            raise FedChainError("the data has changed since the task started: put it back, or start a new task")
        if dataset.budget and not account.charge:
            raise FedChainError("the dataset was trial data when the task started, and is now private")
        return account

    privacy, limits = offer.spec.privacy, [dataset.budget, *budgets] if dataset.budget else []
    unit = _protected_unit(dataset, examples, privacy) if limits and privacy.enabled else None
    for limit in limits:
        budget.require_allowed(privacy, unit, limit)
    rate = min(1.0, offer.recipe.batch_size / len(np.unique(groups_of(examples, privacy))))
    steps = offer.spec.rounds * offer.recipe.local_steps
    noise = charge = None
    if privacy.enabled:
        mechanism = calibrate(privacy.epsilon, privacy.delta, rate, steps)
        noise = Noise(multiplier=mechanism.noise_multiplier, epsilon=mechanism.epsilon(steps, privacy.delta))
        if limits:
            # Held-out patients are not trained on, so they bear the score's noise instead of the steps'.
            runs = [(mechanism, steps), *([] if offer.spec.evaluation else [(score_mechanism(privacy), 1)])]
            charge = budget.charge_for(privacy, unit, limits, lambda at: max(each.epsilon(n, at) for each, n in runs))
    account = Account(
        offer=offer,
        data=examples.digest(),
        sample_rate=rate,
        noise=noise,
        charge=charge,
        hold_out_key=secrets.token_hex(KEY_BITS // 8),
    )

    def check(earlier: list[budget.Charge]) -> None:
        for limit in limits:
            assert charge
            budget.require_fit(charge, earlier, limit)

    state.reserve(account, check)
    return account


def score_mechanism(privacy: Privacy) -> Mechanism:
    return calibrate(privacy.epsilon, privacy.delta, sample_rate=1.0, steps=1)
