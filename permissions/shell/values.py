"""Evaluates words as far as that is possible without running anything."""

from __future__ import annotations

import re
from collections.abc import Callable

from msgspec.structs import replace

from permissions.shell.expand import expand_word
from permissions.shell.facts.programs import COUNTERS, TRIMMERS
from permissions.shell.model import UNKNOWN, Arg
from permissions.shell.state import ANY_NUMBER, ANY_TEXT, Shell
from permissions.shell.syntax import (
    Arithmetic,
    Parameter,
    Piece,
    Pipeline,
    Sequence,
    Simple,
    Substitution,
    Text,
    Word,
)


class Values:
    """The values of words. Evaluating one may assign, calculate or run commands."""

    def __init__(self, shell: Shell, subshell: Callable[[Sequence], None]) -> None:
        self._shell = shell
        self._subshell = subshell
        """Walks the commands of a substitution."""

    def expand(self, word: Word, split: bool = True) -> list[Arg]:
        shell = self._shell
        if word.source in ('"$@"', '"${@}"') and split and shell.state.arguments is not None:
            return shell.state.arguments[1:]
        cwd = None if shell.state.variables.keys() & {"GLOBIGNORE", "shopt"} else shell.cwd
        return expand_word(word, self._value, cwd, shell.profile.options | {shell.context.dialect}, split)

    def _value(self, piece: Piece) -> Arg:
        shell = self._shell
        match piece:
            case Text():
                return Arg(piece.text, tainted=UNKNOWN in piece.text)
            case Arithmetic():
                values = [self._value(inner) for inner in piece.inner]
                text = "".join(value.text for value in values)
                shell.calculate(text, f"$(({text}))", any(value.tainted for value in values))
                return ANY_NUMBER
            case Substitution():
                context = shell.context
                shell.context = replace(context, stdin=piece.opener == ">(" or context.stdin)
                self._subshell(piece.body)
                shell.context = context
                if piece.opener != "$(":
                    return Arg("/dev/fd/63")
                return ANY_NUMBER if all(map(self._counts, piece.body)) else ANY_TEXT
        return self._parameter(piece)

    def _parameter(self, piece: Parameter) -> Arg:
        shell = self._shell
        inner = [self._value(part) for part in piece.inner]
        value = shell.variable(piece.name)
        if piece.evaluates:
            shell.opaque(f"${{{piece.name}}}", "it expands a variable's value a second time, which can run commands")
        if piece.plain and piece.name not in ("@", "*") and (piece.quoted or "IFS" not in shell.state.variables):
            return value
        numeric = piece.counts or (value.is_number and not piece.evaluates and all(part.is_number for part in inner))
        result = ANY_NUMBER if numeric else ANY_TEXT
        if piece.assigns:
            shell.assign(piece.name, result, f"${{{piece.name}:=…}}")
        return replace(result, splits=piece.name == "@")

    def _counts(self, pipeline: Pipeline) -> bool:
        for command in reversed(pipeline.commands):
            if not isinstance(command, Simple) or not command.words or len(command.source) > 500:
                return False
            name, text = command.words[0].source, command.source.removesuffix(" 2>/dev/null")
            if name in self._shell.state.functions or name in self._shell.profile.functions:
                return False
            if text not in TRIMMERS:
                return any(re.fullmatch(counter, text) for counter in COUNTERS)
        return False
