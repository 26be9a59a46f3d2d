"""What a command line turns out to do, once its words are expanded."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Literal

from msgspec import Struct

from permissions.paths import folded
from permissions.shell.facts.names import OTHER_NAMES, SHARED_NAMES

UNKNOWN = "\0"
"""Stands in a word for text that is known only at run time. No real word can hold it."""
PLAIN_NAME = r"[\w./][\w./@+-]*"
"""A file name that neither splits, globs nor runs when it is put into a command."""

Shape = Literal["", "digits", "numbered", "counted", "commit", "ref", "folder", "temporary", "glob"]
"""What unknown text surely is: numbers, lines that start with their number or with a count, commit ids, names of
branches or tags, a toolchain's folder, a scratch file, or one word before its glob is expanded."""


class Reach(Struct):
    """Which entries a recursive command visits."""

    hidden: bool = True
    ignore_files: tuple[str, ...] = ()
    """Names of files with gitignore patterns that it obeys."""
    tracked: bool = False
    """Files in git's index count even when ignored."""
    follows_links: bool = False
    max_depth: int | None = None
    choose: Callable[[str, bool], bool | None] | None = None
    """Given a relative path and whether it is a folder: True takes it, False skips it, None leaves it to the rest."""


class Listing(Struct):
    """The names that `find` or `git ls-files` prints."""

    cwd: str
    roots: list[str]
    reach: Reach
    prints: Callable[[str, bool], bool] | None = None
    some_of: bool = False
    """Only some of these may be used, so a denied one among them asks."""


class Arg(Struct):
    """One word after expansion."""

    text: str
    source: str = ""
    """As written, where that differs."""
    splits: bool = False
    """The unknown text may become several words."""
    tainted: bool = False
    """The unknown text comes from files or output, not from the user's environment or a calculation."""
    pattern: str = ""
    """The glob that it came from."""
    listing: Listing | None = None
    shape: Shape = ""
    supplied: bool = False
    """xargs or find puts the unknown text there."""
    embeds: Listing | None = None
    """The names that they put inside a longer word."""

    @property
    def known(self) -> bool:
        return UNKNOWN not in self.text

    @property
    def shown(self) -> str:
        as_written = self.source and not self.known and not self.supplied
        return (self.source if as_written else self.text).replace(UNKNOWN, "…")

    @property
    def described(self) -> str:
        """As the subject of a reason."""
        return "a name that another command supplies" if self.supplied else self.shown

    @property
    def is_number(self) -> bool:
        """Safe to evaluate as arithmetic, which would run a `$(...)` hidden in the text."""
        return not self.tainted and not self.text.strip(f"0123456789+- \n{UNKNOWN}")

    def with_text(self, text: str) -> Arg:
        listing = self.listing if text == self.text else None
        return Arg(text, "", self.splits, self.tainted, self.pattern, listing, self.shape, self.supplied)


class Touch(Struct):
    """A file that a command names."""

    access: Literal["read", "write", "list", "stat"]
    arg: Arg
    reach: Reach | None = None
    removes: bool = False
    folder: bool = False
    """It is a folder, even if it does not exist yet."""
    copy_of: Arg | None = None
    """The folder or archive whose contents will appear under it."""
    unpacks: bool = False
    links: bool = False
    """It becomes a link."""
    in_new_folder: bool = False
    """It is touched only if an earlier command has made the folder above it."""


class Usage(Struct):
    """What one program does with its arguments."""

    status: Literal["read-only", "edits", "rule", "exact"] = "rule"
    """What lets it run: nothing, acceptEdits mode, any allow rule, or only an exact one."""
    why: str = ""
    touches: list[Touch] = []
    understood: bool = True
    """False when its arguments could be anything, files included."""
    files_for_restrictions: bool = False
    """Its touches count against restrictions and guards, but a rule that allows it covers them anywhere."""
    unexplained: list[Arg] = []
    """Arguments that could be files, where the rest are understood."""
    opaque: str = ""
    """Why it may run commands that cannot be seen."""
    inner: list[list[Arg]] = []
    elsewhere: bool = False
    """The inner commands run in other directories."""
    lists: Listing | None = None
    repository: str = ""
    """Where git runs."""
    unfiltered: bool = False
    """It prints the project's files from a place where no Read rule reaches."""
    without_prefix: list[Arg] | None = None
    """Its words without the options that allow rules skip."""

    def needs(self, status: Literal["rule", "exact"], why: str) -> None:
        if self.status != "exact" and (status == "exact" or self.status != "rule"):
            self.status, self.why = status, why


class Step(Struct, eq=False):
    """One program that may run, one redirect, or one thing that cannot be analysed."""

    args: list[Arg]
    cwd: str | None
    usage: Usage
    source: str = ""
    assignments: list[Arg] = []
    kept: list[Arg] = []
    """Assignments and wrappers before it that an allow rule must spell."""
    outer: Step | None = None
    free: str = ""
    """Why it needs no approval of its own. Restrictions still apply."""
    restrictions_only: bool = False
    """It runs inside something that is approved as written."""
    captured: bool = False
    """It comes from one of the user's own shell functions or git aliases."""
    has_input: bool = False
    """Its standard input is a pipe, a file or a heredoc."""
    before: tuple[str, list[Step]] | None = None
    """The operator before it, and the layers of the command before that."""

    @property
    def program(self) -> str:
        return program_name(self.args[0].text) if self.args else ""

    @property
    def shown(self) -> str:
        return " ".join(_quoted(arg) for arg in (*self.kept, *self.args)) or self.source


def base_name(word: str) -> str:
    """An assignment has none: `PAGER=/bin/rm` does not run rm."""
    return word if "=" in word.partition("/")[0] else word.rpartition("/")[2]


def program_name(word: str) -> str:
    """The name under which the tables know the program that a word may run. On a Mac, `/BIN/RM` and `grm` are rm."""
    name = folded(base_name(word))
    return OTHER_NAMES.get(name, name)


def is_usual_name(word: str) -> bool:
    """Whether a word surely runs that program. With a folder or in other letter case, it may run any."""
    return "/" not in word and word == folded(word) and word not in SHARED_NAMES


def joined(args: Iterable[Arg]) -> str:
    return " ".join([arg.text for arg in args])


def as_line(args: Iterable[Arg]) -> str:
    """For matching against a form. A blank inside a word becomes `_`, so that one word cannot pass for two."""
    return " ".join(re.sub(r"\s", "_", arg.text) or "_" for arg in args)


def _quoted(arg: Arg) -> str:
    needs_quotes = arg.known and (not arg.text or not set(arg.text).isdisjoint(" \t\n'\";&|<>()$`\\"))
    return "'" + arg.text.replace("'", "'\\''") + "'" if needs_quotes else arg.shown
