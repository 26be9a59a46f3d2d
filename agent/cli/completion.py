"""`reins completion SHELL`: a completion script, made from the flags as they are."""

from __future__ import annotations

import shlex

from agent.cli.flags import FLAGS, SUBCOMMANDS
from agent.subcommand import Parser


def main(argv: list[str]) -> int:
    parser = Parser(prog="reins completion", description='Add `eval "$(reins completion bash)"` to your start-up file.')
    parser.add_argument("shell", choices=("bash", "zsh", "fish"))
    print({"bash": _bash, "zsh": _zsh, "fish": _fish}[parser.parse_args(argv).shell]())
    return 0


def _flags() -> list[tuple[str, str, str]]:
    """Each flag's name, summary and choices."""
    return [
        (name, summary, " ".join(details.get("choices", ())))
        for flags in FLAGS.values()
        for names, summary, details in flags
        for name in names.split()
        if name.startswith("--")
    ]


def _bash() -> str:
    cases = "".join(f"    {name}) words='{choices}' ;;\n" for name, _, choices in _flags() if choices)
    return f"""\
_reins() {{
  local words= word=${{COMP_WORDS[COMP_CWORD]}}
  [ "$COMP_CWORD" = 1 ] && words='{" ".join(SUBCOMMANDS)}'
  [[ $word == -* ]] && words='--help --version {" ".join(name for name, _, _ in _flags())}'
  case ${{COMP_WORDS[COMP_CWORD-1]}} in
{cases}  esac
  COMPREPLY=($(compgen -W "$words" -- "$word"))
}}
complete -o default -F _reins reins"""


def _zsh() -> str:
    return f"autoload -Uz compinit bashcompinit\n(( $+functions[compdef] )) || compinit\nbashcompinit\n{_bash()}"


def _fish() -> str:
    lines = [f"-n __fish_is_first_arg -a {name} -d {shlex.quote(about)}" for name, (_, about) in SUBCOMMANDS.items()]
    for name, summary, choices in _flags():
        lines.append(f"-l {name[2:]} -d {shlex.quote(summary)}" + (f" -x -a '{choices}'" if choices else ""))
    return "\n".join(f"complete -c reins {line}" for line in lines)
