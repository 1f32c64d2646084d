"""Write the CRDs and the reference page from the models: `python -m fedchain.api.generate`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fedchain.api import kubectl_yaml
from fedchain.api.base import GROUP, VERSION, Model
from fedchain.api.policy import Policy
from fedchain.api.resource import Resource
from fedchain.api.resources import KINDS
from fedchain.api.status import Column
from fedchain.api.workload import Workload

Schema = dict[str, Any]
_POD_SETTINGS = {str(field.alias) for field in Workload.model_fields.values()}
_NOTICE = "Generated from the models in fedchain.api by `make generate`."


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_nulls(each) for name, each in value.items() if each is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _structural(node: Schema, definitions: Schema) -> Schema:
    """Turn pydantic's JSON Schema into the structural OpenAPI form that Kubernetes takes."""
    node = dict(node)
    if "anyOf" in node:
        (present,) = (option for option in node.pop("anyOf") if option != {"type": "null"})
        node = present | node
    if "$ref" in node:
        node = definitions[node.pop("$ref").rsplit("/", 1)[1]] | node
    node.pop("title", None)
    if (default := node.pop("default", None)) is not None:
        node["default"] = _without_nulls(default)
    if "const" in node:
        node["enum"] = [node.pop("const")]
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if exclusive in node:
            node[bound], node[exclusive] = node[exclusive], True
    if node.get("minimum", 0) % 1:
        # The API server rounds a minimum down before it compares an integer with it, and so would let 0 through.
        least = node["minimum"]
        node["x-kubernetes-validations"] = [{"rule": f"self >= {least}", "message": f"must be at least {least}"}]
    if "properties" in node:
        del node["additionalProperties"]
        node["properties"] = {name: _structural(each, definitions) for name, each in node["properties"].items()}
    for inner in ("items", "additionalProperties"):
        if inner in node:
            node[inner] = _structural(node[inner], definitions)
    return node


def schema(kind: type[Resource]) -> Schema:
    root = kind.model_json_schema()
    root["properties"]["metadata"] = {"type": "object"}
    root["required"].remove("metadata")
    definitions = root.pop("$defs")
    return _structural(root, definitions)


def definition(kind: type[Resource]) -> Schema:
    columns = [
        {"name": column.name, "type": column.type, "jsonPath": column.path, "priority": int(column.wide)}
        for column in (*kind.columns, Column("Age", ".metadata.creationTimestamp", "date"))
    ]
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": columns,
        "schema": {"openAPIV3Schema": schema(kind)},
    }
    names = {"kind": kind.__name__, "plural": kind.plural, "shortNames": [kind.short_name], "categories": ["fedchain"]}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        # Or uninstalling the chart would delete every resource.
        "metadata": {"name": f"{kind.plural}.{GROUP}", "annotations": {"helm.sh/resource-policy": "keep"}},
        "spec": {"group": GROUP, "scope": "Namespaced", "names": names, "versions": [version]},
    }


def _values(node: Schema) -> str:
    if "enum" in node:
        return ", ".join(f"`{value}`" for value in node["enum"])
    if "type" not in node:
        return "string, or a list of them" if "items" in node else "quantity"
    bounds = [
        f"{strict if node.get(exclusive) else loose} {node[bound]:g}"
        for bound, exclusive, strict, loose in (
            ("minimum", "exclusiveMinimum", ">", "≥"),
            ("maximum", "exclusiveMaximum", "<", "≤"),
        )
        if bound in node
    ]
    return ", ".join(["map" if "additionalProperties" in node else node["type"], *bounds])


def _rows(node: Schema, path: str) -> Iterator[str]:
    for name, field in node.get("properties", {}).items():
        if name == "metadata" or (name in _POD_SETTINGS and "nodeSelector" in node["properties"] and path):
            continue
        inner, suffix = (field["items"], "[]") if "items" in field else (field, "")
        default = f"`{json.dumps(field['default'])}`" if "default" in field and "properties" not in inner else ""
        rules = [
            f"Rule: {rule['message']}." for rule in inner.get("x-kubernetes-validations", ()) if "properties" in inner
        ]
        notes = " ".join([field.get("description", ""), *rules]).strip()
        required = name in node.get("required", ())
        yield f"| `{path}{name}{suffix}` | {_values(inner)} | {'required' if required else default} | {notes} |"
        if name not in ("conditions", "tolerations"):
            yield from _rows(inner, f"{path}{name}{suffix}.")


def _plain_schema(model: type[Model]) -> Schema:
    root = model.model_json_schema()
    return _structural(root, root.pop("$defs"))


def reference() -> str:
    lines = ["# Resource reference", "", f"{_NOTICE} All four are namespaced, in `{GROUP}/{VERSION}`."]
    pods = _plain_schema(Workload) | {"description": "These fields go wherever a note speaks of Pod settings."}
    policy = _plain_schema(Policy)
    policy["properties"]["datasets"]["items"] = {"type": "object"}
    others = {"Pod settings": pods, "A hospital's policy": policy}
    for name, root in ({name: schema(kind) for name, kind in KINDS.items()} | others).items():
        lines += [
            "",
            f"## {name}",
            "",
            root["description"],
            "",
            "| Field | Values | Default | Notes |",
            "|---|---|---|---|",
        ]
        lines += _rows(root, "")
    return "\n".join(lines) + "\n"


def generated_files() -> dict[Path, str]:
    files = {Path("docs/reference.md"): reference()}
    for kind in KINDS.values():
        text = f"# {_NOTICE}\n{kubectl_yaml.dump_all([definition(kind)])}"
        files |= {Path(folder, f"{kind.plural}.yaml"): text for folder in ("crds", "charts/fedchain/definitions")}
    return files


if __name__ == "__main__":
    for target, content in generated_files().items():
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(content, encoding="utf-8")
