"""One hook, and reading hooks as settings, plugins and front matter declare them."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Collection, Iterator
from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from agent import UserError
from agent.core.hooks import HookOrigin
from permissions import RuleError, parse_rule
from permissions.families import FORMER_NAMES
from tools.text import Json, as_list, as_object

Callback = Callable[[Json], Awaitable[Json | None]]
"""From a hook's input to its output, both as JSON objects."""
Warn = Callable[[str], None]

_NEEDS = {
    "command": ("command",),
    "http": ("url",),
    "mcp_tool": ("server", "tool"),
    "prompt": ("prompt",),
    "agent": ("prompt",),
}
_USUAL_SECONDS = {"prompt": 30, "agent": 60, "callback": 60}
LONGEST_SECONDS = 10**7


class EventFacts(Struct, frozen=True):
    matched: bool = True
    """Whether matchers count. Elsewhere they are ignored."""
    blocks: bool = False
    """Whether exit code 2, or a "block" decision, has an effect. Elsewhere its reason is only shown to the user."""
    about_tool: bool = False
    """Whether there is a call for `if` to look at."""
    takes_text: bool = False
    """Whether plain output is context for the model."""
    holds_back: bool = False
    """Whether blocking means "keep working". A handler that merely fails must not have that effect."""
    timeout: float | None = None
    shows_message: bool = True
    """Whether `systemMessage` is shown to the user."""


_TOOL = EventFacts(blocks=True, about_tool=True)
_GUARD = EventFacts(matched=False, blocks=True)
_NEWS = EventFacts()
_QUIET = EventFacts(shows_message=False)
_QUIET_GUARD = EventFacts(blocks=True, shows_message=False)

EVENTS = {
    "SessionStart": EventFacts(takes_text=True),
    "Setup": _NEWS,
    "InstructionsLoaded": _QUIET,
    "UserPromptSubmit": EventFacts(matched=False, blocks=True, takes_text=True, timeout=30),
    "UserPromptExpansion": EventFacts(blocks=True, takes_text=True),
    "PreToolUse": _TOOL,
    "PermissionRequest": EventFacts(about_tool=True),
    "PermissionDenied": EventFacts(about_tool=True),
    "PostToolUse": _TOOL,
    "PostToolUseFailure": _TOOL,
    "PostToolBatch": _GUARD,
    "PreSkillShellCommand": _TOOL,
    "Notification": _NEWS,
    "SubagentStart": _NEWS,
    "SubagentStop": EventFacts(blocks=True, holds_back=True),
    "TaskCreated": _GUARD,
    "TaskCompleted": EventFacts(matched=False, blocks=True, holds_back=True),
    "TeammateIdle": EventFacts(matched=False, blocks=True, holds_back=True),
    "WorktreeCreate": _GUARD,
    "WorktreeRemove": EventFacts(matched=False),
    "PreCompact": EventFacts(blocks=True),
    "PostCompact": _NEWS,
    "Stop": EventFacts(matched=False, blocks=True, holds_back=True),
    "StopFailure": _NEWS,
    "Interrupt": EventFacts(matched=False, timeout=1.5),
    "MessageDisplay": EventFacts(matched=False, timeout=10, shows_message=False),
    "CwdChanged": EventFacts(matched=False),
    "FileChanged": _NEWS,
    "ConfigChange": _QUIET_GUARD,
    "DirectoryAdded": _QUIET,
    "PreModelSwitch": EventFacts(blocks=True, timeout=30),
    "PostModelSwitch": EventFacts(takes_text=True, timeout=30),
    "Elicitation": _QUIET_GUARD,
    "ElicitationResult": _QUIET_GUARD,
    "SessionEnd": EventFacts(timeout=1.5),
}

GUARDS = ("PreToolUse", "PermissionRequest", "PreSkillShellCommand", "UserPromptSubmit", "UserPromptExpansion")
"""The events at which a handler decides whether something may happen at all."""


class Handler(Struct, rename="camel"):
    type: str = "command"
    command: str = ""
    args: list[str] | None = None
    shell: Literal["sh", "bash", "powershell"] = "sh"
    in_background: bool = field(default=False, name="async")
    async_rewake: bool = False
    url: str = ""
    headers: dict[str, str] = {}
    allowed_env_vars: list[str] = []
    server: str = ""
    tool: str = ""
    input: Json = {}
    prompt: str = ""
    model: str = ""
    continue_on_block: bool = False
    timeout: float | None = None
    condition: str = field(default="", name="if")
    status_message: str = ""
    once: bool = False
    on_failure: Literal["continue", "block"] = "continue"

    @property
    def action(self) -> str:
        """What it runs, for people."""
        words = [getattr(self, name) for name in _NEEDS.get(self.type, ("type",))]
        return " ".join([*words, *(self.args or ())])


