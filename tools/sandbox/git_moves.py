"""Foresees which files a git command would write. It runs in the sandbox, for `git_check`."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable

from permissions.paths import protected_name
from tools.shell.git_filter.forms import Command, answer

MOVERS = (
    "switch", "checkout", "restore", "reset", "merge", "rebase", "pull", "cherry-pick", "revert", "stash",
    "rm", "mv", "am", "apply",
)  # fmt: skip
NAMES = ("--name-only", "--no-renames", "--no-relative", "-z")
NEW_BRANCH = ("-b", "-B", "-c", "-C", "--create", "--force-create", "--orphan")
VALUED = (
    *NEW_BRANCH,
    "-F",
    "-s",
    "-X",
    "--message",
    "--strategy",
    "--strategy-option",
    "--onto",
    "--source",
    "--depth",
)
ONLY_LOOKING = ("--check", "--stat", "--numstat", "--summary", "--cached", "--show-current-patch")
RESUMING = {"--continue", "--skip", "--abort"}


class Move:
    def __init__(self, words: list[str], take_input: Callable[[], str] | None = None) -> None:
        """`words` follow `git`. `take_input` saves its input as a file: it is given if the command is about to run."""
        self._take_input, general = take_input, Command(words).general
        self.git, (self.action, *rest) = ["git", *general], words[len(general) :] or [""]
        if self.action not in (*MOVERS, "add") and (alias := self._ask("config", f"alias.{self.action}"))[:1].isalpha():
            self.action, *rest = *shlex.split(alias), *rest
        end = rest.index("--") if "--" in rest else len(rest)
        self.paths, self.operands, self.options = rest[end + 1 :], list[str](), dict[str, str]()
        valued: tuple[str, ...] = VALUED if self.action in ("switch", "checkout", "restore") else (*VALUED, "-m")
        if self.action in ("am", "apply"):
            valued = ("-p", "--directory", "--whitespace", "--exclude", "--include")
        self._words, self.top = rest, ""
        remaining = iter(rest[:end])
        for word in remaining:
            if word == "-" or not word.startswith("-"):
                self.operands.append("@{-1}" if word == "-" else word)
                continue
            name, has_value, value = word.partition("=")
            flags = [name] if name.startswith("--") else [f"-{letter}" for letter in name[1:]]
            self.options |= dict.fromkeys(flags, value)
            if flags and flags[-1] in valued and not has_value:
                self.options[flags[-1]] = next(remaining, "")

    def files(self) -> list[str]:
        """Their absolute paths."""
        if self.action not in (*MOVERS, "add") or self._has("-h", "--help", "--quit", "--dry-run"):
            return []
        self.top = self._ask("rev-parse", "--show-toplevel")
        return sorted(os.path.normpath(f"{self.top}/{name}") for name in self._names()) if self.top else []

    @property
    def adds_unnamed(self) -> bool:
        """Whether it is a `git add` that takes in protected files only along with their folder."""
        return self.action == "add" and not any(protected_name(f"/{path}") for path in (*self.operands, *self.paths))

    def _names(self) -> set[str]:
        if RESUMING & self.options.keys():
            return self._resumed()
        stashed = self._changed("HEAD") if self._has("--autostash") else set()
        match self.action:
            case "switch" | "checkout":
                return self._checked_out()
            case "restore" if self._has("-W", "--worktree") or not self._has("-S", "--staged"):
                source = self.options.get("--source") or self.options.get("-s") or ("HEAD" if self._has("-S") else "")
                return self._changed(*filter(None, [source]), "--", *self.operands, *self.paths)
            case "reset" if self._has("--hard", "--merge", "--keep"):
                return self._changed(*self.operands[:1] or ["HEAD"])
            case "merge":
                return stashed.union(*(self._changed(f"HEAD...{other}") for other in self.operands or ["@{u}"]))
            case "rebase":
                upstream, branch, *_ = *(self.operands or ["@{u}"]), "HEAD"
                return stashed | self._rebased(upstream, self.options.get("--onto", upstream), branch)
            case "pull":
                return stashed | self._pulled()
            case "cherry-pick" | "revert":
                return self._touched("--no-walk", *self.operands)
            case "stash":
                return self._stashed()
            case "rm" if not self._has("--cached", "-n"):
                return self._tracked(*self.operands, *self.paths)
            case "mv" if not self._has("-n"):
                return self._moved()
            case "am" | "apply" if self._has("--apply") or not self._has(*ONLY_LOOKING):
                return self._patched()
            case "add" if not self._has("-n", "-u", "--update"):
                return self._added()
        return set()

    def _tracked(self, *paths: str) -> set[str]:
        return self._listed("ls-files", "--full-name", "-z", "--", *paths) if paths else set()

    def _moved(self) -> set[str]:
        *sources, target = [*self.operands, *self.paths] or [""]
        here, names = self._ask("rev-parse", "--show-prefix"), set()
        target = os.path.join(self.top, here, target)
        for source in sources:
            old = os.path.normpath(os.path.join(self.top, here, source))
            new = os.path.join(target, os.path.basename(old)) if os.path.isdir(target) else target
            for name in self._tracked(source):
                names |= {name, os.path.relpath(new + f"{self.top}/{name}".removeprefix(old), self.top)}
        return names

    def _patched(self) -> set[str]:
        patches = [*self.operands, *self.paths]
        if not patches or "-" in self._words:
            if not self._take_input:
                return set()
            patches = [self._take_input()]
        strip = re.findall(r"(?<!\S)-p ?(\d+)", " ".join(self._words))
        options = [f"{name}={self.options[name]}" for name in ("--directory", "--exclude") if name in self.options]
        listing = ("apply", "--numstat", "-z", *(f"-p{count}" for count in strip), *options)
        # Of a renamed file, each direction lists one name.
        counts = self._listed(*listing, "--", *patches) | self._listed(*listing, "--reverse", "--", *patches)
        return {line.split("\t", 2)[-1] for line in counts}

    def _added(self) -> set[str]:
        """Those that the running command has made. A protected one is about to be renamed, so git must not track it."""
        paths = [*self.operands, *self.paths] or [":/"]
        ignoring = [] if self._has("-f", "--force") else ["--exclude-standard"]
        names = self._listed("ls-files", "--others", *ignoring, "--full-name", "-z", "--", *paths)
        return {name for name in names if protected_name(f"/{name}") and os.access(f"{self.top}/{name}", os.W_OK)}

    def _checked_out(self) -> set[str]:
        first, *others = self.operands or [""]
        target = self._commit(first) if first else ""
        paths = [*(others if target else self.operands), *self.paths]
        if paths and self.action == "checkout":
            return self._changed(*filter(None, [target]), "--", *paths)
        if self._has("--orphan") and self.action == "switch":
            return self._tracked(":/")
        forced = self._has("-f", "--force", "--discard-changes")
        return self._changed(*([] if forced else ["HEAD"]), target or "HEAD")

    def _rebased(self, upstream: str, onto: str, branch: str) -> set[str]:
        """A rebase takes the branch's own commits off, and puts them on again."""
        is_current = self._commit(onto) == self._ask("merge-base", upstream, branch)
        if is_current and not self._has("-i", "--interactive", "-f", "--force-rebase", "--autosquash"):
            return self._changed("HEAD", branch)
        return self._changed("HEAD", onto) | self._touched(f"{upstream}..{branch}")

    def _pulled(self) -> set[str]:
        theirs = "/".join(self.operands[:2]) if len(self.operands) > 1 else "@{u}"
        if self._take_input:  # Only a command that is about to run may be fetched for.
            self._ask("fetch", "--quiet", *self.operands)
            theirs = "FETCH_HEAD"
        branch = self._ask("branch", "--show-current")
        configured = self._ask("config", f"branch.{branch}.rebase") or self._ask("config", "pull.rebase")
        rebases = self.options.get("--rebase", "true" if self._has("-r") else configured or "false") != "false"
        if rebases and not self._has("--no-rebase", "--ff-only"):
            return self._rebased(theirs, theirs, "HEAD")
        return self._changed(f"HEAD...{theirs}")

    def _resumed(self) -> set[str]:
        undone = set() if self._has("--continue") else self._changed("--cached")
        if self.action not in ("rebase", "am"):
            return undone
        if self._has("--abort"):
            return undone | self._changed("HEAD", "ORIG_HEAD")
        return undone | self._touched("REBASE_HEAD..ORIG_HEAD")

    def _stashed(self) -> set[str]:
        verb, *rest = self.operands or ["push"]
        if verb in ("pop", "apply", "branch"):
            return self._listed("stash", "show", "--include-untracked", *NAMES, *rest[verb == "branch" :])
        if verb not in ("push", "save"):
            return set()
        paths = [*(rest if verb == "push" else []), *self.paths] or [":/"]
        names = self._changed("HEAD", "--", *paths)
        if self._has("-u", "--include-untracked", "-a", "--all"):
            names |= self._listed("ls-files", "--others", "--exclude-standard", "--full-name", "-z", "--", *paths)
        return names

    def _commit(self, name: str) -> str:
        """Like git, it takes a name that only a remote has for that remote's branch."""
        found = self._ask("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")
        return found or self._ask("for-each-ref", "--count=1", "--format=%(objectname)", f"refs/remotes/*/{name}")

    def _changed(self, *arguments: str) -> set[str]:
        return self._listed("diff", *NAMES, "--ignore-submodules", *arguments, *([] if "--" in arguments else ["--"]))

    def _touched(self, *commits: str) -> set[str]:
        return self._listed("log", "--format=", "--diff-merges=first-parent", *NAMES, *commits, "--")

    def _listed(self, *arguments: str) -> set[str]:
        return set(self._ask(*arguments).split("\0")) - {""}

    def _has(self, *options: str) -> bool:
        return any(option in self.options for option in options)

    def _ask(self, *arguments: str) -> str:
        return answer([*self.git, *arguments])
