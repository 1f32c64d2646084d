"""The budgets of the hospitals whose state is on this machine."""

import asyncio
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from fedchain.api.base import Model
from fedchain.api.hospital import HospitalClient
from fedchain.api.manifests import Manifests
from fedchain.api.task import TrainingTask
from fedchain.audit.spending import Recorded
from fedchain.data.schema import Schema
from fedchain.errors import FedChainError
from fedchain.federation.hospital import acceptance, reconciling
from fedchain.federation.hospital.book import Book, Unreconciled
from fedchain.federation.hospital.budget import Spending, pools
from fedchain.federation.hospital.volume import is_enrolled
from fedchain.federation.messages import Offer
from fedchain.federation.parts import hospital_folder
from fedchain.local.exposure import public_paths
from fedchain.local.trial import read_evaluation
from fedchain.local.witness import Witness

Witnessed = dict[str, list[Recorded]]


class BudgetRow(Model):
    hospital: str
    dataset: str | None = None
    allowance: bool | None = None
    unit: str | None = None
    epsilon: float | None = None
    delta: float | None = None
    spent: float | None = None
    reserved: float | None = None
    left: float | None = None
    note: str = ""


class PlanRow(Model):
    hospital: str
    accepts: bool
    examples: int | None = None
    patients: int | None = None
    steps: int | None = None
    sample_rate: float | None = None
    noise_multiplier: float | None = None
    epsilon: float | None = None
    left_before: float | None = None
    left_after: float | None = None
    note: str = ""


def _witnessed(state: Path) -> Witnessed:
    return asyncio.run(Witness(state).recorded())


@contextmanager
def _book(state: Path, hospital: str, witnessed: Witnessed) -> Iterator[Book | None]:
    """None before its first enrolment."""
    folder, recorded = hospital_folder(state, hospital), witnessed.get(hospital, [])
    if not is_enrolled(folder) and not any(each.steps for each in recorded):
        yield None
        return
    with closing(reconciling.open_checked(folder, recorded, is_complete=False)) as book:
        yield book


def _notes(spendings: list[Spending]) -> str:
    private = [each for each in spendings if not each.trial]
    kinds = {
        "reserved by": [each.name for each in private if each.reserved],
        "trained without privacy for": [each.name for each in private if each.steps and not each.noise],
    }
    return "; ".join(f"{words} {', '.join(names)}" for words, names in kinds.items() if names)


def budget_rows(manifests: Manifests | None, state: Path, only: str | None) -> list[BudgetRow]:
    witnessed, rows = _witnessed(state), []
    known = (
        manifests.hospitalclients.keys()
        if manifests
        else {each.name for each in state.glob("hospitals/*")} | witnessed.keys()
    )
    for name in sorted(known & {only} if only else known):
        try:
            with _book(state, name, witnessed) as book:
                datasets = (
                    manifests.hospitalclients[name].private_datasets if manifests else book.datasets() if book else []
                )
                spendings = list(book.spendings().values()) if book else []
        except Unreconciled as error:
            rows.append(BudgetRow(hospital=name, note=str(error)))
            continue
        for pool in pools(datasets):
            shown = pool.balance(spendings).model_dump(exclude={"left_once_released"})
            rows.append(BudgetRow(hospital=name, **shown, note=_notes(spendings)))
    return rows


def _plan_row(
    manifests: Manifests, task: TrainingTask, hospital: HospitalClient, schema: Schema | None, others: list[Spending]
) -> PlanRow:
    spec, dataset = task.spec, task.dataset_at(hospital)
    offer = Offer.of("plan", task.name, spec, len(manifests.asked(task)), schema)
    examples = acceptance.read_for(offer, dataset, manifests.locate(hospital, dataset), discreet=False)
    examples = examples.conformed(schema) if schema else examples
    spending = acceptance.plan(offer, dataset, hospital.private_datasets, examples, others)
    bearing = [each for each in pools(hospital.private_datasets) if each.bears(spending)]
    before, after = (
        min((pool.balance(each).left for pool in bearing), default=None) for each in (others, [*others, spending])
    )
    return PlanRow(
        hospital=hospital.name,
        accepts=True,
        examples=len(examples),
        patients=examples.patients,
        steps=spending.planned_steps,
        sample_rate=spending.sample_rate,
        noise_multiplier=spending.noise,
        epsilon=spending.mechanism and spending.mechanism.epsilon(spending.planned_steps, spec.privacy.delta),
        left_before=before,
        left_after=after,
        note=acceptance.too_few(offer, examples, spending) or "",
    )


def plan_rows(manifests: Manifests, task: TrainingTask, state: Path) -> list[PlanRow]:
    witnessed, rows = _witnessed(state), []
    public_paths(manifests, task, state)
    schema = read_evaluation(manifests, task)[0] if task.spec.evaluation else None
    for hospital in manifests.asked(task):
        try:
            with _book(state, hospital.name, witnessed) as book:
                others = list(book.spendings().values()) if book else []
            rows.append(_plan_row(manifests, task, hospital, schema, others))
        except FedChainError as error:
            rows.append(PlanRow(hospital=hospital.name, accepts=False, note=str(error)))
    return rows


def reconciled(state: Path, hospital: str) -> tuple[list[Recorded], list[str]]:
    with suppress(Unreconciled), _book(state, hospital, _witnessed(state)) as book:
        if not book:
            raise FedChainError(f"{state} holds no state of a hospital {hospital}")
    return reconciling.reconcile(hospital_folder(state, hospital))


def release_task(state: Path, hospital: str, task: str) -> None:
    with _book(state, hospital, _witnessed(state)) as book:
        uids = [
            uid
            for uid, each in (book.spendings() if book else {}).items()
            if each.reserved and task in (uid, each.name)
        ]
        if not book or not uids:
            raise FedChainError(f"no task {task} holds a reservation at {hospital}")
        if any(map(book.is_running, uids)):
            raise FedChainError(f"{task} is running: stop it first")
        book.release(uids)
