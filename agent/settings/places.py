"""Where settings, state and the project are."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from agent import UserError
from permissions.git_layout import (
    is_linked_worktree,
    shared_folder,
    top_of,
)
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
    config_root: Path | None = None
    """The main checkout, where it alone is to configure a session that works in one of its worktrees."""

    @property
    def project_folders(self) -> list[Path]:
        """The folders whose `.claude` belongs to the project, outermost first."""
        return [self.config_root] if self.config_root else list(dict.fromkeys((self.checkout, self.launch)))

    @property
    def project_dir(self) -> Path:
        """What hooks, skills, plugins and servers get as CLAUDE_PROJECT_DIR."""
        return self.config_root or self.launch


def find_places(cwd: Path, environ: Mapping[str, str], config_root: str | None = None) -> Places:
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
    project = _main_checkout(checkout)
    if config_root is not None and not _same_folder(locate(config_root, launch, home), project):
        raise UserError(f"--project-config-root: {launch} is neither in {config_root} nor in a worktree of it.")
    return Places(
        home=home,
        state=state,
        claude=claude,
        claude_state=claude_state,
        managed=MANAGED,
        launch=launch,
        checkout=checkout,
        project=project,
        config_root=None if config_root is None else project,
    )


def locate(text: str, base: Path, home: Path) -> Path:
    """A path as a user writes it: absolute, from `~`, or from `base`."""
    return home / text[2:] if text == "~" or text.startswith("~/") else base / text


def _same_folder(one: Path, other: Path) -> bool:
    if os.path.exists(one) and os.path.exists(other):
        return one.samefile(other)
    return os.path.realpath(one) == os.path.realpath(other)


def _checkout(launch: Path, home: Path) -> Path:
    top = Path(top_of(str(launch)) or launch)
    # A repository of dotfiles must not turn every download under the home folder into one trusted project.
    return launch if launch.is_relative_to(home) and home.is_relative_to(top) else top


def _main_checkout(checkout: Path) -> Path:
    shared = Path(shared_folder(str(checkout)))
    return shared.parent if shared.name == ".git" and is_linked_worktree(str(checkout)) else checkout
