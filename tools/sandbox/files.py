"""What a confined command may do with each file, from the permission rules and the sandbox's settings."""

from __future__ import annotations

import glob
import os
import tempfile
import threading
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from itertools import accumulate, takewhile
from pathlib import Path

from permissions import Policy, globs
from permissions.folders import KEY_FILES
from permissions.path_rules import PathPattern
from permissions.paths import PROTECTED_FILES, protected_name, within
from tools.base import ToolError
from tools.concurrency import Value, in_thread
from tools.sandbox import git
from tools.sandbox.mounts import Mounts
from tools.sandbox.settings import SandboxSettings
from tools.sandbox.survey import HIDDEN, READ_ONLY, WRITABLE, MountSurvey

MAX_FOLDERS = 100_000
MAX_FOLDERS_OUTSIDE = 20_000

# Under the home folder.
CREDENTIALS = (
    ".ssh", ".gnupg", ".netrc", ".git-credentials", ".config/git/credentials", ".config/gh/hosts.yml",
    ".aws", ".azure", ".config/gcloud", ".kube", ".oci", ".docker/config.json", ".terraform.d/credentials.tfrc.json",
    ".vault-token", ".pypirc", ".cargo/credentials.toml", ".claude/.credentials.json", ".claude.json",
)  # fmt: skip


