"""EnterWorktree and ExitWorktree."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Literal

from msgspec import Meta, Struct

from agent.features.worktrees.placement import Placement
from agent.features.worktrees.trees import FOLDER, Unsaved, Worktree, salvage, some_of
from tools.base import Access, Call, Result, ToolError
from tools.display import Display, Text
from tools.tool import Input, Tool
from tools.workspace import Workspace

REFUSAL = "Nothing was removed. {} Use `keep`, or ask the user before you discard it."
SALVAGED = "Until git prunes it, the commit {} holds the commits and the changed and new files."


class Move(Tool[Input]):
    def __init__(self, workspace: Workspace, placement: Callable[[], Placement]) -> None:
        super().__init__(workspace)
        self.trees = placement().trees
        self.current = placement().of(workspace)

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
        if (self.current.tree or self.current.pinned) and not is_ours:
            raise ToolError(
                f"You are in a worktree already. From here you can only give a path in {self.trees.folder}."
            )
        if args.path and not is_ours:
            access.must_ask = f"{args.path} is outside {FOLDER}, and would become the working directory."
        return access

    async def run(self, args: Destination, call: Call) -> Result:
        if args.path:
            tree = await self.trees.find(self.workspace.path(args.path))
            if self.current.tree and self.current.tree.path == tree.path:
                tree = self.current.tree
        else:
            self.refuse_while_planning()
            tree = await self.trees.create(args.name or "", self.workspace.root)
        self.current.enter(self.trees, tree)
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

    _shown: frozenset[str] = frozenset()
    """The losses that the user was last asked about."""

    def label(self, args: Departure) -> str:
        return args.action

    async def access(self, args: Departure) -> Access:
        access = await super().access(args)
        if losses := await self._losses(args):
            access.must_ask = f"Removing the worktree deletes for good what no commit can save: {some_of(losses)}."
        return access

    async def preview(self, args: Departure) -> Display | None:
        self._shown = frozenset(losses := await self._losses(args))
        return Text("\n".join(["Deleted for good:", *losses])) if losses else None

    async def run(self, args: Departure, call: Call) -> Result:
        tree, agreed, self._shown = self._tree(), self._shown, frozenset()
        lost, said = Unsaved(), f"Kept {tree}."
        if args.action == "remove":
            lost = await self._unsaved(tree, args.discard_changes)
            if unasked := [name for name in lost.outside_git if name not in agreed]:
                raise ToolError(REFUSAL.format(f"The user has not agreed to lose {some_of(unasked)}."))
            remark = await self._salvage(tree, lost)
            await self.trees.remove(tree, discard=args.discard_changes)
            said = f"Removed {tree}.{remark}"
        self.current.leave()
        message = f"{said} The working directory is {self.workspace.cwd} again."
        data = {
            "action": args.action,
            "originalCwd": str(self.workspace.cwd),
            "worktreePath": tree.path,
            "worktreeBranch": tree.branch,
            "discardedFiles": len(lost.files) + len(lost.outside_git),
            "discardedCommits": lost.commits,
            "message": message,
        }
        return Result(message, data)

    def _tree(self) -> Worktree:
        if self.current.pinned or not self.current.tree:
            raise ToolError("There is no worktree to leave. Nothing was changed.")
        return self.current.tree

    def _check_removal(self, tree: Worktree) -> None:
        self.refuse_while_planning()
        if not tree.removable:
            raise ToolError("This worktree was there before, so it is not yours to remove. Leave it with `keep`.")
        if busy := self.current.tasks_here():
            raise ToolError(f"Background tasks still run in it: {', '.join(busy)}. Wait for them or stop them first.")
        if self.current.has_company():
            raise ToolError("Another agent or session works in this worktree. Leave it with `keep`.")

    async def _losses(self, args: Departure) -> list[str]:
        """What this call would destroy beyond recall. The model's word is not enough for that."""
        if args.action == "remove" and args.discard_changes:
            return (await self._unsaved(self._tree(), discard=True)).outside_git
        return []

    async def _unsaved(self, tree: Worktree, discard: bool) -> Unsaved:
        """What will be lost. Raises ToolError if the worktree must stay."""
        self._check_removal(tree)
        try:
            lost = await self.trees.unsaved(tree)
        except ToolError as error:
            if not discard:
                raise ToolError(REFUSAL.format(f"It may hold unsaved work, which cannot be checked: {error}")) from None
            return Unsaved(outside_git=[f"all of {tree.path}, which cannot be checked"])
        if lost and not discard:
            raise ToolError(REFUSAL.format(f"It holds {lost}."))
        return lost

    async def _salvage(self, tree: Worktree, lost: Unsaved) -> str:
        """Gives the words for what is discarded."""
        if not (lost.files or lost.commits):
            return f" Discarded: {lost}." if lost else ""
        try:
            return f" Discarded: {lost}. {SALVAGED.format(await salvage(self.trees.git, tree))}"
        except (ToolError, OSError) as error:
            raise ToolError(
                f"Nothing was removed, because its work could not be saved first: {error}\n"
                "Use `keep`, and tell the user."
            ) from None
