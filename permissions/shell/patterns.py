"""The patterns of Bash rules, and how they match a step: restrictions by meaning, allow rules narrowly."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import pairwise, takewhile

from permissions import paths, wildcard
from permissions.paths import folded
from permissions.rules import Rule
from permissions.shell.facts import names, programs
from permissions.shell.facts.wrappers import WRAPPERS
from permissions.shell.model import UNKNOWN, Arg, Step, base_name, joined, program_name
from permissions.shell.options import Options, Syntax, read_options
from permissions.shell.parser import parse
from permissions.shell.syntax import Parameter, Simple, Text, Unanalysable, Word

STAR = "\ue000"  # Holds the place of `\*` while a rule is parsed.
_SPECIAL = frozenset("'\"\\$`;&|<>()~#\n")


class NormalCommand:
    def __init__(self, args: list[Arg], cwd: str | None = None) -> None:
        self.program = program_name(args[0].text)
        self.names = dict.fromkeys([paths.folded(base_name(args[0].text)), self.program])
        """A restriction on sed covers gsed, but one on gsed leaves sed alone."""
        self._cwd = cwd
        self.options, self.topic, tabled = _read(self.program, args[1:])
        self.operands = [arg.text for arg in self.options.operands]
        self.flags = [(_usual(self.topic, flag), value.text if value else None) for flag, value in self.options.flags]
        if self.topic == "git push" and any(operand.startswith("+") for operand in self.operands):
            self.flags.append(("-f", None))
            self.operands = [operand.lstrip("+") for operand in self.operands]
        tabled |= " ".join([self.program, *self.operands[:1]]) in names.TWO_LEVEL_COMMANDS
        self.starts = range(1 if tabled else 1 + _possible_options(self.program, args[1:], self.options))
        """Where its subcommand may be among the operands."""
        self.texts: list[str] = []

    @cached_property
    def operand_spellings(self) -> list[list[str]]:
        """As written, tidied, and with the links in absolute paths followed."""
        return [self.operands, list(map(os.path.normpath, self.operands)), list(map(_real, self.operands))]

    @cached_property
    def folds_case(self) -> bool:
        """Whether it runs on a disk where `.ENV` is `.env`, and the branch `Main` is `main`."""
        return self._cwd is not None and UNKNOWN not in self._cwd and paths.locate(self._cwd).folds_case

    @staticmethod
    @lru_cache(maxsize=4)
    def of(step: Step) -> NormalCommand:
        meaning = NormalCommand(step.args, step.cwd)
        rest = joined(step.args[1:])
        written = dict.fromkeys(arg.source if arg.pattern or not arg.known else arg.text for arg in step.args)
        texts = [joined(step.args), joined([*step.assignments, *step.args])]
        spellings = (paths.folded(step.args[0].text), base_name(step.args[0].text), *meaning.names)
        texts += [f"{name} {rest}".rstrip() for name in spellings]
        if any(arg.pattern or not arg.known for arg in step.args):
            texts.append(" ".join(written))
        meaning.texts = list(dict.fromkeys(texts))
        return meaning


class NormalPattern:
    """The same view of a restriction's words."""

    def __init__(self, words: list[str], literal_star: str, suffix: bool) -> None:
        words = [*words, "*"] if suffix else words
        self.program = program_name(words[0])
        self._name = paths.folded(base_name(words[0]))
        self.usable = "*" not in words[0] and "=" not in words[0] and not any(literal_star in word for word in words)
        self.open = any("*" in word for word in words)
        options, topic, _ = _read(self.program, [Arg(word) for word in words[1:]])
        self.flags = [(_usual(topic, flag), v.text if v else None) for flag, v in options.flags if flag != "-*"]
        self.usable &= "-*" not in words
        self.operands = [arg.text for arg in options.operands]
        ends_open = words[-1].endswith("*") and (words[-1].startswith("-") or words[-1] == "*")
        self._forms: list[str] = []
        for text in {" ".join(self.operands), " ".join(map(_real, self.operands))}:
            bare = re.sub(r"(?:^| )\*(?: \*)*$", "", text)
            self._forms += [bare, f"{bare} *".lstrip()] if ends_open or bare != text else [text]
            if suffix and bare:
                self._forms.append(f"{bare}:*")

    def fits(self, given: NormalCommand, loosely: bool = False) -> bool:
        """With `loosely`, even an exact rule admits more words."""
        if not self.usable or self._name not in given.names or not all(_has(given, *flag) for flag in self.flags):
            return False
        if not self.open and not loosely:
            has_subcommand = given.program == "git" or (self.operands and given.program not in programs.PROGRAMS)
            own = given.flags[given.options.leading :] if has_subcommand else given.flags
            if {flag for flag, _ in own} - {flag for flag, _ in self.flags} - {"--"}:
                return False
        count = len(self.operands) if loosely and not self.open else None
        texts = {" ".join(operands[start:][:count]) for operands in given.operand_spellings for start in given.starts}
        return self._covers(texts, str) or (self._covers(texts, paths.folded) and given.folds_case)

    def _covers(self, texts: set[str], spell: Callable[[str], str]) -> bool:
        forms = (spell(form).split("*") for form in self._forms)
        return any(wildcard.covered(form, spell(text)) is not None for form in forms for text in texts)

    def may_hide_in(self, given: NormalCommand) -> bool:
        """Whether an unknown word stands where this restriction has its subcommand."""
        takes_files = self.program in programs.PROGRAMS and self.program != "git"
        if not self.usable or self._name not in given.names or takes_files:
            return False
        leading = given.options.flags[: given.options.leading]
        smuggled = any(UNKNOWN in flag or (value and value.splits) for flag, value in leading)
        for start in given.starts:
            for wanted, operand in zip(self.operands, given.operands[start:], strict=False):
                if not re.fullmatch(r"[A-Za-z][\w:.-]*\*?", wanted):
                    break
                if smuggled or UNKNOWN in operand:
                    return True
                if not wildcard.matches(wanted, operand):
                    break
        return False


