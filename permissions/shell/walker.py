"""Walks a parsed command line in the order of execution, and lists every step that it may take."""

from __future__ import annotations

import re
from functools import lru_cache

from msgspec.structs import replace

from permissions.shell import commands
from permissions.shell.builtins import apply_builtin
from permissions.shell.commands import Plain
from permissions.shell.expand import Values
from permissions.shell.functions import Functions
from permissions.shell.model import UNKNOWN, Arg, Step, Usage
from permissions.shell.outputs import Output
from permissions.shell.parser import parse
from permissions.shell.state import ANY_NUMBER, ANY_TEXT, Context, Shell, State, merge
from permissions.shell.syntax import Compound, Pipeline, Sequence, Simple, Unanalysable
from permissions.shell.wrappers import Eval, NewShell, Trap, Wrapped, check_trap, unwrap
from permissions.verdict import ShellProfile

_MAX_REPEATED_WORDS = 40_000  # Loops and functions multiply the words of a short command line.


def steps_of(command: str, profile: ShellProfile, cwd: str | None, home: str | None) -> list[Step]:
    shell = Shell(profile, State((cwd,), {"HOME": Arg(home or UNKNOWN)}))
    try:
        if UNKNOWN in command:
            raise Unanalysable("it holds a NUL character")
        Walker(shell, _MAX_REPEATED_WORDS + len(command)).whole(parsed(_whole_characters(command), profile))
    except (Unanalysable, RecursionError) as error:
        why = error if isinstance(error, Unanalysable) else "it nests too deeply"
        shell.steps.append(Step([], cwd, Usage(opaque=f"the command cannot be analysed ({why})"), command))
    commands.check_globs(shell.steps)
    return shell.steps


def _whole_characters(text: str) -> str:
    """Half an emoji can be in JSON, but in no file's name."""
    return text if text.isascii() else re.sub("[\ud800-\udc7f\udd00-\udfff]", "\ufffd", text)


def parsed(command: str, profile: ShellProfile) -> Sequence:
    """Raises Unanalysable. The last few results are kept, since one call is looked at several times."""
    return _parsed(command, profile.kind, tuple(profile.aliases.items()))


@lru_cache(maxsize=8)
def _parsed(command: str, kind: str, aliases: tuple[tuple[str, str], ...]) -> Sequence:
    return parse(command, "zsh" if kind == "zsh" else "bash", dict(aliases))


