"""The tools for files, commands and the web, and the choice among all built-in ones."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from agent.core.events import Notice
from agent.core.feature import Feature
from agent.core.session import Session
from agent.model.client import on_small_model
from agent.model.transport import ApiError
from agent.options import Options
from permissions.families import FORMER_NAMES
from tools.base import ToolError
from tools.files.edit import Edit
from tools.files.read import Read
from tools.files.write import Write
from tools.registry import Offer, lazily
from tools.search.glob import Glob
from tools.search.grep import Grep
from tools.shell.bash import Bash
from tools.tool import Tool
from tools.tool_search import ToolSearch
from tools.variables import find_program

if TYPE_CHECKING:
    from tools.shell.shell import Shell

DAILY: tuple[type[Tool[Any]], ...] = (Read, Edit, Write, Glob, Grep, Bash)
BARE = ("Bash", "Edit", "Read")
NO_BACKGROUND = "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"
POWERSHELL = "CLAUDE_CODE_USE_POWERSHELL_TOOL"
PREFERS_POWERSHELL = (
    "The user prefers PowerShell: run commands with the PowerShell tool, and keep Bash for POSIX scripts."
)


class BuiltinTools(Feature):
    def __init__(self, session: Session, options: Options) -> None:
        self._session = session
        self._defers = session.workspace.env.get("ENABLE_TOOL_SEARCH", "").lower() not in ("0", "false", "no", "off")
        toolbox, chosen = session.toolbox, _chosen(options)
        if chosen is not None:
            toolbox.chosen = lambda name: name in chosen or not toolbox.offered[name].builtin
            toolbox.named = chosen
        if chosen is not None or options.tools or not self._defers:
            session.requested.tools_asked = [chosen, self._defers]
        session.workspace.tasks.are_watched = session.host.watches_output
        session.workspace.sandbox_settings()  # A mistake in them is reported at the start.

    def tools(self) -> Iterator[Offer]:
        session = self._session
        yield from (Offer(tool.name, tool, deferred=False) for tool in DAILY)
        yield Offer("NotebookEdit", lazily("tools.files.notebook_edit:NotebookEdit"))
        yield Offer("TaskOutput", lazily("tools.shell.task_tools:TaskOutput"))
        yield Offer("TaskStop", lazily("tools.shell.task_tools:TaskStop"))
        yield Offer("WebFetch", lazily("tools.web.fetch:WebFetch", self._ask_small_model))
        search = partial(ToolSearch, toolbox=session.toolbox)
        yield Offer("ToolSearch", search, False, unavailable="" if self._defers else "unset ENABLE_TOOL_SEARCH")
        yield Offer("PowerShell", lazily("tools.powershell.tool:PowerShell"), unavailable=self._powershell_needs())
        show = (lambda text: session.host.show(Notice(text))) if session.host.watches_output else None
        needs = f"unset {NO_BACKGROUND}" if session.workspace.switch(NO_BACKGROUND) else ""
        yield Offer("Monitor", lazily("tools.monitor.tool:Monitor", show), unavailable=needs)

    async def start(self) -> None:
        is_wanted = self._session.workspace.switch(POWERSHELL) or self._is_powershell_default
        if is_wanted and (needed := self._powershell_needs()):
            self._session.warn(f"PowerShell is not available: {needed}.")

    def opening(self) -> str:
        return PREFERS_POWERSHELL if "PowerShell" in self._session.toolbox.names() else ""

    @property
    def users_shell(self) -> Shell:
        """The one that runs what the user types after `!`."""
        workspace = self._session.workspace
        if self._is_powershell_default and not self._powershell_needs():
            return cast(Bash, self._session.toolbox.offered["PowerShell"].make(workspace)).shell
        return workspace.shell

    @property
    def _is_powershell_default(self) -> bool:
        return self._session.config.get("defaultShell", str, "").lower() == "powershell"

    def _powershell_needs(self) -> str:
        workspace = self._session.workspace
        if not workspace.switch(POWERSHELL):
            return f"set {POWERSHELL}=1"
        return "" if find_program("pwsh", workspace.env) else "install PowerShell 7, so that pwsh is on the PATH"

    async def _ask_small_model(self, system: str, prompt: str) -> str:
        try:
            return await on_small_model(self._session.model, lambda model: model.ask(system, prompt))
        except ApiError as error:
            raise ToolError(error.explain()) from None


def _chosen(options: Options) -> list[str] | None:
    """None means all."""
    if options.tools is not None:
        return None if "default" in options.tools else sorted(FORMER_NAMES.get(name, name) for name in options.tools)
    if options.is_minimal:
        return list(BARE)
    return [tool.name for tool in DAILY] if options.local is not None else None
