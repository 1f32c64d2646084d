"""Whole jobs, from launch to exit, beside Flower and NVIDIA FLARE: the same data, model, steps, ε and cores."""

import json
import re
import shutil
import sys
import tempfile
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmarks.common import DATA, averaged, edited, is_chosen, say, split_ecg
from benchmarks.privacy_speed import fastest_mode
from benchmarks.racing import Measures, Race, run_peer, timed
from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.api.manifests import load
from fedchain.api.source import Source
from fedchain.data.cache import Cache
from fedchain.learning.accounting import calibrate
from fedchain.learning.recipe import recipe_for
from fedchain.learning.scores import Figures
from fedchain.learning.trainer import Prepared
from fedchain.local.trial import Trial
from fedchain_chaincode.records import Score
from tests import samples

_FLOWER = ("flower simulator", "flower processes")
# FLARE encrypts only under FedAvg, and Opacus clips only single examples.
_DEFAULTS = {"strategy": {"name": "FedAvg"}, "encryption": {"scheme": "BFV"}, "screening": {"enabled": True}}
# No peer tries each update on the validation set.
_COMMON = _DEFAULTS | {"encryption": {"scheme": "None"}, "screening": {"enabled": False}}
_PER_EXAMPLE = {"privacy": {"epsilon": 1, "unit": "Example"}}
_STEADY = {"training": {"localSteps": 10, "batchSize": 512}}


@dataclass(frozen=True)
class _Case:
    data: str
    peers: tuple[str, ...]
    target: int
    spec: dict[str, Any] = field(default_factory=dict)
    measure: str = "seconds"
    runs: int = 3


_CASES = {
    "ECG": _Case("mitdb", _FLOWER, 3),
    "ECG, steady rounds of an MLP": _Case("mitdb", _FLOWER, 2, {"model": {"name": "mlp"}} | _STEADY, "round"),
    "ECG, steady rounds of a CNN": _Case("mitdb", _FLOWER, 2, {"model": {"name": "cnn"}} | _STEADY, "round"),
    "ECG, encrypted": _Case("mitdb", ("flare encrypted",), 10, _DEFAULTS),
    "heart-indicators": _Case("heart-indicators", (*_FLOWER, "flare simulator"), 2),
    "chest X-ray": _Case("chest-xray", ("flower simulator", "flare simulator"), 2, _PER_EXAMPLE, runs=1),
}


def _manifest(case: _Case, folder: Path) -> Path:
    if case.data == "mitdb":
        return edited(split_ecg(folder) / "fedchain.yaml", **_COMMON | case.spec)
    spec = _COMMON | case.spec
    if case.data == "chest-xray":
        from huggingface_hub import hf_hub_download

        weights = hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors", local_dir=folder / "backbone")
        spec |= {"model": {"name": "resnet50", "weights": {"path": weights}}}
    return edited(samples.example(case.data, folder, DATA), **spec)


def _brief(manifest: Path, state: Path) -> tuple[dict[str, Any], Checkpoint]:
    """The peers' `job.json` and first weights. `state` is what a run of ours has left, and spares the backbone."""
    resources = load([manifest])
    task = resources.choose_task(None)
    trial, spec = Trial.read(resources, task, Cache.kept_in(state)), task.spec
    recipe, hospitals = recipe_for(spec, len(trial.hospitals)), []
    for name, examples in trial.hospitals.items():
        terms = spec.privacy.epsilon, spec.privacy.delta, recipe.sample_rate(len(examples))
        noise = calibrate(*terms, spec.rounds * recipe.local_steps).noise_multiplier
        clip = recipe.clip_under(noise / recipe.batch_size)
        hospitals.append(
            {"name": name, "noise": noise, "clip": clip, "rate": recipe.rate_under(noise * clip / recipe.batch_size)}
        )
    sources = {each.name: (each, task.dataset_at(each)) for each in resources.asked(task)}
    sources |= {use: (task, each) for use, each in spec.evaluation.sources().items()}
    sample = Prepared.of(trial.card, trial.evaluation["test"], trial.frozen)
    return {
        "hospitals": hospitals,
        "sources": {
            name: {"path": str(resources.locate(*each)), "source": each[1].model_dump(include=set(Source.model_fields))}
            for name, each in sources.items()
        },
        "schedule": [recipe.pace(number + 1, spec.rounds, 1).schedule for number in range(spec.rounds)],
        "steps": recipe.local_steps,
        "batch": recipe.batch_size,
        "mode": fastest_mode(trial.start, sample, recipe.batch_size),
        "backbone": spec.model.weights and spec.model.weights.path,
    }, trial.start


async def _race(name: str, case: _Case, folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    manifest, race, briefs = _manifest(case, folder), Race(name, case.measure), []

    async def ours(manifest: Path) -> Measures:
        run = Path(tempfile.mkdtemp(dir=folder))
        found = timed([sys.executable, "-m", "fedchain", "run", manifest, "--out=out", "--state=state"], run)
        ends = {int(named[1]): at for at, line in found.lines if (named := re.match(r"round +(\d+)/", line))}
        briefs[:] = briefs or _brief(manifest, run / "state")
        test = json.loads((run / "out/result.json").read_text())["test"]
        return found.times(ends) | {"test": Figures.model_validate(test)}

    async def theirs(peer: str, way: str) -> Measures:
        run, (terms, start) = Path(tempfile.mkdtemp(dir=folder)), briefs
        (run / "job.json").write_text(json.dumps(terms))
        (run / "start.safetensors").write_bytes(start.export())
        times, last = run_peer(peer, way, run, len(terms["hospitals"]))
        shutil.rmtree(run)
        return times | {"test": Figures.of(Score(confusion=last["test"]), start.card.data.classes)}

    sides = {"ours": partial(ours, manifest)} | {each: partial(theirs, *each.split()) for each in case.peers}
    if not case.spec and case.data == "mitdb":
        sides["ours, screening"] = partial(ours, edited(manifest, screening=_DEFAULTS["screening"]))
    await race.run(sides, case.runs)
    figures = {side: each | averaged([run["test"] for run in race.runs[side]]) for side, each in race.figures().items()}
    say(f"{name}: {figures}")
    return race.case(case.target), figures | {"Opacus's mode": briefs[0]["mode"]}


async def measure() -> dict[str, Any]:
    cases, figures = [], {}
    for name, case in _CASES.items():
        if not is_chosen(name):
            continue
        if not (DATA / case.data).is_dir() or (case.data == "chest-xray" and not find_spec("timm")):
            say(f"skipping {name}, which needs {DATA / case.data} (set FEDCHAIN_DATA), and pictures the imaging extra")
            continue
        with tempfile.TemporaryDirectory() as folder:
            found, figures[name] = await _race(name, case, Path(folder))
        cases.append(found)
    return {"cases": cases, "figures": figures}
