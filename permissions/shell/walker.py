"""Walks a parsed command line in the order of execution, and lists every step that it may take."""

from __future__ import annotations

import os
import re
from functools import lru_cache

from msgspec.structs import replace

from permissions.shell.commands import Commands
from permissions.shell.facts.programs import LINE_FILTERS, PROGRAMS
from permissions.shell.model import UNKNOWN, Arg, Listing, Step, Touch, Usage
from permissions.shell.options import flag_set, read_options
from permissions.shell.parser import DECLARATIONS, parse
from permissions.shell.state import ANY_NUMBER, ANY_TEXT, State, merge
from permissions.shell.syntax import Compound, Pipeline, Redirect, Sequence, Simple, Unanalysable
from permissions.shell.values import Context
from permissions.verdict import ShellProfile

_MAX_REPEATED_WORDS = 40_000  # Loops and functions multiply the words of a short command line.


def steps_of(command: str, profile: ShellProfile, cwd: str | None, home: str | None) -> list[Step]:
    walker = Walker(profile, State((cwd,), {"HOME": Arg(home or UNKNOWN)}))
    walker.budget += len(command)
    try:
        if UNKNOWN in command:
            raise Unanalysable("it holds a NUL character")
        walker.whole(parsed(_whole_characters(command), profile))
    except (Unanalysable, RecursionError) as error:
        why = error if isinstance(error, Unanalysable) else "it nests too deeply"
        walker.steps.append(Step([], cwd, Usage(opaque=f"the command cannot be analysed ({why})"), command))
    return walker.steps


def _whole_characters(text: str) -> str:
    """Half an emoji can be in JSON, but in no file's name."""
    return text if text.isascii() else re.sub("[\ud800-\udc7f\udd00-\udfff]", "\ufffd", text)


def parsed(command: str, profile: ShellProfile) -> Sequence:
    """Raises Unanalysable. The last few results are kept, since one call is looked at several times."""
    return _parsed(command, profile.kind, tuple(profile.aliases.items()))


@lru_cache(maxsize=8)
def _parsed(command: str, kind: str, aliases: tuple[tuple[str, str], ...]) -> Sequence:
    return parse(command, "zsh" if kind == "zsh" else "bash", dict(aliases))


