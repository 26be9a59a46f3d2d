"""The Grep tool."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from tools.base import Access, Call, Result
from tools.tool import Tool

Count = Annotated[int, Meta(ge=0)]


class GrepInput(Struct):
    pattern: str
    path: Annotated[str, Meta(description="File or folder; default: the working directory")] | None = None
    glob: Annotated[str, Meta(description="Only such files: *.{ts,tsx}, src/**, !*.min.js")] | None = None
    type: Annotated[str, Meta(description="Only this language: py, js, rust")] | None = None
    output_mode: Literal["files_with_matches", "content", "count"] = "files_with_matches"
    after: Count | None = field(default=None, name="-A")
    before: Count | None = field(default=None, name="-B")
    around: Count | None = field(default=None, name="-C")
    context: Count | None = None
    numbers: bool = field(default=True, name="-n")
    ignore_case: bool = field(default=False, name="-i")
    only_matching: bool = field(default=False, name="-o")
    multiline: Annotated[bool, Meta(description="Let a match span lines")] = False
    head_limit: Annotated[int, Meta(ge=0, description="Most lines of output; 0 for no limit")] = 250
    offset: Annotated[int, Meta(ge=0, description="Lines of output to skip")] = 0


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
