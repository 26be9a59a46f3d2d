"""What is known about the shell at one point of a command line."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from permissions.shell.facts import names
from permissions.shell.model import UNKNOWN, Arg, Listing, Step, Usage
from permissions.shell.syntax import MAX_NESTING, Compound, Dialect, Unanalysable
from permissions.verdict import ShellProfile

_MAX_FOLDERS = 4
_MAX_VARIABLES = 1000

ANY_TEXT = Arg(UNKNOWN, tainted=True)
ANY_NUMBER = Arg(UNKNOWN)
"""A number, or whatever the user's own environment holds."""
DIGITS = Arg(UNKNOWN, shape="digits")


class State(Struct, frozen=True):
    """Never changed in place, so branches can share it."""

    folders: tuple[str | None, ...]
    """Every directory that the shell may be in. None is an unknown one."""
    variables: dict[str, Arg] = {}
    functions: dict[str, Compound | None] = {}
    """None where the definition depends on the way taken."""
    arguments: list[Arg] | None = None
    """`$0`, `$1` and so on."""
    unsure: bool = False
    """Something unseen may have set variables or options."""
    dead: bool = False
    """No run gets here."""
    pushed: tuple[str | None, ...] = ()
    """The top of the `pushd` stack, as far as it is known."""

    def set(self, name: str, value: Arg) -> State:
        if len(self.variables) >= _MAX_VARIABLES:
            raise Unanalysable(f"it sets more than {_MAX_VARIABLES:,} variables")
        return replace(self, variables=self.variables | {name: value})

    def forgetting(self) -> State:
        return replace(self, variables=dict.fromkeys(self.variables, ANY_TEXT), arguments=None, unsure=True, pushed=())


def merge(first: State, *others: State) -> State:
    """What holds whichever of these ways was taken."""
    for other in others:
        if first.dead != other.dead:
            first = other if first.dead else first
        elif first is not other:
            first = _merged(first, other)
    return first


def _merged(one: State, two: State) -> State:
    folders = tuple(dict.fromkeys(one.folders + two.folders))
    if len(folders) > _MAX_FOLDERS:
        folders = (*folders[:_MAX_FOLDERS], None) if None not in folders[:_MAX_FOLDERS] else folders[:_MAX_FOLDERS]
    variables = one.variables
    if variables is not two.variables:
        variables = {name: _either(variables.get(name), two.variables.get(name)) for name in variables | two.variables}
    functions = one.functions
    if functions is not two.functions:
        both = functions | two.functions
        functions = {name: both[name] if functions.get(name) is two.functions.get(name) else None for name in both}
    arguments = one.arguments if one.arguments == two.arguments else None
    pushed = one.pushed if one.pushed == two.pushed else ()
    return State(folders, variables, functions, arguments, one.unsure or two.unsure, one.dead, pushed)


def _either(one: Arg | None, two: Arg | None) -> Arg:
    if one is not None and one == two:
        return one
    if all(value and value.is_number and (value.known or value.shape == "digits") for value in (one, two)):
        return DIGITS
    return ANY_NUMBER if all(value is None or value.is_number for value in (one, two)) else ANY_TEXT


class Context(Struct, frozen=True):
    """What a command inherits from whatever runs it."""

    dialect: Dialect
    aliases: dict[str, str] = {}
    stdin: Listing | Arg | bool = False
    """Names from a listing, text from a heredoc or a pipe, or just whether something is piped in."""
    kept: list[Arg] = []
    outer: Step | None = None
    restrictions_only: bool = False
    captured: bool = False


