"""Check a hospital's record of spend against its receipts on a ledger, and mend it."""

import time
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal

from fedchain.api.base import Model
from fedchain.audit.spending import Recorded
from fedchain.durable import read_model, write_file
from fedchain.errors import FedChainError, listing
from fedchain.federation.hospital.book import Book, Unreconciled
from fedchain.federation.hospital.budget import Spending
from fedchain.federation.hospital.volume import FILE, begin
from fedchain.learning.accounting import calibrate

_FINDING = "unreconciled.json"


class _Finding(Model):
    """What the ledger showed when the record was found wanting."""

    version: Literal[1] = 1
    recorded: list[Recorded]


def _findings(folder: Path) -> list[Recorded] | None:
    return read_model(_Finding, folder / _FINDING).recorded if (folder / _FINDING).exists() else None


def _behind(book: Book, recorded: Iterable[Recorded]) -> list[Recorded]:
    spendings = book.spendings()
    return [each for each in recorded if each.steps > (spendings[each.uid].steps if each.uid in spendings else 0)]


def _merged(*lists: Iterable[Recorded]) -> list[Recorded]:
    return list(
        {
            each.uid: each for each in sorted((each for one in lists for each in one), key=lambda each: each.steps)
        }.values()
    )


def open_checked(folder: Path, recorded: Sequence[Recorded], is_complete: bool = True) -> Book:
    """Raises unless it shows all that any ledger has. The evidence is kept, as the next ledger may lack it.

    Unless `recorded` is complete, an empty one is no evidence that nothing was spent.
    """
    evidence, book = _merged(_findings(folder) or (), recorded), None
    try:
        book = Book(folder)
        if behind := _behind(book, evidence):
            raise Unreconciled(f"is behind its receipts on the ledger for {listing(each.name for each in behind)}")
    except Unreconciled:
        if evidence or is_complete:
            write_file(folder / _FINDING, _Finding(recorded=evidence).model_dump_json().encode())
        if book:
            book.close()
        raise
    (folder / _FINDING).unlink(missing_ok=True)
    book.release((each.uid for each in evidence if each.ended), for_good=True)
    book.release(each.uid for each in evidence if each.mislaid)
    return book


def _in_full(recorded: Recorded) -> Spending:
    """Steps may have been taken, and sent, that never reached the ledger."""
    spend, score = recorded.spend, recorded.score
    return Spending(
        name=recorded.name,
        unit=spend.unit if spend else None,
        by_allowance=not spend,
        noise=float(spend.noise_multiplier) if spend else None,
        sample_rate=float(spend.sample_rate) if spend else 1,
        planned_steps=(steps := spend.planned_steps if spend else recorded.steps),
        steps=steps,
        score_noise=calibrate(score.epsilon, score.delta, 1.0, 1).noise_multiplier if score else None,
        scored=bool(score),
        reserved=False,
    )


def _restart(folder: Path) -> list[str]:
    """Set a damaged record aside, and carry over whatever in it is still sound. Returns the UIDs of what is not."""
    aside = folder / f"damaged-{time.time_ns()}"
    aside.mkdir()
    # It is moved before it is read, so that a task which is still running cannot add to it unseen.
    for file in list(folder.glob(f"{FILE}*")):
        file.rename(aside / file.name)
    entries: dict[str, Spending | None] = {}
    with suppress(Unreconciled), closing(Book(aside)) as damaged:
        entries = dict(damaged.entries())
    begin(aside / "new")
    with closing(Book(aside / "new")) as book, book.transaction():
        for uid, spending in entries.items():
            if spending:
                book.write(uid, spending.model_copy(update={"reserved": False}))
    (aside / "new" / FILE).rename(folder / FILE)
    return [uid for uid, spending in entries.items() if not spending]


def _is_readable(folder: Path) -> bool:
    with suppress(Unreconciled), closing(Book(folder)) as book:
        book.spendings()
        return True
    return False


def reconcile(folder: Path) -> tuple[list[Recorded], list[str]]:
    """Charge in full every task of which the ledger knows more. Returns those, and any that nothing is known of now."""
    evidence, damaged = _findings(folder), []
    if not _is_readable(folder):
        if evidence is None:
            raise FedChainError("the record has not been compared with a ledger yet: offer the hospital a task first")
        damaged = _restart(folder)
    with closing(Book(folder)) as book, book.transaction() as database:
        for each in (behind := _behind(book, evidence or ())):
            book.write(each.uid, _in_full(each))
            database.execute("DELETE FROM accounts WHERE uid = ?", (each.uid,))
    (folder / _FINDING).unlink(missing_ok=True)
    return behind, sorted(set(damaged) - {each.uid for each in behind})