class Hook(Struct, eq=False):
    event: str
    matcher: str
    handler: Handler
    origin: HookOrigin
    callback: Callback | None = None

    def __post_init__(self) -> None:
        if self.event not in EVENTS:
            from difflib import get_close_matches

            near = get_close_matches(self.event, EVENTS, n=1)
            raise UserError("there is no such event" + (f"; did you mean {near[0]}?" if near else "."))
        try:
            self.matches("")
        except (re.error, OverflowError, RecursionError) as error:
            raise UserError(f"the matcher {self.matcher!r} is not a valid regular expression: {error}.") from None

    def matches(self, subject: str) -> bool:
        matcher = self.matcher.strip()
        if matcher in ("", "*") or not EVENTS[self.event].matched:
            return True
        names = [subject, *(former for former, name in FORMER_NAMES.items() if name == subject)]
        if self.event == "FileChanged" and subject in map(str.strip, matcher.split("|")):
            return True
        if all(char.isalnum() or char in "_- ,|" for char in matcher):
            return any(name.strip() in names for name in matcher.replace(",", "|").split("|") if name.strip())
        return any(re.search(matcher, name) for name in names)

    @property
    def seconds(self) -> float:
        usual = min(_USUAL_SECONDS.get(self.handler.type, 600), EVENTS[self.event].timeout or 600)
        return min(self.handler.timeout or usual, LONGEST_SECONDS)

    @property
    def work(self) -> object:
        """Equal for hooks that would do the very same thing."""
        return self.callback or (msgspec.structs.replace(self.handler, condition=""), self.origin.variables)


def parse_hooks(declared: Any, origin: HookOrigin, warn: Warn) -> list[Hook]:
    """The hooks in `{EVENT: [{matcher, hooks: [HANDLER]}]}`. A faulty one is reported, and the rest are kept."""
    if not isinstance(declared, dict):
        warn(f"{origin.where}: hooks must be an object that maps each event to a list, so none were loaded.")
        return []
    hooks = []
    for event, groups in declared.items():
        for group, entry in _entries(groups):
            try:
                hooks.append(Hook(str(event), _matcher(group), _handler(entry), origin))
            except UserError as error:
                warn(f"{origin.where}: skipped a {event} hook: {error}")
    return hooks


def _entries(groups: Any) -> Iterator[tuple[Json, Any]]:
    """Each handler with its group. A lone item counts as a list of one, and a bare handler as a group."""
    for group in as_list(groups):
        fields = as_object(group)
        for entry in as_list(fields.get("hooks", group)):
            yield fields, entry


def _check_spelling(fields: Json, known: Collection[str]) -> None:
    """An unknown key is ignored. But a hook whose `Matcher` or `If` went unseen would run for every call."""
    for key in fields.keys() - known:
        if meant := next((name for name in known if name.lower() == str(key).replace("_", "").strip().lower()), None):
            raise UserError(f"write `{key}` as `{meant}`.")


def _matcher(group: Json) -> str:
    _check_spelling(group, ("matcher", "hooks"))
    if "hooks" in group and "if" in group:
        raise UserError("`if` belongs in each handler, not beside `matcher`.")
    if not isinstance(matcher := group.get("matcher"), str | None):
        raise UserError('the matcher must be text, such as "Edit|Write".')
    return matcher or ""


def _handler(entry: Any) -> Handler:
    if not isinstance(entry, dict):
        raise UserError('a handler is an object, such as {"type": "command", "command": "./check.sh"}.')
    _check_spelling(entry, Handler.__struct_encode_fields__)
    try:
        handler = msgspec.convert({k: v for k, v in entry.items() if v is not None}, Handler, strict=False)
        if handler.condition:
            parse_rule(handler.condition, "ask")
    except msgspec.ValidationError as error:
        raise UserError(f"{str(error).replace('`$.', '`')}.") from None
    except RuleError as error:
        raise UserError(f"its `if` is not a rule: {error}.") from None
    if handler.type not in _NEEDS:
        raise UserError(f"the type {handler.type!r} is none of {', '.join(_NEEDS)}.")
    if missing := [name for name in _NEEDS[handler.type] if not getattr(handler, name).strip()]:
        raise UserError(f"a handler of type {handler.type} needs `{missing[0]}`.")
    if handler.timeout is not None and not handler.timeout > 0:
        raise UserError("`timeout` is a number of seconds above zero.")
    return handler
