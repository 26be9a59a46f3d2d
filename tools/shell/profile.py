"""The user's aliases, functions, variables and options, taken once from their shell's start-up files."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct

from permissions import ShellProfile
from permissions.shell.facts.names import CODE_VARIABLES
from tools.base import ToolError
from tools.shell import process
from tools.variables import KEY_VARIABLES, SECRET_VARIABLES, find_shell, with_own_path

DEADLINE = 5.0
BASH_LOGIN_FILES = (".bash_profile", ".bash_login", ".profile")
ZSH_FILES = (".zshenv", ".zprofile", ".zshrc")
ZSH_MODULES = {
    "EPOCHREALTIME": "zsh/datetime",
    "EPOCHSECONDS": "zsh/datetime",
    "epochtime": "zsh/datetime",
    "errnos": "zsh/system",
    "langinfo": "zsh/langinfo",
    "sysparams": "zsh/system",
}
"""Read-only variables that exist once a start-up file has loaded their module."""
SHORTEST_KEY = 8
"""Anything shorter is a placeholder for a local server, and would be found in innocent values."""

# Options that change what a command does. The rest serve a person at a prompt, or would run code that no rule sees.
SHOPT = "dotglob extglob failglob globstar inherit_errexit lastpipe nocaseglob nocasematch nullglob xpg_echo"
SET = "noclobber pipefail"
SETOPT = "bsdecho globdots kshglob nocaseglob noclobber nullglob numericglobsort pipefail shwordsplit"

# Variables that steer the shell itself, so that a command would no longer do what the rules read in it.
STEERING = (*CODE_VARIABLES, "CDPATH", "ENV", "EXECIGNORE", "FUNCNAME", "GLOBIGNORE", "OLDPWD", "PIPESTATUS", "TMOUT")

# Each script prints records of three NUL-ended fields: kind, name, text. The shell is interactive because most
# start-up files return at once in any other. `exec` is disarmed, and the traps report whatever was defined before
# an `exit` or a hang. zsh's variables are spelled out by hand, as `typeset -p` leaves out hidden values.
BASH_SCRIPT = rf"""
exec 57>&1 >/dev/null 2>&1
_reins_report() {{
  builtin trap - EXIT; builtin set +aeu -f; builtin unset HISTFILE IFS; builtin unset -f exec
  for _reins_n in {SHOPT}; do builtin shopt -q $_reins_n && builtin printf 'option\0%s\0\0' $_reins_n; done
  for _reins_n in {SET}; do builtin shopt -qo $_reins_n && builtin printf 'option\0%s\0\0' $_reins_n; done
  builtin printf 'path\0\0%s\0aliases\0\0' "$PATH"; builtin alias -p; builtin printf '\0'
  for _reins_n in $(builtin compgen -v); do
    builtin printf 'variable\0%s\0' $_reins_n; builtin declare -p $_reins_n; builtin printf '\0'
  done
  for _reins_n in $(builtin compgen -A function); do
    builtin printf 'function\0%s\0' "$_reins_n"; builtin declare -f -- "$_reins_n"; builtin printf '\0'
  done
}} >&57
{{ printf 'given\0\0'; compgen -v; printf '\0'; }} >&57
trap _reins_report EXIT; trap exit TERM
exec() {{ :; }}
for _reins_file; do . "$_reins_file"; done; _reins_report
"""
ZSH_SCRIPT = rf"""
exec {{_reins_out}}>&1 >/dev/null 2>&1
_reins_report() {{
  builtin unset HISTFILE; builtin unfunction exec
  for _reins_n in {SETOPT}; do [[ -o $_reins_n ]] && builtin printf 'option\0%s\0\0' $_reins_n; done
  builtin emulate -L zsh
  builtin printf 'path\0\0%s\0' "$PATH"
  for _reins_n in ${{(k)aliases}}; do builtin printf 'alias\0%s\0%s\0' $_reins_n "$aliases[$_reins_n]"; done
  for _reins_n _reins_type in ${{(kv)parameters}}; do
    case $_reins_type in
      *special*) builtin printf 'special\0%s\0\0' $_reins_n; continue ;;
      undefined) continue ;;
      association*) _reins_flags=A _reins_value=("${{(@kvP)_reins_n}}") ;;
      array*) _reins_flags=a _reins_value=("${{(@P)_reins_n}}") ;;
      integer*) _reins_flags=i _reins_value=("${{(P)_reins_n}}") ;;
      *) _reins_flags= _reins_value=("${{(P)_reins_n}}") ;;
    esac
    _reins_text=${{(j: :)${{(@qqqq)_reins_value}}}}
    (( $#_reins_value )) || _reins_text=
    [[ $_reins_flags == [aA] ]] && _reins_text="($_reins_text)"
    [[ $_reins_type == *export* ]] && _reins_flags+=x
    builtin printf 'variable\0%s\0declare -%s %s=%s\0' $_reins_n "$_reins_flags" $_reins_n "$_reins_text"
  done
  for _reins_n in ${{(k)functions}}; do
    builtin printf 'function\0%s\0\n{{\n%s\n}}\0' $_reins_n "$functions[$_reins_n]"
  done
}} >&$_reins_out
printf 'given\0\0%s\0' "${{(k)parameters}}" >&$_reins_out
trap _reins_report EXIT; trap exit TERM
exec() {{ :; }}; disable exec
for _reins_file in {" ".join(ZSH_FILES)}; do . "${{ZDOTDIR:-$HOME}}/$_reins_file"; done; trap - EXIT; _reins_report
"""


class Variable(Struct):
    flags: str
    """Those of `declare`."""
    value: str
    """As shell code."""
    module: str = ""
    """The module of zsh that provides it, in place of a value."""


class Profile(Struct):
    program: str
    """The path of bash or zsh."""
    kind: Literal["bash", "zsh"]
    aliases: dict[str, str] = {}
    functions: dict[str, str] = {}
    """Each body with its braces."""
    options: list[str] = []
    variables: dict[str, Variable] = {}
    """Those that the files set. One that Reins inherited keeps its value, and none holds the model's key."""
    path: list[str] = []

    def for_rules(self) -> ShellProfile:
        return ShellProfile(self.kind, self.aliases, self.functions, frozenset(self.options))


