"""Reads shell words: quotes, expansions and substitutions. Whatever is not plainly understood is refused."""

from __future__ import annotations

import re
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


class Lexer:
    def __init__(self, source: str, dialect: Dialect, depth: int = 0) -> None:
        self.source = source
        self.dialect = dialect
        self.depth = depth
        self.at = 0

    def substitution(self) -> Sequence:
        """The commands from here to the closing parenthesis."""
        raise NotImplementedError

    def script(self, source: str) -> Sequence:
        """The commands of a separate text."""
        raise NotImplementedError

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

    def word(self) -> Word:
        if not self.at_word():
            self.refuse()
        start = self.at
        pieces: list[Piece] = []
        while self.at_word():
            if plain := self.match(_PLAIN):
                _add(pieces, plain[0], False)
            elif (opener := self.peek(2)) in ("<(", ">("):
                self.at += 2
                pieces.append(Substitution(self.substitution(), True, opener))
            else:
                self._quote_or_expansion(pieces)
        return Word(pieces, self.source[start : self.at])

    def quoted(self, pieces: list[Piece], heredoc: bool = False) -> None:
        """The inside of double quotes, or the whole body of a heredoc."""
        _add(pieces, "", True)
        while char := self.peek():
            if plain := self.match(_PLAIN_IN_QUOTES):
                _add(pieces, plain[0], True)
            elif char == '"':
                self.at += 1
                if not heredoc:
                    return
                _add(pieces, char, True)
            elif char == "\\":
                following = self.peek(2)[1:]
                escapes = following in ("$", "`", "\\", "\n") or (following == '"' and not heredoc)
                self.at += 1 + escapes
                _add(pieces, following.strip("\n") if escapes else char, True)
            elif char == "`":
                pieces.append(self._backticks(True, in_string=not heredoc))
            else:
                self._dollar(pieces, True)
        if not heredoc:
            self.refuse("a double quote is never closed")

    def arithmetic(self, closer: str) -> Arithmetic:
        self.descend()
        pieces: list[Piece] = []
        open_brackets = 0
        while open_brackets or not self.take(closer):
            char = self.peek()
            open_brackets += (char in "([") - (char in ")]")
            if char in "'\\" or open_brackets < 0:
                self.refuse()
            self._inner_step(pieces, True)
        self.depth -= 1
        return Arithmetic(pieces)

    def _inner_step(self, pieces: list[Piece], quoted: bool) -> None:
        """One step inside `${...}` or arithmetic."""
        char = self.peek()
        if char == "$":
            self._dollar(pieces, quoted)
        elif char == "`":
            pieces.append(self._backticks(True))
        elif char in "\"\\'":
            self._quote_or_expansion(pieces)
        else:
            pieces.append(Text(char, True))
            self.at += 1

    def _quote_or_expansion(self, pieces: list[Piece]) -> None:
        if self.take("\\\n"):
            return
        if self.take("\\"):
            _add(pieces, self.peek() or self.refuse(), True)
            self.at += 1
        elif self.take("'"):
            end = self.source.find("'", self.at)
            if end < 0:
                self.refuse("a single quote is never closed")
            _add(pieces, self.source[self.at : end], True)
            self.at = end + 1
        elif self.take('"'):
            self.quoted(pieces)
        elif self.peek() == "`":
            pieces.append(self._backticks(False))
        else:
            self._dollar(pieces, False)

    def _backticks(self, quoted: bool, in_string: bool = False) -> Substitution:
        found = self.match(r"(?s)`((?:[^`\\]|\\.)*+)`") or self.refuse("a backtick is never closed")
        if quoted and (not in_string or self.depth > 1) and '\\"' in found[1]:
            self.refuse('shells disagree about \\" inside nested backticks')
        escaped = r'\\([$`\\"])|\\\n' if in_string else r"\\([$`\\])|\\\n"
        return Substitution(self.script(re.sub(escaped, r"\1", found[1])), quoted)

    def _dollar(self, pieces: list[Piece], quoted: bool) -> None:
        self.at += 1
        if self.take("(("):
            pieces.append(self.arithmetic("))"))
        elif self.peek(3) == "(\\\n" and self.source.startswith(("(", "\\"), self.at + 3):
            self.refuse("a line continuation splits an expansion")
        elif self.take("("):
            pieces.append(Substitution(self.substitution(), quoted))
        elif self.take("{"):
            pieces.append(self._braced(quoted))
        elif not quoted and self.take("'"):
            _add(pieces, self._ansi_string(), True)
        elif name := self.match(_NAME):
            pieces.append(self._bare(name[0], quoted))
        elif self.peek() == "[" or self.peek(2) == "\\\n" or (self.peek() == '"' and not quoted):
            self.refuse(f"shells disagree about `${self.peek()}`")
        elif self.dialect == "zsh" and self.peek() in ("~", "=", "^", "+"):
            self.refuse(f"`${self.peek()}` is syntax that only zsh has")
        else:
            _add(pieces, "$", quoted)

    def _bare(self, name: str, quoted: bool) -> Parameter:
        following = self.peek()
        if name == "$" and following in ("(", "{", "'"):
            self.refuse(f"shells disagree about `$${following}`")
        if self.dialect == "zsh" and (following == "[" or (name == "#" and _NAME.match(following))):
            self.refuse(f"`${name}{following}` is syntax that only zsh has")
        # A brace expansion or a joined line can lengthen the name, and zsh reads `:h` as a modifier.
        changed = self.peek(2) == "\\\n" or (not quoted and following in ("{", ",", "}"))
        modified = self.dialect == "zsh" and (following == ":" or (name.isdigit() and following.isdigit()))
        return Parameter(name, quoted, plain=not changed and not modified)

    def _braced(self, quoted: bool) -> Parameter:
        prefix, name = (self.match(_BRACED_NAME) or self.refuse("unusual syntax after `${`")).groups()
        found = Parameter(name, quoted, plain=not prefix, counts=prefix == "#", evaluates=prefix == "!")
        if self.take("[@]") or self.take("[*]"):
            found.plain = found.evaluates = False
            found.quoted = False  # Even in quotes it gives several words.
        elif self.take("["):
            found.plain, found.inner = False, [self.arithmetic("]")]
        if self.take("}"):
            return found
        found.plain = found.counts = False
        if operator := self.match(r":?[-=?+]|[#%/^,]|@[A-Za-z](?=\})"):
            found.assigns = operator[0].endswith("=")
            found.evaluates |= operator[0] == "@P"
            self._operand(found.inner, quoted)
        elif self.take(":"):
            found.inner.append(self.arithmetic("}"))
        else:
            self.refuse("unusual syntax after `${`")
        return found

    def _operand(self, pieces: list[Piece], quoted: bool) -> None:
        """The word in `${name:-word}`. Quotes, braces and parentheses here differ by shell and operator."""
        self.descend()
        while not self.take("}"):
            char, start = self.peek(), self.at
            if char in ("", "{") or (char == "(" and not quoted) or self.peek(2) in ("$'", "<(", ">("):
                self.refuse("unusual syntax inside `${...}`")
            self._inner_step(pieces, quoted)
            inside = self.source[start + 1 : self.at - 1]
            if quoted and (
                (char == "'" and set(inside) & set('$`"{}\\')) or (char == '"' and set(inside) & set("'\\}"))
            ):
                self.refuse("shells disagree about quotes inside a quoted `${...}`")
        self.depth -= 1

    def _ansi_string(self) -> str:
        def decode(escape: re.Match[str]) -> str:
            code = escape[1]
            if code in _ANSI_LETTERS:
                return _ANSI_LETTERS[code]
            number = int(code, 8) if code[0] in "01234567" else int(code[1:] or "0", 16)
            if not 0 < number < (0xD800 if code[0] in "uU" else 0x80):
                self.refuse(f"shells disagree about \\{code} in $'...'")
            return chr(number)

        self.bash_only("$'...'")
        return re.sub(_ANSI_ESCAPE, decode, (self.match(_ANSI_STRING) or self.refuse("a quote is never closed"))[1])


def _add(pieces: list[Piece], text: str, quoted: bool) -> None:
    last = pieces[-1] if pieces else None
    if isinstance(last, Text) and last.quoted == quoted and len(last.text) < 4096:  # Longer would copy too much.
        last.text += text
    else:
        pieces.append(Text(text, quoted))
