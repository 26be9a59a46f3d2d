"""Which files grep, rg, find and fd reach."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from contextlib import suppress

from permissions import globs
from permissions.shell.facts.programs import FIND_VALUED, RG_TYPES
from permissions.shell.model import UNKNOWN, Arg, Listing, Reach, Touch, Usage
from permissions.shell.options import Options, flag_set

_FIND_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")
_FD_ACTIONS = ("-x", "-X", "--exec", "--exec-batch")


def grep_reach(options: Options, reach: Reach) -> None:
    filters = [(flag, arg.text) for flag, arg in options.flags if flag in ("--include", "--exclude") and arg]
    folders = [arg.text.rstrip("/") for arg in options.values("--exclude-dir")]

    def choose(path: str, is_folder: bool) -> bool:
        name = os.path.basename(path)
        if is_folder:
            return not any(globs.name_matches(glob, name) for glob in folders)
        last = next((flag for flag, glob in reversed(filters) if globs.name_matches(glob, name)), None)
        return last == "--include" if last else not filters or filters[0][0] != "--include"

    if not any(UNKNOWN in glob for _, glob in filters):
        reach.choose = choose


def rg_reach(options: Options, reach: Reach) -> None:
    flags = [flag for flag, _ in options.flags]
    unrestricted = flags.count("-u") + flags.count("--unrestricted")
    reach.hidden = unrestricted > 1 or bool(options.first("--hidden -. --ignore-file --type-add"))
    if not unrestricted and not any(flag.startswith(("--no-ignore", "--ignore-file")) for flag in flags):
        reach.ignore_files = (".gitignore", ".ignore", ".rgignore")
    depths = options.values("-d --max-depth")
    reach.max_depth = int(depths[-1].text) if depths and depths[-1].text.isdecimal() else None
    types = [RG_TYPES.get(arg.text, "*") for arg in options.values("-t --type")]
    names = ["*"] if types and options.first("--type-add") else " ".join(types).split()
    fold = options.first("--glob-case-insensitive")
    written = [
        (arg.text, f == "--iglob" or bool(fold)) for f, arg in options.flags if f in ("-g", "--glob", "--iglob") and arg
    ]
    overrides = [globs.Pattern(glob, ignore_case) for text, ignore_case in written for glob in _alternatives(text)]

    def choose(path: str, is_folder: bool) -> bool | None:
        # A glob that matches outranks hidden and ignored status.
        for override in reversed(overrides):
            if override.names(path, is_folder):
                return not override.negated
        if is_folder:
            return None
        if any(not override.negated for override in overrides):
            return False
        return any(globs.name_matches(glob, os.path.basename(path)) for glob in names) if names else None

    reach.choose = choose


def _alternatives(glob: str) -> list[str]:
    """An include that is too intricate takes everything, and such an exclude nothing."""
    with suppress(ValueError):
        choices = globs.expand_braces(glob)
        if not any("{" in choice or UNKNOWN in choice or "/" in choice.strip("!/*") for choice in choices):
            return choices
    return [] if glob.startswith("!") else ["*"]


def split_fd(args: list[Arg]) -> tuple[list[Arg], list[list[Arg]]]:
    """fd's own words, and the commands that it runs."""
    own: list[Arg] = []
    commands: list[list[Arg]] = []
    target = own
    for arg in args:
        start = re.fullmatch(r"(?s)(?:--exec(?:-batch)?=|(-[HIusigFalLp01]*)[xX])(.*)", arg.text)
        if target is not own and arg.text == ";":
            target = own
        elif target is not own:
            target.append(arg)
        elif arg.text in _FD_ACTIONS or start:
            own += [Arg(start[1])] if start and start[1] not in (None, "-") else []
            target = [arg.with_text(start[2])] if start and start[2] else []
            commands.append(target)
        else:
            own.append(arg)
    return own, commands


def with_names(command: list[Arg], mark: str, listing: Listing | None) -> list[Arg]:
    """Put the names that a program supplies in place of a mark such as `{}`."""

    def filled(arg: Arg) -> Arg:
        found = Arg(arg.text.replace(mark, UNKNOWN), arg.shown, tainted=True, supplied=True)
        if arg.text == mark:
            found.listing = listing
        elif arg.known:
            found.embeds = listing
        return found

    return [filled(arg) if mark in arg.text else arg for arg in command]


