"""Running ripgrep, and taking its output as it comes."""

from __future__ import annotations

import asyncio
import os
import re
import sys
import time
from collections import deque
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path
from subprocess import DEVNULL

from tools.base import ToolError
from tools.shell.process import CANCEL_GRACE, Feed, Pipe, Process
from tools.variables import find_program

# Each matches up to the end of the last whole record. A name may hold an LF, so that alone does not end a count.
NAMES, COUNTS, LINES = rb".*\0", rb".*\0\d+\r?\n", rb".*\n"

INSTALLERS = {
    "brew": "brew install ripgrep",
    "apt-get": "sudo apt-get install ripgrep",
    "dnf": "sudo dnf install ripgrep",
    "pacman": "sudo pacman -S ripgrep",
    "zypper": "sudo zypper install ripgrep",
    "apk": "sudo apk add ripgrep",
    "conda": "conda install -c conda-forge ripgrep",
}


def find_ripgrep(env: Mapping[str, str]) -> str:
    """The user's `rg`, or the one that the `rg` extra puts beside our interpreter, where PATH does not reach."""
    if found := find_program("rg", env) or find_program(f"{os.path.dirname(sys.executable)}/rg", env):
        return found
    usual = INSTALLERS["brew" if sys.platform == "darwin" else "apt-get"]
    command = next((command for name, command in INSTALLERS.items() if find_program(name, env)), usual)
    raise ToolError(
        f"Glob and Grep need ripgrep (rg), which is not installed. The user can install it with `{command}`, "
        "or without root by reinstalling Reins with its `rg` extra. Until then, use find and grep in Bash."
    )


class Ripgrep:
    """The runs of one tool call. They share a time limit."""

    def __init__(self, env: dict[str, str], seconds: int) -> None:
        self.env, self.seconds = env, seconds
        self.program = find_ripgrep(env)
        self.deadline = time.monotonic() + seconds
        self.met_unreadable = False

    @asynccontextmanager
    async def run(
        self, arguments: list[str], cwd: Path, records: bytes, near: Collection[str] = ()
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        """Its output, in batches of whole `records`. Leaving the block ends the process.

        With `near`, it enters only the folders that lead to these names, and follows the links to files in them.
        The caller picks the names from what it finds there.
        """
        if near:
            folders = {name.rpartition("/")[0] for name in near}
            # A line such as `!*/` in the project's ignore files would lead into linked folders, without end.
            depth = max(f"/{folder}".rstrip("/").count("/") for folder in folders) + 1
            arguments = ["--follow", "--ignore-file=/dev/stdin", *arguments, f"--max-depth={depth}"]
        if any("\0" in argument for argument in arguments):
            raise ToolError("A pattern cannot contain a NUL character.")
        chunks: deque[bytes] = deque()
        complaint = bytearray()
        news = asyncio.Event()

        def take(chunk: bytes) -> None:
            chunks.append(chunk)
            news.set()

        async def batches() -> AsyncIterator[bytes]:
            rest = b""
            while chunks or not out.closed.done():
                news.clear()
                async with self.time_limit():
                    await (asyncio.sleep(0) if chunks else news.wait())
                if chunks:
                    rest += chunks.popleft()
                    if whole := re.match(records, rest, re.DOTALL):
                        rest = rest[whole.end() :]
                        yield whole[0]
            status = await process.wait()
            await err.settle()
            self._check(status, complaint.decode(errors="replace").strip(), bool(near))

        # Messages about single files are off, since they would name files that the rules hide.
        argv = [self.program, "--no-config", "--no-messages", "--color=never", *arguments]
        out, err = Pipe(take), Pipe(complaint.extend)
        out.closed.add_done_callback(lambda _: news.set())
        with out as stdout, err as stderr, Feed(_only_towards(folders)) if near else nullcontext(DEVNULL) as stdin:
            process = Process(argv, cwd=cwd, env=self.env, stdin=stdin, stdout=stdout, stderr=stderr)
        try:
            yield batches()
        finally:
            out.discard_rest()
            await process.end(CANCEL_GRACE)

    @asynccontextmanager
    async def time_limit(self) -> AsyncIterator[None]:
        try:
            if (left := self.deadline - time.monotonic()) <= 0:
                raise TimeoutError
            async with asyncio.timeout(left):
                yield
        except TimeoutError:
            raise ToolError(f"The search was stopped at its limit of {self.seconds} s. Narrow the path.") from None

    def _check(self, status: int | None, complaint: str, follows_links: bool) -> None:
        if status == 2 and not complaint:
            self.met_unreadable |= not follows_links  # A broken link holds nothing.
        elif status not in (0, 1):
            hint = " Set multiline to true." if "--multiline" in complaint else ""
            raise ToolError(f"ripgrep failed: {complaint[:2000] or f'exit status {status}'}{hint}")


def _only_towards(folders: set[str]) -> bytes:
    """An ignore file against every other folder. The project's own outrank it, so what they ignore stays ignored."""
    entered: set[str] = set()
    for folder in folders:
        while folder and folder not in entered:
            entered.add(folder)
            folder = folder.rpartition("/")[0]
    spelled = (re.sub(r"[^\w./@+-]+", "*", folder) for folder in entered)  # Not every character can be escaped.
    return "\n".join(["*/", *(f"!/{folder}/" for folder in spelled)]).encode()
