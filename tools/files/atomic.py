"""Replacing a file's content all at once, while it stays the same file to everyone who uses it."""

from __future__ import annotations

import errno
import os
import posix
import stat
import sys
from contextlib import suppress
from pathlib import Path

# A rename cannot do the job in a folder that is closed to us, on another owner's file, or on a mount point.
NO_RENAME = (errno.EACCES, errno.EPERM, errno.EBUSY, errno.EXDEV, errno.EROFS, errno.EINVAL)
COPYFILE_ACL, COPYFILE_XATTR = 1, 4
"""From copyfile.h of macOS. Python 3.11 has the call, but not these names."""


def write_file(path: Path | str, data: bytes, mode: int = 0o666, *, sync: bool = True) -> None:
    """Make `data` the content of `path`, or raise OSError and leave the old content.

    Symbolic links, hard links, mode, owner and extended attributes survive. A new file gets its folders, and
    `mode` less the umask. The bytes are on disk before they take the name, unless `sync` is off.
    """
    real = os.path.realpath(path) if os.path.islink(path) else os.fspath(path)
    try:
        old = os.stat(real)
    except FileNotFoundError:
        if not os.path.isdir(folder := os.path.dirname(real) or "."):
            os.makedirs(folder, exist_ok=True)
        _by_rename(real, data, mode, None, sync)
        return
    if not stat.S_ISREG(old.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file", real)
    if not os.access(real, os.W_OK):  # A rename would get around it.
        raise PermissionError(errno.EACCES, "The file is read-only", real)
    if old.st_nlink == 1:
        try:
            _by_rename(real, data, 0o600, old, sync)
            return
        except OSError as error:
            if error.errno not in NO_RENAME:
                raise
    _in_place(real, data)


def _by_rename(real: str, data: bytes, mode: int, old: os.stat_result | None, sync: bool) -> None:
    draft = os.path.join(os.path.dirname(real), f".reins-{os.urandom(6).hex()}.tmp")
    try:
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        try:
            _fill(descriptor, data)
            if old:
                _copy_identity(real, old, descriptor)
            if sync:
                _sync(descriptor)
        finally:
            os.close(descriptor)
        os.replace(draft, real)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(draft)
        if isinstance(error, OSError):
            raise OSError(error.errno, error.strerror, real) from None
        raise


def _copy_identity(real: str, old: os.stat_result, descriptor: int) -> None:
    new = os.fstat(descriptor)
    if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
        os.fchown(descriptor, old.st_uid, old.st_gid)
    if sys.platform == "linux":
        with suppress(OSError):  # Not every file system has attributes, and not every attribute is ours to set.
            for name in os.listxattr(real):
                with suppress(OSError):
                    os.setxattr(descriptor, name, os.getxattr(real, name))
    elif sys.platform == "darwin":
        # `os` has no calls for attributes there. This is the one that `shutil` copies with.
        with suppress(OSError, AttributeError), open(real, "rb") as source:
            posix._fcopyfile(source.fileno(), descriptor, COPYFILE_ACL | COPYFILE_XATTR)
    os.fchmod(descriptor, stat.S_IMODE(old.st_mode))


def _in_place(real: str, data: bytes) -> None:
    with open(real, "r+b", buffering=0) as file:
        old = file.readall()
        try:
            _fill(file.fileno(), data)
            _sync(file.fileno())  # A full network disk may only say so now.
            file.truncate(len(data))
        except BaseException:
            # Nothing was cut off yet, so the old bytes still have their room, even on a full disk.
            file.truncate(len(old))
            _fill(file.fileno(), old)
            raise


def _sync(descriptor: int) -> None:
    """Not macOS's F_FULLFSYNC, which would empty the whole drive's cache at each edit."""
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):  # Some shared folders cannot sync.
            raise


def _fill(descriptor: int, data: bytes) -> None:
    done = 0
    while done < len(data):
        done += os.pwrite(descriptor, memoryview(data)[done:], done)
