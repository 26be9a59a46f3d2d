"""Finds the command inside a wrapper such as `sudo` or `xargs`, and the script of `sh -c`, `eval` or `trap`."""

from __future__ import annotations

import os
import re
from itertools import dropwhile, islice
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from permissions.shell.facts import names
from permissions.shell.facts.wrappers import HARMLESS_SHELL_FLAGS, SHELLS, WRAPPERS, Wrapper
from permissions.shell.model import PLAIN_NAME, UNKNOWN, Arg, Listing, Step, Touch, is_usual_name, joined, program_name
from permissions.shell.options import Options, Syntax, flag_set, read_options
from permissions.shell.reach import TooMany, listed_places
from permissions.shell.searches import with_names
from permissions.shell.state import ANY_TEXT, Shell, State, merge
from permissions.shell.syntax import Dialect

_WRAPS = "it only runs the command inside it"
_MOST_EMBEDDED = 200
_WRAPPER_STARTS = frozenset(name.rsplit(" ", cut)[0] for name in WRAPPERS if " " in name for cut in (1, 2))


class Wrapped(Struct):
    """A command as its wrapper runs it."""

    wrapper: Wrapper
    args: list[Arg]
    assignments: list[Arg]
    folders: tuple[str | None, ...]
    context: dict[str, Any]
    """The fields of Context that differ for it."""
    other_reading: list[Arg] | None


class NewShell(Struct):
    """Each script starts from `state`."""

    scripts: list[Arg]
    state: State
    dialect: Dialect


class Eval(Struct):
    script: Arg


class Trap(Struct):
    script: Arg


def wrapper_of(args: list[Arg]) -> tuple[Wrapper, list[Arg]] | None:
    """The wrapper that these words start with, and the words after its name."""
    name, rest = program_name(args[0].text), args[1:]
    while name in _WRAPPER_STARTS and rest:
        if f"{name} {rest[0].text}" not in WRAPPERS:
            rest = read_options(rest, Syntax(names.VALUED_FLAGS.get(name, "")), stop=True).operands or [Arg("")]
        name, rest = f"{name} {rest[0].text}", rest[1:]
    return (WRAPPERS[name], rest) if name in WRAPPERS else None


def unwrap(shell: Shell, step: Step, wrapper: Wrapper, rest: list[Arg]) -> Wrapped | None:
    """None if the wrapper runs nothing."""
    options, inner = _split_wrapped(step.program, wrapper, rest)
    listed = flag_set(f"{wrapper.plain} {wrapper.syntax.valued} {wrapper.attached} --")
    odd = any(flag not in listed for flag, _ in options.flags)
    prefix = step.args[: len(step.args) - len(inner)]
    assignments = []
    while wrapper.assigns and inner and (inner[0].text == "-" or "=" in inner[0].text.partition(UNKNOWN)[0]):
        assignments += [arg for arg in [inner.pop(0)] if arg.text != "-"]
    if any(arg.splits for arg in (*prefix, *assignments)) or (odd and wrapper.kind != "runner"):
        step.usage.opaque = f"it is unclear which command {step.program} runs"
    if wrapper.kind == "runner":
        step.usage.unexplained = [value for _, value in options.flags if value]
    inner = _as_run(shell, step, wrapper, options, inner)
    if not inner:
        step.free = "it only redirects" if len(step.args) == 1 and step.program == "exec" else ""
        return None
    if wrapper.kind != "runner" and is_usual_name(step.args[0].text) and not step.usage.opaque:
        step.free = _WRAPS
    folders = shell.state.folders
    for move in options.values(wrapper.moves):
        folders = (os.path.join(shell.cwd, move.text) if shell.cwd and move.known else None,)
    kept = shell.context.kept + (prefix if wrapper.kind == "named" else [])
    stdin = shell.context.stdin if step.program != "xargs" else False
    restrictions_only = shell.context.restrictions_only or wrapper.kind == "runner"
    # A runner's unlisted flag may have taken a value, and then the command begins a word later.
    other_reading = options.operands[1:] if odd and wrapper.kind == "runner" and inner[1:] else None
    context = {"kept": kept, "stdin": stdin, "restrictions_only": restrictions_only}
    return Wrapped(wrapper, inner, assignments, folders, context, other_reading)


def _split_wrapped(program: str, wrapper: Wrapper, words: list[Arg]) -> tuple[Options, list[Arg]]:
    """A wrapper's own options, and the words of its inner command."""
    options = read_options(words, wrapper.syntax, stop=True)
    inner = options.operands[wrapper.skips :]
    if wrapper.skips and inner and inner[0].text.startswith("-"):  # As in `flock FILE -c SCRIPT`.
        more = read_options(inner, wrapper.syntax, stop=True)
        options.flags, inner = options.flags + more.flags, more.operands
    if program == "mise" and "--" in (texts := [arg.text for arg in inner]):
        inner = inner[texts.index("--") + 1 :]
    return options, inner


def _as_run(shell: Shell, step: Step, wrapper: Wrapper, options: Options, inner: list[Arg]) -> list[Arg]:
    """The inner command, with the words or the shell that the wrapper adds to it."""
    if step.program == "xargs":
        step.usage.touches = [Touch("read", arg) for arg in options.values("-a --arg-file")]
        return _with_input(shell, inner or [Arg("echo")], options)
    scripts = options.values(wrapper.script)
    if scripts or (wrapper.joins and inner and not options.first("-x --exec")):
        if step.program == "env":
            step.usage.opaque = "env -S splits its text by rules of its own"
        return [Arg("sh"), Arg("-c"), Arg(joined([*scripts, *inner]))]
    opens_shell = wrapper.kind == "named" and options.first("-s -i --shell --login")
    return inner or ([Arg("sh")] if opens_shell and shell.context.stdin is not False else [])


