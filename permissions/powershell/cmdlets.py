"""Binds a file cmdlet's arguments to its parameters, and works out which files it reaches."""

from __future__ import annotations

import os
import re
from fnmatch import fnmatchcase
from functools import cache

from msgspec import Struct

from permissions.powershell import facts
from permissions.powershell.syntax import Word
from permissions.shell.model import UNKNOWN, Arg, Listing, Reach, Touch, Usage
from permissions.shell.reach import MAX_ENTRIES
from permissions.shell.syntax import Unanalysable

Bound = dict[str, list[Word]]


class Place(Struct):
    """Where paths count from."""

    cwd: str | None
    home: str

    def literal(self, text: str) -> Arg:
        """Either slash parts folders, and `..` is resolved in the text, not on the disk."""
        text = re.sub(r"(?i)^(?:microsoft\.powershell\.core\\)?filesystem::", "", text).replace("\\", "/")
        text = self.home + text[1:] if text == "~" or text.startswith("~/") else text
        if re.match("[^/]*:", text):  # Another provider, or a drive such as Temp:.
            return Arg(UNKNOWN, text)
        path = os.path.join(self.cwd or UNKNOWN, text)
        return Arg(text if UNKNOWN in text else path if UNKNOWN in path else os.path.normpath(path), text)

    def matching(self, text: str, hidden: bool = False) -> list[Arg]:
        """Wildcards ignore letter case, even where file names do not."""
        named = self.literal(text)
        if not re.search(r"[*?\[`]", text) or not named.known:
            return [named]
        if re.search(r"`|\[[!^]", text) or re.search(r"[*?\[]", self.cwd or ""):
            return [Arg(UNKNOWN, text)]
        found = ["/"]
        for segment in named.text.split("/")[1:]:
            found = [os.path.join(folder, name) for folder in found for name in _names(folder, segment, hidden)]
            if len(found) > MAX_ENTRIES:
                raise Unanalysable(f"{text} matches more than {MAX_ENTRIES:,} files")
        return [Arg(path, text, pattern=text) for path in found or [named.text]]


def _names(folder: str, segment: str, hidden: bool) -> list[str]:
    if not re.search(r"[*?\[]", segment):
        return [segment]
    try:
        names = sorted(os.listdir(folder))
    except OSError:
        return []
    return [name for name in names if fnmatchcase(name.lower(), segment.lower()) and (hidden or name[0] != ".")]


@cache
def _parameters(cmdlet: facts.Cmdlet) -> dict[str, tuple[str, bool]]:
    """By each spelling: the usual name, and whether it is a switch."""
    entries = f"{cmdlet.positional} {facts.PATHS} {cmdlet.parameters} {facts.COMMON}".split()
    groups = [(entry.rstrip("!").split("="), entry.endswith("!")) for entry in entries]
    return {name: (names[0], is_switch) for names, is_switch in groups for name in names}


def bind(cmdlet: facts.Cmdlet, args: list[Word]) -> Bound | None:
    """None if a parameter is unknown or ambiguous."""
    known, words = _parameters(cmdlet), iter(args)
    bound: Bound = {}
    positional = []
    for word in words:
        if not (given := word.parameter.lower()):
            positional += list(words) if word.source == "--" else [word]
            continue
        fitting = {known[given]} if given in known else {known[name] for name in known if name.startswith(given)}
        if len(fitting) != 1:
            return None
        name, is_switch = fitting.pop()
        value = word if word.items or is_switch else next(words, word)
        if value.parameter and not value.items and not is_switch:
            return None
        bound[name] = [] if is_switch else value.items or [value]
    free = [n for n in cmdlet.positional.split() if n not in bound and not (n == "path" and "literalpath" in bound)]
    if len(positional) > len(free):
        return None
    return bound | {name: word.items or [word] for name, word in zip(free, positional, strict=False)}


