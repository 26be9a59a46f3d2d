"""Models often send an object, a list or a number as a JSON string. Where a schema allows no string, it is decoded."""

from __future__ import annotations

from typing import Any
from urllib.parse import unquote

import msgspec

from tools.base import Json

TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer", float: "number"}
ANYTHING: Json = {}


def decoded(arguments: Json, schema: Json) -> Json:
    """`schema` is a valid one."""
    try:
        result: Json = _Decoder(schema).value(arguments, [schema])
    except RecursionError:
        return arguments
    return result


class _Decoder:
    def __init__(self, root: Json) -> None:
        self._root = root
        self._known: dict[int, list[Json]] = {}

    def value(self, value: Any, schemas: list[Any]) -> Any:
        shapes = _distinct([shape for schema in schemas for shape in self._shapes(schema)])
        if not shapes or not all(map(_types, shapes)):
            return value
        allowed = {kind for shape in shapes for kind in _types(shape)}
        if isinstance(value, str) and "string" not in allowed:
            try:
                meant = msgspec.json.decode(value)
            except ValueError:
                return value
            value = meant if _type_of(meant) in allowed else value
        if isinstance(value, dict):
            return {key: self.value(item, _for_key(shapes, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item, _for_index(shapes, index)) for index, item in enumerate(value)]
        return value

    def _shapes(self, schema: Any) -> list[Json]:
        """The plain schemas behind references and combinators. A value has the type of at least one."""
        if not isinstance(schema, dict):
            return [] if schema is False else [ANYTHING]
        if id(schema) not in self._known:
            self._known[id(schema)] = [ANYTHING]  # For a reference that leads in a circle.
            branches = (*schema.get("anyOf", ()), *schema.get("oneOf", ()))
            demands = [[schema], [shape for branch in branches for shape in self._shapes(branch)]]
            demands += map(self._shapes, (self._target(schema.get("$ref", "")), *schema.get("allOf", ())))
            typed = [shape for shapes in demands if all(map(_types, shapes)) for shape in shapes]
            self._known[id(schema)] = _distinct(typed) or [ANYTHING]
        return self._known[id(schema)]

    def _target(self, reference: str) -> Any:
        start, *steps = unquote(reference).split("/")
        node: Any = self._root if start == "#" else None
        try:
            for step in steps:
                node = node[int(step) if isinstance(node, list) else step.replace("~1", "/").replace("~0", "~")]
        except (LookupError, TypeError, ValueError):
            return None
        return node


def _types(shape: Json) -> set[str]:
    """Empty where it says nothing of them."""
    if named := shape.get("type"):
        types = {named} if isinstance(named, str) else set(named)
        return types | {"integer"} if "number" in types else types
    if "const" in shape or "enum" in shape:
        return set(map(_type_of, shape.get("enum") or [shape.get("const")]))
    return {"object"} if "properties" in shape else {"array"} if "items" in shape else set()


def _type_of(value: Any) -> str:
    return TYPES.get(type(value), "null")


def _for_key(shapes: list[Json], key: str) -> list[Any]:
    if named := [shape["properties"][key] for shape in shapes if key in shape.get("properties", ())]:
        return named
    objects = [shape for shape in shapes if "object" in _types(shape)]
    return [True if "patternProperties" in shape else shape.get("additionalProperties", True) for shape in objects]


def _for_index(shapes: list[Json], index: int) -> list[Any]:
    return [
        shape["prefixItems"][index] if index < len(shape.get("prefixItems", ())) else shape.get("items", True)
        for shape in shapes
        if "array" in _types(shape)
    ]


def _distinct(shapes: list[Json]) -> list[Json]:
    return list({id(shape): shape for shape in shapes}.values())
