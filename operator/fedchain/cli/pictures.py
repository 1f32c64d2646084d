"""The plots of `fedchain privacy`."""

import io
from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fedchain.durable import write_file
from fedchain.errors import FedChainError
from fedchain.local.leakage import Attack
from fedchain.local.sweep import Point

_FORMATS = (".png", ".svg", ".pdf")
_MOST_NAMES = 40
# Names of columns and classes stay text, even with dollar signs in them.
matplotlib.rcParams["text.parse_math"] = False


def require_format(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise FedChainError(f"--plot must end in one of {', '.join(_FORMATS)}")


def _save(figure: Figure, path: Path) -> None:
    figure.savefig(content := io.BytesIO(), format=path.suffix[1:].lower(), dpi=130)
    write_file(path, content.getvalue())


def draw_sweep(points: Sequence[Point], unit: str, path: Path) -> None:
    figure = Figure((10, 4), layout="constrained")
    for axes, (measure, title) in zip(
        figure.subplots(1, 2), {"accuracy": "Accuracy", "macro_f1": "Macro-F1"}.items(), strict=True
    ):
        for training, marker in zip(dict.fromkeys(each.training for each in points), "os^", strict=True):
            own = [each for each in points if each.training == training]
            axes.plot(
                [each.label for each in own], [getattr(each, measure) for each in own], marker=marker, label=training
            )
        if measure == "accuracy":
            axes.axhline(points[0].commonest, color="grey", linestyle=":", label="always the commonest class")
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            axes.legend()
        axes.set(title=title, xlabel=f"ε for each {unit.lower()}")
        axes.grid(alpha=0.3)
    _save(figure, path)


def draw_leakage(attack: Attack, path: Path) -> None:
    figure = Figure((13, 4), layout="constrained")
    panels = {f"The original, of class {attack.label}": attack.original}
    panels |= {f"Rebuilt {title}: error {attack.error(each):.0%}": each for title, each in attack.rebuilt.items()}
    for axes, (title, values) in zip(figure.subplots(1, len(panels), sharey=True), panels.items(), strict=True):
        if attack.columns:
            axes.bar(np.arange(len(values)), values)
            if len(values) <= _MOST_NAMES:
                axes.set_xticks(np.arange(len(values)), attack.columns, rotation=90, fontsize=6)
        else:
            axes.plot(attack.seconds, attack.original, color="lightgrey")
            axes.plot(attack.seconds, values)
            axes.set_xlabel("seconds")
        axes.set_title(title, fontsize=10)
    figure.supylabel("standard deviations from the mean" if attack.columns else "signal", fontsize=10)
    _save(figure, path)
