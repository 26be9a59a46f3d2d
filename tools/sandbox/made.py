"""Which files this session made, judged by when they were born. Moving a file does not change that."""

from __future__ import annotations

import os
import stat
import sys
import time

from msgspec import Struct

from permissions.paths import within
from tools.files.disk import birth_time

BUILD_FOLDERS = frozenset(
    {"node_modules", "__pycache__", ".venv", "build", "dist", "target", "coverage", ".next", ".nuxt", ".svelte-kit"}
)


class Span(Struct):
    """The time that one command ran, in nanoseconds."""

    command: str
    start: int
    end: int = sys.maxsize
    in_background: bool = False

    @property
    def was_awaited(self) -> bool:
        """Whether it ran in the foreground, and has ended."""
        return not self.in_background and self.end != sys.maxsize


class SessionFiles:
    def __init__(self, written: dict[str, int]) -> None:
        self.written = written
        """What the file tools created, and when they last wrote it."""
        self.private_temp = ""
        """Where the session's entries of /tmp lie while a command runs. Links lead there."""
        self._spans: list[Span] = []
        self._roots: list[str] = []
        self._found: set[int] = set()
        """Hashes of the paths that were there at first. A file that `sed -i` rewrites is born anew, but is not ours."""

    def take_stock(self, roots: list[str]) -> None:
        """Before the first command in each working directory. This blocks."""
        for root in roots:
            if root not in self._roots:
                self._roots.append(root)
                for folder, inner, names in os.walk(root):
                    inner[:] = (name for name in inner if name not in BUILD_FOLDERS and name != ".git")
                    self._found.update(hash(f"{folder}/{name}") for name in names)

    def begin(self, command: str) -> Span:
        self._spans.append(Span(command, time.time_ns()))
        return self._spans[-1]

    def created(self, path: str, status: os.stat_result) -> bool:
        """Whether it came to be through a file tool, a command in the foreground, or another command that names it."""
        born, name = birth_time(path) or status.st_ctime_ns, os.path.basename(path)
        spans = (span for span in self._spans if span.start <= born <= span.end)
        return path in self.written or any(span.was_awaited or f"/{name}" in span.command for span in spans)

    def keep(self, path: str) -> None:
        """A file that a command made is to stay the session's when a file tool replaces it."""
        if not os.path.isdir(path):
            self.written.setdefault(path, time.time_ns())

    def moved(self, old: str, new: str) -> None:
        for path in [path for path in self.written if within(path, old)]:
            self.written[new + path.removeprefix(old)] = self.written.pop(path)

    def was_written(self, path: str) -> bool:
        """Whether a file tool made it, and nobody has since changed the file or replaced the folder."""
        try:
            status = os.lstat(path)
        except OSError:
            return False
        changed = (birth_time(path) or 0) if stat.S_ISDIR(status.st_mode) else status.st_ctime_ns
        return changed <= self.written.get(path, -1)

    def is_ours(self, path: str) -> bool:
        """Whether deleting this file loses nothing of the user's."""
        try:
            changed = os.lstat(path).st_mtime_ns
        except OSError:
            return False
        # While a server runs, a new file is as likely the user's own, unless it lies where only builds write.
        root = next((root for root in self._roots if path.startswith(f"{root}/")), "")
        background = not BUILD_FOLDERS.isdisjoint(path[len(root) :].split("/")[:-1])
        if path in self.written:
            return changed <= self.written[path] or self._during(changed, background)
        born = birth_time(path) or 0
        is_untouched = changed <= born or self._during(changed, background)
        return hash(path) not in self._found and self._during(born, background) and is_untouched

    def owns_all(self, path: str) -> bool:
        """The same, for a file or for everything in a folder."""
        if os.path.islink(path) and os.readlink(path) == f"{self.private_temp}/{os.path.basename(path)}":
            path = os.readlink(path)
        if os.path.islink(path) or not os.path.isdir(path):
            return self.is_ours(path)
        try:
            return all(self.owns_all(f"{path}/{name}") for name in os.listdir(path))
        except (OSError, RecursionError):
            return False

    def _during(self, moment: int, background: bool) -> bool:
        spans = reversed(self._spans)
        return any(span.start <= moment <= span.end and (background or span.was_awaited) for span in spans)
