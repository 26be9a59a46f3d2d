"""`/tmp` on Linux. Commands get a folder of the session's in its place, and the two are kept in step.

Every name is on both sides: as the entry itself on one, and as a link to it on the other. From the inside, those
links lead into a read-only mount of the real `/tmp`, so one mount guards all that others have there or will have.
The session's entries are inside while a command runs, and move out when none does.

An overlay cannot do this job. It goes on showing files that have since been replaced, takes writes to those of others,
and cannot be made at all where something is mounted under `/tmp`, as on WSL.
"""

from __future__ import annotations

import asyncio
import errno
import fcntl
import os
import stat
import tempfile
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from itertools import islice

from tools.concurrency import in_thread, try_lock
from tools.files.disk import birth_time
from tools.sandbox.changes import ENTRIES, OVERFLOW, Inotify
from tools.sandbox.made import SessionFiles
from tools.sandbox.mounts import Mounts
from tools.sandbox.new_files import blocked_name
from tools.sandbox.shared_temp import SharedTemp
from tools.sandbox.survey import HIDDEN, READ_ONLY, WRITABLE
from tools.shell.process import SETTLE
from tools.shell.runner import Launch

MOST_MOVED = 16
"""Each costs the next command a little. Older entries stay inside until the session ends."""
POLL_SECONDS = 0.25
"""Without inotify."""
MODE = 0o1777
PREFIX = "reins-"

Identity = tuple[int, int | None]