def _with_input(shell: Shell, inner: list[Arg], options: Options) -> list[Arg]:
    stdin = shell.context.stdin
    listing = stdin if isinstance(stdin, Listing) and not options.first("-a --arg-file -d --delimiter") else None
    piped = stdin.shape if isinstance(stdin, Arg) and not options.first("-a --arg-file -d --delimiter") else ""
    shape = piped if piped in ("digits", "commit") else ""
    if options.first("-I -J -i --replace"):
        marks = options.values("-I -J -i --replace")
        named = with_names(inner, marks[-1].text or "{}" if marks else "{}", listing)
        return [replace(new, shape=shape) if old.known else new for old, new in zip(inner, named, strict=True)]
    return [*inner, Arg(UNKNOWN, "{}", True, True, listing=listing, shape=shape, supplied=True)]


def eval_or_trap(step: Step) -> Eval | Trap | None:
    words = step.args[2:] if step.args[1:2] and step.args[1].text == "--" else step.args[1:]
    step.free = _WRAPS
    if step.program == "eval":
        return Eval(Arg(joined(words)))
    return Trap(words[0]) if words and words[0].text not in ("-", "-l", "-p") else None


def check_trap(shell: Shell, step: Step, before: State, after: State) -> None:
    """Given the states around one run of its script."""
    either = replace(merge(before, replace(after, dead=before.dead)), dead=before.dead)
    if either != before and any(arg.text not in ("EXIT", "0", "INT", "TERM") for arg in step.args[2:]):
        shell.opaque(step.shown, "the trap changes the shell's state at moments that cannot be told")


def new_shell(shell: Shell, step: Step) -> NewShell | None:
    """None if its script is in a file or cannot be seen."""
    if not (found := _script_of(step, shell.context.stdin)):
        return None
    script, arguments = found
    given = {"HOME", *(arg.text.partition("=")[0] for arg in step.assignments)}
    # Whether the others were exported is not tracked.
    variables = {name: value if name in given else ANY_TEXT for name, value in shell.state.variables.items()}
    numbered = None if any(arg.splits and not arg.listing for arg in arguments) else arguments
    functions = dict.fromkeys(shell.state.functions)
    state = replace(shell.state, variables=variables, arguments=numbered, functions=functions, pushed=())
    return NewShell([script] if shell.odd_names else _for_each_name(script), state, SHELLS[step.program])


def _for_each_name(script: Arg) -> list[Arg]:
    """One script for each name that xargs or find puts into it, if they are few and none can be read as code."""
    if not script.embeds:
        return [script]
    try:
        listed = [name for name, _ in islice(listed_places(script.embeds), _MOST_EMBEDDED + 1)]
    except TooMany:
        return [script]
    if not 0 < len(listed) <= _MOST_EMBEDDED or not all(re.fullmatch(PLAIN_NAME, name) for name in listed):
        return [script]
    spellings = dict.fromkeys(spelling for name in listed for spelling in (name, name.removeprefix("./")))
    return [Arg(script.text.replace(UNKNOWN, name)) for name in spellings]


def _script_of(step: Step, stdin: Listing | Arg | bool) -> tuple[Arg, list[Arg]] | None:
    """The script that a shell is given, with `$0`, `$1` and so on."""
    if _checks_syntax(step):
        step.usage.status, step.usage.touches = "read-only", [Touch("read", step.args[2])]
        return None
    if joined(step.args) in ("bash --version", "zsh --version"):
        step.usage.status = "read-only"
        return None
    args = [
        arg.with_text("-" + arg.text[1:]) if re.fullmatch(r"\+[a-zA-Z]+", arg.text) else arg for arg in step.args[1:]
    ]
    options = read_options(args, Syntax("-o -O --rcfile --init-file"), stop=True)
    operands = list(dropwhile(lambda arg: arg.text == "-", options.operands))
    step.usage.understood = False
    from_stdin = not operands or options.first("-s") or operands[0].text.startswith(("/dev/", "/proc/"))
    if options.first("-c") and operands:
        script, arguments = operands[0], operands[1:] or [step.args[0]]
    elif from_stdin and isinstance(stdin, Arg) and (not operands or options.first("-s")):
        script, arguments = stdin, [step.args[0], *operands]
    else:
        if (from_stdin and (stdin is not False or operands)) or (operands and not operands[0].known):
            step.usage.opaque = "the shell's commands come from a pipe or are known only at run time"
        return None
    step.usage.understood = True
    odd = [flag for flag, _ in options.flags if flag not in flag_set(HARMLESS_SHELL_FLAGS)]
    odd += [arg.shown for arg in options.values("-o") if arg.text not in ("pipefail", "errexit", "nounset")]
    if odd:
        step.usage.opaque = f"{odd[0]} changes how the shell reads its script"
    elif is_usual_name(step.args[0].text):
        step.free = _WRAPS
    return script, arguments


def _checks_syntax(step: Step) -> bool:
    """`bash -n FILE` runs nothing. zsh still expands some words."""
    if len(step.args) != 3 or joined(step.args[:2]) not in ("bash -n", "sh -n", "dash -n"):
        return False
    return step.args[2].known and not step.args[2].text.startswith(("-", "+"))
