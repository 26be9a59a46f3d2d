"""The builtins that change the shell's own state."""

from __future__ import annotations

import os
import re

from msgspec.structs import replace

from permissions.shell.facts import names
from permissions.shell.facts.wrappers import OPAQUE_BUILTINS, OPAQUE_ZSH_BUILTINS
from permissions.shell.model import UNKNOWN, Arg, Step, Touch
from permissions.shell.options import Options, Syntax, read_options
from permissions.shell.parser import DECLARATIONS
from permissions.shell.state import ANY_TEXT, Shell, State
from permissions.shell.syntax import MAX_NESTING

_COMPARISONS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")
# Builtins that store input in variables: their options, the flags that name a variable, and the default name.
_READERS = {
    "read": (Syntax("-a -d -i -n -N -p -t -u"), "-a", "REPLY"),
    "mapfile": (Syntax("-d -n -O -s -u -C -c"), "", "MAPFILE"),
    "readarray": (Syntax("-d -n -O -s -u -C -c"), "", "MAPFILE"),
}
_PARSING_OPTIONS = r"[-+]\w*[kHBA]\w*|keyword|posix|hist\w*|glob_?subst"
_SHELL_ONLY = "it only sets shell variables"


def apply_builtin(shell: Shell, step: Step) -> State | None:
    """Apply a builtin's effect. Returns the state after a failure, where that differs."""
    name, args = step.args[0].text, step.args[1:]
    if name in ("cd", "pushd", "popd", "chdir"):
        return _cd(shell, step)
    if name in DECLARATIONS:
        _declare(shell, step)
    elif name in _READERS:
        _read(shell, step)
    elif name in ("test", "[", "[["):
        _test(shell, step)
    elif name in ("exit", "return", "shift", "break", "continue"):
        _jump(shell, step)
    elif name == "dirs":
        shell.state = replace(shell.state, pushed=())
    elif name == "unset":
        _unset(shell, step)
    elif name == "let":
        for arg in args:
            shell.calculate(arg.text, step.shown, arg.tainted)
    elif name in ("printf", "wait", "getopts"):
        _stores(shell, step)
    elif name in ("source", "."):
        shell.state = shell.state.forgetting()
    elif name == "shopt" or (name == "set" and step.usage.status != "read-only"):
        shell.state = replace(shell.state.set("shopt", ANY_TEXT), arguments=None)
        if any(re.fullmatch(_PARSING_OPTIONS, arg.text) or not arg.known for arg in args[:2]):
            step.usage.opaque = "it changes how the shell reads later commands"
    elif args and (name in OPAQUE_BUILTINS or (shell.zsh and name in OPAQUE_ZSH_BUILTINS)):
        step.usage.opaque = f"{name} can run text as code, or change what later words mean"
    elif name == "jobs" and any("x" in arg.text or not arg.known for arg in args):
        step.usage.opaque = "jobs -x runs a command"
    elif step.program in ("rm", "rmdir", "mv", "chmod", "ln", "trash", "srm", "unlink"):
        shell.folders_changed = True
    return None


def _cd(shell: Shell, step: Step) -> State:
    before = shell.state
    options = read_options(step.args[1:], Syntax(), stop=True)
    target = _destination(shell, step.program, options)
    folder = _folder(shell, target, physical=bool(options.first("-P")) or "physical" in shell.profile.options)
    partly_known = (
        replace(target, source=target.shown, listing=None) if not target.known else Arg(UNKNOWN, target.shown)
    )
    step.usage.touches = [Touch("read", Arg(folder, target.shown) if folder else partly_known, folder=True)]
    variables = {name: value for name, value in before.variables.items() if name != "PWD"}
    variables["OLDPWD"] = Arg(shell.cwd) if shell.cwd else ANY_TEXT
    stacks = {"pushd": (shell.cwd, *before.pushed[:MAX_NESTING]), "popd": before.pushed[1:]}
    # zsh may push on every cd.
    pushed = stacks.get(step.program, () if shell.zsh else before.pushed) if folder else ()
    shell.state = replace(before, folders=(folder,), variables=variables, pushed=pushed)
    usual = all(flag in ("-P", "-L", "--") for flag, _ in options.flags) and not shell.folders_changed
    certain = folder and usual and os.path.isdir(folder) and os.access(folder, os.X_OK)
    return replace(before, dead=True) if certain else before


def _destination(shell: Shell, program: str, options: Options) -> Arg:
    operands, variables = options.operands, shell.state.variables
    turns_stack = any(flag[1:].isdigit() or program != "cd" for flag, _ in options.flags)
    if len(operands) > 1 or turns_stack or any(arg.text.startswith("+") for arg in operands):
        return Arg(UNKNOWN, "a folder on the stack")
    if program == "popd" or (program == "pushd" and not operands):
        known = shell.state.pushed[0] if program == "popd" and shell.state.pushed and not operands else None
        return Arg(known or UNKNOWN, "a folder on the stack")
    if not operands or operands[0].text == "-":
        return replace(shell.variable("OLDPWD"), source="$OLDPWD") if operands else shell.variable("HOME")
    return Arg(UNKNOWN, operands[0].shown) if variables.keys() & {"CDPATH", "cdpath"} else operands[0]


def _folder(shell: Shell, target: Arg, physical: bool) -> str | None:
    path = os.path.join(shell.cwd or UNKNOWN, target.text)
    if UNKNOWN in path or path.count("/") > MAX_NESTING:
        return None
    logical = os.path.normpath(path)  # cd removes `..` as text, and follows links only if that fails.
    return logical if not physical and (logical == path or os.path.isdir(logical)) else os.path.realpath(path)