class PrivateTemp(SharedTemp):
    def __init__(self, made: SessionFiles, report: Callable[[str], None]) -> None:
        super().__init__(made)
        self._report = report
        self._base = ""
        """Our folder in `/tmp`. On both sides, `own` and `others` in it lead to the two kinds of entry."""
        self._lock = -1
        """Held while we live, so that a later session can tell a folder that was left behind."""
        self._inside: dict[str, None] = {}
        """The session's entries that are inside, the newest last."""
        self._moved_out: dict[str, Identity | None] = {}
        self._links: dict[str, str] = {}
        """Where each link that we made inside leads."""
        self._mount_points: dict[str, Identity | None] = {}
        """Entries that are mounted, as `cp -r` or `mv` would take a link for the thing itself."""
        self._denied: set[str] = set()
        self._working: set[str] = set()
        """Entries that became a working directory while they were inside. Those must keep their real path."""
        self._running: dict[Mounts, tuple[int, asyncio.Future[None]]] = {}
        self._inotify: Inotify | None = None
        self._polling: asyncio.TimerHandle | None = None
        self._has_told_of_removal = False

    async def start(self) -> None:
        """If there is no room for our folder, `/tmp` stays read-only."""
        with suppress(OSError):
            await in_thread(self._create)
        if self._inotify:
            asyncio.get_running_loop().add_reader(self._inotify.descriptor, self._catch_up)

    def arguments(self, launch: Launch, mounts: Mounts) -> list[str]:
        """Get ready for a command, and give its mounts as arguments for bubblewrap."""
        self._catch_up()
        if not self._base or self._base not in mounts.of_others:
            return mounts.arguments()
        self._has_told_of_removal = False
        self._denied = {name for folder, name in map(os.path.split, mounts.unmountable) if folder == self.folder}
        self._working |= {self._name(path, self._own) for path in mounts.writable if path.startswith(f"{self._own}/")}
        self._move_in(but=mounts.of_others | self.entries(mounts.writable))
        view = mounts.moved(self._own, self.folder)
        del view.levels[self._base]
        self._make_mount_points(view)
        # The second way in to the real folder must not lead past what hides a file.
        hidden = self.entries([self._base, *(path for path, level in view.levels.items() if level == HIDDEN)])
        arguments = [*view.arguments(), "--perms", "0555", "--tmpfs", self._base]
        arguments += ["--symlink", self.folder, self._own, "--ro-bind", self.folder, self._others]
        for path in sorted(path for path in hidden if not os.path.islink(path)):
            cover = ["--perms", "0555", "--tmpfs"] if os.path.isdir(path) else ["--ro-bind", os.devnull]
            arguments += [*cover, f"{self._others}/{self._name(path)}"]
        launch.descriptors.append(self._follow(mounts))
        return [*arguments, "--sync-fd", str(launch.descriptors[-1])]

    async def settle(self, mounts: Mounts) -> None:
        if running := self._running.get(mounts):
            await asyncio.wait([running[1]], timeout=SETTLE)
        self._catch_up()

    def close(self) -> None:
        """Nothing of a command's is deleted. What cannot move out stays in our folder, and keeps its link."""
        for mounts in list(self._running):
            self._on_last_exit(mounts)
        if self._inotify:
            asyncio.get_running_loop().remove_reader(self._inotify.descriptor)
            self._inotify.close()
            self._inotify = None
        if not self._base:
            return
        self._catch_up()
        for name in list(self._inside):
            self._move_out(name)
        for name in list(self._mount_points):
            self._drop_mount_point(name)
        base, self._base = self._base, ""
        for name in self._links:
            with suppress(OSError):
                os.unlink(f"{self._own}/{name}")
        _remove_base(base, self._own, base)
        os.close(self._lock)

    def _create(self) -> None:
        for name in os.listdir(self.folder):
            if name.startswith(PREFIX):
                with suppress(OSError):
                    _clear_abandoned(f"{self.folder}/{name}")
        base = tempfile.mkdtemp(prefix=PREFIX, dir=self.folder)
        self._lock = os.open(f"{base}/lock", os.O_CREAT | os.O_RDWR, 0o600)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        self._own, self._others = f"{base}/own", f"{base}/others"
        os.makedirs(f"{self._own}/{os.path.basename(base)}")
        os.symlink(self.folder, self._others)
        self._base, self._made.private_temp = base, self._own
        inotify = None
        with suppress(OSError):
            inotify = Inotify()
        is_watched = inotify and inotify.add(self.folder, ENTRIES) >= 0
        self._reconcile_all(os.listdir(self.folder))
        # Only now, or we would hear of each link that we have just made.
        if inotify and is_watched and inotify.add(self._own, ENTRIES) >= 0:
            self._inotify = inotify

    def _open(self, mounts: Mounts, named: set[str]) -> None:
        if not self._base:
            return
        self._catch_up()
        restricted = self.entries(mounts.levels)
        real = (path for path in named | restricted if os.path.exists(path) and not os.path.islink(path))
        mounts.guard(path for path in real if not self._is_own(path))
        mounts.of_others.add(self._base)
        mounts.levels |= {self.folder: WRITABLE, self._base: READ_ONLY, self._own: WRITABLE}

    def _is_own(self, path: str) -> bool:
        """Of an entry that is outside."""
        name = self._name(path)
        return (name in self._moved_out and self._moved_out[name] == _identity(path)) or self._made.was_written(path)

    def _follow(self, mounts: Mounts) -> int:
        """A descriptor that bubblewrap keeps open for as long as a process lives inside, such as a daemon."""
        ours, theirs = os.pipe()
        loop = asyncio.get_running_loop()
        loop.add_reader(ours, self._on_last_exit, mounts)
        self._running[mounts] = ours, loop.create_future()
        if not self._inotify and not self._polling:
            self._poll()
        return theirs

    def _poll(self) -> None:
        self._catch_up()
        self._polling = asyncio.get_running_loop().call_later(POLL_SECONDS, self._poll)

    def _on_last_exit(self, mounts: Mounts) -> None:
        descriptor, ended = self._running.pop(mounts)
        asyncio.get_running_loop().remove_reader(descriptor)
        os.close(descriptor)
        ended.set_result(None)
        self._catch_up()
        if self._running:
            self._keep_mount_points(set())
            return
        if self._polling:
            self._polling.cancel()
            self._polling = None
        for name in [*islice(reversed(self._inside), MOST_MOVED)][::-1]:
            if name not in self._working:
                self._move_out(name)

    def _catch_up(self) -> None:
        if not self._base:
            return
        with suppress(OSError):
            if stat.S_IMODE(os.stat(self._own).st_mode) != MODE:  # A command can change it.
                os.chmod(self._own, MODE)
        events = set(self._inotify.take()) if self._inotify else {(OVERFLOW, "")}
        names = {name for _, name in events if name}
        if (OVERFLOW, "") in events:
            with suppress(OSError), os.scandir(self._own) as entries:
                links = {entry.name: entry.is_symlink() for entry in entries}
                names |= links.keys() ^ os.listdir(self.folder)
                names |= {*self._inside, *(name for name, is_link in links.items() if not is_link)}
        self._reconcile_all(names)

    def _reconcile_all(self, names: Iterable[str]) -> None:
        for name in names:
            if f"{self.folder}/{name}" != self._base:
                with suppress(OSError):  # Somebody has changed it meanwhile, which brings us back here.
                    self._reconcile(name)

    def _reconcile(self, name: str) -> None:
        """Make the two sides agree about one name. Where both have an entry, that of the outside keeps it."""
        inside, outside = f"{self._own}/{name}", f"{self.folder}/{name}"
        if name in self._mount_points:
            if self._mount_points[name] == _identity(outside) and _is_mount_point(inside):
                return
            self._drop_mount_point(name)
        here, there, linked = _link_text(inside), _link_text(outside), self._links.pop(name, None)
        is_outside = there not in (None, inside)
        if here not in (None, linked):
            if not is_outside and name not in self._denied:
                self._inside[name] = None
                if there is None:
                    os.symlink(inside, outside)
                return
            self._set_aside(name, "is not the session's own" if is_outside else "is denied")
            here = None
        elif here is None and linked and is_outside and not self._has_told_of_removal:
            self._has_told_of_removal = True
            self._report(f"{outside} is still there: commands cannot remove what others keep in {self.folder}.")
        self._inside.pop(name, None)
        if there == inside:
            os.unlink(outside)
        wanted = (there or f"{self._others}/{name}") if is_outside else None
        if here and here != wanted:
            os.unlink(inside)
        if wanted:
            self._links[name] = wanted
            if here != wanted:
                os.symlink(wanted, inside)

    def _set_aside(self, name: str, why: str) -> None:
        aside = blocked_name(name, self._own, self.folder)
        os.rename(f"{self._own}/{name}", f"{self._own}/{aside}")
        self._report(f"{self.folder}/{name} {why}, so what a command put in its place is now {self.folder}/{aside}")
        self._reconcile(aside)

    def _move_in(self, but: set[str]) -> None:
        written = self.entries(self._made.written)
        for path in [*(f"{self.folder}/{name}" for name in self._moved_out), *written]:
            name = self._name(path)
            if path not in but and name not in self._inside and self._is_own(path):
                self._drop_mount_point(name)
                self._move(name, path, f"{self._own}/{name}")
        self._moved_out.clear()

    def _move_out(self, name: str) -> None:
        outside = f"{self.folder}/{name}"
        if self._move(name, f"{self._own}/{name}", outside):
            self._moved_out[name] = _identity(outside)
            self._made.keep(outside)

    def _move(self, name: str, source: str, target: str) -> bool:
        """Put an entry in the place of the link to it, and link back."""
        link = self._links.pop(name, source)
        try:
            if _link_text(target) not in (link, None):
                return False
            _rename(source, target)
            self._made.moved(source, target)
            return True
        except OSError:
            return False
        finally:
            self._reconcile_all([name])

    def _make_mount_points(self, view: Mounts) -> None:
        """Mount what the command needs, and what is a mount point for the sake of another that runs."""
        wanted = {self._name(path) for path in self.entries(view.levels) - {self._base}} - self._inside.keys()
        self._keep_mount_points(wanted)
        for name in wanted - self._mount_points.keys():
            inside, outside = f"{self._own}/{name}", f"{self.folder}/{name}"
            if self._links.get(name) == f"{self._others}/{name}":
                with suppress(OSError):
                    os.unlink(inside)
                    del self._links[name]
                    # A command that began earlier has no mount here. It is to get an error, and not an empty file.
                    if os.path.isdir(outside):
                        os.mkdir(inside, 0)
                    else:
                        os.mknod(inside, stat.S_IFREG)
                    self._mount_points[name] = _identity(outside)
        for name in self._mount_points:
            view.guard([path := f"{self.folder}/{name}"])
            view.hold(path)

    def _keep_mount_points(self, wanted: set[str]) -> None:
        """Turn the others back into links, unless a running command needs them."""
        for mounts in self._running:
            wanted = wanted | {*map(self._name, self.entries(mounts.levels))}
        for name in self._mount_points.keys() - wanted:
            self._drop_mount_point(name)
            self._reconcile_all([name])

    def _drop_mount_point(self, name: str) -> None:
        inside = f"{self._own}/{name}"
        if self._mount_points.pop(name, None) and _is_mount_point(inside):
            with suppress(OSError):  # It is no longer empty.
                (os.rmdir if os.path.isdir(inside) else os.unlink)(inside)

    def _name(self, path: str, folder: str = "") -> str:
        return path[len(folder or self.folder) + 1 :].partition("/")[0]


