"""Turns a command into a start of the user's shell, with their aliases, functions and options in place."""

from __future__ import annotations

import fcntl
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from shlex import quote

from tools.shell.profile import SET, Profile
from tools.shell.runner import Launch

PIECE = 30_000
"""Characters in one environment variable, which may hold 128 KB."""
REPORT_DESCRIPTOR = 53
"""Far from the numbers that scripts open for themselves."""
LISTING_WORDS = frozenset({"alias", "compgen", "declare", "functions", "typeset"})
STRICT_ZSH = "setopt nobareglobqual noequals noextendedglob noglobsubst"
"""These options run code in places where bash, and so the rules, would see plain words."""

# Catches a function whose name was only put together at run time.
LATE_LOADER = """{handler}() {{
  unset -f {handler}
  if ! typeset -f -- "$1" >/dev/null && . {file} && typeset -f -- "$1" >/dev/null; then "$@"; return; fi
  printf '%s: %s: command not found\\n' {kind} "$1" >&2; return 127
}}"""


class Scripts:
    """A profile can be a megabyte of shell code, so each command gets only the definitions that its words lead to."""

    def __init__(self, profile: Profile, place: Callable[[], Path]) -> None:
        self.profile = profile
        self._place = place
        self._names = profile.aliases.keys() | profile.functions.keys()
        self._mentions: dict[str, set[str]] = {}
        self._all_functions: Path | None = None

    def launch(self, command: str, cwd: Path, env: dict[str, str], env_files: Iterable[str] = ()) -> Launch:
        """The command travels in the environment, unaltered. In the arguments, `pkill -f` would match its own shell."""
        env = env | {"PWD": str(cwd)}
        sources = [f"if [ -r {file} ]; then . {file}; fi" for file in map(quote, env_files)]
        setup = pack("REINS_SETUP", "\n".join([self._setup(command), *sources]), env)
        text = pack("REINS_COMMAND", command, env)
        report = Report()
        tell = f'builtin printf "%s\\0" "$PWD" >&{report.theirs}'
        # The trap covers `exit`, and the second report covers a command that sets a trap of its own.
        script = (
            f"_reins_setup=${'$'.join(setup)} _reins_command=${'$'.join(text)}; unset {' '.join(setup + text)}; "
            f"trap '{{ {tell}; }} 2>/dev/null' EXIT; "
            'eval "$_reins_setup"; builtin eval -- "$_reins_command"; '
            f"{{ _reins_status=$?; builtin set +x; {tell}; }} 2>/dev/null; builtin exit $_reins_status"
        )
        plain = "--norc" if self.profile.kind == "bash" else "-f"
        argv = [self.profile.program, plain, "-c", script, self.profile.kind]
        return Launch(command, argv, env, cwd, [report.theirs], last_directory=report.last, on_end=[report.collect])

    def _setup(self, command: str) -> str:
        profile, needed = self.profile, self._needed(command)
        functions = [name for name in needed if name in profile.functions]
        lines = [self._late_loader()] if len(functions) < len(profile.functions) else []
        lines.append(self._definitions(functions))  # Before the aliases, which their bodies have already been through.
        lines += [f"builtin alias -- {quote(f'{n}={profile.aliases[n]}')}" for n in needed if n in profile.aliases]
        return "\n".join([*lines, self._options()])

    def _needed(self, command: str) -> set[str]:
        if not self._names:
            return set()
        found = words(command)
        if found & LISTING_WORDS:
            return self._names
        needed = found & self._names
        unread = list(needed)
        while unread:
            name = unread.pop()
            if name not in self._mentions:
                text = f"{self.profile.aliases.get(name, '')} {self.profile.functions.get(name, '')}"
                self._mentions[name] = words(text) & self._names
            unread += self._mentions[name] - needed
            needed |= self._mentions[name]
        return needed

    def _definitions(self, names: Iterable[str]) -> str:
        text = "\n".join(f"function {name} {self.profile.functions[name]}" for name in names)
        if text and self.profile.kind == "bash" and "extglob" not in self.profile.options:
            return f"builtin shopt -s extglob\n{text}\nbuiltin shopt -u extglob"  # Bodies may need it to be parsed.
        return text

    def _options(self) -> str:
        options = self.profile.options
        if self.profile.kind == "zsh":
            return " ".join([f"builtin {STRICT_ZSH}", *options])
        return "\n".join(f"builtin shopt -s{'o' * (o in SET.split())} {o}" for o in ["expand_aliases", *options])

    def _late_loader(self) -> str:
        if self._all_functions is None:
            file = self._place()
            file.touch(0o600)
            text = "\n".join(["builtin unalias -a", self._options(), self._definitions(self.profile.functions)])
            file.write_bytes(os.fsencode(f"{text}\n:\n"))
            self._all_functions = file
        handler = "command_not_found_handle" if self.profile.kind == "bash" else "command_not_found_handler"
        return LATE_LOADER.format(handler=handler, file=quote(str(self._all_functions)), kind=self.profile.kind)


def words(text: str) -> set[str]:
    """Everything in shell code that could be the name of a command, and much that is not."""
    return set(re.findall(r"""[^\s;|&()<>`'"\\$={}]+""", text))


def pack(prefix: str, text: str, env: dict[str, str]) -> list[str]:
    pieces = {f"{prefix}_{start}": text[start : start + PIECE] for start in range(0, len(text) or 1, PIECE)}
    env.update(pieces)
    return list(pieces)


class Report:
    """The pipe on which the shell says where it ended."""

    def __init__(self) -> None:
        self._ours, low = os.pipe()
        self.theirs = fcntl.fcntl(low, fcntl.F_DUPFD_CLOEXEC, REPORT_DESCRIPTOR)
        os.close(low)
        os.set_blocking(self._ours, False)
        self._said = b""

    def collect(self) -> None:
        with open(self._ours, "rb", buffering=0) as pipe:
            self._said = pipe.read(65536) or b""

    def last(self) -> str | None:
        return os.fsdecode(self._said.removesuffix(b"\0").rpartition(b"\0")[2]) or None
