"""Making a server's names and schemas valid for the API. One that it refuses would fail every request."""

from __future__ import annotations

import copy
import re
import zlib
from collections.abc import Container
from typing import Any

from tools.base import Json

LONGEST_NAME = 64
COMBINATORS = ("allOf", "anyOf", "oneOf")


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
    return node if isinstance(node, dict) else {}
