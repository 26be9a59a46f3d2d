"""Walks a parsed command line in the order of execution, and lists every step that it may take."""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import islice

from msgspec.structs import replace

from permissions.shell.builtins import apply_builtin
from permissions.shell.expand import Values
from permissions.shell.facts import names
from permissions.shell.facts.wrappers import (
    FOREIGN_SHELLS,
    SHELLS,
    Wrapper,
)
from permissions.shell.model import UNKNOWN, Arg, Listing, Step, Touch, Usage, joined
from permissions.shell.outputs import Output, output_of
from permissions.shell.parser import DECLARATIONS, parse
from permissions.shell.reach import TooMany, listed_places
from permissions.shell.state import ANY_NUMBER, ANY_TEXT, Context, Shell, State, merge
from permissions.shell.syntax import (
    Compound,
    Pipeline,
    Redirect,
    Sequence,
    Simple,
    Unanalysable,
)
from permissions.shell.usage import usage_of
from permissions.shell.wrappers import WRAPS, script_of, unwrap, wrapper_of
from permissions.verdict import ShellProfile

_MAX_REPEATED_WORDS = 40_000  # Loops and functions multiply the words of a short command line.
_MOST_EMBEDDED = 200
_PLAIN_NAME = r"[\w./][\w./@+-]*"


