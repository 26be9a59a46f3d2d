"""A call of a tool: what it would touch, and its result or its error."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from tools.display import Display
from tools.text import Json

if TYPE_CHECKING:
    from permissions import ShellProfile


class ToolError(Exception):
    """A call failed. The message goes to the model, so it says what to do instead."""


class Nothing(Struct):
    """The input of a tool that takes none."""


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
    on_approval: Callable[[], object] = lambda: None
    """Called if the call was asked about, and the answer was yes."""
