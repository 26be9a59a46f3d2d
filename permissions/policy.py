"""The engine's front door: rules, a mode and some folders, ready to judge calls."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Literal

from permissions import domains, paths
from permissions.calls import BadInput, parts_of
from permissions.families import FORMER_NAMES
from permissions.folders import Folders
from permissions.judge import Findings, Judge
from permissions.path_rules import Anchors, PathRules
from permissions.rulebook import Rulebook
from permissions.rules import Decision, Rule, RuleError, parse_rule
from permissions.secrets import looks_secret
from permissions.verdict import Json, Mode, ShellProfile, Verdict, verdict_of

MAX_SAVED_RULES = 5


class Policy(Folders):
    def __init__(
        self,
        rules: Iterable[Rule] = (),
        *,
        root: Path,
        home: Path,
        project: Path | None = None,
        mode: Mode = "default",
        directories: Iterable[Path] = (),
        state: Path | None = None,
        claude: Path | None = None,
        settings_files: Iterable[Path] = (),
    ) -> None:
        super().__init__(root, home, project, directories, state, claude, settings_files)
        self.copies: list[str] = []
        """Worktrees of the project, in which its restrictions hold too. Forks share the list."""
        self._rules = [tuple(rules)]  # One cell, shared with forks.
        self._mode: Mode | Policy = mode
        self._roots: tuple[str, ...] = (os.fspath(root),)
        self._book: Rulebook | None = None

    @property
    def mode(self) -> Mode:
        return self._mode.mode if isinstance(self._mode, Policy) else self._mode

    @mode.setter
    def mode(self, mode: Mode) -> None:
        self._mode = mode

    @property
    def rules(self) -> tuple[Rule, ...]:
        return self._rules[0]

    def set_rules(self, rules: Iterable[Rule]) -> None:
        self._rules[0] = tuple(rules)

    def fork(self, *, root: Path | None = None, mode: Mode | None = None) -> Policy:
        """A policy for a subagent or worktree. It follows this one's rules, and its mode unless given its own."""
        child = object.__new__(Policy)
        vars(child).update(vars(self), _mode=mode or self)
        if root is not None and root != self.root:
            child.move_to(root)
        return child

    def move_to(self, root: Path) -> None:
        """Into a worktree, or back. Rules count from there, and still from the launch directory."""
        self.root, self._book = root, None
        self._roots = tuple(dict.fromkeys((os.fspath(root), self._roots[-1])))

    def decide(
        self,
        tool: str,
        input: Json,
        *,
        cwd: Path | None = None,
        shell: ShellProfile | None = None,
        hook: Literal["allow", "ask"] | None = None,
        sandboxed: bool = False,
        harmless: bool = False,
        must_ask: str = "",
    ) -> Verdict:
        """Judge one call. `hook` is a PreToolUse hook's answer; `sandboxed` says that the sandbox vouches for it.

        The tool itself may know that this call is `harmless`, or why it `must_ask`. Restrictions outrank both.
        """
        name, folder = FORMER_NAMES.get(tool, tool), os.fspath(cwd or self.root)
        judge = Judge(self.book, self.mode, self, name, input, folder, hook, sandboxed)
        judge.needs_no_approval = harmless
        try:
            parts = parts_of(judge, input, shell)
        except Exception as error:  # Whatever went wrong, the call must not pass unjudged.
            problem = str(error) if isinstance(error, BadInput) else f"the permission check failed ({error!r})"
            parts = [judge.settle("tool", tool, Findings(guard=problem))]
        if must_ask:
            parts.append(judge.settle("tool", tool, Findings(guard=must_ask.rstrip("."))))
        return verdict_of(parts)

    def rules_to_save(
        self, tool: str, input: Json, *, cwd: Path | None = None, shell: ShellProfile | None = None
    ) -> list[str]:
        """The allow rules behind "don't ask again". Empty unless they would let this very call through."""
        verdict = self.decide(tool, input, cwd=cwd, shell=shell)
        offers = list(dict.fromkeys(part.offer for part in verdict.parts if part.offer))
        if verdict.decision != "ask" or len(offers) > MAX_SAVED_RULES:
            return []
        if any("\n" in offer or looks_secret(offer) for offer in offers):
            return []
        try:
            trial = self._with([*self.rules, *(parse_rule(offer, "allow") for offer in offers)], self.mode)
        except RuleError:
            return []
        return offers if trial.decide(tool, input, cwd=cwd, shell=shell).decision == "allow" else []

    def fires(self, rule_text: str, tool: str, input: Json, *, cwd: Path | None = None) -> bool:
        """Whether a hook's `if` covers a call. It matches as a restriction does, and also when it cannot tell."""
        rule = parse_rule(rule_text, "ask")
        verdict = self._with([rule], "bypassPermissions").decide(tool, input, cwd=cwd)
        return any(part.rule == rule for part in verdict.parts)

    def hides(self, tool: str) -> bool:
        """A tool under a bare deny is not offered to the model."""
        tool = FORMER_NAMES.get(tool, tool)
        return any(rule.spec is None and rule.behavior == "deny" and rule.names(tool) for rule in self.rules)

    def search_filter(self, approved: Path | None = None) -> Callable[[str], bool] | None:
        """A test for absolute paths that Read restrictions keep out of search results; None if there are none.

        Pass the root of a search that was let through as `approved`: ask rules that cover it have had their answer.
        """
        return search_filter(self, approved)

    def domains(self, behavior: Decision) -> list[str]:
        """The host patterns of one list's WebFetch rules, for `permissions.domains.matches`."""
        return [(rule.spec or "").removeprefix("domain:") for rule in self.book.patterns("WebFetch", behavior)]

    def names_host(self, host: str) -> bool:
        """Whether an allow rule names this very host, with no wildcard."""
        try:
            return "*" not in host and domains.canonical(host) in self.domains("allow")
        except ValueError:
            return False

    @property
    def book(self) -> Rulebook:
        copies = tuple(self.copies)
        if self._book is None or self._book.rules is not self.rules or self._book.anchors.copies != copies:
            anchors = Anchors(self._roots, os.fspath(self.project), os.fspath(self.home), copies)
            self._book = Rulebook(self.rules, anchors)
        return self._book

    def _with(self, rules: Iterable[Rule], mode: Mode) -> Policy:
        trial = self.fork(mode=mode)
        trial._rules = [tuple(rules)]
        return trial


