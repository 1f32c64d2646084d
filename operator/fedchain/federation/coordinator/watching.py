"""The tasks and their hospitals, as Prometheus sees them. All of it is on the ledger or in a resource's status."""

import asyncio
import logging
from collections.abc import Iterator, Mapping
from itertools import islice

from prometheus_client.core import Metric

from fedchain.api.hospital import Balance
from fedchain.errors import FedChainError
from fedchain.federation.coordinator import views
from fedchain.federation.coordinator.board import Board
from fedchain.ledger.base import Ledger
from fedchain.metrics import gauge
from fedchain_chaincode.queries import ListTallies, ListTrust
from fedchain_chaincode.records import FULL_TRUST, Standing, Tally
from fedchain_chaincode.world import Refused

log = logging.getLogger(__name__)

_READ_SECONDS = 5
_MOST_CLASSES = 20


class Watcher:
    def __init__(self, boards: Mapping[str, Board], budgets: Mapping[str, list[Balance]], ledger: Ledger) -> None:
        self._boards, self._budgets, self._ledger = boards, budgets, ledger
        self._tallies: dict[str, tuple[Standing | None, list[Tally]]] = {}
        self._trust: dict[str, float] = {}

    async def follow_ledger(self) -> None:
        """A scrape never waits for the ledger, which is read only when a task has moved."""
        while True:
            self._tallies = {uid: each for uid, each in self._tallies.items() if uid in self._boards}
            try:
                for uid, board in list(self._boards.items()):
                    if (standing := board.standing) != self._tallies.get(uid, [None])[0]:
                        tallies, trust = (
                            await self._ledger.all(ListTallies(task=uid)),
                            await self._ledger.all(ListTrust()),
                        )
                        self._trust = {each.hospital: each.score / FULL_TRUST for each in trust}
                        self._tallies[uid] = standing, tallies
            except (FedChainError, Refused, OSError) as error:
                log.info("the metrics are out of date: %s", error)
            await asyncio.sleep(_READ_SECONDS)

    def _of_tasks(self) -> Iterator[Metric]:
        tasks = [({"task": each.declared.name}, each, views.progress(each)) for each in self._boards.values()]
        scored = [(labels, figures) for labels, _, each in tasks if (figures := each.test or each.validation)]
        yield gauge(
            "task_phase", "1 for its phase.", ((labels | {"phase": each.phase}, 1) for labels, _, each in tasks)
        )
        yield gauge("task_stuck", "1 if someone must act.", ((labels, each.stuck) for labels, _, each in tasks))
        yield gauge("task_rounds_closed", "So far.", ((labels, each.round) for labels, _, each in tasks))
        yield gauge("task_rounds_planned", "In all.", ((labels, board.spec.rounds) for labels, board, _ in tasks))
        yield gauge(
            "task_accuracy_ratio",
            "On the validation set, then the test.",
            ((labels, each.accuracy) for labels, each in scored),
        )
        yield gauge("task_macro_f1_ratio", "On the same.", ((labels, each.macro_f1) for labels, each in scored))
        recalls = (
            (labels | {"class": name}, recall)
            for labels, each in scored
            for name, recall in islice(each.recall.items(), _MOST_CLASSES)
        )
        yield gauge("task_recall_ratio", f"On the same, of the first {_MOST_CLASSES} classes.", recalls)
        steps = (
            (labels | {"step": step}, seconds) for labels, board, _ in tasks for step, seconds in board.took.items()
        )
        yield gauge("task_step_seconds", "How long each step last took.", steps)
        present = (
            (labels | {"hospital": name}, board.is_connected(name) and name not in board.missing)
            for labels, board, each in tasks
            if each.phase == "Running"
            for name in board.declared.hospitals
        )
        yield gauge("hospital_present", "1 if it is connected and answers, in a running task.", present)

    def _of_hospitals(self) -> Iterator[Metric]:
        tallies = [
            ({"task": self._boards[uid].declared.name, "hospital": each.hospital}, each)
            for uid, (_, found) in self._tallies.items()
            if uid in self._boards
            for each in found
        ]
        spent = ((labels, float(each.spend.epsilon) if each.spend else None) for labels, each in tallies)
        yield gauge("hospital_spent_epsilon", "In a task, so far.", spent)
        yield gauge("hospital_updates_counted", "In a task.", ((labels, each.rounds) for labels, each in tallies))
        yield gauge("hospital_updates_rejected", "In a task.", ((labels, each.rejected) for labels, each in tallies))
        yield gauge("hospital_reward", "Once a task is settled.", ((labels, each.payout) for labels, each in tallies))
        yield gauge(
            "hospital_trust_ratio",
            "Over all tasks.",
            (({"hospital": name}, each) for name, each in self._trust.items()),
        )
        budgets = [
            ({"hospital": name, "dataset": each.dataset, "unit": each.unit}, each)
            for name, own in self._budgets.items()
            for each in own
        ]
        yield gauge(
            "hospital_budget_epsilon", "Its lifetime budget.", ((labels, each.epsilon) for labels, each in budgets)
        )
        yield gauge(
            "hospital_budget_left_epsilon",
            "The most that a new task can ask.",
            ((labels, each.left) for labels, each in budgets),
        )

    def metrics(self) -> Iterator[Metric]:
        yield from self._of_tasks()
        yield from self._of_hospitals()
