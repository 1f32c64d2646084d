"""What the resources share: the model base class, CEL rules and names."""

import ast
import hashlib
import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

GROUP = "fedchain.io"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"

NAME_PATTERN = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"
Name = Annotated[str, Field(pattern=NAME_PATTERN, max_length=63)]
ObjectName = Annotated[str, Field(pattern=r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$", max_length=253)]
# Nothing in one can name a file or an address.
PlugInName = Annotated[str, Field(pattern="^[A-Za-z0-9][-A-Za-z0-9_.]*$", max_length=100)]
Text = Annotated[str, Field(min_length=1, max_length=1024)]


@dataclass(frozen=True)
class Rule:
    """A CEL expression that must hold. The API server and `fedchain run` evaluate the same text."""

    rule: str
    message: str


def built_in_or_own(field: str, names: list[str]) -> Rule:
    """The dot tells a name of the user's own from a misspelt one of ours."""
    return Rule(
        f"self.{field} in {names} || self.{field}.contains('.')",
        f"{field} must be one of {', '.join(names)}, or the name of an installed one, with a dot in it",
    )


def _field_notes(model: type) -> Iterator[tuple[str, str]]:
    """The string below each field. pydantic can collect these too, but then every program's start pays for it."""
    (definition,) = ast.parse(inspect.getsource(model)).body
    assert isinstance(definition, ast.ClassDef)
    for pair in pairwise(definition.body):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(note))):
                yield to_camel(name), note


def _annotate(schema: dict[str, Any], model: type[Model]) -> None:
    # A generic model's concrete forms have no source of their own.
    for ancestor in (each for each in reversed(model.__mro__) if issubclass(each, Model) and "[" not in each.__name__):
        for name, note in _field_notes(ancestor):
            schema["properties"][name]["description"] = note
    if model.rules:
        schema["x-kubernetes-validations"] = [{"rule": each.rule, "message": each.message} for each in model.rules]


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        json_schema_extra=_annotate,
        defer_build=True,
    )
    rules: ClassVar[tuple[Rule, ...]] = ()

    def plain(self) -> dict[str, Any]:
        """The model as it is written in a manifest."""
        return self.model_dump(mode="json", exclude_none=True)

    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json(exclude_none=True).encode()).hexdigest()
