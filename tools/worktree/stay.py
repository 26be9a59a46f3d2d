"""Where an agent is: at home, or in a worktree."""

from __future__ import annotations

import os
from pathlib import Path

import msgspec

from tools.background import Task
from tools.workspace import Workspace
from tools.worktree.trees import Worktree, Worktrees

KIND = "worktree"


class Stay:
    """Get it with `workspace.shared(Stay)`. Each move is stored with the conversation."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.home = workspace.root
        self.tree: Worktree | None = None
        self.pinned = False
        """The agent was put in a worktree, and cannot leave for the user's checkout."""
        self.earlier_tasks: list[Task] = []
        """The background tasks that were started somewhere else."""
        self._cwd_at_home = workspace.cwd

    def enter(self, trees: Worktrees, tree: Worktree) -> None:
        if not self.tree:
            self._cwd_at_home = self._workspace.cwd
        self.tree, self.earlier_tasks = tree, self._workspace.tasks.running
        self._move(trees.root_in(tree))
        self._workspace.journal.remember(KIND, msgspec.to_builtins(tree) | {"project": str(trees.project)})

    def leave(self) -> None:
        self.tree = None
        self._move(self.home)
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

    def _move(self, root: Path) -> None:
        self._workspace.root = self._workspace.cwd = root
        self._workspace.policy.move_to(root)
