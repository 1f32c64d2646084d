"""YAML as kubectl reads it, so that a manifest means the same here and on a cluster."""

import re
from collections.abc import Iterable
from typing import Any

import yaml

_BOOL, _FLOAT = "tag:yaml.org,2002:bool", "tag:yaml.org,2002:float"
_MAX_NODES = 1_000_000


class _Loader(yaml.SafeLoader):
    bool_values = {**yaml.SafeLoader.bool_values, "y": True, "n": False}  # noqa: RUF012

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        # The API server takes a null for an absent field.
        return {key: value for key, value in super().construct_mapping(node, deep).items() if value is not None}


class _StrictLoader(_Loader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        for key, value in node.value:
            if value.tag == "tag:yaml.org,2002:null":
                problem = f"{key.value} has no value: give it one, or remove it for the default"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def _number(loader: _Loader, node: yaml.ScalarNode) -> float:
    number = loader.construct_yaml_float(node)
    return int(number) if number.is_integer() else number


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


for _dialect in (_Loader, _Dumper):
    _dialect.add_implicit_resolver(_BOOL, re.compile("^[yYnN]$"), list("yYnN"))
    _dialect.add_implicit_resolver(_FLOAT, re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789"))
_Loader.add_constructor(_FLOAT, _number)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.yaml_constructors["tag:yaml.org,2002:str"])


def load_all(content: bytes, allows_null: bool = True) -> list[Any]:
    loader = _Loader if allows_null else _StrictLoader
    documents = [document for document in yaml.load_all(content, loader) if document is not None]
    # Aliases let a small file stand for a huge or endless one.
    waiting, nodes = list(documents), 0
    while waiting:
        node = waiting.pop()
        children = list(node.values()) if isinstance(node, dict) else node if isinstance(node, list) else []
        waiting += children
        nodes += len(children)
        if nodes > _MAX_NODES:
            raise yaml.YAMLError(f"it holds more than {_MAX_NODES:,} values")
    return documents


def dump_all(documents: Iterable[Any]) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, width=120)
