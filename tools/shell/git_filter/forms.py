"""Git's command line, for the programs that stand in for it: its parts, and the forms that print files."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Sequence

GENERAL_WITH_VALUE = (
    "-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source", "--super-prefix",
)  # fmt: skip
"""As in the rules' facts, which cannot be imported without site packages. A test holds the two together."""
_PATCH = r"-[a-zA-Z]*[puUcL].*|--(patch.*|unified.*|cc|dd|binary|check|.*diff.*|color-words.*|function-context|comb.*)"
_INTERACTIVE = r"-[Afnquv]*[pie][Afnquv]*|--(patc?h?|inter.*|edit)"

_MESSAGE = r"-[aqsnv]*[mFC].*|--(message|file|reuse-message|fixup)(=.*)?|--no-edit"

DIFFS = ("diff", "show", "diff-tree", "diff-index", "diff-files", "range-diff", "whatchanged", "format-patch")
BLAMES = ("blame", "annotate")
_ALWAYS = (*DIFFS, *BLAMES, "grep", "archive", "cat-file")
_WITH_FLAG = {
    "log": _PATCH,
    "reflog": _PATCH,
    "status": r"-[a-z]*v[a-z]*|--v.*",
    **dict.fromkeys(["add", "checkout", "reset", "restore"], _INTERACTIVE),
}
# These ignore attributes, or change what a stand-in for the git folder must not be used to change.
_UNFILTERED_ALWAYS = ("fast-export", "difftool", "merge-tree", "unpack-file")
_UNFILTERED_WITH_FLAG = {
    "archive": r"--remote.*",
    "bundle": r"-|/dev/.*",
    "cat-file": r"--batch(-command)?(=.*)?",
    "checkout-index": r"--(prefix|temp).*",
    "commit": r"-[aqsnv]*p[aqsnv]*|--(patch|interactive)",
    "pack-objects": r"--stdout",
    "request-pull": r"-p",
    "send-email": r"--dry-run",
    "stash": r"-[kq]*p[kq]*|--patch",
}


def answer(argv: Sequence[str]) -> str:
    """What git prints, without the last line's end. Nothing if it fails."""
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    return os.fsdecode(done.stdout).removesuffix("\n") if done.returncode == 0 else ""


class Command:
    """Git's arguments: its own options, a subcommand, and the rest."""

    def __init__(self, args: Sequence[str]) -> None:
        at = 0
        while at < len(args) and args[at].startswith("-"):
            at += 2 if args[at] in GENERAL_WITH_VALUE else 1
        end = at + 2 if args[at : at + 2] in (["stash", "show"], ["stash", "list"]) else at + 1
        self.general, self.verb, self.rest = list(args[:at]), list(args[at:end]), list(args[end:])
        self.name = " ".join(self.verb)
        split = self.rest.index("--") if "--" in self.rest else len(self.rest)
        self.options, self.paths = self.rest[:split], self.rest[split + 1 :]
        self.operands = [word for word in self.options if not word.startswith("-")]

    def has(self, pattern: str | None) -> bool:
        return pattern is not None and any(re.fullmatch(pattern, word, re.DOTALL) for word in self.options)

    @property
    def is_diff(self) -> bool:
        return self.name in (*DIFFS, "log", "reflog", "stash show", "stash list")

    @property
    def is_unfiltered(self) -> bool:
        """It prints content, and there is no way to leave some files out."""
        shows_message = self.name == "commit" and (self.has("--dry-run|--edit|-[aqsnv]*e.*") or not self.has(_MESSAGE))
        if shows_message and self.has(_WITH_FLAG["status"]):  # The diff is printed, or given to an editor.
            return True
        return self.name in _UNFILTERED_ALWAYS or self.has(_UNFILTERED_WITH_FLAG.get(self.name))

    @property
    def prints_content(self) -> bool:
        if self.name in ("stash show", "stash list", *_ALWAYS):
            return True
        return self.has(_WITH_FLAG.get(self.name)) or self.is_unfiltered

    @property
    def prints_any_file(self) -> bool:
        """It prints even the files that are marked as binary."""
        return self.name in ("archive", "format-patch") or any(self._obedient(word) != word for word in self.options)

    def rehearsal(self) -> list[str]:
        """The same command, changed to obey attributes and to write nothing but its standard output."""
        words, options = iter(self.options), []
        for word in words:
            writes = (self.name in ("archive", "format-patch") and word.startswith("-o")) or word.startswith("--output")
            if word in ("-o", "--output", "--output-directory") and writes:
                next(words, None)
            elif word in ("-e", "-S", "-G", "--grep"):
                options += [word, next(words, "")]
            elif not writes and (kept := self._obedient(word)):
                options.append(kept)
        if self.name == "format-patch":
            options += ["--stdout", "--no-binary", "--no-thread", "--no-cover-letter"]
        return [*self.verb, *options, *self.rest[len(self.options) :]]

    def _obedient(self, word: str) -> str:
        if not self.is_diff and self.name != "grep":
            return word
        if word in ("--text", "--binary"):
            return "-p" if word == "--binary" else ""
        if flags := re.fullmatch(r"-([^-SGOILef]*)a(.*)", word, re.DOTALL):
            return f"-{flags[1].replace('a', '')}{flags[2]}".removesuffix("-")
        return word
