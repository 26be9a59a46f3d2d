"""The `git` that commands run while a Read deny is in force.

A command that prints no file's content, such as `commit` or `merge`, goes to git untouched, and so do its hooks.
"""

from __future__ import annotations

import hashlib
import itertools
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from io import BufferedReader
from subprocess import DEVNULL, PIPE
from typing import NoReturn, cast

from tools.shell.git_filter.attributes import Deny
from tools.shell.git_filter.forms import BLAMES, Command, answer
from tools.shell.git_filter.repository import Repository

_FATAL = 128
_MOST_ALIASES = 20
_MOST_NAMED = 5


class Refused(Exception):
    """The command could print a denied file."""


def main(own_folder: str, *args: str) -> NoReturn:
    """`own_folder` holds the script that calls this, and the denies."""
    os.environ["PATH"] = os.pathsep.join(folder for folder in os.get_exec_path() if folder != own_folder)
    if not (program := shutil.which("git")):
        print("git: command not found", file=sys.stderr)
        sys.exit(127)
    command = _without_aliases(program, Command(list(args)), own_folder)
    git = [program, *command.general]
    if command.prints_content and (folder := answer([*git, "rev-parse", "--git-common-dir"])):
        with open(f"{own_folder}/denies.json", "rb") as file:
            denies = [Deny(*fields) for fields in json.load(file)]
        moves = [target for flag, target in itertools.pairwise(command.general) if flag == "-C"]
        with tempfile.TemporaryDirectory(prefix="reins-git-") as stand_in:
            repository = Repository(git, os.path.realpath(os.path.join(".", *moves, folder)), denies, stand_in)
            try:
                if repository.may_hold_denied and (status := _run_filtered(command, repository)) is not None:
                    sys.exit(status if status >= 0 else 128 - status)
            except Refused as refusal:
                sys.exit(f"Reins did not run git {command.name}, because {refusal}")
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and git would inherit that.
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, [*git, *command.verb, *command.rest])


def _without_aliases(program: str, command: Command, own_folder: str) -> Command:
    for _ in range(_MOST_ALIASES):
        alias = command.name and answer([program, *command.general, "config", f"alias.{command.name}"])
        if not alias or command.name in answer([program, "--list-cmds=main,others"]).split():
            break
        if alias.startswith("!"):  # Git puts its own folder first on the PATH of such an alias.
            ours = f"!PATH={shlex.quote(own_folder)}:$PATH; {alias[1:]}"
            return Command([*command.general, "-c", f"alias.{command.name}={ours}", *command.verb, *command.rest])
        try:
            command = Command([*command.general, *shlex.split(alias), *command.rest])
        except ValueError:  # Git will say what is wrong with it.
            break
    return command


def _run_filtered(command: Command, repository: Repository) -> int | None:
    """The exit status. None if the command would print nothing denied, and is to run as it is."""
    repository.mark()
    if command.is_unfiltered or (command.prints_any_file and command.has("--stdin")):
        _refuse(repository.denied_anywhere())
        return None
    reads_history = command.name not in ("diff", "grep", "status", "add") or bool(command.operands)
    repository.follow_renames(in_history=reads_history)
    _check_operands(command, repository)
    if command.prints_any_file and _shows_denied(command, repository):
        _refuse(repository.denied_anywhere(), " Name the paths that you want, or end with: -- . ':!PATH'")
    if command.name in ("archive", "format-patch", "cat-file"):
        return None
    repository.mark()
    argv = [*repository.git, *command.verb, *_with_safe_options(command, repository)]
    if command.name in ("diff", "status") and not command.has("--cached|--staged|--no-index|.*:.*"):
        for name in repository.unreadable():  # Git would stop there, and leave the other files out.
            print(f"{name} is left out, because a Read rule covers it.", file=sys.stderr)
            if command.name == "status":  # Its diff heeds no pathspec.
                repository.assume_unchanged(name)
            else:
                argv.append(f":(top,exclude,literal){name}")
    return subprocess.call(argv, env=repository.env, close_fds=False)


