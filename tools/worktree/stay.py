"""Where an agent is: at home, or in a worktree."""

from __future__ import annotations

import os
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec

from tools.locks import try_lock
from tools.workspace import Workspace
from tools.worktree.trees import Worktree, Worktrees

KIND = "worktree"


class Stay:
    """Get it with `workspace.shared(Stay)`. Each move is stored with the conversation."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.home = workspace.root
        self.tree: Worktree | None = None
        """The one that this agent has entered."""
        self.pinned = False
        """The agent was put in a worktree, and cannot leave for the user's checkout."""
        self._cwd_at_home = workspace.cwd
        self._place = ""
        """The worktree that it works in, which may be its parent's."""
        self._started_in: dict[str, str] = {}
        """The place of each task that was running at a move."""
        self._presence = workspace.cleanup.enter_context(ExitStack())

    def follow(self, parent: Stay) -> None:
        """A subagent starts where its parent is."""
        self.pinned = bool(parent._place)
        self._occupy(parent._place)

    def enter(self, trees: Worktrees, tree: Worktree) -> None:
        if not self.tree:
            self._cwd_at_home = self._workspace.cwd
        self._move(tree, trees.root_in(tree))
        self._workspace.journal.remember(KIND, msgspec.to_builtins(tree) | {"project": str(trees.project)})

    def leave(self) -> None:
        self._move(None, self.home)
        if self._cwd_at_home.is_dir():
            self._workspace.cwd = self._cwd_at_home
        self._workspace.journal.remember(KIND, None)

    def come_back(self, trees: Worktrees) -> str:
        """Into the worktree in which a resumed conversation was. Gives a note if that cannot be done."""
        if not (stored := (self._workspace.journal.recall(KIND) or [None])[-1]):
            return ""
        tree = msgspec.convert(stored, Worktree)
        if stored["project"] == str(trees.project) and os.path.isdir(tree.path):
            self.enter(trees, tree)
            return ""
        self.leave()
        return f"The worktree {tree.path} is gone, or not this project's. The working directory is now {self.home}."

    def tasks_here(self) -> list[str]:
        running = self._workspace.tasks.running
        return [task.id for task in running if self._started_in.get(task.id, self._place) == self._place]

    def has_company(self) -> bool:
        self._presence.close()
        found = is_occupied(self._place)
        self._occupy(self._place)
        return found

    def _move(self, tree: Worktree | None, root: Path) -> None:
        workspace = self._workspace
        self._started_in = {task.id: self._started_in.get(task.id, self._place) for task in workspace.tasks.running}
        self.tree = tree
        self._occupy(tree.path if tree else "")
        workspace.root = workspace.cwd = root
        workspace.policy.move_to(root)

    def _occupy(self, place: str) -> None:
        self._presence.close()
        self._place = place
        if place:
            _lock(place, self._presence, shared=True)


def is_occupied(place: str) -> bool:
    """Whether an agent of this session or of another works in a worktree. Each holds a shared lock on it."""
    with ExitStack() as holding:
        return not _lock(place, holding, shared=False)


def _lock(place: str, holding: ExitStack, *, shared: bool) -> bool:
    with suppress(OSError):  # A hook's folder may have no `.git`, and some file systems have no locks.
        holding.callback(os.close, descriptor := os.open(f"{place}/.git", os.O_RDONLY))
        return try_lock(descriptor, shared=shared)
    return True
