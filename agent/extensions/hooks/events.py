"""The events that hooks attach to, and what a handler can do at each."""

from __future__ import annotations

from msgspec import Struct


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
    fired: bool = True


_TOOL = EventFacts(blocks=True, about_tool=True)
_GUARD = EventFacts(matched=False, blocks=True)
_NEWS = EventFacts()

EVENTS = {
    "SessionStart": EventFacts(takes_text=True),
    "UserPromptSubmit": EventFacts(matched=False, blocks=True, takes_text=True, timeout=30),
    "UserPromptExpansion": EventFacts(blocks=True, takes_text=True),
    "PreToolUse": _TOOL,
    "PermissionRequest": EventFacts(about_tool=True),
    "PermissionDenied": EventFacts(about_tool=True),
    "PostToolUse": _TOOL,
    "PostToolUseFailure": _TOOL,
    "PostToolBatch": _GUARD,
    "Notification": _NEWS,
    "SubagentStart": _NEWS,
    "SubagentStop": EventFacts(blocks=True, holds_back=True),
    "TaskCreated": _GUARD,
    "TaskCompleted": EventFacts(matched=False, blocks=True, holds_back=True),
    "WorktreeCreate": _GUARD,
    "WorktreeRemove": EventFacts(matched=False),
    "PreCompact": EventFacts(blocks=True),
    "PostCompact": _NEWS,
    "Stop": EventFacts(matched=False, blocks=True, holds_back=True),
    "StopFailure": _NEWS,
    "SessionEnd": EventFacts(timeout=1.5),
} | dict.fromkeys(
    (
        "ConfigChange",
        "CwdChanged",
        "DirectoryAdded",
        "Elicitation",
        "ElicitationResult",
        "FileChanged",
        "InstructionsLoaded",
        "MessageDisplay",
        "PostModelSwitch",
        "PreModelSwitch",
        "Setup",
        "TeammateIdle",
    ),
    EventFacts(fired=False),
)

GUARDS = ("PreToolUse", "PermissionRequest", "UserPromptSubmit", "UserPromptExpansion")
"""The events at which a handler decides whether something may happen at all."""
