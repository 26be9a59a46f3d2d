"""The Glob tool."""

import re
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from tools.base import Access, Call, Result, ToolError
from tools.search.scope import require_path
from tools.tool import Tool


class GlobInput(Struct):
    pattern: str
    path: Annotated[str, Meta(description="Folder to search; default: the working directory")] | None = None


class Glob(Tool[GlobInput]):
    name = "Glob"
    description = (
        "Find files by path pattern: `**/*.js` at any depth, `src/**/*.ts` under src, `*.{json,yaml}` in the top "
        "folder only. Gives 100 at most, newest first, with hidden files, and git-ignored ones last."
    )
    input = GlobInput
    read_only = True
    starts_early = True

    def label(self, args: GlobInput) -> str:
        return args.pattern + (f" in {self.workspace.shown(args.path)}" if args.path else "")

    async def access(self, args: GlobInput) -> Access:
        root, pattern = self._split(args)
        return Access({"pattern": pattern, "path": str(root)})

    async def run(self, args: GlobInput, call: Call) -> Result:
        from tools.search.find_files import find_files

        require_path(folder := self.workspace.path(args.path or "."), self.workspace.cwd)
        if not folder.is_dir():
            raise ToolError(f"{folder} is not a directory.")
        return await find_files(self.workspace, *self._split(args))

    def _split(self, args: GlobInput) -> tuple[Path, str]:
        """The folder to walk and the pattern below it. Leading plain names move to the folder, wherever they lead."""
        if not args.pattern:
            raise ToolError("The pattern is empty. For every file, use **/*.")
        fixed = re.match(r"(?:[^*?\[{\\/]*/)*", args.pattern)
        start = fixed[0] if fixed else ""
        pattern = args.pattern[len(start) :] or "*"
        if re.search(r"(^|[/{,])\.\.($|[/},])|^\{([^}]*,)?(/|~/)", pattern):
            raise ToolError("A pattern can leave its folder only at its start, before any wildcard or brace.")
        if start.startswith(("/", "~/")):
            return self.workspace.path(start), pattern
        return self.workspace.path(f"{args.path or '.'}/{start}"), pattern