def steps_of(command: str, profile: ShellProfile, cwd: str | None, home: str | None) -> list[Step]:
    shell = Shell(profile, State((cwd,), {"HOME": Arg(home or UNKNOWN)}))
    try:
        if UNKNOWN in command:
            raise Unanalysable("it holds a NUL character")
        Walker(shell, _MAX_REPEATED_WORDS + len(command)).whole(parsed(_whole_characters(command), profile))
    except (Unanalysable, RecursionError) as error:
        why = error if isinstance(error, Unanalysable) else "it nests too deeply"
        shell.steps.append(Step([], cwd, Usage(opaque=f"the command cannot be analysed ({why})"), command))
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
    """The only part that recurses. Values, builtins and wrappers each act on its `Shell` and return."""

    def __init__(self, shell: Shell, budget: int) -> None:
        self._shell = shell
        self._values = Values(shell, self._subshell)
        self._budget = budget
        self._uncalled: dict[int, tuple[Compound, Context]] = {}
        self._called: set[int] = set()
        self._traps: list[tuple[Arg, Step, Context]] = []
        self._seen_captured: set[tuple[str, ...]] = set()
        self._before: tuple[str, list[Step]] | None = None
        self._last: list[Step] = []
        self._output: Output = True

    def whole(self, body: Sequence) -> None:
        shell = self._shell
        failed = self._sequence(body)
        end = merge(shell.state, failed)
        while self._traps or self._uncalled:
            shell.state = end
            if self._traps:
                script, step, shell.context = self._traps.pop()
                self._script(script, step.shown)
            else:  # Nothing here calls it, but something unseen might.
                key, (function, shell.context) = self._uncalled.popitem()
                self._called.add(key)
                shell.state = replace(end, arguments=None)
                self._sequence(function.bodies[0])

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

    def _simple(self, node: Simple) -> State:
        shell = self._shell
        before, self._before = self._before, None
        declares = bool(node.words) and node.words[0].source in DECLARATIONS
        args = [arg for word in node.words for arg in self._values.expand(word, not (declares and "=" in word.source))]
        self._spend(len(args) + 1)
        start, assignments, mark = shell.state, [], len(shell.steps)
        stdin = self._redirects(node.redirects)
        for assignment in node.assignments:
            value = self._values.expand(assignment.value, split=False)[0]
            value = replace(value, source="") if assignment.plain and ":~" not in assignment.source else ANY_TEXT
            if args:
                assignments.append(replace(value, text=f"{assignment.name}={value.text}", source=assignment.source))
                if assignment is not node.assignments[-1]:  # Shells differ in whether the next one sees it.
                    shell.state = shell.state.set(assignment.name, ANY_TEXT)
            else:
                shell.assign(assignment.name, value, assignment.source)
        if node.assignments and node.redirects:  # Shells differ in which they expand first.
            self._redirects(node.redirects)
        first, failed = len(shell.steps), None
        if args:
            with shell.inside(stdin=stdin):
                failed = self._run(args, assignments, node.source)
        self._last = shell.steps[first:]
        self._spend(len(self._last))
        for step in self._last:
            step.before = step.before or before
        written = (touch.arg for step in shell.steps[mark:] for touch in step.usage.touches if touch.access == "write")
        shell.odd_names |= not all(re.fullmatch(_PLAIN_NAME, arg.text) for arg in written)
        self._output = self._output_of(stdin) if _only_errors(node.redirects) else True
        failed = failed or shell.state
        return merge(failed, start) if any(map(_may_fail, node.redirects)) else failed

    def _output_of(self, stdin: Output) -> Output:
        shell = self._shell
        output = output_of(self._last, stdin)
        is_guess = isinstance(output, Arg) or (isinstance(output, Listing) and output.some_of)
        # A function, a changed environment or a name that is not yet on disk could make it print anything.
        if is_guess and (shell.has_changed_environment or self._last[0].args[0].text in shell.state.functions):
            return True
        return True if is_guess and isinstance(output, Listing) and shell.odd_names else output

    def _redirects(self, redirects: list[Redirect]) -> Listing | Arg | bool:
        shell = self._shell
        stdin = shell.context.stdin
        for redirect in redirects:
            operator, is_input = redirect.operator, redirect.descriptor in ("", "0")
            if operator.startswith("<<"):
                text = self._values.expand(redirect.target, split=False)[0]
                stdin = text if is_input and not (shell.zsh and stdin is not False) else True
                continue
            for target in self._values.expand(redirect.target):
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

    def _compound(self, node: Compound) -> State:
        self._spend(1)
        start = self._shell.state
        with self._shell.inside(stdin=self._redirects(node.redirects)):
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
                shell.state = replace(shell.state, functions=shell.state.functions | {node.name: node})
                if id(node) not in self._called:
                    self._uncalled[id(node)] = node, shell.context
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

    # One command, through its wrappers, shells and functions

    def _run(self, args: list[Arg], assignments: list[Arg], source: str = "", direct: bool = True) -> State | None:
        """Returns the state after a failure, where that differs. Only a `direct` command can be a function."""
        shell = self._shell
        unsafe = [a for a in assignments if not _is_skipped(a.text, args[0].text)]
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
            failed = self._dispatch(step, direct)
        for name in (assignment.text.partition("=")[0] for assignment in assignments):
            # It lasts for this command only, except before a few builtins under sh.
            lasts = shell.context.dialect == "sh" or shell.state.variables.get(name) is not given[name]
            kept = {key: value for key, value in shell.state.variables.items() if key != name}
            old = {name: ANY_TEXT} if lasts else {name: before.variables[name]} if name in before.variables else {}
            shell.state = replace(shell.state, variables=kept | old)
        return merge(failed, shell.state) if failed and assignments else failed

    def _dispatch(self, step: Step, direct: bool) -> State | None:
        shell = self._shell
        word, program = step.args[0], step.program
        if not _names_its_program(word) or word.pattern or word.text.startswith("%"):
            step.usage = Usage(opaque="the program's name is known only at run time", understood=False)
            shell.state = shell.state if step.captured else shell.state.forgetting()
        elif self._call(step) and direct:
            step.free = "it is a function whose commands are judged one by one"
        elif program in SHELLS:
            if found := script_of(step, shell.context.stdin):
                script, arguments = found
                for each in [script] if shell.odd_names else _scripts(script):
                    self._new_shell(step, each, arguments, SHELLS[program])
        elif word.text in ("eval", "trap"):
            return self._eval(step)
        elif word.text == "command" and step.args[1:] and re.fullmatch("-p?[vV]p?", step.args[1].text):
            step.usage = Usage("read-only")
        elif wrapped := wrapper_of(step.args):
            self._unwrap(step, *wrapped)
        else:
            step.usage = usage_of(step.args, shell.cwd, shell.context.stdin is not False)
            if program in FOREIGN_SHELLS:
                step.usage.opaque = f"commands for {program} cannot be analysed"
            for inner in filter(None, step.usage.inner):
                self._child(step, inner, [], (None,) if step.usage.elsewhere else shell.state.folders)
            return apply_builtin(shell, step)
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

    def _eval(self, step: Step) -> State | None:
        words = step.args[2:] if step.args[1:2] and step.args[1].text == "--" else step.args[1:]
        step.free = WRAPS
        if step.program == "eval":
            with self._shell.inside(outer=step):
                return self._script(Arg(joined(words)), step.shown)
        if words and words[0].text not in ("-", "-l", "-p"):
            self._later(words[0], step)
        return None

    def _new_shell(self, step: Step, script: Arg, arguments: list[Arg], dialect: str) -> None:
        shell = self._shell
        before = shell.state
        given = {"HOME", *(arg.text.partition("=")[0] for arg in step.assignments)}
        # Whether the others were exported is not tracked.
        variables = {name: value if name in given else ANY_TEXT for name, value in before.variables.items()}
        numbered = None if any(arg.splits and not arg.listing for arg in arguments) else arguments
        functions = dict.fromkeys(before.functions)
        shell.state = replace(before, variables=variables, arguments=numbered, functions=functions, pushed=())
        with shell.inside(outer=step, dialect=dialect, aliases={}, stdin=shell.context.stdin is not False):
            self._script(script, step.shown)
        shell.state = before

    def _child(self, step: Step, args: list[Arg], assignments: list[Arg], folders: tuple[str | None, ...]) -> State:
        """Run a command in a process of its own. Returns the state that it would leave if it were a builtin."""
        shell = self._shell
        before = shell.state
        shell.state = replace(before, folders=folders)
        with shell.inside(outer=step):
            failed = self._run(args, assignments, direct=False)
        after, shell.state = merge(shell.state, failed or shell.state), before
        return after

    def _unwrap(self, step: Step, wrapper: Wrapper, rest: list[Arg]) -> None:
        shell = self._shell
        if not (inner := unwrap(shell, step, wrapper, rest)):
            return
        with shell.inside(**inner.context):
            after = self._child(step, inner.args, inner.assignments, inner.folders)
            if inner.other_reading is not None:
                self._unwrap(step, wrapper, inner.other_reading)
        if wrapper.in_shell:
            shell.state = merge(shell.state, after)

    def _call(self, step: Step) -> bool:
        """Look inside the function of this name, if there is one. True if the command line itself defines it."""
        shell = self._shell
        name = step.args[0].text
        function = shell.state.functions.get(name)
        if name in shell.state.functions and (function is None or name in shell.calls):
            if function is None or not step.outer or step.outer.program not in ("command", "builtin"):
                shell.opaque(step.shown, f"it is unclear what the function {name} does here")
            return False
        if function:
            self._called.add(id(function))
            self._uncalled.pop(id(function), None)
            self._enter(step, function.bodies[0])
            return True
        key = tuple(arg.text for arg in step.args)
        if name in shell.profile.functions and name not in shell.calls and key not in self._seen_captured:
            self._seen_captured.add(key)
            start = shell.state
            with shell.inside(restrictions_only=True, captured=True):
                try:
                    self._enter(step, _parsed(shell.profile.functions[name], shell.profile.kind, ()))
                except Unanalysable as error:
                    shell.context = replace(shell.context, captured=False)
                    shell.opaque(step.shown, f"the shell function {name} cannot be analysed ({error})")
            shell.state = start
        return False

    def _enter(self, step: Step, body: Sequence) -> None:
        shell = self._shell
        start, mark = shell.state, len(shell.jumps)
        shell.state = replace(
            start, arguments=None if any(arg.splits for arg in step.args) else [ANY_TEXT, *step.args[1:]]
        )
        shell.calls.append(step.args[0].text)
        try:
            end = merge(self._either(body), *shell.jumps[mark:])
        finally:
            shell.calls.pop()
        # Its variables may have been local, and under a wrapper it may not have run at all.
        either = merge(start, replace(end, dead=start.dead))
        shell.state = replace(either, arguments=start.arguments, folders=(either if step.outer else end).folders)

    def _later(self, script: Arg, step: Step) -> None:
        shell = self._shell
        start = shell.state
        with shell.inside(outer=step):
            self._traps.append((script, step, shell.context))
            failed = self._script(script, step.shown)
        end = replace(merge(start, replace(merge(shell.state, failed), dead=start.dead)), dead=start.dead)
        if end != start and any(arg.text not in ("EXIT", "0", "INT", "TERM") for arg in step.args[2:]):
            shell.opaque(step.shown, "the trap changes the shell's state at moments that cannot be told")
        shell.state = start


