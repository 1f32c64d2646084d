"""A task's progress and result, in words."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import click

from fedchain.audit.bundle import AUDIT_FOLDER, MODEL_FILE, RESULT_FILE
from fedchain.audit.result import Result
from fedchain.cli.output import left_out_line
from fedchain.cli.report import (
    FEW_NOISED,
    HELD_OUT,
    PUBLIC_EVALUATION,
    REPORT_FILE,
    UNSCORED,
    final_figures,
    may_have_evaluation,
    may_hold_out,
)
from fedchain.errors import listing
from fedchain.federation.messages import TaskProgress
from fedchain.learning.scores import Figures


@dataclass
class ProgressLines:
    rounds: int
    _last: str = ""
    _declined: str = ""
    _warnings: str = ""

    def __call__(self, progress: TaskProgress) -> None:
        if progress.started_at and progress.warnings and not self._warnings:
            self._warnings = progress.warnings
            click.echo(f"Warning: {progress.warnings}", err=True)
        if progress.started_at and progress.declined != self._declined:
            self._declined = progress.declined
            click.echo(
                f"Going on without some hospitals. {progress.declined}"
                if progress.declined
                else "All hospitals are back.",
                err=True,
            )
        if progress.reason == "PreparingModel":
            key = line = f"{progress.message[0].upper()}{progress.message[1:]}."
        elif progress.phase == "Pending" or (progress.phase == "Running" and not progress.round):
            key, line = "start", "Reading the data; nothing is spent until the hospitals accept."
        elif progress.phase == "Running" and progress.reason != "Training":
            key = line = progress.message
        else:
            key, line = str(progress.round), f"round {progress.round:>{len(str(self.rounds))}}/{self.rounds}"
            if progress.validation:
                line += f"  validation accuracy {progress.validation.accuracy:6.1%}"
            if progress.epsilon is not None:
                line += f"  ε {progress.epsilon:.3f}"
        if key != self._last:
            self._last = key
            click.echo(line, err=True)


def _figures(title: str, figures: Figures) -> list[str]:
    total = sum(figures.examples.values())
    commonest = max(figures.examples, key=figures.examples.__getitem__)
    baseline = figures.examples[commonest] / total
    lines = [
        f"{title} ({total:,} {'noised counts' if figures.noised else 'examples'}):",
        f"  accuracy  {figures.accuracy:.2%}   (always answering {commonest}: {baseline:.2%})",
        f"  macro-F1  {figures.macro_f1:.3f}",
    ]
    width = max(map(len, figures.examples))
    for name, count in figures.examples.items():
        lines.append(
            f"  recall    {name:<{width}}  " + (f"{figures.recall[name]:6.1%} of {count:,}" if count else "no examples")
        )
    if figures.noised and total < FEW_NOISED:
        lines.append("  So few were held out that the noise may outweigh these figures.")
    return lines


def _privacy(result: Result) -> list[str]:
    spends = [(each.epsilon, each.delta) for each in result.hospitals.values() if each.epsilon is not None]
    if not result.privacy_unit:
        return ["Privacy was off."]
    if not spends:
        return ["No update reached the ledger."]
    epsilon, delta = max(spends)
    line = f"Privacy: at most ε = {epsilon:.3f} at each hospital (δ = {delta:g}), per {result.privacy_unit.lower()}."
    if result.privacy_unit == "Example" and any(each.examples > each.patients for each in result.hospitals.values()):
        line += " That does not protect a patient with many examples."
    one = result.privacy_unit.lower()
    return [
        line,
        f"That is for blanking one {one}'s data. Replacing it costs ε = {2 * epsilon:.3f}, and counts are exact.",
        *([PUBLIC_EVALUATION] if may_have_evaluation(result) else []),
    ]


def summary(result: Result, folder: Path, has_model: bool) -> str:
    examples = sum(each.examples for each in result.hospitals.values())
    committed = sum(each.verdict == "Committed" for each in result.rounds)
    work = (
        f"{len(result.hospitals)} hospitals with {examples:,} examples trained the {result.model} model "
        f"for {committed} round{'s' * (committed > 1)}, to tell apart {listing(result.classes)}."
    )
    lines = [
        "",
        f"{result.task}: {result.phase}. {work if committed else 'No round was committed, so there is no model.'}",
    ]
    lines += [HELD_OUT] if committed and may_hold_out(result) else []
    if final := final_figures(result):
        lines += _figures(f"On {final[0]}", final[1])
    lines += [UNSCORED] * (result.tested_on == "Nothing")
    lines += [left_out_line(result.left_out_columns)] if result.left_out_columns else []
    lines += _privacy(result)
    if result.started_from:
        lines.append(f"It started from the model of {result.started_from}, whose privacy spend comes on top.")
    lines.append(
        "Encryption was off: the edges saw each hospital's update."
        if result.encryption == "None"
        else f"Encrypted with {result.encryption}. Who can open the model: {result.openable_by}."
    )
    if trial := [name for name, each in result.hospitals.items() if each.trial]:
        who = "All hospitals" if len(trial) == len(result.hospitals) else listing(trial)
        lines.append(f"{who} used trial data: it is public, and no budget was charged.")
    if len(trial) < len(result.hospitals):
        lines.append(
            "The steps taken are charged to the hospitals' budgets: see fedchain privacy budget."
            if result.privacy_unit
            else "No budget was charged, and no ε bounds what the model gives away of the private data."
        )
    if result.rewards:
        paid = listing(f"{name} {each.reward:,}" for name, each in result.hospitals.items())
        lines.append(f"Rewards: {paid}; {result.refunded:,} of {result.rewards.pool:,} refunded.")
        lines += filter(None, [result.rewards.note])
    lines += (f"Left out {name}: {why}." for name, why in islice(result.left_out.items(), 8))
    if capped := sorted({name for each in result.rounds for name in each.capped}):
        lines.append(
            f"{listing(capped)} counted for less than the size stated; screening.trustCounts lifts that limit."
        )
    if discarded := [each for each in result.rounds if each.verdict == "Discarded"]:
        lines.append(
            f"Discarded: {listing((f'round {each.round}, as {each.reasons[0]}' for each in discarded), '; ', 3)}."
        )
    files = {
        "Model: ": has_model and MODEL_FILE,
        "Report:": REPORT_FILE,
        "Result:": RESULT_FILE,
        "Audit: ": result.phase != "Running" and AUDIT_FOLDER,
    }
    return "\n".join([*lines, *(f"{title} {folder / name}" for title, name in files.items() if name)])
