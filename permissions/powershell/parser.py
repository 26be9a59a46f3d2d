"""Finds every command, redirection and side effect in the part of PowerShell's syntax that is in daily use.

It may accept a script that PowerShell rejects, since nothing of such a script runs. It never guesses: any other
syntax raises Unanalysable.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from permissions.powershell import facts
from permissions.powershell.syntax import Assignment, Command, Effect, Item, Redirect, Word
from permissions.shell.model import UNKNOWN
from permissions.shell.syntax import MAX_LENGTH, MAX_NESTING, Unanalysable

BLANKS = r"(?:[ \t]+|`\n|<#(?s:.*?)#>|#[^\n]*)*"
WORD_END = r"(?=[ \t\n;|&)},]|\Z)"
VARIABLE = r"(?i)\$(?:(?:env|script|global|local|using):)?[a-z0-9_]+(?![\w:?]|[^\0-\x7f])|\$\{(?:env:)?\w+\}|\$\?"
_ESCAPES = {"0": UNKNOWN, "a": "\a", "b": "\b", "e": "\x1b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_CONSTANTS = ("$null", "$true", "$false")

_END = r"[\n;|&)}]|\Z"
_NUMBER = r"(?i)[0-9]+(?:\.[0-9]+)?(?:[kmgt]b)?(?=[ \t\n;|&)}\],+*/%-]|\.\.|\Z)"
_OPERATOR = rf"(?i)-[ci]?(?:{facts.OPERATORS})(?=[ \t\n($'\"])|\.\.(?=[0-9$( ])|[+*/%,!-](?![=a-z]|(?<=[+-])[+-])"
_EXPRESSION = r"(?i)[$(@'\"\[{,]|![ $(]|-not[ ($]|-join[ ($]|-?[0-9](?!z\b)"
_KEYWORD = r"(?i)[a-z]+(?=[ \t\n;|&(){},]|\Z)"
_TYPE = r"\[[A-Za-z][A-Za-z0-9.]*(?:\[\])?\]"
# PowerShell takes typographic quotes and other blanks for the plain ones, and `#requires` loads modules.
_TREACHEROUS = r"(?i)[\0-\x08\x0b-\x1f\x7f-\x9f\u2018-\u201e\ufeff]|[^\S \t\n]|#requires"


def parse(script: str, home: str = UNKNOWN) -> list[Item]:
    if len(script) > MAX_LENGTH:
        raise Unanalysable(f"it is longer than {MAX_LENGTH // 1024} KB")
    script = script.replace("\r\n", "\n")
    if found := re.search(_TREACHEROUS, script):
        raise Unanalysable(f"it holds {found[0]!r}")
    parser = _Parser(script, home)
    last = parser.statements(r"\Z")
    if last:
        last.last_of = True
    return parser.items


class _Parser:
    def __init__(self, text: str, home: str) -> None:
        self.text, self.home, self.at = text, home, 0
        self.items: list[Item] = []
        self.depth = 0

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

    # Statements and expressions

    def statements(self, closer: str) -> Command | None:
        """Gives the command that alone decides the status, if there is one."""
        last = None
        while True:
            self.skip(newlines=True)
            if self.take(";"):
                continue
            if self.sees(closer):
                self.take(closer)
                return last
            last = self._statement()

    def group(self) -> Word | None:
        start = self.at
        if not (opener := self.take(r"[$@]?\(|@?\{")):
            return None
        with self._nested():
            if opener == "@{":
                self._entries()
            else:
                self.statements(r"\}" if opener == "{" else r"\)")
        return Word(UNKNOWN, self.since(start), is_block=opener == "{")

    def postfixes(self, start: int) -> bool:
        before = self.at
        while True:
            if member := self.take(r"(?:\.|::)[A-Za-z_][A-Za-z0-9_]*"):
                is_call = self.take(r"\(")
                if is_call:
                    self._expressions(r"\)")
                    self._judge_call(member, start)
                elif self.sees(r"\{"):  # `.ForEach{ }` is a call too.
                    raise self.puzzled()
            elif self.take(r"\["):
                self._expressions(r"\]")
            else:
                return self.at != before

    @contextmanager
    def _nested(self) -> Iterator[None]:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise Unanalysable("it nests too deeply")
        yield
        self.depth -= 1

    def _commands_since(self, index: int) -> list[Command]:
        return [item for item in self.items[index:] if isinstance(item, Command)]

    def _statement(self) -> Command | None:
        keyword = found[0].lower() if (found := self.sees(_KEYWORD)) else ""
        if keyword not in facts.KEYWORDS:
            return self._chain()
        if keyword not in facts.KNOWN_KEYWORDS:
            raise self.puzzled()
        start = self.at
        self.take(_KEYWORD)
        with self._nested():
            if keyword in ("return", "exit", "throw", "break", "continue"):
                self.skip()
                if keyword in ("break", "continue"):
                    self.need(f"(?={_END})")
                elif not self.sees(_END):
                    self._chain()
            else:
                self._compound(keyword, start)
        return None

    def _compound(self, keyword: str, start: int) -> None:
        self._clause(keyword, start)
        clauses = facts.CLAUSES.get(keyword)
        while clauses and self.take(rf"(?i)(?:(?>{BLANKS})\n)*+(?>{BLANKS})(?=(?:{clauses})[ \t\n({{])"):
            self._clause(self.need(_KEYWORD).lower(), start)

    def _clause(self, keyword: str, start: int) -> None:
        self.skip(newlines=True)
        if keyword == "function":
            self.need(r"[A-Za-z][\w-]*")
            self.items.append(Effect("a function can stand in for any command", self.since(start)))
            self.skip(newlines=True)
            self.take(r"\([\w$, ]*\)")
        elif keyword == "foreach":
            self.need(r"\([ \t]*")
            self._assigned(self.need(VARIABLE), start)
            self.need(r"(?i)[ \t]+in[ \t]+")
            self.statements(r"\)")
        elif keyword == "catch":
            self.take(rf"{_TYPE}(?:, *{_TYPE})*")
        elif keyword in ("if", "elseif", "while", "for"):
            self.need(r"\(")
            self.statements(r"\)")
        self.skip(newlines=True)
        self.need(r"\{")
        self.statements(r"\}")
        if keyword == "do":
            self.skip(newlines=True)
            self.need(r"(?i)(?:while|until)[ \t]*\(")
            self.statements(r"\)")

    def _chain(self) -> Command | None:
        first, last = len(self.items), self._pipeline()
        while operator := self.take(r"&&|\|\|"):
            self.skip(newlines=True)
            index, last = len(self.items), self._pipeline()
            for command in self._commands_since(index):
                command.certain = False
            last = last if operator == "||" else None
        if self.take("&"):
            last = None
            for command in self._commands_since(first):
                command.certain = False
        return last

    def _pipeline(self) -> Command | None:
        last = self._expression() if self.sees(_EXPRESSION) else self._command()
        while self.take(rf"(?:(?>{BLANKS})\n)*+(?>{BLANKS})\|(?!\|)"):
            self.skip(newlines=True)
            before, last = last, self._command()
            last.piped, last.fed_by, last.certain = True, before, False
            if before:
                before.certain = False
        return last

    def _command(self) -> Command:
        start = self.at
        if self.take(r"&(?!&)|\.(?=[ \t{(])"):
            self.skip()
            name = self.value()
        elif self.sees(r"[A-Za-z_./\\~%?]|7z\b"):
            name = Word(self.bare(), self.since(start))
            if "$" in name.source or self.sees("[<>]"):  # Without `&`, these are plain text in a name.
                raise self.puzzled()
        else:
            raise self.puzzled()
        args = []
        self.skip()
        while not self.sees(_END):
            if splat := self.take(rf"@\w+{WORD_END}"):
                self.items.append(Effect("splatted parameters cannot be seen", splat))
                args.append(Word(UNKNOWN, splat))
            elif not self._redirection():
                args.append(self.argument())
            self.skip()
        marks = [word.source for word in args]
        if "--" in marks and any(word.parameter and word.items for word in args[marks.index("--") :]):
            raise Unanalysable("after `--`, a parameter is cut at its colon")
        command = Command(name, args, self.since(start), certain=not self.depth)
        self.items.append(command)
        return command

    def _redirection(self) -> bool:
        if self.take(rf"[2-6*]>&1{WORD_END}"):
            return True
        if not self.take(r"[1-6*]?>>?"):
            return False
        self.skip()
        self.items.append(Redirect(self.value()))
        return True

    def _expression(self, closer: str = "") -> Command | None:
        """Operands and operators in turn. Precedence does not matter for what runs."""
        start = self.at
        while True:
            while self.take(_OPERATOR):
                self.skip(newlines=True)
            self._operand()
            target = self.since(start)
            if self.take(r"\+\+|--"):
                self._assigned(target, start)
            self.skip(newlines=bool(closer))
            if not closer and self.take(r"[+*/%-]?="):
                self.skip(newlines=True)
                with self._nested():
                    self._statement()
                self._assigned(target, start)
                return None
            if not self.sees(_OPERATOR) or self.sees(r"\*>"):
                break
        while not closer and self._redirection():
            self.skip()
        self.need(f"(?={closer or _END})")
        return None

    def _expressions(self, closer: str) -> None:
        with self._nested():
            self.skip(newlines=True)
            if not self.sees(closer):
                self._expression(closer)
            self.need(closer)

    def _operand(self) -> None:
        start, index = self.at, len(self.items)
        while kind := self.take(_TYPE):
            if kind.lower().strip("[]").removeprefix("system.") not in facts.SAFE_TYPES:
                self.items.append(Effect("a .NET type can do anything", kind))
            if not self.sees(r"[ \t]*[$('\"@0-9\[]"):
                self.postfixes(start)
                return
            self.skip()
        if self.take(_NUMBER):
            return
        word = self.string() or self.group()
        if not word:
            self.need(VARIABLE)
        for command in self._commands_since(index) if word and word.is_block else ():
            command.deferred = True
        self.postfixes(start)

    def _entries(self) -> None:
        while True:
            self.skip(newlines=True)
            if self.take(r"\}"):
                return
            if not self.take(";"):
                if not self.string():
                    self.need(r"[A-Za-z_][A-Za-z0-9_]*")
                self.need(r"[ \t]*=")
                self.skip(newlines=True)
                self._statement()

    def _judge_call(self, member: str, start: int) -> None:
        source = self.text[start : min(self.at, start + 200)]  # Or a long chain would be copied for each link.
        if member.startswith("::"):
            is_safe = source.lower().startswith(tuple(f"{owner}{member.lower()}(" for owner in facts.SAFE_STATICS))
        else:
            is_safe = member[1:].lower() in facts.SAFE_METHODS
        if not is_safe:
            self.items.append(Effect("a .NET method can do anything", source))

    def _assigned(self, target: str, start: int) -> None:
        if variable := re.fullmatch(r"(?i)\$env:(\w+)", target):
            self.items.append(Assignment(variable[1], self.since(start)))
        elif not re.fullmatch(r"\$\w+", target) or re.fullmatch(facts.STEERING_VARIABLES, target[1:].lower()):
            self.items.append(Effect("this assignment can change files, or what later commands do", self.since(start)))

    # Strings, variables and the words of a command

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