def _may_fail(redirect: Redirect) -> bool:
    """A redirect that fails skips its command."""
    return redirect.target.source != "/dev/null" and (redirect.operator, redirect.target.source) != (">&", "1")


def _only_errors(redirects: list[Redirect]) -> bool:
    return all(redirect.descriptor == "2" and redirect.operator == ">" for redirect in redirects)


def _is_skipped(assignment: str, program: str) -> bool:
    name, _, value = assignment.partition("=")
    return names.is_safe_variable(name, value) or (name == "IFS" and program == "read")


def _names_its_program(word: Arg) -> bool:
    """`"$VIRTUAL_ENV/bin/pytest"` is pytest, wherever it lies."""
    may_split = word.splits and word.tainted and word.shape != "folder"
    return UNKNOWN not in word.text.rpartition("/")[2] and not may_split and "=" not in word.text.partition(UNKNOWN)[0]


def _scripts(script: Arg) -> list[Arg]:
    """One script for each name that xargs or find puts into it, if they are few and none can be read as code."""
    if not script.embeds:
        return [script]
    try:
        listed = [name for name, _ in islice(listed_places(script.embeds), _MOST_EMBEDDED + 1)]
    except TooMany:
        return [script]
    if not 0 < len(listed) <= _MOST_EMBEDDED or not all(re.fullmatch(_PLAIN_NAME, name) for name in listed):
        return [script]
    spellings = dict.fromkeys(spelling for name in listed for spelling in (name, name.removeprefix("./")))
    return [Arg(script.text.replace(UNKNOWN, name)) for name in spellings]
