"""Recognises commands that delete what undo keeps no copy of: above all, ignored files."""

from __future__ import annotations

import os
import re
import shlex
import tempfile
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path

from permissions import ShellProfile
from permissions.paths import within
from permissions.shell.inspect import commands
from permissions.shell.model import program_name
from tools.base_workspace import BaseWorkspace
from tools.concurrency import in_thread
from tools.git import list_files
from tools.sandbox import git
from tools.sandbox.made import SessionFiles
from tools.shell.git_filter.forms import GENERAL_WITH_VALUE

REMOVERS = ("rm", "unlink", "shred")
UNCHECKED = "files that may be ignored by git"

Words = Sequence[str | None]


async def beyond_undo(
    command: str, profile: ShellProfile, workspace: BaseWorkspace, writable: list[str], made: SessionFiles
) -> str:
    """Words for something that the command would delete for good. Empty if nothing of the kind is recognised."""
    targets: list[str] = []
    cleaned: list[str] = []
    reverted: list[str] = []
    judged_with_find: Words = []
    for words, cwd in commands(command, profile, cwd=workspace.cwd, home=workspace.policy.home):
        if words == judged_with_find:
            judged_with_find = []
            continue
        program = program_name(words[0] or "") if words else ""
        if program == "git":
            folder, action, options = _git_call(words, os.fspath(cwd or workspace.cwd))
            if action == "worktree" and "remove" in options and _has_flag(options, "f", "--force"):
                return "the unsaved work in a worktree"
            if action == "clean" and not _has_flag(options, "n", "--dry-run"):
                if _has_flag(options, "xX") and await _first_ignored(_cleaned(folder, options), workspace, made):
                    return "the files that git ignores"
                cleaned.append(folder)
            if _reverts(action, options, folder):
                reverted.append(folder)
        named = _deleted(program, words[1:])
        known = [os.path.join(cwd, name) for name in named if name is not None] if cwd else []
        if len(known) < len(named) and (program == "find" or _has_flag(words, "rR", "--recursive")):
            return UNCHECKED
        if program == "find" and known:
            known, judged_with_find = await in_thread(_matches, known, words), _run_on_matches(words)
        targets += known
    paths = [_entry(path) for path in targets if os.path.lexists(path)]
    paths = await in_thread(_not_ours, paths, made) if paths else []
    if lost := _elsewhere([*paths, *cleaned, *reverted], workspace, writable) or await _uncovered(
        paths, workspace, made
    ):
        return lost
    paths = [path for path in (*paths, *cleaned) if workspace.policy.is_working(path)]
    return await workspace.observer.undo_gap(paths) if paths or reverted else ""


def with_temp(command: str, temp: str) -> str:
    """The command with the sandbox's temporary folder spelled out, so that tidying up there is seen as harmless."""
    if "TMPDIR" not in command and "mktemp" not in command:
        return command  # It has been parsed already.
    return f"export TMPDIR={shlex.quote(temp)}\n" + re.sub(r"\$\(mktemp(?: -d)?\)", "${TMPDIR}/new", command)


def _deleted(program: str, arguments: Words) -> list[str | None]:
    """The paths at or under which a program deletes. None stands for one that is only known when it runs."""
    if program in REMOVERS:
        return [name for name in _operands(arguments) if name != ""]
    if program == "find" and ("-delete" in arguments or any(remover in arguments for remover in REMOVERS)):
        return [*takewhile(lambda word: not (word or "").startswith(("-", "(", "!")), arguments)] or ["."]
    return []


def _matches(folders: list[str], words: Words) -> list[str]:
    """What a `find` may delete. That is all of `folders`, unless each of its alternatives tests the name first."""
    tests = [*takewhile(lambda word: word not in ("-delete", "-exec", "-execdir"), words)]
    if None in words or {"!", "-not", ",", "-or", "-L", "-follow"} & {*words} or "-o" in words[len(tests) :]:
        return folders
    branches = [branch.split("\0") for branch in "\0".join(filter(None, tests)).split("\0-o\0")]
    if not all("-name" in branch[:-1] for branch in branches) or any(w != "{}" and "{}" in (w or "") for w in words):
        return folders
    patterns = [branch[branch.index("-name") + 1] for branch in branches]
    if any(mark in pattern for pattern in patterns for mark in ("\\", "[^", "[:")):  # Python reads these otherwise.
        return folders
    below = (f"{top}/{name}" for one in folders for top, inner, names in os.walk(one) for name in (*inner, *names))
    return [path for path in (*folders, *below) if any(fnmatchcase(Path(path).name, one) for one in patterns)]


