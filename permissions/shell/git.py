"""Which git commands only read, which files they show, and in which repository."""

from __future__ import annotations

import os
import re
from collections.abc import Callable

from msgspec.structs import replace

from permissions import globs
from permissions.git_layout import top_of
from permissions.shell.facts import programs
from permissions.shell.facts.names import VALUED_FLAGS
from permissions.shell.facts.programs import GIT_LISTINGS, GIT_READERS, GitListing
from permissions.shell.git_setup import remote_runs_a_program
from permissions.shell.invocation import from_table
from permissions.shell.model import UNKNOWN, Arg, Listing, Reach, Touch, Usage, as_line
from permissions.shell.options import Syntax, flag_set, read_options

_REVISION = rf"(?:(?:origin/)?{UNKNOWN}[~^\d]*|[\w/@~^-]*)"
# Unknown revisions in a range, with a suffix, or before `:path`.
_REVISIONS = rf"\^?{_REVISION}(?:\.\.\.?{_REVISION})?(?::[^{UNKNOWN}]*)?"
_REVISION_NAME = r"(?:^|_)(?:SHA|REF|REV|BRANCH|COMMIT|TAG|BASE|HEAD)(?:_NAME)?$"
# These open no file of the working tree, and the wrapper around git holds Read denies in history, by any name.
_HISTORY_ONLY = ("cat-file", "diff-tree", "range-diff", "reflog", "rev-list", "shortlog", "whatchanged")
_OTHER_READERS = (
    r"symbolic-ref(?: --short| -q| --quiet)* [\w/]+",
    r"version|notes(?: list)?",
)
_LS_REMOTE = (
    r"ls-remote(?: -[htq]| --(?:heads|branches|tags|refs|symref|exit-code|sort=\S+))*(?: \w[\w-]*(?: [\w*][\w*./-]*)*)?"
)


def git_usage(args: list[Arg], cwd: str | None) -> Usage:
    general = read_options(args[1:], Syntax(VALUED_FLAGS["git"]), stop=True)
    moves = []
    for target in general.values("-C"):
        cwd = os.path.join(cwd, target.text) if cwd and target.known else None
        moves.append(Touch("read", Arg(cwd) if cwd else Arg(UNKNOWN, target.shown), folder=True))
    usage = _subcommand(general.operands, cwd) if general.operands else Usage("read-only")
    for touch in usage.touches if moves else ():
        touch.arg = touch.arg.with_text(os.path.join(cwd or UNKNOWN, touch.arg.text))
    usage.touches += moves
    usage.repository = cwd or UNKNOWN
    for flag, value in general.flags:
        if flag in flag_set(programs.GIT_GLOBAL_EXACT):
            usage.needs("exact", f"git {flag} can name a program to run")
            if value and (value.text.lower().startswith(("alias.", "include")) or value.text.startswith(UNKNOWN)):
                usage.opaque = "it may define a git alias"
        elif flag not in flag_set(programs.GIT_GLOBAL_HARMLESS):
            usage.needs("rule", f"git {flag} is not known to be harmless")
    if general.flags and all(flag in ("-C", "--no-pager") for flag, _ in general.flags):
        usage.without_prefix = [args[0], *general.operands]
    return usage


