"""The JSON schema of a tool's input, as short as it can be: every byte is sent with every request."""

from __future__ import annotations

from typing import Any

import msgspec


def input_schema(struct: type) -> dict[str, Any]:
    (top,), definitions = msgspec.json.schema_components([struct], ref_template="{name}")

    def slim(schema: dict[str, Any]) -> dict[str, Any]:
        schema = dict(schema)
        if name := schema.pop("$ref", None):
            # A class's docstring is for readers of the code; fields describe themselves with `Meta`.
            schema = {k: v for k, v in definitions[name].items() if k not in ("title", "description")} | schema
        if choices := [slim(c) for c in schema.pop("anyOf", ()) if c != {"type": "null"}]:
            return (choices[0] if len(choices) == 1 else {"anyOf": choices}) | slim(schema)
        if "properties" in schema:
            schema["properties"] = {key: slim(value) for key, value in schema["properties"].items()}
        if "items" in schema:
            schema["items"] = slim(schema["items"])
        return {k: v for k, v in schema.items() if k not in ("default", "required") or v}

    return slim(top)