def _real(operand: str) -> str:
    """On a Mac, `/tmp/a` is `/private/tmp/a`. A link at the end is followed only at the top level."""
    if not operand.startswith("/") or UNKNOWN in operand:
        return operand
    folder, name = os.path.split(paths.past_top_link(operand))
    return os.path.join(os.path.realpath(folder), name)


def _possible_options(program: str, args: list[Arg], options: Options) -> int:
    """How many of the first operands may be options after all: the value of an unlisted flag, or a bare option."""
    after_flag = {id(arg) for flag, arg in pairwise(args) if flag.text.startswith("-") and "=" not in flag.text}
    bare = names.BARE_OPTIONS.get(program, "")
    return len(list(takewhile(lambda arg: id(arg) in after_flag or re.fullmatch(bare, arg.text), options.operands[:8])))


def _has(given: NormalCommand, flag: str, value: str | None) -> bool:
    for name, given_value in given.flags:
        spellings = _flag_spellings(given.topic).get(name, [name])
        # git and GNU programs accept the start of a long flag.
        shortened = name[:2] == "--" != name and len(spellings) == 1 and given.program in programs.PROGRAMS
        same = any(wildcard.matches(flag, spelling) for spelling in spellings) or (shortened and flag.startswith(name))
        if same and wildcard.matches(value or "*", given_value or ""):
            return True
    return False


@lru_cache(maxsize=64)
def _flag_spellings(topic: str) -> dict[str, list[str]]:
    return {group.split("=")[0]: group.split("=") for group in names.SYNONYMS.get(topic, "").split()}


def _usual(topic: str, flag: str) -> str:
    return next((usual for usual, group in _flag_spellings(topic).items() if flag in group), flag)


def _read(program: str, args: list[Arg]) -> tuple[Options, str, bool]:
    """The options; the name under which they are tabled; whether the table knows every flag before a subcommand."""
    known = programs.PROGRAMS.get(program)
    valued = names.VALUED_FLAGS.get(program, "")
    valued += f" {known.syntax.valued}" if known else f" {WRAPPERS[program].valued}" if program in WRAPPERS else ""
    clusters = program not in names.SINGLE_DASH_PROGRAMS
    general = read_options(args, Syntax(valued, clusters=clusters), stop=True)
    if not general.operands or general.first("--"):
        general.flags = read_options(args, _syntax(program, valued, clusters)).flags
        return general, program, True
    topic = f"{program} {general.operands[0].text}"
    if program == "git" or topic in names.VALUED_FLAGS:
        reader = programs.GIT_READERS.get(general.operands[0].text)
        valued = names.VALUED_FLAGS.get(topic, reader.valued if reader else "")
        own = read_options(general.operands, _syntax(topic, valued, True))
        return Options(general.flags + own.flags, own.operands, len(general.flags)), topic, True
    return read_options(args, _syntax(program, valued, clusters)), program, bool(known) or program in WRAPPERS


def _syntax(topic: str, valued: str, clusters: bool) -> Syntax:
    synonyms = names.SYNONYMS.get(topic, "").replace("=", " ")
    return Syntax(valued, names.ATTACHED_FLAGS.get(topic, ""), others=synonyms, clusters=clusters)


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
    def wanted(self) -> NormalPattern:
        return NormalPattern(self.words, STAR, self._suffix)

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
        # Without its redirect, a restriction such as `* > /etc/*` would cover far more than was meant.
        if not isinstance(command, Simple) or (command.redirects and self.rule.is_restriction):
            raise Unanalysable
        words = [f"{each.name}={_text(each.value, home)}" for each in command.assignments]
        words += [_text(word, home) for word in command.words]
        if not words:
            raise Unanalysable
        return words

    def sees_raw(self, text: str) -> bool:
        spell = folded if self.rule.is_restriction else str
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
        if not self.rule.is_restriction:
            return pattern.allows(step) and (pattern.exact or step.usage.status != "exact")
        meaning = NormalCommand.of(step)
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
