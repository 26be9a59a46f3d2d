"""One simple command: its words, redirects and assignments, and which other commands it runs.

Nothing here walks those other commands. They are returned to the walker.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct
from msgspec.structs import replace

from permissions.shell.expand import Values
from permissions.shell.facts import names
from permissions.shell.facts.programs import SCRIPTED
from permissions.shell.facts.wrappers import FOREIGN_SHELLS, SHELLS
from permissions.shell.model import PLAIN_NAME, UNKNOWN, Arg, Listing, Step, Touch, Usage
from permissions.shell.outputs import Output, output_of
from permissions.shell.parser import DECLARATIONS
from permissions.shell.state import ANY_TEXT, Shell
from permissions.shell.syntax import Redirect, Simple
from permissions.shell.usage import usage_of
from permissions.shell.wrappers import Eval, NewShell, Trap, Wrapped, eval_or_trap, new_shell, unwrap, wrapper_of


class Plain(Struct):
    """A program or a builtin, with the commands that it starts, as `find -exec` does."""

    commands: list[list[Arg]]
    folders: tuple[str | None, ...]


def look_inside(shell: Shell, step: Step) -> NewShell | Eval | Trap | Wrapped | Plain | None:
    """Fills in what the step itself does. None if that is all."""
    word, program = step.args[0].text, step.program
    if program in SHELLS:
        return new_shell(shell, step)
    if word in ("eval", "trap"):
        return eval_or_trap(step)
    if word == "command" and step.args[1:] and re.fullmatch("-p?[vV]p?", step.args[1].text):
        step.usage = Usage("read-only")
        return None
    if wrapped := wrapper_of(step.args):
        return unwrap(shell, step, *wrapped)
    step.usage = usage_of(step.args, shell.cwd, shell.context.stdin is not False)
    if program in FOREIGN_SHELLS:
        step.usage.opaque = f"commands for {program} cannot be analysed"
    return Plain(list(filter(None, step.usage.inner)), (None,) if step.usage.elsewhere else shell.state.folders)


def names_its_program(word: Arg) -> bool:
    """`"$VIRTUAL_ENV/bin/pytest"` is pytest, wherever it lies."""
    may_split = word.splits and word.tainted and word.shape != "folder"
    if may_split or word.pattern or word.text.startswith("%"):
        return False
    return UNKNOWN not in word.text.rpartition("/")[2] and "=" not in word.text.partition(UNKNOWN)[0]


def expand_words(values: Values, node: Simple) -> list[Arg]:
    declares = bool(node.words) and node.words[0].source in DECLARATIONS
    return [arg for word in node.words for arg in values.expand(word, not (declares and "=" in word.source))]


def apply_assignments(shell: Shell, values: Values, node: Simple, has_command: bool) -> list[Arg]:
    """Before a command they are returned, for `started`. Without one they take effect now."""
    assignments = []
    for assignment in node.assignments:
        value = values.expand(assignment.value, split=False)[0]
        value = replace(value, source="") if assignment.plain and ":~" not in assignment.source else ANY_TEXT
        if has_command:
            assignments.append(replace(value, text=f"{assignment.name}={value.text}", source=assignment.source))
            if assignment is not node.assignments[-1]:  # Shells differ in whether the next one sees it.
                shell.state = shell.state.set(assignment.name, ANY_TEXT)
        else:
            shell.assign(assignment.name, value, assignment.source)
    if node.assignments and node.redirects:  # Shells differ in which they expand first.
        apply_redirects(shell, values, node.redirects)
    return assignments


@contextmanager
def started(shell: Shell, args: list[Arg], assignments: list[Arg], source: str) -> Iterator[Step]:
    """Gives the command's step. The assignments before it hold inside the block."""
    unsafe = [assignment for assignment in assignments if not _is_skipped(assignment.text, args[0].text)]
    with shell.inside(kept=shell.context.kept + unsafe):
        step = shell.emit(args, Usage(), source)
        step.assignments = assignments
        before = shell.state
        for assignment in assignments:
            name, _, text = assignment.text.partition("=")
            shell.check_value(name, assignment.with_text(text), assignment.shown)
            shell.store(name, assignment.with_text(text))
            shell.exported.add(name)
        given = shell.state.variables
        yield step
    for name in (assignment.text.partition("=")[0] for assignment in assignments):
        # It lasts for this command only, except before a few builtins under sh.
        lasts = shell.context.dialect == "sh" or shell.state.variables.get(name) is not given[name]
        kept = {key: value for key, value in shell.state.variables.items() if key != name}
        old = {name: ANY_TEXT} if lasts else {name: before.variables[name]} if name in before.variables else {}
        shell.state = replace(shell.state, variables=kept | old)