class Walker(Commands):
    def __init__(self, profile: ShellProfile, state: State) -> None:
        super().__init__(profile, state)
        self.budget = _MAX_REPEATED_WORDS
        self._uncalled: dict[int, tuple[Compound, Context]] = {}
        self._called: set[int] = set()
        self._traps: list[tuple[Arg, Step, Context]] = []
        self._seen_captured: set[tuple[str, ...]] = set()
        self._before: tuple[str, list[Step]] | None = None
        self._last: list[Step] = []
        self._output: Listing | bool = True

    def whole(self, body: Sequence) -> None:
        failed = self.sequence(body)
        end = merge(self.state, failed)
        while self._traps or self._uncalled:
            self.state = end
            if self._traps:
                script, step, self.context = self._traps.pop()
                self.script(script, step.shown)
            else:  # Nothing here calls it, but something unseen might.
                key, (function, self.context) = self._uncalled.popitem()
                self._called.add(key)
                self.state = replace(end, arguments=None)
                self.sequence(function.bodies[0])

    def subshell(self, body: Sequence) -> None:
        saved = self.state, self._before, self._last
        with self.inside():
            self.sequence(body)
        self.state, self._before, self._last = saved

    def sequence(self, body: Sequence) -> State:
        failed = start = self.state
        operator = ";"
        for index, pipeline in enumerate(body):
            succeeded = self.state
            if index:
                self._before = (operator, self._last)
            if operator == "||":
                self.state = failed
            elif operator != "&&":
                self.state = start = merge(succeeded, failed)
            now_failed = self._pipeline(pipeline)
            failed = merge(failed, now_failed) if operator == "&&" else now_failed
            if operator == "||":
                self.state = merge(succeeded, self.state)
            operator = pipeline.operator
            if operator == "&":  # bash runs the whole list apart, but zsh only its last pipeline.
                self.state = failed = merge(start, self.state, failed) if self.zsh else start
        return failed

    def _either(self, body: Sequence) -> State:
        failed = self.sequence(body)
        self.state = merge(self.state, failed)
        return self.state

    def _pipeline(self, pipeline: Pipeline) -> State:
        if len(pipeline.commands) == 1:
            failed = self._command(pipeline.commands[0])
        else:
            start, context = self.state, self.context
            for index, command in enumerate(pipeline.commands):
                self.state = start
                if index:
                    self._before, self.context = ("|", self._last), replace(context, stdin=self._output)
                failed = self._command(command)
            shares = self.zsh or "lastpipe" in self.profile.options or "shopt" in start.variables
            self.context = context
            self.state = failed = merge(start, self.state, failed) if shares else start
        if pipeline.negated:
            self.state, failed = failed, self.state
        return failed

    def _command(self, node: Simple | Compound) -> State:
        """Once for each directory that the shell may be in."""
        start, outcomes = self.state, []
        for folder in start.folders:
            self.state = start if len(start.folders) == 1 else replace(start, folders=(folder,))
            failed = self._simple(node) if isinstance(node, Simple) else self._compound(node)
            outcomes.append((self.state, failed))
        self.state = merge(*(succeeded for succeeded, _ in outcomes))
        return merge(*(failed for _, failed in outcomes))

    def _spend(self, amount: int) -> None:
        self.budget -= amount
        if self.budget < 0:
            raise Unanalysable("its loops and functions expand to too many commands")

    def _simple(self, node: Simple) -> State:
        before, self._before = self._before, None
        declares = bool(node.words) and node.words[0].source in DECLARATIONS
        args = [arg for word in node.words for arg in self.expand(word, not (declares and "=" in word.source))]
        self._spend(len(args) + 1)
        start, assignments = self.state, []
        stdin = self._redirects(node.redirects)
        for assignment in node.assignments:
            value = self.expand(assignment.value, split=False)[0]
            value = replace(value, source="") if assignment.plain and ":~" not in assignment.source else ANY_TEXT
            if args:
                assignments.append(replace(value, text=f"{assignment.name}={value.text}", source=assignment.source))
                if assignment is not node.assignments[-1]:  # Shells differ in whether the next one sees it.
                    self.state = self.state.set(assignment.name, ANY_TEXT)
            else:
                self.assign(assignment.name, value, assignment.source)
        if node.assignments and node.redirects:  # Shells differ in which they expand first.
            self._redirects(node.redirects)
        first, failed = len(self.steps), None
        if args:
            with self.inside(stdin=stdin):
                failed = self.run(args, assignments, node.source)
        self._last = self.steps[first:]
        self._spend(len(self._last))
        for step in self._last:
            step.before = step.before or before
        self._output = _output_of(self._last, stdin) if _only_errors(node.redirects) else True
        failed = failed or self.state
        return merge(failed, start) if any(map(_may_fail, node.redirects)) else failed

    def _redirects(self, redirects: list[Redirect]) -> Listing | Arg | bool:
        stdin = self.context.stdin
        for redirect in redirects:
            operator, is_input = redirect.operator, redirect.descriptor in ("", "0")
            if operator.startswith("<<"):
                text = self.expand(redirect.target, split=False)[0]
                stdin = text if is_input and not (self.zsh and stdin is not False) else True
                continue
            for target in self.expand(redirect.target):
                if operator[0] == "<" and is_input:
                    stdin = target.text != "/dev/null"
                if operator[-1] == "&" and (target.text.rstrip("-").isdigit() or target.text == "-"):
                    if (is_input and operator == "<&") or target.text in ("1", "2", "-"):
                        continue
                    target = Arg(UNKNOWN, f"descriptor {target.text}")  # /dev/stdout would reopen its file for writing.
                if operator[-1] == "&" and (target.tainted or not set(target.text).isdisjoint("$`*?[~{\\'\"<>")):
                    self.opaque(f"{operator}{target.shown}", "bash expands this target twice, which can run commands")
                reads = operator in ("<", "<&") and redirect.descriptor not in ("1", "2")
                touch = Touch("read" if reads else "write", target)
                self.emit([], Usage(touches=[touch]), f"{redirect.descriptor}{operator} {target.shown}", "redirect")
        return stdin

    def _compound(self, node: Compound) -> State:
        self._spend(1)
        start = self.state
        with self.inside(stdin=self._redirects(node.redirects)):
            failed = self._control(node)
        self._output = True
        return merge(failed, start) if node.redirects else failed

    def _control(self, node: Compound) -> State:
        match node.kind:
            case "group":
                return self.sequence(node.bodies[0])
            case "subshell":
                start = self.state
                self.sequence(node.bodies[0])
                self.state = start
            case "if":
                self._if(node.bodies)
            case "while":
                self._repeat(node.bodies)
            case "for":
                self._for(node)
            case "function":
                self._spend(len(self.state.functions) // 100)
                self.state = replace(self.state, functions=self.state.functions | {node.name: node})
                if id(node) not in self._called:
                    self._uncalled[id(node)] = node, self.context
            case _:
                args = [self.expand(word, split=False)[0] for word in node.words]
                if node.kind == "test":
                    self.run([Arg("[["), *args, Arg("]]")], [], direct=False)
                for body in node.bodies:  # An arm of `case` may be skipped, or fall through to the next.
                    self.state = merge(self.state, self._either(body))
        return self.state

    def _if(self, bodies: list[Sequence]) -> None:
        ends = []
        for condition, branch in zip(bodies[:-1:2], bodies[1::2], strict=True):
            failed = self.sequence(condition)
            ends.append(self._either(branch))
            self.state = failed
        self.state = merge(self._either(bodies[-1]), *ends)

    def _turn(self, bodies: list[Sequence]) -> None:
        """One turn of a loop, which may end early."""
        mark = len(self.jumps)
        ends = [self._either(body) for body in bodies]
        self.state = merge(ends[-1], *ends, *self.jumps[mark:])

    def _repeat(self, bodies: list[Sequence], name: str = "", value: Arg = ANY_TEXT) -> None:
        """Turn until nothing more becomes unknown."""
        while True:
            start = self.state
            if name:
                self.assign(name, value, f"for {name}")
            self._turn(bodies)
            self.state = merge(start, self.state)
            if self.state == start:
                return

    def _for(self, node: Compound) -> None:
        values = [arg for word in node.words for arg in self.expand(word)]
        start, mark = self.state, len(self.jumps)
        if len(values) > 100 and all(value.is_number for value in values):
            values = [ANY_NUMBER]
        for value in values or [ANY_TEXT]:
            if value.known:
                self.assign(node.name, Arg(value.text), f"for {node.name}")
                self._turn(node.bodies)
            else:
                self._repeat(node.bodies, node.name, replace(value, splits=False))
        # A glob may match other files by then, or none.
        self.state = merge(self.state, *self.jumps[mark:], *([start] if any(v.pattern for v in values) else []))

    def call(self, step: Step) -> bool:
        name = step.args[0].text
        function = self.state.functions.get(name)
        if name in self.state.functions and (function is None or name in self.calls):
            if function is None or not step.outer or step.outer.program not in ("command", "builtin"):
                self.opaque(step.shown, f"it is unclear what the function {name} does here")
            return False
        if function:
            self._called.add(id(function))
            self._uncalled.pop(id(function), None)
            self._enter(step, function.bodies[0])
            return True
        key = tuple(arg.text for arg in step.args)
        if name in self.profile.functions and name not in self.calls and key not in self._seen_captured:
            self._seen_captured.add(key)
            start = self.state
            with self.inside(limits_only=True, captured=True):
                try:
                    self._enter(step, _parsed(self.profile.functions[name], self.profile.kind, ()))
                except Unanalysable as error:
                    self.context = replace(self.context, captured=False)
                    self.opaque(step.shown, f"the shell function {name} cannot be analysed ({error})")
            self.state = start
        return False

    def _enter(self, step: Step, body: Sequence) -> None:
        start, mark = self.state, len(self.jumps)
        self.state = replace(
            start, arguments=None if any(arg.splits for arg in step.args) else [ANY_TEXT, *step.args[1:]]
        )
        self.calls.append(step.args[0].text)
        try:
            end = merge(self._either(body), *self.jumps[mark:])
        finally:
            self.calls.pop()
        # Its variables may have been local, and under a wrapper it may not have run at all.
        either = merge(start, replace(end, dead=start.dead))
        self.state = replace(either, arguments=start.arguments, folders=(either if step.outer else end).folders)

    def later(self, script: Arg, step: Step) -> None:
        start = self.state
        with self.inside(outer=step):
            self._traps.append((script, step, self.context))
            failed = self.script(script, step.shown)
        end = replace(merge(start, replace(merge(self.state, failed), dead=start.dead)), dead=start.dead)
        if end != start and any(arg.text not in ("EXIT", "0", "INT", "TERM") for arg in step.args[2:]):
            self.opaque(step.shown, "the trap changes the shell's state at moments that cannot be told")
        self.state = start


def _may_fail(redirect: Redirect) -> bool:
    """A redirect that fails skips its command."""
    return redirect.target.source != "/dev/null" and (redirect.operator, redirect.target.source) != (">&", "1")


def _only_errors(redirects: list[Redirect]) -> bool:
    return all(redirect.descriptor == "2" and redirect.operator == ">" for redirect in redirects)


def _output_of(steps: list[Step], stdin: Listing | Arg | bool) -> Listing | bool:
    """The listing that a command prints or passes on. True for any other output."""
    if len(steps) != 1 or not steps[0].args or os.sep in steps[0].args[0].text:
        return True
    step = steps[0]
    if isinstance(stdin, Listing) and step.program in LINE_FILTERS and not step.usage.touches:
        options = read_options(step.args[1:], PROGRAMS[step.program].syntax)
        if all(flag in flag_set(LINE_FILTERS[step.program]) or flag[1:].isdigit() for flag, _ in options.flags):
            return stdin
    return step.usage.lists or True
