"""Whether a manifest still asks for the task that a ledger holds, although a release may have changed its defaults."""

from collections.abc import Iterator
from typing import Any

from fedchain.api.task import TaskSpec
from fedchain.audit.history import spec_fields_of
from fedchain.ledger.base import Ledger
from fedchain_chaincode.queries import GetStanding, ListTasks
from fedchain_chaincode.records import Task

Path = tuple[str, ...]

# Version 1 of a task's record does not say which of its fields were at these.
VERSION_1_DEFAULTS = {
    "deadlineSeconds": 3600,
    "fraction": 1.0,
    "asynchronous.maxStaleness": 20,
    "screening.enabled": True,
    "screening.trustCounts": False,
    "rounds": 40,
    "strategy.name": "FedAvgM",
    "privacy.enabled": True,
    "privacy.epsilon": 1.0,
    "privacy.delta": 1e-5,
    "privacy.unit": "Patient",
    "privacy.evenWithFewPatients": False,
    "encryption.scheme": "BFV",
    "encryption.minGroup": 3,
    "compression.keep": 1.0,
    "rewards.weights.examples": 40,
    "rewards.weights.improvement": 40,
    "rewards.weights.rounds": 20,
    "seed": 0,
    "suspend": False,
}


def leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each value that is set. A label's key can hold dots, so a path is not one string."""
    if isinstance(value, dict):
        for name, each in value.items():
            yield from leaves(each, (*path, name))
    elif value is not None:
        yield path, value


def defaulted(spec: TaskSpec) -> list[str]:
    chosen = dict(leaves(spec.model_dump(mode="json", exclude_defaults=True)))
    return [".".join(path) for path, _ in leaves(spec.plain()) if path not in chosen]


def changes(old: dict[Path, Any], new: dict[Path, Any]) -> Iterator[str]:
    """Between two sets of leaves, in words."""
    for path in old | new:
        if path not in old or path not in new:
            yield f"{'.'.join(path)} has been {'removed' if path in old else 'added'}"
        elif old[path] != new[path]:
            yield f"{'.'.join(path)} has changed from {old[path]!r} to {new[path]!r}"


def _is_unset(spec: Any, path: Path) -> bool:
    """Whether it lacks the field, and not a whole optional part that would hold it."""
    *parents, name = path
    for parent in parents:
        if (spec := spec.get(parent, {})) is None:
            return False
    return spec.get(name) is None


def spec_changes(task: Task, spec: TaskSpec) -> list[str]:
    """A field that was left at its default, and still is, has not changed."""
    then, now = spec_fields_of(task), spec.fixed().model_dump(mode="json")
    old, new = dict(leaves(then)), dict(leaves(now))
    was_default, is_default = task.defaulted, defaulted(spec.fixed())
    if was_default is None:
        was_default = [path for path, value in VERSION_1_DEFAULTS.items() if old.get(tuple(path.split("."))) == value]

    def is_left(fields: Any, defaults: list[str], path: Path) -> bool:
        return ".".join(path) in defaults or _is_unset(fields, path)

    chosen = [path for path in old | new if not (is_left(then, was_default, path) and is_left(now, is_default, path))]
    return list(changes(*({("spec", *path): each[path] for path in chosen if path in each} for each in (old, new))))


async def finished_run(ledger: Ledger, name: str, spec: TaskSpec) -> Task | None:
    """The newest task of this name and spec that ran to its end. One that was cancelled did not."""
    alike = [each for each in await ledger.all(ListTasks()) if each.name == name and not spec_changes(each, spec)]
    for task in sorted(alike, key=lambda each: each.started_at, reverse=True):
        if (await ledger.call(GetStanding(task=task.uid))).phase in ("Succeeded", "Failed"):
            return task
    return None