def search_filter(policy: Policy, approved: Path | None) -> Callable[[str], bool] | None:
    book = policy.book
    asking = book.restrictions("read", "ask").entries
    if approved is not None:
        root = paths.locate(os.fspath(approved))
        asking = [
            e
            for e in asking
            if e.exempts or not any(e.matches(hop, root.is_folder, root.folds_case) for hop in root.hops)
        ]
    restrictions = PathRules(
        (entry.rule for entry in (*book.restrictions("read", "deny").entries, *asking)), book.anchors
    )
    keys = [key for key in policy.key_files if os.path.exists(key)]
    start = paths.locate(os.fspath(approved or policy.root))
    # A search that begins among the records has been judged as a read of them. Links lead across working directories.
    skips_records = not policy.is_record(start.final, start.folds_case) and any(
        policy.records.below(folder, start.folds_case) for folder in (start.final, *policy.working_directories())
    )
    if not restrictions and not keys and not skips_records:
        return None

    @cache
    def survey(folder: str) -> tuple[paths.Location, set[str]]:
        """One look at each folder costs far less than one at each file."""
        try:
            with os.scandir(folder or "/") as entries:
                links = {entry.name for entry in entries if entry.is_symlink()}
        except OSError:
            links = set()
        return paths.locate(folder or "/"), links

    def hidden(path: str) -> bool:
        folder, _, name = path.rpartition("/")
        place, links = survey(folder)
        hops = paths.locate(path).hops if name in links else [f"{hop.rstrip('/')}/{name}" for hop in place.hops]
        if skips_records and policy.is_record(hops[-1], place.folds_case):
            return True
        fold = place.folds_case
        is_key = any(paths.within(hop, key, fold) for key in keys for hop in hops)
        return is_key or any(restrictions.match(hop, False, fold) for hop in hops)

    return hidden
