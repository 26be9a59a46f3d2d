"""What git's own files add to a command: aliases, and the programs that a repository has it run."""

from __future__ import annotations

import glob
import os
import re
import shlex
from collections.abc import Iterator
from functools import lru_cache

from permissions.git_layout import git_folder, is_top, read_small, shared_folder, top_of
from permissions.shell.facts import programs
from permissions.shell.facts.names import VALUED_FLAGS
from permissions.shell.model import Step
from permissions.shell.options import Syntax, read_options

_SUBMODULE_MODE = b"\0\0\xe0\0"
_MAX_INDEX_BYTES = 2**28
_MAX_INCLUDE_DEPTH = 3


def same_repository(folder: str, root: str) -> bool:
    """Whether git, run in `folder`, uses the configuration of the repository that holds `root`."""
    folder = os.path.realpath(folder)
    top, own = top_of(folder), top_of(root)
    while folder != top and folder != os.path.dirname(folder):
        if os.path.isfile(os.path.join(folder, "HEAD")):  # It could pass for a bare repository.
            return False
        folder = os.path.dirname(folder)
    return top == own or (top is not None and own is not None and shared_folder(top) == shared_folder(own))


def names_a_program(folder: str) -> bool:
    """Whether the repository's own set-up makes a command that only reads run a program, as a downloaded one could.

    `git status` and `git diff` also run in each submodule.
    """
    pending, seen = [top_of(os.path.realpath(folder))], set()
    while pending:
        if (top := pending.pop()) is None or top in seen:
            continue
        seen.add(top)
        shared = shared_folder(top)
        config = os.fsdecode(b"\n".join(map(read_small, _config_files(top))))
        hooks = [os.path.join(top, os.path.expanduser(path)) for path in re.findall(programs.GIT_HOOKS_PATH, config)]
        hooked = any(os.path.lexists(os.path.join(path, "post-index-change")) for path in (*hooks, f"{shared}/hooks"))
        names = _submodules(top, 32 if re.search(r"(?i)objectformat\s*=\s*\W?sha256", config) else 20)
        if hooked or re.search(programs.GIT_CONFIG_RUNS, config) or "" in names:
            return True
        inner = (os.path.realpath(os.path.join(top, name)) for name in names)
        pending += [path for path in inner if is_top(path)]
    return False


def alias_command(step: Step, home: str) -> str:
    """The command line behind `git NAME ...`, if NAME is an alias."""
    words = read_options(step.args[1:], Syntax(VALUED_FLAGS["git"]), stop=True).operands
    if not words:
        return ""
    files = [f"{os.environ.get('XDG_CONFIG_HOME') or f'{home}/.config'}/git/config", f"{home}/.gitconfig"]
    if os.path.isdir(step.usage.repository) and (top := top_of(os.path.realpath(step.usage.repository))):
        files += _config_files(top)
    wanted = f"alias.{words[0].text.lower()}"
    values = [value for file in files for key, value in _settings(file, home) if key == wanted]
    if not values:
        return ""
    command = values[-1][1:] if values[-1].startswith("!") else f"git {values[-1]}"
    return " ".join([command, *(shlex.quote(arg.text) if arg.known else '"$unknown"' for arg in words[1:])])


def _settings(file: str, home: str, depth: int = 0) -> Iterator[tuple[str, str]]:
    """Each `section.key` and value of a config file and of those that it includes, under whatever condition."""
    section = ""
    for line in re.sub(r"\\\r?\n", "", os.fsdecode(read_small(file))).removeprefix("\ufeff").splitlines():
        if header := re.match(r'\s*\[([\w.-]+)(?:\s+"(?:\\.|[^"\\])*")?\]', line):
            section, line = header[1].lower(), line[header.end() :]
        if setting := re.match(r'\s*([\w-]+)\s*=((?:\\.|"(?:\\.|[^"\\])*"|[^"\\;#])*)', line):
            value = re.sub(r'\\(.)|"', lambda found: {"n": "\n", "t": "\t"}.get(found[1], found[1] or ""), setting[2])
            value = value.strip()
            if section in ("include", "includeif") and depth < _MAX_INCLUDE_DEPTH:
                path = home + value[1:] if value.startswith("~/") else os.path.join(os.path.dirname(file), value)
                yield from _settings(path, home, depth + 1)
            yield f"{section}.{setting[1].lower()}", value


def _config_files(top: str) -> list[str]:
    return [os.path.join(shared_folder(top), "config"), os.path.join(git_folder(top), "config.worktree")]


def _submodules(top: str, hash_size: int) -> list[str]:
    """Git goes by the index, whatever `.gitmodules` says. An empty name stands for one that cannot be told."""
    folder = git_folder(top)
    names: list[str] = []
    for index in filter(os.path.isfile, [f"{folder}/index", *glob.glob(f"{glob.escape(folder)}/sharedindex.*")]):
        status = os.stat(index)
        names += _submodules_in(index, hash_size, (status.st_ctime_ns, status.st_size, status.st_ino))
    return names


@lru_cache(maxsize=256)
def _submodules_in(index: str, hash_size: int, stamp: object) -> list[str]:
    """The layout is that of gitformat-index(5). `stamp` only ends the life of a cached answer."""
    data = read_small(index, _MAX_INDEX_BYTES)
    if _SUBMODULE_MODE not in data:
        return []
    found, start, name = [], 12, b""
    try:
        for _ in range(int.from_bytes(data[8:12])):
            flags = start + 40 + hash_size
            at, mode, kept = flags + (4 if data[flags] & 0x40 else 2), data[start + 24 : start + 28], b""
            if compressed := data[7] == 4:  # A name gives how much to take off the one before it.
                cut = data[at] & 0x7F
                while data[at] & 0x80:
                    at += 1
                    cut = (cut + 1) << 7 | data[at] & 0x7F
                at, kept = at + 1, name[: len(name) - cut]
            end = data.index(b"\0", at)
            name = kept + data[at:end]
            start = end + 1 if compressed else start + ((end - start + 8) & ~7)
            if mode == _SUBMODULE_MODE:
                found.append(os.fsdecode(name))
    except (IndexError, ValueError):
        return [""]
    return found


def moves_its_work_tree(top: str) -> bool:
    return _config_has(top, r"(?im)^\s*worktree\s*=|\[include") or "GIT_WORK_TREE" in os.environ


def remote_runs_a_program(folder: str) -> bool:
    top = top_of(os.path.realpath(folder))
    return top is None or _config_has(top, programs.GIT_REMOTE_RUNS)


def has_plain_refs(folder: str) -> bool:
    """Whether no branch or tag could pass for an option, as one named `--output=x` in a cloned repository would."""
    if (top := top_of(os.path.realpath(folder))) is None:
        return False
    shared = shared_folder(top)
    listed = read_small(f"{shared}/packed-refs", _MAX_INDEX_BYTES) + read_small(f"{git_folder(top)}/HEAD")
    loose = glob.glob("refs/*/-*", root_dir=shared)
    return not loose and not re.search(rb"refs/\w+/-", listed) and not os.path.exists(f"{shared}/reftable")


def _config_has(top: str, pattern: str) -> bool:
    return any(re.search(pattern, os.fsdecode(read_small(file))) for file in _config_files(top))