async def capture(env: Mapping[str, str], deadline: float = DEADLINE) -> Profile:
    """Choose the shell and read its start-up files. A file that fails or hangs gives what it had defined by then."""
    profile = _choose_shell(env)
    files = _startup_files(profile, env)
    if not files and not any(name.startswith("BASH_FUNC_") for name in env):
        return profile
    script = ["--norc", "-ic", BASH_SCRIPT] if profile.kind == "bash" else ["-fic", ZSH_SCRIPT]
    argv = [profile.program, *script, profile.kind, *(files or [os.devnull])]
    unplanted = with_own_path(env) | {"HISTFILE": os.devnull}
    try:
        done = await process.run(argv, cwd="/", env=unplanted, timeout=deadline, owner=profile)
    finally:
        await process.end_all(profile, process.CANCEL_GRACE)
    _read_report(profile, os.fsdecode(done.stdout), [*SECRET_VARIABLES, *env.get(KEY_VARIABLES, "").split()])
    return profile


def _read_report(profile: Profile, report: str, secrets: list[str]) -> None:
    fields = report.split("\0")[:-1]
    given: set[str] = set()
    variables: dict[str, Variable] = {}
    for kind, name, text in zip(fields[::3], fields[1::3], fields[2::3], strict=False):
        if kind == "option":
            profile.options.append(name)
        elif kind == "alias":
            profile.aliases[name] = text
        elif kind == "aliases":
            profile.aliases.update(word.partition("=")[::2] for word in shlex.split(text) if "=" in word)
        elif kind == "function" and _is_wanted(name, text):
            profile.functions[name] = text.partition("\n")[2].strip()
        elif kind == "path":  # A relative entry would find a project's files.
            profile.path = list(filter(os.path.isabs, text.split(":")))
        elif kind == "special" and name in ZSH_MODULES:
            variables[name] = Variable("", "", ZSH_MODULES[name])
        elif kind == "given":
            given = set(text.split())
        elif kind == "variable" and (parts := re.fullmatch(r"(?s)declare -(\w*)-? (?!\d)\w+=(.*?)\n?", text)):
            variables[name] = Variable(parts[1], parts[2])
    # The model's key may have been copied from, or into, a variable of any name.
    keys = [variables[name].value.strip("$'\"") for name in secrets if name in variables]
    keys = ["sk-ant-", *(key for key in keys if len(key) >= SHORTEST_KEY)]
    for name, variable in variables.items():
        is_the_shells = name in given or name in STEERING or name.startswith(("_reins_", "BASH_"))
        if not (is_the_shells or name in secrets or any(key in variable.value for key in keys)):
            profile.variables[name] = variable


def _is_wanted(name: str, definition: str) -> bool:
    """Hooks would run unasked, and the body of a zsh function that is not loaded yet cannot be judged."""
    hooks = ("_reins_", "command_not_found_handle", "TRAP")
    return not (name.startswith(hooks) or name in ("chpwd", "zshexit") or "builtin autoload -X" in definition)


def _choose_shell(env: Mapping[str, str]) -> Profile:
    if program := find_shell(env):
        return Profile(program, "zsh" if os.path.basename(program).startswith("zsh") else "bash")
    raise ToolError("Neither bash nor zsh was found. Install one, or set CLAUDE_CODE_SHELL to its path.")


def _startup_files(profile: Profile, env: Mapping[str, str]) -> list[str]:
    if not (home := env.get("HOME")):
        return []
    if profile.kind == "zsh":  # The script looks for them again, because the first may move the others.
        folder = env.get("ZDOTDIR") or home
        return [file for name in ZSH_FILES if os.path.isfile(file := f"{folder}/{name}")]
    login = [file for name in BASH_LOGIN_FILES if os.access(file := f"{home}/{name}", os.R_OK)][:1]
    if not os.path.isfile(rc := f"{home}/.bashrc") or any(map(_sources_bashrc, login)):
        return login
    return [*login, rc]


def _sources_bashrc(file: str) -> bool:
    """Most login files do, and a second reading would double the wait."""
    text = Path(file).read_bytes() if os.path.isfile(file) else b""
    return bool(re.search(rb"(?m)^[^#\n]*(?<![^\s;&])(\.|source)\s+\S*(~|HOME\W*)/\.bashrc(?![\w.-])", text))