def _check_operands(command: Command, repository: Repository) -> None:
    """Attributes do not hide a file that is asked for by its name or its object id."""
    files = [*command.operands, *command.paths] if command.name in BLAMES else []
    if command.is_diff and command.has("-L.*"):
        files = [word.rpartition(":")[2] for word in command.options if ":" in word]
    for file in files:  # One at a time, since git stops at a word that is no path in the repository.
        _refuse(repository.denied([file], from_top=False))
    if command.name == "cat-file" and command.has("-[tse]"):
        return
    words = [word for operand in command.operands for word in _ends(operand) if word and "\n" not in word]
    asked = "".join(f"{word}\n" if ":" in word else f"{word}^{{}}\n" for word in words)
    answers = repository.ask("cat-file", "--batch-check", given=asked).splitlines() if words else []
    for word, line in zip(words, answers, strict=False):
        if found := re.fullmatch(r"(\w+) (blob|tree) (\d+)", line):
            path = _path_in(word, repository)
            if found[2] == "blob":
                _refuse(repository.denied(repository.names_of(found[1]) if path is None else [path]))
            elif path:  # Git then names the files from that folder on.
                repository.tops += [f"{top}/{path}" for top in repository.tops]
            elif path is None and found[3] != "0" and "^{" not in word and command.name not in ("show", "cat-file"):
                _refuse(repository.denied_anywhere(), " Name the tree as COMMIT:FOLDER.")


def _ends(operand: str) -> list[str]:
    return [operand, *re.split(r"\.{2,3}(?!/)", operand)] if ".." in operand else [operand]


def _path_in(word: str, repository: Repository) -> str | None:
    """The path of `rev:path` or `:stage:path`, from the top."""
    if not (found := re.fullmatch(r"(?::[0-3]|(?:\{[^}]*\}|[^:])*):(.*)", word)):
        return None
    here = repository.ask("rev-parse", "--show-prefix").removesuffix("\n") if re.match(r"\.\.?/", found[1]) else ""
    return os.path.normpath(f"/{here}{found[1]}").strip("/")


def _shows_denied(command: Command, repository: Repository) -> bool:
    """Whether the output depends on how the denied files are marked."""
    digests = []
    for effect in ("-diff export-ignore", "diff"):
        repository.mark(effect)
        argv = [*repository.git, *command.rehearsal()]
        with subprocess.Popen(argv, env=repository.env, stdin=DEVNULL, stdout=PIPE) as child:
            digests.append(hashlib.file_digest(cast(BufferedReader, child.stdout), "sha256").digest())
        if child.returncode >= _FATAL:  # Git has said why.
            sys.exit(child.returncode)
    return digests[0] != digests[1]


def _with_safe_options(command: Command, repository: Repository) -> list[str]:
    """Other programs, and git in a submodule, would not see the marks."""
    if command.name == "grep":
        return command.rest if command.prints_any_file else ["-I", *command.rest]
    if not command.is_diff or command.name in ("reflog", "range-diff", "stash list"):
        return command.rest
    options = [word for word in command.options if word != "--ext-diff"]
    options = ["--submodule=log" if word == "--submodule=diff" else word for word in options]
    if command.name == "stash show" and command.options == command.operands:
        return command.rest  # Any option would replace its summary by a patch.
    options.insert(0, "--no-ext-diff")
    if repository.ask("config", "diff.submodule").strip() == "diff":
        options.insert(0, "--submodule=log")
    return [*options, *command.rest[len(command.options) :]]


def _refuse(names: list[str], advice: str = "") -> None:
    """Stop the command if there are any such files."""
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    if names:
        raise Refused(f"it could print what a Read rule covers: {', '.join(names[:_MOST_NAMED])}{more}.{advice}")
