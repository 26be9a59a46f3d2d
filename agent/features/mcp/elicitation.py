"""A server's questions for the user: a form to fill in, or a page to visit. Hooks may answer or change the answer."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Literal

import msgspec
from msgspec import Struct

from agent.core import hooks
from agent.core.feature import Features
from agent.core.hooks import HookOutcome, Matched
from agent.core.host import AskClient
from tools.text import Json


class Elicitation(Matched, omit_defaults=True):
    """The question, as hooks and clients get it."""

    mcp_server_name: str
    message: str
    mode: str
    url: str | None = None
    elicitation_id: str | None = None
    requested_schema: Json | None = None


class ElicitationResult(Matched, omit_defaults=True):
    mcp_server_name: str
    action: str
    mode: str
    elicitation_id: str | None = None
    content: Json | None = None


class Response(Struct, omit_defaults=True):
    action: Literal["accept", "decline", "cancel"]
    content: dict[str, str | bool | int | float | list[str] | None] | None = None


class FrontEnd(Struct):
    """What a front end can do for the servers. As it stands, nothing."""

    elicit: Callable[[Elicitation], Awaitable[Json]] | None = None
    on_visited: Callable[[str, str], object] = lambda server, elicitation_id: None
    """A server says that the visit to its page is over."""
    ask_client: AskClient | None = None
    """Reaches the servers of type sdk."""
    not_bypassed: set[str] = set()
    """The servers whose tools need an allow rule or the user's word even in bypass mode."""


class Elicitor:
    def __init__(self, front_end: FrontEnd, features: Features, warn: Callable[[str], None]) -> None:
        self._front_end, self._features, self._warn = front_end, features, warn

    async def answer(self, question: Elicitation) -> Json:
        server, fire = question.mcp_server_name, self._features.hooks.fire
        response = self._from_hooks(server, await fire(question)) or await self._from_user(question)
        result = ElicitationResult(server, response.action, question.mode, question.elicitation_id, response.content)
        response = self._from_hooks(server, await fire(result), response) or response
        await fire(hooks.Notification("elicitation_response", f"The answer to {server} was: {response.action}"))
        has_content = response.action == "accept" and question.mode == "form"
        return {"action": response.action} | ({"content": response.content or {}} if has_content else {})

    def completed(self, server: str, elicitation_id: str) -> None:
        self._front_end.on_visited(server, elicitation_id)
        self._features.hooks.announce(hooks.Notification("elicitation_complete", f"{server} has what it asked for"))

    async def _from_user(self, question: Elicitation) -> Response:
        server = question.mcp_server_name
        if not self._front_end.elicit:
            self._warn(f"Nobody can answer the MCP server {server}, which asks: {question.message}")
            return Response("cancel")
        kind = "elicitation_url_dialog" if question.mode == "url" else "elicitation_dialog"
        await self._features.hooks.fire(hooks.Notification(kind, f"The MCP server {server} needs your input"))
        return self._checked(server, await self._front_end.elicit(question))

    def _from_hooks(self, server: str, outcome: HookOutcome, earlier: Response | None = None) -> Response | None:
        if outcome.blocked is not None:
            return Response("decline")
        said = (msgspec.to_builtins(earlier) if earlier else {}) | outcome.extra
        return self._checked(server, said) if "action" in said else None

    def _checked(self, server: str, said: Json) -> Response:
        try:
            return msgspec.convert(said, Response)
        except msgspec.ValidationError as error:
            self._warn(f"An invalid answer for the MCP server {server} was not sent: {error}")
            return Response("cancel")
