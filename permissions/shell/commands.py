"""Follows one command through its wrappers, shells and `eval` to the programs that really run."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import dropwhile
from typing import Any

from msgspec.structs import replace

from permissions.shell.builtins import Builtins
from permissions.shell.facts import names
from permissions.shell.facts.wrappers import FOREIGN_SHELLS, HARMLESS_SHELL_FLAGS, SHELLS, WRAPPERS, Wrapper
from permissions.shell.model import UNKNOWN, Arg, Listing, Step, Touch, Usage, is_usual_name, joined, program_name
from permissions.shell.options import Options, Syntax, flag_set, read_options
from permissions.shell.parser import parse
from permissions.shell.state import ANY_TEXT, State, merge
from permissions.shell.syntax import MAX_NESTING, Sequence, Unanalysable
from permissions.shell.usage import usage_of

_WRAPS = "it only runs the command inside it"
_WRAPPER_STARTS = frozenset(name.rsplit(" ", cut)[0] for name in WRAPPERS if " " in name for cut in (1, 2))


class Commands(Builtins):
    depth = 0

    def sequence(self, body: Sequence) -> State:
        """Leaves the state after success in `self.state`, and returns the one after failure."""
        raise NotImplementedError

    def call(self, step: Step) -> bool:
        """Look inside the function of this name, if there is one. True if the command line itself defines it."""
        raise NotImplementedError

    def later(self, script: Arg, step: Step) -> None:
        raise NotImplementedError

    @contextmanager
    def inside(self, **changes: Any) -> Iterator[None]:
        context = self.context
        self.context = replace(context, **changes)
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise Unanalysable(f"it nests deeper than {MAX_NESTING} levels")
        try:
            yield
        finally:
            self.context, self.depth = context, self.depth - 1

    def run(self, args: list[Arg], assignments: list[Arg], source: str = "", direct: bool = True) -> State | None:
        """Returns the state after a failure, where that differs. Only a `direct` command can be a function."""
        unsafe = [a for a in assignments if not _is_skipped(a.text.partition("=")[0], args[0].text)]
        with self.inside(kept=self.context.kept + unsafe):
            step = self.emit(args, Usage(), source)
            step.assignments = assignments
            before = self.state
            for assignment in assignments:
                name, _, text = assignment.text.partition("=")
                self.check_value(name, assignment.with_text(text), assignment.shown)
                self.store(name, assignment.with_text(text))
            given = self.state.variables
            failed = self._dispatch(step, direct)
        for name in (assignment.text.partition("=")[0] for assignment in assignments):
            # It lasts for this command only, except before a few builtins under sh.
            lasts = self.context.dialect == "sh" or self.state.variables.get(name) is not given[name]
            kept = {key: value for key, value in self.state.variables.items() if key != name}
            old = {name: ANY_TEXT} if lasts else {name: before.variables[name]} if name in before.variables else {}
            self.state = replace(self.state, variables=kept | old)
        return merge(failed, self.state) if failed and assignments else failed

    def _dispatch(self, step: Step, direct: bool) -> State | None:
        word, program = step.args[0], step.program
        if not word.known or word.pattern or word.text.startswith("%"):
            step.usage = Usage(opaque="the program's name is known only at run time", understood=False)
            self.state = self.state if step.captured else self.state.forgetting()
        elif self.call(step) and direct:
            step.free = "it is a function whose commands are judged one by one"
        elif program in SHELLS:
            self._shell(step)
        elif word.text in ("eval", "trap"):
            return self._eval(step)
        elif word.text == "command" and step.args[1:] and re.fullmatch("-p?[vV]p?", step.args[1].text):
            step.usage = Usage("read-only")
        elif wrapped := _wrapper_of(step.args):
            self._unwrap(step, *wrapped)
        else:
            step.usage = usage_of(step.args, self.cwd, self.context.stdin is not False)
            if program in FOREIGN_SHELLS:
                step.usage.opaque = f"commands for {program} cannot be analysed"
            for inner in filter(None, step.usage.inner):
                self._child(step, inner, [], (None,) if step.usage.elsewhere else self.state.folders)
            return self.builtin(step)
        return None

    def script(self, text: Arg, source: str) -> State:
        if not text.known:
            self.opaque(source, "part of its script is known only at run time")
        try:
            body = parse(text.text, self.context.dialect, self.context.aliases)
        except Unanalysable as error:
            self.opaque(source, f"its script cannot be analysed ({error})")
            body, self.state = [], self.state.forgetting()
        return self.sequence(body)

    def _eval(self, step: Step) -> State | None:
        words = step.args[2:] if step.args[1:2] and step.args[1].text == "--" else step.args[1:]
        step.free = _WRAPS
        if step.program == "eval":
            with self.inside(outer=step):
                return self.script(Arg(joined(words)), step.shown)
        if words and words[0].text not in ("-", "-l", "-p"):
            self.later(words[0], step)
        return None

    def _shell(self, step: Step) -> None:
        args = [
            arg.with_text("-" + arg.text[1:]) if re.fullmatch(r"\+[a-zA-Z]+", arg.text) else arg
            for arg in step.args[1:]
        ]
        options = read_options(args, Syntax("-o -O --rcfile --init-file"), stop=True)
        operands = list(dropwhile(lambda arg: arg.text == "-", options.operands))
        step.usage.understood, stdin = False, self.context.stdin
        from_stdin = not operands or options.first("-s") or operands[0].text.startswith(("/dev/", "/proc/"))
        if options.first("-c") and operands:
            script, arguments = operands[0], operands[1:] or [step.args[0]]
        elif from_stdin and isinstance(stdin, Arg) and (not operands or options.first("-s")):
            script, arguments = stdin, [step.args[0], *operands]
        else:
            if (from_stdin and (stdin is not False or operands)) or (operands and not operands[0].known):
                step.usage.opaque = "the shell's commands come from a pipe or are known only at run time"
            return
        step.usage.understood = True
        odd = [flag for flag, _ in options.flags if flag not in flag_set(HARMLESS_SHELL_FLAGS)]
        odd += [arg.shown for arg in options.values("-o") if arg.text not in ("pipefail", "errexit", "nounset")]
        if odd:
            step.usage.opaque = f"{odd[0]} changes how the shell reads its script"
        elif is_usual_name(step.args[0].text):
            step.free = _WRAPS
        self._new_shell(step, script, arguments, SHELLS[step.program])

    def _new_shell(self, step: Step, script: Arg, arguments: list[Arg], dialect: str) -> None:
        before = self.state
        given = {"HOME", *(arg.text.partition("=")[0] for arg in step.assignments)}
        # Whether the others were exported is not tracked.
        variables = {name: value if name in given else ANY_TEXT for name, value in before.variables.items()}
        numbered = None if any(arg.splits and not arg.listing for arg in arguments) else arguments
        functions = dict.fromkeys(before.functions)
        self.state = replace(before, variables=variables, arguments=numbered, functions=functions, pushed=())
        with self.inside(outer=step, dialect=dialect, aliases={}, stdin=self.context.stdin is not False):
            self.script(script, step.shown)
        self.state = before

    def _child(self, step: Step, args: list[Arg], assignments: list[Arg], folders: tuple[str | None, ...]) -> State:
        """Run a command in a process of its own. Returns the state that it would leave if it were a builtin."""
        before = self.state
        self.state = replace(before, folders=folders)
        with self.inside(outer=step):
            failed = self.run(args, assignments, direct=False)
        after, self.state = merge(self.state, failed or self.state), before
        return after

    def _unwrap(self, step: Step, wrapper: Wrapper, rest: list[Arg]) -> None:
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
        inner = self._as_run(step, wrapper, options, inner)
        if not inner:
            step.free = "it only redirects" if len(step.args) == 1 and step.program == "exec" else ""
            return
        if wrapper.kind != "runner" and is_usual_name(step.args[0].text) and not step.usage.opaque:
            step.free = _WRAPS
        folders = self.state.folders
        for move in options.values(wrapper.moves):
            folders = (os.path.join(self.cwd, move.text) if self.cwd and move.known else None,)
        kept = self.context.kept + (prefix if wrapper.kind == "named" else [])
        stdin = self.context.stdin if step.program != "xargs" else False
        with self.inside(kept=kept, stdin=stdin, limits_only=self.context.limits_only or wrapper.kind == "runner"):
            after = self._child(step, inner, assignments, folders)
            if odd and wrapper.kind == "runner" and inner[1:]:  # The unlisted flag may have taken a value.
                self._unwrap(step, wrapper, [*options.operands[1:]])
        if wrapper.in_shell:
            self.state = merge(self.state, after)

    def _as_run(self, step: Step, wrapper: Wrapper, options: Options, inner: list[Arg]) -> list[Arg]:
        """The inner command, with the words or the shell that the wrapper adds to it."""
        if step.program == "xargs":
            step.usage.touches = [Touch("read", arg) for arg in options.values("-a --arg-file")]
            return self._with_input(inner or [Arg("echo")], options)
        scripts = options.values(wrapper.script)
        if scripts or (wrapper.joins and inner and not options.first("-x --exec")):
            if step.program == "env":
                step.usage.opaque = "env -S splits its text by rules of its own"
            return [Arg("sh"), Arg("-c"), Arg(joined([*scripts, *inner]))]
        opens_shell = wrapper.kind == "named" and options.first("-s -i --shell --login")
        return inner or ([Arg("sh")] if opens_shell and self.context.stdin is not False else [])

    def _with_input(self, inner: list[Arg], options: Options) -> list[Arg]:
        from permissions.shell.searches import with_names

        stdin = self.context.stdin
        listing = stdin if isinstance(stdin, Listing) and not options.first("-a --arg-file -d --delimiter") else None
        if options.first("-I -J -i --replace"):
            marks = options.values("-I -J -i --replace")
            return with_names(inner, marks[-1].text or "{}" if marks else "{}", listing)
        return [*inner, Arg(UNKNOWN, "{}", True, True, listing=listing)]


def _is_skipped(name: str, program: str) -> bool:
    return names.is_safe_variable(name) or (name == "IFS" and program == "read")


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


def _wrapper_of(args: list[Arg]) -> tuple[Wrapper, list[Arg]] | None:
    """The wrapper that these words start with, and the words after its name."""
    name, rest = program_name(args[0].text), args[1:]
    while name in _WRAPPER_STARTS and rest:
        if f"{name} {rest[0].text}" not in WRAPPERS:
            rest = read_options(rest, Syntax(names.VALUED_FLAGS.get(name, "")), stop=True).operands or [Arg("")]
        name, rest = f"{name} {rest[0].text}", rest[1:]
    return (WRAPPERS[name], rest) if name in WRAPPERS else None
