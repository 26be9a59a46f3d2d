"""The patterns of Bash rules, and how they match a step: limits by meaning, allow rules narrowly."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from permissions import wildcard
from permissions.paths import folded
from permissions.rules import Rule
from permissions.shell.meaning import Meaning, Wanted
from permissions.shell.model import UNKNOWN, Arg, Step, joined, program_name
from permissions.shell.parser import parse
from permissions.shell.syntax import Parameter, Simple, Text, Unanalysable, Word

STAR = "\ue000"  # Holds the place of `\*` while a rule is parsed.
_SPECIAL = frozenset("'\"\\$`;&|<>()~#\n")


class Pattern:
    """For one simple command."""

    def __init__(self, words: list[str], suffix: bool = False) -> None:
        self.words = words
        self.exact = not suffix and not any("*" in word for word in words)
        text = " ".join([words[0].replace(" ", "\1"), *words[1:]])
        texts = [f"{text} *", f"{text}:*"] if suffix else [text]
        texts += [text[:-2] for text in texts[:1] if text.endswith(" *")]
        self._forms = [[piece.replace(STAR, "*") for piece in text.split("*")] for text in texts]
        self._suffix = suffix

    @cached_property
    def wanted(self) -> Wanted:
        return Wanted(self.words, STAR, self._suffix)

    @cached_property
    def in_lower_case(self) -> Pattern:
        """With its program's name folded."""
        first = folded(self.words[0])
        return self if first == self.words[0] else Pattern([first, *self.words[1:]], self._suffix)

    def covers(self, text: str) -> bool:
        return any(wildcard.covered(form, text) is not None for form in self._forms)

    def allows(self, step: Step) -> bool:
        for args, must_name in _spellings(step):
            text = " ".join([args[0].text.replace(" ", "\1"), *(arg.text for arg in args[1:])])
            if any(_narrowly(form, text) for form in self._forms) and (self.exact or all(map(self._names, must_name))):
                return True
        return False

    def _names(self, name: str) -> bool:
        if name.endswith("="):
            return any(word.startswith(name) for word in self.words)
        return any(name in word.replace("*", " ").split() for word in self.words)


def _narrowly(form: list[str], text: str) -> bool:
    spans = wildcard.covered(form, text)
    for index, (start, end) in enumerate(spans or ()):
        left, right = form[index].rpartition(" ")[2], form[index + 1].partition(" ")[0]
        covered = left + text[start:end] + right
        if "/" in left + right and _climbs(covered) > _climbs(f"{left} {right}"):
            return False
        if "/" in left and UNKNOWN in covered.partition(" ")[0]:
            return False
    return spans is not None


def _climbs(text: str) -> int:
    return re.split("[/ ]", text).count("..")


def _spellings(step: Step) -> Iterator[tuple[list[Arg], list[str]]]:
    """Each way an allow rule may spell a step, with the words that the rule must then hold itself."""
    spelled = [f"{arg.text.partition('=')[0]}=" for arg in step.kept if re.match(r"\w+=", arg.text)]
    wrappers = [arg.text for arg in step.kept[:1] if "=" not in arg.text]
    must_name = [*spelled, *wrappers, step.args[0].text] if step.kept else []
    layer: Step | None = step
    while layer:
        for args in filter(None, (layer.args, layer.usage.without_prefix)):
            yield [*layer.kept, *args], must_name
            if layer.assignments and layer.assignments[0].text.count("="):
                kept = [arg for arg in layer.kept if arg not in layer.assignments]
                yield [*kept, *layer.assignments, *args], [*must_name, step.args[0].text]
        layer, must_name = layer.outer, [*must_name, step.args[0].text]