def _declare(shell: Shell, step: Step) -> None:
    options = read_options(step.args[1:], Syntax(), stop=True)
    flags = {flag for flag, _ in options.flags} - {"--"}
    if flags - {"-x", "-r", "-a", "-A", "-g", "-p", "-f"}:
        step.usage.opaque = "it gives a variable an attribute under which assignments can run commands"
    if options.operands and not flags & {"-p", "-f"}:
        step.free = _SHELL_ONLY
    for arg in options.operands if "-f" not in flags else ():
        name, equals, text = arg.text.partition("=")
        value = arg.with_text(text) if equals else replace(shell.variable(name), text=UNKNOWN, listing=None, shape="")
        value.tainted |= not equals and not shell.variable(name).is_number
        if text.startswith("(") or (flags & {"-a", "-A"} and arg.tainted and "=(" not in arg.source):
            step.usage.opaque = "the text of an array can hold commands"
        if name.endswith("+") or (step.program == "local" and not shell.calls):  # There, `local` fails.
            value = ANY_TEXT
        if step.program == "export" or "-x" in flags:
            shell.exported.add(name.removesuffix("+"))
        if name in shell.exported and not names.is_free_variable(name, shell.zsh, value.text) and name.isidentifier():
            shell.check_value(name, value, step.shown)
            step.free, step.usage.why = "", f"setting {name} can change what later commands do"
            shell.store(name, value)
        else:
            shell.assign(name.removesuffix("+"), value, step.shown)
        if step.program == "readonly" or "-r" in flags:
            shell.frozen.add(name)


def _read(shell: Shell, step: Step) -> None:
    syntax, naming, default = _READERS[step.program]
    options = read_options(step.args[1:], syntax)
    targets = [*options.operands, *options.values(naming)]
    if options.first("-C"):
        step.usage.opaque = "it runs a callback"
    stdin = shell.context.stdin
    whole_line = len(targets) == 1 and not options.first("-a -u -n -N") and step.program == "read"
    value = replace(ANY_TEXT, listing=stdin) if whole_line and not isinstance(stdin, Arg | bool) else ANY_TEXT
    if whole_line and isinstance(stdin, Arg) and stdin.shape in ("digits", "commit") and not options.first("-d"):
        value = stdin
    for target in targets:
        shell.assign(target.text, value, step.shown)
    shell.state = shell.state if targets else shell.state.set(default, ANY_TEXT)


def _stores(shell: Shell, step: Step) -> None:
    args = step.args[1:]
    options = read_options(args, Syntax("-v -p"), stop=True)
    for target in args[1:2] if step.program == "getopts" else options.values("-v -p"):
        shell.assign(target.text, ANY_TEXT, step.shown)
    if step.program != "printf" or not options.operands:
        return
    form, *values = options.operands
    if form.tainted and form.text.startswith(UNKNOWN) and (values or form.splits):
        step.usage.opaque = "its first word could be -v, with a name that runs commands"
    numeric = re.search(r"%[-+ #0-9.]*+[*diouxXeEfgGn]", form.text)
    if numeric and "n" in numeric[0]:
        step.usage.opaque = "%n sets a variable"
    may_evaluate = any(arg.tainted or "[" in arg.text or "=" in arg.text for arg in values)
    if shell.zsh and (numeric or form.tainted) and may_evaluate:
        step.usage.opaque = "zsh evaluates the arguments of a numeric format, which can run commands"


def _test(shell: Shell, step: Step) -> None:
    args = step.args[1:]
    for index, arg in enumerate(args):
        following = args[index + 1] if index + 1 < len(args) else Arg("")
        could_be_flag = arg.text in ("-v", "-R") or (arg.tainted and step.program != "[[")
        hidden = following.tainted or ("[" in following.text and following.text != "[")
        if (could_be_flag and hidden) or (arg.tainted and arg.splits and not _is_harmless(arg)):
            step.usage.opaque = "an unquoted or computed word could make it test a name that runs commands"
        if arg.text in _COMPARISONS and step.program == "[[":
            for side in (args[index - 1], following):
                shell.calculate(side.text, step.shown, side.tainted)


def _is_harmless(arg: Arg) -> bool:
    """Whether the words that it splits into hold no subscript. Git allows no `[` in a name."""
    return arg.shape in ("commit", "ref") or (arg.listing is not None and not arg.listing.some_of)


def _unset(shell: Shell, step: Step) -> None:
    options = read_options(step.args[1:], Syntax(), stop=True)
    step.free = _SHELL_ONLY
    for arg in options.operands:
        if arg.text in shell.state.functions or options.first("-m"):
            shell.state = replace(shell.state, functions=dict.fromkeys(shell.state.functions))
        shell.assign(arg.text, Arg(UNKNOWN), step.shown)


def _jump(shell: Shell, step: Step) -> None:
    for arg in step.args[1:] if shell.zsh else ():
        shell.calculate(arg.text, step.shown, arg.tainted)
    if step.program == "shift":
        shell.state = replace(shell.state, arguments=None)
    elif step.program != "exit":
        shell.jumps.append(shell.state)
    elif len(step.args) <= 2 and all(arg.text.isdigit() for arg in step.args[1:]):
        shell.state = replace(shell.state, dead=True)
