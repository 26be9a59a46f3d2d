"""CLAUDE.md and its kin: at the start, and as files in their folders are read."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agent.extensions.instructions import Instructions
from tools.base import Result

if TYPE_CHECKING:
    from agent.assemble.app import App


def wire(app: App) -> None:
    if app.options.bare:
        return
    instructions = app.instructions = Instructions(app.config, app.config.policy)

    file = app.session.file
    if app.session.context.history.entries:
        instructions.restore(file.latest("instructions", []))

    def sent(text: str) -> str:
        if text:
            file.remember("instructions", list(instructions.loaded))
        return text

    async def after_call(result: Result) -> str:
        return sent("\n\n".join(filter(None, map(instructions.for_path, result.read))))

    app.session.seams.opening.append(lambda: sent(instructions.opening()))
    app.session.seams.after_call.append(after_call)
