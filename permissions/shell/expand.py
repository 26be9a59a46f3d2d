"""Turns written words into arguments: braces, `~`, variables, splitting and globs."""

from __future__ import annotations

import os
import re
from collections.abc import Callable

from msgspec.structs import replace

from permissions import globs
from permissions.shell.facts.programs import COUNTERS, TRIMMERS
from permissions.shell.model import UNKNOWN, Arg, Listing
from permissions.shell.state import ANY_NUMBER, ANY_TEXT, DIGITS, Shell
from permissions.shell.syntax import (
    MAX_NESTING,
    Arithmetic,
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

MAX_WORDS = 20_000

Evaluate = Callable[[Piece], Arg]
"""Gives the value of an expansion."""


def expand_word(
    word: Word, evaluate: Evaluate, cwd: str | None, options: frozenset[str], split: bool = True
) -> list[Arg]:
    """Without `split` there is exactly one result, as in an assignment. A `cwd` of None makes globs unknown.

    `options` holds the shell's name and its options.
    """
    zsh = "zsh" in options
    first = word.pieces[0] if len(word.pieces) == 1 else None
    if isinstance(first, Text) and UNKNOWN not in first.text and (first.quoted or set(first.text).isdisjoint("{~*?[")):
        return [Arg(first.text)]
    values = {id(piece): evaluate(piece) for piece in word.pieces if not isinstance(piece, Text)}
    args = []
    choices = _braces(word.pieces) if split else [word.pieces]
    if "sh" in options and len(choices) > 1:
        raise Unanalysable("only some versions of sh expand braces")
    for pieces in choices:
        fields = _Fields(word.source)
        for piece in _tilde(pieces, zsh):
            if isinstance(piece, Text):
                fields.add(Arg(piece.text, tainted=UNKNOWN in piece.text), piece.quoted or not split)
            else:
                value = values.get(id(piece)) or evaluate(piece)
                fields.add_value(value, getattr(piece, "quoted", True) or not split, zsh)
        for arg, pattern in fields.finish():
            args += _globbed(arg, pattern, cwd, options) if pattern else [arg]
        if len(args) > MAX_WORDS:
            raise Unanalysable(f"it expands to more than {MAX_WORDS:,} words")
    return args if split or args else [Arg("")]


class _Fields:
    def __init__(self, source: str) -> None:
        self._source = source
        self._fields: list[list[tuple[Arg, bool]]] = [[]]

    def add(self, value: Arg, quoted: bool) -> None:
        self._fields[-1].append((value, quoted))

    def add_value(self, value: Arg, quoted: bool, zsh: bool) -> None:
        if quoted:
            self.add(value, True)
        elif not value.known:
            self.add(
                Arg(value.text, splits=True, tainted=value.tainted, listing=value.listing, shape=value.shape), True
            )
        elif "\\" in value.text or (zsh and not set(value.text).isdisjoint(" \t\n*?[")):  # zsh's options decide.
            self.add(Arg(UNKNOWN, splits=True, tainted=True), True)
        else:
            for index, text in enumerate(re.split(r"[ \t\n]+", value.text)):
                if index:
                    self._fields.append([])
                if text:
                    self.add(Arg(text), False)

    def finish(self) -> list[tuple[Arg, str]]:
        """Each field, with its glob if it has one."""
        found = []
        for chunks in filter(None, self._fields):
            values = [value for value, _ in chunks if value.text]
            arg = Arg("".join(value.text for value in values), self._source)
            if len(arg.text) > 2**20:
                raise Unanalysable("a word expands to more than 1 MB")
            arg.splits, arg.tainted = any(v.splits for v in values), any(v.tainted for v in values)
            arg.listing = values[0].listing if len(values) == 1 else None
            shapes = {value.shape for value in values if not value.known}
            arg.shape = shapes.pop() if len(shapes) == 1 else "ref" if shapes == {"commit", "ref"} else ""
            pattern = "".join(globs.escape(value.text) if quoted else value.text for value, quoted in chunks)
            bare = "".join(value.text for value, quoted in chunks if not quoted)
            is_glob = "*" in bare or "?" in bare or ("[" in bare and "]" in bare)
            found.append((arg, pattern if is_glob else ""))
        return found


def _tilde(pieces: list[Piece], zsh: bool) -> list[Piece]:
    first = pieces[0] if pieces else None
    if not isinstance(first, Text) or first.quoted or "~" not in first.text:
        return pieces
    found = re.match(r"(?s)([A-Za-z_]\w*=)?~([^/]*)(.*)", first.text)
    if not found or (found[1] and zsh):
        return pieces
    name, user, rest = found.groups("")
    is_home = not user and (rest or len(pieces) == 1)
    home = Parameter("HOME", True) if is_home else Text(UNKNOWN, True)
    return [Text(name, False), home, Text(rest, False), *pieces[1:]]


def _braces(pieces: list[Piece]) -> list[list[Piece]]:
    bare = "".join(piece.text for piece in pieces if isinstance(piece, Text) and not piece.quoted)
    if "{" not in bare or "}" not in bare or ("," not in bare and ".." not in bare):
        return [pieces]
    if "$" in bare or "{}" in bare or len(bare) > 4000 or bare.count("{") > MAX_NESTING:
        raise Unanalysable("it has an unusual brace expansion")
    atoms: list[str | Piece] = []
    for piece in pieces:
        atoms += piece.text if isinstance(piece, Text) and not piece.quoted else [piece]
    return [_pieces(choice) for choice in _choices(atoms)]


def _choices(atoms: list[str | Piece]) -> list[list[str | Piece]]:
    for start in (index for index, atom in enumerate(atoms) if atom == "{"):
        depth, cuts = 0, [start]
        for end in range(start, len(atoms)):
            depth += (atoms[end] == "{") - (atoms[end] == "}")
            if depth == 1 and atoms[end] == ",":
                cuts.append(end)
            if depth == 0:
                break
        options = [atoms[left + 1 : right] for left, right in zip(cuts, [*cuts[1:], end], strict=True)]
        if depth == 0 and len(options) == 1:
            options = _range("".join(atom if isinstance(atom, str) else "?" for atom in options[0]))
        if depth or not options:
            raise Unanalysable("it has an unusual brace expansion")
        middles, tails = [choice for option in options for choice in _choices(option)], _choices(atoms[end + 1 :])
        if len(middles) * len(tails) > MAX_WORDS or len(middles) * len(tails) * len(atoms) > 50 * MAX_WORDS:
            raise Unanalysable(f"it expands to more than {MAX_WORDS:,} words")
        return [[*atoms[:start], *middle, *tail] for middle in middles for tail in tails]
    return [atoms]


def _range(text: str) -> list[list[str | Piece]]:
    if re.fullmatch(r"[a-z]\.\.[a-z]|[A-Z]\.\.[A-Z]", text):
        low, high = sorted((ord(text[0]), ord(text[-1])))
        letters: list[list[str | Piece]] = [[chr(code)] for code in range(low, high + 1)]
        return letters if text[0] <= text[-1] else letters[::-1]
    found = re.fullmatch(r"(-?[0-9]{1,9})\.\.(-?[0-9]{1,9})(?:\.\.([1-9][0-9]{0,8}))?", text)
    if not found:  # As in git's `@{1}..HEAD`, the braces stay.
        return [] if set(text) & set("{},") or ".." in text or "?" in text else [[Text(f"{{{text}}}", True)]]
    first, last, step = int(found[1]), int(found[2]), int(found[3] or 1)
    width = max(len(found[1]), len(found[2])) if any(re.match("-?0.", end) for end in found.groups()[:2]) else 0
    numbers = range(first, last + 1, step) if first <= last else range(first, last - 1, -step)
    return [[*str(number).zfill(width)] for number in numbers[: MAX_WORDS + 1]]


def _pieces(atoms: list[str | Piece]) -> list[Piece]:
    pieces: list[Piece] = []
    run = ""
    for atom in atoms:
        if isinstance(atom, str):
            run += atom
        else:
            pieces += [Text(run, False), atom] if run else [atom]
            run = ""
    return [*pieces, Text(run, False)] if run else pieces


def _globbed(arg: Arg, pattern: str, cwd: str | None, options: frozenset[str]) -> list[Arg]:
    names = _on_disk(pattern, cwd, options) if arg.known and cwd else None
    if names is None:
        found = Arg(arg.text if not arg.known else UNKNOWN, arg.source, True, True, pattern)
        return [found if arg.known or arg.splits else replace(found, shape="glob")]
    unmatched = [] if "nullglob" in options else [arg.text]
    return [Arg(name, arg.source, pattern=pattern) for name in names or unmatched]


def _on_disk(pattern: str, cwd: str, options: frozenset[str]) -> list[str] | None:
    """None when there are too many entries to look at, or the answer depends on the locale."""
    if "[=" in pattern or "[." in pattern.replace("[.]", ""):
        return None
    found, budget = [""], MAX_WORDS
    segments = pattern.split("/")
    for index, segment in enumerate(segments):
        slash = "/" if index < len(segments) - 1 else ""
        if globs.is_literal(re.sub(r"(?s)\\.", "", segment)):
            found = [path + re.sub(r"(?s)\\(.)", r"\1", segment) + slash for path in found]
            continue
        recursive = segment in ("**", "***") and ("globstar" in options or ("zsh" in options and bool(slash)))
        pending, found = found, list(found) if recursive and slash else []
        dots = segment.lstrip("\\").startswith(".") or not options.isdisjoint(("dotglob", "globdots"))
        while pending:
            path = pending.pop()
            names = _names(os.path.join(cwd, path))
            budget -= len(names) + 1
            if budget < 0:
                return None
            visible = [name for name in names if dots or not name.startswith(".")]
            matched = [
                path + name + slash for name in visible if globs.name_matches(segment, name, "nocaseglob" in options)
            ]
            matched = [name for name in matched if not slash or os.path.isdir(os.path.join(cwd, name))]
            found += matched
            pending += matched if recursive else []
    return sorted(path for path in found if os.path.lexists(os.path.join(cwd, path)))


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


class Values:
    """The values of words. Evaluating one may assign, calculate or run commands."""

    def __init__(self, shell: Shell, subshell: Callable[[Sequence], Listing | Arg | bool]) -> None:
        self._shell = shell
        self._subshell = subshell
        """Walks the commands of a substitution, and returns what is known of their output."""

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
                return DIGITS
            case Substitution():
                context = shell.context
                shell.context = replace(context, stdin=piece.opener == ">(" or context.stdin)
                output = self._subshell(piece.body)
                shell.context = context
                if piece.opener != "$(":
                    return Arg("/dev/fd/63")
                return DIGITS if all(map(self._counts, piece.body)) else self._substituted(output)
        return self._parameter(piece)

    def _substituted(self, output: Listing | Arg | bool) -> Arg:
        shell = self._shell
        if isinstance(output, bool) or "IFS" in shell.state.variables:
            return ANY_TEXT
        if isinstance(output, Arg):
            return output
        return ANY_TEXT if shell.odd_names else replace(ANY_TEXT, listing=replace(output, some_of=True))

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