def _run_on_matches(words: Words) -> Words:
    """The command that a `find` runs on its matches and on nothing else, with None in their place."""
    if "-exec" not in words:
        return []
    run = [*takewhile(lambda word: word not in (";", "+"), words[words.index("-exec") + 1 :])]
    return [None if word == "{}" else word for word in run] if _operands(run[1:]) == ["{}"] else []


def _cleaned(folder: str, options: Words) -> list[str]:
    """Where a `git clean` acts. A pattern may reach anything in its folder."""
    named = [os.path.join(folder, name or "") for name in _operands(options)]
    is_narrow = named and all(map(os.path.lexists, named)) and not _has_flag(options, "e", "--exclude")
    return named if is_narrow else [folder]


def _not_ours(paths: list[str], made: SessionFiles) -> list[str]:
    return [path for path in paths if not made.owns_all(path)]


def _elsewhere(paths: list[str], workspace: BaseWorkspace, writable: list[str]) -> str:
    """Undo takes snapshots of the project alone."""
    root = os.path.realpath(workspace.root)
    for path in paths:
        if any(within(path, copy) for copy in workspace.policy.copies):
            return f"work in the worktree, at {workspace.shown(path)}"
        if not within(path, root) and any(within(path, folder) or within(folder, path) for folder in writable):
            return f"{path}, outside the project"
    return ""


async def _uncovered(paths: list[str], workspace: BaseWorkspace, made: SessionFiles) -> str:
    root = os.path.realpath(workspace.root)
    for path in paths:
        if os.path.basename(path) == ".git" or os.path.isdir(f"{path}/.git"):
            return f"the repository {workspace.shown(path)}"
    inside = [path for path in paths if within(path, root)]
    return await _first_ignored(inside, workspace, made) if inside else ""


async def _first_ignored(paths: list[str], workspace: BaseWorkspace, made: SessionFiles) -> str:
    root, env = os.path.realpath(workspace.root), workspace.env
    with tempfile.TemporaryDirectory() as empty:
        stand_in = "" if git.folder_of(root) else empty  # A .gitignore counts in a plain folder too.
        if stand_in:
            _make_repository(Path(stand_in))
        listing = await list_files(root, ["--others", "--ignored", "--exclude-standard", "--", *paths], env, stand_in)
    if listing is None:
        return UNCHECKED
    names = filter(None, listing.split("\0"))
    first = await in_thread(next, (name for name in names if not made.owns_all(f"{root}/{name}".rstrip("/"))), "")
    return first and f"files that git ignores, such as {first}"


def _make_repository(folder: Path) -> None:
    (folder / "objects").mkdir()
    (folder / "refs").mkdir()
    (folder / "HEAD").write_text("ref: refs/heads/main\n")


def _entry(path: str) -> str:
    """The real path of the entry itself: removing a link leaves its target alone."""
    folder, name = os.path.split(path)
    return os.path.realpath(path) if name in ("", ".", "..") else os.path.join(os.path.realpath(folder), name)


def _git_call(words: Words, folder: str) -> tuple[str, str | None, Words]:
    """The folder that a git command acts in, then its subcommand with the words after it."""
    rest = list(words[1:])
    while rest and (rest[0] or "").startswith("-"):
        option = rest.pop(0)
        if option in GENERAL_WITH_VALUE and rest:
            value = rest.pop(0)
            folder = os.path.join(folder, value) if option == "-C" and value else folder
    return os.path.realpath(folder), rest[0] if rest else None, rest[1:]


def _reverts(action: str | None, options: Words, folder: str) -> bool:
    """Whether a git subcommand throws away changes that were never committed."""
    forced = _has_flag(options, "f", "--force") or "--discard-changes" in options
    if action == "checkout":
        names_files = any(os.path.lexists(os.path.join(folder, name)) for name in _operands(options) if name)
        return forced or "--" in options or names_files
    if action == "restore":
        return _has_flag(options, "W", "--worktree") or not _has_flag(options, "S", "--staged")
    return "--hard" in options if action == "reset" else action == "switch" and forced


def _has_flag(words: Words, letters: str, long: str = "") -> bool:
    options = [word for word in words[: words.index("--") if "--" in words else None] if word and word[0] == "-"]
    return any(word == long if word.startswith("--") else not set(word).isdisjoint(letters) for word in options)


def _operands(words: Words) -> list[str | None]:
    end = words.index("--") if "--" in words else len(words)
    return [word for word in words[:end] if not (word or "").startswith("-")] + list(words[end + 1 :])
