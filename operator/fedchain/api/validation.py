"""Refuse, on this machine, the manifests that the API server refuses."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from cel_expr_python import cel
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from fedchain.api.base import API_VERSION, Model
from fedchain.api.resource import Resource
from fedchain.api.resources import KINDS
from fedchain.errors import FedChainError, listing


def validate(document: Any) -> Resource:
    if not isinstance(document, dict):
        raise FedChainError("a document is not a Kubernetes resource")
    body = dict(document)
    version, kind = body.pop("apiVersion", None), body.pop("kind", None)
    if version != API_VERSION:
        raise FedChainError(f"apiVersion must be {API_VERSION}, not {version!r}")
    if str(kind) not in KINDS:
        raise FedChainError(f"kind must be one of {listing(KINDS)}, not {kind!r}")
    try:
        return checked(KINDS[kind], body)
    except FedChainError as error:
        metadata = body.get("metadata")
        raise FedChainError(
            f"{kind} {metadata.get('name', '') if isinstance(metadata, dict) else ''}: {error}"
        ) from None


def checked[M: Model](model: type[M], fields: dict[str, Any]) -> M:
    try:
        value = model.model_validate(fields, strict=True, by_name=False)
    except ValidationError as error:
        raise FedChainError(listing(map(_explain, error.errors()), "; ")) from None
    if problems := list(_broken_rules(value)):
        raise FedChainError(listing(problems, "; "))
    return value


def _broken_rules(value: object, path: str = "") -> Iterator[str]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _broken_rules(item, f"{path}[{index}]")
    elif isinstance(value, Model):
        for each in value.rules:
            # A rule about oldSelf concerns edits, which only a cluster sees.
            if (
                "oldSelf" not in each.rule
                and _compile(each.rule).eval(data={"self": value.plain()}).value() is not True
            ):
                yield f"{path}: {each.message}" if path else each.message
        for name, field in type(value).model_fields.items():
            yield from _broken_rules(getattr(value, name), f"{path}.{field.alias}".lstrip("."))


@cache
def _compile(rule: str) -> Any:
    return cel.NewEnv(variables={"self": cel.Type.DYN}).compile(rule)


def _explain(error: ErrorDetails) -> str:
    # pydantic adds a step for each branch of a union, which means nothing to the manifest's author.
    steps = [step for step in error["loc"] if not str(step).startswith(("constrained-", "list["))]
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".")
    if error["type"] == "extra_forbidden":
        return f"unknown field {path}"
    if error["type"] == "missing":
        return f"{path} is required"
    message = "should be a mapping" if error["type"] == "model_type" else error["msg"].removeprefix("Input ")
    hint = "; put it in quotes" if error["type"] == "string_type" and isinstance(error["input"], int | float) else ""
    return f"{path}: {message}, not {error['input']!r:.80}{hint}"
