"""Judges the files that a command names or reaches."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from itertools import accumulate

from msgspec.structs import astuple

from permissions import paths
from permissions.judge import Findings, Judge
from permissions.paths import Location
from permissions.rulebook import Access
from permissions.rules import Rule
from permissions.shell.model import UNKNOWN, Arg, Listing, Reach, Step, Touch
from permissions.shell.reach import MAX_ENTRIES, TooMany, archive_names, listed_places, walk
from permissions.shell.unknown_names import UnknownNames
from permissions.verdict import Part

_FREE = {
    "read": r"/dev/(?:null|stdin|stdout|stderr|zero|u?random|fd/[0-9]+)",
    "write": r"/dev/(?:null|stdout|stderr|fd/(?:1|2|63))",
}
_HINT = "; use the Grep tool, which skips such files, or exclude it"


class Files:
    def __init__(self, judge: Judge, exact_offer: Callable[[Step], str]) -> None:
        self.judge, self._exact_offer = judge, exact_offer
        # What earlier steps of the same command have made is not yet on disk.
        self._links: set[str] = set()
        self._new_folders = False
        self._unknown_names = UnknownNames(judge)
        self._locate = cache(paths.locate)

    def parts(self, step: Step, rule: Rule | None, exact: bool, offered: bool) -> Iterator[Part]:
        """`rule` is the Bash rule that allows the command, and so its files inside the working directories."""
        for touch in step.usage.touches:
            if touch.in_new_folder and not self._new_folders:
                continue
            for text, found in self._findings(step, touch, rule, exact):
                if offered and found.inside:  # The rule offered for the command will cover it.
                    found.offer = ""
                elif found.offer and found.is_folder and not touch.reach:
                    # A path rule would open all that the folder holds, and `ls ~` opens none of it.
                    found.offer = self._exact_offer(step)
                if step.captured:
                    found = Findings(found.deny, found.forbidden, ask=found.ask)
                if step.restrictions_only:
                    found.free = "it is part of a command that is judged as written"
                part = self.judge.settle("write" if touch.access == "write" else "read", text, found)
                if not step.restrictions_only or part.decision != "allow":
                    yield part
        self._new_folders |= _may_make_folders(step)

    def _findings(self, step: Step, touch: Touch, rule: Rule | None, exact: bool) -> Iterator[tuple[str, Findings]]:
        arg = touch.arg
        if arg.text.startswith("/dev/") and re.fullmatch(_FREE[_access(touch)], arg.text):
            return
        if arg.listing and (not arg.listing.some_of or (arg.listing.cwd == step.cwd and not self._links)):
            yield from self._listed(touch, arg.listing, rule, exact)
            return
        path = os.path.join(step.cwd or UNKNOWN, arg.text)
        place = self._locate(path, touch.folder) if UNKNOWN not in path else None
        if place is None or self._behind_new_link(place):
            found = self._unknown(touch, rule)
            may_clear = found.guarded and place is None and not self._links and self.judge.tool != "PowerShell"
            if may_clear and not self._unknown_names.could_be_protected(_access(touch), touch, step.cwd):
                found.guard, found.guarded = "", None
            yield arg.described, found
        elif any(hop.startswith("/proc/") and re.search("/(?:cwd|fd)/", f"{hop}/") for hop in place.hops):
            yield arg.shown, self._unknown(touch, None)  # It leads somewhere else for the shell than for us.
        elif arg.text.startswith(("/dev/tcp/", "/dev/udp/")):
            yield arg.text, Findings(otherwise="it opens a network connection")
        else:
            yield from self._named(touch, place, rule, exact)
            if touch.copy_of:
                yield from self._copied(step, touch, place)
            if touch.links:
                self._links.add(paths.folded(place.written))

    def _behind_new_link(self, place: Location) -> bool:
        ways = (accumulate(paths.folded(hop).split("/"), "{}/{}".format) for hop in place.hops)
        return bool(self._links) and not all(map(self._links.isdisjoint, ways))

    def _unknown(self, touch: Touch, rule: Rule | None) -> Findings:
        why = "the file's name is known only at run time"
        found = Findings(allow=rule, otherwise=why, writes=touch.access == "write")
        if touch.access in ("read", "write") and (restriction := self.judge.book.first_restriction(_access(touch))):
            found.guard, found.guarded = why, restriction
        if touch.removes and re.search(f"{UNKNOWN}[/*?[]", touch.arg.text):
            found.guard, found.guarded = "if the variable is empty, this removes far more than was meant", None
        return found

    def _named(self, touch: Touch, place: Location, rule: Rule | None, exact: bool) -> Iterator[tuple[str, Findings]]:
        judge = self.judge
        found = judge.about_file(_access(touch), place)
        if touch.access == "stat" or (touch.access == "list" and not place.is_folder):
            found.deny, found.ask, found.forbidden = None, None, ""  # Its size and date are no secret.
            found.guard, found.protected = "", ""
            if touch.access == "list" and touch.arg.pattern:
                found.deny = judge.restrictions_on("read", paths.locate(os.path.dirname(place.written))).deny
        if rule and (exact or found.inside):
            found.allow = found.allow or rule
        if touch.removes and (danger := self._critical(touch.arg, place)):
            found.guard = danger
        if touch.access == "write" and touch.reach and any(_holds(place, file) for file in judge.settings_files):
            found.guard = found.guard or "it holds permission settings, so every change needs approval"
        yield judge.shown(place), found
        settled = found.deny or (found.guard and not self._has_restrictions(_access(touch), place))
        if touch.reach and place.is_folder and not settled:
            yield from self._below(_access(touch), place, touch.reach)

    def _critical(self, arg: Arg, place: Location) -> str:
        judge = self.judge
        home = os.path.realpath(judge.folders.home)

        def is_vital(path: str) -> bool:
            holds = (paths.within(folder, path, place.folds_case) for folder in (home, judge.working[0]))
            return paths.is_top_level(path) or any(holds)

        if any(map(is_vital, place.hops)):
            return "removing the root, a top-level folder, home or the launch directory always needs approval"
        parent = paths.real_path(os.path.dirname(place.written))
        name = arg.pattern.rstrip("/").rpartition("/")[2]
        if "*" in name and not name.strip("*?") and (parent in judge.working or is_vital(parent)):
            return f"{arg.source} empties {parent}, which always needs approval"
        return ""

    def _has_restrictions(self, access: Access, place: Location) -> bool:
        book = self.judge.book
        holds_key = any(_holds(place, key) for key in self.judge.folders.key_files)
        if access == "read" and not self.judge.sandboxed and self.judge.folders.records.below(place.final):
            return True
        return holds_key or any(book.restrictions(access, kind).may_match_below(place) for kind in ("deny", "ask"))

    def _below(self, access: Access, root: Location, reach: Reach) -> Iterator[tuple[str, Findings]]:
        if access == "write" or reach.follows_links or self._has_restrictions(access, root):
            entries = (entry for entry in walk(root.final, reach) if access == "write" or not entry[1] or entry[2])
            followed = ((name, folder, link and reach.follows_links) for name, folder, link in entries)
            yield from self._worst(access, root, followed, reach.follows_links)

    def _copied(self, step: Step, touch: Touch, target: Location) -> Iterator[tuple[str, Findings]]:
        source = touch.copy_of or Arg(UNKNOWN)
        path = os.path.join(step.cwd or UNKNOWN, source.text)
        if source.listing:
            names = ((os.path.basename(name), place.is_folder, True) for name, place in listed_places(source.listing))
            yield from self._worst("write", target, names, True)
        elif UNKNOWN in path:
            if restriction := self.judge.book.first_restriction("write"):
                why = "what it will hold is known only at run time"
                yield self.judge.shown(target), Findings(guard=why, guarded=restriction)
        elif touch.unpacks:
            yield from self._worst("write", target, archive_names(path), True)
        elif not touch.links:
            names = ((name, folder, True) for name, folder, _ in walk(os.path.realpath(path), Reach()))
            yield from self._worst("write", target, names, True)

    def _worst(
        self, access: Access, root: Location, entries: Iterator[tuple[str, bool, bool]], may_leave: bool
    ) -> Iterator[tuple[str, Findings]]:
        """The first entry of each kind that stands in the way. An entry's last field says to look for links."""
        judge, seen = self.judge, set()
        linked: tuple[str, ...] = ()
        try:
            for name, is_folder, resolve in entries:
                if resolve or name.startswith(linked):
                    place = paths.locate(f"{root.written}/{name}", is_folder)
                    linked += (f"{name}/",) if is_folder and len(place.hops) > len(root.hops) else ()
                else:
                    place = root.below(name, is_folder)
                left = may_leave and not paths.within(place.final, root.final)
                found = judge.about_file(access, place) if left else judge.restrictions_on(access, place)
                if access == "write" and not left and not self._is_left_to_sandbox(place):
                    found.protected = judge.protection(place)
                kind = (bool(found.deny or found.forbidden), bool(found.ask or found.guard), bool(found.protected))
                stopped = any(kind) or (left and not found.free and not found.allow)
                if stopped and kind not in seen:
                    seen.add(kind)
                    found.hint = _HINT if access == "read" else ""
                    yield f"{judge.shown(place)} (under {judge.shown(root)})", found
                    if kind[0]:
                        return
        except TooMany:
            yield from self._too_many(access, root)

    def _is_left_to_sandbox(self, place: Location) -> bool:
        """Protected names do not count among dependencies, nor in /tmp, where only the session's entries can change."""
        if not self.judge.sandboxed:
            return False
        if roots := [root for root in self.judge.working if paths.within(place.final, root)]:
            return any(not paths.DEPENDENCIES.isdisjoint(place.final[len(root) :].split("/")) for root in roots)
        temp, home = self._temp_and_home
        return paths.within(place.final, temp) and not paths.within(place.final, home)

    @cached_property
    def _temp_and_home(self) -> tuple[str, str]:
        return os.path.realpath("/tmp"), os.path.realpath(self.judge.folders.home)

    def _too_many(self, access: Access, root: Location) -> Iterator[tuple[str, Findings]]:
        could_ask = self.judge.book.restrictions(access, "ask").may_match_below(root)
        if access == "write" and self._is_left_to_sandbox(root) and not could_ask:
            return  # The sandbox itself keeps denied files as they are.
        why = f"its contents cannot be listed, or number more than {MAX_ENTRIES:,}"
        if self._has_restrictions(access, root):
            yield self.judge.shown(root), Findings(guard=why, guarded=self.judge.book.first_restriction(access))
        elif access == "write":
            yield self.judge.shown(root), Findings(protected=why)

    def _listed(self, touch: Touch, listing: Listing, rule: Rule | None, exact: bool) -> Iterator[tuple[str, Findings]]:
        """`{}`, or names from a pipe: each stands for itself, but only those that matter are reported."""
        access, shown = _access(touch), set()
        if touch.access in ("stat", "list"):
            return
        try:
            for name, place in listed_places(listing):
                if name.removeprefix("./").startswith("-"):
                    option = Findings(allow=rule, otherwise="a listed name could pass for an option")
                    yield name, self._unknown(touch, rule) if listing.some_of else option
                for label, found in self._named(touch, place, rule, exact):
                    found.offer = ""
                    if listing.some_of and found.deny:
                        found.guard, found.guarded, found.deny = "it may be among the listed files", found.deny, None
                    if (kind := astuple(found)) not in shown:
                        shown.add(kind)
                        yield label, found
        except TooMany:
            for root in listing.roots:
                yield from self._too_many(access, paths.locate(os.path.join(listing.cwd, root)))
        if access == "write" and listing.some_of:  # What has no file now may get one.
            yield touch.arg.described, self._unknown(touch, rule)
        elif access == "write" and not shown:  # Earlier commands may yet create files that it lists.
            yield touch.arg.described, Findings(writes=True, free="nothing is listed now")

    def handed_over(self, step: Step) -> Findings | None:
        """The guard for a program that is not understood, and is given a file under a Read restriction."""
        judge = self.judge
        args = step.usage.unexplained if step.usage.understood else step.args[1:]
        if not args or not (judge.book.first_restriction("read") or any(map(os.path.exists, judge.folders.key_files))):
            return None
        for arg in args:
            texts = dict.fromkeys([arg.text, re.sub(r"^-\w|^.*[=:@]", "", arg.text[:4096])])
            candidates = (os.path.join(step.cwd or UNKNOWN, text) for text in texts)
            if arg.listing:
                candidates = (place.written for _, place in listed_places(arg.listing))
            try:
                for path in (path for path in candidates if UNKNOWN not in path and os.path.isfile(path)):
                    found = judge.restrictions_on("read", place := paths.locate(path))
                    if found.deny or found.ask or found.forbidden:
                        why = f"{step.program} is given {judge.shown(place)}, and what it does with it is unknown"
                        return Findings(forbidden=found.forbidden, guard=why, guarded=found.deny or found.ask)
            except TooMany:
                if restriction := judge.book.first_restriction("read"):
                    return Findings(guard=f"it is given more than {MAX_ENTRIES:,} files", guarded=restriction)
        return None


def _holds(folder: Location, path: str) -> bool:
    return any(paths.within(path, hop, folder.folds_case) for hop in folder.hops)


def _access(touch: Touch) -> Access:
    return "write" if touch.access == "write" else "read"


def _may_make_folders(step: Step) -> bool:
    writes = (touch for touch in step.usage.touches if touch.access == "write")
    unseen = step.usage.opaque or not step.usage.understood or step.program in ("source", ".")
    return bool(unseen) or any(touch.folder or touch.copy_of or touch.links for touch in writes)
