"""Evaluates words and assignments as far as that is possible without running anything."""

from __future__ import annotations

import re

from msgspec import Struct
from msgspec.structs import replace

from permissions.shell.expand import expand_word
from permissions.shell.facts import names
from permissions.shell.facts.programs import COUNTERS, TRIMMERS
from permissions.shell.model import UNKNOWN, Arg, Listing, Step, Usage
from permissions.shell.state import ANY_NUMBER, ANY_TEXT, State
from permissions.shell.syntax import (
    Arithmetic,
    Dialect,
    Parameter,
    Piece,
    Pipeline,
    Sequence,
    Simple,
    Substitution,
    Text,
    Unanalysable,
    Word,
)
from permissions.verdict import ShellProfile


class Context(Struct, frozen=True):
    """What a command inherits from whatever runs it."""

    dialect: Dialect
    aliases: dict[str, str] = {}
    stdin: Listing | Arg | bool = False
    """Names from a listing, a heredoc's text, or just whether something is piped in."""
    kept: list[Arg] = []
    outer: Step | None = None
    limits_only: bool = False
    captured: bool = False


class Values:
    """Holds the current state, and collects steps as words are evaluated."""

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
        self.folders_changed = False

    def subshell(self, body: Sequence) -> None:
        raise NotImplementedError

    @property
    def cwd(self) -> str | None:
        return self.state.folders[0] if len(self.state.folders) == 1 else None

    @property
    def zsh(self) -> bool:
        return self.context.dialect == "zsh"

    def emit(self, args: list[Arg], usage: Usage, source: str = "", free: str = "") -> Step:
        context = self.context
        step = Step(
            args, self.cwd, usage, source, [], context.kept, context.outer, free, context.limits_only, context.captured
        )
        step.has_input = context.stdin is not False
        self.steps.append(step)
        return step

    def opaque(self, source: str, why: str) -> None:
        self.emit([], Usage(opaque=why), source.replace(UNKNOWN, "…"))

    def expand(self, word: Word, split: bool = True) -> list[Arg]:
        if word.source in ('"$@"', '"${@}"') and split and self.state.arguments is not None:
            return self.state.arguments[1:]
        cwd = None if self.state.variables.keys() & {"GLOBIGNORE", "shopt"} else self.cwd
        return expand_word(word, self._value, cwd, self.profile.options | {self.context.dialect}, split)

    def variable(self, name: str) -> Arg:
        state = self.state
        if name in state.variables:
            return state.variables[name]
        if name.isdigit() and state.arguments is not None:
            return state.arguments[int(name)] if int(name) < len(state.arguments) else Arg("")
        if name == "PWD":
            return Arg(self.cwd) if self.cwd else ANY_TEXT
        if name in names.NUMERIC_VARIABLES:
            return ANY_NUMBER
        from_input = name in names.INPUT_VARIABLES or name.startswith(("BASH_", "ZSH_")) or not name.isidentifier()
        return ANY_TEXT if from_input or state.unsure else Arg(UNKNOWN)

    def assign(self, name: str, value: Arg, source: str) -> None:
        if not name.isidentifier():
            self.opaque(source, "a variable's name is computed or has a subscript, which can run commands")
            self.state = self.state.forgetting()
            return
        self.check_value(name, value, source)
        if not names.is_free_variable(name, self.zsh):
            why = f"setting {name} can change what later commands do"
            self.emit([Arg(f"{name}={value.text}", source)], Usage(why=why), source)
        if name != "_":
            self.store(name, value)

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

    def _value(self, piece: Piece) -> Arg:
        match piece:
            case Text():
                return Arg(piece.text, tainted=UNKNOWN in piece.text)
            case Arithmetic():
                values = [self._value(inner) for inner in piece.inner]
                text = "".join(value.text for value in values)
                self.calculate(text, f"$(({text}))", any(value.tainted for value in values))
                return ANY_NUMBER
            case Substitution():
                context = self.context
                self.context = replace(context, stdin=piece.opener == ">(" or context.stdin)
                self.subshell(piece.body)
                self.context = context
                if piece.opener != "$(":
                    return Arg("/dev/fd/63")
                return ANY_NUMBER if all(map(self._counts, piece.body)) else ANY_TEXT
        return self._parameter(piece)

    def _parameter(self, piece: Parameter) -> Arg:
        inner = [self._value(part) for part in piece.inner]
        value = self.variable(piece.name)
        if piece.evaluates:
            self.opaque(f"${{{piece.name}}}", "it expands a variable's value a second time, which can run commands")
        if piece.plain and piece.name not in ("@", "*") and (piece.quoted or "IFS" not in self.state.variables):
            return value
        numeric = piece.counts or (value.is_number and not piece.evaluates and all(part.is_number for part in inner))
        result = ANY_NUMBER if numeric else ANY_TEXT
        if piece.assigns:
            self.assign(piece.name, result, f"${{{piece.name}:=…}}")
        return replace(result, splits=piece.name == "@")

    def _counts(self, pipeline: Pipeline) -> bool:
        for command in reversed(pipeline.commands):
            if not isinstance(command, Simple) or not command.words or len(command.source) > 500:
                return False
            name, text = command.words[0].source, command.source.removesuffix(" 2>/dev/null")
            if name in self.state.functions or name in self.profile.functions:
                return False
            if text not in TRIMMERS:
                return any(re.fullmatch(counter, text) for counter in COUNTERS)
        return False
