"""Instruction files: CLAUDE.md, AGENTS.md, rules and memory, each sent to the model once."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from agent import UserError
from agent.core.hooks import InstructionsLoaded
from agent.core.session_index import belongs_to_another, project_folder
from agent.definitions import start_of_memory
from agent.definitions.front_matter import Document, read_markdown
from agent.settings.places import locate
from permissions.globs import escape
from permissions.paths import real_path
from tools.search.patterns import compile_filter, compile_globs
from tools.variables import switch

if TYPE_CHECKING:
    from agent.settings.load import Config
    from permissions import Policy

PIECES = r"""(?msx)
    ^[ \t>]*+ (?P<fence>`{3,}+(?![^\n]*`)|~{3,}+) .*? (?:^[ \t>]*+ (?P=fence) [`~]*+ [ \t]*$ | \Z)
  | (?P<comment>^[ \t]*+ <!-- .*? (?:(?P<closed>-->) (?:[ \t]*\n)? | \Z))
  | <!-- [^\n]{0,1000}? -->
  | (?<!`) (?P<ticks>`++) (?:[^\n]|\n(?![ \t]*[\n`~])){1,1000}? (?<!`) (?P=ticks) (?!`)
  | (?<![^\s(*]) @ (?P<name>(?:\\[ ]|[^\s`])+)
"""

MAX_HOPS = 4
NAMES = ("CLAUDE.md", "AGENTS.md")
LOCAL_NAMES = ("CLAUDE.local.md", "AGENTS.local.md")

OPENING = "These are standing instructions from the user. Follow them. Where two disagree, the later one wins."
LATER = (
    "These instructions apply to the file that you just read or wrote. Follow them in it and in files like it, "
    "and correct what you wrote if it goes against them."
)


def scan(text: str) -> tuple[str, list[str]]:
    """The text without its block comments, and the `@names` that stand outside code and comments."""
    names = []

    def visit(piece: re.Match[str]) -> str:
        if piece["name"]:
            names.append(piece["name"].replace("\\ ", " "))
        return "" if piece["closed"] else piece[0]

    return (re.sub(PIECES, visit, text) if "@" in text or "<!--" in text else text).strip(), names


def imported_file(name: str, folder: Path, home: Path) -> Path | None:
    """The file that `@name` means. Most names are people or packages, and a sentence may end right after one."""
    for spelling in dict.fromkeys((name, name.partition("#")[0].rstrip(".,;:!?)*\"'"))):
        if os.path.isfile(path := locate(spelling, folder, home)):
            return path
    return None


def memory_is_on(config: Config) -> bool:
    wanted = "user" in config.sources and config.get("autoMemoryEnabled", bool, True)
    return wanted and not switch(config.env, "CLAUDE_CODE_DISABLE_AUTO_MEMORY")


class Origin(Struct, frozen=True):
    """Whose a file is."""

    scope: str
    folder: Path
    """Where it was looked for. A file that really lies elsewhere came through a link."""
    base: Path
    """What its `paths:` start from."""
    bound: Path | None = None
    """The folder that its links and imports may leave only in a trusted project."""


class WaitingRule(Struct):
    path: Path
    origin: Origin
    paths: re.Pattern[str]
    globs: list[str]


class InstructionFiles:
    def __init__(self, config: Config, policy: Policy) -> None:
        self.config, self.policy = config, policy
        self.loaded: list[Path] = []
        """The files sent so far. Store it with the conversation, and give it to `restore` on resume."""
        self.loads: list[InstructionsLoaded] = []
        """Why each file was taken, until someone empties the list."""
        self.only_managed = False
        self._cause = InstructionsLoaded("", "", "")
        self._sent: set[str] = set()
        self._waiting: list[WaitingRule] = []
        self._real_folders: dict[str, str] = {}
        self._searched: set[Path] = set()
        self._batch: dict[str, str] = {}

    def opening(self, reason: str = "session_start") -> str:
        """Everything for the start of a conversation, read afresh. What was sent before is forgotten."""
        self._reset([])
        self._cause = InstructionsLoaded(reason, "", "")
        if text := (self.config.managed("claudeMd", str) or "").strip():
            self._batch[text] = f'<instructions setting="claudeMd" scope="managed">\n{text}\n</instructions>'
        for path, origin in self._opening_files():
            self._offer(path, origin)
        self._add_memory()
        return self._flush(OPENING)

    def restore(self, loaded: Iterable[Path | str]) -> None:
        """Go on with a conversation in which `loaded` have been sent."""
        self._reset(list(map(Path, loaded)))
        for path, origin in self._opening_files():
            self._offer(path, origin, send=False)

    def for_path(self, path: Path) -> str:
        """What reading or writing `path` brings in: the files of the folders on its way, and the rules that match."""
        folder, name = os.path.split(path)
        if folder not in self._real_folders:
            self._real_folders[folder] = real_path(folder)
            self._cause = InstructionsLoaded("nested_traversal", "", "", None, str(path))
            self._search_down_to(Path(self._real_folders[folder]))
        if self._waiting:
            spellings = (os.path.normpath(path), os.path.join(self._real_folders[folder], name), real_path(path))
            for rule in [rule for rule in self._waiting if any(map(rule.paths.fullmatch, spellings))]:
                self._waiting.remove(rule)
                self._cause = InstructionsLoaded("path_glob_match", "", "", rule.globs, str(path))
                self._add(rule.path, rule.origin, self._open(rule.path, rule.origin))
        return self._flush(LATER) if self._batch else ""

    def _reset(self, loaded: list[Path]) -> None:
        self.loaded, self._sent = loaded, set(map(real_path, loaded))
        self._waiting, self._real_folders, self._searched = [], {}, set()

    def _search_down_to(self, folder: Path) -> None:
        root = self.policy.root
        for step in reversed((folder, *folder.parents)):
            if step not in self._searched and root in step.parents:
                self._searched.add(step)
                for path, origin in self._folder_files(step):
                    self._offer(path, origin)

    def _opening_files(self) -> Iterator[tuple[Path, Origin]]:
        places, root = self.config.places, self.policy.root
        yield from self._files(Origin("managed", places.managed, root), NAMES, ".claude/rules")
        if "user" in self.config.sources:
            for folder in (places.claude, places.state):
                yield from self._files(Origin("user", folder, root), NAMES, "rules")
        for folder in reversed((root, *root.parents)):
            # A worktree inside its main checkout has its own version of that one's files.
            replaced = folder == places.project != root and (places.checkout != folder or _is_worktree(root, folder))
            yield from (found for found in self._folder_files(folder) if not replaced or found[1].scope == "local")
        if switch(self.config.env, "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD"):
            for folder in self.policy.directories:
                yield from self._folder_files(Path(real_path(folder)))

    def _folder_files(self, folder: Path) -> Iterator[tuple[Path, Origin]]:
        places = self.config.places
        bound = places.checkout if folder.is_relative_to(places.checkout) else folder
        if "project" in self.config.sources:
            origin = Origin("project", folder, folder, bound)
            yield from self._files(origin, NAMES)
            if os.path.isdir(own := f"{folder}/.claude") and real_path(own) != real_path(places.claude):
                yield from self._files(origin, [f".claude/{name}" for name in NAMES], ".claude/rules")
        if "local" in self.config.sources:
            yield from self._files(Origin("local", folder, folder, bound), LOCAL_NAMES)

    def _files(self, origin: Origin, names: Iterable[str], rules: str = "") -> Iterator[tuple[Path, Origin]]:
        if origin.scope != "managed" and switch(self.config.env, "CLAUDE_CODE_DISABLE_CLAUDE_MDS"):
            return
        for name in names:
            if os.path.exists(path := f"{origin.folder}/{name}"):
                yield Path(path), origin
        if rules and os.path.isdir(top := origin.folder / rules):
            yield from ((path, origin) for path in self._rule_files(top, origin, set()))

    def _rule_files(self, folder: Path, origin: Origin, walked: set[str]) -> Iterator[Path]:
        if (real := real_path(folder)) in walked or not self._within_bounds(folder, real, origin):
            return
        walked.add(real)
        try:
            names = sorted(os.listdir(folder))
        except OSError as error:
            self._warn(f"{folder} cannot be read: {error.strerror}.")
            return
        for path in (folder / name for name in names):
            if os.path.isdir(path):
                yield from self._rule_files(path, origin, walked)
            elif path.suffix.lower() == ".md":
                yield path

    def _offer(self, path: Path, origin: Origin, *, send: bool = True) -> None:
        """Add a file now, or if it is a rule with `paths:`, keep it until a matching file is used."""
        if self.only_managed and origin.scope != "managed":
            return
        is_rule = path.parent not in (origin.folder, origin.folder / ".claude")
        if not (is_rule or send) or (document := self._open(path, origin)) is None:
            return
        globs = document.items("paths") if is_rule else []
        if globs and "**" not in globs:
            try:
                self._waiting.append(WaitingRule(path, origin, compile_filter(globs, str(origin.base)), globs))
            except ValueError as error:
                self._warn(f"{path}: a pattern in paths is not valid: {error}.")
        elif send:
            self._add(path, origin, document)

    def _add(self, path: Path, origin: Origin, document: Document | None, importers: tuple[Path, ...] = ()) -> None:
        if document is None:
            return
        text, names = scan(document.body)
        real = real_path(path)
        self._sent.add(real)
        self._queue(path, origin.scope, text)
        load = replace(self._cause, file_path=str(path), memory_type=origin.scope.title())
        if importers:
            load = replace(load, load_reason="include", globs=None, parent_file_path=str(importers[-1]))
        self.loads.append(load)
        for name in dict.fromkeys(names) if len(importers) < MAX_HOPS else ():
            folders = dict.fromkeys((Path(real).parent, path.parent))
            if found := next(filter(None, (imported_file(name, at, self.config.places.home) for at in folders)), None):
                self._add(found, origin, self._open(found, origin, imported=True), (*importers, path))

    def _open(self, path: Path, origin: Origin, *, imported: bool = False) -> Document | None:
        """None for a file that was sent already, or must not be."""
        real = real_path(path)
        if real in self._sent or self._is_excluded(path, real, origin) or not self._within_bounds(path, real, origin):
            return None
        pulled_in = imported or Path(real) != Path(real_path(origin.folder)) / path.relative_to(origin.folder)
        if pulled_in and self._is_restricted(path):
            self._warn(f"{path} is not loaded as instructions: a Read rule covers it.")
            return None
        try:
            return Document(read_markdown(path), path, strict=False)
        except UserError as error:
            self._warn(f"Not loaded as instructions: {error}")
            return None

    def _within_bounds(self, path: Path, real: str, origin: Origin) -> bool:
        if origin.bound is None or Path(real).is_relative_to(origin.bound) or self.config.trusted:
            return True
        self._warn(f"{path} is not loaded as instructions: it leads out of an untrusted project. --trust allows it.")
        return False

    def _is_restricted(self, path: Path) -> bool:
        hidden = self.policy.search_filter()
        return self.policy.hides("Read") or bool(hidden and hidden(str(path)))

    def _is_excluded(self, path: Path, real: str, origin: Origin) -> bool:
        excludes = self._excludes
        return bool(
            excludes and origin.scope != "managed" and any(excludes.fullmatch(name[1:]) for name in (str(path), real))
        )

    @cached_property
    def _excludes(self) -> re.Pattern[str] | None:
        if not (globs := self.config.get("claudeMdExcludes", list[str], list[str]())):
            return None
        places = self.config.places
        home, top = escape(str(places.home)), escape(str(places.checkout))
        rooted = [
            home + g[1:] if g.startswith("~/") else g if g.startswith(("/", "**")) else f"{top}/{g}" for g in globs
        ]
        try:
            return compile_globs(rooted)
        except ValueError as error:
            raise UserError(f"A pattern in the setting claudeMdExcludes is not valid: {error}.") from None

    def _add_memory(self) -> None:
        """The start of the notes that Claude Code keeps on this project. We only ever read them."""
        if not memory_is_on(self.config):
            return
        places, moved = self.config.places, self.config.get("autoMemoryDirectory", str, "")
        usual = project_folder(places.claude, places.project) / "memory"
        folder = locate(moved, places.launch, places.home) if moved else usual
        path = folder / "MEMORY.md"
        if not os.path.exists(path) or (not moved and belongs_to_another(places.claude, places.project)):
            return
        if document := self._open(path, Origin("memory", folder, folder)):
            self._queue(path, "notes from earlier sessions, which may be out of date", start_of_memory(document.body))

    def _queue(self, path: Path, scope: str, text: str) -> None:
        self.loaded.append(path)
        if text:  # An AGENTS.md is often a copy of the CLAUDE.md beside it.
            self._batch.setdefault(text, f'<instructions file="{path}" scope="{scope}">\n{text}\n</instructions>')

    def _flush(self, heading: str) -> str:
        sections, self._batch = self._batch.values(), {}
        return "\n\n".join((heading, *sections)) if sections else ""

    def _warn(self, warning: str) -> None:
        if warning not in self.config.warnings:
            self.config.warnings.append(warning)


def _is_worktree(root: Path, main: Path) -> bool:
    return root.is_relative_to(main / ".claude" / "worktrees")
