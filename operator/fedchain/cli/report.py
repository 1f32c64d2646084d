"""`report.html`: one page, with no script and nothing to fetch, for someone who will not read JSON."""

import math
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from fedchain.audit.result import Result, TestedOn
from fedchain.durable import write_file
from fedchain.errors import listing
from fedchain.learning.scores import Figures

REPORT_FILE = "report.html"
_WIDTH, _HEIGHT, _MOST_POINTS = 1000, 300, 500
# Past these, a table is no longer read; result.json has everything.
_MOST_CLASSES, _MOST_REASONS = 20, 50
FEW_NOISED = 1000
UNSCORED = (
    "There is no score, as no hospital has patients that this model is known not to have trained on. "
    "An earlier task trained on them all, they cannot be matched with that task's, or heldOut is 0."
)
HELD_OUT = "That count includes any held-out patients, whom this task did not train on."
PUBLIC_EVALUATION = "Evaluation data is public: the patients in a validation or test set are not protected."
_TESTED_ON: dict[TestedOn | None, str] = {
    "HeldOut": "held-out data",
    "TrainingData": "patients whom the earlier task trained on, which overstates it",
}


@dataclass(frozen=True)
class Curve:
    accuracy: str
    macro_f1: str
    """Each as an SVG polyline's points."""
    least: float
    first: int
    last: int


def _curve(result: Result) -> Curve | None:
    scored = [(each.round, each.validation) for each in result.rounds if each.validation]
    if len(scored) < 2:
        return None
    first, last = scored[0][0], scored[-1][0]
    least = min(0.9, math.floor(10 * min(min(each.accuracy, each.macro_f1) for _, each in scored)) / 10)
    scale = _HEIGHT / (1 - least)
    shown = [*scored[: -1 : len(scored) // _MOST_POINTS + 1], scored[-1]]

    def points(measure: str) -> str:
        return " ".join(
            f"{_WIDTH * (number - first) / (last - first):.1f},{scale * (1 - getattr(each, measure)):.1f}"
            for number, each in shown
        )

    return Curve(points("accuracy"), points("macro_f1"), least, first, last)


def _reasons(result: Result) -> dict[str, list[int]]:
    """The rounds in which each was given."""
    found: dict[str, list[int]] = {}
    for each in result.rounds:
        for reason in each.reasons:
            found.setdefault(reason, []).append(each.round)
    return found


def _precision(result: Result) -> dict[str, float]:
    columns = zip(*result.confusion, strict=True) if result.confusion else ()
    return {result.classes[place]: column[place] / sum(column) for place, column in enumerate(columns) if sum(column)}


def final_figures(result: Result) -> tuple[str, Figures] | None:
    """And what they were measured on."""
    if result.test:
        return _TESTED_ON.get(result.tested_on, "the test set"), result.test
    validation = next((each.validation for each in reversed(result.rounds) if each.validation), None)
    return ("the validation set", validation) if validation else None


def may_have_evaluation(result: Result) -> bool:
    """Only a task that was scored on held-out patients, or could not be, is known to have no evaluation data."""
    return result.tested_on in (None, "TestSet") and not (result.test and result.test.noised)


def may_hold_out(result: Result) -> bool:
    """Trial data is all trained on where there is evaluation data. How many a hospital holds out is not released."""
    if result.tested_on == "TrainingData":
        return False
    has_evaluation = result.tested_on == "TestSet" or any(each.validation for each in result.rounds)
    return not (has_evaluation and all(each.trial for each in result.hospitals.values()))


def page(result: Result) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {
        "percent": lambda share: "–" if share is None else f"{share:.1%}",
        "count": "{:,}".format,
        "listing": lambda items: listing(map(str, items)),
    }
    hospitals = result.hospitals.values()
    epsilon, delta = max(((each.epsilon, each.delta) for each in hospitals if each.epsilon), default=(None, None))
    return environment.get_template(REPORT_FILE).render(
        result=result,
        final=final_figures(result),
        committed=sum(each.verdict == "Committed" for each in result.rounds),
        curve=_curve(result),
        precision=_precision(result),
        reasons=_reasons(result),
        epsilon=epsilon,
        delta=delta,
        # Rounded up, so that the page never claims more than is so.
        odds=math.ceil(10 * math.exp(epsilon)) / 10 if epsilon and epsilon < 10 else None,
        replaced_delta=min(1, delta * (1 + math.exp(epsilon))) if epsilon and delta else None,
        unscored=UNSCORED if result.tested_on == "Nothing" else None,
        held_out=HELD_OUT if may_hold_out(result) else None,
        public_evaluation=PUBLIC_EVALUATION if may_have_evaluation(result) else None,
        has_repeats=any(each.examples > each.patients for each in hospitals),
        limits={"classes": _MOST_CLASSES, "reasons": _MOST_REASONS, "noised": FEW_NOISED},
        size={"width": _WIDTH, "height": _HEIGHT},
    )


def write_report(folder: Path, result: Result) -> None:
    write_file(folder / REPORT_FILE, page(result).encode())
