"""Categories, pictures, a model of one's own and an earlier task's, from raw files to predictions."""

import sys
import tomllib

import numpy as np
import pytest
import torch
from torch import nn

from fedchain import plugins
from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.api.manifests import load
from fedchain.api.source import Source
from fedchain.api.task import TaskSpec
from fedchain.audit import bundle
from fedchain.cli.predict import load_model
from fedchain.data import formats
from fedchain.data.cache import Cache
from fedchain.data.examples import Examples
from fedchain.identity.envelope import Opener
from fedchain.learning import exporting, models, network
from fedchain.learning.beginning import begin
from fedchain.learning.simulation import simulate
from fedchain.learning.trainer import Prepared
from tests import samples
from tests.federation import FIVE, PLAIN, in_a_loop, running

OFF = {"enabled": False}
EXAMPLE = samples.ROOT / "examples/own-model"


def write_mixed(path, rows=300, seed=0, blood=("A", "B", "AB")):
    """Only the blood group tells the class."""
    random = np.random.default_rng(seed)
    groups, ages = random.choice(blood, rows), random.choice(["", "?", "40", "55.5", "61"], rows)
    lines = (f"{age},{each},{'ill' if each in ('B', 'O') else 'well'}" for age, each in zip(ages, groups, strict=True))
    path.write_text("\n".join(["age,blood,outcome", *lines]))
    return path


def spec_for(name, **fields):
    return TaskSpec(**samples.task(model={"name": name}, **fields)["spec"])


def probabilities(folder, files, path):
    bundle.save(folder / "out", files)
    card, model = load_model(folder / "out")
    return card, model.probabilities(formats.read_inputs(path, card.data).inputs)


@pytest.mark.parametrize("evaluation", [True, False])
@in_a_loop
async def test_categories_and_gaps_are_learnt_even_those_that_the_validation_set_lacks(folder, evaluation):
    for seed, name in enumerate(["a", "b", "c", "test", "validation"]):
        write_mixed(folder / f"{name}.csv", seed=seed, blood=["A", "B", "AB", *(["O", "unknown"] if seed < 4 else [])])
    options = (
        {} if evaluation else {"evaluation": None, "classes": ["ill", "well"], "dataset": {"categories": ["blood"]}}
    )
    async with running(folder, privacy=OFF, rounds=10, encryption=PLAIN, **options) as federation:
        result, model = await federation.finished()
        files = await federation.files()
    assert result.test.accuracy == 1
    assert b"unknown" not in model
    (folder / "new.csv").write_text("Blood;age\n o ;\nUNKNOWN;50\nb;NA\n")
    assert probabilities(folder, files, folder / "new.csv")[1].argmax(1).tolist() == [0, 1, 0]


@in_a_loop
async def test_a_hospital_that_codes_a_category_as_numbers_declines(folder):
    for name in ("a", "b", "c", "test", "validation"):
        write_mixed(folder / f"{name}.csv", blood=["0", "1"] if name == "b" else ["A", "B"])
    async with running(folder) as federation:
        waiting = await federation.until(lambda progress: progress.stuck)
    assert "b declined: column 'blood' holds numbers, where the task has categories" in waiting.message


@in_a_loop
async def test_pictures_train_under_privacy_for_each_patient(folder):
    for seed, name in enumerate(["a", "b", "c", "test"]):
        samples.write_pictures(folder / f"{name}.csv.d", 80, seed)
        (folder / f"{name}.csv").unlink()
        (folder / f"{name}.csv").symlink_to(f"{name}.csv.d")
    options = {
        "dataset": {"format": "Images", "label": None, "patientPattern": r"p\d+"},
        "evaluation": {"test": {"format": "Images", "path": "test.csv"}},
        "model": {"name": "cnn", "imageSize": 24},
    }
    async with running(folder, privacy={"epsilon": 20}, rounds=6, **options) as federation:
        result, _ = await federation.finished()
    assert result.test.accuracy > 0.9
    assert len(list((folder / "state/a/cache").glob("*-0"))) == 80


@pytest.fixture
def acme(tmp_path, monkeypatch):
    """As pip would install the example."""
    groups = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"]
    (about := tmp_path / "site/acme-1.dist-info").mkdir(parents=True)
    (about / "METADATA").write_text("Name: acme\nVersion: 1\n")
    sections = (f"[{group}]\n{name} = {target}\n" for group, one in groups.items() for name, target in one.items())
    (about / "entry_points.txt").write_text("".join(sections))
    monkeypatch.setattr(sys, "path", [str(about.parent), str(EXAMPLE), *sys.path])
    plugins._installed.cache_clear()
    yield
    plugins._installed.cache_clear()


@in_a_loop
async def test_a_model_a_reader_and_a_strategy_of_one_s_own(folder, acme):
    for name in ("a", "b", "c", "test"):
        table = formats.read(path := folder / f"{name}.csv", Source(**samples.table("x")))
        with path.open("wb") as file:
            np.savez(file, inputs=table.inputs, labels=np.array(table.schema.classes)[table.labels])
    options = {
        "dataset": {"format": "acme.npz", "label": None},
        "evaluation": {"validation": {"format": "acme.npz", "path": "test.csv"}},
        "model": {"name": "acme.wide"},
        "strategy": {"name": "acme.cautious"},
    }
    async with running(folder, privacy={"epsilon": 8}, **options) as federation:
        await federation.finished()
        files = await federation.files()
    assert (probabilities(folder, files, folder / "test.csv")[1].argmax(1) == table.labels).mean() > 0.85


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"model": {"name": "acme.wide"}}, "the model acme.wide is neither installed here nor one of"),
        ({"strategy": {"name": "acme.cautious"}}, "acme.cautious is not installed here"),
        ({"model": {"name": "linear", "startFrom": "absent"}}, "the ledger holds no task absent"),
    ],
)
@in_a_loop
async def test_what_is_not_there_is_named(folder, options, words):
    async with running(folder, without="abc", **options) as federation:
        assert words in (await federation.until(lambda progress: progress.stuck)).message


