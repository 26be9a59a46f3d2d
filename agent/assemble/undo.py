"""Snapshots around each turn that writes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agent.undo.live import Undo
from tools.files.change import BeforeChange
from tools.shell.sandbox.settings import SandboxSwitch

if TYPE_CHECKING:
    from agent.assemble.app import App


def wire(app: App) -> None:
    session = app.session
    app.undo = undo = Undo(session, app.config)
    session.seams.on_prompt.append(undo.on_prompt)
    session.seams.around_write.append(undo.around_write)
    session.seams.around_stop_hooks = undo.around_hooks
    session.seams.after_turn.append(undo.after_turn)
    session.workspace.shared(BeforeChange).append(undo.before_change)
    session.workspace.shared(SandboxSwitch).undo_gap = undo.gap
    session.workspace.cleanup.push_async_callback(undo.close)
