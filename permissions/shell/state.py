"""What is known about the shell at one point of a command line."""

from __future__ import annotations

from msgspec import Struct
from msgspec.structs import replace

from permissions.shell.model import UNKNOWN, Arg
from permissions.shell.syntax import Compound, Unanalysable

_MAX_FOLDERS = 4
_MAX_VARIABLES = 1000

ANY_TEXT = Arg(UNKNOWN, tainted=True)
ANY_NUMBER = Arg(UNKNOWN)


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
    return ANY_NUMBER if all(value is None or value.is_number for value in (one, two)) else ANY_TEXT
