"""Reads strings, variables and the words of a command. Whatever is in doubt raises Unanalysable."""

from __future__ import annotations

import re

from permissions.powershell.syntax import Item, Word
from permissions.shell.model import UNKNOWN
from permissions.shell.syntax import Unanalysable

BLANKS = r"(?:[ \t]+|`\n|<#(?s:.*?)#>|#[^\n]*)*"
WORD_END = r"(?=[ \t\n;|&)},]|\Z)"
VARIABLE = r"(?i)\$(?:(?:env|script|global|local|using):)?[a-z0-9_]+(?![\w:?]|[^\0-\x7f])|\$\{(?:env:)?\w+\}|\$\?"
_ESCAPES = {"0": UNKNOWN, "a": "\a", "b": "\b", "e": "\x1b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_CONSTANTS = ("$null", "$true", "$false")


class Words:
    def __init__(self, text: str, home: str) -> None:
        self.text, self.home, self.at = text, home, 0
        self.items: list[Item] = []

    def group(self) -> Word | None:
        """Something in brackets, if that is what comes."""
        raise NotImplementedError

    def postfixes(self, start: int) -> bool:
        raise NotImplementedError

    def sees(self, pattern: str) -> re.Match[str] | None:
        return re.compile(pattern).match(self.text, self.at)

    def take(self, pattern: str) -> str:
        found = self.sees(pattern)
        self.at = found.end() if found else self.at
        return found[0] if found else ""

    def need(self, pattern: str) -> str:
        if not self.sees(pattern):
            raise self.puzzled()
        return self.take(pattern)

    def puzzled(self) -> Unanalysable:
        rest = self.text[self.at : self.at + 20].partition("\n")[0]
        return Unanalysable(f"the syntax at `{rest}` is unknown" if rest else "it ends too early")

    def skip(self, newlines: bool = False) -> None:
        self.take(BLANKS)
        while newlines and self.take("\n+"):
            self.take(BLANKS)

    def since(self, start: int) -> str:
        return self.text[start : self.at].strip()

    def argument(self) -> Word:
        start = self.at
        if not self.sees(r"-[A-Za-z_?]"):
            return self._list()
        name = self.need(r"-[A-Za-z_?][A-Za-z0-9_?=/@%+~*-]*")
        if not self.take(":"):
            self.need(r"(?=[ \t\n;|&)}]|\Z)")
            return Word(name, name, parameter=name[1:])
        value = self._list()
        return Word(f"{name}:{value.text}", self.since(start), parameter=name[1:], items=value.items or [value])

    def value(self) -> Word:
        start = self.at
        if self.sees(r"--%|-[A-Za-z_?]|[ \t\n#<>]|[0-9*]>"):
            raise self.puzzled()
        word = self.string() or self.group()
        if word is None and (variable := self.take(VARIABLE)):
            if self.sees(rf"[.\[]|{WORD_END}"):
                word = Word(self._meaning(variable), variable)
            else:
                self.need(r"[/\\]")  # Some other characters would start a new word.
                self.at = start
        if word is None:
            word = Word(self.bare(), self.since(start))
        elif self.postfixes(start):
            word = Word(UNKNOWN, self.since(start))
        self.need(WORD_END)
        return word

    def bare(self) -> str:
        self.need(r"(?![@#'\"\]]|`\s|\.['\"$]|:\w*[`'\"$])(?=[^ \t\n;|&(){},<>])")
        pieces = []
        while not self.sees(r"[ \t\n;|&(){},<>]|\Z"):
            if self.sees(r"`\n|[\u2013-\u2015]"):
                raise self.puzzled()
            quoted = None if self.sees("@") else self.string()
            pieces.append(quoted.text if quoted else self._piece(r"[^ \t\n;|&(){},<>'\"`$\u2013-\u2015]+"))
        return "".join(pieces)

    def string(self) -> Word | None:
        start = self.at
        if self.sees("'"):
            text = self.need(r"'(?:[^']|'')*+'")[1:-1].replace("''", "'")
        elif self.take(r"@'[ \t]*(?=\n)"):
            text = self.need(r"(?s).*?\n'@")[1:-3]
        elif self.take('"'):
            text = self._expandable('"(?!")', r'[^"`$]+')
        elif self.take(r'@"[ \t]*(?=\n)'):
            text = self._expandable('\n"@', r"[^\n`$]+|\n")[1:]
        else:
            return None
        return Word(text, self.since(start), quoted=True)

    def _list(self) -> Word:
        start, items = self.at, [self.value()]
        while self.take(rf"(?>{BLANKS}),"):
            self.skip(newlines=True)
            items.append(self.value())
        return Word(",".join(i.text for i in items), self.since(start), items=items) if items[1:] else items[0]

    def _expandable(self, end: str, plain: str) -> str:
        pieces = []
        while not self.take(end):
            if self.sees('`\n"@'):
                raise self.puzzled()
            pieces.append('"' if end[0] == '"' and self.take('""') else self._piece(plain, end[0] != '"'))
        return "".join(pieces)

    def _piece(self, plain: str, in_here_string: bool = False) -> str:
        if escape := self.take(r"`[^u]"):
            return _ESCAPES.get(escape[1], escape[1])
        if self.sees(r"\$\("):
            self._subexpression(in_here_string)
            return UNKNOWN
        if variable := self.take(VARIABLE):
            return UNKNOWN if variable.lower() in _CONSTANTS else self._meaning(variable)
        return self.take(r"\$(?=[ \t\n\"/\\|)]|\Z)") or self.need(plain)

    def _subexpression(self, in_here_string: bool) -> None:
        """Inside a string, PowerShell finds its end by counting brackets blindly, and rewrites doubled quotes."""
        start, depth = self.at, 0
        self.group()
        inner = self.text[start + 2 : self.at - 1]
        for bracket in re.findall("[()]", inner):
            depth += 1 if bracket == "(" else -1
            if depth < 0:
                break
        if depth or re.search(r'["`]"|#|@[\'"]', inner) or (in_here_string and '\n"@' in inner):
            self.at = start
            raise self.puzzled()

    def _meaning(self, variable: str) -> str:
        name = variable.lower()
        return self.home if name in ("$home", "${home}") else name if name in _CONSTANTS else UNKNOWN
