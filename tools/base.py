"""What a tool is: an input, what that input would touch, and how to run it."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import msgspec
from msgspec import Struct

from tools.display import Display
from tools.text import Json

if TYPE_CHECKING:
    from permissions import ShellProfile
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


class ToolError(Exception):
    """A call failed. The message goes to the model, so it says what to do instead."""


class Result(Struct):
    content: str | list[Json]
    """For the model: text, or Messages API blocks."""
    data: Any = None
    """For scripts and hooks: the structured result."""
    is_error: bool = False
    display: Display | None = None
    """For people. Without one they see `content`."""
    notes: list[str] = []
    """Text that follows the results as a message of its own, such as a skill's body."""
    read: list[Path] = []
    written: list[Path] = []
    ends_turn: bool = False

    @property
    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        return "\n".join(block.get("text", f"[{block['type']}]") for block in self.content)


class Call(Struct):
    """One use of a tool."""

    id: str
    progress: Callable[[str], None] | None = None
    """Takes output as it appears. None when nobody is watching."""
    postponed: list[Callable[[], object]] | None = None
    """A list for a call that runs before the reply is whole, and whose result may therefore be dropped."""

    def if_delivered(self, change: Callable[[], object]) -> None:
        """Make a change that is right only if the model gets the result, such as counting a file as read."""
        if self.postponed is None:
            change()
        else:
            self.postponed.append(change)


class Access(Struct):
    """A call as the permission engine sees it."""

    input: Json
    shell: ShellProfile | None = None
    sandboxed: bool = False
    needs_no_approval: bool = False
    """This call needs no approval, though the tool's calls usually do. Deny and ask rules still count."""
    must_ask: str = ""
    """Why the call needs approval whatever the rules allow."""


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
