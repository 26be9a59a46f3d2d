"""The private repository. Git sees only our configuration, so nothing of the user's is run, applied or changed."""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from agent import UserError
from tools.concurrency import try_lock
from tools.files.atomic import write_file
from tools.git import as_blob
from tools.variables import find_program

# `info/attributes` outranks every .gitattributes in the tree. HEAD comes last: it marks the repository as whole.
LAYOUT = {
    "config": "[core]\nfilemode = true\nprotectNTFS = false\nprotectHFS = false\ncompression = 1\n"
    "[index]\nversion = 4\nskipHash = true\n",
    "info/attributes": "* -text !eol !crlf !filter !ident !working-tree-encoding\n",
    "refs/.keep": "",
    "objects/pack/.keep": "",
    "HEAD": "ref: refs/heads/none\n",
}
# Left alone, glibc returns zlib's memory to the system after each file, which more than doubles a first snapshot.
VARIABLES = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_FLUSH": "0", "MALLOC_TRIM_THRESHOLD_": str(16 << 20)}


class GitError(UserError):
    pass


class Stopped(Exception):
    """Nobody needs the result any more."""


class Git:
    """Blocks, so it is used from a thread. Only `stop` may be called from another."""

    def __init__(self, folder: Path, root: bytes, env: Mapping[str, str]) -> None:
        self.folder = folder
        self.root = root
        self.user_env = env
        self._lock: int | None = None
        self._children: set[subprocess.Popen[bytes]] = set()
        self._stopped = threading.Event()

    def program(self) -> str:
        if not (program := find_program("git", self.user_env)):
            raise UserError("git is not installed")
        return program

    def stop(self) -> None:
        self._stopped.set()
        for child in list(self._children):
            child.kill()

    def check_stop(self) -> None:
        if self._stopped.is_set():
            raise Stopped

    @contextmanager
    def locked(self) -> Iterator[None]:
        """One user of the store at a time. Children inherit the lock, so one that outlives a killed run is awaited."""
        self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(f"{self.folder}.lock", "ab") as file:
            while not try_lock(file.fileno()):
                self._stopped.wait(0.01)
                self.check_stop()
            self._lock = file.fileno()
            if not (self.folder / "HEAD").exists():
                for name, text in LAYOUT.items():
                    write_file(self.folder / name, text.encode())
            try:
                yield
            except BaseException:
                clear_drafts(self.folder)
                raise

    def run(self, *args: str, names: Iterable[bytes] = (), accept: int = 0, **variables: str | bytes | Path) -> bytes:
        """`names` go to its input, each ended by NUL."""
        with self.started(*args, **variables) as child:
            return self.finish(child, b"".join(name + b"\0" for name in names), accept)

    def finish(self, child: subprocess.Popen[bytes], given: bytes = b"", accept: int = 0) -> bytes:
        output, complaint = child.communicate(given)
        self.check_stop()
        if child.returncode not in (0, accept):
            raise GitError(f"git failed: {os.fsdecode(complaint).strip()[-300:] or f'status {child.returncode}'}")
        return output

    @contextmanager
    def started(self, *args: str, **variables: str | bytes | Path) -> Iterator[subprocess.Popen[bytes]]:
        assert self._lock is not None
        variables = {"GIT_DIR": self.folder, "GIT_WORK_TREE": self.root, **variables}
        env = VARIABLES | {name: os.fsdecode(value) for name, value in variables.items()}
        pipe = subprocess.PIPE
        with subprocess.Popen(
            [self.program(), *args],
            cwd=env["GIT_WORK_TREE"],
            env=env,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            pass_fds=[self._lock],
            start_new_session=True,
        ) as child:
            self._children.add(child)
            try:
                self.check_stop()
                yield child
            finally:
                self._children.discard(child)
                child.kill()

    def save(self, data: bytes, *, sync: bool = False) -> None:
        """Store one blob, without the cost of a process."""
        name = blob_id(data)
        if not (path := self.folder / "objects" / name[:2] / name[2:]).exists():
            write_file(path, zlib.compress(as_blob(data), 1), sync=sync)

    @contextmanager
    def reading(self) -> Iterator[Callable[[str], bytes]]:
        """Gives a function from a blob's id to its bytes."""
        with self.started("cat-file", "--batch", GIT_FLUSH="1") as child:

            def read(name: str) -> bytes:
                assert child.stdin and child.stdout
                os.write(child.stdin.fileno(), f"{name}\n".encode())
                header = child.stdout.readline().split()
                data = child.stdout.read(int(header[2]) + 1)[:-1] if len(header) == 3 else None
                if data is None or blob_id(data) != name:
                    raise OSError("its stored copy is missing or damaged")
                return data

            yield read


def clear_drafts(store: Path) -> None:
    """Remove what a git that failed or was killed has left half written. Needs the store's lock."""
    for pattern in ("objects/tmp_*", "objects/pack/tmp_*", "index-*.lock"):
        for path in store.glob(pattern):
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)


def blob_id(data: bytes) -> str:
    return hashlib.sha1(as_blob(data), usedforsecurity=False).hexdigest()


def split_names(output: bytes) -> list[bytes]:
    return output.split(b"\0")[:-1]
