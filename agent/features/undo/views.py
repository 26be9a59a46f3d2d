"""What front ends are given to show."""

from __future__ import annotations

from msgspec import Struct

from agent.features.undo.entries import Change
from agent.features.undo.records import Record
from tools.display import Diff
from tools.text import plural

MOST_LISTED = 20
MOST_DIFFS = 500


class FileChange(Struct):
    path: str
    action: str
    detail: str
    conflict: str
    """Why the user must be asked before it is overwritten, or ""."""
    diff: Diff

    @property
    def heading(self) -> str:
        remarks = "; ".join(filter(None, (self.detail, self.conflict)))
        return f"{self.action} {self.path}" + (f" ({remarks})" if remarks else "")

    def place(self, hunk: int) -> str:
        """Where a hunk's changes stand in the file as the turn left it."""
        found = self.diff.hunks[hunk]
        signs = "".join(line[0] for line in found.lines)
        first = found.new_start + len(signs) - len(signs.lstrip(" "))
        last = first + len(signs.strip(" ").replace("-", "")) - 1
        return f"lines {first}-{last}" if last > first else f"line {first}"


class Receipt(Struct):
    """What one turn changed."""

    files: list[FileChange] = []
    paths: list[bytes] = []
    """Of the files, in their order."""
    changes: dict[bytes, Change] = {}
    """With the folders that came or went along with the files."""
    records: list[Record] = []
    counted: int = MOST_DIFFS
    """So many of the first files have a diff."""


class Revert(Struct):
    file: int
    """Its place in the receipt."""
    hunks: set[int] | None = None
    """None stands for the whole change, with the file's mode."""


class Plan(Struct):
    """A restore that has not happened yet."""

    title: str
    files: list[FileChange]
    not_covered: list[str]
    records: list[Record]
    """Those that it takes back, oldest first."""
    steps: dict[bytes, Change]
    """From what was there at the time of the preview to what is to be there."""

    @property
    def conflicts(self) -> list[FileChange]:
        return [file for file in self.files if file.conflict]


class Restored(Struct):
    restored: list[str] = []
    left: dict[str, str] = {}
    """Each path that was left as it is, with the reason."""
    failed: bool = False
    """Some of them were left because of an error."""

    @property
    def summary(self) -> str:
        count = len(self.restored)
        lines = [f"Restored {plural(count, 'path')}." if count else "No file was changed."]
        return "\n".join([*lines, *(f"Left {path} as it is: {why}." for path, why in self.left.items())])


def first_few(lines: list[str]) -> list[str]:
    return lines[:MOST_LISTED] + ([f"and {len(lines) - MOST_LISTED:,} more"] if len(lines) > MOST_LISTED else [])
