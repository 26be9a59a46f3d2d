"""The Workflow tool, and a `/name` for each saved workflow."""

from __future__ import annotations

import os
from functools import cache, partial
from importlib.machinery import PathFinder
from typing import TYPE_CHECKING

from agent.assemble.commands import offer
from agent.core.seams import Command
from agent.extensions.definitions import homes
from tools.registry import lazily

if TYPE_CHECKING:
    from agent.assemble.app import App
    from agent.extensions.workflows import Studio

ENGINE = "quickjs"
NEEDED = "the quickjs-ng package, which an Intel Mac must compile: reinstall Reins with `--with quickjs-ng`"


def wire(app: App) -> None:
    session, bare = app.session, app.options.bare

    @cache
    def studio() -> Studio:
        from agent.extensions.workflows import Studio

        return Studio(session, app.config, app.plugins, lambda: app.agents.team, bare=bare)

    needed = "" if PathFinder.find_spec(ENGINE) else NEEDED
    session.toolbox.add("Workflow", lazily("tools.workflow.tool:Workflow", studio), unavailable=needed)
    if needed:
        return
    if app.plugins or any(os.path.isdir(home / "workflows") for _, home in homes(app.config, bare)):
        offer(
            session, *(Command(name, "Run this saved workflow", partial(_request, name)) for name in studio().saved())
        )


async def _request(name: str, arguments: str) -> str:
    given = f" Make its `args` from this: {arguments}" if arguments.strip() else ""
    return f"Run the saved workflow {name}: call the Workflow tool with that `name`.{given}"
