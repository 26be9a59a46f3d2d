"""The seven steps that decide one part of a call, and how they apply to a file."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cached_property
from typing import Literal

from msgspec import Struct

from permissions import globs, paths
from permissions.folders import Folders, both_names
from permissions.paths import Location
from permissions.rulebook import Access, Rulebook
from permissions.rules import Decision, Rule
from permissions.verdict import Json, Mode, Part, PartKind


class Findings(Struct):
    """What is known about one part. Texts are reasons, and empty where they do not apply."""

    deny: Rule | None = None
    forbidden: str = ""
    writes: bool = False
    ask: Rule | None = None
    guard: str = ""
    guarded: Rule | None = None
    """The restriction that the guard stands in for."""
    protected: str = ""
    allow: Rule | None = None
    free: str = ""
    otherwise: str = "no rule allows it"
    offer: str = ""
    inside: bool = False
    """It is a file in a working directory."""
    is_folder: bool = False
    hint: str = ""
    """Advice to add to a refusal."""


class Judge:
    """Judges the parts of one call."""

    def __init__(
        self,
        book: Rulebook,
        mode: Mode,
        folders: Folders,
        tool: str,
        input: Json,
        cwd: str,
        hook: Literal["allow", "ask"] | None,
        sandboxed: bool,
    ) -> None:
        self.book = book
        self.mode = mode
        self.folders = folders
        self.tool = tool
        self.cwd = cwd
        self.hook = hook
        self.needs_no_approval = False
        self.is_shell = tool in ("Bash", "PowerShell") or (tool == "Monitor" and input.get("ws") is None)
        self.sandboxed = sandboxed and self.is_shell and self.mode != "plan"
        self.names = ("Monitor", "Bash") if tool == "Monitor" and self.is_shell else (tool,)
        self._deny, self._ask, self._allow = (self._on_call(kind, input) for kind in ("deny", "ask", "allow"))

    def _on_call(self, behavior: Decision, input: Json) -> Rule | None:
        for name in self.names:
            rule = self.book.on_call(name, behavior, input)
            if rule and not (self.sandboxed and behavior == "ask" and rule.tool == "Bash" and rule.spec is None):
                return rule
        return None

    def settle(self, kind: PartKind, text: str, found: Findings) -> Part:
        """The first step that fits decides."""
        decision, reason, rule = self._restricted(found) or self._permitted(found)
        if rule and rule.reason and rule.is_restriction:
            reason += f" ({rule.reason.rstrip('.')})"
        if decision == "ask" and self.mode == "dontAsk":
            return Part(kind, text, "deny", f"{reason}, and dontAsk mode refuses whatever needs approval", rule)
        return Part(kind, text, decision, reason, rule, found.offer if decision == "ask" else "")

    def _restricted(self, found: Findings) -> tuple[Decision, str, Rule | None] | None:
        if rule := found.deny or self._deny:
            return "deny", f"blocked by {rule}{found.hint}", rule
        if found.forbidden:
            return "deny", found.forbidden, None
        if found.writes and self.mode == "plan":
            return "deny", "plan mode changes no files until the plan is approved", None
        if rule := found.ask or self._ask:
            return "ask", f"approval is required by {rule}", rule
        if found.guard:
            unchecked = f", so it cannot be checked against {found.guarded}" if found.guarded else ""
            return "ask", found.guard + unchecked, found.guarded
        if self.hook == "ask":
            return "ask", "a hook asked for approval", None
        return None

    def _permitted(self, found: Findings) -> tuple[Decision, str, Rule | None]:
        if self.mode == "bypassPermissions":
            return "allow", "bypassPermissions mode allows whatever no deny or ask rule or guard covers", None
        if found.protected:
            return "ask", found.protected, None
        if found.free or self.needs_no_approval:
            return "allow", found.free or "this call needs no approval", None
        planning = self.is_shell and self.mode == "plan"
        rule = found.allow or self._allow
        if rule and not (planning and any(map(rule.names, self.names))):
            return "allow", f"allowed by {rule}", rule
        if self.hook == "allow":
            return "allow", "a hook allowed it", None
        if self.sandboxed:
            return "allow", "it runs in the sandbox", None
        if planning:
            return "ask", "in plan mode only read-only commands run without approval", None
        if self.is_shell and self.mode == "auto":
            return "ask", f"{found.otherwise}, and auto mode runs commands unasked only in the sandbox", None
        return "ask", found.otherwise, None

    def file(self, access: Access, path: str) -> Part:
        place = paths.locate(os.path.join(self.cwd, path))
        return self.settle(access, self.shown(place), self.about_file(access, place))

    def restrictions_on(self, access: Access, place: Location) -> Findings:
        """Only what can forbid a file, or force a question about it."""
        found = Findings(self.book.restrictions(access, "deny").any_hop(place))
        found.ask = self.book.restrictions(access, "ask").any_hop(place)
        if access == "read" and self.lies_in(place, self.folders.key_files):
            found.forbidden = "the credentials that Reins stores are never readable"
        if access == "read" and not self.sandboxed and self.folders.is_record(place.final, place.folds_case):
            why = "it is a record of earlier sessions, which can hold a copy of any file"
            if denies := [entry.rule for entry in self.book.restrictions("read", "deny").entries]:
                found.guard, found.guarded = why, denies[0]
            elif not (self._allow or self.book.grants("read", self.tool).both_ends(place)):
                found.protected = why
        if access == "write" and (
            any(map(paths.has_settings_name, place.hops)) or self.lies_in(place, self.settings_files)
        ):
            found.guard = "it holds permission settings, so every change needs approval"
        return found

    def about_file(self, access: Access, place: Location) -> Findings:
        found = self.restrictions_on(access, place)
        inside = found.inside = self.is_working(place)
        if (access == "write" or not inside) and any(paths.within(place.final, own) for own in self._own(access)):
            found.free = "it belongs to this session"
            return found
        if access == "write":
            found.writes = True
            found.protected = self.protection(place)
        if inside and access == "read":
            found.free = "it is inside a working directory"
        elif inside and self.mode in ("acceptEdits", "auto"):
            found.free = f"{self.mode} mode allows changes inside a working directory"
        else:
            found.allow = self.book.grants(access, self.tool).both_ends(place)
            found.otherwise = "no Edit rule allows it" if inside else "it is outside the working directories"
            pattern = globs.escape(place.final).replace("(", "\\(").replace(")", "\\)")
            tool = "Glob" if self.tool == "Glob" else "Read" if access == "read" else "Edit"  # Glob shows only names.
            found.offer, found.is_folder = f"{tool}(/{pattern})", place.is_folder
        return found

    def _own(self, access: Access) -> Iterator[str]:
        """A link that is put in the place of a writable file does not make its target writable."""
        yield from (os.path.join(os.path.realpath(path.parent), path.name) for path in self.folders.free_writes)
        if access != "write":
            yield from map(os.path.realpath, self.folders.free_reads)

    def protection(self, place: Location) -> str:
        for hop in place.hops:
            if name := paths.protected_name(hop):
                return f"it is protected, because {name} can change what other programs run"
        return "the state folder of Reins is protected" if self.lies_in(place, self._state) else ""

    def is_working(self, place: Location) -> bool:
        return any(paths.within(place.final, folder, place.folds_case) for folder in self.working)

    def shown(self, place: Location) -> str:
        root = f"{self.working[0]}/"
        written, final = place.written.removeprefix(root), place.final.removeprefix(root)
        return written if written == final else f"{written} (which leads to {final})"

    @staticmethod
    def lies_in(place: Location, folders: list[str]) -> bool:
        return any(paths.within(hop, folder, place.folds_case) for folder in folders for hop in place.hops)

    @cached_property
    def working(self) -> list[str]:
        return self.folders.working_directories()

    @cached_property
    def settings_files(self) -> list[str]:
        return both_names(*self.folders.settings_files)

    @cached_property
    def _state(self) -> list[str]:
        return both_names(self.folders.state) if self.folders.state else []
