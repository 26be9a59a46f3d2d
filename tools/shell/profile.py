"""The user's aliases, functions and options, taken once from their shell's start-up file.

Variables are left behind, so that a key exported there reaches no command.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from permissions import ShellProfile
from tools.base import ToolError
from tools.shell import process

DEADLINE = 5.0

# Options that change what a command does. The rest serve a person at a prompt, or would run code that no rule sees.
SHOPT = "dotglob extglob failglob globstar inherit_errexit lastpipe nocaseglob nocasematch nullglob xpg_echo"
SET = "noclobber pipefail"
SETOPT = "bsdecho globdots kshglob nocaseglob noclobber nonomatch nullglob numericglobsort pipefail shwordsplit"

# Each script prints records of three NUL-ended fields: kind, name, text. The shell is interactive because most
# start-up files return at once in any other. `exec` is disarmed, and the traps report whatever was defined before
# an `exit` or a hang.
BASH_SCRIPT = rf"""
exec 57>&1 >/dev/null 2>&1
_reins_report() {{
  builtin trap - EXIT; builtin set +eu -f; builtin unset HISTFILE IFS; builtin unset -f exec
  for _name in {SHOPT}; do builtin shopt -q $_name && builtin printf 'option\0%s\0\0' $_name; done
  for _name in {SET}; do builtin shopt -qo $_name && builtin printf 'option\0%s\0\0' $_name; done
  builtin printf 'aliases\0\0'; builtin alias -p; builtin printf '\0'
  for _name in $(builtin compgen -A function); do
    builtin printf 'function\0%s\0' "$_name"; builtin declare -f -- "$_name"; builtin printf '\0'
  done
}} >&57
trap _reins_report EXIT; trap exit TERM
exec() {{ :; }}
. "$1"; _reins_report
"""
ZSH_SCRIPT = rf"""
exec {{_reins_out}}>&1 >/dev/null 2>&1
_reins_report() {{
  builtin unset HISTFILE; builtin unfunction exec
  for _name in {SETOPT}; do [[ -o $_name ]] && builtin printf 'option\0%s\0\0' $_name; done
  builtin emulate -L zsh
  for _name in ${{(k)aliases}}; do builtin printf 'alias\0%s\0%s\0' $_name "$aliases[$_name]"; done
  for _name in ${{(k)functions}}; do builtin printf 'function\0%s\0\n{{\n%s\n}}\0' $_name "$functions[$_name]"; done
}} >&$_reins_out
trap _reins_report EXIT; trap exit TERM
exec() {{ :; }}; disable exec
for _file; do . $_file; done; trap - EXIT; _reins_report
"""


class Profile(Struct):
    program: str
    """The path of bash or zsh."""
    kind: Literal["bash", "zsh"]
    aliases: dict[str, str] = {}
    functions: dict[str, str] = {}
    """Each body with its braces."""
    options: list[str] = []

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
    try:
        done = await process.run(argv, cwd="/", env={**env, "HISTFILE": os.devnull}, timeout=deadline, owner=profile)
    finally:
        await process.end_all(profile, process.CANCEL_GRACE)
    fields = os.fsdecode(done.stdout).split("\0")[:-1]
    for kind, name, text in zip(fields[::3], fields[1::3], fields[2::3], strict=False):
        if kind == "option":
            profile.options.append(name)
        elif kind == "alias":
            profile.aliases[name] = text
        elif kind == "aliases":
            profile.aliases.update(word.partition("=")[::2] for word in shlex.split(text) if "=" in word)
        elif kind == "function" and _is_wanted(name, text):
            profile.functions[name] = text.partition("\n")[2].strip()
    return profile


def _is_wanted(name: str, definition: str) -> bool:
    """Hooks would run unasked, and the body of a zsh function that is not loaded yet cannot be judged."""
    hooks = ("_reins_", "command_not_found_handle", "TRAP")
    return not (name.startswith(hooks) or name in ("chpwd", "zshexit") or "builtin autoload -X" in definition)


def _choose_shell(env: Mapping[str, str]) -> Profile:
    for wanted in (env.get("CLAUDE_CODE_SHELL", ""), env.get("SHELL", ""), "bash", "/bin/bash", "zsh"):
        name = os.path.basename(wanted)
        if name.startswith(("bash", "zsh")) and (program := process.find_program(wanted, env)):
            return Profile(program, "zsh" if name.startswith("zsh") else "bash")
    raise ToolError("Neither bash nor zsh was found. Install one, or set CLAUDE_CODE_SHELL to its path.")


def _startup_files(profile: Profile, env: Mapping[str, str]) -> list[str]:
    if not (home := env.get("HOME")):
        return []
    if profile.kind == "zsh":
        folder = env.get("ZDOTDIR") or home
        return [file for name in (".zshenv", ".zshrc") if os.path.isfile(file := f"{folder}/{name}")]
    return [file for name in (".bashrc", ".bash_profile", ".profile") if os.path.isfile(file := f"{home}/{name}")][:1]
