"""Reads redirects, and the bodies of heredocs."""

from __future__ import annotations

import re

from permissions.shell.lexer import Lexer
from permissions.shell.syntax import Dialect, Piece, Redirect, Text, Word

BLANKS = re.compile(r"(?:[ \t]|\\\n)*+(?:#[^\n]*)?")
_REDIRECT = re.compile(r"([0-9]*+)(<<<|<<-|<<|<>|<&|>&|>>|>\||[<>](?!\())|()(&>>?)")
_DELIMITER = r"""[ \t]*((?:[\w.,:@%+=/!-]|\\[\w.-]|'[^'\n\\]*'|"[^"\n\\$`]*")++)(?![^ \t\n;&|<>)])"""


class RedirectReader(Lexer):
    def __init__(self, source: str, dialect: Dialect, depth: int) -> None:
        super().__init__(source, dialect, depth)
        self._heredocs: list[tuple[Redirect, str, bool]] = []
        self._in_substitution = False

    def heredoc_text(self, source: str, pieces: list[Piece]) -> None:
        """Read the expansions in a heredoc's body."""
        raise NotImplementedError

    def _redirect(self) -> Redirect | None:
        found = self.match(_REDIRECT)
        if not found:
            return None
        descriptor, operator = found[1] or "", found[2] or found[4]
        if operator[0] == "&":
            self.bash_only(operator)
        if self.dialect != "bash" and (len(descriptor) > 1 or self.peek() == "!" or self.match(r"[0-9]*-[0-9]*>")):
            self.refuse("shells disagree about this redirect")
        if operator not in ("<<", "<<-"):
            self.match(BLANKS)
            target = self.word()
            if operator[-1] == "&" and target.source[0] == "-" and target.source != "-":
                self.refuse(f"bash reads what follows {operator}- as a separate word")
            return Redirect(descriptor, operator, target)
        written = (self.match(_DELIMITER) or self.refuse("a heredoc has an unusual delimiter"))[1]
        delimiter = re.sub(r"""\\(.)|'([^']*)'|"([^"]*)\"""", r"\1\2\3", written)
        redirect = Redirect(descriptor, operator, Word([], written))
        self._heredocs.append((redirect, delimiter, delimiter == written))
        return redirect

    def _heredoc_body(self, redirect: Redirect, delimiter: str, expands: bool) -> None:
        lines = []
        line_pattern = r"(?s)((?:[^\\\n]|\\.?)*+)\n?" if expands else r"([^\n]*)\n?"
        while self.peek() and (found := self.match(line_pattern)):
            line = found[1].lstrip("\t") if redirect.operator == "<<-" else found[1]
            if line == delimiter:
                break
            joined = re.sub(r"\\\n\t*", "", line).lstrip("\t") if "\n" in line else line
            if "\n" in line and delimiter in (joined, line.rpartition("\n")[2].lstrip("\t")):
                self.refuse("a line continuation touches the end of a heredoc")
            if self._in_substitution and joined.startswith(delimiter) and ")" in joined:
                self.refuse("shells disagree about where this heredoc ends")
            lines.append(line + "\n")
        if expands:
            body = re.sub(r"(\\\\)|\\\n", r"\1", "".join(lines))
            self.heredoc_text(body, redirect.target.pieces)
        else:
            redirect.target.pieces.append(Text("".join(lines), True))
