"""The work behind Grep.

A first run finds the files that match, on every core and in no fixed order. They are filtered and sorted here. For
content, a second run then prints from just those files, in that order, until the page is full. So pages are stable,
and no line of a hidden file ever reaches us.
"""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from permissions.globs import expand_braces
from tools.base import Result, ToolError
from tools.display import Text
from tools.files.disk import file_size
from tools.search.links import finding_links
from tools.search.patterns import compile_names
from tools.search.ripgrep import COUNTS, LINES, NAMES, Ripgrep
from tools.search.scope import (
    SKIP_HISTORY,
    UNREADABLE,
    Scope,
    listed_name,
    name_filter,
    names_in,
    require_path,
)
from tools.text import Json, plural

if TYPE_CHECKING:
    from tools.search.grep_input import GrepInput
    from tools.workspace import Workspace

MAX_CHARACTERS = 30_000
MAX_COLUMNS = 500
SECONDS = 60
FILES_PER_RUN = 250
TYPES = {"python": "py", "javascript": "js", "jsx": "js", "typescript": "ts", "tsx": "ts", "rs": "rust", "yml": "yaml"}
"""Names that models use, and that some or all versions of ripgrep lack."""


class Page:
    """The lines of output from `offset` on, up to `limit` of them and MAX_CHARACTERS."""

    def __init__(self, offset: int, limit: int) -> None:
        self.skip, self.limit, self.room = offset, limit, MAX_CHARACTERS
        self.lines: list[str] = []
        self.cut = ""
        """The limit that left something out."""

    def add(self, lines: list[str], shown: Callable[[str], str]) -> None:
        skipped, self.skip = self.skip, max(self.skip - len(lines), 0)
        for line in map(shown, lines[skipped:]):
            self.room -= len(line) + 1
            if 0 < self.limit == len(self.lines):
                self.cut = f"head_limit {self.limit}"
            elif self.room < 0:
                self.cut = f"{MAX_CHARACTERS:,} characters"
            if self.cut:
                return
            self.lines.append(line)


