"""A hospital's decision on an offer, made before anything is spent."""

import math
import secrets
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from fedchain.aggregation.strategies import strategy_for
from fedchain.api.hospital import Dataset
from fedchain.api.privacy import Privacy, Unit
from fedchain.data import formats
from fedchain.data.cache import Cache
from fedchain.data.examples import Examples
from fedchain.data.identifiers import is_named_as_identifier
from fedchain.errors import DataError, FedChainError, Withdrawal
from fedchain.federation.hospital import budget
from fedchain.federation.hospital.budget import Spending
from fedchain.federation.hospital.holdout import KEY_FILE, Split
from fedchain.federation.hospital.state import Account, TaskState
from fedchain.federation.messages import Offer
from fedchain.learning.accounting import calibrate, gaussian_epsilon, gaussian_mu
from fedchain.learning.beat_forms import allows_context
from fedchain.learning.catalogue import require_fit
from fedchain.learning.trainer import groups_of
from fedchain.randomness import KEY_BITS

# Below the first, the noise outweighs all that the data could do. Below the second, a model learns little.
_LEAST_SIGNAL, _SCANT_SIGNAL = 3, 15


def read_for(
    offer: Offer,
    dataset: Dataset,
    path: Path,
    discreet: bool,
    cache: Cache = Cache(),  # noqa: B008
    keeps_identifiers: bool = False,
) -> Examples:
    """Declining over a stray label would tell the hub which classes are here, so a discreet hospital skips the row."""
    strategy_for(offer.spec.strategy)
    # This is the only place where a task's records are read, so no card that the hub sends later can bring context in.
    if offer.beat_form == "InContext" and not allows_context(offer.spec.privacy):
        raise FedChainError("the task asks for each beat's record as context, which privacy per example does not cover")
    # Which columns hold categories is the manifests' word, never the records'.
    categories = dataset.categories or () if offer.categories is None else offer.categories
    needs = formats.Needs(
        offer.spec.model.side,
        cache,
        offer.left_out_columns or (),
        categories,
        keeps_identifiers,
        beat_form=offer.beat_form,
    )
    examples = formats.read(path, dataset, needs, offer.classes or ())
    require_fit(offer.spec.model, examples.schema.format)
    examples = examples.with_categories(categories)
    examples = examples if dataset.trial else examples.with_unlabelled_rows()
    if offer.classes:
        return examples.with_classes(offer.classes, skip_strangers=discreet)
    if not examples.schema.is_ecg:
        raise FedChainError("the classes cannot come from a hospital's records: set the task's classes")
    return examples


def as_offered(examples: Examples, dataset: Dataset, path: Path, cache: Cache) -> Examples:
    """Rows that name no patient are known by their values, which a task's choice of columns must not change."""
    if examples.identities is None and not all(map(is_named_as_identifier, examples.schema.left_out)):
        # A column that cannot be read is in no task.
        with suppress(DataError):
            whole = formats.read(path, dataset, formats.Needs(cache=cache), examples.schema.classes)
            whole = whole if dataset.trial else whole.with_unlabelled_rows()
            return whole.with_classes(examples.schema.classes, skip_strangers=True)
    return examples


def _protected_unit(dataset: Dataset, examples: Examples, privacy: Privacy) -> Unit | None:
    if dataset.one_record_per_patient and dataset.format != "WFDB" and examples.patients == len(examples):
        return None
    if privacy.unit == "Patient" and not (examples.names_patients or dataset.one_record_per_patient):
        raise FedChainError(
            "privacy is per patient, but the data names no patients: "
            "set the dataset's patient or patientPattern, or oneRecordPerPatient: true if that is so"
        )
    return privacy.unit


def too_few(offer: Offer, examples: Examples, spending: Spending, least: float = _SCANT_SIGNAL) -> str | None:
    """From public counts alone."""
    privacy, count = offer.spec.privacy, len(groups_of(examples.records, offer.spec.privacy))
    if not spending.mechanism or (signal := spending.mechanism.signal(count, spending.planned_steps)) >= least:
        return None
    noun, growth = f"{privacy.unit.lower()}s", _SCANT_SIGNAL / signal
    enough = gaussian_epsilon(1.1 * growth * gaussian_mu(privacy.epsilon, privacy.delta), privacy.delta)
    choices = [
        f"raise privacy.epsilon to at least {enough:.2g}",
        f"bring at least {math.ceil(count * growth)} {noun}",
        "leave this hospital out",
    ]
    if privacy.unit == "Patient" and len(examples) > count:
        choices.append("protect only single examples, with privacy.unit: Example")
    amount = "anything" if signal < _LEAST_SIGNAL else "much"
    return f"{count} {noun} are too few to learn {amount} at ε = {privacy.epsilon:g}: {', or '.join(choices)}"


