"""Whether a file whose name is only partly known could be one that a restriction protects."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from permissions import globs, paths
from permissions.judge import Judge
from permissions.path_rules import PathPattern
from permissions.rulebook import Access
from permissions.shell.model import UNKNOWN, Reach, Touch
from permissions.shell.reach import TooMany, walk

# Too large to look through, and not where anyone keeps what they protect. A rule that names one is still seen.
_INSTALLED = (".git", "node_modules", ".venv", "venv", "__pycache__", "target")
# Settings and the records of earlier sessions, which can undo a rule or hold a copy of any file.
_ALWAYS_SUSPECT = r"\.claude|\.reins|settings[\w.]*\.json|\.jsonl$|@v\d+$|^/?(?:proc|dev)/|/(?:fd|cwd)/"


class UnknownNames:
    """`"$dir/client.go"` can be a protected file only if a rule fits that ending, or such a file is really there."""

    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._protected: dict[Access, list[tuple[str, bool]] | None] = {}

    def could_be_protected(self, access: Access, touch: Touch, cwd: str | None) -> bool:
        arg = touch.arg
        if arg.splits and arg.tainted and arg.shape not in ("folder", "temporary", "glob"):
            return True  # Its first word could be any name.
        path = os.path.join(cwd or UNKNOWN, arg.text)
        is_new = arg.shape == "temporary" and arg.text.startswith(UNKNOWN)
        if arg.shape == "digits" and cwd:
            ending = os.path.normpath(path).replace(UNKNOWN, "*")
        else:
            ending = "*" + path.rpartition(UNKNOWN)[2].rstrip("/")
        names = paths.folded(ending).split("/")
        if ".." in names or re.search(_ALWAYS_SUSPECT, paths.folded(ending)):
            return True
        patterns = list(self._patterns(access))
        if is_new and names[0] == "*" and arg.text.count(UNKNOWN) == 1:
            inside = any(_fits(pattern, names[1:]) for pattern in patterns)
            return inside or any(pattern.matches(f"/tmp/tmp.0{ending[1:]}") for pattern in patterns)
        if not names[-1].strip("*?.") or any(_fits(pattern, names) for pattern in patterns):
            return True
        if access not in self._protected:
            self._protected[access] = self._survey(access, patterns)
        if (protected := self._protected[access]) is None:
            return True
        if access == "write" and (any(p.folders_only for p in patterns) or any(folder for _, folder in protected)):
            return True  # A new file can have any name in a protected folder.
        depth = 0 if touch.reach or touch.copy_of else -1
        name = globs.name_pattern(names[-1])
        parts = (part for file, _ in protected for part in paths.folded(file).split("/")[depth:])
        return any(part == names[-1] or name.fullmatch(part) for part in parts)

    def _patterns(self, access: Access) -> Iterator[PathPattern]:
        for behavior in ("deny", "ask"):
            for entry in self._judge.book.restrictions(access, behavior).entries:
                yield from () if entry.exempts else entry.patterns

    def _survey(self, access: Access, patterns: list[PathPattern]) -> list[tuple[str, bool]] | None:
        """Each protected path on disk, and whether it is a folder. None if there is too much to look through."""
        judge = self._judge

        def is_protected(place: paths.Location) -> bool:
            return any(judge.book.restrictions(access, behavior).any_hop(place) for behavior in ("deny", "ask"))

        found = [(file, False) for file in (*judge.folders.key_files, *judge.settings_files)]
        pending = list(dict.fromkeys([*judge.working, *(pattern.base or "/" for pattern in patterns)]))
        seen = set(pending)
        try:
            while pending:
                root = paths.locate(pending.pop())
                if is_protected(root):
                    found.append((root.written, root.is_folder))

                def choose(name: str, is_folder: bool, root: paths.Location = root) -> bool:
                    return os.path.basename(name) not in _INSTALLED or is_protected(root.below(name, is_folder))

                for name, is_folder, is_link in walk(root.final, Reach(choose=choose)):
                    place = paths.locate(f"{root.written}/{name}") if is_link else root.below(name, is_folder)
                    if is_protected(place):
                        found.append((place.written, place.is_folder))
                        if is_link and place.is_folder and place.final not in seen:
                            seen.add(place.final)
                            pending.append(place.written)
        except TooMany:
            return None
        return found


def _fits(pattern: PathPattern, names: list[str]) -> bool:
    """Whether the last name in a rule is among these, whatever the folders above it."""
    last = next((name for name in reversed(pattern.segments) if name.strip("*")), None)
    glob = last or globs.escape(os.path.basename(pattern.base))
    return any(globs.name_matches(glob, name.replace("*", fill), True) for name in names for fill in ("", "0"))
