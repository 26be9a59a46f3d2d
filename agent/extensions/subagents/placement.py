"""Where a subagent works: in the worktree that it had, in a new one of its own, or where its parent is."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from agent.extensions.subagents.subagent import Subagent
from tools.base import ToolError
from tools.workspace import Workspace
from tools.worktree.stay import Stay, is_occupied
from tools.worktree.trees import Worktree, Worktrees

ISOLATED = "You work in your own worktree, {}. Other paths to the project mean its copy."


@asynccontextmanager
async def placed(agent: Subagent, workspace: Workspace, trees: Callable[[], Worktrees]) -> AsyncIterator[None]:
    """On leaving, the workspace is closed, and the agent's remarks name each worktree that is left."""
    stay, own = workspace.shared(Stay), None
    try:
        async with workspace.cleanup:
            stay.follow(agent.parent.workspace.shared(Stay))
            if workspace.journal.recall("worktree"):
                stay.come_back(trees())
            if agent.card.isolated:
                own = stay.tree or await trees().create(f"agent-{agent.card.id}", workspace.root, for_agent=True)
                stay.pinned = True
                stay.enter(trees(), own)
                agent.mail.append(ISOLATED.format(workspace.root))
                if own.inherited:
                    agent.mail.append(f"It started with a copy of the uncommitted changes in {own.source}")
            elif workspace.journal.recall("prefix"):  # What its conversation says of this may be out of date.
                agent.mail.append(f"Each of your commands starts in {workspace.root}")
            yield
    finally:
        left = {tree.path: tree for tree in (stay.tree, own) if tree}
        if own and await _remove_if_empty(trees(), own):
            del left[own.path]
        for tree in left.values():
            beside = ", on top of a copy of the uncommitted changes that it started from" if tree.inherited else ""
            agent.remarks.append(f"Its changes are in the worktree {tree}{beside}.")


async def _remove_if_empty(trees: Worktrees, tree: Worktree) -> bool:
    """A worktree goes only when it is certain that nothing goes with it."""
    with suppress(ToolError, OSError):
        if tree.removable and not await trees.unsaved(tree) and not is_occupied(tree.path):
            await trees.remove(tree)
            return True
    return False
