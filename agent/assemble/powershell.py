"""The PowerShell tool, for those who opt in."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tools.registry import lazily

if TYPE_CHECKING:
    from agent.assemble.app import App
    from tools.shell.shell import Shell
    from tools.workspace import Workspace

SWITCH = "CLAUDE_CODE_USE_POWERSHELL_TOOL"


def wire(app: App) -> None:
    session, workspace = app.session, app.session.workspace
    needed = _needed(workspace)
    session.toolbox.add("PowerShell", lazily("tools.powershell.tool:PowerShell"), unavailable=needed)
    if needed and (workspace.switch(SWITCH) or _is_default(app)):
        app.warn(f"PowerShell is not available: {needed}.")
    if not needed:
        news = "The user prefers PowerShell: run commands with the PowerShell tool, and keep Bash for POSIX scripts."
        session.seams.opening.append(lambda: news if "PowerShell" in session.toolbox.names() else "")


def users_shell(app: App) -> Shell:
    """The one that runs what the user types after `!`."""
    from tools.powershell.shell import Pwsh
    from tools.shell.shell import Shell

    workspace = app.session.workspace
    return workspace.shared(Pwsh if _is_default(app) and not _needed(workspace) else Shell)


def _is_default(app: App) -> bool:
    return app.config.get("defaultShell", str, "").lower() == "powershell"


def _needed(workspace: Workspace) -> str:
    if not workspace.switch(SWITCH):
        return f"set {SWITCH}=1"
    from tools.shell.process import find_program

    return "" if find_program("pwsh", workspace.env) else "install PowerShell 7, so that pwsh is on the PATH"
