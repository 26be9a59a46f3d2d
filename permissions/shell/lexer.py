"""Reads shell words: quotes, expansions and substitutions. Whatever is not plainly understood is refused."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NoReturn

from permissions.shell.syntax import (
    MAX_NESTING,
    Arithmetic,
    Dialect,
    Parameter,
    Piece,
    Sequence,
    Substitution,
    Text,
    Unanalysable,
    Word,
)

BREAKS = " \t\n;&|<>()"
_PLAIN = re.compile(r"""[^ \t\n;&|<>()'"`$\\]+""")
_PLAIN_IN_QUOTES = re.compile(r'[^"`$\\]+')
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*|[0-9@*#?$!-]")
_BRACED_NAME = r"([#!]?)([A-Za-z_][A-Za-z0-9_]*|[0-9]+|[@*#?$!-])"
_ANSI_STRING = r"(?s)((?:[^'\\]|\\.)*+)'"
_ANSI_ESCAPE = r"(?s)\\([0-7]{1,3}|x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|U[0-9a-fA-F]{1,8}|.)"
_ANSI_LETTERS = dict(zip("abeEfnrtv\\'\"", "\a\b\x1b\x1b\f\n\r\t\v\\'\"", strict=True))


class Cursor:
    """A place in the source."""

    def __init__(self, source: str, dialect: Dialect, depth: int = 0) -> None:
        self.source = source
        self.dialect = dialect
        self.depth = depth
        self.at = 0

    def refuse(self, why: str = "") -> NoReturn:
        rest = self.source[self.at : self.at + 20].partition("\n")[0]
        raise Unanalysable(why or (f"unexpected `{rest}`" if rest else "it ends too early"))

    def bash_only(self, syntax: str) -> None:
        if self.dialect == "sh":
            self.refuse(f"{syntax} means different things in different versions of sh")

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_NESTING:
            self.refuse(f"it nests deeper than {MAX_NESTING} levels")

    def peek(self, count: int = 1) -> str:
        return self.source[self.at : self.at + count]

    def take(self, text: str) -> bool:
        found = self.source.startswith(text, self.at)
        self.at += len(text) if found else 0
        return found

    def match(self, pattern: re.Pattern[str] | str) -> re.Match[str] | None:
        found = (re.compile(pattern) if isinstance(pattern, str) else pattern).match(self.source, self.at)
        self.at = found.end() if found else self.at
        return found

    def at_word(self) -> bool:
        return self.peek() not in BREAKS or self.peek(2) in ("<(", ">(")


class Lexer:
    """A word may hold commands. `substitution` reads those up to a closing parenthesis, `script` those of a text."""

    def __init__(self, cursor: Cursor, substitution: Callable[[], Sequence], script: Callable[[str], Sequence]) -> None:
        self._cursor = cursor
        self._substitution = substitution
        self._script = script

    def word(self) -> Word:
        cursor = self._cursor
        if not cursor.at_word():
            cursor.refuse()
        start = cursor.at
        pieces: list[Piece] = []
        while cursor.at_word():
            if plain := cursor.match(_PLAIN):
                _add(pieces, plain[0], False)
            elif (opener := cursor.peek(2)) in ("<(", ">("):
                cursor.at += 2
                pieces.append(Substitution(self._substitution(), True, opener))
            else:
                self._quote_or_expansion(pieces)
        return Word(pieces, cursor.source[start : cursor.at])

    def quoted(self, pieces: list[Piece], heredoc: bool = False) -> None:
        """The inside of double quotes, or the whole body of a heredoc."""
        cursor = self._cursor
        _add(pieces, "", True)
        while char := cursor.peek():
            if plain := cursor.match(_PLAIN_IN_QUOTES):
                _add(pieces, plain[0], True)
            elif char == '"':
                cursor.at += 1
                if not heredoc:
                    return
                _add(pieces, char, True)
            elif char == "\\":
                following = cursor.peek(2)[1:]
                escapes = following in ("$", "`", "\\", "\n") or (following == '"' and not heredoc)
                cursor.at += 1 + escapes
                _add(pieces, following.strip("\n") if escapes else char, True)
            elif char == "`":
                pieces.append(self._backticks(True, in_string=not heredoc))
            else:
                self._dollar(pieces, True)
        if not heredoc:
            cursor.refuse("a double quote is never closed")

    def arithmetic(self, closer: str) -> Arithmetic:
        cursor = self._cursor
        cursor.descend()
        pieces: list[Piece] = []
        open_brackets = 0
        while open_brackets or not cursor.take(closer):
            char = cursor.peek()
            open_brackets += (char in "([") - (char in ")]")
            if char in "'\\" or open_brackets < 0:
                cursor.refuse()
            self._inner_step(pieces, True)
        cursor.depth -= 1
        return Arithmetic(pieces)

    def _inner_step(self, pieces: list[Piece], quoted: bool) -> None:
        """One step inside `${...}` or arithmetic."""
        char = self._cursor.peek()
        if char == "$":
            self._dollar(pieces, quoted)
        elif char == "`":
            pieces.append(self._backticks(True))
        elif char in "\"\\'":
            self._quote_or_expansion(pieces)
        else:
            pieces.append(Text(char, True))
            self._cursor.at += 1

    def _quote_or_expansion(self, pieces: list[Piece]) -> None:
        cursor = self._cursor
        if cursor.take("\\\n"):
            return
        if cursor.take("\\"):
            _add(pieces, cursor.peek() or cursor.refuse(), True)
            cursor.at += 1
        elif cursor.take("'"):
            end = cursor.source.find("'", cursor.at)
            if end < 0:
                cursor.refuse("a single quote is never closed")
            _add(pieces, cursor.source[cursor.at : end], True)
            cursor.at = end + 1
        elif cursor.take('"'):
            self.quoted(pieces)
        elif cursor.peek() == "`":
            pieces.append(self._backticks(False))
        else:
            self._dollar(pieces, False)

    def _backticks(self, quoted: bool, in_string: bool = False) -> Substitution:
        cursor = self._cursor
        found = cursor.match(r"(?s)`((?:[^`\\]|\\.)*+)`") or cursor.refuse("a backtick is never closed")
        if quoted and (not in_string or cursor.depth > 1) and '\\"' in found[1]:
            cursor.refuse('shells disagree about \\" inside nested backticks')
        escaped = r'\\([$`\\"])|\\\n' if in_string else r"\\([$`\\])|\\\n"
        return Substitution(self._script(re.sub(escaped, r"\1", found[1])), quoted)

    def _dollar(self, pieces: list[Piece], quoted: bool) -> None:
        cursor = self._cursor
        cursor.at += 1
        if cursor.take("(("):
            pieces.append(self.arithmetic("))"))
        elif cursor.peek(3) == "(\\\n" and cursor.source.startswith(("(", "\\"), cursor.at + 3):
            cursor.refuse("a line continuation splits an expansion")
        elif cursor.take("("):
            pieces.append(Substitution(self._substitution(), quoted))
        elif cursor.take("{"):
            pieces.append(self._braced(quoted))
        elif not quoted and cursor.take("'"):
            _add(pieces, self._ansi_string(), True)
        elif name := cursor.match(_NAME):
            pieces.append(self._bare(name[0], quoted))
        elif cursor.peek() == "[" or cursor.peek(2) == "\\\n" or (cursor.peek() == '"' and not quoted):
            cursor.refuse(f"shells disagree about `${cursor.peek()}`")
        elif cursor.dialect == "zsh" and cursor.peek() in ("~", "=", "^", "+"):
            cursor.refuse(f"`${cursor.peek()}` is syntax that only zsh has")
        else:
            _add(pieces, "$", quoted)

    def _bare(self, name: str, quoted: bool) -> Parameter:
        cursor = self._cursor
        following = cursor.peek()
        if name == "$" and following in ("(", "{", "'"):
            cursor.refuse(f"shells disagree about `$${following}`")
        if cursor.dialect == "zsh" and (following == "[" or (name == "#" and _NAME.match(following))):
            cursor.refuse(f"`${name}{following}` is syntax that only zsh has")
        # A brace expansion or a joined line can lengthen the name, and zsh reads `:h` as a modifier.
        changed = cursor.peek(2) == "\\\n" or (not quoted and following in ("{", ",", "}"))
        modified = cursor.dialect == "zsh" and (following == ":" or (name.isdigit() and following.isdigit()))
        return Parameter(name, quoted, plain=not changed and not modified)

    def _braced(self, quoted: bool) -> Parameter:
        cursor = self._cursor
        prefix, name = (cursor.match(_BRACED_NAME) or cursor.refuse("unusual syntax after `${`")).groups()
        found = Parameter(name, quoted, plain=not prefix, counts=prefix == "#", evaluates=prefix == "!")
        if cursor.take("[@]") or cursor.take("[*]"):
            found.plain = found.evaluates = False
            found.quoted = False  # Even in quotes it gives several words.
        elif cursor.take("["):
            found.plain, found.inner = False, [self.arithmetic("]")]
        if cursor.take("}"):
            return found
        found.plain = found.counts = False
        if operator := cursor.match(r":?[-=?+]|[#%/^,]|@[A-Za-z](?=\})"):
            found.assigns = operator[0].endswith("=")
            found.evaluates |= operator[0] == "@P"
            self._operand(found.inner, quoted)
        elif cursor.take(":"):
            found.inner.append(self.arithmetic("}"))
        else:
            cursor.refuse("unusual syntax after `${`")
        return found

    def _operand(self, pieces: list[Piece], quoted: bool) -> None:
        """The word in `${name:-word}`. Quotes, braces and parentheses here differ by shell and operator."""
        cursor = self._cursor
        cursor.descend()
        while not cursor.take("}"):
            char, start = cursor.peek(), cursor.at
            if char in ("", "{") or (char == "(" and not quoted) or cursor.peek(2) in ("$'", "<(", ">("):
                cursor.refuse("unusual syntax inside `${...}`")
            self._inner_step(pieces, quoted)
            inside = cursor.source[start + 1 : cursor.at - 1]
            if quoted and (
                (char == "'" and set(inside) & set('$`"{}\\')) or (char == '"' and set(inside) & set("'\\}"))
            ):
                cursor.refuse("shells disagree about quotes inside a quoted `${...}`")
        cursor.depth -= 1

    def _ansi_string(self) -> str:
        cursor = self._cursor

        def decode(escape: re.Match[str]) -> str:
            code = escape[1]
            if code in _ANSI_LETTERS:
                return _ANSI_LETTERS[code]
            number = int(code, 8) if code[0] in "01234567" else int(code[1:] or "0", 16)
            is_byte = code[0] not in "uU"
            if not 0 < number < (0x100 if is_byte else 0xD800):
                cursor.refuse(f"shells disagree about \\{code} in $'...'")
            return bytes([number]).decode(errors="surrogateescape") if is_byte else chr(number)

        cursor.bash_only("$'...'")
        text = re.sub(_ANSI_ESCAPE, decode, (cursor.match(_ANSI_STRING) or cursor.refuse("a quote is never closed"))[1])
        try:
            return text.encode(errors="surrogateescape").decode()
        except UnicodeError:  # The rest of the character may stand in the next quote, where no rule would see it whole.
            cursor.refuse("the bytes in $'...' are not whole characters")


def _add(pieces: list[Piece], text: str, quoted: bool) -> None:
    last = pieces[-1] if pieces else None
    if isinstance(last, Text) and last.quoted == quoted and len(last.text) < 4096:  # Longer would copy too much.
        last.text += text
    else:
        pieces.append(Text(text, quoted))
