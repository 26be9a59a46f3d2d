"""A command as limits see it: a program, a set of flags and a row of operands, however they were spelled."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import cached_property, lru_cache
from itertools import pairwise, takewhile

from permissions import paths, wildcard
from permissions.shell.facts import names, programs
from permissions.shell.facts.wrappers import WRAPPERS
from permissions.shell.model import UNKNOWN, Arg, Step, base_name, joined, program_name
from permissions.shell.options import Options, Syntax, read_options


class Meaning:
    def __init__(self, args: list[Arg], cwd: str | None = None) -> None:
        self.program = program_name(args[0].text)
        self.names = dict.fromkeys([paths.folded(base_name(args[0].text)), self.program])
        """A limit on sed covers gsed, but one on gsed leaves sed alone."""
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
    def of(step: Step) -> Meaning:
        meaning = Meaning(step.args, step.cwd)
        rest = joined(step.args[1:])
        written = dict.fromkeys(arg.source if arg.pattern or not arg.known else arg.text for arg in step.args)
        texts = [joined(step.args), joined([*step.assignments, *step.args])]
        spellings = (paths.folded(step.args[0].text), base_name(step.args[0].text), *meaning.names)
        texts += [f"{name} {rest}".rstrip() for name in spellings]
        if any(arg.pattern or not arg.known for arg in step.args):
            texts.append(" ".join(written))
        meaning.texts = list(dict.fromkeys(texts))
        return meaning


class Wanted:
    """The same view of a limit's words."""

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

    def fits(self, given: Meaning, loosely: bool = False) -> bool:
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

    def may_hide_in(self, given: Meaning) -> bool:
        """Whether an unknown word stands where this limit has its subcommand."""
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


def _has(given: Meaning, flag: str, value: str | None) -> bool:
    for name, given_value in given.flags:
        spellings = _spellings(given.topic).get(name, [name])
        # git and GNU programs accept the start of a long flag.
        shortened = name[:2] == "--" != name and len(spellings) == 1 and given.program in programs.PROGRAMS
        same = any(wildcard.matches(flag, spelling) for spelling in spellings) or (shortened and flag.startswith(name))
        if same and wildcard.matches(value or "*", given_value or ""):
            return True
    return False


@lru_cache(maxsize=64)
def _spellings(topic: str) -> dict[str, list[str]]:
    return {group.split("=")[0]: group.split("=") for group in names.SYNONYMS.get(topic, "").split()}


def _usual(topic: str, flag: str) -> str:
    return next((usual for usual, group in _spellings(topic).items() if flag in group), flag)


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