def test_batch_norm_that_has_been_trained_is_frozen_and_any_other_is_replaced():
    seasoned = nn.BatchNorm2d(16)
    seasoned(torch.rand(4, 16, 2, 2))
    model = models.without_batch_statistics(nn.Sequential(seasoned, nn.Sequential(nn.BatchNorm2d(16))), False)
    assert (model[0] is seasoned, seasoned.weight.requires_grad, type(model[1][0])) == (True, False, nn.GroupNorm)


@pytest.mark.parametrize("encryption", [{}, PLAIN], ids=["sealed", "plain"])
@in_a_loop
async def test_a_task_starts_from_an_earlier_one_s_model_which_the_hub_never_sees(folder, encryption):
    def weights(content):
        return Checkpoint.from_export(content, "").weights

    still = {"privacy": OFF, "training": {"learningRate": 1e-6}, "rounds": 1}
    async with running(folder, encryption=encryption, privacy=OFF, rounds=3) as federation:
        earlier = weights((await federation.finished())[1])
        model = {"name": "linear", "startFrom": federation.uid}
        if not encryption:
            for weaker in (PLAIN, {"publisherKey": Opener.kept_in(folder / "other.key").public_key}):
                await federation.follow_with(FIVE, start=False, model=model, encryption=weaker, **still)
                assert "is sealed, so" in (await federation.until(lambda progress: progress.stuck)).message
        await federation.follow_with(
            {"c": "south", "d": "south", "e": "north"}, model=model, encryption=encryption, **still
        )
        result, later = await federation.finished()
    assert result.rounds[0].accepted == ["c", "d", "e"]
    assert np.abs(earlier).max() > 0.5
    np.testing.assert_allclose(weights(later), earlier, atol=1e-4)
    stored = b"".join(each.read_bytes() for each in folder.glob("*/store/*"))
    assert (earlier.tobytes()[:12] in stored) == bool(encryption)


def test_features_that_do_not_fit_in_memory_give_the_same_model(tmp_path, monkeypatch):
    examples, spec = (
        formats.read(write_mixed(tmp_path / "a.csv"), Source(**samples.table("x"))),
        spec_for("mlp", privacy=OFF),
    )
    start = begin(spec, examples.schema, {"validation": examples}, None, Cache()).checkpoint
    monkeypatch.setattr("fedchain.learning.simulation.secret_generator", lambda: np.random.default_rng(0))
    whole = simulate(spec, start, [Prepared.of(start.card, examples)])
    monkeypatch.setattr(network, "FEATURES_IN_MEMORY", 0)
    streamed = Prepared.of(start.card, examples)
    assert not isinstance(streamed.features, torch.Tensor)
    np.testing.assert_allclose(simulate(spec, start, [streamed]).weights, whole.weights, atol=1e-6)


def _raw(kind, folder):
    if kind == "Table":
        return formats.read(write_mixed(folder / "a.csv"), Source(**samples.table("x")))
    if kind == "WFDB":
        return formats.read(samples.write_records(folder, 1, 20), Source(format="WFDB", path="x"))
    if kind == "Images":
        return Examples.of(np.random.default_rng(0).integers(256, size=(4, 24, 24, 3), dtype=np.uint8), list("abab"))
    np.savetxt(folder / "a.csv", np.random.default_rng(0).random((9, 188)) * (np.arange(188) < 120), delimiter=",")
    return formats.read(folder / "a.csv", Source(format=kind, path="x"))


@pytest.mark.xdist_group("export")
@pytest.mark.parametrize(
    ("name", "kind"), [("mlp", "Table"), ("ecg", "WFDB"), ("ecg", "Heartbeats"), ("cnn", "Images")]
)
def test_an_export_takes_raw_values_and_gives_the_same_probabilities(tmp_path, name, kind):
    import onnxruntime

    examples = _raw(kind, tmp_path)
    card = begin(spec_for(name), examples.schema, {"validation": examples}, None, Cache()).checkpoint.card
    model = network.Network(card)
    model.load(np.random.default_rng(0).normal(0, 0.2, card.size).astype(np.float32))
    content, _ = exporting.exported(model, card, exporting.made_up(card))
    (found,) = onnxruntime.InferenceSession(content).run(None, {"inputs": examples.inputs})
    np.testing.assert_allclose(found, model.probabilities(examples.inputs), atol=1e-3)
    assert found.std(0).max() > 0.005
    assert str(samples.ROOT).encode() not in content


def test_every_example_manifest_is_valid():
    manifests = sorted((samples.ROOT / "examples").glob("*.yaml"))
    assert len(manifests) == 7
    for each in map(load, zip(manifests, strict=True)):
        assert len(each.asked(each.choose_task(None))) >= 3
