"""Puts the wrapper in front of git for a command."""

from __future__ import annotations

import json
import os
import re
import sys
from hashlib import sha256
from pathlib import Path
from shlex import quote

from permissions import Policy, Rule, ShellProfile
from permissions.shell.inspect import commands
from tools.base import ToolError
from tools.base_workspace import BaseWorkspace
from tools.files.atomic import write_file
from tools.shell.git_filter.attributes import Deny
from tools.shell.git_filter.forms import Command

_START = (
    "import sys; sys.path.append(sys.argv[1]); from tools.shell.git_filter.wrapper import main; main(*sys.argv[2:])"
)
_OTHER_PATH = (
    r"\bunset\b.*\bPATH\b|\benv\s+(-[iu\s]|--[iu])|\bcommand\s+-p|\b(sudo|doas)\s"
    r"|(?<![\w.-])(ba|z|da|k)?sh\s+(-\S+\s+)*?(-[a-z]*[li]|--login)"  # Its start-up files set the PATH anew.
)


def wrapper_for(command: str, profile: ShellProfile | None, workspace: BaseWorkspace, more: list[Deny]) -> Path | None:
    """The folder to put first on the PATH, which sourcing its `path.sh` does. None if the command needs none.

    `more` is hidden beside the Read denies, as group 0.
    """
    if not more and not _restricts_reads(workspace.policy):
        return None
    if not re.search(r"\bgit\b", command) and not _git_calls(command, profile, workspace):
        return None
    if not (denies := [*more, *_denies(workspace.policy, _approved(command, profile, workspace))]):
        return None
    listed = json.dumps(denies).encode()
    # Named by its content, since a command in the background may still use an earlier one.
    folder = workspace.journal.folder / "git" / sha256(listed + os.fsencode(sys.executable)).hexdigest()[:16]
    if not (folder / "git").exists():
        start = [os.path.realpath(sys.executable), "-IS", "-c", _START, str(Path(__file__).parents[3]), str(folder)]
        folder.mkdir(parents=True, exist_ok=True)
        write_file(folder / "denies.json", listed, 0o600)
        write_file(folder / "path.sh", os.fsencode(f'export PATH={quote(str(folder))}:"$PATH"\n'), 0o600)
        write_file(folder / "git", os.fsencode(f'#!/bin/sh\nexec {" ".join(map(quote, start))} "$@"\n'), 0o700)
    is_found = os.access(folder / "git", os.X_OK) and ":" not in str(folder)
    if not is_found and any(Command(words[1:]).prints_content for words in _git_calls(command, profile, workspace)):
        raise ToolError(f"Read denies cannot be applied to git, because no program can run from {folder}.")
    return folder


def way_around(command: str, profile: ShellProfile | None, workspace: BaseWorkspace) -> str:
    """Why the command needs approval, if git would print files without passing through the wrapper."""
    if not _restricts_reads(workspace.policy):
        return ""
    for words in _git_calls(command, profile, workspace):
        if (words[0] != "git" or _changes_path(command, workspace)) and Command(words[1:]).prints_content:
            return "Started by its path or with another PATH, git could print tracked files that a Read rule covers."
    return ""


def _changes_path(command: str, workspace: BaseWorkspace) -> bool:
    """Putting a folder without git in front, as for a virtual environment, changes nothing here."""
    for value in re.findall(r"(?<![\w:])PATH=([^\s;&|]*)", command):
        added, kept, _ = re.sub(r"""["'{}]""", "", value).partition("$PATH")
        added = added.replace("$PWD", ".").replace("$HOME", "~")
        if not kept or "$" in added or any((workspace.path(one) / "git").exists() for one in added.split(":") if one):
            return True
    return bool(re.search(_OTHER_PATH, command))


def _git_calls(command: str, profile: ShellProfile | None, workspace: BaseWorkspace) -> list[list[str]]:
    found = commands(command, profile, cwd=workspace.cwd, home=workspace.policy.home)
    return [[word or "" for word in words] for words, _ in found if os.path.basename(words[0] or "") == "git"]


def _restricts_reads(policy: Policy) -> bool:
    return bool(policy.book.restrictions("read", "deny") or policy.book.restrictions("read", "ask"))


def _approved(command: str, profile: ShellProfile | None, workspace: BaseWorkspace) -> list[Rule]:
    """The Read ask rules that the command sets off. It is about to run, so the user has agreed to those."""
    if not workspace.policy.book.restrictions("read", "ask").entries:
        return []
    verdict = workspace.policy.decide("Bash", {"command": command}, cwd=workspace.cwd, shell=profile)
    return [part.rule for part in verdict.parts if part.rule and part.rule.behavior == "ask"]


def _denies(policy: Policy, approved: list[Rule]) -> list[Deny]:
    """Git cannot stop to ask, so files under an ask rule are left out too, as they are from a search."""
    asks = [entry for entry in policy.book.restrictions("read", "ask").entries if entry.rule not in approved]
    entries = [*policy.book.restrictions("read", "deny").entries, *asks]
    lists = [(entry.rule.behavior, entry.rule.source) for entry in entries]
    groups = [None, *dict.fromkeys(lists)]
    return [
        Deny(groups.index(group), entry.exempts, pattern.base, list(pattern.segments), pattern.folders_only)
        for entry, group in zip(entries, lists, strict=True)
        for pattern in entry.patterns
    ]
