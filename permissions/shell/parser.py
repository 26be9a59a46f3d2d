"""A strict parser for bash's grammar of commands.

General-purpose grammars recover from surprises, and then read a command as plain text. Here a surprise is an error.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

from permissions.shell.lexer import Cursor, Lexer
from permissions.shell.syntax import (
    MAX_LENGTH,
    Assignment,
    Compound,
    Dialect,
    Piece,
    Pipeline,
    Redirect,
    Sequence,
    Simple,
    Text,
    Unanalysable,
    Word,
)

DECLARATIONS = ("export", "declare", "typeset", "local", "readonly")
_CLOSERS = frozenset(["then", "elif", "else", "fi", "do", "done", "esac", "}"])
_OPENERS = frozenset(["{", "if", "while", "until", "for", "case", "function", "[["])
_REFUSED = frozenset(["coproc", "select", "in", "]]", "!"])
_KEYWORDS = _CLOSERS | _OPENERS | _REFUSED
_ZSH_KEYWORDS = ("repeat", "foreach", "end", "nocorrect", "-")
_MAX_ALIASES = 2000
_MAX_COMMANDS = 20_000
_AFTER_HEREDOC = "bash 5.2 joins the commands that follow a heredoc inside `$(...)`"

BLANKS = re.compile(r"(?:[ \t]|\\\n)*+(?:#[^\n]*)?")
_REDIRECT = re.compile(r"([0-9]*+)(<<<|<<-|<<|<>|<&|>&|>>|>\||[<>](?!\())|()(&>>?)")
_DELIMITER = r"""[ \t]*((?:[\w.,:@%+=/!-]|\\[\w.-]|'[^'\n\\]*'|"[^"\n\\$`]*")++)(?![^ \t\n;&|<>)])"""
_BARE_WORD = re.compile(r"""[^ \t\n;&|<>()'"`$\\]++(?![^ \t\n;&|<>()])""")
_ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*+)(\[|\+?=)")


def parse(source: str, dialect: Dialect = "bash", aliases: Mapping[str, str] | None = None) -> Sequence:
    """Raises Unanalysable."""
    if len(source) > MAX_LENGTH:
        raise Unanalysable(f"it is longer than {MAX_LENGTH // 1024} KB")
    return Parser(source, dialect, aliases or {}).whole()


class Parser(Cursor):
    def __init__(self, source: str, dialect: Dialect, aliases: Mapping[str, str], depth: int = 0) -> None:
        super().__init__(source, dialect, depth)
        self.lexer = Lexer(self, self._substitution, self._script)
        self._heredocs: list[tuple[Redirect, str, bool]] = []
        self._in_substitution = False
        self._aliases = aliases
        self._expanding: dict[str, int] = {}  # Each alias in progress, and how much text remains after it.
        self._alias_count = self._command_count = 0

    def whole(self) -> Sequence:
        body = self._sequence()
        if self.peek():
            self.refuse()
        return body

    def _script(self, source: str) -> Sequence:
        return Parser(source, self.dialect, self._aliases, self.depth + 1).whole()

    def _heredoc_text(self, source: str, pieces: list[Piece]) -> None:
        Parser(source, self.dialect, self._aliases, self.depth + 1).lexer.quoted(pieces, heredoc=True)

    def _substitution(self) -> Sequence:
        outer = self._heredocs, self._in_substitution
        self._heredocs, self._in_substitution = [], True
        start = self.at
        body = self._sequence()
        if self._heredocs or (outer[0] and "\n" in self.source[start : self.at]):
            self.refuse("a heredoc crosses the edge of a substitution")
        self._expect(")")
        self._heredocs, self._in_substitution = outer
        return body

    def _next_word(self) -> str:
        """The next word, if it has no quotes or expansions. It stays unread."""
        self.match(BLANKS)
        found = _BARE_WORD.match(self.source, self.at)
        return found[0] if found else ""

    def _keyword(self, word: str) -> bool:
        return self._next_word() == word and self.take(word)

    def _expect(self, word: str) -> None:
        if not (self.take(word) if word == ")" else self._keyword(word)):
            self.refuse()

    def _newlines(self) -> None:
        while self.match(BLANKS) and self.take("\n"):
            pending, self._heredocs = self._heredocs, []
            for heredoc in pending:
                self._heredoc_body(*heredoc)
            if pending and self._in_substitution and not self.match(r"\s*+(?=\))"):
                self.refuse(_AFTER_HEREDOC)

    def _sequence(self) -> Sequence:
        self.descend()
        found: Sequence = []
        self._newlines()
        while self.peek() not in ("", ")") and self.peek(2) not in (";;", ";&") and self._next_word() not in _CLOSERS:
            pipeline = self._pipeline()
            found.append(pipeline)
            if operator := self.match(r"&&|\|\||&|;(?![;&])"):
                pipeline.operator = operator[0]
                if self._heredocs and self._in_substitution and operator[0] == ";":
                    self.refuse(_AFTER_HEREDOC)
            elif self.peek() != "\n":
                break
            self._newlines()
        if found and found[-1].operator in ("&&", "||"):
            self.refuse()
        self.depth -= 1
        return found

    def _body(self, closer: str = "") -> Sequence:
        body = self._sequence() or self.refuse()
        if closer:
            self._expect(closer)
        return body

    def _pipeline(self) -> Pipeline:
        found = Pipeline([])
        while self._next_word() in ("!", "time"):
            if self.take("!"):
                found.negated = not found.negated
            elif not self.match(r"time(?:[ \t]+-p)?[ \t]*(?=\(|(?:[{!]|\[\[|if|for|while|until|case|time)\s)"):
                break  # Before a simple command, `time` is judged like any other wrapper.
        found.commands.append(self._command())
        while self.match(BLANKS) and self.peek(2) != "||" and (self.take("|&") or self.take("|")):
            self._newlines()
            found.commands.append(self._command())
        return found

    def _command(self) -> Simple | Compound:
        self._command_count += 1
        if self._command_count > _MAX_COMMANDS:
            self.refuse(f"it holds more than {_MAX_COMMANDS:,} commands")
        chained = self._expand_alias()
        word = self._next_word()
        if word not in _OPENERS and self.peek() != "(":
            return self._simple(chained)
        found = self._parenthesised() if self.peek() == "(" else self._compound(word)
        while self.match(BLANKS) and (redirect := self._redirect()):
            found.redirects.append(redirect)
        return found

    def _expand_alias(self) -> int | None:
        """Put an alias's text in place. If it ends in a blank, say how much source follows it."""
        chained = None
        while (name := self._next_word()) in self._aliases:
            remaining = len(self.source) - self.at - len(name)
            if self._expanding.get(name, len(self.source)) <= remaining:
                break
            self._alias_count += 1
            if self._alias_count > _MAX_ALIASES:
                self.refuse("it uses too many aliases")
            self._expanding[name] = remaining
            self.source = self.source[: self.at] + self._aliases[name] + self.source[self.at + len(name) :]
            chained = remaining if self._aliases[name].endswith((" ", "\t")) else chained
        return chained

    def _parenthesised(self) -> Compound:
        start = self.at
        if self.take("(("):
            self.bash_only("((...))")
            return Compound("arithmetic", words=[Word([self.lexer.arithmetic("))")], self.source[start : self.at])])
        if self.match(r"\((?:\\\n)+\("):
            self.refuse("a line continuation splits an operator")
        self.take("(")
        return Compound("subshell", [self._body(")")])

    def _compound(self, keyword: str) -> Compound:
        self.take(keyword)
        match keyword:
            case "{":
                return Compound("group", [self._body("}")])
            case "if":
                return self._if()
            case "while" | "until":
                return Compound("while", [self._body("do"), self._body("done")])
            case "for":
                return self._for()
            case "case":
                return self._case()
            case "[[":
                return self._test()
        self.bash_only("function")
        name = self._next_word() or self.refuse()
        self.take(name)
        self.match(r"[ \t]*\([ \t]*\)")
        return self._function(name)

    def _function(self, name: str) -> Compound:
        self._newlines()
        self.descend()
        body = self._command()
        self.depth -= 1
        if isinstance(body, Simple) or not re.fullmatch(r"[\w:.-]+", name):
            self.refuse("a function is defined in an unusual way")
        return Compound("function", [[Pipeline([body])]], name=name)

    def _if(self) -> Compound:
        bodies = [self._body("then"), self._body()]
        while self._keyword("elif"):
            bodies += [self._body("then"), self._body()]
        bodies.append(self._body() if self._keyword("else") else [])
        self._expect("fi")
        return Compound("if", bodies)

    def _for(self) -> Compound:
        name = self._next_word()
        if self.peek(2) == "((":
            found = Compound("while", [[Pipeline([self._parenthesised()])]])
        elif name.isidentifier() and self.take(name):
            self._newlines()
            words = self._words() if self._keyword("in") else [Parser('"$@"', "bash", {}).lexer.word()]
            found = Compound("for", words=words, name=name)
        else:
            self.refuse()
        self.match(r"[ \t]*;")
        self._newlines()
        self._expect("do")
        found.bodies.append(self._body("done"))
        return found

    def _words(self) -> list[Word]:
        words = []
        while self.match(BLANKS) and self.at_word():
            words.append(self.lexer.word())
        return words

    def _case(self) -> Compound:
        self.match(BLANKS)
        found = Compound("case", words=[self.lexer.word()])
        self._newlines()
        self._expect("in")
        self._newlines()
        while not self._keyword("esac"):
            self.take("(")
            found.words += self._words()
            while self.take("|"):
                found.words += self._words()
            self._expect(")")
            found.bodies.append(self._sequence())
            if not self.match(";;&|;;|;&") and self._next_word() != "esac":
                self.refuse()
            self._newlines()
        return found

    def _test(self) -> Compound:
        self.bash_only("[[")
        found = Compound("test")
        while not self._keyword("]]"):
            if self.peek() == "\n":
                self._newlines()
            elif self.at_word():
                found.words.append(self.lexer.word())
            else:
                operator = (self.match(r"&&|\|\|?|[<>()]") or self.refuse())[0]
                if self.peek() == "#" or (operator == "(" and self.dialect == "zsh" and self.peek() in "e+"):
                    self.refuse()
                found.words.append(Word([Text(operator, True)], operator))
        return found

    def _simple(self, chained: int | None) -> Simple | Compound:
        start = end = self.at
        found = Simple([], [], [], "")
        while self.match(BLANKS):
            if chained is not None and len(self.source) - self.at <= chained:
                chained = self._expand_alias()
            if redirect := self._redirect():
                found.redirects.append(redirect)
            elif not self.at_word():
                break
            elif not found.words and _ASSIGNMENT.match(self.source, self.at):
                found.assignments.append(self._assignment())
            else:
                if not found.words and self.at > start:
                    chained = self._expand_alias()
                found.words.append(self._argument(found.words))
            end = self.at
        if len(found.words) == 1 and not found.assignments and not found.redirects and self.match(r"\([ \t]*\)"):
            return self._function(found.words[0].source)
        if end == start:
            self.refuse()
        found.source = self.source[start:end]
        return found

    def _argument(self, before: list[Word]) -> Word:
        word = self.lexer.word()
        text = word.source.replace("\\\n", "")
        if not before and (text in _KEYWORDS or _ASSIGNMENT.match(text)):
            self.refuse(f"`{text}` is not understood here")
        if text[0] == "{" and text[-1] == "}" and self.peek() in ("<", ">"):
            self.refuse("a redirect stores its descriptor in a variable")
        if text.isdigit() and self.peek() in ("<", ">"):
            self.refuse("a line continuation splits a redirect")
        if self.dialect == "zsh" and (text == "}" or (not before and (text in _ZSH_KEYWORDS or text[0] in "{="))):
            self.refuse(f"`{text}` is syntax that only zsh has")
        if before and before[0].source in DECLARATIONS and text.endswith("=") and self.peek() == "(":
            word.pieces += self._array()
        return word

    def _assignment(self) -> Assignment:
        start = self.at
        name, operator = (self.match(_ASSIGNMENT) or self.refuse()).groups()
        pieces: list[Piece] = []
        if operator == "[":
            pieces.append(self.lexer.arithmetic("]"))
            if not self.match(r"\+?=") or re.search(r"[\s;&|<>]", self.source[start : self.at]):
                self.refuse("an array element is set in an unusual way")
        plain = operator == "=" and self.peek() != "("
        if not plain:
            self.bash_only("an array or +=")
        value_start = self.at
        pieces += self._array() if self.peek() == "(" else self.lexer.word().pieces if self.at_word() else []
        return Assignment(name, Word(pieces, self.source[value_start : self.at]), self.source[start : self.at], plain)

    def _array(self) -> list[Piece]:
        self.take("(")
        pieces: list[Piece] = []
        self._newlines()
        while not self.take(")"):
            if self.take("["):
                pieces.append(self.lexer.arithmetic("]"))
            pieces += self.lexer.word().pieces
            self._newlines()
        if self.at_word():
            self.refuse()
        return [*pieces, Text("\0", True)]  # No one value stands for an array.

    # Redirects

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
            target = self.lexer.word()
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
            self._heredoc_text(body, redirect.target.pieces)
        else:
            redirect.target.pieces.append(Text("".join(lines), True))
