"""The work behind Glob: the files under a folder that match a pattern, the project's own and the newest first."""

from __future__ import annotations

import asyncio
import os
import time
from heapq import heappush, heapreplace
from pathlib import Path
from typing import TYPE_CHECKING

from permissions.git_layout import top_of
from permissions.globs import expand_braces
from tools.base import Result, ToolError
from tools.display import Text
from tools.search.links import finding_links
from tools.search.patterns import compile_globs
from tools.search.ripgrep import NAMES, Ripgrep
from tools.search.scope import SKIP_HISTORY, UNREADABLE, Scope, listed_name, name_filter, names_in
from tools.text import plural

if TYPE_CHECKING:
    from tools.workspace import Workspace

MAX_FILES = 100
NAMED_FOLDERS = 5
SECONDS = 20


class Newest:
    """The MAX_FILES newest of the files added, and the names of all."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.all: list[str] = []
        self._heap: list[tuple[int, str]] = []

    def add(self, names: list[str]) -> None:
        heap, base = self._heap, self.scope.base
        for name in self.scope.allowed(names):
            try:
                entry = os.stat(base + name).st_mtime_ns, name
            except OSError:  # Gone since it was listed.
                continue
            self.all.append(name)
            if len(heap) < MAX_FILES:
                heappush(heap, entry)
            elif entry > heap[0]:
                heapreplace(heap, entry)

    def names(self) -> list[str]:
        ordered = sorted(self._heap, key=lambda entry: (-entry[0], entry[1]))
        return [listed_name(self.scope.prefix + name) for _, name in ordered]

    def names_after(self, preferred: list[str]) -> list[str]:
        """The newest of `preferred`, which are among those added, and then others as far as there is room."""
        if len(preferred) == len(self.all):
            return self.names()
        first = Newest(self.scope)
        first.add(preferred)
        return list(dict.fromkeys([*first.names(), *self.names()]))[:MAX_FILES]


async def find_files(workspace: Workspace, root: Path, pattern: str) -> Result:
    started = time.monotonic()
    try:
        matches = compile_globs([pattern]).fullmatch
    except ValueError as error:
        raise ToolError(f"The pattern is not valid: {error}.") from None
    ripgrep = Ripgrep(workspace.env, workspace.number("CLAUDE_CODE_GLOB_TIMEOUT_SECONDS", SECONDS))
    newest = Newest(scope := Scope(workspace, root, approved=root))
    folders: list[str] = []
    includes_ignored = workspace.switch("CLAUDE_CODE_GLOB_NO_IGNORE", default=True)
    if os.path.isdir(root):
        async with finding_links(root, ripgrep, ignored=includes_ignored, depth=_depth(pattern)) as finding:
            async with ripgrep.run(_arguments(workspace, pattern, includes_ignored), root, NAMES) as batches:
                async for batch in batches:
                    await asyncio.to_thread(newest.add, list(filter(matches, names_in(batch))))
            links = await finding
        if not workspace.switch("CLAUDE_CODE_GLOB_HIDDEN", default=True):
            links = [name for name in links if "/." not in f"/{name}"]
        if links:
            files = (name for name in links if matches(name) and os.path.isfile(scope.base + name))
            await asyncio.to_thread(newest.add, await asyncio.to_thread(list, files))
            folders = await asyncio.to_thread(_not_entered, scope, links, _depth(pattern), bool(newest.all))
    if includes_ignored and len(newest.all) > 1:
        own = await _not_ignored(ripgrep, root, _arguments(workspace, pattern, includes_ignored=False), newest.all)
        names = await asyncio.to_thread(newest.names_after, own)
    else:
        names = newest.names()
    lines = [*names] or ["No files match."]
    if truncated := len(newest.all) > len(names):
        lines.append(f"[Truncated: these are the first {len(names)} of {len(newest.all)} files. Narrow the pattern.]")
    if folders:
        more = f" and {len(folders) - NAMED_FOLDERS:,} more" if len(folders) > NAMED_FOLDERS else ""
        listed = ", ".join(listed_name(scope.prefix + name) for name in folders[:NAMED_FOLDERS])
        lines.append(f"[Linked folders are searched only when given as path: {listed}{more}]")
    if ripgrep.met_unreadable and not scope.hidden:
        lines.append(UNREADABLE)
    milliseconds = round((time.monotonic() - started) * 1000)
    data = {"filenames": names, "numFiles": len(names), "truncated": truncated, "durationMs": milliseconds}
    return Result("\n".join(lines), data, display=Text(f"Found {plural(len(newest.all), 'file')}"))


async def _not_ignored(ripgrep: Ripgrep, root: Path, arguments: list[str], names: list[str]) -> list[str]:
    """Those of the names that no ignore file covers."""
    if not top_of(os.path.realpath(root)):
        arguments = ["--no-require-git", *arguments]
    wanted = set(names)
    found: list[str] = []
    async with ripgrep.run(arguments, root, NAMES, near=names) as batches:
        async for batch in batches:
            found += wanted.intersection(names_in(batch))
    return found


def _not_entered(scope: Scope, links: list[str], depth: int | None, found_any: bool) -> list[str]:
    """Linked folders that may hold matches. One that stays under the root was searched by its real name."""
    inside = os.path.realpath(scope.base).rstrip("/") + "/"
    in_reach = (name for name in links if depth is None or name.count("/") + 1 < depth)
    folders = scope.allowed([name for name in in_reach if os.path.isdir(scope.base + name)])
    if found_any:
        folders = [name for name in folders if not f"{os.path.realpath(scope.base + name)}/".startswith(inside)]
    return sorted(folders, key=lambda name: (name.count("/"), name))


def _depth(pattern: str) -> int | None:
    return None if "**" in pattern else max(choice.count("/") for choice in expand_braces(pattern)) + 1


def _arguments(workspace: Workspace, pattern: str, includes_ignored: bool) -> list[str]:
    choices = expand_braces(pattern)
    arguments = ["--files", "--null"]
    if workspace.switch("CLAUDE_CODE_GLOB_HIDDEN", default=True):
        arguments += ["--hidden", *name_filter([pattern])]  # A file type would bring hidden files back.
    if includes_ignored:
        arguments.append("--no-ignore")
    if depth := _depth(pattern):
        arguments.append(f"--max-depth={depth}")
    named = {name for choice in choices for name in choice.split("/")}
    return [*arguments, *(skip for skip in SKIP_HISTORY if skip.partition("!")[2] not in named), "."]
