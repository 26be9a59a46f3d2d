"""Fitting a server's names and schemas to the API, and a model's arguments to those schemas."""

from __future__ import annotations

import copy
import re
import zlib
from collections.abc import Container
from typing import Any
from urllib.parse import unquote

import msgspec

from tools.text import Json, as_object

LONGEST_NAME = 64
COMBINATORS = ("allOf", "anyOf", "oneOf")

TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer", float: "number"}
ANYTHING: Json = {}


def fitted_name(name: str, taken: Container[str], seed: str) -> str:
    """`name` if it is free and short enough, or else its start and a mark that is the same in every run."""
    fitted = name
    while not fitted or len(fitted) > LONGEST_NAME or fitted in taken:
        fitted = f"{name[: LONGEST_NAME - 9]}_{zlib.crc32(ascii(seed).encode()):08x}"
        seed += "+"
    return fitted


def api_schema(given: Json) -> tuple[Json, dict[str, str]]:
    """A schema that the API accepts, and the server's own names for the properties that had to be renamed."""
    try:
        schema = _flattened(_repaired({key: value for key, value in given.items() if key != "$schema"}))
    except RecursionError:  # Too deep to check, so only the names of the arguments are passed on.
        schema = {"type": "object", "properties": {key: {} for key in given.get("properties", ())}}
    properties = schema["properties"]
    renamed: dict[str, str] = {}
    for key in properties:
        if not re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", key):
            renamed[key] = fitted_name(re.sub(r"[^A-Za-z0-9_.-]", "_", key), {*properties, *renamed.values()}, key)
    schema["properties"] = {renamed.get(key, key): value for key, value in properties.items()}
    if "required" in schema:
        schema["required"] = list(dict.fromkeys(renamed.get(key, key) for key in schema["required"]))
    return schema, {new: old for old, new in renamed.items()}


def _repaired(given: Json) -> Json:
    """Without the keywords that draft 2020-12 forbids, such as `"required": true`. The server still checks calls."""
    from jsonschema import Draft202012Validator

    schema, checker = copy.deepcopy(given), Draft202012Validator(Draft202012Validator.META_SCHEMA)
    while faults := {tuple(error.absolute_path) for error in checker.iter_errors(schema)}:
        for path in sorted(faults, key=len, reverse=True):
            _remove(schema, list(path))
    return schema


def _remove(schema: Json, path: list[str | int]) -> None:
    while isinstance(path[-1], int):  # A bad item takes its whole list with it.
        path.pop()
    parent: Any = schema
    try:
        for step in path[:-1]:
            parent = parent[step]
        del parent[path[-1]]
    except LookupError:
        return  # It went with another fault.
    if path[-2:-1] == ["properties"] and path[-3:-2] != ["properties"]:
        parent[path[-1]] = {}  # The argument exists, however badly it is described.


def _flattened(schema: Json) -> Json:
    """The top must be a plain object. Alternatives become one object that has the properties of all."""
    target = _followed(schema, schema)
    flat = {key: value for key, value in (target | schema).items() if key not in (*COMBINATORS, "$ref")}
    choices: dict[str, list[Any]] = {}
    required = list(flat.get("required", ()))
    for combinator in COMBINATORS:
        branches = [_followed(branch, schema) for branch in (target | schema).get(combinator, ())]
        for branch in branches:
            for key, value in branch.get("properties", {}).items():
                if value not in choices.setdefault(key, []):
                    choices[key].append(value)
        needs = [branch.get("required", []) for branch in branches]
        required += [key for keys in needs for key in keys if combinator == "allOf" or all(key in n for n in needs)]
    merged = {key: values[0] if len(values) == 1 else {"anyOf": values} for key, values in choices.items()}
    flat |= {"type": "object", "properties": merged | flat.get("properties", {})}
    return flat | {"required": required} if required else flat


def _followed(node: Any, root: Json) -> Json:
    if isinstance(node, dict) and (reference := node.get("$ref", "")).startswith(("#/$defs/", "#/definitions/")):
        _, folder, name = reference.split("/", 2)
        node = root.get(folder, {}).get(name)
    return as_object(node)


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