def _is_skipped(assignment: str, program: str) -> bool:
    name, _, value = assignment.partition("=")
    return names.is_safe_variable(name, value) or (name == "IFS" and program == "read")


def apply_redirects(shell: Shell, values: Values, redirects: list[Redirect]) -> Output:
    """Each file becomes a step. Returns what is known of the standard input."""
    stdin = shell.context.stdin
    for redirect in redirects:
        operator, is_input = redirect.operator, redirect.descriptor in ("", "0")
        if operator.startswith("<<"):
            text = values.expand(redirect.target, split=False)[0]
            stdin = text if is_input and not (shell.zsh and stdin is not False) else True
            continue
        for target in values.expand(redirect.target):
            if operator[0] == "<" and is_input:
                stdin = target.text != "/dev/null"
            if operator[-1] == "&" and (target.text.rstrip("-").isdigit() or target.text == "-"):
                if (is_input and operator == "<&") or target.text in ("1", "2", "-"):
                    continue
                target = Arg(UNKNOWN, f"descriptor {target.text}")  # /dev/stdout would reopen its file for writing.
            if operator[-1] == "&" and (target.tainted or not set(target.text).isdisjoint("$`*?[~{\\'\"<>")):
                shell.opaque(f"{operator}{target.shown}", "bash expands this target twice, which can run commands")
            reads = operator in ("<", "<&") and redirect.descriptor not in ("1", "2")
            touch = Touch("read" if reads else "write", target)
            shell.emit([], Usage(touches=[touch]), f"{redirect.descriptor}{operator} {target.shown}", "redirect")
    return stdin


def may_fail(redirect: Redirect) -> bool:
    """A redirect that fails skips its command."""
    return redirect.target.source != "/dev/null" and (redirect.operator, redirect.target.source) != (">&", "1")


def writes_odd_names(steps: list[Step]) -> bool:
    written = (touch.arg for step in steps for touch in step.usage.touches if touch.access == "write")
    return not all(re.fullmatch(PLAIN_NAME, arg.text) for arg in written)


def check_globs(steps: list[Step]) -> None:
    """Globs were matched against today's disk. A file that a step makes could turn one into an option or a script."""
    if not (globbed := [step for step in steps if any(arg.pattern for arg in step.args)]):
        return
    makes_files = makes_options = False
    for step in steps:
        for touch in (touch for touch in step.usage.touches if touch.access == "write" and not touch.removes):
            path = os.path.join(step.cwd or UNKNOWN, touch.arg.text)
            if not os.path.lexists(path):
                makes_files = True
                makes_options |= "/-" in f"/{touch.arg.text}"
            elif touch.copy_of and os.path.isdir(path):
                makes_files = makes_options = True
    for step in globbed:
        takes_script = step.program in SCRIPTED or not step.usage.understood
        if makes_options or (makes_files and takes_script):
            files = set() if makes_options else {id(touch.arg) for touch in step.usage.touches}
            if word := next((arg for arg in step.args if arg.pattern and id(arg) not in files), None):
                step.usage.needs("rule", f"the unquoted {word.source} could match a file that this command line makes")


def printed(shell: Shell, node: Simple, steps: list[Step], stdin: Output) -> Output:
    """What is known of the output of a command that has taken these steps."""
    if not all(redirect.descriptor == "2" and redirect.operator == ">" for redirect in node.redirects):
        return True
    output = output_of(steps, stdin)
    is_guess = isinstance(output, Arg) or (isinstance(output, Listing) and output.some_of)
    # A function, a changed environment or a name that is not yet on disk could make it print anything.
    if is_guess and (shell.has_changed_environment or steps[0].args[0].text in shell.state.functions):
        return True
    return True if is_guess and isinstance(output, Listing) and shell.odd_names else output