class FilePolicy:
    """Good for one set of rules, settings and working directories. `look` and `mounts` read the disk, and block."""

    def __init__(self, policy: Policy, settings: SandboxSettings) -> None:
        self._policy, self._settings = policy, settings
        self._reads, self._writes = policy.book.restrictions("read", "deny"), policy.book.restrictions("write", "deny")
        self._has_exemptions = any(entry.exempts for entry in self._writes.entries)
        files = settings.filesystem
        self.working = policy.working_directories()
        # Links are resolved once: a command could swap a writable folder for a link to anywhere.
        repositories = filter(None, map(git.folder_of, self.working))
        self._repositories = [folder for folder in repositories if not self.is_working(folder)]
        self.writable = [*self.working, *self._repositories, *self._resolved(files.allow_write)]
        self._reopened = self._resolved(files.allow_read)
        self._no_read = self._patterns([*files.deny_read, *(file.path for file in settings.credentials.files)])
        self._no_write = self._patterns(files.deny_write)
        self._restrictions = [*self._no_read, *self._no_write]
        self._restrictions += [
            pattern for entry in self._writes.entries if not entry.exempts for pattern in entry.patterns
        ]
        self._searched = [
            p for p in self._restrictions if p.segments and (set(p.segments) != {"**"} or self._has_exemptions)
        ]
        self._inside = [self._survey(root, MAX_FOLDERS) for root in self.working]
        self._outside = [self._survey(root, MAX_FOLDERS_OUTSIDE, quiet=True) for root in self._roots_outside()]
        self._looking = threading.Lock()

    def look(self) -> dict[str, int]:
        """Each path whose level is not its folder's, and each `.git`."""
        with self._looking:
            return {path: level for one in (*self._outside, *self._inside) for path, level in one.look().items()}

    async def looking(self, work: Callable[[], Value]) -> Value:
        """Do work that calls `look`. A thread costs more than that work, unless there are folders to list."""
        is_current = False
        if self._looking.acquire(blocking=False):
            try:
                is_current = all(one.is_current() for one in (*self._outside, *self._inside))
            finally:
                self._looking.release()
        return work() if is_current else await in_thread(work)

    def mounts(self, own: list[str], read_only: list[str], session: Path) -> Mounts:
        """`own` are the sandbox's writable folders, and `session` is that of the session that runs the command."""
        mounts = Mounts([*own, *(path for path in self.writable if os.path.realpath(path) == path)], self.look())
        found = dict.fromkeys(self._repositories, WRITABLE)
        for path in (*self.writable, *(pattern.base for pattern in self._restrictions)):
            if path and (level := self._denied(path, os.path.isdir(path) or not os.path.exists(path))):
                found[path] = level
        found |= mounts.surveyed
        if crowded := next((survey.root for survey in self._inside if not survey.is_complete), None):
            raise ToolError(f"{crowded} is past the sandbox's limit of {MAX_FOLDERS:,} folders. Work in a smaller one.")
        for path, level in found.items():
            self._mount(mounts, path, level)
        policy = self._policy
        for file in (*read_only, *policy.settings_files, *filter(None, [policy.state])):
            mounts.restrict(str(file), READ_ONLY)
        self._hide_state(mounts, read_only, session)
        self._hide_credentials(mounts)
        return mounts

    @property
    def hidden_by_settings(self) -> tuple[list[PathPattern], list[str]]:
        """What the sandbox hides without a Read deny, and the paths that it opens again."""
        return self._no_read, self._reopened

    def is_denied(self, path: str) -> bool:
        """Whether a rule or a setting keeps it from being written."""
        return self._denied(path, os.path.isdir(path)) != WRITABLE

    def unlock(self, mounts: Mounts, paths: Iterable[str]) -> None:
        """Lift the protection that these files have by their names. That of a rule stays."""
        starts = {}
        for path in paths:
            root = max((root for root in self.working if path.startswith(f"{root}/")), key=len, default="")
            steps = [*accumulate(path[len(root) + 1 :].split("/"), lambda above, name: f"{above}/{name}")]
            protected = [*takewhile(lambda step: protected_name(f"/{step}"), reversed(steps))]
            start = f"{root}/{protected[-1]}" if protected else ""
            is_barred = self.is_denied(path) or mounts.level_of(path) == HIDDEN or "/.git/" in f"{path.lower()}/"
            if root and start and not is_barred:
                starts[path] = start
        mounts.unlock(starts)

    def why_hidden(self, path: str) -> str:
        if rule := self._reads.match(path, os.path.isdir(path)):
            return f"it is hidden by {rule}"
        if path in self._policy.key_files:
            return "the stored API key is never readable"
        return "it is hidden; adding it to sandbox.filesystem.allowRead would allow that"

    @property
    def partly_searched(self) -> list[str]:
        return [survey.root for survey in self._outside if not survey.is_complete]

    def _hide_state(self, mounts: Mounts, sourced: list[str], session: Path) -> None:
        """Transcripts and snapshots can hold a copy of any hidden file."""
        policy = self._policy
        needed = [*sourced, *map(str, (session, *policy.free_reads))]
        hidden = [*policy.records.paths]
        for state, is_whole in self._states.items():
            hidden += [f"{state}/{name}" for name in KEY_FILES]
            needed.append(f"{state}/plugins")
            if is_whole:
                hidden.append(state)
        readable = [path for path in map(os.path.realpath, needed) if mounts.level_of(path) != HIDDEN]
        for path in hidden:
            if os.path.exists(path) and not self._is_opened(path):
                mounts.restrict(path, HIDDEN)
        for path in sorted(readable):
            if mounts.level_of(path) == HIDDEN:
                mounts.set(path, READ_ONLY, movable=True)
        mounts.restrict(str(session / "backups"), HIDDEN)

    @cached_property
    def _states(self) -> dict[str, bool]:
        """The state folders, and whether each is hidden whole: REINS_HOME may name one that has other uses as well."""
        policy = self._policy
        others = [*map(os.path.realpath, (*self.writable, str(policy.home), str(policy.claude), tempfile.gettempdir()))]
        states = (os.path.realpath(folder) for folder in (policy.state, policy.home / ".reins") if folder)
        return {state: not any(within(other, state) for other in others) for state in states}

    def _is_opened(self, state: str) -> bool:
        """An entry for the home folder is too wide to mean the state in it."""
        if not self._reopened:
            return False
        folders = (os.path.realpath(folder) for folder in (self._policy.state, self._policy.claude) if folder)
        return state in self._reopened or any(within(state, one) for one in folders if one in self._reopened)

    def _hide_credentials(self, mounts: Mounts) -> None:
        """Only an `allowRead` entry for the very path, or for one inside it, opens a credential."""
        moved = [f"{self._policy.claude}/{name}" for name in (".credentials.json", ".claude.json")]
        for path in (*moved, *(f"{self._policy.home}/{name}" for name in CREDENTIALS)):
            if os.path.exists(path) and os.path.realpath(path) not in self._reopened:
                mounts.restrict(path, HIDDEN)
        for path in self._reopened:
            if mounts.level_of(path) == HIDDEN and path not in mounts.levels:
                mounts.set(path, self._denied(path, os.path.isdir(path)), movable=True)
        for path in self._policy.key_files:
            mounts.restrict(path, HIDDEN)

    def _mount(self, mounts: Mounts, path: str, level: int) -> None:
        if level == WRITABLE and (path in self._repositories or path.endswith("/.git")):
            mounts.hold(path)
            mounts.repositories.append(path)
            for control in git.controls(path):
                mounts.restrict(control, READ_ONLY)
        elif os.path.islink(path):
            if level > WRITABLE:
                mounts.restrict(path, level)
        else:
            # A protected name stays protected wherever its folder is moved.
            mounts.set(path, level, movable=not self._denied(path, True))

    def _survey(self, root: str, most: int, quiet: bool = False) -> MountSurvey:
        return MountSurvey(root, partial(self._level, root), self._enters, most, quiet)

    def _level(self, root: str, path: str, is_folder: bool, quiet: bool) -> int:
        if self._restrictions and (level := self._denied(path, is_folder)):
            return level
        name, inner = path.rpartition("/")[2], path[len(root) :]
        # Installed packages ship editor settings too. Freezing those would break every update of the packages.
        if quiet or (name == ".git" and is_folder) or ("/." not in inner and name.lower() not in PROTECTED_FILES):
            return WRITABLE
        return READ_ONLY if protected_name(inner) and path not in self.writable else WRITABLE

    def _denied(self, path: str, is_folder: bool) -> int:
        if any(pattern.matches(path, is_folder) for pattern in self._no_read) and not self._is_reopened(path):
            return HIDDEN
        if self._writes.match(path, is_folder):  # These include the Read denies.
            return HIDDEN if self._reads.match(path, is_folder) else READ_ONLY
        return READ_ONLY if any(pattern.matches(path, is_folder) for pattern in self._no_write) else WRITABLE

    def _enters(self, path: str, level: int, quiet: bool) -> bool:
        if level == HIDDEN and not self._has_exemptions and not any(within(inner, path) for inner in self._reopened):
            return False
        return not quiet or any(_reaches_below(pattern, path) for pattern in self._searched)

    def _roots_outside(self) -> list[str]:
        """Where patterns lead beyond the working directories. Secrets gather at home, so it gets its own search."""
        home = os.path.realpath(self._policy.home)
        roots = {os.path.realpath(pattern.base or "/") for pattern in self._searched}
        roots |= {home for root in roots if within(home, root)}
        return sorted(root for root in roots if not self.is_working(root) and os.path.isdir(root))

    def is_working(self, path: str) -> bool:
        return any(within(path, root) for root in self.working)

    def _is_reopened(self, path: str) -> bool:
        return any(within(path, folder) for folder in self._reopened)

    def _absolute(self, written: str) -> str:
        """Unlike in a rule, a leading `/` is the root of the file system here."""
        if written == "~" or written.startswith("~/"):
            written = f"{self._policy.home}{written[1:]}"
        return "/" + os.path.normpath(os.path.join(self._policy.root, written.removesuffix("/**"))).lstrip("/")

    def _resolved(self, written: Iterable[str]) -> list[str]:
        paths = map(self._absolute, written)
        return [os.path.realpath(path) for one in paths for path in (glob.glob(one) if "*" in one else [one])]

    def _patterns(self, written: Iterable[str]) -> list[PathPattern]:
        patterns = []
        for path in map(self._absolute, written):
            base = os.path.dirname(path.partition("*")[0]) if "*" in path else path
            segments = [globs.escape(name).replace("\\*", "*") for name in path[len(base) :].split("/") if name]
            patterns.append(PathPattern(os.path.realpath(base), segments))
        return patterns


def _reaches_below(pattern: PathPattern, folder: str) -> bool:
    depth = folder[len(pattern.base) :].count("/")
    return pattern.may_match_below(folder) and ("**" in pattern.segments or depth < len(pattern.segments))
