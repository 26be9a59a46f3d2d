"""A repository's recent commits and changed files, found by git while Reins does other things.

It may start before the settings are read, so it runs no program that a configuration names, trusted or not.
"""

from __future__ import annotations

import asyncio
import os
import signal
import time
from collections.abc import Mapping
from contextlib import suppress

from permissions.git_layout import index_file, top_of
from tools.base import ToolError
from tools.git import Git

MOST_COMMITS = 5
MOST_BYTES = 60_000
"""What a pipe holds. Git is stopped there, as only the first few names are wanted."""
LARGE_INDEX = 1_500_000
"""Bytes, for some 15,000 files. Git would not be done in time, so nobody waits."""

# A status passes files through their filters, so each filter is blanked. `-c` cannot name one that has `=` in its name.
SCRIPT = rf"""
"$@" rev-list --max-count={MOST_COMMITS} --oneline HEAD --
printf '\0'
"$@" config --name-only --get-regexp '^filter\.' | {{
  while IFS= read -r key; do
    case $key in *=*) exit 1 ;; esac
    set -- "$@" -c "$key="
  done
  exec "$@" status --porcelain -z --no-renames --untracked-files=normal --ignore-submodules=all
}}
"""
ONE_THREAD = ("-c", "core.preloadIndex=false", "-c", "index.threads=1")
"""Or it would take the processor from the start that it runs beside."""


class GitStatus:
    """Whoever starts one closes it."""

    def __init__(self, top: str, env: Mapping[str, str], timeout: float) -> None:
        self.top = top
        self.began = time.monotonic()
        self._deadline = self.began + timeout
        self._output = bytearray()
        self._child = Git.offline(env).start_script(top, SCRIPT, f"--work-tree={top}", *ONE_THREAD)
        assert self._child.stdout
        self._pipe = self._child.stdout
        os.set_blocking(self._pipe.fileno(), False)

    @classmethod
    def start(cls, folder: str, env: Mapping[str, str], timeout: float) -> GitStatus | None:
        """None outside a repository, and without git. `wait` gives up `timeout` seconds from now."""
        with suppress(OSError, ValueError, ToolError):
            if top := top_of(os.path.abspath(folder)):
                is_large = os.path.exists(index := index_file(top)) and os.path.getsize(index) > LARGE_INDEX
                return cls(top, env, 0 if is_large else timeout)
        return None

    def poll(self) -> bool:
        """Take what git has written. True once no more will come."""
        while not self._pipe.closed and (data := self._pipe.read(MOST_BYTES - len(self._output))) is not None:
            self._output += data
            if not data:
                self._child.wait()
            if not data or self.is_cut:
                self.close()
        return self._pipe.closed

    async def wait(self) -> None:
        while not self.poll() and time.monotonic() < self._deadline:
            await asyncio.sleep(0.001)

    def close(self) -> None:
        if self._child.returncode is None:
            with suppress(OSError):
                os.killpg(self._child.pid, signal.SIGKILL)
            self._child.wait()
        self._pipe.close()

    @property
    def is_cut(self) -> bool:
        return len(self._output) >= MOST_BYTES

    @property
    def commits(self) -> list[str]:
        """Newest first, each as its short id and subject."""
        return os.fsdecode(bytes(self._output.partition(b"\0")[0])).split("\n")[:-1]

    @property
    def changes(self) -> list[tuple[str, str]] | None:
        """Two status letters, and a name under `top`. None if git has failed or is not done."""
        if self._child.returncode != 0 and not self.is_cut:
            return None
        return [(entry[:2], entry[3:]) for entry in os.fsdecode(bytes(self._output)).split("\0")[1:-1]]
