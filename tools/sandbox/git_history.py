"""Tells a file that git checked out of the user's own history from one that a command made and committed.

A command can write any commit and move any branch. So the user's history is what the references led to before the
session's first command, less the protected files that came in during earlier sessions.
"""

from __future__ import annotations

import hashlib
import os
import re
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from permissions.git_layout import read_small, shared_folder
from permissions.paths import protected_name
from tools.git import Git, as_blob
from tools.sandbox.git import folder_of

CHANGES = (
    "--no-replace-objects", "--literal-pathspecs", "log", "--ignore-missing", "--stdin", "--format=", "--raw", "--root",
    "-z", "--no-color", "--no-abbrev", "--no-renames", "--no-relative", "--no-follow", "--no-show-signature",
    "--full-history", "--diff-merges=separate",
)  # fmt: skip
MOST_NEW_COMMITS = 2000
LARGEST_FILE = 2**28

Version = tuple[str, str, str]
"""A file's name in its repository, with its mode and the id of its content."""


class History:
    def __init__(self, env: dict[str, str], record: Path | None) -> None:
        """`record` lists the ids of the protected files that came into any repository during a session."""
        self._git, self._record = Git.offline(env | {"GIT_GRAFT_FILE": os.devnull}), record
        self._tips: dict[str, list[str]] = {}
        """By git folder."""
        self._working: list[str] = []

    async def begin(self, working: list[str]) -> None:
        self._working = working
        for folder in self._git_folders():
            listed = await self._git.attempt("/", f"--git-dir={folder}", "show-ref", "--head", "--hash")
            self._tips[folder] = listed.split()

    async def end(self) -> None:
        for folder in self._git_folders():
            old = [f"^{tip}" for tip in self._tips.get(folder, [])]
            new = await self._versions(folder, old, "--all", f"-{MOST_NEW_COMMITS}")
            if self._record and (ids := {blob for name, _, blob in new if protected_name(f"/{name}")}):
                with suppress(OSError), self._record.open("a") as file:
                    file.writelines(f"{blob}\n" for blob in ids)

    async def tracked(self, top: str, names: list[str]) -> dict[str, Version]:
        """The index's entries at or under these names in the checkout `top`, by path."""
        listing = await self._git.attempt(top, "--literal-pathspecs", "ls-files", "--stage", "-z", "--", *names)
        found = re.findall(r"(\d+) (\w+) \d\t([^\0]+)\0", listing)
        return {f"{top}/{name}": (name, mode, blob) for mode, blob, name in found}

    async def stored(self, top: str, versions: Iterable[Version]) -> set[Version]:
        """Those whose content git can give back."""
        by_id = {version: f"{version[2]}\n" for version in versions}
        listing = await self._git.attempt(top, "cat-file", "--batch-check", stdin="".join(by_id.values()))
        present = set(re.findall(r"(?m)^(\w+) blob ", listing))
        return {version for version in by_id if version[2] in present}

    async def of_the_user(self, top: str, names: list[str]) -> set[Version]:
        """What the user's history has ever held at or under these names."""
        if not (tips := self._tips.get(folder := shared_folder(top))):
            return set()
        later = set(read_small(str(self._record), LARGEST_FILE).decode(errors="replace").split())
        return {version for version in await self._versions(folder, tips, "--", *names) if version[2] not in later}

    def _git_folders(self) -> set[str]:
        return {os.path.realpath(folder) for folder in map(folder_of, self._working) if folder}

    async def _versions(self, folder: str, commits: list[str], *options: str) -> set[Version]:
        given = "".join(f"{commit}\n" for commit in dict.fromkeys(commits))
        arguments = (f"--git-dir={folder}", *CHANGES, *options)
        listing = await self._git.attempt("/", *arguments, stdin=given)
        return {(name, mode, blob) for mode, blob, name in re.findall(r":\d+ (\d+) \w+ (\w+) \w\0([^\0]+)\0", listing)}


def is_checkout_of(path: str, version: Version) -> bool:
    """Whether the file is as git would write it. Git is not asked, as it would run the repository's filters."""
    _, mode, blob = version
    with suppress(OSError):
        status = os.lstat(path)
        if stat.S_IFMT(status.st_mode) != stat.S_IFMT(int(mode, 8)) or status.st_size > LARGEST_FILE:
            return False
        content = os.fsencode(os.readlink(path)) if os.path.islink(path) else Path(path).read_bytes()
        kind = "sha1" if len(blob) == 40 else "sha256"
        forms = (content, content.replace(b"\r\n", b"\n"))
        return any(hashlib.new(kind, as_blob(form)).hexdigest() == blob for form in forms)
    return False
