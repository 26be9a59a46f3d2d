"""The everyday tools, and the choice among all built-in ones."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agent.model.transport import ApiError
from tools.base import ToolError
from tools.registry import FORMER_NAMES, lazily
from tools.shell.sandbox.settings import SandboxSettings, SandboxSwitch
from tools.tool_search import ToolSearch

if TYPE_CHECKING:
    from agent.assemble.app import App

DAILY = {
    "Read": "tools.files.read:Read",
    "Edit": "tools.files.edit:Edit",
    "Write": "tools.files.write:Write",
    "Glob": "tools.search.glob:Glob",
    "Grep": "tools.search.grep:Grep",
    "Bash": "tools.shell.bash:Bash",
}
DEFERRED = {
    "NotebookEdit": "tools.files.notebook_edit:NotebookEdit",
    "TaskOutput": "tools.shell.task_tools:TaskOutput",
    "TaskStop": "tools.shell.task_tools:TaskStop",
}
BARE = ("Bash", "Edit", "Read")


def wire(app: App) -> None:
    session = app.session
    toolbox = session.toolbox
    for name, location in (DAILY | DEFERRED).items():
        toolbox.add(name, lazily(location), deferred=name in DEFERRED)

    sandbox = session.workspace.shared(SandboxSwitch)
    sandbox.settings = lambda: app.config.get("sandbox", SandboxSettings, SandboxSettings())
    sandbox.settings()  # A mistake in them is reported at the start.

    async def ask_small_model(system: str, prompt: str) -> str:
        from agent.model.side import on_small_model

        try:
            return await on_small_model(session.model, lambda model: model.ask(system, prompt))
        except ApiError as error:
            raise ToolError(error.explain()) from None

    toolbox.add("WebFetch", lazily("tools.web.fetch:WebFetch", ask_small_model))
    defers = session.workspace.env.get("ENABLE_TOOL_SEARCH", "").lower() not in ("0", "false", "no", "off")
    toolbox.add("ToolSearch", ToolSearch, deferred=False, unavailable="" if defers else "unset ENABLE_TOOL_SEARCH")

    chosen = _chosen(app)
    if chosen is not None:
        toolbox.chosen = lambda name: name in chosen or not toolbox.offered[name].builtin
        toolbox.named = chosen
    if chosen is not None or app.options.tools or not defers:
        session.context.prefix.wishes.tools_asked = [chosen, defers]


def _chosen(app: App) -> list[str] | None:
    """None means all."""
    options = app.options
    if options.tools is not None:
        return None if "default" in options.tools else sorted(FORMER_NAMES.get(name, name) for name in options.tools)
    if options.bare:
        return list(BARE)
    return list(DAILY) if options.local is not None else None
