"""Shell functions: which body a name stands for, and what a call leaves behind. The walker walks the bodies."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from permissions.shell.model import Step
from permissions.shell.state import ANY_TEXT, Context, Shell, merge
from permissions.shell.syntax import Compound, Sequence


class Functions:
    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._uncalled: dict[int, tuple[Compound, Context]] = {}
        self._called: set[int] = set()
        self._seen_in_profile: set[tuple[str, ...]] = set()

    def define(self, function: Compound) -> None:
        shell = self._shell
        shell.state = replace(shell.state, functions=shell.state.functions | {function.name: function})
        if id(function) not in self._called:
            self._uncalled[id(function)] = function, shell.context

    def take_uncalled(self) -> tuple[Sequence, Context] | None:
        """The body of a function that no step has called, and the context of its definition."""
        if not self._uncalled:
            return None
        key, (function, context) = self._uncalled.popitem()
        self._called.add(key)
        return function.bodies[0], context

    def defined_for(self, step: Step) -> Sequence | None:
        """The body that the command line itself gave to the step's name."""
        shell, name = self._shell, step.args[0].text
        if name not in shell.state.functions:
            return None
        function = shell.state.functions[name]
        if function is None or name in shell.calls:
            if function is None or not step.outer or step.outer.program not in ("command", "builtin"):
                shell.opaque(step.shown, f"it is unclear what the function {name} does here")
            return None
        self._called.add(id(function))
        self._uncalled.pop(id(function), None)
        return function.bodies[0]

    def in_profile_for(self, step: Step) -> str | None:
        """The text that the user's start-up files gave to the step's name, the first time that it gets these words."""
        shell, name = self._shell, step.args[0].text
        if name not in shell.profile.functions or name in shell.state.functions or name in shell.calls:
            return None
        if (words := tuple(arg.text for arg in step.args)) in self._seen_in_profile:
            return None
        self._seen_in_profile.add(words)
        return shell.profile.functions[name]

    @contextmanager
    def calling(self, step: Step) -> Iterator[None]:
        shell = self._shell
        start, mark = shell.state, len(shell.jumps)
        arguments = None if any(arg.splits for arg in step.args) else [ANY_TEXT, *step.args[1:]]
        shell.state = replace(start, arguments=arguments)
        shell.calls.append(step.args[0].text)
        try:
            yield
        finally:
            shell.calls.pop()
        end = merge(shell.state, *shell.jumps[mark:])
        # Its variables may have been local, and under a wrapper it may not have run at all.
        either = merge(start, replace(end, dead=start.dead))
        shell.state = replace(either, arguments=start.arguments, folders=(either if step.outer else end).folders)
