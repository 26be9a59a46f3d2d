"""Finding and opening a file, without ever hanging on a pipe or swallowing a huge one."""

from __future__ import annotations

import asyncio
import os
import stat
import struct
import sys
import unicodedata
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import BinaryIO, ParamSpec, TypeVar

from tools.base import ToolError

MAX_BYTES = 64 << 20
SMALL_BYTES = 256 << 10
FRESH_NS = 2 * 10**9
"""The coarsest tick of a file system's clock. Within it, a second change may leave the same time stamp."""
Stamp = tuple[int, int]
"""A folder's inode and ctime, which moves when its entries do. Unlike the modification time, it cannot be set back."""

AT_FDCWD, AT_SYMLINK_NOFOLLOW, STATX_BTIME = -100, 0x100, 0x800
STATX = struct.Struct("=I76xqI164x")
"""Linux's `struct statx`: the mask of valid fields, and the seconds and nanoseconds of `stx_btime`."""

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


async def by_size(
    size: int, job: Callable[Arguments, Value], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Value:
    """Run a small job at once, since a thread would cost more than the job. A big one leaves the event loop."""
    return job(*args, **kwargs) if size <= SMALL_BYTES else await asyncio.to_thread(job, *args, **kwargs)


def locate(path: Path) -> Path:
    """`path`, or if nothing is there, a file whose name looks the same.

    macOS puts a narrow space before the AM or PM of a screenshot, and some programs store accents apart.
    """
    if os.path.lexists(path):
        return path
    narrow = path.name.replace(" AM", "\u202fAM").replace(" PM", "\u202fPM")
    for name in dict.fromkeys((narrow, path.name)):
        for spelling in (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)):
            if os.path.lexists(path.parent / spelling):
                return path.parent / spelling
    return path


def file_size(path: Path | str) -> int:
    """The size of a regular file. Anything else is refused before it is opened: opening a device can act on it."""
    status = os.stat(path)
    if stat.S_ISDIR(status.st_mode):
        raise ToolError(f"{path} is a directory, not a file. List it with Glob, or with ls in Bash.")
    if not stat.S_ISREG(status.st_mode):
        raise ToolError(f"{path} is a pipe, socket or device, not a regular file.")
    return status.st_size


def open_file(path: Path | str, buffering: int = -1) -> BinaryIO:
    return open(path, "rb", buffering, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))


def read_bytes(path: Path | str, limit: int = MAX_BYTES) -> bytes:
    if (size := file_size(path)) > limit:
        raise ToolError(f"{path} is {megabytes(size)}, over the limit of {megabytes(limit)}.")
    with open_file(path, buffering=0) as file:
        return file.read() or b""


def megabytes(size: int) -> str:
    return f"{size / (1 << 20):,.1f}".removesuffix(".0") + " MB"


def missing(path: Path, cwd: Path) -> ToolError:
    """The error for a file that is not there."""
    if os.path.islink(path):
        return ToolError(f"{path} is a link to {os.readlink(path)}, which does not exist.")
    return ToolError(f"{path} does not exist. The working directory is {cwd}.")


def birth_time(path: str | bytes) -> int | None:
    """In nanoseconds. None if there is no such file, or if the system does not tell."""
    if sys.platform != "linux":
        try:
            return int(os.lstat(path).st_birthtime * 10**9)
        except (OSError, AttributeError):
            return None
    if not (statx := _statx()) or not (answer := statx(os.fsencode(path))):
        return None
    mask, seconds, nanoseconds = STATX.unpack(answer)
    return int(seconds * 10**9 + nanoseconds) if mask & STATX_BTIME and seconds else None


@cache
def _statx() -> Callable[[bytes], bytes | None] | None:
    """None in an old C library, and on a Python built without ctypes."""
    try:
        import ctypes
    except ImportError:
        return None
    if not (call := getattr(ctypes.CDLL(None), "statx", None)):
        return None

    def statx(path: bytes) -> bytes | None:
        answer = ctypes.create_string_buffer(STATX.size)
        return answer.raw if call(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_BTIME, answer) == 0 else None

    return statx


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_ino, status.st_ctime_ns


def settled_stamp(status: os.stat_result, now: int, tick: int) -> Stamp | None:
    """None while a second change could leave it the same. `tick` counts unless the disk keeps whole seconds."""
    changed = status.st_ctime_ns
    return stamp_of(status) if changed < now - (tick if changed % 10**9 else FRESH_NS) else None
