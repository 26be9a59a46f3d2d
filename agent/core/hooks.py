"""The events at which hooks have a say, and what they can say. An event's fields are its handlers' input."""

from __future__ import annotations

from typing import Any, Literal

import msgspec
from msgspec import Struct

from agent import UserError
from tools.text import Json


class HookStop(UserError):
    """A hook ends the turn, or refuses its prompt."""


class HookOrigin(Struct):
    scope: str
    """A settings scope, or plugin, skill, agent or callback."""
    where: str
    variables: dict[str, str] = {}
    """For its commands, such as CLAUDE_PLUGIN_ROOT."""
    is_forced: bool = False
    """Managed settings enable its plugin, so it runs whenever their own hooks do."""


class DeclaredHooks(Struct):
    """Hooks as a file writes them, not yet checked."""

    events: Any
    origin: HookOrigin
    guards_only: bool = False
    """They belong to an agent further up, so only those on PreToolUse count."""


class HookOutcome(Struct):
    """What the handlers of one event said, taken together."""

    blocked: str | None = None
    """The reason, if one of them blocked: by exit code 2, a "block" decision or a denial."""
    stop: str | None = None
    """The reason, if one of them ended the run."""
    permission: Literal["allow", "ask"] | None = None
    context: list[str] = []
    """Text for the model."""
    input: Json | None = None
    """Replaces the tool's input."""
    output: Any = None
    """Replaces the tool's output."""
    updates: list[Json] = []
    """Permission updates."""
    extra: Json = {}
    """The other fields of `hookSpecificOutput`."""


class HookEvent(Struct):
    @property
    def kind(self) -> str:
        return type(self).__name__

    @property
    def subject(self) -> str:
        """What matchers are tested against."""
        return ""

    @property
    def fields(self) -> Json:
        fields = msgspec.structs.asdict(self)
        if self.__struct_config__.omit_defaults:
            return {name: value for name, value in fields.items() if value is not None}
        return fields


class Matched(HookEvent):
    """Its first field is its subject."""

    @property
    def subject(self) -> str:
        return str(getattr(self, self.__struct_fields__[0]))


# The session


class SessionStart(Matched):
    source: str
    model: str


class Setup(Matched):
    trigger: str


class InstructionsLoaded(Matched, omit_defaults=True):
    load_reason: str
    file_path: str
    memory_type: str
    globs: list[str] | None = None
    trigger_file_path: str | None = None
    parent_file_path: str | None = None


class DirectoryAdded(Matched):
    source: str
    directory: str


class SessionEnd(Matched):
    reason: str


class SubagentStart(Matched):
    agent_type: str


class Notification(Matched):
    notification_type: str
    message: str
    title: str = "Reins"


class PreCompact(Matched):
    trigger: str
    custom_instructions: str


class PostCompact(Matched):
    trigger: str
    compact_summary: str


# A turn


class UserPromptSubmit(HookEvent):
    prompt: str
    prompt_id: str


class UserPromptExpansion(Matched):
    command_name: str
    command_args: str
    prompt: str
    expansion_type: str = "slash_command"
    command_source: str = "builtin"


class Stop(HookEvent):
    stop_hook_active: bool
    last_assistant_message: str


class SubagentStop(Matched):
    agent_type: str
    stop_hook_active: bool
    last_assistant_message: str


class StopFailure(Matched):
    error: str
    error_details: str


class Interrupt(HookEvent):
    source: Literal["user"]
    reason: Literal["stop", "permission_denied"]


# A call


class ToolEvent(Matched):
    tool_name: str
    tool_input: Json
    tool_use_id: str


class PreToolUse(ToolEvent):
    pass


class PreSkillShellCommand(ToolEvent):
    command_name: str
    command_source: str
    invoked_by: Literal["user", "claude"]


class PermissionRequest(ToolEvent):
    permission_suggestions: list[Json]


class PermissionDenied(ToolEvent):
    reason: str


class PostToolUse(ToolEvent):
    tool_response: Any
    duration_ms: int


class PostToolUseFailure(ToolEvent):
    error: str
    duration_ms: int = 0
    is_interrupt: bool = False


class PostToolBatch(HookEvent):
    tool_calls: list[Json]


# What some tools do


class TaskEvent(HookEvent):
    task_id: str
    task_subject: str
    task_description: str


class TaskCreated(TaskEvent):
    pass


class TaskCompleted(TaskEvent):
    pass


class WorktreeCreate(HookEvent):
    name: str


class WorktreeRemove(HookEvent):
    worktree_path: str
