"""Getting the next reply, repairing the conversation first where the server refuses it."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from agent import UserError
from agent.core import compaction
from agent.core.base_session import BaseSession
from agent.core.context import Context
from agent.core.events import Replied, Retrying, Streamed, Waiting
from agent.core.prefix import STREAMED
from agent.model.assembly import Assembly
from agent.model.client import Model
from agent.model.transport import ApiError
from tools.text import Json, text_block

if TYPE_CHECKING:
    from agent.core.feature import Display


class ReplyRequester:
    """Asks the model for the replies of one turn."""

    def __init__(self, session: BaseSession) -> None:
        self._session = session
        self._context = session.context
        self._fallbacks = list(session.fallback_models)
        self._stand_in: tuple[Model, Model] | None = None
        """The model that failed first, and the one that has taken its place."""
        self.display: Display | None = None
        """What the latest reply passed through on its way to the front end."""

    async def ask(self) -> Json:
        context, tried = self._context, set()
        if context.is_nearly_full(self._session.model):
            try:
                await context.compact(self._session.model, "auto")
            except UserError as error:  # There may still be room for this request.
                self._session.warn(str(error))
        while True:
            self._session.workspace.context_window = self._session.model.info.context_window
            context.turn_to(self._session.model)
            context.catch_up()
            try:
                return await self._stream()
            except ApiError as error:
                if error.is_overflow:
                    await self._make_room(error)
                    continue
                remedy = _repair(context, error) or self._fall_back(error)
                if not remedy or remedy in tried:
                    raise
                tried.add(remedy)
                self._session.warn(remedy)

    def end_fallback(self) -> None:
        """The next turn tries the chosen model again, unless another has been chosen meanwhile."""
        if self._stand_in and self._session.model is self._stand_in[1]:
            self._session.model = self._stand_in[0]

    async def _stream(self) -> Json:
        host, early = self._session.host, self._session.dispatcher.early
        partial: list[Json] = []
        display = self.display = self._session.hooks.filter_display()
        show = display.show if display else host.show

        def watch(event: Json | Retrying) -> None:
            if isinstance(event, Retrying):
                partial.clear()
                early.begin_reply()
                show(event)
            else:
                partial.append(event)
                early.watch(event)
                show(Streamed(event))

        host.show(Waiting("model"))
        early.begin_reply()
        try:
            conversation = self._context.conversation()
            reply = await self._session.model.send(conversation, watch, has_fallback=bool(self._fallbacks))
            if display:
                await display.finish()
            return reply
        except asyncio.CancelledError:
            self._keep_words(partial)
            raise
        finally:
            early.end_reply()
            if display:
                await display.close()

    def _keep_words(self, events: list[Json]) -> None:
        """The user has read the start of an interrupted reply, so it stays. Its calls never run, so they go."""
        assembly = Assembly()
        for event in events:
            assembly.feed(event)
        message: Json = {"model": self._session.model.info.id} | assembly.message()
        words = [text_block(block["text"]) for block in message["content"] if block["type"] == "text"]
        if words and self._context.history.accepts_text:
            self._session.host.show(Replied(*self._context.add_reply(message | {"content": words})))

    async def _make_room(self, error: ApiError) -> None:
        """Raises `error` if there is none to be made."""
        context = self._context
        if not context.has_replies and compaction.withdraw_prompts(context.history):
            error.advice = "Your message was taken out of the conversation. Put long text in a file, and name that."
        if not (context.has_replies and context.compacts_itself):
            raise error
        await context.compact(self._session.model, "auto", overflowed=True)

    def _fall_back(self, error: ApiError) -> str:
        if not (self._fallbacks and error.is_unavailable):
            return ""
        failed = self._session.model
        self._session.model = failed.sibling(self._fallbacks.pop(0))
        self._stand_in = (self._stand_in[0] if self._stand_in else failed, self._session.model)
        return f"{failed.info.id} is not available ({error}). Going on with {self._session.model.info.id}."


def _repair(context: Context, error: ApiError) -> str:
    """Change a conversation that the server refused. Gives what was done, or "" if nothing here would help."""
    history = context.history
    if error.lacks_vision:
        history.drop("image", "document")
        return "This model cannot see images, so they were left out."
    if error.status != 400:
        return ""
    if error.mentions("defer_loading", "tool_reference"):
        context.prefix.stop_deferring()
        return "This server cannot defer tools, so loaded tools are declared in full."
    if error.mentions(STREAMED):
        context.prefix.stop_streaming_input()
        return "This server cannot stream a call's input, so a long one shows no progress."
    if error.mentions("thinking") and error.mentions("signature", "cannot be modified"):
        history.drop()
        return "Earlier thinking no longer fitted the conversation and was left out."
    if error.mentions("image", "media_processing", "pdf") and history.holds("image", "document"):
        history.drop("image", "document")
        return "The server refused an image or a document, so those sent so far were left out."
    if error.mentions("container") and history.file.latest("container"):
        history.file.remember("container", None)
        return "The code container has expired; a new one will start."
    return ""