def usage_of(name: str, args: list[Word], place: Place, piped: Arg | None) -> Usage:
    """`piped` stands for the files that may come down the pipeline."""
    cmdlet = facts.CMDLETS[name]
    if (bound := bind(cmdlet, args)) is None:
        return _unbound(cmdlet, args, place)
    changes = cmdlet.access == "write" or bool(cmdlet.target)
    usage, files = Usage("edits" if changes else "read-only"), _files(name, bound, place, piped)
    reach = Reach() if "recurse" in bound or name in ("move-item", "rename-item") else None
    for file in files:
        deep = reach if cmdlet.access != "list" else None
        usage.touches.append(Touch(cmdlet.access, file, deep, removes=name == "remove-item"))
    if cmdlet.target:
        usage.touches += _arrivals(name, files, bound.get(cmdlet.target), place, reach)
    if name == "new-item":
        _new_item(usage, bound)
    if name == "import-clixml":
        usage.needs("rule", "it builds objects of any type")
    if name == "get-childitem" and place.cwd and all(file.known for file in files):
        usage.lists = _listing(files, bound, place.cwd)
    keys = ("path", "literalpath", cmdlet.target)
    written = [word.text for key, words in bound.items() if key in keys for word in words]
    if any(re.match(r"(?i)(?:.*\\)?(?:alias|function|variable):", text) for text in written) or (
        changes and any(re.match(r"(?i)(?:.*\\)?env\w*:", touch.arg.source) for touch in usage.touches)
    ):
        usage.opaque = "it reaches into the session's own names, which decide what later commands do"
    return usage


def _unbound(cmdlet: facts.Cmdlet, args: list[Word], place: Place) -> Usage:
    """Any word may be a file."""
    values = [item for word in args for item in word.items or [word] if not item.parameter]
    access = "write" if cmdlet.target else cmdlet.access
    files = [Arg(UNKNOWN, "its files"), *(file for word in values for file in place.matching(word.text, True))]
    return Usage("exact", "its parameters are not understood", [Touch(access, file) for file in files])


def _files(name: str, bound: Bound, place: Place, piped: Arg | None) -> list[Arg]:
    hidden = not bound.keys().isdisjoint(("force", "hidden", "attributes"))
    files = [_shown(file, word) for word in bound.get("path", ()) for file in place.matching(word.text, hidden)]
    files += [_shown(place.literal(word.text), word) for word in bound.get("literalpath", ())]
    if name in ("new-item", "rename-item"):  # These may take a wildcard as it stands.
        files += [place.literal(word.text) for word in bound.get("path", ()) if re.search(r"[*?\[]", word.text)]
    if not files and piped:
        files = [piped]
    elif not files and name in facts.HERE_BY_DEFAULT:
        files = [place.literal(".")]
    elif not files and name == "set-location":
        files = [place.literal("~")]
    if name == "new-item" and bound.get("name"):
        return [place.literal(f"{file.text}/{bound['name'][0].text}") for file in files]
    return files


def _shown(file: Arg, word: Word) -> Arg:
    return Arg(file.text, word.source) if UNKNOWN in word.text else file


def _arrivals(name: str, files: list[Arg], target: list[Word] | None, place: Place, reach: Reach | None) -> list[Touch]:
    text, touches = target[0].text if target else ".", []
    for file in files:
        beside = Place(os.path.dirname(file.text) if file.known else None, place.home)
        for end in (beside if name == "rename-item" else place).matching(text, True):
            inside = [Arg(f"{end.text}/{os.path.basename(file.text)}", end.source)] if file.known else [end]
            is_folder, exists = end.known and os.path.isdir(end.text), end.known and os.path.lexists(end.text)
            copied = file if reach or not file.known else None
            ends = inside if is_folder else [end] if exists else [end, *inside]  # It may be a folder by then.
            touches += [Touch("write", each, copy_of=copied) for each in ends]
    return touches


def _new_item(usage: Usage, bound: Bound) -> None:
    kind = bound["itemtype"][0].text.lower() if bound.get("itemtype") else "file"
    for touch in usage.touches:
        touch.folder = "directory".startswith(kind)
        touch.links = not touch.folder and not "file".startswith(kind)
    if any(touch.links for touch in usage.touches):
        usage.needs("rule", "it may make a link")
        usage.touches += [Touch("read", Arg(word.text, word.source)) for word in bound.get("value", [])]


def _listing(roots: list[Arg], bound: Bound, cwd: str) -> Listing | None:
    """The files that Get-ChildItem hands on, or more."""
    if "name" in bound or any(root.pattern for root in roots if "recurse" in bound or "depth" in bound):
        return None
    if any(not os.path.exists(root.text) for root in roots):  # With -Recurse, a missing name is looked for below.
        return None
    patterns = [word.text.lower() for word in bound.get("filter") or bound.get("include", [])]
    patterns = patterns if all(re.fullmatch(r"\*\.\w+", pattern) for pattern in patterns) else []
    hidden = not bound.keys().isdisjoint(("force", "hidden", "attributes"))
    reach = Reach(hidden, max_depth=None if "recurse" in bound or "depth" in bound else 1)
    names = [root.text for root in roots]

    def prints(path: str, is_folder: bool) -> bool:
        if path in names:
            return not is_folder
        return not patterns or any(fnmatchcase(path.lower(), pattern) for pattern in patterns)

    return Listing(cwd, names, reach, prints)
