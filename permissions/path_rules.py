"""The patterns of Read and Edit rules, tied to the folders that they count from."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

from msgspec import Struct

from permissions import globs
from permissions.families import facts_of
from permissions.paths import Location, folded, past_top_link, within
from permissions.rules import Rule


class Anchors(Struct, frozen=True):
    roots: tuple[str, ...]
    """The launch directory, then those of the agents above this one."""
    project: str
    home: str
    copies: tuple[str, ...] = ()
    """Worktrees of the project. A restriction on a file also covers its copy in each."""


class PathPattern:
    """A gitignore glob that counts from `base`. A match on a directory covers its contents."""

    def __init__(self, base: str, segments: Sequence[str], folders_only: bool = False) -> None:
        self.base = base.rstrip("/")
        self.segments = segments
        self.folders_only = folders_only
        self._names = list(segments)
        while self._names[-1:] == ["**"]:  # What is inside is covered anyway.
            self._names.pop()
        self._compiled: dict[bool, globs.Pattern] = {}

    @property
    def glob(self) -> str:
        """The whole pattern as one absolute glob."""
        return "/".join([globs.escape(self.base), *self.segments]) or "/"

    def matches(self, path: str, is_folder: bool = False, fold: bool = False) -> bool:
        subject, base = path.rstrip("/") + "/", self.base + "/"
        if fold:
            subject, base = folded(subject), folded(base)
        if not subject.startswith(base):
            return False
        below = subject[len(base) : -1]
        if not self._names:
            return bool(below) or is_folder or not self.folders_only
        if is_folder and not self.folders_only and not self._names[-1].strip("*"):
            below = f"{below}/any".lstrip("/")  # `secrets/*` speaks of all that is in the folder, and so of the folder.
        if fold not in self._compiled:
            line = "/".join(["", *self._names, ""] if self.folders_only else ["", *self._names])
            self._compiled[fold] = globs.Pattern(folded(line) if fold else line)
        return bool(below) and self._compiled[fold].covers(below, is_folder)

    def may_match_below(self, folder: str, fold: bool = False) -> bool:
        base = self.base or "/"
        return within(base, folder, fold) or (bool(self.segments) and within(folder, base, fold))


class PathRule:
    def __init__(self, rule: Rule, anchors: Anchors) -> None:
        self.rule = rule
        self._anchors = anchors
        spec = rule.spec or "//"
        self.exempts = spec.startswith("!")
        """A `!p` rule, which takes paths out of the earlier rules of its list and file."""
        self._spec = spec.removeprefix("!")
        self._patterns: list[PathPattern] | None = None
        # A restriction on a linked folder also holds under its real name, so there only the glob's text is sure.
        segments = [part for part in self._spec.split("/") if part not in ("~", ".", "..")]
        if ".." in self._spec or (rule.is_restriction and not _floats(self._spec, True)):
            segments = [part for part in segments if not globs.is_literal(part) and ".." not in self._spec]
        elif self._spec.startswith("//"):  # Its first name may be a link.
            segments = segments[3:]
        self.needle = globs.longest_literal("/".join(segments))

    @property
    def patterns(self) -> list[PathPattern]:
        if self._patterns is None:
            self._patterns = _patterns(self._spec, self.rule, self._anchors)
        return self._patterns

    def matches(self, path: str, is_folder: bool = False, fold: bool = False) -> bool:
        if fold or self.needle in path:
            for pattern in self.patterns:
                if pattern.matches(path, is_folder, fold):
                    return True
        return False


class PathRules:
    """One list of path rules, in the order written."""

    def __init__(self, rules: Iterable[Rule], anchors: Anchors) -> None:
        self.entries = [PathRule(rule, anchors) for rule in rules]
        self._keyed: list[tuple[str, PathRule]] | None = None

    def __bool__(self) -> bool:
        return bool(self.entries)

    def match(self, path: str, is_folder: bool = False, fold: bool = False) -> Rule | None:
        if self._keyed is None:
            self._keyed = [(_key(entry), entry) for entry in self.entries]
        found: list[Rule] = []
        for entry in self.entries if fold else [entry for key, entry in self._keyed if key in path]:
            if entry.matches(path, is_folder, fold):
                rule = entry.rule
                if entry.exempts:
                    found = [old for old in found if _list_of(old) != _list_of(rule)]
                else:
                    found.append(rule)
        return found[0] if found else None

    def any_hop(self, place: Location) -> Rule | None:
        """How restrictions match."""
        for hop in place.hops if self.entries else ():
            if rule := self.match(hop, place.is_folder, place.folds_case):
                return rule
        return None

    def both_ends(self, place: Location) -> Rule | None:
        """How allow rules match."""
        rule = self.match(place.final, place.is_folder, place.folds_case)
        if rule and place.written != place.final:
            spellings = (place.written, past_top_link(place.written))
            return rule if any(self.match(path, place.is_folder, place.folds_case) for path in spellings) else None
        return rule

    def may_match_below(self, place: Location) -> bool:
        patterns = (pattern for entry in self.entries if not entry.exempts for pattern in entry.patterns)
        return any(pattern.may_match_below(hop, place.folds_case) for pattern in patterns for hop in place.hops)


def _list_of(rule: Rule) -> object:
    """An exemption from reading lifts no restriction on writing, and none from another file."""
    facts = facts_of(rule.tool)
    return rule.source, rule.behavior, facts and facts.family


def _key(entry: PathRule) -> str:
    """Text that every matching path contains."""
    return entry.needle or os.path.commonpath([pattern.base or "/" for pattern in entry.patterns])


def _floats(spec: str, is_restriction: bool) -> bool:
    """Whether a rule matches at any depth. A restriction does so more readily than a line of a .gitignore."""
    if spec.startswith(("/", "~/")) or spec == "~":
        return False
    segments = [segment for segment in spec.split("/") if segment not in ("", ".")]
    if not segments or segments[0] == "..":
        return False
    if is_restriction:
        return segments[0] == "**" or segments[1:] in ([], ["**"])
    return "/" not in spec.rstrip("/")


def _patterns(spec: str, rule: Rule, anchors: Anchors) -> list[PathPattern]:
    if spec.startswith("//"):
        bases = ["/"]
    elif spec == "~" or spec.startswith("~/"):
        bases, spec = [anchors.home], "/" + spec[1:]
    elif spec.startswith("/"):
        bases = _slash_bases(rule, anchors)
    else:
        bases = list(anchors.roots)
    segments = [segment for segment in spec.split("/") if segment not in ("", ".")]
    folders_only = bool(segments) and (spec.endswith("/") or segments[-1] == "**")
    if _floats(spec, rule.is_restriction):
        segments.insert(0, "**")
    bases = list(dict.fromkeys([*bases, *map(os.path.realpath, bases)]))
    patterns = [found for base in bases for found in _from(base, segments, folders_only, rule.is_restriction)]
    if rule.is_restriction and rule.spec and rule.spec.removeprefix("!").startswith("/") and "/" not in bases:
        absolute = _from("/", segments, folders_only, True)
        if segments[:1] != ["**"] and not any(pattern.matches(anchors.project, True) for pattern in absolute):
            patterns += absolute
    return patterns + _in_copies(patterns, anchors) if rule.is_restriction else patterns


def _in_copies(patterns: list[PathPattern], anchors: Anchors) -> list[PathPattern]:
    return [
        PathPattern(copy + pattern.base.removeprefix(anchors.project), pattern.segments, pattern.folders_only)
        for copy in anchors.copies
        for pattern in patterns
        if within(pattern.base, anchors.project)
    ]


def _slash_bases(rule: Rule, anchors: Anchors) -> list[str]:
    by_scope = {"project": anchors.project, "user": f"{anchors.home}/.claude"}
    base = os.fspath(rule.source.anchor or by_scope.get(rule.source.scope, anchors.roots[-1]))
    # A worktree is a copy of the project, so the project's rules count from there too.
    return [base, *anchors.roots[:-1]] if base in (anchors.project, anchors.roots[-1]) else [base]


def _from(base: str, segments: list[str], folders_only: bool, follow_links: bool) -> list[PathPattern]:
    fixed = next((index for index, segment in enumerate(segments) if not globs.is_literal(segment)), len(segments))
    start = os.path.join(base, *segments[:fixed])
    starts = [
        os.path.normpath(start),
        os.path.realpath(start) if follow_links else past_top_link(os.path.normpath(start)),
    ]
    return [PathPattern(start, segments[fixed:], folders_only) for start in dict.fromkeys(starts)]
