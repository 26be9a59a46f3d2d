"""Where a path really leads, and which paths are protected."""

from __future__ import annotations

import os
import stat

from msgspec import Struct

_MAX_LINKS = 40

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
    names = tuple(dict.fromkeys([*hops, final]))
    return Location(written, final, names, is_folder, stat.S_ISREG(mode), _folds_case(existing))


def within(path: str, folder: str, fold: bool = False) -> bool:
    """Whether `path` is `folder` or lies under it, by whole segments."""
    if fold:
        path, folder = folded(path), folded(folder)
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def folded(text: str) -> str:
    """A name as a case-insensitive file system compares it."""
    if text.isascii():
        return text.lower()
    import unicodedata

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


def _folds_case(existing: str) -> bool:
    folder, _, name = existing.rpartition("/")
    try:
        return os.path.samestat(os.lstat(f"{folder}/{name.swapcase()}"), os.lstat(existing))
    except OSError:
        return False
