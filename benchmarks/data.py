"""The manifests in examples/, beside the centralised model and the best hospital alone."""

import statistics
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.common import DATA, averaged, edited, fedchain, say
from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.api.manifests import load
from fedchain.audit.bundle import MODEL_FILE
from fedchain.data.cache import Cache
from fedchain.federation.parts import hospital_folder
from fedchain.learning.network import Network
from fedchain.learning.scores import Figures, confusion
from fedchain.learning.simulation import simulate
from fedchain.learning.trainer import Prepared
from fedchain.local.trial import Trial
from fedchain_chaincode.records import Score
from tests import samples

RUNS = 3
OFF = {"privacy": {"enabled": False}}
Scored = tuple[Figures, float]


def _scored(trial: Trial, weights: np.ndarray) -> Scored:
    network, test, classes = Network(trial.card, trial.frozen), trial.evaluation["test"], trial.card.data.classes
    network.load(weights)
    chances = network.probabilities(test.inputs)
    counts = confusion(test.labels, chances.argmax(1), len(classes))
    return Figures.of(Score(confusion=counts.tolist()), classes), roc_auc_score(test.labels, chances[:, 1])


def _compared(name: str, manifests: list[Path], state: Path) -> dict[str, Any]:
    """The federated model is `fedchain run`'s. The others come from the same arithmetic, with no network."""
    runs: dict[str, list[Scored]] = {}
    trials, cache, seconds = {}, Cache.kept_in(state), []
    for manifest in manifests:
        resources, out = load([manifest]), state / f"run-{time.monotonic_ns()}"
        # One cache for all, so that a backbone sees each picture once.
        for link in (hospital_folder(state, each) / "cache" for each in resources.hospitalclients):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.exists() or link.symlink_to(cache.folder)
        began = time.perf_counter()
        fedchain("run", manifest, "--out", out, "--state", state)
        seconds.append(round(time.perf_counter() - began))
        trial = trials[manifest] = trials.get(manifest) or Trial.read(resources, resources.choose_task(None), cache)
        groups = {"centralised": Prepared.joined(list(trial.prepared.values())), **trial.prepared}
        models = {"federated": Checkpoint.from_export((out / MODEL_FILE).read_bytes(), "the model")}
        models |= {who: simulate(trial.spec, trial.start, [prepared]) for who, prepared in groups.items()}
        for who, model in models.items():
            runs.setdefault(who, []).append(_scored(trial, model.weights))
    found = {
        who: averaged([figures for figures, _ in each]) | {"auc": round(statistics.mean(auc for _, auc in each), 4)}
        for who, each in runs.items()
    }
    together = {who: found.pop(who) for who in ("federated", "centralised")}
    # By its test score, which favours it.
    best, sizes = max(found.values(), key=lambda each: each["auc"] + each["accuracy"]), runs["federated"][0][0].examples
    figures = {name: together | {"best alone": best, "test examples": sizes, "seconds": seconds}}
    say(str(figures))
    return figures


def _uci_heart(folder: Path, seed: int) -> Path:
    """A quarter of each file's lines are moved, as they are, into one test file."""
    manifest, random, held = samples.example("uci-heart", folder, DATA), np.random.default_rng(seed), []
    (folder / "out/uci-heart").chmod(0o700)
    for file in sorted(folder.glob("out/uci-heart/*.data")):
        lines = random.permutation(file.read_text().splitlines()).tolist()
        held += lines[: len(lines) // 4]
        file.unlink()
        file.write_text("\n".join(lines[len(lines) // 4 :]))
    (folder / "test.data").write_text("\n".join(held))
    source = load([manifest]).hospitalclients["va"].spec.datasets[0].model_dump(mode="json", exclude_defaults=True)
    test = {field: value for field, value in source.items() if field not in ("name", "trial")}
    return edited(manifest, evaluation={"test": test | {"path": "../test.data"}})


def _official_test(folder: Path) -> Path:
    pattern = r"--patient-pattern=person\d+|(?:NORMAL2-)?IM-\d+"
    options = ["--format=Images", pattern, "--model=resnet50", "--test=0", "--out", folder]
    fedchain("data", "split", DATA / "chest-xray/train", *options)
    (task,) = load([folder]).trainingtasks.values()
    test = {"format": "Images", "path": str(DATA / "chest-xray/test")}
    return edited(folder / "fedchain.yaml", evaluation=task.spec.evaluation.plain() | {"test": test}, **OFF)


async def measure() -> dict[str, Any]:
    if not DATA.is_dir():
        say(f"this needs the public datasets in {DATA}; set FEDCHAIN_DATA")
        return {"cases": [], "figures": {}}
    with tempfile.TemporaryDirectory() as name:
        folder, state = Path(name), Path(name, "state")
        figures = _compared("uci-heart", [_uci_heart(folder / str(seed), seed) for seed in range(RUNS)], state)
        figures |= _compared("heart-indicators", [samples.example("heart-indicators", folder, DATA)] * RUNS, state)
        if not find_spec("timm"):
            say("skipping the pictures, which need the imaging extra")
            return {"cases": [], "figures": figures}
        xray = samples.example("chest-xray", folder, DATA)
        figures |= _compared("chest-xray, ε = 1", [xray] * RUNS, state)
        for case, manifest in {
            "chest-xray, privacy off": edited(xray, **OFF),
            "chest-xray's official test, privacy off": _official_test(folder / "official"),
            "lidc": samples.example("lidc", folder, DATA),
        }.items():
            figures |= _compared(case, [edited(manifest, seed=seed) for seed in range(RUNS)], state)
        return {"cases": [], "figures": figures}