def _clear_abandoned(base: str) -> None:
    """Move out the entries of a session that was killed. Raises OSError if `base` is no session's folder."""
    with ExitStack() as held:

        def pin(path: str, flags: int) -> int:
            """A command could make a folder that looks like one, and swap a part of it for a link meanwhile."""
            held.callback(os.close, handle := os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK))
            return handle

        pinned = f"/proc/self/fd/{pin(base, os.O_DIRECTORY)}"
        if os.stat(pinned).st_uid != os.getuid() or not try_lock(pin(f"{pinned}/lock", os.O_RDONLY)):
            return
        own = f"/proc/self/fd/{pin(f'{pinned}/own', os.O_DIRECTORY)}"
        for name in os.listdir(own):
            inside, outside = f"{own}/{name}", f"{os.path.dirname(base)}/{name}"
            with suppress(OSError):
                here, there = _link_text(inside), _link_text(outside)
                if there == f"{base}/own/{name}":
                    _rename(inside, outside)
                elif here and here in (f"{base}/others/{name}", there):
                    os.unlink(inside)
                elif _is_mount_point(inside):
                    (os.rmdir if os.path.isdir(inside) else os.unlink)(inside)
        _remove_base(base, own, pinned)


def _remove_base(base: str, own: str, folder: str) -> None:
    """`own` and `folder` lead to its two folders. They stay if anything of a command's is left there."""
    with suppress(OSError):
        os.rmdir(f"{own}/{os.path.basename(base)}")
    for remove, path in ((os.rmdir, "own"), (os.unlink, "others"), (os.unlink, "lock")):
        with suppress(OSError):
            remove(f"{folder}/{path}")
    with suppress(OSError):
        os.rmdir(base)


def _rename(source: str, target: str) -> None:
    """A folder cannot replace a link, nor change its parent while its owner may not write it."""
    with ExitStack() as afterwards:
        handle = os.open(source, os.O_PATH | os.O_NOFOLLOW)
        afterwards.callback(os.close, handle)
        if stat.S_ISDIR(mode := os.fstat(handle).st_mode):
            if not mode & stat.S_IWUSR:
                os.chmod(f"/proc/self/fd/{handle}", mode | stat.S_IWUSR)
                afterwards.callback(os.chmod, f"/proc/self/fd/{handle}", mode)
            with suppress(FileNotFoundError):
                os.unlink(target)
        os.rename(source, target)


def _link_text(path: str) -> str | None:
    """Empty if it is no link, and None if there is nothing."""
    try:
        return os.readlink(path)
    except FileNotFoundError:
        return None
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        return ""


def _identity(path: str) -> Identity | None:
    try:
        return os.lstat(path).st_ino, birth_time(path)
    except OSError:
        return None


def _is_mount_point(path: str) -> bool:
    """Whether it is still as we made it."""
    try:
        status = os.lstat(path)
    except OSError:
        return False
    return status.st_mode == stat.S_IFDIR or (status.st_mode == stat.S_IFREG and not status.st_size)