class Shell:
    """The shell as a walk has left it so far: its state, and the steps that it has taken."""

    def __init__(self, profile: ShellProfile, state: State) -> None:
        self.profile = profile
        self.state = state
        self.context = Context(profile.kind, profile.aliases)
        self.steps: list[Step] = []
        self.jumps: list[State] = []
        """The states at each `break`, `continue` and `return` so far."""
        self.calls: list[str] = []
        """The functions being run."""
        self.frozen: set[str] = set()
        """Read-only variables."""
        self.exported = set(profile.exported)
        self.folders_changed = False
        self.odd_names = False
        """A file may have been made whose name splits, globs or runs when it is put into a command."""
        self.depth = 0

    @property
    def cwd(self) -> str | None:
        return self.state.folders[0] if len(self.state.folders) == 1 else None

    @property
    def zsh(self) -> bool:
        return self.context.dialect == "zsh"

    @property
    def has_changed_environment(self) -> bool:
        variables = self.state.variables
        inherited = (name for name in variables if name in self.exported or name in os.environ or "shopt" in variables)
        usual = ("HOME", "OLDPWD")
        return any(name not in usual and not names.is_safe_variable(name, variables[name].text) for name in inherited)

    def emit(self, args: list[Arg], usage: Usage, source: str = "", free: str = "") -> Step:
        context = self.context
        step = Step(
            args,
            self.cwd,
            usage,
            source,
            [],
            context.kept,
            context.outer,
            free,
            context.restrictions_only,
            context.captured,
        )
        step.has_input = context.stdin is not False
        self.steps.append(step)
        return step

    def opaque(self, source: str, why: str) -> None:
        self.emit([], Usage(opaque=why), source.replace(UNKNOWN, "…"))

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

    def variable(self, name: str) -> Arg:
        state = self.state
        if name in state.variables:
            return state.variables[name]
        if name.isdigit() and state.arguments is not None:
            return state.arguments[int(name)] if int(name) < len(state.arguments) else Arg("")
        if name == "PWD":
            return Arg(self.cwd) if self.cwd else ANY_TEXT
        if name in names.NUMERIC_VARIABLES:
            return DIGITS
        if name in names.SCRATCH_VARIABLES and not state.unsure:
            return Arg(UNKNOWN, shape="temporary")
        from_input = name in names.INPUT_VARIABLES or name.startswith(("BASH_", "ZSH_")) or not name.isidentifier()
        return ANY_TEXT if from_input or state.unsure else Arg(UNKNOWN)

    def assign(self, name: str, value: Arg, source: str) -> None:
        if not name.isidentifier():
            self.opaque(source, "a variable's name is computed or has a subscript, which can run commands")
            self.state = self.state.forgetting()
            return
        self.check_value(name, value, source)
        if not names.is_free_variable(name, self.zsh, value.text) and not self._stays_in_shell(name):
            why = f"setting {name} can change what later commands do"
            self.emit([Arg(f"{name}={value.text}", source)], Usage(why=why), source)
        if name != "_":
            self.store(name, value)

    def _stays_in_shell(self, name: str) -> bool:
        """No program sees a variable that is not exported. `set -a` or a sourced file could have exported any."""
        if self.state.unsure or "shopt" in self.state.variables or "allexport" in self.profile.options:
            return False
        return name not in self.exported and names.is_plain_variable(name)

    def store(self, name: str, value: Arg) -> None:
        self.state = self.state.set(name, ANY_TEXT if name in self.frozen else value)

    def check_value(self, name: str, value: Arg, source: str) -> None:
        runs = (
            name in names.CODE_VARIABLES
            or name.startswith("BASH_FUNC_")
            or (self.zsh and name in names.ZSH_CODE_VARIABLES)
        )
        if runs or (name in names.NUMERIC_VARIABLES and not value.is_number):
            self.opaque(source, f"the shell can run what {name} holds")

    def calculate(self, text: str, source: str, tainted: bool = False) -> None:
        """Arithmetic evaluates the values of its variables too, and a subscript in one can hold a command."""
        if len(text) > 2000:
            raise Unanalysable("its arithmetic is longer than 2,000 characters")
        used = set(re.findall(r"(?<![\w#])[A-Za-z_]\w*", text))
        glued = re.search(rf"[A-Za-z_]\w{{0,99}}{UNKNOWN}|{UNKNOWN}[A-Za-z_]", text)
        if tainted or glued or "$" in text or "`" in text or not all(self.variable(name).is_number for name in used):
            self.opaque(source, "arithmetic on text that is not surely a number can run commands")
        if re.search(r"\+\+|--|(?<![=!<>])=(?!=)|<<=|>>=", text):
            for name in sorted(used):
                if re.search(rf"\b{name}\s*+(?:\[|\+\+|--|(?:[-+*/%&|^]|<<|>>)?=(?!=))|(?:\+\+|--)\s*+{name}\b", text):
                    self.assign(name, ANY_NUMBER, source)