class Walker:
    """The only part that recurses. Values, commands, functions and builtins each act on its `Shell` and return."""

    def __init__(self, shell: Shell, budget: int) -> None:
        self._shell = shell
        self._values = Values(shell, self._subshell)
        self._functions = Functions(shell)
        self._budget = budget
        self._traps: list[tuple[Arg, Step, Context]] = []
        self._before: tuple[str, list[Step]] | None = None
        self._last: list[Step] = []
        self._output: Output = True

    def whole(self, body: Sequence) -> None:
        shell = self._shell
        failed = self._sequence(body)
        end = merge(shell.state, failed)
        while True:
            shell.state = end
            if self._traps:
                script, step, shell.context = self._traps.pop()
                self._script(script, step.shown)
            elif uncalled := self._functions.take_uncalled():  # Nothing here calls it, but something unseen might.
                function, shell.context = uncalled
                shell.state = replace(end, arguments=None)
                self._sequence(function)
            else:
                return

    def _subshell(self, body: Sequence) -> Output:
        shell = self._shell
        saved = shell.state, self._before, self._last
        with shell.inside():
            self._sequence(body)
        shell.state, self._before, self._last = saved
        return self._output if len(body) == 1 else True

    def _sequence(self, body: Sequence) -> State:
        """Leaves the shell in its state after success, and returns the one after failure."""
        shell = self._shell
        failed = start = shell.state
        operator = ";"
        for index, pipeline in enumerate(body):
            succeeded = shell.state
            if index:
                self._before = (operator, self._last)
            if operator == "||":
                shell.state = failed
            elif operator != "&&":
                shell.state = start = merge(succeeded, failed)
            now_failed = self._pipeline(pipeline)
            failed = merge(failed, now_failed) if operator == "&&" else now_failed
            if operator == "||":
                shell.state = merge(succeeded, shell.state)
            operator = pipeline.operator
            if operator == "&":  # bash runs the whole list apart, but zsh only its last pipeline.
                shell.state = failed = merge(start, shell.state, failed) if shell.zsh else start
        return failed

    def _either(self, body: Sequence) -> State:
        shell = self._shell
        failed = self._sequence(body)
        shell.state = merge(shell.state, failed)
        return shell.state

    def _pipeline(self, pipeline: Pipeline) -> State:
        shell = self._shell
        if len(pipeline.commands) == 1:
            failed = self._command(pipeline.commands[0])
        else:
            start, context = shell.state, shell.context
            for index, command in enumerate(pipeline.commands):
                shell.state = start
                if index:
                    self._before, shell.context = ("|", self._last), replace(context, stdin=self._output)
                failed = self._command(command)
            shares = shell.zsh or "lastpipe" in shell.profile.options or "shopt" in start.variables
            shell.context = context
            shell.state = failed = merge(start, shell.state, failed) if shares else start
        if pipeline.negated:
            shell.state, failed = failed, shell.state
        return failed

    def _command(self, node: Simple | Compound) -> State:
        """Once for each directory that the shell may be in."""
        shell = self._shell
        start, outcomes = shell.state, []
        for folder in start.folders:
            shell.state = start if len(start.folders) == 1 else replace(start, folders=(folder,))
            failed = self._simple(node) if isinstance(node, Simple) else self._compound(node)
            outcomes.append((shell.state, failed))
        shell.state = merge(*(succeeded for succeeded, _ in outcomes))
        return merge(*(failed for _, failed in outcomes))

    def _spend(self, amount: int) -> None:
        self._budget -= amount
        if self._budget < 0:
            raise Unanalysable("its loops and functions expand to too many commands")

    def _compound(self, node: Compound) -> State:
        self._spend(1)
        start = self._shell.state
        with self._shell.inside(stdin=commands.apply_redirects(self._shell, self._values, node.redirects)):
            failed = self._control(node)
        self._output = True
        return merge(failed, start) if node.redirects else failed

    def _control(self, node: Compound) -> State:
        shell = self._shell
        match node.kind:
            case "group":
                return self._sequence(node.bodies[0])
            case "subshell":
                start = shell.state
                self._sequence(node.bodies[0])
                shell.state = start
            case "if":
                self._if(node.bodies)
            case "while":
                self._repeat(node.bodies)
            case "for":
                self._for(node)
            case "function":
                self._spend(len(shell.state.functions) // 100)
                self._functions.define(node)
            case _:
                args = [self._values.expand(word, split=False)[0] for word in node.words]
                if node.kind == "test":
                    self._run([Arg("[["), *args, Arg("]]")], [], direct=False)
                for body in node.bodies:  # An arm of `case` may be skipped, or fall through to the next.
                    shell.state = merge(shell.state, self._either(body))
        return shell.state

    def _if(self, bodies: list[Sequence]) -> None:
        ends = []
        for condition, branch in zip(bodies[:-1:2], bodies[1::2], strict=True):
            failed = self._sequence(condition)
            ends.append(self._either(branch))
            self._shell.state = failed
        self._shell.state = merge(self._either(bodies[-1]), *ends)

    def _turn(self, bodies: list[Sequence]) -> None:
        """One turn of a loop, which may end early."""
        shell = self._shell
        mark = len(shell.jumps)
        ends = [self._either(body) for body in bodies]
        shell.state = merge(ends[-1], *ends, *shell.jumps[mark:])

    def _repeat(self, bodies: list[Sequence], name: str = "", value: Arg = ANY_TEXT) -> None:
        """Turn until nothing more becomes unknown."""
        shell = self._shell
        while True:
            start = shell.state
            if name:
                shell.assign(name, value, f"for {name}")
            self._turn(bodies)
            shell.state = merge(start, shell.state)
            if shell.state == start:
                return

    def _for(self, node: Compound) -> None:
        shell = self._shell
        values = [arg for word in node.words for arg in self._values.expand(word)]
        start, mark = shell.state, len(shell.jumps)
        if len(values) > 100 and all(value.is_number for value in values):
            values = [ANY_NUMBER]
        for value in values or [ANY_TEXT]:
            if value.known:
                shell.assign(node.name, Arg(value.text), f"for {node.name}")
                self._turn(node.bodies)
            else:
                self._repeat(node.bodies, node.name, replace(value, splits=False))
        # A glob may match other files by then, or none.
        shell.state = merge(shell.state, *shell.jumps[mark:], *([start] if any(v.pattern for v in values) else []))

    def _simple(self, node: Simple) -> State:
        shell, values = self._shell, self._values
        before, self._before = self._before, None
        args = commands.expand_words(values, node)
        self._spend(len(args) + 1)
        start, mark = shell.state, len(shell.steps)
        stdin = commands.apply_redirects(shell, values, node.redirects)
        assignments = commands.apply_assignments(shell, values, node, has_command=bool(args))
        first, failed = len(shell.steps), None
        if args:
            with shell.inside(stdin=stdin):
                failed = self._run(args, assignments, node.source)
        self._last = shell.steps[first:]
        self._spend(len(self._last))
        for step in self._last:
            step.before = step.before or before
        shell.odd_names |= commands.writes_odd_names(shell.steps[mark:])
        self._output = commands.printed(shell, node, self._last, stdin)
        failed = failed or shell.state
        return merge(failed, start) if any(map(commands.may_fail, node.redirects)) else failed

    def _run(self, args: list[Arg], assignments: list[Arg], source: str = "", direct: bool = True) -> State | None:
        """Returns the state after a failure, where that differs. Only a `direct` command can be a function."""
        shell, failed = self._shell, None
        with commands.started(shell, args, assignments, source) as step:
            if not commands.names_its_program(args[0]):
                step.usage = Usage(opaque="the program's name is known only at run time", understood=False)
                shell.state = shell.state if step.captured else shell.state.forgetting()
            elif self._function(step) and direct:
                step.free = "it is a function whose commands are judged one by one"
            else:
                failed = self._inside(step)
        return merge(failed, shell.state) if failed and assignments else failed

    def _inside(self, step: Step) -> State | None:
        shell = self._shell
        start = shell.state
        match inner := commands.look_inside(shell, step):
            case Plain():
                for command in inner.commands:
                    self._child(step, command, [], inner.folders)
                return apply_builtin(shell, step)
            case Wrapped():
                self._wrapped(step, inner)
            case NewShell():
                has_input = shell.context.stdin is not False
                for script in inner.scripts:
                    shell.state = inner.state
                    with shell.inside(outer=step, dialect=inner.dialect, aliases={}, stdin=has_input):
                        self._script(script, step.shown)
                shell.state = start
            case Eval():
                with shell.inside(outer=step):
                    return self._script(inner.script, step.shown)
            case Trap():  # It may run now, and is walked again at the end.
                with shell.inside(outer=step):
                    self._traps.append((inner.script, step, shell.context))
                    failed = self._script(inner.script, step.shown)
                check_trap(shell, step, start, merge(shell.state, failed))
                shell.state = start
        return None

    def _script(self, text: Arg, source: str) -> State:
        shell = self._shell
        if not text.known:
            shell.opaque(source, "part of its script is known only at run time")
        try:
            body = parse(text.text, shell.context.dialect, shell.context.aliases)
        except Unanalysable as error:
            shell.opaque(source, f"its script cannot be analysed ({error})")
            body, shell.state = [], shell.state.forgetting()
        return self._sequence(body)

    def _child(self, step: Step, args: list[Arg], assignments: list[Arg], folders: tuple[str | None, ...]) -> State:
        """Run a command in a process of its own. Returns the state that it would leave if it were a builtin."""
        shell = self._shell
        before = shell.state
        shell.state = replace(before, folders=folders)
        with shell.inside(outer=step):
            failed = self._run(args, assignments, direct=False)
        after, shell.state = merge(shell.state, failed or shell.state), before
        return after

    def _wrapped(self, step: Step, inner: Wrapped) -> None:
        shell = self._shell
        with shell.inside(**inner.context):
            after = self._child(step, inner.args, inner.assignments, inner.folders)
            if inner.other_reading is not None and (other := unwrap(shell, step, inner.wrapper, inner.other_reading)):
                self._wrapped(step, other)
        if inner.wrapper.in_shell:
            shell.state = merge(shell.state, after)

    def _function(self, step: Step) -> bool:
        """Walk the function of this name, if there is one. True if the command line itself defines it."""
        shell = self._shell
        if (body := self._functions.defined_for(step)) is not None:
            self._call(step, body)
        elif (text := self._functions.in_profile_for(step)) is not None:
            start = shell.state
            with shell.inside(restrictions_only=True, captured=True):
                try:
                    self._call(step, _parsed(text, shell.profile.kind, ()))
                except Unanalysable as error:
                    shell.context = replace(shell.context, captured=False)
                    shell.opaque(step.shown, f"the shell function {step.args[0].text} cannot be analysed ({error})")
            shell.state = start
        return body is not None

    def _call(self, step: Step, body: Sequence) -> None:
        with self._functions.calling(step):
            self._either(body)