def find_usage(args: list[Arg], cwd: str | None) -> Usage:
    usage = Usage("read-only")
    words = args[::-1]
    reach = Reach(follows_links=any(arg.text in ("-L", "-follow") for arg in args))
    roots = []
    while words and re.fullmatch(r"-[HLPEXdsx]*f?|-O[0-9]|--", words[-1].text):
        flags = words.pop().text
        reach.follows_links |= "L" in flags
        if flags.endswith("f") and words:  # On macOS, it names a folder to search.
            roots.append(words.pop())
    while words and not words[-1].text.startswith(("-", "(", "!")):
        roots.append(words.pop())
    roots = roots or [Arg(".")]
    usage.touches = [Touch("list", root) for root in roots]
    tests = _find_tests(words, usage, reach)
    names = [root.text for root in roots]

    def listing(upto: int, action: str) -> Listing | None:
        if cwd is None or UNKNOWN in "".join(names) or any(flag == "-files0-from" for flag, _ in tests):
            return None
        return Listing(cwd, names, reach, _find_filter(tests[:upto] if action else tests))

    actions = [(index, flag) for index, (flag, _) in enumerate(tests) if flag in (*_FIND_ACTIONS, "-delete")]
    commands = iter(list(usage.inner))
    usage.inner = []
    for index, flag in actions:
        if flag == "-delete":
            found = Arg(UNKNOWN, "what find lists", listing=listing(index, flag))
            usage.touches.append(Touch("write", found, removes=True))
        else:
            usage.elsewhere |= flag.endswith("dir")
            usage.inner.append(with_names(next(commands), "{}", listing(index, flag)))
    if not actions and not any(flag in ("-printf", "-ls") for flag, _ in tests):
        prints = [index for index, (flag, _) in enumerate(tests) if flag in ("-print", "-print0")]
        usage.lists = listing(prints[-1], "-print") if len(prints) == 1 else listing(0, "-print" if prints else "")
    return usage


def _find_tests(words: list[Arg], usage: Usage, reach: Reach) -> list[tuple[str, str]]:
    tests = []
    while words:
        flag = words.pop().text
        value = words.pop() if words and (flag in flag_set(FIND_VALUED) or flag == "-fprintf") else Arg("")
        tests.append((flag, value.text))
        if flag in _FIND_ACTIONS:
            usage.inner.append(_find_command(words))
        elif flag == "-delete" or flag.startswith(("-fprint", "-fls")):
            usage.needs("exact", f"{flag} changes files")
            usage.touches += [Touch("write", value)] if value.text else []
        elif flag == "-files0-from":
            usage.touches += [Touch("read", value), Touch("list", Arg(UNKNOWN, f"the files named in {value.shown}"))]
        elif flag == "-maxdepth" and value.text.isdecimal():
            reach.max_depth = int(value.text)
    return tests


def _find_command(words: list[Arg]) -> list[Arg]:
    """Takes the words of an action, up to `;` or `{} +`."""
    command: list[Arg] = []
    while words and (word := words.pop()).text != ";":
        if word.text == "+" and command and command[-1].text == "{}":
            break
        command.append(word)
    return command


def _find_filter(tests: list[tuple[str, str]]) -> Callable[[str, bool], bool]:
    """Whether a path may get as far as the end of these tests. What cannot be told counts as yes."""
    flags = [flag for flag, _ in tests]
    if flags.count("(") != flags.count(")") or "," in flags or len(flags) > 60:
        return lambda path, is_folder: True

    def value(pending: list[tuple[str, str]], path: str, is_folder: bool) -> float:
        """1 for true, 0 for false, a half for either."""
        best, run, negate = 0.0, 1.0, False
        while pending and (test := pending.pop())[0] != ")":
            if test[0] in ("-o", "-or"):
                best, run = max(best, run), 1.0
            elif test[0] in ("!", "-not"):
                negate = not negate
            elif test[0] not in ("-a", "-and"):
                one = value(pending, path, is_folder) if test[0] == "(" else _find_test(*test, path, is_folder)
                run, negate = min(run, 1 - one if negate else one), False
        return max(best, run)

    return lambda path, is_folder: value(tests[::-1], path, is_folder) > 0


def _find_test(flag: str, wanted: str, path: str, is_folder: bool) -> float:
    if UNKNOWN in wanted:
        return 0.5
    if flag in ("-name", "-iname"):
        return globs.name_matches(wanted, os.path.basename(path.rstrip("/")), flag == "-iname")
    if flag in ("-path", "-ipath", "-wholename"):  # Here a star also covers slashes.
        return globs.name_matches(wanted.replace("/", "\1"), path.replace("/", "\1"), flag == "-ipath")
    if flag == "-type" and wanted in ("f", "d"):
        return is_folder if wanted == "d" else 0 if is_folder else 0.5
    return 0.5
