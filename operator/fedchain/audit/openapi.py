"""The audit API's description, as OpenAPI and as a page that needs nothing from the internet."""

from html import escape
from typing import Any

from fedchain.audit.tables import TABLES, Table


def _operation(name: str, table: Table) -> dict[str, Any]:
    asked = table.request.model_json_schema()
    parameters = [
        {
            "name": field,
            "in": "path" if f"{{{field}}}" in table.path else "query",
            "required": field in asked.get("required", ()),
            "description": schema.pop("description", ""),
            "schema": schema,
        }
        for field, schema in asked["properties"].items()
    ]
    page = {
        "type": "object",
        "required": ["items", "next"],
        "properties": {
            "items": {"type": "array", "items": table.row.model_json_schema()},
            "next": {"type": ["string", "null"]},
        },
    }
    error = {"application/json": {"schema": {"type": "object", "properties": {"error": {"type": "string"}}}}}
    problems = {
        "400": "A bad parameter.",
        "403": "Not a member.",
        "404": "No such task.",
        "503": "The ledger cannot be reached.",
    }
    responses = {"200": {"description": "One page.", "content": {"application/json": {"schema": page}}}}
    responses |= {status: {"description": words, "content": error} for status, words in problems.items()}
    return {"operationId": name, "summary": table.summary, "parameters": parameters, "responses": responses}


def document() -> dict[str, Any]:
    about = "Read-only, for a consortium's members. Pass a page's next as after, until it is null; a page may be short."
    return {
        "openapi": "3.1.0",
        "info": {"title": "FedChain audit", "version": "1", "description": about},
        "paths": {table.path: {"get": _operation(name, table)} for name, table in TABLES.items()},
        "components": {"securitySchemes": {"member": {"type": "mutualTLS"}}},
        "security": [{"member": []}],
    }


def _terms(described: dict[str, str]) -> str:
    return "".join(f"<li><code>{escape(name)}</code> {escape(words)}" for name, words in described.items())


def page() -> str:
    api, sections = document(), []
    for path, methods in api["paths"].items():
        operation = methods["get"]
        row = operation["responses"]["200"]["content"]["application/json"]["schema"]["properties"]["items"]["items"]
        parameters = _terms({each["name"]: each["description"] for each in operation["parameters"]})
        fields = _terms({name: each.get("description", "") for name, each in row["properties"].items()})
        sections.append(
            f"<h2><code>GET {escape(path)}</code></h2><p>{escape(operation['summary'])}"
            f"<h3>Parameters</h3><ul>{parameters}</ul><h3>Each item</h3><ul>{fields}</ul>"
        )
    return (
        f"<!doctype html><html lang=en><meta charset=utf-8><title>{api['info']['title']}</title>"
        "<meta name=viewport content='width=device-width'>"
        "<style>body{font:16px/1.5 system-ui;max-width:46em;margin:2em auto;padding:0 1em}h2,h3{font-size:1em}"
        "h2{border-top:1px solid #ccc;padding-top:1em}</style>"
        f"<h1>{api['info']['title']}</h1><p>{api['info']['description']} <a href=openapi.json>OpenAPI</a>"
        + "".join(sections)
    )
