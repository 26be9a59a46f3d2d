"""A disk that compares names as a Mac's does: letter case and Unicode normalisation are kept, but ignored.

Run as a program, `folding_disk.py STORE MOUNT_POINT` shows the folder STORE through FUSE in that way.
"""

import os
import shutil
import subprocess
import sys
import time
import unicodedata
from contextlib import contextmanager
from pathlib import Path

UTIME_NOW, UTIME_OMIT = 2**30 - 1, 2**30 - 2
STAT_FIELDS = ("st_mode", "st_ino", "st_nlink", "st_uid", "st_gid", "st_size", "st_blocks")


class CannotMount(Exception):
    pass


def folded(name):
    return unicodedata.normalize("NFD", name.casefold())


class FoldingDisk:
    """FUSE's operations, each passed on to the file in `store` that its path names in any spelling."""

    use_ns = True

    def __init__(self, store):
        self.store = store

    def _stored(self, path):
        stored = self.store
        for name in filter(None, path.split("/")):
            if not os.path.lexists(os.path.join(stored, name)) and os.path.isdir(stored):
                name = next((entry for entry in os.listdir(stored) if folded(entry) == folded(name)), name)
            stored = os.path.join(stored, name)
        return stored

    def getattr(self, path, fh=None):
        status = os.fstat(fh) if fh else os.lstat(self._stored(path))
        times = {field: getattr(status, f"{field}_ns") for field in ("st_atime", "st_mtime", "st_ctime")}
        return {field: getattr(status, field) for field in STAT_FIELDS} | times

    def readdir(self, path, fh):
        stored = self._stored(path)
        for name in (".", "..", *os.listdir(stored)):
            status = os.lstat(os.path.join(stored, name))
            yield name, {"st_mode": status.st_mode, "st_ino": status.st_ino}, 0

    def rename(self, old, new):
        """The file takes the new spelling, also where it replaces one that was spelled otherwise."""
        target = self._stored(new)
        os.rename(self._stored(old), target)
        os.rename(target, os.path.join(os.path.dirname(target), os.path.basename(new)))

    def create(self, path, mode, flags):
        return os.open(self._stored(path), flags | os.O_CREAT, mode)

    def open(self, path, flags):
        return os.open(self._stored(path), flags)

    def read(self, path, size, offset, fh):
        return os.pread(fh, size, offset)

    def write(self, path, data, offset, fh):
        return os.pwrite(fh, data, offset)

    def truncate(self, path, length, fh=None):
        os.truncate(fh or self._stored(path), length)

    def release(self, path, fh):
        os.close(fh)

    def mkdir(self, path, mode):
        os.mkdir(self._stored(path), mode)

    def rmdir(self, path):
        os.rmdir(self._stored(path))

    def unlink(self, path):
        os.unlink(self._stored(path))

    def symlink(self, path, target):
        os.symlink(target, self._stored(path))

    def readlink(self, path):
        return os.readlink(self._stored(path))

    def link(self, path, target):
        os.link(self._stored(target), self._stored(path))

    def chmod(self, path, mode):
        os.chmod(self._stored(path), mode)

    def chown(self, path, uid, gid):
        os.lchown(self._stored(path), uid, gid)

    def utimens(self, path, times=None):
        stored, now = self._stored(path), time.time_ns()
        old = os.lstat(stored)
        pairs = zip(times or (UTIME_NOW, UTIME_NOW), (old.st_atime_ns, old.st_mtime_ns), strict=True)
        wanted = tuple({UTIME_NOW: now, UTIME_OMIT: kept}.get(given, given) for given, kept in pairs)
        os.utime(stored, ns=wanted, follow_symlinks=False)


@contextmanager
def mounted(parent):
    """A new, empty folder in `parent` that ignores letter case. On a disk that does so anyway, it is a plain one."""
    folder, store = parent / "disk", parent / "disk-store"
    folder.mkdir()
    if (parent / "DISK").exists():
        yield folder
        return
    unmount = shutil.which("fusermount3") or shutil.which("fusermount")
    if not unmount:
        raise CannotMount("fusermount is not installed")
    store.mkdir()
    log = parent / "disk.log"
    with log.open("w") as output:
        server = subprocess.Popen([sys.executable, "-I", __file__, store, folder], stdout=output, stderr=output)
    try:
        while not folder.is_mount():
            if server.poll() is not None:
                raise CannotMount(log.read_text()[-300:])
            time.sleep(0.01)
        yield folder
    finally:
        subprocess.run([unmount, "-uz", folder], capture_output=True)
        server.kill()
        server.wait()


def serve(store, mount_point):
    from mfusepy import FUSE  # The import fails where the C library is missing.

    os.umask(0)
    # The kernel takes two spellings for two files, so it must remember nothing about either.
    uncached = {"entry_timeout": 0, "attr_timeout": 0, "negative_timeout": 0}
    FUSE(FoldingDisk(store), mount_point, foreground=True, nothreads=True, use_ino=True, hard_remove=True, **uncached)


if __name__ == "__main__":
    serve(*(str(Path(argument).resolve()) for argument in sys.argv[1:]))
