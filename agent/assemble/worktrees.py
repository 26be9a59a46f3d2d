"""Worktrees: the two tools, -w, and coming back into one on resume."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Literal

import msgspec

from agent.core.events import Notice
from agent.errors import UserError
from agent.extensions.definitions import entries
from tools.base import ToolError
from tools.registry import lazily

if TYPE_CHECKING:
    from agent.assemble.app import App
    from tools.worktree.trees import Worktrees


def wire(app: App) -> None:
    session = app.session
    app.worktrees = cache(partial(_worktrees, app))
    for name in ("EnterWorktree", "ExitWorktree"):
        session.toolbox.add(name, lazily(f"tools.worktree.moves:{name}", app.worktrees))
    places, copies = app.config.places, app.config.policy.copies
    with suppress(OSError):
        present = (entry.path for entry in entries(places.project / ".claude/worktrees"))
        copies += [path for path in present if path not in (*copies, str(places.checkout))]
    if app.options.worktree is not None or app.worktree or session.file.latest("worktree"):
        app.starting.append(partial(_start_in_worktree, app))

    def hand_on() -> None:
        """The policy outlasts this conversation."""
        app.worktree = session.file.latest("worktree") if app.end_reason == "clear" else None
        app.config.policy.move_to(places.launch)

    session.workspace.cleanup.callback(hand_on)


def _worktrees(app: App) -> Worktrees:
    from tools.worktree.git import Git
    from tools.worktree.trees import Worktrees

    config, places = app.config, app.config.places

    async def create_by_hook(name: str) -> str:
        said = await app.hooks.fire("WorktreeCreate", name=name)
        if said.blocked or said.stop:
            raise ToolError(f"A WorktreeCreate hook failed: {said.blocked or said.stop}")
        return str(said.extra.get("worktreePath", ""))

    return Worktrees(
        Git(app.session.workspace.env, lambda: config.trusted),
        places.project,
        places.launch.relative_to(places.checkout),
        config.policy.copies,
        lambda: config.get("worktree.baseRef", Literal["fresh", "head"], None),
        create_by_hook,
        lambda path: app.hooks.fire("WorktreeRemove", worktree_path=path),
        asyncio.Lock(),
    )


async def _start_in_worktree(app: App) -> None:
    from tools.worktree.stay import Stay
    from tools.worktree.trees import Worktree

    session, trees, name = app.session, app.worktrees(), app.options.worktree
    stay = session.workspace.shared(Stay)
    if app.worktree:
        stay.enter(trees, msgspec.convert(app.worktree, Worktree))
    elif trouble := stay.come_back(trees):
        app.warn(trouble)
        session.context.note(trouble)
    if name is not None and not app.follows_another and (name or not stay.tree):
        try:
            stay.enter(trees, await trees.create(name, stay.home))
        except (ToolError, OSError) as error:
            raise UserError(f"--worktree: {error}") from None
        if session.context.history.entries:
            session.context.note(f"The working directory is the worktree {session.workspace.root}")
    if stay.tree:
        session.host.show(Notice(f"Working in the worktree {session.workspace.root}"))
