"""How features join the loop, which knows none of them by name."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct

from agent.core.hooks import DeclaredHooks, HookEvent, HookOutcome
from agent.core.inbox import Prompt
from agent.core.session_file import SessionFile
from agent.model.request import Conversation
from tools.base import Result
from tools.base_workspace import ChangeObserver
from tools.registry import Offer
from tools.text import Json

if TYPE_CHECKING:
    from agent.core.events import Retrying, Streamed

    class Display(Protocol):
        """Stands between one streamed reply and the front end."""

        def show(self, event: Streamed | Retrying) -> None: ...

        async def finish(self) -> None:
            """The reply is whole. Returns once all of it has been shown."""

        async def close(self) -> None: ...

        def shown(self, content: list[Json]) -> list[Json]: ...


Around = AbstractAsyncContextManager[None]
Confirm = Callable[[str], Awaitable[bool]]


class Command(Struct):
    """A `/name` that stands for instructions to the model."""

    name: str
    description: str
    expand: Callable[[str], Awaitable[str]]
    """From the text after the name to the instructions. May raise UserError."""
    argument_hint: str = ""
    aliases: tuple[str, ...] = ()
    """It also answers to each of these that no other command does."""
    source: str = "builtin"
    """Where it comes from, as hooks are told."""

    @classmethod
    def saying(cls, name: str, description: str, instructions: str, argument_hint: str = "") -> Command:
        """One that stands for fixed instructions, followed by whatever the user added."""

        async def expand(added: str) -> str:
            return f"{instructions}\n\n{added}".strip()

        return cls(name, description, expand, argument_hint)


class Role(Struct):
    """What an agent file asks of the other features, for the agent that it describes."""

    name: str
    origin: str
    skills: list[str]
    """To be loaded from the start."""
    hooks: list[DeclaredHooks]
    omits_instructions: bool = False


class Told(Struct):
    """What the model has heard of standing facts. The session file keeps it, under a kind for each subject."""

    file: SessionFile
    afresh: bool = False
    """The conversation is starting, or starting again from a summary, so all has to be said."""

    def changed(self, kind: str, value: str) -> bool:
        """Whether a value has to be told. From now on it counts as told. An empty one is told only as a change."""
        if value == self.file.latest(kind, "") and not (self.afresh and value):
            return False
        self.file.remember(kind, value)
        return True

    def known(self, kind: str) -> list[str]:
        return [] if self.afresh else list(self.file.latest(kind, []))

    def new(self, kind: str, names: Collection[str]) -> list[str]:
        """Those of `names` that have to be told. From now on they count as told."""
        known = self.known(kind)
        if new := [name for name in names if name not in known]:
            self.file.remember(kind, known + new)
        return new


class Feature(ChangeObserver):
    """One capability of one session. Each method does nothing until it is overridden."""

    # Joining and leaving

    def tools(self) -> Iterable[Offer]:
        """Asked once, as the feature joins."""
        return ()

    def commands(self) -> Iterable[Command]:
        """Asked whenever the list is needed. Of two commands with one name, the earlier feature's wins."""
        return ()

    def refresh_commands(self) -> None:
        """A name was not among the commands, so take up any that have appeared on disk."""

    async def start(self) -> None:
        """Every feature has joined, and the tools are known."""

    def take_role(self, role: Role) -> None:
        """The session is to work as an agent file describes."""

    async def follow_plugins(self) -> None:
        """The list of plugins that the feature was given has changed."""

    async def close(self) -> None:
        """End whatever the feature started."""

    # What the model is told. "" says nothing.

    def opening(self) -> str:
        """For the start of a conversation, and again after each compaction."""
        return ""

    def news(self, told: Told) -> str:
        """Asked for the opening, and before each request."""
        return ""

    def after_compaction(self) -> str:
        """What has to be said again, because a summary may leave it out."""
        return ""

    def scheduled_prompts(self) -> list[Json]:
        """Those that are set to come later."""
        return []

    # A turn, in order

    async def before_turn(self) -> None:
        pass

    async def on_prompt(self, prompt: Prompt) -> list[Json]:
        """A prompt is being taken. The blocks given follow it."""
        return []

    def before_request(self) -> None:
        pass

    def on_request(self, conversation: Conversation) -> None:
        """This is about to be sent."""

    def on_reply(self, reply: Json) -> None:
        """A whole reply has come, and is about to be stored."""

    def around_write(self, tool: str, given: Json) -> Around | None:
        """Entered for any call that may change something, until its hooks have run."""
        return None

    async def after_call(self, result: Result) -> str:
        """A note to follow the result."""
        return ""

    def shorten(self, call_id: str, result: Result) -> str:
        """What the model is sent in place of a result. Everyone else gets the result itself."""
        return ""

    def reason_to_go_on(self) -> str:
        """The model is about to stop."""
        return ""

    def around_stop_hooks(self) -> Around | None:
        return None

    async def after_turn(self) -> None:
        """Called however the turn ended."""


class Hooks(Feature):
    """The one feature that the loop puts questions to. This base has no handlers."""

    async def fire(self, event: HookEvent) -> HookOutcome:
        return HookOutcome()

    def announce(self, event: HookEvent) -> None:
        """Fire an event without waiting for its handlers."""

    def filter_display(self) -> Display | None:
        """For the next reply, if a handler may change how it is shown."""
        return None

    def handles(self, event: HookEvent) -> bool:
        """Whether firing it could run a handler."""
        return False

    def around_model_choice(self, name: str | None, source: str, confirm: Confirm | None) -> Around:
        """The block applies the user's choice of a model. Entering raises UserError if the handlers are against it."""
        return nullcontext()

    def declare(self, declared: DeclaredHooks) -> None:
        """Add handlers for the rest of the session."""


class Features(ChangeObserver):
    """Those of one session, in the order in which they are asked."""

    def __init__(self) -> None:
        self.hooks = Hooks()
        self._all: tuple[Feature, ...] = ()

    def __iter__(self) -> Iterator[Feature]:
        return iter(self._all)

    def add(self, feature: Feature) -> None:
        self._all += (feature,)
        if isinstance(feature, Hooks):
            self.hooks = feature

    @property
    def commands(self) -> dict[str, Command]:
        found: dict[str, Command] = {}
        for command in (command for feature in self for command in feature.commands()):
            found.setdefault(command.name, command)
        return found

    def command(self, name: str) -> Command | None:
        """By its name, or by an alias that is its alone. It may have been written a moment ago."""
        if known := self._known_command(name):
            return known
        for feature in self:
            feature.refresh_commands()
        return self._known_command(name)

    def _known_command(self, name: str) -> Command | None:
        commands = self.commands
        others = [command for command in commands.values() if name in command.aliases]
        return commands.get(name) or (others[0] if len(others) == 1 else None)

    def scheduled_prompts(self) -> list[Json]:
        return [prompt for feature in self for prompt in feature.scheduled_prompts()]

    async def enter(self, stack: AsyncExitStack, around: Callable[[Feature], Around | None]) -> None:
        for context in filter(None, map(around, self)):
            await stack.enter_async_context(context)

    async def before_change(self, path: Path) -> None:
        for feature in self:
            await feature.before_change(path)

    async def after_save(self, path: Path) -> None:
        for feature in self:
            await feature.after_save(path)

    async def undo_gap(self, paths: list[str]) -> str:
        return ", ".join([gap for feature in self if (gap := await feature.undo_gap(paths))])
