"""What the model is told about the git repository that it works in."""

from __future__ import annotations

import os
import time

from agent.core.feature import Feature, Told
from agent.core.session import Session
from agent.options import Options
from agent.text import escape_controls
from permissions import Policy
from permissions.git_layout import head_of, top_of
from tools.git_status import GitStatus

GIT_WAIT_SECONDS = 0.1
FRESH_SECONDS = 10
MOST_CHANGES = 20
LONGEST_LINE = 120

CONDUCT = (
    "Git: when asked to commit, look at the diff, stage your files by name, and write the message in the style of the "
    "log. Unless told to, never amend, force, reset or stash work away, skip a hook, or change git's configuration. "
    "If a hook fails, there is no commit yet: fix the cause and commit again. Interactive commands cannot run."
)


class Repository(Feature):
    """Where git is too slow for the first request, the changed files follow with a later one."""

    def __init__(self, session: Session, options: Options) -> None:
        self._session = session
        self._status = options.git_status
        is_included = session.config.get("includeGitInstructions", bool, True)
        is_off = session.workspace.switch("CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS", not is_included)
        self._is_wanted = not (is_off or options.is_minimal)
        self._advises = options.local is None

    async def before_turn(self) -> None:
        workspace, status = self._session.workspace, self._status
        if self._session.history.entries or not self._is_wanted:
            await self.close()
            return
        root = str(workspace.root)
        if not (status and status.top == top_of(root) and time.monotonic() - status.began < FRESH_SECONDS):
            await self.close()
            self._status = GitStatus.start(root, workspace.env, GIT_WAIT_SECONDS)
        if self._status:
            await self._status.wait()

    def opening(self) -> str:
        root = str(self._session.workspace.root)
        if not (self._is_wanted and (top := top_of(root))):
            return ""
        lines = [f"Repository: {top}"] if top != root else []
        if head := head_of(top):
            branch = head.removeprefix("ref: refs/heads/")
            lines.append(f"Branch: {_plain(branch)}" if branch != head else f"HEAD is detached at {_plain(head[:12])}")
        if (status := self._status) and not self._session.history.entries:
            lines.append(self._changes(status, "at the start"))
            if commits := status.commits:
                lines += ["Latest commits:", *map(_plain, commits)]
        return "\n".join(filter(None, [*lines, CONDUCT if self._advises else ""]))

    def news(self, told: Told) -> str:
        return self._changes(self._status, "just after the start") if self._status and not told.afresh else ""

    async def close(self) -> None:
        if self._status:
            self._status.close()
            self._status = None

    def _changes(self, status: GitStatus, when: str) -> str:
        """Empty until git is done. They are told once."""
        if not status.poll():
            return ""
        self._status, policy = None, self._session.workspace.policy
        if (changes := status.changes) is None or policy.hides("Read"):
            return ""
        if not changes and not status.is_cut:
            return f"No file had uncommitted changes {when}."
        readable = _readable(changes, status.top, policy)
        lines = [_plain(f"{letters} {name}") for letters, name in readable[:MOST_CHANGES]]
        if more := len(readable) - len(lines):
            lines.append(f"and {'over ' if status.is_cut else ''}{more:,} more")
        return "\n".join([f"Uncommitted {when}, as in git status --short:", *lines]) if lines else ""


def _readable(changes: list[tuple[str, str]], top: str, policy: Policy) -> list[tuple[str, str]]:
    """An untracked folder ends in a slash. It is left out if all that it may hold would be."""
    if not (hidden := policy.search_filter()):
        return changes
    paths = (os.path.join(top, f"{name}*" if name.endswith("/") else name) for _, name in changes)
    return [change for change, path in zip(changes, paths, strict=True) if not hidden(path)]


def _plain(text: str) -> str:
    """Names and subjects are other people's words. They get one line, and cannot end the note that they stand in."""
    line = escape_controls(text[:LONGEST_LINE]).replace("\n", "\\n").replace("<", "&lt;")
    return f"{line}..." if len(text) > LONGEST_LINE else line
