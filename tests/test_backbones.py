"""timm's models. The first test downloads ResNet-18."""

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import timm
import torch

from fedchain.audit import bundle
from fedchain.audit.verify import Audit
from fedchain.cli.predict import load_model
from fedchain.data import formats
from fedchain.errors import FedChainError
from fedchain.learning import backbones, exporting
from tests import samples
from tests.federation import PLAIN, in_a_loop, running

pytestmark = pytest.mark.slow
OFF = {"enabled": False}


@pytest.fixture
def options(folder):
    for seed, name in enumerate(["a", "b", "c", "validation", "test"]):
        (folder / f"{name}.csv").unlink()
        samples.write_pictures(folder / f"{name}.csv", 24, seed)
    return {
        "dataset": {"format": "Images", "label": None, "patientPattern": r"p\d+"},
        "evaluation": {use: {"format": "Images", "path": f"{use}.csv"} for use in ("validation", "test")},
    }


async def trained(folder, **options):
    async with running(folder, **options) as federation:
        result, _ = await federation.finished()
        assert result.phase == "Succeeded", result.message
        files = await federation.files()
    bundle.save(folder / "out", files)
    return result, *(safetensors.numpy.load(files[name]) for name in (bundle.MODEL_FILE, bundle.FROZEN_FILE))


def from_a_folder(folder, name):
    """With random weights, as no others are needed to see what trains."""
    (folder / "weights").mkdir()
    safetensors.torch.save_model(timm.create_model(name), folder / "weights/model.safetensors")
    return {"name": name, "weights": {"path": "weights"}, "imageSize": 32}


@in_a_loop
async def test_a_head_alone_is_sent_its_features_are_cached_and_it_predicts_and_exports(folder, options, monkeypatch):
    options |= {"model": {"name": "resnet18", "imageSize": 32}, "privacy": OFF, "rounds": 2}
    result, sent, _ = await trained(folder, **options)
    assert result.test.accuracy > 0.9
    assert sum(each.size for each in sent.values()) == 2 * 257
    assert all(each.holds for each in Audit(folder / "out", None).checks())

    (frozen := folder / "out" / bundle.FROZEN_FILE).write_bytes((whole := frozen.read_bytes())[:-1] + b"?")
    assert not all(each.holds for each in Audit(folder / "out", None).checks())
    with pytest.raises(FedChainError, match="is another model's"):
        load_model(folder / "out")
    frozen.write_bytes(whole)

    card, network = load_model(folder / "out")
    examples = formats.read_inputs(folder / "test.csv", card.data)
    assert (network.probabilities(examples.inputs).argmax(1) == np.repeat([0, 1], 12)).mean() == result.test.accuracy
    assert exporting.exported(network, card, examples.inputs[:3])[1] < 1e-3

    pictures = examples.inputs[:4]
    plain = network.embedder.backbone()(torch.from_numpy(pictures)).numpy()
    for is_rough, most in ((False, 1e-4), (True, 0.05)):
        assert np.linalg.norm(network.embedder(pictures, is_rough)[:] - plain) < most * np.linalg.norm(plain)

    seen, forward = [], backbones.Pooled.forward
    monkeypatch.setattr(backbones, "_folded", lambda model, _: model)
    monkeypatch.setattr(
        backbones.Pooled, "forward", lambda self, batch: seen.append(len(batch)) or forward(self, batch)
    )
    samples.write_pictures(folder / "a.csv", 26, seed=0)
    await trained(folder, **options)
    # The evaluation sets once each, at a coordinator with no cache, and the two new pictures.
    assert sum(seen) == 24 + 24 + 2


@pytest.mark.parametrize(("train", "privacy"), [("LastBlocks", {"epsilon": 8}), ("All", OFF)])
@in_a_loop
async def test_fine_tuning_moves_only_what_trains_and_never_a_batch_statistic(folder, options, train, privacy):
    model = {"name": "resnet18", "train": train, "imageSize": 32}
    small = {"rounds": 2, "training": {"batchSize": 8, "localSteps": 2}, "encryption": PLAIN}
    _, sent, frozen = await trained(folder, model=model, privacy=privacy, **small, **options)
    first = {f"body.{name}": each.numpy() for name, each in timm.create_model("resnet18", True).state_dict().items()}
    stages = {name.split(".")[1] for name in sent}
    assert stages == ({"layer4", "fc"} if train == "LastBlocks" else {"conv1", "fc", *(f"layer{n}" for n in "1234")})
    assert not any(".bn" in name for name in sent)
    assert all((frozen[name] == each).all() for name, each in first.items() if name not in sent)
    assert 0 < np.abs(sent["body.layer4.1.conv2.weight"] - first["body.layer4.1.conv2.weight"]).max() < 0.1
    assert load_model(folder / "out")[1].probabilities(np.zeros((1, 32, 32, 3), np.uint8)).shape == (1, 2)


@pytest.mark.parametrize("name", ["densenet169", "resnet152", "test_vit"])
@in_a_loop
async def test_weights_from_a_folder_need_no_network(folder, options, name, monkeypatch):
    monkeypatch.delattr("timm.models._builder.load_state_dict_from_hf")
    torch.manual_seed(0)
    _, _, frozen = await trained(folder, model=from_a_folder(folder, name), rounds=1, **options)
    given = safetensors.numpy.load_file(folder / "weights/model.safetensors").values()
    largest = max(frozen.values(), key=np.size)
    assert any(each.shape == largest.shape and (each == largest).all() for each in given)


@pytest.mark.parametrize(("name", "words"), [("resnet5", "not one of timm's"), ("resnet34", "cannot load the weights")])
@in_a_loop
async def test_a_wrong_name_or_another_model_s_weights_are_named(folder, options, name, words):
    async with running(folder, model=from_a_folder(folder, "resnet18") | {"name": name}, **options) as federation:
        assert words in (await federation.until(lambda progress: progress.stuck)).message
