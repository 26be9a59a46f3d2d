"""Where a session works: in a worktree that it had, in a new one, or where its parent is."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from agent import UserError
from agent.core import hooks
from agent.core.events import Notice
from agent.core.session import Session
from agent.features.worktrees.trees import Repository, Worktree
from tools.base import ToolError
from tools.concurrency import try_lock
from tools.git import Git
from tools.text import Json
from tools.workspace import Workspace

KIND = "worktree"

ISOLATED = "You work in your own worktree, {}. Other paths to the project mean its copy."


class CurrentWorktree:
    """Where one agent is. Each move is stored with the conversation."""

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

    def follow(self, parent: CurrentWorktree) -> None:
        """A subagent starts where its parent is."""
        self.pinned = bool(parent._place)
        self._occupy(parent._place)

    def enter(self, trees: Repository, tree: Worktree) -> None:
        if not self.tree:
            self._cwd_at_home = self._workspace.cwd
        self._move(tree, trees.root_in(tree))
        self._workspace.journal.remember(KIND, msgspec.to_builtins(tree) | {"project": str(trees.project)})

    def leave(self) -> None:
        self._move(None, self.home)
        if self._cwd_at_home.is_dir():
            self._workspace.cwd = self._cwd_at_home
        self._workspace.journal.remember(KIND, None)

    def come_back(self, trees: Repository) -> str:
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


class Placement:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.trees = _repository_of(session)
        self._agents: dict[Workspace, CurrentWorktree] = {}

    def of(self, workspace: Workspace) -> CurrentWorktree:
        if workspace not in self._agents:
            self._agents[workspace] = CurrentWorktree(workspace)
            workspace.cleanup.callback(self._agents.pop, workspace)
        return self._agents[workspace]

    async def start(self, name: str | None, kept: Json | None) -> None:
        """In the one that is `kept` through a /clear, the one that a resumed conversation was in, or the one named."""
        session, trees = self._session, self.trees
        current = self.of(session.workspace)
        if kept:
            current.enter(trees, msgspec.convert(kept, Worktree))
        elif trouble := current.come_back(trees):
            session.warn(trouble)
            session.context.note(trouble)
        if name is not None and (name or not current.tree):
            try:
                current.enter(trees, await trees.create(name, current.home))
            except (ToolError, OSError) as error:
                raise UserError(f"--worktree: {error}") from None
            if session.history.entries:
                session.context.note(f"The working directory is the worktree {session.workspace.root}")
        if current.tree:
            session.host.show(Notice(f"Working in the worktree {session.workspace.root}"))

    @asynccontextmanager
    async def subagent(self, child: Session, own_name: str, remark: Callable[[str], None]) -> AsyncIterator[None]:
        """With an `own_name` it is isolated. At the end it is closed, and each worktree left is remarked on."""
        workspace, offered = child.workspace, child.toolbox.offered
        assert workspace.parent
        current, own = self.of(workspace), None
        try:
            async with workspace.cleanup:
                current.follow(self.of(workspace.parent))
                if workspace.journal.recall("worktree"):
                    current.come_back(self.trees)
                if own_name:
                    own = current.tree or await self.trees.create(own_name, workspace.root, for_agent=True)
                    current.pinned = True
                    current.enter(self.trees, own)
                    child.context.note(ISOLATED.format(workspace.root))
                    if own.inherited:
                        child.context.note(f"It started with a copy of the uncommitted changes in {own.source}")
                elif workspace.journal.recall("prefix"):  # What its conversation says of this may be out of date.
                    child.context.note(f"Each of your commands starts in {workspace.root}")
                if current.pinned:
                    child.toolbox.add(
                        replace(offered["ExitWorktree"], unavailable="to have entered the worktree itself")
                    )
                yield
        finally:
            left = {tree.path: tree for tree in (current.tree, own) if tree}
            if own and await _remove_if_empty(self.trees, own):
                del left[own.path]
            for tree in left.values():
                beside = ", on top of a copy of the uncommitted changes that it started from" if tree.inherited else ""
                remark(f"Its changes are in the worktree {tree}{beside}.")


def _repository_of(session: Session) -> Repository:
    config, places = session.config, session.config.places

    async def create_by_hook(name: str) -> str:
        said = await session.hooks.fire(hooks.WorktreeCreate(name))
        if said.blocked or said.stop:
            raise ToolError(f"A WorktreeCreate hook failed: {said.blocked or said.stop}")
        return str(said.extra.get("worktreePath", ""))

    return Repository(
        Git(session.workspace.env, lambda: config.trusted),
        places.project,
        places.launch.relative_to(places.checkout),
        config.policy.copies,
        lambda: config.get("worktree.baseRef", Literal["fresh", "head"], None),
        create_by_hook,
        lambda path: session.hooks.fire(hooks.WorktreeRemove(path)),
        asyncio.Lock(),
    )


async def _remove_if_empty(trees: Repository, tree: Worktree) -> bool:
    """A worktree goes only when it is certain that nothing goes with it."""
    with suppress(ToolError, OSError):
        if tree.removable and not await trees.unsaved(tree) and not is_occupied(tree.path):
            await trees.remove(tree)
            return True
    return False
