"""Which kind of model a name stands for, and what data it can read. No torch is needed to tell."""

from importlib.util import find_spec
from typing import Literal

from fedchain import plugins
from fedchain.api.task import BUILT_IN_MODELS, ModelSpec
from fedchain.data.schema import Kind
from fedchain.errors import FedChainError

Family = Literal["ecg", "cnn", "linear", "mlp", "own", "head", "backbone"]


def family_of(model: ModelSpec) -> Family:
    """`head` is a linear model on a pretrained backbone's features; under `backbone`, that learns too."""
    if model.name in BUILT_IN_MODELS:
        return model.name  # type: ignore[return-value]
    if plugins.is_installed("models", model.name):
        return "own"
    return "head" if model.train in (None, "Head") else "backbone"


def require_fit(model: ModelSpec, kind: Kind) -> None:
    family, name = family_of(model), model.name
    if (family, kind) in (("ecg", "Table"), ("ecg", "Images"), ("cnn", "Table")):
        raise FedChainError(f"the model {name} cannot read {kind}; use {'linear or mlp' if kind == 'Table' else 'cnn'}")
    if family in ("head", "backbone") and kind != "Images":
        raise FedChainError(
            f"the model {name} is neither installed here nor one of {', '.join(BUILT_IN_MODELS)}, "
            "and timm's read only Images and DICOM"
        )
    if family in ("head", "backbone") and not find_spec("timm"):
        raise FedChainError(f"the model {name} is not installed here; timm's need FedChain's imaging extra")
    if family == "own" and (model.train or model.weights):
        raise FedChainError(f"the model {name} is your own, so train and weights do not apply to it")
