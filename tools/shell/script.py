"""Turns a command into a start of the user's shell, with their aliases, functions and variables in place."""

from __future__ import annotations

import fcntl
import os
import re
from collections.abc import Callable, Container, Iterable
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
LENIENT_ZSH = "nonomatch nobadpattern"
"""A pattern that matches nothing is passed on as it stands, as in bash, and as the rules read it."""
SHELL_ERROR = r"(?m)^(?:bash: |(?:zsh|\(eval\))(?::[\w.-]+)?:\d+: |zsh: )"

# Catches a function whose name was only put together at run time.
LATE_LOADER = """{handler}() {{
  unset -f {handler}
  if ! typeset -f -- "$1" >/dev/null && . {file} && typeset -f -- "$1" >/dev/null; then "$@"; return; fi
  printf '%s: %s: command not found\\n' {kind} "$1" >&2; return 127
}}"""
# Values may be secrets, so they are not in the file that the late loader reads.
NEEDS_VARIABLES = """{
  echo "This function needs variables from the start-up files. Spell out its name in the command:" %s >&2; return 127
}"""


class Scripts:
    """A profile can be a megabyte of shell code, so each command gets only the definitions that its words lead to."""

    def __init__(self, profile: Profile, place: Callable[[], Path]) -> None:
        self.profile = profile
        self._place = place
        self._commands = profile.aliases.keys() | profile.functions.keys()
        self._names = self._commands | {f"${name}" for name in profile.variables}
        """A variable's has a `$` before it."""
        self._mentions: dict[str, set[str]] = {}
        self._all_functions: Path | None = None

    def launch(
        self, command: str, cwd: Path, env: dict[str, str], env_files: Iterable[str], withheld: Container[str]
    ) -> Launch:
        """The command travels in the environment, unaltered. In the arguments, `pkill -f` would match its own shell."""
        env = env | {"PWD": str(cwd)}
        inherited = env["PATH"].split(":") if env.get("PATH") else []
        if added := [folder for folder in dict.fromkeys(self.profile.path) if folder not in inherited]:
            env["PATH"] = ":".join([*inherited, *added])
        sources = [f"if [ -r {file} ]; then . {file}; fi" for file in map(quote, env_files)]
        setup = pack("REINS_SETUP", "\n".join([self._setup(command, withheld), *sources]), env)
        text = pack("REINS_COMMAND", command, env)
        report = Report()
        tell = f'builtin printf "%s\\0" "$PWD" >&{report.theirs}'
        tell_at_end = f'builtin printf "\\0%s\\0" "$PWD" >&{report.theirs}'
        # The trap covers `exit`, and the second report covers a command that sets a trap of its own.
        script = (
            f"_reins_setup=${'$'.join(setup)} _reins_command=${'$'.join(text)}; unset {' '.join(setup + text)}; "
            f"trap '{{ {tell}; }} 2>/dev/null' EXIT; "
            'eval "$_reins_setup"; builtin eval -- "$_reins_command"; '
            f"{{ _reins_status=$?; builtin set +x; {tell_at_end}; }} 2>/dev/null; builtin exit $_reins_status"
        )
        plain = "--norc" if self.profile.kind == "bash" else "-f"
        argv = [self.profile.program, plain, "-c", script, self.profile.kind]
        launch = Launch(command, argv, env, cwd, [report.theirs], last_directory=report.last, on_end=[report.collect])
        launch.shell_failed = lambda output: not report.reached_end or bool(re.search(SHELL_ERROR, output))
        return launch

    def _setup(self, command: str, withheld: Container[str]) -> str:
        profile = self.profile
        needed = self._needed(command) if self._commands else set()
        variables = [name[1:] for name in sorted(needed - self._commands) if name[1:] not in withheld]
        lines = self._declarations(variables, command) if variables else []
        if self._commands and words(command) & LISTING_WORDS:
            needed = self._commands
        functions = {name: profile.functions[name] for name in needed if name in profile.functions}
        if len(functions) < len(profile.functions):
            lines.append(self._late_loader())
        lines.append(self._definitions(functions))  # Before the aliases, which their bodies have already been through.
        lines += [f"builtin alias -- {quote(f'{n}={profile.aliases[n]}')}" for n in needed if n in profile.aliases]
        return "\n".join([*lines, self._options()])

    def _needed(self, command: str) -> set[str]:
        needed = words(command) & self._commands
        unread = list(needed)
        while unread:
            mentioned = self._mentioned_by(unread.pop())
            unread += mentioned - needed
            needed |= mentioned
        return needed

    def _mentioned_by(self, name: str) -> set[str]:
        if name not in self._mentions:
            profile = self.profile
            if name in self._commands:
                text = f"{profile.aliases.get(name, '')} {profile.functions.get(name, '')}"
            else:
                text = profile.variables[name[1:]].value
            found = (words(text) | {f"${word}" for word in identifiers(text)}) & self._names
            # A name that is put together at run time, such as `step_$1`, may be any that starts so.
            if starts := tuple(re.findall(r"""(?<![\w:-])(\w[\w:-]*[_:-])["']?\$""", text)):
                found |= {other for other in self._names if other.removeprefix("$").startswith(starts)}
            self._mentions[name] = found
        return self._mentions[name]

    def _declarations(self, names: list[str], command: str) -> list[str]:
        """Where the command names a variable too, it is a plain one: an integer would run what is assigned to it."""
        lines, shared = [], identifiers(command)
        for name in names:
            variable = self.profile.variables[name]
            if variable.module:
                lines.append(f"builtin zmodload -F {variable.module} p:{name}")
                continue
            kept = "aAx" if name in shared else "aAxilnu"
            flags = "".join(f" -{flag}" for flag in variable.flags if flag in kept)
            # The sandbox may have set it by now.
            lines.append(f'[ -n "${{{name}+set}}" ] || declare{flags} {name}={variable.value}')
        return lines

    def _late_functions(self) -> dict[str, str]:
        """Every function. One that leads to a variable refuses to run, since it would run without."""
        lacking = self._names - self._commands
        while lacking and (more := {name for name in self._commands - lacking if self._mentioned_by(name) & lacking}):
            lacking |= more
        functions = self.profile.functions
        return {name: NEEDS_VARIABLES % quote(name) if name in lacking else functions[name] for name in functions}

    def _definitions(self, functions: dict[str, str]) -> str:
        text = "\n".join(f"function {name} {body}" for name, body in functions.items())
        if text and self.profile.kind == "bash" and "extglob" not in self.profile.options:
            return f"builtin shopt -s extglob\n{text}\nbuiltin shopt -u extglob"  # Bodies may need it to be parsed.
        return text

    def _options(self) -> str:
        options = self.profile.options
        if self.profile.kind == "zsh":
            return " ".join([f"builtin {STRICT_ZSH} {LENIENT_ZSH}", *options])
        return "\n".join(f"builtin shopt -s{'o' * (o in SET.split())} {o}" for o in ["expand_aliases", *options])

    def _late_loader(self) -> str:
        if self._all_functions is None:
            file = self._place()
            file.touch(0o600)
            text = "\n".join(["builtin unalias -a", self._options(), self._definitions(self._late_functions())])
            file.write_bytes(os.fsencode(f"{text}\n:\n"))
            self._all_functions = file
        handler = "command_not_found_handle" if self.profile.kind == "bash" else "command_not_found_handler"
        return LATE_LOADER.format(handler=handler, file=quote(str(self._all_functions)), kind=self.profile.kind)


def words(text: str) -> set[str]:
    """Everything in shell code that could be the name of a command, and much that is not."""
    return set(re.findall(r"""[^\s;|&()<>`'"\\$={}]+""", text))


def identifiers(text: str) -> set[str]:
    """The same for variables, which arithmetic, `printenv` and `${!name}` reach without a `$`."""
    return set(re.findall(r"[^\W\d]\w*", text))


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

    @property
    def reached_end(self) -> bool:
        """The report from the end of the script starts with an empty field."""
        return b"\0\0" in b"\0" + self._said

    def last(self) -> str | None:
        return os.fsdecode(self._said.removesuffix(b"\0").rpartition(b"\0")[2]) or None
