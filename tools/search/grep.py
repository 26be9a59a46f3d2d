"""The Grep tool."""

import msgspec

from tools.base import Access, Call, Result
from tools.search.grep_input import GrepInput
from tools.tool import Tool


class Grep(Tool[GrepInput]):
    name = "Grep"
    description = (
        "Search file contents with a ripgrep regular expression (escape braces: `interface\\{\\}`). Lists the files "
        "that match; output_mode content gives path:line:text, and takes ripgrep's -A, -B, -C, -n and -o. "
        "Git-ignored files are skipped unless given as path. Prefer this to grep or rg in Bash."
    )
    input = GrepInput
    read_only = True
    starts_early = True

    def label(self, args: GrepInput) -> str:
        return args.pattern + (f" in {self.workspace.shown(args.path)}" if args.path else "")

    async def access(self, args: GrepInput) -> Access:
        return Access(msgspec.to_builtins(args) | {"path": str(self.workspace.path(args.path or "."))})

    async def run(self, args: GrepInput, call: Call) -> Result:
        from tools.search.find_lines import LineSearch

        return await LineSearch(self.workspace, args).result()