def _subcommand(words: list[Arg], cwd: str | None) -> Usage:
    name, rest = words[0].text, words[1:]
    if name == "stash" and rest and rest[0].text in ("list", "show"):
        name, rest = "log", rest[1:]
    if name == "reflog" and not _may_change_reflog(rest):
        name = "log"
    line = as_line(words)
    if any(re.fullmatch(form, line) for form in _OTHER_READERS):
        return Usage("read-only")
    if name == "ls-remote" and re.fullmatch(_LS_REMOTE, line) and cwd and not remote_runs_a_program(cwd):
        return Usage("read-only")
    if name in GIT_LISTINGS and _only_lists(GIT_LISTINGS[name], rest):
        return Usage("read-only")
    if name not in GIT_READERS:
        return Usage(understood=False)
    options = read_options(rest, GIT_READERS[name].syntax)
    if not options.first("--no-index"):
        options.operands = [Arg(a.text.replace(UNKNOWN, "HEAD")) if _names_no_file(a) else a for a in options.operands]
    if words[0].text in _HISTORY_ONLY:
        options.operands = [arg for arg in options.operands if arg.known]
    usage = from_table(GIT_READERS[name], options)
    everything = bool(options.first("--no-index --no-exclude-standard --ignored"))
    if name == "ls-files" and options.first("-o --others"):
        everything |= bool(options.first("-i")) or not options.first("--exclude-standard")
    reach = Reach() if everything else Reach(ignore_files=(".gitignore",), tracked=True)
    operands = set(map(id, options.operands))
    named = [touch.arg for touch in usage.touches if id(touch.arg) in operands]
    if name == "ls-files":
        plain = all(arg.known and arg.text[:1] != ":" for arg in named)
        if cwd and plain and not options.first("--full-name --format"):
            usage.lists = Listing(cwd, ["."], reach, pathspec_filter([arg.text for arg in named]))
        return usage
    if name == "grep" and not any(os.path.lexists(os.path.join(cwd or "/", a.text)) or "*" in a.text for a in named):
        usage.touches.append(Touch("read", Arg("."), reach))
    for touch in list(usage.touches):
        if touch.access == "read":
            touch.reach = reach if name == "grep" or everything else None
            usage.touches += _spelled_in(touch.arg, cwd, reach)
    for span in options.values("-L") if name != "blame" else ():
        usage.touches.append(Touch("read", span.with_text(span.text.rpartition(":")[2])))
    return usage


def _may_change_reflog(args: list[Arg]) -> bool:
    """A branch whose name is known only at run time may be called `expire`."""
    if args and args[0].text == "show":
        return False
    return any(arg.text in ("expire", "delete", "drop", "write") or arg.shape == "ref" for arg in args)


def is_revision(arg: Arg) -> bool:
    return arg.shape in ("commit", "ref") and bool(re.fullmatch(_REVISIONS, arg.text))


def _names_no_file(arg: Arg) -> bool:
    """A revision, or a variable of the user's own environment that is named as one, like `$BASE_SHA`."""
    names = re.findall(r"\$\{?(\w*)", arg.source)
    inherited = not arg.known and not arg.tainted and names and all(re.search(_REVISION_NAME, name) for name in names)
    return is_revision(replace(arg, shape="ref") if inherited else arg)


def _spelled_in(arg: Arg, cwd: str | None, reach: Reach) -> list[Touch]:
    """The files behind `rev:path`, `:/path`, `:(magic)path` and a glob that git expands."""
    text = arg.text
    if cwd is None or not arg.known or text.startswith((":!", ":^", ":(exclude")):
        return []
    base = cwd
    if ":" in text:
        magic = text.startswith(":(")
        path = text.partition(")")[2] if magic else text.rpartition(":")[2]
        from_top = "top" in text.partition(")")[0] if magic else not path.startswith(("./", "../"))
        base, text = (top_of(os.path.realpath(cwd)) or cwd) if from_top else cwd, path.lstrip("/")
    if globs.is_literal(text) and ":(icase" not in arg.text:
        return [Touch("read", Arg(os.path.join(base, text)))] if text != arg.text else []
    listing = Listing(base, ["."], reach, pathspec_filter([text], ":(icase" in arg.text))
    return [Touch("read", Arg(UNKNOWN, arg.shown, listing=listing))]


def pathspec_filter(specs: list[str], fold: bool = False) -> Callable[[str, bool], bool]:
    wanted = [os.path.normpath(spec).replace("**/", "*").replace("/", "\1") for spec in specs]

    def prints(path: str, is_folder: bool) -> bool:
        flat = path.removeprefix("./").replace("/", "\1")  # In a pathspec a star also covers slashes.
        fits = (
            (s.startswith(".") and s.strip(".\1") == "") or globs.name_matches(s + end, flat, fold)
            for s in wanted
            for end in ("", "\1*")
        )
        return not is_folder and (not wanted or any(fits))

    return prints


def _only_lists(form: GitListing, args: list[Arg]) -> bool:
    options = read_options(args, Syntax(form.valued, "-n"))
    if not all(flag in flag_set(f"{form.flags} {form.valued}") for flag, _ in options.flags):
        return False
    if any("(raw" in arg.text or "*raw" in arg.text for arg in args):  # A tag can point at a file's content.
        return False
    if not options.operands or form.any_operands or options.first(form.with_operands):
        return True
    first = options.operands[0].text
    return first in flag_set(form.verbs) or (
        form is GIT_LISTINGS["config"] and len(options.operands) == 1 and "." in first
    )
