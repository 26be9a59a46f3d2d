"""Putting paths back as they were."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from agent.features.undo.entries import UNKNOWN, Change, Denied, PathEntry, Spelling, is_real, lineage, look, same
from tools.files.atomic import write_file

BY_USER = "changed since the agent's turn"
NO_COPY = "what is there now cannot be copied, so it would be lost"


def present(changes: dict[bytes, Change], denied: Denied, root: bytes) -> dict[bytes, PathEntry | None]:
    """What is at each path now. Where case is folded, a file counts under one of its spellings only."""
    spelling, found = Spelling(root), {}
    for path, change in changes.items():
        spelled = spelling.of(path)
        is_elsewhere = spelled != path and (spelled in changes or change.before is None)
        found[path] = None if is_elsewhere else look(path, denied)[0]
    return found


def steps_back(changes: dict[bytes, Change], denied: Denied, root: bytes) -> dict[bytes, Change]:
    """From what is there now to what was there before. A step's `doubt` says why it needs the user's consent."""
    steps = {}
    for path, now in present(changes, denied, root).items():
        change = changes[path]
        if change.before == UNKNOWN or same(now, change.before) or same(change.before, change.after):
            continue
        doubt = NO_COPY if now == UNKNOWN else change.doubt if same(now, change.after) else BY_USER
        steps[path] = Change(now, change.before, doubt)
    spelling = Spelling(root)
    for path, step in steps.items():
        if twin := steps.get(spelling.of(path)):  # The two halves of a change of spelling go together or not at all.
            step.doubt = twin.doubt = twin.doubt or step.doubt
    return steps


def carry_out(steps: dict[bytes, Change], read: Callable[[str], bytes], root: bytes) -> dict[bytes, OSError]:
    """Gives the error of each step that failed. The others are done all the same."""
    errors: dict[bytes, OSError] = {}

    def each(paths: list[bytes], act: Callable[[bytes, PathEntry | None], None]) -> None:
        for path in paths:
            if path not in errors:
                try:
                    with _way_open(path):
                        act(path, steps[path].after)
                except OSError as error:
                    errors[path] = error

    def check(path: bytes, target: PathEntry | None) -> None:
        if target and target.blob:
            read(target.blob)

    def put(path: bytes, target: PathEntry | None) -> None:
        if target and not steps[path].before and os.path.lexists(path) and is_real(os.path.dirname(path)):
            if not (target.is_folder and stat.S_ISDIR(os.lstat(path).st_mode)):
                raise FileExistsError(errno.EEXIST, "another file has taken its place")
            if twin := twins.get(path):  # It could not be removed, since it holds other files too.
                os.rename(os.path.join(os.path.dirname(path), os.path.basename(twin)), path)
                errors.pop(twin, None)
        _put(path, target, read)

    order, spelling = sorted(steps), Spelling(root)
    twins = {path: twin for path in order if (twin := spelling.of(path)) != path and twin in steps}
    replaced = [path for path in order if steps[path].before]
    each(replaced, check)  # Nothing is removed for the sake of a copy that turns out to be damaged.
    each(replaced[::-1], _clear)
    each(order, put)
    each(order[::-1], _set_folder_mode)
    return errors


def _clear(path: bytes, target: PathEntry | None) -> None:
    """Remove what is in the way. A folder is removed only when it is empty."""
    status = os.lstat(path)
    if stat.S_ISDIR(status.st_mode):
        if not (target and target.is_folder):
            os.rmdir(path)
    elif not (target and _can_rewrite(status, target)):
        os.unlink(path)


def _can_rewrite(status: os.stat_result, target: PathEntry) -> bool:
    """Writing reaches a file's hard links too, which is right only if it had them before."""
    both_files = stat.S_ISREG(status.st_mode) and stat.S_ISREG(target.mode)
    return both_files and (status.st_nlink == 1 or status.st_ino == target.inode)


def _put(path: bytes, target: PathEntry | None, read: Callable[[str], bytes]) -> None:
    if target is None:
        return
    if not is_real(folder := os.path.dirname(path)):
        raise OSError("a folder above it has become a link")
    os.makedirs(folder, exist_ok=True)
    if target.is_folder:
        os.makedirs(path, 0o700, exist_ok=True)
    elif stat.S_ISLNK(target.mode):
        os.symlink(read(target.blob), path)
    elif os.path.islink(path):
        raise OSError("it has become a link")
    else:
        if os.path.exists(path) and not os.access(path, os.W_OK):
            os.chmod(path, 0o600)
        write_file(os.fsdecode(path), read(target.blob), 0o600)
        _set_mode(path, target)


def _set_folder_mode(path: bytes, target: PathEntry | None) -> None:
    if target and target.is_folder:
        _set_mode(path, target)


def _set_mode(path: bytes, target: PathEntry) -> None:
    if os.lstat(path).st_mode != target.mode:  # Only its owner may try.
        os.chmod(path, stat.S_IMODE(target.mode))


@contextmanager
def _way_open(path: bytes) -> Iterator[None]:
    """Make a read-only folder writable for as long as it takes to change a path in it."""
    folder = next((above for above in lineage(os.path.dirname(path)) if os.path.isdir(above)), b"/")
    if os.access(folder, os.W_OK | os.X_OK) or not is_real(folder):
        yield
        return
    mode = stat.S_IMODE(os.lstat(folder).st_mode)
    os.chmod(folder, mode | 0o700)
    try:
        yield
    finally:
        os.chmod(folder, mode)
