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

REFUSAL = "Nothing was removed. {} Use `keep`, or ask the user before you discard it."
SALVAGED = "Until git prunes it, the commit {} holds all of that but ignored files and submodules."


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
        message = f"You are in the worktree {tree}. Use paths under {self.workspace.root} from now on."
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
        lost, said = Unsaved([], 0), f"Kept {tree}."
        if args.action == "remove":
            self._check_removal(tree)
            lost, remark = await self._unsaved(tree, args.discard_changes)
            await self.trees.remove(tree, discard=args.discard_changes)
            said = f"Removed {tree}.{remark}"
        self.stay.leave()
        message = f"{said} The working directory is {self.workspace.cwd} again."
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

    def _check_removal(self, tree: Worktree) -> None:
        self.refuse_while_planning()
        if not tree.removable:
            raise ToolError("This worktree was there before, so it is not yours to remove. Leave it with `keep`.")
        if busy := self.stay.tasks_here():
            raise ToolError(f"Background tasks still run in it: {', '.join(busy)}. Wait for them or stop them first.")
        if self.stay.has_company():
            raise ToolError("Another agent or session works in this worktree. Leave it with `keep`.")

    async def _unsaved(self, tree: Worktree, discard: bool) -> tuple[Unsaved, str]:
        """What will be lost, and words for it. Raises ToolError if anything may be, without `discard`."""
        try:
            lost = await self.trees.unsaved(tree)
        except ToolError as error:
            if not discard:
                raise ToolError(REFUSAL.format(f"It may hold unsaved work, which cannot be checked: {error}")) from None
            return Unsaved([], 0), ""
        if not lost:
            return lost, ""
        if not discard:
            raise ToolError(REFUSAL.format(f"It holds {lost}."))
        with suppress(ToolError):
            return lost, f" Discarded: {lost}. {SALVAGED.format(await self.trees.salvage(tree))}"
        return lost, f" Discarded: {lost}."
