"""Leads the user to auto mode, but only where its sandbox works."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from agent.render.console import prose
from agent.repl.dialog import Dialog, Option
from agent.settings.trust import make_state_folder
from tools.files.atomic import write_file

if TYPE_CHECKING:
    from agent.assemble import App
    from agent.core.host import Approval
    from agent.repl.screen import Screen
    from agent.settings.load import Config

ANSWER_FILE = "repl-mode"
"""In the state folder. It is no setting, because scripts are to keep their default."""
PITCH = (
    "In auto mode, edits and commands need no approval. Commands run in a sandbox, where they can change this project "
    "and /tmp, cannot read your credentials, and ask before they reach a new host. Your deny and ask rules still hold."
)


def saved_mode(config: Config) -> str | None:
    """The mode that the user chose to start in. None if they have yet to choose; empty if that changes nothing."""
    if not config.may_use_auto:
        return ""
    if config.overrides.mode or any(layer.read("permissions.defaultMode", str) for layer in config.layers):
        return ""
    with suppress(FileNotFoundError):
        return "auto" if (config.places.state / ANSWER_FILE).read_bytes().strip() == b"auto" else ""
    return None


async def sandbox_works(app: App) -> bool:
    """The first call starts it."""
    return not await app.session.workspace.shell.sandbox.session.problem()


async def recommend(screen: Screen, app: App, has_begun: Callable[[], object]) -> None:
    """On a first run, unless the user has begun to type. After Esc the question comes again next time."""
    if saved_mode(app.config) is not None or app.session.workspace.wants_sandbox:
        return
    if not await sandbox_works(app) or has_begun():
        return
    options = [
        Option("Yes, start in auto mode", "recommended", key="y"),
        Option("No, ask before each edit and command", key="n"),
    ]
    note = f"{PITCH} Shift+Tab changes the mode at any time."
    dialog = Dialog("Work in the sandbox?", options, lambda columns: prose(note, columns), escape="decide later")
    if picked := await screen.ask(dialog):
        mode = "default" if picked.index else "auto"
        app.set_mode(mode)
        make_state_folder(app.config.places)
        write_file(app.config.places.state / ANSWER_FILE, f"{mode}\n".encode(), 0o600)


async def would_spare(app: App, approval: Approval) -> bool:
    """Whether this command would have run unasked in auto mode."""
    may_offer = approval.tool == "Bash" and app.config.may_use_auto
    return may_offer and await app.session.workspace.shell.auto_mode_would_allow(approval.input)