class LineSearch:
    def __init__(self, workspace: Workspace, args: GrepInput) -> None:
        self.args, self.cwd, self.policy = args, workspace.cwd, workspace.policy
        self.path = workspace.path(args.path or ".")
        require_path(self.path, self.cwd)
        self.in_folder = os.path.isdir(self.path)
        if not self.in_folder:
            file_size(self.path)  # Refuses a pipe or a device.
        self.root = self.path if self.in_folder else self.path.parent
        self.scope = Scope(workspace, self.root, approved=self.path)
        self.ripgrep = Ripgrep(workspace.env, SECONDS)
        self.page = Page(args.offset, args.head_limit)
        self.counts: dict[str, int] = {}

    async def result(self) -> Result:
        args, page, prefix = self.args, self.page, self.scope.prefix
        data: Json = {"mode": args.output_mode, "filenames": []}
        if args.output_mode == "content":
            files = await self._matching_files() if self.in_folder else self.scope.allowed([self.path.name])
            await self._print(files)
            files = files if page.lines or self.in_folder else []
            data |= {"numFiles": len(files), "content": "\n".join(page.lines), "numLines": len(page.lines)}
            summary = f"{plural(len(page.lines), 'line')} in {plural(len(files), 'file')}"
        elif args.output_mode == "count":
            files = await self._matching_files()
            page.add(files, lambda name: f"{listed_name(prefix + name)}:{self.counts[name]}")
            total = sum(map(self.counts.__getitem__, files))
            data |= {"numFiles": len(files), "content": "\n".join(page.lines), "numMatches": total}
            summary = f"{plural(total, 'match')} in {plural(len(files), 'file')}"
        else:
            files = await self._matching_files()
            page.add(files, lambda name: listed_name(prefix + name))
            data |= {"numFiles": len(page.lines), "filenames": page.lines}
            summary = plural(len(files), "file")
        if page.cut:
            data["appliedLimit"] = len(page.lines)
        if args.offset:
            data["appliedOffset"] = args.offset
        return Result(self._text(len(files), summary), data, display=Text(f"Found {summary}"))

    def _text(self, files: int, summary: str) -> str:
        offset, page = self.args.offset, self.page
        lines = [*page.lines] or [f"Nothing is left at offset {offset}." if page.skip < offset else "No matches."]
        if page.cut:
            lines.append(
                f"[Truncated at {page.cut}; matches are in {plural(files, 'file')}. "
                f"Go on with offset {offset + len(page.lines)}, or narrow the search.]"
            )
        if self.args.output_mode == "count" and files:
            lines.append(f"Total: {summary}")
        if self.ripgrep.met_unreadable and not self.scope.hidden:
            lines.append(UNREADABLE)
        return "\n".join(lines)

    async def _matching_files(self) -> list[str]:
        """Names under the root, sorted. In count mode this also fills `counts`."""
        counting = self.args.output_mode == "count"
        selection, wanted = self._selection() if self.in_folder else ([], None)
        arguments = ["--count" if counting else "--files-with-matches", "--null", "--hidden", *SKIP_HISTORY]
        arguments += [*self._matching(), *selection]
        if not self.in_folder:
            return await self._search([*arguments, f"./{self.path.name}"], wanted)
        async with finding_links(self.root, self.ripgrep, ignored=False) as finding:
            files = await self._search([*arguments, "."], wanted)
            links = await finding
        if links := await asyncio.to_thread(list, filter(self._may_follow, filter(wanted, links))):
            # They are not simply named, because `type`, `glob` and ignore files do not apply to a named file.
            files += await self._search([*arguments, "."], set(links).__contains__, near=links)
        return sorted(files)

    async def _search(
        self, arguments: list[str], wanted: Callable[[str], object] | None, near: Collection[str] = ()
    ) -> list[str]:
        counting = self.args.output_mode == "count"
        files: list[str] = []
        async with self.ripgrep.run(arguments, self.root, COUNTS if counting else NAMES, near) as batches:
            async for batch in batches:
                names = self._take_counts(batch) if counting else names_in(batch)
                files += self.scope.allowed(list(filter(wanted, names)) if wanted else names)
        return files

    def _may_follow(self, link: str) -> bool:
        """To read outside the working directories would need a question."""
        return os.path.isfile(path := self.root / link) and self.policy.is_working(path)

    def _take_counts(self, batch: bytes) -> list[str]:
        found = re.findall(r"\./([^\0]*)\0(\d+)", os.fsdecode(batch))
        self.counts.update((name, int(count)) for name, count in found)
        return [name for name, _ in found]

    def _matching(self) -> list[str]:
        args = self.args
        arguments = ["--with-filename", "--regexp", _either_ending(args.pattern) if args.multiline else args.pattern]
        if args.ignore_case:
            arguments.append("--ignore-case")
        if args.only_matching:
            arguments.append("--only-matching")
        if args.multiline:
            arguments += ["--multiline", "--multiline-dotall"]
        if "$" in args.pattern and not re.search(r"\r|\\(r|x0[dD])", args.pattern):
            arguments.append("--crlf")  # So that `$` also matches before a CRLF. It forbids a CR in the pattern.
        return arguments

    def _selection(self) -> tuple[list[str], Callable[[str], object] | None]:
        """What ripgrep can do of `glob` and `type`, and a test of names for the rest."""
        text = (self.args.glob or "").strip()
        globs = re.findall(r"(?:\{[^}]*\}|[^\s,])+", text)
        arguments = [f"--glob=!{form}" for glob in globs if glob[0] == "!" for form in self._from_root(glob[1:])]
        if self.args.type:
            arguments.append(f"--type={TYPES.get(self.args.type, self.args.type)}")
        if not (wanted := [glob for glob in globs if glob[0] != "!"]):
            return arguments, None
        if len(wanted) == len(globs):
            wanted.append(text)  # The space or comma may be part of a name.
        below = {form for glob in wanted for form in self._from_root(glob)}
        try:
            patterns = [choice for glob in below for choice in expand_braces(glob)]
            matches = compile_names(patterns).fullmatch
        except ValueError as error:
            raise ToolError(f"glob is not valid: {error}.") from None
        return arguments + ([] if self.args.type else name_filter(patterns)), matches

    def _from_root(self, glob: str) -> set[str]:
        """Models write a glob from the folder searched, from the working directory, or in full."""
        starts = filter(None, (self.scope.base, self.scope.prefix, "./"))
        return {glob, *(glob[len(start) - 1 :] for start in starts if glob.startswith(start))}

    async def _print(self, files: list[str]) -> None:
        args = self.args
        around = (args.around if args.context is None else args.context) or 0
        before, after = (around if side is None else side for side in (args.before, args.after))
        arguments = ["--threads=1", "--no-heading", f"--max-columns={MAX_COLUMNS}", "--max-columns-preview"]
        arguments += ["--line-number" if args.numbers else "--no-line-number", *self._matching()]
        arguments += [f"--before-context={before}", f"--after-context={after}", "--"]
        for start in range(0, len(files), FILES_PER_RUN):
            paths = [self.scope.prefix + name for name in files[start : start + FILES_PER_RUN]]
            paths = ["./-" if path == "-" else path for path in paths]  # A lone dash would mean standard input.
            if start and (before or after):
                self.page.add(["--"], str)
            async with self.ripgrep.run(arguments + paths, self.cwd, LINES) as batches:
                async for batch in batches:
                    self.page.add(batch[:-1].decode(errors="replace").split("\n"), _clipped)
                    if self.page.cut:
                        return


def _either_ending(pattern: str) -> str:
    """Lets a line break outside a class also match a CRLF, since the model cannot tell which a file has."""
    tokens = r"(?s)\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*+\]?|\\."
    return re.sub(tokens, lambda token: r"(?:\r?\n)" if token[0] == r"\n" else token[0], pattern)


def _clipped(line: str) -> str:
    """ripgrep cuts long lines, but not a long match that spans lines."""
    return line.removesuffix("\r") if len(line) <= 4 * MAX_COLUMNS else line[: 4 * MAX_COLUMNS] + " [... cut]"
