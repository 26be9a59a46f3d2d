"""Getting the next reply, mending the conversation first where the server refuses it."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from agent.core.events import Notice, Replied, Retrying, Streamed, Waiting
from agent.errors import UserError
from agent.model.assembly import Assembly
from agent.model.transport import ApiError
from tools.base import Json

if TYPE_CHECKING:
    from agent.core.session import Session


async def ask_model(session: Session) -> Json:
    context, tried = session.context, set()
    if context.is_nearly_full(session.model):
        try:
            await context.compact(session.model, "auto")
        except UserError as error:  # There may still be room for this request.
            session.host.show(Notice(str(error), "warning"))
    while True:
        context.catch_up()
        try:
            return await _stream(session)
        except ApiError as error:
            if error.is_overflow and context.compacts_itself and context.has_replies:
                await context.compact(session.model, "auto", overflowed=True)
                continue
            remedy = context.remedy_for(error) or _fall_back(session, error)
            if not remedy or remedy in tried:
                raise
            tried.add(remedy)
            session.host.show(Notice(remedy, "warning"))


async def _stream(session: Session) -> Json:
    host = session.host
    partial: list[Json] = []

    def watch(event: Json | Retrying) -> None:
        if isinstance(event, Retrying):
            partial.clear()
            host.show(event)
        else:
            partial.append(event)
            host.show(Streamed(event))

    host.show(Waiting("model"))
    try:
        return await session.model.send(session.context.conversation(), watch)
    except asyncio.CancelledError:
        _keep_words(session, partial)
        raise


def _keep_words(session: Session, events: list[Json]) -> None:
    """The user has read the start of an interrupted reply, so it stays. Its calls never run, so they go."""
    assembly = Assembly()
    for event in events:
        assembly.feed(event)
    message: Json = {"model": session.model.info.id} | assembly.message()
    words = [{"type": "text", "text": block["text"]} for block in message["content"] if block["type"] == "text"]
    if words and session.context.history.accepts_text:
        session.host.show(Replied(*session.context.add_reply(message | {"content": words})))


def _fall_back(session: Session, error: ApiError) -> str:
    if not session.fallback_models or not (error.status in (404, 429) or (error.status or 0) >= 500):
        return ""
    failed = session.model.info.id
    session.model = session.model.sibling(session.fallback_models.pop(0))
    return f"{failed} is not available ({error}). Going on with {session.model.info.id}."
