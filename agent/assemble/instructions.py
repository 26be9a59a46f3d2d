"""CLAUDE.md and its kin: at the start, and as files in their folders are read or written."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agent.extensions.instructions import Instructions
from tools.base import Result

if TYPE_CHECKING:
    from agent.assemble.app import App
    from agent.core.session import Session


def wire(app: App) -> None:
    app.instructions = join(app, app.session)


def join(app: App, session: Session) -> Instructions | None:
    if app.options.bare:
        return None
    instructions, file = Instructions(app.config, session.workspace.policy), session.file
    if session.context.history.entries:
        instructions.restore(file.latest("instructions", []))

    def sent(text: str) -> str:
        if text:
            file.remember("instructions", list(instructions.loaded))
        return text

    async def after_call(result: Result) -> str:
        return sent("\n\n".join(filter(None, map(instructions.for_path, (*result.read, *result.written)))))

    session.seams.opening.append(lambda: sent(instructions.opening()))
    session.seams.after_call.append(after_call)
    return instructions
