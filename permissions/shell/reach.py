"""Lists the files that a recursive command would really visit."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator

from permissions import globs, paths
from permissions.git_layout import index_file, is_top, read_small, top_of
from permissions.paths import Location
from permissions.shell.model import Listing, Reach

MAX_ENTRIES = 20_000
_MAX_ARCHIVE_BYTES = 200 * 2**20

Ignores = list[tuple[str, globs.Pattern]]
"""Each pattern with the folder that it counts from."""


class TooMany(Exception):
    """A walk passed MAX_ENTRIES."""


def walk(root: str, reach: Reach) -> Iterator[tuple[str, bool, bool]]:
    """Each entry under `root`: its relative path, whether it is a folder, and whether it is a link."""
    top = top_of(root)
    index = _index(top) if reach.tracked and top else b""
    names = () if index is None else tuple(name for name in reach.ignore_files if top or name != ".gitignore")
    inherited: Ignores = []
    folder = root
    while names and top and folder != top:
        folder = os.path.dirname(folder)
        inherited = _ignores(folder, names) + inherited
    pending, count = [("", inherited, 1)], 0
    while pending:
        prefix, ignores, depth = pending.pop()
        folder = os.path.join(root, prefix)
        if names:
            nested = prefix and is_top(folder)
            ignores = ([] if nested else ignores) + _ignores(folder, names)
        for entry in _entries(folder) if reach.max_depth is None or depth <= reach.max_depth else ():
            count += 1
            if count > MAX_ENTRIES:
                raise TooMany
            is_link = entry.is_symlink()
            is_folder = os.path.isdir(entry.path) if is_link and reach.follows_links else not is_link and entry.is_dir()
            taken = reach.choose(prefix + entry.name, is_folder) if reach.choose else None
            if taken is None:
                taken = _unignored(ignores, entry.path, is_folder)
                if index and top and os.fsencode(entry.path[len(top) + 1 :]) + (b"/" if is_folder else b"\0") in index:
                    taken = True
            if taken is None:
                taken = (reach.hidden or not entry.name.startswith(".")) and not (
                    reach.tracked and entry.name == ".git"
                )
            if taken:
                yield prefix + entry.name, is_folder, is_link
                if is_folder:
                    pending.append((f"{prefix}{entry.name}/", ignores, depth + 1))


def archive_names(path: str) -> Iterator[tuple[str, bool, bool]]:
    """The same for a tar file. Raises TooMany as well when it cannot be listed."""
    import tarfile

    if not os.path.isfile(path):
        raise TooMany
    try:
        with tarfile.open(path) as archive:
            for count, member in enumerate(archive):
                if count >= MAX_ENTRIES or member.offset_data + member.size > _MAX_ARCHIVE_BYTES:
                    raise TooMany
                yield member.name, member.isdir(), True
    except (tarfile.TarError, OSError, EOFError):
        raise TooMany from None


def _index(top: str) -> bytes | None:
    """Git's index holds each tracked path as plain bytes. None when it is compressed, or too large to search."""
    limit = 2**19
    data = read_small(index_file(top), limit)
    return None if data[7:8] == b"\4" or len(data) == limit else data


def _ignores(folder: str, names: tuple[str, ...]) -> Ignores:
    text = "\n".join(os.fsdecode(read_small(os.path.join(folder, name))) for name in names)
    lines = (line.rstrip() for line in text.split("\n"))
    return [(os.path.join(folder, ""), globs.Pattern(line)) for line in lines if line and line[0] != "#"]


def _unignored(ignores: Ignores, path: str, is_folder: bool) -> bool | None:
    return next((line.negated for base, line in reversed(ignores) if line.names(path[len(base) :], is_folder)), None)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []


def listed_places(listing: Listing) -> Iterator[tuple[str, Location]]:
    """Each name as it is printed, and where it leads."""
    for root in listing.roots:
        top = paths.locate(os.path.join(listing.cwd, root))
        if not listing.prints or listing.prints(root, top.is_folder):
            yield root, top
        for relative, is_folder, is_link in walk(top.final, listing.reach):
            name = os.path.join(root, relative)
            if listing.prints and not listing.prints(name, is_folder):
                continue
            linked = is_link or listing.reach.follows_links
            yield name, paths.locate(os.path.join(listing.cwd, name)) if linked else top.below(relative, is_folder)
            for word in name.split()[1:]:  # Without -0, xargs splits a name at its blanks.
                if os.path.lexists(os.path.join(listing.cwd, word)) or word.startswith("--"):
                    yield word, paths.locate(os.path.join(listing.cwd, word))
            for word in name.split() if listing.some_of else ():  # A substitution also expands the globs in a name.
                for match in () if globs.is_literal(word) else glob.glob(word, root_dir=listing.cwd):
                    yield match, paths.locate(os.path.join(listing.cwd, match))
