"""EnterWorktree and ExitWorktree."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Literal

from msgspec import Meta, Struct

from tools.base import Access, Call, Input, Result, Tool, ToolError
from tools.workspace import Workspace
from tools.worktree.stay import Stay
from tools.worktree.trees import FOLDER, Unsaved, Worktree, Worktrees


class Move(Tool[Input]):
    def __init__(self, workspace: Workspace, trees: Callable[[], Worktrees]) -> None:
        super().__init__(workspace)
        self.trees = trees()
        self.stay = workspace.shared(Stay)

    def refuse_while_planning(self) -> None:
        if self.workspace.policy.mode == "plan":
            raise ToolError("In plan mode no worktree is made or removed.")


class Destination(Struct, omit_defaults=True):
    name: Annotated[str | None, Meta(description="For a new worktree. Without it, one is made up")] = None
    path: Annotated[str | None, Meta(description="Of an existing worktree of this repository")] = None


class EnterWorktree(Move[Destination]):
    name = "EnterWorktree"
    description = (
        f"Move into a git worktree, to keep your changes out of the user's checkout. A new one is made in {FOLDER} "
        "on its own branch, without uncommitted changes. Use it only when the user or their instructions ask for one."
    )
    input = Destination

    def label(self, args: Destination) -> str:
        return args.path or args.name or ""

    async def access(self, args: Destination) -> Access:
        access = await super().access(args)
        if args.name and args.path:
            raise ToolError("Give a name or a path, not both.")
        is_ours = bool(args.path) and self.trees.folder in self.workspace.path(args.path or "").resolve().parents
        if (self.stay.tree or self.stay.pinned) and not is_ours:
            raise ToolError(
                f"You are in a worktree already. From here you can only give a path in {self.trees.folder}."
            )
        if args.path and not is_ours:
            access.must_ask = f"{args.path} is outside {FOLDER}, and would become the working directory."
        return access

    async def run(self, args: Destination, call: Call) -> Result:
        if args.path:
            tree = await self.trees.find(self.workspace.path(args.path))
            if self.stay.tree and self.stay.tree.path == tree.path:
                tree = self.stay.tree
        else:
            self.refuse_while_planning()
            tree = await self.trees.create(args.name or "", self.workspace.root)
        self.stay.enter(self.trees, tree)
        message = (
            f"The working directory is now {self.workspace.root}{on_branch(tree)}. Use paths under it from now on."
        )
        return Result(message, {"worktreePath": tree.path, "worktreeBranch": tree.branch, "message": message})


class Departure(Struct):
    action: Literal["keep", "remove"]
    discard_changes: Annotated[bool, Meta(description="Only when the user has said that the work may be lost")] = False


class ExitWorktree(Move[Departure]):
    name = "ExitWorktree"
    description = (
        "Leave the worktree and go back to the original directory. `keep` leaves it on disk. `remove` deletes it and "
        "its branch, and is refused while it holds unsaved work."
    )
    input = Departure

    def label(self, args: Departure) -> str:
        return args.action

    async def run(self, args: Departure, call: Call) -> Result:
        if self.stay.pinned or not (tree := self.stay.tree):
            raise ToolError("There is no worktree to leave. Nothing was changed.")
        lost = await self._remove(tree, args.discard_changes) if args.action == "remove" else Unsaved([], 0)
        self.stay.leave()
        message = f"{'Removed' if args.action == 'remove' else 'Kept'} {tree.path}{on_branch(tree)}."
        message += f" Discarded: {lost}." * bool(lost) + f" The working directory is {self.workspace.cwd} again."
        data = {
            "action": args.action,
            "originalCwd": str(self.workspace.cwd),
            "worktreePath": tree.path,
            "worktreeBranch": tree.branch,
            "discardedFiles": len(lost.files),
            "discardedCommits": lost.commits,
            "message": message,
        }
        return Result(message, data)

    async def _remove(self, tree: Worktree, discard: bool) -> Unsaved:
        self.refuse_while_planning()
        if not tree.removable:
            raise ToolError("This worktree was there before, so it is not yours to remove. Leave it with `keep`.")
        if busy := [task.id for task in self.workspace.tasks.running if task not in self.stay.earlier_tasks]:
            raise ToolError(f"Background tasks still run in it: {', '.join(busy)}. Wait for them or stop them first.")
        lost = Unsaved([], 0)
        if discard:
            with suppress(ToolError):
                lost = await self.trees.unsaved(tree)
        elif objection := await self._objection(tree):
            raise ToolError(f"Nothing was removed. {objection} Use `keep`, or ask the user before you discard it.")
        await self.trees.remove(tree, discard=discard)
        return lost

    async def _objection(self, tree: Worktree) -> str:
        try:
            unsaved = await self.trees.unsaved(tree)
        except ToolError as error:
            return f"It may hold unsaved work, which cannot be checked: {error}"
        return f"It holds {unsaved}." if unsaved else ""


def on_branch(tree: Worktree) -> str:
    return f" (branch {tree.branch})" if tree.branch else ""
