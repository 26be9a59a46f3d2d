"""StructuredOutput: the model hands in its answer as JSON that fits the caller's schema."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING, Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from msgspec import Raw
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from tools.base import Call, Result
from tools.text import Json
from tools.tool import Tool
from tools.workspace import Workspace

if TYPE_CHECKING:
    from referencing._core import Resolver

ATTEMPTS = 5
FAULTS_SHOWN = 10
WRAPPER = "value"
"""A tool's input must be a plain object, so any other answer travels in this field."""


class StructuredOutput(Tool[Json]):
    name = "StructuredOutput"
    description = "Hand in your final answer. Call it once, when the work is done: a valid call ends your turn."

    def __init__(self, workspace: Workspace, schema: Json) -> None:
        """Raises ValueError for a schema that is invalid, or that refers to another document."""
        super().__init__(workspace)
        if not isinstance(schema.get("$schema", ""), str):
            raise ValueError("$schema must be a string")
        kind = validator_for(schema, default=Draft202012Validator)
        try:
            kind.check_schema(schema)
        except SchemaError as error:
            raise ValueError(f"at {error.json_path}: {error.message}") from None
        registry: Registry[Any] = Registry()  # Unlike jsonschema's default one, it downloads nothing.
        resource = Resource.from_contents(schema, default_specification=DRAFT202012)
        _check_references(resource, registry.resolver_with_root(resource))
        self._schema = schema
        self._validator = kind(schema, registry=registry)
        is_object = schema.get("type", "object" if "properties" in schema else None) == "object"
        self._wrapped = not is_object or bool(schema.keys() & {"oneOf", "allOf", "anyOf"})
        self._attempts = workspace.number("MAX_STRUCTURED_OUTPUT_RETRIES", ATTEMPTS)
        self.start_over()

    def start_over(self) -> None:
        """Each turn owes an answer of its own."""
        self._failures = 0
        self._needs_reminder = True

    def reminder(self) -> str:
        """For a model that is about to stop without having answered, once."""
        needed, self._needs_reminder = self._needs_reminder, False
        return f"You have not called {self.name}. Call it now with your answer." if needed else ""

    def schema(self) -> Json:
        if not self._wrapped:
            return self._schema | {"type": "object"}
        inner = _moved({key: value for key, value in self._schema.items() if key not in ("$schema", "$id")})
        return {"type": "object", "properties": {WRAPPER: inner}, "required": [WRAPPER]}

    def parse(self, raw: Json) -> Json:
        return raw  # `run` validates it, so that failures are counted.

    async def run(self, args: Json, call: Call) -> Result:
        if faults := self._faults(args):
            self._failures += 1
            if self._failures >= self._attempts:
                message = f"The answer did not fit the schema in {self._failures} attempts. Last:\n{faults}"
                return Result(message, is_error=True, ends_turn=True)
            return Result(f"Error: this does not fit the schema. Fix it and call again.\n{faults}", is_error=True)
        self._needs_reminder = False
        value = args[WRAPPER] if self._wrapped else args
        return Result("The answer was accepted.", Raw(b"null") if value is None else value, ends_turn=True)

    def _faults(self, args: Json) -> str:
        if self._wrapped and WRAPPER not in args:
            return f"The answer goes in the field `{WRAPPER}`."
        try:
            errors = list(islice(self._validator.iter_errors(args[WRAPPER] if self._wrapped else args), FAULTS_SHOWN))
        except RecursionError:
            return "The schema or the answer is nested too deeply to check."
        return "\n".join(f"{error.json_path}: {error.message[:500]}" for error in errors)


def _check_references(resource: Resource[Any], resolver: Resolver[Any]) -> None:
    for keyword in ("$ref", "$dynamicRef") if isinstance(resource.contents, dict) else ():
        try:
            resolver.lookup(resource.contents.get(keyword, "#"))
        except Unresolvable:
            target = resource.contents[keyword]
            raise ValueError(f"{keyword} {target!r} is not within the schema, and nothing is fetched") from None
    for inner in resource.subresources():
        _check_references(inner, resolver.in_subresource(inner))


def _moved(part: Any) -> Any:
    """Part of a schema, with its references leading to where the schema sits once it is wrapped."""
    if isinstance(part, list):
        return [_moved(item) for item in part]
    if not isinstance(part, dict):
        return part
    moved = {key: _moved(value) for key, value in part.items()}
    if isinstance(target := part.get("$ref"), str) and (target == "#" or target.startswith("#/")):
        moved["$ref"] = f"#/properties/{WRAPPER}{target[1:]}"
    return moved
