"""An MCP server's question, as dialogs: one for each field of its form, or one for its page."""

from __future__ import annotations

import asyncio
from typing import Any
from urllib.parse import urlsplit

from agent.features.mcp.elicitation import Elicitation
from agent.features.mcp.form import Field, fields_of
from agent.render.console import prose
from agent.repl.attention import Attention
from agent.repl.dialog import Dialog, Option, Picked
from agent.repl.screen import Screen
from tools.browser import open_browser
from tools.text import Json


class _Cancelled(Exception):
    pass


class Questions:
    def __init__(self, screen: Screen, env: dict[str, str], attention: Attention) -> None:
        self._screen, self._env, self._attention = screen, env, attention
        self._one_at_a_time = asyncio.Lock()
        self._visits: dict[tuple[str, str | None], Dialog] = {}

    async def ask(self, question: Elicitation) -> Json:
        async with self._one_at_a_time:
            try:
                with self._attention.question(f"Waiting for your answer to {question.mcp_server_name}"):
                    return await (self._page(question) if question.mode == "url" else self._form(question))
            except _Cancelled:
                return {"action": "cancel"}

    def completed(self, server: str, elicitation_id: str) -> None:
        if dialog := self._visits.get((server, elicitation_id)):
            dialog.press("1")

    async def _page(self, question: Elicitation) -> Json:
        server, url = question.mcp_server_name, question.url or ""
        if not (host := _web_host(url)):
            self._screen.say(f"The MCP server {server} wants to open {url}, which is no web address.", "warning")
            return {"action": "decline"}
        options = [Option("Open it in the browser"), Option("I will open it myself"), Option("Decline", key="n")]
        title = f"The MCP server {server} wants you to visit {host}"
        picked = await self._pick(_dialog(title, options, f"{question.message}\n\n{url}"), expected=False)
        if picked.index == 2:
            return {"action": "decline"}
        if picked.index == 0:
            open_browser(url, self._env)
        key = server, question.elicitation_id
        self._visits[key] = _dialog("Go on when you have finished in the browser", [Option("Go on")], url)
        try:
            await self._pick(self._visits[key])
        finally:
            del self._visits[key]
        return {"action": "accept"}

    async def _form(self, question: Elicitation) -> Json:
        fields, title = fields_of(question.requested_schema or {}), f"The MCP server {question.mcp_server_name} asks"
        options = [Option("Answer" if fields else "Accept", key="y"), Option("Decline", key="n")]
        if (await self._pick(_dialog(title, options, question.message), expected=False)).index:
            return {"action": "decline"}
        values: Json = {field.name: field.schema.get("default") for field in fields}
        to_ask = fields
        while to_ask:
            for field in to_ask:
                values[field.name] = await self._value(field, values[field.name])
            changes = [Option(f"Change {field.title}", _written(values[field.name])) for field in fields]
            review = Dialog(f"Send this to {question.mcp_server_name}?", [Option("Send"), *changes, Option("Decline")])
            if (at := (await self._pick(review)).index) > len(fields):
                return {"action": "decline"}
            to_ask = [fields[at - 1]] if at else []
        return {"action": "accept", "content": {name: value for name, value in values.items() if value is not None}}

    async def _value(self, field: Field, now: Any) -> Any:
        """None leaves the field out."""
        about = str(field.schema.get("description") or "")
        words = about
        while True:
            try:
                return await (self._chosen if field.choices else self._typed)(field, now, words)
            except ValueError as error:
                words = f"{about}\n{error}.".strip()

    async def _chosen(self, field: Field, now: Any, words: str) -> Any:
        choices = field.choices
        options = [Option(label) for label, _ in choices]
        if not field.is_required:
            options.append(Option("Leave it out"))
        chosen = now if field.takes_many and isinstance(now, list) else [now]
        held = [at for at, (_, value) in enumerate(choices) if value in chosen]
        ticked = held if field.takes_many else []
        unanswered = 0 if field.is_required or field.takes_many else len(choices)  # Enter alone agrees to nothing.
        dialog = _dialog(
            field.title, options, words, at=held[0] if held else unanswered, many=field.takes_many, ticked=ticked
        )
        indexes = (await self._pick(dialog)).indexes
        if len(choices) in indexes:
            return None
        values = [choices[at][1] for at in indexes]
        return field.counted(values) if field.takes_many else values[0]

    async def _typed(self, field: Field, now: Any, words: str) -> Any:
        if_empty = f"Enter alone keeps {_written(now)}" if now is not None else "" if field.is_required else "optional"
        dialog = _dialog(field.title, [Option("Your answer", if_empty, asks="> ")], words)
        dialog.confirm("")
        if text := (await self._pick(dialog)).text:
            return field.parse(text)
        if now is None and field.is_required:
            raise ValueError("This one is required")
        return now

    async def _pick(self, dialog: Dialog, *, expected: bool = True) -> Picked:
        if not (picked := await self._screen.ask(dialog, expected=expected)):
            raise _Cancelled
        return picked


def _dialog(title: str, options: list[Option], words: str, **more: Any) -> Dialog:
    return Dialog(title, options, lambda columns: prose(words, columns) if words else [], **more)


def _web_host(url: str) -> str:
    """In ASCII, so that letters of another script cannot pass for a known name."""
    try:
        parts = urlsplit(url)
        return (parts.hostname or "").encode("idna").decode() if parts.scheme in ("http", "https") else ""
    except ValueError:
        return ""


def _written(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "left out" if value is None else ", ".join(map(str, value)) if isinstance(value, list) else str(value)
