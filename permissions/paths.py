"""Where a path really leads, and which paths are protected."""

from __future__ import annotations

import os
import stat
import unicodedata

from msgspec import Struct

_MAX_LINKS = 40
_DATA_VOLUME = "/system/volumes/data"  # macOS shows `/Users` and its like here too, with no link to tell.

# Writing these changes what git, a shell, an editor or a build tool runs later.
PROTECTED_FOLDERS = (
    ".git", ".config/git", ".claude", ".vscode", ".idea", ".husky", ".cargo", ".devcontainer", ".yarn", ".mvn",
)  # fmt: skip
PROTECTED_FILES = (
    ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".profile",
    ".zshrc", ".zshenv", ".zprofile", ".zlogin", ".zlogout", ".envrc", ".gitconfig", ".gitmodules",
    ".npmrc", ".yarnrc*", ".pnp.cjs", ".pnp.loader.mjs", ".pnpmfile.cjs", "bunfig.toml", ".bunfig.toml",
    ".bazelrc", ".bazelversion", ".bazeliskrc", ".pre-commit-config.yaml",
    "lefthook.yml", "lefthook.yaml", ".lefthook.yml", ".lefthook.yaml",
    "gradle-wrapper.properties", "maven-wrapper.properties", ".devcontainer.json", ".ripgreprc",
    "pyrightconfig.json", ".mcp.json", ".claude.json",
)  # fmt: skip
DEPENDENCIES = frozenset({"node_modules", ".venv", "venv", "site-packages", "__pycache__", ".tox", ".mypy_cache"})
"""Installed packages ship editor settings too, so the sandbox protects no file in these for its name."""
UNPROTECTED_FOLDER = ".claude/worktrees"
SETTINGS_NAMES = (".claude/settings.json", ".claude/settings.local.json")

_PROTECTED_PREFIXES = tuple(name[:-1] for name in PROTECTED_FILES if name.endswith("*"))


class Location(Struct, frozen=True):
    written: str
    """Absolute, with `.` and `..` removed as text."""
    final: str
    hops: tuple[str, ...]
    """Every name that the file goes by, from the written one through each link to the final one."""
    is_folder: bool = False
    is_file: bool = False
    folds_case: bool = False

    def below(self, relative: str, is_folder: bool) -> Location:
        """For a path with no link in it, which needs no look at the disk."""
        written, final, *hops = (f"{name.rstrip('/')}/{relative}" for name in (self.written, self.final, *self.hops))
        return Location(written, final, tuple(hops), is_folder, not is_folder, self.folds_case)


def locate(path: str, folder: bool = False) -> Location:
    """Follow an absolute path as the OS would. `folder` says what a missing path will become."""
    written = "/" + os.path.normpath(path).lstrip("/")
    hops, pending, here, links = [written], path.split("/")[::-1], "", 0
    mode, existing = stat.S_IFDIR, ""
    while pending:
        name = pending.pop()
        if name == "..":
            here, mode = here.rpartition("/")[0], stat.S_IFDIR
        elif name not in ("", "."):
            step = f"{here}/{name}"
            mode = mode and _mode(step)  # Nothing lies under a missing folder.
            if stat.S_ISLNK(mode) and links < _MAX_LINKS:
                links += 1
                if ".." not in pending:
                    hops.append(os.path.normpath("/".join([step, *pending[::-1]])))
                target = os.readlink(step)
                pending += target.split("/")[::-1]
                here, mode = "" if target.startswith("/") else here, stat.S_IFDIR
            else:
                here = step
                existing = step if mode and name != name.swapcase() else existing
    final = here or "/"
    is_folder = stat.S_ISDIR(mode) if mode else folder
    if within(final, _DATA_VOLUME, fold=True):
        hops.append(final[len(_DATA_VOLUME) :] or "/")
    names = tuple(dict.fromkeys([*hops, final]))
    return Location(written, final, names, is_folder, stat.S_ISREG(mode), _folds_case(existing))


def real_path(path: str | os.PathLike[str]) -> str:
    """The one name of a file: links are followed, and what exists is spelled as the disk spells it."""
    place = locate(os.path.join(os.getcwd(), path) if not os.path.isabs(path) else os.fspath(path))
    if not place.folds_case:
        return place.final
    real = "/"
    for name in place.final.split("/")[1:]:
        entries = _entries(real) if os.path.lexists(os.path.join(real, name)) else []
        if name not in entries:
            name = next((entry for entry in entries if folded(entry) == folded(name)), name)
        real = os.path.join(real, name)
    return real


def past_top_link(path: str) -> str:
    """An absolute path with its first name resolved. Such links are the system's own, as `/tmp` is on a Mac."""
    top, slash, rest = path[1:].partition("/")
    return os.path.realpath(f"/{top}") + slash + rest if os.path.islink(f"/{top}") else path


def is_top_level(path: str) -> bool:
    """`/private/etc` counts where `/etc` leads to it."""
    return path.count("/") == 1 or folded(past_top_link(f"/{os.path.basename(path)}")) == folded(path)


def within(path: str, folder: str, fold: bool = False) -> bool:
    """Whether `path` is `folder` or lies under it, by whole segments."""
    if fold:
        path, folder = folded(path), folded(folder)
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def folded(text: str) -> str:
    """A name as a case-insensitive file system compares it."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", text).casefold()


def protected_name(path: str) -> str | None:
    """The protected file or folder name in an absolute path. Letter case never matters here."""
    text = f"{folded(path)}/".replace(f"/{UNPROTECTED_FOLDER}/", "/")
    name = text[:-1].rpartition("/")[2]
    if name in PROTECTED_FILES or name.startswith(_PROTECTED_PREFIXES):
        return name
    return next((folder for folder in PROTECTED_FOLDERS if f"/{folder}/" in text), None)


def has_settings_name(path: str) -> bool:
    text = f"{folded(path)}/"
    return any(f"/{name}/" in text for name in SETTINGS_NAMES)


def _mode(path: str) -> int:
    try:
        return os.lstat(path).st_mode
    except OSError:
        return 0


def _entries(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _folds_case(existing: str) -> bool:
    folder, _, name = existing.rpartition("/")
    try:
        status = os.lstat(existing)
        # The name of a mount point lies on the disk around it.
        if stat.S_ISDIR(status.st_mode) and status.st_dev != os.lstat(folder or "/").st_dev:
            inner = next((entry for entry in _entries(existing) if entry != entry.swapcase()), None)
            if inner:
                folder, name, status = existing, inner, os.lstat(f"{existing}/{inner}")
        other = os.lstat(f"{folder}/{name.swapcase()}")
    except OSError:
        return False
    # Some network and FUSE disks give each spelling a number of its own.
    return os.path.samestat(other, status) or len({name, name.swapcase()} & set(_entries(folder or "/"))) == 1