class CommandRule:
    """A rule's patterns, with the operators between them."""

    def __init__(self, rule: Rule, home: str) -> None:
        self.rule = rule
        spec = rule.spec or ""
        suffix = spec.endswith(":*") and len(spec) > 2
        body = spec[:-2].rstrip() if suffix else spec
        self.exact = len(wildcard.pieces(spec)) == 1
        self.operators: list[str] = []
        commands = [body.split()] if _SPECIAL.isdisjoint(body) else self._normalised(body, home)
        self.patterns = [Pattern(words, suffix and words is commands[-1]) for words in commands]
        self.raw = [f"{body} *", f"{body}:*", body] if suffix else [spec, spec.removesuffix(" *")]

    def _normalised(self, spec: str, home: str) -> list[list[str]]:
        """Empty for a rule that can only be compared with raw text."""
        for escapes in (r"\\([()*\\])", r"\\([*\\])"):  # `\(` may be the rule's escape or the shell's.
            try:
                body = parse(re.sub(escapes, lambda found: found[1].replace("*", STAR), spec))
                commands, self.operators = [], []
                for pipeline in body:
                    commands += [self._words(command, home) for command in pipeline.commands]
                    self.operators += ["|"] * (len(pipeline.commands) - 1) + [pipeline.operator]
            except Unanalysable:
                continue
            return commands
        return []

    def _words(self, command: object, home: str) -> list[str]:
        # Without its redirect, a limit such as `* > /etc/*` would cover far more than was meant.
        if not isinstance(command, Simple) or (command.redirects and self.rule.is_limit):
            raise Unanalysable
        words = [f"{each.name}={_text(each.value, home)}" for each in command.assignments]
        words += [_text(word, home) for word in command.words]
        if not words:
            raise Unanalysable
        return words

    def sees_raw(self, text: str) -> bool:
        spell = folded if self.rule.is_limit else str
        return any(wildcard.matches(spell(pattern), spell(text)) for pattern in self.raw)

    def chain(self, step: Step) -> list[Step] | None:
        """The steps that match the rule's patterns in turn, if they end with this one."""
        found, layers = [], [step]
        for index in reversed(range(len(self.patterns))):
            fits = [layer for layer in layers if layer.args and self._fits(self.patterns[index], layer)]
            if not fits:
                return None
            found += fits
            operator, layers = fits[0].before or ("", [])
            if index and operator != self.operators[index - 1]:
                return None
        return found

    def _fits(self, pattern: Pattern, step: Step) -> bool:
        if not self.rule.is_limit:
            return pattern.allows(step) and (pattern.exact or step.usage.status != "exact")
        meaning = Meaning.of(step)
        covered = any(each.covers(text) for each in {pattern, pattern.in_lower_case} for text in meaning.texts)
        return covered or pattern.wanted.fits(meaning)


def _text(word: Word, home: str) -> str:
    text = ""
    for piece in word.pieces:
        if isinstance(piece, Parameter) and piece.name == "HOME" and piece.plain:
            text += home
        elif isinstance(piece, Text):
            text += piece.text
        else:
            raise Unanalysable
    return home + text[1:] if word.source == "~" or word.source.startswith("~/") else text


class CommandRules:
    """One list of Bash rules, indexed by their first two words so that a call meets only a few."""

    def __init__(self, rules: Iterable[Rule], home: str) -> None:
        self.all = [CommandRule(rule, home) for rule in rules]
        self.raw = [entry for entry in self.all if not entry.patterns]
        self._index: dict[str, dict[str, list[CommandRule]]] = {}
        for entry in self.all:
            if entry.patterns:
                first, second, *_ = [*entry.patterns[-1].words, ""]
                if not _is_plain(first):
                    first = second = ""
                second = _key(second) if _is_plain(second) and second[:1].isalnum() else ""
                self._index.setdefault(_key(first), {}).setdefault(second, []).append(entry)

    def near(self, step: Step) -> list[CommandRule]:
        """Every rule that could match this step, or any command among its arguments."""
        words = [*step.kept, *step.args]
        layer = step.outer
        while layer:
            words, layer = words + layer.args, layer.outer
        keys = dict.fromkeys(["", *(_key(word) for word in joined(words).split(" "))])
        # An unknown word could be any subcommand, unless one is already given.
        every = UNKNOWN in joined(step.args) and not joined(step.args[1:2]).isalpha()
        found = []
        for table in (self._index[key] for key in keys if key in self._index):
            found += [entry for key in (table if every else keys) for entry in table.get(key, ())]
        return found


def _is_plain(word: str) -> bool:
    return set(word).isdisjoint(f"* ={STAR}")


def _key(word: str) -> str:
    return program_name(word.partition(":")[0].rstrip("/")).lstrip("+")
