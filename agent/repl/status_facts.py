"""What the user's status line command is told."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING

from agent import __version__
from agent.core.tally import Tally
from agent.features.worktrees.placement import CurrentWorktree
from agent.model.request import effort_in_force
from agent.model.usage import Usage
from agent.text import to_json
from permissions import git_layout
from tools.base import ToolError
from tools.git import Git
from tools.text import Json

if TYPE_CHECKING:
    from agent.assemble import App

_ADDRESS = r"(?:\w+://)?(?:[^/]*@)?([^/:@]+)(?::\d+/|[:/])/?(.+)/([^/]+?)(?:\.git)?/?"


async def status_facts(app: App, tally: Tally | None = None, vim_mode: str = "") -> bytes:
    session = app.session
    model, common = session.model, app.hooks.common
    effort = effort_in_force(model.info, model.tuning)
    facts = {
        "session_id": session.file.id,
        "transcript_path": session.file.path,
        "cwd": session.workspace.cwd,
        "version": __version__,
        "model": {"id": model.info.id, "display_name": model.info.name or model.info.id},
        "workspace": await _workspace(app),
        "output_style": {"name": app.output_style.name},
        "cost": {"total_cost_usd": model.provider.ledger.dollars} | (tally or Tally()).totals,
        "context_window": _context_window(app),
        "exceeds_200k_tokens": session.history.tokens > 200_000,
        "fast_mode": False,
        "thinking": {"enabled": model.tuning.thinking},
    }
    optional = {
        "session_name": session.file.title,
        "prompt_id": common.get("prompt_id"),
        "effort": effort and {"level": effort},
        "vim": vim_mode and {"mode": vim_mode},
        "agent": "agent_type" in common and {"name": common["agent_type"]},
        "worktree": _worktree(app.worktrees.placement.of(session.workspace)),
    }
    return to_json(facts | {name: value for name, value in optional.items() if value})


def _context_window(app: App) -> Json:
    history, size = app.session.history, app.session.model.info.context_window
    reported = next((entry.usage for entry in reversed(history.entries) if entry.usage), None)
    usage, used = Usage().add(reported or {}), round(100 * history.tokens / size)
    return {
        "context_window_size": size,
        "total_input_tokens": usage.prompt_tokens,
        "total_output_tokens": usage.output_tokens,
        "used_percentage": used,
        "remaining_percentage": 100 - used,
        "current_usage": usage if reported else None,
    }


async def _workspace(app: App) -> Json:
    workspace = app.session.workspace
    facts: Json = {
        "current_dir": workspace.cwd,
        "project_dir": app.config.places.launch,
        "added_dirs": workspace.policy.directories,
    }
    with suppress(OSError, ToolError):
        if top := git_layout.top_of(str(workspace.cwd)):
            if git_layout.is_linked_worktree(top):
                facts["git_worktree"] = os.path.basename(git_layout.git_folder(top))
            origin = await Git.offline(workspace.env).attempt(top, "remote", "get-url", "origin")
            if address := re.fullmatch(_ADDRESS, origin):
                facts["repo"] = dict(zip(("host", "owner", "name"), address.groups(), strict=True))
    return facts


def _worktree(current: CurrentWorktree) -> Json:
    if not (tree := current.tree):
        return {}
    facts: Json = {"name": os.path.basename(tree.path), "path": tree.path, "original_cwd": current.home}
    if tree.branch:
        facts |= {"branch": tree.branch, "original_branch": git_layout.current_branch(str(current.home))}
    return facts
