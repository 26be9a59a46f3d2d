"""What a session tells its front end. Events need no answer; questions are in `host`."""

from __future__ import annotations

from typing import Any, Literal

from msgspec import Struct

from agent.model.transport import Retrying as Retrying
from agent.model.usage import Usage
from tools.background import Task
from tools.base import Result
from tools.text import Json

Ending = Literal[
    "completed",
    "api_error",
    "max_turns",
    "budget_exhausted",
    "aborted_streaming",
    "aborted_tools",
    "structured_output_retry_exhausted",
    "stopped",
]
"""A turn is "stopped" by a hook, or by a fault that its text explains."""
Trigger = Literal["auto", "manual"]


class TurnStarted(Struct):
    pass


class PromptTaken(Struct):
    """A prompt has left the queue and joined the conversation."""

    uuid: str
    content: str | list[Json]


class Waiting(Struct):
    """The session is busy with something that gives no other sign. The next event ends the wait."""

    what: Literal["model", "compaction"]


class Streamed(Struct):
    """A raw Messages API event."""

    event: Json


class Replied(Struct):
    """A whole assistant message."""

    uuid: str
    message: Json


class CallStarted(Struct):
    id: str
    name: str
    label: str


class CallOutput(Struct):
    id: str
    text: str


class CallFinished(Struct):
    """Follows every CallStarted, also when the call was refused or cancelled."""

    id: str
    name: str
    result: Result
    uuid: str = ""
    """Empty for a call that is not part of the conversation, such as reading an `@file`."""
    denied: bool = False


class Notice(Struct):
    text: str
    level: Literal["info", "warning", "error"] = "info"
    alerts: bool = False
    """It should reach a user who is looking elsewhere."""


class Compacted(Struct):
    trigger: Trigger
    tokens_before: int
    summary: str = ""


class ModeChanged(Struct):
    mode: str


class TaskChanged(Struct):
    task: Task


class TaskProgressed(Struct):
    """An agent or a workflow has taken a step. Its `activity` says which."""

    task: Task
    usage: Json
    last_tool: str = ""


class HookRan(Struct):
    """A hook handler started or, when there is a `response`, ended."""

    id: str
    event: str
    name: str
    status_message: str = ""
    response: Json | None = None
    terminal_sequence: str = ""
    """What it wants sent to the terminal, such as a notification. It has been checked."""


class TurnEnded(Struct):
    ending: Ending
    text: str
    """The final answer, or else what went wrong."""
    usage: Usage
    model_calls: int = 0
    seconds: float = 0
    api_seconds: float = 0
    stop_reason: str | None = None
    error_status: int | None = None
    denials: list[Json] = []
    structured_output: Any = None
    server_blocks: list[Json] = []
    """The server calls and results of the turn, and the text that cites them."""
    prompt_uuids: list[str] = []
    """Empty when news from a background task started the turn."""
    by_hook: bool = False
    """It was a hook that stopped it."""


class FromSubagent(Struct):
    call_id: str
    name: str
    event: Event


Event = (
    TurnStarted
    | PromptTaken
    | Waiting
    | Streamed
    | Retrying
    | Replied
    | CallStarted
    | CallOutput
    | CallFinished
    | Notice
    | Compacted
    | ModeChanged
    | TaskChanged
    | TaskProgressed
    | HookRan
    | TurnEnded
    | FromSubagent
)


def error_name(status: int | None) -> str:
    """What scripts and hooks call an API error."""
    names = {400: "invalid_request", 401: "authentication_failed", 402: "billing_error"}
    names |= {404: "model_not_found", 429: "rate_limit", 529: "overloaded"}
    return names.get(status or 0, "server_error" if (status or 0) >= 500 else "unknown")
