"""Where a hook's command runs, so that the project's files that it names are found wherever the agent has gone."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from agent.extensions.hooks.events import GUARDS
from agent.extensions.hooks.hook import Handler, Hook
from agent.extensions.skills.quoting import quoted
from tools.workspace import Workspace

INTERPRETERS = r"(.*/)?((ba|z|da)?sh|python[\d.]*|node|bun|tsx|ruby|perl|php|pwsh)"
RUNS_A_SCRIPT = rf"[;&|(){{}}!]+|\w+=.*|\.|source|exec|env|if|then|else|do|run|{INTERPRETERS}"
"""The word before a script, options aside."""


def locate(hook: Hook, workspace: Workspace, launch: Path) -> tuple[Handler, Path]:
    """The handler to run, and its folder."""
    handler, root, cwd = hook.handler, workspace.root, workspace.cwd
    if cwd == launch:
        return handler, cwd
    words = list(_words(handler))
    scripts = {word for before, word in words if re.fullmatch(RUNS_A_SCRIPT, before) and _is_file(launch, word)}
    if scripts or not os.path.isdir(cwd) or any(_is_left_behind(*pair, root, cwd) for pair in words):
        cwd = root
    # A worktree may lack a script, and its version of a guard may be older, or changed by the agent that it guards.
    for script in scripts if root != launch else ():
        original, copy = launch / script, root / script
        if not os.path.isfile(copy) or (hook.event in GUARDS and original.read_bytes() != copy.read_bytes()):
            handler = _with_prefix(handler, script, f"{os.path.relpath(launch, root)}/")
    return handler, cwd


def _words(handler: Handler) -> Iterator[tuple[str, str]]:
    """Each word after the one before it that is no option."""
    words = [handler.command, *(handler.args or ())]
    if handler.args is None:
        lexer = shlex.shlex(handler.command.replace("\n", "\n;"), posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        try:
            words = list(lexer)
        except ValueError:  # A here-document with an apostrophe in it, say.
            words = handler.command.split()
    before = ";"
    for word in words:
        if word.startswith("-") and word != "-m":
            yield "", word.partition("=")[2]
        else:
            yield before, word
            before = word


def _is_file(folder: Path, word: str) -> bool:
    return not os.path.isabs(word) and os.path.isfile(folder / word)


def _is_left_behind(before: str, word: str, root: Path, cwd: Path) -> bool:
    """Whether a word names something that is found from the top, and not from the current folder."""
    name = word.partition(".")[0] if before == "-m" else word
    is_there = os.path.exists if before in ("cd", "-m") or "/" in word else os.path.isfile
    names = [name, f"{name}.py"] if before == "-m" else [name]
    return any(is_there(root / one) and not is_there(cwd / one) for one in names)


def _with_prefix(handler: Handler, script: str, prefix: str) -> Handler:
    if handler.args is not None:
        command, *args = (prefix + word if word == script else word for word in (handler.command, *handler.args))
        return replace(handler, command=command, args=args)

    def moved(found: re.Match[str]) -> str:
        return quoted(prefix, [prefix], after=handler.command[: found.start()]) + script

    return replace(handler, command=re.sub(rf"(?<![\w./-]){re.escape(script)}(?![\w./-])", moved, handler.command))
