"""The checks that the stand-in makes around git. This is a program of its own, and always runs in the sandbox.

Git does not take back a switch or a merge that fails on one read-only file. So `before` stops such a command while
nothing has changed, and `list` gives its files beforehand, so that the user can be asked. `after` takes back a setting
that will not be saved. None of this is a guard: it only keeps git from doing half a job.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from permissions.paths import locate, protected_name
from tools.sandbox.git_moves import Move
from tools.sandbox.git_settings import LIST, Change, entries
from tools.shell.git_filter.forms import answer

FAILED, DONE = 75, 76
"""The statuses with which the stand-in ends at once, with 1 and with 0."""
MOST_NAMED = 10


class Checks:
    def __init__(self) -> None:
        self._exchange = Path(os.environ["REINS_GIT"])
        self._allowed, self._roots, self._is_installing = json.loads(os.environ["REINS_GIT_FACTS"])

    def protected(self, files: Iterable[str]) -> list[str]:
        return [path for path, inner in self._in_project(files).items() if protected_name(inner)]

    def before(self, words: list[str]) -> int:
        move = Move(words, self._take_input)
        files = move.files()
        unasked = [path for path in self.protected(files) if path not in self._allowed]
        if unasked and move.adds_unnamed:
            return self._add_without(unasked, words, move)
        if not (stopped := unasked or [*filter(_is_read_only, self._in_project(files))]):
            return 0
        self._leave("stopped", json.dumps(unasked).encode() + b"\n")
        advice = "Run the same command again, and the user will be asked." if unasked else "A rule denies that."
        _say(f"The sandbox stopped git before it changed any file. It would change {_named(stopped)}. {advice}")
        return FAILED

    def after(self, repository: str, earlier: str, copy: str) -> int:
        """Git has changed the configuration in `copy`, which was as in `earlier`."""
        old, new = (entries(answer(["git", *LIST, file])) for file in (earlier, copy))
        change = Change(old, new, repository, _may_write)
        if not change.refused:
            return 0
        for name in change.refused_remotes:  # It may have been fetched already.
            answer(["git", f"--git-dir={repository}", "remote", "remove", "--", name])
        shutil.copyfile(earlier, copy)
        self._leave("refused", json.dumps(change.refused).encode() + b"\n")
        # An install that failed over a hook installer would itself be left half done.
        if self._is_installing and "npm_lifecycle_event" in os.environ:
            return 0
        _say(f"The sandbox refused {_named(change.refused)}, so git's configuration is unchanged.")
        return FAILED

    def _add_without(self, paths: list[str], words: list[str], move: Move) -> int:
        """A scaffolder adds all that it has made. The protected files are about to be renamed, so they stay out."""
        status = subprocess.call(["git", *words])
        names = b"".join(os.fsencode(path) + b"\0" for path in paths)
        removal = subprocess.run([*move.git, "update-index", "--force-remove", "-z", "--stdin"], input=names)
        _say(f"The sandbox left new protected files out of git add: {_named(paths)}.")
        return FAILED if status or removal.returncode else DONE

    def _in_project(self, files: Iterable[str]) -> dict[str, str]:
        return {path: path[len(root) :] for path in files for root in self._roots if path.startswith(f"{root}/")}

    def _take_input(self) -> str:
        return self._leave(f"input-{os.getppid()}", sys.stdin.buffer.read())

    def _leave(self, name: str, content: bytes) -> str:
        """Add to a file where the stand-in and Reins look for it. Gives its path."""
        self._exchange.mkdir(exist_ok=True)
        with (self._exchange / name).open("ab") as file:
            file.write(content)
        return file.name


def _nearest_existing(path: str) -> str:
    while not os.path.exists(path) or os.path.islink(path):
        path = os.path.dirname(path)
    return path


def _is_read_only(path: str) -> bool:
    """By a mount, that is. Git replaces a file whose mode alone forbids writing."""
    return bool(os.statvfs(_nearest_existing(path)).f_flag & os.ST_RDONLY)


def _may_write(path: str) -> bool:
    return any(os.access(_nearest_existing(hop), os.W_OK) for hop in locate(path).hops)


def _named(paths: list[str]) -> str:
    return ", ".join(paths[:MOST_NAMED])


def _say(text: str) -> None:
    print(text, file=sys.stderr)


def main() -> None:
    task, *words = sys.argv[1:]
    checks = Checks()
    if task == "list":
        print(json.dumps(checks.protected(Move(words).files())))
    else:
        sys.exit(checks.before(words) if task == "before" else checks.after(*words))
