"""When a file was made. Unlike its other times, this one survives a move and a write, and a copy gets its own."""

from __future__ import annotations

import os
import struct
import sys
from collections.abc import Callable
from functools import cache

AT_FDCWD, AT_SYMLINK_NOFOLLOW, STATX_BTIME = -100, 0x100, 0x800
STATX = struct.Struct("=I76xqI164x")
"""Linux's `struct statx`: the mask of valid fields, and the seconds and nanoseconds of `stx_btime`."""


def birth_time(path: bytes) -> int | None:
    """In nanoseconds. None if there is no such file, or if the system does not tell."""
    if sys.platform != "linux":
        try:
            return int(os.lstat(path).st_birthtime * 10**9)
        except (OSError, AttributeError):
            return None
    if not (statx := _statx()):
        return None
    import ctypes

    answer = ctypes.create_string_buffer(STATX.size)
    if statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_BTIME, answer) != 0:
        return None
    mask, seconds, nanoseconds = STATX.unpack(answer)
    return int(seconds * 10**9 + nanoseconds) if mask & STATX_BTIME and seconds else None


@cache
def _statx() -> Callable[..., int] | None:
    """None in an old C library, and on a Python built without ctypes."""
    try:
        import ctypes
    except ImportError:
        return None
    return getattr(ctypes.CDLL(None), "statx", None)
