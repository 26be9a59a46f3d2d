"""PowerShell commands, judged without a parser: only plain words can be allowed by a pattern."""

from __future__ import annotations

import os
import re

from permissions import paths, wildcard
from permissions.judge import Findings, Judge
from permissions.rules import Decision, Rule
from permissions.verdict import Part

ALIASES = {
    "copy-item": "cp copy cpi",
    "get-childitem": "ls dir gci",
    "get-content": "cat type gc",
    "invoke-expression": "iex",
    "invoke-restmethod": "irm",
    "invoke-webrequest": "iwr",
    "move-item": "mv move mi",
    "new-item": "ni",
    "remove-item": "rm del erase rd ri rmdir",
    "set-location": "cd chdir sl",
    "start-process": "start saps",
    "stop-process": "kill spps",
    "write-output": "echo write",
}
RUN_OTHER_CODE = (
    ".", "invoke-expression", "invoke-command", "icm", "start-process", "start-job", "set-alias", "new-alias", "sal",
    "nal", "pwsh", "powershell", "cmd", "bash", "sh", "zsh", "env", "sudo",
)  # fmt: skip

_CMDLETS = {alias: cmdlet for cmdlet, aliases in ALIASES.items() for alias in aliases.split()}


def split_commands(script: str) -> tuple[list[list[str]], bool]:
    """The words of each command, and whether that is surely all that the script does. A parser belongs here."""
    commands = [re.sub("[\"'`]", "", piece).split() for piece in re.split(r"[;|&\r\n(){}]", script)]
    commands = [words for words in commands if words]
    plain = re.fullmatch(r"[A-Za-z0-9_ \t\n;|./\\:=+-]*", script) is not None
    return commands, plain and not any(_program(words[0]) in RUN_OTHER_CODE for words in commands)


def judge_powershell(judge: Judge, script: str) -> list[Part]:
    commands, understood = split_commands(script)
    parts = [_command(judge, words, understood) for words in commands]
    if not understood or not parts:
        limits = [*judge.book.patterns("PowerShell", "deny"), *judge.book.patterns("PowerShell", "ask")]
        limit = limits[0] if limits else judge.book.first_limit("read") or judge.book.first_limit("write")
        why = "only plain PowerShell commands can be analysed"
        parts.append(
            judge.settle("command", script, Findings(guard=why if limit else "", guarded=limit, otherwise=why))
        )
    return parts


def _command(judge: Judge, words: list[str], understood: bool) -> Part:
    def first(behavior: Decision) -> Rule | None:
        return next((rule for rule in judge.book.patterns("PowerShell", behavior) if _fits(rule, words)), None)

    text = " ".join(words)
    found = Findings(deny=first("deny"), ask=first("ask"))
    if understood and ".." not in text:
        found.allow, found.offer = first("allow"), f"PowerShell({wildcard.escape(text)})"
    for word in words[1:]:  # Any word may be a file, and may be read or written.
        place = paths.locate(os.path.join(judge.cwd, word.replace("\\", "/")))
        for limits in (judge.limits_on("read", place), judge.limits_on("write", place)):
            if (rule := limits.deny or limits.ask) or limits.forbidden or limits.guard:
                found.guard, found.guarded = f"it may read or change {word}", rule
        found.protected = found.protected or judge.protection(place)
    return judge.settle("command", text, found)


def _program(word: str, by_meaning: bool = True) -> str:
    name = word.lower()
    if by_meaning:
        name = name.replace("\\", "/").rpartition("/")[2].removesuffix(".exe")
    return _CMDLETS.get(name, name)


def _fits(rule: Rule, words: list[str]) -> bool:
    spec = (rule.spec or "").lower()
    program, *rest = (spec[:-2] + " *" if spec.endswith(":*") else spec).split()
    pattern = " ".join([_CMDLETS.get(program, program), *rest])
    arguments = [word.lower() for word in words[1:]]
    for name in {_program(words[0], False), _program(words[0], rule.is_limit)}:
        text = " ".join([name, *arguments])
        if wildcard.matches(pattern, text) or (pattern.endswith(" *") and wildcard.matches(pattern[:-2], text)):
            return True
        if rule.is_limit and rest[-1:] == ["*"] and wildcard.matches(_CMDLETS.get(program, program), name):
            # Parameters come in any order, and may be shortened.
            given = [word for word in arguments if word != "-"]
            if all(
                any(word == want or (word[0] == "-" and want.startswith(word)) for word in given) for want in rest[:-1]
            ):
                return True
    return False
