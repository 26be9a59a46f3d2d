"""What a tool is: an input, what that input would touch, and how to run it."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

import msgspec

from tools.base import Access, Call, Result, ToolError
from tools.display import Display
from tools.text import Json
from tools.workspace import Workspace

Input = TypeVar("Input")


def input_schema(struct: type) -> dict[str, Any]:
    """The daily tools write their annotations as real types, since evaluating strings would slow every start."""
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


class Tool(Generic[Input]):
    name: str
    description: str
    input: type[Input]
    """A msgspec Struct. It gives both the schema that the model sees and the validation."""

    read_only = False
    """Calls that change nothing may run side by side."""
    starts_early = False
    """A call that `is_repeatable` may start while the reply streams. It keeps state only by `Call.if_delivered`."""
    throttled = True
    """Counts toward the limit on calls that run at once."""
    needs_answer = False
    """The call is itself a question, so it goes to the user whatever the rules allow."""
    output_limit = 100_000
    """Longer text is saved to a file, and the model gets its two ends."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    def schema(self) -> Json:
        return input_schema(self.input)

    def complete(self, raw: Json) -> Json:
        """A model's input as hooks and the user should see it."""
        return raw

    def parse(self, raw: Json) -> Input:
        """Validate a model's input. Numbers and booleans sent as strings are read as meant, and null as left out."""
        given = {name: value for name, value in raw.items() if value is not None}
        try:
            return msgspec.convert(given, self.input, strict=False)
        except msgspec.ValidationError as error:
            raise ToolError(f"Invalid input for {self.name}: {error}") from None

    def label(self, args: Input) -> str:
        """The path, pattern or command that stands beside the tool's name."""
        return ""

    async def access(self, args: Input) -> Access:
        """What the call would touch, for the rules to judge. Paths must be the ones that `run` will use."""
        return Access(msgspec.to_builtins(args))

    def is_read_only(self, args: Input) -> bool:
        return self.read_only

    def is_repeatable(self, args: Input) -> bool:
        """Whether to run the call and drop its result would do no harm."""
        return self.starts_early and self.is_read_only(args)

    async def preview(self, args: Input) -> Display | None:
        """What to show when asking for approval. Raises ToolError if the call would fail anyway."""
        return None

    async def run(self, args: Input, call: Call) -> Result:
        raise NotImplementedError
