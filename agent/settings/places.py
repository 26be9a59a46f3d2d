"""Where settings, state and the project are. Git's own files are read directly: git is slow to start, and it obeys
the configuration of a repository that nobody has trusted yet."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from permissions.paths import real_path

MANAGED = Path("/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code")
PROJECT_FILE = ".claude/settings.json"
LOCAL_FILE = ".claude/settings.local.json"


class Places(Struct, frozen=True):
    home: Path
    state: Path
    """Our own folder."""
    claude: Path
    """Claude Code's folder, which is only ever read."""
    claude_state: Path
    managed: Path
    launch: Path
    checkout: Path
    """The top of the working tree around `launch`; without one, `launch` itself."""
    project: Path
    """What trust is keyed on: `checkout`, or for a linked worktree its main checkout."""

    @property
    def project_folders(self) -> list[Path]:
        """The folders whose `.claude` belongs to the project, outermost first."""
        return list(dict.fromkeys((self.checkout, self.launch)))


def find_places(cwd: Path, environ: Mapping[str, str]) -> Places:
    home = Path(real_path(environ.get("HOME") or Path.home()))
    launch = Path(real_path(cwd))  # Trust and sessions are kept under this name, so a folder must have only one.

    def folder(variable: str, default: str) -> Path:
        return locate(environ.get(variable) or default, launch, home)

    state, claude = folder("REINS_HOME", "~/.reins"), folder("CLAUDE_CONFIG_DIR", "~/.claude")
    claude_state = (claude if environ.get("CLAUDE_CONFIG_DIR") else home) / ".claude.json"
    if environ.get("CLAUDE_CONFIG_DIR") and any(_same_folder(claude, ours) for ours in (state, home / ".reins")):
        # That shows our sessions to tools made for Claude Code. The user's configuration has not moved.
        claude, claude_state = home / ".claude", home / ".claude.json"
    checkout = _checkout(launch, home)
    return Places(
        home=home,
        state=state,
        claude=claude,
        claude_state=claude_state,
        managed=MANAGED,
        launch=launch,
        checkout=checkout,
        project=_main_checkout(checkout),
    )


def locate(text: str, base: Path, home: Path) -> Path:
    """A path as a user writes it: absolute, from `~`, or from `base`."""
    return home / text[2:] if text == "~" or text.startswith("~/") else base / text


def git_folder(checkout: Path) -> Path | None:
    """The folder that holds this working tree's index."""
    marker = checkout / ".git"
    return marker if os.path.isdir(marker) else _follow(marker, b"gitdir: ")


def _same_folder(one: Path, other: Path) -> bool:
    if os.path.exists(one) and os.path.exists(other):
        return one.samefile(other)
    return os.path.realpath(one) == os.path.realpath(other)


def _checkout(launch: Path, home: Path) -> Path:
    for folder in (launch, *launch.parents):
        # A repository of dotfiles must not turn every download under the home folder into one trusted project.
        if folder == home:
            break
        if os.path.lexists(folder / ".git"):
            return folder
    return launch


def _main_checkout(checkout: Path) -> Path:
    git = git_folder(checkout)
    if git is None or git.parts[-3:-1] != (".git", "worktrees"):
        return checkout
    # Any archive can hold a `.git` file that names a trusted repository, so the repository must name it back.
    return git.parents[2] if _follow(git / "gitdir") == checkout / ".git" else checkout


def _follow(pointer: Path, prefix: bytes = b"") -> Path | None:
    if not os.path.isfile(pointer):
        return None
    try:
        with pointer.open("rb") as file:
            target = file.readline(8192).strip().removeprefix(prefix)
        return Path(os.path.realpath(pointer.parent / os.fsdecode(target)))
    except (OSError, ValueError):
        return None