def plan(
    offer: Offer, dataset: Dataset, datasets: Sequence[Dataset], examples: Examples, others: Sequence[Spending]
) -> Spending:
    """What the task would spend, or the reason to decline it. Datasets may share patients, so all of theirs bind."""
    privacy = offer.spec.privacy
    unit = _protected_unit(dataset, examples, privacy) if dataset.budget and privacy.enabled else None
    rate = offer.recipe.sample_rate(groups := len(groups_of(examples.records, privacy)))
    steps, scores = offer.turns * offer.recipe.steps_for(groups), privacy.enabled and not offer.spec.evaluation
    spending = Spending(
        name=offer.name,
        trial=dataset.trial,
        cohort=dataset.cohort,
        unit=unit,
        by_allowance=not dataset.trial and budget.needs_allowance(privacy, unit, dataset, datasets),
        noise=calibrate(privacy.epsilon, privacy.delta, rate, steps).noise_multiplier if privacy.enabled else None,
        sample_rate=rate,
        planned_steps=steps,
        score_noise=calibrate(privacy.epsilon, privacy.delta, 1.0, 1).noise_multiplier if scores else None,
    )
    spending = budget.fitted(spending, privacy, datasets, others)
    # Trial data has no budget to waste, so it only warns.
    if (
        dataset.budget
        and not privacy.even_with_few_patients
        and (words := too_few(offer, examples, spending, _LEAST_SIGNAL))
    ):
        raise FedChainError(f"{words}, or set privacy.evenWithFewPatients")
    return spending


def accept(
    offer: Offer,
    dataset: Dataset,
    datasets: Sequence[Dataset],
    examples: Examples,
    split: Split,
    recorded_steps: int,
    state: TaskState,
) -> Account:
    """Reserve the task's spend, or raise the reason to decline."""
    privacy, digest = offer.spec.privacy, examples.digest()
    earlier = offer.inheritance and TaskState(state.book, offer.inheritance.task).account()
    if earlier and not offer.spec.encryption.reveals_no_more_than(earlier.offer.spec.encryption):
        raise FedChainError("the task would show an earlier task's sealed model to someone who cannot open it")

    def decide(own: Spending | None, others: list[Spending]) -> Account:
        if (own.steps if own else 0) < recorded_steps:
            raise FedChainError("the ledger shows steps that this hospital's state does not: restore its newest state")
        account = state.account()
        if not own or not own.has_released:
            spending = plan(offer, dataset, datasets, examples, others)
            epsilon = spending.mechanism and spending.mechanism.epsilon(spending.planned_steps, privacy.delta)
            return Account(
                version=account.version if account else 2,
                split=split,
                released=account and account.released,
                offer=offer,
                data=digest,
                spending=spending,
                epsilon=epsilon,
                hold_out_key=secrets.token_hex(KEY_BITS // 8),
            )
        if not account:
            raise Withdrawal("the hospital's state for this task was lost, and it has been reconciled without it")
        if account.offer != offer:
            raise FedChainError("the task's terms have changed since this hospital began to train")
        if account.data != digest:
            raise FedChainError("the data has changed since the task started: put it back, or start a new task")
        if dataset.budget and own.trial:
            raise FedChainError("the dataset was trial data when the task started, and is now private")
        if account.split not in (None, split):
            raise FedChainError(
                f"the patients' names, heldOut or {KEY_FILE} changed since the task started: put it back"
            )
        own = own.model_copy(update={"reserved": True})
        if dataset.budget:
            budget.needs_allowance(privacy, own.unit, dataset, datasets)
        budget.require_room(own, privacy, datasets, others)
        return account.model_copy(update={"spending": own})

    return state.reserve(decide)
