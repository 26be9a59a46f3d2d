"""Where features join the loop, so that the loop knows none of them by name."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext

from msgspec import Struct, field

from agent.core.hooks import Hooks
from agent.model.assembly import text_of
from agent.text import new_uuid
from tools.base import Json, Result


class Prompt(Struct):
    """Something that the user said."""

    content: str | list[Json]
    uuid: str = field(default_factory=new_uuid)
    joins_turn: bool = False
    """Joins a running turn at its next step, where otherwise it would wait for a turn of its own."""
    verbatim: bool = False
    """`/command` and `@file` are plain text in it."""

    @property
    def text(self) -> str:
        return text_of(self.content)


class Command(Struct):
    """A `/name` that stands for instructions to the model."""

    name: str
    description: str
    expand: Callable[[str], Awaitable[str]]
    """From the text after the name to the instructions. May raise UserError."""
    argument_hint: str = ""


class Seams(Struct):
    hooks: Hooks = field(default_factory=Hooks)
    commands: dict[str, Command] = {}
    opening: list[Callable[[], str]] = []
    """Context for the start of a conversation, and again after each compaction."""
    after_compaction: list[Callable[[], str]] = []
    """What the model has to be told again, because a summary may leave it out."""
    reminders: list[Callable[[], str]] = []
    """Asked before each request for news to append. "" means none."""
    on_prompt: list[Callable[[Prompt], Awaitable[list[Json]]]] = []
    """Run as a prompt is taken. The blocks they give follow it."""
    before_turn: list[Callable[[], Awaitable[None]]] = []
    around_write: list[Callable[[str, Json], AbstractAsyncContextManager[None]]] = []
    """Entered, with the tool's name and input, for any call that may change something, until its hooks have run."""
    around_stop_hooks: Callable[[], AbstractAsyncContextManager[None]] = nullcontext
    after_call: list[Callable[[Result], Awaitable[str]]] = []
    """Give a note to follow the result, or ""."""
    before_stop: list[Callable[[], str]] = []
    """Give a reason for the model to go on, or ""."""
    after_turn: list[Callable[[], Awaitable[None]]] = []
    """Run however the turn ended."""
    scheduled: Callable[[], list[Json]] = list
    """The prompts that are set to come later, for Stop hooks."""
    stop_event: str = "Stop"
    """The hook event for the end of a turn."""
